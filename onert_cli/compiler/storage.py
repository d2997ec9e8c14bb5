"""Which frozen weights stay as they are stored. The others are widened to floats once, which is a little faster."""

from collections.abc import Collection

from onert_cli.backends.train.frozen import storable_position
from onert_cli.ir import TrainableGraph, TrainableOperation

# In values: of one tensor, and of all such tensors together.
_LEAST_SIZE, _LEAST_TOTAL = 1 << 15, 4 << 20


def find_stored_inputs(graph: TrainableGraph, updated: Collection[int]) -> dict[TrainableOperation, int]:
    """For each operation that reads one, its position."""
    found = {}
    for operation in graph.operations:
        position = storable_position(operation.layer)
        if position is None or (index := operation.inputs.get(position)) is None or index in updated:
            continue
        operand = graph.operands[index]
        is_narrow = operand.is_constant and operand.is_real and operand.type != "float32"
        if is_narrow and operand.sparse_positions is None and operand.size >= _LEAST_SIZE:
            found[operation] = position
    total = sum(graph.operands[index].size for index in {each.inputs[at] for each, at in found.items()})
    return found if total >= _LEAST_TOTAL else {}
