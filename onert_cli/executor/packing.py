"""Runs sequences of different lengths through a graph whose rows are tokens, with no padding between them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from onert_cli.compiler.plan import Plan
from onert_cli.compiler.sizing import Sizing, sharing_threads
from onert_cli.executor.executor import Executor, Rows
from onert_cli.executor.parameters import Parameters
from onert_cli.executor.threads import Team
from onert_cli.ir import Array
from onert_cli.ir.trainable import LossOperation

# Enough tokens to repay widening and packing every weight once a pass. More would only take memory.
_USUAL_ROWS = 288
# Each number of rows has to be bound anew, so there are few: multiples of two tiles' rows, and fewer of the large ones.
_GRAIN, _SIZES_IN_AN_OCTAVE = 12, 12
# A bound program of a large model takes megabytes.
_MOST_PROGRAMS, _BYTES_OF_A_BOUND_CALL = 8, 2700


@dataclass(frozen=True)
class Packing:
    # The graph's inputs.
    tokens: int
    positions: int
    # Of the sequences that are expected. Room for a longer one is made when it comes.
    longest: int

    def sizing(self, plan: Plan, threads: int, batch_size: int, micro_batch: int | None) -> Sizing:
        wanted = self.longest * micro_batch if micro_batch else max(_USUAL_ROWS, self.longest)
        rows = _rounded(min(wanted, self.longest * batch_size))
        threads = sharing_threads(plan.graph, rows, threads)
        return Sizing(threads, rows, shared=threads > 1)


def bound_bytes(plan: Plan) -> int:
    return _MOST_PROGRAMS * _BYTES_OF_A_BOUND_CALL * (len(plan.schedule.forward) + len(plan.schedule.backward))


def _rounded(rows: int) -> int:
    grain = _GRAIN << max(0, (rows // (_GRAIN * _SIZES_IN_AN_OCTAVE)).bit_length() - 1)
    return math.ceil(rows / grain) * grain


class PackingExecutor(Executor):
    """Inputs and outputs are [sequences, positions]. The tokens are negative after the end of a sequence."""

    def __init__(self, plan: Plan, team: Team, sizing: Sizing, parameters: Parameters | None, packing: Packing) -> None:
        super().__init__(plan, team, sizing, parameters)
        self.packing = packing
        self._labels = next(each.inputs[1] for each in plan.graph.operations if isinstance(each, LossOperation))

    def run(
        self, runs: int, inputs: Mapping[int, Rows], training: bool = False, gradients: Mapping[int, Array] = {}
    ) -> dict[int, Array]:
        given = {index: rows[:].reshape(runs, -1) for index, rows in inputs.items()}
        tokens = given[self.packing.tokens]
        given[self.packing.positions] = np.broadcast_to(np.arange(tokens.shape[1]), tokens.shape)
        lengths, outputs = (tokens >= 0).sum(1), {index: np.zeros(tokens.shape) for index in self.plan.outputs}
        if lengths.max() > self.sizing.micro_batch:
            self.resize(replace(self.sizing, micro_batch=_rounded(int(lengths.max()))))
        shared = self._count_shared(given)
        for members in _pack((lengths - shared).tolist(), self.sizing.micro_batch - shared):
            is_run = tokens[members] >= 0
            is_run[1:, :shared] = False
            within, positions = np.nonzero(is_run)
            places, used = (np.array(members)[within], positions), len(positions)
            spare = _rounded(used) - used
            # The spare rows are one more sequence, of token 0 and with labels that do not count.
            fillings = {self.packing.tokens: np.zeros(spare), self.packing.positions: np.arange(spare)}
            packed = {
                index: np.append(x[places], fillings.get(index, np.full(spare, -1))) for index, x in given.items()
            }
            for index, y in super().run(used + spare, packed, training).items():
                outputs[index][places] = y.reshape(-1)[:used]
            while len(self._programs) > _MOST_PROGRAMS:
                del self._programs[next(iter(self._programs))]
        return outputs

    def _count_shared(self, given: Mapping[int, Array]) -> int:
        """The tokens without labels that all begin with, such as a system prompt. A pack runs those only once."""
        tokens, labels = given[self.packing.tokens], given[self._labels]
        return int(((tokens == tokens[0]) & (tokens >= 0) & (labels < 0)).all(0).argmin())


def _pack(lengths: list[int], room: int) -> list[list[int]]:
    """As few packs as will do, and of like sizes, since the largest sets the memory and each size is bound anew."""
    for number in count(math.ceil(sum(lengths) / room)):
        packs: list[list[int]] = [[] for _ in range(number)]
        sizes = [0] * number
        for member in sorted(range(len(lengths)), key=lambda at: -lengths[at]):
            emptiest = sizes.index(min(sizes))
            packs[emptiest].append(member)
            sizes[emptiest] += lengths[member]
        if max(sizes) <= room:
            break
    return packs
