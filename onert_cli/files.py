"""Writing files so that a failure, or a kill, leaves the old one intact and nothing else behind."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from onert_cli.errors import OnertTrainError, UsageError
from onert_cli.options import PathLike

_DESCRIPTORS = "/proc/self/fd"


@contextmanager
def _writing(path: PathLike) -> Iterator[Path]:
    """Yield where `path` leads, symlinks followed, and turn what the system refuses into one message."""
    try:
        yield Path(os.path.realpath(path))
    except OSError as error:
        raise OnertTrainError(f"Cannot write {path}: {error.strerror or error}.") from None


def is_stream(path: PathLike) -> bool:
    """A device or a pipe, which is written into and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def check_destination(path: PathLike) -> None:
    """Raise now if writing a file at `path` is bound to fail later."""
    with _writing(path) as target:
        if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise OSError("it is a folder; name a file")
        if os.path.exists(path) and not os.access(path, os.W_OK):
            raise OSError("the file is read-only")
        if not is_stream(path):
            if not target.parent.is_dir():
                raise OSError(f"there is no folder {target.parent}; create it first")
            tempfile.TemporaryFile(dir=target.parent).close()


def refuse_overwriting(
    written: Mapping[str, PathLike | None], model: PathLike | None, data: Iterable[PathLike] = ()
) -> None:
    """Each file to write, by its flag, must be a different one, and none of those that are read."""
    taken = {} if model is None else {os.path.realpath(model): "the model"}
    taken |= {os.path.realpath(path): "a data file" for path in data}
    for flag, path in written.items():
        if path is not None and (what := taken.setdefault(os.path.realpath(path), flag)) != flag:
            raise UsageError(f"{flag} {path} would overwrite {what}. Name another file.")


def write_atomically(path: PathLike, content: bytes | memoryview) -> None:
    with atomic_file(path) as file:
        file.write(content)


@contextmanager
def atomic_file(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` only if the block ends without an error."""
    check_destination(path)
    with _writing(path) as target:
        if is_stream(path):
            with open(path, "wb") as file:
                yield file
            return
        temporary, unnamed = _temporary_beside(target), _open_unnamed(target.parent)
        try:
            with unnamed or open(temporary, "xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
                if unnamed:
                    # Any src_dir_fd makes Python call linkat, which alone can follow this link.
                    os.link(f"{_DESCRIPTORS}/{file.fileno()}", temporary, src_dir_fd=file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            _publish(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: PathLike) -> Iterator[Path]:
    """A new folder that appears at `path`, complete, only if the block ends without an error."""
    with _writing(path) as target:
        temporary = _temporary_beside(target)
        temporary.mkdir()
        try:
            yield temporary
            _publish(temporary, target)
        except OnertTrainError as error:
            raise OnertTrainError(str(error).replace(str(temporary), str(path))) from None
        finally:
            shutil.rmtree(temporary, ignore_errors=True)


def _temporary_beside(target: Path) -> Path:
    return target.with_name(f".onert-train-{secrets.token_hex(6)}.tmp")


def _open_unnamed(folder: Path) -> BinaryIO | None:
    """A file that vanishes with the process, where the system and the file system have those."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_DESCRIPTORS):
        with suppress(OSError):
            return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


def _publish(temporary: Path, target: Path) -> None:
    os.replace(temporary, target)
    # So that the new name survives a power cut. Not every system can sync a folder.
    with suppress(OSError):
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
