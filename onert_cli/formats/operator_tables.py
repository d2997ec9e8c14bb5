"""The tables of an operator that a file did not have: its options, and its code in the version that its types need."""

from collections.abc import Sequence

import numpy as np

from onert_cli.formats.flatbuffer import Table
from onert_cli.formats.graphs import opcode_name
from onert_cli.formats.operator_versions import version_of
from onert_cli.ir import Operand, Operation

# The operators that can be added, and the tables of their options.
_OPTIONS = {
    **dict.fromkeys(["DEQUANTIZE", "LOGISTIC", "QUANTIZE"]),
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "CONV_2D": "Conv2DOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "MEAN": "ReducerOptions",
    "RESHAPE": "ReshapeOptions",
    "SOFTMAX": "SoftmaxOptions",
    "TRANSPOSE": "TransposeOptions",
}


def operator_table(root: Table, operation: Operation, operands: Sequence[Operand]) -> Table:
    """Without its inputs and outputs. `root` gains the operator's code if it lacks it."""
    schema, kind = root.schema, _OPTIONS[operation.opcode]
    table = Table(schema, "Operator", {"opcode_index": _code(root, operation.opcode, version_of(operation, operands))})
    if kind is not None:
        options = Table(schema, kind)
        for name, value in operation.options.items():
            plain = np.array(value) if isinstance(value, tuple) else value
            options.values[name] = schema.number(kind, name, value) if schema.members(kind, name) else plain
        tag = schema.number("Operator", "builtin_options_type", kind)
        table.values.update(builtin_options_type=tag, builtin_options=options)
    return table


def raise_version(root: Table, table: Table, operation: Operation, operands: Sequence[Operand]) -> None:
    """For one of the file's operators, whose tensors have new types."""
    stated = root["operator_codes"][table["opcode_index"]]["version"]
    table.values["opcode_index"] = _code(root, operation.opcode, max(stated, version_of(operation, operands)))


def _code(root: Table, opcode: str, version: int) -> int:
    codes: list[Table] = root.values.setdefault("operator_codes", [])
    known = [(opcode_name(code), code["version"]) for code in codes]
    if (opcode, version) in known:
        return known.index((opcode, version))
    number = root.schema.number("OperatorCode", "builtin_code", opcode)
    assert number is not None
    # Runtimes differ in which of the two they read.
    values = {"builtin_code": number, "deprecated_builtin_code": min(number, 127), "version": version}
    codes.append(Table(root.schema, "OperatorCode", values))
    return len(codes) - 1
