"""One optimizer step at a time, on whatever batches it is given."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from onert_cli.data.dataset import Batch, Dataset
from onert_cli.executor.paces import Paces
from onert_cli.executor.parameters import Parameters
from onert_cli.executor.updater import Updater
from onert_cli.ir import Array
from onert_cli.network.machine import BATCH_SIZE, Machine
from onert_cli.network.network import Network
from onert_cli.network.scoring import score
from onert_cli.results import Score
from onert_cli.training.cluster import Cluster
from onert_cli.training.settings import Settings


@dataclass(frozen=True)
class Shard:
    """This process's part of a batch of `whole` samples."""

    batch: Batch
    whole: int


class Trainer:
    def __init__(
        self,
        network: Network,
        machine: Machine,
        parameters: Parameters,
        settings: Settings,
        paces: Paces | None = None,
        class_weights: Sequence[Array | None] = (),
        cluster: Cluster | None = None,
    ) -> None:
        self.network = network
        self.parameters = parameters
        self.settings = settings
        self.class_weights = class_weights
        self.cluster = cluster or Cluster()
        self.executor = network.executor(machine, parameters)
        all_reduce = self.cluster.sum_in_place if self.cluster.size > 1 else None
        self.updater = Updater(self.executor, settings.make_optimizer(), paces or {}, settings.clip_norm, all_reduce)

    def shards(self, dataset: Dataset, groups: Iterable[Array], epoch: int | None = None) -> Iterator[Shard]:
        """Augmented as in `epoch`, if one is given."""
        groups = list(groups)
        own = (group[self.cluster.rank :: self.cluster.size] for group in groups)
        return (Shard(batch, len(group)) for batch, group in zip(dataset.batches(own, epoch), groups, strict=True))

    def primed(self, dataset: Dataset, epoch: int, weights: Array) -> Dataset:
        """With the states that its streams have under these weights."""
        present = self.parameters.master.copy()
        self._hold(weights)
        primed = self.network.primed(self.executor, dataset, max(self.settings.batch_size, BATCH_SIZE), epoch)
        self._hold(present)
        return primed

    def _hold(self, weights: Array) -> None:
        self.parameters.master[...] = weights
        self.updater.publish()

    def accumulate(self, shard: Shard, weigh_classes: bool = True, smoothing: float = 0.0) -> Array:
        """Forward and backward. Returns the sums, over the whole batch, of loss and of accuracy."""
        sums = np.zeros(2)
        batch = shard.batch
        if smoothing:
            labels = zip(self.network.tasks, batch.expected, strict=True)
            batch = replace(batch, expected=[task.smoothed(expected, smoothing) for task, expected in labels])
        if batch.size:
            weight = 1 / shard.whole if self.settings.reduction == "mean" else 1.0
            outcomes = self.network.run(self.executor, batch, weight, self.class_weights if weigh_classes else ())
            pairs = zip(self.network.tasks, outcomes, strict=True)
            right = [task.count_right(outcome) for task, outcome in pairs if task.has_accuracy]
            sums[:] = sum(each.losses.sum(dtype=np.float64) for each in outcomes), sum(right) / max(1, len(right))
            sums /= batch.labels_per_sample
        self.cluster.sum_in_place(sums)
        return sums

    def score(self, dataset: Dataset) -> Score:
        """With the present weights. Rank 0's, so that all ranks take the same decisions."""
        return self.cluster.ask_first(lambda: score(self.network, self.executor, dataset, self.settings.batch_size))
