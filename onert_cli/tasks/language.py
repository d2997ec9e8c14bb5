"""The next token, at each position that has a label."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from onert_cli.compiler.passes import insert_vocabulary_loss
from onert_cli.data.labels import LabelForm, Labels
from onert_cli.data.language.sequences import NONE, NextTokens
from onert_cli.data.source import Source
from onert_cli.executor.executor import Rows
from onert_cli.ir import Array, TrainableGraph
from onert_cli.results import Score
from onert_cli.tasks.base import Objective, Outcome, Producers, Tally, Task
from onert_cli.tasks.outputs import Output

_CLEAR_FACTOR = 1.1
# Of the loss of a model that finds all tokens equally likely. Their frequencies alone give about this much.
_GUESSING_SHARE = 0.7
_LARGEST_EXPONENT = 700


@dataclass(frozen=True)
class Language(Task):
    """An outcome has a column for each position, and a sample's loss is the sum over its labels."""

    name = "language"
    untried_rate = 3e-3
    takes_names = takes_retain = takes_probes = tries_head_alone = False

    @classmethod
    def recognise(cls, output: Output, form: LabelForm, loss: str) -> bool:
        """It has no labels to go by: its loader knows it by the model and the data."""
        return False

    def read_labels(self, source: Source) -> Labels:
        return NextTokens(source, self.port.name)

    def check_labels(self, labels: Labels) -> list[str]:
        return []

    def attach(self, graph: TrainableGraph, producers: Producers, output: int, per_run: int) -> Objective:
        loss = insert_vocabulary_loss(graph, output)
        return _NextToken(self, loss.outputs[1], loss, per_run)

    def tally(self) -> Tally:
        return _ByToken()

    def regrets(self, outcome: Outcome, class_weights: Array | None) -> Array:
        return np.asarray(outcome.losses / np.count_nonzero(outcome.expected >= 0, axis=1))

    def is_clearly_better(self, one: Score, other: Score, samples: int, class_weights: Array | None = None) -> bool:
        return (other["loss"] or 0.0) > _CLEAR_FACTOR * (one["loss"] or 0.0)

    def beats_guessing(self, score: Score) -> bool:
        return (score["loss"] or 0.0) < _GUESSING_SHARE * math.log(self.output.layout.width)

    def doubt_start(self, score: Score) -> list[str]:
        if self.beats_guessing(score):
            return []
        return [
            f"The model's perplexity on this text is {score['perplexity']:,.0f}, with {self.output.layout.width:,} "
            "tokens to choose from. Unless it is untrained, check that the tokenizer is its own."
        ]

    def check_collapse(self, score: Score) -> list[str]:
        return []


@dataclass(frozen=True)
class _NextToken(Objective):
    per_run: int

    def feed(self, expected: Array, samples: int, weight: float | Array, class_weights: Array | None) -> Sequence[Rows]:
        labels, weights = expected.copy(), np.zeros(expected.shape, np.float32)
        labels[samples:], weights[:samples] = NONE, np.reshape(weight, (-1, 1))
        return [each.reshape(-1, self.per_run * expected.shape[1]) for each in (labels, weights)]

    def outcome(self, results: Mapping[int, Array], expected: Array) -> Outcome:
        losses, likeliest = (
            results[index].reshape(-1, expected.shape[1])[: len(expected)] for index in self.loss.outputs
        )
        return Outcome(likeliest.astype(np.int32), expected, losses.sum(1, np.float64))

    def imitation(self, values: Sequence[Array]) -> Array:
        raise NotImplementedError


class _ByToken(Tally):
    def __init__(self) -> None:
        self.tokens, self.loss = 0, 0.0

    def add(self, outcome: Outcome) -> None:
        self.tokens += int(np.count_nonzero(outcome.expected >= 0))
        self.loss += float(outcome.losses.sum())

    def score(self) -> Score:
        loss = self.loss / self.tokens
        return {"loss": loss, "perplexity": math.exp(min(loss, _LARGEST_EXPONENT)), "tokens": self.tokens}
