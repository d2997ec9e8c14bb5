"""Tests for values that a formula made and training never would. They allow for the rounding of storage."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from onert_cli.ir import Array, Operand

# A pattern shows in a table's first rows, so a large one is never decoded whole.
_MOST_VALUES = 1 << 20
_SEARCHED_FOR_REPEATS = 2048
_ROWS_OF_SINUSOIDS = 8
# Anything fits a pattern that is only a few roundings high.
_CLEAR_OF_ROUNDING = 32
_MASK_MAGNITUDE = 1e4
# Swin hides positions from attention by adding this.
_SOFT_MASK = -100
# The shares of red, green and blue in brightness, by BT.601, BT.709 and BT.2020.
_LUMAS = np.array([[0.299, 0.587, 0.114], [0.2126, 0.7152, 0.0722], [0.2627, 0.678, 0.0593]])


@dataclass(frozen=True)
class Table:
    """A constant's real values, and how far storing them may have moved each."""

    values: Array
    error: float

    @classmethod
    def of(cls, operand: Operand, stored: Operand) -> "Table":
        """`operand` is `stored`, or a rearrangement of it."""
        # A signalling NaN warns as it is widened.
        with np.errstate(invalid="ignore"):
            values = _leading_rows(operand).values().astype(np.float64)
        peak = np.abs(values[np.isfinite(values)]).max(initial=0)
        rounding = 0 if stored.quantization is None else float(stored.quantization.scale.max()) / 2
        return cls(values, rounding + peak * (5e-4 if stored.type == "float16" else 1e-5))

    def arranged(self, values: Array) -> "Table":
        return Table(values, self.error)

    def near(self, target: Array | float) -> Array:
        return np.abs(self.values - target) <= self.error

    @cached_property
    def levels(self) -> Array:
        return np.unique(self.values)

    @property
    def axes(self) -> int:
        """How many are longer than 1."""
        return self.values.squeeze().ndim

    @property
    def rows(self) -> Array:
        """A matrix with a row per index of the first axis that is longer than 1."""
        values = np.atleast_1d(self.values.squeeze())
        return values.reshape(len(values), -1)


