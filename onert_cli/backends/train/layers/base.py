"""What every operator's NumPy form has in common.

These forms are the specification, the subject of the gradient checks and the fallback. They compute in the
dtype that they are given. Every array has the sample axis first, so the file's axis k is axis k + 1 here.
That axis has length 1 on constants, and broadcasts.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar, NamedTuple

import numpy as np

from onert_cli import limits
from onert_cli.errors import ModelError
from onert_cli.ir import Array, Operand, Shape
from onert_cli.ir.operand import INTEGER_TYPES

# By schema position, without the absent and the static ones.
Inputs = Mapping[int, Array]


def require(condition: object, problem: str) -> None:
    """Refuse the operator. The compiler adds which one it is."""
    if not condition:
        raise ModelError(problem)


def resolve_axis(axis: int, rank: int) -> int:
    """The file's `axis`, which may count from the end, counted from the start."""
    require(-rank <= axis < rank, f"axis {axis} is out of range for {rank} axes")
    return axis % rank


class Kind(Enum):
    """The element types that an operand may have. Quantized tensors count as real."""

    REAL = "a real type"
    INTEGER = "an integer type"
    NUMBER = "a real or integer type"
    BOOL = "bool"
    COMPLEX = "complex64"
    ANY = "any type"
    SAME = "the type of the output"

    def admits(self, operand: Operand, output: Operand) -> bool:
        held = _held_as(operand)
        return {
            Kind.REAL: operand.is_real,
            Kind.INTEGER: held in INTEGER_TYPES,
            Kind.NUMBER: operand.is_real or held in INTEGER_TYPES,
            Kind.BOOL: held == "bool",
            Kind.COMPLEX: held == "complex64",
            Kind.ANY: True,
            Kind.SAME: held == _held_as(output),
        }[self]


def _held_as(operand: Operand) -> str:
    return "real" if operand.is_real else operand.type


@dataclass(frozen=True)
class Node:
    """An operator as its layer sees it."""

    opcode: str
    options: Mapping[str, Any]
    # By schema position, without the absent ones. Their shapes are the real ones.
    inputs: Mapping[int, Operand]
    # As declared: types and quantization hold, but shapes may be placeholders.
    outputs: Sequence[Operand]
    # False in gradient checks, where nothing may round to a quantized grid.
    rounding: bool = True

    def input(self, position: int) -> Operand:
        require(position in self.inputs, f"input {position} is missing")
        return self.inputs[position]

    def shape(self, position: int = 0) -> Shape:
        return self.input(position).shape

    def filled_shape(self, position: int, *ranks: int) -> Shape:
        """The shape of an input that must not be empty, and must have one of `ranks`, or else any above 0."""
        shape = self.shape(position)
        require(
            len(shape) in ranks if ranks else shape,
            f"input {position} must have {' or '.join(map(str, ranks)) or '1 or more'} axes, "
            f"but its shape is {list(shape)}",
        )
        require(all(shape), f"input {position} is empty: its shape is {list(shape)}")
        return shape

    def require_shape(self, position: int, shape: Shape) -> None:
        """Check an input, unless it is an absent one."""
        found = self.shape(position) if position in self.inputs else shape
        require(found == shape, f"input {position} must have shape {list(shape)}, not {list(found)}")

    def constant(self, position: int) -> Array:
        """The value of one of the layer's `static_inputs`, without a sample axis."""
        operand = self.input(position)
        require(operand.is_constant, f"input {position} must not depend on the data")
        return operand.values()

    def integers(self, position: int, count: int | None = None) -> tuple[int, ...]:
        """A static input's values in a row, of which there must be `count` if that is given."""
        size = self.input(position).size
        require(count in (None, size), f"input {position} must have {count} values, not {size}")
        return tuple(self.constant(position).ravel().tolist())

    def new_shape(self, position: int) -> Shape:
        """A static input that holds a shape."""
        limits.TENSOR_RANK.check(self.input(position).size, f"input {position}")
        return self.integers(position)

    def flag(self, option: str) -> bool:
        return bool(self.options.get(option))


@dataclass(frozen=True)
class Trace:
    """What a backward pass is given."""

    inputs: Inputs
    outputs: Sequence[Array]
    output_gradients: Sequence[Array]

    @property
    def x(self) -> Array:
        return self.inputs[0]

    @property
    def y(self) -> Array:
        return self.outputs[0]

    @property
    def dy(self) -> Array:
        return self.output_gradients[0]


LAYERS: dict[str, type["Layer"]] = {}


