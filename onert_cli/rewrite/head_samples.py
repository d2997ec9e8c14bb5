"""What a new head starts from: its input on samples of every class, in memory that does not grow with the data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from onert_cli.data.dataset import Dataset, cut
from onert_cli.data.labels import Labels
from onert_cli.data.mask_labels import MaskLabels, spread_out
from onert_cli.data.shapes import SCAN_ELEMENTS, squeeze
from onert_cli.data.streams.labels import StepLabels
from onert_cli.errors import DivergedError, ModelError
from onert_cli.ir import Array
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network

# A row is the head's input at one position of one sample. With very many classes, fewer are kept, to bound the cells
# of their logits.
_MOST_ROWS, _LEAST_ROWS, _MOST_CELLS = 2000, 250, 4_000_000
_LEAST_SAMPLES_OF_A_CLASS = 8


@dataclass(frozen=True)
class HeadSamples:
    # Some rows, as [rows, width], and the classes that hold at each, as [rows, classes].
    features: Array
    members: Array
    # By class, over all the rows that were computed: how many it has, and their sum.
    counts: Array
    sums: Array


@dataclass(frozen=True)
class HeadInput:
    network: Network
    machine: Machine
    tensor: int
    width: int

    def sample(self, training: Dataset, retained: Dataset | None, first_new: int) -> HeadSamples:
        """Retained samples are of no new class."""
        labels = _Members(training.labels[0], self._positions(training.labels[0]))
        positions, classes = len(labels.places), labels.classes
        most = max(1, _MOST_ROWS // positions)
        chosen = _top_up(training.across_classes(most), training, labels, first_new)
        limit = _MOST_ROWS if len(chosen) <= most else int(np.clip(_MOST_CELLS // classes, _LEAST_ROWS, _MOST_ROWS))
        counts = sum((members.sum((0, 1)) for _, members in labels.pieces(chosen.members)), np.zeros(classes))
        sums, pool = np.zeros((classes, self.width)), _Pool(limit)
        for indices, rows in self._rows(chosen, positions, most):
            members = labels.take(indices).reshape(-1, classes)
            if labels.are_masks:
                rows, members = rows[members.any(1)], members[members.any(1)]
            present = members.any(0)
            sums[present] += members[:, present].T.astype(np.float64) @ rows
            # A row is as crowded as its rarest class, so each class gets about the same room.
            crowding = np.where(members[:, present], counts[present], np.inf).min(1, initial=len(chosen) * positions)
            pool.offer(rows, members, crowding)
        parts = [pool.parts]
        if retained:
            pool = _Pool(limit)
            for _, rows in self._rows(retained.at_most(most, 0), positions, most):
                pool.offer(rows, np.zeros((len(rows), classes), bool), 1)
            parts.append(pool.parts)
        features, members, _ = (np.concatenate(each) for each in zip(*parts, strict=True))
        return HeadSamples(features, members, counts, sums)

    def _positions(self, labels: Labels) -> Array:
        """For each position of the head's input, the labels' position that lies there."""
        sides, own = squeeze(labels.layout.positions), self.network.graph.operands[self.tensor].shape[1:-1]
        if len(sides) != 2 or len(own) != 2 or isinstance(labels, StepLabels):
            return np.arange(math.prod(sides) * self.network.graph.operands[self.tensor].steps)
        rows, columns = (
            ((np.arange(few) + 0.5) * many / few).astype(int) for few, many in zip(own, sides, strict=True)
        )
        return np.asarray(rows[:, None] * sides[1] + columns).reshape(-1)

    def _rows(self, dataset: Dataset, positions: int, most: int) -> Iterator[tuple[Array, Array]]:
        """The indices of a few samples at a time, and their rows."""
        machine = replace(self.machine, batch_size=min(self.machine.batch_size, most))
        batches = self.network.compute(machine, dataset, [self.tensor])
        for indices, (values,) in zip(cut(dataset.members, machine.batch_size), batches, strict=True):
            if not np.isfinite(values).all():
                raise DivergedError("The model gives NaN or infinity on this data.")
            if values.shape[1] != positions * self.width:
                raise ModelError("This model cannot be given new classes: its last layer has a stride or groups.")
            yield indices, values.reshape(-1, self.width)


@dataclass(frozen=True)
class _Members:
    """Where each class holds, at the positions of the head's input."""

    labels: Labels
    places: Array

    @property
    def classes(self) -> int:
        return self.labels.layout.width

    @property
    def are_masks(self) -> bool:
        """A pixel or a step of no class is then one that does not count."""
        return isinstance(self.labels, MaskLabels | StepLabels)

    def take(self, indices: Array) -> Array:
        """[samples, positions, classes]"""
        taken = self.labels.take(indices).swapaxes(2, 3)
        chosen = taken.reshape(len(indices), -1, taken.shape[3], 1)[:, self.places]
        return np.asarray(spread_out(chosen, self.classes)[..., 0] > 0.5)

    def pieces(self, indices: Array) -> Iterator[tuple[Array, Array]]:
        size = max(1, SCAN_ELEMENTS // math.prod(self.labels.layout.shape))
        return ((piece, self.take(piece)) for piece in cut(indices, size))


class _Pool:
    """At most `limit` rows in their order, drawn with odds that fall with their crowding."""

    def __init__(self, limit: int) -> None:
        self._limit, self._random = limit, np.random.default_rng(0)
        self._offered: list[tuple[Array, ...]] = []

    def offer(self, rows: Array, members: Array, crowding: Array | float) -> None:
        self._offered.append((rows.copy(), members, self._random.random(len(rows)) * crowding))
        if sum(len(rows) for rows, *_ in self._offered) > 2 * self._limit:
            self._offered = [self.parts]

    @property
    def parts(self) -> tuple[Array, ...]:
        """The rows, their classes and their lots."""
        rows, members, lots = (np.concatenate(each) for each in zip(*self._offered, strict=True))
        drawn = np.sort(np.argsort(lots, kind="stable")[: self._limit])
        return rows[drawn], members[drawn], lots[drawn]


def _top_up(chosen: Dataset, training: Dataset, labels: _Members, first_new: int) -> Dataset:
    """With further samples of each new class that has few among the chosen."""
    added = []
    missing = np.full(labels.classes - first_new, _LEAST_SAMPLES_OF_A_CLASS)
    for _, members in labels.pieces(chosen.members):
        missing -= members[:, :, first_new:].max(1).sum(0)
    others = np.random.default_rng(0).permutation(np.setdiff1d(training.members, chosen.members))
    for indices, members in labels.pieces(others):
        if missing.max() <= 0:
            break
        holds = members[:, :, first_new:].max(1)
        for place in np.flatnonzero((holds & (missing > 0)).any(1)):
            if missing[holds[place]].max() > 0:
                added.append(indices[place])
                missing -= holds[place]
    return replace(chosen, members=np.sort(np.append(chosen.members, added))) if added else chosen
