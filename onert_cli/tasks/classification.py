"""One class for each sample or position: the largest of several outputs, or one output that says yes or no."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from onert_cli.compiler.endings import LOGISTIC, SOFTMAX
from onert_cli.data.following import Following, map_over, of_classes
from onert_cli.data.labels import LabelForm, Labels
from onert_cli.data.warping import Grid
from onert_cli.ir import Array
from onert_cli.results import Score
from onert_cli.tasks.base import Outcome, Reading, Tally, ratio
from onert_cli.tasks.dense import BINARY, CATEGORICAL, DenseTask, count_by_sample, mean_f1
from onert_cli.tasks.outputs import Output

_SOFTNESS, _DOUBT_WEIGHT = 0.5, 0.25
# A quantized softmax gives exact zeros.
_LEAST_PROBABILITY = 1e-3


@dataclass(frozen=True)
class Classification(DenseTask):
    name = "classification"
    has_accuracy = True

    @classmethod
    def recognise(cls, output: Output, form: LabelForm, loss: str) -> bool:
        says_yes_or_no = loss == BINARY or output.activation == LOGISTIC
        if output.layout.width == 1:
            are_names = form.are_indices and not form.are_bits
            return are_names or ((form.are_indices or form.are_bits) and says_yes_or_no)
        is_one_hot = form.sum_to_one and form.are_bits and not says_yes_or_no
        return (
            form.are_indices or loss == CATEGORICAL or is_one_hot or (form.sum_to_one and output.activation == SOFTMAX)
        )

    @property
    def class_count(self) -> int:
        return max(2, self.output.layout.width)

    @property
    def weighs_classes(self) -> bool:
        return True

    def following(self, picture: Grid) -> Following:
        return of_classes(self.output.layout, map_over(picture, self.output.layout))

    def decide(self, outcome: Outcome) -> tuple[Array, Array]:
        """The true and the predicted class at each position."""
        return Labels.classes_of(outcome.expected), self.answer(outcome.answers)

    def answer(self, answers: Array) -> Array:
        answers = self.with_all_classes(answers)
        return np.asarray(answers.argmax(2) if answers.shape[2] > 1 else self.says_yes(answers)[:, :, 0], np.intp)

    def count_right(self, outcome: Outcome) -> float:
        return count_by_sample(np.equal(*self.decide(outcome)))

    def errors(self, outcome: Outcome) -> Array:
        return np.asarray(np.not_equal(*self.decide(outcome)).mean((1, 2)))

    def read_answers(self, answers: Array) -> list[Reading] | None:
        if not self.has_one_position:
            return None
        classes, chances = self.answer(answers)[:, 0, 0], self.probabilities(answers)[:, 0, :, 0]
        chances = np.hstack([1 - chances, chances]) if chances.shape[1] == 1 else chances
        return [Reading(self.class_name(best), float(row[best])) for best, row in zip(classes, chances, strict=True)]

    def read_expected(self, expected: Array) -> list[str] | None:
        return [*map(self.class_name, Labels.classes_of(expected)[:, 0, 0])] if self.has_one_position else None

    def tally(self) -> Tally:
        return Confusion(self)

    @property
    def ranks_by(self) -> str:
        """Most pixels of a mask are background, which accuracy would reward."""
        return "accuracy" if self.has_one_position else "f1"

    def quality(self, score: Score, class_weights: Array | None = None) -> float | None:
        if class_weights is None or self.ranks_by != "accuracy":
            return super().quality(score)
        cells = [
            (float(class_weights[true]) * count, true == predicted) for true, predicted, count in score["confusion"]
        ]
        return ratio(sum(weight for weight, is_right in cells if is_right), sum(weight for weight, _ in cells))

    def regrets(self, outcome: Outcome, class_weights: Array | None) -> Array:
        """A soft count of mistakes. The loss alone would prefer a timid model to one that is more often right."""
        true = Labels.classes_of(outcome.expected)
        weights = 1.0 if class_weights is None else class_weights[true].mean((1, 2))
        if self.ranks_by != "accuracy" or self.loss not in (BINARY, CATEGORICAL):
            return np.asarray(super().regrets(outcome, None) * weights)
        scores, true = self._logits(outcome.answers[:, 0, :, 0]), true[:, 0, 0]
        is_true = np.arange(self.class_count) == true[:, None]
        margins = scores[is_true] - np.where(is_true, -np.inf, scores).max(1)
        # Against the usual margin, so that being sure of everything earns nothing.
        mistakes = 0.5 - 0.5 * np.tanh(margins / (_SOFTNESS * np.median(np.abs(margins)) + 1e-9))
        return np.asarray((mistakes + _DOUBT_WEIGHT * np.expm1(-outcome.losses) ** 2) * weights)

    def _logits(self, answers: Array) -> Array:
        """[samples, classes], up to a constant for each sample."""
        are_probabilities = self.output.activation is not None and answers.min() >= 0
        if answers.shape[1] == 1:
            answers = np.hstack([1 - answers if are_probabilities else np.zeros_like(answers), answers])
        return np.log(answers + _LEAST_PROBABILITY) if are_probabilities else np.maximum(answers, -1e30)

    def _chance(self, score: Score) -> float:
        """What a model that ignores its input scores: guessing evenly, or in its own fixed proportions."""
        total = sum(count for _, _, count in score["confusion"])
        shares = {row["index"]: row["samples"] / total for row in score["per_class"]}
        return max(1 / self.class_count, sum(shares[answer] * count / total for _, answer, count in score["confusion"]))

    def beats_guessing(self, score: Score) -> bool:
        chance = self._chance(score)
        return score["accuracy"] > chance + (1 - chance) / 4

    def is_at_chance(self, score: Score, samples: int) -> bool:
        has_one_class = len({true for true, _, _ in score["confusion"]}) == 1
        chance = 1 / self.class_count if has_one_class else self._chance(score)
        return score["accuracy"] <= chance + min(0.1 * (1 - chance), 3 * math.sqrt(chance * (1 - chance) / samples))

    def check_collapse(self, score: Score) -> list[str]:
        true, answers = ({cell[side] for cell in score["confusion"]} for side in (0, 1))
        if len(answers) > 1 or len(true) == 1:
            return []
        return [
            f"'{self.port.name}' has collapsed to one answer: it gives '{self.class_name(min(answers))}' every time."
        ]


class Confusion(Tally):
    def __init__(self, task: Classification) -> None:
        self.task = task
        self.samples = 0
        # Samples of classes that the model has no output for, and so no loss on.
        self.unknown = 0.0
        self.loss = self.right = 0.0
        # By (true class, predicted class): sparse, since there may be thousands of classes.
        self.counts: Counter[tuple[int, int]] = Counter()

    def add(self, outcome: Outcome) -> None:
        task, width = self.task, outcome.answers.shape[2]
        if task.loss == CATEGORICAL:
            self.unknown += float(outcome.expected[:, :, width:].sum(2).mean((1, 2), np.float64).sum())
        self.samples += len(outcome.losses)
        self.loss += float(outcome.losses.sum(dtype=np.float64))
        true, predicted = task.decide(outcome)
        self.right += count_by_sample(true == predicted)
        self.count_pairs(true, predicted)

    def count_pairs(self, true: Array, predicted: Array) -> None:
        pairs, counts = np.unique(true * self.task.class_count + predicted, return_counts=True)
        for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
            self.counts[divmod(pair, self.task.class_count)] += count

    def score(self) -> Score:
        totals: dict[int, list[int]] = {index: [0, 0, 0] for pair in self.counts for index in pair}
        for (true, predicted), count in self.counts.items():
            totals[true][0] += count
            totals[predicted][1] += count
            totals[true][2] += count * (true == predicted)
        rows = [self.task.class_row(index, *counts) for index, counts in sorted(totals.items())]
        return {
            "loss": ratio(self.loss, self.samples - self.unknown),
            "accuracy": self.right / self.samples,
            "f1": mean_f1(rows),
            "per_class": rows,
            "confusion": [[*pair, count] for pair, count in sorted(self.counts.items())],
        }
