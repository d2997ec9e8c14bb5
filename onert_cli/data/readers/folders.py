"""Finds the files in a folder, and the class that each subfolder names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from onert_cli.data.readers.arrays import class_name
from onert_cli.errors import DataError

# A file with one of these names must decode. Those that Pillow cannot read are here to be refused by name.
PICTURE_SUFFIXES = frozenset({
    ".arw", ".avif", ".bmp", ".cr2", ".cr3", ".dcm", ".dng", ".eps", ".exr", ".gif", ".heic", ".heif",
    ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".jxl", ".nef", ".orf", ".pbm", ".pgm", ".png", ".pnm", ".ppm",
    ".psd", ".raf", ".rw2", ".svg", ".tga", ".tif", ".tiff", ".webp",
})  # fmt: skip
SOUND_SUFFIXES = frozenset({
    ".aac", ".aif", ".aiff", ".amr", ".au", ".caf", ".flac", ".m4a", ".mp3", ".oga", ".ogg", ".opus", ".wav", ".wave",
    ".webm", ".wma",
})  # fmt: skip
_SYSTEM_NAMES = frozenset({"__macosx", "@eadir", "desktop.ini", "ehthumbs.db", "icon\r", "thumbs.db"})
TRAINING, VALIDATION, TEST = "training", "validation", "test"
# What a split is for, by its name.
ROLES = {
    **dict.fromkeys(["train", "training"], TRAINING),
    **dict.fromkeys(["val", "valid", "validation", "dev"], VALIDATION),
    **dict.fromkeys(["test", "testing"], TEST),
}
_MASK_FOLDERS = frozenset({"masks", "labels", "annotations"})


@dataclass(frozen=True)
class Listing:
    # Relative to the folder, in sorted order.
    files: list[Path]
    subfolders: list[str]


def list_folder(folder: Path) -> Listing:
    subfolders = [entry.name for entry in entries_of(folder) if entry.is_dir()]
    return Listing([path.relative_to(folder) for path in _files(folder, set())], subfolders)


def classes_of(folder: Path, files: list[Path]) -> list[str] | None:
    """Each file's top subfolder, or None for a flat folder."""
    loose = [file for file in files if len(file.parts) == 1]
    if len(loose) == len(files):
        return None
    if loose:
        raise DataError(
            f"{folder / loose[0]} lies beside the class folders, so it has no class. Move it into one, or "
            f"out of {folder}."
        )
    names = [class_name(file.parts[0]) for file in files]
    first, *others = sorted(set(names), key=lambda name: name.lower() != "images")
    if first.lower() == "images" and len(others) == 1 and others[0].lower() in _MASK_FOLDERS:
        stems = [{each.stem for each in files if class_name(each.parts[0]) == name} for name in (first, *others)]
        if stems[0] == stems[1]:
            raise DataError(
                f"{folder} holds pictures and their masks, not one subfolder per class. Give {folder / first} as the "
                f"data and {folder / others[0]} as its labels."
            )
    return names


def is_about_the_data(file: Path) -> bool:
    return file.name.lower().split(".")[0] in ("readme", "license", "licence")


def refuse_splits(folder: Path, files: list[Path]) -> None:
    """They must not be mixed, nor become classes. One name, such as 'train', can be a class among others."""
    tops = sorted({file.parts[0] for file in files})
    splits = [top for top in tops if Path(top).stem.lower() in ROLES]
    is_lone_folder = splits == tops and any(len(file.parts) > 1 for file in files)
    if len(splits) > 1 or is_lone_folder:
        others = [top for top in tops if top not in splits]
        raise DataError(
            f"{folder} holds the splits {splits}{f' beside {others[0]!r}' if others else ''}, not one subfolder per "
            f"class. Give one of them, such as {folder / splits[-1]}."
        )


def entries_of(folder: Path) -> list[Path]:
    entries = [
        entry
        for entry in folder.iterdir()
        if not entry.name.startswith(".") and entry.name.lower() not in _SYSTEM_NAMES
    ]
    return sorted(entries, key=_natural_order)


def _natural_order(entry: Path) -> tuple[str, str]:
    """2.png before 10.png, which is the order that a labels file for them has."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), class_name(entry.name)), entry.name


def _files(folder: Path, ancestors: set[Path]) -> Iterator[Path]:
    """Follows links, except those that lead back up."""
    real = folder.resolve()
    if real in ancestors:
        return
    for entry in entries_of(folder):
        if entry.is_dir():
            yield from _files(entry, ancestors | {real})
        else:
            yield entry
