"""TFLite metadata: how inputs are scaled and what classes are called. See schema/tflite_metadata.fbs."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from onert_cli import limits
from onert_cli.errors import ModelError
from onert_cli.formats import archive
from onert_cli.formats.flatbuffer import Flatbuffer, Table
from onert_cli.formats.graphs import located
from onert_cli.formats.label_files import require_one_line
from onert_cli.formats.reader import ModelFile
from onert_cli.formats.schema import load_schema
from onert_cli.formats.ultralytics import Ultralytics, read_ultralytics
from onert_cli.ir import Graph, Shape
from onert_cli.ir.decisions import scores_behind

ENTRY = "TFLITE_METADATA"
SCHEMA = load_schema("tflite_metadata")
CANNOT_RELABEL = "its metadata cannot be given the new classes"


class Normalization(NamedTuple):
    """The model takes (x - mean) / std. Each has one value, or one per channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]


@dataclass
class ModelDescription:
    """Keys are positions in the main subgraph's inputs or outputs."""

    normalization: dict[int, Normalization] = field(default_factory=dict)
    # One name per class.
    labels: dict[int, tuple[str, ...]] = field(default_factory=dict)
    ultralytics: Ultralytics | None = None
    # Teachable Machine's float export, which is known only by its name.
    is_teachable_machine: bool = False
    # Why something is missing above. A warning, unless the caller needed it.
    problems: list[str] = field(default_factory=list)


class LabelChanges(NamedTuple):
    """Arguments for `write_model`."""

    metadata: dict[str, bytes]
    attachments: dict[str, bytes]

    def updated(self, later: "LabelChanges") -> "LabelChanges":
        return LabelChanges(self.metadata | later.metadata, self.attachments | later.attachments)


def read_description(file: ModelFile) -> ModelDescription:
    """Never raises: a runtime would run the model whatever state its metadata is in."""
    description, graph = ModelDescription(), file.model.main
    description.is_teachable_machine = PurePath(file.name).name.startswith("model_unquant.")

    @contextmanager
    def noting(part: str) -> Iterator[None]:
        try:
            with located(f"{file.name}: {part}"):
                yield
        except ModelError as error:
            description.problems.append(str(error))

    members: dict[str, bytes] = {}
    with noting("its attached files"):
        members = packed_files(file)
    ultralytics = description.ultralytics = read_ultralytics(members)
    with noting("its metadata"):
        inputs, outputs = described_tensors(file)
        for position, (tensor, index) in enumerate(zip(inputs, graph.inputs, strict=False)):
            with noting(f"the normalization of input {position}"):
                if normalization := _normalization(tensor, graph.operands[index].shape):
                    description.normalization[position] = normalization
        for position, (tensor, index) in enumerate(zip(outputs, graph.outputs, strict=False)):
            with noting(f"the labels of output {position}"):
                if names := listed_labels(tensor, "AXIS_LABELS", ultralytics):
                    description.labels[position] = _labels(members, names[0], _scores_shape(graph, index))
    if ultralytics and graph.outputs and len(ultralytics.class_names) in graph.operands[graph.outputs[0]].shape[1:]:
        description.labels.setdefault(0, ultralytics.class_names)
    return description


def rename_classes(file: ModelFile, position: int, labels: Sequence[str]) -> dict[str, bytes]:
    """The attachments that give output `position` these classes. Only lists of its present classes are rewritten."""
    require_one_line(labels)
    with located(f"{file.name}: {CANNOT_RELABEL}"):
        outputs, members = described_tensors(file)[1], packed_files(file)
        shape = _scores_shape(file.model.main, file.model.main.outputs[position])
        ultralytics = read_ultralytics(members) if position == 0 else None
        listed = listed_labels(outputs[position], "AXIS_LABELS", ultralytics) if position < len(outputs) else []
        names = [name for name in listed if _is_label_list(members.get(name), shape)]
        others = outputs[:position] + outputs[position + 1 :]
        if shared := set(names) & {name for other in others for name in listed_files(other, "AXIS_LABELS")}:
            raise ModelError(f"another output also takes its labels from {min(shared)!r}")
        attachments = translated_labels(members, names, labels) if names else {}
    return attachments | (ultralytics.with_names(labels) if ultralytics else {})


def _scores_shape(graph: Graph, output: int) -> Shape:
    return graph.operands[scores_behind(graph, output)].shape


def _is_label_list(content: bytes | None, shape: Shape) -> bool:
    """One line for each class. A batch axis of 1 must not make a label list of every one-line file."""
    lengths = [length for length in shape if length > 1] or [1]
    return content is not None and b"\0" not in content and len(label_lines(content)) in lengths


