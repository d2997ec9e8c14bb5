"""Adds one operator at a time to a trainable graph, folding it if its inputs are known."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from onert_cli import limits
from onert_cli.backends.train.layers import LAYERS
from onert_cli.backends.train.layers.base import Layer, Node, require
from onert_cli.backends.train.layers.recurrent import Recurrent
from onert_cli.backends.train.reference import run_forward
from onert_cli.compiler.dynamic_range import find_input_rounding
from onert_cli.errors import DataError, ModelError
from onert_cli.ir import (
    Array,
    Clamp,
    InputRounding,
    Operand,
    Operation,
    OperatorId,
    Quantization,
    Shape,
    TrainableGraph,
    TrainableOperation,
)
from onert_cli.ir.operation import ACTIVATION_RANGES
from onert_cli.ir.trainable import UntrainableOperation

_REAL = np.dtype(np.float32)
_ACTIVATION = "fused_activation_function"
# On a stored tensor these only undo its encoding, which is the codec's job.
DECODERS = frozenset({"DEQUANTIZE", "DENSIFY"})
_READ_ONLY_SHAPES = frozenset({"SHAPE", "RANK", "ZEROS_LIKE"})


def quantized_clamp(operand: Operand, rounding: bool, low: float = -math.inf, high: float = math.inf) -> Clamp:
    assert operand.quantization is not None
    require(not operand.quantization.per_channel, f"'{operand.name}' is an activation with a scale per channel")
    clamp = Clamp.of_quantized(operand, low, high)
    return clamp if rounding else replace(clamp, step=0.0)


class GraphBuilder:
    def __init__(self, operands: list[Operand], rounding: bool) -> None:
        self.graph = TrainableGraph(operands, [], [], [])
        self.rounding = rounding
        self._folded_bytes = 0
        # Stored real tensors, and what is computed from them. Any of them may turn out to be trained.
        self._tunable: set[int] = set()

    def declare_input(self, index: int, shape: Shape) -> None:
        operand = self.graph.operands[index]
        _check_size(shape, f"Input '{operand.name}'")
        self.graph.operands[index] = replace(operand, shape=shape, data=None, per_sample=True)
        self.graph.inputs.append(index)

    def declare_stored(self, operand: Operand) -> int:
        if operand.is_variable:
            # A recurrent layer's state that no stream carries, and so starts from zero for every sample.
            zero = 0 if operand.quantization is None else operand.quantization.zero_point[0]
            data = np.broadcast_to(np.array(zero).astype(operand.type), operand.shape)
            return self.graph.add(replace(operand, data=data, sparse_positions=None, origin=None))
        require(operand.is_constant, f"tensor '{operand.name}' is read, but nothing gives it a value")
        if operand.sparse_positions is not None:
            self._count_computed([operand])
        index = self.graph.add(operand)
        if operand.is_real:
            self._tunable.add(index)
        return index

    def emit(
        self, operation: Operation, inputs: Mapping[int, int], declared: Sequence[Operand], origin: OperatorId
    ) -> Sequence[int]:
        """`declared` are the operands of the operator's own subgraph. Returns the new outputs."""
        if operation.opcode in DECODERS and 0 in inputs and self.graph.operands[inputs[0]].is_constant:
            return [inputs[0]]
        # What gives a variable its first value, and what a tensor list holds, has not been checked before.
        require(operation.opcode in LAYERS, "it is not supported here")
        used = [*(self.graph.operands[index] for index in inputs.values()), *(declared[i] for i in operation.outputs)]
        require(all(operand.is_supported for operand in used), "it has a tensor of an unsupported type")
        inputs = self._imply_bias_scales(LAYERS[operation.opcode], inputs)
        node = Node(
            operation.opcode,
            operation.options,
            {position: self.graph.operands[index] for position, index in inputs.items()},
            [declared[index] for index in operation.outputs],
            self.rounding,
        )
        rounding_of = partial(find_input_rounding, operation=operation, declared=declared)
        if operation.options.get(_ACTIVATION) != "TANH" or LAYERS[node.opcode].applies_activation:
            return self._add(node, inputs, origin, rounding_of)
        linear = replace(node.outputs[0], type="float32", quantization=None)
        index = self._add(
            replace(node, options={**node.options, _ACTIVATION: "NONE"}, outputs=[linear]), inputs, origin, rounding_of
        )[0]
        return self._add(Node("TANH", {}, {0: self.graph.operands[index]}, node.outputs), {0: index}, origin)

    def _imply_bias_scales(self, layer: type[Layer], inputs: Mapping[int, int]) -> Mapping[int, int]:
        """Runtimes never read a bias's scale, so a file can leave it out. Returns the inputs to use."""
        operands, used = self.graph.operands, dict(inputs)
        for position, factors in layer.bias_scales.items():
            if not inputs.keys() >= {position, *factors}:
                continue
            index, (x, w) = inputs[position], (operands[inputs[factor]] for factor in factors)
            bias, implied = operands[index], Quantization.of_bias(x, w, operands[index])
            if implied is None:
                continue
            if bias.quantization is None:
                operands[index] = replace(bias, quantization=implied)
            elif not bias.quantization.is_near(implied):
                # Layers share these integers at different scales, so no one real value stands for them.
                operands[index] = replace(bias, origin=None)
                used[position] = self.graph.add(replace(bias, quantization=implied, origin=None))
        return used

    def _add(
        self,
        node: Node,
        given: Mapping[int, int],
        origin: OperatorId,
        rounding_of: Callable[[Layer], InputRounding | None] = lambda layer: None,
    ) -> tuple[int, ...]:
        layer = LAYERS[node.opcode].create(node)
        for shape in layer.output_shapes:
            _check_size(shape, "its output")
        inputs = {position: index for position, index in given.items() if position not in layer.static_inputs}
        clamp = self._clamp(layer, [node.inputs[position] for position in inputs])
        outputs = [
            replace(
                operand,
                shape=tuple(map(int, shape)),
                data=None,
                sparse_positions=None,
                origin=None,
                per_sample=True,
            )
            for operand, shape in zip(node.outputs, layer.output_shapes, strict=True)
        ]
        known = self._known_inputs(node, inputs)
        if known is not None:
            outputs = self._fold(layer, clamp, known, outputs)
        indices = tuple(self.graph.add(operand) for operand in outputs)
        if known is not None:
            differentiable = layer.has_gradient and outputs[0].is_real
            if not differentiable or self._tunable.isdisjoint(inputs.values()):
                return indices
            self._tunable.update(indices)
        kind = TrainableOperation if layer.has_gradient else UntrainableOperation
        self.graph.operations.append(
            kind(node.opcode, inputs, indices, node.options, layer, clamp, origin, rounding_of(layer))
        )
        return indices

    def _clamp(self, layer: Layer, inputs: Sequence[Operand]) -> Clamp | None:
        activation = "NONE" if layer.applies_activation else layer.node.options.get(_ACTIVATION, "NONE")
        require(activation in ACTIVATION_RANGES, f"the fused activation {activation} is not supported")
        low, high = ACTIVATION_RANGES[activation]
        output = layer.node.outputs[0]
        if isinstance(layer, Recurrent) and layer.gives_states:
            # Each of its outputs has a grid of its own, to which the layer rounds it.
            return None
        if output.quantization is not None:
            same_grid = all(x.quantization == output.quantization for x in inputs if x.is_real)
            if layer.moves_values and same_grid and activation == "NONE":
                return None
            require(all(y.is_real for y in layer.node.outputs), "its outputs mix quantized and plain integers")
            return quantized_clamp(output, self.rounding, low, high)
        if activation == "NONE":
            return None
        require(output.is_real, f"a fused activation on {output.type} is not supported")
        return Clamp(low, high)

    def _known_inputs(self, node: Node, inputs: Mapping[int, int]) -> dict[int, Array] | None:
        operands = {position: node.inputs[position] for position in inputs}
        if node.opcode in _READ_ONLY_SHAPES:
            return {at: np.broadcast_to(np.float32(0), (1, *x.shape)) for at, x in operands.items()}
        if any(x.per_sample for x in operands.values()):
            return None
        return {position: x.values()[None] for position, x in operands.items()}

    def _count_computed(self, constants: Sequence[Operand]) -> None:
        """These take memory that the size of the file does not bound."""
        self._folded_bytes += sum(each.size * each.runtime_dtype(_REAL).itemsize for each in constants)
        limits.FOLDED_BYTES.check(self._folded_bytes, "the model")

    def _fold(
        self, layer: Layer, clamp: Clamp | None, inputs: Mapping[int, Array], outputs: Sequence[Operand]
    ) -> list[Operand]:
        self._count_computed(outputs)
        values = [np.empty((1, *y.shape), y.runtime_dtype(_REAL)) for y in outputs]
        try:
            with np.errstate(all="ignore"):
                run_forward(layer, clamp, inputs, values)
        except DataError as error:
            raise ModelError(str(error)) from error
        return [
            replace(y, data=value[0, ...], type=value.dtype.name, quantization=None, per_sample=False)
            for y, value in zip(outputs, values, strict=True)
        ]


def _check_size(shape: Shape, where: str) -> None:
    require(all(length >= 0 for length in shape), f"{where} has the shape {list(shape)}")
    limits.TENSOR_RANK.check(len(shape), where)
    limits.TENSOR_ELEMENTS.check(math.prod(map(int, shape)), where)
