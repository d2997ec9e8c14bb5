"""The user's file with tensors and operators added to its graphs. Whatever a draft leaves alone keeps its table."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from onert_cli.errors import ModelError
from onert_cli.formats.flatbuffer import Table
from onert_cli.formats.graphs import located, opcode_name
from onert_cli.formats.memory_plans import extend_memory_plans
from onert_cli.formats.operator_tables import operator_table, raise_version
from onert_cli.formats.operator_versions import require_runtime
from onert_cli.formats.reader import ModelFile, decode_model
from onert_cli.formats.rebuild import rebuild
from onert_cli.formats.writer import write_model
from onert_cli.ir import Graph, Operand, Operation, TensorId

# Metadata that refers to operators by their positions.
_BY_POSITION = ("model_control_dependencies", "ONE_op_table", "CIRCLE_TRAINING")
# Equal constants of this size share their bytes, as those of several signatures did before.
_LEAST_SHARED_BYTES = 1024


class GraphDraft:
    """No tensor changes its index, so the graph's inputs, outputs and signatures hold. Any operand may be replaced."""

    def __init__(self, graph: Graph) -> None:
        self.operands = list(graph.operands)
        self.operations = list(graph.operations)
        # Each operation's position in the file. None for a new one.
        self.sources: list[int | None] = list(range(len(graph.operations)))

    def add_tensor(self, operand: Operand) -> int:
        self.operands.append(operand)
        return len(self.operands) - 1

    def add_operator(self, operation: Operation, before: int | None = None) -> None:
        position = len(self.operations) if before is None else before
        self.operations.insert(position, operation)
        self.sources.insert(position, None)

    def compute(self, opcode: str, inputs: tuple[int, ...], result: Operand, **options: Any) -> int:
        """Appends an operator and its one result."""
        index = self.add_tensor(result)
        self.add_operator(Operation(opcode, inputs, (index,), options))
        return index

    def remove_operator(self, position: int) -> None:
        del self.operations[position], self.sources[position]

    def vacate(self, index: int, name: str) -> int:
        """Moves a computed tensor to a new index with its writer and readers. Another operator must fill the old."""
        moved = self.add_tensor(replace(self.operands[index], name=name))
        for position, operation in enumerate(self.operations):
            self.operations[position] = replace(
                operation,
                inputs=tuple(moved if each == index else each for each in operation.inputs),
                outputs=tuple(moved if each == index else each for each in operation.outputs),
            )
        return moved


def write_drafts(file: ModelFile, drafts: Mapping[int, GraphDraft]) -> ModelFile:
    """`drafts` go by subgraph. Memory plans and the least version of the runtime follow."""
    with located(file.name):
        root = decode_model(file.content).root
        touched: set[TensorId] = set()
        known_codes, buffers = len(root["operator_codes"]), dict[bytes, int]()
        for number, draft in drafts.items():
            _refuse_renumbering(file, draft)
            graph, table = file.model.subgraphs[number], root["subgraphs"][number]
            changed = _write_tensors(root, table, graph, draft, buffers) | _write_operators(root, table, graph, draft)
            touched |= {TensorId(number, index) for index in changed}
        added = [(opcode_name(code), code["version"]) for code in root["operator_codes"][known_codes:]]
        # Reading it back checks that every tensor is written once, before it is read.
        written = replace(file.reread(rebuild(file, root, {})), name=file.name)
        metadata = extend_memory_plans(file, written.model, touched) | require_runtime(file.metadata, added)
    return replace(file.reread(write_model(written, {}, metadata)), name=file.name) if metadata else written


def _refuse_renumbering(file: ModelFile, draft: GraphDraft) -> None:
    moves = any(source not in (None, position) for position, source in enumerate(draft.sources))
    if moves and (names := [name for name in _BY_POSITION if name in file.metadata]):
        raise ModelError(f"its {names[0]} metadata counts operators by position, and this change would move some")


def _write_tensors(root: Table, subgraph: Table, graph: Graph, draft: GraphDraft, shared: dict[bytes, int]) -> set[int]:
    """Returns those that are new or replaced. `shared` has the new buffers by their digests."""
    old = subgraph["tensors"]
    kept = {index for index, operand in enumerate(graph.operands) if draft.operands[index] is operand}
    # LiteRT heeds a free axis only where `has_rank` is set, and MediaPipe fails on a free output of fixed inputs.
    has_rank = any(old[index]["has_rank"] for index in graph.inputs)
    subgraph.values["tensors"] = [
        old[index] if index in kept else _tensor_table(root, operand, has_rank, shared)
        for index, operand in enumerate(draft.operands)
    ]
    owners = [tensor for each in root["subgraphs"] for tensor in each["tensors"]] + root["metadata"]
    used = {0, *root["metadata_buffer"].tolist(), *(owner["buffer"] for owner in owners)}
    for index in {tensor["buffer"] for tensor in old} - used:
        root["buffers"][index].values.clear()
    return set(range(len(draft.operands))) - kept


def _tensor_table(root: Table, operand: Operand, has_rank: bool, shared: dict[bytes, int]) -> Table:
    assert operand.sparse_positions is None
    schema, buffers = root.schema, root.values.setdefault("buffers", [])
    if not buffers:
        buffers.append(Table(schema, "Buffer"))
    # A computed tensor gets an empty buffer of its own, since onert reads buffer 0 like any other.
    data = {} if operand.data is None else {"data": operand.stored_bytes()}
    buffer = len(buffers)
    if data and data["data"].size >= _LEAST_SHARED_BYTES:
        buffer = shared.setdefault(hashlib.sha256(data["data"].data).digest(), buffer)
    if buffer == len(buffers):
        buffers.append(Table(schema, "Buffer", data))
    values: dict[str, Any] = {
        "name": operand.name.encode(),
        "shape": np.array(operand.shape, np.int32),
        "type": schema.number("Tensor", "type", operand.type.upper()),
        "buffer": buffer,
        "is_variable": operand.is_variable,
        "has_rank": has_rank or not operand.shape,
    }
    if operand.signature is not None:
        values["shape_signature"] = np.array(operand.signature, np.int32)
    if (grid := operand.quantization) is not None:
        stated = {"scale": grid.scale, "zero_point": grid.zero_point, "quantized_dimension": grid.axis}
        values["quantization"] = Table(schema, "QuantizationParameters", stated)
    return Table(schema, "Tensor", values)


def _types(operation: Operation, operands: Sequence[Operand]) -> list[str]:
    return [operands[index].type for index in operation.inputs if index is not None]


def _write_operators(root: Table, subgraph: Table, graph: Graph, draft: GraphDraft) -> set[int]:
    """Returns the tensors that have a new reader or writer, and so may be in use for longer."""
    tables, touched = [], set()
    for operation, source in zip(draft.operations, draft.sources, strict=True):
        table = operator_table(root, operation, draft.operands) if source is None else subgraph["operators"][source]
        known = () if source is None else (*graph.operations[source].inputs, *graph.operations[source].outputs)
        touched |= {index for index in (*operation.inputs, *operation.outputs) if index is not None} - set(known)
        if source is not None and _types(operation, draft.operands) != _types(graph.operations[source], graph.operands):
            raise_version(root, table, operation, draft.operands)
        table.values["inputs"] = np.array([-1 if index is None else index for index in operation.inputs], np.int32)
        table.values["outputs"] = np.array(operation.outputs, np.int32)
        if "custom_options" in operation.options:
            table.values["custom_options"] = np.frombuffer(operation.options["custom_options"], np.uint8)
        tables.append(table)
    subgraph.values["operators"] = tables
    return touched
