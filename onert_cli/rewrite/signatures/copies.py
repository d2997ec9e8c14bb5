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
# Most pairs differ in their first few values, which spares decoding the rest.
_PROBE = slice(16)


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
        self.operand, self.dense = operand, operand.dense()

    @cached_property
    def is_telling(self) -> bool:
        """Whether no unrelated tensor would have these values, as one may have zeros, ones or a pattern of both."""
        low, high = self.dense.min(), self.dense.max()
        steps = (
            _TELLING_INT4_STEPS
            if self.operand.type == INT4 and self.dense.size >= _TELLING_INT4_SIZE
            else _TELLING_STEPS
        )
        if low == high or (self.operand.quantization is not None and int(high) - int(low) < steps):
            return False
        return self.dense.squeeze().ndim > 1 or bool(((self.dense > low) & (self.dense < high)).any())

    def arrangement_as(self, copy: "Stored") -> Arrangement | None:
        """None unless `copy` holds these values, to within the rounding of the two."""
        for arrangement in self._arrangements(copy.operand.shape):
            if arrangement.axes is None and is_encoded_alike(self.operand, copy.operand):
                own, other = self.dense.reshape(-1), copy.dense.reshape(-1)
                if np.array_equal(own[_PROBE], other[_PROBE]) and np.array_equal(own, other):
                    return arrangement
            elif all(self._agrees(copy, arrangement, part) for part in (_PROBE, slice(None))):
                return arrangement
        return None

    def _arrangements(self, shape: Shape) -> Iterator[Arrangement]:
        if self.operand.size != math.prod(shape):
            return
        yield Arrangement(None, shape)
        own, wanted = self.dense.squeeze().shape, [length for length in shape if length > 1]
        if len(own) <= _MOST_PERMUTED_AXES:
            for axes in list(permutations(range(len(own))))[1:]:
                if [own[axis] for axis in axes] == wanted:
                    yield Arrangement(axes, shape)

    def _agrees(self, copy: "Stored", arrangement: Arrangement, part: slice) -> bool:
        own, own_error = self._decode(arrangement, part)
        other, other_error = copy._decode(Arrangement(None, arrangement.shape), part)
        with np.errstate(invalid="ignore"):
            return bool((np.abs(own - other) <= own_error + other_error).all())

    def _decode(self, arrangement: Arrangement, part: slice) -> tuple[Array, Array]:
        """Some of the real values, and how far storing may have moved each."""

        def pick(values: Array) -> Array:
            return np.asarray(arrangement.ordered(np.broadcast_to(values, self.dense.shape)).flat[part], np.float64)

        stored, quantization = pick(self.dense), self.operand.quantization
        if quantization is None:
            precision = np.finfo(self.operand.type)
            return stored, np.abs(stored) * float(precision.eps) / 2 + float(precision.smallest_subnormal)
        scale, zero = (
            pick(quantization.spread(each, self.dense.ndim)) for each in (quantization.scale, quantization.zero_point)
        )
        values = (stored - zero) * scale
        # Quantizers divide in float32, which adds to the half step.
        return values, scale / 2 + np.abs(values) * 2 * float(np.finfo(np.float32).eps)


def is_encoded_alike(one: Operand, other: Operand) -> bool:
    """Whether the bytes of one would mean the same in the other."""
    if (one.type, one.shape, one.quantization) != (other.type, other.shape, other.quantization):
        return False
    if one.sparse_positions is None or other.sparse_positions is None:
        return one.sparse_positions is other.sparse_positions
    return np.array_equal(one.sparse_positions, other.sparse_positions)
