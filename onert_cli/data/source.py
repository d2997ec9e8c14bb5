"""What every reader returns: samples that can be fetched by index."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from onert_cli.data.ties import Ties
from onert_cli.ir import Array, Shape
from onert_cli.results import LeftOutColumn


class Preparation(NamedTuple):
    """How a reader made the input's values out of something else, such as sounds."""

    # Who said so: "flags", "metadata", or "data" if nobody did.
    origin: str
    text: str


class Source(ABC):
    # The file, or a description of an array, as messages should call it.
    name: str
    sample_shape: Shape
    dtype: "np.dtype[Any]"
    # The file states no shape (table rows, raw bytes), so a sample fits any tensor of as many elements.
    is_flat: bool = False
    # Fetching costs enough (decoding) that it should overlap with training.
    is_slow: bool = False
    # Samples are decoded pictures: pixels from 0 to 255, already in the tensor's layout.
    is_image: bool = False
    # Samples are the class indices of masks, already at the output's size, with -1 where they do not count.
    is_mask: bool = False
    # The classes that a table beside the labels lists, in order.
    stated_names: tuple[str, ...] = ()
    # What the values index, if their order need not be the model's.
    coded_names: tuple[str, ...] = ()
    # For each of those, the index that it has in the files. It is its class in a model whose classes have no names.
    own_numbers: tuple[int, ...] = ()
    # What the reader had to assume, leave out or mend at a risk, one sentence each.
    warnings: tuple[str, ...] = ()
    # What the reader left out or decided, one sentence each, for the user to see.
    notes: tuple[str, ...] = ()
    preparation: Preparation | None = None
    # For windows, which were cut from the same recording.
    ties: Ties | None = None
    # For stretches of streams: how many steps each has, along the first axis of a sample.
    steps: int = 1
    # `locate` gives the name of the sample's own file.
    is_by_file: bool = False
    # Or, without being a table, a place such as its line.
    has_places: bool = False
    # A sample may be another each time that it is fetched, so none may be kept.
    is_live: bool = False
    # For a table: the headings of the columns in use, if it has any, and the other columns.
    is_from_table: bool = False
    columns: tuple[str, ...] = ()
    left_out_columns: tuple[LeftOutColumn, ...] = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, indices: Array) -> Array:
        """These samples in this order, as a new C-contiguous array in native byte order."""

    def locate(self, index: int) -> str:
        """Where a user finds this sample, for messages."""
        return f"sample {index}"

    def sentence(self, index: int) -> str | None:
        """What this sample says, if it is text."""
        return None

    def align(self, labels: "Source") -> "Source":
        """One label for each sample, from labels that are for what the samples were cut from."""
        return labels

    def expect(self, indices: Iterable[int]) -> None:  # noqa: B027
        """These samples will be taken soon."""


def original(source: Source) -> Source:
    """What a reader gave, behind any views of it."""
    while isinstance(source, View):
        source = source._source
    return source


class View(Source):
    """Another source's samples, fetched or changed in some way."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.name, self.sample_shape, self.dtype = source.name, source.sample_shape, source.dtype
        self.is_flat, self.is_image, self.notes = source.is_flat, source.is_image, source.notes
        self.preparation, self.columns, self.is_live = source.preparation, source.columns, source.is_live
        self.is_by_file = source.is_by_file

    def __len__(self) -> int:
        return len(self._source)

    def locate(self, index: int) -> str:
        return self._source.locate(index)

    def expect(self, indices: Iterable[int]) -> None:
        self._source.expect(indices)


class Picked(View):
    """Its samples are the other source's at `places`."""

    def __init__(self, source: Source, places: Array) -> None:
        super().__init__(source)
        self._places = places
        self.stated_names, self.warnings = source.stated_names, source.warnings

    def __len__(self) -> int:
        return len(self._places)

    def take(self, indices: Array) -> Array:
        return self._source.take(self._places[indices])

    def locate(self, index: int) -> str:
        return self._source.locate(int(self._places[index]))


class LastOfRows(Picked):
    """From a label for each row, those of samples that are `count` rows long and end at `places`."""

    def __init__(self, source: Source, places: Array, count: int) -> None:
        super().__init__(source, places)
        self.count = count

    def all_rows(self) -> Source:
        return _AllRows(self._source, self._places[:, None] + np.arange(1 - self.count, 1))


class _AllRows(Picked):
    def __init__(self, source: Source, places: Array) -> None:
        super().__init__(source, places[:, 0])
        self._rows, self.sample_shape, self.is_flat = places, (places.shape[1], *source.sample_shape), False

    def take(self, indices: Array) -> Array:
        return self._source.take(self._rows[indices].ravel()).reshape(len(indices), *self.sample_shape)
