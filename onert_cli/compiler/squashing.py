"""Recognises what a language model does between a product and its softmax: factors, and a tanh that caps it."""

from collections.abc import Mapping

from onert_cli.backends.train.layers.attention import Squash
from onert_cli.backends.train.layers.base import Reshaping
from onert_cli.ir import TrainableGraph, TrainableOperation


def scalar_factor(graph: TrainableGraph, operation: TrainableOperation) -> tuple[int, float] | None:
    """The tensor that the operation only multiplies by a number, and that number."""
    for at in {"MUL": (0, 1), "DIV": (1,)}.get(operation.opcode, ()):
        operand = graph.operands[operation.inputs[at]]
        if operand.is_constant and operand.size == 1 and (number := float(operand.values().item())):
            return operation.inputs[1 - at], number if operation.opcode == "MUL" else 1 / number
    return None


def squash_before(graph: TrainableGraph, producers: Mapping[int, TrainableOperation], index: int) -> tuple[int, Squash]:
    """An earlier tensor, which gives this one when it is squashed and reshaped."""
    scale, cap = 1.0, None
    while (before := producers.get(index)) is not None and before.clamp is None:
        if scaled := scalar_factor(graph, before):
            index, scale = scaled[0], scale * scaled[1]
        elif before.opcode == "TANH" and cap is None:
            index, scale, cap = before.inputs[0], 1.0, scale
        elif isinstance(before.layer, Reshaping):
            index = before.inputs[0]
        else:
            break
    return index, Squash(scale, cap)
