"""A number for each element of the output."""

import math
from dataclasses import dataclass

import numpy as np

from onert_cli.data.following import Following, of_amounts, values_over
from onert_cli.data.labels import LabelForm, Labels
from onert_cli.data.shapes import scan
from onert_cli.data.warping import Grid
from onert_cli.ir import Array, Clamp
from onert_cli.results import Score
from onert_cli.tasks.base import Outcome, Reading, Tally
from onert_cli.tasks.dense import DenseTask
from onert_cli.tasks.outputs import Output

_CLEAR_FACTOR, _NEGLIGIBLE = 1.1, 0.01
_MOST_READ_VALUES = 8


@dataclass(frozen=True)
class Regression(DenseTask):
    name = "regression"

    @classmethod
    def recognise(cls, output: Output, form: LabelForm, loss: str) -> bool:
        return True

    def following(self, picture: Grid) -> Following:
        return of_amounts(picture, values_over(picture, self.output.layout))

    def errors(self, outcome: Outcome) -> Array:
        return np.asarray(np.abs(outcome.answers - outcome.expected).mean((1, 2, 3)))

    def read_answers(self, answers: Array) -> list[Reading] | None:
        texts = self.read_expected(answers)
        return None if texts is None else [*map(Reading, texts)]

    def read_expected(self, expected: Array) -> list[str] | None:
        if expected[0].size > _MOST_READ_VALUES:
            return None
        return [", ".join(f"{value:.5g}" for value in row.ravel().tolist()) for row in expected]

    def tally(self) -> Tally:
        return _Errors()

    def is_clearly_better(self, one: Score, other: Score, samples: int, class_weights: Array | None = None) -> bool:
        """Labels that the model already gave exactly must not make a fault of a rounding error."""
        low, high = one["loss"] or 0.0, other["loss"] or 0.0
        return high > _CLEAR_FACTOR * low and other["mae"] > one["mae"] + _NEGLIGIBLE * one["label_std"]

    def beats_guessing(self, score: Score) -> bool:
        return score["mae"] < score["label_std"] / 2

    def check_collapse(self, score: Score) -> list[str]:
        if score["answer_std"] >= _NEGLIGIBLE * score["label_std"]:
            return []
        return [
            f"'{self.port.name}' has collapsed to a constant: it varies by {score['answer_std']:.2g} between samples "
            f"whose labels vary by {score['label_std']:.2g}."
        ]

    def check_reach(self, labels: Labels, reach: Clamp) -> list[str]:
        if labels.are_indices or (math.isinf(reach.low) and math.isinf(reach.high)):
            return []
        outside = total = 0
        for _, values in scan(labels.source):
            outside += int(((values < reach.low - reach.step) | (values > reach.high + reach.step)).sum())
            total += values.size
        if outside < _NEGLIGIBLE * total:
            return []
        return [
            f"{outside / total:.0%} of the values in {labels.source.name} lie outside {reach.low:.4g} to "
            f"{reach.high:.4g}, the range of '{self.port.name}'. The output cannot reach them."
        ]


class _Errors(Tally):
    def __init__(self) -> None:
        self.samples = 0
        self.loss = self.absolute_error = 0.0
        self.answers, self.labels = _Spread(), _Spread()

    def add(self, outcome: Outcome) -> None:
        self.samples += len(outcome.losses)
        self.loss += float(outcome.losses.sum(dtype=np.float64))
        self.absolute_error += float(np.abs(outcome.answers - outcome.expected).mean((1, 2, 3), np.float64).sum())
        self.answers.add(outcome.answers)
        self.labels.add(outcome.expected)

    def score(self) -> Score:
        return {
            "loss": self.loss / self.samples,
            "mae": self.absolute_error / self.samples,
            "answer_std": self.answers.deviation(self.samples),
            "label_std": self.labels.deviation(self.samples),
        }


class _Spread:
    """How much each element varies between samples, as a root mean square over the elements."""

    def __init__(self) -> None:
        # Sums are of differences from the first sample, so that a constant gives exactly 0.
        self.first: Array | None = None
        self.sums: Array | float = 0.0
        self.squares = 0.0

    def add(self, rows: Array) -> None:
        self.first = rows[0].astype(np.float64) if self.first is None else self.first
        with np.errstate(all="ignore"):
            differences = rows - self.first
            self.sums = self.sums + differences.sum(0)
            self.squares += float(np.square(differences).mean()) * len(rows)

    def deviation(self, samples: int) -> float:
        with np.errstate(all="ignore"):
            return math.sqrt(max(0.0, self.squares / samples - float(np.mean(np.square(self.sums / samples)))))
