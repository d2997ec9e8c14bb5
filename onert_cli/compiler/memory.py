"""Places tensors in one arena so that no two that are alive together overlap."""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from onert_cli.backends.registry import Role, TensorKey
from onert_cli.compiler.schedule import Call, Schedule, TensorSpec

# A cache line, and the widest vector.
ALIGNMENT = 64


@dataclass(frozen=True)
class Arena:
    size: int
    offsets: dict[TensorKey, int]
    # The most bytes of each role that are alive at once.
    peaks: dict[Role, int]


def byte_size(spec: TensorSpec, rows: int) -> int:
    return spec.rows(rows) * math.prod(spec.shape) * spec.dtype.itemsize


def owners(schedule: Schedule) -> dict[TensorKey, TensorKey]:
    """For each tensor, the one whose memory it uses: itself, unless it is a view."""
    owner = {key: key for key in schedule.specs}

    def share(view: TensorKey, base: TensorKey) -> None:
        if view in owner and base in owner and schedule.specs[view].dtype == schedule.specs[base].dtype:
            owner[view] = owner[base]

    for call in (*schedule.forward, *(each for each in schedule.backward if each.is_repeat)):
        if call.function.is_view:
            share(call.outputs[0], call.inputs[0])
    for call in schedule.backward:
        if call.function.is_view and not call.is_repeat and not call.function.adds_gradient(0):
            share(call.input_gradients[0], call.output_gradients[0])
    return owner


def lifetimes(schedule: Schedule) -> dict[TensorKey, tuple[int, int]]:
    """The first and last call, counting on from forward to backward, that uses each tensor's values."""
    uses = [call.tensor_keys() for call in schedule.forward] + [
        call.tensor_keys() if call.is_repeat else list(_read_backward(call)) for call in schedule.backward
    ]
    spans: dict[TensorKey, tuple[int, int]] = {}
    for time, keys in enumerate(uses):
        for key in keys:
            if key in schedule.specs:
                spans[key] = (spans.get(key, (time, time))[0], time)
    return spans


def _read_backward(call: Call) -> Iterator[TensorKey]:
    yield from (key for position, key in call.inputs.items() if position in call.function.kept_inputs)
    yield from call.outputs if call.function.keeps_outputs else ()
    yield from (*call.input_gradients.values(), *call.output_gradients, *call.scratch.values())


def plan_arena(schedule: Schedule, rows: int) -> Arena:
    owner = owners(schedule)
    spans: dict[TensorKey, tuple[int, int]] = {}
    for key, (first, last) in lifetimes(schedule).items():
        known = spans.get(owner[key], (first, last))
        spans[owner[key]] = (min(first, known[0]), max(last, known[1]))
    sizes = {key: ALIGNMENT * max(1, math.ceil(byte_size(schedule.specs[key], rows) / ALIGNMENT)) for key in spans}
    # At one moment, claims come before releases, and large claims before small ones.
    events = [(first, False, -sizes[key], key) for key, (first, _) in spans.items()]
    events += [(last, True, 0, key) for key, (_, last) in spans.items()]
    heap = _Heap()
    offsets: dict[TensorKey, int] = {}
    alive: dict[Role, int] = defaultdict(int)
    peaks: dict[Role, int] = defaultdict(int)
    for _, releases, _, key in sorted(events, key=lambda event: event[:3]):
        if releases:
            heap.release(offsets[key], sizes[key])
        else:
            offsets[key] = heap.claim(sizes[key])
        alive[key.role] += -sizes[key] if releases else sizes[key]
        peaks[key.role] = max(peaks[key.role], alive[key.role])
    return Arena(heap.top, {key: offsets[owner[key]] for key in schedule.specs}, dict(peaks))


class _Heap:
    """Best fit, with neighbouring gaps merged."""

    def __init__(self) -> None:
        self.top = 0
        self._by_size: list[tuple[int, int]] = []
        self._end_of: dict[int, int] = {}
        self._start_of: dict[int, int] = {}

    def claim(self, size: int) -> int:
        place = bisect.bisect_left(self._by_size, (size, 0))
        # With no gap large enough, the arena grows, from the gap at its top if there is one.
        start = self._by_size[place][1] if place < len(self._by_size) else self._start_of.get(self.top, self.top)
        end = self._take(start) if start in self._end_of else start
        if end > start + size:
            self._add(start + size, end)
        self.top = max(self.top, start + size)
        return start

    def release(self, start: int, size: int) -> None:
        end = start + size
        if end in self._end_of:
            end = self._take(end)
        if start in self._start_of:
            start = self._start_of[start]
            self._take(start)
        self._add(start, end)

    def _add(self, start: int, end: int) -> None:
        self._end_of[start], self._start_of[end] = end, start
        bisect.insort(self._by_size, (end - start, start))

    def _take(self, start: int) -> int:
        end = self._end_of.pop(start)
        del self._start_of[end], self._by_size[bisect.bisect_left(self._by_size, (end - start, start))]
        return end
