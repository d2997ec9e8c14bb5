"""Sources whose samples are the steps of streams, one stream after another."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from onert_cli.data.source import LastOfRows, Source
from onert_cli.data.spool import Spool
from onert_cli.ir import Array, Shape


class Steps(Source):
    # Where each stream begins, and where the last ends.
    bounds: Array
    # Whether the user's array had no axis for streams, and so the answers have none.
    is_bare: bool = False
    # The files that the streams came from, if they are to be paired with others by name.
    files: Sequence[str] = ()
    # A model that takes several rows a call may be given the rows.
    rows_per_step: int = 1
    # How many the user's array has for each stream, padding included, if it has an axis of streams.
    padded_rows: int = 0

    def __len__(self) -> int:
        return int(self.bounds[-1])

    @property
    def lengths(self) -> Array:
        return np.diff(self.bounds)

    @property
    def stream_count(self) -> int:
        return len(self.bounds) - 1

    @property
    def padded_length(self) -> int:
        return max(self.padded_rows // self.rows_per_step, int(self.lengths.max()))

    @property
    def row_counts(self) -> Array:
        """By stream, with those at its end that make no whole step."""
        return self.lengths * self.rows_per_step

    def set_lengths(self, lengths: Array) -> None:
        self.bounds = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)

    def streams_of(self, indices: Array | int) -> Array:
        return np.asarray(np.searchsorted(self.bounds, indices, "right") - 1)


class SpooledSteps(Steps):
    """A record for each stream. A step is its next values, `advance` after those of the step before."""

    def __init__(self, name: str, spool: Spool, shape: Shape, advance: int, titles: Sequence[str] = ()) -> None:
        self.name, self._spool, self.sample_shape, self.dtype = name, spool, shape, spool.dtype
        self._size, self._advance, self._titles = int(np.prod(shape)), advance, titles
        self.set_lengths(np.maximum(0, (spool.lengths - self._size) // advance + 1))

    def take(self, indices: Array) -> Array:
        steps, streams = np.empty((len(indices), self._size), self.dtype), self.streams_of(indices)
        # One read serves each run of neighbours.
        gaps = np.diff(indices)
        breaks = (np.flatnonzero((streams[1:] != streams[:-1]) | (gaps < 0) | (gaps > 1)) + 1).tolist()
        offsets = (indices - self.bounds[streams]) * self._advance
        for start, stop in pairwise([0, *breaks, len(indices)] if len(indices) else []):
            values = self._spool.read(int(streams[start]), int(offsets[start]), int(offsets[stop - 1]) + self._size)
            # As sliding_window_view, which would take longer than the read.
            windows = np.ndarray((len(values) - self._size + 1, self._size), self.dtype, values, 0, values.strides * 2)
            steps[start:stop] = windows[offsets[start:stop] - offsets[start]]
        return steps.reshape(len(indices), *self.sample_shape)

    def locate(self, index: int) -> str:
        stream = int(self.streams_of(index))
        step = f"step {index - self.bounds[stream]}"
        return step if self.is_bare else f"{self._titles[stream] if self._titles else f'stream {stream}'}, {step}"


class ArraySteps(SpooledSteps):
    @property
    def row_counts(self) -> Array:
        return np.asarray(self._spool.lengths * self.rows_per_step // self._size)

    def align(self, labels: Source) -> Source:
        counts, per_step = self.row_counts, self.rows_per_step
        if per_step == 1 or len(labels) != counts.sum():
            return labels
        skipped = counts.cumsum() - counts - self.bounds[:-1] * per_step
        return LastOfRows(labels, skipped.repeat(self.lengths) + (np.arange(len(self)) + 1) * per_step - 1, per_step)


class TableSteps(Steps):
    """From the windows over a table, whose recordings are the streams."""

    def __init__(self, windows: Source) -> None:
        assert windows.ties is not None
        self.windows, self.ties, self.name, self.dtype = windows, windows.ties, windows.name, windows.dtype
        self.sample_shape, self.preparation = windows.sample_shape, windows.preparation
        self.notes, self.warnings = windows.notes, windows.warnings
        self.is_from_table, self.columns, self.left_out_columns = True, windows.columns, windows.left_out_columns
        self.set_lengths(np.unique(windows.ties.recordings, return_counts=True)[1])
        self.is_bare = self.stream_count == 1
        # A row's place begins with its file, if the tables are a folder's.
        files = (windows.locate(first).rpartition(", row")[0] for first in self.bounds[:-1].tolist())
        self.files = list(filter(None, files))

    def take(self, indices: Array) -> Array:
        return self.windows.take(indices)

    def locate(self, index: int) -> str:
        return self.windows.locate(index)

    def align(self, labels: Source) -> Source:
        return self.windows.align(labels)
