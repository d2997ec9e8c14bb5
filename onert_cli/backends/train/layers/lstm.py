"""The fused LSTM, with all its variants."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from onert_cli.backends.train.layers.activation import logistic
from onert_cli.backends.train.layers.base import Inputs, Kind, Node, Trace, require
from onert_cli.backends.train.layers.normalization import Standardized
from onert_cli.backends.train.layers.recurrent import CellActivation, Recurrent, outer_sum, project
from onert_cli.ir import Array, Clamp, Operand


class Gate(NamedTuple):
    """The positions of one gate's inputs."""

    weights: int
    recurrent: int
    peephole: int
    bias: int
    norm: int


_NEVER = -1
INPUT = Gate(1, 5, 9, 12, 20)
FORGET = Gate(2, 6, 10, 13, 21)
CELL = Gate(3, 7, _NEVER, 14, 22)
OUTPUT = Gate(4, 8, 11, 15, 23)
PROJECTION, PROJECTION_BIAS, HIDDEN_STATE, CELL_STATE = 16, 17, 18, 19
_NORM_EPSILON = 1e-8
# The integer kernels hold a gate's sum in 16 bits, of which 12 are fraction. It saturates before the recurrent term
# is added, and again after it. Gradients pass straight through.
_MOST_GATE_SUM = 8.0

Gradients = defaultdict[int, Any]


@dataclass
class Step:
    """What one time step computed."""

    old_h: Array
    old_c: Array
    gates: dict[Gate, Array] = field(default_factory=dict)
    standardized: dict[Gate, Standardized] = field(default_factory=dict)
    c: Array = field(init=False)
    activated_c: Array = field(init=False)
    h: Array = field(init=False)


