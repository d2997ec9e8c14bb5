"""Rows of a table that holds sentences or names, where numbers cannot show the delimiter or the header."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from onert_cli.data.readers.tables.files import is_workbook, open_rows
from onert_cli.data.readers.tables.rows import DECLARED_DELIMITER, DELIMITERS, Row, parse_rows, read_lines
from onert_cli.errors import DataError
from onert_cli.text_files import open_text_file

# Occurs in no text, so it leaves each line whole.
NO_DELIMITER = "\x1f"
_SNIFFED_LINES = 200


@contextmanager
def open_wordy_rows(
    path: Path, warnings: list[str] | None = None, delimiters: str = DELIMITERS
) -> Iterator[tuple[str, Iterator[Row]]]:
    """Like `open_rows`. With none of the `delimiters`, the table has one column."""
    if is_workbook(path):
        with open_rows(path, warnings) as opened:
            yield opened
        return
    with open_text_file(path) as file:
        first = list(islice(read_lines(file, path), _SNIFFED_LINES))
        declared = DECLARED_DELIMITER.match(first[0]) if first else None
        delimiter = declared[1] if declared else _find_delimiter(first, delimiters)
        file.seek(0)
        is_plain_text = delimiter == NO_DELIMITER and path.suffix.lower() == ".txt"
        is_well_quoted = not is_plain_text and _is_well_quoted(read_lines(file, path), delimiter)
        file.seek(0)
        # Such files are mostly written with no quoting at all, so a quote is part of its sentence.
        has_quoting = is_well_quoted or delimiter not in ("\t", NO_DELIMITER)
        rows = islice(parse_rows(read_lines(file, path), delimiter, path, has_quoting), bool(declared), None)
        yield delimiter, rows if is_well_quoted else _on_one_line(rows, path)


def _find_delimiter(lines: Sequence[str], delimiters: str) -> str:
    """The one that cuts the most rows into as many cells as the others, and that the top of the table has too."""

    def merit(delimiter: str) -> float:
        widths: list[int] = []
        with suppress(csv.Error):
            quote = None if delimiter == "\t" and not _is_well_quoted(iter(lines), delimiter) else '"'
            widths += (len(row) for row in csv.reader(lines, delimiter=delimiter, quotechar=quote) if any(row))
        width, count = max(Counter(widths).items(), key=lambda item: item[::-1], default=(1, 0))
        is_under_lone_heading = widths[:1] == [1] and width not in widths[1:4]
        return 0 if width == 1 or is_under_lone_heading else count / len(widths)

    best = max(delimiters, key=merit, default=NO_DELIMITER)
    return best if merit(best) > 0.5 else NO_DELIMITER


def _is_well_quoted(lines: Iterator[str], delimiter: str) -> bool:
    try:
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        # Quotes in two different sentences may pair up by chance, and then hold whole rows between them.
        return not any(delimiter == "\t" and "\t" in cell and "\n" in cell for row in rows for cell in row)
    except csv.Error:
        return False


def _on_one_line(rows: Iterator[Row], path: Path) -> Iterator[Row]:
    """A stray quote would swallow the rows up to the next one."""
    for row in rows:
        if any("\n" in cell or "\r" in cell for cell in row.cells):
            raise DataError(
                f"{path}, row {row.number}: a cell spans lines, and the file has a quote that is not closed or not "
                'doubled. Inside a quoted cell, write "" for a quote.'
            )
        yield row
