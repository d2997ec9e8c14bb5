"""The page for a result of `fit` or `evaluate`."""

from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from onert_cli.files import write_atomically
from onert_cli.metrics import (
    METRICS,
    describe_estimate,
    describe_sizes,
    describe_teacher,
    describe_test,
    figures,
    format_metric,
)
from onert_cli.options import PathLike
from onert_cli.report.classes import class_sections
from onert_cli.report.curves import curves
from onert_cli.report.markup import Content, bar, difference, note, table, tag
from onert_cli.report.mistakes import change_sections
from onert_cli.results import EvaluateResult, FitResult, Judged, LayerChange, Score
from onert_cli.wording import plural, sample_noun

_NOTHING_FETCHED = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_MOST_OPEN_LAYERS = 20


def write_fit_report(
    path: PathLike, result: FitResult, epoch_0: Mapping[str, Score], samples: Iterable[Element]
) -> None:
    """`epoch_0` has the scores that the curves begin with, by their names."""
    scores = {"before": result["before"], "after": result["after"]}
    caveat = " The model learned from these, so expect less on new data." * (result["scored_on"] == "training")
    sections = [
        *_verdict(result, result.get("error") or f"The trained model is {result['output']}.", "error" in result),
        _cards(scores),
        note(f"Scored on {plural(result['scored_samples'], result['scored_on'] + ' ' + sample_noun(result))}.{caveat}"),
    ]
    if test := result.get("test"):
        sections += _cards({"before": test["before"], "after": test["after"]}), note(describe_test(test))
    if "teacher" in result:
        sections.append(note(describe_teacher(result["teacher"])))
    if quantized := result.get("quantization"):
        sections.append(note(f"{describe_sizes(quantized)} Converted, and before training:"))
        sections.append(_cards({"converted": quantized["converted"]}))
    if "search" in result:
        sections.append(note(describe_estimate(result["search"])))
    if "answers_kept" in result:
        sections.append(note(f"The model kept its answer on {result['answers_kept']:.1%} of the retained inputs."))
    if result["history"]:
        sections += tag("h2", "Curves"), tag("div", *curves(result, epoch_0), class_="side-by-side")
    sections += *_details(scores), *samples, *_layers(result["changes"])
    sections += _settings(result, {"trainable_parameters": result["trainable_parameters"]})
    _write(path, f"Training of {Path(result['model']).name}", sections)


def write_evaluation_report(path: PathLike, result: EvaluateResult, samples: Iterable[Element]) -> None:
    baseline = result.get("baseline")
    scores: dict[str, Score] = {"baseline": baseline, "model": result} if baseline else {"": result}
    sections = [*_verdict(result), _cards(scores), note(f"Scored on {plural(result['samples'], sample_noun(result))}.")]
    sections += *_details(scores), *(change_sections(baseline) if baseline else ()), *samples, *_settings(result, {})
    _write(path, f"Evaluation of {Path(result['model']).name}", sections)


def _write(path: PathLike, title: str, sections: Iterable[Element]) -> None:
    style = Element("style")
    style.text = files("onert_cli.report").joinpath("style.css").read_text("utf-8")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_NOTHING_FETCHED),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        style,
    )
    page = tag("html", head, tag("body", tag("h1", title), *sections), lang="en")
    write_atomically(path, f"<!DOCTYPE html>\n{tostring(page, 'unicode', method='html')}\n".encode())


def _details(scores: Mapping[str, Score]) -> Iterator[Element]:
    outputs = next(iter(scores.values())).get("outputs", {})
    for name in outputs:
        own = {title: score["outputs"][name] for title, score in scores.items()}
        yield from (tag("h2", "Output ", tag("bdi", name)), _cards(own), *class_sections(own))
    if by_class := list(class_sections(scores)):
        yield from (tag("h2", "In detail"), *by_class)


def _settings(result: Judged, more: Mapping[str, object]) -> Iterator[Element]:
    yield tag("h2", "Settings")
    settings = {"model": result["model"], "samples": result["samples"], **more, **result["settings"]}.items()
    yield table((), ((key.replace("_", " "), str(value)) for key, value in settings if value is not None))


def _verdict(result: Judged, outcome: str = "", is_rejected: bool = False) -> Iterator[Element]:
    gates = result["gates"]
    failed = sum(not gate["passed"] for gate in gates)
    sentences = [f"{len(gates) - failed} of {plural(len(gates), 'requirement')} met."] * bool(gates)
    sentences += [outcome] * bool(outcome)
    if sentences:
        yield tag("p", " ".join(sentences), class_=f"box {'failed' if failed or is_rejected else 'passed'}")
    if gates:
        rows = (
            (
                gate["require"],
                "no value" if gate["value"] is None else f"{gate['value']:.4g}",
                tag("b", "passed", class_="good") if gate["passed"] else tag("b", "failed", class_="bad"),
            )
            for gate in gates
        )
        yield table(("Requirement", "Found", "Verdict"), rows)
    for warning in result["warnings"]:
        yield tag("p", tag("b", "Warning: "), warning, class_="box warning")


def _cards(scores: Mapping[str, Score]) -> Element:
    cards = []
    for metric, (title, is_share, _) in sorted(METRICS.items(), key=lambda item: not item[1].is_share):
        if values := [figures(score)[metric] for score in scores.values() if metric in score]:
            parts: list[Content] = [tag("span", title, class_="note"), tag("strong", format_metric(metric, values[-1]))]
            if len(values) > 1 and values[0] is not None and values[1] is not None:
                change = values[1] - values[0]
                text = f"{change * 100:+.1f} points" if is_share else f"{change:+.4g}"
                since = f" from {format_metric(metric, values[0])}"
                parts.append(
                    tag("span", difference(change, text, lower_is_better=METRICS[metric].is_better_lower), since)
                )
            cards.append(tag("div", *parts))
    return tag("div", *cards, class_="cards")


def _layers(changes: list[LayerChange]) -> Iterator[Element]:
    if not changes:
        return
    largest = max(change["relative_change"] or 0 for change in changes) or 1
    rows = (
        (
            change["name"],
            change["opcode"],
            f"{change['changed_values']:,}",
            "from 0" if (size := change["relative_change"]) is None else bar(size / largest, f"{size:.2%}"),
        )
        for change in changes
    )
    listing = table(("Layer", "Operator", "Values changed", "Change"), rows)
    yield tag("h2", "Layers")
    yield note("Change is the length of the difference in the stored weights, over the length of the old weights.")
    folded = len(changes) > _MOST_OPEN_LAYERS
    yield tag("details", tag("summary", f"{len(changes):,} layers changed"), listing) if folded else listing
