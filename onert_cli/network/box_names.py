"""The names of a detector's classes, which never include the background."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from onert_cli.data.classes import ClassNames, are_indices, find_class, has_any, name_classes, quote_some
from onert_cli.data.readers.arrays import class_name
from onert_cli.errors import DataError, UsageError
from onert_cli.formats.detector_labels import read_detector_labels
from onert_cli.network.class_names import ClassNamer
from onert_cli.tasks.detection.detector import Detector
from onert_cli.tasks.outputs import NewHead
from onert_cli.wording import plural

if TYPE_CHECKING:
    from onert_cli.data.readers.annotations import BoxSource


class BoxNamer(ClassNamer):
    def own_names(self, detector: Detector) -> ClassNames | None:
        """Those of the flag if they fit, else the model's."""
        given = self._unused
        if given is not None and len(given.names) == detector.class_count:
            return given
        if given is not None and len(given.names) == detector.class_count + detector.has_background:
            return replace(given, names=given.names[1:])
        return self._stated(detector)

    def name_boxes(
        self, detector: Detector, boxes: "BoxSource", head: NewHead | None
    ) -> tuple[ClassNames, tuple[str, ...], int]:
        """The names of the classes that the model will have, the names that it has now, and the number of classes."""
        if head is not None and not head.keeps_old:
            old = self._stated(detector)
            new = self._replacing(boxes, head.count)
            return replace(new, file=old.file if old else None), old.names if old else (), len(new.names)
        count, own = detector.class_count + ((head and head.count) or 0), self.own_names(detector)
        known = self._known(own, boxes, count, adds_classes=head is not None)
        if known is None and head is not None:
            known = ClassNames(tuple(map(str, range(detector.class_count))), "the model")
        remedy = partial(self._remedy, known, head, count, len(boxes.class_names))
        if known is not None and head is None and not are_indices(known.names, count):
            try:
                # This error has the file and the line, which finding one misspelt name takes.
                boxes.for_classes(tuple(map(class_name, known.names)), count)
            except DataError as error:
                unknown = sum(not find_class(name, known.names) for name in boxes.used_names)
                raise DataError(f"{error} {remedy(unknown) if unknown else ''}".strip()) from None
        names = name_classes(boxes.used_names, known, count, boxes.name, remedy)
        if known is None:
            return ClassNames(names), own.names if own else (), count
        # Added classes keep the order that the data gives them.
        kept = len(known.names)
        added = sorted(names[kept:], key=lambda name: find_class(name, boxes.class_names))
        return ClassNames((*names[:kept], *added), known.origin, known.file), own.names if own else (), count

    def _known(self, own: ClassNames | None, boxes: "BoxSource", count: int, adds_classes: bool) -> ClassNames | None:
        """What gives the classes their order: the flag, the model's `own` names, or else the data."""
        given = self._unused
        if given is not None and len(given.names) == count:
            return given
        if given is not None and (own is None or own.origin != given.origin):
            raise UsageError(f"--class-names has {plural(len(given.names), 'name')}, but there are {count} classes.")
        if own is not None:
            if own.file is None or given is not None or adds_classes or has_any(boxes.used_names, own.names):
                return own
            self._events.warn(f"{own.origin} has none of the data's classes, so it is taken for another model's.")
        if len(boxes.class_names) != count or are_indices(boxes.class_names, count):
            return None
        say = self._events.note if boxes.has_order or count == 1 else self._events.warn
        say(
            f"The model does not name its classes, so they are taken to be {quote_some(boxes.class_names)}, in "
            "that order. --class-names can give another."
        )
        return ClassNames(boxes.class_names, boxes.name)

    def _replacing(self, boxes: "BoxSource", count: int | None) -> ClassNames:
        if (given := self._unused) is not None:
            if count not in (None, len(given.names)):
                raise UsageError(f"--class-names has {plural(len(given.names), 'name')}, but --classes is {count}.")
            return replace(given, names=tuple(map(class_name, given.names)))
        names = boxes.class_names
        if count is None:
            if not names:
                raise DataError(f"--classes auto finds no class in {boxes.name}.")
            self._events.note(f"--classes auto: {boxes.name} has {plural(len(names), 'class')}.")
        elif len(names) != count:
            # Exports often declare a class that no box has.
            names = tuple(name for name in names if name in boxes.used_names)
            if are_indices(names, count):
                names = tuple(map(str, range(count)))
            elif len(names) != count:
                raise DataError(
                    f"{boxes.name} has boxes of {plural(len(names), 'class')} ({quote_some(names)}), but "
                    f"--classes is {count}. The background does not count. Pass --classes auto, or give all {count} "
                    "names with --class-names."
                )
        return ClassNames(names, boxes.name)

    def _stated(self, detector: Detector) -> ClassNames | None:
        """A file beside the model may begin with a line for the background."""
        count = detector.class_count
        if own := read_detector_labels(self._file, count):
            return ClassNames(own, "the model")
        for file in self._label_files(0):
            if len(file.names) in (count, count + 1):
                self._events.note(f"The model's class names are in {file.path}.")
                return ClassNames(file.names[-count:], str(file.path), file)
            self._events.note(
                f"{file.path} is not used: it has {plural(len(file.names), 'line')}, for {count} classes."
            )
        return None
