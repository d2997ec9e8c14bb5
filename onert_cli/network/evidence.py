"""Where the pixel scale or the order of the classes is a guess, the starting model is evidence."""

import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from onert_cli.backends.train.layers.linear import Affine
from onert_cli.compiler.endings import find_ending
from onert_cli.data.dataset import Dataset
from onert_cli.data.inputs import Feed
from onert_cli.formats import Normalization
from onert_cli.ir import Array
from onert_cli.metrics import figures, format_metric
from onert_cli.network import preprocessing
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network
from onert_cli.network.preprocessing import RAW, SIGNED, UNIT, Origin
from onert_cli.network.problem import Problem
from onert_cli.network.scoring import loss_of, merit, score, score_of
from onert_cli.results import Score
from onert_cli.tasks.base import Task
from onert_cli.wording import format_numbers

_SAMPLES, _SAMPLES_WITHOUT_LABELS, _FEWEST_TO_JUDGE = 96, 16, 20
# Another scale must add this much accuracy, or divide the loss of a task that has none by this factor.
_LEAST_GAIN, _LEAST_FACTOR = 0.15, 4
# Or, being right as often, divide by this factor a cross-entropy that is above this.
_SURE_FACTOR, _CONFIDENTLY_WRONG = 10, 2.0
# A first layer with batch normalization folded in gives values that spread by about 1, and logits by under 20.
_LOUD, _ABSURD = 20, 50
# How much the answers vary for pixels of 0 to 1, as a share of that for 0 to 255. Only a loud first layer
# makes the smaller share count.
_RESPONSIVE, _HARDLY_RESPONSIVE = 0.15, 0.02
_MOST_NAMED = 30


@dataclass(frozen=True)
class Doubt:
    text: str
    # Whether training on would give the application a ruined model.
    is_fatal: bool


def weigh_start(
    problem: Problem,
    network: Network,
    machine: Machine,
    dataset: Dataset,
    start: Score | None,
    original: Network | None = None,
    is_trained: bool = True,
) -> list[Doubt]:
    """`start` is the network's score, if it had these classes before. `original` is the model before a new head."""
    if not network.takes_probes:
        return [Doubt(text, is_fatal=False) for text in network.tasks[0].doubt_start(start)] if start else []
    if problem.steps is not None:
        guessed = [task for task in problem.tasks if task.classes.is_guess]
        return [doubt for task in guessed for doubt in _about_order(task, score_of(task, start))] if start else []
    everything = replace(dataset, members=np.arange(len(dataset.feeds[0].source)))
    if len(dataset) < min(_SAMPLES, len(everything)):
        # The few samples that --val-split holds out would hide what the rest show.
        dataset = everything.at_most(_SAMPLES, 0)
        start = start and score(network, network.executor(machine), dataset, machine.batch_size)
    doubts = [] if start is None else list(_weigh_guesses(problem, network, machine, dataset, start, is_trained))
    if doubts or not is_trained:
        return doubts
    scores = [] if start is None else [(task, score_of(task, start)) for task in problem.tasks]
    if original is not None:
        knows_the_data = any(task.beats_guessing(own) for task, own in scores)
        return [] if knows_the_data else list(weigh_pixel_scale(problem, original, machine, dataset))
    return [
        Doubt(
            f"The model scores {own['accuracy']:.1%} on this data, which is about chance. Either it has not learnt "
            "these classes, or the data is not prepared as its application prepares it.",
            False,
        )
        for task, own in scores
        if len(dataset) >= _FEWEST_TO_JUDGE and task.is_at_chance(own, len(dataset))
    ]


def _weigh_guesses(
    problem: Problem, network: Network, machine: Machine, dataset: Dataset, start: Score, is_trained: bool
) -> Iterator[Doubt]:
    sample, executor, task = dataset.at_most(_SAMPLES, 0), cache(lambda: network.executor(machine)), problem.tasks[0]
    own = score_of(task, start)
    has_room = (task.quality(own) or 0.0) < 1 - _LEAST_GAIN or loss_of(own) > _CONFIDENTLY_WRONG

    def score_as(place: int, normalization: Normalization | None) -> Score:
        return score_of(task, score(network, executor(), _normalized(sample, place, normalization), machine.batch_size))

    for place, (feed, chosen) in enumerate(zip(dataset.feeds, problem.preprocessing, strict=True)):
        candidates = _other_scales(feed) if has_room else []
        scores = [score_as(place, candidate) for candidate in candidates]
        if not scores:
            continue
        assumed = score_as(place, feed.normalization)
        for best in (max(scores, key=lambda each: merit([task], each)), min(scores, key=loss_of)):
            if not task.beats_guessing(best) or not (comparison := _far_better(task, best, assumed, len(sample))):
                continue
            # A larger scale sharpens the logits, so the loss cannot choose between those that are as often right.
            pairs = zip(candidates, scores, strict=True)
            as_good = [scale for scale, other in pairs if not task.is_clearly_better(best, other, len(sample))]
            doubt = _about_scale(feed, chosen.origin, as_good, comparison)
            yield _with_other_inputs(doubt, dataset)
            return
    for each in problem.tasks:
        if is_trained or each.has_names or each.classes.is_guess:
            yield from _about_order(each, score_of(each, start))


