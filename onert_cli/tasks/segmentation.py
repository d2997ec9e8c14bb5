"""A class for each pixel of a picture, some of which may not count."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from onert_cli.compiler.endings import SOFTMAX
from onert_cli.data.following import Following, map_over, of_classes
from onert_cli.data.inputs import looks_channels_first
from onert_cli.data.labels import LabelForm, Labels
from onert_cli.data.mask_labels import NO_CLASS, USUAL_IGNORED, MaskLabels, spread_out
from onert_cli.data.shapes import squeeze
from onert_cli.data.source import Source
from onert_cli.data.warping import Grid
from onert_cli.executor.executor import Rows
from onert_cli.ir import Array, Shape, TrainableGraph
from onert_cli.results import ClassRow, Score
from onert_cli.tasks.base import Objective, Outcome, Producers, Tally, ratio
from onert_cli.tasks.classification import Classification, Confusion
from onert_cli.tasks.dense import DenseObjective
from onert_cli.tasks.outputs import Output

# A class with less than this share of the pixels is weighed up, by the root of how much less and within a bound.
_RARE_SHARE, _MOST_WEIGHT = 0.05, 20.0
_LEAST_MEANINGFUL_IOU = 0.25
_MOST_COLOURS = 4


def suggests_masks(output: Output, picture: Shape) -> bool:
    """With no labels to go by. A few plain values for each pixel of the picture more likely make another picture."""
    shape = output.operand.shape
    if len(shape) != 4 or len(picture) != 4:
        return False
    sides = picture[2:] if looks_channels_first(picture[1:]) else picture[1:3]
    classes = shape[3] if shape[1:3] == sides else shape[1] if shape[2:] == sides else 0
    return min(sides) > 1 and classes > (1 if output.activation == SOFTMAX else _MOST_COLOURS)


@dataclass(frozen=True)
class Segmentation(Classification):
    name = "segmentation"
    ignores_labels = True
    run_seconds = 120.0
    tries_head_alone = False

    @classmethod
    def recognise(cls, output: Output, form: LabelForm, loss: str) -> bool:
        return form.are_indices and len(squeeze(output.layout.positions)) == 2

    @property
    def ranks_by(self) -> str:
        return "miou"

    def read_labels(self, source: Source) -> Labels:
        usual = USUAL_IGNORED if self.class_count <= USUAL_IGNORED else None
        ignored = usual if self.output.ignored is None else self.output.ignored
        labels = MaskLabels(source, self.port.name, self.output.layout, self.class_names, ignored)
        # The old answers of --retain are soft.
        return labels if labels.are_indices else super().read_labels(source)

    def following(self, picture: Grid) -> Following:
        grid = map_over(picture, self.output.layout)
        return of_classes(self.output.layout, grid and Grid(1, grid.height, grid.width, 1))

    def usual_class_weights(self, labels: Labels, members: Array, keeps_answers: bool) -> Array | None:
        """Left to plain cross-entropy, a rare class costs less when it is never answered."""
        counts = labels.class_counts(members)
        weights = np.sqrt(_RARE_SHARE * counts.sum() / np.maximum(counts, 1)).clip(1, _MOST_WEIGHT)
        return np.where(counts > 0, weights, 1).astype(np.float32)

    def smoothed(self, expected: Array, share: float) -> Array:
        return super().smoothed(spread_out(expected, self.output.layout.width), share)

    def attach(self, graph: TrainableGraph, producers: Producers, output: int, per_run: int) -> Objective:
        loss = super().attach(graph, producers, output, per_run).loss
        loss.layer = replace(loss.layer, has_gaps=True)
        return _MaskObjective(self, output, loss)

    def decide(self, outcome: Outcome) -> tuple[Array, Array]:
        return MaskLabels.classes_of(outcome.expected), self.answer(outcome.answers)

    def count_right(self, outcome: Outcome) -> float:
        """A sample counts by the share of its pixels that are right, among those that count."""
        true, predicted = self.decide(outcome)
        return float(((true == predicted).sum((1, 2)) / np.maximum((true != NO_CLASS).sum((1, 2)), 1)).sum())

    def tally(self) -> Tally:
        return _Overlaps(self)

    def class_row(self, index: int, true: int, predicted: int, both: int) -> ClassRow:
        return {**super().class_row(index, true, predicted, both), "iou": ratio(both, true + predicted - both)}

    def regrets(self, outcome: Outcome, class_weights: Array | None) -> Array:
        """One less each picture's own mean IoU."""
        found = []
        for true, predicted in zip(*self.decide(outcome), strict=True):
            counted = true != NO_CLASS
            own, answered, both = (
                np.bincount(each, minlength=self.class_count)
                for each in (true[counted], predicted[counted], true[true == predicted])
            )
            union = own + answered - both
            found.append(1 - fmean([*(both[union > 0] / union[union > 0])] or [1.0]))
        return np.array(found)

    def errors(self, outcome: Outcome) -> Array:
        return self.regrets(outcome, None)

    def beats_guessing(self, score: Score) -> bool:
        """Background alone is right on most pixels, so the other classes decide."""
        _, *others = sorted(score["per_class"], key=lambda row: -row["samples"])
        overlaps = [row["iou"] or 0.0 for row in others if row["samples"]]
        return fmean(overlaps) > _LEAST_MEANINGFUL_IOU if overlaps else super().beats_guessing(score)

    def check_validation(self, score: Score) -> list[str]:
        if score["confusion"]:
            return []
        return ["Every pixel of the validation masks is ignored or void. Raise --val-split, or give --val-data."]

    def check_collapse(self, score: Score) -> list[str]:
        lost = [f"'{row['name']}'" for row in score["per_class"] if row["samples"] and row["precision"] is None]
        vanished = f"'{self.port.name}' never answers {', '.join(lost[:5])}, which the masks have."
        return super().check_collapse(score) or [vanished] * bool(lost)


