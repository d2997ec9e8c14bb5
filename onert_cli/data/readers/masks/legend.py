"""The table that names a mask's classes, and may give their colours or values."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from onert_cli.data.mask_labels import NO_CLASS
from onert_cli.data.readers.annotations.entries import read_text
from onert_cli.data.readers.arrays import class_name
from onert_cli.errors import DataError

LEGEND_NAMES = (
    "labelmap.txt",
    "class_dict.csv",
    "label_colors.txt",
    "colours.txt",
    "colors.txt",
    "classes.txt",
    "class_names.txt",
    "_classes.csv",
)
_VOID_NAMES = frozenset({"void", "ignore", "__ignore__", "unlabeled", "unlabelled"})
_BACKGROUND = "background"
_GAP = r"[\s,;:\"'()\[\]]"
_COLOUR = rf"(?:(?P<r>\d{{1,3}}){_GAP}+(?P<g>\d{{1,3}}){_GAP}+(?P<b>\d{{1,3}})|#(?P<hex>[0-9A-Fa-f]{{6}}))"
_COLOUR_LAST = re.compile(rf"(?P<name>.+?){_GAP}+{_COLOUR}{_GAP}*(::.*)?")
_COLOUR_FIRST = re.compile(rf"{_GAP}*{_COLOUR}{_GAP}+(?P<name>.+)")
_NUMBERED = re.compile(rf"(\d{{1,5}}){_GAP}+(.+)")


@dataclass(frozen=True)
class Row:
    name: str
    # In masks of indices: the row's own number, or else its place.
    value: int
    # As 0xRRGGBB.
    colour: int | None = None

    @property
    def is_void(self) -> bool:
        return self.name.casefold() in _VOID_NAMES


@dataclass(frozen=True)
class Legend:
    path: Path
    # In the order of their values.
    rows: tuple[Row, ...]
    is_numbered: bool

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(row.name for row in self.rows if not row.is_void))

    @property
    def names_by_value(self) -> tuple[str, ...]:
        """If the values count from 0. A void row among the classes keeps its place, so that they keep their indices."""
        rows = self.rows[: max((place + 1 for place, row in enumerate(self.rows) if not row.is_void), default=0)]
        names = tuple(row.name for row in rows)
        return names if [row.value for row in rows] == list(range(len(set(names)))) else ()

    @property
    def has_colours(self) -> bool:
        return self.rows[0].colour is not None

    def has_class_at(self, value: int) -> bool:
        return any(row.value == value and not row.is_void for row in self.rows)

    def place(self, row: Row) -> int:
        return NO_CLASS if row.is_void else self.names.index(row.name)

    def covering(self, values: Collection[int]) -> "Legend | None":
        """With a row for each of the `values`. Many lists leave out the background."""
        return next(
            (each for each in (self, self._with_background()) if {row.value for row in each.rows} >= {*values}), None
        )

    def as_pair(self) -> "Legend | None":
        """For two tones, as 0 and 1."""
        if self.has_colours:
            tones = sorted(self.rows, key=lambda row: row.colour or 0)
            rows = tuple(replace(row, value=place) for place, row in enumerate(tones))
            return replace(self, rows=rows) if [row.colour for row in rows] == [0, 0xFFFFFF] else None
        rows = self.rows if len(self.rows) == 2 else self._with_background().rows
        if len(rows) != 2 or rows[0].value:
            return None
        return replace(self, rows=(rows[0], replace(rows[1], value=1)))

    def _with_background(self) -> "Legend":
        first = self.rows[0]
        if _BACKGROUND in map(str.casefold, self.names) or first.is_void or (self.is_numbered and not first.value):
            return self
        rows = (replace(row, value=row.value + (not self.is_numbered)) for row in self.rows)
        return replace(self, rows=(Row(_BACKGROUND, 0), *rows))


def find_legend(folder: Path) -> Legend | None:
    """In the masks' folder or, since splits share it, in one of the two above."""
    places = (folder, *folder.absolute().parents[:2])
    path = next((place / name for place in places for name in LEGEND_NAMES if (place / name).is_file()), None)
    if path is None:
        return None
    numbered = enumerate((line.strip() for line in read_text(path).split("\n")), 1)
    # LabelMe's first line stands for -1.
    lines = {at: line for at, line in numbered if line.strip(",;") not in ("", "__ignore__") and line[:2] != "# "}
    matches = {number: _COLOUR_LAST.fullmatch(line) or _COLOUR_FIRST.fullmatch(line) for number, line in lines.items()}
    if any(matches.values()):
        rows = _with_colours(path, matches)
    else:
        rows = [Row(line, place) for place, line in enumerate(lines.values())]
    with_numbers = _with_numbers(rows) or (None if any(matches.values()) else _with_numbers(rows[1:]))
    rows = [replace(row, name=_name(row.name)) for row in with_numbers or rows]
    return Legend(path, tuple(rows), with_numbers is not None) if rows else None


def _name(text: str) -> str:
    name = class_name(text.strip("\"', ;"))
    return _BACKGROUND if name.strip("_") == _BACKGROUND else name


def _with_colours(path: Path, matches: dict[int, re.Match[str] | None]) -> list[Row]:
    rows: list[Row] = []
    owners: dict[int, Row] = {}
    for place, (number, match) in enumerate(matches.items()):
        if match is None and not place:
            continue
        if match is None or (colour := _colour(match)) is None:
            raise DataError(f"{path}, line {number}: expected a name and a colour, such as 'road,128,64,128'.")
        rows.append(row := Row(_name(match["name"]), len(rows), colour))
        owner = owners.setdefault(colour, row)
        if owner.name != row.name and not (owner.is_void and row.is_void):
            raise DataError(f"{path}, line {number}: another class has the colour of '{row.name}' too.")
    return rows


def _colour(match: re.Match[str]) -> int | None:
    if match["hex"]:
        return int(match["hex"], 16)
    red, green, blue = (int(match[channel]) for channel in "rgb")
    return red << 16 | green << 8 | blue if max(red, green, blue) <= 255 else None


def _with_numbers(rows: list[Row]) -> list[Row] | None:
    """If each name begins with a number of its own."""
    matches = [match for row in rows if (match := _NUMBERED.fullmatch(row.name))]
    if not rows or len({int(match[1]) for match in matches}) != len(rows):
        return None
    numbered = (replace(row, name=match[2], value=int(match[1])) for row, match in zip(rows, matches, strict=True))
    return sorted(numbered, key=lambda row: row.value)
