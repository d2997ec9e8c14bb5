"""Trades time for memory: stretches of the forward pass run again just before their backward pass.

Only the tensors between the stretches are then kept throughout. The results are the same, bit for bit.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate, pairwise

from onert_cli.backends.registry import TensorKey
from onert_cli.backends.train.layers.activation import Gelu, Silu
from onert_cli.compiler.memory import byte_size, lifetimes, plan_arena
from onert_cli.compiler.passes import TRAIN
from onert_cli.compiler.schedule import Call, Schedule
from onert_cli.ir import TrainableOperation

_STRETCH_COUNTS = (3, 8, 24)


def with_recomputation(schedule: Schedule, rows: int) -> Schedule:
    """The smallest of a few ways to cut it, for so many rows."""
    cut = (_recomputing(schedule, _find_starts(schedule, rows, count)) for count in _STRETCH_COUNTS)
    return min([schedule, *cut], key=lambda each: plan_arena(each, rows).size)


def with_gates_recomputed(schedule: Schedule) -> Schedule:
    """A transformer's widest tensors are an activation's input and output. The second costs next to nothing to redo."""
    gates = {call.outputs[0]: call for call in schedule.forward if isinstance(call.operation.layer, Silu | Gelu)}
    result = Schedule(schedule.forward, [], dict(schedule.specs))
    for call in schedule.backward:
        twins = {key: key._replace(part=f"{key.part} redone") for key in call.inputs.values() if key in gates}
        twins = twins if call.operation.opcode == "MUL" else {}
        result.specs |= {twin: schedule.specs[key] for key, twin in twins.items()}
        result.backward += [
            *(replace(_renamed(gates[key], twins), is_repeat=True) for key in twins),
            _renamed(call, twins),
        ]
    return result


def _find_starts(schedule: Schedule, rows: int, count: int) -> list[int]:
    """Stretches keep about as much each for backward, and begin where little passes from one call to the next."""
    calls = len(schedule.forward)
    kept, changes = [0] * calls, [0] * (calls + 1)
    for key, (first, last) in lifetimes(schedule).items():
        if first < calls <= last:
            kept[first] += byte_size(schedule.specs[key], rows)
    for key, (first, last) in lifetimes(replace(schedule, backward=[])).items():
        changes[first + 1] += byte_size(schedule.specs[key], rows)
        changes[last + 1] -= byte_size(schedule.specs[key], rows)
    passing, starts, each = list(accumulate(changes)), {0: 0}, max(1, sum(kept)) / count
    for place, before in enumerate(accumulate(kept[:-1]), 1):
        nearest = math.floor(before / each + 0.5)
        if 0 < nearest < count and abs(before / each - nearest) < 0.4:
            starts[nearest] = min(starts.get(nearest, place), place, key=passing.__getitem__)
    return sorted(starts.values())


def _recomputing(schedule: Schedule, starts: list[int]) -> Schedule:
    """The last stretch has only just run."""
    result = Schedule(schedule.forward, [], dict(schedule.specs), recomputes=True)
    stretches: dict[TrainableOperation, tuple[dict[TensorKey, TensorKey], list[Call]]] = {}
    for start, end in pairwise(starts):
        calls = [call for call in schedule.forward[start:end] if call.operation.backend == TRAIN]
        made = (key for call in calls for key in (*call.outputs, *call.scratch.values()))
        twins = {key: key._replace(part=f"{key.part} again") for key in made}
        result.specs |= {twin: schedule.specs[key] for key, twin in twins.items()}
        stretch = twins, [replace(_renamed(call, twins), is_repeat=True) for call in calls]
        stretches |= dict.fromkeys((call.operation for call in calls), stretch)
    for call in schedule.backward:
        twins, waiting = stretches.get(call.operation, ({}, []))
        result.backward += [*waiting, _renamed(call, twins)]
        waiting.clear()
    used = {key for call in (*result.forward, *result.backward) for key in call.tensor_keys()}
    result.specs = {key: spec for key, spec in result.specs.items() if key in used}
    return result


def _renamed(call: Call, twins: Mapping[TensorKey, TensorKey]) -> Call:
    return replace(
        call,
        inputs={position: twins.get(key, key) for position, key in call.inputs.items()},
        outputs=tuple(twins.get(key, key) for key in call.outputs),
        scratch={name: twins.get(key, key) for name, key in call.scratch.items()},
    )
