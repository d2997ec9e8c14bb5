"""The compiler's pipeline, and the plan that comes out of it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onert_cli.backends.train.input_rounding import REACH, ROUNDED
from onert_cli.backends.train.kernels import Kernels
from onert_cli.backends.train.layers.attention import Attention
from onert_cli.compiler import passes
from onert_cli.compiler.backward import mark_essential_backward
from onert_cli.compiler.fusion import fuse
from onert_cli.compiler.narrowing import narrow
from onert_cli.compiler.recomputation import with_gates_recomputed
from onert_cli.compiler.schedule import Schedule, Scheduler
from onert_cli.compiler.storage import find_stored_inputs
from onert_cli.ir import Shape, TrainableGraph
from onert_cli.ir.trainable import LossOperation


@dataclass(frozen=True)
class Plan:
    graph: TrainableGraph
    schedule: Schedule
    kernels: Kernels
    real: "np.dtype[Any]"
    # From the inputs and outputs of the graph that was compiled to their twins on the caller's side.
    inputs: Mapping[int, int]
    outputs: Mapping[int, int]
    round_inputs_in_training: bool = False

    @property
    def schedule_to_size(self) -> Schedule:
        """What the micro-batch is chosen for. That orders the sums, so what only scores need must not sway it."""
        if self.round_inputs_in_training:
            return self.schedule
        specs = {key: spec for key, spec in self.schedule.specs.items() if key.part not in (ROUNDED, REACH)}
        return replace(self.schedule, specs=specs)


def compile_graph(
    source: TrainableGraph,
    kernels: Kernels,
    updated: Collection[int] = (),
    layouts: Mapping[int, Shape] = {},
    *,
    differentiated_inputs: Collection[int] = (),
    real: str = "float32",
    rounding: bool = True,
    round_inputs_in_training: bool = False,
) -> Plan:
    """A plan that computes the graph's outputs, and the gradients of the `updated` constants.

    Gradients start at the graph's losses. In a graph with none, the caller supplies those of the outputs.
    Dynamic-range layers round their input in every forward-only pass, and in training passes if asked to.
    """
    graph = source.part(source.outputs)
    narrow(graph)
    fuse(graph)
    passes.freeze(graph, updated)
    inner_inputs, inner_outputs = list(graph.inputs), list(dict.fromkeys(graph.outputs))
    passes.insert_permutes(graph, layouts, rounding)
    passes.assign_backends(graph)
    inputs = dict(zip(inner_inputs, graph.inputs, strict=True))
    outputs = dict(zip(inner_outputs, graph.outputs, strict=True))
    losses = [operation.outputs[0] for operation in graph.operations if isinstance(operation, LossOperation)]
    starts = [*updated, *(inputs[index] for index in differentiated_inputs if index in inputs)]
    carriers = mark_essential_backward(graph, starts, losses or graph.outputs)
    stored = find_stored_inputs(graph, updated)
    schedule = Scheduler(graph, carriers, stored, kernels, np.dtype(real), round_inputs_in_training).run()
    if any(isinstance(operation.layer, Attention) for operation in graph.operations):
        schedule = with_gates_recomputed(schedule)
    return Plan(graph, schedule, kernels, np.dtype(real), inputs, outputs, round_inputs_in_training)
