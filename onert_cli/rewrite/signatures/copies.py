"""Whether two stored tensors hold the same values, though perhaps in another order or another encoding."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np

from onert_cli.ir import Array, Operand, Shape
from onert_cli.ir.operand import INT4

# Fewer quantization steps than this between a tensor's ends could agree with another tensor by chance.
_TELLING_STEPS = 32
# int4 has only 15, and makes up for them in numbers.
_TELLING_INT4_STEPS, _TELLING_INT4_SIZE = 8, 64
_MOST_PERMUTED_AXES = 4
# Most pairs differ in a few values of their first rows, which spares decoding the rest.
_PROBED = 16
_TELLING_ROWS, _DECODED_AT_ONCE = 64, 1 << 19

# Real values, and how far storing may have moved each.
Decoded = tuple[Array, Array]


@dataclass(frozen=True)
class Arrangement:
    """From one tensor's values to those of its copy: an order of the axes that are longer than 1, then a shape."""

    axes: Shape | None
    shape: Shape

    def ordered(self, values: Array) -> Array:
        return values if self.axes is None else values.squeeze().transpose(self.axes)

    def apply(self, values: Array) -> Array:
        return self.ordered(values).reshape(self.shape)


class Stored:
    """A real-valued constant."""

    def __init__(self, operand: Operand) -> None:
        self.operand = operand

    def _first(self, rows: int) -> Operand:
        return self.operand.rows(slice(rows)) if len(self.operand.shape) > 1 else self.operand

    @cached_property
    def is_telling(self) -> bool:
        """Whether no unrelated tensor would have these values, as one may have zeros, ones or a pattern of both."""
        return _is_telling(self._first(_TELLING_ROWS)) or _is_telling(self.operand)

    @cached_property
    def _probes(self) -> tuple[Decoded, Decoded]:
        """Its first values, which any shape has alike, and the start of its diagonal, which any order of axes has."""
        parts = [each.squeeze() for each in _decode(self._first(_PROBED))]
        diagonal = (np.arange(min((_PROBED, *parts[0].shape))),) * parts[0].ndim
        return (parts[0].flat[:_PROBED], parts[1].flat[:_PROBED]), (parts[0][diagonal], parts[1][diagonal])

    def arrangement_as(self, copy: "Stored") -> Arrangement | None:
        """None unless `copy` holds these values, to within the rounding of the two."""
        own, other = self.operand, copy.operand
        for arrangement in self._arrangements(other.shape):
            which = arrangement.axes is not None
            if not _agree(self._probes[which], copy._probes[which]):
                continue
            if arrangement.axes is None and is_encoded_alike(own, other):
                if _share_bytes(own, other) or np.array_equal(own.dense(), other.dense()):
                    return arrangement
                continue
            if all(
                _agree(_arranged(one, arrangement.axes, part.shape), _decode(part))
                for one, part in _parts(own, other, arrangement)
            ):
                return arrangement
        return None

    def _arrangements(self, shape: Shape) -> Iterator[Arrangement]:
        if self.operand.size != math.prod(shape):
            return
        yield Arrangement(None, shape)
        own, wanted = ([length for length in each if length > 1] for each in (self.operand.shape, shape))
        if len(own) <= _MOST_PERMUTED_AXES:
            for axes in list(permutations(range(len(own))))[1:]:
                if [own[axis] for axis in axes] == wanted:
                    yield Arrangement(axes, shape)


def _parts(own: Operand, other: Operand, arrangement: Arrangement) -> Iterator[tuple[Operand, Operand]]:
    """Rows that correspond, where they do. Decoded whole, a large table would take gigabytes."""
    if arrangement.axes is not None or own.shape != other.shape or own.size <= _DECODED_AT_ONCE:
        yield own, other
        return
    count = max(1, _DECODED_AT_ONCE * own.shape[0] // own.size)
    for rows in (slice(first, first + count) for first in range(0, own.shape[0], count)):
        yield own.rows(rows), other.rows(rows)


def _arranged(operand: Operand, axes: Shape | None, shape: Shape) -> Decoded:
    values, errors = map(Arrangement(axes, shape).apply, _decode(operand))
    return values, errors


def _is_telling(operand: Operand) -> bool:
    dense = operand.dense()
    low, high = dense.min(), dense.max()
    steps = _TELLING_INT4_STEPS if operand.type == INT4 and dense.size >= _TELLING_INT4_SIZE else _TELLING_STEPS
    if low == high or (operand.quantization is not None and int(high) - int(low) < steps):
        return False
    return dense.squeeze().ndim > 1 or bool(((dense > low) & (dense < high)).any())


def _share_bytes(one: Operand, other: Operand) -> bool:
    return one.data is not None and other.data is not None and one.data.ctypes.data == other.data.ctypes.data


def _agree(one: Decoded, other: Decoded) -> bool:
    with np.errstate(invalid="ignore"):
        return bool(((np.abs(one[0] - other[0]) <= one[1] + other[1]) | (one[0] == other[0])).all())


def _decode(operand: Operand) -> Decoded:
    stored, quantization = operand.dense(), operand.quantization
    if quantization is None:
        precision, values = np.finfo(operand.type), stored.astype(np.float64)
        with np.errstate(invalid="ignore"):
            return values, np.asarray(np.abs(values) * float(precision.eps) / 2 + float(precision.smallest_subnormal))
    values, scale = quantization.dequantize(stored, stored.ndim), quantization.spread(quantization.scale, stored.ndim)
    # Quantizers divide in float32, which adds to the half step.
    return values, np.asarray(scale.astype(np.float64) / 2 + np.abs(values) * 2 * float(np.finfo(np.float32).eps))


def is_encoded_alike(one: Operand, other: Operand) -> bool:
    """Whether the bytes of one would mean the same in the other."""
    if (one.type, one.shape, one.quantization) != (other.type, other.shape, other.quantization):
        return False
    if one.sparse_positions is None or other.sparse_positions is None:
        return one.sparse_positions is other.sparse_positions
    return np.array_equal(one.sparse_positions, other.sparse_positions)
