"""Makes every kind of state an input and an output of the main graph.

The file's tensors and operators keep their places, so whatever is learnt of this graph holds for the file.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from onert_cli.backends.train.layers import LAYERS
from onert_cli.backends.train.layers.recurrent import Recurrent
from onert_cli.compiler.expansions import BIDIRECTIONAL_LSTM, BIDIRECTIONAL_STATES
from onert_cli.compiler.variables import (
    ASSIGN,
    READ,
    Variable,
    initial_values,
    variable_handles,
    variable_of,
    variables_of,
)
from onert_cli.formats.graphs import callees
from onert_cli.ir import Graph, Model, Operand, Operation, TensorId

VARIABLE, RECURRENT, FED_BACK = "resource variable", "variable tensor", "fed back"


@dataclass(frozen=True)
class State:
    name: str
    kind: str
    # The tensors that hold it before and after a call.
    old: int
    new: int
    # None for zeros.
    initial: TensorId | None = None
    # A layer that takes a whole sequence is usually reset for each, though the runtime would keep its state.
    is_optional: bool = False


@dataclass(frozen=True)
class Explicit:
    model: Model
    states: Sequence[State]
    # A sentence for each use of state that cannot be followed.
    faults: Sequence[str]
    # The variables that are read and never assigned.
    weights: Sequence[Variable]

    @property
    def needs_streams(self) -> bool:
        """Whether one call's answer is bound to depend on the calls before it."""
        return not all(state.is_optional for state in self.states)


def make_explicit(model: Model, threads_layers: bool = True) -> Explicit:
    """Without `threads_layers`, fused recurrent layers stay as they are, and so start from zero."""
    return _Pass(model, threads_layers).run()


