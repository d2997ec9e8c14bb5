"""What the kernels of LiteRT, XNNPACK and tflite-micro ask of the scales around each operator.

An operator that is not listed here keeps every scale that it touches.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from onert_cli.backends.train.layers import LAYERS
from onert_cli.backends.train.layers.lstm import CELL, FORGET, INPUT, OUTPUT, UnidirectionalSequenceLstm
from onert_cli.ir import Graph, Operand, Operation, Quantization
from onert_cli.ir.operand import nearest_scale

_LSTM = UnidirectionalSequenceLstm.opcode
_GATE_BIASES = {gate.bias: (0, gate.weights) for gate in (INPUT, FORGET, CELL, OUTPUT)}
_CONVERTING = frozenset({"QUANTIZE", "DEQUANTIZE"})
# Their kernels work on the stored integers, so all their real tensors need one scale and zero point.
SAME_SCALE = (
    frozenset(opcode for opcode, layer in LAYERS.items() if layer.moves_values) - _CONVERTING - {"DENSIFY"}
) | {"AVERAGE_POOL_2D", "RESIZE_BILINEAR"}
# Only some runtimes, or later versions of the operator, rescale in these. Scales that are equal stay equal.
_SAME_SCALE_IF_SO = frozenset({"MEAN", "SUM", "ABS", "RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"})
# The scale and the zero point that the specification gives these operators' outputs.
FIXED_OUTPUTS = {
    "int8": {
        **dict.fromkeys(["SOFTMAX", "LOGISTIC"], (1 / 256, -128)),
        **dict.fromkeys(["TANH", "L2_NORMALIZATION"], (1 / 128, 0)),
        "LOG_SOFTMAX": (1 / 16, 127),
    },
    "uint8": dict.fromkeys(["SOFTMAX", "LOGISTIC"], (1 / 256, 0)),
    "int16": dict.fromkeys(["SOFTMAX", "LOGISTIC", "TANH"], (1 / 32768, 0)),
}
# Fewer have little to save. Converters leave them in float under dynamic-range quantization.
LEAST_WEIGHTS = 1024
AFFINE = frozenset({"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"})
_ANY_SCALE = (
    AFFINE
    | _CONVERTING
    | {"ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "LEAKY_RELU", "PRELU", "HARD_SWISH", "GELU", "ELU", "EXP"}
    | {"ARG_MAX", "ARG_MIN", "SHAPE", "RANK", "TFLite_Detection_PostProcess"}
)
# Input scale / output scale, from the least to below the most. XNNPACK sets most of them.
_RATIOS = {
    **dict.fromkeys(["ADD", "SUB"], (2.0**-10, 2.0**8)),
    **dict.fromkeys(["MEAN", "SUM"], (2.0**-8, 2.0**8)),
    **dict.fromkeys(["QUANTIZE", "LEAKY_RELU", "PRELU"], (2.0**-8, 2.0**7)),
    "HARD_SWISH": (0.0, 2.0**7),
}
# The same for the product of two inputs' scales.
_PRODUCT_RATIOS = {**dict.fromkeys(AFFINE, (0.0, 2.0**8)), "MUL": (2.0**-16, 2.0**8)}

ScaleOf = Callable[[int], float]


@dataclass(frozen=True)
class Limit:
    """`least` <= the product of the factors' largest scales / the output's scale < `most`."""

    factors: tuple[int, ...]
    output: int
    least: float
    most: float

    def excess(self, scale_of: ScaleOf) -> float:
        """By what factor it is broken. Below 1 it holds."""
        ratio = math.prod(map(scale_of, self.factors)) / scale_of(self.output)
        return max(ratio / self.most, self.least / ratio)


@dataclass(frozen=True)
class Bias:
    """Runtimes read its integers at the product of the factors' scales, whatever scale it states."""

    tensor: int
    factors: tuple[int, int]


@dataclass(frozen=True)
class Rule:
    """For one operator, by the indices of its subgraph's tensors."""

    same: Sequence[int] = ()
    fixed: Sequence[int] = ()
    limits: Sequence[Limit] = ()
    biases: Sequence[Bias] = ()


