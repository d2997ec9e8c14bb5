"""A decoded model to the IR, checking that it is consistent."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from onert_cli import limits
from onert_cli.errors import ModelError
from onert_cli.formats.buffers import pick
from onert_cli.formats.conventions import as_runtimes_read
from onert_cli.formats.flatbuffer import Flatbuffer, Table
from onert_cli.formats.model_schemas import MODEL_SCHEMAS
from onert_cli.formats.operands import OperandReader
from onert_cli.ir import Graph, Model, Operation, Signature, TensorId


@contextmanager
def located(where: str) -> Iterator[None]:
    """Start the message of any ModelError with `where`."""
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{where}: {str(error).removesuffix('.')}.") from None


def read_graphs(flatbuffer: Flatbuffer) -> Model:
    root = flatbuffer.root
    tables = root["subgraphs"]
    if not tables:
        raise ModelError("it has no subgraph")
    limits.TENSORS.check(sum(len(table["tensors"]) for table in tables), "its tensors")
    limits.OPERATORS.check(sum(len(table["operators"]) for table in tables), "its operators")
    opcodes = [opcode_name(code) for code in root["operator_codes"]]
    reader = OperandReader(flatbuffer)
    graphs = []
    for index, table in enumerate(tables):
        with located(f"subgraph {index}"):
            flatbuffer.spend(sum(operator["custom_options"].size for operator in table["operators"]))
            graphs.append(_graph(table, index, opcodes, reader))
    _check_calls(graphs)
    return Model(tuple(graphs), tuple(_signature(table, graphs) for table in root["signature_defs"]))


def builtin_code(code: Table) -> int:
    # Old files fill only the one-byte field. Taking the larger would lose circle's negative codes.
    return int(code["builtin_code"] or code["deprecated_builtin_code"])


def opcode_name(code: Table) -> str:
    names = code.schema.members("OperatorCode", "builtin_code")
    name = names.get(builtin_code(code), f"UNKNOWN_OPERATOR_{builtin_code(code)}")
    if name != "CUSTOM":
        return name
    custom = code.text("custom_code") or name
    # Whatever a custom operator calls itself, it is not the builtin of either format.
    taken = (schema.members("OperatorCode", "builtin_code").values() for schema in MODEL_SCHEMAS.values())
    return f"{custom} (custom)" if custom.isupper() and any(custom in each for each in taken) else custom


def _graph(table: Table, number: int, opcodes: Sequence[str], reader: OperandReader) -> Graph:
    if table.values.get("data_format"):
        raise ModelError("its data_format is channels-first, and only channels-last is supported")
    limits.PORTS.check(max(table["inputs"].size, table["outputs"].size), "its inputs and outputs")
    tensors = table["tensors"]
    inputs, outputs = _indices(table, "inputs", tensors), _indices(table, "outputs", tensors)
    operations = []
    for index, operator in enumerate(table["operators"]):
        with located(f"operator {index}"):
            operations.append(_operation(operator, opcodes, tensors))
    results = {index for operation in operations for index in operation.outputs}
    computed = results.union(inputs)
    operands, given = [], set(inputs)
    for index, tensor in enumerate(tensors):
        with located(f"tensor {index} ({tensor.text('name')!r})"):
            operand = reader.read(tensors, TensorId(number, index), index in computed)
            if reader.has_values(tensor) or operand.is_constant or (operand.is_variable and index not in results):
                given.add(index)
        operands.append(operand)
    graph = Graph(as_runtimes_read(operands, operations), tuple(operations), inputs, outputs)
    _check_order(graph, given)
    return graph


def _indices(table: Table, name: str, tensors: Sequence[Table], absent: int | None = None) -> tuple[int, ...]:
    indices = tuple(table[name].tolist())
    for index in indices:
        if index != absent:
            pick(tensors, index, "tensor")
    return indices


def _operation(operator: Table, opcodes: Sequence[str], tensors: Sequence[Table]) -> Operation:
    opcode = pick(opcodes, operator["opcode_index"], "operator code")
    options = _options(operator["builtin_options"]) | _options(operator["builtin_options2"])
    if operator["custom_options"].size:
        options["custom_options"] = operator["custom_options"].tobytes()
    if options.pop("quant_spec", None):
        opcode += " (with a quant_spec)"
    inputs = tuple(None if index == -1 else index for index in _indices(operator, "inputs", tensors, absent=-1))
    outputs, intermediates = (_indices(operator, name, tensors) for name in ("outputs", "intermediates"))
    return Operation(opcode, inputs, outputs, options, intermediates)


def _options(table: Table | None) -> dict[str, Any]:
    if table is None:
        return {}
    options: dict[str, Any] = {}
    for name, field in table.schema.fields(table.kind).items():
        if field.kind == "vector":
            options[name] = table[name].tobytes() if field.type == "uint8" else tuple(table[name].tolist())
        elif field.kind == "string":
            options[name] = table.text(name)
        else:
            options[name] = table.member(name) if table.schema.members(table.kind, name) else table[name]
    return options


def _check_order(graph: Graph, given: set[int]) -> None:
    """Every tensor is written once, before it is read. That also rules out cycles."""

    def require(tensors: Sequence[int | None], written: bool, fault: str) -> None:
        for index in tensors:
            if index is not None and (index in ready) != written:
                raise ModelError(fault.format(f"tensor {index} ({graph.operands[index].name!r})"))

    ready = set(given)
    if len(set(graph.inputs)) != len(graph.inputs):
        raise ModelError(f"its inputs {list(graph.inputs)} name a tensor twice")
    for number, operation in enumerate(graph.operations):
        with located(f"operator {number} ({operation.opcode})"):
            require(operation.inputs, True, "it reads {}, which has no data and no earlier operator writes")
            for output in operation.outputs:
                require([output], False, "it writes {}, which already has a value")
                ready.add(output)
    require(graph.outputs, True, "no operator writes its output, {}")


def callees(operation: Operation) -> Iterator[int]:
    for name, value in operation.options.items():
        if name.endswith(("subgraph", "subgraph_index")):
            yield value
        elif name.endswith("subgraph_indices"):
            yield from value


def _check_calls(graphs: Sequence[Graph]) -> None:
    calls = [{callee for operation in graph.operations for callee in callees(operation)} for graph in graphs]
    called = set(range(len(graphs)))
    # A subgraph that calls itself stays in the set for ever, and so meets the limit.
    depth = 0
    while called := {callee for caller in called for callee in pick(calls, caller, "subgraph")}:
        depth += 1
        limits.NESTING.check(depth, "its subgraphs call each other in a circle, or too deeply")


def _signature(table: Table, graphs: Sequence[Graph]) -> Signature:
    key = table.text("signature_key")
    with located(f"signature {key!r}"):
        operands = pick(graphs, table["subgraph_index"], "subgraph").operands
        for entry in table["inputs"] + table["outputs"]:
            pick(operands, entry["tensor_index"], "tensor")
    inputs, outputs = (
        {entry.text("name"): entry["tensor_index"] for entry in table[side]} for side in ("inputs", "outputs")
    )
    return Signature(key, table["subgraph_index"], inputs, outputs)
