"""`evaluate`: loss and metrics."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from onert_cli.api.boxes import worst_pictures
from onert_cli.api.common import describe_scoring
from onert_cli.api.comparison import compare
from onert_cli.api.signatures import enter_for_labels
from onert_cli.api.splits import part_to_score
from onert_cli.data.dataset import Dataset
from onert_cli.data.naming import named, paths_in
from onert_cli.errors import DataError, OnertTrainError, RejectedError, UsageError
from onert_cli.events import Events
from onert_cli.files import check_destination, refuse_overwriting
from onert_cli.formats import ModelFile, read_model
from onert_cli.formats.manifest import refuse_replacing_manifests
from onert_cli.ir.decisions import scores_behind
from onert_cli.network import advice
from onert_cli.network.answers import AnswerRecord
from onert_cli.network.evidence import weigh_start
from onert_cli.network.gates import Gate, apply_gates, explain_failures
from onert_cli.network.loader_choice import choose_loader
from onert_cli.network.machine import Machine, open_machine
from onert_cli.network.network import Network
from onert_cli.network.problem import Problem
from onert_cli.network.scoring import score_network
from onert_cli.onert.settings import stored_loss
from onert_cli.options import EvaluateOptions, PathLike
from onert_cli.report import mistake_sections, write_evaluation_report
from onert_cli.results import EvaluateResult, Score
from onert_cli.tasks.outputs import NewHead
from onert_cli.tasks.wake_word import WakeWord


@dataclass(frozen=True)
class _Scored:
    problem: Problem
    dataset: Dataset
    network: Network
    score: Score
    # Kept only for a report or a comparison.
    record: AnswerRecord | None


def run_evaluate(model: PathLike, data: Any, labels: Any, options: EvaluateOptions, events: Events) -> EvaluateResult:
    gates = [Gate.parse(text, has_baseline=options.baseline is not None) for text in options.require]
    refuse_overwriting({"--report": options.report}, model, paths_in(data, labels, options.baseline, *options.files))
    refuse_replacing_manifests({"--report": options.report})
    if options.report is not None:
        check_destination(options.report)
    # Of two models, --member is for whichever has members.
    file = read_model(model, options.member, may_be_bare=options.baseline is not None)
    baseline = None if options.baseline is None else read_model(options.baseline, options.member, may_be_bare=True)
    data, labels = part_to_score(file, data, labels, options, events)
    with open_machine(options, events) as machine:
        own, comparison = _score(file, data, labels, options, machine, events), None
        if baseline is not None:
            other = _score_baseline(baseline, own.problem, data, labels, options, machine, events)
            assert options.baseline is not None and other.record is not None and own.record is not None  # noqa: PT018
            comparison = compare(options.baseline, other.score, other.record, own.record)
        pictures = worst_pictures({"": own.network}, machine, own.dataset, events) if options.report else []
    for note in advice.about_coverage(own.problem.tasks, own.score):
        events.note(note)
    own.problem.tasks[0].weigh_evidence(own.score, events)
    verdicts = apply_gates(gates, own.score, own.problem.tasks, baseline=comparison)
    described = describe_scoring(model, own.problem, own.dataset, machine)
    result = cast(EvaluateResult, {**described, **own.score, "gates": verdicts, "warnings": events.warnings})
    if comparison is not None:
        result["baseline"] = comparison
    if options.report is not None:
        write_evaluation_report(options.report, result, pictures or mistake_sections(own.record))
    if failure := explain_failures(result["gates"]):
        raise RejectedError(failure, result)
    return result


def _score(
    file: ModelFile,
    data: Any,
    labels: Any,
    options: EvaluateOptions,
    machine: Machine,
    events: Events,
    head: NewHead | None = None,
) -> _Scored:
    """With a `head`, the labels have classes that the model lacks, and it is wrong on those."""
    file = enter_for_labels(file, data, labels, options, events, head)
    loader = choose_loader(file, named(data), named(labels), options, events)
    problem, dataset = loader.labelled(named(data), named(labels), stored_loss(options, file), head)
    network = Network.build(file, problem)
    for warning in advice.about_reach(network, dataset):
        events.warn(warning)
    record = AnswerRecord(problem.tasks, dataset) if options.report or options.baseline else None
    score = score_network(network, machine, dataset, events, "Scoring", record)
    for doubt in () if head else weigh_start(problem, network, machine, dataset, score):
        events.warn(doubt.text)
    return _Scored(problem, dataset, network, score, record)


class _BaselineEvents(Events):
    """Says whose warnings they are, unless the model had the same."""

    def __init__(self, events: Events) -> None:
        super().__init__()
        self._events = events

    def show_warning(self, text: str) -> None:
        if text not in self._events.warnings:
            self._events.warn(f"For the baseline: {text}")

    def progress(self, activity: str, done: int, total: int, loss: float | None = None) -> None:
        self._events.progress("Scoring the baseline", done, total)


def _score_baseline(
    file: ModelFile, own: Problem, data: Any, labels: Any, options: EvaluateOptions, machine: Machine, events: Events
) -> _Scored:
    """It gets the data as its own application would prepare it, and has its own order of classes."""
    if isinstance(own.tasks[0], WakeWord):
        # Its manifest may have another word.
        options = replace(options, positive=own.tasks[0].class_name(1))
    score = partial(_score, file, data, labels, options, machine, _BaselineEvents(events))
    try:
        return score()
    except (DataError, UsageError) as error:
        cause = error
    main = file.model.main
    added = own.tasks[0].class_count - main.operands[scores_behind(main, main.outputs[0])].size
    if added > 0 and len(own.tasks) == 1:
        with suppress(OnertTrainError):
            return score(NewHead(added, keeps_old=True))
    raise type(cause)(f"For the baseline, {file.name}: {cause}")
