"""YOLO's text file for each picture. A line is a class index and a box's middle and size, as shares of the sides."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from onert_cli import limits
from onert_cli.data.readers.annotations.entries import (
    LARGEST_SHARE,
    Annotations,
    Entry,
    Line,
    Mark,
    around,
    centred,
    read_number,
    read_text,
)
from onert_cli.errors import DataError

_BOX_VALUES = 4


def read_yolo(
    name: Path, files: Mapping[Path, str], names: Sequence[str], names_file: Path | None, has_keypoints: bool
) -> Annotations:
    """`files` gives each one's picture. Without `names`, classes are called by their indices."""
    entries = []
    for path, picture in files.items():
        lines = enumerate(read_text(path).split("\n"), 1)
        rows = ((Line(path, number), cells) for number, line in lines if (cells := line.partition("#")[0].split()))
        marks = [_mark(place, cells, names, names_file, has_keypoints) for place, cells in rows]
        entries.append(Entry(Line(path, 1), (picture,), marks))
    if not names:
        highest = max((int(mark.name) for entry in entries for mark in entry.marks), default=-1)
        names = [str(index) for index in range(highest + 1)]
    return Annotations(str(name), entries, names, are_shares=True)


def has_boxes(path: Path) -> bool:
    """As opposed to the lists and the README that lie among such files."""
    with path.open("rb") as file:
        cells = file.readline(200).split()
    return len(cells) > _BOX_VALUES and cells[0].isdigit() and b"." in cells[1]


def labels_beside(pictures: Path) -> Path:
    """By YOLO's rule: the folder's path with its last `images` as `labels`, if that exists, or else the folder."""
    for path in (pictures, Path(os.path.abspath(pictures))):
        parts = list(path.parts)
        if places := [place for place, part in enumerate(parts) if part.lower() == "images"]:
            parts[places[-1]] = "Labels" if parts[places[-1]] == "Images" else "labels"
            if Path(*parts).is_dir():
                return Path(*parts)
    return pictures


def _mark(place: Line, cells: list[str], names: Sequence[str], names_file: Path | None, has_keypoints: bool) -> Mark:
    cells = cells[: 1 + _BOX_VALUES] if has_keypoints else cells
    if len(cells) <= _BOX_VALUES or len(cells) % 2 == 0:
        raise DataError(
            f"{place} has {len(cells)} values. A YOLO line has 5, with spaces between: the class index, the x and y "
            "of the box's middle, its width and its height."
        )
    index = read_number(cells[0], "the class index", place)
    if index < 0 or not index.is_integer():
        raise DataError(f"{place}: the class index is {cells[0][:40]}, not a whole number from 0.")
    if names and index >= len(names):
        raise DataError(f"{place}: the class index is {index:.0f}, but {names_file} names only 0 to {len(names) - 1}.")
    limits.BOX_CLASSES.check(int(index) + 1, str(place))
    values = [read_number(cell, "a coordinate", place) for cell in cells[1:]]
    if max(values) > LARGEST_SHARE:
        raise DataError(
            f"{place}: {max(values):g} is not a share of the picture's side. YOLO's coordinates run from 0 to 1: "
            "divide pixels by the width and the height."
        )
    # More values are the points of an outline, or of a turned box.
    corners = centred(*values) if len(values) == _BOX_VALUES else around(values)
    return Mark(place, names[int(index)] if names else str(int(index)), corners)
