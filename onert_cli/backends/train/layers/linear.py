"""Matrix products, and what all layers with weights and a bias have in common."""

import math
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

from onert_cli.backends.train.layers.base import (
    Inputs,
    Kind,
    Layer,
    Node,
    Trace,
    align,
    broadcast_shapes,
    require,
)
from onert_cli.ir import Array


class Affine(Layer):
    """y = product(x, w) + bias, with the output's channels last. The weights are input 1."""

    takes: ClassVar[Sequence[Kind]] = (Kind.REAL, Kind.REAL, Kind.REAL)
    optional_inputs: ClassVar[Collection[int]] = (2,)
    shared_inputs = parameter_inputs = (1, 2)
    bias_inputs = (2,)
    bias_scales: Mapping[int, tuple[int, int]] = {2: (0, 1)}
    data_position: ClassVar[int] = 0
    bias_position: ClassVar[int] = 2

    def check_bias(self, channels: int) -> None:
        if bias := self.node.inputs.get(self.bias_position):
            require(bias.size == channels, f"the bias has {bias.size} values for {channels} output channels")

    @property
    def multiply_adds(self) -> int:
        *positions, _ = self.output_shapes[0]
        return math.prod(positions) * self.node.input(1).size

    @abstractmethod
    def product(self, x: Array, w: Array) -> Array:
        """A new array, to which the bias is then added in place."""

    @abstractmethod
    def data_gradient(self, dy: Array, w: Array) -> Array: ...

    @abstractmethod
    def weight_gradient(self, dy: Array, x: Array) -> Array: ...

    def forward(self, inputs: Inputs) -> Array:
        y = self.product(inputs[self.data_position], inputs[1])
        if self.bias_position in inputs:
            y += inputs[self.bias_position].ravel()
        return y

    def gradient(self, position: int, trace: Trace) -> Array:
        if position == self.data_position:
            return self.data_gradient(trace.dy, trace.inputs[1])
        if position == 1:
            return self.weight_gradient(trace.dy, trace.inputs[self.data_position])
        dx: Array = as_matrix(trace.dy).sum(0).reshape(self.node.shape(position))
        return dx


def as_matrix(x: Array) -> Array:
    """All leading axes as one, so that a product is a single BLAS call."""
    return x.reshape(-1, x.shape[-1])


class FullyConnected(Affine):
    """y = x w^T + bias, with w [units, depth] and x cut into rows of `depth`, whatever its shape."""

    opcode = "FULLY_CONNECTED"

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        shape, size = node.filled_shape(0), node.input(0).size
        self.units, self.depth = node.filled_shape(1, 2)
        layout = node.options.get("weights_format", "DEFAULT")
        require(layout == "DEFAULT", f"the weights format {layout} is not supported")
        keeps_axes = node.flag("keep_num_dims")
        require(
            shape[-1] == self.depth if keeps_axes else size % self.depth == 0,
            f"an input of shape {list(shape)} does not have rows of {self.depth}, as the weights need",
        )
        self.check_bias(self.units)
        self.output_shapes = [(*shape[:-1], self.units) if keeps_axes else (size // self.depth, self.units)]

    def product(self, x: Array, w: Array) -> Array:
        return (x.reshape(-1, self.depth) @ w.T).reshape(-1, *self.output_shapes[0])

    def data_gradient(self, dy: Array, w: Array) -> Array:
        return (as_matrix(dy) @ w).reshape(-1, *self.node.shape(0))

    def weight_gradient(self, dy: Array, x: Array) -> Array:
        return as_matrix(dy).T @ x.reshape(-1, self.depth)


class BatchMatMul(Layer):
    """Matrix products over the last two axes, either side transposed first. The other axes broadcast."""

    opcode = "BATCH_MATMUL"
    takes = (Kind.REAL, Kind.REAL)
    parameter_inputs = (0, 1)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.transposed = (node.flag("adj_x"), node.flag("adj_y"))
        a, b = node.filled_shape(0), node.filled_shape(1)
        require(min(len(a), len(b)) >= 2, f"both inputs need 2 or more axes, not {list(a)} and {list(b)}")
        height, self.depth = a[:-3:-1] if self.transposed[0] else a[-2:]
        depth, width = b[:-3:-1] if self.transposed[1] else b[-2:]
        require(depth == self.depth, f"cannot multiply {height}x{self.depth} by {depth}x{width}")
        self.output_shapes = [(*broadcast_shapes(a[:-2], b[:-2]), height, width)]

    @property
    def multiply_adds(self) -> int:
        return math.prod(self.output_shapes[0]) * self.depth

    def forward(self, inputs: Inputs) -> Array:
        return _multiply(*self._factors(inputs))

    def gradient(self, position: int, trace: Trace) -> Array:
        a, b = self._factors(trace.inputs)
        if position == 0:
            gradient = _multiply(trace.dy, b.swapaxes(-1, -2))
        elif _is_one_matrix(b):
            gradient = (as_matrix(a).T @ as_matrix(trace.dy)).reshape(b.shape)
        else:
            gradient = a.swapaxes(-1, -2) @ trace.dy
        return gradient.swapaxes(-1, -2) if self.transposed[position] else gradient

    def _factors(self, inputs: Inputs) -> list[Array]:
        factors = (align(inputs[position], len(self.output_shapes[0]) + 1) for position in (0, 1))
        return [x.swapaxes(-1, -2) if flip else x for x, flip in zip(factors, self.transposed, strict=True)]


def _is_one_matrix(x: Array) -> bool:
    return math.prod(x.shape[:-2]) == 1


def _multiply(a: Array, b: Array) -> Array:
    if _is_one_matrix(b):
        return (as_matrix(a) @ b.reshape(b.shape[-2:])).reshape(*a.shape[:-1], -1)
    return a @ b
