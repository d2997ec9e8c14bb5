"""Tensors: their shape, type, quantization and stored values."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]

FLOAT_TYPES = frozenset({"float32", "float16"})
INTEGER_TYPES = frozenset({"int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"})
SUPPORTED_TYPES = FLOAT_TYPES | INTEGER_TYPES | {"bool", "complex64"}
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


def nearest_scale(exact: Array) -> Array:
    """In float32, and neither 0 nor infinite."""
    return exact.clip(_FLOAT32.smallest_subnormal, _FLOAT32.max).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Quantization:
    """real = (stored - zero_point) * scale, with one entry per tensor or per slice along `axis`."""

    scale: Array
    zero_point: Array
    axis: int = 0
    # Worked out for a bias, whose tensor in the file states no scale or another one.
    is_implied: bool = False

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
            and (not self.per_channel or self.axis == other.axis)
        )

    @property
    def per_channel(self) -> bool:
        return self.scale.size > 1

    def spread(self, per_channel: Array, rank: int) -> Array:
        """Shape a per-channel vector so that it broadcasts against a tensor of `rank` axes."""
        if per_channel.size == 1:
            return per_channel.reshape(())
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
    # A constant's values as stored: shaped `shape`, or flat when sparse.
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

    def runtime_dtype(self, real: "np.dtype[Any]") -> "np.dtype[Any]":
        return real if self.is_real else np.dtype(self.type)

    def dense(self) -> Array:
        """A constant's stored values, with the zeros that a sparse one leaves out."""
        assert self.data is not None
        if self.sparse_positions is None:
            return self.data
        dense = np.zeros(self.size, self.data.dtype)
        dense[self.sparse_positions] = self.data
        return dense.reshape(self.shape)

    def values(self) -> Array:
        """A constant as layers see it: dense, and float32 if real."""
        values = self.dense()
        if self.quantization is not None:
            # A quantized attention mask can land just past the largest float32.
            values = self.quantization.dequantize(values, len(self.shape))
            values.clip(_FLOAT32.min, _FLOAT32.max, out=values)
        return values.astype(np.float32, copy=False) if self.is_real else values
