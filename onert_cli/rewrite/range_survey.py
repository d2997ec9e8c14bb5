"""How far the values of quantized tensors would reach without their ranges, and how far the labels ask them to."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from onert_cli.backends.train.layers.base import Reshaping
from onert_cli.data.dataset import Dataset
from onert_cli.ir import Array, Clamp, Model, TensorId, TrainableGraph, TrainableOperation
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network
from onert_cli.rewrite.grids import MASKED, Interval
from onert_cli.rewrite.range_walls import activation_ends

_MOST_SAMPLES, _LEAST_SAMPLES = 256, 32
# Of all the watched tensors together: in the whole survey, and in memory at once.
_MOST_VALUES, _MOST_VALUES_AT_ONCE = 1 << 28, 1 << 22
# This share of the samples, and from a few samples at least one, may be outliers at each end.
_OUTLIERS, _FEW_SAMPLES = 0.02, 8
# A value is clipped when it lies this share of the range beyond an end.
_SLACK = 0.02
_KEEP_MAGNITUDE = frozenset({"MEAN", "AVERAGE_POOL_2D", "RESIZE_BILINEAR", "RELU", "RELU6"})
# From a result and the constant to the other input, by that input's position.
_UNDO: Mapping[str, Sequence[Callable[[Array, Array], Array]]] = {
    "ADD": (np.subtract, np.subtract),
    "MUL": (np.divide, np.divide),
    "SUB": (np.add, lambda y, constant: constant - y),
    "DIV": (np.multiply, lambda y, constant: constant / y),
}


@dataclass
class Reach:
    """Of one tensor's values, against the range that it has."""

    ends: Interval
    # For each sample and end, measured outwards: the furthest value, and the share of values that are clipped.
    furthest: list[Array] = field(default_factory=list)
    clipped: list[Array] = field(default_factory=list)

    def add(self, rows: Array) -> None:
        slack = _SLACK * self.ends.span
        low, high = self.ends.low - slack, self.ends.high + slack
        furthest = np.column_stack([-rows.min(1), rows.max(1)])
        clipped = np.zeros(furthest.shape)
        if furthest[:, 0].max() > -low:
            clipped[:, 0] = (rows < low).mean(1)
        if furthest[:, 1].max() > high:
            clipped[:, 1] = (rows > high).mean(1)
        finite = np.isfinite(furthest).all(1)
        self.furthest.append(furthest[finite])
        self.clipped.append(clipped[finite])

    def summary(self) -> tuple[Interval, tuple[float, float]]:
        """Without the outliers: the ends of the values, and the shares clipped at the low and at the high end."""
        furthest, clipped = np.concatenate(self.furthest), np.concatenate(self.clipped)
        if not len(furthest):
            return Interval(0.0, 0.0), (0.0, 0.0)
        count = len(furthest) - (math.ceil(len(furthest) * _OUTLIERS) if len(furthest) >= _FEW_SAMPLES else 0)
        usual = np.argsort(furthest, 0, kind="stable")[:count]
        below, above = np.take_along_axis(furthest, usual, 0)[-1].tolist()
        low_share, high_share = np.take_along_axis(clipped, usual, 0).mean(0).tolist()
        return Interval(-below, above), (low_share, high_share)


@dataclass(frozen=True)
class Survey:
    values: Mapping[TensorId, Reach]
    # What the tensors that lead to a regression's output would hold if it gave the labels.
    labels: Mapping[TensorId, Reach]


