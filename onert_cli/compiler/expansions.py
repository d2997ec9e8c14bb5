"""Operators that the compiler replaces by simpler ones: TensorFlow's tensor lists, and the bidirectional LSTM."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onert_cli import limits
from onert_cli.backends.train.layers.base import require
from onert_cli.backends.train.layers.lstm import CELL_STATE, HIDDEN_STATE, PROJECTION_BIAS, UnidirectionalSequenceLstm
from onert_cli.compiler.building import GraphBuilder
from onert_cli.ir import Array, Operand, Operation, OperatorId

# By the operand that stands for a list, its items. Loops are unrolled, so a list exists only at compile time.
TensorLists = dict[int, tuple[int | None, ...]]

BIDIRECTIONAL_LSTM, BIDIRECTIONAL_STATES = "BIDIRECTIONAL_SEQUENCE_LSTM", range(35, 39)
_AUXILIARY = 39
# For each direction, where its weights, its states and its weights for the auxiliary input begin.
_DIRECTIONS = ((1, 35, 40), (18, 37, 44))


@dataclass(frozen=True)
class Expansion:
    """One such operator. `declared` are the operands of its own subgraph, and all other indices are the builder's."""

    builder: GraphBuilder
    lists: TensorLists
    operation: Operation
    inputs: Mapping[int, int]
    declared: Sequence[Operand]
    origin: OperatorId

    @property
    def result(self) -> Operand:
        return self.declared[self.operation.outputs[0]]

    def input(self, position: int) -> int:
        require(position in self.inputs, f"input {position} is missing")
        return self.inputs[position]

    def operand(self, index: int) -> Operand:
        return self.builder.graph.operands[index]

    def emit(self, opcode: str, like: Operand, *inputs: int, **options: Any) -> int:
        operation = Operation(opcode, (0,) * len(inputs), (0,), options)
        return self.builder.emit(operation, dict(enumerate(inputs)), [like], self.origin)[0]

    def constant(self, values: Array) -> int:
        return self.builder.graph.add(Operand("", values.shape, values.dtype.name, values))

    def integers(self, position: int) -> list[int]:
        operand = self.operand(self.input(position))
        is_known = operand.is_constant and operand.type in ("int32", "int64") and operand.size > 0
        require(is_known, f"input {position} must be integers that do not depend on the data")
        limits.TENSOR_RANK.check(operand.size, f"input {position}")
        return [int(value) for value in operand.values().ravel()]

    def items(self) -> tuple[int | None, ...]:
        require(self.input(0) in self.lists, "input 0 must be a tensor list")
        return self.lists[self.inputs[0]]

    def place(self) -> int:
        place, count = self.integers(1)[0], len(self.items())
        require(0 <= place < count, f"item {place} is not in a list of {count}")
        return place

    def new_list(self, items: Sequence[int | None]) -> list[int]:
        index = self.builder.graph.add(Operand(self.result.name, (), "variant"))
        self.lists[index] = tuple(items)
        return [index]

    def unset_item(self, shape_position: int) -> int:
        """Zeros, in the shape of the list's other items or else the one that an input gives."""
        require(self.result.type != "variant", "a list cannot hold lists")
        others = [self.operand(item).shape for item in self.items() if item is not None]
        shape = np.array(others[0] if others else self.integers(shape_position), np.int32)
        return self.emit("FILL", self.result, self.constant(shape), self.constant(np.zeros((), self.result.type)))


def _reserve(site: Expansion) -> list[int]:
    count = site.integers(1)[0]
    limits.WHILE_TRIPS.check(count, "the list")
    return site.new_list([None] * count)


def _from_tensor(site: Expansion) -> list[int]:
    tensor = site.operand(site.input(0))
    require(tensor.shape, "input 0 must have an axis")
    limits.WHILE_TRIPS.check(tensor.shape[0], "the list")
    places = (site.constant(np.array(place, np.int32)) for place in range(tensor.shape[0]))
    return site.new_list([site.emit("GATHER", tensor, site.inputs[0], place) for place in places])


