"""Large files are mapped, so that weights which have been copied or are never read take no memory."""

import mmap
import os
import weakref
from pathlib import Path

import numpy as np

from onert_cli.errors import ModelError
from onert_cli.ir.operand import Array

# A smaller file is read, since a mapped one that is cut short kills the process. Windows cannot replace a mapped file.
_LEAST_MAPPED_BYTES = 32 << 20


class MappedFile(mmap.mmap):
    descriptor: int
    state: tuple[int, int]


Content = bytes | MappedFile


def _state(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns


def read_or_map(path: Path) -> Content:
    with path.open("rb") as file:
        if os.name != "posix" or (state := _state(file.fileno()))[0] < _LEAST_MAPPED_BYTES:
            return file.read()
        mapped = MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ)
        mapped.descriptor, mapped.state = os.dup(file.fileno()), state
        weakref.finalize(mapped, os.close, mapped.descriptor)
        return mapped


def require_unchanged(content: Content) -> None:
    """A file that is replaced under its name stays as it was, so only writing into it counts."""
    if isinstance(content, MappedFile) and _state(content.descriptor) != content.state:
        raise ModelError("it changed while it was being used. Leave it as it is, and run again")


def release(stored: Array) -> None:
    """If the array lies in a mapped file, its pages leave memory until they are read again."""
    owner: object = stored
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, MappedFile) and stored.nbytes >= mmap.PAGESIZE:
        start = stored.ctypes.data - np.frombuffer(owner, np.uint8).ctypes.data
        owner.madvise(mmap.MADV_DONTNEED, start - start % mmap.PAGESIZE, stored.nbytes + start % mmap.PAGESIZE)
