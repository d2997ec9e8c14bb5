"""What the `onert_train` command does: onert's rules, on our trainer."""

import math
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from onert_cli.compiler.weights import find_layers
from onert_cli.data.dataset import Dataset, cut
from onert_cli.errors import CheckpointError, DataError, DivergedError, ModelError
from onert_cli.events import Events
from onert_cli.executor.parameters import Parameters
from onert_cli.files import atomic_file, check_destination, refuse_overwriting, write_atomically
from onert_cli.formats import ModelFile, check_writable, convert, read_model, write_model
from onert_cli.formats.label_files import model_path
from onert_cli.ir import Array, TensorId
from onert_cli.network.loading import Loader
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network
from onert_cli.network.problem import Problem
from onert_cli.network.scoring import loss_of
from onert_cli.onert.checkpoint import CheckpointLayout, OnertCheckpoint, onert_weights
from onert_cli.onert.circle_plus import CirclePlus, encode_circle_plus, read_circle_plus
from onert_cli.onert.raw_data import open_raw_tensors, split_in_order
from onert_cli.options import DataOptions, PathLike
from onert_cli.rewrite.signatures import Followers
from onert_cli.tasks.base import Outcome
from onert_cli.tasks.classification import Classification
from onert_cli.training.settings import Settings
from onert_cli.training.trainer import Trainer

# The flag that overrides each stored setting.
_FLAGS = {name: name for name in ("batch_size", "learning_rate", "loss", "optimizer")}
_FLAGS["reduction"] = "loss_reduction_type"


@dataclass(frozen=True)
class OnertOptions:
    """Under the names of upstream's flags. None leaves a setting to the model's circle+ metadata."""

    load_input: PathLike
    load_expected: PathLike
    batch_size: int | None
    learning_rate: float | None
    loss: str | None
    loss_reduction_type: str | None
    optimizer: str | None
    num_of_trainable_ops: int | None
    validation_split: float
    checkpoint: PathLike | None
    export_checkpoint: PathLike | None
    export_circle: PathLike | None
    export_circleplus: PathLike | None


def resolve_parameters(file: ModelFile, options: OnertOptions) -> CirclePlus:
    stored, count = read_circle_plus(file), len(file.model.main.operations)
    chosen: dict[str, Any] = {
        field: getattr(options, flag) or getattr(stored, field, None) for field, flag in _FLAGS.items()
    }
    if missing := [f"--{flag}" for field, flag in _FLAGS.items() if chosen[field] is None]:
        raise ModelError(f"{file.name} stores no circle+ setting in place of {', '.join(missing)}. Pass each.")
    last = options.num_of_trainable_ops
    if last is not None and last > count:
        raise ModelError(f"--num_of_trainable_ops is {last}, but {file.name} has {count} operators.")
    operators = tuple(range(0 if last is None or last < 0 else count - last, count))
    if last is None and stored is not None and stored.trainable_ops:
        operators = stored.trainable_ops
    return CirclePlus(**chosen, trainable_ops=operators)


