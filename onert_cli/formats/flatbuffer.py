"""A flatbuffer as a tree of tables: decoded with every offset checked, and encoded again."""

import struct
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import flatbuffers
import numpy as np

from onert_cli import limits
from onert_cli.errors import ModelError
from onert_cli.formats.schema import Field, Schema
from onert_cli.ir import Array
from onert_cli.ir.mapping import Content

ALIGNMENT = 16


@dataclass(eq=False)
class Table:
    """Vectors are arrays, strings are bytes. A table that the file uses twice is decoded twice."""

    schema: Schema
    kind: str
    # Only the fields that are present.
    values: dict[str, Any] = field(default_factory=dict)
    # Where each decoded scalar, and the first element of each vector, lies in the file.
    positions: dict[str, int] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Any:
        """An absent field reads as its default, as empty, or as None if it is one table."""
        if name in self.values:
            return self.values[name]
        absent = self.schema.fields(self.kind)[name]
        if absent.kind == "vector":
            return np.empty(0, absent.type)
        return {"string": b"", "tables": []}.get(absent.kind, absent.default)

    def text(self, name: str) -> str:
        return str(self[name], "utf-8", "replace")

    def member(self, name: str) -> str:
        """An enum field's value by name."""
        return self.schema.members(self.kind, name).get(self[name], f"UNKNOWN_{self[name]}")


class Flatbuffer:
    """A decoded buffer, and what is needed to change it safely."""

    def __init__(self, content: Content, schema: Schema) -> None:
        self.content, self.schema = content, schema
        # (start, end) of everything read, once per use.
        self.spans: list[tuple[int, int]] = []
        # Fields that the schema lacks, which encoding would drop.
        self.unknown: set[str] = set()
        self._spent = 0
        self._vtables: dict[tuple[str, int], list[tuple[Field, int]]] = {}
        self._views: dict[tuple[int, int, str], Array] = {}
        if schema.identifier and content[4:8] != schema.identifier:
            raise ModelError(f"expected the identifier {schema.identifier!r}, found {content[4:8]!r}")
        self._claim(0, 8)
        self.root = self._table(schema.root, self._follow(0))

    def spend(self, size: int) -> None:
        """Count bytes of work, so that tables which all point at one big vector cannot multiply it."""
        self._spent += size
        limits.EXPANSION.check(self._spent // max(len(self.content), 2**16), "its tables overlap")

    def view(self, start: int, count: int, dtype: str) -> Array:
        """The file's own bytes, read-only. The same range always gives the same array."""
        size = count * np.dtype(dtype).itemsize
        self._claim(start, size)
        key = (start, count, dtype)
        # Byte vectors are weights, which many tensors may share and nobody walks.
        if key not in self._views or dtype != "uint8":
            self.spend(size)
        return self._views.setdefault(key, np.frombuffer(self.content, dtype, count, start))

    def _claim(self, start: int, size: int) -> None:
        self._check(start, size)
        self.spans.append((start, start + size))

    def _check(self, start: int, size: int) -> None:
        if start < 0 or start + size > len(self.content):
            raise ModelError(
                f"it is cut short or damaged: it has {len(self.content):,} bytes, "
                f"but refers to bytes {start:,} to {start + size:,}"
            )

    def _scalar(self, position: int, stored: str) -> Any:
        packer = _packer(stored)
        self._check(position, packer.size)
        return packer.unpack_from(self.content, position)[0]

    def _follow(self, position: int) -> int:
        return position + int(self._scalar(position, "uint32"))

    def _vtable(self, kind: str, position: int) -> list[tuple[Field, int]]:
        """The fields that are present, each with its offset in the table."""
        if (kind, position) not in self._vtables:
            offsets = self.view(position, self._scalar(position, "uint16") // 2, "uint16")[2:]
            present = {int(slot): int(offsets[slot]) for slot in np.flatnonzero(offsets)}
            self.spend(64 * len(present))
            fields = self.schema.fields(kind).values()
            self._vtables[kind, position] = [(f, present.pop(f.slot)) for f in fields if f.slot in present]
            self.unknown.update(f"field {slot} of {kind}" for slot in present)
        return self._vtables[kind, position]

    def _table(self, kind: str, position: int) -> Table:
        table = Table(self.schema, kind)
        vtable = position - self._scalar(position, "int32")
        self._claim(position, max(4, self._scalar(vtable + 2, "uint16")))
        self.spend(128)
        for each, offset in self._vtable(kind, vtable):
            if each.kind == "scalar":
                table.positions[each.name] = position + offset
                table.values[each.name] = self._scalar(position + offset, each.type)
            else:
                self._reference(table, each, self._follow(position + offset))
        return table

    def _reference(self, table: Table, each: Field, target: int) -> None:
        if each.kind == "table":
            table.values[each.name] = self._table(each.type, target)
        elif each.kind == "union":
            tag = table[f"{each.name}_type"]
            kind = self.schema.members(table.kind, f"{each.name}_type").get(tag)
            if kind is None:
                self.unknown.add(f"{each.name} {tag} of {table.kind}")
            elif tag:
                table.values[each.name] = self._table(kind, target)
        else:
            self._claim(target, 4)
            table.positions[each.name] = target + 4
            table.values[each.name] = self._vector(each, target + 4, self._scalar(target, "uint32"))

    def _vector(self, each: Field, start: int, count: int) -> Any:
        if each.kind == "vector":
            return self.view(start, count, each.type)
        if each.kind == "string":
            self._claim(start, count + 1)
            self.spend(count)
            return self.content[start : start + count]
        offsets = self.view(start, count, "uint32").tolist()
        return [self._table(each.type, start + 4 * index + offset) for index, offset in enumerate(offsets)]


@cache
def _flags(stored: str) -> Any:
    return getattr(flatbuffers.number_types, f"{stored.title()}Flags")


@cache
def _packer(stored: str) -> struct.Struct:
    return struct.Struct(_flags(stored).packer_type.format)


def encode(root: Table) -> bytes:
    """Byte vectors are aligned to 16. An array that several tables hold is written once."""
    builder = flatbuffers.Builder()
    written: dict[int, int] = {}

    def reference(each: Field, value: Any) -> Any:
        if each.kind == "string":
            return builder.CreateString(value)
        if each.kind == "vector":
            if id(value) not in written:
                array = np.asarray(value, each.type)
                builder.Prep(ALIGNMENT if each.type == "uint8" else 4, array.nbytes)
                written[id(value)] = builder.CreateNumpyVector(array)
            return written[id(value)]
        if each.kind != "tables":
            return write(value)
        children = [write(child) for child in value]
        builder.StartVector(4, len(children), 4)
        for child in reversed(children):
            builder.PrependUOffsetTRelative(child)
        return builder.EndVector()

    def write(table: Table) -> Any:
        present = [each for each in table.schema.fields(table.kind).values() if each.name in table.values]
        targets = {each.slot: reference(each, table[each.name]) for each in present if each.kind != "scalar"}
        builder.StartObject(present[-1].slot + 1 if present else 0)
        for each in present:
            if each.kind == "scalar":
                builder.Prepend(_flags(each.type), table[each.name])
            else:
                builder.PrependUOffsetTRelative(targets[each.slot])
            builder.Slot(each.slot)
        return builder.EndObject()

    builder.Finish(write(root), root.schema.identifier)
    return bytes(builder.Output())
