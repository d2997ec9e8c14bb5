"""The task that all families of detectors share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from onert_cli.backends.train.joint_loss import JointLoss
from onert_cli.compiler.passes import insert_joint_loss
from onert_cli.data.box_labels import BoxLabels
from onert_cli.data.boxes import CLASS, COLUMNS, DIFFICULT, FOLLOWING, NO_BOX, PLAIN, Boxes, Detections
from onert_cli.data.following import Following
from onert_cli.data.labels import LabelForm, Labels
from onert_cli.data.source import Source
from onert_cli.data.warping import Grid
from onert_cli.ir import Array, TrainableGraph
from onert_cli.results import Score
from onert_cli.tasks.base import Objective, Outcome, Producers, Tally, Task
from onert_cli.tasks.detection.detector import Detector
from onert_cli.tasks.detection.family import Family
from onert_cli.tasks.detection.scores import BoxTally, regret, snapped
from onert_cli.tasks.outputs import Output

# Of the starting model's detections on a retained picture: those to keep, and those that may go or stay.
_SURE, _UNSURE = 0.4, 0.15
_MOST_RETAINED = 100
_BETTER_THAN_GUESSING = 0.25


@dataclass(frozen=True, kw_only=True)
class Detection(Task):
    """Its output is the scores'. The problem's outputs are the family's answers, and then its predictions."""

    family: Family
    count: int
    # The training data's fullest picture.
    most_boxes: int = 0
    # What the input model calls its classes, if that is known.
    old_names: tuple[str, ...] = ()

    name = "detection"
    run_seconds = 140.0
    # The layers that place the boxes are no part of the head.
    tries_head_alone = False

    @classmethod
    def recognise(cls, output: Output, form: LabelForm, loss: str) -> bool:
        """Boxes come in files of their own, and never as the values of an output."""
        return False

    @property
    def detector(self) -> Detector:
        return self.family.detector

    @property
    def class_count(self) -> int:
        return self.count

    @property
    def ranks_by(self) -> str:
        """A map of centres is used at one threshold, so its ranking of scores matters little."""
        return "map" if self.family.gives_sizes else "f1"

    def read_labels(self, source: Source) -> Labels:
        return BoxLabels(source, self.port.name, self.count)

    def check_labels(self, labels: Labels) -> list[str]:
        assert isinstance(labels, BoxLabels)
        objects, most = labels.objects_by_picture(), self.family.most_found
        if not objects.any():
            return [f"{labels.source.name} has no object to be found, so every picture is background."]
        if most is None or objects.max() <= most:
            return []
        return [
            f"{np.count_nonzero(objects > most):,} of the {len(objects):,} pictures of {labels.source.name} have more "
            f"objects than the {most:,} that the model can return, up to {objects.max():,}. `fit --max-detections "
            f"{max(100, 2 * objects.max())}` raises that limit, if the application reads the outputs' length."
        ]

    def following(self, picture: Grid) -> Following:
        return FOLLOWING

    def usual_class_weights(self, labels: Labels, members: Array, keeps_answers: bool) -> Array:
        """Where old classes are to be kept, those without a box are taken to be unlabelled, rather than absent."""
        counts = labels.class_counts(members)
        weights = self.family.usual_weights(np.maximum(counts, 1) / len(members)).astype(np.float32)
        old = self.detector.class_count
        weights[:old] *= (counts[:old] > 0) | (not keeps_answers)
        return weights

    def attach(self, graph: TrainableGraph, producers: Producers, output: int, per_run: int) -> Objective:
        family, place = self.family, len(self.family.answers)
        answers, predictions = graph.outputs[:place], graph.outputs[place:]
        graph.outputs = list(answers)
        # The graph's own count, which is less than the task's in a model from before --add-classes.
        count = family.count_classes(graph.operands[output].size)
        # A validation picture with even more boxes than this has them all in its score, but not in its loss.
        room = max(2 * self.most_boxes, _MOST_RETAINED)
        loss = insert_joint_loss(graph, predictions, partial(_picture_loss, family), (room, COLUMNS), count)
        return _BoxObjective(self, output, loss, answers, room, count)

    def tally(self) -> Tally:
        return _Scores(self)

    def regrets(self, outcome: Outcome, class_weights: Array | None) -> Array:
        assert isinstance(outcome, _BoxOutcome)
        return np.array([regret(truth, found) for truth, found in outcome.pictures])

    def beats_guessing(self, score: Score) -> bool:
        return (score["map50"] or 0.0) > _BETTER_THAN_GUESSING

    def check_validation(self, score: Score) -> list[str]:
        if score["map"] is not None:
            return []
        return [
            "The validation data has no object to be found, so a blind model would score best. Add some, or train "
            "without it and score it with `evaluate`."
        ]

    def check_collapse(self, score: Score) -> list[str]:
        if score["map50"] == 0:
            return ["The model finds none of the objects."]
        rows = () if self.family.gives_sizes else score["per_class"]
        return [f"The model finds no '{row['name']}' at all." for row in rows if row["recall"] == 0]

    def kept_answers(self, score: Score) -> float | None:
        return score["map50"]


