"""`--require` conditions on a score."""

import operator
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from onert_cli.data.classes import find_class
from onert_cli.data.dataset import Dataset
from onert_cli.data.readers.arrays import class_name
from onert_cli.errors import UsageError
from onert_cli.metrics import CLASS_METRICS, METRICS, class_rows, figures, is_share
from onert_cli.network.scoring import score_of
from onert_cli.results import ClassRow, Comparison, GateVerdict, Score
from onert_cli.tasks.base import Task

_COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_FORM = re.compile(
    rf"\s*(\w+)\s*(?:\[(.+)\])?\s*(>=|<=|>|<)\s*(?:(baseline)\s*(?=[-+]|$)|(?=\S))(?:([-+]?\s*{_NUMBER})\s*(%?))?\s*",
    re.IGNORECASE,
)
# Counts of the samples that a baseline answers otherwise.
_CHANGES = ("better", "worse")


@dataclass(frozen=True)
class Gate:
    text: str
    metric: str
    # A class or an output. With none, recall and precision must hold for every class.
    subject: str | None
    comparison: str
    bound: float
    # Whether the bound counts from the baseline's own figure.
    is_relative: bool = False

    @classmethod
    def parse(cls, text: str, has_baseline: bool = False) -> "Gate":
        match = _FORM.fullmatch(text)
        if match is None or match[1].lower() not in (*METRICS, *CLASS_METRICS, *_CHANGES):
            raise UsageError(
                f"--require '{text}' is not like 'accuracy>=0.9', 'f1>=0.8', 'mae<=2' or 'recall[cat]>=80%'. "
                "Quote it, so that the shell leaves < and > alone."
            )
        metric, is_relative = match[1].lower(), bool(match[4])
        bound = float("".join((match[5] or "0").split())) / (100 if match[6] else 1)
        if (is_relative or metric in _CHANGES) and not has_baseline:
            raise UsageError(f"--require '{text}' is for evaluate with --baseline MODEL.")
        if metric in _CHANGES and (is_relative or match[2] or match[6]):
            raise UsageError(f"--require '{text}': {metric} counts samples, as in 'worse<=3'.")
        if metric not in _CHANGES and is_share(metric) and not -is_relative <= bound <= 1:
            raise UsageError(f"--require '{text}': {metric} runs from 0 to 1. Write 0.9 or 90%.")
        if is_relative and match[6] and not is_share(metric):
            raise UsageError(f"--require '{text}': give the margin in the units of {metric}, without %.")
        return cls(text.strip(), metric, match[2], match[3], bound, is_relative)

    def measure(self, score: Score, rows: Sequence[ClassRow], trained: Collection[str]) -> float | None:
        """None when a class has no sample, or no prediction, to measure it on. `rows` has every class."""
        outputs = score.get("outputs", {})
        whole = score if self.subject is None else outputs.get(self.subject)
        if whole is not None and self.metric in whole:
            return figures(whole)[self.metric]
        metric = {"accuracy": "recall", "map": "ap", "miou": "iou"}.get(self.metric, self.metric)
        every = rows
        if self.subject is None:
            rows = [row for row in rows if row["samples"] or row["name"] in trained]
        else:
            named = find_class(class_name(self.subject), [row["name"] for row in rows])
            rows = [rows[place] for place in named] or [row for row in rows if str(row["index"]) == self.subject]
        if not rows or not any(metric in row for row in every):
            about = f" for '{self.subject}'" if self.subject else ""
            need = " It needs a negative recording of 30 seconds or more." * self.metric.endswith("per_hour")
            raise UsageError(
                f"--require '{self.text}': this model and these labels give no {self.metric}{about}.{need}"
            )
        values = [value for row in rows if (value := figures(row).get(metric)) is not None and row["samples"]]
        worst = min if self.comparison.startswith(">") else max
        return worst(values) if len(values) == len(rows) else None


def apply_gates(
    gates: Sequence[Gate],
    score: Score,
    tasks: Sequence[Task],
    training: Dataset | None = None,
    baseline: Comparison | None = None,
) -> list[GateVerdict]:
    """A condition on every class covers those of the `training` data too, whether or not they were scored."""
    if not gates:
        return []
    rows, trained = [], set()
    for place, task in enumerate(tasks):
        scored = class_rows(score_of(task, score))
        rows += [scored.get(index) or _unscored(task, index) for index in range(task.class_count)]
        if training is not None and task.class_count:
            counts = training.labels[place].class_counts(training.members)
            trained |= {task.class_name(index) for index, count in enumerate(counts) if count}
    return [
        _against(gate, score, rows, baseline)
        if baseline is not None and (gate.is_relative or gate.metric in _CHANGES)
        else _verdict(gate, gate.measure(score, rows, trained), gate.bound)
        for gate in gates
    ]


def _verdict(gate: Gate, value: float | None, bound: float | None) -> GateVerdict:
    """A figure that the baseline does not have cannot have got worse."""
    passed = bound is None or (value is not None and _COMPARISONS[gate.comparison](round(value, 12), bound))
    verdict = GateVerdict(require=gate.text, value=value, passed=passed)
    if gate.is_relative:
        verdict["bound"], verdict["subject"] = bound, gate.subject
    return verdict


def _against(gate: Gate, score: Score, rows: Sequence[ClassRow], baseline: Comparison) -> GateVerdict:
    if gate.metric in _CHANGES:
        return _verdict(gate, baseline["better"] if gate.metric == "better" else baseline["worse"], gate.bound)
    old_rows = [row for each in baseline.get("outputs", {"": baseline}).values() for row in class_rows(each).values()]
    # A condition on every class holds each to its own figure, not to the weakest's.
    is_on_each = gate.subject is None and gate.metric not in score
    subjects = [row["name"] for row in rows if row["samples"]] if is_on_each else []
    verdicts = []
    for own in [replace(gate, subject=subject) for subject in subjects] or [gate]:
        value, old = own.measure(score, rows, ()), own.measure(baseline, old_rows, ())
        verdicts.append(_verdict(own, value, None if old is None else round(old + gate.bound, 12)))
    return min(verdicts, key=lambda verdict: verdict["passed"])


def _unscored(task: Task, index: int) -> ClassRow:
    return {"index": index, "name": task.class_name(index), "samples": 0, "recall": None, "precision": None, "f1": None}


def explain_failures(verdicts: Sequence[GateVerdict]) -> str | None:
    def shown(value: float | None) -> str:
        return "no value" if value is None else format(value, ".6g")

    failures = [
        f"'{verdict['require']}' (found {shown(verdict['value'])}"
        + (f", against {shown(verdict['bound'])}" if "bound" in verdict else "")
        + (f", for '{verdict['subject']}')" if verdict.get("subject") else ")")
        for verdict in verdicts
        if not verdict["passed"]
    ]
    return f"The model fails --require {' and '.join(failures)}." if failures else None
