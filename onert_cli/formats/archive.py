"""Zip archives: the one of label files that may follow a model, zipped nnpackages, and bundles."""

import copy
import io
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import IO, cast

from onert_cli import limits
from onert_cli.errors import ModelError
from onert_cli.ir.mapping import Content

# A first member, the end record of an empty archive, or what a cut has left of either.
_START = re.compile(rb"PK\x03\x04|PK\x05\x06|PK[\x03\x05]?\Z")
_LOCAL_HEADER_BYTES = 30
# zipfile adds this field to a member that could outgrow its limit by this factor.
_ZIP64_FIELD_BYTES, _ZIP64_MARGIN = 20, 1.05
# An extra field of no meaning, to pad with, and the header of any such field.
_PADDING_FIELD, _FIELD_HEADER = 0xFFFF, struct.Struct("<HH")
# zipfile has no one error for bad input. RuntimeError covers passwords.
_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError, OverflowError)


@contextmanager
def opened(content: Content) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(
            io.BytesIO(content) if isinstance(content, bytes) else cast(IO[bytes], content)
        ) as archive:
            yield archive
    except _FAULTS as error:
        raise ModelError(f"its zip archive is cut short or damaged ({error})") from None


def appended_start(content: Content, model_end: int) -> int | None:
    """Where the zip after a model begins, if there is one."""
    start = _START.search(content, model_end)
    if start is None:
        return None
    with opened(content):
        return start.start()


def unpack(content: Content) -> dict[str, bytes]:
    """Each member by name. Folders end in a slash."""
    with opened(content) as archive:
        members = archive.infolist()
        limits.UNPACKED_ZIP_BYTES.check(sum(member.file_size for member in members), "its zip archive")
        unpacked = {}
        for member in members:
            with open_member(archive, member) as stream:
                unpacked[member.filename] = stream.read(member.file_size + 1)
        return unpacked


def open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    # zipfile bounds only these two by the size asked for, and a header may lie.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ModelError(f"{member.filename!r} in its zip archive is neither stored nor deflated")
    return archive.open(member)


def align(member: zipfile.ZipInfo, position: int, alignment: int) -> None:
    """Pads its header, which is to be written at `position`, so that its content begins at a multiple."""
    is_large = member.file_size * _ZIP64_MARGIN > zipfile.ZIP64_LIMIT
    header = _LOCAL_HEADER_BYTES + len(member.filename.encode()) + _FIELD_HEADER.size + _ZIP64_FIELD_BYTES * is_large
    padding = -(position + header) % alignment
    member.extra = _FIELD_HEADER.pack(_PADDING_FIELD, padding) + bytes(padding)


def pack(contents: Mapping[str, bytes], modes: Mapping[str, int]) -> bytes:
    """A new zip. Without its mode, a folder is unpacked so that only root can enter it."""
    with zipfile.ZipFile(output := io.BytesIO(), "w") as archive:
        for name, content in contents.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = modes[name] << 16
            archive.writestr(member, content)
    return output.getvalue()


def repack(front: bytes, original: Content | None, changes: Mapping[str, bytes], alignment: int = 1) -> bytes:
    """`front`, then the zip in `original` with members replaced or added. Offsets count `front`."""
    members: dict[str, zipfile.ZipInfo] = {}
    contents, comment = dict(changes), b""
    if original is not None:
        contents = unpack(original) | contents
        with opened(original) as archive:
            members, comment = {member.filename: member for member in archive.infolist()}, archive.comment
    output = io.BytesIO(front)
    output.seek(0, io.SEEK_END)
    with zipfile.ZipFile(output, "w") as archive:
        archive.comment = comment
        for name, content in contents.items():
            # A new member is stored, as LiteRT's task libraries need, and dated 1980, so that runs repeat.
            member = copy.copy(members.get(name)) or zipfile.ZipInfo(name)
            if alignment > 1:
                member.file_size = len(content)
                align(member, output.tell(), alignment)
            archive.writestr(member, content)
    return output.getvalue()
