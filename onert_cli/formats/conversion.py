"""circle to TFLite and back. Fields and enum values go across by name, since their numbers differ."""

from collections.abc import Iterator

import numpy as np

from onert_cli.errors import ModelError
from onert_cli.formats.buffers import PAYLOAD_FIELDS, external_payloads
from onert_cli.formats.flatbuffer import Table
from onert_cli.formats.graphs import builtin_code, located
from onert_cli.formats.model_schemas import MODEL_SCHEMAS, TFLITE
from onert_cli.formats.reader import ModelFile, decode_model
from onert_cli.formats.rebuild import rebuild
from onert_cli.formats.schema import Schema
from onert_cli.ir import Model
from onert_cli.ir.mapping import Content

_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
# A flatbuffer ends at 2 GB. Well under that, weights go inside it: onert cannot use the others.
_INLINE_BYTES = 2**31 - 2**26


def convert(file: ModelFile, target_format: str) -> Content:
    """The same model as "circle" or "tflite". All that the target lacks is named in one ModelError."""
    if target_format == file.format:
        return file.content
    target, root = MODEL_SCHEMAS[target_format], decode_model(file.content).root
    for code in root["operator_codes"]:
        number = builtin_code(code)
        # Runtimes differ in which of the two they read.
        code.values.update(builtin_code=number, deprecated_builtin_code=max(-128, min(number, 127)))
    if len(file.content) < _INLINE_BYTES:
        for table in external_payloads(root):
            table.values.update(dict.fromkeys(PAYLOAD_FIELDS[table.kind][1:], 0))
    _empty_first_buffer(root)
    root.values["version"] = 3 if target is TFLITE else 0

    lacking = set(_circle_only_quantization(file.model) if target is TFLITE else ())
    converted = _translate(root, target, lacking)
    with located(file.name):
        if lacking:
            raise ModelError(
                f"cannot convert it to {target_format}, which has no {', no '.join(sorted(lacking))}. "
                f"Write it as .{file.format}"
            )
        return rebuild(file, converted, {})


def _empty_first_buffer(root: Table) -> None:
    """LiteRT takes buffer 0 to mean "no data" whatever it holds, and onert does not."""
    buffers = root.values.setdefault("buffers", [])
    if not buffers:
        buffers.append(Table(root.schema, "Buffer"))
    if not buffers[0]["data"].size:
        return
    buffers.append(buffers[0])
    buffers[0] = Table(root.schema, "Buffer")
    tensors = [tensor for subgraph in root["subgraphs"] for tensor in subgraph["tensors"]]
    for owner in root["metadata"] + ([] if root.schema is TFLITE else tensors):
        owner.values["buffer"] = owner["buffer"] or len(buffers) - 1


def _circle_only_quantization(model: Model) -> Iterator[str]:
    """Schemes that TFLite's schema can describe and its kernels cannot run."""
    for graph in model.subgraphs:
        for operation in graph.operations:
            index = operation.inputs[1] if operation.opcode in _WEIGHTED and operation.inputs[1:] else None
            weights = None if index is None else graph.operands[index]
            if weights is None or weights.quantization is None:
                continue
            if weights.type == "uint8" and weights.quantization.per_channel:
                yield f"{operation.opcode} with per-channel uint8 weights"
            elif weights.type == "int16":
                yield f"{operation.opcode} with int16 weights"


def _translate(table: Table, target: Schema, lacking: set[str]) -> Table:
    """A copy of `table` in the `target` schema. What has no place there is added to `lacking`."""
    result = Table(target, table.kind)
    for name, value in table.values.items():
        field = table.schema.fields(table.kind)[name]
        if name not in target.fields(table.kind):
            if (value != field.default) if field.kind == "scalar" else np.size(value):
                lacking.add(f"{table.kind}.{name}")
        elif table.schema.members(table.kind, name):
            result.values[name] = target.number(table.kind, name, table.member(name))
            if result.values[name] is None:
                lacking.add(table.member(name))
        elif field.kind == "tables":
            result.values[name] = [_translate(child, target, lacking) for child in value]
        elif not isinstance(value, Table):
            result.values[name] = value
        elif field.kind == "table" or result[f"{name}_type"] is not None:
            result.values[name] = _translate(value, target, lacking)
    return result
