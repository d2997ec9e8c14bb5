"""Edge Impulse's `info.labels`, which lists the files of an export with their labels and splits."""

from pathlib import Path
from typing import Any, NamedTuple

from onert_cli import limits
from onert_cli.data.readers.arrays import class_name
from onert_cli.data.readers.tables.files import read_json
from onert_cli.errors import DataError

LABEL_FILE = "info.labels"


class Entry(NamedTuple):
    # From the list's own folder.
    path: str
    category: str
    # Empty for a file that has none.
    label: str


def read_entries(path: Path) -> list[Entry]:
    document = read_json(path)
    if not isinstance(document, dict) or not isinstance(document.get("files"), list):
        raise DataError(f"{path} is not Edge Impulse's list: it has no 'files'.")
    return [_entry(each, f"{path}, entry {number}") for number, each in enumerate(document["files"], 1)]


def _entry(listed: Any, place: str) -> Entry:
    if not isinstance(listed, dict) or not isinstance(listed.get("path"), str):
        raise DataError(f"{place} has no 'path'.")
    label = listed.get("label")
    label = label if isinstance(label, dict) else {"label": label}
    if label.get("type") == "multi-label":
        raise DataError(f"{place}: {listed['path']!r} has labels for stretches of time. Cut it into a file for each.")
    name = "" if label.get("label") is None else class_name(str(label["label"]))
    limits.CLASS_NAME.check(len(name), place)
    return Entry(listed["path"], str(listed.get("category", "")).lower(), name.encode(errors="replace").decode())
