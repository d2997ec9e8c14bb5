"""Tells which format a path holds, and finds the annotations and class names that nobody pointed at."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from onert_cli.data.readers.annotations.coco import is_coco, read_coco
from onert_cli.data.readers.annotations.data_yaml import YAML_SUFFIXES, DataYaml
from onert_cli.data.readers.annotations.entries import Annotations
from onert_cli.data.readers.annotations.table import read_box_table
from onert_cli.data.readers.annotations.voc import read_xml
from onert_cli.data.readers.annotations.yolo import has_boxes, labels_beside, read_yolo
from onert_cli.data.readers.arrays import class_name
from onert_cli.data.readers.folders import list_folder
from onert_cli.data.readers.opening import is_table
from onert_cli.errors import DataError
from onert_cli.formats.label_files import read_label_file

PICTURE_FOLDERS = ("images", "Images", "JPEGImages")
YAML_NAMES = ("data.yaml", "data.yml", "dataset.yaml")
FORMATS = "a COCO .json, a .csv, or a folder of Pascal VOC .xml or YOLO .txt files"
_NAME_FILES = ("classes.txt", *YAML_NAMES, "obj.names", "classes.names", "_darknet.labels")
# As in set/train/labels and set/labels/train.
_LEVELS_UP = 2


def read_annotations(path: Path, pictures: Sequence[Path], split: str) -> Annotations:
    suffix = path.suffix.lower()
    if path.is_dir():
        return _read_folder(path, pictures, split)
    if suffix == ".json":
        return read_coco(path)
    if suffix == ".xml":
        return _ordered(read_xml(path, path.parent, [Path(path.name)]), path.parent)
    if suffix == ".txt" and (has_boxes(path) or [path.stem] == [picture.stem for picture in pictures]):
        return _read_texts(path, path.parent, [Path(path.name)])
    if is_table(path):
        return _ordered(read_box_table(path, split), path.parent)
    advice = " A data.yaml is given in place of the pictures." * (suffix in YAML_SUFFIXES)
    raise DataError(f"{path}: a detector's labels are {FORMATS}.{advice}")


def find_annotations(folder: Path, pictures: Sequence[Path]) -> Path | None:
    """Among the pictures of `folder`, or where data sets usually keep them."""
    named, places = Path(os.path.abspath(folder)), [folder, labels_beside(folder)]
    root = None
    if named.name in PICTURE_FOLDERS:
        root = folder.parent if folder.name == named.name else named.parent
        places += [root / "Annotations", root / "annotations"]
    for place in filter(Path.is_dir, dict.fromkeys(places)):
        files = list_folder(place).files
        if _with_suffix(files, ".xml") or _paired_texts(files, pictures):
            return place
        if whole := _whole_files(place, files):
            return _only(whole, place)
    if root is None:
        return None
    # Not its subfolders, which may hold anything.
    files = [Path(path.name) for path in sorted(root.iterdir()) if path.is_file() and not path.name.startswith(".")]
    whole = [root / file for file in files if file.name == "annotations.xml"] or _whole_files(root, files)
    return _only(whole, root) if whole else None


def _read_folder(folder: Path, pictures: Sequence[Path], split: str) -> Annotations:
    files = list_folder(folder).files
    xml, texts = _with_suffix(files, ".xml"), _paired_texts(files, pictures)
    if xml:
        if others := sorted({file.stem for file in texts} - {file.stem for file in xml}):
            raise DataError(
                f"{folder} has Pascal VOC files such as {xml[0]}, but only YOLO files for other pictures, such as "
                f"{others[0]}.txt. Save them all in one format."
            )
        return _ordered(read_xml(folder, folder, xml), folder)
    paired = set(texts)
    if texts := [file for file in _with_suffix(files, ".txt") if file in paired or has_boxes(folder / file)]:
        return _read_texts(folder, folder, texts)
    if whole := _whole_files(folder, files):
        return read_annotations(_only(whole, folder), pictures, split)
    raise DataError(f"{folder} holds no annotations for these pictures. A detector's labels are {FORMATS}.")


def _read_texts(name: Path, folder: Path, files: Sequence[Path]) -> Annotations:
    names_file = next(_name_files(folder), None)
    names = _read_names(names_file) if names_file else []
    has_keypoints = names_file is not None and names_file.suffix in YAML_SUFFIXES and DataYaml(names_file).has_keypoints
    pictures = {folder / file: str(file.with_suffix("")) for file in files}
    annotations = read_yolo(name, pictures, names, names_file, has_keypoints)
    annotations.notes.append(
        f"{names_file} names the classes of {name}."
        if names
        else f"No classes.txt or data.yaml is near {name}, so its classes go by their indices."
    )
    return annotations


def _ordered(annotations: Annotations, folder: Path) -> Annotations:
    """Formats that spell out each name take only their order from a list, and only if it has just those."""
    used = {mark.name for entry in annotations.entries for mark in entry.marks}
    if not annotations.declared and (path := next(_name_files(folder), None)):
        with suppress(DataError):
            if used == set(names := _read_names(path)):
                annotations.declared = names
    return annotations


def _name_files(folder: Path) -> Iterator[Path]:
    """Nearest first. Farther up, a labels.txt is more likely a model's."""
    above = folder.parents if len(folder.parts) >= _LEVELS_UP and ".." not in folder.parts else folder.resolve().parents
    paths = [folder / name for name in (*_NAME_FILES, "labels.txt")]
    paths += [parent / name for parent in above[:_LEVELS_UP] for name in _NAME_FILES]
    return filter(os.path.isfile, paths)


def _read_names(path: Path) -> list[str]:
    if path.suffix in YAML_SUFFIXES:
        return DataYaml(path).names
    names = [class_name(name) for name in read_label_file(path).names]
    return [name or str(index) for index, name in enumerate(names)] if any(names) else []


def _with_suffix(files: Sequence[Path], suffix: str) -> list[Path]:
    return [file for file in files if file.suffix.lower() == suffix]


def _paired_texts(files: Sequence[Path], pictures: Sequence[Path]) -> list[Path]:
    stems = {class_name(name).casefold() for picture in pictures for name in (picture.stem, picture.name)}
    return [file for file in _with_suffix(files, ".txt") if class_name(file.stem).casefold() in stems]


def _whole_files(folder: Path, files: Sequence[Path]) -> list[Path]:
    """Those that may describe all the pictures."""
    coco = [folder / file for file in _with_suffix(files, ".json") if is_coco(folder / file)]
    return coco or [folder / file for file in _with_suffix(files, ".csv")]


def _only(files: Sequence[Path], folder: Path) -> Path:
    if len(files) > 1:
        raise DataError(f"{folder} has several files of annotations, such as {files[0]} and {files[1]}. Name one.")
    return files[0]
