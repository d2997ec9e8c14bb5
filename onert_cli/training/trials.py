"""Tries a recipe: trains from the start on part of the training samples, and scores the rest of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from onert_cli.data.dataset import Dataset, Datasets
from onert_cli.errors import DivergedError
from onert_cli.events import Events
from onert_cli.ir import Array
from onert_cli.network.scoring import combine, outcomes_of
from onert_cli.results import Score
from onert_cli.tasks.base import Tally
from onert_cli.training.loop import Loop
from onert_cli.training.settings import Recipe
from onert_cli.training.trainer import Trainer
from onert_cli.training.workshop import Workshop

FOLDS = 4
# Neighbours in a file are often near copies, as windows and video frames are, so folds are made of runs of them.
_RUNS_IN_A_FOLD = 4
MOST_HELD_OUT = 500
_RUNS_COMPARED = 8
# However steady a difference is, one of this share of the regret is not worth a bolder run.
_NEGLIGIBLE = 0.02


@dataclass(frozen=True)
class Evidence:
    # For each held-out sample, and higher when it is answered worse.
    regrets: Array
    # None if training diverged.
    score: Score | None

    def lead_over(self, other: "Evidence") -> float:
        """How much better it is, in standard errors of the difference on the same samples."""
        if self.score is None or other.score is None:
            return -math.inf if self.score is None else math.inf
        gains = other.regrets - self.regrets
        # Samples that are near copies rise and fall together, which only the spread between runs of them shows.
        by_run = [run.mean() for run in np.array_split(gains, min(len(gains), _RUNS_COMPARED))]
        error = max(float(np.std(each)) / math.sqrt(len(each)) for each in (gains, by_run))
        return float(gains.mean()) / (error + _NEGLIGIBLE * float(other.regrets.mean()) + 1e-30)


def make_folds(dataset: Dataset) -> list[tuple[Array, Array]]:
    """The places to train on and those to score. Each class is spread over the folds, and no seed is involved."""
    units = dataset.answered()
    classes = units.classes()
    classes = np.zeros(len(units), np.intp) if classes is None else classes
    places = np.argsort(classes, kind="stable")
    _, starts, sizes = np.unique(classes[places], return_index=True, return_counts=True)
    rank, size = np.arange(len(places)) - starts.repeat(sizes), sizes.repeat(sizes)
    runs = np.minimum(size, FOLDS * _RUNS_IN_A_FOLD)
    # Small classes begin at different folds, so that the folds come out even.
    fold = (rank * runs // size + starts.repeat(sizes)) % FOLDS
    if dataset.has_clips:
        # A class's only clip may be an hour long, and no trial could do without it.
        fold[size == 1] = FOLDS
    folds = []
    for number in np.intersect1d(fold, range(FOLDS)):
        held_out = dataset.with_clips_of(units.subset(np.sort(places[fold == number])))
        rest = dataset.apart_from(held_out)
        folds.append([np.searchsorted(dataset.members, part.members) for part in (rest, held_out)])
    return [(rest, _thinned(held_out, MOST_HELD_OUT)) for rest, held_out in folds if len(rest)]


def _thinned(places: Array, most: int) -> Array:
    return places if len(places) <= most else places[np.arange(most) * len(places) // most]


class _TrialEvents(Events):
    """Shows a trial as one activity, and none of its epochs."""

    def __init__(self, events: Events, activity: str, total: int) -> None:
        super().__init__()
        self._events, self._activity, self._done, self._total = events, activity, 0, total

    def progress(self, activity: str, done: int, total: int, loss: float | None = None) -> None:
        self._done += 1
        self._events.progress(self._activity, self._done, self._total)


class Trials:
    def __init__(self, workshop: Workshop, folds: Sequence[tuple[Array, Array]]) -> None:
        self._workshop, self.folds = workshop, folds
        job = workshop.job
        # A head that has seen the held-out samples would vouch for itself.
        self._head_starts = [job.restart_head(job.data.training.subset(rest)) for rest, _ in folds]
        self.count = self.steps = 0

    def run(self, recipe: Recipe, length: float = 1.0) -> Evidence:
        """With the share `length` of the recipe's steps. Leaves the trainer as it found it."""
        trainer, data = self._workshop.trainer(recipe.head_only)
        job = self._workshop.job
        # Draws through a cached front cost a pass each.
        is_cached = data.training.feeds is not job.data.training.feeds
        training = replace(data.training, augmentation=None if is_cached else job.unseeded_augmentation)
        retained = (
            [(None, None)] * len(self.folds) if data.retained is None else _halves(data.retained, len(self.folds))
        )
        tallies, regrets = [task.tally() for task in trainer.network.tasks], []
        self.count += bool(recipe.epochs)
        try:
            for (rest, held_out), head, (kept, checked) in zip(self.folds, self._head_starts, retained, strict=True):
                trainer.updater.reset(head)
                if recipe.epochs:
                    self._train(trainer, recipe, training.subset(rest), kept, length)
                regrets.append(self._score(trainer, training.subset(held_out), checked, tallies))
        except DivergedError:
            return Evidence(np.empty(0), None)
        finally:
            trainer.updater.reset()
        found = np.concatenate(regrets)
        score = trainer.cluster.ask_first(lambda: combine(trainer.network.tasks, tallies))
        return Evidence(found, score if np.isfinite(found).all() else None)

    def _train(
        self, trainer: Trainer, recipe: Recipe, dataset: Dataset, retained: Dataset | None, length: float
    ) -> None:
        epochs = math.ceil(recipe.epochs * length)
        dataset = dataset.at_most(math.ceil(len(dataset) * recipe.epochs * length / epochs), 0)
        settings = replace(trainer.settings.following(recipe), epochs=epochs, seed=0, keep="last", patience=None)
        steps = epochs * math.ceil(len(dataset) / settings.batch_size)
        events = _TrialEvents(self._workshop.events, f"Trying {recipe.describe()}", steps)
        self.steps += steps
        Loop(trainer, settings, Datasets(dataset, None, retained), events).run()

    def _score(self, trainer: Trainer, held_out: Dataset, retained: Dataset | None, tallies: Sequence[Tally]) -> Array:
        def measure() -> Array:
            regrets = _regrets(trainer, held_out, trainer.class_weights, tallies)
            # Both kinds of sample weigh alike in training.
            kept = [] if retained is None else [_regrets(trainer, retained, (), ()) * len(held_out) / len(retained)]
            return np.concatenate([regrets, *kept])

        return trainer.cluster.ask_first(measure)


def _halves(retained: Dataset, count: int) -> Sequence[tuple[Dataset | None, Dataset | None]]:
    """For each fold, the retained inputs to train on and those to check."""
    folds = make_folds(retained) or [(np.arange(1), np.arange(1))]
    return [(retained.subset(rest), retained.subset(held_out)) for rest, held_out in (folds * count)[:count]]


def _regrets(
    trainer: Trainer, dataset: Dataset, class_weights: Sequence[Array | None], tallies: Sequence[Tally]
) -> Array:
    network, found = trainer.network, []
    for outcomes in outcomes_of(network, trainer.executor, dataset, max(trainer.settings.batch_size, 32)):
        for tally, outcome in zip(tallies, outcomes, strict=False):
            tally.add(outcome)
        parts = zip_longest(network.tasks, outcomes, class_weights)
        with np.errstate(all="ignore"):
            found.append(sum(task.regrets(outcome, weights) for task, outcome, weights in parts))
    return np.concatenate(found) * (1 if dataset.weights is None else dataset.weights[dataset.answered().members])
