"""A table with a row for each box: its picture, its class and its corners."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from onert_cli import limits
from onert_cli.data.boxes import CROWD, DIFFICULT, PLAIN
from onert_cli.data.readers.annotations.entries import (
    Annotations,
    Corners,
    Entry,
    Line,
    Mark,
    centred,
    is_set,
    read_name,
    read_number,
    read_size,
)
from onert_cli.data.readers.folders import PICTURE_SUFFIXES
from onert_cli.data.readers.tables.files import open_rows, table_file
from onert_cli.data.readers.tables.heading import MOST_TITLES
from onert_cli.data.readers.tables.numbers import NumberReader, is_number
from onert_cli.data.readers.tables.rows import Row, unescaped
from onert_cli.errors import DataError
from onert_cli.metrics import LEAST_SHOWN_SCORE
from onert_cli.wording import plural

# For each role its headings, likeliest first, in lower case and with only letters and digits.
_HEADINGS = {
    "file": "filename file imagename imagefile imagepath filepath path image img picture frame imageid",
    "class": "class classname label labelname category categoryname name object classid categoryid",
    "left": "xmin x1 left xtl minx bboxx x",
    "top": "ymin y1 top ytl miny bboxy y",
    "right": "xmax x2 right xbr maxx",
    "bottom": "ymax y2 bottom ybr maxy",
    "middle x": "xcenter xcentre centerx centrex cx",
    "middle y": "ycenter ycentre centery centrey cy",
    "box width": "bboxwidth boxwidth w width",
    "box height": "bboxheight boxheight h height",
    "width": "imagewidth imgwidth width",
    "height": "imageheight imgheight height",
    "difficult": "difficult",
    "crowd": "iscrowd isgroupof",
    "split": "split set subset",
    "score": "score confidence conf",
}
# Brackets hold a unit, except in "x (center)".
_IDLE_IN_A_HEADING = re.compile(r"\((?!cent).*?\)|[^a-z0-9]")
_CORNERS, _SIZE = ("left", "top", "right", "bottom"), ("width", "height")
_SIZED, _CENTRED = ("left", "top", "box width", "box height"), ("middle x", "middle y", "box width", "box height")
# Tables with no header, by what a row's cells are: a picture's File, Text, a Number, or empty.
_LAYOUTS = {
    "FTNNNN": ("file", "class", *_CORNERS),
    "FNNNNT": ("file", *_CORNERS, "class"),
    "FNNTNNNN": ("file", "width", "height", "class", *_CORNERS),
    # makesense.ai
    "[TN]NNNNFNN": ("class", *_SIZED, "file", "width", "height"),
    # Model Maker and AutoML give two of a box's four corners, or all.
    "[T_]F[TN]NN(__NN|N{6})": ("split", "file", "class", "left", "top", "", "", "right", "bottom"),
    "F[TN]NN(__NN|N{6})": ("file", "class", "left", "top", "", "", "right", "bottom"),
}
# For each split, how the values that stand for it begin, in order of choice.
_SPLITS: dict[str, list[tuple[str, ...]]] = {"train": [("train", "unassigned")], "val": [("val",), ("test",)]}

Columns = Mapping[str, int]


def _read_rows(path: Path) -> tuple[str, list[Row]]:
    limits.ANNOTATION_BYTES.check(table_file(path)[0].stat().st_size, str(path))
    with open_rows(path) as (delimiter, rows):
        return delimiter, list(rows)


def read_box_table(path: Path, split: str) -> Annotations:
    delimiter, all_rows = _read_rows(path)
    columns, rows = _layout(path, all_rows)
    annotations = Annotations(str(path), [], foreign=_named_beside(path))
    if "split" in columns:
        rows = _of_split(rows, columns, split, annotations)
    roles = _box_roles(columns)
    numbers = NumberReader(delimiter, (row.cell(columns[role]) for row in rows for role in roles))
    entries: dict[str, Entry] = {}
    unsure = 0
    for row in rows:
        place, cells = Line(path, row.number), {role: unescaped(row.cell(at)) for role, at in columns.items()}
        if not (file := cells["file"]):
            raise DataError(f"{place} names no picture.")
        if file not in entries:
            width, height = (_number(role, cells, numbers, place) if cells.get(role) else None for role in _SIZE)
            entries[file] = Entry(place, (file,), [], read_size(width, height, place))
        if cells.get("score") and _number("score", cells, numbers, place) < LEAST_SHOWN_SCORE:
            unsure += 1
        # A row with no box says that its picture has no object.
        elif any(cells[role] for role in roles):
            flag = CROWD if is_set(cells.get("crowd")) else DIFFICULT if is_set(cells.get("difficult")) else PLAIN
            corners = _corners(roles, cells, numbers, place)
            entries[file].marks.append(Mark(place, read_name(cells["class"], place), corners, flag))
    annotations.entries += entries.values()
    if unsure:
        annotations.notes.append(f"{path}: left out {plural(unsure, 'row')} with a score below {LEAST_SHOWN_SCORE}.")
    return annotations


def _layout(path: Path, rows: list[Row]) -> tuple[Columns, list[Row]]:
    for place, row in enumerate(rows[:MOST_TITLES]):
        headings = [_IDLE_IN_A_HEADING.sub("", cell[:80].lower()) for cell in row.cells]
        found = {role: [name for name in names.split() if name in headings] for role, names in _HEADINGS.items()}
        columns = {role: headings.index(names[0]) for role, names in found.items() if names}
        if "file" in columns and "class" in columns and (roles := _box_roles(columns)):
            # A plain `width` is the box's where nothing else gives its size.
            taken = {columns[role] for role in roles}
            columns = {role: column for role, column in columns.items() if role in roles or column not in taken}
            # Tables that were joined repeat their header.
            return columns, [each for each in rows[place + 1 :] if each.cells != row.cells]
    for row in rows if rows and "F" in _kinds(rows[0]) else ():
        for pattern, layout in _LAYOUTS.items():
            if re.fullmatch(pattern, _kinds(row)):
                return {role: column for column, role in enumerate(layout) if role}, rows
    raise DataError(
        f"{Line(path, rows[0].number if rows else 1)}: cannot tell which columns hold the pictures, classes and boxes. "
        "Name them in a first row: filename, class, xmin, ymin, xmax, ymax, in any order."
    )


def _box_roles(columns: Columns) -> tuple[str, ...]:
    return next((roles for roles in (_CORNERS, _CENTRED, _SIZED) if all(role in columns for role in roles)), ())


def _kinds(row: Row) -> str:
    def kind(cell: str) -> str:
        if cell.lower().endswith(tuple(PICTURE_SUFFIXES)):
            return "F"
        return "N" if is_number(cell) else "T" if cell else "_"

    return "".join(map(kind, row.cells))


def _number(role: str, cells: Mapping[str, str], numbers: NumberReader, place: Line) -> float:
    try:
        return read_number(numbers.read(cells[role]), role, place)
    except ValueError as cause:
        whose = "picture" if role in _SIZE else "box"
        raise DataError(f"{place}, the {whose}'s {role.removeprefix('box ')}: {cause}") from None


def _corners(roles: Sequence[str], cells: Mapping[str, str], numbers: NumberReader, place: Line) -> Corners:
    x, y, third, fourth = (_number(role, cells, numbers, place) for role in roles)
    if roles == _CENTRED:
        return centred(x, y, third, fourth)
    return (x, y, x + third, y + fourth) if roles == _SIZED else (x, y, third, fourth)


def _of_split(rows: list[Row], columns: Columns, split: str, annotations: Annotations) -> list[Row]:
    """All of them if none is of that split, since the user has then chosen by giving this table."""
    for starts in _SPLITS[split]:
        is_chosen = [(row.cell(columns["split"]).lower() or "unassigned").startswith(starts) for row in rows]
        if any(is_chosen) and not all(is_chosen):
            chosen = [row for row, keep in zip(rows, is_chosen, strict=True) if keep]
            others = (row.cell(columns["file"]) for row, keep in zip(rows, is_chosen, strict=True) if not keep)
            annotations.foreign |= {PureWindowsPath(name).name for name in others}
            marked = chosen[0].cell(columns["split"])[:40]
            annotations.notes.append(f"{annotations.name}: took the {len(chosen):,} rows such as '{marked}'.")
            return chosen
    return rows


def _named_beside(path: Path) -> frozenset[str]:
    """The pictures of the tables beside it: train.csv and test.csv often share one folder of pictures."""
    names: set[str] = set()
    for other in path.parent.iterdir():
        if other.suffix == path.suffix and other != path:
            with suppress(DataError, OSError):
                columns, rows = _layout(other, _read_rows(other)[1])
                names |= {PureWindowsPath(row.cell(columns["file"])).name for row in rows}
    return frozenset(names)
