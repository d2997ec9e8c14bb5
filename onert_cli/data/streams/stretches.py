"""Cuts streams into stretches of one length, each of which is one run of the graph."""

import numpy as np

from onert_cli.data.source import Source, View
from onert_cli.ir import Array


class Cut:
    """Where each stretch lies. The last of a stream is filled up with that stream's last step."""

    def __init__(self, bounds: Array, length: int) -> None:
        self.bounds, self.length = bounds, length
        counts = -(-np.diff(bounds) // length)
        # By stream.
        self.firsts, self.lasts = counts.cumsum() - counts, counts.cumsum() - 1
        # By stretch: its stream, its first step among those of all the streams, and how many it has.
        self.streams = np.arange(len(counts)).repeat(counts)
        self.starts = bounds[self.streams] + (np.arange(counts.sum()) - self.firsts[self.streams]) * length
        self.sizes = np.minimum(bounds[self.streams + 1] - self.starts, length)

    def __len__(self) -> int:
        return len(self.starts)

    def steps(self, stretches: Array) -> Array:
        """[stretches, length]"""
        offsets = np.minimum(np.arange(self.length), self.sizes[stretches, None] - 1)
        return np.asarray(self.starts[stretches, None] + offsets)

    def are_real(self, stretches: Array) -> Array:
        return np.asarray(np.arange(self.length) < self.sizes[stretches, None])


class Stretches(View):
    def __init__(self, steps: Source, cut: Cut) -> None:
        super().__init__(steps)
        self._cut, self.steps, self.sample_shape = cut, cut.length, (cut.length, *steps.sample_shape)

    def __len__(self) -> int:
        return len(self._cut)

    def take(self, indices: Array) -> Array:
        return self._source.take(self._cut.steps(indices).ravel()).reshape(len(indices), *self.sample_shape)

    def locate(self, index: int) -> str:
        return f"from {self._source.locate(int(self._cut.starts[index]))}"

    def expect(self, indices: object) -> None:
        """Steps are never slow to fetch."""
