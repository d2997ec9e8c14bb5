"""Where the names of an output's classes come from: the flag, the model's file, or a label file beside it."""

import os
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from onert_cli.data.classes import ClassNames, are_indices, has_any, name_classes
from onert_cli.data.labels import holds_values, names_in
from onert_cli.data.mask_labels import keeps_own_numbers
from onert_cli.data.naming import Port
from onert_cli.data.readers.arrays import class_name
from onert_cli.data.readers.tables.numbers import any_reading, is_number
from onert_cli.data.source import Source
from onert_cli.errors import DataError, OnertTrainError, UsageError
from onert_cli.events import Events
from onert_cli.formats import ModelDescription, ModelFile
from onert_cli.formats.label_files import (
    USUAL_NAME,
    LabelFile,
    label_paths,
    model_path,
    read_label_file,
    read_packaged_labels,
)
from onert_cli.formats.package import Package
from onert_cli.options import DataOptions, PathLike
from onert_cli.tasks.base import Task
from onert_cli.tasks.outputs import NewHead
from onert_cli.wording import plural

_FLAG = "--class-names"
_Place = TypeVar("_Place")


class ClassNamer:
    """Names the classes of each task in turn. The flag goes to the first that it fits."""

    def __init__(self, file: ModelFile, description: ModelDescription, options: DataOptions, events: Events) -> None:
        self._file, self._description, self._events = file, description, events
        self._unused = _read_flag(options.class_names)
        self._is_fit = options.offers("classes")

    @property
    def given_count(self) -> int | None:
        """How many classes the flag names, for `--classes auto`."""
        if self._unused is not None and len(self._unused.names) < 2:
            raise UsageError(f"{_FLAG} has {plural(len(self._unused.names), 'name')}, and a classifier needs two.")
        return None if self._unused is None else len(self._unused.names)

    def name(self, task: Task, labels: Source, head: NewHead | None, old_width: int, is_last: bool) -> Task:
        found, count = names_in(labels), task.class_count or task.output.layout.width
        kept = count if head is None else old_width * head.keeps_old
        known = self._take_flag(task, kept, is_last)
        if known is None and task.class_count and not (task.output.head and task.output.head.follows):
            known = self._find(task.port, count if head is None else old_width, () if head else found)
        file = known.file if known else None
        if known is not None and not kept and known.origin != _FLAG:
            known = None
        if (known is None or are_indices(known.names, count)) and len(labels.stated_names) == count:
            known = ClassNames(labels.stated_names, labels.name)
        if keeps_own_numbers(labels, known.names if known else (), count):
            found = set()
        if known is None and head is not None and kept:
            known = ClassNames(tuple(map(str, range(kept))), "the model")
        names = name_classes(found, known, count, labels.name, partial(self._remedy, known, head, count, len(found)))
        is_unnamed = known is None or are_indices(known.names, count)
        is_guess = bool(kept and is_unnamed and names and names[:kept] != (known.names if known else ()))
        if is_guess and head is not None:
            self._events.warn(
                "The model has no label file, so the names are taken in sorted order and the last is a new class: "
                f"'{names[-1]}'. If that is wrong, give the old classes in order with {_FLAG}."
            )
        # Keras and torchvision sort numbered folders as text, with 10 before 2.
        is_guess |= bool(kept > 10 and found and known is None)
        if not found and (number := _misplaced_number(names)) is not None and not _are_shares(labels, task):
            self._events.warn(
                f"The labels in {labels.name} are taken as indices, so one that reads '{number}' does not mean the "
                f"class '{number}', whose index is {names.index(number)}."
            )
        classes = ClassNames(names, known.origin if known else "", file, is_guess)
        self._check_package(task.port, classes, head)
        return replace(task, classes=classes)

    def known_names(self, port: Port, count: int) -> ClassNames | None:
        """For answers, with no labels to go by."""
        if (given := self._unused) is not None and len(given.names) == count:
            self._unused = None
            return given
        return self._find(port, count, ())

    def require_flag_used(self) -> None:
        if self._unused is not None:
            raise UsageError(f"{_FLAG} has {plural(len(self._unused.names), 'name')}, and no output as many classes.")

    def _remedy(self, known: ClassNames | None, head: NewHead | None, count: int, found: int, unknown: int) -> str:
        """For `unknown` names, of those `found` in the labels. It names no flag that the command lacks."""
        can_resize = self._is_fit and head is None
        if known is None and head is not None:
            return f"Correct the number given to --classes, or give all {count} names with {_FLAG}."
        if known is None:
            new_head = f", or pass --classes {found} for a new head" * (can_resize and found > 1)
            return f"Give all {count} in order with {_FLAG}{new_head}."
        if known.origin == _FLAG:
            return f"Correct the labels or {_FLAG}."
        if head is not None and are_indices(known.names, count):
            return f"Give the old classes in order with {_FLAG}."
        if head is not None:
            return "Correct the labels, or the number given to --add-classes."
        if not can_resize:
            return f"Correct the labels, or give the model's classes with {_FLAG}."
        replacing = f"--classes {found} to replace those classes or " * (found > 1)
        return f"Pass {replacing}--add-classes {unknown} to keep them."

    def _check_package(self, port: Port, classes: ClassNames, head: NewHead | None) -> None:
        may_rename = self._is_fit and port.position == 0 and (head is not None or classes.origin == _FLAG)
        is_copied = isinstance(self._file.package, Package)
        packaged = self._read(read_packaged_labels, self._file) if may_rename and is_copied else None
        if packaged is not None and tuple(map(class_name, packaged.names)) != classes.names:
            self._events.warn(
                f"{packaged.path} names the old classes, and a written package keeps it as it is. Replace it there "
                "before the application reads it."
            )

    def _take_flag(self, task: Task, kept: int, is_last: bool) -> ClassNames | None:
        given = self._unused
        if given is not None and task.class_count and len(given.names) in (task.class_count, kept):
            self._unused = None
            return given
        if given is not None and is_last:
            count = task.class_count or "no"
            raise UsageError(
                f"{_FLAG} has {plural(len(given.names), 'name')}, but '{task.port.name}' has {count} classes."
                + " A file needs one name on each line." * (given.file is not None)
            )
        return None

    def _find(self, port: Port, count: int, used: Collection[str]) -> ClassNames | None:
        """`used` are the names in the labels, unless those may all be new."""
        if port.position is None:
            return None
        if len(own := self._description.labels.get(port.position, ())) == count:
            return ClassNames(own, "the model")
        for file in self._label_files(port.position):
            if len(file.names) != count:
                say = self._events.warn if _lists_any(file, used, count) else self._events.note
                say(f"{file.path} is not used: it has {plural(len(file.names), 'line')}, for {count} classes.")
            elif not has_any(used, file.names):
                self._events.warn(
                    f"{file.path} has none of the class names in the data, so it is taken for another model's."
                )
            else:
                self._events.note(f"The model's class names are in {file.path}.")
                return ClassNames(file.names, str(file.path), file)
        return None

    def _label_files(self, position: int) -> list[LabelFile]:
        """The surest first: a `labels.txt` beside the model may be any model's."""
        beside = [self._read(read_label_file, path) for path in label_paths(model_path(self._file), position)]
        own = [file for file in beside if file and file.path.name != USUAL_NAME]
        return list(dict.fromkeys(filter(None, [*own, self._read(read_packaged_labels, self._file), *beside])))

    def _read(self, read: Callable[[_Place], LabelFile | None], place: _Place) -> LabelFile | None:
        """Nobody asked for this file, so its faults must not stop the run."""
        try:
            return read(place)
        except (OSError, OnertTrainError) as error:
            self._events.note(f"A label file is not used: {error}")
            return None


