"""The results of fit, evaluate and predict, as lines for people."""

from collections.abc import Iterator, Mapping, Sequence

from onert_cli.api.answers import as_columns
from onert_cli.cli.text import table
from onert_cli.metrics import (
    CLASS_METRICS,
    LEAST_SHOWN_SCORE,
    class_metrics,
    class_rows,
    describe_estimate,
    describe_sizes,
    describe_teacher,
    describe_test,
    figures,
    format_metric,
    notable_classes,
    stages,
)
from onert_cli.results import (
    BoxesResult,
    Comparison,
    EvaluateResult,
    FitResult,
    Generation,
    Judged,
    LayerTiming,
    PredictResult,
    Score,
)
from onert_cli.wording import plural, printable, sample_noun, sample_title

_MOST_ROWS, _MOST_COLUMNS = 20, 9


def show_fit(result: FitResult) -> Iterator[str]:
    if "profile" in result:
        yield from _profile(result["profile"])
    changes = sorted(result["changes"], key=lambda change: -(change["relative_change"] or 0))[:_MOST_ROWS]
    if changes:
        rows = [
            (
                _percent(change["relative_change"]),
                f"{change['changed_values']:,}",
                change["opcode"],
                change["name"],
            )
            for change in result["changes"]
            if change in changes
        ]
        yield from table(("Change", "Values", "Operator", "Layer"), ">><*", rows)
        yield from _left_out(len(result["changes"]), "layers that changed most")
    yield from _scores(stages(result))
    kept = (
        f", keeping epoch {result['best_epoch']}" if result["settings"]["keep"] == "best" and result["output"] else ""
    )
    yield f"\nScored on {plural(result['scored_samples'], result['scored_on'] + ' ' + sample_noun(result))}{kept}."
    if "teacher" in result:
        yield printable(describe_teacher(result["teacher"]))
    if "quantization" in result:
        yield describe_sizes(result["quantization"])
    if "search" in result:
        yield describe_estimate(result["search"])
    if "test" in result:
        yield printable(describe_test(result["test"]))
    if "answers_kept" in result:
        yield f"Kept its answer on {result['answers_kept']:.1%} of the --retain inputs."
    yield from _gates(result)
    if result["output"] is not None:
        beside = [result["manifest"]] if "manifest" in result else result.get("label_files", [])
        yield f"Wrote {printable(' and '.join([result['output'], *beside]))}"


def show_evaluation(result: EvaluateResult) -> Iterator[str]:
    samples = plural(result["samples"], sample_noun(result))
    yield f"{printable(result['model'])} on {samples}, with {result['settings']['loss']}"
    baseline = result.get("baseline")
    yield from _scores({"baseline": baseline, "model": result} if baseline else {"": result})
    if baseline:
        yield from _changed_samples(baseline)
    yield from _gates(result)


def _changed_samples(baseline: Comparison) -> Iterator[str]:
    changed = baseline["changed"]
    has_text = bool(changed) and "text" in changed[0]
    rows = [
        (
            sample_title(each),
            each["label"] or "",
            each["before"] or f"error {each['error_before']:.4g}",
            each["after"] or f"error {each['error_after']:.4g}",
            each.get("text", ""),
        )
        for each in changed[:_MOST_ROWS]
    ]
    if rows:
        yield from table(("Sample", "Label", "Baseline", "Model", "Text" * has_text), "<~~~.", rows)
    if len(changed) > len(rows):
        yield f"(worst first; --json lists {len(changed):,})"
    counts = f"{plural(baseline['better'], 'sample')} better and {baseline['worse']:,} worse"
    yield "\n" + printable(f"The model answers {counts} than {baseline['model']}.")


def show_answers(result: PredictResult) -> Iterator[str]:
    if result["output"] is not None:
        yield printable(f"Wrote {result['output']}: {plural(len(result['answers']), 'answer')}")
        return
    rows = [as_columns(answer) for answer in result["answers"]]
    keys = list(rows[0])[:_MOST_COLUMNS]
    kinds = "".join("." if key == "text" else "<" if isinstance(rows[0][key], str) else ">" for key in keys)
    cells = ([_answer_cell(key, row[key]) for key in keys] for row in rows)
    yield from list(table([key[0].upper() + key[1:] for key in keys], kinds, cells))[1:]
    if len(keys) < len(rows[0]):
        yield f"(the first {len(keys)} columns, of {len(rows[0]):,}; -o NAME.csv has all)"


def _answer_cell(key: str, value: object) -> object:
    if not isinstance(value, float):
        return "-" if value is None else value
    return f"{value:.1%}" if key.endswith("confidence") else f"{value:.5g}"


