"""Which columns of a table are values and labels, and which are left out."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from onert_cli.data.readers.arrays import class_name
from onert_cli.data.readers.tables import heading
from onert_cli.data.readers.tables.numbers import any_reading, is_number
from onert_cli.data.readers.tables.rows import Row
from onert_cli.data.readers.wanted import TableChoices
from onert_cli.errors import DataError
from onert_cli.results import LeftOutColumn

_TEXT, _ROW_NUMBERS, _TIMES, _IDENTIFIERS = "holds text", "numbers the rows", "holds times", "holds identifiers"
_HEADINGS = {
    _ROW_NUMBERS: re.compile(r"(?i)#|id|idx|index|no\.?|row|unnamed: 0"),
    _TIMES: re.compile(
        r"(?i)(ts?|[mu]s|sec(ond)?s?|(date|unix)?[ _]?time([ _]?stamp)?|date|millis|micros)([ _]*[(\[]?[mun]?s[)\]]?)?"
    ),
    _IDENTIFIERS: re.compile(
        r".*[a-z]I[dD]|(?i:(.*[ _])?id|subject|participant|person|patient|user|device|session|recording|series|trial"
        r"|stream|seq(uence)?|clip|file([ _]?name)?|episode|run|utterance)"
    ),
}


@dataclass(frozen=True)
class Layout:
    path: Path
    header: Row | None
    # Those of the first rows that are samples.
    body: list[Row]
    values: list[int]
    label: int | None
    # Every column that is not empty, including those left out.
    used: list[int]
    notes: tuple[str, ...] = ()
    left_out: tuple[LeftOutColumn, ...] = ()

    def heading(self, column: int) -> str | None:
        return self.header.cell(column) if self.header else None

    @property
    def headings(self) -> tuple[str, ...]:
        """Of the values, if there is a header."""
        return tuple(map(self.header.cell, self.values)) if self.header else ()

    def cells(self, column: int) -> list[str]:
        return [row.cell(column) for row in self.body]

    def title(self, column: int) -> str:
        name = (self.heading(column) or "")[:40]
        return f"column {column + 1}" + (f" ({name!r})" if name else "")

    def without(self, columns: Iterable[int], reason: str) -> "Layout":
        gone = [column for column in columns if column in self.values]
        notes = (f"{self.path}: {self.title(column)} {reason}, so it is left out." for column in gone)
        left_out = (LeftOutColumn(column=each + 1, name=self.heading(each) or None, reason=reason) for each in gone)
        values = [column for column in self.values if column not in gone]
        return replace(self, values=values, notes=(*self.notes, *notes), left_out=(*self.left_out, *left_out))

    def is_no_reading(self, column: int) -> str | None:
        """Why, if the column shows that it is no reading."""
        cells, name = self.cells(column), self.heading(column)
        if not any(map(is_number, cells)):
            return _TEXT
        # pandas leaves its index without a heading, whatever order the rows are in.
        if column == self.used[0] and (name == "" or (len(cells) > 2 and heading.counts_up(cells))):
            return _ROW_NUMBERS
        reason = next((reason for reason, usual in _HEADINGS.items() if usual.fullmatch(name or "")), None)
        # A column called t may as well be a temperature.
        return None if reason == _TIMES and not _mostly_rises(cells) else reason

    @property
    def series_columns(self) -> list[int]:
        """Those left out whose identifier stays the same from row to row, and so says which recording it is."""
        named = (each["column"] - 1 for each in self.left_out if _HEADINGS[_IDENTIFIERS].fullmatch(each["name"] or ""))
        return [column for column in named if 2 * len(set(self.cells(column))) <= len(self.body)]


def _mostly_rises(cells: Sequence[str]) -> bool:
    """As a clock does, though it may start again."""
    steps = [(later > earlier) - (later < earlier) for earlier, later in pairwise(map(any_reading, cells))]
    return 4 * steps.count(-1) <= steps.count(1) and (1 in steps or not steps)


def find_layout(path: Path, head: list[Row], choices: TableChoices) -> Layout:
    """With the columns that the user chose, or else all of them."""
    if not head:
        raise DataError(f"{path} is empty.")
    start = heading.count_titles(head)
    first, used = head[start], used_columns(head[start:])
    label = None if choices.label is None else find_column(path, first, used, choices.label, "label column")
    if len(used) == 1:
        start += heading.count_headings([row.cell(used[0]) for row in head[start:]])
        header = head[start - 1] if start else None
    elif names_columns(choices.label, *choices.columns, *choices.dropped) or heading.is_header(
        path, head[start:], used, label
    ):
        header = first
        start += 1 + (len(head) > start + 1 and heading.is_units(head[start + 1], head[start + 2 :]))
    else:
        header = None
    if start == len(head):
        raise DataError(f"{path} holds no samples: no row of numbers follows row {head[-1].number}.")
    layout = Layout(path, header, head[start:], [column for column in used if column != label], label, used)
    return _as_chosen(replace(layout, notes=_about_first_rows(layout, head[:start])), first, choices)


def fit_columns(layout: Layout, fits: Callable[[int], bool]) -> Layout | None:
    """Leaves out columns that are no readings, the surest first, until their count fits. None if it never does."""
    reasons = {column: layout.is_no_reading(column) for column in layout.values}
    for reason in (_TEXT, _ROW_NUMBERS, _TIMES, _IDENTIFIERS):
        if fits(len(layout.values)):
            break
        layout = layout.without([column for column, own in reasons.items() if own == reason], reason)
    return layout if fits(len(layout.values)) else None


def only_readings(layout: Layout) -> Layout:
    for column in layout.values:
        if reason := layout.is_no_reading(column):
            layout = layout.without([column], reason)
        elif heading.names_labels(layout.heading(column)):
            layout = layout.without([column], "holds labels")
    return layout


def labels_layout(path: Path, head: list[Row], width: int | None) -> Layout:
    """Row numbers are left out. Other identifiers are refused, since such a table's rows may be in any order."""
    layout = find_layout(path, head, TableChoices())
    first, *others = layout.values
    is_one_too_many = len(layout.values) != width and len(others) in (1, width)
    counts_rows = is_one_too_many and len(layout.body) > 2 and heading.counts_up(layout.cells(first))
    if others and (layout.heading(first) == "" or counts_rows):
        layout = layout.without([first], _ROW_NUMBERS)
    if (key := _key_beside_labels(layout)) is not None:
        if not heading.counts_up(layout.cells(key)):
            raise DataError(
                f"{path}: {layout.title(key)} names the samples, but the data has no such names to match. Put the "
                "rows in the samples' order, and delete that column."
            )
        layout = layout.without([key], _ROW_NUMBERS)
    return replace(layout, values=[], label=layout.values[0]) if len(layout.values) == 1 else layout


