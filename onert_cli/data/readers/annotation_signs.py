"""Tells boxes from other labels without reading them, and without importing their readers."""

import os
import re
from pathlib import Path

from onert_cli.data.readers.folders import PICTURE_SUFFIXES
from onert_cli.data.readers.opening import Given, is_table

_ANNOTATION_SUFFIXES = (".json", ".xml", ".yaml", ".yml")
_SNIFFED_BYTES = 8192
_PICTURE_OR_CORNER = re.compile("|".join([*map(re.escape, sorted(PICTURE_SUFFIXES)), "x.?min", "file.?name", "image"]))


def looks_annotated(data: Given, labels: Given | None) -> bool:
    """For a detector: whether these are pictures with boxes, as opposed to arrays of the values that it should give."""
    if not isinstance(data, str | os.PathLike) or not isinstance(labels, str | os.PathLike | None):
        return False
    path = Path(os.path.expanduser(data if labels is None else labels))
    if os.path.isdir(path) or path.suffix.lower() in {*_ANNOTATION_SUFFIXES, *PICTURE_SUFFIXES}:
        return True
    if not is_table(path):
        return False
    # One picture and its own YOLO file.
    if labels is not None and Path(data).suffix.lower() in PICTURE_SUFFIXES and Path(data).stem == path.stem:
        return True
    try:
        with path.open("rb") as file:
            start = file.read(_SNIFFED_BYTES)
    except OSError:
        return False
    # Without its zeros, UTF-16 reads as ASCII.
    return bool(_PICTURE_OR_CORNER.search(start.replace(b"\0", b"").decode("latin-1").lower()))
