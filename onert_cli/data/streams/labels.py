"""The labels of stretches, from those of steps or of whole streams."""

import math

import numpy as np

from onert_cli.data.labels import Labels
from onert_cli.data.shapes import SCAN_ELEMENTS
from onert_cli.data.streams.stretches import Cut
from onert_cli.ir import Array

# The columns of a stretch's label, where the peak over its stream is what counts.
IS_POSITIVE, STREAM, SIZE = range(3)


class StepLabels(Labels):
    """A stream's one label is for its last step. A step without a label has NaN."""

    def __init__(self, labels: Labels, cut: Cut) -> None:
        self.source, self.output_name, self.layout = labels.source, labels.output_name, labels.layout
        self.class_count = labels.class_count
        self.are_classes, self.are_indices = labels.are_classes, labels.are_indices
        self._labels, self.cut, self.are_by_step = labels, cut, len(labels.source) == cut.bounds[-1]

    def labelled(self, stretches: Array) -> Array:
        """[stretches, length]: which steps have a label."""
        if self.are_by_step:
            return self.cut.are_real(stretches)
        is_last = self.cut.lasts[self.cut.streams[stretches]] == stretches
        return np.asarray(is_last[:, None] & (np.arange(self.cut.length) == self.cut.sizes[stretches, None] - 1))

    def _rows(self, stretches: Array) -> Array:
        """In the source, for those steps."""
        labelled = self.labelled(stretches)
        return self.cut.steps(stretches)[labelled] if self.are_by_step else self.cut.streams[stretches][labelled.any(1)]

    def take(self, indices: Array) -> Array:
        """[stretches, steps times outer, width, inner]"""
        outer, width, inner = self.layout.folded
        taken = np.full((len(indices), self.cut.length, outer, width, inner), np.nan, np.float32)
        if len(rows := self._rows(indices)):
            taken[self.labelled(indices)] = self._labels.take(rows)
        return taken.reshape(len(indices), -1, width, inner)

    def classes(self, members: Array) -> Array | None:
        return None if self.are_by_step else self._labels.classes(self.cut.streams[members])

    def class_counts(self, members: Array) -> Array:
        count = 1 + len(members) * self.cut.length * math.prod(self.layout.shape) // SCAN_ELEMENTS
        pieces = (self._rows(piece) for piece in np.array_split(members, count))
        return np.asarray(sum(self._labels.class_counts(rows) for rows in pieces if len(rows)))


class PeakLabels(StepLabels):
    """Whether each stream should trigger at some step. Each of its stretches has that label."""

    def __init__(self, labels: Labels, cut: Cut) -> None:
        super().__init__(labels, cut)
        self.are_by_step = False
        self.positives = labels.take(np.arange(len(cut.firsts))).ravel() > 0.5

    def take(self, indices: Array, positives: Array | None = None) -> Array:
        streams = self.cut.streams[indices]
        are_positive = (self.positives if positives is None else positives)[streams]
        return np.stack([are_positive, streams, self.cut.sizes[indices]], 1).astype(np.float32)

    def class_counts(self, members: Array) -> Array:
        return np.bincount(self.positives[self.cut.streams[members]], minlength=2)
