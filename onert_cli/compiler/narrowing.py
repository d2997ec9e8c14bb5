"""Takes a row earlier, where the layers before it treat each row alone.

BERT and ViT classify by their first token, so most of their last block need not run for the others.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from onert_cli.backends.train.layers.base import Inputs, Layer, Movement, Node, Reshaping, Route
from onert_cli.backends.train.layers.elementwise import Elementwise
from onert_cli.backends.train.layers.linear import FullyConnected
from onert_cli.backends.train.layers.reduction import Sum
from onert_cli.ir import Array, Operand, Shape, TrainableGraph, TrainableOperation

_TAKERS = frozenset({"SLICE", "STRIDED_SLICE", "GATHER"})


class _Row(Movement):
    """One of the input's equal parts, under the output's shape."""

    def __init__(self, x: Operand, y: Operand, row: int) -> None:
        super().__init__(Node("SLICE", {}, {0: x}, [y]))
        self.output_shapes, self.row = [y.shape], row

    def routes(self, inputs: Inputs, outputs: Iterable[Array]) -> Iterable[Route]:
        (y,) = outputs
        yield Route(0, inputs[0].reshape(len(y), -1, y[0].size)[:, self.row], y.reshape(len(y), -1))


class _Whole(Reshaping):
    def __init__(self, x: Operand, y: Operand) -> None:
        super().__init__(Node("RESHAPE", {}, {0: x}, [y]))
        self.output_shapes = [y.shape]


def narrow(graph: TrainableGraph) -> None:
    readers, producers = graph.readers(), graph.producers()
    kept = {*graph.outputs, *(state.end for state in graph.states)}
    inserted: dict[TrainableOperation, list[TrainableOperation]] = {}
    for taker in graph.operations:
        if taker.opcode in _TAKERS and (row := _row_taken(graph, taker)) is not None:
            region = _region_before(graph, taker, readers, producers, kept)
            if any(isinstance(operation.layer, FullyConnected) for operation in region):
                inserted |= _narrow_region(graph, region, row)
    graph.operations = [each for operation in graph.operations for each in (*inserted.get(operation, ()), operation)]


def _long_axis(shape: Shape) -> int | None:
    """The first that is longer than 1, along which the rows lie."""
    return next((axis for axis, length in enumerate(shape) if length > 1), None)


def _count_rows(operand: Operand) -> int:
    axis = _long_axis(operand.shape)
    return 1 if axis is None or not operand.per_sample else operand.shape[axis]


def _row_taken(graph: TrainableGraph, taker: TrainableOperation) -> int | None:
    x, y = graph.operands[taker.inputs[0]], graph.operands[taker.outputs[0]]
    if not isinstance(taker.layer, Movement) or not 0 < y.size < x.size == y.size * _count_rows(x):
        return None
    whole = np.empty((1, *x.shape), np.uint8)
    (route,) = taker.layer.routes({0: whole}, [np.empty((1, *y.shape), np.uint8)])
    row, within = divmod(route.source.ctypes.data - whole.ctypes.data, y.size)
    return row if route.source.flags.c_contiguous and not within else None


def _is_by_row(graph: TrainableGraph, operation: TrainableOperation, rows: int) -> bool:
    layer, y = operation.layer, graph.operands[operation.outputs[0]]
    inputs = [graph.operands[index] for index in operation.inputs.values()]
    varying = [x for x in inputs if x.per_sample]
    if any(_count_rows(each) != rows or each.steps != y.steps for each in (y, *varying)):
        return False
    if isinstance(layer, FullyConnected):
        return varying == inputs[:1] and varying[0].size == rows * layer.depth
    if isinstance(layer, Sum):
        return _long_axis(varying[0].shape) not in layer.axes
    if isinstance(layer, Elementwise) and operation.opcode != "SELECT":
        # Counted from the end, as all others broadcast.
        axis = (_long_axis(y.shape) or 0) - len(y.shape)
        return all(len(x.shape) >= -axis and x.shape[axis] == rows for x in varying) and all(
            len(x.shape) < -axis or x.shape[axis] == 1 for x in inputs if not x.per_sample
        )
    return isinstance(layer, Reshaping)


def _region_before(
    graph: TrainableGraph,
    taker: TrainableOperation,
    readers: Mapping[int, Sequence[TrainableOperation]],
    producers: Mapping[int, TrainableOperation],
    kept: Collection[int],
) -> list[TrainableOperation]:
    """The operations of whose results only that row is ever used, each after those that it reads, and the taker."""
    rows, region, reads = _count_rows(graph.operands[taker.inputs[0]]), [taker], Counter[int]()
    for operation in region:
        for index in operation.inputs.values():
            reads[index] += 1
            is_inner = index in producers and index not in kept and reads[index] == len(readers[index])
            if is_inner and _is_by_row(graph, producers[index], rows):
                region.append(producers[index])
    return region[::-1]


def _narrow_region(
    graph: TrainableGraph, region: Sequence[TrainableOperation], row: int
) -> dict[TrainableOperation, list[TrainableOperation]]:
    """Returns what must come just before some of its operations, to take their row of a tensor from outside."""
    takers = defaultdict(list)
    narrowed: dict[int, int] = {}

    def one_row_of(index: int) -> int:
        operand = graph.operands[index]
        shape = tuple(1 if axis == _long_axis(operand.shape) else n for axis, n in enumerate(operand.shape))
        return graph.add(replace(operand, shape=shape))

    for operation in region:
        for position, index in operation.inputs.items():
            if index in narrowed:
                operation.inputs[position] = narrowed[index]
            elif graph.operands[index].per_sample:
                own = operation.inputs[position] = one_row_of(index)
                layer = _Row(graph.operands[index], graph.operands[own], row)
                takers[operation].append(
                    TrainableOperation("SLICE", {0: index}, (own,), layer=layer, origin=region[-1].origin)
                )
        if operation is not region[-1]:
            narrowed[operation.outputs[0]] = one_row_of(operation.outputs[0])
            operation.outputs = (narrowed[operation.outputs[0]],)
        operation.layer = _for_one_row(graph, operation)
    return takers


def _for_one_row(graph: TrainableGraph, operation: TrainableOperation) -> Layer:
    inputs = {position: graph.operands[index] for position, index in operation.inputs.items()}
    layer: Layer = operation.layer
    if isinstance(layer, Movement):
        return _Whole(inputs[0], graph.operands[operation.outputs[0]])
    return type(layer)(replace(layer.node, inputs={**layer.node.inputs, **inputs}))