def take_survey(
    model: Model,
    network: Network,
    machine: Machine,
    dataset: Dataset,
    walls: Mapping[TensorId, Interval],
    logits: Collection[TensorId] = (),
) -> Survey:
    """Each tensor in `walls` is held within those and its fused activation, in place of its range.

    Of `logits`, one that is masked out asks for no room.
    """
    graph = network.graph.part(network.graph.outputs)
    stored, watched = stored_tensors(model, graph), []
    for operation in graph.operations:
        index = operation.outputs[0]
        if stored.get(index) in walls and operation.clamp is not None:
            operation.clamp = Clamp(*activation_ends(operation).within(walls[stored[index]]))
            watched.append(index)
    values: dict[TensorId, Reach] = {}
    labels: dict[TensorId, Reach] = {}

    def add(reaches: dict[TensorId, Reach], index: int, runs: Array) -> None:
        reach = reaches.setdefault(stored[index], Reach(Interval.of(graph.operands[index])))
        reach.add(runs.reshape(len(runs), -1))

    if not watched:
        return Survey(values, labels)
    size = sum(graph.operands[index].size * graph.operands[index].steps for index in watched)
    sample = dataset.across_classes(int(np.clip(_MOST_VALUES // size, _LEAST_SAMPLES, _MOST_SAMPLES)) * network.per_run)
    runs = int(np.clip(_MOST_VALUES_AT_ONCE // size, machine.team.size, _MOST_SAMPLES))
    machine = replace(machine, batch_size=runs * network.per_run)
    executor, producers = replace(network, graph=graph).executor(machine, outputs=watched), graph.producers()
    free = {index for index, tensor in stored.items() if tensor in walls}
    for batch in sample.in_order(machine.batch_size):
        inputs = network.inputs_of(batch)
        with np.errstate(all="ignore"):
            results = executor.run(batch.runs, inputs)
            for index in watched:
                seen = results[index]
                add(values, index, np.where(seen < MASKED, 0, seen) if stored[index] in logits else seen)
            for objective, expected in zip(network.objectives, batch.expected, strict=True):
                if objective.loss.layer.takes_values:
                    rows = objective.feed(expected, batch.size, 0.0, None)[0][:]
                    rows = rows.reshape(-1, graph.operands[objective.label_inputs[0]].size)
                    for index, targets in _targets(graph, producers, free, objective.loss.inputs[0], rows):
                        add(labels, index, targets)
    return Survey(values, labels)


def stored_tensors(model: Model, graph: TrainableGraph) -> dict[int, TensorId]:
    """Where the file declares each computed quantized operand. The trips of a loop share theirs."""
    stored = {}
    for operation in graph.operations:
        if operation.origin is not None:
            subgraph, position = operation.origin
            declared = model.subgraphs[subgraph]
            # Not strict: a recurrent layer may give its states too, and one operator may have become several.
            for index, tensor in zip(operation.outputs, declared.operations[position].outputs, strict=False):
                quantization = graph.operands[index].quantization
                if quantization is not None and quantization is declared.operands[tensor].quantization:
                    stored[index] = TensorId(subgraph, tensor)
    return stored


def _targets(
    graph: TrainableGraph, producers: Mapping[int, TrainableOperation], free: Collection[int], index: int, rows: Array
) -> Iterator[tuple[int, Array]]:
    """The labels at each `free` operand, carried back through whatever only moves, averages or rescales values."""
    operands, in_order = graph.operands, True
    while (operation := producers.get(index)) is not None:
        rows = rows.clip(*activation_ends(operation))
        if index in free:
            yield index, rows
        elif operands[index].quantization is not None:
            rows = rows.clip(*Interval.of(operands[index]))
        sources = [(at, x) for at, x in operation.inputs.items() if operands[x].per_sample and operands[x].is_real]
        if len(sources) != 1:
            return
        position, source = sources[0]
        if operation.opcode in _UNDO:
            constant = operands[operation.inputs[1 - position]]
            if not constant.is_constant or (constant.size > 1 and not in_order):
                return
            shape = operands[index].shape if in_order else constant.shape
            rows = _UNDO[operation.opcode][position](rows, np.broadcast_to(constant.values(), shape).reshape(1, -1))
        elif operation.layer.moves_values or operation.opcode in _KEEP_MAGNITUDE:
            in_order &= isinstance(operation.layer, Reshaping)
        else:
            return
        in_order &= operands[source].size == operands[index].size
        index = source
