"""A model lowered for one problem, with its losses attached, and the means to run batches through it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import TypeGuard

import numpy as np

from onert_cli.compiler.plan import Plan, compile_graph
from onert_cli.compiler.sizing import Sizing, choose_sizing
from onert_cli.data.dataset import Batch, Dataset
from onert_cli.data.streams.dataset import Streams
from onert_cli.executor.executor import Executor, Rows
from onert_cli.executor.packing import Packing, PackingExecutor
from onert_cli.executor.parameters import Parameters
from onert_cli.formats import ModelFile
from onert_cli.ir import Array, Shape, TrainableGraph
from onert_cli.network.machine import Machine
from onert_cli.network.problem import Problem
from onert_cli.tasks.base import Objective, Outcome, Task
from onert_cli.tasks.steps import over_steps


@dataclass(frozen=True)
class Network:
    graph: TrainableGraph
    # Where a data set's feeds enter, in their order, and the layouts to convert from.
    entries: Sequence[int]
    layouts: dict[int, Shape]
    objectives: Sequence[Objective]
    per_run: int
    # Whether dynamic-range layers round their input in training steps, as they do in every score.
    rounds_in_training: bool = False
    packing: Packing | None = None

    @classmethod
    def build(cls, file: ModelFile, problem: Problem) -> "Network":
        graph = problem.lower(file)
        pairs, producers = zip(problem.tasks, list(graph.outputs), strict=False), graph.producers()
        objectives = [task.attach(graph, producers, output, problem.per_run) for task, output in pairs]
        objectives = [over_steps(objective, graph) for objective in objectives]
        layouts = {spec.port.tensor: spec.axes for spec in problem.inputs if spec.axes is not None}
        entries = [spec.port.tensor for spec in problem.inputs]
        return cls(graph, entries, layouts, objectives, problem.per_run, packing=problem.packing)

    @property
    def tasks(self) -> list[Task]:
        return [objective.task for objective in self.objectives]

    @property
    def takes_probes(self) -> bool:
        return all(task.takes_probes for task in self.tasks)

    @property
    def losses(self) -> list[int]:
        return [objective.loss.outputs[0] for objective in self.objectives]

    def executor(
        self, machine: Machine, parameters: Parameters | None = None, outputs: Sequence[int] | None = None
    ) -> Executor:
        ends = [state.end for state in self.graph.states]
        graph = self.graph.part([*(self.graph.outputs if outputs is None else outputs), *ends])
        updated = parameters.spans if parameters else ()
        plan = compile_graph(
            graph, machine.kernels, updated, self.layouts, round_inputs_in_training=self.rounds_in_training
        )
        sizing = self.sizing(plan, machine)
        if self.packing is not None:
            return PackingExecutor(plan, machine.team, sizing, parameters, self.packing)
        return Executor(plan, machine.team, sizing, parameters)

    def sizing(self, plan: Plan, machine: Machine) -> Sizing:
        if self.packing is not None:
            return self.packing.sizing(plan, machine.team.size, machine.batch_size, machine.micro_batch)
        micro_batch = machine.micro_batch and self._runs(machine.micro_batch)
        return choose_sizing(plan, self._runs(machine.batch_size), machine.team.size, micro_batch)

    def _runs(self, samples: int) -> int:
        return -(-samples // self.per_run)

    def run(
        self, executor: Executor, batch: Batch, weight: float | None = None, class_weights: Sequence[Array | None] = ()
    ) -> list[Outcome]:
        """With a `weight` for each sample's loss, the gradients are added to the executor's too.

        `class_weights` go by task.
        """
        results = executor.run(batch.runs, self.inputs_of(batch, weight or 0.0, class_weights), weight is not None)
        pairs = zip(self.objectives, batch.expected, strict=True)
        return [objective.outcome(results, expected[: batch.size]) for objective, expected in pairs]

    def inputs_of(
        self, batch: Batch, weight: float = 0.0, class_weights: Sequence[Array | None] = ()
    ) -> dict[int, Rows]:
        """With its labels, if it has any. Stretches of streams that are not `primed` start as a stream does."""
        inputs: dict[int, Rows] = dict(zip(self.entries, batch.inputs, strict=True))
        states = batch.states or [np.broadcast_to(each, (batch.runs, *each.shape)) for each in self._initial_states]
        inputs.update(zip((state.start for state in self.graph.states), states, strict=True))
        weight /= batch.labels_per_sample
        weights = weight if batch.weights is None else np.float32(weight) * batch.weights
        for objective, expected, by_class in zip(
            self.objectives, batch.expected, chain(class_weights, repeat(None)), strict=False
        ):
            values = objective.feed(expected, batch.size, weights, by_class)
            inputs.update(zip(objective.label_inputs, values, strict=True))
        return inputs

    @property
    def _initial_states(self) -> list[Array]:
        return [state.initial for state in self.graph.states]

    def needs_priming(self, dataset: Dataset) -> TypeGuard[Streams]:
        return bool(self.graph.states) and isinstance(dataset, Streams) and dataset.has_continuations

    def primed(self, executor: Executor, dataset: Dataset, lanes: int, epoch: int | None = None) -> Dataset:
        """With the state that each stretch of a stream starts from, under the executor's present weights."""
        if not self.needs_priming(dataset):
            return dataset

        def advance(batch: Batch) -> list[Array]:
            results = executor.run(batch.runs, self.inputs_of(batch))
            return [results[state.end] for state in self.graph.states]

        return dataset.primed(advance, self._initial_states, lanes, epoch)

    def compute(
        self, machine: Machine, dataset: Dataset, tensors: Sequence[int], as_in_training: bool = False
    ) -> Iterator[list[Array]]:
        """The values of `tensors`, batch by batch, with one sample to a row."""
        executor = self.executor(machine, outputs=tensors)
        unlabelled = replace(self, objectives=())
        for batch in unlabelled.primed(executor, dataset, machine.batch_size).in_order(machine.batch_size):
            results = executor.run(batch.runs, unlabelled.inputs_of(batch), as_in_training)
            yield [results[index].reshape(batch.runs * self.per_run, -1)[: batch.size] for index in tensors]
