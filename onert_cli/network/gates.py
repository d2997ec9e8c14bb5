"""`--require` conditions on a score."""

import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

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
# What a figure of the whole is called for one class.
_FOR_A_CLASS = {"accuracy": "recall", "map": "ap", "miou": "iou"}


class _Class(NamedTuple):
    row: ClassRow
    # Whether it has samples, scored or in training.
    occurs: bool
    # The baseline's row for it, if there is one.
    old: ClassRow | None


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

    def of_whole(self, score: Score) -> dict[str, float | None]:
        """The figures of the model, or of the output that it names."""
        whole = score if self.subject is None else score.get("outputs", {}).get(self.subject)
        return {} if whole is None else figures(whole)

    @property
    def class_metric(self) -> str:
        return self.metric if self.subject is None else _FOR_A_CLASS.get(self.metric, self.metric)

    def choose(self, classes: Sequence[_Class]) -> list[_Class]:
        """Those that it is about."""
        classes = [each for each in classes if self.class_metric in each.row]
        if self.subject is None:
            chosen = [each for each in classes if each.occurs]
        else:
            named = find_class(class_name(self.subject), [each.row["name"] for each in classes])
            numbered = [each for each in classes if str(each.row["index"]) == self.subject]
            chosen = [classes[place] for place in named] or numbered
        if not chosen:
            about = f" for '{self.subject}'" if self.subject else ""
            need = " It needs a negative recording of 30 seconds or more." * self.metric.endswith("per_hour")
            raise UsageError(
                f"--require '{self.text}': this model and these labels give no {self.class_metric}{about}.{need}"
            )
        return chosen

    def of_class(self, row: ClassRow | None) -> float | None:
        """None when the class has no sample, or no prediction, to measure it on."""
        return figures(row).get(self.class_metric) if row and row["samples"] else None

    def verdict(self, value: float | None, old: float | None = None, subject: str | None = None) -> GateVerdict:
        """`old` is the baseline's figure. One that it does not have cannot have got worse."""
        if not self.is_relative:
            return GateVerdict(require=self.text, value=value, passed=self._holds(value, self.bound))
        bound = None if old is None else round(old + self.bound, 12)
        passed = bound is None or self._holds(value, bound)
        return GateVerdict(require=self.text, value=value, passed=passed, bound=bound, subject=self.subject or subject)

    def _holds(self, value: float | None, bound: float) -> bool:
        return value is not None and _COMPARISONS[self.comparison](round(value, 12), bound)


def apply_gates(
    gates: Sequence[Gate],
    score: Score,
    tasks: Sequence[Task],
    training: Dataset | None = None,
    baseline: Comparison | None = None,
) -> list[GateVerdict]:
    """A condition on every class covers those of the `training` data too, whether or not they were scored."""
    classes = list(_list_classes(score, tasks, training, baseline)) if gates else []
    return [_apply(gate, score, classes, baseline) for gate in gates]


def _list_classes(
    score: Score, tasks: Sequence[Task], training: Dataset | None, baseline: Comparison | None
) -> Iterator[_Class]:
    for place, task in enumerate(tasks):
        if not task.class_count:
            continue
        counts = None if training is None else training.labels[place].class_counts(training.members)
        rows = class_rows(score_of(task, score))
        old_rows = {} if baseline is None else class_rows(score_of(task, baseline))
        old_by_name = {row["name"]: row for row in old_rows.values()}
        for index in range(task.class_count):
            row, old = rows.get(index) or task.class_row(index, 0, 0, 0), old_rows.get(index)
            # By index where the baseline has no such name, or several classes share one.
            if old is None or old["name"] != row["name"]:
                old = old_by_name.get(row["name"], old)
            yield _Class(row, bool(row["samples"] or (counts is not None and counts[index])), old)


def _apply(gate: Gate, score: Score, classes: Sequence[_Class], baseline: Comparison | None) -> GateVerdict:
    if baseline is not None and gate.metric in _CHANGES:
        return gate.verdict(baseline["better"] if gate.metric == "better" else baseline["worse"])
    if gate.metric in (whole := gate.of_whole(score)):
        return gate.verdict(whole[gate.metric], None if baseline is None else gate.of_whole(baseline).get(gate.metric))
    chosen = gate.choose(classes)
    if gate.is_relative:
        # Each class is held to its own figure, not to the weakest's.
        verdicts = (gate.verdict(gate.of_class(row), gate.of_class(old), row["name"]) for row, _, old in chosen)
        return min(verdicts, key=lambda verdict: verdict["passed"])
    values = [value for each in chosen if (value := gate.of_class(each.row)) is not None]
    worst = min if gate.comparison.startswith(">") else max
    return gate.verdict(worst(values) if len(values) == len(chosen) else None)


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