def relabel(file: ModelFile, position: int, labels: Sequence[str]) -> LabelChanges:
    """What must change for output `position` to get a new head. Only what is there is changed."""
    attachments, outputs = rename_classes(file, position, labels), described_tensors(file)[1]
    if position >= len(outputs):
        return LabelChanges({}, attachments)
    tensor = outputs[position]
    # A calibration curve belongs to the old head, and no curve means "leave the score alone".
    attachments |= dict.fromkeys(listed_files(tensor, "AXIS_SCORE_CALIBRATION"), b"\n" * len(labels))
    content = bytearray(file.metadata[ENTRY])
    drop_calibration(content, tensor)
    merge_stats(content, tensor["stats"])
    return LabelChanges({ENTRY: bytes(content)}, attachments)


def described_subgraph(file: ModelFile) -> Table | None:
    """What the metadata says of the main subgraph."""
    subgraphs = Flatbuffer(file.metadata[ENTRY], SCHEMA).root["subgraphs"] if ENTRY in file.metadata else []
    return subgraphs[file.model.entry] if file.model.entry < len(subgraphs) else None


def described_tensors(file: ModelFile) -> tuple[list[Table], list[Table]]:
    """Its inputs and its outputs."""
    subgraph = described_subgraph(file)
    return ([], []) if subgraph is None else (subgraph["inputs"], subgraph["outputs"])


def packed_files(file: ModelFile) -> dict[str, bytes]:
    return {} if file.zip_start is None else archive.unpack(file.content)


def listed_files(tensor: Table, file_type: str) -> list[str]:
    return [each.text("name") for each in tensor["associated_files"] if each.member("type") == file_type]


def listed_labels(tensor: Table, file_type: str, ultralytics: Ultralytics | None) -> list[str]:
    """Without Ultralytics' description, which its exports list as if it were a label file."""
    return [name for name in listed_files(tensor, file_type) if ultralytics is None or name != ultralytics.member]


def _normalization(tensor: Table, shape: Shape) -> Normalization | None:
    for unit in tensor["process_units"]:
        if unit.member("options_type") == "Normalization" and unit["options"] is not None:
            mean, std = unit["options"]["mean"], unit["options"]["std"]
            if not {mean.size, std.size} <= {1, *shape} - {0}:
                raise ModelError(f"{mean.size} means and {std.size} deviations do not fit {list(shape)}")
            if not (np.isfinite(mean).all() and np.isfinite(std).all() and std.all()):
                raise ModelError("the mean and std must be finite, and the std not 0")
            return Normalization(tuple(mean.tolist()), tuple(std.tolist()))
    return None


def label_lines(content: bytes) -> list[str]:
    limits.LABEL_FILE_BYTES.check(len(content), "a label file")
    return [line.strip() for line in content.decode("utf-8-sig", "replace").rstrip().split("\n")]


def _labels(members: Mapping[str, bytes], name: str, shape: Shape) -> tuple[str, ...]:
    if name not in members:
        raise ModelError(f"the file {name!r} is not packed with the model")
    labels = label_lines(members[name])
    if not _is_label_list(members[name], shape):
        raise ModelError(f"{name!r} has {len(labels)} lines, but the output's shape is {list(shape)}")
    return tuple(labels)


def translated_labels(members: Mapping[str, bytes], names: Sequence[str], labels: Sequence[str]) -> dict[str, bytes]:
    """A class that the first file already names keeps its translations; a new one has its name in all."""
    old = label_lines(members.get(names[0], b""))
    line_of = {label: line for line, label in enumerate(old)}
    # A name may occur twice, as "crane" does in ImageNet.
    lines = [line if old[line : line + 1] == [label] else line_of.get(label) for line, label in enumerate(labels)]
    files = {}
    for name in names:
        known: dict[int | None, str] = dict(enumerate(label_lines(members.get(name, b""))))
        text = "".join(f"{known.get(line) or label}\n" for line, label in zip(lines, labels, strict=True))
        files[name] = text.encode(errors="replace")
    return files


def drop_calibration(content: bytearray, tensor: Table) -> None:
    units = tensor["process_units"]
    kept = [index for index, unit in enumerate(units) if unit.member("options_type") != "ScoreCalibration"]
    if len(kept) < len(units):
        start = tensor.positions["process_units"]
        offsets = struct.unpack_from(f"<{len(units)}I", content, start)
        # Each offset counts from its own place in the vector.
        moved = [offsets[index] + 4 * (index - place) for place, index in enumerate(kept)]
        struct.pack_into(f"<{1 + len(kept)}I", content, start - 4, len(kept), *moved)


def merge_stats(content: bytearray, stats: Table | None) -> None:
    """Bounds per class become one bound for all."""
    for name, widest in (("min", np.min), ("max", np.max)):
        if stats is not None and stats[name].size > 1:
            struct.pack_into("<If", content, stats.positions[name] - 4, 1, widest(stats[name]))
