"""`fit --teacher`: which labels a teacher gives, beside or in place of the user's."""

from dataclasses import dataclass, replace
from typing import Any

from onert_cli.api.signatures import enter_without_data
from onert_cli.data.naming import named
from onert_cli.errors import MissingLabelsError, UsageError
from onert_cli.events import Events
from onert_cli.formats import ModelFile, read_model
from onert_cli.network.language.loading import find_language
from onert_cli.network.loader_choice import are_boxes, choose_loader
from onert_cli.network.machine import Machine
from onert_cli.network.teacher import Teacher
from onert_cli.options import FitOptions
from onert_cli.training.job import asked_head


@dataclass(frozen=True)
class Lessons:
    labels: Any
    options: FitOptions
    # The teacher's labels for the --retain inputs, or else for the training data, which has its own too.
    beside: Any = None
    # Whether the scores are against the teacher's answers.
    are_scored: bool = False


def take_lessons(
    file: ModelFile, data: Any, labels: Any, options: FitOptions, machine: Machine, events: Events
) -> Lessons:
    """With --quantize and no labels, the float model is the teacher."""
    if options.teacher is None and options.quantize is None:
        return Lessons(labels, options)
    has_labels = _has_labels(file, data, labels, options)
    if options.teacher is None and has_labels:
        return Lessons(labels, options)
    if find_language(file, named(data), named(labels), options) or are_boxes(file, named(data), named(labels), options):
        raise UsageError("--teacher cannot be used with a language model, or together with boxes.")
    if options.add_classes or (options.classes and options.teacher is None):
        raise UsageError("New classes need labels, or a --teacher that has all of them, with --classes.")
    source = file
    if options.teacher is not None:
        source = enter_without_data(read_model(options.teacher, options.member, may_be_bare=True), None)
    teacher = Teacher(source, file, options, machine, events, replaces_classes=bool(options.classes))
    answers = None if has_labels and options.retain is not None else teacher.answer(named(data))
    beside = answers if options.retain is None else teacher.answer(named(options.retain))
    assert beside is not None
    if options.classes:
        count = beside.class_count if options.classes == "auto" else options.classes
        options = replace(options, classes=count, class_names=options.class_names or beside.class_names or None)
    if has_labels or answers is None:
        events.note(f"Each step also learns the answers of {source.name}.")
        return Lessons(labels, options, beside.labels)
    events.note(f"There are no labels, so the answers of {source.name} are learnt.")
    are_scored = options.val_data is None or not _has_labels(file, options.val_data, options.val_labels, options)
    if options.val_data is not None and are_scored:
        options = replace(options, val_labels=teacher.answer(named(options.val_data)).labels)
    loss = answers.loss if options.loss in (None, "auto") else options.loss
    # A model that is to give its own answers again has nothing to gain from pictures that it was not asked about.
    augment = "none" if source is file and options.augment == "auto" else options.augment
    options = replace(options, loss=loss, augment=augment, label_smoothing=options.label_smoothing or 0.0)
    return Lessons(answers.labels, options, None if options.retain is None else beside.labels, are_scored)


def _has_labels(file: ModelFile, data: Any, labels: Any, options: FitOptions) -> bool:
    """The data may bring its own, as class folders do."""
    if named(labels) or options.label_column is not None:
        return True
    try:
        loader = choose_loader(file, named(data), [], options, Events())
        loader.labelled(named(data), [], options.loss, asked_head(options))
    except MissingLabelsError:
        return False
    return True