def _picture_loss(
    family: Family, predictions: Sequence[Array], rows: Array, weights: Array
) -> tuple[float, Sequence[Array]]:
    boxes = Boxes.from_rows(rows)
    boxes = replace(boxes, flags=np.where(boxes.classes < len(weights), boxes.flags, DIFFICULT))
    with np.errstate(all="ignore"):
        return family.loss(predictions, family.aim(predictions, boxes), weights)


@dataclass(frozen=True)
class _BoxOutcome(Outcome):
    family: Family
    # One array for each of the family's answers.
    tensors: Sequence[Array]

    @cached_property
    def pictures(self) -> list[tuple[Boxes, Detections]]:
        """Only scores ask for these, so a training step never pays for the suppression."""
        pairs = zip(map(Boxes.from_rows, self.expected), detect_all(self.family, self.tensors), strict=True)
        return [(truth, found if self.family.gives_sizes else snapped(found, truth)) for truth, found in pairs]


def detect_all(family: Family, answers: Sequence[Array]) -> list[Detections]:
    with np.errstate(all="ignore"):
        found = [family.detect(own) for own in zip(*answers, strict=True)]
    return [each[np.asarray(np.isfinite(each.corners).all(1))] for each in found]


@dataclass(frozen=True)
class _BoxObjective(Objective):
    task: Detection
    answers: Sequence[int]
    room: int
    count: int

    @property
    def predictions(self) -> Sequence[int]:
        loss: JointLoss = self.loss.layer
        return [self.loss.inputs[at] for at in loss.shapes][: len(self.task.detector.logits)]

    @property
    def imitated(self) -> Sequence[int]:
        return self.answers

    def feed(
        self, expected: Array, samples: int, weight: float | Array, class_weights: Array | None
    ) -> Sequence[Array]:
        rows = np.zeros((len(expected), self.room, COLUMNS), np.float32)
        rows[..., CLASS] = NO_BOX
        rows[:, : expected.shape[1]] = expected[:, : self.room]
        weights = np.ones((len(expected), 1 + self.count), np.float32)
        weights[:, 0] = weight
        if class_weights is not None:
            weights[:, 1:] = class_weights[: self.count]
        return rows, weights

    def outcome(self, results: Mapping[int, Array], expected: Array) -> Outcome:
        tensors, losses = [results[index] for index in self.answers], results[self.loss.outputs[0]].reshape(-1)
        return _BoxOutcome(tensors[0], expected, losses, self.task.family, tensors)

    def imitation(self, values: Sequence[Array]) -> Array:
        rows = []
        for found in detect_all(self.task.family, values):
            found = replace(found, corners=found.corners.clip(0, 1)).best_first()
            is_a_box = (found.corners[:, 2:] > found.corners[:, :2]).all(1)
            found = found[is_a_box & (found.scores >= _UNSURE)][:_MOST_RETAINED]
            flags = np.where(found.scores >= _SURE, PLAIN, DIFFICULT)
            rows.append(Boxes(found.corners, found.classes, flags).rows(_MOST_RETAINED))
        return np.array(rows)


class _Scores(Tally):
    def __init__(self, task: Detection) -> None:
        self._tally = BoxTally([task.class_name(index) for index in range(task.count)])

    def add(self, outcome: Outcome) -> None:
        assert isinstance(outcome, _BoxOutcome)
        for (truth, found), loss in zip(outcome.pictures, outcome.losses.tolist(), strict=True):
            self._tally.add(truth, found, loss)

    def score(self) -> Score:
        return self._tally.score()
