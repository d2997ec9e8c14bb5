""".npy, .npz and raw files, read as needed so that they may be larger than memory."""

import io
import math
import os
import shutil
import struct
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tokenize import TokenError
from typing import IO

from numpy.lib import format as npy

from onert_cli import limits
from onert_cli.data.readers.stored import StoredArray
from onert_cli.data.readers.wanted import Wanted
from onert_cli.errors import DataError

SAMPLE_KEYS = ("x", "data", "input", "inputs", "images", "features", "samples", "x_train", "train_x")
LABEL_KEYS = ("y", "label", "labels", "target", "targets", "y_train", "train_y")

# A zip member's local header, of which only the lengths of the two fields that follow it matter.
_LOCAL_HEADER = struct.Struct("<26xHH")
_MOST_HEADER_BYTES = 1 << 14
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError)


def open_npy(path: Path) -> StoredArray:
    with path.open("rb") as file:
        return _open_array(file, path.stat().st_size, str(path))


def open_npz(path: Path, key: str | None, wanted: Wanted, usual_keys: Sequence[str]) -> tuple[StoredArray, str]:
    """The array named `key`, or else the one that is meant for the tensor, and its name for messages."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {
                member.filename.removesuffix(".npy"): member
                for member in archive.infolist()
                if member.filename.endswith(".npy")
            }
            key = _choose_key(path, list(members), key, wanted, usual_keys)
            name = f"{path}:{key}"
            return _open_member(path, archive, members[key], name), name
    except _ZIP_ERRORS as error:
        raise DataError(
            f"{path} is damaged or is not an .npz file ({error}). Save it again with numpy.savez."
        ) from error


def array_names(path: Path) -> list[str]:
    """Of an .npz file. Empty if it cannot be read, which opening it will explain."""
    with suppress(OSError, *_ZIP_ERRORS), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    return []


def open_raw(path: Path, wanted: Wanted) -> StoredArray:
    """Headerless little-endian samples in the tensor's own type, one per row."""
    tensor = f"{wanted.dtype} {list(wanted.shape)}"
    if not wanted.size:
        raise DataError(f"{path} states no shape, and the tensor's is not fixed ({tensor}). Use a .npy file.")
    with path.open("rb") as file:
        if file.read(len(npy.MAGIC_PREFIX)) == npy.MAGIC_PREFIX:
            raise DataError(f"{path} is a NumPy file, not raw values. Rename it to end in .npy.")
        size, sample_bytes = path.stat().st_size, wanted.size * wanted.dtype.itemsize
        if size == 0 or size % sample_bytes:
            raise DataError(
                f"{path} has {size:,} bytes, which is not a whole number of samples of {sample_bytes:,} "
                f"bytes ({tensor}). A raw file holds the tensor's own type, with no header."
            )
        return StoredArray(file, str(path), 0, (size // sample_bytes, wanted.size), wanted.dtype.newbyteorder("<"))


def _choose_key(path: Path, keys: list[str], asked: str | None, wanted: Wanted, usual_keys: Sequence[str]) -> str:
    if not keys:
        raise DataError(f"{path} holds no NumPy arrays. Save it with numpy.savez.")
    if asked is not None:
        if asked in keys:
            return asked
        raise DataError(f"{path} has no array {asked!r}. It holds {keys}.")
    like_tensor = [key for key in keys if key in wanted.names]
    usual = [key for key in keys if key.lower() in usual_keys]
    # Beside x_test, x_train is no safe guess: this may be the data to score on.
    if any("train" in key.lower() for key in usual) and len(keys) > 2:
        usual = []
    candidates = like_tensor or usual or keys
    if len(candidates) > 1:
        raise DataError(f"{path} holds several arrays: {keys}. Choose one, as in {path}:{candidates[0]}")
    return candidates[0]


def _open_member(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo, name: str) -> StoredArray:
    with archive.open(member) as packed:
        if member.compress_type != zipfile.ZIP_STORED:
            limits.UNPACKED_ARRAY_BYTES.check(member.file_size, name)
            with tempfile.TemporaryFile() as spool:
                shutil.copyfileobj(packed, spool)
                size = spool.tell()
                spool.seek(0)
                return _open_array(spool, size, name)
        # Reading to the end is what verifies the checksum.
        while packed.read(1 << 20):
            pass
    with path.open("rb") as file:
        file.seek(member.header_offset)
        file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), os.SEEK_CUR)
        return _open_array(file, member.file_size, name)


def _open_array(file: IO[bytes], size: int, name: str) -> StoredArray:
    """The .npy content in the next `size` bytes, which numpy.load would read whole."""
    start = file.tell()
    # NumPy would allocate as much as the header claims for itself.
    header = io.BytesIO(file.read(min(size, _MOST_HEADER_BYTES)))
    try:
        major, _ = npy.read_magic(header)
        read_header = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            shape, is_fortran, dtype = read_header(header)
    except (ValueError, SyntaxError, TokenError, TypeError, RecursionError) as error:
        raise DataError(f"{name} is damaged or is not a .npy file. Save it again with numpy.save.") from error
    if dtype.hasobject:
        raise DataError(
            f"{name} holds pickled Python objects, which are never loaded because they can run code. "
            "Save an array of numbers of one shape, or class names with .astype(str)."
        )
    needed, found = math.prod(shape) * dtype.itemsize, size - header.tell()
    if needed == 0 or min(shape, default=1) < 0:
        raise DataError(f"{name} holds no samples: its shape is {list(shape)}.")
    if needed != found:
        cause = "is cut short" if found < needed else "holds more than one array, or is damaged"
        raise DataError(
            f"{name} {cause}: {dtype} {list(shape)} takes {needed:,} bytes, and it has {found:,}. "
            "Copy or save it again."
        )
    return StoredArray(file, name, start + header.tell(), shape, dtype, is_fortran)
