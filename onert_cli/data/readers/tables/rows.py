"""A text file to rows of cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

from onert_cli import limits
from onert_cli.data.readers.tables.numbers import is_number
from onert_cli.errors import DataError
from onert_cli.text_files import not_text

# Rarest inside a cell first, which is how ties are broken.
DELIMITERS = "\t;|,"
DECLARED_DELIMITER = re.compile(r'(?i)"?sep=(.)\W*$')
# What the Arduino IDE's serial monitor puts before each line.
_MONITOR_TIME = re.compile(r"\d\d:\d\d:\d\d\.\d{3} -> ?")
_SNIFFED_LINES = 40
_SNIFFED_CHARACTERS = 2000


class Row(NamedTuple):
    # The line on which it starts, from 1.
    number: int
    # Stripped, and without the empty ones at the end.
    cells: list[str]
    # Whether an empty row lies between it and the row before.
    follows_gap: bool = False

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def unescaped(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running a name as a formula."""
    return re.sub(r"^'(?=[=+@-])", "", cell)


def split_rows(file: TextIO, path: Path) -> tuple[str, Iterator[Row]]:
    """The delimiter, and the rows that are not empty."""
    lines = read_lines(file, path)
    first: list[str] = []
    sniffed: list[str] = []
    for line in lines:
        first.append(line)
        if re.search(r"\w", line):
            sniffed.append(line[:_SNIFFED_CHARACTERS].strip("\r\n"))
        if len(sniffed) == _SNIFFED_LINES:
            break
    if first and (declared := DECLARED_DELIMITER.match(first[0])):
        delimiter, first[0] = declared[1], ""
    else:
        delimiter = _find_delimiter(sniffed[len(sniffed) // 2 :])
    return delimiter, parse_rows(chain(first, lines), delimiter, path)


def read_lines(file: TextIO, path: Path) -> Iterator[str]:
    try:
        while line := file.readline(limits.TABLE_LINE.most + 1):
            limits.TABLE_LINE.check(len(line), str(path))
            if "\0" in line:
                raise not_text(path)
            yield line[prefix.end() :] if (prefix := _MONITOR_TIME.match(line)) else line
    except UnicodeError as error:
        raise not_text(path) from error


def _find_delimiter(lines: list[str]) -> str:
    """The one that yields the most numbers. csv.Sniffer takes decimal commas for delimiters."""

    def merit(delimiter: str) -> tuple[int, bool]:
        rows = [next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in lines]
        numbers = sum(is_number(cell.strip()) for row in rows for cell in row)
        return numbers, all(len(row) > 1 for row in rows)

    best = max(DELIMITERS, key=merit)
    numbers, splits_all = merit(best)
    # Spaces also occur in names such as "room 2", so they must yield more than a number a line.
    return " " if not splits_all and merit(" ")[0] > max(numbers, len(lines)) else best


def parse_rows(lines: Iterator[str], delimiter: str, path: Path, has_quoting: bool = True) -> Iterator[Row]:
    def records() -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, quotechar='"' if has_quoting else None)
        number = 1
        try:
            for record in reader:
                yield number, record
                number = reader.line_num + 1
        except csv.Error as error:
            raise DataError(f"{path}, row {number}: {error}. Look for a quote that is never closed.") from error

    return tidy_rows(records())


def tidy_rows(records: Iterable[tuple[int, Iterable[str]]]) -> Iterator[Row]:
    """From each row's number and cells."""
    follows_gap = False
    for number, record in records:
        cells = list(map(str.strip, record))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield Row(number, cells, follows_gap)
        follows_gap = not cells


def first_rows(rows: Iterator[Row]) -> list[Row]:
    """Enough rows to tell the table's layout from, however wide they are."""
    head = list(islice(rows, _SNIFFED_LINES))
    width = max((len(row.cells) for row in head), default=1)
    return head + list(islice(rows, min(1000, 50_000 // width)))