def _far_better(task: Task, best: Score, assumed: Score, samples: int) -> str | None:
    """The two in words, if the first is."""
    name = task.ranks_by or "loss"
    high, low = (figures(each)[name] or 0.0 for each in (best, assumed))
    is_far = high >= low + _LEAST_GAIN if task.ranks_by else high * _LEAST_FACTOR <= low
    if is_far and task.is_clearly_better(best, assumed, samples):
        return f"{name} is {format_metric(name, high)}, against {format_metric(name, low)}"
    # Pixels that are far too large keep most of a ReLU network's answers, but make it sure of the wrong ones.
    if task.ranks_by and high >= low and loss_of(assumed) > max(_CONFIDENTLY_WRONG, _SURE_FACTOR * loss_of(best)):
        return f"loss is {format_metric('loss', best['loss'])}, against {format_metric('loss', assumed['loss'])}"
    return None


def _about_scale(feed: Feed, origin: Origin, better: Sequence[Normalization], comparison: str) -> Doubt:
    found = (
        f"The starting model fits the data far better with {', or with '.join(map(_as_flags, better))}: its "
        f"{comparison} with the scale that '{feed.spec.port.name}' gets now."
    )
    if origin is Origin.FLAGS:
        return Doubt(f"{found} Check that the application scales its input as the flags say.", False)
    return Doubt(
        f"{found} Pass what the application does, or {_as_flags(feed.normalization or RAW)} to keep the scale.",
        # With these, the application's scale is known, whatever the model makes of it.
        origin not in (Origin.METADATA, Origin.RUNTIME),
    )


def _with_other_inputs(doubt: Doubt, dataset: Dataset) -> Doubt:
    if sum(feed.spec.operand.is_real for feed in dataset.feeds) < 2:
        return doubt
    return replace(doubt, text=f"{doubt.text} The flags would scale every input, so give this one as a scaled array.")


def _as_flags(scale: Normalization) -> str:
    return f"--input-mean {format_numbers(scale.mean)} --input-std {format_numbers(scale.std)}"


def _other_scales(feed: Feed) -> list[Normalization]:
    """What turns the data into each usual scale of pixels but the one that it gets."""
    spec, source = feed.spec, feed.source
    is_stored = spec.operand.quantization is not None and source.dtype == spec.operand.type and not source.is_image
    may_be_pixels = source.is_image or (preprocessing.takes_pictures(spec) and source.preparation is None)
    if not spec.operand.is_real or is_stored or not may_be_pixels:
        return []
    own = RAW if source.is_image else _scale_that_holds(preprocessing.sample_values(source))
    if own is None:
        return []
    (mean,), (std,) = own
    scales = [
        Normalization(tuple((each - mean) / std for each in scale.mean), tuple(each / std for each in scale.std))
        for scale in preprocessing.pixel_scales_for(spec)
    ]
    return [scale for scale in scales if scale != (feed.normalization or RAW)]


def _scale_that_holds(values: Array) -> Normalization | None:
    for scale in (UNIT, SIGNED, RAW):
        low, high = preprocessing.pixel_range(scale)
        if low <= values.min() <= values.max() <= high:
            return scale
    return None


def _normalized(dataset: Dataset, place: int, normalization: Normalization | None) -> Dataset:
    feeds = list(dataset.feeds)
    feeds[place] = Feed(feeds[place].spec, feeds[place].source, normalization)
    return replace(dataset, feeds=feeds)


