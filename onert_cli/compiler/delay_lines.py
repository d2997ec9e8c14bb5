"""Recognises a state that only shifts: where each of its elements comes from, whatever operators move them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from onert_cli.backends.train.layers.base import Movement
from onert_cli.backends.train.layers.time import Line
from onert_cli.ir import Array, Clamp, Shape, TrainableGraph, TrainableOperation
from onert_cli.ir.trainable import CarriedState


class DelayLine(NamedTuple):
    line: Line
    # What each call puts in.
    source: int
    # The rounding of what it holds.
    clamp: Clamp | None
    # A tensor of the cycle that is the old state with the new values after it, as a convolution reads them.
    window: int | None = None


def find_delay_line(
    graph: TrainableGraph, state: CarriedState, cycle: Sequence[TrainableOperation]
) -> DelayLine | None:
    """`cycle` are the operations between the old state and the new."""
    old = graph.operands[state.start]
    if not old.size:
        return None
    if not cycle:
        is_fresh = state.end != state.start and graph.operands[state.end].per_sample
        return DelayLine(Line(1, 1, 1, old.size), state.end, None) if is_fresh else None
    inner = {state.start, *(index for operation in cycle for index in operation.outputs)}
    sources = {index for operation in cycle for index in operation.inputs.values()} - inner
    clamp, *other_clamps = {operation.clamp for operation in cycle} - {None} or [None]
    only_moves = all(isinstance(each.layer, Movement) and not each.layer.leaves_gaps for each in cycle)
    if not only_moves or len(sources) != 1 or other_clamps or not _is_unchanged(state.initial, clamp):
        return None
    (source,) = sources
    new = graph.operands[source]
    # Each element's number: first those of the state, and then the new ones.
    numbers = np.arange(old.size + new.size, dtype=np.float64)
    traced = {
        state.start: numbers[: old.size].reshape(1, *old.shape),
        source: numbers[old.size :].reshape(1, *new.shape),
    }
    for operation in cycle:
        results = operation.layer.forward({position: traced[index] for position, index in operation.inputs.items()})
        traced.update(zip(operation.outputs, results, strict=True))
    for line in _lines(old.shape, new.size) if new.per_sample else ():
        parts = [traced[index].reshape(line.outer, -1, line.inner) for index in (state.start, source)]
        history = np.concatenate(parts[::-1] if line.is_newest_first else parts, 1)
        kept = history[:, : line.length] if line.is_newest_first else history[:, -line.length :]
        if np.array_equal(kept.ravel(), traced[state.end].ravel()):
            whole = (
                each.outputs[0] for each in cycle if np.array_equal(history.ravel(), traced[each.outputs[0]].ravel())
            )
            return DelayLine(line, source, clamp, None if clamp else next(whole, None))
    return None


def _is_unchanged(values: Array, clamp: Clamp | None) -> bool:
    rounded = np.array(values, ndmin=1)
    if clamp is not None:
        clamp.apply(rounded)
    return np.array_equal(rounded.ravel(), values.ravel())


def _lines(shape: Shape, new_values: int) -> Iterator[Line]:
    for axis, length in enumerate(shape):
        outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
        width, left_over = divmod(new_values, outer * inner)
        if width and not left_over:
            yield from (Line(outer, length, width, inner, is_newest_first) for is_newest_first in (False, True))