class Layer(ABC):
    """One operator, forward and backward. Naming an opcode registers the class.

    `__init__` checks operands and options with `require` and sets `output_shapes`. It allocates nothing that
    grows with a tensor, since limits are checked after it. Fused activations and the rounding of quantized
    outputs are applied outside the layer.
    """

    opcode: ClassVar[str]
    output_shapes: Sequence[Shape]

    # The type of each input and of the outputs. With `variadic`, the last input may repeat.
    takes: ClassVar[Sequence[Kind]] = (Kind.SAME,)
    gives: ClassVar[Kind] = Kind.REAL
    optional_inputs: ClassVar[Collection[int]] = ()
    variadic: ClassVar[bool] = False

    # Inputs read at compile time (shapes, axes, paddings) and never passed to `forward`.
    static_inputs: Collection[int] = ()
    # Inputs taken without a sample axis. When one depends on the data, the layer runs sample by sample.
    shared_inputs: Collection[int] = ()
    # Inputs at which a constant is a learned weight, and which of those are biases.
    parameter_inputs: Collection[int] = ()
    bias_inputs: Collection[int] = ()
    # For each bias of a quantized layer, the data and weight inputs whose scales multiply to give its own.
    bias_scales: Mapping[int, tuple[int, int]] = {}

    # False for a forward-only operator.
    has_gradient: ClassVar[bool] = True
    # Whether backward reads these values. If not, they are freed early and only their shapes hold.
    backward_reads_inputs: bool = True
    backward_reads_outputs: bool = False
    # Every output value is one of the input values, so an unchanged quantization needs no new rounding.
    moves_values: ClassVar[bool] = False
    # The layer itself uses `fused_activation_function`, as recurrent cells do.
    applies_activation: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "opcode" in vars(cls):
            LAYERS[cls.opcode] = cls

    @classmethod
    def create(cls, node: Node) -> "Layer":
        """The checked layer for `node`. The compiler calls this in place of the constructor."""
        layer = cls.form(node)(node)
        count = len(layer.output_shapes)
        require(len(node.outputs) == count, f"expected {count} outputs, found {len(node.outputs)}")
        for shape in layer.output_shapes:
            require(min(shape, default=0) >= 0, f"the output would have the shape {list(shape)}")
        return layer

    @classmethod
    def form(cls, node: Node) -> type["Layer"]:
        """The class that runs `node`. An operator with a cheaper special case chooses it here."""
        return cls

    def __init__(self, node: Node) -> None:
        self.node = node
        require(node.outputs, "it has no output")
        count = max(node.inputs, default=0) + 1
        require(self.variadic or count <= len(self.takes), f"expected {len(self.takes)} inputs, found {count}")
        for position in range(max(count, len(self.takes))):
            if position in node.inputs or position not in self.optional_inputs:
                kind = self.takes[min(position, len(self.takes) - 1)]
                self.require_kind(f"input {position}", node.input(position), kind)
        for position, output in enumerate(node.outputs):
            self.require_kind(f"output {position}", output, self.gives)
            if self.gives is not Kind.ANY or Kind.SAME in self.takes:
                self.require_kind(f"output {position}", output, Kind.SAME)

    def require_kind(self, role: str, operand: Operand, kind: Kind) -> None:
        admitted = kind.admits(operand, self.node.outputs[0])
        require(admitted, f"{role} must have {kind.value}, not {operand.type}")

    @property
    def multiply_adds(self) -> int:
        """Work in one forward run. Layers that do more than one per output element say so."""
        return sum(math.prod(shape) for shape in self.output_shapes)

    @abstractmethod
    def forward(self, inputs: Inputs) -> Array | Sequence[Array]:
        """The outputs, or anything that broadcasts to them. Inputs are left as they are."""

    def gradient(self, position: int, trace: Trace) -> Array:
        """The gradient of one real-valued input. Axes along which it was broadcast may be left unsummed."""
        raise NotImplementedError

    def backward(self, positions: Iterable[int], trace: Trace) -> Mapping[int, Array]:
        """Overridden in place of `gradient` by layers whose gradients share their work."""
        return {position: self.gradient(position, trace) for position in positions}


def align(x: Array, rank: int) -> Array:
    """Give `x` `rank` axes in all, as the file's broadcasting does: new ones go after the sample axis."""
    return x.reshape(x.shape[:1] + (1,) * (rank - x.ndim) + x.shape[1:])


def broadcast_shapes(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ModelError(f"cannot broadcast {' with '.join(str(list(shape)) for shape in shapes)}") from None


def unbroadcast(gradient: Array, shape: Shape) -> Array:
    """Sum `gradient` over the axes along which a tensor of `shape` was broadcast."""
    if gradient.shape == shape:
        return gradient
    aligned = shape[:1] + (1,) * (gradient.ndim - len(shape)) + shape[1:]
    axes = tuple(axis for axis, length in enumerate(aligned) if length == 1 != gradient.shape[axis])
    return np.broadcast_to(gradient.sum(axes, keepdims=True), aligned).reshape(shape)


class Route(NamedTuple):
    """`target[...] = source`, for views of equal rank into input `position` and an output."""

    position: int
    source: Array
    target: Array


class Movement(Layer):
    """A layer that only copies between strided views. Its routes give both directions, on any kernels."""

    gives = Kind.ANY
    moves_values = True
    backward_reads_inputs = False
    # Whether the routes leave part of the outputs to be filled with zeros.
    leaves_gaps: bool = False

    @abstractmethod
    def routes(self, inputs: Inputs, outputs: Sequence[Array]) -> Iterable[Route]:
        """True views, never copies, of these contiguous arrays. No two targets overlap."""

    def forward(self, inputs: Inputs) -> Sequence[Array]:
        rows = max(len(x) for x in inputs.values())
        allocate = np.zeros if self.leaves_gaps else np.empty
        dtype = np.result_type(*inputs.values())
        outputs = [allocate((rows, *shape), dtype) for shape in self.output_shapes]
        for _, source, target in self.routes(inputs, outputs):
            target[...] = source
        return outputs

    def backward(self, positions: Iterable[int], trace: Trace) -> Mapping[int, Array]:
        gradients = {position: np.zeros(x.shape, trace.dy.dtype) for position, x in trace.inputs.items()}
        for _, dx, dy in self.routes(gradients, trace.output_gradients):
            dx += unbroadcast(dy, dx.shape)
        return {position: gradients[position] for position in positions}


class Reshaping(Movement):
    """Input 0 with the same elements in the same order, which costs nothing at run time."""

    def routes(self, inputs: Inputs, outputs: Sequence[Array]) -> Iterable[Route]:
        x, y = inputs[0], outputs[0]
        yield Route(0, x.reshape(len(x), *y.shape[1:]), y)
