"""Tensors: their shape, type, quantization and stored values."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

FLOAT_TYPES = frozenset({"float32", "float16"})
INTEGER_TYPES = frozenset({"int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"})
SUPPORTED_TYPES = FLOAT_TYPES | INTEGER_TYPES | {"bool", "complex64"}
# Only for quantized weights. The file holds two in a byte, the first in its low half.
INT4 = "int4"
_FLOAT32 = np.finfo(np.float32)
# The C kernels' threads take anything smaller for zero, so nothing may divide by it.
SMALLEST_SCALE = _FLOAT32.smallest_normal
# Well above the error of a converter's float32 product, and well below what would show in an output.
_SCALE_TOLERANCE = 1e-3


def short_name(name: str) -> str:
    """Converters join the names of fused nodes with semicolons. Users are shown the first."""
    return name.split(";")[0]


class TensorId(NamedTuple):
    """Where a tensor is in its file."""

    subgraph: int
    tensor: int


class Levels(NamedTuple):
    """The least and the greatest integer of a type."""

    min: int
    max: int


def levels_of(integer_type: str) -> Levels:
    return Levels(-8, 7) if integer_type == INT4 else Levels(np.iinfo(integer_type).min, np.iinfo(integer_type).max)


def _unpack(packed: Array, shape: Shape) -> Array:
    signed = packed.reshape(-1).view(np.int8)
    return np.stack([signed << 4 >> 4, signed >> 4], -1).reshape(-1)[: math.prod(shape)].reshape(shape)


def _pack(levels: Array) -> Array:
    halves = np.append(levels, np.zeros(levels.size % 2, np.int8)).view(np.uint8)
    return np.asarray(halves[::2] & 15 | halves[1::2] << 4)


def nearest_scale(exact: Array) -> Array:
    """In float32, and neither 0 nor infinite."""
    return exact.clip(_FLOAT32.smallest_subnormal, _FLOAT32.max).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Quantization:
    """real = (stored - zero_point) * scale, with one entry per tensor or per slice along `axis`.

    With a `block`, the entries are [rows, blocks]: one for every so many values of each row.
    """

    scale: Array
    zero_point: Array
    axis: int = 0
    # Worked out for a bias, whose tensor in the file states no scale or another one.
    is_implied: bool = False
    block: int = 0

    @classmethod
    def of_bias(cls, x: "Operand", w: "Operand", bias: "Operand") -> "Quantization | None":
        """Runtimes add an integer bias to the products of `x` and `w`, whatever scale the file gives it."""
        if x.quantization is None or w.quantization is None or bias.type not in ("int32", "int64"):
            return None
        if not bias.is_constant or len(bias.shape) != 1 or w.quantization.scale.size not in (1, bias.size):
            return None
        scale = nearest_scale(x.quantization.scale[0] * w.quantization.scale.astype(np.float64))
        return cls(scale, np.zeros_like(w.quantization.zero_point), is_implied=True)

    def is_near(self, other: "Quantization") -> bool:
        """For two quantizations of one vector."""
        return np.allclose(self.scale, other.scale, _SCALE_TOLERANCE, SMALLEST_SCALE)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Quantization)
            and np.array_equal(self.scale, other.scale)
            and np.array_equal(self.zero_point, other.zero_point)
            and (not self.per_channel or (self.axis, self.block) == (other.axis, other.block))
        )

    @property
    def per_channel(self) -> bool:
        return self.scale.size > 1

    def spread(self, per_channel: Array, rank: int) -> Array:
        """Shape a per-channel vector so that it broadcasts against a tensor of `rank` axes."""
        if per_channel.size == 1:
            return per_channel.reshape(())
        if self.block:
            return per_channel.repeat(self.block, -1)
        return per_channel.reshape([-1 if axis == self.axis else 1 for axis in range(rank)])

    def dequantize(self, stored: Array, rank: int) -> Array:
        """Real values in float64, which holds every int32 exactly."""
        steps = stored.astype(np.float64) - self.spread(self.zero_point, rank)
        return np.asarray(steps * self.spread(self.scale.astype(np.float64), rank))


@dataclass(frozen=True, eq=False)
class Operand:
    name: str
    shape: Shape
    # The schema's name in lower case. Any type loads; only SUPPORTED_TYPES compute.
    type: str
    # A constant's values as stored: shaped `shape`, or flat when sparse. int4 may be the file's own pairs, as uint8.
    data: Array | None = None
    # Set only on integer tensors that stand for real values.
    quantization: Quantization | None = None
    # For a sparse constant, the flat dense position of each stored value.
    sparse_positions: Array | None = None
    # The shape with -1 on the axes that the file leaves free.
    signature: Shape | None = None
    is_variable: bool = False
    origin: TensorId | None = None
    # Set by the compiler on whatever depends on the graph's inputs.
    per_sample: bool = False
    # In a graph over streams: the calls of the model that one run has values for, each in a row of the sample axis.
    steps: int = 1
    # Legacy dynamic-range weights, which are int8 in all but the name that the file gives their type.
    typed_uint8: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.data is not None

    @property
    def is_real(self) -> bool:
        """Whether it is held as floats at run time, and so can have a gradient."""
        return self.type in FLOAT_TYPES or self.quantization is not None

    @property
    def is_supported(self) -> bool:
        return self.type in SUPPORTED_TYPES or (self.type == INT4 and self.is_constant and self.is_real)

    @property
    def storage(self) -> str:
        """The NumPy type of `dense`."""
        return "int8" if self.type == INT4 else self.type

    @property
    def _is_packed(self) -> bool:
        return self.type == INT4 and self.data is not None and self.data.dtype == np.uint8

    def stored_bytes(self) -> Array:
        """A constant as the file holds it."""
        assert self.data is not None
        flat = np.ascontiguousarray(self.data).reshape(-1)
        return _pack(flat) if self.type == INT4 and not self._is_packed else flat.view(np.uint8)

    def rows(self, chosen: Array | slice) -> "Operand":
        """A part of a constant along its first axis, without decoding the rest."""
        quantization, width = self.quantization, math.prod(self.shape[1:])
        if quantization is not None and quantization.per_channel and quantization.axis == 0:
            quantization = replace(
                quantization, scale=quantization.scale[chosen], zero_point=quantization.zero_point[chosen]
            )
        is_in_pairs = self._is_packed and width % 2 == 0
        data = (self.stored_bytes().reshape(-1, width // 2) if is_in_pairs else self.dense())[chosen]
        return replace(
            self, shape=(len(data), *self.shape[1:]), data=data, quantization=quantization, sparse_positions=None
        )

    def by_blocks(self) -> "Operand":
        """The same values with a row for each block, and so with a scale for each row."""
        if self.quantization is None or not self.quantization.block:
            return self
        scale, zero_point, block = self.quantization.scale, self.quantization.zero_point, self.quantization.block
        data = self.data if self.data is None or self._is_packed else self.data.reshape(-1, block)
        by_row = Quantization(scale.reshape(-1), zero_point.reshape(-1))
        return replace(self, shape=(scale.size, block), data=data, quantization=by_row)

    def runtime_dtype(self, real: "np.dtype[Any]") -> "np.dtype[Any]":
        return real if self.is_real else np.dtype(self.type)

    def dense(self) -> Array:
        """A constant's stored values, with the zeros that a sparse one leaves out."""
        assert self.data is not None
        if self._is_packed:
            return _unpack(self.data, self.shape)
        if self.sparse_positions is None:
            return self.data
        dense = np.zeros(self.size, self.data.dtype)
        dense[self.sparse_positions] = self.data
        return dense.reshape(self.shape)

    def values(self) -> Array:
        """A constant as layers see it: dense, and float32 if real."""
        if self.quantization is None:
            return self.dense().astype(np.float32, copy=False) if self.is_real else self.dense()
        own = self.by_blocks()
        quantization, stored = cast(Quantization, own.quantization), own.dense()
        if stored.itemsize > 2:
            values = quantization.dequantize(stored, stored.ndim)
        else:
            # These steps are exact in float32, so the product is rounded once either way.
            values = stored.astype(np.float32)
            values -= quantization.spread(quantization.zero_point.astype(np.float32), stored.ndim)
            with np.errstate(over="ignore"):
                values *= quantization.spread(quantization.scale, stored.ndim)
        # A quantized attention mask can land just past the largest float32.
        values.clip(_FLOAT32.min, _FLOAT32.max, out=values)
        return values.astype(np.float32, copy=False).reshape(self.shape)