def rule_of(graph: Graph, operation: Operation) -> Rule:
    opcode, operands = operation.opcode, graph.operands
    inputs, outputs = (
        [index for index in side if index is not None and operands[index].quantization is not None]
        for side in (operation.inputs, operation.outputs)
    )
    every = [*inputs, *outputs]
    if not every:
        return Rule()
    are_alike = all(same_grid(operands[index], operands[every[0]]) for index in every)
    if opcode in SAME_SCALE or (opcode in _SAME_SCALE_IF_SO | {"QUANTIZE"} and are_alike):
        if are_alike:
            return Rule(same=every)
        # Legacy CONCATENATION is the one that rescales.
        return Rule() if (opcode, operands[every[0]].type) == ("CONCATENATION", "uint8") else Rule(fixed=every)
    # With powers of two, int16 kernels only shift, and by few bits.
    shifts = all(operands[index].type == "int16" and has_power_of_two_scale(operands[index]) for index in every)
    if shifts and opcode in ("ADD", "SUB", "LOGISTIC", "TANH"):
        return Rule(fixed=every)
    if opcode in FIXED_OUTPUTS["int8"]:
        return Rule(fixed=outputs)
    if opcode == _LSTM and _input(operation, OUTPUT.norm) is None:
        # Its states and intermediates are tied to each other and to the output. Only the biases follow the input.
        fixed = [index for index in every if index != operation.inputs[0]]
        return Rule(fixed=fixed, biases=list(_biases(operation, _GATE_BIASES)))
    if opcode not in _ANY_SCALE | _SAME_SCALE_IF_SO:
        return Rule(fixed=every)
    biases = list(_biases(operation, LAYERS[opcode].bias_scales)) if opcode in AFFINE else []
    return Rule(limits=list(_limits(graph, opcode, inputs, outputs[0])) if outputs else (), biases=biases)


def _input(operation: Operation, position: int) -> int | None:
    return operation.inputs[position] if position < len(operation.inputs) else None


def _biases(operation: Operation, positions: Mapping[int, tuple[int, int]]) -> Iterator[Bias]:
    for position, factors in positions.items():
        bias, x, w = (_input(operation, each) for each in (position, *factors))
        if bias is not None and x is not None and w is not None:
            yield Bias(bias, (x, w))


def _limits(graph: Graph, opcode: str, inputs: Sequence[int], output: int) -> Iterator[Limit]:
    if opcode in _RATIOS:
        yield from (Limit((index,), output, *_RATIOS[opcode]) for index in inputs[: 1 if opcode == "PRELU" else 2])
    elif opcode in _PRODUCT_RATIOS and len(inputs) > 1:
        yield Limit((inputs[0], inputs[1]), output, *_PRODUCT_RATIOS[opcode])
    elif opcode == "SQUARED_DIFFERENCE":
        # Its multiplier, (2 x scale)^2 / output, must be under 1 after 8-bit inputs are shifted by 7 bits each.
        most = 2.0**-2 if graph.operands[output].type == "int16" else 2.0**12
        yield from (Limit((index, index), output, 0.0, most) for index in inputs)


def one_grid(scale: float, zero_point: int) -> Quantization:
    """For a whole tensor."""
    return Quantization(nearest_scale(np.array([scale])), np.array([zero_point], np.int64))


def bias_type(activations: str) -> str:
    return {"float32": "float32", "int16": "int64"}.get(activations, "int32")


def same_grid(one: Operand, other: Operand) -> bool:
    """Whether they hold the same real values, as a uint8 tensor and its int8 form do."""
    assert one.quantization is not None
    assert other.quantization is not None
    if one.quantization.per_channel or other.quantization.per_channel:
        return False
    shift = {("uint8", "int8"): 128, ("int8", "uint8"): -128}.get((one.type, other.type), 0)
    return bool(
        (shift or one.type == other.type)
        and one.quantization.scale[0] == other.quantization.scale[0]
        and one.quantization.zero_point[0] == other.quantization.zero_point[0] + shift
    )


def has_power_of_two_scale(operand: Operand) -> bool:
    """To within the tolerance of LiteRT's own check."""
    assert operand.quantization is not None
    exponent = math.log2(operand.quantization.scale[0])
    return abs(exponent - round(exponent)) < 1e-3
