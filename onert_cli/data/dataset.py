"""Samples with their labels, and batches of them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from onert_cli.data.inputs import Feed
from onert_cli.data.labels import Labels
from onert_cli.data.ties import Ties
from onert_cli.errors import DataError
from onert_cli.ir import Array


@dataclass(frozen=True)
class FetchedRows:
    """Fetches a micro-batch's samples only when a thread asks, so memory does not grow with the batch."""

    feed: Feed
    # [runs, samples in a run]
    indices: Array

    def __getitem__(self, rows: slice) -> Array:
        return self.feed.take(self.indices[rows].reshape(-1))


@dataclass(frozen=True)
class Batch:
    size: int
    runs: int
    inputs: Sequence[FetchedRows]
    # Like the inputs, these repeat the last sample to fill the last run.
    expected: Sequence[Array]
    # One for each of its `size` samples.
    weights: Array | None = None
    # For stretches of streams: the states that they start from, and how many labels one has on average.
    states: Sequence[Array] = ()
    labels_per_sample: float = 1.0


@dataclass(frozen=True)
class Drawn:
    """What stands in for a data set's feeds, and for each of its labels' `take`, in one epoch."""

    feeds: Sequence[Feed]
    label_takers: Sequence[Callable[[Array], Array]]


@dataclass(frozen=True)
class Dataset:
    feeds: Sequence[Feed]
    labels: Sequence[Labels]
    # Which of the sources' samples belong to it.
    members: Array
    # From an epoch's number. It goes by the sources' indices, so a sample gets the same draw in every subset.
    augmentation: Callable[[int], Drawn] | None = None
    # These two go by the sources' indices as well.
    ties: Ties | None = None
    weights: Array | None = None

    def __len__(self) -> int:
        return len(self.members)

    @property
    def has_clips(self) -> bool:
        """Whether its samples are windows of clips, which get one answer each."""
        return self.ties is not None and self.ties.fills is not None

    @property
    def is_live(self) -> bool:
        return any(feed.source.is_live for feed in self.feeds)

    @property
    def sample_count(self) -> int:
        """Of what its user calls samples, such as clips."""
        return len(self.answered())

    def answer_indices(self) -> Array:
        """For each answer, its index in the source that a reader gave."""
        return self.answered().members

    def answered(self) -> "Dataset":
        """A sample for each answer: of clips, the first windows."""
        return self.subset(self.ties.firsts(self.members)) if self.ties and self.has_clips else self

    def with_clips_of(self, chosen: "Dataset") -> "Dataset":
        """From some of its `answered` samples, back to all their windows."""
        if self.ties is None or not self.has_clips:
            return chosen
        clips = self.ties.recordings
        return self.subset(np.flatnonzero(np.isin(clips[self.members], clips[chosen.members])))

    def apart_from(self, held_out: "Dataset") -> "Dataset":
        """Its other samples, less those that share rows with the held-out ones."""
        if self.ties is None:
            return replace(self, members=np.setdiff1d(self.members, held_out.members))
        return self.subset(np.flatnonzero(~self.ties.overlap(self.members, held_out.members)))

    def by_answer(self, batches: Iterable[Sequence[Array]]) -> Iterable[Sequence[Array]]:
        """From arrays with a row for each sample in order, those with a row for each answer."""
        return self.ties.clip_means(self.members, batches) if self.ties and self.has_clips else batches

    def unpadded(self, batches: Iterable[Sequence[Array]]) -> Iterable[Sequence[Array]]:
        """From arrays with a row for each sample in order, those with a row for each label that it could have."""
        return batches

    def with_labels(self, labels: Sequence[Labels]) -> "Dataset":
        """Which have a row for each of those."""
        return replace(self, labels=labels)

    def weighted(self) -> "Dataset":
        """The samples that count at all."""
        return self if self.weights is None else self.subset(np.flatnonzero(self.weights[self.members]))

    def subset(self, places: Array) -> "Dataset":
        return replace(self, members=self.members[places])

    def at_most(self, count: int, seed: int) -> "Dataset":
        return self.subset(np.sort(np.random.default_rng(seed).permutation(len(self))[:count]))

    def at_most_answers(self, count: int, seed: int) -> "Dataset":
        return self.with_clips_of(self.answered().at_most(count, seed))

    def across_classes(self, count: int) -> "Dataset":
        """At most `count` samples, taken from each class in turn."""
        places, rank, _ = _ranked_in_class(self, 0)
        return self.subset(np.sort(places[np.argsort(rank, kind="stable")[:count]]))

    def classes(self) -> Array | None:
        """Each sample's class under the first labels that give it one."""
        found = (labels.classes(self.members) for labels in self.labels)
        return next((classes for classes in found if classes is not None), None)

    def _batch(self, places: Array, drawn: Drawn) -> Batch:
        per_run = self.feeds[0].spec.per_run
        indices = self.members[places]
        indices = np.concatenate([indices, indices[-1:].repeat(-len(indices) % per_run)])
        return Batch(
            len(places),
            len(indices) // per_run,
            [FetchedRows(feed, indices.reshape(-1, per_run)) for feed in drawn.feeds],
            [take(indices) for take in drawn.label_takers],
            None if self.weights is None else self.weights[self.members[places]],
        )

    def _drawn(self, epoch: int | None) -> Drawn:
        if epoch is None or self.augmentation is None:
            return Drawn(self.feeds, [labels.take for labels in self.labels])
        return self.augmentation(epoch)

    def batches(self, groups: Iterable[Array], epoch: int | None = None) -> Iterator[Batch]:
        """A batch for each group of places, with slow sources working one group ahead.

        With an `epoch`, the samples are augmented as in that epoch. Without one they are plain.
        """
        drawn = self._drawn(epoch)
        present = None
        for upcoming in groups:
            for feed in drawn.feeds:
                feed.source.expect(self.members[upcoming].tolist())
            if present is not None:
                yield self._batch(present, drawn)
            present = upcoming
        if present is not None:
            yield self._batch(present, drawn)

    def in_order(self, batch_size: int) -> Iterator[Batch]:
        return self.batches(cut(np.arange(len(self)), batch_size))


