"""Loss and metrics by epoch, as inline SVG."""

import math
from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from onert_cli.metrics import METRICS, figures, format_metric, is_share
from onert_cli.report.markup import tag
from onert_cli.results import FitResult, Score

_WIDTH, _HEIGHT = 480, 250
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 466, 12, 210
_MOST_DOTS = 60

# Values by epoch.
Curve = dict[int, float]


def curves(result: FitResult, epoch_0: Mapping[str, Score]) -> Iterator[Element]:
    kept = result.get("best_epoch") if result["settings"]["keep"] == "best" else None
    for metric in METRICS:
        series = {
            name: _start(epoch_0[name], metric)
            | {each["epoch"]: figures(each)[key] or 0.0 for each in result["history"]}
            for name, key in (("training", metric), ("validation", f"val_{metric}"))
            if key in result["history"][0]
        }
        if series:
            legend = (tag("span", name, class_=f"key {name}") for name in series)
            caption = tag("figcaption", METRICS[metric].title, *legend)
            yield tag("figure", caption, _chart(metric, series, len(result["history"]), kept))


def _start(score: Score, metric: str) -> Curve:
    value = figures(score).get(metric)
    return {} if value is None else {0: value}


def _ticks(low: float, high: float, least_step: float = 0.0) -> Sequence[float]:
    """Round values, from the last at or below `low` to the first at or above `high`."""
    rough = max((high - low) / 5 or abs(high) / 10 or 0.1, least_step)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = unit * next(factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    first, last = math.floor(low / step), math.ceil(high / step)
    if first == last:
        # A flat curve still needs two levels, and no figure is below 0.
        first, last = (first - 1, last) if first > 0 else (first, last + 1)
    return [count * step for count in range(first, last + 1)]


def _chart(metric: str, series: Mapping[str, Curve], epochs: int, kept: int | None) -> Element:
    values = [value for curve in series.values() for value in curve.values()]
    levels = _ticks(min(values), max(values))

    def x(epoch: float) -> float:
        return round(float(np.interp(epoch, (0, epochs), (_LEFT, _RIGHT))), 1)

    def y(value: float) -> float:
        return round(float(np.interp(value, (levels[0], levels[-1]), (_BOTTOM, _TOP))), 1)

    parts = [tag("text", "epoch", x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 4, text_anchor="middle")]
    for level in levels:
        label = f"{level * 100:g}%" if is_share(metric) else f"{level:g}"
        parts.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=y(level), y2=y(level), class_="grid"))
        parts.append(tag("text", label, x=_LEFT - 6, y=y(level) + 4, text_anchor="end"))
    for tick in _ticks(0, epochs, least_step=1):
        if tick <= epochs:
            parts.append(tag("text", f"{tick:g}", x=x(tick), y=_BOTTOM + 18, text_anchor="middle"))
    if kept is not None:
        parts.append(tag("line", x1=x(kept), x2=x(kept), y1=_TOP, y2=_BOTTOM, class_="kept"))
        parts.append(tag("text", "best", x=x(kept), y=_TOP - 3, text_anchor="middle"))
    for name, curve in series.items():
        line = tag("polyline", points=" ".join(f"{x(epoch)},{y(value)}" for epoch, value in curve.items()))
        dots = (
            tag("circle", tag("title", f"Epoch {epoch}: {format_metric(metric, value)}"), cx=x(epoch), cy=y(value), r=3)
            for epoch, value in curve.items()
            if epochs <= _MOST_DOTS
        )
        parts.append(tag("g", line, *dots, class_=name))
    return tag("svg", *parts, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=f"{metric} by epoch")
