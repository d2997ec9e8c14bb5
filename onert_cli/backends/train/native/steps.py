"""Binds arrays to the C kernels. Operands are float32 views of one rank that broadcast as in NumPy."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from onert_cli.backends.function import Step
from onert_cli.backends.train.native import _kernels
from onert_cli.ir import Array, Clamp

# The lanes of the narrowest set.
NARROWEST = 4


class Combine(IntEnum):
    """How a result meets what is already in its array."""

    STORE = 0
    ADD = 1
    MAXIMUM = 2


class Gate(NamedTuple):
    """Ends a gradient: it is zeroed where `values` are at a bound of the clamp, and summed by channel into `totals`."""

    values: Array
    totals: Array
    clamp: Clamp | None


def as_images(x: Array) -> Array:
    """From [..., height, width, channels] to the IMAGES layout."""
    return x.reshape(-1, *x.shape[-3:-1], 1, x.shape[-1])


def scalar(value: float, rank: int) -> Array:
    return np.full((1,) * rank, value, np.float32)


@dataclass(frozen=True)
class InstructionSet:
    name: str
    lanes: int

    def bind(
        self,
        kernel: str,
        *operands: Array,
        combine: Combine = Combine.STORE,
        clamp: Clamp | None = None,
        p: float = 1,
        q: float = 0,
    ) -> Step:
        """A kernel of c/kernels.h or a formula of c/formulas.h, with the result first."""
        clamp = clamp or Clamp()
        return _kernels.bind(self.name, kernel, operands, combine, (clamp.low, clamp.high, clamp.step), (p, q))

    def fill(self, target: Array, value: float = 0) -> Step:
        return self.bind("copy", target, scalar(value, target.ndim))

    def clamp(self, y: Array, clamp: Clamp | None) -> list[Step]:
        return [self.bind("copy", y, y, clamp=clamp)] if clamp else []

    def sum(
        self, formula: str, target: Array, *inputs: Array, adds: bool = False, p: float = 1, q: float = 0
    ) -> list[Step]:
        """target = the formula, summed over the axes that `target` lacks. With `adds`, target += that."""
        reduces = any(n == 1 != m for x in inputs for n, m in zip(target.shape, x.shape, strict=True))
        step = self.bind(formula, target, *inputs, combine=Combine(adds or reduces), p=p, q=q)
        return [self.fill(target), step] if reduces and not adds else [step]

    def pass_gate(self, dy: Array, gate: Gate | None) -> list[Step]:
        """For contiguous arrays, with the channels last."""
        if gate is None:
            return []
        operands = (x.reshape(-1, gate.totals.size) for x in (gate.totals, dy, gate.values if gate.clamp else dy))
        return [self.bind("bias_gradient", *operands, clamp=gate.clamp)]

    def gated_product(self, c: Array, a: Array, b: Array, gate: Gate, adds: bool) -> Step:
        """For channels that are the last axis, of 4 or more, and that only `b` has. The values are laid out like c."""
        totals = gate.totals.reshape((1,) * (c.ndim - 1) + (-1,))
        return self.bind("gated_product", c, a, b, totals, gate.values, combine=Combine(adds), clamp=gate.clamp)

    def plain_product(self, c: Array, a: Array, b: Array, adds: bool = False) -> Step:
        """`product`, with its vectors along the last axis, which only `b` and `c` have. It is quicker to bind."""
        return self.bind("product", c, a, b, scalar(0, c.ndim), combine=Combine(adds))

    def product(
        self,
        c: Array,
        a: Array,
        b: Array,
        bias: Array | None = None,
        clamp: Clamp | None = None,
        adds: bool = False,
    ) -> Step:
        """c = clamp(bias + a * b summed over the axes that c lacks). With `adds`, c is the bias."""
        if a.size < b.size:
            a, b = b, a
        # The kernel's vectors run along the last axis, which its `b` must have.
        choices = [(axis, *((a, b) if b.shape[axis] == n else (b, a))) for axis, n in enumerate(c.shape)]
        columns, a, b = min(choices, key=lambda choice: self._cycles(c, *choice))
        if bias is not None and bias.shape[columns] == 1 < bias.size:
            # The kernel's rows share their bias.
            return _kernels.join(self.bind("copy", c, bias), self.product(c, a, b, None, clamp, adds=True))
        order = [*range(columns), *range(columns + 1, c.ndim), columns]
        operands = (x.transpose(order) for x in (c, a, b, scalar(0, c.ndim) if bias is None else bias))
        return self.bind("product", *operands, combine=Combine(adds), clamp=clamp)

    def _cycles(self, c: Array, columns: int, a: Array, b: Array) -> float:
        """Roughly what a product costs with its vectors along axis `columns`."""
        length = c.shape[columns]
        is_lanewise = a.shape[columns] > 1
        if length <= 1 or (is_lanewise and (a.strides[columns] != a.itemsize or length < NARROWEST)):
            return math.inf
        lanes = min(self.lanes, max(NARROWEST, 1 << length.bit_length() - 1))
        depth = math.prod(max(m, n) for k, m, n in zip(c.shape, a.shape, b.shape, strict=True) if k == 1)
        # Two vector operations start in a cycle, unless a lone vector of columns leaves too few to overlap.
        cycles: float = c.size / length * depth * max(math.ceil(length / lanes) / 2, 0.7)
        if b.strides[columns] != b.itemsize or length < lanes:
            cycles += b.size * (5 / lanes if b.itemsize in b.strides and length >= lanes else 1)
        if c.strides[columns] != c.itemsize or length < lanes:
            cycles += c.size * (0.6 if c.itemsize in c.strides and length >= lanes else 1.5) * (1 + depth / 256)
        return cycles
