"""What every task provides. Nothing outside this package asks which kind of task it has."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np

from onert_cli.data.classes import ClassNames
from onert_cli.data.following import UNKNOWN_PLACES, Following
from onert_cli.data.labels import LabelForm, Labels
from onert_cli.data.naming import Port
from onert_cli.data.source import Source
from onert_cli.data.warping import Grid
from onert_cli.events import Events
from onert_cli.executor.executor import Rows
from onert_cli.ir import Array, Clamp, TrainableGraph, TrainableOperation
from onert_cli.ir.trainable import LossOperation
from onert_cli.metrics import figures
from onert_cli.results import ClassRow, Score
from onert_cli.tasks.outputs import Output

Producers = Mapping[int, TrainableOperation]

_LEAST_DIFFERENCE = 0.02


@dataclass(frozen=True)
class Outcome:
    """One task's answers to a batch, with a row for each sample."""

    answers: Array
    expected: Array
    losses: Array


class Reading(NamedTuple):
    """One sample's answer, as people read it."""

    text: str
    confidence: float | None = None


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


class Tally(ABC):
    """Sums over outcomes, so that none has to be kept."""

    @abstractmethod
    def add(self, outcome: Outcome) -> None: ...

    @abstractmethod
    def score(self) -> Score: ...


@dataclass(frozen=True)
class Objective(ABC):
    """A task's loss, in its place in one graph."""

    task: "Task"
    # The tensor that gives the answers.
    output: int
    loss: LossOperation

    @property
    def label_inputs(self) -> Sequence[int]:
        return [self.loss.inputs[position] for position in self.loss.LABEL_POSITIONS]

    @property
    def predictions(self) -> Sequence[int]:
        """Of the tensors that the loss reads, those whose last layers are heads."""
        return [self.loss.inputs[0]]

    @property
    def imitated(self) -> Sequence[int]:
        """The tensors that `imitation` takes."""
        return [self.loss.inputs[0]]

    @abstractmethod
    def feed(self, expected: Array, samples: int, weight: float | Array, class_weights: Array | None) -> Sequence[Rows]:
        """The values of `label_inputs`. Rows of `expected` past `samples` only fill a run, and must not count.

        `weight` is one for all the samples, or one for each.
        """

    @abstractmethod
    def outcome(self, results: Mapping[int, Array], expected: Array) -> Outcome: ...

    @abstractmethod
    def imitation(self, values: Sequence[Array]) -> Array:
        """Labels that ask for the answers which this graph gave, from the values of the `imitated` tensors."""