class _Pass:
    def __init__(self, model: Model, threads_layers: bool) -> None:
        self.model, self.graph, self.threads_layers = model, model.main, threads_layers
        self.operands = list(self.graph.operands)
        self.handles, self.initial = variable_handles(self.graph), initial_values(model)
        self.assigned = variables_of(self.graph, ASSIGN)
        self.weights = [variable for variable in variables_of(self.graph, READ) if variable not in self.assigned]
        # Converters merge equal constants, such as a bias of zeros and the slots of the file's own optimizer.
        self.other_starts = {tensor for variable, tensor in self.initial.items() if variable not in self.weights}
        # By variable or variable tensor: what holds its value before the call, and at this point of it.
        self.old: dict[Variable | int, int] = {}
        self.now: dict[Variable | int, int] = {}
        self.single_steps: Counter[int] = Counter()
        self.varying = set(self.graph.inputs)
        self.faults: list[str] = []

    def run(self) -> Explicit:
        graph, operations = self.graph, tuple(map(self._rewrite, self.graph.operations))
        states = [State(self.operands[old].name, FED_BACK, old, new) for old, new in self.model.feedback]
        for key, old in self.old.items():
            if isinstance(key, int):
                name, is_optional = self.operands[key].name or str(key), not self.single_steps[key]
                states.append(State(name, RECURRENT, old, self.now[key], is_optional=is_optional))
            else:
                states.append(State(key[1], VARIABLE, old, self.now[key], self.initial.get(key)))
        main = Graph(tuple(self.operands), operations, (*graph.inputs, *self.old.values()), graph.outputs)
        graphs = tuple(main if each is graph else each for each in self.model.subgraphs)
        return Explicit(replace(self.model, subgraphs=graphs), states, list(dict.fromkeys(self.faults)), self.weights)

    def _rewrite(self, operation: Operation) -> Operation:
        layer = LAYERS.get(operation.opcode)
        if operation.opcode != "SHAPE" and not self.varying.isdisjoint(operation.inputs):
            self.varying.update(operation.outputs)
        if variable := variable_of(operation, self.handles):
            return self._read(operation, variable) if operation.opcode == READ else self._assign(operation, variable)
        if self.threads_layers and layer is not None and issubclass(layer, Recurrent):
            return self._thread_states(operation, layer.state_inputs, layer.takes_one_step)
        if self.threads_layers and operation.opcode == BIDIRECTIONAL_LSTM:
            operation = replace(operation, options={"time_major": True, **operation.options})
            return self._thread_states(operation, BIDIRECTIONAL_STATES, False)
        if self._assigns_inside(operation):
            self.faults.append(f"It assigns resource variables inside {operation.opcode}, which cannot be followed.")
        if operation.opcode == "TRANSPOSE_CONV" and self.varying.intersection(operation.inputs[:1]):
            # The caller gives the output's shape with each call, and the file declares the one that it is made for.
            return replace(operation, inputs=(None, *operation.inputs[1:]))
        return operation

    def _assigns_inside(self, operation: Operation) -> bool:
        """At any depth, apart from giving variables their first values."""
        callers = [operation]
        while called := {number for each in callers if each.opcode != "CALL_ONCE" for number in callees(each)}:
            callers = [each for number in called for each in self.model.subgraphs[number].operations]
            if any(each.opcode == ASSIGN for each in callers):
                return True
        return False

    def _add(self, like: int) -> int:
        self.operands.append(replace(self.operands[like], is_variable=False, data=None, origin=None))
        return len(self.operands) - 1

    def _read(self, operation: Operation, variable: Variable) -> Operation:
        """It then passes its input on or, with none, the variable's initial value."""
        result = self.operands[operation.outputs[0]]
        if variable in self.assigned:
            if variable not in self.now:
                self.old[variable] = self.now[variable] = self._add(operation.outputs[0])
            for assignment in self.assigned[variable]:
                self._require_alike(variable, result, self.operands[assignment.inputs[1] or 0])
            return Operation(READ, (self.now[variable],), operation.outputs, {"is_resolved": True})
        if (initial := self.initial.get(variable)) is None:
            self.faults.append(f"It reads the variable '{variable[1]}', to which the file gives no value.")
        else:
            self._require_alike(variable, result, self.model.operand(initial))
        options = {"is_resolved": True, "initial": initial, "is_shared": initial in self.other_starts}
        return Operation(READ, (), operation.outputs, options)

    def _assign(self, operation: Operation, variable: Variable) -> Operation:
        self.now[variable] = operation.inputs[1] or 0
        return operation

    def _require_alike(self, variable: Variable, read: Operand, written: Operand) -> None:
        if (read.type, read.quantization) != (written.type, written.quantization):
            self.faults.append(f"It reads the variable '{variable[1]}' with another type or scale than it assigns.")

    def _thread_states(self, operation: Operation, positions: Sequence[int], is_one_step: bool) -> Operation:
        inputs, outputs = list(operation.inputs), list(operation.outputs)
        states = [inputs[position] if position < len(inputs) else None for position in positions]
        variables = [index for index in states if index is not None and self.operands[index].is_variable]
        results = 1 + (operation.opcode == BIDIRECTIONAL_LSTM and not operation.options.get("merge_outputs"))
        if len(variables) < len(states) or len(outputs) != results or inputs[0] is None:
            return operation
        for position, index in zip(positions, variables, strict=True):
            self.old.setdefault(index, index)
            inputs[position], self.now[index] = self.now.get(index, index), self._add(index)
            outputs.append(self.now[index])
            self.single_steps[index] += is_one_step or self._takes_one_step(operation)
        return replace(operation, inputs=tuple(inputs), outputs=tuple(outputs))

    def _takes_one_step(self, operation: Operation) -> bool:
        x = self.operands[operation.inputs[0] or 0]
        lengths = (x.signature or x.shape)[:2]
        if operation.opcode == "GRU":
            # Its time_major cannot be believed.
            return math.prod(lengths) == 1
        return lengths[0 if operation.options.get("time_major") else 1 :][:1] == (1,)
