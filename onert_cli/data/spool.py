"""Records of any length in a temporary file, so that memory does not grow with them."""

import tempfile
import threading
import weakref
from array import array

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from onert_cli.ir import Array


class Spool:
    """Written to its end first, and then read by any thread."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype, self._lock = np.dtype(dtype), threading.Lock()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._bounds = array("q", [0])

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def append(self, values: ArrayLike) -> None:
        self._bounds.append(self._bounds[-1])
        self.extend(values)

    def extend(self, values: ArrayLike) -> None:
        """The last record."""
        self._bounds[-1] += self._file.write(np.asarray(values, self.dtype).tobytes()) // self.dtype.itemsize

    @property
    def lengths(self) -> Array:
        return np.diff(self._bounds)

    def read(self, record: int, start: int = 0, stop: int | None = None) -> Array:
        """As much of that stretch as the record has."""
        first, end = self._bounds[record], self._bounds[record + 1]
        first, end = first + start, end if stop is None else min(end, first + stop)
        with self._lock:
            self._file.seek(first * self.dtype.itemsize)
            return np.frombuffer(self._file.read(max(0, end - first) * self.dtype.itemsize), self.dtype)