def _leading_rows(operand: Operand) -> Operand:
    if operand.size <= _MOST_VALUES:
        return operand
    axis = next(axis for axis, length in enumerate(operand.shape) if length > 1)
    kept = slice(max(2 * _ROWS_OF_SINUSOIDS, _MOST_VALUES * operand.shape[axis] // operand.size))
    if axis == 0:
        return operand.rows(kept)
    data, quantization = operand.dense()[(slice(None),) * axis + (kept,)], operand.quantization
    if quantization is not None and quantization.per_channel and quantization.axis == axis:
        quantization = replace(quantization, scale=quantization.scale[kept], zero_point=quantization.zero_point[kept])
    return replace(operand, shape=data.shape, data=data, quantization=quantization, sparse_positions=None)


def is_huge(table: Table) -> bool:
    return not np.abs(table.values).max() + table.error < _MASK_MAGNITUDE


def is_soft_mask(table: Table) -> bool:
    low = table.values.min()
    return bool(low - table.error <= _SOFT_MASK and np.isin(table.values, (0, low)).all())


def is_biased_mask(table: Table) -> bool:
    """A soft mask into which the converter folded a small bias per pair of positions."""
    reach = -_SOFT_MASK / 4
    hidden, shown = np.abs(table.values - _SOFT_MASK) < reach, np.abs(table.values) < reach
    return bool(table.axes > 1 and hidden.any() and shown.any() and (hidden | shown).all())


def is_zeros_and_ones(table: Table) -> bool:
    zeros = table.values == 0
    return bool(zeros.any() and (zeros | table.near(1)).all() and len(table.levels) == 2)


def starts_at_angle_zero(table: Table) -> bool:
    """Rotary or sinusoidal positions. At position 0, every sine is 0 and every cosine 1."""
    first = table.arranged(table.values.reshape(-1, table.values.shape[-1])[0])
    # By the next position, the fastest sine has reached sin 1.
    reaches_one = 0.8 < np.abs(table.values).max() <= 1 + table.error
    has_fractions = not table.near(table.values.round()).all()
    return bool((first.near(0) | first.near(1)).all() and reaches_one and has_fractions)


def has_sinusoid_columns(table: Table) -> bool:
    """Each column is a sinusoid of its own frequency f, so that x[k-1] + x[k+1] = 2 cos(f) x[k].

    That holds for tables of positions, and for Fourier and cosine bases under any window.
    """
    # Row 0 is left out, because an orthonormal basis scales it differently.
    x = table.rows[1 : 1 + _ROWS_OF_SINUSOIDS]
    if len(x) < 5 or x.size < 20:
        return False
    # A quantizer may clip a table to the range of the rows that calibration happened to read.
    inside = (x > table.values.min()) & (x < table.values.max())
    usable = inside[:-2] & inside[1:-1] & inside[2:]
    middle, around = x[1:-1] * usable, (x[:-2] + x[2:]) * usable
    twice_cosine = (middle * around).sum(0) / np.maximum((middle * middle).sum(0), np.finfo(float).tiny)
    fits = np.abs(around - twice_cosine * middle).max() <= 6 * table.error
    # Constants and ramps fit too, and so does any one equation.
    curved = (2 - twice_cosine) * np.abs(middle).max(0) > _CLEAR_OF_ROUNDING * table.error
    # Clipping can leave nothing of the fastest sine but its start: sin 0, then sin 1.
    starts_as_sine = not table.rows[0].any() and abs(x[0].max() - np.sin(1)) <= table.error
    return bool(fits and (starts_as_sine or (curved & (usable.sum(0) >= 3)).any()))


def is_fourier_basis(matrix: Table) -> bool:
    """Frequencies run along either axis, and sines may alternate with cosines."""
    layouts = (matrix.values, matrix.values[::2], matrix.values.T)
    return min(matrix.values.shape) >= 6 and any(has_sinusoid_columns(matrix.arranged(x)) for x in layouts)


def is_ramp(table: Table, axis: int) -> bool:
    """Every line along the axis is evenly spaced, and not all are level."""
    lines = np.moveaxis(table.values, axis, 0)
    if len(lines) < 4 or np.abs(lines[-1] - lines[0]).max() <= _CLEAR_OF_ROUNDING * table.error:
        return False
    return bool(np.abs(lines - np.linspace(lines[0], lines[-1], len(lines))).max() <= 2 * table.error)


def repeats_like_a_grid(table: Table) -> bool:
    """Most values equal the one a cell or a row earlier, far more often than their histogram explains."""
    values = table.values.ravel()[:_SEARCHED_FOR_REPEATS]
    counts = np.unique(values, return_counts=True)[1]
    chance = 1 - (1 - np.square(counts / values.size).sum()) ** 2
    if values.size < 16 or not 2 <= len(counts) <= values.size / 2 or len(table.levels) < 3 or chance > 0.8:
        return False
    explained = np.zeros(values.size, bool)
    for _ in ("cell", "row"):
        lags = range(1, values.size // 2 + 1)
        lag = max(lags, key=lambda lag: np.count_nonzero((values[lag:] == values[:-lag]) & ~explained[lag:]))
        explained[lag:] |= values[lag:] == values[:-lag]
    return bool(explained.mean() > (1 + chance) / 2)


def is_list_of_points(table: Table) -> bool:
    """A flattened grid, with up to four coordinates for each point or box."""
    if table.axes < 2 or min(table.values.squeeze().shape[at] for at in (0, -1)) > 4 or table.values.size < 64:
        return False
    # A channel's bias or scale that was broadcast to every position repeats too.
    values = table.values.squeeze()
    is_broadcast = any(np.ptp(x, axis=1).max() == 0 for x in (table.rows, values.reshape(-1, values.shape[-1]).T))
    return not is_broadcast and is_lattice(table) and repeats_like_a_grid(table)


def is_lattice(table: Table) -> bool:
    """A few evenly spaced values, further apart than storage would put them, that each come back."""
    steps = np.diff(table.levels)
    return bool(3 <= len(table.levels) <= table.values.size / 2 and np.ptp(steps) <= 4 * table.error < steps.min())


def is_distance_penalty(table: Table) -> bool:
    """ALiBi: for each head, a slope times the distance from the query back to the key, and one for keys ahead."""
    if table.values.ndim < 2 or min(table.values.shape[-2:]) < 4:
        return False
    queries, keys = table.values.shape[-2:]
    heads = table.values.reshape(-1, queries * keys).T
    if np.ptp(heads, axis=0).max() <= _CLEAR_OF_ROUNDING * table.error:
        return False
    back = np.subtract.outer(np.arange(queries), np.arange(keys)).ravel()
    distances = np.stack([back.clip(min=0), back.clip(max=0)], 1)
    slopes = np.linalg.pinv(distances) @ heads
    return bool(np.abs(distances @ slopes - heads).max() <= 2 * table.error)


def holds_counts(table: Table, inverted: bool, least: int, most: int) -> bool:
    """Whole numbers from `least` to `most`, or their reciprocals if `inverted`."""
    if table.values.min() <= 0:
        return False
    counts = (1 / table.values if inverted else table.values).round()
    return bool(least <= counts.min() <= counts.max() <= most and table.near(1 / counts if inverted else counts).all())


def is_colour_conversion(matrix: Table) -> bool:
    """From three channels to brightness, alone or with two more, or back. In RGB or BGR order, at any scale."""
    values = matrix.values
    if values.shape not in ((1, 3), (3, 3)) or not values.any():
        return False
    slack = 1e-3 + 2 * matrix.error / np.abs(values).max()
    rows = np.vstack([values, np.linalg.pinv(values)]) if len(values) == 3 else values
    positive = rows[(rows > 0).all(1)]
    shares = positive / positive.sum(1, keepdims=True)
    return bool((np.abs(shares[:, None] - np.vstack([_LUMAS, _LUMAS[:, ::-1]])).max(2) <= slack).any())


def is_resampling(matrix: Table) -> bool:
    """Each row picks or averages a few inputs. An identity does not count: layers are initialized to it."""
    values = matrix.values
    used = values != 0
    if values.size < 32 or len(values) < 3 or used.mean() > 0.5:
        return False
    picked = used[:, used.any(0)]
    is_identity = picked.shape[0] == picked.shape[1] and np.array_equal(picked, np.eye(len(picked), dtype=bool))
    return not is_identity and bool((np.abs(values.sum(1) - 1) <= matrix.error * used.sum(1)).all())


def is_image_filter(kernel: Table) -> bool:
    """A blur, resize or edge filter, as [outputs, taps, inputs]: it mixes no channels, and is its own mirror image."""
    used = kernel.values.any(1)
    if not used.any() or used.sum(1).max() > 1:
        return False
    filters = kernel.values.transpose(0, 2, 1)[used]
    # One pair of quantized taps can agree by chance, and a single tap is an identity.
    if filters.size < 4 or filters.shape[1] < 3 or np.count_nonzero(filters, axis=1).min() < 2:
        return False
    if np.ptp(filters) == 0 and used.shape[1] == 1:
        # A mean, unlike a layer that was initialized to a constant.
        return bool(kernel.arranged(filters).near(1 / filters.shape[1]).all())
    # A channel far smaller than the largest has a finer step of its own.
    slack = np.minimum(2 * kernel.error, np.abs(filters).max(1) / 100)
    even, odd = (np.abs(filters - sign * filters[:, ::-1]).max(1) <= slack for sign in (1, -1))
    return bool((even | odd).all())
