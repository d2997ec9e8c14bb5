"""Numbers as people write them: decimal points or commas, thousands separators, percentages, brackets."""

import math
import re
from collections.abc import Iterable, Sequence

# The typographic minus and apostrophe, and the full-width signs of East Asian keyboards.
_SPELLING = str.maketrans("\u2212\u2019\uff0d\uff0b\uff0e", "-'-+.")
_BOOLEANS = {"false": 0.0, "true": 1.0}
_OTHER_MARK = {".": ",", ",": "."}
_MARK_NAMES = {".": "point", ",": "comma"}


def _pattern(mark: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{_OTHER_MARK[mark]}\s']\d{{3}})+"
    fraction = r"\.\d*" if mark == "." else r",\d+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:{fraction})?|[{mark}]\d+)(?:[eE][+-]?\d+)?\s?%?")


_PATTERNS = {mark: _pattern(mark) for mark in _OTHER_MARK}


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark with which it is a number."""
    text = cell.translate(_SPELLING)
    if text.lower() in _BOOLEANS:
        return dict.fromkeys(_PATTERNS, _BOOLEANS[text.lower()])
    # Accounting formats put a negative number in brackets, or its sign last.
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1].strip()
    elif text.endswith("-"):
        text = "-" + text[:-1]
    scale = 100 if text.endswith("%") else 1
    return {
        mark: float(re.sub(rf"[{_OTHER_MARK[mark]}\s'%]", "", text).replace(",", ".")) / scale
        for mark, pattern in _PATTERNS.items()
        if pattern.fullmatch(text)
    }


def is_number(cell: str) -> bool:
    return bool(_readings(cell))


def any_reading(cell: str) -> float:
    """Good enough to order cells by. NaN for one that is no number."""
    return next(iter(_readings(cell).values()), math.nan)


class NumberReader:
    """Reads one table's cells. Its decimal mark is that of the first number that can have only one."""

    def __init__(self, delimiter: str, first_cells: Iterable[str]) -> None:
        self._mark = next((min(each) for each in map(_readings, first_cells) if len(each) == 1), None)
        # Spreadsheets separate with semicolons exactly where the comma is the decimal mark.
        self._usual_mark = "," if delimiter == ";" else "."

    def read(self, cell: str) -> float:
        """The cell's value, or a ValueError that gives the cause."""
        if not cell:
            raise ValueError("the cell is empty. Fill it in or delete the row.")
        readings = _readings(cell)
        if not readings:
            raise ValueError(f"{cell[:40]!r} is not a number.")
        if self._mark is None and len(readings) == 1:
            self._mark = min(readings)
        if self._mark is None and self._usual_mark in cell:
            self._mark = self._usual_mark
        if self._mark is None and len(set(readings.values())) > 1:
            raise ValueError(
                f"{cell!r} could be {readings['.']:g} or {readings[',']:g}. Save the table without "
                "thousands separators, and with more or fewer than three decimals."
            )
        mark = self._mark or self._usual_mark
        if mark not in readings:
            raise ValueError(
                f"{cell!r} has a decimal {_MARK_NAMES[_OTHER_MARK[mark]]}, but other numbers have a "
                f"{_MARK_NAMES[mark]}. Use one throughout."
            )
        if not math.isfinite(readings[mark]):
            raise ValueError(f"{cell[:40]!r} is too large.")
        return readings[mark]

    def read_plain(self, cells: Sequence[str]) -> list[float] | None:
        """A row of ordinary numbers, many times faster than `read`. None if a cell needs a closer look."""
        doubtful = "_.," if self._mark is None else "_" + _OTHER_MARK[self._mark]
        text = "".join(cells)
        if any(character in text for character in doubtful):
            return None
        if self._mark == ",":
            cells = [cell.replace(",", ".") for cell in cells]
        try:
            values = list(map(float, cells))
        except ValueError:
            return None
        return values if math.isfinite(sum(values)) else None
