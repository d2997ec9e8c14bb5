"""A data set whose samples are stretches of streams, each with the state that the steps before it have left."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from onert_cli.data.dataset import Batch, Dataset, Drawn, cut
from onert_cli.data.inputs import Feed
from onert_cli.data.labels import Labels
from onert_cli.data.streams.labels import PeakLabels, StepLabels
from onert_cli.data.streams.stretches import Cut, Stretches
from onert_cli.data.ties import Ties
from onert_cli.ir import Array


class _Starts:
    """The states that stretches start from, in a temporary file, so that memory does not grow with them."""

    def __init__(self, initial: Sequence[Array], firsts: Array) -> None:
        record = np.dtype([(str(number), each.dtype, each.shape) for number, each in enumerate(initial)])
        self._initial, self._firsts = np.array(tuple(initial), record), set(firsts.tolist())
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, stretches: Array, states: Sequence[Array]) -> None:
        records = self._initial.repeat(len(stretches))
        for number, values in enumerate(states):
            records[str(number)] = values.reshape(records[str(number)].shape)
        with self._lock:
            for stretch, record in zip(stretches.tolist(), records, strict=True):
                self._file.seek(stretch * records.itemsize)
                self._file.write(record.tobytes())

    def take(self, stretches: Array) -> list[Array]:
        records = self._initial.repeat(len(stretches))
        with self._lock:
            for place, stretch in enumerate(stretches.tolist()):
                if stretch not in self._firsts:
                    self._file.seek(stretch * records.itemsize)
                    records[place : place + 1] = np.frombuffer(self._file.read(records.itemsize), records.dtype)
        return [records[name] for name in records.dtype.names or ()]


@dataclass(frozen=True)
class Streams(Dataset):
    cut: Cut = field(kw_only=True)
    starts: _Starts | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, feeds: Sequence[Feed], labels: Sequence[StepLabels], cut: Cut) -> "Streams":
        """`feeds` have a sample for each step."""
        feeds = [feed.reading(Stretches(feed.source, cut)) for feed in feeds]
        if any(isinstance(each, PeakLabels) for each in labels):
            return cls(feeds, labels, np.arange(len(cut)), ties=Ties(cut.streams, fills=np.ones(len(cut))), cut=cut)
        if not labels or labels[0].are_by_step:
            return cls(feeds, labels, np.arange(len(cut)), ties=Ties(cut.streams, reach=0), cut=cut)
        return cls(feeds, labels, cut.lasts, cut=cut)

    @property
    def _are_by_step(self) -> bool:
        return all(isinstance(each, StepLabels) and each.are_by_step for each in self.labels)

    @property
    def sample_count(self) -> int:
        return len(np.unique(self.cut.streams[self.members]))

    @property
    def step_count(self) -> int:
        if self._are_by_step:
            return int(self.cut.sizes[self.members].sum())
        return int(np.diff(self.cut.bounds)[np.unique(self.cut.streams[self.members])].sum())

    @property
    def has_continuations(self) -> bool:
        """Whether any of its stretches goes on from another."""
        return bool((self.cut.firsts[self.cut.streams[self.members]] != self.members).any())

    def answer_indices(self) -> Array:
        if self._are_by_step:
            return np.asarray(self.cut.steps(self.members)[self.cut.are_real(self.members)])
        return np.asarray(self.cut.bounds[self.cut.streams[self.answered().members] + 1] - 1)

    def unpadded(self, batches: Iterable[Sequence[Array]]) -> Iterator[Sequence[Array]]:
        done = 0
        for arrays in batches:
            are_real = self.cut.are_real(self.members[done : (done := done + len(arrays[0]))])
            yield [each.reshape(*are_real.shape, -1)[are_real] for each in arrays]

    def by_answer(self, batches: Iterable[Sequence[Array]]) -> Iterable[Sequence[Array]]:
        return self.unpadded(batches)

    def with_labels(self, labels: Sequence[Labels]) -> Dataset:
        return replace(self, labels=[StepLabels(each, self.cut) for each in labels])

    def primed(
        self, advance: Callable[[Batch], Sequence[Array]], initial: Sequence[Array], lanes: int, epoch: int | None
    ) -> "Streams":
        """Runs each stream from its start to its last member, `lanes` side by side. `advance` gives the end states."""
        starts, lasts = _Starts(initial, self.cut.firsts), self.cut.firsts.copy()
        np.maximum.at(lasts, self.cut.streams[self.members], self.members)
        everything = replace(self, members=np.arange(len(self.cut)), starts=starts)
        for streams in cut(np.flatnonzero(lasts > self.cut.firsts), lanes):
            stretches, ends = self.cut.firsts[streams], lasts[streams]
            while len(stretches):
                starts.put(stretches + 1, advance(everything._batch(stretches, self._drawn(epoch))))
                stretches, ends = stretches[stretches + 1 < ends] + 1, ends[stretches + 1 < ends]
        return replace(self, starts=starts)

    @cached_property
    def _labels_per_sample(self) -> float:
        return float(self.cut.sizes[self.members].mean()) if self._are_by_step else 1.0

    def _batch(self, places: Array, drawn: Drawn) -> Batch:
        states = () if self.starts is None else self.starts.take(self.members[places])
        return replace(super()._batch(places, drawn), states=states, labels_per_sample=self._labels_per_sample)
