"""From a stored model to one flat graph: shapes inferred, constants folded, loops unrolled.

Stored shapes of computed tensors may be placeholders, so only the inputs' and constants' are believed.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from onert_cli import limits
from onert_cli.backends.train.layers.base import require
from onert_cli.compiler.building import GraphBuilder
from onert_cli.compiler.expansions import EXPANSIONS, Expansion, TensorLists
from onert_cli.compiler.state import State, make_explicit
from onert_cli.compiler.support import (
    INLINED,
    find_blockers,
    needed_inputs,
    needed_operations,
    usable_tensors,
    with_states,
)
from onert_cli.compiler.variables import READ
from onert_cli.errors import ModelError
from onert_cli.ir import Model, Operand, Operation, OperatorId, Shape, TensorId, TrainableGraph
from onert_cli.ir.trainable import CarriedState

# A subgraph's tensors, as operands of the flat graph.
Scope = dict[int, int]


class _OperatorError(ModelError):
    """Already names its operator, so enclosing loops leave it as it is."""


def lower(
    model: Model, wanted: Sequence[int], input_shapes: Mapping[int, Shape] = {}, rounding: bool = True
) -> TrainableGraph:
    """The graph whose outputs are the main graph's `wanted` tensors. Its inputs keep their indices.

    With `rounding` off, quantized tensors keep their range but not their grid, so gradients can be checked.
    It is one call of the model, and its first, if it keeps state.
    """
    return lower_call(model, wanted, input_shapes, rounding, carries=False)[0]


def lower_call(
    model: Model, wanted: Sequence[int], input_shapes: Mapping[int, Shape], rounding: bool, carries: bool
) -> tuple[TrainableGraph, dict[int, str]]:
    """If it `carries` them, the graph begins with the old states and ends with the new. Also gives their names."""
    refuse_blockers(model, wanted)
    explicit, tensors = make_explicit(model, threads_layers=carries), with_states(model, wanted) if carries else wanted
    main = explicit.model.main
    builder = GraphBuilder(list(main.operands), rounding)
    inliner, read = _Inliner(explicit.model, builder), needed_inputs(main, tensors)
    states = {state.old: state for state in explicit.states if state.old in read}
    initial = {index: inliner.initial_value(state) for index, state in states.items()}
    for index in read:
        if index in states and not carries:
            builder.graph.operands[index] = initial[index]
        else:
            builder.declare_input(index, input_shapes.get(index, initial.get(index, main.operands[index]).shape))
    ends = [state.new for state in states.values()] if carries else []
    results = inliner.call(model.entry, {index: index for index in read}, [*wanted, *ends], 0)
    require(all(builder.graph.operands[index].type != "variant" for index in results), "An output is a tensor list.")
    builder.graph.states = [
        CarriedState(index, end, initial[index].values())
        for index, end in zip(states, results[len(wanted) :], strict=False)
    ]
    return builder.graph.part(results[: len(wanted)]), {index: state.name for index, state in states.items()}


def refuse_blockers(model: Model, wanted: Sequence[int], flag: str | None = None) -> None:
    """`flag` is how the running command names an inner tensor, such as "--tensor NAME"."""
    blockers = find_blockers(model, wanted)
    if not blockers:
        return
    if blockers[-1].startswith("Unsupported operators") and (usable := usable_tensors(model)):
        names = ", ".join(f"'{name}'" for name in usable[:8])
        how = f"with {flag}" if flag else "in place of the outputs"
        blockers.append(f"The tensors before them can be used {how}: {names}.")
    raise ModelError(" ".join(["This model cannot be run.", *blockers]))


class _Inliner:
    def __init__(self, model: Model, builder: GraphBuilder) -> None:
        self.model = model
        self.builder = builder
        # One operand per stored tensor, so that every trip of a loop reads the same weights.
        self.stored: dict[TensorId, int] = {}
        self.orders: dict[tuple[int, tuple[int, ...]], list[int]] = {}
        self.counters = cache(self._counters)
        self.lists: TensorLists = {}
        self.lowered = 0
        # The product of the trips of the loops that are being unrolled.
        self.repeats = 1

    def call(self, subgraph: int, scope: Scope, wanted: Sequence[int], depth: int) -> list[int]:
        limits.NESTING.check(depth, "The model's control flow")
        graph, key = self.model.subgraphs[subgraph], (subgraph, tuple(wanted))
        if key not in self.orders:
            self.orders[key] = needed_operations(graph, wanted)
        self.lowered += len(self.orders[key])
        limits.OPERATORS.check(self.lowered, "the model")
        for position in self.orders[key]:
            operation = graph.operations[position]
            try:
                outputs = self._lower(operation, OperatorId(subgraph, position), scope, depth)
                require(len(outputs) == len(operation.outputs), f"it should have {len(outputs)} outputs")
            except _OperatorError:
                raise
            except ModelError as error:
                where = f"Operator {position}" + (f" of subgraph {subgraph}" if subgraph != self.model.entry else "")
                name = graph.operands[operation.outputs[0]].name
                problem = str(error).rstrip(".")
                raise _OperatorError(f"{where} ({operation.opcode}, '{name}'): {problem}.") from error
            scope.update(zip(operation.outputs, outputs, strict=True))
        return [self._resolve(subgraph, index, scope) for index in wanted]

    def _lower(self, operation: Operation, origin: OperatorId, scope: Scope, depth: int) -> Sequence[int]:
        inputs = {
            position: self._resolve(origin.subgraph, index, scope)
            for position, index in enumerate(operation.inputs)
            if index is not None
        }
        if operation.opcode == "STABLEHLO_REDUCE_WINDOW":
            # Its layer cannot see subgraphs, and only needs to know what the body does.
            body = self.model.subgraphs[operation.options.get("body_subgraph_index", 0)].operations
            operation = replace(operation, options={**operation.options, "body": tuple(o.opcode for o in body)})
        if operation.opcode == READ:
            return [inputs[0] if inputs else self._weights_of_variable(operation)]
        declared = self.model.subgraphs[origin.subgraph].operands
        site = Expansion(self.builder, self.lists, operation, inputs, declared, origin)
        if operation.opcode in EXPANSIONS:
            return EXPANSIONS[operation.opcode](site)
        if operation.opcode not in INLINED:
            return self.builder.emit(operation, inputs, declared, origin)
        called = [operation.options.get(option, 0) for option in INLINED[operation.opcode]]
        if operation.opcode == "IF":
            return self._branch(called, site, depth + 1)
        for number in called:
            count = len(self.model.subgraphs[number].inputs)
            require(list(inputs) == list(range(count)), f"subgraph {number} takes {count} inputs")
        if operation.opcode == "WHILE":
            return self._unroll(called[0], called[1], inputs, depth + 1)
        return self._call_by_position(called[0], inputs, None, depth + 1)

    def initial_value(self, state: State) -> Operand:
        """A constant. Runtimes copy the bytes of a variable's, whatever scale its tensor states."""
        operand = self.model.main.operands[state.old]
        if state.initial is None:
            return self.builder.graph.operands[self.builder.declare_stored(replace(operand, is_variable=True))]
        value = self.builder.graph.operands[self._initialized(state.initial)]
        is_alike = value.type == operand.type or (value.is_real and operand.is_real)
        require(is_alike, f"The variable '{state.name}' starts from a value of another type.")
        like = operand if value.type == operand.type else value
        return replace(like, shape=value.shape, data=value.dense(), sparse_positions=None, origin=None)

    def _weights_of_variable(self, read: Operation) -> int:
        index = self._initialized(read.options["initial"])
        return self._as_initial_state(index) if read.options["is_shared"] else index

    def _initialized(self, tensor: TensorId) -> int:
        if tensor not in self.stored:
            (self.stored[tensor],) = self.call(tensor.subgraph, {}, [tensor.tensor], 1)
        require(self.builder.graph.operands[self.stored[tensor]].is_constant, "A variable starts from no constant.")
        return self.stored[tensor]

    def _resolve(self, subgraph: int, index: int, scope: Scope) -> int:
        if index in scope:
            return scope[index]
        tensor = TensorId(subgraph, index)
        if tensor not in self.stored:
            self.stored[tensor] = self.builder.declare_stored(self.model.operand(tensor))
        return self.stored[tensor]

    def _call_by_position(
        self, subgraph: int, arguments: Mapping[int, int], results: Collection[int] | None, depth: int
    ) -> list[int]:
        graph = self.model.subgraphs[subgraph]
        scope = {graph.inputs[position]: operand for position, operand in arguments.items()}
        wanted = graph.outputs if results is None else [graph.outputs[position] for position in results]
        return self.call(subgraph, scope, wanted, depth)

    def _branch(self, branches: Sequence[int], site: Expansion, depth: int) -> list[int]:
        """Samples that run together may differ in their way, so both branches run and each sample takes its own."""
        condition, count = site.operand(site.input(0)), len(site.inputs) - 1
        require(condition.size == 1, "its condition must be one value")
        arguments = {position: site.input(position + 1) for position in range(count)}
        for number in branches:
            graph = self.model.subgraphs[number]
            fits = (len(graph.inputs), len(graph.outputs)) == (count, len(site.operation.outputs))
            require(fits, f"subgraph {number} has other numbers of inputs and outputs")
        if condition.is_constant:
            return self._call_by_position(branches[not condition.values().any()], arguments, None, depth)
        results = zip(*(self._call_by_position(number, arguments, None, depth) for number in branches), strict=True)
        chosen, holds = [], site.emit("RESHAPE", condition, site.inputs[0], new_shape=())
        for index, (first, second) in zip(site.operation.outputs, results, strict=True):
            require(site.operand(first).size == site.operand(second).size, "its branches give different sizes")
            chosen.append(site.emit("SELECT_V2", site.declared[index], holds, first, second))
        return chosen

    def _unroll(self, condition: int, body: int, initial: Mapping[int, int], depth: int) -> list[int]:
        graph = self.model.subgraphs[body]
        require(len(graph.outputs) == len(initial), "its body must return as many values as it takes")
        require(len(self.model.subgraphs[condition].outputs) == 1, "its condition must return one value")
        trips = self._count_trips(condition, body, initial, depth)
        state = [
            index if graph.inputs[position] == graph.outputs[position] else self._as_initial_state(index)
            for position, index in initial.items()
        ]
        outer, self.repeats = self.repeats, self.repeats * trips
        for _ in range(trips):
            state = self._call_by_position(body, dict(enumerate(state)), None, depth)
        self.repeats = outer
        return state

    def _as_initial_state(self, index: int) -> int:
        """A constant that the loop overwrites is no weight, even if the file shares it with one."""
        operand = self.builder.graph.operands[index]
        return (
            self.builder.graph.add(replace(operand, origin=None)) if operand.origin and operand.is_constant else index
        )

    def _count_trips(self, condition: int, body: int, initial: Mapping[int, int], depth: int) -> int:
        """Runs only the values that the condition depends on, so that an endless loop is refused quickly."""
        counters, size = self.counters(condition, body), len(self.model.subgraphs[body].operations)
        state, trips = {position: initial[position] for position in counters}, 0
        while True:
            verdict = self.builder.graph.operands[self._call_by_position(condition, state, None, depth)[0]]
            require(verdict.is_constant, "its trip count depends on the data, and only a fixed one can run")
            require(verdict.size == 1, "its condition must return one value")
            if not np.any(verdict.values()):
                return trips
            trips += 1
            limits.WHILE_TRIPS.check(trips, "the loop")
            limits.OPERATORS.check(self.repeats * trips * size, "the unrolled loop")
            state = dict(zip(counters, self._call_by_position(body, state, counters, depth), strict=True))

    def _counters(self, condition: int, body: int) -> list[int]:
        test, graph = self.model.subgraphs[condition], self.model.subgraphs[body]
        counters: set[int] = set()
        found = {test.inputs.index(index) for index in needed_inputs(test, test.outputs)}
        while not found <= counters:
            counters |= found
            results = {graph.outputs[position] for position in counters}
            found = {graph.inputs.index(index) for index in needed_inputs(graph, results)}
        return sorted(counters)
