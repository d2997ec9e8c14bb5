"""The cells of a table, and one table from those of several runs."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple


class Figure(NamedTuple):
    value: float
    # For `format`. Without one, it has three digits or so.
    style: str | None = None
    shows_range: bool = False

    def show(self, value: float) -> str:
        return (self.style or f"{{:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}}").format(value)


def times(ratio: float) -> Figure:
    return Figure(ratio, "{:.2f}x", shows_range=True)


def megabytes(value: float) -> Figure:
    return Figure(value, "{:,.0f}")


def _median_cell(*cells: str | Figure) -> str:
    if isinstance(first := cells[0], str):
        return first
    values = [cell.value for cell in cells if isinstance(cell, Figure)]
    spread = f" ({min(values):.2f} to {max(values):.2f})" if first.shows_range and len(values) > 1 else ""
    return first.show(median(values)) + spread


def median_table(tables: Sequence[Sequence[Sequence[str | Figure]]]) -> str:
    """In Markdown. A ratio is the median of each run's own ratio, with their range."""
    heading, *rows = (list(map(_median_cell, *row)) for row in zip(*tables, strict=True))
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, ["---"] + ["---:"] * (len(heading) - 1), *rows))
