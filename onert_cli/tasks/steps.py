"""Any task over streams: each labelled step is one of its samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from onert_cli.executor.executor import Rows
from onert_cli.ir import Array, TrainableGraph
from onert_cli.tasks.base import Objective, Outcome


def over_steps(objective: Objective, graph: TrainableGraph) -> Objective:
    steps = graph.operands[objective.loss.outputs[0]].steps
    return (
        objective if steps == 1 else _StepObjective(objective.task, objective.output, objective.loss, objective, steps)
    )


@dataclass(frozen=True)
class _StepObjective(Objective):
    inner: Objective
    steps: int

    def _by_step(self, expected: Array) -> tuple[Array, Array]:
        """A row for each step, and which of them have a label."""
        rows = expected.reshape(len(expected) * self.steps, -1, *expected.shape[2:])
        return rows, np.asarray(~np.isnan(rows).all((1, 2, 3)))

    def feed(self, expected: Array, samples: int, weight: float | Array, class_weights: Array | None) -> Sequence[Rows]:
        rows, are_labelled = self._by_step(expected)
        rows = np.where(are_labelled[:, None, None, None], rows, 0)
        values = self.inner.feed(rows, len(rows), are_labelled * np.float32(weight), class_weights)
        return [each[:].reshape(len(expected), -1) for each in values]

    def outcome(self, results: Mapping[int, Array], expected: Array) -> Outcome:
        rows, are_labelled = self._by_step(expected)
        labelled = {index: results[index][are_labelled] for index in (self.output, self.loss.outputs[0])}
        return self.inner.outcome(labelled, rows[are_labelled])

    def imitation(self, values: Sequence[Array]) -> Array:
        return self.inner.imitation(values)