@dataclass(frozen=True)
class _SpreadRows:
    """A value for each class, made only for the micro-batch that a thread asks for."""

    # [runs, samples in a run, outer, 1 or width, inner]
    taken: Array
    width: int
    # The graph's own, which is less in a model from before --add-classes.
    graph_width: int

    def __getitem__(self, rows: slice) -> Array:
        taken = self.taken[rows]
        return spread_out(taken.reshape(-1, *taken.shape[2:]), self.width)[:, :, : self.graph_width].reshape(
            len(taken), -1
        )


class _MaskObjective(DenseObjective):
    def feed(self, expected: Array, samples: int, weight: float | Array, class_weights: Array | None) -> Sequence[Rows]:
        per_run, _, width, _ = self.layout
        weights = np.zeros_like(expected[:, :, 0])
        weights[:samples] = np.reshape(weight, (-1, 1, 1))
        if class_weights is not None:
            weights *= class_weights[MaskLabels.classes_of(expected)]
        by_run = expected.reshape(-1, per_run, *expected.shape[1:])
        return [_SpreadRows(by_run, self.task.output.layout.width, width), weights.reshape(len(by_run), -1)]


class _Overlaps(Confusion):
    """Accuracy and IoU are over all the pixels that count, and the loss over the pictures."""

    def add(self, outcome: Outcome) -> None:
        true, predicted = self.task.decide(outcome)
        counted = true != NO_CLASS
        pixels = counted.sum((1, 2))
        unknown = (true >= max(2, outcome.answers.shape[2])).sum((1, 2))
        self.unknown += float(np.where(pixels, unknown / np.maximum(pixels, 1), 1).sum())
        self.samples += len(outcome.losses)
        self.loss += float(outcome.losses.sum(dtype=np.float64))
        self.count_pairs(true[counted], predicted[counted])

    def score(self) -> Score:
        score = super().score()
        right = sum(count for (true, predicted), count in self.counts.items() if true == predicted)
        score["accuracy"] = right / max(1, self.counts.total())
        score["miou"] = fmean([row["iou"] or 0.0 for row in score["per_class"]] or [0.0])
        return score
