"""The figures that a score can hold. Gates, the terminal and the report all go by this one table."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from onert_cli.results import ClassRow, Epoch, FitResult, Quantized, Score, ScoresOnTest, Search


class Metric(NamedTuple):
    title: str
    # From 0 to 1, and shown as a percentage. The others are errors, or counts of them.
    is_share: bool
    is_share_of_errors: bool = False

    @property
    def is_better_lower(self) -> bool:
        return self.is_share_of_errors or not self.is_share


METRICS = {
    "loss": Metric("Loss", False),
    "accuracy": Metric("Accuracy", True),
    "f1": Metric("F1", True),
    "found": Metric("Found", True),
    "false_triggers": Metric("False triggers", True, is_share_of_errors=True),
    "false_triggers_per_hour": Metric("False triggers per hour", False),
    "map": Metric("mAP", True),
    "map50": Metric("mAP at IoU 0.5", True),
    "miou": Metric("Mean IoU", True),
    "perplexity": Metric("Perplexity", False),
    "mae": Metric("Mean absolute error", False),
}
CLASS_METRICS = {
    "recall": Metric("Recall", True),
    "precision": Metric("Precision", True),
    "ap": Metric("AP", True),
    "iou": Metric("IoU", True),
}
# From this score, a detection is listed, drawn, and counted in recall and precision.
LEAST_SHOWN_SCORE = 0.3


def figures(record: Score | ClassRow | Epoch) -> dict[str, float | None]:
    """Those that it has, in the order of the tables above."""
    given: Mapping[str, object] = record
    names = [prefix + name for prefix in ("", "val_") for name in METRICS | CLASS_METRICS]
    values = ((name, given[name]) for name in names if name in given)
    return {name: value if isinstance(value, int | float) else None for name, value in values}


def is_share(name: str) -> bool:
    return (METRICS | CLASS_METRICS)[name.removeprefix("val_")].is_share


def format_metric(name: str, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.1%}" if is_share(name) else f"{value:#.4g}".removesuffix(".")


def stages(result: FitResult) -> dict[str, Score]:
    """A fit's scores, by their titles. With new classes, the float model has none."""
    if "quantization" not in result:
        return {"before": result["before"], "after": result["after"]}
    converted = result["quantization"]["converted"]
    in_float = {} if result["before"] is converted else {"float": result["before"]}
    return in_float | {"converted": converted, "trained": result["after"]}


def describe_sizes(quantized: Quantized) -> str:
    return f"As {quantized['scheme']} it has {quantized['bytes_after']:,} bytes, from {quantized['bytes_before']:,}."


def describe_teacher(teacher: str) -> str:
    return f"The scores are against the answers of {teacher}, not against labels."


def describe_estimate(search: Search) -> str:
    change = describe_change(search["before"], search["after"])
    return f"On {search['held_out_samples']:,} samples held out of the trials, {change}."


def describe_test(test: ScoresOnTest) -> str:
    return (
        f"On the {test['samples']:,} test samples of {test['data']}, {describe_change(test['before'], test['after'])}."
    )


def describe_change(before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    first = next(name for name in ("miou", "accuracy", "map", "perplexity", "mae", "loss") if name in after)
    return " and ".join(
        f"{name} went from {format_metric(name, before[name])} to {format_metric(name, after[name])}"
        for name in (("found", "false_triggers") if "found" in after else (first,))
    )


def class_rows(score: Score) -> dict[int, ClassRow]:
    return {row["index"]: row for row in score.get("per_class") or score.get("per_label", [])}


def class_metrics(score: Score) -> list[str]:
    """Those that its classes have."""
    return [name for name in CLASS_METRICS if any(name in row for row in class_rows(score).values())]


def notable_classes(scores: Sequence[Score]) -> list[int]:
    """Labels, and classes that have samples: by samples won or lost or, for a single score, weakest first."""
    first, last = class_rows(scores[0]), class_rows(scores[-1])

    def rank(index: int) -> tuple[float, int]:
        before, after = (rows[index]["recall"] or 0.0 for rows in (first, last))
        samples = last[index]["samples"]
        return -abs(after - before) * samples if len(scores) > 1 else after, -samples

    shown = (index for index, row in last.items() if row["samples"] or "per_label" in scores[0])
    return sorted((index for index in shown if index in first), key=rank)