def _about_order(task: Task, start: Score) -> Iterator[Doubt]:
    if "confusion" not in start:
        return
    samples = sum(count for _, _, count in start["confusion"])
    places = _best_places(start["confusion"], task.class_count)
    moved = sum(count for true, predicted, count in start["confusion"] if places[true] == predicted)
    kept = sum(count for true, predicted, count in start["confusion"] if true == predicted)
    if not _are_swapped(start["confusion"], places, moved - kept):
        return
    names = [task.class_name(places.index(place)) for place in range(task.class_count)]
    order, can_show = ",".join(names), len(names) <= _MOST_NAMED and not any("," in name for name in names)
    found = (
        f"The starting model is right on {kept / samples:.0%} of the samples, but on {moved / samples:.0%} with the "
        "classes in another order."
    )
    if task.classes.is_guess:
        fitting = f"; the one that fits best is --class-names {shlex.quote(order)}" if can_show else " FILE."
        yield Doubt(
            f"{found} No label file gives their order, so the names were sorted. Give the application's order with "
            f"--class-names{fitting}",
            True,
        )
    else:
        suspect = f"the order in {task.classes.origin}" if task.has_names else "how the labels are numbered"
        fitting = f" The order that fits best is {order}." * can_show
        yield Doubt(f"{found} Check {suspect}.{fitting}", False)


def _best_places(confusion: list[list[int]], count: int) -> list[int]:
    """An output for each true class, the commonest answers first. A class stays where nothing is against it."""
    places: dict[int, int] = {}
    for true, predicted, _ in sorted(confusion, key=lambda cell: (-cell[2], cell[0] != cell[1])):
        if true not in places and predicted not in places.values():
            places[true] = predicted
    free = set(range(count)) - set(places.values())
    places |= {index: index for index in free if index not in places}
    spare = iter(sorted(set(range(count)) - set(places.values())))
    return [places[index] if index in places else next(spare) for index in range(count)]


def _are_swapped(confusion: list[list[int]], places: list[int], gain: int) -> bool:
    """Whether the classes that would move are really known under other outputs.

    Some order always suits a model that has never seen these classes, but it leaves most of their samples wrong, or
    gives one answer to several classes.
    """
    moving = [cell for cell in confusion if places[cell[0]] != cell[0]]
    samples = sum(count for _, _, count in moving)
    right = sum(count for true, predicted, count in moving if places[true] == predicted)
    classes = {true for true, _, _ in moving}
    chance = max(sum(count for true, _, count in moving if true == each) for each in classes) / samples if moving else 1
    return len(classes) > 1 and right >= (0.5 + chance / 2.5) * samples and gain >= 2.5 * math.sqrt(samples)


def weigh_pixel_scale(problem: Problem, network: Network, machine: Machine, dataset: Dataset) -> Iterator[Doubt]:
    """Without labels that the model knows: a new head learns from any scale, and so hides a wrong one."""
    graph, sample = network.graph, dataset.at_most(_SAMPLES_WITHOUT_LABELS, 0)
    ending = find_ending(graph, graph.outputs[0])
    last = graph.outputs[0] if ending is None else ending.activation.inputs[0]
    layers = (operation for operation in graph.operations if isinstance(operation.layer, Affine))
    first = next((layer.outputs[0] for layer in layers if graph.operands[layer.outputs[0]].per_sample), None)
    if first is None or not graph.operands[last].is_real or not graph.operands[last].per_sample:
        return

    def respond(place: int, normalization: Normalization) -> list[Array]:
        batches = network.compute(machine, _normalized(sample, place, normalization), [first, last])
        return [np.concatenate(rows).astype(np.float64) for rows in zip(*batches, strict=True)]

    for place, (feed, chosen) in enumerate(zip(dataset.feeds, problem.preprocessing, strict=True)):
        if chosen.origin is not Origin.ASSUMED:
            continue
        (early, raw), (_, unit) = respond(place, RAW), respond(place, UNIT)
        with np.errstate(all="ignore"):
            # A model for 0 to 255 sees pixels of 0 to 1 as black, and gives them all much the same answer.
            response = unit.std(0).mean() / raw.std(0).mean() if len(raw) > 1 else 0
            is_loud, is_absurd = not early.std() < _LOUD, not raw.std(1).mean() < _ABSURD
        if np.allclose(raw, unit, 1e-2, 1e-3) or not (is_loud or response > _RESPONSIVE):
            continue
        is_wrong = is_absurd or response > _HARDLY_RESPONSIVE
        doubt = Doubt(
            f"The model states no pixel scale for '{feed.spec.port.name}', and by the values inside it, 0 to 255 "
            f"{'looks' if is_wrong else 'may be'} wrong. Say what the application sends: --input-mean 127.5 "
            "--input-std 127.5 for -1 to 1, --input-std 255 for 0 to 1, or --input-std 1 for 0 to 255.",
            bool(is_wrong and feed.source.is_image),
        )
        yield _with_other_inputs(doubt, dataset)
