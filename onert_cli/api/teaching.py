"""`fit --teacher`: which labels a teacher gives, beside or in place of the user's."""

from dataclasses import dataclass, field, replace
from typing import Any

from onert_cli.api.signatures import enter_without_data
from onert_cli.api.splits import Division
from onert_cli.data.naming import named
from onert_cli.errors import MissingLabelsError, UsageError
from onert_cli.events import Events
from onert_cli.formats import ModelFile, read_model
from onert_cli.network.language.loading import find_language
from onert_cli.network.loader_choice import are_boxes
from onert_cli.network.machine import Machine
from onert_cli.network.teacher import Answers, Teacher
from onert_cli.options import FitOptions
from onert_cli.training.job_data import Labelled, Teaching, open_labelled


@dataclass(frozen=True)
class Lessons:
    division: Division
    teaching: Teaching = field(default_factory=Teaching)
    # Whether `before` and `after` are against the teacher's answers.
    are_scored: bool = False
    # The training data, if it took opening it to find that it has labels.
    opened: Labelled | None = None


def take_lessons(file: ModelFile, given: Division, machine: Machine, events: Events) -> Lessons:
    """With --quantize and no labels, the float model is the teacher."""
    (data, labels), options = given.training, given.options
    if options.teacher is None and options.quantize is None:
        return Lessons(given)
    has_labels, opened = _look_for_labels(file, data, labels, options)
    if options.teacher is None and has_labels:
        return Lessons(given, opened=opened)
    teacher = _hire(file, given, has_labels, machine, events)
    first = teacher.answer(named(options.retain if has_labels and options.retain is not None else data))
    options = _with_its_classes(options, first)
    if has_labels:
        events.note(f"Each step also learns the answers of {teacher.file.name}.")
        return Lessons(replace(given, options=options), Teaching(first.labels))
    events.note(f"There are no labels, so the answers of {teacher.file.name} are learnt.")

    def labels_for(data: Any, labels: Any) -> Any:
        are_there, _ = _look_for_labels(file, data, labels, given.options)
        return labels if are_there else teacher.answer(named(data)).labels

    val_labels = None if options.val_data is None else labels_for(options.val_data, options.val_labels)
    are_scored = options.val_data is None or val_labels is not options.val_labels
    options = replace(
        options,
        val_labels=val_labels,
        loss=first.loss if options.loss in (None, "auto") else options.loss,
        label_smoothing=options.label_smoothing or 0.0,
        # A model that is to give its own answers again has nothing to gain from pictures that it was not asked about.
        augment="none" if teacher.file is file and options.augment == "auto" else options.augment,
    )
    test = given.test and (given.test[0], labels_for(*given.test))
    retained = None if options.retain is None else teacher.answer(named(options.retain)).labels
    return Lessons(Division((data, first.labels), options, test), Teaching(retained, gives_labels=True), are_scored)


def _hire(file: ModelFile, given: Division, has_labels: bool, machine: Machine, events: Events) -> Teacher:
    (data, labels), options = map(named, given.training), given.options
    if has_labels and (find_language(file, data, labels, options) or are_boxes(file, data, labels, options)):
        raise UsageError("--teacher cannot be used with a language model, or together with boxes.")
    if options.teacher is None and (options.classes or options.add_classes):
        raise UsageError("New classes need labels, or with --classes a --teacher that has them.")
    if options.add_classes:
        raise UsageError("--add-classes takes no --teacher. With --classes, the model gets all the teacher's classes.")
    source = file
    if options.teacher is not None:
        source = enter_without_data(read_model(options.teacher, options.member, may_be_bare=True), None)
    return Teacher(source, file, options, machine, events, replaces_classes=bool(options.classes))


def _with_its_classes(options: FitOptions, answers: Answers) -> FitOptions:
    if not options.classes:
        return options
    if options.classes not in ("auto", answers.class_count):
        raise UsageError(f"--classes is {options.classes}, but the teacher has {answers.class_count:,}.")
    return replace(options, classes=answers.class_count, class_names=options.class_names or answers.class_names or None)


def _look_for_labels(file: ModelFile, data: Any, labels: Any, options: FitOptions) -> tuple[bool, Labelled | None]:
    """Whether there are any. The data may bring its own, as class folders do, which only opening it shows."""
    if named(labels) or options.label_column is not None:
        return True, None
    try:
        return True, open_labelled(file, data, None, options, Events())
    except MissingLabelsError:
        return False, None
