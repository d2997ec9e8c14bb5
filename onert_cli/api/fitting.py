"""`fit`: check everything, train, score the result as a file, and only then write it."""

from collections.abc import Sequence
from typing import Any

from onert_cli.api.assessment import Assessor
from onert_cli.api.common import describe_scoring
from onert_cli.api.destinations import explain_leftovers, plan_files_beside, save_result
from onert_cli.api.fit_setup import Setup, read_request, set_up
from onert_cli.errors import RejectedError
from onert_cli.events import Events
from onert_cli.formats import ModelFile, write_model
from onert_cli.formats.label_files import LabelFile
from onert_cli.formats.manifest import Manifest
from onert_cli.network.gates import apply_gates, explain_failures
from onert_cli.network.machine import Machine, open_machine
from onert_cli.onert.settings import circle_plus_metadata, stored_for_new_head
from onert_cli.options import FitOptions, PathLike
from onert_cli.report import write_fit_report
from onert_cli.results import FitPlan, FitResult, Score
from onert_cli.rewrite.class_names import renamed_attachments
from onert_cli.training.cluster import Cluster, join_cluster
from onert_cli.training.run import Run, Settled, Trained
from onert_cli.training.verdict import judge, score_start


def run_fit(
    model: PathLike, data: Any, labels: Any, output: PathLike | None, options: FitOptions, events: Events
) -> FitPlan:
    """Returns a FitResult, except on MPI ranks other than the first."""
    cluster = join_cluster()
    request = read_request(model, data, labels, output, options, cluster, events)
    with open_machine(request.division.options, events, cluster.neighbours) as machine:
        setup = set_up(request, machine, events)
        job, plan = setup.job, _describe_job(setup, machine)
        if cluster.rank:
            _train(setup, plan, None, machine, cluster, events)
            return plan
        beside = plan_files_beside(job, request.output, request.division, events)
        starts = score_start(job, machine, setup.scored, events)
        # A gate that names no metric of this model must fail now, not after training.
        apply_gates(request.gates, starts[0], job.problem.tasks)
        is_start_scored = cluster.size == 1 and (job.adds_classes or job.baseline is job.network)
        trained = _train(setup, plan, starts[-1] if is_start_scored else None, machine, cluster, events)
        written = _encode(setup, trained)
        assessment = Assessor(setup, written, machine, events).assess(plan, starts, trained)
    result, samples = assessment.result, len(setup.scored.answered())
    rejection = judge(job, trained, starts, result["after"], samples, setup.options, events)
    if rejection := rejection or explain_failures(result["gates"]):
        result["output"], result["error"] = None, f"{rejection} No model was written."
    else:
        _name_files_beside(result, beside)
        for warning in explain_leftovers(job, written, request.output, beside):
            events.warn(warning)
    if options.report is not None:
        write_fit_report(options.report, result, assessment.epoch_0, assessment.sections)
    if rejection:
        raise RejectedError(result["error"], result)
    save_result(job, written, request.output, beside, events)
    return result


def _describe_job(setup: Setup, machine: Machine) -> FitPlan:
    job = setup.job
    # After **, mypy asks for every optional key.
    return FitPlan(
        **describe_scoring(setup.request.model, job.problem, job.data.training, machine),  # type: ignore[typeddict-item]
        output=str(setup.request.output),
        trainable_parameters=job.count_parameters(job.weights),
        scored_on="validation" if job.data.validation else "training",
        scored_samples=setup.scored.sample_count,
        history=[],
    )


def _train(
    setup: Setup, plan: FitPlan, start: Score | None, machine: Machine, cluster: Cluster, events: Events
) -> Trained:
    """Adds to the `plan` what the run chooses, and its history."""

    def announce(settled: Settled) -> None:
        plan["settings"] |= vars(settled.settings) | {"threads": settled.threads, "ranks": cluster.size}
        plan["trainable_parameters"] = setup.job.count_parameters(settled.weights)
        if settled.search is not None:
            plan["search"] = settled.search
        events.settled(plan)

    run = Run(setup.job, machine, setup.settings, setup.options, events, cluster, setup.request.saved, start)
    trained = run.train(announce)
    plan["history"] += trained.history
    return trained


def _encode(setup: Setup, trained: Trained) -> ModelFile:
    job = setup.job
    metadata = (circle_plus_metadata if setup.options.circle_plus else stored_for_new_head)(job, trained)
    attachments = renamed_attachments(job.file, job.problem.tasks)
    return job.file.reread(write_model(job.file, job.followers.follow(trained.changed), metadata, attachments))


def _name_files_beside(result: FitResult, beside: Sequence[LabelFile | Manifest]) -> None:
    for file in beside:
        if isinstance(file, Manifest):
            result["manifest"] = str(file.path)
        else:
            result.setdefault("label_files", []).append(str(file.path))
