"""The training proper: from a job to the tensors that changed."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from onert_cli.compiler.scales import require_runnable_scales
from onert_cli.compiler.weights import Weight
from onert_cli.errors import StoppedError
from onert_cli.events import Events
from onert_cli.executor.paces import Paces
from onert_cli.executor.parameters import Parameters
from onert_cli.ir import Operand, TensorId
from onert_cli.network.machine import Machine
from onert_cli.options import FitOptions
from onert_cli.results import Epoch, LayerTiming, Score, Search
from onert_cli.rewrite.merging import explain_clipping, merge_adapters
from onert_cli.training.checkpoint import Checkpoint, SavedRun
from onert_cli.training.cluster import Cluster
from onert_cli.training.fingerprint import require_same_run, take_fingerprint
from onert_cli.training.job import Job
from onert_cli.training.loop import Loop, Progress
from onert_cli.training.search import choose_recipe
from onert_cli.training.settings import Choice, Recipe, Settings
from onert_cli.training.signals import HeldSignals
from onert_cli.training.workshop import Workshop

# What a run of no epochs reports, and stores as circle+.
_UNUSED_RATE = 1e-3


@dataclass(frozen=True)
class Settled:
    """What a run has decided before its first step."""

    # With nothing left to choose.
    settings: Settings
    weights: Sequence[Weight]
    threads: int = 1
    search: Search | None = None


@dataclass(frozen=True)
class Trained:
    settled: Settled
    changed: Mapping[TensorId, Operand]
    paces: Paces
    history: Sequence[Epoch] = ()
    best_epoch: int = 0
    profile: Sequence[LayerTiming] = ()


@dataclass
class Run:
    job: Job
    machine: Machine
    settings: Settings
    options: FitOptions
    events: Events
    cluster: Cluster
    # The run to go on with.
    saved: SavedRun | None
    # The job's network on its validation data, if that has been scored.
    start: Score | None = None

    def train(self, on_settled: Callable[[Settled], None]) -> Trained:
        job, checkpoint = self.job, self._identify()
        workshop = Workshop(job, self.machine, self.settings, self.events, self.cluster)
        if self.settings.epochs == 0:
            settings = self.settings.following(Recipe(self.settings.lr or _UNUSED_RATE, 0))
            on_settled(settled := Settled(settings, job.weights, self.machine.team.most_used))
            return Trained(settled, {}, workshop.paces if self.options.circle_plus else {})
        choice = self._choose(workshop, checkpoint)
        if choice.recipe.head_only:
            self.events.note(
                "Only the new head trains. To train more, choose layers with --train-last N or --train '*'."
            )
        settled, parameters, progress, timings = self._run(workshop, choice, checkpoint, on_settled)
        is_start_new = bool(job.new_head or job.new_ranges or self.options.quantize)
        keeps_start = is_start_new and settled.settings.keep == "best" and not progress.best_epoch
        graph, values = job.network.graph, parameters.views(parameters.master)
        merged = merge_adapters(job.file.model, graph, job.adapters, values, self.settings.seed)
        for warning in explain_clipping(graph, job.adapters, values, merged):
            self.events.warn(warning)
        changed = {} if keeps_start else parameters.changed_tensors() | merged
        require_runnable_scales(job.network.graph, changed, settled.settings.against_divergence())
        return Trained(settled, changed, workshop.paces, progress.history, progress.best_epoch, timings)

    def _run(
        self, workshop: Workshop, choice: Choice, checkpoint: Checkpoint | None, on_settled: Callable[[Settled], None]
    ) -> tuple[Settled, Parameters, Progress, Sequence[LayerTiming]]:
        """The gradients and the optimizer's slots end with it, and leave room to encode the weights."""
        loop = self._make_loop(workshop, choice.recipe, checkpoint)
        weights, threads = workshop.weights(choice.recipe.head_only), loop.trainer.executor.sizing.threads
        on_settled(settled := Settled(loop.settings, weights, threads, choice.search))
        if loop.trainer.executor.plan.schedule.recomputes:
            self.events.note(
                "To fit in memory, each step runs the forward pass twice, which takes about a third longer."
            )
        profile = loop.trainer.executor.start_profile() if self.options.profile else None
        progress, first_step = loop.progress, loop.progress.step
        if checkpoint is None:
            loop.run(self.start)
        else:
            self._run_with_checkpoints(loop, checkpoint, choice)
        timings = (
            [] if profile is None else profile.summary(loop.trainer.executor.plan.graph, progress.step - first_step)
        )
        return settled, loop.trainer.parameters, progress, timings

    def _identify(self) -> Checkpoint | None:
        path = self.options.checkpoint
        if path is None and self.cluster.size == 1:
            return None
        fingerprint = take_fingerprint(self.job, self.settings, self.options)
        require_same_run(self.cluster, fingerprint)
        return None if path is None else Checkpoint(path, fingerprint)

    def _choose(self, workshop: Workshop, checkpoint: Checkpoint | None) -> Choice:
        if checkpoint is not None and self.saved is not None:
            checkpoint.require_same(self.saved)
            return self.saved.choice(self.settings.epochs)
        if checkpoint is not None and self.cluster.agree(os.path.isfile(checkpoint.path)):
            self.events.warn(f"{checkpoint.path} exists and will be replaced. To go on from it, pass --resume.")
        options = self.options
        is_chosen = bool(options.train or options.train_last or options.freeze)
        return choose_recipe(workshop, may_choose_depth=not is_chosen and self.job.problem.tasks[0].tries_head_alone)

    def _make_loop(self, workshop: Workshop, recipe: Recipe, checkpoint: Checkpoint | None) -> Loop:
        start = time.perf_counter()
        trainer, data = workshop.give_away(recipe.head_only)
        # The frozen layers' one pass is part of the first epoch's work.
        progress = Progress(seconds=time.perf_counter() - start)
        loop = Loop(trainer, self.settings.following(recipe), data, self.events, progress, may_stop=True)
        if checkpoint is not None and self.saved is not None:
            loop.progress = checkpoint.load(trainer.updater, loop.steps_per_epoch, recipe.epochs, self.cluster)
            self.events.note(f"Resuming from {checkpoint.path}, after step {loop.progress.step:,}.")
        return loop

    def _run_with_checkpoints(self, loop: Loop, checkpoint: Checkpoint, choice: Choice) -> None:
        with HeldSignals() as signals:

            def rest(epoch_ended: bool) -> None:
                stopping = self.cluster.any(signals.received is not None)
                if (epoch_ended or stopping) and self.cluster.rank == 0:
                    checkpoint.save(loop.trainer.updater, loop.progress, choice)
                if stopping:
                    # No rank may end the job before the checkpoint is whole.
                    self.cluster.agree(None)
                    self.events.note(f"Saved {checkpoint.path} after step {loop.progress.step:,}. Go on with --resume.")
                    raise StoppedError("Terminated. No model was written.")

            loop.run(self.start, rest)
