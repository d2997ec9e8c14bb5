"""Runs batches through a plan, a few samples at a time on each thread."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Protocol

import numpy as np

from onert_cli.backends.function import Step
from onert_cli.backends.registry import Role
from onert_cli.compiler.footprint import check_memory, fit_in_memory
from onert_cli.compiler.passes import TRAIN
from onert_cli.compiler.plan import Plan
from onert_cli.compiler.sizing import Sizing
from onert_cli.executor.binding import Binding, aligned_zeros
from onert_cli.executor.parameters import Parameters
from onert_cli.executor.profile import Profile
from onert_cli.executor.threads import Team
from onert_cli.ir import Array


class Rows(Protocol):
    """An array with a row per run, or something that fetches such rows when asked."""

    def __getitem__(self, rows: slice, /) -> Array: ...


class Executor:
    def __init__(self, plan: Plan, team: Team, sizing: Sizing, parameters: Parameters | None = None) -> None:
        self.plan = plan
        self.team = team
        self.parameters = parameters
        self.profile: Profile | None = None
        self.resize(sizing)
        self.constants = self._gather_constants()
        # Each lane sums its own micro-batches' weight gradients, so that no layer needs a barrier.
        self.gradients = [parameters.zeros() for _ in range(sizing.lanes)] if parameters else []

    def resize(self, sizing: Sizing) -> None:
        """For as many lanes as before."""
        self._programs: dict[tuple[int, int, bool], tuple[Binding, list[Step]]] = {}
        self.sizing, (self.plan, self.arena) = sizing, fit_in_memory(self.plan, sizing)
        check_memory(self.plan, sizing, self.arena)
        self._memory = [aligned_zeros(self.arena.size, np.uint8) for _ in range(sizing.lanes)]

    def _gather_constants(self) -> dict[int, Array]:
        constants = {} if self.parameters is None else {i: c.values for i, c in self.parameters.codecs.items()}
        for call in self.plan.schedule.forward:
            for role, index, _ in call.inputs.values():
                if role is Role.CONSTANT and index not in constants:
                    operand = self.plan.graph.operands[index]
                    constants[index] = np.require(operand.values(), operand.runtime_dtype(self.plan.real), ["C", "A"])
        return constants

    def run(
        self,
        runs: int,
        inputs: Mapping[int, Rows],
        training: bool = False,
        gradients: Mapping[int, Array] = {},
    ) -> dict[int, Array]:
        """The graph's outputs for `runs` rows of its inputs. Training also adds to `self.gradients`.

        `gradients` are given for the outputs of a graph without a loss, and filled in for its inputs.
        Over streams, an output has a row for each step of each run.
        """
        operands = self.plan.graph.operands
        outputs = {
            index: np.empty((runs * each.steps, *each.shape), each.runtime_dtype(self.plan.real))
            for index, each in ((index, operands[index]) for index in self.plan.outputs)
        }
        ends = [(twin, inputs[index], gradients.get(index), 1) for index, twin in self.plan.inputs.items()]
        ends += [
            (twin, outputs[index], gradients.get(index), operands[index].steps)
            for index, twin in self.plan.outputs.items()
        ]
        members = min(self.sizing.lanes, runs)

        def work(member: int) -> None:
            first, last = runs * member // members, runs * (member + 1) // members
            for start in range(first, last, self.sizing.micro_batch):
                stop = min(start + self.sizing.micro_batch, last)
                binding, program = self._program(member, stop - start, training)
                for twin, array, gradient, steps in ends:
                    io, rows = binding.io(twin), slice(start * steps, stop * steps)
                    io.array = array[rows]
                    if gradient is not None:
                        io.gradient = gradient[rows]
                self.team.share(program, self.sizing.threads_in_a_lane)

        if runs:
            self.team.run(work, members)
        return outputs

    def gradient_terms(self) -> dict[int, list[Array]]:
        """For each trained tensor, every lane's part of its gradient, flat."""
        terms = defaultdict(list)
        for member in range(self.sizing.lanes):
            for index, _, gradient in self._bind(member, 1).registries[TRAIN].trainable():
                terms[index].append(gradient.reshape(-1))
        return terms

    def _bind(self, member: int, rows: int) -> Binding:
        gradients = self.parameters.views(self.gradients[member]) if self.parameters else {}
        return Binding(self.plan, self.arena, self._memory[member], rows, self.constants, gradients)

    def _program(self, member: int, rows: int, training: bool) -> tuple[Binding, list[Step]]:
        key = (member, rows, training)
        if key not in self._programs:
            binding = self._bind(member, rows)
            program: list[Step] = []
            for call, backward, steps in binding.steps(training):
                if self.profile is not None and training:
                    work = partial(self.team.share, self.plan.kernels.join(steps), self.sizing.threads_in_a_lane)
                    program.append(self.profile.timed(call, backward, rows, work))
                else:
                    program += steps
            self._programs[key] = binding, self.plan.kernels.join(program)
        # The last in the dict is the last used.
        self._programs[key] = found = self._programs.pop(key)
        return found

    def start_profile(self) -> Profile:
        self.profile = Profile(self.sizing.threads_in_a_lane)
        self._programs.clear()
        return self.profile
