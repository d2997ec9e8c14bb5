"""Bytes to text, for every file that people save themselves."""

import math
from pathlib import Path
from typing import TextIO

from onert_cli.errors import DataError
from onert_cli.limits import Limit

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BLOCK_BYTES = 1 << 16


def not_text(path: Path) -> DataError:
    return DataError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252 throughout. Save it as UTF-8.")


def encoding_of(content: bytes, path: Path) -> str:
    # Here, so that other runs do not pay for the import.
    from charset_normalizer import from_bytes

    # A few short lines are too little for its own ranking, which takes '10°C' for '10Â°C'.
    readings = from_bytes(content, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
    reading = min(readings, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if reading is None:
        raise not_text(path)
    return "utf_8_sig" if reading.bom and reading.encoding == "utf_8" else reading.encoding


def read_text_file(path: Path, limit: Limit) -> str:
    """With every kind of line end as a line feed."""
    if not path.is_file():
        raise DataError(f"{path} is not a readable file. It may be a broken link.")
    limit.check(path.stat().st_size, str(path))
    content = path.read_bytes()
    text = content.decode(encoding_of(content, path))
    if "\0" in text:
        raise not_text(path)
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")


def open_text_file(path: Path) -> TextIO:
    """For a file of any size: its first lines that are not plain ASCII stand for it."""
    with path.open("rb") as file:
        while (lines := file.read(_BLOCK_BYTES) + file.readline(1 << 25)) and lines.isascii():
            pass
    # A line feed in UTF-16 has a second byte.
    return path.open(encoding=encoding_of(lines + bytes(len(lines) % 2), path), newline="")