def show_prediction(result: PredictResult) -> Iterator[str]:
    if "drawn" in result:
        yield printable(f"Drew {plural(result['samples'], 'mask')} in {result['drawn']}")
        return
    shapes = ", ".join(f"{name} {shape}" for name, shape in result["shapes"].items())
    yield printable(f"Wrote {result['output']}: {shapes}")


def show_generation(result: Generation) -> Iterator[str]:
    yield from (printable(line.expandtabs(4)) for line in result["answer"].split("\n"))
    if not result["finished"]:
        yield f"(stopped after {plural(len(result['tokens']), 'token')})"


def show_boxes(result: BoxesResult) -> Iterator[str]:
    likely = [each for each in result["detections"] if each["score"] >= LEAST_SHOWN_SCORE]
    if result["output"] is None and result["drawn"] is None and likely:
        rows = [
            (each["file_name"], each["category_name"], f"{each['score']:.1%}", *(f"{x:.0f}" for x in each["bbox"]))
            for each in likely
        ]
        yield from table(("Picture", "Class", "Score", "Left", "Top", "Width", "Height"), "<<>>>>>", rows)
    pictures = plural(result["samples"], "picture")
    yield f"Found {plural(len(likely), 'object')} in {pictures}, with a score of {LEAST_SHOWN_SCORE:.0%} or more."
    if result["output"] is not None:
        yield printable(f"Wrote {result['output']}: {plural(len(result['detections']), 'box')}, of any score")
    if result["drawn"] is not None:
        yield printable(f"Drew them in {result['drawn']}")


def _percent(share: float | None) -> str:
    return "from 0" if share is None else f"{share:.2%}"


def _left_out(count: int, which: str) -> Iterator[str]:
    if count > _MOST_ROWS:
        yield f"(the {_MOST_ROWS} {which}, of {count:,}; --json has all)"


def _scores(scores: Mapping[str, Score]) -> Iterator[str]:
    """A column for each of `scores`."""
    first = next(iter(scores.values()))
    parts = {f"{name}: ": [score["outputs"][name] for score in scores.values()] for name in first.get("outputs", {})}
    parts[""] = list(scores.values())
    for prefix, own in parts.items():
        yield from _classes(prefix, list(scores), own)
    rows = [
        (prefix + metric, *(format_metric(metric, figures(score)[metric]) for score in own))
        for prefix, own in parts.items()
        for metric in figures(own[0])
    ]
    lines = list(table(("", *scores), "<" + ">" * len(scores), rows))
    yield from lines if any(scores) else [lines[0], *lines[2:]]


def _classes(prefix: str, titles: Sequence[str], scores: Sequence[Score]) -> Iterator[str]:
    tables, present = [class_rows(score) for score in scores], notable_classes(scores)
    if not present:
        return
    ends = dict.fromkeys([0, len(titles) - 1])
    columns = [(metric, place) for metric in class_metrics(scores[0]) for place in ends]
    header = (
        f"{prefix}Class",
        "Objects" if "map" in scores[0] else "Samples",
        *(f"{CLASS_METRICS[metric].title} {titles[place]}".strip() for metric, place in columns),
    )
    rows = [
        (
            tables[-1][index]["name"],
            f"{tables[-1][index]['samples']:,}",
            *(format_metric(metric, figures(tables[place][index])[metric]) for metric, place in columns),
        )
        for index in sorted(present[:_MOST_ROWS])
    ]
    yield from table(header, "<>" + ">" * len(columns), rows)
    yield from _left_out(len(present), "classes that changed most" if len(tables) > 1 else "weakest classes")
    if "map" in scores[0]:
        yield f"(recall and precision count detections from a score of {LEAST_SHOWN_SCORE})"


def _gates(result: Judged) -> Iterator[str]:
    for gate in result["gates"]:
        yield printable(f"{'Passed' if gate['passed'] else 'Failed'}: {gate['require']}")


def _profile(rows: Sequence[LayerTiming]) -> Iterator[str]:
    numbers = [(row["forward_ms"], row["forward_gflops"], row["backward_ms"], row["backward_gflops"]) for row in rows]
    cells = [
        (*(f"{each:.2f}" for each in own), row["opcode"], row["name"]) for own, row in zip(numbers, rows, strict=True)
    ]
    forward, backward = (f"{sum(own[column] for own in numbers):.2f}" for column in (0, 2))
    header = ("Forward ms", "GFLOP/s", "Backward ms", "GFLOP/s", "Operator", "Layer")
    yield from table(header, ">>>><*", [*cells, (forward, "", backward, "", "all", "")])
    yield "(per step, summed over threads; GFLOP/s are one thread's)"
