"""From boxes as their files give them to boxes in the model's input."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from onert_cli import limits
from onert_cli.data.boxes import COLUMNS, CROWD, DIFFICULT, Boxes
from onert_cli.data.readers.annotations.box_source import BoxSource
from onert_cli.data.readers.annotations.entries import LARGEST_SHARE, Annotations, Entry, Mark, Place
from onert_cli.data.readers.annotations.findings import Findings, Kind
from onert_cli.data.readers.annotations.picture import Picture
from onert_cli.errors import DataError

_EMPTY = Kind("box", "Left out {} with no width or no height")
_OUTSIDE = Kind("box", "Left out {} outside the picture")
_DOUBLE = Kind("box", "Left out {} equal to an earlier one")
_CUT = Kind("box", "Cut {} at the picture's edge")
_REVERSED = Kind("box", "Swapped the corners of {} given the wrong way round")
_IGNORED = Kind("crowd or difficult box", "Kept {} as neither object nor background", is_warning=False)
_RESIZED = Kind("picture", "Scaled the boxes of {} annotated at another size", is_warning=False)
_STRETCHED = Kind("picture", "Stretched the boxes of {} annotated at other proportions. After a crop, that is wrong")
_TURNED = Kind("picture", "Turned the boxes of {} annotated without the EXIF rotation", is_warning=False)
_UPRIGHT = Kind("picture", "Took the boxes of {} with an EXIF rotation to be on the upright picture", is_warning=False)
# In pixels. Tools round, and disagree on whether the first pixel is 0 or 1.
_SLACK = 1.01
_THINNEST = 0.01


def place_boxes(
    annotations: Annotations, pictures: Sequence[Picture], entries: Sequence[Entry], findings: Findings
) -> BoxSource:
    """`entries` has one for each picture."""
    marks = [mark for entry in entries for mark in entry.marks]
    # Coordinates that are all small are shares of a side, whatever the format says.
    are_shares = annotations.are_shares or all(max(mark.corners) <= LARGEST_SHARE for mark in marks)
    # The stated size betrays a tool that ignores EXIF only on pictures that lie on their side. It holds for the rest.
    shown = {_is_on_stored(*pair) for pair in zip(pictures, entries, strict=True)} - {None}
    cleaned, on_stored = [], []
    for picture, entry in zip(pictures, entries, strict=True):
        if len(entry.marks) > limits.BOXES_IN_A_PICTURE.most:
            limits.BOXES_IN_A_PICTURE.check(len(entry.marks), str(entry.place))
        evidence = _is_on_stored(picture, entry)
        on_stored.append(picture.turn is not None and (shown == {True} if evidence is None else evidence))
        if entry.marks and picture.turn and (on_stored[-1] or (evidence is None and shown != {False})):
            findings.add(_TURNED if on_stored[-1] else _UPRIGHT, entry.place)
        size = _canvas(picture, entry, on_stored[-1], findings) if entry.marks else (1, 1)
        cleaned.append(_clean(entry.marks, size, are_shares, findings))
    _refuse_misreading(len(marks), findings)

    first_uses: dict[str, Place] = {}
    for mark in (mark for kept in cleaned for mark in kept):
        first_uses.setdefault(mark.name, mark.place)
    names, has_order = _class_names(annotations, set(first_uses))
    index_of = {name: index for index, name in enumerate(names)}
    boxes = []
    for picture, kept, is_on_stored, rank in zip(pictures, cleaned, on_stored, _ranks(pictures), strict=True):
        rows = np.array([(*mark.corners, index_of[mark.name], mark.flag) for mark in kept]).reshape(-1, COLUMNS)
        own = replace(Boxes.from_rows(rows), frame=np.array([0, 0, 1, 1]), rank=rank)
        boxes.append((own.moved(picture.turn) if is_on_stored and picture.turn else own).moved(picture.placement))
    source = BoxSource(annotations.name, pictures, boxes, names, has_order, first_uses)
    source.notes = (*annotations.notes, *findings.sentences(are_warnings=False))
    source.warnings = (*annotations.warnings, *findings.sentences(are_warnings=True), *_alike(first_uses))
    return source


def _ranks(pictures: Sequence[Picture]) -> list[int]:
    keys = [(isinstance(picture.id, str), picture.id) for picture in pictures]
    return [int(rank) for rank in np.argsort(sorted(range(len(keys)), key=keys.__getitem__))]


def _has_proportions(size: tuple[float, float], width: int, height: int) -> bool:
    """To within the rounding of a side."""
    return abs(size[0] * height - size[1] * width) <= max(*size, width, height)


def _is_on_stored(picture: Picture, entry: Entry) -> bool | None:
    """Whether the boxes were drawn on the pixels as they are stored. None where the sizes cannot tell."""
    if entry.size is None or not picture.lies_on_its_side:
        return None
    as_stored = _has_proportions(entry.size, picture.height, picture.width)
    return None if as_stored == _has_proportions(entry.size, picture.width, picture.height) else as_stored


def _canvas(picture: Picture, entry: Entry, is_on_stored: bool, findings: Findings) -> tuple[float, float]:
    """The width and height that the boxes were drawn on."""
    actual = (picture.width, picture.height)[:: -1 if is_on_stored and picture.lies_on_its_side else 1]
    width, height = actual
    if entry.size is None or entry.size == actual:
        return width, height
    sizes = f"{entry.size[0]:g} x {entry.size[1]:g}, and {picture.name} is {width} x {height}"
    if entry.size == (height, width):
        raise DataError(
            f"{entry.place} is for a picture of {sizes}. Either the picture was turned, or lost its EXIF rotation, "
            "after it was annotated, or the width and height are swapped. Turn it back, or correct them."
        )
    findings.add(_RESIZED if _has_proportions(entry.size, width, height) else _STRETCHED, entry.place, sizes)
    return entry.size


def _clean(marks: Sequence[Mark], size: tuple[float, float], are_shares: bool, findings: Findings) -> list[Mark]:
    """The sound ones, with corners as shares of the sides."""
    width, height = size
    across, down = size if are_shares else (1, 1)
    kept: dict[object, Mark] = {}
    for mark in marks:
        x1, y1, x2, y2 = mark.corners
        (left, right), (top, bottom) = sorted((x1 * across, x2 * across)), sorted((y1 * down, y2 * down))
        corners = max(left / width, 0), max(top / height, 0), min(right / width, 1), min(bottom / height, 1)
        if min(right - left, bottom - top) < _THINNEST:
            findings.add(_EMPTY, mark.place)
        elif corners[0] >= corners[2] or corners[1] >= corners[3]:
            findings.add(_OUTSIDE, mark.place)
        elif (mark.name, mark.corners, mark.flag) in kept:
            findings.add(_DOUBLE, mark.place)
        else:
            kept[mark.name, mark.corners, mark.flag] = mark._replace(corners=corners)
            if x1 > x2 or y1 > y2:
                findings.add(_REVERSED, mark.place)
            if max(-left, -top, right - width, bottom - height) > _SLACK:
                findings.add(_CUT, mark.place)
            if mark.flag in (CROWD, DIFFICULT):
                findings.add(_IGNORED, mark.place)
    return list(kept.values())


def _refuse_misreading(count: int, findings: Findings) -> None:
    faults = Counter({kind: findings.counts[kind] for kind in (_EMPTY, _OUTSIDE, _REVERSED)})
    if faults.total() > count / 2:
        raise DataError(
            f"{faults.total():,} of the {count:,} boxes are empty, outside their pictures or have their corners the "
            f"wrong way round, such as at {findings.first(faults.most_common(1)[0][0])}. The numbers may be in "
            "another order or unit than the format's, or for other pictures."
        )


def _class_names(annotations: Annotations, used: set[str]) -> tuple[list[str], bool]:
    """And whether the files state their order."""
    names = list(dict.fromkeys(annotations.declared))
    has_order = bool(names) and used <= set(names)
    if not has_order:
        are_numbers = all(name.isdecimal() for name in used)
        names = sorted(used, key=lambda name: (len(name) * are_numbers, name))
    limits.BOX_CLASSES.check(len(names), annotations.name)
    return names, has_order


def _alike(first_uses: dict[str, Place]) -> list[str]:
    spellings: dict[str, str] = {}
    for name, place in first_uses.items():
        plain = "".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
        if (other := spellings.setdefault(plain, name)) != name:
            return [f"{place} has the class '{name}', and others have '{other}'. If they are one, spell it one way."]
    return []
