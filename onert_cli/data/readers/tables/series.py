"""Windows over the rows of long tables."""

import math
from collections.abc import Sequence

import numpy as np

from onert_cli.data.readers.tables.layout import Layout, fit_columns, only_readings
from onert_cli.data.readers.tables.parsing import RowSource
from onert_cli.data.readers.wanted import Wanted
from onert_cli.data.source import LastOfRows, Preparation, Source
from onert_cli.data.ties import Ties
from onert_cli.errors import DataError
from onert_cli.ir import Array
from onert_cli.wording import plural


def _long_axes(wanted: Wanted) -> list[int]:
    return [length for length in wanted.shape if length != 1]


def series_layout(layout: Layout, wanted: Wanted) -> Layout | None:
    """With the columns that make windows for this tensor, if any do."""
    axes, is_chosen = _long_axes(wanted), bool(wanted.table.columns)
    if len(axes) > 2 or wanted.size is None:
        return None
    if len(axes) < 2:
        # A flat tensor does not say how wide a row is. One with a last axis of 1 does.
        layout = layout if is_chosen else only_readings(layout)
        has_one_channel = len(wanted.shape) > 1 and wanted.shape[-1] == 1 and len(layout.values) > 1
        return layout if layout.values and not wanted.size % len(layout.values) and not has_one_channel else None
    if is_chosen:
        return layout if len(layout.values) in axes else None
    return fit_columns(layout, lambda count: count == axes[1]) or fit_columns(layout, lambda count: count == axes[0])


def fit_series(layout: Layout, wanted: Wanted) -> Layout:
    if (fitted := series_layout(layout, wanted)) is not None:
        return fitted
    shape = list(wanted.shape)
    if len(_long_axes(wanted)) > 2 or wanted.size is None:
        raise DataError(f"{layout.path} cannot be cut into windows: {shape} is no fixed count of rows and columns.")
    readings = layout if wanted.table.columns else only_readings(layout)
    names = ", ".join(repr((layout.heading(each) or str(each))[:40]) for each in readings.values[:12])
    raise DataError(
        f"{layout.path} has {plural(len(readings.values), 'column')} of readings ({names}), which make no window of "
        f"the model's shape, {shape}. Choose them with --columns or --drop-column, and name any labels with "
        "--label-column."
    )


class Windows(Source):
    def __init__(self, rows: RowSource, wanted: Wanted, breaks: Sequence[int], gaps: Sequence[int]) -> None:
        """`breaks` and `gaps` are the rows that begin a recording: for certain, and after an empty line."""
        self._rows, (width,) = rows, rows.sample_shape
        self.width = width
        self.name, self.dtype, self.sample_shape = rows.name, rows.dtype, wanted.shape
        self._length = length = math.prod(wanted.shape) // width
        axes = _long_axes(wanted)
        self._has_columns_first = len(axes) == 2 and axes[1] != width
        step = wanted.table.window_step or length
        # Doubled line ends put an empty line after every row, and that ends nothing.
        is_double_spaced = len(breaks) + len(gaps) == len(rows)
        bounds = np.unique([*breaks, *(() if is_double_spaced else gaps), len(rows)])
        sizes = np.diff(bounds)
        if len(axes) < 2 and not (wanted.table.window_step or wanted.table.has_streams):
            self._require_same_width(sizes, math.prod(wanted.shape))
        counts = np.maximum((sizes - length) // step + 1, 0)
        if not counts.any():
            raise DataError(
                f"{self.name} has no {length:,} rows on end for a window. Its longest stretch without an empty line "
                f"or a change of file or identifier has {sizes.max():,}."
            )
        recordings = np.arange(len(counts)).repeat(counts)
        self._starts = bounds[recordings] + (np.arange(len(recordings)) - (counts.cumsum() - counts)[recordings]) * step
        self.ties = Ties(recordings, reach=(length - 1) // step)
        named = f" of {', '.join(rows.columns[:12])}" if rows.columns else f" of {plural(width, 'column')}"
        origin = "flags" if wanted.table.window_step else "data"
        self.preparation = Preparation(origin, f"windows of {length:,} rows{named}, {step:,} apart")
        if wanted.table.has_streams:
            apart = f", {step:,} apart" * (step != length)
            self.preparation = Preparation(origin, f"{plural(length, 'row')}{named} at each step{apart}")
        if len(short := np.flatnonzero(counts == 0)):
            self.warnings = (
                f"{self.name}: left out {len(short):,} of {len(counts):,} recordings, which have fewer than "
                f"{length:,} rows. The first begins at {rows.locate(int(bounds[short[0]]))}.",
            )

    def _require_same_width(self, sizes: Array, values: int) -> None:
        """Recordings of one length show how long a flat tensor's window is."""
        usual = int(np.sort(sizes)[len(sizes) // 2])
        is_steady = np.count_nonzero(sizes == usual) > max(2, len(sizes) / 2)
        if is_steady and usual > 1 and usual % self._length and not values % usual:
            raise DataError(
                f"The recordings in {self.name} have {usual:,} rows, so the model's {values:,} values need "
                f"{values // usual} columns, and there are {self.width}. Choose them with --columns, or pass "
                f"--window-step {self._length} if a window does have {self._length:,} rows."
            )

    @property
    def last_rows(self) -> Array:
        return np.asarray(self._starts + self._length - 1)

    def __len__(self) -> int:
        return len(self._starts)

    def take(self, indices: Array) -> Array:
        places = self._starts[indices, None] + np.arange(self._length)
        windows = self._rows.take(places.reshape(-1)).reshape(*places.shape, -1)
        windows = windows.swapaxes(1, 2) if self._has_columns_first else windows
        return np.ascontiguousarray(windows).reshape(len(indices), *self.sample_shape)

    def by_column(self, values: Array) -> Array:
        """A window that has each column's value in all of its rows."""
        rows = np.tile(values, (self._length, 1))
        return rows.T if self._has_columns_first else rows

    def locate(self, index: int) -> str:
        start = int(self._starts[index])
        return self._rows.locate(start, start + self._length - 1 if self._length > 1 else None)

    def align(self, labels: Source) -> Source:
        """A window's label is its last row's."""
        return LastOfRows(labels, self.last_rows, self._length) if len(labels) == len(self._rows) else labels
