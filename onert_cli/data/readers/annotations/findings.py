"""Counts what is odd about a data set, so that each kind takes one sentence however often it happens."""

from collections import Counter
from typing import NamedTuple

from onert_cli.data.readers.annotations.entries import Place
from onert_cli.wording import plural


class Kind(NamedTuple):
    noun: str
    # With a gap for the count and the noun.
    sentence: str
    is_warning: bool = True


class Findings:
    def __init__(self) -> None:
        self.counts: Counter[Kind] = Counter()
        self._first: dict[Kind, tuple[Place, str]] = {}

    def add(self, kind: Kind, place: Place, detail: str = "") -> None:
        self.counts[kind] += 1
        self._first.setdefault(kind, (place, detail))

    def first(self, kind: Kind) -> Place:
        return self._first[kind][0]

    def _describe(self, kind: Kind) -> str:
        (place, detail), count = self._first[kind], self.counts[kind]
        lead = ". The first:" if count > 1 else ":"
        counted = plural(count, kind.noun)
        return f"{kind.sentence.format(counted)}{lead} {place}{f' ({detail})' * bool(detail)}."

    def sentences(self, are_warnings: bool) -> list[str]:
        return [self._describe(kind) for kind in self._first if kind.is_warning == are_warnings]
