"""Turns a source of labels into the values that an output should give."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from onert_cli.data.checks import is_whole_between, require_all, require_finite
from onert_cli.data.classes import index_classes
from onert_cli.data.shapes import SCAN_ELEMENTS, fit_shape, scan, show
from onert_cli.data.source import Source
from onert_cli.errors import DataError
from onert_cli.ir import Array, Shape


@dataclass(frozen=True)
class ClassLayout:
    """One sample's shape, and its axis of classes. A single score has a length of 1 there."""

    shape: Shape
    axis: int

    @property
    def width(self) -> int:
        return self.shape[self.axis]

    @property
    def folded(self) -> tuple[int, int, int]:
        """As (outer, width, inner). A position, such as a pixel, is one pair of outer and inner."""
        return math.prod(self.shape[: self.axis]), self.width, math.prod(self.shape[self.axis + 1 :])

    @property
    def positions(self) -> Shape:
        return self.shape[: self.axis] + self.shape[self.axis + 1 :]


@dataclass(frozen=True)
class LabelForm:
    """What labels look like along the axis of classes."""

    axis: int
    are_indices: bool = False
    are_bits: bool = False
    sum_to_one: bool = False
    varies: bool = True


def holds_indices(source: Source, shape: Shape, axis: int) -> bool:
    """Whether the labels give a class for each position."""
    fits = fit_shape(source.sample_shape, ClassLayout(shape, axis).positions, source.is_flat) is not None
    return fits and (shape[axis] > 1 or source.dtype.kind == "U" or source.is_mask)


def holds_values(source: Source, shape: Shape) -> bool:
    """Whether the labels give a number for each element."""
    return source.dtype.kind != "U" and fit_shape(source.sample_shape, shape, source.is_flat) is not None


def names_in(source: Source) -> set[str]:
    if names := source.coded_names:
        used = {index for _, values in scan(source) for index in np.unique(values).tolist()}
        return {name for index, name in enumerate(names) if index in used}
    if source.dtype.kind != "U":
        return set()
    return {name for _, values in scan(source) for name in np.unique(values).tolist()}


def read_form(source: Source, shape: Shape, axes: Sequence[int]) -> LabelForm:
    """`axes` are those of `shape` that could hold classes, likeliest first."""
    if indexed := [axis for axis in axes if holds_indices(source, shape, axis)]:
        return LabelForm(indexed[0], are_indices=True)
    if not holds_values(source, shape):
        return LabelForm(axes[0])
    are_bits, summing, extremes = True, [axis for axis in axes if shape[axis] > 1], set()
    for _, values in scan(source):
        extremes |= {values.min(), values.max()}
        are_bits = are_bits and bool(((values == 0) | (values == 1)).all())
        rows = values.reshape(-1, *shape)
        are_shares = rows.min() >= 0 and rows.max() < 2
        summing = [axis for axis in summing if are_shares and np.allclose(rows.sum(axis + 1), 1, atol=1e-2)]
        if not are_bits and not summing:
            break
    axis = (summing or axes)[0]
    # Whole numbers 0 and 1 for a single output are the indices of two classes.
    are_indices = are_bits and shape[axis] == 1 and source.dtype.kind in "biu"
    return LabelForm(axis, are_indices, are_bits, bool(summing), len(extremes) > 1)


class Labels:
    """With `are_classes`, each position belongs to exactly one of `class_count` classes."""

    def __init__(
        self,
        source: Source,
        output_name: str,
        layout: ClassLayout,
        class_names: Sequence[str],
        class_count: int,
        are_classes: bool,
    ) -> None:
        self.source, self.output_name, self.layout = source, output_name, layout
        self.class_count, self.are_classes = class_count or layout.width, are_classes
        self.are_indices = holds_indices(source, layout.shape, layout.axis)
        if not self.are_indices and not holds_values(source, layout.shape):
            indices = f"class indices of shape {show(layout.positions)}" if layout.positions else "one class index"
            raise DataError(
                f"{source.name}: each label has shape {show(source.sample_shape)}, but '{output_name}' takes "
                f"values of shape {show(layout.shape)}" + (f", or {indices}." if layout.width > 1 else ".")
            )
        found = names_in(source) if source.dtype.kind == "U" else ()
        self._index_of = index_classes(found, class_names, self.class_count, source.name)

    def take(self, indices: Array) -> Array:
        """Float32, shaped [samples, outer, width, inner]."""
        outer, width, inner = self.layout.folded
        if not self.are_indices:
            return self.source.take(indices).astype(np.float32, copy=False).reshape(-1, outer, width, inner)
        classes = self._as_indices(self.source.take(indices)).reshape(-1, outer, 1, inner)
        return np.asarray(classes if width == 1 else classes == np.arange(width)[:, None], np.float32)

    def in_full(self, indices: Array) -> Array:
        """What a checkpoint's digest covers."""
        return self.take(indices)

    def _as_indices(self, values: Array) -> Array:
        if values.dtype.kind != "U":
            return values.astype(np.int64)
        return np.array([self._index_of[name] for name in values.ravel().tolist()]).reshape(values.shape)

    @staticmethod
    def classes_of(taken: Array) -> Array:
        """The class at each position of what `take` gave. A single score stands for two classes."""
        return np.asarray(taken.argmax(2) if taken.shape[2] > 1 else taken[:, :, 0] > 0.5, np.intp)

    def _pieces(self, members: Array) -> Iterator[Array]:
        """A bounded number of samples at a time."""
        pieces = np.array_split(members, 1 + len(members) * math.prod(self.layout.shape) // SCAN_ELEMENTS)
        return (self.take(indices) for indices in pieces if len(indices))

    def classes(self, members: Array) -> Array | None:
        """Each sample's class, when it has exactly one."""
        if not self.are_classes or math.prod(self.layout.positions) > 1:
            return None
        return np.concatenate([self.classes_of(piece).reshape(-1) for piece in self._pieces(members)])

    def class_counts(self, members: Array) -> Array:
        """At how many positions each class, or each label of several, holds."""
        if not self.are_classes:
            return np.asarray(sum((piece > 0.5).sum((0, 1, 3)) for piece in self._pieces(members)))
        found = (self.classes_of(piece).reshape(-1) for piece in self._pieces(members))
        return np.asarray(sum(np.bincount(classes, minlength=self.class_count) for classes in found))

    def check_indices(self) -> None:
        source, last = self.source, self.layout.width - 1
        for start, values in scan(source) if source.dtype.kind != "U" else ():
            require_finite(values, source, start)
            expectation = f"class indices for '{self.output_name}' are whole numbers from 0 to {last}"
            require_all(is_whole_between(values, 0, last), values, source, start, expectation)
