"""Mean average precision as COCO defines it: 10 overlap thresholds, 101 levels of recall, objects of every size."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onert_cli.data.boxes import CROWD, Boxes, Detections, overlaps
from onert_cli.ir import Array

# What a detection is, at one threshold. One that finds a crowd or a difficult box is excused.
FALSE, TRUE, EXCUSED = 0, 1, 2

# Less a margin, so that an overlap of exactly a threshold in pixels still meets it in float32 shares of a side.
_THRESHOLDS = np.linspace(0.5, 0.95, 10) - 1e-5
_RECALLS = np.linspace(0, 1, 101)
_MOST_PER_CLASS = 100
_RECORD = np.dtype([("class", "i4"), ("score", "f8"), ("rank", "i8"), ("verdicts", "u1", len(_THRESHOLDS))])


class Matches(NamedTuple):
    # Those that count, best first.
    found: Detections
    # [detections, thresholds], from an overlap of 0.5 up.
    verdicts: Array


@dataclass(frozen=True)
class Precisions:
    """By class. One with no objects has NaN, and no part in the means."""

    ap: Array
    ap50: Array
    objects: Array

    @property
    def map(self) -> float | None:
        return float(np.nanmean(self.ap)) if self.objects.any() else None

    @property
    def map50(self) -> float | None:
        return float(np.nanmean(self.ap50)) if self.objects.any() else None


class PrecisionTally:
    """Keeps 30 bytes for each detection, and no boxes."""

    def __init__(self, class_count: int) -> None:
        self._objects = np.zeros(class_count, np.int64)
        self._records = [np.empty(0, _RECORD)]

    def add(self, truth: Boxes, found: Detections) -> None:
        """One picture. Equal scores, which quantized models often give, go by its rank and then as they came."""
        found, verdicts = match(truth, found)
        records = np.empty(len(found), _RECORD)
        records["class"], records["score"], records["verdicts"] = found.classes, found.scores, verdicts
        records["rank"] = truth.rank
        self._records.append(records)
        self._objects += np.bincount(truth.classes[~truth.ignored], minlength=len(self._objects))

    def result(self) -> Precisions:
        records = np.concatenate(self._records)
        records = records[np.lexsort((records["rank"], -records["score"], records["class"]))]
        starts = np.searchsorted(records["class"], np.arange(len(self._objects) + 1))
        table = np.full((len(self._objects), len(_THRESHOLDS)), np.nan)
        for index in np.flatnonzero(self._objects):
            table[index] = _average_precisions(
                records["verdicts"][starts[index] : starts[index + 1]], self._objects[index]
            )
        return Precisions(table.mean(1), table[:, 0], self._objects.copy())


def match(truth: Boxes, found: Detections) -> Matches:
    """Best first, each detection takes the free box of its class that it overlaps most."""
    # Cut to the picture, as `predict` writes them.
    found = _counted(found if truth.frame is None else found.within(truth.frame))
    is_crowd = truth.flags == CROWD
    shared = overlaps(found.corners.astype(np.float64), truth.corners.astype(np.float64), is_crowd)
    shared[found.classes[:, None] != truth.classes] = 0
    verdicts = np.full((len(found), len(_THRESHOLDS)), FALSE, np.uint8)
    is_free = np.ones((len(_THRESHOLDS), len(truth)), bool)
    is_near, is_plain = shared >= _THRESHOLDS[0], ~truth.ignored
    for row in np.flatnonzero(is_near.any(1)):
        # Reversed, since of two equal overlaps COCO takes the later box.
        near = np.flatnonzero(is_near[row])[::-1]
        is_open = is_free[:, near] & (shared[row, near] >= _THRESHOLDS[:, None])
        levels = np.flatnonzero(is_open.any(1))
        # Any plain box comes before any ignored one.
        taken = near[(is_open[levels] * (shared[row, near] + is_plain[near])).argmax(1)]
        verdicts[row, levels] = np.where(is_plain[taken], TRUE, EXCUSED)
        is_free[levels, taken] = is_crowd[taken]
    return Matches(found, verdicts)


def picture_regret(truth: Boxes, found: Detections) -> float:
    """From 0 to 1: what one picture's average precision lacks or, with no object in it, its highest false score."""
    found, verdicts = match(truth, found)
    if objects := int(np.count_nonzero(~truth.ignored)):
        return 1 - float(_average_precisions(verdicts, objects).mean())
    return float(found.scores[verdicts[:, 0] == FALSE].max(initial=0).clip(0, 1))


def _counted(found: Detections) -> Detections:
    found = found.best_first()
    if len(found) <= _MOST_PER_CLASS:
        return found
    by_class = np.argsort(found.classes, kind="stable")
    classes = found.classes[by_class]
    rank = np.arange(len(found)) - np.searchsorted(classes, classes)
    return found[np.sort(by_class[rank < _MOST_PER_CLASS])]


def _average_precisions(verdicts: Array, objects: int) -> Array:
    """At each threshold, for detections in falling order of score."""
    means = []
    for column in verdicts.T:
        hits = np.cumsum(column[column != EXCUSED] == TRUE)
        # The best precision at this recall or any higher one, and 0 for recalls that are never reached.
        precisions = np.append(hits / np.arange(1, len(hits) + 1), 0)
        envelope = np.maximum.accumulate(precisions[::-1])[::-1]
        means.append(envelope[np.searchsorted(hits / objects, _RECALLS)].mean())
    return np.array(means)
