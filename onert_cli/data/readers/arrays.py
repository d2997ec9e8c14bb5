"""Samples in an array, in memory or in a file."""

import mmap
import os
import unicodedata
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from onert_cli.data.readers.stored import StoredArray, Watch
from onert_cli.data.source import Source
from onert_cli.errors import DataError
from onert_cli.ir import Array

# Pages of a mapped file count as the process's memory until they are given back. They stay in the system's cache.
_MOST_RESIDENT_BYTES = 8 << 20
# The system maps this much around each page that is touched.
_BYTES_PER_FAULT = 64 << 10


def class_name(text: str) -> str:
    """One spelling for names that look the same: macOS, for one, stores accents decomposed."""
    return unicodedata.normalize("NFC", text).strip()


class ArraySource(Source):
    def __init__(self, array: Array | StoredArray, name: str, *, is_flat: bool = False) -> None:
        if array.ndim == 0:
            raise DataError(f"{name} is a single value. Give an array whose first axis counts samples.")
        if array.size == 0:
            raise DataError(f"{name} holds no samples: its shape is {list(array.shape)}.")
        self._array = array
        self.name = name
        self.sample_shape = array.shape[1:]
        self.dtype = array.dtype.newbyteorder("=")
        self.is_flat = is_flat
        self._mapping = _read_only_mapping(array) if array.size * self.dtype.itemsize > _MOST_RESIDENT_BYTES else None
        self._watch = _watch_mapped(array)
        self._resident_bytes = 0

    def __len__(self) -> int:
        return len(self._array)

    def take(self, indices: Array) -> Array:
        if self._watch is not None:
            self._watch.require_unchanged()
        samples = np.ascontiguousarray(self._array[indices], self.dtype)
        if self._mapping is not None:
            self._resident_bytes += samples.nbytes + len(samples) * _BYTES_PER_FAULT
            if self._resident_bytes > _MOST_RESIDENT_BYTES:
                self._resident_bytes = 0
                self._mapping.madvise(mmap.MADV_DONTNEED)
        return samples


def _watch_mapped(array: object) -> Watch | None:
    """A caller's own np.memmap."""
    if isinstance(array, np.memmap) and isinstance(array.filename, str | os.PathLike) and array.mode == "r":
        with suppress(OSError), open(array.filename, "rb") as file:
            return Watch(file, str(array.filename))
    return None


def _read_only_mapping(array: object) -> mmap.mmap | None:
    """Giving back the pages of a writable one could lose the caller's changes."""
    base = array
    while isinstance(base, np.ndarray):
        base = base.base
    can_release = hasattr(mmap, "MADV_DONTNEED")
    return base if can_release and isinstance(base, mmap.mmap) and memoryview(base).readonly else None


def as_array(given: ArrayLike | StoredArray, name: str) -> Array | StoredArray:
    if isinstance(given, StoredArray | np.memmap):
        return given
    try:
        array = np.asarray(given)
        # pandas hands over text, and columns of mixed types, as objects.
        array = np.array(array.tolist()) if array.dtype.kind in "OT" else array
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} is not an array of samples of one shape: {error}") from error
    # Among text, NumPy turns the NaN of an empty cell into the name 'nan'.
    if array.dtype.kind == "U" and (array == "nan").any():
        is_missing = np.asarray(given, object) != array.astype(object)
        if len(missing := np.argwhere(is_missing & (array == "nan"))):
            raise DataError(f"{name} has NaN for sample {missing[0, 0]}. Fill it in or remove that sample.")
    return array


def numbers_source(array: Array | StoredArray, name: str) -> Source:
    if array.dtype.kind not in "biuf":
        raise DataError(f"{name} holds values of type {array.dtype}, but real numbers are needed.")
    return ArraySource(array, name)


def labels_source(array: Array | StoredArray, name: str) -> Source:
    """Numbers as they are, text as class names."""
    if array.dtype.kind not in "SU":
        return numbers_source(array, name)
    try:
        texts = np.asarray(array).ravel().tolist()
        names = [class_name(text.decode() if isinstance(text, bytes) else text) for text in texts]
    except (ValueError, SystemError) as error:
        raise DataError(f"{name} holds class names that are not Unicode or UTF-8 text.") from error
    if "" in names:
        raise DataError(f"{name}: the class name of sample {names.index('')} is empty.")
    return ArraySource(np.array(names, str).reshape(array.shape), name)
