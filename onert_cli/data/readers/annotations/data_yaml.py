"""Ultralytics' data.yaml: the names of the classes, and where the pictures of each split are."""

import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from onert_cli.data.readers.annotations.entries import Annotations, Line, read_name, read_text
from onert_cli.data.readers.annotations.picture import find_pictures
from onert_cli.data.readers.annotations.yolo import has_boxes, labels_beside, read_yolo
from onert_cli.data.readers.folders import list_folder
from onert_cli.errors import DataError

YAML_SUFFIXES = (".yaml", ".yml")
_SPLIT_KEYS = {"train": ("train",), "val": ("val", "valid", "validation")}
_NOTHING = ("", "~", "null", "None")


@dataclass(frozen=True)
class Split:
    key: str
    pictures: list[Path]
    # Those that it names whole.
    folders: list[Path]
    warnings: list[str]


class DataYaml:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # This loader leaves every value as text, so that classes called `no` or `007` keep their names.
            document = yaml.load(read_text(path), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
            mark = getattr(error, "problem_mark", None)
            cause = getattr(error, "problem", None) or "it cannot be parsed"
            raise DataError(f"{Line(path, mark.line + 1) if mark else path} is not valid YAML: {cause}.") from None
        if not isinstance(document, dict):
            raise DataError(f"{path} does not describe a data set: it needs `train` and `names`.")
        self._document: dict[str, Any] = document

    @property
    def names(self) -> list[str]:
        names, count = self._document.get("names") or [], self._document.get("nc")
        if isinstance(names, dict) and set(names) == set(map(str, range(len(names)))):
            names = [names[str(index)] for index in range(len(names))]
        if not isinstance(names, list):
            raise DataError(f"{self.path}: `names` is neither a list nor numbered from 0 without gaps.")
        if names and isinstance(count, str) and count not in (str(len(names)), *_NOTHING):
            raise DataError(f"{self.path}: `nc` is {count[:40]}, but `names` has {len(names)}. Correct one of them.")
        return [read_name(name, f"{self.path}, names[{index}]") for index, name in enumerate(names)]

    @property
    def has_keypoints(self) -> bool:
        return "kpt_shape" in self._document

    @property
    def has_validation(self) -> bool:
        """Exports name a `val` folder even when they have none, and people repeat `train` there."""
        found = {self._find(entry, self._root) for entry in self._entries("val")[1]} - {None}
        return bool(found - {self._find(entry, self._root) for entry in self._entries("train")[1]})

    def split(self, name: str) -> Split:
        key, entries = self._entries(name)
        if not entries:
            raise DataError(f"{self.path} has no `{key}`. Add it, or give a folder of pictures in place of this file.")
        split = Split(key, [], [], [])
        for entry in entries:
            if (found := self._find(entry, self._root)) is None:
                raise DataError(
                    f"{self.path}: `{key}` is {entry}, which is not in {self._root}. Correct it, or `path`."
                )
            if found.is_dir():
                split.folders.append(found)
                split.pictures.extend(find_pictures(found))
            else:
                self._add_listed(found, split)
        if not split.pictures:
            raise DataError(f"{self.path}: `{key}` holds no pictures.")
        return split

    def annotations(self, split: Split) -> Annotations:
        folders = {folder: labels_beside(folder) for folder in {picture.parent for picture in split.pictures}}
        paired = {folders[picture.parent] / f"{picture.stem}.txt": str(picture) for picture in split.pictures}
        files = {path: picture for path, picture in paired.items() if os.path.lexists(path)}
        for folder in split.folders:
            labels = labels_beside(folder)
            for file in list_folder(labels).files:
                if file.suffix == ".txt" and labels / file not in files and has_boxes(labels / file):
                    files[labels / file] = str(folder / file.with_suffix(""))
        if not files:
            raise DataError(f"{self.path}: no picture of `{split.key}` has labels. Looked for {next(iter(paired))}.")
        annotations = read_yolo(self.path, files, self.names, self.path, self.has_keypoints)
        annotations.warnings += split.warnings
        return annotations

    @property
    def _root(self) -> Path:
        stated = self._document.get("path")
        return (self._find(stated, self.path.parent) if isinstance(stated, str) else None) or self.path.parent

    def _entries(self, split: str) -> tuple[str, list[str]]:
        key = next((key for key in _SPLIT_KEYS[split] if key in self._document), split)
        stated = self._document.get(key, [])
        entries = stated if isinstance(stated, list) else [stated]
        if not all(isinstance(entry, str) for entry in entries):
            raise DataError(f"{self.path}: `{key}` is neither a path nor a list of paths.")
        return key, [entry for entry in entries if entry not in _NOTHING]

    def _find(self, stated: str, root: Path) -> Path | None:
        """As stated, or else by its end: Roboflow starts paths with `../`, and others are of another machine."""
        path = PurePosixPath(stated.replace("\\", "/"))
        # A bare `images` could be another split's.
        ends = [Path(*path.parts[start:]) for start in range(1, len(path.parts)) if path.parts[start:] != ("images",)]
        tried = (folder / each for each in (path, *ends) for folder in (root, self.path.parent))
        return next((each for each in tried if os.path.exists(each)), None)

    def _add_listed(self, path: Path, split: Split) -> None:
        lines = ((number, line.strip()) for number, line in enumerate(read_text(path).split("\n"), 1) if line.strip())
        found = [(number, line, self._find(line, path.parent)) for number, line in lines]
        split.pictures.extend(picture for _, _, picture in found if picture is not None)
        if missing := [(number, line) for number, line, picture in found if picture is None]:
            number, line = missing[0]
            if len(missing) == len(found):
                raise DataError(f"{Line(path, number)}: there is no picture {line[:200]}, nor any other of this list.")
            split.warnings.append(
                f"Left out {len(missing):,} of the listed pictures, which are missing. The first is {line[:200]}, "
                f"at {Line(path, number)}."
            )
