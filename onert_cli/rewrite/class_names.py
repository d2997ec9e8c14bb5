"""Puts class names where the application finds them: in the model if it has a place for them, else beside it."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from onert_cli.data.readers.arrays import class_name
from onert_cli.errors import OnertTrainError
from onert_cli.files import check_destination, is_stream
from onert_cli.formats import ModelFile, read_description, rename_classes
from onert_cli.formats.bundle import Bundle
from onert_cli.formats.detector_labels import read_detector_labels, rename_detector_classes
from onert_cli.formats.label_files import (
    USUAL_NAME,
    LabelFile,
    label_paths,
    model_path,
    own_label_path,
    read_label_file,
    read_packaged_labels,
    require_one_line,
)
from onert_cli.formats.output import output_container
from onert_cli.options import PathLike
from onert_cli.tasks.base import Task
from onert_cli.tasks.detection.task import Detection


def renamed_attachments(file: ModelFile, tasks: Sequence[Task]) -> dict[str, bytes]:
    """For the outputs that `file` gives other names than the tasks do."""
    labels = read_description(file).labels
    attachments: dict[str, bytes] = {}
    for task in tasks:
        position, names = task.port.position, task.class_names
        if isinstance(task, Detection):
            own = read_detector_labels(file, task.class_count)
            if own and names and tuple(map(class_name, own)) != tuple(map(class_name, names)):
                attachments |= rename_detector_classes(file, task.class_count, names)
        elif (
            position is not None
            and len(labels.get(position, ())) == len(names) > 0
            and tuple(map(class_name, labels[position])) != names
        ):
            attachments |= rename_classes(file, position, names)
    return attachments


def bundled_label_files(original: ModelFile, tasks: Sequence[Task], output: PathLike) -> dict[str, bytes]:
    """The `labels.txt` for the written bundle, if it has one for the first output."""
    if not isinstance(output_container(original, output), Bundle):
        return {}
    task, old = tasks[0], None
    with suppress(OnertTrainError):
        old = read_packaged_labels(original)
    main = original.model.main
    if (
        old is None
        or not (task.class_count and task.takes_names)
        or not (task.port.position == 0 or isinstance(task, Detection))
    ):
        return {}
    is_for_output = len(old.names) in main.operands[main.outputs[0]].shape
    if not is_for_output and (task.classes.file is None or task.classes.file.path != old.path):
        return {}
    names = (*_background_line(task), *map(task.class_name, range(task.class_count)))
    require_one_line(names)
    is_right = tuple(map(class_name, old.names)) == names or not (task.has_names or task.output.head)
    return {USUAL_NAME: (old if is_right else replace(old, names=names)).encode()}


def label_files_beside(
    original: ModelFile, file: ModelFile, tasks: Sequence[Task], output: PathLike, has_new_head: bool
) -> list[LabelFile]:
    """For the outputs whose names `file`, the model to be written, cannot hold."""
    files, is_bundled = [], bool(bundled_label_files(original, tasks, output))
    for task in () if is_stream(output) else tasks:
        position = 0 if isinstance(task, Detection) else task.port.position
        if position is None or not (task.class_count and task.takes_names) or (position == 0 and is_bundled):
            continue
        # An application that had to read a file beside the model goes on reading one.
        holds_names = len(_names_inside(file, task, task.class_count)) == task.class_count
        old_count = task.detector.class_count if isinstance(task, Detection) else 0
        if holds_names and (task.classes.file is None or _names_inside(original, task, old_count)):
            continue
        names = (*_background_line(task), *map(task.class_name, range(task.class_count)))
        # A file that is already there would give its names to the new classes.
        if task.has_names or (has_new_head and label_paths(output, position)):
            require_one_line(names)
            source, own = task.classes.file, own_label_path(output, position)
            path = _choose_path(own, names, source, original, output)
            # The user's own file is left alone while it is right.
            if path == own or not _holds(path, names):
                check_destination(path)
                files.append(replace(source, path=path, names=names) if source else LabelFile(path, names))
    return files


def _names_inside(file: ModelFile, task: Task, count: int) -> Sequence[str]:
    """`count` tells whether a detector's list begins with the background."""
    if isinstance(task, Detection):
        return read_detector_labels(file, count)
    return read_description(file).labels.get(task.port.position or 0, ())


def _background_line(task: Task) -> tuple[str, ...]:
    """A detector's application counts its lines as the old file did."""
    source = task.classes.file
    if not isinstance(task, Detection) or source is None or len(source.names) != task.detector.class_count + 1:
        return ()
    return () if source.names == task.class_names else source.names[:1]


def _choose_path(
    own: Path, names: tuple[str, ...], source: LabelFile | None, original: ModelFile, output: PathLike
) -> Path:
    """An application that reads `labels.txt` gets one, unless that would take another model's away."""
    usual, model = own.with_name(USUAL_NAME), model_path(original)
    if source is None or source.path.name != USUAL_NAME or source.path.is_relative_to(model) or os.path.exists(own):
        return own
    replaces_model = os.path.realpath(output) == os.path.realpath(model)
    is_ours = replaces_model and os.path.realpath(usual) == os.path.realpath(source.path)
    return usual if is_ours or not os.path.exists(usual) or _holds(usual, names) else own


def _holds(path: Path, names: tuple[str, ...]) -> bool:
    with suppress(OSError, OnertTrainError):
        return tuple(map(class_name, read_label_file(path).names)) == names
    return False
