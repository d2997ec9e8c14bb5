"""A detector's class names in its metadata. A label file may start with a line for the background."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from onert_cli.errors import ModelError
from onert_cli.formats.detector_metadata import change_class_count
from onert_cli.formats.graphs import located
from onert_cli.formats.label_files import require_one_line
from onert_cli.formats.metadata import (
    CANNOT_RELABEL,
    ENTRY,
    LabelChanges,
    described_tensors,
    drop_calibration,
    label_lines,
    listed_files,
    listed_labels,
    merge_stats,
    packed_files,
    translated_labels,
)
from onert_cli.formats.output_metadata import describe_classes
from onert_cli.formats.reader import ModelFile
from onert_cli.formats.ultralytics import read_ultralytics


def read_detector_labels(file: ModelFile, class_count: int) -> tuple[str, ...]:
    """Without the background. Empty if the file has no list of that many: a runtime would run it all the same."""
    with suppress(ModelError):
        members = packed_files(file)
        ultralytics = read_ultralytics(members)
        if ultralytics and len(ultralytics.class_names) == class_count:
            return ultralytics.class_names
        for name in _label_files(file, members):
            if len(lines := label_lines(members[name])) in (class_count, class_count + 1):
                return tuple(lines[-class_count:])
    return ()


def rename_detector_classes(file: ModelFile, class_count: int, names: Sequence[str]) -> dict[str, bytes]:
    """The attachments that give these names to a detector that now has `class_count` classes."""
    require_one_line(names)
    with located(f"{file.name}: {CANNOT_RELABEL}"):
        members, attachments = packed_files(file), {}
        if listed := _label_files(file, members):
            old = label_lines(members[listed[0]])
            background = old[:1] if len(old) == class_count + 1 else []
            attachments = translated_labels(members, listed, [*background, *names])
    ultralytics = read_ultralytics(members)
    return attachments | (ultralytics.with_names(names) if ultralytics else {})


def relabel_detector(file: ModelFile, class_count: int, names: Sequence[str], keeps_old: bool) -> LabelChanges:
    """What must change for its `class_count` classes to become these. Only what is there is changed."""
    attachments = rename_detector_classes(file, class_count, names)
    if ENTRY not in file.metadata:
        return LabelChanges({}, attachments)
    content, members, change = bytearray(file.metadata[ENTRY]), packed_files(file), len(names) - class_count
    for tensor in described_tensors(file)[1]:
        merge_stats(content, tensor["stats"])
        if not keeps_old:
            drop_calibration(content, tensor)
        for name in listed_files(tensor, "AXIS_SCORE_CALIBRATION"):
            # A line for each class. An empty one stands for a class that has no curve.
            curves = members.get(name, b"").splitlines()
            count = max(len(curves), class_count) + change
            kept = curves if keeps_old else []
            attachments[name] = b"".join(curve + b"\n" for curve in kept) + b"\n" * (count - len(kept))
    change_class_count(file, content, change)
    return LabelChanges({ENTRY: bytes(content)}, attachments)


def add_label_file(
    file: ModelFile, changes: LabelChanges, position: int, lines: Sequence[str], gives_indices: bool
) -> LabelChanges:
    """With a label file for output `position`, if the model has metadata and no place for names.

    The output has a column for each line, or `gives_indices` into them. MediaPipe heeds only the kind that fits.
    """
    members = packed_files(file)
    if read_ultralytics(members) or _label_files(file, members):
        return changes
    changed = replace(file, metadata={**file.metadata, **changes.metadata})
    kind = "VALUE_LABELS" if gives_indices else "AXIS_LABELS"
    return changes.updated(describe_classes(changed, position, lines, was_features=False, file_type=kind))


def _label_files(file: ModelFile, members: Mapping[str, bytes]) -> list[str]:
    """The first is the default, and any others translate it."""
    ultralytics = read_ultralytics(members)
    outputs, kinds = described_tensors(file)[1], ("VALUE_LABELS", "AXIS_LABELS")
    names = (name for kind in kinds for tensor in outputs for name in listed_labels(tensor, kind, ultralytics))
    return [name for name in dict.fromkeys(names) if name in members]
