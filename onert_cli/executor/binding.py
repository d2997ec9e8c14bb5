"""One thread's tensors, and a plan's calls bound to them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from onert_cli.backends.function import IOTensor, Step, Tensors
from onert_cli.backends.registry import Role, TensorKey, TensorRegistry
from onert_cli.compiler.memory import ALIGNMENT, Arena, byte_size
from onert_cli.compiler.passes import BUILTIN, TRAIN
from onert_cli.compiler.plan import Plan
from onert_cli.compiler.schedule import Call
from onert_cli.ir import Array


def aligned_zeros(count: int, dtype: "np.dtype[Any] | type[Any]") -> Array:
    size = count * np.dtype(dtype).itemsize
    block = np.zeros(size + ALIGNMENT, np.uint8)
    start = -block.ctypes.data % ALIGNMENT
    return block[start : start + size].view(dtype)


class Binding:
    """The plan over the first `rows` rows of every tensor in one thread's `memory`."""

    def __init__(
        self,
        plan: Plan,
        arena: Arena,
        memory: Array,
        rows: int,
        constants: Mapping[int, Array],
        gradients: Mapping[int, Array],
    ) -> None:
        self.plan = plan
        self.registries = {TRAIN: TensorRegistry(), BUILTIN: TensorRegistry()}
        train, builtin = self.registries[TRAIN], self.registries[BUILTIN]
        for key, spec in plan.schedule.specs.items():
            block = memory[arena.offsets[key] :][: byte_size(spec, rows)]
            train.add_native(key, block.view(spec.dtype).reshape(spec.rows(rows), *spec.shape))
        for role, tensors in [(Role.CONSTANT, constants), (Role.GRADIENT, gradients)]:
            for index, tensor in tensors.items():
                train.add_native(TensorKey(role, index), tensor[None])
        for index in (*plan.graph.inputs, *plan.graph.outputs):
            builtin.add_io(index)
        permutes = [c for c in (*plan.schedule.forward, *plan.schedule.backward) if c.operation.backend == BUILTIN]
        for key in dict.fromkeys(key for call in permutes for key in call.tensor_keys()):
            builtin.add_migrant(key, train)

    def io(self, index: int) -> IOTensor:
        return self.registries[BUILTIN].io(index)

    def steps(self, training: bool) -> list[tuple[Call, bool, list[Step]]]:
        """Each call, whether it runs backward, and its steps."""
        schedule = self.plan.schedule
        steps = [(call, False, call.function.forward(self._tensors(call), training)) for call in schedule.forward]
        for call in schedule.backward if training else ():
            function, tensors = call.function, self._tensors(call)
            steps.append(
                (call, True, function.forward(tensors, True) if call.is_repeat else function.backward(tensors))
            )
        return steps

    def _tensors(self, call: Call) -> Tensors:
        registry = self.registries[call.operation.backend]
        return Tensors(
            {position: registry[key] for position, key in call.inputs.items()},
            [registry[key] for key in call.outputs],
            {position: registry[key] for position, key in call.input_gradients.items()},
            [registry[key] for key in call.output_gradients],
            {name: registry[key] for name, key in call.scratch.items()},
            IOTensor() if call.io is None else registry.io(call.io),
        )
