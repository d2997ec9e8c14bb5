"""From the graph of one call to the graph of several calls in a row, with tied weights.

Whatever does not depend on its own past runs once, with the steps along the sample axis. That includes delay lines.
A fused recurrent layer takes the steps as one sequence. Only the rest of a true recurrence is repeated for each step.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from graphlib import TopologicalSorter

from onert_cli import limits
from onert_cli.backends.train.layers.base import Layer, Node
from onert_cli.backends.train.layers.recurrent import Recurrent
from onert_cli.backends.train.layers.reshaping import Reshape
from onert_cli.backends.train.layers.time import Delay, JoinSteps, Regroup, SplitSteps
from onert_cli.compiler.building import quantized_clamp
from onert_cli.compiler.delay_lines import DelayLine, find_delay_line
from onert_cli.compiler.lowering import lower_call
from onert_cli.errors import ModelError
from onert_cli.ir import Clamp, Model, Operand, Shape, TrainableGraph, TrainableOperation
from onert_cli.ir.trainable import CarriedState

# Bounds on one run: its operations once unrolled, which take time to compile, and the values that it computes.
_MOST_OPERATIONS, _MOST_VALUES = 2400, 1 << 24
_LEAST_UNROLLED_STEPS = 16


@dataclass(eq=False)
class _Cycle:
    """States that depend on each other, and the operations by which they do."""

    states: list[CarriedState]
    operations: list[TrainableOperation] = field(default_factory=list)
    delay: DelayLine | None = None

    @property
    def results(self) -> list[int]:
        return [*(state.start for state in self.states), *(i for each in self.operations for i in each.outputs)]


class Call:
    """One call of a model that may keep state. With `at_once` off, every step of every state is unrolled."""

    def __init__(
        self,
        model: Model,
        wanted: Sequence[int],
        input_shapes: Mapping[int, Shape] = {},
        rounding: bool = True,
        at_once: bool = True,
    ) -> None:
        self.graph, self.names = lower_call(model, wanted, input_shapes, rounding, carries=True)
        self.at_once = at_once
        self.graph.states = [self._fitted(state, rounding) for state in self.graph.states]
        self.cycles = _find_cycles(self.graph)
        for cycle in self.cycles if at_once else ():
            if len(cycle.states) == 1:
                cycle.delay = find_delay_line(self.graph, cycle.states[0], cycle.operations)

    def _fitted(self, state: CarriedState, rounding: bool) -> CarriedState:
        """With a new value of the old one's shape and, as an application that feeds it back must make it, its scale."""
        old, new = self.graph.operands[state.start], self.graph.operands[state.end]
        is_alike = old.is_real == new.is_real and (old.is_real or old.type == new.type)
        if old.size != new.size or not is_alike:
            raise ModelError(
                f"The state '{self.names[state.start]}' is {old.type} {list(old.shape)} before a call, but "
                f"{new.type} {list(new.shape)} after it."
            )
        requantizes = old.quantization is not None and old.quantization != new.quantization
        if old.shape == new.shape and not requantizes:
            return state
        fitted = replace(old, per_sample=True)
        layer = Reshape(Node(Reshape.opcode, {"new_shape": old.shape}, {0: new}, [fitted]))
        clamp, end = quantized_clamp(old, rounding) if requantizes else None, self.graph.add(fitted)
        self.graph.operations.append(TrainableOperation(Reshape.opcode, {0: state.end}, (end,), {}, layer, clamp))
        return state._replace(end=end)

    def fused_layer(self, cycle: _Cycle, steps: int) -> Recurrent | None:
        """For all the steps, if the cycle is one recurrent layer with its own states."""
        if len(cycle.operations) != 1 or not self.at_once:
            return None
        (operation,) = cycle.operations
        if not isinstance(layer := operation.layer, Recurrent) or not layer.gives_states:
            return None
        own = {(operation.inputs[at], end) for at, end in zip(layer.state_inputs, operation.outputs[1:], strict=True)}
        varying = {at for at, index in operation.inputs.items() if self.graph.operands[index].per_sample}
        is_alone = own == {state[:2] for state in cycle.states} and varying == {0, *layer.state_inputs}
        return layer.over_calls(steps) if is_alone and steps * layer.steps <= limits.SEQUENCE_STEPS.most else None

    @property
    def most_steps(self) -> int:
        """That one run can afford."""
        graph = self.graph
        repeated = sum(len(each.operations) for each in self.cycles if not (each.delay or self.fused_layer(each, 1)))
        values = sum(graph.operands[index].size for operation in graph.operations for index in operation.outputs)
        by_operations = max(_LEAST_UNROLLED_STEPS, _MOST_OPERATIONS // repeated) if repeated else _MOST_VALUES
        return max(1, min(by_operations, _MOST_VALUES // max(1, values)))

    def over(self, steps: int) -> TrainableGraph:
        return _Stream(self, steps).graph


def _find_cycles(graph: TrainableGraph) -> list[_Cycle]:
    """Sets of states are bit masks."""
    reads: dict[int, int] = defaultdict(int, {state.start: 1 << number for number, state in enumerate(graph.states)})
    feeds: dict[int, int] = defaultdict(int)
    for number, state in enumerate(graph.states):
        feeds[state.end] |= 1 << number
    for operation in graph.operations:
        for index in operation.inputs.values():
            reads[operation.outputs[0]] |= reads[index]
        reads.update(dict.fromkeys(operation.outputs, reads[operation.outputs[0]]))
    fed: dict[TrainableOperation, int] = defaultdict(int)
    for operation in reversed(graph.operations):
        for index in operation.outputs:
            fed[operation] |= feeds[index]
        for index in operation.inputs.values():
            feeds[index] |= fed[operation]
    # For each state, itself and all that it depends on over any number of calls.
    behind = [reads[state.end] | 1 << number for number, state in enumerate(graph.states)]
    for via in range(len(behind)):
        behind = [mask | behind[via] if mask >> via & 1 else mask for mask in behind]
    cycles = []
    for key in dict.fromkeys(behind):
        members = [number for number, mask in enumerate(behind) if mask == key]
        own = sum(1 << number for number in members)
        operations = [each for each in graph.operations if reads[each.outputs[0]] & own and fed[each] & own]
        cycles.append(_Cycle([graph.states[number] for number in members], operations))
    return cycles


class _Stream:
    """Operands keep their indices, and come to hold all the steps."""

    def __init__(self, call: Call, steps: int) -> None:
        self.one_step, self.steps = call.graph.operands, steps
        starts = {state.start for state in call.graph.states}
        operands = [replace(each, steps=steps) if each.per_sample else each for each in self.one_step]
        inputs = [index for index in call.graph.inputs if index not in starts]
        self.graph, self.states = TrainableGraph(operands, [], inputs, []), list[CarriedState]()
        for part in _in_order(call):
            if isinstance(part, TrainableOperation):
                self.graph.operations.append(part)
            elif part.delay is not None:
                self._delay(part, part.delay)
            elif layer := call.fused_layer(part, steps):
                self._fuse(part, layer)
            else:
                self._unroll(part)
        self.graph.states = self.states
        self.graph = self.graph.part([*map(self._for_each_step, call.graph.outputs)])

    def _for_each_step(self, index: int) -> int:
        if (operand := self.one_step[index]).per_sample:
            return index
        repeated = self.graph.add(replace(operand, data=None, origin=None, per_sample=True, steps=self.steps))
        self._move(JoinSteps, [index] * self.steps, [repeated])
        return repeated

    def _single(self, like: int, shape: Shape | None = None) -> int:
        operand = self.one_step[like]
        return self.graph.add(replace(operand, shape=operand.shape if shape is None else shape))

    def _start(self, state: CarriedState) -> int:
        """It comes from an earlier run, and so is on its grid already."""
        operand = self.one_step[state.start]
        self.graph.inputs.append(
            self.graph.add(replace(operand, type="float32", quantization=None) if operand.is_real else operand)
        )
        return self.graph.inputs[-1]

    def _move(
        self, kind: Callable[[Node], Layer], inputs: Sequence[int], outputs: Sequence[int], clamp: Clamp | None = None
    ) -> None:
        self.graph.operations.append(move_across_steps(self.graph.operands, kind, inputs, outputs, clamp))

    def _delay(self, cycle: _Cycle, delay: DelayLine) -> None:
        (state,) = cycle.states
        start, end = self._start(state), self._single(state.start)
        for output in (state.start, *filter(None, [delay.window])):
            self._move(partial(Delay, line=delay.line), [start, delay.source], [output], delay.clamp)
        self.graph.operations += [each for each in cycle.operations if delay.window not in each.outputs]
        self._move(partial(Delay, line=delay.line, first=self.steps), [start, delay.source], [end], delay.clamp)
        self.states.append(CarriedState(start, end, state.initial))

    def _fuse(self, cycle: _Cycle, layer: Recurrent) -> None:
        (call,) = cycle.operations
        whole = call.clone()
        whole.layer, whole.inputs[0] = layer, self._single(call.inputs[0], layer.node.shape(0))
        whole.outputs = tuple(map(self._single, call.outputs, layer.output_shapes))
        for state in cycle.states:
            whole.rewire(state.start, start := self._start(state))
            self.states.append(CarriedState(start, whole.outputs[call.outputs.index(state.end)], state.initial))
        self._move(Regroup, [call.inputs[0]], [whole.inputs[0]])
        self.graph.operations.append(whole)
        self._move(Regroup, whole.outputs[:1], call.outputs[:1])

    def _unroll(self, cycle: _Cycle) -> None:
        limits.OPERATORS.check(self.steps * len(cycle.operations), "the model over the steps of one run")
        by_step: dict[int, list[int]] = {index: [] for index in cycle.results}
        read = [*(i for each in cycle.operations for i in each.inputs.values()), *(each.end for each in cycle.states)]
        for index in dict.fromkeys(read):
            if index not in by_step and self.one_step[index].per_sample:
                by_step[index] = [self._single(index) for _ in range(self.steps)]
                self._move(SplitSteps, [index], by_step[index])
        held = starts = [self._start(state) for state in cycle.states]
        for step in range(self.steps):
            for state, index in zip(cycle.states, held, strict=True):
                by_step[state.start].append(index)
            for operation in cycle.operations:
                twin = operation.clone()
                twin.inputs = {at: by_step[i][step] if i in by_step else i for at, i in operation.inputs.items()}
                twin.outputs = tuple(map(self._single, operation.outputs))
                self.graph.operations.append(twin)
                for index, own in zip(operation.outputs, twin.outputs, strict=True):
                    by_step[index].append(own)
            held = [by_step[state.end][step] if state.end in by_step else state.end for state in cycle.states]
        for index in cycle.results:
            self._move(JoinSteps, by_step[index], [index])
        self.states += map(CarriedState, starts, held, (state.initial for state in cycle.states))


def move_across_steps(
    operands: Sequence[Operand],
    kind: Callable[[Node], Layer],
    inputs: Sequence[int],
    outputs: Sequence[int],
    clamp: Clamp | None = None,
) -> TrainableOperation:
    node = Node("STEPS", {}, {at: operands[i] for at, i in enumerate(inputs)}, [operands[i] for i in outputs])
    layer = kind(node)
    return TrainableOperation(type(layer).__name__.upper(), dict(enumerate(inputs)), tuple(outputs), {}, layer, clamp)


def _in_order(call: Call) -> Iterator[TrainableOperation | _Cycle]:
    """Each after what it reads, and otherwise as in the file, since users count layers from its end."""
    cycle_of = {operation: cycle for cycle in call.cycles for operation in cycle.operations}
    parts = list(dict.fromkeys([*(cycle_of.get(each, each) for each in call.graph.operations), *call.cycles]))
    makers = {
        index: place
        for place, part in enumerate(parts)
        for index in (part.results if isinstance(part, _Cycle) else part.outputs)
    }
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for place, part in enumerate(parts):
        operations, ends = (
            (part.operations, [each.end for each in part.states]) if isinstance(part, _Cycle) else ([part], [])
        )
        read = [*ends, *(index for operation in operations for index in operation.inputs.values())]
        sorter.add(place, *({makers.get(index, place) for index in read} - {place}))
    sorter.prepare()
    ready: list[int] = []
    while sorter.is_active():
        for place in sorter.get_ready():
            heapq.heappush(ready, place)
        sorter.done(place := heapq.heappop(ready))
        yield parts[place]
