"""A table of file names and their labels, in any order."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePosixPath

import numpy as np

from onert_cli.data.readers.arrays import ArraySource, class_name
from onert_cli.data.readers.folders import PICTURE_SUFFIXES, SOUND_SUFFIXES
from onert_cli.data.readers.tables.files import RECORDING_SUFFIXES
from onert_cli.data.readers.tables.heading import MOST_TITLES, counts_up, filled, names_labels, recurs
from onert_cli.data.readers.tables.layout import Layout, find_column, used_columns
from onert_cli.data.readers.tables.numbers import is_number
from onert_cli.data.readers.tables.parsing import Parser
from onert_cli.data.readers.tables.rows import DELIMITERS, Row, unescaped
from onert_cli.data.readers.tables.wordy import open_wordy_rows
from onert_cli.data.source import Picked, Source
from onert_cli.errors import DataError

_SUFFIXES = PICTURE_SUFFIXES | SOUND_SUFFIXES | RECORDING_SUFFIXES
# Caffe's and ImageNet's lists have a space between name and label.
_DELIMITERS = DELIMITERS + " "


class FileFinder:
    """By as much of the end of a path as a table and a folder share, with or without the suffix."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            for name in {_folded(file.name), _folded(file.stem)}:
                self._by_name[name].append(file)

    def find(self, cell: str) -> list[Path]:
        """Several if the name fits them equally well."""
        asked = _as_path(cell)

        def likeness(file: Path) -> tuple[int, bool, bool]:
            pairs = zip(reversed(file.parts[:-1]), reversed(asked.parts[:-1]), strict=False)
            shared = [_folded(own) == _folded(other) for own, other in pairs]
            return [*shared, False].index(False), all(shared), asked.name in (file.name, file.stem)

        candidates = self._by_name.get(_folded(asked.name), [])
        best = max(map(likeness, candidates), default=None)
        return [file for file in candidates if likeness(file) == best]


def _folded(name: str) -> str:
    return class_name(name).casefold()


def _as_path(cell: str) -> PurePosixPath:
    return PurePosixPath(unescaped(cell).replace("\\", "/"))


def _has_suffix(cell: str) -> bool:
    return _as_path(cell).suffix.lower() in _SUFFIXES


def named_files(path: Path, most: int | None = 2 * MOST_TITLES) -> list[str]:
    """The file names in its first rows, if it has a column of them."""
    with suppress(DataError), open_wordy_rows(path, delimiters=_DELIMITERS) as (_, rows):
        head = list(islice(rows, most))
        for column in range(len(head[-1].cells) if head else 0):
            if 2 * len(names := [row.cell(column) for row in head if _has_suffix(row.cell(column))]) >= len(head):
                return [str(_as_path(name)) for name in names]
    return []


def read_keyed_table(
    path: Path, folder: Path, files: Sequence[Path], label_column: str | int | None, needs_labels: bool = True
) -> tuple[list[Path], Source | None] | None:
    """Those of the folder's `files` that the table names, and their labels. None if it names no files."""
    finder, warnings = FileFinder(files), list[str]()
    with open_wordy_rows(path, warnings, _DELIMITERS) as (delimiter, all_rows):
        rows = list(all_rows)
    if not rows or (key := _find_key(rows, finder)) is None:
        return None
    header, body = _header_and_body(rows, key, finder)
    used = used_columns([header, *body] if header else body)
    layout = Layout(path, header, body, [column for column in used if column != key], None, used)
    rows_of = _match(layout, key, finder, folder)
    named = [file for file in files if file in rows_of]
    if not needs_labels:
        return named, None
    labels = _read_labels(_choose_labels(layout, label_column), delimiter)
    labels.warnings = tuple(warnings)
    for file, places in rows_of.items():
        if len(places) > 1 and len(np.unique(labels.take(np.array(places)), axis=0)) > 1:
            numbers = " and ".join(str(body[place].number) for place in places[:5])
            raise DataError(f"{path}: rows {numbers} give {file} different labels. Keep one row for each file.")
    return named, Picked(labels, np.array([rows_of[file][0] for file in named]))


