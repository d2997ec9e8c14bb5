"""Operators as a file stores them, the clamp that ends many of them, and the rounding that starts some."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from onert_cli.ir.operand import SMALLEST_SCALE, Array, Operand

ACTIVATION_RANGES = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}

# Values that all lie closer than this to zero are given a grid of this span, whose step float32 can invert.
LEAST_SPAN = 1e-30


@dataclass(frozen=True)
class Operation:
    # The schema's name, such as "CONV_2D"; for a custom operator, its custom code.
    opcode: str
    # Operand indices. None is an absent optional input.
    inputs: tuple[int | None, ...]
    outputs: tuple[int, ...]
    # Schema field names in snake case, enums by name, vectors as tuples. A custom operator's bytes are
    # under "custom_options". Empty when the file has no options table.
    options: Mapping[str, Any] = field(default_factory=dict)
    intermediates: tuple[int, ...] = ()


@dataclass(frozen=True)
class Clamp:
    """y = round(clip(x, low, high) / step) * step: a fused activation and a quantized output in one.

    A step of 0 means no rounding. The gradient passes where low < y < high.
    """

    low: float = -math.inf
    high: float = math.inf
    step: float = 0.0

    @classmethod
    def of_quantized(cls, operand: Operand, low: float = -math.inf, high: float = math.inf) -> "Clamp":
        """The values that a quantized tensor can hold between `low` and `high`."""
        assert operand.quantization is not None
        step, zero = max(operand.quantization.scale[0], SMALLEST_SCALE), int(operand.quantization.zero_point[0])
        limits = np.iinfo(operand.type)
        bounds = np.clip(np.rint(np.array([low, high]) / float(step)), limits.min - zero, limits.max - zero)
        # In float32, as the kernels compute them, so that a saturated value equals its bound.
        # The scale of an attention mask can put one past float32's range.
        with np.errstate(over="ignore"):
            low, high = (bounds.astype(np.float32) * np.float32(step)).tolist()
        return cls(low, high, float(step))

    def apply(self, y: Array) -> None:
        np.clip(y, self.low, self.high, out=y)
        if self.step:
            y /= self.step
            np.rint(y, out=y)
            y *= self.step

    def mask(self, dy: Array, y: Array) -> None:
        dy *= (y > self.low) & (y < self.high)


@dataclass(frozen=True)
class InputRounding:
    """What a dynamic-range kernel does to input `position`: each group of values gets an 8-bit grid of its own.

    With the input seen as [outer, length, inner], a group runs along `length`. Its grid holds zero, and spans
    the group's least and greatest value or, if `symmetric`, its largest magnitude either side of zero.
    """

    position: int
    length: int
    inner: int = 1
    symmetric: bool = False

    @property
    def steps(self) -> int:
        return 254 if self.symmetric else 255

    def grouped(self, x: Array) -> Array:
        return x.reshape(-1, self.length, self.inner)

    def rounded(self, x: Array) -> Array:
        groups = self.grouped(x)
        above, below = groups.max(1, keepdims=True, initial=0), -groups.min(1, keepdims=True, initial=0)
        if self.symmetric:
            above = below = np.maximum(above, below)
        per_step = self.steps / np.maximum(above + below, LEAST_SPAN)
        zero = np.rint(below * per_step)
        levels: Array = np.rint(groups * per_step).clip(-zero, self.steps - zero) / per_step
        return levels.reshape(x.shape)
