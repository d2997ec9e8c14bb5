"""Any Python object with `__len__` and `__getitem__`, such as PyTorch's data sets, read afresh for every batch."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from onert_cli.data.readers.arrays import labels_source
from onert_cli.data.readers.stored import StoredArray
from onert_cli.data.readers.wanted import Opened, Wanted
from onert_cli.data.source import Source
from onert_cli.data.spool import Spool
from onert_cli.errors import DataError
from onert_cli.ir import Array, Shape

_NAME = "the data set"
# Arrays and containers whose samples stay what they are.
_PLAIN = (str, bytes, os.PathLike, list, tuple, range, memoryview, Mapping, StoredArray)

# From a sentence to an array for each input.
Tokenize = Callable[[str], list[Array]]


def is_data_set(given: Any) -> bool:
    if isinstance(given, list | tuple) and given and isinstance(first := given[0], tuple) and len(first) == 2:
        # Pairs of a sample and its label, which are no array.
        return isinstance(first[0], str | Mapping) or len(_shape(first[0])) > len(_shape(first[1]))
    is_array = isinstance(given, _PLAIN) or hasattr(given, "__array__")
    return not is_array and hasattr(given, "__len__") and hasattr(given, "__getitem__")


def _shape(part: Any) -> Shape:
    """Of a ragged one too, which is refused only when it is read."""
    try:
        return tuple(np.shape(part))
    except ValueError:
        return (len(part), -1)


def open_items(given: Any, inputs: Sequence[Wanted], tokenize: Tokenize | None = None) -> list[Opened]:
    """An item is a sample, or a sample and its label. A sample for several inputs is a dict, a tuple or a sentence."""
    items = _Items(given, inputs, tokenize)
    labels = _LiveLabels(items) if items.has_labels else None
    return [Opened(_LiveSamples(items, place), labels) for place in range(len(inputs))]


class _Items:
    """A batch's items are fetched ahead, in order and by one thread, so that a sample and its label go together."""

    def __init__(self, given: Any, inputs: Sequence[Wanted], tokenize: Tokenize | None) -> None:
        self._given, self._inputs, self._tokenize, self.count = given, inputs, tokenize, len(given)
        if not self.count:
            raise DataError(f"{_NAME} holds no samples.")
        first = given[0]
        self.has_labels = self._is_pair(first)
        self.first = self._as_arrays(first, 0)
        self._lock = threading.Lock()
        # The batch at work, and the next.
        self._batches: deque[dict[int, list[Array]]] = deque(maxlen=2)

    def expect(self, indices: Iterable[int]) -> None:
        self._batches.append({index: self.fetch(index) for index in indices})

    def held(self, index: int) -> list[Array] | None:
        return next((batch[index] for batch in reversed(self._batches) if index in batch), None)

    def fetch(self, index: int) -> list[Array]:
        """An array for each input, and then the label."""
        with self._lock:
            parts = self._as_arrays(self._given[index], index)
        for part, first in zip(parts, self.first, strict=True):
            if part.shape != first.shape or (part.dtype.kind == "U") != (first.dtype.kind == "U"):
                found, usual = (f"{each.dtype} {list(each.shape)}" for each in (part, first))
                raise DataError(f"Item {index} of {_NAME} has a part of {found}, where item 0 has {usual}.")
            if part.dtype.kind == "f" and not np.isfinite(part).all():
                raise DataError(f"Item {index} of {_NAME} has values that are NaN or infinite.")
        return parts

    def _is_pair(self, item: Any) -> bool:
        if not isinstance(item, tuple | list) or len(item) != 2:
            return False
        if isinstance(item[0], str):
            return True
        if len(self._inputs) > 1 or isinstance(item[0], Mapping):
            is_nested = isinstance(item[0], tuple | list) and not all(map(np.isscalar, item[0][:1]))
            return isinstance(item[0], Mapping) or is_nested
        # Two parts of one shape may be the two rows of a sample.
        size, shape = self._inputs[0].size, _shape(item[0])
        return math.prod(shape) == size if shape == _shape(item[1]) and size else True

    def _as_arrays(self, item: Any, index: int) -> list[Array]:
        try:
            sample, *label = item if self.has_labels else [item]
            if isinstance(sample, str) and self._tokenize is not None:
                parts = self._tokenize(sample)
            elif isinstance(sample, Mapping):
                parts = [
                    sample[next((name for name in each.names if name in sample), each.names[0])]
                    for each in self._inputs
                ]
            else:
                parts = list(sample) if len(self._inputs) > 1 else [sample]
            # A copy, since the object may fill the same buffer again.
            arrays = [np.asarray(part).copy() for part in (*parts, *label)]
        except KeyError as error:
            raise DataError(f"Item {index} of {_NAME} has nothing for the input {error}.") from None
        except (TypeError, ValueError):
            raise DataError(f"Item {index} of {_NAME} is not a sample, nor a pair of a sample and its label.") from None
        kinds = [each.dtype.kind for each in arrays]
        has_odd_type = set(kinds[: len(parts)]) - set("biuf") or set(kinds[len(parts) :]) - set("biufSU")
        if len(parts) != len(self._inputs) or len(label) != self.has_labels or has_odd_type:
            raise DataError(
                f"Item {index} of {_NAME} is not an array of numbers for each input, with one label or none."
            )
        return arrays


