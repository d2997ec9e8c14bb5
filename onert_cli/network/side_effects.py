"""How far training moved the outputs that had no labels, which no score shows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from onert_cli.compiler.support import data_inputs, find_blockers, needed_operations
from onert_cli.data.dataset import Dataset
from onert_cli.data.naming import Port, output_ports
from onert_cli.events import Events
from onert_cli.formats import ModelFile
from onert_cli.ir import Array, Graph
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network
from onert_cli.network.problem import Problem
from onert_cli.results import OutputChange

_SAMPLES = 64
_NOTICEABLE = 0.01
# These restate a tensor, so an output that comes through them is the labelled one in another form.
_RESTATING = frozenset({"SOFTMAX", "LOG_SOFTMAX", "LOGISTIC", "RESHAPE", "SQUEEZE", "QUANTIZE", "DEQUANTIZE"})


def measure_side_effects(
    original: ModelFile, trained: ModelFile, problem: Problem, machine: Machine, dataset: Dataset, events: Events
) -> list[OutputChange]:
    given, sample = {spec.port.tensor for spec in problem.inputs}, dataset.at_most(_SAMPLES, 0)
    ports = []
    for port in _unlabelled(original, problem):
        is_computable = not find_blockers(original.model, [port.tensor])
        if is_computable and given >= set(data_inputs(original.model, [port.tensor])):
            ports.append(port)
        elif _reads_changed(original.model.main, trained.model.main, port):
            events.warn(
                f"'{port.name}' has no labels but reads weights that changed. This data cannot show by how much."
            )
    if not ports:
        return []
    old, new = (
        _compute(file, replace(problem, outputs=ports, tasks=()), machine, sample) for file in (original, trained)
    )
    changes = [
        OutputChange(name=port.name, relative_change=_relative_change(before, after))
        for port, before, after in zip(ports, old, new, strict=True)
    ]
    for change in changes:
        if change["relative_change"] >= _NOTICEABLE:
            events.warn(
                f"'{change['name']}' has no labels, and training moved it by {change['relative_change']:.0%} of its "
                "spread. Give it labels too, or freeze the layers that it reads."
            )
    return changes


def _unlabelled(file: ModelFile, problem: Problem) -> Iterator[Port]:
    """Leaving out those that follow from a labelled tensor, which are meant to move."""
    graph = file.model.main
    following = {port.tensor for port in problem.outputs}
    for operation in reversed(graph.operations):
        if operation.opcode in _RESTATING and following.intersection(operation.outputs):
            following.update(index for index in operation.inputs[:1] if index is not None)
    for operation in graph.operations:
        if following.intersection(operation.inputs):
            following.update(operation.outputs)
    return (port for port in output_ports(file.model) if port.tensor not in following)


def _reads_changed(old: Graph, new: Graph, port: Port) -> bool:
    read = {index for at in needed_operations(old, [port.tensor]) for index in old.operations[at].inputs}
    pairs = ((old.operands[index].data, new.operands[index].data) for index in read if index is not None)
    return any(
        before is not None and after is not None and before.tobytes() != after.tobytes() for before, after in pairs
    )


def _compute(file: ModelFile, problem: Problem, machine: Machine, sample: Dataset) -> list[Array]:
    network = Network.build(file, problem)
    batches = list(network.compute(machine, sample, network.graph.outputs))
    return [np.concatenate(rows) for rows in zip(*batches, strict=True)]


def _relative_change(before: Array, after: Array) -> float:
    """The root mean square of the change, over the standard deviation of the old values."""
    finite = np.isfinite(before) & np.isfinite(after)
    old, new = (
        np.abs(each[finite]) if each.dtype.kind == "c" else each[finite].astype(np.float64) for each in (before, after)
    )
    moved = float(np.sqrt(np.mean((new - old) ** 2))) if old.size else 0.0
    return moved and moved / (float(old.std()) or float(np.abs(old).max()) or moved)
