"""What the tasks have in common whose labels give a value for each element of one tensor."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from onert_cli.backends.train.losses import (
    LOSSES,
    LOSSES_OF_PROBABILITIES,
    Loss,
    binary_crossentropy,
    categorical_crossentropy,
)
from onert_cli.compiler.endings import LOGISTIC, expose_logits, find_ending
from onert_cli.compiler.passes import insert_loss
from onert_cli.data.checks import require_all, require_finite
from onert_cli.data.labels import Labels
from onert_cli.data.shapes import scan
from onert_cli.data.source import Source
from onert_cli.errors import UsageError
from onert_cli.executor.executor import Rows
from onert_cli.ir import Array, TrainableGraph
from onert_cli.results import ClassRow
from onert_cli.tasks.base import Objective, Outcome, Producers, Task

CATEGORICAL, BINARY = "categorical-crossentropy", "binary-crossentropy"
# Rounding in whatever made soft labels.
_SLACK = 1e-4


@dataclass(frozen=True)
class DenseTask(Task):
    """Answers and labels are [samples, outer, width, inner], with the classes, if any, along the width."""

    def read_labels(self, source: Source) -> Labels:
        output = self.output
        return Labels(source, output.port.name, output.layout, self.class_names, self.class_count, self.weighs_classes)

    def check_labels(self, labels: Labels) -> list[str]:
        source, uneven = labels.source, 0
        if labels.are_indices:
            labels.check_indices()
            return []
        for start, values in scan(source):
            require_finite(values, source, start)
            if self.loss in (CATEGORICAL, BINARY):
                inside = (values >= -_SLACK) & ((values <= 1 + _SLACK) | (self.loss == CATEGORICAL))
                expectation = f"{self.loss} takes probabilities from 0 to 1. Other targets need another --loss"
                require_all(inside, values, source, start, expectation)
                uneven += int((np.abs(values.reshape(-1, *labels.layout.folded).sum(2) - 1) > 1e-2).sum())
        if uneven and self.loss == CATEGORICAL:
            return [f"{uneven} rows of {source.name} do not sum to 1, so they weigh more or less than the others."]
        return []

    def attach(self, graph: TrainableGraph, producers: Producers, output: int, per_run: int) -> Objective:
        outer, _, inner = self.output.layout.folded
        # The graph's own width, which is less than the task's in a model from before --add-classes.
        layout = (per_run, outer, graph.operands[output].size // (per_run * outer * inner), inner)
        prediction, loss = output, Loss(LOSSES[self.loss], layout)
        if self.loss in LOSSES_OF_PROBABILITIES and self.output.activation is not None:
            ending = find_ending(graph, output, producers)
            if ending is not None and (self.loss == CATEGORICAL or ending.kind == LOGISTIC):
                prediction, loss = expose_logits(graph, ending), Loss(loss.formula, layout, ending.beta)
            elif ending is not None and ending.activation.opcode == "LOG_SOFTMAX":
                raise UsageError(f"'{self.port.name}' holds log-probabilities, which need --loss {CATEGORICAL}.")
            else:
                loss = Loss(LOSSES_OF_PROBABILITIES[self.loss], layout)
        return DenseObjective(self, output, insert_loss(graph, prediction, loss))

    @property
    def smooths(self) -> bool:
        return self.loss in (CATEGORICAL, BINARY)

    def smoothed(self, expected: Array, share: float) -> Array:
        answers = self.output.layout.width if self.loss == CATEGORICAL else 2
        return expected * np.float32(1 - share) + np.float32(share / answers) if self.smooths else expected

    def says_yes(self, answers: Array) -> Array:
        gives_logits = self.loss == BINARY and self.output.activation is None
        return answers > (0.0 if gives_logits else 0.5)

    def probabilities(self, answers: Array) -> Array:
        """Of each class, or of a yes, whatever form the output has them in."""
        if self.output.activation is not None:
            return np.exp(answers) if answers.size and answers.max() <= 0 > answers.min() else answers
        if self.loss == CATEGORICAL:
            return _softmax(answers)
        return _sigmoid(answers) if self.loss == BINARY else np.asarray(answers.clip(0, 1))

    @property
    def has_one_position(self) -> bool:
        return math.prod(self.output.layout.positions) == 1

    def with_all_classes(self, answers: Array) -> Array:
        """A model from before --add-classes never answers with a new class."""
        missing = self.output.layout.width - answers.shape[2]
        return np.pad(answers, [(0, 0), (0, 0), (0, missing), (0, 0)], constant_values=-np.inf) if missing else answers


def _softmax(logits: Array) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        odds = np.exp(logits - logits.max(2, keepdims=True))
    return np.asarray(odds / odds.sum(2, keepdims=True))


def _sigmoid(logits: Array) -> Array:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


def mean_f1(rows: Sequence[ClassRow]) -> float:
    """Over the classes that occur or are predicted. With none, nothing is wrong."""
    return fmean([row["f1"] for row in rows if row["f1"] is not None] or [1.0])


def count_by_sample(right: Array) -> float:
    """Each sample counts by the share of its positions or labels that are right."""
    return int(np.count_nonzero(right)) * len(right) / int(right.size)


class DenseObjective(Objective):
    @property
    def layout(self) -> tuple[int, int, int, int]:
        loss: Loss = self.loss.layer
        return loss.layout

    def feed(self, expected: Array, samples: int, weight: float | Array, class_weights: Array | None) -> Sequence[Rows]:
        per_run, _, width, _ = self.layout
        by_position = np.zeros_like(expected[:, :, 0])
        by_position[:samples] = np.reshape(weight, (-1, 1, 1))
        if class_weights is not None:
            by_position[:samples] *= class_weights[Labels.classes_of(expected[:samples])]
        return [values.reshape(len(expected) // per_run, -1) for values in (expected[:, :, :width], by_position)]

    def outcome(self, results: Mapping[int, Array], expected: Array) -> Outcome:
        answers, losses = results[self.output].reshape(-1, *self.layout[1:]), results[self.loss.outputs[0]].reshape(-1)
        return Outcome(answers[: len(expected)], expected, losses[: len(expected)])

    def imitation(self, values: Sequence[Array]) -> Array:
        """From the logits where the loss takes those, since quantized probabilities are coarse."""
        loss: Loss = self.loss.layer
        with np.errstate(invalid="ignore", over="ignore"):
            answers: Array = values[0].reshape(-1, *self.layout[1:]) * np.float32(loss.scale)
        if loss.formula is categorical_crossentropy:
            answers = _softmax(answers)
        elif loss.formula is binary_crossentropy:
            answers = _sigmoid(answers)
        wanted = self.task.output.layout
        answers = np.pad(answers, [(0, 0), (0, 0), (0, wanted.width - answers.shape[2]), (0, 0)])
        return answers.reshape(-1, *wanted.shape)
