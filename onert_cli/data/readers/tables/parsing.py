"""Parses the rows of one or more tables into temporary files, which are then mapped like any other array."""

from array import array
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from onert_cli.data.readers.arrays import ArraySource
from onert_cli.data.readers.tables.labels import LabelColumn
from onert_cli.data.readers.tables.layout import Layout
from onert_cli.data.readers.tables.numbers import NumberReader, is_number
from onert_cli.data.readers.tables.rows import Row
from onert_cli.errors import DataError
from onert_cli.ir import Array

# A row's key is its table's index times this, plus its own number.
_ROWS_IN_A_TABLE = 1 << 40


class RowSource(ArraySource):
    def __init__(self, values: Array, name: str, keys: Array, files: Sequence[str]) -> None:
        """`files` are the tables' names in their folder, if there is one."""
        super().__init__(values, name, is_flat=True)
        self._keys, self._files = keys, files

    def tables_of(self, indices: Array) -> Array:
        return np.asarray(self._keys[indices] // _ROWS_IN_A_TABLE)

    def locate(self, index: int, last: int | None = None) -> str:
        table, number = divmod(int(self._keys[index]), _ROWS_IN_A_TABLE)
        rows = f"row {number}" if last is None else f"rows {number} to {self._keys[last] % _ROWS_IN_A_TABLE}"
        return f"{self._files[table]}, {rows}" if self._files else rows


class _Table(NamedTuple):
    """What its labels need, which are parsed only after the last table."""

    path: Path
    label_title: str
    numbers: NumberReader


class Parser(ExitStack):
    def __init__(self, text_advice: str = "") -> None:
        """`text_advice` says what to do about a column that holds text."""
        super().__init__()
        self._text_advice = text_advice
        self._values, self._keys, self._label_values = (self.enter_context(TemporaryFile()) for _ in range(3))  # noqa: SIM115
        texts = self.enter_context(TemporaryFile("w+", encoding="utf-8", newline="\n"))  # noqa: SIM115
        self._labels = LabelColumn(texts, self._label_place)
        self._tables: list[_Table] = []
        self.count = 0

    def begin(self, layout: Layout, delimiter: str) -> None:
        """Another table."""
        marked = (cell for row in layout.body for cell in row.cells if "." in cell or "," in cell)
        self._layout, self._numbers = layout, NumberReader(delimiter, marked)
        self._end = layout.used[-1] + 1
        self._unused = sorted(set(range(self._end)) - set(layout.used))
        self._tables.append(_Table(layout.path, layout.title(layout.label or 0), self._numbers))

    def add(self, row: Row) -> None:
        key = (len(self._tables) - 1) * _ROWS_IN_A_TABLE + row.number
        self._refuse_strays(row, [*self._unused, *range(self._end, len(row.cells))])
        self._values.write(array("d", self._read_values(row)))
        self._keys.write(array("q", [key]))
        if self._layout.label is not None:
            self._labels.add(key, row.cell(self._layout.label))
        self.count += 1

    def values(self, name: str, files: Sequence[str] = ()) -> RowSource:
        """With no value columns, a row has one 0."""
        keys = _mapped(self._keys, np.int64)
        values = _mapped(self._values, np.float64) if self._layout.values else np.broadcast_to(0, self.count)
        return RowSource(values.reshape(self.count, -1), name, keys, files)

    def labels(self, name: str, files: Sequence[str] = ()) -> RowSource | None:
        if self._layout.label is None:
            return None
        dtype = self._labels.write(self._label_values, lambda key: self._tables[key // _ROWS_IN_A_TABLE].numbers)
        labels = _mapped(self._label_values, dtype)
        return RowSource(labels, name, _mapped(self._keys, np.int64), files)

    def _read_values(self, row: Row) -> list[float]:
        padded = row.cells + [""] * (self._end - len(row.cells))
        plain = self._numbers.read_plain([padded[column] for column in self._layout.values])
        return plain or [self._read_value(row, column) for column in self._layout.values]

    def _read_value(self, row: Row, column: int) -> float:
        cell = row.cell(column)
        try:
            return self._numbers.read(cell)
        except ValueError as cause:
            message = f"{self._place(row, column)}: {cause}"
        if cell and not is_number(cell):
            has_numbers = any(map(is_number, self._layout.cells(column)))
            message += " Correct it or delete the row." if has_numbers else f" {self._text_advice}"
        raise DataError(message)

    def _refuse_strays(self, row: Row, outside: Iterable[int]) -> None:
        for column in outside:
            if row.cell(column):
                raise DataError(
                    f"{self._place(row, column)}: {row.cell(column)[:40]!r} is in a column that most "
                    "rows leave empty. Clear it, or put quotes around a cell that contains the delimiter."
                )

    def _place(self, row: Row, column: int) -> str:
        return f"{self._layout.path}, row {row.number}, {self._layout.title(column)}"

    def _label_place(self, key: int) -> str:
        index, number = divmod(key, _ROWS_IN_A_TABLE)
        return f"{self._tables[index].path}, row {number}, {self._tables[index].label_title}"


def _mapped(spool: IO[bytes], dtype: DTypeLike) -> Array:
    spool.flush()
    return np.memmap(spool, dtype, "r")
