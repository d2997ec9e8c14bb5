"""Additions to the TFLite metadata of an output, which lose nothing that our part of its schema leaves out.

A flatbuffer's references point only forwards. So the tables from the root down to the output are written again in
front of the old bytes, and their other fields point into those.
"""

import struct
from collections.abc import Mapping, Sequence

import flatbuffers
import numpy as np

from onert_cli.formats.flatbuffer import ALIGNMENT, Table
from onert_cli.formats.graphs import located
from onert_cli.formats.label_files import USUAL_NAME, require_one_line
from onert_cli.formats.metadata import CANNOT_RELABEL, ENTRY, SCHEMA, LabelChanges, described_subgraph, packed_files
from onert_cli.formats.reader import ModelFile

# How many fields each table has in the whole schema. All are references; a later one might not be.
_FIELD_COUNTS = {"ModelMetadata": 8, "SubGraphMetadata": 10, "TensorMetadata": 7}
_NAME, _DESCRIPTION, _CONTENT = 0, 1, 3
_FEATURE_PROPERTIES = 1
_SUBGRAPHS = SCHEMA.fields("ModelMetadata")["subgraphs"].slot
_OUTPUTS = SCHEMA.fields("SubGraphMetadata")["outputs"].slot
_STATS, _FILES = (SCHEMA.fields("TensorMetadata")[name].slot for name in ("stats", "associated_files"))
_FILE_TYPE = SCHEMA.fields("AssociatedFile")["type"].slot


class _UnknownFieldError(Exception):
    """Copying the table could change what the field means."""


def describe_classes(
    file: ModelFile, position: int, labels: Sequence[str], was_features: bool, file_type: str = "AXIS_LABELS"
) -> LabelChanges:
    """Gives output `position` a label file if there are `labels`, in a model that has metadata but no such file.

    What was said of an output that `was_features` is dropped, apart from its name and its documents.
    """
    nothing = LabelChanges({}, {})
    with located(f"{file.name}: {CANNOT_RELABEL}"):
        subgraph, members = described_subgraph(file), packed_files(file)
    if subgraph is None:
        return nothing
    outputs: list[Table] = subgraph["outputs"]
    kinds = [each.member("type") for tensor in outputs[position : position + 1] for each in tensor["associated_files"]]
    if not was_features and (not labels or file_type in kinds):
        return nothing
    require_one_line(labels)
    name = USUAL_NAME
    while name in members:
        name = f"new_{name}"
    kept = [not was_features or kind == "DESCRIPTIONS" for kind in kinds]
    try:
        content = _rewrite(file, position, kept, name if labels else None, file_type, was_features)
    except _UnknownFieldError:
        return nothing
    text = "".join(f"{label}\n" for label in labels).encode(errors="replace")
    return LabelChanges({ENTRY: content}, {name: text} if labels else {})


def _rewrite(
    file: ModelFile, position: int, kept: Sequence[bool], label_file: str | None, file_type: str, was_features: bool
) -> bytes:
    front, graph = _Front(file.metadata[ENTRY]), file.model.main
    root = front.fields(front.root, "ModelMetadata")
    subgraphs = front.items(root[_SUBGRAPHS])
    subgraph = front.fields(subgraphs[file.model.entry], "SubGraphMetadata")
    outputs = front.items(subgraph.get(_OUTPUTS))
    # MediaPipe wants every output described and named, or none.
    outputs += [front.table({_NAME: front.text(graph.operands[index].name)}) for index in graph.outputs[len(outputs) :]]
    tensor = front.fields(outputs[position], "TensorMetadata") if outputs[position] <= front.start else {}
    files = [each for each, stays in zip(front.items(tensor.get(_FILES)), kept, strict=True) if stays]
    if label_file is not None:
        kind = SCHEMA.number("AssociatedFile", "type", file_type) or 0
        files.append(front.table({_NAME: front.text(label_file)}, {_FILE_TYPE: kind}))
    tensor.setdefault(_NAME, front.text(graph.operands[graph.outputs[position]].name))
    if was_features:
        highest, lowest = (front.builder.CreateNumpyVector(np.array([bound], np.float32)) for bound in (1, 0))
        tensor = {
            _NAME: tensor[_NAME],
            _DESCRIPTION: front.text("The probability of each class."),
            _CONTENT: front.table({1: front.table({})}, {0: _FEATURE_PROPERTIES}),
            _STATS: front.table({0: highest, 1: lowest}),
        }
    outputs[position] = front.table(tensor | {_FILES: front.vector(files)})
    subgraphs[file.model.entry] = front.table(subgraph | {_OUTPUTS: front.vector(outputs)})
    front.builder.Finish(front.table(root | {_SUBGRAPHS: front.vector(subgraphs)}), SCHEMA.identifier)
    return bytes(front.builder.Output())


class _Front:
    """Builds in front of a checked flatbuffer. Old and new objects alike go by their distance from the end."""

    def __init__(self, old: bytes) -> None:
        self._old, self.builder = old, flatbuffers.Builder()
        self.builder.Prep(ALIGNMENT, len(old))
        self.start: int = self.builder.CreateByteVector(old) - 4
        self.root = self._follow(self.start)

    def _read(self, place: int, form: str) -> int:
        if not 0 <= self.start - place <= len(self._old) - struct.calcsize(form):
            raise _UnknownFieldError
        return int(struct.unpack_from(form, self._old, self.start - place)[0])

    def _follow(self, place: int) -> int:
        target = place - self._read(place, "<I")
        self._read(target, "<I")
        return target

    def fields(self, table: int, kind: str) -> dict[int, int]:
        """What an old table refers to, by slot."""
        vtable = table + self._read(table, "<i")
        offsets = [self._read(vtable - at, "<H") for at in range(4, self._read(vtable, "<H"), 2)]
        if any(offsets[_FIELD_COUNTS[kind] :]):
            raise _UnknownFieldError
        return {slot: self._follow(table - offset) for slot, offset in enumerate(offsets) if offset}

    def items(self, vector: int | None) -> list[int]:
        if vector is None:
            return []
        return [self._follow(vector - 4 * (1 + index)) for index in range(self._read(vector, "<I"))]

    def text(self, value: str) -> int:
        return int(self.builder.CreateString(value))

    def vector(self, items: Sequence[int]) -> int:
        self.builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            self.builder.PrependUOffsetTRelative(item)
        return int(self.builder.EndVector())

    def table(self, references: Mapping[int, int], tags: Mapping[int, int] = {}) -> int:
        self.builder.StartObject(max([*references, *tags], default=-1) + 1)
        for slot, target in references.items():
            self.builder.PrependUOffsetTRelativeSlot(slot, target, 0)
        for slot, tag in tags.items():
            self.builder.PrependUint8Slot(slot, tag, 0)
        return int(self.builder.EndObject())
