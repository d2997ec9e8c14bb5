"""Tables of numbers as samples: a row each, or windows over the rows."""

from array import array
from collections.abc import Iterable, Iterator, MutableSequence, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from onert_cli.data.readers.arrays import class_name
from onert_cli.data.readers.catalogue import Catalogue
from onert_cli.data.readers.tables.files import open_rows
from onert_cli.data.readers.tables.heading import MOST_TITLES, names_labels
from onert_cli.data.readers.tables.labels import SUMMARY, summary_error
from onert_cli.data.readers.tables.layout import Layout, find_layout, fit_columns, labels_layout
from onert_cli.data.readers.tables.numbers import is_number
from onert_cli.data.readers.tables.parsing import Parser, RowSource
from onert_cli.data.readers.tables.rows import Row, first_rows
from onert_cli.data.readers.tables.series import Windows, fit_series, series_layout
from onert_cli.data.readers.wanted import Opened, TableChoices, Wanted
from onert_cli.data.source import Picked, Source
from onert_cli.errors import DataError
from onert_cli.wording import plural

_TEXT_IN_DATA = "If this column holds the labels, name it with --label-column; otherwise, with --drop-column."
_TEXT_IN_LABELS = (
    "A table of labels has one column, or several of numbers, with its rows in the samples' order. For a folder of "
    "files, it may instead have a column of their names."
)


def read_table(path: Path, wanted: Wanted) -> Opened:
    return Opened(*_read([path], str(path), (), wanted)[:2])


def read_recordings(listed: Catalogue, wanted: Wanted) -> Opened:
    """A folder's tables. Their labels are in a column, or else each file's own."""
    paths, names = [listed.folder / file for file in listed.files], list(map(str, listed.files))
    if listed.has_label_columns:
        wanted = replace(wanted, table=replace(wanted.table, label=None))
    samples, labels, rows = _read(paths, listed.name, names, wanted)
    opened = listed.opened(samples)
    if labels is None and opened.labels is not None:
        places = samples.last_rows if isinstance(samples, Windows) else np.arange(len(rows))
        labels = Picked(opened.labels, rows.tables_of(places))
    return replace(opened, labels=labels)


def read_label_table(path: Path, wanted: Wanted) -> Source:
    warnings: list[str] = []
    with Parser(_TEXT_IN_LABELS) as parser, open_rows(path, warnings) as (delimiter, rows):
        layout = labels_layout(path, first_rows(rows), wanted.size)
        parser.begin(layout, delimiter)
        for row in chain(layout.body, rows):
            parser.add(row)
        source = parser.labels(str(path)) or parser.values(str(path))
    source.notes, source.warnings, source.columns = layout.notes, tuple(warnings), layout.headings
    return source


def holds_numbers(path: Path, wanted: Wanted) -> bool:
    """Whether a row has numbers enough for the tensor, whatever else it has."""
    with suppress(DataError), open_rows(path) as (_, rows):
        for row in islice(rows, MOST_TITLES):
            count = sum(map(is_number, row.cells))
            if count >= (wanted.size or max(3, len(row.cells) - 1)):
                return True
    return False


def _read(
    paths: Sequence[Path], name: str, files: Sequence[str], wanted: Wanted
) -> tuple[Source, Source | None, RowSource]:
    """The samples, their labels, and the rows that they are made of."""
    first: Layout | None = None
    is_series, warnings = False, list[str]()
    # Where a recording is broken off for certain, and where it has an empty line.
    breaks, gaps = array("q"), array("q")
    with Parser(_TEXT_IN_DATA) as parser:
        for path in paths:
            with open_rows(path, warnings) as (delimiter, rows):
                layout = find_layout(path, first_rows(rows), wanted.table)
                if first is None:
                    first, is_series = _choose_columns(layout, wanted, is_in_folder=bool(files))
                    first = _in_order(first, wanted.usual_columns)
                layout = first if path == first.path else _like(layout, first)
                parser.begin(layout, delimiter)
                body, row = chain(layout.body, rows), layout.body[0]
                for row in _noting_breaks(body, layout, parser, breaks, gaps) if is_series else body:
                    parser.add(row)
                _refuse_summary(row, layout)
        assert first is not None
        values, labels = parser.values(name, files), parser.labels(name, files)
    values.columns = first.headings
    if is_series and first.series_columns and len(breaks) - len(paths) > len(values) / 2:
        raise DataError(
            f"{name}: {first.title(first.series_columns[0])} changes at most rows, and a change ends a recording. "
            "Sort the rows by it, and then by time."
        )
    samples = Windows(values, wanted, breaks, gaps) if is_series else values
    samples.notes = (*first.notes, *samples.notes, *(() if is_series else _tell_order(first, wanted)))
    samples.warnings = (*warnings, *samples.warnings, *_doubt_columns(first, wanted.usual_columns, is_series))
    samples.is_from_table, samples.columns, samples.left_out_columns = True, values.columns, first.left_out
    return samples, labels and samples.align(labels), values


def _refuse_summary(last: Row, layout: Layout) -> None:
    """Its word may be in a column that is left out, such as one of dates."""
    for column, cell in enumerate(last.cells):
        if SUMMARY.fullmatch(cell) and column != layout.label:
            above = [row.cell(column) for row in layout.body if row is not last]
            if above and cell not in above:
                raise summary_error(f"{layout.path}, row {last.number}, {layout.title(column)}", cell)


