"""Turns operations into the calls that the executor makes, forward and backward."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from onert_cli.backends.builtin.permute import PermuteIn, PermuteOut
from onert_cli.backends.function import TOTALS, Scope, TrainableFunction
from onert_cli.backends.registry import Role, TensorKey
from onert_cli.backends.train.backprop import BackPropAccumulator, BackPropInitializer
from onert_cli.backends.train.frozen import reading_stored
from onert_cli.backends.train.input_rounding import rounding_function
from onert_cli.backends.train.joint_loss import JointLoss, JointLossFunction
from onert_cli.backends.train.kernels import Kernels
from onert_cli.backends.train.reference import Site
from onert_cli.backends.train.vocabulary_loss import VocabularyLoss, VocabularyLossFunction
from onert_cli.ir import Shape, TrainableGraph, TrainableOperation
from onert_cli.ir.trainable import LossOperation, PermuteOperation


@dataclass(frozen=True)
class TensorSpec:
    shape: Shape
    dtype: "np.dtype[Any]"
    per_sample: bool
    steps: int = 1

    def rows(self, runs: int) -> int:
        return runs * self.steps if self.per_sample else 1


@dataclass(frozen=True)
class Call:
    """A function and the keys of its `Tensors`."""

    operation: TrainableOperation
    function: TrainableFunction
    inputs: Mapping[int, TensorKey] = field(default_factory=dict)
    outputs: tuple[TensorKey, ...] = ()
    input_gradients: Mapping[int, TensorKey] = field(default_factory=dict)
    output_gradients: tuple[TensorKey, ...] = ()
    scratch: Mapping[str, TensorKey] = field(default_factory=dict)
    # The operand at the caller's end of a Permute.
    io: int | None = None
    # Among the backward calls: a forward one that runs again.
    is_repeat: bool = False

    def tensor_keys(self) -> list[TensorKey]:
        gradients = [*self.input_gradients.values(), *self.output_gradients]
        return [*self.inputs.values(), *self.outputs, *gradients, *self.scratch.values()]


@dataclass
class Schedule:
    forward: list[Call] = field(default_factory=list)
    backward: list[Call] = field(default_factory=list)
    # Every tensor that needs a place in the arena.
    specs: dict[TensorKey, TensorSpec] = field(default_factory=dict)
    # Whether whole stretches of the forward pass run twice.
    recomputes: bool = False


class Scheduler:
    """Visits each operation for its function. `carriers` are the tensors that get a gradient."""

    def __init__(
        self,
        graph: TrainableGraph,
        carriers: Collection[int],
        stored_inputs: Mapping[TrainableOperation, int],
        kernels: Kernels,
        real: "np.dtype[Any]",
        round_inputs_in_training: bool = False,
    ) -> None:
        self.graph = graph
        self.carriers = carriers
        self.stored_inputs = stored_inputs
        self.kernels = kernels
        self.real = real
        self.round_inputs_in_training = round_inputs_in_training
        self.io = {*graph.inputs, *graph.outputs}
        self.schedule = Schedule()
        # For each tensor, the terms of its gradient that are still to come, and the call that reads their sum.
        self._readers: Counter[int] = Counter()
        self._producers: dict[int, Call] = {}
        self._written: set[TensorKey] = set()

    def visit_layer(self, operation: TrainableOperation) -> TrainableFunction:
        inputs = {position: self.graph.operands[index] for position, index in operation.inputs.items()}
        outputs = [self.graph.operands[index] for index in operation.outputs]
        site = Site(operation.layer, inputs, outputs, operation.clamp, tuple(self._wanted(operation)))
        if (rounding := operation.input_rounding) is None:
            function = self.kernels.function(site)
        else:
            function = rounding_function(site, rounding, self.kernels, self.real.name, self.round_inputs_in_training)
        return (
            reading_stored(function, site, self.kernels, self.real.name)
            if operation in self.stored_inputs
            else function
        )

    def visit_loss(self, operation: LossOperation) -> TrainableFunction:
        if isinstance(operation.layer, JointLoss):
            return JointLossFunction(operation.layer, self.real.name)
        if isinstance(operation.layer, VocabularyLoss):
            return VocabularyLossFunction(operation.layer, self.kernels, self.real.name)
        return self.kernels.loss_function(operation.layer, self.real.name)

    def visit_permute(self, operation: PermuteOperation) -> TrainableFunction:
        if operation.outputs[0] in self.io:
            return PermuteOut()
        return PermuteIn(self.graph.operands[operation.outputs[0]], operation.clamp, operation.options["axes"])

    def run(self) -> Schedule:
        essential = []
        for place, operation in enumerate(self.graph.operations):
            call = self._forward_call(place, operation)
            self.schedule.forward.append(call)
            if operation.required_for_backward:
                essential.append((place, call))
        self._readers.update(index for _, call in essential for index in self._wanted(call.operation).values())
        self._producers = {call.outputs[0].number: call for _, call in essential if len(call.outputs) == 1}
        for place, call in reversed(essential):
            self._add_backward(place, call)
        return self.schedule

    def _wanted(self, operation: TrainableOperation) -> dict[int, int]:
        if not operation.required_for_backward:
            return {}
        inputs = operation.gradient_inputs.items()
        return {position: index for position, index in inputs if index in self.carriers and index not in self.io}

    def _key(self, role: Role, index: int) -> TensorKey:
        operand = self.graph.operands[index]
        if operand.is_constant:
            return TensorKey(Role.CONSTANT if role is Role.ACTIVATION else Role.GRADIENT, index)
        key = TensorKey(role, index)
        dtype = operand.runtime_dtype(self.real)
        self.schedule.specs[key] = TensorSpec(operand.shape, dtype, operand.per_sample, operand.steps)
        return key

    def _scratch(self, place: int, function: TrainableFunction, *scopes: Scope) -> dict[str, TensorKey]:
        keys, steps = {}, self.graph.operands[self.graph.operations[place].outputs[0]].steps
        for name, tensor in function.layer_scope_tensors().items():
            if tensor.scope in scopes:
                keys[name] = TensorKey(Role.LAYER_SCOPE, place, name)
                self.schedule.specs[keys[name]] = TensorSpec(
                    tensor.shape, np.dtype(tensor.dtype), tensor.per_sample, steps
                )
        return keys

    def _forward_call(self, place: int, operation: TrainableOperation) -> Call:
        function = operation.accept(self)
        scopes = [Scope.FORWARD, Scope.FORWARD_TO_BACKWARD] if operation.required_for_backward else [Scope.FORWARD]
        inputs = {at: i for at, i in operation.inputs.items() if at != self.stored_inputs.get(operation)}
        return Call(
            operation,
            function,
            inputs={at: self._key(Role.ACTIVATION, i) for at, i in inputs.items() if i not in self.io},
            outputs=tuple(self._key(Role.ACTIVATION, i) for i in operation.outputs if i not in self.io),
            scratch=self._scratch(place, function, *scopes),
            io=next((i for i in (*operation.inputs.values(), *operation.outputs) if i in self.io), None),
        )

    def _add_backward(self, place: int, call: Call) -> None:
        """The first reader writes a tensor's gradient and the others add to it, through a term if they must."""
        operation, function, written = call.operation, call.function, self._written
        arriving = [] if isinstance(operation, LossOperation) else [key.number for key in call.outputs]
        output_gradients = tuple(self._key(Role.BACK_PROP, index) for index in arriving)
        to_zero = list(output_gradients)
        scratch = self._scratch(place, function, Scope.BACKWARD, Scope.FORWARD_TO_BACKWARD)
        input_gradients, accumulators, wanted = {}, [], self._wanted(operation)
        reads = Counter(wanted.values())
        for position, index in wanted.items():
            total = input_gradients[position] = self._key(Role.BACK_PROP, index)
            self._readers[index] -= 1
            is_last = not self._readers[index]
            if total.role is Role.GRADIENT:
                continue
            if function.adds_gradient(position):
                to_zero.append(total)
            elif reads[index] == 1 and (function.can_add or (is_last and total not in written)):
                if total in written:
                    function.add_to(position)
                written.add(total)
                scratch |= self._hand_over(index, function, position) if is_last else {}
            else:
                to_zero.append(total)
                term = input_gradients[position] = TensorKey(Role.DISPOSABLE, place, position)
                self.schedule.specs[term] = self.schedule.specs[total]
                accumulator = BackPropAccumulator(self.kernels)
                accumulators.append(Call(operation, accumulator, input_gradients={0: total}, output_gradients=(term,)))
        for key in to_zero:
            if key not in written:
                written.add(key)
                self.schedule.backward.append(
                    Call(operation, BackPropInitializer(self.kernels), input_gradients={0: key})
                )
        call = replace(call, input_gradients=input_gradients, output_gradients=output_gradients, scratch=scratch)
        self.schedule.backward += [call, *accumulators]

    def _hand_over(self, index: int, reader: TrainableFunction, position: int) -> dict[str, TensorKey]:
        """Offers the reader the opening of the tensor's producer. Returns the scratch that it then needs."""
        producer = self._producers.get(index)
        if producer is None or (opening := producer.function.opening) is None:
            return {}
        bias = None if opening.bias_position is None else producer.inputs[opening.bias_position]
        if (bias is not None and bias.role is not Role.CONSTANT) or not reader.take_over(position, opening):
            return {}
        producer.function.hand_over()
        return {} if bias is None else {TOTALS: TensorKey(Role.GRADIENT, bias.number)}