@dataclass(frozen=True)
class Datasets:
    training: Dataset
    validation: Dataset | None = None
    # Trained on at every step: inputs with the starting model's own answers, or stand-ins for its old wake word.
    retained: Dataset | None = None


def cut(places: Array, size: int) -> Iterator[Array]:
    return (places[start : start + size] for start in range(0, len(places), size))


def split(dataset: Dataset, share: float, seed: int) -> tuple[Dataset, Dataset]:
    """Training and validation parts. Each class gives its share, and keeps a sample, or a clip, for training."""
    units = dataset.answered()
    count = max(1, round(len(units) * share))
    places, rank, size = _ranked_in_class(units, seed)
    if dataset.ties is not None:
        count = min(count, int(np.count_nonzero(rank < size - 1)))
        if not count:
            raise DataError("--val-split needs a class with more than one clip or window. Give --val-data instead.")
    # How far through its class each sample is: the earliest are in proportion to the classes.
    order = places[np.argsort(np.where(rank == size - 1, np.inf, (rank + 0.5) / size), kind="stable")]
    validation = dataset.with_clips_of(units.subset(np.sort(order[:count])))
    if not len(training := dataset.apart_from(validation)):
        overlapping = ", once the windows that overlap the others are dropped" * (dataset.ties is not None)
        raise DataError(f"--val-split {share} leaves none of the {len(dataset)} samples for training{overlapping}.")
    return training, replace(validation, augmentation=None)


def _ranked_in_class(dataset: Dataset, seed: int) -> tuple[Array, Array, Array]:
    """Every place, its rank in a shuffle of its class, and the size of that class."""
    classes = dataset.classes()
    classes = np.zeros(len(dataset), np.int64) if classes is None else classes
    random = np.random.default_rng(seed)
    if dataset.ties is None or dataset.has_clips:
        shuffled = random.permutation(len(dataset))
    else:
        # Whole recordings, each from its end, so that few windows overlap those of the other part.
        recordings = dataset.ties.recordings[dataset.members]
        shuffled = np.lexsort((-dataset.members, random.permutation(recordings[-1] + 1)[recordings]))
    places = shuffled[np.argsort(classes[shuffled], kind="stable")]
    _, starts, sizes = np.unique(classes[places], return_index=True, return_counts=True)
    return places, np.arange(len(places)) - starts.repeat(sizes), sizes.repeat(sizes)
