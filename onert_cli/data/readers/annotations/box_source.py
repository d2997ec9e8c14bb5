"""Each picture's boxes, as the labels of a data set."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from onert_cli.data.boxes import COLUMNS, Boxes
from onert_cli.data.classes import find_class, index_classes
from onert_cli.data.readers.annotations.entries import Place
from onert_cli.data.readers.annotations.picture import Picture
from onert_cli.data.source import Source
from onert_cli.errors import DataError
from onert_cli.ir import Array


class BoxSource(Source):
    """A sample is one picture's rows, in the model's input, filled up so that even the fullest has its frame."""

    dtype = np.dtype(np.float32)

    def __init__(
        self,
        name: str,
        pictures: Sequence[Picture],
        boxes: Sequence[Boxes],
        class_names: Sequence[str],
        has_order: bool,
        first_uses: Mapping[str, Place],
    ) -> None:
        self.name, self.pictures, self._boxes = name, pictures, boxes
        # `has_order` if the files state their order. Otherwise they are sorted.
        self.class_names, self.has_order = tuple(class_names), has_order
        self._first_uses = first_uses
        self.sample_shape = (max(map(len, boxes)) + 1, COLUMNS)

    def __len__(self) -> int:
        return len(self._boxes)

    def take(self, indices: Array) -> Array:
        rows = [self._boxes[index].rows(self.sample_shape[0]) for index in indices]
        return np.array(rows, self.dtype).reshape(-1, *self.sample_shape)

    def locate(self, index: int) -> str:
        return self.pictures[index].name

    def boxes(self, index: int) -> Boxes:
        return self._boxes[index]

    @property
    def used_names(self) -> set[str]:
        return set(self._first_uses)

    def for_classes(self, names: Sequence[str], count: int) -> "BoxSource":
        """With the indices of a model that has `count` classes, and these names for them or none."""
        try:
            indices = index_classes(self.used_names, names, count, self.name)
        except DataError:
            # Again, one at a time, for a message with the line.
            for name, place in self._first_uses.items():
                if len(find_class(name, names)) != 1:
                    index_classes([name], names, count, str(place))
            raise
        table = np.array([indices.get(name, 0) for name in self.class_names], np.intp)
        source = copy.copy(self)
        source._boxes = [replace(boxes, classes=table[boxes.classes]) for boxes in self._boxes]
        source.class_names = (*names, *map(str, range(len(names), count)))
        source._first_uses = {source.class_names[indices[name]]: place for name, place in self._first_uses.items()}
        return source
