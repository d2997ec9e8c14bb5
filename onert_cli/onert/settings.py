"""Between a run's settings and circle+ metadata, which onert trains from. Flags come before stored settings."""

import statistics
from collections.abc import Iterator
from dataclasses import replace

from onert_cli.compiler.selection import Selection
from onert_cli.errors import UsageError
from onert_cli.executor.paces import typical_rate
from onert_cli.formats import ModelFile
from onert_cli.onert.circle_plus import CirclePlus, encode_circle_plus, read_circle_plus
from onert_cli.options import FitOptions, ScoringOptions, SelectionOptions
from onert_cli.training.job import Job
from onert_cli.training.run import Trained
from onert_cli.training.settings import RELATIVE_ADAM, Settings


def with_stored_settings(options: FitOptions, file: ModelFile) -> FitOptions:
    stored = read_circle_plus(file)
    if stored is None:
        return options
    optimizer = options.optimizer or stored.optimizer
    return replace(
        options,
        optimizer=optimizer,
        # A stored rate means nothing to another optimizer.
        lr=options.lr or (stored.learning_rate if optimizer == stored.optimizer else None),
        batch_size=options.batch_size or stored.batch_size,
        epochs=stored.epochs if options.epochs is None else options.epochs,
        reduction=options.reduction or stored.reduction,
        loss=options.loss or stored.loss,
    )


def stored_loss(options: ScoringOptions, file: ModelFile) -> str | None:
    stored = read_circle_plus(file)
    return options.loss or (stored.loss if stored else None)


def stored_selection(options: SelectionOptions, file: ModelFile) -> Selection:
    stored = read_circle_plus(file)
    if stored is None or not stored.trainable_ops or options.train or options.train_last:
        return Selection(options.train_last, options.train, options.freeze, is_for_adapters=bool(options.lora))
    # The stored list cannot speak for a new head, which may even be an operator that the file lacks.
    has_new_head = isinstance(options, FitOptions) and (options.classes or options.add_classes)
    return Selection(last=1 if has_new_head else None, freeze=options.freeze, operators=stored.trainable_ops)


def circle_plus_metadata(job: Job, trained: Trained) -> dict[str, bytes]:
    settings, losses = trained.settled.settings, {task.loss for task in job.problem.tasks}
    if len(losses) > 1:
        raise UsageError(f"circle+ stores one loss, and this run has {' and '.join(sorted(losses))}.")
    pace = statistics.median([*map(typical_rate, trained.paces.values())] or [1.0])
    return encode_circle_plus(
        CirclePlus(
            optimizer="sgd" if settings.optimizer == "sgd" else "adam",
            learning_rate=(settings.lr or 0.0) * pace,
            loss=losses.pop(),
            reduction=settings.reduction,
            batch_size=settings.batch_size,
            trainable_ops=_trained_operators(job, trained),
            epochs=settings.epochs,
        )
    )


def stored_for_new_head(job: Job, trained: Trained) -> dict[str, bytes]:
    """The old list of operators would freeze an appended head in the next run."""
    stored = read_circle_plus(job.file)
    if stored is None or not stored.trainable_ops or not job.new_head:
        return {}
    return encode_circle_plus(replace(stored, trainable_ops=_trained_operators(job, trained)))


def _trained_operators(job: Job, trained: Trained) -> tuple[int, ...]:
    updated = {weight.operand for weight in trained.settled.weights}
    trains = {
        layer.operation.origin.operator: any(weight.operand in updated for weight in layer.weights)
        for layer in job.layers
        if layer.operation.origin and not layer.operation.origin.subgraph and any(w.trainable for w in layer.weights)
    }
    # onert's tools read only an unbroken run of operators that ends at the last, so weightless ones are listed too.
    first = 0 if all(trains.values()) else min((position for position in trains if trains[position]), default=0)
    return tuple(
        position for position in range(first, len(job.file.model.main.operations)) if trains.get(position, True)
    )


def circle_plus_warnings(settings: Settings) -> Iterator[str]:
    if settings.optimizer == RELATIVE_ADAM:
        yield "circle+ has no relative-adam, so it records adam with the median of the tensors' rates."
    if settings.momentum or settings.weight_decay or settings.clip_norm:
        yield "circle+ has no momentum, weight decay or clipping, so it leaves those out."