def _noting_breaks(
    rows: Iterable[Row], layout: Layout, parser: Parser, breaks: MutableSequence[int], gaps: MutableSequence[int]
) -> Iterator[Row]:
    identifying, previous = layout.series_columns, None
    for row in rows:
        # A logger prints its header again when it restarts.
        if layout.header is not None and row.cells == layout.header.cells:
            previous = None
            continue
        identity = [row.cell(column) for column in identifying]
        if identity != previous:
            breaks.append(parser.count)
        elif row.follows_gap:
            gaps.append(parser.count)
        previous = identity
        yield row


def _in_order(layout: Layout, usual: Sequence[str]) -> Layout:
    """The training table's, if this one has the same headings."""
    places = dict(zip(map(_plain, layout.headings), layout.values, strict=False))
    are_same = len(places) == len(layout.values) and sorted(places) == sorted(map(_plain, usual))
    return replace(layout, values=[places[_plain(name)] for name in usual]) if are_same else layout


def doubt_order(path: Path, training: Path, label: str | int | None) -> Iterator[str]:
    """A warning for a table that is read alone, if the one that was trained on has its columns in another order."""

    def readings(table: Path) -> list[str]:
        with open_rows(table, []) as (_, rows):
            layout = find_layout(table, first_rows(rows), TableChoices())
        names = (layout.heading(column) or "" for column in layout.values if not layout.is_no_reading(column))
        return [name for name in names if name and not names_labels(name) and _plain(name) != _plain(str(label or ""))]

    # Whatever is wrong with the table that is read will be said then.
    with suppress(DataError):
        own, usual = list(map(_plain, readings(path))), readings(training)
        shared = [name for name in map(_plain, usual) if name in own]
        if shared != [name for name in own if name in shared]:
            yield (
                f"{path} has its columns in another order than {training}, and they go to the model as they stand. "
                f"For that order, pass --columns with the headings of {training.name}."
            )


def _plain(heading: str | None) -> str:
    return class_name(heading or "").casefold()


def _choose_columns(layout: Layout, wanted: Wanted, is_in_folder: bool) -> tuple[Layout, bool]:
    """Also whether a sample is a window of rows."""
    if not layout.values:
        raise DataError(f"{layout.path} has only the label column. Check that its delimiter is , ; | or a tab.")
    if wanted.table.window_step:
        return fit_series(layout, wanted), True
    if wanted.size is None:
        return layout, False
    is_chosen = bool(wanted.table.columns)
    if by_row := None if is_chosen else fit_columns(layout, lambda count: count == wanted.size):
        return by_row, wanted.table.has_streams
    if wanted.table.has_streams or (len(layout.values) != wanted.size and is_in_folder):
        return fit_series(layout, wanted), True
    series = None if len(layout.values) == wanted.size else series_layout(layout, wanted)
    if series is not None and len(series.values) in wanted.shape:
        raise DataError(
            f"{layout.path} has {len(series.values)} values in a row, but the model takes {list(wanted.shape)}. To cut "
            "the table into windows of that many rows, pass --window-step N, such as 1."
        )
    return layout, False


def _like(layout: Layout, first: Layout) -> Layout:
    """With the columns of a folder's first table: by their headings, if both have them."""
    if layout.header and first.header:
        places = {_plain(layout.heading(column)): column for column in layout.used}
        names = {column: _plain(first.heading(column)) for column in (*first.values, first.label) if column is not None}
        if missing := [first.heading(column) for column, name in names.items() if name not in places]:
            raise DataError(f"{layout.path} has no column {missing[0]!r}, which {first.path} has.")
        if len(set(names.values())) == len(names):
            own = {column: places[name] for column, name in names.items()}
            others = [column for column in layout.used if column not in own.values()]
            layout = replace(layout, values=others).without(others, f"is not read from {first.path}")
            label = None if first.label is None else own[first.label]
            return replace(layout, values=[own[column] for column in first.values], label=label)
    if len(layout.used) != len(first.used):
        raise DataError(
            f"{layout.path} has {plural(len(layout.used), 'column')}, but {first.path} has {len(first.used)}. If one "
            "of them is no recording, move it out of the folder."
        )
    return replace(layout, values=[layout.used[first.used.index(column)] for column in first.values])


def _tell_order(layout: Layout, wanted: Wanted) -> Iterator[str]:
    """A model file names no columns, so only the user can see that a table has them in another order."""
    if len(layout.headings) > 1 and not wanted.table.columns and not wanted.usual_columns:
        listed = ", ".join(name[:40] for name in layout.headings[:12])
        if len(layout.headings) > 12:
            listed += f" and {len(layout.headings) - 12:,} more"
        yield f"{layout.path}: the model gets the columns in this order: {listed}."


def _doubt_columns(layout: Layout, usual: Sequence[str], is_series: bool) -> Iterator[str]:
    pairs = zip(layout.values, layout.headings, usual, strict=False)
    if unlike := [(column, name) for column, own, name in pairs if _plain(own) != _plain(name)]:
        column, name = unlike[0]
        yield (
            f"{layout.path} has other headings than the training data, so its columns go by position: "
            f"{layout.title(column)} takes the place of {name[:40]!r}."
        )
    if layout.label in layout.values:
        yield (
            f"{layout.path}: {layout.title(layout.label or 0)} is both the label and an input, so the model is shown "
            "its answer. For a forecast, the label column must hold later values."
        )
    for column in layout.values if is_series and not layout.left_out else ():
        if reason := layout.is_no_reading(column):
            yield (
                f"{layout.path}: {layout.title(column)} goes to the model, though it looks as if it {reason}. If so, a "
                "column of readings is missing."
            )
