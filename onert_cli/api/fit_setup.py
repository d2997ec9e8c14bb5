"""From the arguments of `fit` to its job. Whatever can be found wrong with them is found here, before training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from onert_cli.api.boxes import prepare_for_boxes
from onert_cli.api.destinations import check_destinations, check_result_can_be_stored
from onert_cli.api.language import with_language_defaults
from onert_cli.api.quantizing import Conversion, quantize
from onert_cli.api.signatures import enter_for_labels
from onert_cli.api.splits import Division, divide_for_training
from onert_cli.api.teaching import take_lessons
from onert_cli.compiler.selection import Selection
from onert_cli.data.dataset import Dataset
from onert_cli.data.naming import named
from onert_cli.events import Events
from onert_cli.formats import ModelFile, default_output, output_format, read_model
from onert_cli.network.gates import Gate
from onert_cli.network.language.loading import find_language
from onert_cli.network.machine import Machine
from onert_cli.onert.checkpoint import refuse_onert_checkpoint
from onert_cli.onert.settings import stored_selection, with_stored_settings
from onert_cli.options import FitOptions, PathLike
from onert_cli.rewrite.quantizing.schemes import require_float_to_tflite
from onert_cli.training.checkpoint import SavedRun, read_saved_run
from onert_cli.training.cluster import Cluster
from onert_cli.training.job import Job, prepare_job
from onert_cli.training.job_data import asked_head
from onert_cli.training.resuming import as_begun
from onert_cli.training.settings import RULES, Settings, resolve_settings

MOST_SCORED_TRAINING_SAMPLES = 1000
# Each of these has many labels, and scoring all of them twice would take two thirds as long as an epoch.
_MOST_SCORED_SEQUENCES = 100


@dataclass(frozen=True)
class Request:
    """The arguments, with the defaults that the model, the kind of data and any checkpoint call for."""

    model: PathLike
    output: PathLike
    # Entered at the signature to train.
    file: ModelFile
    division: Division
    settings: Settings
    selection: Selection
    gates: Sequence[Gate]
    # The run to go on with.
    saved: SavedRun | None


@dataclass(frozen=True)
class Setup:
    request: Request
    job: Job
    # These two are the request's, with what a teacher and the data have settled.
    options: FitOptions
    settings: Settings
    conversion: Conversion | None
    # Whether `before` and `after` are against a teacher's answers.
    is_scored_by_teacher: bool

    @cached_property
    def scored(self) -> Dataset:
        """The samples of `before` and `after`."""
        return self.job.data.validation or self.some_of_training

    @property
    def some_of_training(self) -> Dataset:
        most = MOST_SCORED_TRAINING_SAMPLES if self.job.network.takes_probes else _MOST_SCORED_SEQUENCES
        return self.job.data.training.weighted().at_most_answers(most, self.settings.seed)


def read_request(
    model: PathLike,
    data: Any,
    labels: Any,
    output: PathLike | None,
    options: FitOptions,
    cluster: Cluster,
    events: Events,
) -> Request:
    gates = [Gate.parse(text) for text in options.require]
    file = read_model(model, options.member, may_be_bare=options.teacher is not None)
    saved = cluster.ask_first(lambda: _find_saved_run(options))
    division = divide_for_training(file, data, labels, as_begun(options, file, saved), events)
    (data, labels), options = division.training, division.options
    file = enter_for_labels(file, data, labels, options, events, asked_head(options))
    options = with_stored_settings(options, file)
    if find_language(file, named(data), named(labels), options):
        options = with_language_defaults(options)
    else:
        file, options = prepare_for_boxes(file, data, labels, options)
    options.require_validation()
    division = replace(division, options=options)
    settings, selection = resolve_settings(options, saved.rules if saved else RULES), stored_selection(options, file)
    if saved and saved.rules != RULES:
        selection = replace(selection, begun=saved.tensors)
    output = default_output(model) if output is None else output
    if cluster.rank == 0:
        check_destinations(file, model, output, division)
    if options.quantize:
        require_float_to_tflite(file, output_format(file, output))
    return Request(model, output, file, division, settings, selection, gates, saved)


def set_up(request: Request, machine: Machine, events: Events) -> Setup:
    lessons = take_lessons(request.file, request.division, machine, events)
    division, options = lessons.division, lessons.division.options
    smoothing = resolve_settings(options, request.settings.rules).label_smoothing
    settings = replace(request.settings, label_smoothing=smoothing)
    conversion = quantize(request.file, division, lessons.opened, machine, events) if options.quantize else None
    file, (data, labels) = conversion.converted if conversion else request.file, division.training
    job = prepare_job(
        file, data, labels, options, settings, request.selection, machine, events, division.test, lessons.teaching
    )
    settings = replace(settings, augment=job.augment)
    check_result_can_be_stored(job, settings, options, events)
    return Setup(request, job, options, settings, conversion, lessons.are_scored)


def _find_saved_run(options: FitOptions) -> SavedRun | None:
    if options.checkpoint is None or not options.resume:
        return None
    refuse_onert_checkpoint(options.checkpoint)
    return read_saved_run(options.checkpoint)
