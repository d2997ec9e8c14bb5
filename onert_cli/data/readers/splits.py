"""Folders that were exported with their training, validation and test parts."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from onert_cli.data.readers.edge_impulse import LABEL_FILE, read_entries
from onert_cli.data.readers.folders import ROLES, TRAINING, entries_of, is_about_the_data
from onert_cli.data.readers.tables.files import TABLE_SUFFIXES
from onert_cli.errors import DataError


@dataclass(frozen=True)
class Part(os.PathLike[str]):
    """One split's files. Their labels may be listed with those of the other splits, under `root`."""

    root: Path
    path: Path
    role: str

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path) if self.path != self.root else f"{self.root} ({self.role})"


def find_parts(root: Path, suffixes: Collection[str] = TABLE_SUFFIXES) -> dict[str, Part | Path]:
    """By role: its subfolders or tables, or what Edge Impulse's list says. Empty if the folder has no splits."""
    try:
        entries = entries_of(root)
    except OSError:
        return {}
    folders = [entry for entry in entries if entry.is_dir()]
    if folders:
        is_split = all(folder.name.lower() in ROLES for folder in folders)
        return _by_role({folder: Part(root, folder, _role(folder.name)) for folder in folders}) if is_split else {}
    if (root / LABEL_FILE).is_file():
        roles = {ROLES.get(entry.category, TRAINING) for entry in read_entries(root / LABEL_FILE)}
        return {role: Part(root, root, role) for role in roles} if len(roles) > 1 else {}
    tables = [entry for entry in entries if entry.suffix.lower() in suffixes and not is_about_the_data(entry)]
    tables = [table for table in tables if table.stem.lower() != "sample_submission"]
    is_split = all(table.stem.lower() in ROLES for table in tables) and 2 * len(tables) >= len(entries) - 2
    return _by_role({table: table for table in tables}) if is_split else {}


def _role(name: str) -> str:
    return ROLES[Path(name).stem.lower()]


def _by_role(parts: Mapping[Path, Part | Path]) -> dict[str, Part | Path]:
    found: dict[str, Part | Path] = {}
    for path, part in parts.items():
        if (other := found.setdefault(_role(path.name), part)) != part:
            raise DataError(f"{other} and {path} are both the {_role(path.name)} part. Give the one to use.")
    return found