def _set_item(site: Expansion) -> list[int]:
    items = list(site.items())
    require(site.operand(site.input(2)).type != "variant", "a list cannot hold lists")
    items[site.place()] = site.input(2)
    return site.new_list(items)


def _get_item(site: Expansion) -> list[int]:
    item = site.items()[site.place()]
    return [site.unset_item(2) if item is None else item]


def _stack(site: Expansion) -> list[int]:
    zeros = site.unset_item(1) if None in site.items() else 0
    return [site.emit("PACK", site.result, *(zeros if item is None else item for item in site.items()))]


def _length(site: Expansion) -> list[int]:
    return [site.constant(np.array(len(site.items()), np.int32))]


def _bidirectional_lstm(site: Expansion) -> list[int]:
    """An auxiliary input without weights of its own is the backward direction's only input."""
    options = site.operation.options
    time_axis = site.constant(np.array([0 if options.get("time_major", True) else 1], np.int32))
    x, auxiliary = site.input(0), site.inputs.get(_AUXILIARY)
    has_weights = _DIRECTIONS[0][2] + 1 in site.inputs
    if auxiliary is not None and has_weights:
        x = site.emit("CONCATENATION", site.operand(x), x, auxiliary, axis=-1)
    behind = x if auxiliary is None or has_weights else auxiliary
    # In a stream, the states that it ends with follow its own outputs.
    ends = site.operation.outputs[1 if options.get("merge_outputs") else 2 :]
    forward, *first_ends = _one_direction(site, x, ends[:2], *_DIRECTIONS[0])
    behind = site.emit("REVERSE_V2", site.operand(behind), behind, time_axis)
    backward, *second_ends = _one_direction(site, behind, ends[2:], *_DIRECTIONS[1])
    backward = site.emit("REVERSE_V2", site.declared[site.operation.outputs[-1 - len(ends)]], backward, time_axis)
    if options.get("merge_outputs"):
        return [site.emit("CONCATENATION", site.result, forward, backward, axis=-1), *first_ends, *second_ends]
    return [forward, backward, *first_ends, *second_ends]


def _one_direction(
    site: Expansion, x: int, ends: Sequence[int], weights: int, states: int, auxiliary_weights: int
) -> Sequence[int]:
    positions = {own: weights + own - 1 for own in range(1, PROJECTION_BIAS + 1)}
    positions |= {0: 0, HIDDEN_STATE: states, CELL_STATE: states + 1}
    inputs = {own: site.inputs[position] for own, position in positions.items() if position in site.inputs} | {0: x}
    for own in range(1, 5):
        if own in inputs and (more := site.inputs.get(auxiliary_weights + own - 1)) is not None:
            inputs[own] = site.emit("CONCATENATION", site.result, inputs[own], more, axis=1)
    stated = (site.operation.inputs[positions[own]] if own in inputs else None for own in sorted(positions))
    operation = replace(
        site.operation,
        opcode=UnidirectionalSequenceLstm.opcode,
        inputs=tuple(stated),
        outputs=(site.operation.outputs[0], *ends),
        options={"time_major": True, **site.operation.options},
    )
    emitted, before = site.builder.graph.operations, len(site.builder.graph.operations)
    results = site.builder.emit(operation, inputs, site.declared, site.origin)
    for direction in emitted[before:]:
        # Reports name a layer by this, and the user's file has no unidirectional one.
        direction.opcode = BIDIRECTIONAL_LSTM
    return results


_LIST_OPERATORS = {
    "Reserve": _reserve,
    "FromTensor": _from_tensor,
    "SetItem": _set_item,
    "GetItem": _get_item,
    "Stack": _stack,
    "Length": _length,
}
TENSOR_LISTS = {f"FlexTensorList{name}": expand for name, expand in _LIST_OPERATORS.items()}
EXPANSIONS: Mapping[str, Callable[[Expansion], list[int]]] = {
    **TENSOR_LISTS,
    BIDIRECTIONAL_LSTM: _bidirectional_lstm,
}
