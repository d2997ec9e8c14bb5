"""`--anchors`: a line for each anchor, as MediaPipe's tools write them, after an optional line about the offsets."""

import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from onert_cli import limits
from onert_cli.errors import DataError
from onert_cli.ir import Array
from onert_cli.options import PathLike
from onert_cli.tasks.detection.anchors import Coding

_HEADER_WORDS = ("x", "y", "w", "h")
_FORM = "An anchor is x_center, y_center, width and height, as shares of the picture's sides."
_CODING = "order=yx|xy, scales=X,Y,W,H and sizes=log|linear|corners"
# Anchors overhang a picture, but never by this many times its side.
_MOST_SIDES = 8


def read_anchors(path: PathLike, count: int, usual: Coding) -> tuple[Array, Coding | None]:
    """The rows as (x, y, width, height), and their coding if the file states any of it."""
    try:
        limits.LABEL_FILE_BYTES.check(Path(path).stat().st_size, str(path))
        content = Path(path).read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None
    text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    rows: list[list[float]] = []
    coding, order = None, [0, 1, 2, 3]
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        where, cells = f"{path}, line {number}", re.findall(r"[^\s,;\"]+", line)
        if line.startswith("#"):
            for name, value in _settings(line):
                coding = _with_setting(coding or usual, name, value.strip(", "), where)
        elif not rows and sorted(letters := [*map(_letter, cells)]) == sorted(_HEADER_WORDS):
            order = [*map(letters.index, _HEADER_WORDS)]
        elif cells:
            values = _numbers(cells)
            row = [values[place] for place in order] if len(values) == 4 else []
            if not row or min(row[2:]) <= 0 or max(map(abs, row)) > _MOST_SIDES:
                raise DataError(f"{where} has '{line[:60]}'. {_FORM}")
            rows.append(row)
    if len(rows) != count:
        raise DataError(f"{path} has {len(rows):,} anchors, but the model gives scores for {count:,}.")
    return np.array(rows, np.float32), coding


def _settings(comment: str) -> list[tuple[str, str]]:
    """Beside one that we know, an unknown name is misspelt. Any other comment may say what it likes."""
    pairs = re.findall(r"\b([a-z_]+)\s*=\s*([a-z]+|[^a-z]*)", comment.lower())
    return pairs if any(name in ("order", "scales", "sizes") for name, _ in pairs) else []


def _letter(heading: str) -> str:
    """None for a corner, such as x_min, which must not pass for a centre."""
    heading = heading.lower()
    return "" if "min" in heading else re.sub(r"^(cent(er|re)|c)_?", "", heading)[:1]


def _numbers(cells: list[str]) -> list[float]:
    """None at all, unless every one is finite."""
    try:
        values = [*map(float, cells)]
    except ValueError:
        return []
    return values if all(map(math.isfinite, values)) else []


def _with_setting(coding: Coding, name: str, value: str, where: str) -> Coding:
    if name == "order" and value in ("yx", "xy"):
        return replace(coding, y_first=value == "yx")
    if name == "sizes" and value in ("log", "linear", "corners"):
        return replace(coding, sizes=value)
    if name == "scales" and len(scales := _numbers(value.split(","))) == 4 and min(scales) > 0:
        return replace(coding, scales=tuple(scales))
    raise DataError(f"{where} has {name}={value[:40]}. The settings are {_CODING}.")
