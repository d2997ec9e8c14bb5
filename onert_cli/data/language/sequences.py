"""Samples as sequences of tokens that fit a model, with the next token as the label of each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from onert_cli.data.dataset import Batch, Dataset, Drawn
from onert_cli.data.labels import ClassLayout, Labels
from onert_cli.data.language.dialect import Dialect
from onert_cli.data.language.samples import Sample
from onert_cli.data.language.templates import RefusedChatError
from onert_cli.data.source import Preparation, Source
from onert_cli.data.spool import Spool
from onert_cli.errors import DataError
from onert_cli.ir import Array
from onert_cli.wording import plural

# Past the end of a sequence, and in place of a label that does not count.
NONE = -1
# What a source gives for each position.
TOKENS, TOKENS_OR_ZERO, PRESENCE, POSITIONS, LABELS = "tokens", "tokens or 0", "presence", "positions", "labels"

# Longer windows cost memory and attention, and leave a text fewer steps.
_WINDOW = 512
_SAMPLES_AT_ONCE, _CHARACTERS_AT_ONCE = 2000, 1 << 22
_MOST_NAMED = 5


class Sequences:
    """Each sample's tokens, made once. `room` is how many the model can read."""

    def __init__(self, name: str, samples: Iterable[Sample], dialect: Dialect, room: int, vocabulary: int) -> None:
        self.name, self.dialect, self.room, self._vocabulary = name, dialect, room, vocabulary
        self._rows, self.places = Spool(np.int32), list[str]()
        self._label_counts: list[int] = []
        self._too_long: list[str] = []
        self._windowed: list[str] = []
        self._has_chats, self._unused = False, dict[str, None]()
        for group in _grouped(samples):
            self._add_group(group)
        if self._too_long and not self.places:
            lengths = _some(self._too_long)
            raise DataError(f"Every sample of {name} is longer than the model's {room:,} tokens: {lengths}.")
        if not self.places:
            raise DataError(f"{name} holds no samples.")
        self.label_counts, self.longest = np.array(self._label_counts), int(self._rows.lengths.max()) - 1

    def _add_group(self, samples: Sequence[Sample]) -> None:
        chats = [each for each in samples if each.messages]
        try:
            encoded = iter(list(self.dialect.chats([each.messages for each in chats])) if chats else ())
        except RefusedChatError as error:
            raise DataError(f"{self.name}, {chats[error.index].place}: {error}.") from None
        self._has_chats |= bool(chats)
        for sample in samples:
            self._unused |= dict.fromkeys(sample.unused)
            if not sample.messages:
                self._add_text(sample)
            elif len(ids := next(encoded)) - 1 > self.room:
                self._too_long.append(f"{sample.place} has {len(ids) - 1:,}")
            else:
                self._add(np.array(ids, np.int32), sample.place)

    def _add_text(self, sample: Sample) -> None:
        dialect, start = self.dialect, np.array(self.dialect.start, np.int32)
        ids = np.concatenate([np.array(each, np.int32) for each in dialect.text(sample.text)])
        if not dialect.stop_in(ids[-8:].tolist()):
            ids = np.append(ids, np.array(dialect.end_of_text, np.int32))
        if not sample.is_file and len(start) + len(ids) - 1 <= self.room:
            self._add(np.append(~start, ids), sample.place)
            return
        if not sample.is_file:
            self._windowed.append(f"{sample.place} has {len(start) + len(ids) - 1:,}")
        # Each window begins with the last token of the one before, so that every token is a label once.
        step = max(1, min(_WINDOW, self.room) - len(start))
        for number, first in enumerate(range(0, max(1, len(ids) - 1), step), 1):
            body = ids[first : first + step + 1]
            read_only = np.append(start, body[:1]) if first else start
            window = np.append(~read_only, body[1:] if first else body)
            self._add(window, f"{sample.place}, part {number:,}")

    def _add(self, ids: Array, place: str) -> None:
        if not (count := int(np.count_nonzero(ids[1:] >= 0))):
            return
        if (highest := int(np.maximum(ids, ~ids).max())) >= self._vocabulary:
            raise DataError(
                f"{self.name}, {place}: the tokenizer gives token {highest:,}, but the model has only "
                f"{self._vocabulary:,}. Is it the model's own tokenizer?"
            )
        self._rows.append(ids)
        self.places.append(place)
        self._label_counts.append(count)

    def __len__(self) -> int:
        return len(self.places)

    def row(self, index: int, what: str) -> Array:
        return by_position(self._rows.read(index), what)

    def warnings(self) -> Iterator[str]:
        beyond = f"longer than the model's {self.room:,} tokens"
        if self._unused:
            yield f"{self.name}: the model does not see {_some([repr(key[:40]) for key in self._unused])}."
        if self._too_long:
            left_out = plural(len(self._too_long), "sample")
            yield f"{self.name}: left out {left_out}, {beyond}: {_some(self._too_long)}."
        if self._windowed:
            cut = plural(len(self._windowed), "text")
            yield f"{self.name}: cut {cut} into parts, {beyond}: {_some(self._windowed)}."

    def describe(self) -> str:
        counted = f"{self.dialect.template.title}, with the loss on the answers" if self._has_chats else "of plain text"
        return f"up to {self.longest:,} tokens {counted}"


