"""Which files of a folder are samples, and what gives them their labels."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from onert_cli.data.readers import edge_impulse
from onert_cli.data.readers.arrays import ArraySource, class_name
from onert_cli.data.readers.folders import (
    ROLES,
    TRAINING,
    Listing,
    classes_of,
    is_about_the_data,
    list_folder,
    refuse_splits,
)
from onert_cli.data.readers.splits import Part
from onert_cli.data.readers.tables.keyed import FileFinder, named_files, read_keyed_table
from onert_cli.data.readers.wanted import Opened, Wanted
from onert_cli.data.source import Picked, Source
from onert_cli.errors import DataError
from onert_cli.wording import plural

# What Roboflow, Hugging Face and people call the table in a flat folder that labels its files.
_LABEL_TABLES = ("_classes.csv", "metadata.csv", "labels.csv")
TABLES, TEXT_FILES = "tables", "text files"


@dataclass(frozen=True)
class Catalogue:
    # For messages.
    name: str
    folder: Path
    # From the folder.
    files: list[Path]
    # One for each file.
    labels: Source | None = None
    # Whether a table gave those, and whether the user named it as the labels.
    has_label_columns: bool = False
    is_table_given: bool = False
    notes: tuple[str, ...] = ()

    def opened(self, samples: Source) -> Opened:
        samples.notes = (*self.notes, *samples.notes)
        return Opened(samples, self.labels, are_from_table=self.is_table_given)

    def only(self, files: Sequence[Path]) -> "Catalogue":
        kept = set(files)
        places = [place for place, file in enumerate(self.files) if file in kept]
        if not places:
            raise DataError(f"No file in {self.name} has a label in {self.labels.name if self.labels else 'a list'}.")
        labels = self.labels and Picked(self.labels, np.array(places))
        return replace(self, files=[self.files[place] for place in places], labels=labels)


class _FileLabels(ArraySource):
    def __init__(self, names: Sequence[str], name: str, files: Sequence[Path]) -> None:
        super().__init__(np.array(names), name)
        self._files = files

    def locate(self, index: int) -> str:
        return str(self._files[index])


def is_label_file(file: Path) -> bool:
    """Or any other file that describes the samples, and is none."""
    name = file.name.lower()
    return name in (*_LABEL_TABLES, edge_impulse.LABEL_FILE, "labels.txt") or is_about_the_data(file)


def catalogue_folder(
    given: Path | Part, listing: Listing, is_sample: Callable[[Path], bool], kind: str, wanted: Wanted
) -> Catalogue:
    """`kind` is what the samples are called."""
    folder = Path(given)
    files = [file for file in listing.files if is_sample(file)]
    if not files:
        raise DataError(f"{folder} holds no pictures, sounds or tables. Put them in one subfolder per class.")
    if kind in (TABLES, TEXT_FILES) and _are_in_class_folders(files):
        # Beside class folders, such a file is a list or a note.
        files = [file for file in files if len(file.parts) > 1]
    others = sorted(file for file in set(listing.files) - set(files) if not is_label_file(file))
    plain = Catalogue(str(given), folder, wanted.sift(files) if wanted.sift else files)
    listed = _with_labels(plain, given, listing, is_sample, wanted) if wanted.needs_labels else plain
    if listed.labels is None and wanted.needs_labels:
        refuse_splits(folder, plain.files)
        listed = plain if kind == TABLES and wanted.table.label is not None else _by_layout(plain, listing, kind)
    notes = list(listed.notes)
    if others:
        notes.append(f"{folder}: left out {len(others):,} files that are not {kind}, such as {others[0]}.")
    if empty := sorted(set(listing.subfolders) - {file.parts[0] for file in files}):
        notes.append(f"{folder}: left out the subfolders {empty}, which hold no {kind}.")
    return replace(listed, notes=tuple(notes))


def catalogue_table(path: Path, is_sample: Callable[[Path], bool], wanted: Wanted) -> Catalogue:
    """The files that a table names, which lie in or under its folder."""
    folder, files = path.parent, list(dict.fromkeys(map(Path, named_files(path, None))))
    if not all(os.path.isfile(folder / file) for file in files):
        names = {file.name.casefold() for file in files}
        files = [file for file in list_folder(folder).files if file.name.casefold() in names]
    files = [file for file in files if is_sample(file)]
    needs_labels = wanted.needs_labels and wanted.label_table is None
    if (keyed := read_keyed_table(path, folder, files, wanted.table.label, needs_labels)) is None:
        raise DataError(f"{path} has file names in its first rows, but not in most of the others.")
    return Catalogue(str(path), folder, *keyed, has_label_columns=True)


def _by_layout(plain: Catalogue, listing: Listing, kind: str) -> Catalogue:
    names = classes_of(plain.folder, plain.files)
    if names is None and kind == TABLES:
        # punch.csv, and punch.2.csv for a second recording.
        names = [class_name(file.name.partition(".")[0]) for file in plain.files]
        stems = [re.sub(r"[ _-]*\d+$", "", name) for name in names]
        are_takes = all(map(str.__ne__, stems, names)) and 1 < len(set(stems)) < len(set(names))
        names = stems if are_takes else names
    if names is None:
        return plain
    labels = _FileLabels(names, plain.name, plain.files)
    labels.warnings = tuple(
        f"The subfolders of {plain.folder} give the classes, and its {file} is not used. --labels would use it."
        for file in listing.files
        if str(file).lower() in _LABEL_TABLES and named_files(plain.folder / file)
    )
    return replace(plain, labels=labels)


def _with_labels(
    plain: Catalogue, given: Path | Part, listing: Listing, is_sample: Callable[[Path], bool], wanted: Wanted
) -> Catalogue:
    """From a table or a list, where there is one."""
    folder, root = plain.folder, given.root if isinstance(given, Part) else plain.folder
    if wanted.label_table is not None:
        # The table may cover the other splits too.
        everything = list_folder(root).files if root != folder else []
        others = [Path(os.path.relpath(root / file, folder)) for file in everything]
        others = [file for file in others if file.parts[0] == os.pardir and is_sample(file)]
        listed = _by_table(plain, wanted.label_table, others, wanted)
        return replace(listed, is_table_given=listed.has_label_columns)
    for place in (folder, root):
        if (place / edge_impulse.LABEL_FILE).is_file():
            role = given.role if isinstance(given, Part) and root == folder else None
            return _by_list(plain, place / edge_impulse.LABEL_FILE, role)
    tables = [file for file in listing.files if str(file).lower() in _LABEL_TABLES]
    if not tables or _are_in_class_folders(plain.files):
        return plain
    return _by_table(plain, folder / tables[0], [], wanted)


def _are_in_class_folders(files: Sequence[Path]) -> bool:
    return len({file.parts[0] for file in files if len(file.parts) > 1}) > 1


def _by_table(plain: Catalogue, table: Path, others: Sequence[Path], wanted: Wanted) -> Catalogue:
    if (keyed := read_keyed_table(table, plain.folder, [*plain.files, *others], wanted.table.label)) is None:
        return plain
    listed = replace(plain, files=keyed[0], labels=keyed[1], has_label_columns=True).only(plain.files)
    return _noting_unlisted(listed, plain.files, table)


def _by_list(plain: Catalogue, path: Path, role: str | None) -> Catalogue:
    """With a `role`, the folder holds several splits, and only the list tells them apart."""
    entries, finder = edge_impulse.read_entries(path), FileFinder(plain.files)
    is_shared, labels, foreign = path.parent != plain.folder, {}, set()
    for number, entry in enumerate(entries, 1):
        name = os.path.relpath(path.parent / entry.path.replace("\\", "/"), plain.folder)
        found = finder.find(name)
        if is_shared and name.startswith(os.pardir):
            continue
        if len(found) != 1:
            raise DataError(f"{path}, entry {number}: {plain.folder} has no file {entry.path[:200]!r}.")
        if role is not None and ROLES.get(entry.category, TRAINING) != role:
            foreign.add(found[0])
        elif entry.label:
            labels[found[0]] = entry.label
    if not (files := [file for file in plain.files if file in labels]):
        raise DataError(f"{path} gives no file of {plain.name} a label.")
    listed = replace(plain, files=files, labels=_FileLabels([labels[file] for file in files], str(path), files))
    return _noting_unlisted(listed, [file for file in plain.files if file not in foreign], path)


def _noting_unlisted(listed: Catalogue, files: Sequence[Path], origin: Path) -> Catalogue:
    if not (unlisted := sorted(set(files) - set(listed.files))):
        return listed
    assert listed.labels is not None
    listed.labels.warnings += (
        f"{listed.folder}: left out {plural(len(unlisted), 'file')} that {origin} gives no label, such as "
        f"{unlisted[0]}.",
    )
    return listed
