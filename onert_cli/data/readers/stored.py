"""An array that stays in its file, and notices when the file is saved again.

It is read, not mapped: a mapped file that is cut short kills the process with SIGBUS.
"""

import copy
import io
import math
import os
import threading
import weakref
from typing import IO, Any

import numpy as np

from onert_cli.errors import DataError
from onert_cli.ir import Array, Shape

# Up to this size, one read is cheaper than a read for each sample.
_MOST_BYTES_IN_MEMORY = 4 << 20


class Watch:
    """Keeps a file open. One that is replaced under its name stays as it was, so only writing into it counts."""

    def __init__(self, file: IO[bytes], name: str) -> None:
        self.name = name
        self.descriptor = os.dup(file.fileno())
        self.file = io.FileIO(self.descriptor)
        weakref.finalize(self, self.file.close)
        self._state = self._look()

    def _look(self) -> tuple[int, int]:
        status = os.fstat(self.descriptor)
        return status.st_size, status.st_mtime_ns

    def require_unchanged(self) -> None:
        if self._look() != self._state:
            raise DataError(f"{self.name} changed while it was being used. Leave it as it is, and run again.")


class StoredArray:
    def __init__(
        self, file: IO[bytes], name: str, start: int, shape: Shape, dtype: "np.dtype[Any]", is_fortran: bool = False
    ) -> None:
        self.shape, self.dtype, self.ndim, self.size = shape, dtype, len(shape), math.prod(shape)
        self._watch, self._start, self._lock = Watch(file, name), start, threading.Lock()
        self._whole: Array | None = None
        # In Fortran order a sample is spread over the whole file.
        if is_fortran or self.size * dtype.itemsize <= _MOST_BYTES_IN_MEMORY:
            self._whole = self._read([(0, self.size * dtype.itemsize)]).reshape(shape, order="F" if is_fortran else "C")

    def __len__(self) -> int:
        return self.shape[0]

    def with_first_axes_merged(self) -> "StoredArray":
        merged = copy.copy(self)
        merged.shape, merged.ndim = (self.shape[0] * self.shape[1], *self.shape[2:]), self.ndim - 1
        merged._whole = None if self._whole is None else self._whole.reshape(merged.shape)
        return merged

    def __array__(self, dtype: object = None, copy: object = None) -> Array:
        return self[np.arange(len(self))] if self._whole is None else self._whole

    def __getitem__(self, indices: Array) -> Array:
        if self._whole is not None:
            self._watch.require_unchanged()
            return np.asarray(self._whole[indices])
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        is_one_run = len(indices) > 1 and indices[-1] - indices[0] == len(indices) - 1 and (np.diff(indices) == 1).all()
        spans = [(int(indices[0]) * size, len(indices) * size)] if is_one_run else []
        return self._read(spans or [(index * size, size) for index in indices.tolist()]).reshape(-1, *self.shape[1:])

    def _read(self, spans: list[tuple[int, int]]) -> Array:
        """Each span is a start and a length, in bytes."""
        content = np.empty(sum(length for _, length in spans), np.uint8)
        memory, file, end = content.data, self._watch.file, 0
        with self._lock:
            for start, length in spans:
                file.seek(self._start + start)
                filled, end = end, end + length
                while filled < end and (count := file.readinto(memory[filled:end])):
                    filled += count
        self._watch.require_unchanged()
        return content.view(self.dtype)
