"""A column of labels, which holds numbers or class names: only its last row settles which."""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

from onert_cli import limits
from onert_cli.data.readers.arrays import class_name
from onert_cli.data.readers.tables.numbers import NumberReader, is_number
from onert_cli.errors import DataError

_MISSING = re.compile(r"#?n/a|nan|#[a-z/0]+[!?]", re.IGNORECASE)
_MISSING_AMONG_NUMBERS = re.compile(r"na|null|none|-?inf|\W+", re.IGNORECASE)
SUMMARY = re.compile(r"(grand )?totals?:?|sum|average|mean", re.IGNORECASE)


def summary_error(place: str, text: str) -> DataError:
    return DataError(f"{place}: {text!r} looks like a summary, not a sample. Delete the row.")


class LabelColumn:
    """Keeps the cells in `texts`, a temporary file. `place` words where a row's label is."""

    def __init__(self, texts: IO[str], place: Callable[[int], str]) -> None:
        self._texts = texts
        self._place = place
        self._numbers = 0
        self._names: Counter[str] = Counter()
        self._longest = 0
        self._last = (0, "")

    def add(self, row: int, cell: str) -> None:
        text = class_name(cell)
        if not text or _MISSING.fullmatch(text):
            cause = f"the label is missing ({text!r})" if text else "the label is empty"
            raise DataError(f"{self._place(row)}: {cause}. Fill it in or delete the row.")
        if "\n" in text or "\r" in text:
            raise DataError(f"{self._place(row)}: the label spans lines. Look for a quote that is not closed.")
        if len(text) > self._longest:
            limits.CLASS_NAME.check(len(text), self._place(row))
            self._longest = len(text)
        if text in self._names or not is_number(text):
            self._names[text] += 1
        else:
            self._numbers += 1
        self._last = row, text
        self._texts.write(f"{row} {text}\n")

    def write(self, spool: IO[bytes], reader_of: Callable[[int], NumberReader]) -> np.dtype[np.generic]:
        """Write the labels as an array, and return its type. `reader_of` gives that of a row's own table."""
        if self._names:
            self._check_names()
            dtype = np.dtype(f"U{self._longest}")
            for _, text in self._cells():
                spool.write(np.array(text, dtype).tobytes())
            return dtype
        for row, text in self._cells():
            numbers = reader_of(row)
            try:
                spool.write(array("d", numbers.read_plain([text]) or [numbers.read(text)]))
            except ValueError as cause:
                raise DataError(f"{self._place(row)}: {cause}") from None
        return np.dtype(np.float64)

    def _cells(self) -> Iterator[tuple[int, str]]:
        self._texts.seek(0)
        for line in self._texts:
            row, text = line[:-1].split(" ", 1)
            yield int(row), text

    def _check_names(self) -> None:
        """One slip must not turn a column of indices into names, nor a row of totals into a class."""
        row, text = self._last
        if self._names[text] == 1 and SUMMARY.fullmatch(text):
            raise summary_error(self._place(row), text)
        if self._numbers < self._names.total():
            return
        for row, text in self._cells():
            if text in self._names and (self._names[text] == 1 or _MISSING_AMONG_NUMBERS.fullmatch(text)):
                raise DataError(
                    f"{self._place(row)}: {text!r} is not a number, but most labels are. Correct it or delete the row."
                )
