"""Epochs: shuffling, validation, keeping the best, stopping early."""

import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import cast

import numpy as np

from onert_cli.data.dataset import Dataset, Datasets, cut
from onert_cli.errors import DivergedError
from onert_cli.events import Events
from onert_cli.ir import Array
from onert_cli.metrics import figures
from onert_cli.network.scoring import Merit, loss_of, merit
from onert_cli.results import Epoch, Score
from onert_cli.training.settings import FIRST_RULES, Settings
from onert_cli.training.trainer import Shard, Trainer


@dataclass
class Progress:
    """With the weights and the optimizer's slots, all that a run needs to go on. It fixes the shuffle too."""

    step: int = 0
    # Over the epoch so far.
    loss_sum: float = 0.0
    accuracy_sum: float = 0.0
    seconds: float = 0.0
    history: list[Epoch] = field(default_factory=list)
    # Epoch 0 is the starting model.
    best_epoch: int = 0
    best_merit: Merit | None = None
    best_weights: Array | None = None
    # Those that the epoch began with, if the states of its streams come from them.
    epoch_weights: Array | None = None


def epoch_order(count: int, settings: Settings, *stream: int) -> Array:
    return np.random.default_rng([settings.seed, *stream]).permutation(count) if settings.shuffle else np.arange(count)


def retained_shards(
    trainer: Trainer, settings: Settings, retained: Dataset, first_step: int, steps: int
) -> Iterator[Shard]:
    """A batch for each step, from endless passes over the retained samples."""
    size = min(settings.batch_size, len(retained))
    per_pass = len(retained) // size
    passes = range(first_step // per_pass, (first_step + steps) // per_pass + 1)
    orders = (epoch_order(len(retained), settings, number, 1)[: per_pass * size] for number in passes)
    groups = [group for order in orders for group in cut(order, size)]
    return trainer.shards(retained, groups[first_step % per_pass :][:steps])


@dataclass
class Loop:
    trainer: Trainer
    settings: Settings
    data: Datasets
    events: Events
    progress: Progress = field(default_factory=Progress)
    # Whether the events have a say in when the run ends, which they have not in a trial.
    may_stop: bool = False

    @property
    def steps_per_epoch(self) -> int:
        return -(-len(self.data.training) // self.settings.batch_size)

    @property
    def epochs(self) -> int:
        assert self.settings.epochs is not None
        return self.settings.epochs

    def run(self, start: Score | None = None, on_rest: Callable[[bool], None] = lambda epoch_ended: None) -> None:
        """Leaves the weights to keep in the trainer's parameters. `start` is their validation score, if it is known.

        `on_rest` is called whenever the state is whole, with whether an epoch has just ended.
        """
        progress = self.progress
        if self.data.validation is not None and progress.best_merit is None:
            progress.best_merit = self._merit(start or self.trainer.score(self.data.validation))
        while len(progress.history) < self.epochs and not self._out_of_patience():
            self._finish_epoch(self._train_epoch(on_rest))
            on_rest(True)
            if self.may_stop and self.trainer.cluster.any(self.events.wants_stop()):
                break
        if self.settings.keep == "best" and progress.best_weights is not None:
            self.trainer.parameters.master[...] = progress.best_weights

    def _merit(self, score: Score) -> Merit:
        if self.settings.rules == FIRST_RULES:
            return round(score.get("accuracy", 0.0), 9), -loss_of(score)
        return merit(self.trainer.network.tasks, score, self.trainer.class_weights)

    def _out_of_patience(self) -> bool:
        patience = self.settings.patience
        return patience is not None and len(self.progress.history) - self.progress.best_epoch >= patience

    def _train_epoch(self, on_rest: Callable[[bool], None]) -> list[float]:
        """Returns the time of each step."""
        progress, settings, trainer, training = self.progress, self.settings, self.trainer, self.data.training
        epoch = len(progress.history)
        seen = (progress.step - epoch * self.steps_per_epoch) * settings.batch_size
        groups = list(cut(epoch_order(len(training), settings, epoch)[seen:], settings.batch_size))
        times, start = [], time.perf_counter()
        training, kept = self._primed(training, epoch), self.data.retained and self._primed(self.data.retained, epoch)
        retained = kept and retained_shards(trainer, settings, kept, progress.step, len(groups))
        for shard in trainer.shards(training, groups, epoch):
            loss, accuracy = trainer.accumulate(shard, smoothing=settings.label_smoothing or 0.0).tolist()
            if retained:
                self._require_finite(trainer.accumulate(next(retained), weigh_classes=False)[0], "loss")
            self._require_finite(loss, "loss")
            trainer.updater.step(settings.rate(progress.step, self.epochs * self.steps_per_epoch), progress.step + 1)
            times.append(time.perf_counter() - start)
            seen += shard.whole
            progress.step += 1
            progress.loss_sum += loss
            progress.accuracy_sum += accuracy
            progress.seconds += times[-1]
            self.events.progress(f"Epoch {epoch + 1}/{self.epochs}", seen, len(training), progress.loss_sum / seen)
            if seen < len(training):
                on_rest(False)
            start = time.perf_counter()
        return times

    def _primed(self, dataset: Dataset, epoch: int) -> Dataset:
        if not self.trainer.network.needs_priming(dataset):
            return dataset
        if self.progress.epoch_weights is None:
            self.progress.epoch_weights = self.trainer.parameters.master.copy()
        return self.trainer.primed(dataset, epoch, self.progress.epoch_weights)

    def _finish_epoch(self, step_times: list[float]) -> None:
        progress, master, start = self.progress, self.trainer.parameters.master, time.perf_counter()
        self._require_finite(float(master.max()) - float(master.min()), "weights")
        samples, tasks = len(self.data.training), self.trainer.network.tasks
        record: Epoch = {"epoch": len(progress.history) + 1, "loss": progress.loss_sum / samples}
        if any(task.has_accuracy for task in tasks):
            record["accuracy"] = progress.accuracy_sum / samples
        if self.data.validation is not None and progress.best_merit is not None:
            score = self.trainer.score(self.data.validation)
            self._require_finite(loss_of(score), "validation loss")
            shown = {"loss", "accuracy", "mae", *(task.ranks_by for task in tasks)}
            record.update(
                cast(Epoch, {f"val_{name}": value for name, value in figures(score).items() if name in shown})
            )
            if self._merit(score) > progress.best_merit:
                progress.best_epoch, progress.best_merit = record["epoch"], self._merit(score)
                progress.best_weights = master.copy() if self.settings.keep == "best" else None
        record["seconds"] = progress.seconds + time.perf_counter() - start
        record["step_ms"] = statistics.median(step_times) * 1000
        progress.history.append(record)
        progress.loss_sum = progress.accuracy_sum = progress.seconds = 0.0
        progress.epoch_weights = None
        self.events.epoch(record, self.epochs)

    def _require_finite(self, value: float, what: str) -> None:
        if math.isfinite(value):
            return
        if self.progress.step == 0:
            raise DivergedError(f"The loss is {value} before any update: the model gives NaN or infinity on this data.")
        raise DivergedError(
            f"Training diverged: the {what} became NaN or infinite by step {self.progress.step + 1}, in epoch "
            f"{len(self.progress.history) + 1}. {self.settings.against_divergence()}"
        )
