"""A detector's score: average precision over all thresholds, and recall and precision at the usual one."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from onert_cli.data.boxes import Boxes, Detections
from onert_cli.metrics import LEAST_SHOWN_SCORE
from onert_cli.results import ClassRow, Score
from onert_cli.tasks.base import ratio
from onert_cli.tasks.dense import mean_f1
from onert_cli.tasks.detection.average_precision import FALSE, TRUE, PrecisionTally, match, picture_regret
from onert_cli.tasks.detection.family import to_centres


def snapped(found: Detections, truth: Boxes) -> Detections:
    """For detectors that give no sizes: a detection whose centre lies in a box of its class becomes that box."""
    found = found.best_first()
    corners, is_free, middles = found.corners.copy(), ~truth.ignored, to_centres(truth.corners)[0]
    for place, (centre, size) in enumerate(zip(*to_centres(found.corners), strict=True)):
        # An object smaller than a cell need not cover that cell's centre.
        is_on = ((truth.corners[:, :2] <= centre) & (centre <= truth.corners[:, 2:])).all(1)
        is_on |= (np.abs(middles - centre) <= size / 2).all(1)
        near = np.flatnonzero(is_on & (truth.classes == found.classes[place]))
        if len(near):
            own = near[np.lexsort((np.square(middles[near] - centre).sum(1), ~is_free[near]))[0]]
            corners[place], is_free[own] = truth.corners[own], False
    return replace(found, corners=corners)


def regret(truth: Boxes, found: Detections) -> float:
    """What one picture's average precision lacks. As in mAP, a rare class counts as much as a common one."""
    classes = np.unique(truth.classes[~truth.ignored]).tolist()
    by_class = [picture_regret(truth[truth.classes == index], found[found.classes == index]) for index in classes]
    return fmean(by_class) if by_class else picture_regret(truth, found)


class BoxTally:
    def __init__(self, names: Sequence[str]) -> None:
        self._names, self._precisions = names, PrecisionTally(len(names))
        self._pictures, self._loss = 0, 0.0
        # For each class, the reported detections that are right, and those that are false.
        self._reported = np.zeros((2, len(names)), np.int64)

    def add(self, truth: Boxes, found: Detections, loss: float) -> None:
        self._pictures += 1
        self._loss += loss
        self._precisions.add(truth, found)
        reported, verdicts = match(truth, found[found.scores >= LEAST_SHOWN_SCORE])
        for counts, verdict in zip(self._reported, (TRUE, FALSE), strict=True):
            counts += np.bincount(reported.classes[verdicts[:, 0] == verdict], minlength=len(counts))

    def score(self) -> Score:
        result = self._precisions.result()
        columns = zip(self._names, result.objects.tolist(), *self._reported.tolist(), result.ap.tolist(), strict=True)
        rows: list[ClassRow] = [
            {
                "index": index,
                "name": name,
                "samples": objects,
                "recall": ratio(right, objects),
                "precision": ratio(right, right + false),
                "f1": ratio(2 * right, objects + right + false),
                "ap": None if math.isnan(ap) else ap,
            }
            for index, (name, objects, right, false, ap) in enumerate(columns)
        ]
        return {
            "loss": self._loss / self._pictures,
            "f1": mean_f1([row for row in rows if row["samples"]]) if result.objects.any() else None,
            "map": result.map,
            "map50": result.map50,
            "per_class": rows,
        }
