"""SVDF: a filter over the features of each step, and then one over the last few of its results."""

from collections.abc import Iterable, Mapping

import numpy as np

from onert_cli.backends.train.layers.base import Inputs, Kind, Node, Trace, require
from onert_cli.backends.train.layers.recurrent import CellActivation, Recurrent, outer_sum, project
from onert_cli.ir import Array

_FEATURE, _TIME, _BIAS, _STATE = 1, 2, 3, 4


class Svdf(Recurrent):
    """The state is [batch, filters, memory], oldest first. It is a delay line, so all steps run at once."""

    opcode = "SVDF"
    takes = (Kind.REAL,) * 5
    shared_inputs = parameter_inputs = (_FEATURE, _TIME, _BIAS)
    optional_inputs = bias_inputs = (_BIAS,)
    bias_scales: Mapping[int, tuple[int, int]] = {_BIAS: (_STATE, _TIME)}
    state_inputs = (_STATE,)
    takes_one_step = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.read_sequence(time_major=True)
        (self.filters, self.memory), self.rank = node.filled_shape(_TIME, 2), node.options.get("rank", 0)
        require(self.rank > 0 and not self.filters % self.rank, f"a rank of {self.rank} does not divide its filters")
        node.require_shape(_FEATURE, (self.filters, self.depth))
        node.require_shape(_BIAS, (self.filters // self.rank,))
        self.check_states({_STATE: self.filters * self.memory})
        self.activation = CellActivation.of(node)
        if node.outputs[0].quantization is not None:
            # The integer kernels apply none, and count on the output's range for it.
            self.activation = CellActivation("NONE")
        self.state_clamp, self.output_clamp = self.bounds_of(node.input(_STATE)), self.bounds_of(node.outputs[0])
        self.give(self.sequence_shape(self.filters // self.rank))

    def forward(self, inputs: Inputs) -> Array | list[Array]:
        _, history, y = self._run(inputs)
        return self.with_states(self.from_sequence(y), np.moveaxis(history[self.steps :], 0, -1))

    def backward(self, positions: Iterable[int], trace: Trace) -> Mapping[int, Array]:
        inputs, (x, history, y) = trace.inputs, self._run(trace.inputs)
        d_total = self.to_sequence(trace.dy) * self.activation.slope(y)
        self.output_clamp.mask(d_total, y)
        d_filtered, d_history = d_total.repeat(self.rank, -1), np.zeros_like(history)
        (d_last,) = self.state_gradients(trace, np.moveaxis(history[self.steps :], 0, -1))
        d_history[self.steps :] = np.moveaxis(d_last, -1, 0)
        for tap in range(self.memory):
            d_history[tap + 1 :][: self.steps] += d_filtered * inputs[_TIME][:, tap]
        d_new = d_history[self.memory :]
        self.state_clamp.mask(d_new, history[self.memory :])
        by_tap = [(d_filtered * history[tap + 1 :][: self.steps]).sum((0, 1)) for tap in range(self.memory)]
        gradients = {
            0: self.from_sequence(project(d_new, inputs[_FEATURE].T)),
            _FEATURE: outer_sum(d_new, x),
            _TIME: np.stack(by_tap, 1),
            _BIAS: d_total.sum((0, 1)),
            _STATE: self.from_state(_STATE, np.moveaxis(d_history[: self.memory], 0, -1)),
        }
        return {position: gradients[position] for position in positions}

    def _run(self, inputs: Inputs) -> tuple[Array, Array, Array]:
        """The input sequence, the first filters' results from the oldest in the state on, and the output."""
        x, state = self.lanes(inputs, _STATE)
        new = project(x, inputs[_FEATURE])
        self.state_clamp.apply(new)
        history = np.concatenate([np.moveaxis(state.reshape(-1, self.filters, self.memory), -1, 0), new])
        filtered = np.zeros_like(new)
        for tap in range(self.memory):
            filtered += history[tap + 1 :][: self.steps] * inputs[_TIME][:, tap]
        y = self.activation(filtered.reshape(*new.shape[:2], -1, self.rank).sum(-1) + inputs.get(_BIAS, 0))
        self.output_clamp.apply(y)
        return x, history, y
