"""Finds each picture's mask, by file stem."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from onert_cli.data.readers.arrays import class_name
from onert_cli.data.readers.folders import PICTURE_SUFFIXES, ROLES, list_folder
from onert_cli.errors import DataError
from onert_cli.wording import plural


def pair_masks(folder: Path, pictures: Sequence[Path], are_among_pictures: bool) -> tuple[list[Path], tuple[str, ...]]:
    """A mask for each of the `pictures`, which are relative to their own folder, and notes on those left over."""
    masks = [file for file in list_folder(folder).files if file.suffix.lower() in PICTURE_SUFFIXES]
    if are_among_pictures:
        taken = set(pictures)
        masks = [mask for mask in masks if mask not in taken]
    if not masks:
        raise DataError(
            f"{folder} is a folder, but holds no masks. Give a PNG file for each picture, or a labels file."
        )
    stems = {_stem(picture) for picture in pictures}
    by_stem: dict[str, list[Path]] = defaultdict(list)
    for mask in masks:
        if (stem := next((each for each in _readings(mask) if each in stems), None)) is not None:
            by_stem[stem].append(mask)
    if not by_stem:
        by_stem = _by_own_words(pictures, masks)
    if missing := [picture for picture in pictures if _stem(picture) not in by_stem]:
        raise DataError(
            f"{folder} has no mask for {plural(len(missing), 'picture')}, such as {missing[0]}. A mask has its "
            f"picture's name, as in {missing[0].stem}.png or {missing[0].stem}_mask.png."
        )
    paired = [_closest(picture, by_stem[_stem(picture)], folder) for picture in pictures]
    owners: dict[Path, Path] = {}
    for picture, mask in zip(pictures, paired, strict=True):
        if owners.setdefault(mask, picture) != picture:
            raise DataError(f"{folder / mask} could be the mask of {owners[mask]} or of {picture}. Rename one of them.")
    spare = [mask for mask in masks if mask not in owners]
    notes = [f"{folder}: left out {plural(len(spare), 'mask')} with no picture, such as {spare[0]}."] if spare else []
    return [folder / mask for mask in paired], tuple(notes)


def without_masks(files: Sequence[Path]) -> list[Path]:
    """The pictures of a folder that holds their masks too: under a longer name, or as PNG files beside others."""
    stems, not_png = {_stem(file) for file in files}, {_stem(file) for file in files if not _is_png(file)}
    return [
        file
        for file in files
        if not (_is_png(file) and _stem(file) in not_png) and not stems & (set(_readings(file)) - {_stem(file)})
    ]


def _by_own_words(pictures: Sequence[Path], masks: Sequence[Path]) -> dict[str, list[Path]]:
    """Without the words that all the pictures have, or all the masks, as in image_7 and mask_7."""
    by_words: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for mask, words in zip(masks, _own_words(masks), strict=True):
        by_words[words].append(mask)
    pairs = zip(pictures, _own_words(pictures), strict=True)
    return {_stem(picture): by_words[words] for picture, words in pairs if words and words in by_words}


def _own_words(files: Sequence[Path]) -> list[tuple[str, ...]]:
    stems = [re.split(r"[-_. ]+", _stem(file)) for file in files]
    # The name of a split stays, or one split's pictures would take the masks of another.
    shared = {word for word in set(stems[0]).intersection(*stems) if not word.isdigit()} - ROLES.keys()
    return [tuple(word for word in words if word not in shared) for words in stems]


def _is_png(path: Path) -> bool:
    return path.suffix.lower() == ".png"


def _stem(path: Path) -> str:
    return class_name(path.stem).casefold()


def _readings(mask: Path) -> Iterator[str]:
    """The stems that it may be for, longest first. Tools append a word, or keep the picture's suffix."""
    stem = _stem(mask)
    yield stem
    for gap in reversed([*re.finditer(r"[-_. ](?=\D)", stem)]):
        yield stem[: gap.start()]
    yield re.sub(r"^(mask|label|seg)s?[-_ ]", "", stem)


def _closest(picture: Path, masks: Sequence[Path], folder: Path) -> Path:
    def nearness(mask: Path) -> tuple[bool, bool, bool]:
        return mask.parent == picture.parent, _stem(mask) == _stem(picture), _is_png(mask)

    first, *others = sorted(masks, key=nearness, reverse=True)
    if others and nearness(others[0]) == nearness(first):
        raise DataError(f"{folder} has several masks for {picture}: {first} and {others[0]}. Keep one kind in it.")
    return first
