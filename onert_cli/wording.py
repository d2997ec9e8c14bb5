"""Names and numbers as people read them, in a terminal or a report."""

import re
import unicodedata
from collections.abc import Iterable

from onert_cli.results import SampleName, Scoring

# Controls, and the separators and surrogates that terminals and encoders trip on.
_UNPRINTABLE = ("Cc", "Cs", "Zl", "Zp")
_BIDIRECTIONAL_OVERRIDES = frozenset(map(chr, [*range(0x202A, 0x202F), *range(0x2066, 0x206A)]))
# Such as the classes -1 and +1, which a script must read back as they are.
_SIGNED_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?")


def printable(text: object) -> str:
    """With anything that could steer a terminal spelled out as an escape."""
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in _UNPRINTABLE or char in _BIDIRECTIONAL_OVERRIDES else char
        for char in str(text)
    )


def as_cell(text: str) -> str:
    """For a CSV file: behind an apostrophe, if a spreadsheet would take it for a formula."""
    starts_as_formula = unicodedata.normalize("NFKC", text).lstrip().startswith(("=", "+", "-", "@"))
    is_formula = starts_as_formula and not _SIGNED_NUMBER.fullmatch(text)
    return "'" * is_formula + printable(text)


def sample_title(name: SampleName) -> str:
    return name.get("file") or name.get("place") or f"sample {name['sample']}"


def sample_noun(result: Scoring) -> str:
    return "stream" if "steps" in result else "sample"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("es" if noun.endswith(("ss", "x")) else "s") * (count != 1)


def format_numbers(values: Iterable[float]) -> str:
    """As a flag takes them."""
    return ",".join(f"{value:g}" for value in values)