def _find_key(rows: Sequence[Row], finder: FileFinder) -> int | None:
    """Names without a suffix must differ from each other, or they could be the labels."""
    columns = {at: [row.cell(at) for row in rows[min(MOST_TITLES, len(rows) // 2) :]] for at in used_columns(rows)}
    for column, cells in columns.items():
        if 2 * sum(map(_has_suffix, cells)) > len(cells):
            return column
    for column, cells in columns.items() if len(columns) > 1 else ():
        numbers = [row.cell(column) for row in rows if is_number(row.cell(column))]
        # Row numbers are the names only if every one of them is.
        is_found = (
            all(map(finder.find, numbers))
            if counts_up(numbers)
            else 2 * sum(map(bool, map(finder.find, cells))) >= len(cells)
        )
        if is_found and len(set(cells)) == len(cells):
            return column
    return None


def _header_and_body(rows: list[Row], key: int, finder: FileFinder) -> tuple[Row | None, list[Row]]:
    """The samples begin with the first name of a file, which is surer than any guess from the kinds of cells."""
    start = next(at for at, row in enumerate(rows) if _has_suffix(row.cell(key)) or finder.find(row.cell(key)))
    # Without a suffix, the name of a missing file could pass for a heading.
    while start and not _has_suffix(rows[start].cell(key)) and _is_like_samples(rows[start - 1], rows[start:]):
        start -= 1
    has_header = start > 0 and len(rows[start - 1].cells) >= len(rows[start].cells) - 1
    return rows[start - 1] if has_header else None, rows[start:]


def _is_like_samples(row: Row, body: Sequence[Row]) -> bool:
    cells = filled(row)
    # As in the header id,0,1,2 of a column for each class.
    numbers_classes = len(cells) > 3 and not is_number(cells[0]) and counts_up(cells[1:])
    if numbers_classes or len(cells) != len(filled(body[0])):
        return False
    return all(map(is_number, cells)) or any(recurs(cell, body) for cell in cells)


def _match(layout: Layout, key: int, finder: FileFinder, folder: Path) -> dict[Path, list[int]]:
    """Each file's places among the rows."""
    rows_of, missing = defaultdict(list), []
    for place, row in enumerate(layout.body):
        found = finder.find(row.cell(key))
        if len(found) > 1:
            raise DataError(
                f"{layout.path}, row {row.number}: {row.cell(key)!r} could be {found[0]} or {found[1]} in {folder}. "
                "Give it with its folder and suffix."
            )
        if found:
            rows_of[found[0]].append(place)
        else:
            missing.append(row)
    if missing:
        others = f" Nor has it those of {len(missing) - 1:,} more rows." * (len(missing) > 1)
        raise DataError(
            f"{layout.path}, row {missing[0].number}: {folder} has no file {missing[0].cell(key)[:200]!r}.{others} "
            "Add the file, or delete the row."
        )
    return rows_of


def _choose_labels(layout: Layout, asked: str | int | None) -> Layout:
    if asked is not None:
        label = find_column(layout.path, layout.header or layout.body[0], layout.used, asked, "label column")
        return replace(layout, values=[], label=label)
    first = layout.used[0]
    is_index = layout.heading(first) == "" or (len(layout.body) > 2 and counts_up(layout.cells(first)))
    columns = [column for column in layout.values if column != first or not is_index or len(layout.values) == 1]
    titled = [column for column in columns if names_labels(layout.heading(column))]
    if len(columns) == 1 or len(titled) == 1:
        return replace(layout, values=[], label=(titled or columns)[0])
    if columns and all(is_number(layout.body[0].cell(column)) for column in columns):
        return replace(layout, values=columns)
    listed = ", ".join(layout.title(column) for column in (titled or columns)[:12])
    choice = f"could have its labels in {listed}. Name one with --label-column" if columns else "has no labels"
    raise DataError(f"{layout.path} {choice}.")


def _read_labels(layout: Layout, delimiter: str) -> Source:
    with Parser("Name the column of labels with --label-column.") as parser:
        parser.begin(layout, delimiter)
        for row in layout.body:
            parser.add(row)
        labels = parser.labels(str(layout.path)) or parser.values(str(layout.path))
    if layout.label is not None or layout.header is None:
        return labels
    # A column for each class, as Roboflow writes them.
    labels.columns = names = tuple(map(class_name, layout.headings))
    values = labels.take(np.arange(len(labels)))
    if np.isin(values, (0, 1)).all() and all(names):
        if (values.sum(1) == 1).all():
            return ArraySource(np.array(names)[values.argmax(1)], labels.name)
        labels.stated_names = names
    return labels
