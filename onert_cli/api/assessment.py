"""Scores the model that `fit` is about to write, as read back from its bytes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

from onert_cli.api.boxes import worst_pictures
from onert_cli.api.fit_setup import MOST_SCORED_TRAINING_SAMPLES, Setup
from onert_cli.data.dataset import Dataset
from onert_cli.events import Events
from onert_cli.formats import ModelFile
from onert_cli.network import advice
from onert_cli.network.answers import AnswerRecord
from onert_cli.network.gates import apply_gates
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network
from onert_cli.network.scoring import score_network
from onert_cli.network.side_effects import measure_side_effects
from onert_cli.report import mistake_sections
from onert_cli.results import FitPlan, FitResult, Score, ScoresOnTest
from onert_cli.rewrite.changes import layer_changes
from onert_cli.training.run import Trained


@dataclass(frozen=True)
class Assessment:
    result: FitResult
    # Only for a report: where its curves begin, by their names, and the samples that it shows.
    epoch_0: Mapping[str, Score] = field(default_factory=dict)
    sections: Sequence[Element] = ()


class Assessor:
    def __init__(self, setup: Setup, written: ModelFile, machine: Machine, events: Events) -> None:
        self._setup, self._job, self._written = setup, setup.job, written
        self._machine, self._events = machine, events
        self._network = Network.build(written, setup.job.problem)

    def assess(self, plan: FitPlan, starts: Sequence[Score], trained: Trained) -> Assessment:
        setup, job = self._setup, self._job
        tasks, scored = job.problem.tasks, setup.scored
        record = None if setup.options.report is None else AnswerRecord(tasks, job.test or scored)
        after = self._score(self._network, scored, "Scoring the trained model", None if job.test else record)
        test = self._score_test_part(job.test, record) if job.test else None
        final = test["after"] if test else after
        result = FitResult(
            **plan,
            before=starts[0],
            after=after,
            changes=layer_changes(job.network.graph, job.layers, trained.changed),
            gates=apply_gates(setup.request.gates, final, tasks, job.data.training),
            warnings=self._events.warnings,
        )
        if test:
            result["test"] = test
        self._add_what_applies(result, trained)
        self._check_what_had_no_labels(result)
        self._check_old_answers(result)
        tasks[0].weigh_evidence(final, self._events)
        if record is None:
            return Assessment(result)
        pictures = worst_pictures({"before": job.baseline, "after": self._network}, self._machine, scored, self._events)
        which = "test " if test else f"{result['scored_on']} "
        return Assessment(result, self._score_epoch_0(starts[-1]), pictures or mistake_sections(record, which))

    def _score(self, network: Network, dataset: Dataset, activity: str, record: AnswerRecord | None = None) -> Score:
        return score_network(network, self._machine, dataset, self._events, activity, record)

    def _score_test_part(self, test: Dataset, record: AnswerRecord | None) -> ScoresOnTest:
        return ScoresOnTest(
            data=test.feeds[0].source.name,
            samples=test.sample_count,
            before=self._score(self._job.baseline, test, "Testing the input model"),
            after=self._score(self._network, test, "Testing the trained model", record),
        )

    def _score_epoch_0(self, start: Score) -> dict[str, Score]:
        if self._job.data.validation is None:
            return {"training": start}
        training = self._score(self._job.network, self._setup.some_of_training, "Scoring the start")
        return {"training": training, "validation": start}

    def _add_what_applies(self, result: FitResult, trained: Trained) -> None:
        setup, job, options = self._setup, self._job, self._setup.options
        if setup.is_scored_by_teacher:
            result["teacher"] = str(options.teacher or setup.request.model)
        if setup.conversion is not None:
            setup.conversion.add_to(result, job, setup.scored, self._written, self._machine, self._events)
        if options.validates:
            result["best_epoch"] = trained.best_epoch
        if job.new_ranges:
            result["new_ranges"] = list(job.new_ranges)
        if options.profile:
            result["profile"] = list(trained.profile)

    def _check_what_had_no_labels(self, result: FitResult) -> None:
        if not (result["changes"] and self._network.takes_probes):
            return
        job = self._job
        moved = measure_side_effects(
            job.file, self._written, job.problem, self._machine, job.data.training, self._events
        )
        if moved:
            result["unlabelled_outputs"] = moved

    def _check_old_answers(self, result: FitResult) -> None:
        retained = self._job.data.retained
        if retained is None or self._setup.options.teacher is not None:
            return
        score = self._score(
            self._network, retained.at_most(MOST_SCORED_TRAINING_SAMPLES, 0), "Checking the old answers"
        )
        if shares := [kept for task in self._network.tasks if (kept := task.kept_answers(score)) is not None]:
            result["answers_kept"] = shares[0]
            for warning in advice.about_retention(shares[0]):
                self._events.warn(warning)
