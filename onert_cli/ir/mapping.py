"""Large files are mapped, so that weights which have been copied or are never read take no memory."""

import mmap
import os
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np

from onert_cli.errors import ModelError
from onert_cli.ir.operand import Array

# A smaller file is read, since a mapped one that is cut short kills the process. Windows cannot replace a mapped file.
_LEAST_MAPPED_BYTES = 32 << 20
_COPIED_BYTES = 8 << 20


class MappedFile(mmap.mmap):
    descriptor: int
    state: tuple[int, int]


Content = bytes | MappedFile


def _state(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns


def is_mapped(size: int) -> bool:
    return os.name == "posix" and size >= _LEAST_MAPPED_BYTES


def read_or_map(path: Path) -> Content:
    with path.open("rb") as file:
        return _map(file) if is_mapped(_state(file.fileno())[0]) else file.read()


def _map(file: IO[bytes]) -> MappedFile:
    mapped = MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ)
    mapped.descriptor, mapped.state = os.dup(file.fileno()), _state(file.fileno())
    weakref.finalize(mapped, os.close, mapped.descriptor)
    return mapped


def joined(parts: Sequence[Array]) -> Content:
    """Of bytes. Many go through a temporary file, and no more than a few of them are in memory at a time."""
    if not is_mapped(sum(part.size for part in parts)):
        return b"".join(part.data for part in parts)
    with tempfile.TemporaryFile() as file:
        for part in parts:
            for start in range(0, part.size, _COPIED_BYTES):
                file.write(part[start : start + _COPIED_BYTES].data)
                release(part[start : start + _COPIED_BYTES])
        file.flush()
        return _map(file)


def require_unchanged(content: Content) -> None:
    """A file that is replaced under its name stays as it was, so only writing into it counts."""
    if isinstance(content, MappedFile) and _state(content.descriptor) != content.state:
        raise ModelError("it changed while it was being used. Leave it as it is, and run again")


def release(stored: Array | None) -> None:
    """If the array lies in a mapped file, its pages leave memory until they are read again."""
    owner: object = stored
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, MappedFile) and stored is not None and stored.nbytes >= mmap.PAGESIZE:
        start = stored.ctypes.data - np.frombuffer(owner, np.uint8).ctypes.data
        owner.madvise(mmap.MADV_DONTNEED, start - start % mmap.PAGESIZE, stored.nbytes + start % mmap.PAGESIZE)
