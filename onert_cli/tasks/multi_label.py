"""A yes or a no for each of several labels, any number of which may hold at once."""

from dataclasses import dataclass

import numpy as np

from onert_cli.compiler.endings import LOGISTIC
from onert_cli.data.following import Following, of_classes, values_over
from onert_cli.data.labels import LabelForm
from onert_cli.data.warping import Grid
from onert_cli.ir import Array
from onert_cli.results import Score
from onert_cli.tasks.base import Outcome, Reading, Tally
from onert_cli.tasks.dense import BINARY, DenseTask, count_by_sample, mean_f1
from onert_cli.tasks.outputs import Output


@dataclass(frozen=True)
class MultiLabel(DenseTask):
    name = "multi-label"
    has_accuracy = True

    @classmethod
    def recognise(cls, output: Output, form: LabelForm, loss: str) -> bool:
        return form.are_bits and (loss == BINARY or output.activation == LOGISTIC)

    @property
    def class_count(self) -> int:
        return self.output.layout.width

    def following(self, picture: Grid) -> Following:
        return of_classes(self.output.layout, values_over(picture, self.output.layout))

    def decide(self, answers: Array) -> Array:
        return self.says_yes(self.with_all_classes(answers))

    def count_right(self, outcome: Outcome) -> float:
        return count_by_sample(self.decide(outcome.answers) == (outcome.expected > 0.5))

    def errors(self, outcome: Outcome) -> Array:
        return np.asarray((self.decide(outcome.answers) != (outcome.expected > 0.5)).mean((1, 2, 3)))

    def read_answers(self, answers: Array) -> list[Reading] | None:
        names = self.read_expected(self.decide(answers))
        return None if names is None else [*map(Reading, names)]

    def read_expected(self, expected: Array) -> list[str] | None:
        if not self.has_one_position:
            return None
        return [", ".join(map(self.class_name, np.flatnonzero(row > 0.5).tolist())) or "(none)" for row in expected]

    def tally(self) -> Tally:
        return _Decisions(self)

    @property
    def ranks_by(self) -> str:
        """Most decisions are a no, so a model that never says yes has a high accuracy."""
        return "f1"

    def beats_guessing(self, score: Score) -> bool:
        return (score["f1"] or 0.0) > 0.5

    def check_collapse(self, score: Score) -> list[str]:
        rows = score["per_label"]
        never = all(row["precision"] is None for row in rows) and any(row["samples"] for row in rows)
        return [f"'{self.port.name}' has collapsed to one answer: it says no to every label."] if never else []


class _Decisions(Tally):
    def __init__(self, task: MultiLabel) -> None:
        self.task = task
        self.samples = 0
        self.loss = self.right = 0.0
        # Per label: how often it is true, predicted, and both.
        self.counts = np.zeros((3, task.class_count), np.int64)

    def add(self, outcome: Outcome) -> None:
        true, predicted = outcome.expected > 0.5, self.task.decide(outcome.answers)
        self.samples += len(outcome.losses)
        self.loss += float(outcome.losses.sum(dtype=np.float64))
        self.right += count_by_sample(true == predicted)
        self.counts += np.stack([true, predicted, true & predicted]).sum((1, 2, 4))

    def score(self) -> Score:
        rows = [self.task.class_row(index, *counts) for index, counts in enumerate(self.counts.T.tolist())]
        return {
            "loss": self.loss / self.samples,
            "accuracy": self.right / self.samples,
            "f1": mean_f1(rows),
            "per_label": rows,
        }