def by_position(stored: Array, what: str) -> Array:
    """From a sequence as a Dialect gives it."""
    if what == LABELS:
        return np.maximum(stored[1:], NONE)
    if what in (PRESENCE, POSITIONS):
        return np.ones(len(stored) - 1) if what == PRESENCE else np.arange(len(stored) - 1)
    return np.maximum(stored, ~stored)[:-1]


def padded(rows: Sequence[Array], what: str, width: int) -> Array:
    values = np.full((len(rows), width), NONE if what in (TOKENS, LABELS) else 0, np.int32)
    for room, row in zip(values, rows, strict=True):
        room[: len(row)] = row
    return values


def _grouped(samples: Iterable[Sample]) -> Iterator[list[Sample]]:
    group: list[Sample] = []
    size = 0
    for sample in samples:
        group.append(sample)
        size += len(sample.text) + sum(len(each.content) for each in sample.messages)
        if len(group) == _SAMPLES_AT_ONCE or size > _CHARACTERS_AT_ONCE:
            yield group
            group, size = [], 0
    yield group


def _some(places: Sequence[str]) -> str:
    return ", ".join(places[:_MOST_NAMED]) + " and others" * (len(places) > _MOST_NAMED)


class SequenceSource(Source):
    dtype = np.dtype(np.int32)
    has_places = True

    def __init__(self, sequences: Sequences, what: str, width: int) -> None:
        self.sequences, self._what = sequences, what
        self.name, self.sample_shape = sequences.name, (width,)
        words = {PRESENCE: "1 for each token", POSITIONS: "each token's position"}
        self.preparation = Preparation(sequences.dialect.origin, words.get(what) or sequences.describe())

    def __len__(self) -> int:
        return len(self.sequences)

    def take(self, indices: Array) -> Array:
        rows = [self.sequences.row(index, self._what) for index in indices.tolist()]
        return padded(rows, self._what, self.sample_shape[0])

    def locate(self, index: int) -> str:
        return self.sequences.places[index]

    def sentence(self, index: int) -> str:
        labels = self.sequences.row(index, LABELS)
        return self.sequences.dialect.tokenizer.decode(labels[labels >= 0].tolist())


class NextTokens(Labels):
    def __init__(self, source: Source, output_name: str) -> None:
        super().__init__(source, output_name, ClassLayout(source.sample_shape, 0), (), 0, are_classes=False)

    def take(self, indices: Array) -> Array:
        return self.source.take(indices)


@dataclass(frozen=True)
class Corpus(Dataset):
    """Every labelled token weighs the same, whatever batch it is in."""

    @cached_property
    def _labels_per_sample(self) -> float:
        source = self.labels[0].source
        assert isinstance(source, SequenceSource)
        return float(source.sequences.label_counts[self.members].mean())

    def _batch(self, places: Array, drawn: Drawn) -> Batch:
        return replace(super()._batch(places, drawn), labels_per_sample=self._labels_per_sample)
