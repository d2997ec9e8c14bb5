"""The range and the mean of every real tensor of a float model, on some samples."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from onert_cli.compiler.support import data_inputs, reachable_ends
from onert_cli.data.dataset import Dataset
from onert_cli.data.inputs import Feed
from onert_cli.data.naming import Port
from onert_cli.errors import DataError, DivergedError
from onert_cli.formats import ModelFile
from onert_cli.ir import Array, Model, TrainableGraph
from onert_cli.ir.operand import SMALLEST_SCALE
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network
from onert_cli.network.preprocessing import RAW
from onert_cli.network.problem import Problem
from onert_cli.rewrite.grids import Interval
from onert_cli.rewrite.quantizing.masks import range_of, score_tensors

_MOST_SAMPLES, _LEAST_SAMPLES = 500, 64
# Of all the tensors together: in the whole survey, and in memory at once.
_MOST_VALUES, _MOST_VALUES_AT_ONCE = 1 << 30, 1 << 23
# Machines whose last bits differ must choose the same range.
_KEPT_BITS = 7
# A value's sign, exponent and four more bits are its bin.
_DROPPED_BITS, _BINS = 19, 1 << 13
_TRIED_SHARES = np.linspace(1, 0.1, 19)


class Observed(NamedTuple):
    """By the indices of the entry's tensors."""

    ranges: Mapping[int, Interval]
    # Of each element, for the tensors that a layer with weights reads.
    means: Mapping[int, Array]


def observe_ranges(file: ModelFile, problem: Problem, machine: Machine, dataset: Dataset, steps: int) -> Observed:
    """For grids of so many `steps`."""
    model, last = file.model, reachable_ends(file.model)
    if unfed := set(data_inputs(model, last)) - {spec.port.tensor for spec in problem.inputs}:
        raise DataError(
            f"--quantize needs data for '{model.main.operands[min(unfed)].name}' too, which only outputs without "
            "labels read. Give labels for all outputs, or for none."
        )
    network = Network.build(file, replace(problem, outputs=[Port(index, ("",), None) for index in last], tasks=()))
    stored = dict(_declared_as(model, network.graph))
    watched = [index for index in stored if network.graph.operands[index].per_sample]
    size = sum(network.graph.operands[index].size * network.graph.operands[index].steps for index in watched)
    sample = dataset.across_classes(int(np.clip(_MOST_VALUES // size, _LEAST_SAMPLES, _MOST_SAMPLES)))
    machine = replace(
        machine, batch_size=network.per_run * int(np.clip(_MOST_VALUES_AT_ONCE // size, 1, _MOST_SAMPLES))
    )
    scores, unvarying = score_tensors(model.main), stored.keys() - set(watched)
    ranges = {stored[at]: range_of(network.graph.operands[at].values(), stored[at] in scores) for at in unvarying}
    counts = {index: np.zeros(_BINS, np.int64) for index in _hidden(network.graph).intersection(watched)}
    read = {index for each in network.graph.operations if each.layer.parameter_inputs for index in each.inputs.values()}
    sums, calls = dict.fromkeys(read.intersection(watched), np.zeros(1)), Counter[int]()
    done = 0
    for values in network.compute(machine, sample.with_labels([]), watched):
        batch = sample.subset(np.arange(done, done := done + len(values[0])))
        for index, rows in zip(watched, values, strict=True):
            if np.isnan(rows).any() or (rows == np.inf).any():
                name = model.main.operands[stored[index]].name
                raise DivergedError(f"'{name}' has NaN or infinity on this data, so it has no range to quantize.")
            seen = range_of(rows, stored[index] in scores)
            ranges[stored[index]] = seen.hull(ranges.get(stored[index], Interval(0, 0)))
            if index in counts:
                counts[index] += np.bincount(rows.view(np.uint32).ravel() >> _DROPPED_BITS, minlength=_BINS)
            if index in sums:
                by_call = _by_call(rows, network.graph.operands[index].steps, batch)
                sums[index], calls[index] = sums[index] + by_call.sum(0, np.float64), calls[index] + len(by_call)
    for index, own in counts.items():
        ranges[stored[index]] = _least_error(own, ranges[stored[index]], steps)
    coarse = {index: Interval(-_coarse(-ends.low), _coarse(ends.high)) for index, ends in ranges.items()}
    means = {stored[at]: np.resize(total / calls[at], network.graph.operands[at].shape) for at, total in sums.items()}
    return Observed(coarse | dict(pixel_ranges(dataset.feeds)), means)


def _by_call(rows: Array, steps: int, batch: Dataset) -> Array:
    """A stretch of a stream has all its steps in one row, and a short one is padded."""
    return next(iter(batch.unpadded([[rows]])))[0] if steps > 1 else rows


def _hidden(graph: TrainableGraph) -> set[int]:
    """The computed tensors that a layer with weights follows. In any other, a rare extreme may be the very answer."""
    hidden: set[int] = set()
    for operation in reversed(graph.operations):
        if operation.layer.parameter_inputs or not hidden.isdisjoint(operation.outputs):
            hidden.update(operation.inputs.values())
    return hidden - {*graph.inputs, *graph.outputs}


def _least_error(counts: Array, ends: Interval, steps: int) -> Interval:
    """The part of a range in which rounding and clipping together lose least."""
    values = (np.arange(_BINS, dtype=np.uint32) << _DROPPED_BITS | 1 << _DROPPED_BITS - 1).view(np.float32)
    is_used = (counts > 0) & (np.abs(values) > SMALLEST_SCALE) & (values >= 2 * ends.low)
    values, counts = values[is_used].astype(np.float64).clip(*ends), counts[is_used]
    lows, highs = (end * _TRIED_SHARES[:, None] for end in ends)
    below, above = (np.square(np.maximum(beyond, 0)) @ counts for beyond in (lows - values, values - highs))
    errors = counts.sum() * np.square((highs.T - lows) / steps) / 12 + below[:, None] + above
    low, high = np.unravel_index(errors.argmin(), errors.shape)
    return Interval(lows.item(low), highs.item(high))


def holds_bytes(feed: Feed) -> bool:
    return feed.spec.operand.is_real and (feed.source.is_image or feed.source.dtype.name in ("uint8", "int8"))


def pixel_ranges(feeds: Sequence[Feed]) -> Iterator[tuple[int, Interval]]:
    """Bytes keep their own 256 levels, so that an application can send them as they are."""
    for feed in feeds:
        if holds_bytes(feed):
            levels = np.iinfo("uint8" if feed.source.is_image else feed.source.dtype)
            mean, std = feed.normalization or RAW
            ends = (np.array([[levels.min], [levels.max]]) - np.array(mean)) / np.array(std)
            yield feed.spec.port.tensor, range_of(ends)


def _declared_as(model: Model, graph: TrainableGraph) -> Iterator[tuple[int, int]]:
    """Each real operand, and the entry's tensor that it is."""
    pairs = [(index, index) for index in graph.inputs if index in model.main.inputs]
    for operation in graph.operations:
        if operation.origin is not None and operation.origin.subgraph == model.entry:
            pairs += zip(operation.outputs, model.main.operations[operation.origin.operator].outputs, strict=False)
    return ((index, tensor) for index, tensor in pairs if graph.operands[index].is_real)


def _coarse(distance: float) -> float:
    fraction, exponent = math.frexp(distance)
    return math.ldexp(math.ceil(fraction * 2**_KEPT_BITS), exponent - _KEPT_BITS)
