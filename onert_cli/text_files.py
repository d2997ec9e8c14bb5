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

    # Its own first choice for a few short lines is '10Â°C' for '10°C', so the likeliest that decodes is taken.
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
    """For a file of any size: its first block that is not plain ASCII stands for it."""
    with path.open("rb") as file:
        while (block := bytearray(file.read(_BLOCK_BYTES))) and block.isascii():
            pass
        # A pair of ASCII bytes ends a character in all three encodings.
        while not block[-2:].isascii() and (pair := file.read(2)):
            block += pair
    return path.open(encoding=encoding_of(bytes(block), path), newline="")
