"""Runs the frozen front of a network once per sample and draw, and trains the rest on what it gave."""

import io
import shutil
import tempfile
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from typing import IO

import numpy as np

from onert_cli.compiler.sizing import multiply_adds
from onert_cli.data.dataset import Dataset, Datasets, Drawn
from onert_cli.data.inputs import Feed, InputSpec
from onert_cli.data.naming import Port
from onert_cli.data.readers import ArraySource
from onert_cli.data.streams.dataset import Streams
from onert_cli.events import Events
from onert_cli.ir import Array
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network

SPILL_BYTES = 4 << 20
# A front that does less of the forward work than this is cheaper to run again than to store.
_WORTHWHILE_SHARE = 0.2
# Storing costs augmented data its fresh draws, so it must at least halve a step, in which the rest runs thrice.
_WORTHWHILE_SHARE_IF_AUGMENTED = 0.75
# As many draws as give this many samples. It follows from counts alone, so that ranks and resumed runs agree.
_DRAWN_SAMPLES, _FEWEST_DRAWS, _MOST_DRAWS = 2400, 2, 16


class _Cached(ArraySource):
    """Holds only a data set's members, but answers to their indices in its sources."""

    def __init__(self, rows: Array, members: Array) -> None:
        super().__init__(rows, "the frozen layers' cache", is_flat=True)
        self._members = members

    def take(self, indices: Array) -> Array:
        return super().take(np.searchsorted(self._members, indices))


def cache_front(
    network: Network, machine: Machine, updated: Collection[int], data: Datasets, events: Events
) -> tuple[Network, Datasets]:
    """The trained part of the network and data for it, or both as they are when that would not pay."""
    if isinstance(data.training, Streams):
        return network, data
    graph, boundary = network.graph, _boundary(network, updated)
    labels = [index for objective in network.objectives for index in objective.label_inputs]
    back = graph.part(graph.outputs, [*boundary, *labels])
    training, augmentation = data.training, data.training.augmentation
    worthwhile = _WORTHWHILE_SHARE if augmentation is None else _WORTHWHILE_SHARE_IF_AUGMENTED
    if network.per_run > 1 or training.is_live or multiply_adds(back) > (1 - worthwhile) * multiply_adds(graph):
        return network, data
    draws = 0 if augmentation is None else min(max(_DRAWN_SAMPLES // len(training), _FEWEST_DRAWS), _MOST_DRAWS)
    if draws:
        events.note(f"To spare the frozen layers' work, the epochs go round {draws} augmented versions of each sample.")
    sets = {name: dataset for name, dataset in vars(data).items() if dataset is not None}
    samples = sum(map(len, sets.values())) + draws * len(training)
    size = samples * sum(graph.operands[index].size * 4 for index in boundary)
    if size > shutil.disk_usage(tempfile.gettempdir()).free / 2:
        events.note(f"The frozen layers run every epoch: their output, {size >> 20:,} MiB, would fill the disk.")
        return network, replace(data, training=_going_round(training, augmentation, draws))

    def compute(dataset: Dataset, trains: bool = True) -> Dataset:
        return _compute(network, machine, dataset, boundary, size > SPILL_BYTES, trains, events)

    @cache
    def compute_draw(number: int) -> Drawn:
        assert augmentation is not None
        drawn = augmentation(number)
        return replace(drawn, feeds=compute(replace(training, feeds=drawn.feeds)).feeds)

    cached = {name: compute(dataset, name != "validation") for name, dataset in sets.items()}
    cached["training"] = _going_round(cached["training"], compute_draw, draws)
    return replace(network, graph=back, entries=boundary, layouts={}), Datasets(**cached)


def _going_round(dataset: Dataset, drawn: Callable[[int], Drawn] | None, draws: int) -> Dataset:
    return replace(dataset, augmentation=lambda epoch: drawn(epoch % draws)) if drawn and draws else dataset


def _boundary(network: Network, updated: Collection[int]) -> list[int]:
    """The frozen per-sample tensors that the trained part reads, or that are outputs."""
    graph, losses = network.graph, {objective.loss for objective in network.objectives}
    moving, read = set(updated), list(graph.outputs)
    moving.update(index for index in graph.inputs if index not in network.entries)
    for operation in graph.operations:
        if operation in losses or not moving.isdisjoint(operation.inputs.values()):
            moving.update(operation.outputs)
            read += operation.inputs.values()
    return [index for index in dict.fromkeys(read) if index not in moving and graph.operands[index].per_sample]


def _compute(
    network: Network,
    machine: Machine,
    dataset: Dataset,
    tensors: Sequence[int],
    spills: bool,
    trains: bool,
    events: Events,
) -> Dataset:
    operands = [network.graph.operands[index] for index in tensors]
    feeds = []
    with ExitStack() as stack:
        new_file: Callable[[], IO[bytes]] = tempfile.TemporaryFile if spills else io.BytesIO
        files = [stack.enter_context(new_file()) for _ in tensors]
        done = 0
        for values in network.compute(machine, dataset, tensors, trains):
            for file, rows in zip(files, values, strict=True):
                file.write(rows.data)
            done += len(values[0])
            events.progress("Running the frozen layers", done, len(dataset))
        for index, operand, file in zip(tensors, operands, files, strict=True):
            file.flush()
            dtype = operand.runtime_dtype(np.dtype(np.float32))
            flat = (
                np.frombuffer(file.getvalue(), dtype) if isinstance(file, io.BytesIO) else np.memmap(file, dtype, "r")
            )
            spec = InputSpec(Port(index, (operand.name,), None), operand, operand.shape, operand.shape, None, 1, False)
            feeds.append(Feed(spec, _Cached(flat.reshape(len(dataset), -1), dataset.members), None))
    return replace(dataset, feeds=feeds)