class UnidirectionalSequenceLstm(Recurrent):
    """With or without an input gate, peepholes, layer normalization, a projection and clipping."""

    opcode = "UNIDIRECTIONAL_SEQUENCE_LSTM"
    takes = (Kind.REAL,) * 24
    optional_inputs = (*INPUT, *range(9, 12), PROJECTION, PROJECTION_BIAS, *range(20, 24))
    shared_inputs = (*range(1, 18), *range(20, 24))
    bias_inputs = (*range(12, 16), PROJECTION_BIAS)
    state_inputs = (HIDDEN_STATE, CELL_STATE)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.read_sequence(node.flag("time_major"))
        self.activation = CellActivation.of(node)
        self.gates = [INPUT, FORGET, CELL, OUTPUT] if INPUT.weights in node.inputs else [FORGET, CELL, OUTPUT]
        self.diagonal = len(node.shape(OUTPUT.recurrent)) == 1
        units, _ = node.filled_shape(OUTPUT.weights, 2)
        projects = PROJECTION in node.inputs
        features = node.filled_shape(PROJECTION, 2)[0] if projects else units
        self._check_operands(units, features)
        self.cell_clamp = self._clamp(node.input(CELL_STATE), node.options.get("cell_clip", 0))
        self.hidden_clamp = self._clamp(node.outputs[0], node.options.get("proj_clip", 0) if projects else 0)
        is_integer = node.rounding and node.input(CELL_STATE).type == "int16" and OUTPUT.norm not in node.inputs
        self.gate_clamp = Clamp(-_MOST_GATE_SUM, _MOST_GATE_SUM) if is_integer else None
        self._choose_parameters()
        self.give(self.sequence_shape(features))

    def _check_operands(self, units: int, features: int) -> None:
        node = self.node
        require(not self.diagonal or features == units, "diagonal recurrent weights cannot follow a projection")
        shapes: dict[int, tuple[int, ...]] = {}
        for gate in self.gates:
            shapes[gate.weights] = (units, self.depth)
            shapes[gate.recurrent] = (units,) if self.diagonal else (units, features)
            shapes[gate.bias] = (units,)
            if OUTPUT.peephole in node.inputs and gate != CELL:
                shapes[gate.peephole] = (units,)
            if OUTPUT.norm in node.inputs:
                shapes[gate.norm] = (units,)
        if PROJECTION in node.inputs:
            shapes[PROJECTION] = (features, units)
            if PROJECTION_BIAS in node.inputs:
                shapes[PROJECTION_BIAS] = (features,)
        odd = sorted(node.inputs.keys() ^ {0, HIDDEN_STATE, CELL_STATE, *shapes})
        require(not odd, f"inputs {odd} must be present or absent together with the rest of their group")
        for position, shape in shapes.items():
            node.require_shape(position, shape)
        self.check_states({HIDDEN_STATE: features, CELL_STATE: units})

    def _clamp(self, state: Operand, clip: float) -> Clamp:
        bound = clip if clip > 0 else math.inf
        return self.bounds_of(state, -bound, bound)

    def _choose_parameters(self) -> None:
        inputs = self.node.inputs
        learned = {position for position in self.shared_inputs if position in inputs}
        if OUTPUT.norm not in inputs:
            self.bias_scales = {gate.bias: (0, gate.weights) for gate in self.gates}
        if self.node.outputs[0].quantization is not None:
            # A new scale for these would change what their integer bias means, by a rule of their own.
            learned -= {gate.norm for gate in self.gates}
            learned -= {PROJECTION} if PROJECTION_BIAS in inputs else set()
        self.parameter_inputs = learned

    def forward(self, inputs: Inputs) -> Array | list[Array]:
        _, steps = self._run(inputs)
        return self.with_states(self.from_sequence(np.stack([step.h for step in steps])), steps[-1].h, steps[-1].c)

    def _run(self, inputs: Inputs) -> tuple[Array, list[Step]]:
        x, h, c = self.lanes(inputs, HIDDEN_STATE, CELL_STATE)
        from_x = [project(x, inputs[gate.weights]) for gate in self.gates]
        steps = []
        for terms in zip(*from_x, strict=True):
            steps.append(self._step(Step(h, c), dict(zip(self.gates, terms, strict=True)), inputs))
            h, c = steps[-1].h, steps[-1].c
        return x, steps

    def _step(self, step: Step, from_x: Mapping[Gate, Array], inputs: Inputs) -> Step:
        recalled = self._recalled(step.old_h)

        def open_gate(gate: Gate, c: Array) -> Array:
            total = self._saturated(from_x[gate], inputs[gate.bias]) + self._recur(recalled, inputs[gate.recurrent].T)
            if gate.peephole in inputs:
                total += c * inputs[gate.peephole]
            if gate.norm in inputs:
                step.standardized[gate] = Standardized.of(total, (-1,), _NORM_EPSILON, centred=True)
                total = step.standardized[gate].values * inputs[gate.norm]
            total = self._saturated(total + inputs[gate.bias], 0)
            step.gates[gate] = self.activation(total) if gate == CELL else logistic(total)
            return step.gates[gate]

        forget = open_gate(FORGET, step.old_c)
        admit = open_gate(INPUT, step.old_c) if INPUT in from_x else 1 - forget
        step.c = forget * step.old_c + admit * open_gate(CELL, step.old_c)
        self.cell_clamp.apply(step.c)
        step.activated_c = self.activation(step.c)
        step.h = open_gate(OUTPUT, step.c) * step.activated_c
        if PROJECTION in inputs:
            step.h = self.as_factor(step.h) @ inputs[PROJECTION].T + inputs.get(PROJECTION_BIAS, 0)
        self.hidden_clamp.apply(step.h)
        return step

    def _saturated(self, total: Array, bias: Array | float) -> Array:
        """As the kernel holds it with `bias` added, less that bias."""
        clamp = self.gate_clamp
        return total if clamp is None else np.asarray((total + bias).clip(clamp.low, clamp.high) - bias)

    def _recalled(self, h: Array) -> Array:
        return h if self.diagonal else self.as_factor(h)

    def _recur(self, h: Array, w: Array) -> Array:
        return h * w if self.diagonal else h @ w

    def backward(self, positions: Iterable[int], trace: Trace) -> Mapping[int, Array]:
        inputs = trace.inputs
        x, steps = self._run(inputs)
        gradients: Gradients = defaultdict(float)
        dh, dc = self.state_gradients(trace, steps[-1].h, steps[-1].c)
        history = []
        for step, dy in zip(steps[::-1], self.to_sequence(trace.dy)[::-1], strict=True):
            totals, dc = self._step_backward(step, dh + dy, dc, inputs, gradients)
            dh = reduce(np.add, (self._recur(totals[gate], inputs[gate.recurrent]) for gate in self.gates))
            history.append(totals)
        old_h = self._recalled(np.stack([step.old_h for step in steps]))
        for gate in self.gates:
            total = np.stack([totals[gate] for totals in history[::-1]])
            gradients[0] += self.from_sequence(project(total, inputs[gate.weights].T))
            gradients[gate.weights] = outer_sum(total, x)
            gradients[gate.recurrent] = (total * old_h).sum((0, 1)) if self.diagonal else outer_sum(total, old_h)
        gradients[HIDDEN_STATE] = self.from_state(HIDDEN_STATE, dh)
        gradients[CELL_STATE] = self.from_state(CELL_STATE, dc)
        return {position: gradients[position] for position in positions}

    def _step_backward(
        self, step: Step, dh: Array, dc: Array, inputs: Inputs, gradients: Gradients
    ) -> tuple[dict[Gate, Array], Array]:
        """The gradients of each gate's weighted sum and of the old cell. Adds those of the small weights."""
        totals = {}

        def close_gate(gate: Gate, d_gate: Array, c: Array) -> Array | float:
            """Returns what reaches `c` through the peephole."""
            value = step.gates[gate]
            total = d_gate * (self.activation.slope(value) if gate == CELL else value * (1 - value))
            gradients[gate.bias] += total.sum(0)
            if gate.norm in inputs:
                gradients[gate.norm] += (total * step.standardized[gate].values).sum(0)
                total = step.standardized[gate].gradient(total * inputs[gate.norm])
            totals[gate] = total
            if gate.peephole not in inputs:
                return 0
            gradients[gate.peephole] += (total * c).sum(0)
            term: Array = total * inputs[gate.peephole]
            return term

        forget, candidate, output = step.gates[FORGET], step.gates[CELL], step.gates[OUTPUT]
        self.hidden_clamp.mask(dh, step.h)
        if PROJECTION in inputs:
            gradients[PROJECTION] += outer_sum(dh, self.as_factor(output * step.activated_c))
            gradients[PROJECTION_BIAS] += dh.sum(0)
            dh = dh @ inputs[PROJECTION]
        dc = dc + dh * output * self.activation.slope(step.activated_c)
        dc += close_gate(OUTPUT, dh * step.activated_c, step.c)
        self.cell_clamp.mask(dc, step.c)
        old_dc = dc * forget
        if INPUT in step.gates:
            admit, d_forget = step.gates[INPUT], dc * step.old_c
            old_dc += close_gate(INPUT, dc * candidate, step.old_c)
        else:
            admit, d_forget = 1 - forget, dc * (step.old_c - candidate)
        close_gate(CELL, dc * admit, step.old_c)
        return totals, old_dc + close_gate(FORGET, d_forget, step.old_c)


class Lstm(UnidirectionalSequenceLstm):
    """One time step of UNIDIRECTIONAL_SEQUENCE_LSTM. The BASIC kernel type is refused."""

    opcode = "LSTM"
    takes_one_step = True

    def __init__(self, node: Node) -> None:
        require(node.options.get("kernel_type", "FULL") == "FULL", "only its full kernel is supported")
        super().__init__(node)
