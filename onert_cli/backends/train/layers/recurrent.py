"""Fused recurrent layers. Each starts from its state inputs and, in a stream, also gives the states that it ends with.

Backward runs the sequence again in place of keeping every step's gates.
"""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from onert_cli import limits
from onert_cli.backends.train.layers.activation import logistic
from onert_cli.backends.train.layers.base import Inputs, Kind, Layer, Node, Trace, require
from onert_cli.backends.train.layers.linear import as_matrix
from onert_cli.ir import Array, Clamp, InputRounding, Operand, Shape
from onert_cli.ir.operation import ACTIVATION_RANGES


@dataclass(frozen=True)
class CellActivation:
    name: str

    @classmethod
    def of(cls, node: Node) -> "CellActivation":
        name = node.options.get("fused_activation_function", "NONE")
        require(name == "TANH" or name in ACTIVATION_RANGES, f"the activation {name} is not supported")
        return cls(name)

    def __call__(self, x: Array) -> Array:
        return np.tanh(x) if self.name == "TANH" else x.clip(*ACTIVATION_RANGES[self.name])

    def slope(self, y: Array) -> Array:
        if self.name == "TANH":
            slope: Array = 1 - y * y
            return slope
        low, high = ACTIVATION_RANGES[self.name]
        return (y > low) & (y < high)


class Recurrent(Layer):
    """Inside, a sequence is [time, lanes, features], where the lanes are each sample's batch in turn."""

    applies_activation = True
    state_inputs: ClassVar[Sequence[int]]
    # Whether the operator takes one time step, as [batch, features]. Several of them come time first.
    takes_one_step: ClassVar[bool] = False
    input_rounding: InputRounding | None = None

    def with_input_rounding(self, rounding: InputRounding) -> "Recurrent":
        twin = copy.copy(self)
        twin.input_rounding = rounding
        return twin

    def as_factor(self, x: Array) -> Array:
        """Vectors as they enter a product with the weights: rounded one by one in a dynamic-range layer."""
        return x if self.input_rounding is None else replace(self.input_rounding, length=x.shape[-1]).rounded(x)

    def read_sequence(self, time_major: bool) -> None:
        shape = self.node.filled_shape(0, *((2, 3) if self.takes_one_step else (3,)))
        self.has_time_axis, self.time_major = len(shape) == 3, time_major or self.takes_one_step
        first, second, self.depth = shape if self.has_time_axis else (1, *shape)
        self.steps, self.batch = (first, second) if self.time_major else (second, first)
        limits.SEQUENCE_STEPS.check(self.steps, "input 0")

    def sequence_shape(self, features: int) -> Shape:
        return (*self.node.shape(0)[:-1], features)

    def check_states(self, features: Mapping[int, int]) -> None:
        """`features` is the width of each state, by its position among the inputs."""
        for position, width in features.items():
            shape = self.node.shape(position)
            fits = math.prod(shape) == self.batch * width
            require(fits, f"input {position} must hold {self.batch}x{width} values of state, not {list(shape)}")

    @property
    def gives_states(self) -> bool:
        return len(self.node.outputs) == 1 + len(self.state_inputs)

    def give(self, shape: Shape) -> None:
        self.output_shapes = [shape, *map(self.node.shape, self.state_inputs if self.gives_states else ())]

    def with_states(self, y: Array, *states: Array) -> Array | list[Array]:
        return [y, *map(self.from_state, self.state_inputs, states)] if self.gives_states else y

    def state_gradients(self, trace: Trace, *states: Array) -> list[Array]:
        """Those of the last states, in the form of `states`."""
        if not self.gives_states:
            return [np.zeros_like(state) for state in states]
        return [dy.reshape(state.shape) for dy, state in zip(trace.output_gradients[1:], states, strict=True)]

    def over_calls(self, count: int) -> "Recurrent | None":
        """The layer that takes the inputs of so many calls as one sequence, if they lie in memory as one."""
        if self.batch > 1 and not self.time_major:
            return None
        length = count * self.steps
        shape = (length, self.batch, self.depth) if self.time_major else (1, length, self.depth)
        return type(self)(replace(self.node, inputs={**self.node.inputs, 0: replace(self.node.input(0), shape=shape)}))

    def bounds_of(self, operand: Operand, low: float = -math.inf, high: float = math.inf) -> Clamp:
        """For values that the layer itself rounds to the grid of `operand`."""
        rounds = self.node.rounding and operand.quantization is not None
        return Clamp.of_quantized(operand, low, high) if rounds else Clamp(low, high)

    @property
    def multiply_adds(self) -> int:
        weights = (operand for position, operand in self.node.inputs.items() if position in self.shared_inputs)
        return self.steps * self.batch * sum(operand.size for operand in weights)

    def lanes(self, inputs: Inputs, *state_positions: int) -> list[Array]:
        """Input 0 as a sequence, then each state as [lanes, features]."""
        used = [inputs[position] for position in (0, *state_positions)]
        rows = max(map(len, used))
        x, *states = (np.broadcast_to(x, (rows, *x.shape[1:])) for x in used)
        return [self.as_factor(self.to_sequence(x)), *(state.reshape(rows * self.batch, -1) for state in states)]

    def to_sequence(self, x: Array) -> Array:
        x = x if self.has_time_axis else x[:, None]
        return np.moveaxis(x, 1 if self.time_major else 2, 0).reshape(self.steps, -1, x.shape[-1])

    def from_sequence(self, x: Array) -> Array:
        x = np.moveaxis(x.reshape(self.steps, -1, self.batch, x.shape[-1]), 0, 1 if self.time_major else 2)
        return x if self.has_time_axis else x[:, 0]

    def from_state(self, position: int, state: Array) -> Array:
        return state.reshape(-1, *self.node.shape(position))