def _misplaced_number(names: Sequence[str]) -> str | None:
    """Of names that all read as numbers, as TRUE and FALSE do, the first that is also another class's index."""
    numbers = list(map(any_reading, names))
    places = (at for at, number in enumerate(numbers) if number != at and number in range(len(names)))
    return next((names[at] for at in places), None) if all(map(is_number, names)) else None


def _are_shares(labels: Source, task: Task) -> bool:
    """One-hot rows and a teacher's answers name no class by its number."""
    return task.output.layout.width > 1 and holds_values(labels, task.output.layout.shape)


def _lists_any(file: LabelFile, used: Collection[str], count: int) -> bool:
    """Whether it lists some of these names in whatever form. A label for each sample is no such list: it repeats."""
    words = [word for part in re.split(r"[,;\"'\[\]]", ",".join(file.names)) if (word := part.strip())]
    return len(set(words)) == len(words) and not are_indices(used, count) and has_any(used, words)


def _read_flag(given: PathLike | Sequence[str] | None) -> ClassNames | None:
    if given is None:
        return None
    if isinstance(given, str | os.PathLike) and os.path.exists(given):
        try:
            file = read_label_file(Path(given))
        except OSError as error:
            raise DataError(f"Cannot read {given}: {error.strerror}.") from None
        names = file.names
    elif isinstance(given, os.PathLike) or (isinstance(given, str) and "," not in given):
        raise DataError(f"{_FLAG} {given}: there is no such file. Give a file, or names with commas between them.")
    else:
        file, names = None, tuple(str(name).strip() for name in (given.split(",") if isinstance(given, str) else given))
    if "" in names:
        raise UsageError(f"{_FLAG}: the name of class {names.index('')} is empty.")
    return ClassNames(names, _FLAG, file)
