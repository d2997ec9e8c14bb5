"""The ends of a range that are part of the model, or past which more room would only cost precision."""

import math
from collections import defaultdict
from collections.abc import Collection
from functools import reduce

import numpy as np

from onert_cli.ir import Operand, Operation, TrainableOperation
from onert_cli.ir.operation import ACTIVATION_RANGES
from onert_cli.rewrite.grids import EVERYTHING, Grids, Group, Interval

# Beyond these, an operator's result no longer depends on its input.
_FELT = {
    "LOGISTIC": Interval(-8.0, 8.0),
    "TANH": Interval(-4.0, 4.0),
    "HARD_SWISH": Interval(-3.0, math.inf),
    **{name: Interval(*ends) for name, ends in ACTIVATION_RANGES.items()},
}


def find_walls(grids: Grids, logits: Collection[int] = ()) -> dict[int, Interval]:
    """For each tensor that may change, the ends that the data must not move it past."""
    graph = grids.graph
    felt: dict[Group, list[Interval]] = defaultdict(list)
    produced: dict[Group, list[Interval]] = defaultdict(list)
    activations = dict.fromkeys(grids.free.values(), EVERYTHING)
    drops_relu6 = any(
        operation.options.get("fused_activation_function") == "NONE" and _has_ends_of("RELU6", graph.operands[index])
        for operation in graph.operations
        for index in operation.outputs
    )
    for operation in graph.operations:
        results = {grids.free.get(index) for index in operation.outputs}
        sources = {grids.free.get(index) for index in operation.inputs if index is not None}
        for group in filter(None, sources - results):
            felt[group].append(_FELT.get(operation.opcode, EVERYTHING))
        for group in filter(None, results - sources):
            produced[group].append(activation_ends(operation))
            if operation.opcode != "QUANTIZE" and set(group).isdisjoint(logits):
                activations[group] = _implied_activation(graph.operands[group[0]], drops_relu6)
    walls = {}
    for group, activation in activations.items():
        ends = Interval.of(graph.operands[group[0]])
        read = [EVERYTHING] if set(group).intersection(logits) else felt[group]
        useful = reduce(Interval.hull, read, ends).within(reduce(Interval.hull, produced[group], ends))
        walls[group] = useful.within(activation)
    return {index: walls[group] for index, group in grids.free.items()}


def activation_ends(operation: Operation | TrainableOperation) -> Interval:
    """Of its fused activation, or of the activation that it is."""
    name = operation.options.get("fused_activation_function", operation.opcode)
    return Interval(*ACTIVATION_RANGES.get(name, EVERYTHING))


def _implied_activation(operand: Operand, drops_relu6: bool) -> Interval:
    """Converters drop an activation that the range applies anyway, so such a range is part of the model."""
    ends = Interval.of(operand)
    if _has_ends_of("RELU6", operand) or _has_ends_of("RELU_N1_TO_1", operand):
        return ends
    if ends.low < 0:
        return EVERYTHING
    return Interval(*ACTIVATION_RANGES["RELU6" if drops_relu6 and ends.high < 6 else "RELU"])


def _has_ends_of(activation: str, operand: Operand) -> bool:
    if operand.quantization is None:
        return False
    step = float(operand.quantization.scale[0])
    return bool(np.allclose(Interval.of(operand), ACTIVATION_RANGES[activation], rtol=0, atol=1.01 * step))
