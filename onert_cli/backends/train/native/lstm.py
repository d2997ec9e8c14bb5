"""The fused LSTM in its common form, unrolled into products and elementwise steps."""

from collections.abc import Mapping
from typing import cast

import numpy as np

from onert_cli.backends.function import LayerScopeTensor, Scope, Step, Tensors
from onert_cli.backends.train.layers.lstm import (
    CELL,
    CELL_STATE,
    FORGET,
    HIDDEN_STATE,
    INPUT,
    OUTPUT,
    UnidirectionalSequenceLstm,
)
from onert_cli.backends.train.native.function import NativeFunction
from onert_cli.backends.train.native.steps import Combine, InstructionSet
from onert_cli.backends.train.reference import Site
from onert_cli.ir import Array

# The logistic gates come first, so that one step serves all three.
_GATES = INPUT, FORGET, OUTPUT, CELL
_WEIGHTS = {position for gate in _GATES for position in (gate.weights, gate.recurrent, gate.bias)}
# Each time step binds about 25 kernels, and their memory and set-up time add up.
_MOST_STEPS = 1024


class LstmFunction(NativeFunction):
    """Sequences are [time, rows, batch, features], and gates [time, gate, rows, batch, units]."""

    # Its steps are too small.
    divides = False

    def __init__(self, site: Site, isa: InstructionSet) -> None:
        super().__init__(site, isa)
        self.layer = cast(UnidirectionalSequenceLstm, site.layer)
        self.units = self.layer.output_shapes[0][-1]

    @staticmethod
    def fits(site: Site) -> bool:
        layer = cast(UnidirectionalSequenceLstm, site.layer)
        is_plain = site.inputs.keys() == {0, HIDDEN_STATE, CELL_STATE, *_WEIGHTS} and not layer.diagonal
        varying = {position for position, operand in site.inputs.items() if operand.per_sample}
        has_fixed_start = 0 in varying and set(layer.state_inputs).isdisjoint(site.wanted)
        is_sequence = layer.has_time_axis and layer.steps <= _MOST_STEPS
        return is_plain and has_fixed_start and layer.activation.name == "TANH" and is_sequence

    def layer_scope_tensors(self) -> Mapping[str, LayerScopeTensor]:
        steps, kept = self.layer.steps, Scope.FORWARD_TO_BACKWARD if self.site.wanted else Scope.FORWARD
        leading_axes = {
            "gates": ((steps, 4), kept),
            "h": ((steps + 1,), kept),
            "c": ((steps + 1,), kept),
            "tanh_c": ((steps,), kept),
            "d_gates": ((steps, 4), Scope.BACKWARD),
            "dc": ((), Scope.BACKWARD),
        }
        state = self.layer.batch, self.units
        return {name: LayerScopeTensor((*axes, *state), scope) for name, (axes, scope) in leading_axes.items()}

    def forward(self, tensors: Tensors, training: bool) -> list[Step]:
        bind, inputs, layer = self.isa.bind, tensors.inputs, self.layer
        gates, h, c, tanh_c = self._scratch(tensors, "gates", "h", "c", "tanh_c")
        x = self._sequence(inputs[0])
        steps = [bind("copy", s[0], self._state(inputs[at])) for s, at in ((h, HIDDEN_STATE), (c, CELL_STATE))]
        for g, gate in enumerate(_GATES):
            bias = inputs[gate.bias].reshape(1, 1, 1, -1, 1)
            steps.append(self.isa.product(*_factors(gates[:, g], x, inputs[gate.weights]), bias, layer.gate_clamp))
        for t, now in enumerate(gates):
            admit, forget, output, candidate = now
            for total, gate in zip(now, _GATES, strict=True):
                steps.append(
                    self.isa.product(*_factors(total, h[t], inputs[gate.recurrent]), None, layer.gate_clamp, adds=True)
                )
            steps += [
                bind("logistic", now[:3], now[:3]),
                bind("tanh", candidate, candidate),
                bind("multiply", c[t + 1], forget, c[t]),
                bind("multiply_add", c[t + 1], admit, candidate, c[t + 1], clamp=layer.cell_clamp),
                bind("tanh", tanh_c[t], c[t + 1]),
                bind("multiply", h[t + 1], output, tanh_c[t], clamp=layer.hidden_clamp),
            ]
        steps += [bind("copy", self._state(last), s[-1]) for last, s in zip(tensors.outputs[1:], (h, c), strict=False)]
        return [*steps, bind("copy", self._sequence(tensors.outputs[0]), h[1:], clamp=self.site.clamp)]

    def backward(self, tensors: Tensors) -> list[Step]:
        d_gates, dc, h = self._scratch(tensors, "d_gates", "dc", "h")
        steps = [*self.mask(tensors), self.isa.fill(dc)]
        totals = self._sequence(tensors.output_gradients[0])[-1], dc
        for total, term in zip(totals, tensors.output_gradients[1:], strict=False):
            steps.append(self.isa.bind("copy", total, self._state(term), combine=Combine.ADD))
        for t in reversed(range(self.layer.steps)):
            steps += self._step_backward(tensors, t)
        x, gradients = self._sequence(tensors.inputs[0]), tensors.input_gradients
        for g, gate in enumerate(_GATES):
            for position, source in ((gate.weights, x), (gate.recurrent, h[:-1])):
                if position in gradients:
                    d_total, values, dw = _factors(d_gates[:, g], source, gradients[position])
                    steps.append(self.isa.product(dw, d_total, values, adds=True))
            if gate.bias in gradients:
                steps += self.isa.sum("copy", gradients[gate.bias][None, None], d_gates[:, g], adds=True)
            if 0 in gradients:
                d_total, dx, w = _factors(d_gates[:, g], self._sequence(gradients[0]), tensors.inputs[gate.weights])
                steps.append(self.isa.product(dx, d_total, w, adds=g > 0 or self.adds_gradient(0)))
        return steps

    def _step_backward(self, tensors: Tensors, t: int) -> list[Step]:
        """The output's gradient serves as dh: each step adds its share to that of the step before."""
        bind, cell, hidden = self.isa.bind, self.layer.cell_clamp, self.layer.hidden_clamp
        gates, h, c, tanh_c, d_gates, dc = self._scratch(tensors, "gates", "h", "c", "tanh_c", "d_gates", "dc")
        admit, forget, output, candidate = gates[t]
        d_admit, d_forget, d_output, d_candidate = d_gates[t]
        dh = self._sequence(tensors.output_gradients[0])
        steps = [
            bind("inside", dh[t], dh[t], h[t + 1], p=hidden.low, q=hidden.high),
            bind("multiply", d_output, dh[t], tanh_c[t]),
            bind("multiply", dh[t], dh[t], output),
            bind("tanh_gradient", dc, dh[t], tanh_c[t], combine=Combine.ADD),
            bind("inside", dc, dc, c[t + 1], p=cell.low, q=cell.high),
            bind("multiply", d_admit, dc, candidate),
            bind("multiply", d_forget, dc, c[t]),
            bind("multiply", d_candidate, dc, admit),
            bind("multiply", dc, dc, forget),
            bind("logistic_gradient", d_gates[t, :3], d_gates[t, :3], gates[t, :3]),
            bind("tanh_gradient", d_candidate, d_candidate, candidate),
        ]
        if t > 0:
            for d_gate, gate in zip(d_gates[t], _GATES, strict=True):
                d_total, d_old_h, w = _factors(d_gate, dh[t - 1], tensors.inputs[gate.recurrent])
                steps.append(self.isa.product(d_old_h, d_total, w, adds=True))
        return steps

    def _state(self, x: Array) -> Array:
        return x.reshape(len(x), -1, self.units)

    def _sequence(self, x: Array) -> Array:
        return np.moveaxis(x, 1 if self.layer.time_major else 2, 0)

    def _scratch(self, tensors: Tensors, *names: str) -> list[Array]:
        """The same memory with the rows next to the batch, so that each time step is contiguous."""
        arrays = (tensors.scratch[name] for name in names)
        return [x.reshape(*x.shape[1:-2], len(x), *x.shape[-2:]) for x in arrays]


def _factors(y: Array, x: Array, w: Array) -> tuple[Array, Array, Array]:
    """The three arrays of y = x w^T, over the axes [..., units, features]."""
    return y[..., None], x[..., None, :], w.reshape((1,) * (y.ndim - 1) + w.shape[1:])
