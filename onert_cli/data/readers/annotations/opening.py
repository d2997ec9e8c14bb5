"""Opens pictures and their annotations together, since the annotations decide which pictures are samples."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from onert_cli.data.readers.annotations.box_source import BoxSource
from onert_cli.data.readers.annotations.coco import read_coco
from onert_cli.data.readers.annotations.data_yaml import YAML_SUFFIXES, DataYaml
from onert_cli.data.readers.annotations.entries import Annotations
from onert_cli.data.readers.annotations.findings import Findings
from onert_cli.data.readers.annotations.formats import (
    FORMATS,
    PICTURE_FOLDERS,
    YAML_NAMES,
    find_annotations,
    read_annotations,
)
from onert_cli.data.readers.annotations.pairing import pair
from onert_cli.data.readers.annotations.picture import Picture, find_pictures, measure
from onert_cli.data.readers.annotations.placing import place_boxes
from onert_cli.data.readers.folders import PICTURE_SUFFIXES
from onert_cli.data.readers.opening import located
from onert_cli.data.readers.pictures import PictureSource
from onert_cli.data.readers.wanted import Opened, Wanted
from onert_cli.errors import DataError, MissingLabelsError
from onert_cli.options import PathLike

_HELD_OUT_FOLDERS = ("val", "valid", "validation", "test")
# Longer numbers are times or hashes, and JSON readers round them.
_LONGEST_ID = 15


@dataclass(frozen=True)
class Annotated(Opened):
    labels: BoxSource = field()


@dataclass(frozen=True)
class Unannotated(Opened):
    pictures: Sequence[Picture] = ()
    # By class name, where a COCO file gives them.
    category_ids: Mapping[str, int | str] = field(default_factory=dict)


def open_annotated(
    data: PathLike, labels: PathLike | None, wanted: Wanted, split: str = "train", flag: str = "--labels"
) -> Annotated:
    """`split` is "train" or "val", for the formats that hold both. Without `labels`, looks beside the pictures."""
    with located(data) as (path, _):
        paths, annotations = _gather(path, None if labels is None else _existing(labels), split, flag)
        findings = Findings()
        paired = pair(paths, annotations, path, findings)
        samples, pictures = _open(path, list(paired), [entry.id for entry in paired.values()], wanted)
        return Annotated(samples, place_boxes(annotations, pictures, list(paired.values()), findings))


def open_unannotated(data: PathLike, wanted: Wanted, split: str = "val") -> Unannotated:
    """Given a COCO file, its pictures with its ids, so that results can be scored against it."""
    with located(data) as (path, _):
        if path.is_file() and path.suffix.lower() == ".json":
            annotations, findings = read_coco(path), Findings()
            paired = pair(_pictures_in(_folder_of(path)), annotations, path.parent, findings)
            samples, pictures = _open(path, list(paired), [entry.id for entry in paired.values()], wanted)
            samples.notes += tuple(findings.sentences(are_warnings=True))
            return Unannotated(samples, None, pictures, annotations.category_ids)
        if path.is_file() and path.suffix.lower() in YAML_SUFFIXES:
            chosen = DataYaml(path).split(split)
            paths, notes = list(dict.fromkeys(chosen.pictures)), [f"{path}: took `{chosen.key}`.", *chosen.warnings]
        else:
            given, path = path, _picture_folder(path) if path.is_dir() else path
            paths, notes = _pictures_in(path), [f"The pictures are those in {path}."] * (path != given)
        samples, pictures = _open(path, paths, [None] * len(paths), wanted)
        samples.notes += tuple(notes)
        return Unannotated(samples, None, pictures)


def has_validation(data: PathLike) -> bool:
    """Whether it is a data.yaml, or the folder of one, with other pictures under `val` than under `train`."""
    with located(data) as (path, _):
        described = _yaml_of(path)
        return described is not None and DataYaml(described).has_validation


def _existing(given: PathLike) -> Path:
    with located(given) as (path, _):
        return path


def _gather(data: Path, labels: Path | None, split: str, flag: str) -> tuple[list[Path], Annotations]:
    if (path := _yaml_of(data)) and (labels is None or path == data):
        described = DataYaml(path)
        chosen = described.split(split)
        paths = list(dict.fromkeys(chosen.pictures))
        annotations = described.annotations(chosen) if labels is None else read_annotations(labels, paths, split)
        annotations.notes.append(f"{path}: took the pictures of `{chosen.key}`.")
        return paths, annotations
    if labels is None and data.is_file() and data.suffix.lower() in (".json", ".csv", ".tsv", ".xml"):
        data, labels = _folder_of(data), data
    if labels is not None:
        paths = _pictures_in(_picture_folder(data) if data.is_dir() else data)
        return paths, _for_one(read_annotations(labels, paths, split), data)
    folder = _picture_folder(data) if data.is_dir() else data.parent
    if (folder / "train").is_dir() and any((folder / name).is_dir() for name in _HELD_OUT_FOLDERS):
        raise DataError(f"{folder} holds several splits. Give one of them, such as {folder / 'train'}.")
    paths = _pictures_in(folder if data.is_dir() else data)
    if (labels := find_annotations(folder, paths)) is None:
        raise MissingLabelsError(f"No boxes are given for {data}, and none lie beside it. Pass {flag} with {FORMATS}.")
    annotations = _for_one(read_annotations(labels, paths, split), data)
    annotations.notes.insert(0, f"The boxes are those in {labels}.")
    return paths, annotations


def _for_one(annotations: Annotations, data: Path) -> Annotations:
    """Beside a single picture, the others are not missing."""
    stem = data.stem.casefold()
    own = [entry for entry in annotations.entries if any(stem in name.casefold() for name in entry.names)]
    return replace(annotations, entries=own) if data.is_file() and own else annotations


def _yaml_of(data: Path) -> Path | None:
    if data.is_dir():
        return next((data / name for name in YAML_NAMES if (data / name).is_file()), None)
    return data if data.suffix.lower() in YAML_SUFFIXES else None


def _picture_folder(root: Path) -> Path:
    """A data set's root may also hold masks and previews, under the pictures' own names."""
    if any(path.suffix.lower() in PICTURE_SUFFIXES for path in root.iterdir()):
        return root
    return next((root / name for name in PICTURE_FOLDERS if (root / name).is_dir()), root)


def _folder_of(labels: Path) -> Path:
    """The pictures of a file of annotations: beside it or, for one in annotations/, beside that folder."""
    is_apart = labels.parent.name.lower() == "annotations" and not find_pictures(labels.parent)
    return _picture_folder(labels.parent.parent if is_apart else labels.parent)


def _pictures_in(path: Path) -> list[Path]:
    if not path.is_dir():
        if path.suffix.lower() not in PICTURE_SUFFIXES:
            raise DataError(f"{path}: boxes need pictures. Give a folder of them, one picture, or a data.yaml.")
        return [path]
    if not (paths := find_pictures(path)):
        raise DataError(f"{path} holds no pictures.")
    return paths


def _open(
    data: Path, paths: Sequence[Path], ids: Sequence[int | str | None], wanted: Wanted
) -> tuple[PictureSource, list[Picture]]:
    """Checks every file. One with no id gets the number in its name if each has its own, or else its place from 1."""
    whole = [Path(os.path.abspath(path)) for path in paths]
    folder = Path(os.path.abspath(data) if data.is_dir() else os.path.commonpath([path.parent for path in whole]))
    if not all(path.is_relative_to(folder) for path in whole):
        folder = Path(os.path.commonpath([path.parent for path in whole]))
    names = [path.relative_to(folder) for path in whole]
    measured = [measure(path, name.as_posix()) for path, name in zip(paths, names, strict=True)]
    samples = PictureSource(str(data), folder, names, wanted)
    numbers = [int(path.stem) for path in paths if path.stem.isdecimal() and len(path.stem) <= _LONGEST_ID]
    usual = numbers if len(set(numbers)) == len(paths) else range(1, len(paths) + 1)
    return samples, [
        replace(each, id=number if own is None else own, placement=samples.placement(each.height, each.width))
        for each, own, number in zip(measured, ids, usual, strict=True)
    ]