def _key_beside_labels(layout: Layout) -> int | None:
    """For an output of two values, only the headings show that `id,label` is not a pair of targets."""
    if len(layout.headings) != 2:
        return None
    key, label = layout.headings
    is_key = any(_HEADINGS[kind].fullmatch(key) for kind in (_ROW_NUMBERS, _IDENTIFIERS))
    is_clock = _HEADINGS[_TIMES].fullmatch(key) and heading.names_labels(label)
    return layout.values[0] if is_clock or (is_key and heading.LABEL_HEADING.fullmatch(label)) else None


def used_columns(rows: Sequence[Row]) -> list[int]:
    """Those that the first row or most rows fill. A stray cell elsewhere is then reported where it is."""
    counts = Counter(column for row in rows for column, cell in enumerate(row.cells) if cell)
    return sorted(column for column, count in counts.items() if rows[0].cell(column) or 2 * count >= len(rows))


def _is_index(asked: str | int) -> bool:
    return bool(re.fullmatch(r"[+-]?\d{1,9}", str(asked).strip()))


def names_columns(*asked: str | int | None) -> bool:
    """Whether any is a heading, which shows that the table has a header."""
    return any(each is not None and not all(map(_is_index, str(each).split(","))) for each in asked)


def find_column(path: Path, first: Row, columns: Sequence[int], asked: str | int, role: str = "column") -> int:
    """By its heading in `first`, or by its index among `columns`."""
    if _is_index(asked):
        if -len(columns) <= int(asked) < len(columns):
            return columns[int(asked)]
        raise DataError(
            f"{path} has {len(columns)} columns, so there is no {role} {asked}. They count from 0, and -1 is the last."
        )
    name, headings = class_name(str(asked)), {column: class_name(first.cell(column)) for column in columns}
    found = [column for column in columns if headings[column] == name] or [
        column for column in columns if headings[column].casefold() == name.casefold()
    ]
    if len(found) != 1:
        shown = ", ".join(repr(each[:40]) for each in list(headings.values())[:12])
        raise DataError(
            f"{path} has {len(found) or 'no'} columns named {name!r}: row {first.number} holds {shown}"
            f"{', ...' * (len(columns) > 12)}. Give the {role}'s heading, or its index from 0."
        )
    return found[0]


def _as_chosen(layout: Layout, first: Row, choices: TableChoices) -> Layout:
    def find(names: Iterable[str]) -> list[int]:
        parts = (part for name in names for part in ([name] if name in first.cells else name.split(",")))
        return [find_column(layout.path, first, layout.used, part) for part in parts]

    if not choices.columns:
        return layout.without(find(choices.dropped), "is named by --drop-column")
    chosen = find(choices.columns)
    others = [column for column in layout.values if column not in chosen]
    return replace(layout.without(others, "is not in --columns"), values=chosen, notes=layout.notes)


def _about_first_rows(layout: Layout, above: Sequence[Row]) -> tuple[str, ...]:
    """A plain header needs no word."""
    path, first, is_wide = layout.path, layout.body[0], len(layout.used) > 1
    notes = [
        f"{path}: row {row.number} is taken for a heading, not a sample: {', '.join(heading.filled(row))[:40]!r}."
        for row in above
        if row is not layout.header or not is_wide or any(map(is_number, row.cells))
        if not heading.LABEL_HEADING.fullmatch(",".join(row.cells))
    ]
    if not layout.header and is_wide and heading.filled(first) == [str(at) for at in range(len(layout.used))]:
        notes.append(f"{path}: row {first.number} is taken for a sample, though it could be column numbers.")
    return tuple(notes)
