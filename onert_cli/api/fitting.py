"""`fit`: check everything, train, score the result as a file, and only then write it."""

from dataclasses import replace
from typing import Any

from onert_cli.api.boxes import prepare_for_boxes, worst_pictures
from onert_cli.api.common import describe_scoring
from onert_cli.api.destinations import check_destinations, check_result_can_be_stored, explain_leftovers, save_result
from onert_cli.api.language import with_language_defaults
from onert_cli.api.quantizing import quantize
from onert_cli.api.signatures import enter_for_labels
from onert_cli.api.splits import divide_for_training
from onert_cli.api.teaching import take_lessons
from onert_cli.data.dataset import Dataset
from onert_cli.data.naming import named
from onert_cli.errors import RejectedError
from onert_cli.events import Events
from onert_cli.formats import ModelFile, default_output, output_format, read_model, write_model
from onert_cli.network import advice
from onert_cli.network.answers import AnswerRecord
from onert_cli.network.gates import Gate, apply_gates, explain_failures
from onert_cli.network.language.loading import find_language
from onert_cli.network.machine import Machine, open_machine
from onert_cli.network.network import Network
from onert_cli.network.scoring import score_network
from onert_cli.network.side_effects import measure_side_effects
from onert_cli.onert.checkpoint import refuse_onert_checkpoint
from onert_cli.onert.settings import circle_plus_metadata, stored_selection, with_stored_settings
from onert_cli.options import FitOptions, PathLike
from onert_cli.report import mistake_sections, write_fit_report
from onert_cli.results import FitPlan, FitResult, Score, ScoresOnTest
from onert_cli.rewrite.changes import layer_changes
from onert_cli.rewrite.class_names import label_files_beside, renamed_attachments
from onert_cli.rewrite.manifest import manifest_beside
from onert_cli.rewrite.quantizing.schemes import require_float_to_tflite
from onert_cli.training.checkpoint import SavedRun, read_saved_run
from onert_cli.training.cluster import join_cluster
from onert_cli.training.job import Job, asked_head, prepare_job
from onert_cli.training.resuming import as_begun
from onert_cli.training.run import Run, Settled, Trained
from onert_cli.training.settings import RULES, resolve_settings
from onert_cli.training.verdict import judge, score_start

_MOST_SCORED_TRAINING_SAMPLES = 1000
# Each of these has many labels, and scoring all of them twice would take two thirds as long as an epoch.
_MOST_SCORED_SEQUENCES = 100


def run_fit(
    model: PathLike, data: Any, labels: Any, output: PathLike | None, options: FitOptions, events: Events
) -> FitPlan:
    """Returns a FitResult, except on MPI ranks other than the first."""
    cluster, gates = join_cluster(), [Gate.parse(text) for text in options.require]
    file, saved = (
        read_model(model, options.member, may_be_bare=options.teacher is not None),
        cluster.ask_first(lambda: _find_saved_run(options)),
    )
    options = as_begun(options, file, saved)
    division = divide_for_training(file, data, labels, options, events)
    (data, labels), options = division.training, division.options
    file = enter_for_labels(file, data, labels, options, events, asked_head(options))
    output = default_output(model) if output is None else output
    options = with_stored_settings(options, file)
    if find_language(file, named(data), named(labels), options):
        options = with_language_defaults(options)
    else:
        file, options = prepare_for_boxes(file, data, labels, options)
    options.require_validation()
    settings, selection = resolve_settings(options, saved.rules if saved else RULES), stored_selection(options, file)
    if saved and saved.rules != RULES:
        selection = replace(selection, begun=saved.tensors)
    if cluster.rank == 0:
        check_destinations(file, model, output, options, data, labels, *(division.test or ()))
    if options.quantize:
        require_float_to_tflite(file, output_format(file, output))
    with open_machine(options, events, cluster.neighbours) as machine:
        lessons = take_lessons(file, replace(division, options=options), machine, events)
        (data, labels), options, division = lessons.division.training, lessons.division.options, lessons.division
        settings = replace(settings, label_smoothing=resolve_settings(options, settings.rules).label_smoothing)
        conversion = quantize(file, data, labels, options, machine, events) if options.quantize else None
        file = conversion.converted if conversion else file
        job = prepare_job(
            file, data, labels, options, settings, selection, machine, events, division.test, lessons.teaching
        )
        settings = replace(settings, augment=job.augment)
        check_result_can_be_stored(job, settings, options, events)
        scored = job.data.validation or _some_of_training(job, settings.seed)
        plan = _describe_job(model, output, job, scored, machine)
        if cluster.rank == 0:
            beside = label_files_beside(file, job.file, job.problem.tasks, output, bool(job.new_head))
            starts = score_start(job, machine, scored, events)
            manifest = manifest_beside(file, job.problem.tasks[0], output, job.changes_word, options, events)
            # A gate that names no metric of this model must fail now, not after training.
            apply_gates(gates, starts[0], job.problem.tasks)

        def announce(settled: Settled) -> None:
            plan["settings"] |= vars(settled.settings) | {"threads": settled.threads, "ranks": cluster.size}
            plan["trainable_parameters"] = job.count_parameters(settled.weights)
            if settled.search is not None:
                plan["search"] = settled.search
            events.settled(plan)

        is_scored = cluster.size == 1 and (job.adds_classes or job.baseline is job.network)
        trained = Run(job, machine, settings, options, events, cluster, saved, starts[-1] if is_scored else None).train(
            announce
        )
        plan["history"] += trained.history
        if cluster.rank:
            return plan
        written = _encode(job, trained, options)
        network = Network.build(written, job.problem)
        record = AnswerRecord(job.problem.tasks, job.test or scored) if options.report else None
        after = score_network(
            network, machine, scored, events, "Scoring the trained model", None if job.test else record
        )
        test = job.test and _score_test_part(job, job.test, network, machine, events, record)
        result = FitResult(
            **plan,
            before=starts[0],
            after=after,
            changes=layer_changes(job.network.graph, job.layers, trained.changed),
            gates=apply_gates(gates, test["after"] if test else after, job.problem.tasks, job.data.training),
            warnings=events.warnings,
        )
        if test:
            result["test"] = test
        if lessons.are_scored:
            result["teacher"] = str(options.teacher or model)
        if conversion is not None:
            conversion.add_to(result, job, scored, division.test, written, machine, events)
        _check_what_had_no_labels(result, job, written, network, machine, events)
        if job.data.retained is not None and options.teacher is None:
            _check_old_answers(result, job.data.retained, network, machine, events)
        compared = {"before": job.baseline, "after": network}
        pictures = worst_pictures(compared, machine, scored, events) if options.report else []
        epoch_0 = _score_epoch_0(job, starts[-1], settings.seed, machine, events) if options.report else {}
    job.problem.tasks[0].weigh_evidence(test["after"] if test else after, events)
    for warning in explain_leftovers(job, written, output):
        events.warn(warning)
    if options.validates:
        result["best_epoch"] = trained.best_epoch
    if job.new_ranges:
        result["new_ranges"] = list(job.new_ranges)
    if options.profile:
        result["profile"] = list(trained.profile)
    if rejection := judge(job, trained, starts, after, len(scored.answered()), options, events) or explain_failures(
        result["gates"]
    ):
        result["output"], result["error"] = None, f"{rejection} No model was written."
    elif manifest is not None:
        result["manifest"] = str(manifest.path)
    elif beside:
        result["label_files"] = [str(each.path) for each in beside]
    if options.report is not None:
        which = "test " if test else f"{result['scored_on']} "
        write_fit_report(options.report, result, epoch_0, pictures or mistake_sections(record, which))
    if rejection:
        raise RejectedError(result["error"], result)
    save_result(job, written, output, [manifest] if manifest else beside, events)
    return result