def project(x: Array, w: Array) -> Array:
    """x w^T for every step at once."""
    return (as_matrix(x) @ w.T).reshape(*x.shape[:-1], len(w))


def outer_sum(dy: Array, x: Array) -> Array:
    """The gradient of w in `project`."""
    return as_matrix(dy).T @ as_matrix(x)


class UnidirectionalSequenceRnn(Recurrent):
    """h = activation(x w^T + h r^T + bias). Inputs are x, w, r, the bias and the first h."""

    opcode = "UNIDIRECTIONAL_SEQUENCE_RNN"
    takes = (Kind.REAL,) * 5
    shared_inputs = parameter_inputs = (1, 2, 3)
    bias_inputs = (3,)
    state_inputs = (4,)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.read_sequence(node.flag("time_major"))
        self.activation = CellActivation.of(node)
        units, _ = node.filled_shape(1, 2)
        for position, shape in {1: (units, self.depth), 2: (units, units), 3: (units,)}.items():
            node.require_shape(position, shape)
        self.check_states({4: units})
        self.give(self.sequence_shape(units))

    def forward(self, inputs: Inputs) -> Array | list[Array]:
        _, h = self._run(inputs)
        return self.with_states(self.from_sequence(h[1:]), h[-1])

    def backward(self, positions: Iterable[int], trace: Trace) -> Mapping[int, Array]:
        (x, h), dy = self._run(trace.inputs), self.to_sequence(trace.dy)
        sums, (dh,) = np.empty_like(h[1:]), self.state_gradients(trace, h[-1])
        for t in reversed(range(self.steps)):
            sums[t] = (dh + dy[t]) * self.activation.slope(h[t + 1])
            dh = sums[t] @ trace.inputs[2]
        gradients = {
            0: self.from_sequence(project(sums, trace.inputs[1].T)),
            1: outer_sum(sums, x),
            2: outer_sum(sums, self.as_factor(h[:-1])),
            3: sums.sum((0, 1)),
            4: self.from_state(4, dh),
        }
        return {position: gradients[position] for position in positions}

    def _run(self, inputs: Inputs) -> tuple[Array, Array]:
        """The input sequence, and every state from the first to the last."""
        x, first = self.lanes(inputs, 4)
        states = [first]
        for from_x in project(x, inputs[1]) + inputs[3]:
            states.append(self.activation(from_x + self.as_factor(states[-1]) @ inputs[2].T))
        return x, np.stack(states)


class Rnn(UnidirectionalSequenceRnn):
    opcode = "RNN"
    takes_one_step = True