@dataclass(frozen=True)
class Task(ABC):
    output: Output
    loss: str
    classes: ClassNames = field(default_factory=ClassNames)

    name: ClassVar[str]
    # Whether an answer is either right or wrong.
    has_accuracy: ClassVar[bool] = False
    # Whether --ignore-label applies.
    ignores_labels: ClassVar[bool] = False
    # The nominal seconds that a run of our choosing may take, if the usual bound is too tight for it.
    run_seconds: ClassVar[float] = 0.0
    # The steps that a run of our choosing needs at least, if the usual first guess is too short for it.
    first_steps: ClassVar[int] = 0
    # The rate for so many steps when no trial can choose one, if staying near the start would be of no use.
    untried_rate: ClassVar[float | None] = None
    # Whether a new head is worth trying with all the other layers frozen.
    tries_head_alone: ClassVar[bool] = True
    # Whether its classes are named by label files, and so are written to them.
    takes_names: ClassVar[bool] = True
    takes_retain: ClassVar[bool] = True
    # Whether it is affordable and possible to look inside its network, or to train on trial, before the run itself.
    takes_probes: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def recognise(cls, output: Output, form: LabelForm, loss: str) -> bool:
        """Whether labels of this form, for this output and under this loss, ask for this task."""

    @property
    def port(self) -> Port:
        return self.output.port

    @property
    def class_count(self) -> int:
        """Of the classes that can have names."""
        return 0

    @property
    def weighs_classes(self) -> bool:
        """Whether each label is exactly one class, so that class weights have a meaning."""
        return False

    @property
    def ranks_by(self) -> str | None:
        """The metric, from 0 to 1, that says which of two models is better. With None, or on a tie, the loss does."""
        return None

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.classes.names

    @property
    def has_names(self) -> bool:
        return any(name != str(index) for index, name in enumerate(self.class_names))

    def class_name(self, index: int) -> str:
        return self.class_names[index] if index < len(self.class_names) else str(index)

    @abstractmethod
    def read_labels(self, source: Source) -> Labels: ...

    @abstractmethod
    def check_labels(self, labels: Labels) -> list[str]:
        """Refuse values that the loss cannot take. Returns warnings."""

    def following(self, picture: Grid) -> Following:
        """How the labels change when this picture is augmented."""
        return UNKNOWN_PLACES

    def usual_class_weights(self, labels: Labels, members: Array, keeps_answers: bool) -> Array | None:
        """For training on these samples without --class-weights. `keeps_answers` if old classes are to survive it."""
        return None

    @abstractmethod
    def attach(self, graph: TrainableGraph, producers: Producers, output: int, per_run: int) -> Objective:
        """Adds the loss to the graph. Its `producers` take a pass to find, so all its tasks share them."""

    @abstractmethod
    def tally(self) -> Tally: ...

    def gather(self, outcomes: Iterable[Outcome]) -> Iterator[Outcome] | None:
        """From the outcomes of a clip's windows to the clip's own. None if that is their mean."""
        return None

    def weigh_evidence(self, score: Score, events: Events) -> None:  # noqa: B027
        """Says so if the samples cannot show what its user needs to know."""

    def class_row(self, index: int, true: int, predicted: int, both: int) -> ClassRow:
        return {
            "index": index,
            "name": self.class_name(index),
            "samples": true,
            "recall": ratio(both, true),
            "precision": ratio(both, predicted),
            "f1": ratio(2 * both, true + predicted),
        }

    def count_right(self, outcome: Outcome) -> float:
        """How many of the samples are right, for a task that `has_accuracy`."""
        raise NotImplementedError

    def quality(self, score: Score, class_weights: Array | None = None) -> float | None:
        """The metric that it `ranks_by`, with the classes weighed as they are in training."""
        return figures(score).get(self.ranks_by or "")

    def regrets(self, outcome: Outcome, class_weights: Array | None) -> Array:
        """For each sample, how badly it is answered. Their mean ranks models as the metric does, with less noise."""
        return outcome.losses.astype(np.float64)

    def errors(self, outcome: Outcome) -> Array:
        """For each sample, how wrong its answer is: 0 if it is right."""
        return self.regrets(outcome, None)

    def read_answers(self, answers: Array) -> list[Reading] | None:
        """None if they are too large to put in words."""
        return None

    def read_expected(self, expected: Array) -> list[str] | None:
        return None

    @property
    def smooths(self) -> bool:
        """Whether label smoothing applies."""
        return False

    def smoothed(self, expected: Array, share: float) -> Array:
        """With this `share` of each label's weight spread over all the classes."""
        return expected

    def is_clearly_better(self, one: Score, other: Score, samples: int, class_weights: Array | None = None) -> bool:
        """By more than the luck of which samples were scored."""
        high, low = (self.quality(score, class_weights) or 0.0 for score in (one, other))
        middle = (high + low) / 2
        return high - low > max(_LEAST_DIFFERENCE, 2 * math.sqrt(middle * (1 - middle) / samples))

    @abstractmethod
    def beats_guessing(self, score: Score) -> bool:
        """Whether the model plainly does better than one that ignores its input."""

    def doubt_start(self, score: Score) -> list[str]:
        """For a task without probes: a sentence if this score suggests that the data is wrongly prepared."""
        return []

    def is_at_chance(self, score: Score, samples: int) -> bool:
        """Whether its accuracy could be that of a model which ignores its input."""
        return False

    @abstractmethod
    def check_collapse(self, score: Score) -> list[str]:
        """A sentence if the model gives one answer to samples whose labels differ."""

    def is_useless(self, score: Score) -> bool:
        """Whether no application could use such a model, however much better than its start it is."""
        return False

    def check_validation(self, score: Score) -> list[str]:
        """A sentence if the data that gave this score would rank a useless model first."""
        return []

    def kept_answers(self, score: Score) -> float | None:
        """The share of the old answers that it still gives, from a score against those."""
        return score.get("accuracy")

    def check_reach(self, labels: Labels, reach: Clamp) -> list[str]:
        """A sentence if labels lie outside the values that the output can take."""
        return []