class _LiveSamples(Source):
    name = _NAME
    is_live = True

    def __init__(self, items: _Items, place: int) -> None:
        self._items, self._place = items, place
        self.sample_shape, self.dtype = items.first[place].shape, items.first[place].dtype.newbyteorder("=")

    def __len__(self) -> int:
        return self._items.count

    def expect(self, indices: Iterable[int]) -> None:
        if not self._place:
            self._items.expect(indices)

    def take(self, indices: Array) -> Array:
        samples = np.stack([(self._items.held(at) or self._items.fetch(at))[self._place] for at in indices.tolist()])
        if not np.can_cast(samples.dtype, self.dtype, "same_kind"):
            raise DataError(f"{_NAME} has samples of {samples.dtype}, where item 0 has {self.dtype}.")
        return samples.astype(self.dtype, copy=False)

    def locate(self, index: int) -> str:
        return f"item {index}"


class _LiveLabels(Source):
    """Outside a batch, as they were when first read: counting classes must not fetch every sample again."""

    name = _NAME
    is_live = True

    def __init__(self, items: _Items) -> None:
        first, self._items = labels_source(items.first[-1][None], _NAME), items
        self.sample_shape, self._spool = first.sample_shape, Spool(np.float64)
        self._names: Source | None = None
        labels = (items.fetch(index)[-1] for index in range(items.count))
        if first.dtype.kind == "U":
            self._names = labels_source(np.stack(list(labels)), _NAME)
            self.dtype, self._known = self._names.dtype, set(self._names.take(np.arange(items.count)).ravel().tolist())
        else:
            self.dtype = first.dtype
            for label in labels:
                self.dtype = np.result_type(self.dtype, label.dtype)
                self._spool.append(label)

    def __len__(self) -> int:
        return self._items.count

    def take(self, indices: Array) -> Array:
        if self._names is not None:
            return np.stack([self._name(index) for index in indices.tolist()])
        rows = [(self._items.held(index) or [self._spool.read(index)])[-1].reshape(-1) for index in indices.tolist()]
        return np.array(rows, self.dtype).reshape(len(rows), *self.sample_shape)

    def _name(self, index: int) -> Array:
        assert self._names is not None
        held = self._items.held(index)
        source, place = (self._names, index) if held is None else (labels_source(held[-1][None], _NAME), 0)
        name: Array = source.take(np.array([place]))[0]
        if unknown := set(np.ravel(name).tolist()) - self._known:
            raise DataError(f"Item {index} of {_NAME} has the class {min(unknown)!r}, which no item had at first.")
        return name

    def locate(self, index: int) -> str:
        return f"item {index}"