class Gru(Recurrent):
    """circle only. Gates are update, reset and candidate, with the reset applied after the product.

    Inputs are x, the weights and bias that act on x, those that act on the state, and the first state.
    That is how ONE's kernels read them, though its IR calls input 1 hidden_hidden and input 3 hidden_input.
    """

    opcode = "GRU"
    takes = (Kind.REAL,) * 6
    shared_inputs = parameter_inputs = (1, 2, 3, 4)
    optional_inputs = bias_inputs = (2, 4)
    state_inputs = (5,)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        name = CellActivation.of(node).name
        require(name in ("NONE", "TANH"), f"the activation {name} is not supported")
        _, units = node.filled_shape(3, 2)
        # ONE's converter leaves time_major unset on [time, 1, features], so the state's size decides too.
        self.read_sequence(node.flag("time_major") or node.filled_shape(0)[0] * units != node.input(5).size)
        shapes = {1: (3 * units, self.depth), 2: (3 * units,), 3: (3 * units, units), 4: (3 * units,)}
        for position, shape in shapes.items():
            node.require_shape(position, shape)
        self.check_states({5: units})
        self.all_steps = node.flag("return_sequences")
        last = node.outputs[0].shape if node.outputs[0].size == node.input(5).size else node.shape(5)
        self.give(self.sequence_shape(units) if self.all_steps else last)

    def over_calls(self, count: int) -> Recurrent | None:
        if not self.all_steps and self.steps > 1:
            return None
        options = {**self.node.options, "return_sequences": True, "time_major": self.time_major}
        return Recurrent.over_calls(Gru(replace(self.node, options=options)), count)

    def forward(self, inputs: Inputs) -> Array | list[Array]:
        _, h, _ = self._run(inputs)
        y = self.from_sequence(h[1:]) if self.all_steps else h[-1].reshape(-1, *self.output_shapes[0])
        return self.with_states(y, h[-1])

    def backward(self, positions: Iterable[int], trace: Trace) -> Mapping[int, Array]:
        x, h, gates = self._run(trace.inputs)
        dy = self.to_sequence(trace.dy) if self.all_steps else np.zeros_like(h[1:])
        (dh,) = self.state_gradients(trace, h[-1])
        dh = dh if self.all_steps else dh + trace.dy.reshape(dh.shape)
        x_sums, h_sums = np.empty((2, *x.shape[:2], 3 * h.shape[-1]), h.dtype)
        for t, (update, reset, candidate, recalled) in reversed(list(enumerate(gates))):
            dh = dh + dy[t]
            d_update = dh * (h[t] - candidate) * update * (1 - update)
            d_candidate = dh * (1 - update) * (1 - candidate * candidate)
            d_reset = d_candidate * recalled * reset * (1 - reset)
            x_sums[t] = np.hstack([d_update, d_reset, d_candidate])
            h_sums[t] = np.hstack([d_update, d_reset, d_candidate * reset])
            dh = dh * update + h_sums[t] @ trace.inputs[3]
        gradients = {
            0: self.from_sequence(project(x_sums, trace.inputs[1].T)),
            1: outer_sum(x_sums, x),
            2: x_sums.sum((0, 1)),
            3: outer_sum(h_sums, h[:-1]),
            4: h_sums.sum((0, 1)),
            5: self.from_state(5, dh),
        }
        return {position: gradients[position] for position in positions}

    def _run(self, inputs: Inputs) -> tuple[Array, Array, list[tuple[Array, ...]]]:
        """The input sequence, every state from the first to the last, and each step's gates."""
        x, first = self.lanes(inputs, 5)
        states, units = [first], first.shape[-1]
        gates: list[tuple[Array, ...]] = []
        for from_x in project(x, inputs[1]) + inputs.get(2, 0):
            from_h = states[-1] @ inputs[3].T + inputs.get(4, 0)
            both = logistic(from_x[:, :-units] + from_h[:, :-units])
            update, reset, recalled = both[:, :units], both[:, units:], from_h[:, -units:]
            candidate = np.tanh(from_x[:, -units:] + reset * recalled)
            states.append(update * states[-1] + (1 - update) * candidate)
            gates.append((update, reset, candidate, recalled))
        return x, np.stack(states), gates
