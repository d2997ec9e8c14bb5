"""Numbers and tables as text."""

import re
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len, set_cell_size

from onert_cli.wording import printable

_WIDTH_OF_A_PIPE, _NARROWEST_COLUMN, _GAP = 100, 12, "  "


def format_bytes(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB" if size >= 2**20 else f"{size / 2**10:,.1f} KiB"


def _room() -> int:
    return shutil.get_terminal_size((_WIDTH_OF_A_PIPE, 0)).columns


def wrapped(text: str) -> list[str]:
    return textwrap.wrap(
        printable(text), max(_room(), _NARROWEST_COLUMN), subsequent_indent="  ", break_on_hyphens=False
    )


def table(header: Sequence[str], kinds: str, rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """`kinds` has a sign for each column: < and > align it, and it stays whole.

    The others give way if the table is wider than the terminal: ~ wraps, . is cut off, and * has its middle replaced
    by a star, so that a layer's name can still be copied into --train.
    """
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    yielding = [at for at, kind in enumerate(kinds) if kind not in "<>"]
    for _ in range(sum(widths) + len(_GAP) * (len(widths) - 1) - _room()):
        # Names are told apart by their details, so they get twice the room.
        roomy = (at for at in yielding if widths[at] > _NARROWEST_COLUMN)
        if (widest := max(roomy, key=lambda at: widths[at] / (1 + (kinds[at] == "*")), default=None)) is None:
            break
        widths[widest] -= 1
    yield ""
    for row in cells:
        for line in zip_longest(*map(_fit, row, kinds, widths), fillvalue=""):
            yield _GAP.join(map(_pad, line, kinds, widths)).rstrip()


def _fit(cell: str, kind: str, width: int) -> list[str]:
    if cell_len(cell) <= width:
        return [cell]
    if kind == "~":
        return textwrap.wrap(cell, width if cell.isascii() else width // 2)
    if kind == ".":
        return [set_cell_size(cell, width - 3) + "..."]
    start = re.sub(r"(?<=/)[^/]*$", "", set_cell_size(cell, width // 3))
    end = set_cell_size(cell[::-1], width - cell_len(start) - 1)[::-1]
    # A bracket would begin a set of characters.
    return [f"{start.rstrip()}*{end.lstrip()}".replace("[", "?")]


def _pad(cell: str, kind: str, width: int) -> str:
    gap = " " * (width - cell_len(cell))
    return gap + cell if kind == ">" else cell + gap
