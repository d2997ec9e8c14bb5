"""The trainers of one job, with their data. The search and the run itself share them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from onert_cli.compiler.weights import Weight
from onert_cli.data.dataset import Datasets
from onert_cli.events import Events
from onert_cli.executor.paces import Paces
from onert_cli.executor.parameters import Parameters
from onert_cli.network.front_cache import cache_front
from onert_cli.network.machine import Machine
from onert_cli.training.calibration import calibrate, for_adapters, paces_by_size, per_tensor_paces
from onert_cli.training.cluster import Cluster
from onert_cli.training.job import Job
from onert_cli.training.settings import FIRST_RULES, RELATIVE_ADAM, Settings
from onert_cli.training.trainer import Trainer


@dataclass
class Workshop:
    job: Job
    machine: Machine
    settings: Settings
    events: Events
    cluster: Cluster
    _made: dict[bool, tuple[Trainer, Datasets]] = field(default_factory=dict)

    def weights(self, head_only: bool) -> Sequence[Weight]:
        return [weight for weight in self.job.weights if not head_only or weight in self.job.new_head]

    @cached_property
    def paces(self) -> Paces:
        job = self.job
        if self.settings.optimizer != RELATIVE_ADAM:
            return {}
        if self.settings.rules == FIRST_RULES:
            return per_tensor_paces(job.network.graph, job.weights, job.new_head)
        if not job.network.takes_probes:
            return paces_by_size(job.network.graph, job.weights, job.adapters)
        paces = self.cluster.ask_first(lambda: calibrate(job.network, self.machine, job.data, job.weights))
        return for_adapters(paces, job.network.graph, job.adapters)

    def trainer(self, head_only: bool = False) -> tuple[Trainer, Datasets]:
        """With a frozen front, the data is what that front gives."""
        if head_only not in self._made:
            job, settings = self.job, self.settings
            parameters = Parameters(job.file.model, job.network.graph, [w.operand for w in self.weights(head_only)])
            network, data = replace(job.network, rounds_in_training=settings.is_automatic), job.data
            if network.takes_probes and (settings.epochs != 1 or settings.lr is None):
                network, data = cache_front(network, self.machine, parameters.spans, data, self.events)
            trainer = Trainer(network, self.machine, parameters, settings, self.paces, job.class_weights, self.cluster)
            self._made[head_only] = trainer, data
        return self._made[head_only]

    def give_away(self, head_only: bool) -> tuple[Trainer, Datasets]:
        """The last trainer. The other's memory goes first, and this one's goes with its new owner."""
        self._made.pop(not head_only, None)
        self.trainer(head_only)
        return self._made.pop(head_only)
