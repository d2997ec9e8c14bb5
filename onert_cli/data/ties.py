"""Which samples were cut from the same recording, and so must not be on both sides of a split."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from onert_cli.ir import Array


@dataclass(frozen=True)
class Ties:
    # Each sample's recording. They come in order.
    recordings: Array
    # Samples of a recording that are at most this far apart go together: those of a series, by sharing rows.
    reach: float = math.inf
    # For clips, each of which gets one answer: how much of each window its clip fills.
    fills: Array | None = None

    def firsts(self, members: Array) -> Array:
        """The places among these sorted samples at which a recording begins."""
        return np.flatnonzero(np.diff(self.recordings[members], prepend=-1))

    def overlap(self, samples: Array, others: Array) -> Array:
        """Which of the samples go together with any of the sorted others."""
        after = np.searchsorted(others, samples)
        nearest = others[np.clip([after - 1, after], 0, len(others) - 1)]
        are_tied = (self.recordings[nearest] == self.recordings[samples]) & (np.abs(nearest - samples) <= self.reach)
        return np.asarray(are_tied.any(0))

    def clip_means(self, members: Array, batches: Iterable[Sequence[Array]]) -> Iterator[list[Array]]:
        """From arrays with a row for each of the members in turn, those with a row for each clip."""
        assert self.fills is not None
        recordings, done = np.append(self.recordings[members], -1), 0
        carried: list[Array] | None = None
        for arrays in batches:
            count = len(arrays[0])
            own, fills = recordings[done : done + count], self.fills[members[done : done + count]].astype(np.float64)
            starts = np.flatnonzero(np.diff(own, prepend=-1))
            sums = [np.add.reduceat((each.T * fills).T, starts) for each in (*arrays, np.ones(count))]
            for total, earlier in zip(sums, carried or (), strict=False):
                total[0] += earlier
            done += count
            goes_on = recordings[done] == own[-1]
            carried = [total[-1] for total in sums] if goes_on else None
            *totals, weights = (total[: len(starts) - goes_on] for total in sums)
            if len(weights):
                yield [(total.T / weights).T.astype(np.float32) for total in totals]
