"""The rows of the tables of jobs and of small data."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

from benchmarks.quality.fitting import Fitter, Result
from benchmarks.quality.jobs import Job
from benchmarks.quality.preparing import Prepared, prepare

JOB_HEADINGS = (
    "Job",
    "Score",
    "Start",
    "Mean",
    "Spread",
    "Printed",
    "Seconds",
    "Target",
    "Grid",
    "Gap",
    "Chosen",
    "Grid's",
)


def _scores(results: Sequence[Result]) -> list[float]:
    return [result.score for result in results if result.score is not None]


def _choice(result: Result) -> str:
    settings = result.fit.get("settings")
    return f"{settings['lr']:.2g} x {settings['epochs']}" if settings else "-"


@dataclass(frozen=True)
class Board:
    fitter: Fitter
    seeds: Sequence[int]
    # For the default runs only, so that the start and the grid stay a fixed yardstick.
    flags: Sequence[str]
    fold: int | None
    sizes: Sequence[int]
    run_yardsticks: bool
    reuse: bool

    def job_row(self, job: Job) -> list[str]:
        prepared, metric = prepare(job, self.fold), job.data.metric
        runs = [self.fitter.fit(prepared, self.flags, seed) for seed in self.seeds]
        scores, start, best = _scores(runs), self._start(prepared), self._best_of_grid(prepared)
        # A mean of the runs that survived would flatter the tool.
        complete = len(scores) == len(runs)
        gaps = [run.printed - run.score for run in runs if run.printed is not None and run.score is not None]
        target = "-" if job.target is None or self.fold is not None else f"{job.target:g}"
        if target != "-" and not (complete and metric.gain(round(mean(scores), 9), job.target) >= 0):
            target += " missed"
        return [
            job.name,
            metric.name,
            "-" if start is None else metric.text(start),
            metric.text(mean(scores)) if complete else f"{len(runs) - len(scores)} failed",
            metric.text(max(scores) - min(scores)) if complete and len(scores) > 1 else "-",
            metric.text(max(gaps, key=abs), "+") if gaps else "-",
            f"{max(run.seconds for run in runs):.1f}",
            target,
            metric.text(mean(_scores(best))) if best else "-",
            metric.text(metric.gain(mean(scores), mean(_scores(best))), "+") if best and complete else "-",
            ", ".join(dict.fromkeys(map(_choice, runs))),
            _choice(best[0]) if best else "-",
        ]

    def small_data_headings(self) -> list[str]:
        return ["Job", "Scored on", "Start", *(f"{size} samples" for size in self.sizes), "Worst"]

    def small_data_row(self, job: Job) -> list[str]:
        whole, metric = prepare(job, self.fold), job.data.metric
        start, changes = whole.score(whole.model), []

        def change(size: int, seed: int) -> str:
            result = self.fitter.fit(prepare(job, self.fold, size, seed), self.flags, seed)
            if result.score is None:
                return "failed"
            changes.append(metric.gain(result.score, start))
            return metric.text(changes[-1], "+")

        cells = [
            " ".join(change(size, seed) for seed in self.seeds) if size <= len(whole.training) else "-"
            for size in self.sizes
        ]
        worst = metric.text(min(changes), "+") if changes else "-"
        return [job.name, str(len(whole.scored)), metric.text(start), *cells, worst]

    def _yardstick(self, prepared: Prepared, flags: Sequence[str], seeds: Sequence[int]) -> list[Result]:
        """Those of the fits that are kept or may be run."""
        results = []
        for seed in seeds:
            if self.reuse and (kept := self.fitter.kept(prepared, flags, seed)):
                results.append(kept)
            elif self.run_yardsticks:
                results.append(self.fitter.fit(prepared, flags, seed))
        return results

    def _start(self, prepared: Prepared) -> float | None:
        """A model that knows other classes has no score until it has its new head."""
        if "--classes" not in prepared.arguments:
            return prepared.score(prepared.model)
        return next(iter(_scores(self._yardstick(prepared, ["--epochs", "0"], self.seeds[:1]))), None)

    def _best_of_grid(self, prepared: Prepared) -> list[Result]:
        """The first seed picks the cell. The others repeat it, since the best of many single runs is partly luck."""
        job = prepared.job
        tried = [result for cell in job.grid.cells() for result in self._yardstick(prepared, cell, self.seeds[:1])]
        scored = [result for result in tried if result.score is not None]
        if not scored:
            return []
        best = max(scored, key=lambda result: job.data.metric.gain(result.score, 0))
        return [best, *self._yardstick(prepared, best.flags, self.seeds[1:])]
