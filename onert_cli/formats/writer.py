"""The user's file with new numbers: a patched copy if that can be done, else a rebuilt one."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from types import MappingProxyType

import numpy as np

from onert_cli.errors import ModelError
from onert_cli.formats import archive
from onert_cli.formats.edits import Edit, list_edits, tensor_table
from onert_cli.formats.flatbuffer import Table
from onert_cli.formats.graphs import located
from onert_cli.formats.memory_plans import refit_memory_plans
from onert_cli.formats.reader import ModelFile, decode_model
from onert_cli.formats.rebuild import attach, check_rebuildable, rebuild
from onert_cli.ir import Array, Operand, TensorId
from onert_cli.ir.mapping import Content, joined, release, require_unchanged

_NOTHING: Mapping[str, bytes] = MappingProxyType({})
_QUANTIZATION_VECTORS = ("scale", "zero_point", "min", "max")


def write_model(
    file: ModelFile,
    tensors: Mapping[TensorId, Operand],
    metadata: Mapping[str, bytes] = _NOTHING,
    attachments: Mapping[str, bytes] = _NOTHING,
) -> Content:
    """The file with tensors replaced, and with metadata entries and members of its zip replaced or added."""
    with located(file.name):
        require_unchanged(file.content)
        metadata = {**metadata, **refit_memory_plans(file, tensors)}
        if attachments and file.zip_start is not None:
            old = archive.unpack(file.content)
            attachments = {name: content for name, content in attachments.items() if old.get(name) != content}

        if metadata.keys() <= file.metadata.keys() and (patched := _patch(file, tensors, metadata)) is not None:
            return attach(file, patched[: file.zip_start], attachments) if attachments else patched
        # Rebuilding changes the tables, so it gets its own.
        root = decode_model(file.content).root
        groups = _group_equal_data(list_edits(file, root, tensors, metadata))
        users = _Ownership(file, root).users
        for group in groups:
            _apply(group, root, users)
        return rebuild(file, root, attachments)


def _patch(file: ModelFile, tensors: Mapping[TensorId, Operand], metadata: Mapping[str, bytes]) -> Content | None:
    """None unless every new value fits over its old one."""
    ownership = _Ownership(file, file.flatbuffer.root)
    parts: list[Array] = []
    end, old = 0, np.frombuffer(file.content, np.uint8)
    groups = _group_equal_data(list_edits(file, file.flatbuffer.root, tensors, metadata))
    places = {ownership.place_for(group): group[0].value for group in groups}
    if None in places:
        return None
    for start in sorted(filter(None, places)):
        parts += old[end:start], np.ascontiguousarray(places[start]).view(np.uint8)
        end = start + places[start].nbytes
    patched = joined([*parts, old[end:]])
    release(old)
    return patched


def check_writable(file: ModelFile, tensors: Collection[TensorId], rebuilds: bool = False) -> None:
    """Raise if new values for `tensors` could not be written. `rebuilds`: shapes or metadata change too."""
    root = file.flatbuffer.root
    ownership = _Ownership(file, root)

    @cache
    def scale_users(subgraph: int) -> Counter[int]:
        details = (
            each["quantization"] and each["quantization"]["details"] for each in root["subgraphs"][subgraph]["tensors"]
        )
        return Counter(each["scales"] for each in details if each and each.kind == "BlockwiseQuantization")

    vectors = []
    for tensor in tensors:
        operand, table = file.model.operand(tensor), tensor_table(root, tensor)
        if operand.is_constant and operand.size:
            vectors.append((table, "data"))
        if not operand.is_real or (operand.quantization is not None and operand.quantization.is_implied):
            # A bias that may come to need a scale of its own.
            rebuilds |= operand.type in ("int32", "int64")
        elif operand.quantization is not None and operand.quantization.block:
            scales = table["quantization"]["details"]["scales"]
            if scale_users(tensor.subgraph)[scales] > 1:
                raise ModelError(f"'{operand.name}' cannot be trained: it shares the scales of its blocks.")
            vectors.append((tensor_table(root, tensor._replace(tensor=scales)), "data"))
        elif operand.quantization is not None:
            quantization = table["quantization"]
            vectors += [(quantization, name) for name in _QUANTIZATION_VECTORS if quantization[name].size]
    if rebuilds or any(ownership.own_span(*vector) is None for vector in vectors):
        with located(file.name):
            check_rebuildable(file)


def _group_equal_data(edits: Sequence[Edit]) -> list[list[Edit]]:
    """Tensors that share a buffer and get the same new bytes go on sharing it. Any other edit is alone."""
    groups: list[list[Edit]] = []
    by_buffer: dict[int, list[list[Edit]]] = defaultdict(list)
    for edit in edits:
        known = by_buffer[edit.table["buffer"]] if (edit.table.kind, edit.name) == ("Tensor", "data") else []
        group = next((group for group in known if np.array_equal(group[0].value, edit.value)), [])
        if not group:
            known.append(group)
            groups.append(group)
        group.append(edit)
    return groups


class _Ownership:
    """Which bytes have no other users than those that change, and so can be overwritten."""

    def __init__(self, file: ModelFile, root: Table) -> None:
        self._buffers = root["buffers"]
        owners = [tensor for subgraph in root["subgraphs"] for tensor in subgraph["tensors"]]
        self.users = Counter(owner["buffer"] for owner in owners + root["metadata"])
        # Buffer 0 stands for "no data", so it is never one tensor's own.
        self.users.update([0, *root["metadata_buffer"].tolist()])
        spans = np.array([span for span in file.flatbuffer.spans if span[0] < span[1]])
        self._starts, self._ends = np.sort(spans, axis=0).T.copy()

    def own_span(self, table: Table, name: str, owners: int = 1) -> range | None:
        if name == "data":
            if self.users[table["buffer"]] > owners:
                return None
            table = self._buffers[table["buffer"]]
        if name not in table.positions:
            return None
        span = range(table.positions[name], table.positions[name] + table[name].nbytes)
        overlapping = self._starts.searchsorted(span.stop) - self._ends.searchsorted(span.start, "right")
        return span if overlapping == 1 else None

    def place_for(self, group: Sequence[Edit]) -> int | None:
        """Where the new value can be written over the old one."""
        edit = group[0]
        if edit.name not in ("data", *_QUANTIZATION_VECTORS):
            return None
        span = self.own_span(edit.table, edit.name, len(group))
        return span.start if span is not None and len(span) == edit.value.nbytes else None


def _apply(group: Sequence[Edit], root: Table, users: Counter[int]) -> None:
    edit = group[0]
    table = edit.table
    if edit.name == "data":
        buffers, index = root.values.setdefault("buffers", []), table["buffer"]
        # The last user keeps the old buffer, so none is left without one.
        if users[index] > len(group):
            users[index] -= len(group)
            if not buffers:
                buffers.append(Table(root.schema, "Buffer"))
            # A buffer that lay after the flatbuffer is split into two that do.
            buffers.append(Table(root.schema, "Buffer", dict(buffers[index].values)))
            for each in group:
                each.table.values["buffer"] = len(buffers) - 1
        table = buffers[table["buffer"]]
    table.values[edit.name] = edit.value