class OnertRun:
    def __init__(
        self, file: ModelFile, chosen: CirclePlus, options: OnertOptions, machine: Machine, events: Events
    ) -> None:
        self._chosen, self._options, self._events, self._step = chosen, options, events, 0
        saved = CheckpointLayout(file.model).read(options.checkpoint) if options.checkpoint else None
        self._file = file if saved is None else _with_weights(file, saved)
        self._layout = CheckpointLayout(self._file.model) if options.export_checkpoint else None
        problem, dataset = _load_data(self._file, chosen.loss, options, events)
        self._training, self._validation = split_in_order(dataset, options.validation_split, machine.batch_size)
        network = Network.build(self._file, problem)
        self._trained = self._select_weights(network, events)
        parameters = Parameters(self._file.model, network.graph, list(self._trained.values()))
        settings = Settings(chosen.optimizer, chosen.learning_rate, machine.batch_size, 1, chosen.reduction)
        self._trainer = Trainer(network, machine, parameters, settings)
        self._check_destinations(file)
        if saved is not None:
            self._restore_optimizer(saved)

    def _select_weights(self, network: Network, events: Events) -> dict[int, int]:
        """Each trained tensor's index in the network, by its index in the file."""
        layers = find_layers(self._file.model, network.graph, network.losses)
        trainable = [weight.operand for layer in layers for weight in layer.weights if weight.trainable]
        origins = {network.graph.operands[index].origin: index for index in trainable}
        weights = {origin.tensor: index for origin, index in origins.items() if origin and not origin.subgraph}
        graph = self._file.model.main
        if others := weights.keys() - onert_weights(graph, range(len(graph.operations))):
            events.warn(
                f"onert trains only convolutions and FULLY_CONNECTED, so other weights, such as "
                f"'{graph.operands[min(others)].name}', stay as they are. `onert-train fit` trains those too."
            )
        chosen = sorted(weights.keys() & onert_weights(graph, self._chosen.trainable_ops))
        if not chosen:
            events.warn("Nothing is trained: --num_of_trainable_ops counts the operators without weights too.")
        return {tensor: weights[tensor] for tensor in chosen}

    def _check_destinations(self, file: ModelFile) -> None:
        options = self._options
        models = {"--export_circle": options.export_circle, "--export_circleplus": options.export_circleplus}
        written = models | {"--export_checkpoint": options.export_checkpoint}
        # They differ for a package: the model in its folder, and its zip.
        for model in (file.name, model_path(file)):
            refuse_overwriting({"--export_checkpoint": options.export_checkpoint}, model)
        refuse_overwriting(written, None, [options.load_input, options.load_expected])
        for path in filter(None, written.values()):
            check_destination(path)
        if any(models.values()):
            trained = [TensorId(0, index) for index in self._trained]
            check_writable(
                file, [*trained, *Followers(file.model, trained).tensors], rebuilds=bool(options.export_circleplus)
            )
            convert(file, "circle")

    def _restore_optimizer(self, saved: OnertCheckpoint) -> None:
        path, slots = self._options.checkpoint, self._trainer.updater.slots
        if len(saved.moments) != len(slots):
            used = "adam" if saved.moments else "sgd"
            raise CheckpointError(f"{path} was saved by {used}, and this run uses {self._chosen.optimizer}.")
        for slot, moments in zip(slots, saved.moments, strict=True):
            for index, view in self._by_tensor(slot).items():
                if index not in moments:
                    name = self._file.model.main.operands[index].name
                    raise CheckpointError(
                        f"{path} has no Adam state for '{name}', which was frozen then. Lower --num_of_trainable_ops."
                    )
                view[...] = moments[index]
        self._step = saved.step

    def train_epoch(self) -> dict[str, float]:
        """Its figures are means over its steps, and a step's loss is reduced over the batch as the settings say."""
        trainer, settings, count = self._trainer, self._trainer.settings, len(self._training)
        sums, seconds = np.zeros(2), 0.0
        for shard in trainer.shards(self._training, cut(np.arange(count), settings.batch_size)):
            start = time.perf_counter()
            sums += trainer.accumulate(shard)
            self._step += 1
            trainer.updater.step(settings.rate(0, 1), self._step)
            seconds += time.perf_counter() - start
            self._require_finite(sums[0])
            if self._layout is not None and self._options.export_checkpoint:
                write_atomically(self._options.export_checkpoint, self._layout.encode(self._state()))
        scale = settings.batch_size if settings.reduction == "sum" else 1
        figures = {"ms": seconds * 1000, "steps": count // settings.batch_size}
        figures |= {"loss": sums[0] / count * scale, "accuracy": sums[1] / count}
        if len(self._validation):
            score = trainer.score(self._validation)
            figures |= {"val_loss": loss_of(score) * scale, "val_accuracy": score["accuracy"]}
        return figures

    def _require_finite(self, loss: float) -> None:
        if not math.isfinite(loss) or not np.isfinite(self._trainer.parameters.master).all():
            raise DivergedError(
                f"The loss or the weights became NaN or infinite in step {self._step}. Lower --learning_rate, or "
                "check the data's scale. No model was written."
            )

    def _state(self) -> OnertCheckpoint:
        moments = [self._by_tensor(slot) for slot in self._trainer.updater.slots]
        return OnertCheckpoint(self._by_tensor(self._trainer.parameters.master), moments, self._step)

    def _by_tensor(self, flat: Array) -> dict[int, Array]:
        views = self._trainer.parameters.views(flat)
        return {tensor: views[index] for tensor, index in self._trained.items()}

    def export(self) -> None:
        """As circle, whatever the file is called."""
        changed, settings = self._trainer.parameters.changed_tensors(), encode_circle_plus(self._chosen)
        changed = Followers(self._file.model, changed).follow(changed)
        wanted = {self._options.export_circle: {}, self._options.export_circleplus: settings}
        models = {path: write_model(self._file, changed, metadata) for path, metadata in wanted.items() if path}
        self._events.saving(*models)
        # Neither takes its name until both are written.
        with ExitStack() as pending:
            for path, content in models.items():
                file = pending.enter_context(atomic_file(path))
                file.write(convert(read_model(content), "circle"))
                file.flush()


def _with_weights(file: ModelFile, saved: OnertCheckpoint) -> ModelFile:
    """Frozen weights are loaded too, so the checkpoint goes into the file and not only into the trainer."""
    operands = file.model.main.operands
    tensors = {TensorId(0, index): replace(operands[index], data=values) for index, values in saved.weights.items()}
    return replace(read_model(write_model(file, tensors)), name=file.name)


class _LargestOutput(Classification):
    """onert's accuracy compares the largest outputs, whatever the loss and the labels are."""

    def decide(self, outcome: Outcome) -> tuple[Array, Array]:
        return outcome.expected.argmax(2), outcome.answers.argmax(2)


def _load_data(file: ModelFile, loss: str, options: OnertOptions, events: Events) -> tuple[Problem, Dataset]:
    graph = file.model.main
    if len(graph.outputs) != 1:
        raise ModelError(f"{file.name} has {len(graph.outputs)} outputs, and onert trains one. Use `onert-train fit`.")
    inputs = open_raw_tensors(options.load_input, [graph.operands[index] for index in graph.inputs], events)
    (expected,) = open_raw_tensors(options.load_expected, [graph.operands[graph.outputs[0]]], events)
    if len(inputs[0]) != len(expected):
        raise DataError(
            f"{options.load_input} has {len(inputs[0]):,} samples, but {options.load_expected} has {len(expected):,}."
        )
    # onert feeds raw values as they are.
    loader = Loader(file, DataOptions(), events, takes_values_as_given=True)
    problem, dataset = loader.labelled([(None, each) for each in inputs], [(None, expected)], loss)
    task = _LargestOutput(problem.tasks[0].output, loss)
    return replace(problem, tasks=[task]), replace(dataset, labels=[task.read_labels(dataset.labels[0].source)])
