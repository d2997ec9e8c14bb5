"""Which of a table's first rows are titles, header and units.

A row is left out only on evidence that it is no sample. A doubtful one stays, and fails by name when read.
"""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from onert_cli.data.readers.tables.numbers import is_number
from onert_cli.data.readers.tables.rows import Row
from onert_cli.errors import DataError

LABEL_HEADING = re.compile(r"(?i)(.*[ _])?(labels?|class(es)?|targets?|category|species)([ _]?(id|name))?|y")
MOST_TITLES = 40
_MISTYPED_OR_MISSING = re.compile(r"[-+.,]*\d\S*|[Ol][\d.,]*|#\S+[!?]|#?(?i:n/?a|nan|null|-?inf)")
# So long a run of 0, 1, 2, ... is no coincidence. One of the shorter length may be.
_CONVINCING_RUN, _LIKELY_RUN = 8, 4


def names_labels(heading: str | None) -> bool:
    """Beyond doubt: a column called y may be an axis."""
    return heading is not None and len(heading) > 1 and bool(LABEL_HEADING.fullmatch(heading))


def filled(row: Row) -> list[str]:
    return [cell for cell in row.cells if cell]


def recurs(text: str, rows: Sequence[Row]) -> bool:
    return any(text in row.cells for row in rows)


def counts_up(cells: Sequence[str], first: str = "[01]") -> bool:
    """Whether these are consecutive whole numbers, from one that matches `first`."""
    if not cells or not re.fullmatch(first, cells[0]):
        return False
    return list(cells) == [str(int(cells[0]) + offset) for offset in range(len(cells))]


def _is_symbol(cell: str) -> bool:
    return not re.search(r"\w", cell)


def _stands_for_number(cell: str) -> bool:
    return _is_symbol(cell) or bool(_MISTYPED_OR_MISSING.fullmatch(cell))


def count_titles(head: Sequence[Row]) -> int:
    """Titles are leading rows that start with text and are narrower than the table."""
    widths = Counter(len(filled(row)) for row in head[len(head) // 2 :])
    width = max(widths, key=lambda each: (widths[each], each))

    def is_title(at: int) -> bool:
        row, first = head[at], filled(head[at])[0]
        is_over_index = not row.cells[0] and len(row.cells) == len(head[-1].cells)
        is_comment = first.startswith("#") and not _stands_for_number(first)
        is_narrow = len(filled(row)) + is_over_index < width
        return (is_narrow or is_comment) and not is_number(first) and not recurs(first, head[at + 1 :])

    count = next((at for at in range(len(head) - 1) if not is_title(at)), len(head) - 1)
    with_numbers = [at for at in range(count + 1) if any(map(is_number, head[at].cells))]
    # "Samples:,150" could as well be a sample that was cut short, unless a header follows.
    return with_numbers[0] if count in with_numbers else count


def count_headings(cells: Sequence[str]) -> int:
    """Rows above the values of a lone column. A mistake here shows as a wrong count of samples."""
    counts = Counter(cells)
    unique = next((at for at, cell in enumerate(cells) if counts[cell] > 1 or is_number(cell)), len(cells))
    if is_number(cells[-1]) and 2 * sum(map(is_number, cells)) >= len(cells):
        return next((at for at in range(unique) if _stands_for_number(cells[at])), unique)
    # Among names that each occur several times, a first one that occurs once is a heading.
    is_lone = unique == 1 and all(count > 2 for count in list(counts.values())[1:])
    return next((at + 1 for at in range(unique) if LABEL_HEADING.fullmatch(cells[at])), int(is_lone))


def is_header(path: Path, rows: Sequence[Row], columns: Sequence[int], label: int | None) -> bool:
    """Of the first of these rows."""
    first, *rest = rows
    if label is not None and LABEL_HEADING.fullmatch(first.cell(label)) and not recurs(first.cell(label), rest):
        return True
    values = [first.cell(column) for column in columns if column != label]
    if not any(map(is_number, values)):
        return len(set(values)) > 2 or not all(map(_stands_for_number, values))
    return _numbers_columns(path, first, rest, columns[0], label)


def _numbers_columns(path: Path, first: Row, rest: Sequence[Row], leftmost: int, label: int | None) -> bool:
    """As the header does that pandas writes for an array."""
    run = [cell for cell in first.cells if is_number(cell)]
    texts = [cell for cell in filled(first) if not is_number(cell)]
    samples_count_up = bool(rest) and counts_up(filled(rest[0]), r"\d{1,9}")
    if not counts_up(run) or samples_count_up or any(_stands_for_number(text) or recurs(text, rest) for text in texts):
        return False
    is_over_index = run[0] == "0" and not first.cell(leftmost)
    if len(run) >= _CONVINCING_RUN or is_over_index:
        return True
    if label is not None and rest and is_number(first.cell(label)) != is_number(rest[0].cell(label)):
        return len(run) > 1
    if run[:2] != ["0", "1"]:
        return False
    has_fractions = any(is_number(cell) and not cell.lstrip("-").isdigit() for row in rest for cell in row.cells)
    signs = [has_fractions, len(run) >= _LIKELY_RUN]
    if any(signs) and not all(signs):
        raise DataError(
            f"{path}, row {first.number}: {', '.join(run)} could be column numbers or a sample. Delete the "
            "row if it is a header, or else put a row of column names above it."
        )
    return all(signs)


def is_units(row: Row, rest: Sequence[Row]) -> bool:
    """Of the row under a header. A quantity without a unit has a dash there, or nothing."""
    words = [cell for cell in row.cells if not _is_symbol(cell)]
    if not rest or any(is_number(word) or recurs(word, rest) for word in words):
        return False
    over_numbers = [cell for column, cell in enumerate(row.cells) if is_number(rest[0].cell(column))]
    is_sample = any(map(_MISTYPED_OR_MISSING.fullmatch, over_numbers)) and all(map(_stands_for_number, over_numbers))
    # A lone name among dashes is the class of a sample that has no values.
    return bool(over_numbers) and not is_sample and not (len(words) == 1 and all(map(_is_symbol, over_numbers)))
