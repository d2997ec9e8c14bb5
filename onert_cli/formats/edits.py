"""Which fields of a file must change for it to hold new tensors and metadata."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from onert_cli.errors import ModelError
from onert_cli.formats.flatbuffer import Table
from onert_cli.formats.reader import ModelFile
from onert_cli.ir import Array, Operand, TensorId
from onert_cli.ir.operand import INT4, levels_of

_INT4 = levels_of(INT4)


class Edit(NamedTuple):
    """A field's new value. The "data" of a Tensor or a Metadata entry is that of its buffer."""

    table: Table
    name: str
    value: Any


def list_edits(
    file: ModelFile, root: Table, tensors: Mapping[TensorId, Operand], metadata: Mapping[str, bytes]
) -> list[Edit]:
    """`root` is a decoding of `file`. It gains an entry, still empty, for each new metadata name."""
    edits = [edit for tensor, new in tensors.items() for edit in _tensor_edits(file, root, tensor, new)]
    return [*edits, *_reshape_edits(file, root, tensors), *_metadata_edits(file, root, metadata)]


def tensor_table(root: Table, tensor: TensorId) -> Table:
    table: Table = root["subgraphs"][tensor.subgraph]["tensors"][tensor.tensor]
    return table


def _tensor_edits(file: ModelFile, root: Table, tensor: TensorId, new: Operand) -> Iterator[Edit]:
    old, table = file.model.operand(tensor), tensor_table(root, tensor)
    _check_replacement(old, new)
    if new.shape != old.shape:
        yield Edit(table, "shape", np.array(new.shape, np.int32))
    if (new.shape, new.signature) != (old.shape, old.signature) and (new.signature or old.signature):
        yield Edit(table, "shape_signature", _signature(new))
    if new.is_constant and not np.array_equal(content := new.stored_bytes(), old.stored_bytes()):
        yield Edit(table, "data", content)
    if new.quantization is None or new.quantization == old.quantization:
        return
    if new.quantization.block:
        scales = tensor_table(root, tensor._replace(tensor=table["quantization"]["details"]["scales"]))
        yield Edit(
            scales, "data", new.quantization.scale.astype(scales.member("type").lower()).reshape(-1).view(np.uint8)
        )
    elif old.quantization is None or old.quantization.is_implied:
        # LiteRT refuses a bias whose stated scale is too far from the product, so a grown one is spelled out.
        scale = new.quantization.scale.astype(np.float32)
        stated = {"scale": scale, "zero_point": np.zeros(scale.size, np.int64)}
        yield Edit(table, "quantization", Table(root.schema, "QuantizationParameters", stated))
    else:
        yield from _quantization_edits(table["quantization"], old, new)


def _check_replacement(old: Operand, new: Operand) -> None:
    """The last guard against writing a file that would load and be wrong."""
    fault = None
    was_real = old.is_real or (new.quantization is not None and new.quantization.is_implied)
    if (new.type, new.is_constant, new.is_real) != (old.type, old.is_constant, was_real):
        fault = "a tensor cannot change its type, or whether it is constant or quantized"
    elif old.sparse_positions is not None and new.shape != old.shape:
        fault = "a sparse tensor cannot change its shape"
    elif new.data is not None:
        count = new.size if old.sparse_positions is None else old.sparse_positions.size
        data = new.dense() if new.type == INT4 else new.data
        if (data.dtype.name, data.size) != (new.storage, count):
            fault = f"expected {count} values of {new.type}, found {data.size} of {data.dtype}"
        elif new.type == INT4 and (data.min(initial=0) < _INT4.min or data.max(initial=0) > _INT4.max):
            fault = f"its values do not fit {INT4}"
    if new.quantization is not None and new.quantization.block:
        fault = fault if new.shape == old.shape else "a tensor in blocks cannot change its shape"
    elif new.quantization is not None:
        scale, axis = new.quantization.scale.astype(np.float32), new.quantization.axis
        if not np.all(np.isfinite(scale) & (scale > 0)):
            fault = "its scales must be finite and positive"
        elif scale.size > 1 and new.shape[axis : axis + 1] != (scale.size,):
            fault = f"{scale.size} scales do not fit axis {axis} of its shape {list(new.shape)}"
    if fault:
        raise ModelError(f"cannot write tensor {old.name!r}: {fault}")


def _signature(operand: Operand) -> Array:
    """The shape, with the axes that were free still free."""
    shape = np.array(operand.shape, np.int32)
    if operand.signature is not None:
        shape[np.array(operand.signature) == -1] = -1
    return shape


def _quantization_edits(table: Table, old: Operand, new: Operand) -> Iterator[Edit]:
    assert old.quantization is not None
    assert new.quantization is not None
    scale = new.quantization.scale.astype(np.float32)
    zero_point = np.resize(new.quantization.zero_point, scale.size).astype(np.int64)
    if not np.array_equal(scale, old.quantization.scale):
        yield Edit(table, "scale", scale)
    if not np.array_equal(zero_point, old.quantization.zero_point):
        yield Edit(table, "zero_point", zero_point)
    if new.quantization.per_channel and new.quantization.axis != old.quantization.axis:
        yield Edit(table, "quantized_dimension", new.quantization.axis)

    stored = levels_of(new.type)
    # Signed weights are symmetric: they leave out the lowest integer.
    lowest = -stored.max if new.is_constant and stored.min else stored.min
    for name, bound, widest in (("min", lowest, np.min), ("max", stored.max, np.max)):
        with np.errstate(over="ignore"):
            real = ((float(bound) - zero_point) * scale).astype(np.float32)
        if table[name].size:
            yield Edit(table, name, real if table[name].size > 1 else widest(real, keepdims=True))


def _reshape_edits(file: ModelFile, root: Table, tensors: Mapping[TensorId, Operand]) -> Iterator[Edit]:
    """RESHAPE may hold its output's shape in its options too."""
    for number, graph in enumerate(file.model.subgraphs):
        for operation, table in zip(graph.operations, root["subgraphs"][number]["operators"], strict=True):
            target = operation.options.get("new_shape")
            if not target or not operation.outputs:
                continue
            old = graph.operands[operation.outputs[0]]
            shape = tensors.get(TensorId(number, operation.outputs[0]), old).shape
            if shape != old.shape:
                free = np.array(target) == -1 if len(target) == len(shape) else False
                yield Edit(table["builtin_options"], "new_shape", np.where(free, -1, shape).astype(np.int32))


def _metadata_edits(file: ModelFile, root: Table, metadata: Mapping[str, bytes]) -> Iterator[Edit]:
    entries = {entry.text("name"): entry for entry in root["metadata"]}
    for name, content in metadata.items():
        if name not in entries:
            entries[name] = Table(root.schema, "Metadata", {"name": name.encode()})
            root.values.setdefault("metadata", []).append(entries[name])
        if content != file.metadata.get(name):
            yield Edit(entries[name], "data", np.frombuffer(content, np.uint8))