def _find_saved_run(options: FitOptions) -> SavedRun | None:
    if options.checkpoint is None or not options.resume:
        return None
    refuse_onert_checkpoint(options.checkpoint)
    return read_saved_run(options.checkpoint)


def _some_of_training(job: Job, seed: int) -> Dataset:
    most = _MOST_SCORED_TRAINING_SAMPLES if job.network.takes_probes else _MOST_SCORED_SEQUENCES
    return job.data.training.weighted().at_most_answers(most, seed)


def _score_test_part(
    job: Job, test: Dataset, network: Network, machine: Machine, events: Events, record: AnswerRecord | None
) -> ScoresOnTest:
    return ScoresOnTest(
        data=test.feeds[0].source.name,
        samples=test.sample_count,
        before=score_network(job.baseline, machine, test, events, "Testing the input model"),
        after=score_network(network, machine, test, events, "Testing the trained model", record),
    )


def _score_epoch_0(job: Job, start: Score, seed: int, machine: Machine, events: Events) -> dict[str, Score]:
    """Where the report's curves begin, by their names."""
    if job.data.validation is None:
        return {"training": start}
    training = score_network(job.network, machine, _some_of_training(job, seed), events, "Scoring the start")
    return {"training": training, "validation": start}


def _describe_job(model: PathLike, output: PathLike, job: Job, scored: Dataset, machine: Machine) -> FitPlan:
    # After **, mypy asks for every optional key.
    return FitPlan(
        **describe_scoring(model, job.problem, job.data.training, machine),  # type: ignore[typeddict-item]
        output=str(output),
        trainable_parameters=job.count_parameters(job.weights),
        scored_on="validation" if scored is job.data.validation else "training",
        scored_samples=scored.sample_count,
        history=[],
    )


def _encode(job: Job, trained: Trained, options: FitOptions) -> ModelFile:
    metadata = circle_plus_metadata(job, trained) if options.circle_plus else {}
    attachments = renamed_attachments(job.file, job.problem.tasks)
    return job.file.reread(write_model(job.file, job.followers.follow(trained.changed), metadata, attachments))


def _check_what_had_no_labels(
    result: FitResult, job: Job, written: ModelFile, network: Network, machine: Machine, events: Events
) -> None:
    if (
        result["changes"]
        and network.takes_probes
        and (moved := measure_side_effects(job.file, written, job.problem, machine, job.data.training, events))
    ):
        result["unlabelled_outputs"] = moved


def _check_old_answers(
    result: FitResult, retained: Dataset, network: Network, machine: Machine, events: Events
) -> None:
    some = retained.at_most(_MOST_SCORED_TRAINING_SAMPLES, 0)
    score = score_network(network, machine, some, events, "Checking the old answers")
    if shares := [kept for task in network.tasks if (kept := task.kept_answers(score)) is not None]:
        result["answers_kept"] = shares[0]
        for warning in advice.about_retention(shares[0]):
            events.warn(warning)
