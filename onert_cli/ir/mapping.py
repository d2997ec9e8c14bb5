"""Large files are mapped, so that weights which have been copied or are never read take no memory."""

import mmap
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from onert_cli.errors import ModelError, OnertTrainError
from onert_cli.ir.operand import Array

# A smaller file is read, since a mapped one that is cut short kills the process. Windows cannot replace a mapped file.
_LEAST_MAPPED_BYTES = 32 << 20
PIECE_BYTES = 8 << 20


class MappedFile(mmap.mmap):
    descriptor: int
    state: tuple[int, int]

    def seekable(self) -> bool:
        """zipfile asks."""
        return True

    def read(self, size: int | None = None) -> bytes:
        """What has been copied out leaves memory."""
        start, copied = self.tell(), super().read(size)
        release(np.frombuffer(self, np.uint8, len(copied), start))
        return copied


Content = bytes | MappedFile


def _state(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns


def is_mapped(size: int) -> bool:
    return os.name == "posix" and size >= _LEAST_MAPPED_BYTES


def read_or_map(path: Path) -> Content:
    with path.open("rb") as file:
        return _map(file.fileno()) if is_mapped(_state(file.fileno())[0]) else file.read()


def _map(descriptor: int, start: int = 0, size: int = 0) -> MappedFile:
    mapped = MappedFile(descriptor, size, access=mmap.ACCESS_READ, offset=start)
    mapped.descriptor, mapped.state = os.dup(descriptor), _state(descriptor)
    weakref.finalize(mapped, os.close, mapped.descriptor)
    return mapped


def pieces(content: Content | Array, start: int = 0, stop: int | None = None) -> Iterator[memoryview]:
    """Its bytes, a few at a time. Those of a mapped file leave memory again."""
    whole = np.frombuffer(content, np.uint8)[start:stop]
    for first in range(0, whole.size, PIECE_BYTES):
        yield (piece := whole[first : first + PIECE_BYTES]).data
        release(piece)


def gathered(parts: Iterable[bytes | memoryview], size: int) -> Content:
    """Many bytes go through a temporary file."""
    if not is_mapped(size):
        return b"".join(parts)
    try:
        with tempfile.TemporaryFile() as file:
            file.writelines(parts)
            file.flush()
            return _map(file.fileno()) if file.tell() else b""
    except OSError as error:
        advice = "Set TMPDIR to a folder with room for it."
        raise OnertTrainError(f"Cannot keep the model in {tempfile.gettempdir()}: {error.strerror}. {advice}") from None


def joined(parts: Sequence[Array]) -> Content:
    """Of bytes."""
    return gathered((piece for part in parts for piece in pieces(part)), sum(part.size for part in parts))


def part_of(content: Content, span: range) -> Content:
    if isinstance(content, MappedFile) and is_mapped(len(span)) and span.start % mmap.ALLOCATIONGRANULARITY == 0:
        return _map(content.descriptor, span.start, len(span))
    return gathered(pieces(content, span.start, span.stop), len(span))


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
