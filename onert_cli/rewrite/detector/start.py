"""Starts each new class as the blend of old ones that best tells its anchors from the rest.

A blend of logits is a blend of rows, whatever the head's kernel, so levels that share their weights go on doing so.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from onert_cli.errors import DataError, DivergedError
from onert_cli.ir import Array, Shape
from onert_cli.rewrite.detector.rows import Blend
from onert_cli.tasks.detection.detector import YOLOV5, Detector
from onert_cli.tasks.detection.terms import sigmoid

# From some tensors, for each picture: their values, and each row of the scores' owner. That is its new class,
# NO_OBJECT, or less for a row that does not count.
Observe = Callable[[Sequence[int]], Iterable[tuple[Sequence[Array], Array]]]
NO_OBJECT = -1
_MOST_PICTURES = 64
# From each picture: rows with an object, those without that score highest, and others at random.
_OWNED_ROWS, _LOUD_ROWS, _QUIET_ROWS = 96, 64, 128
_MOST_PARENTS = 32
# The pull on the factors of logits with a spread of 1, for each row that the class has. It grows until they fit.
_RIDGES = 0.02 * 4.0 ** np.arange(8)
# What they are pulled to. A row of zeros would have no size for a relative rate to go by.
_LEAST_BLEND = 0.1
_CERTAINTY, _UNSEEN_LOGIT = 0.97, -4.6
_NEWTON_STEPS, _LONGEST_STEP = 25, 2.0


@dataclass(frozen=True)
class Responses:
    """The old logits, a background's first, at some rows of the scores."""

    logits: Array
    # Each row's new class, or NO_OBJECT.
    owners: Array
    # How many rows it stands for.
    weights: Array


def gather_responses(detector: Detector, shapes: Mapping[int, Shape], observe: Observe, keeps_old: bool) -> Responses:
    random, parts = np.random.default_rng(0), []
    first = detector.logits[0].first
    for tensors, owners in islice(observe([each.tensor for each in detector.logits]), _MOST_PICTURES):
        levels = zip(detector.logits, tensors, strict=True)
        moved = [np.moveaxis(level.reshape(shapes[each.tensor]), each.axis, -1) for each, level in levels]
        values = np.concatenate([level.reshape(-1, first + detector.class_count) for level in moved])
        if not np.isfinite(values).all():
            raise DivergedError("The model gives NaN or infinity on this data.")
        loudness, counts = values[:, first:].max(1), np.ones(len(values))
        if detector.family == YOLOV5:
            # Its classes matter only where the objectness is high, and are taught only where there is an object.
            loudness = values[:, first - 1]
            counts = np.where(owners == NO_OBJECT, sigmoid(loudness) * keeps_old, 1)
        elif detector.has_background:
            loudness = loudness - values[:, first - 1] * (detector.activation == "SOFTMAX")
        empty = np.flatnonzero(owners == NO_OBJECT)
        empty = empty[np.argsort(-loudness[empty], kind="stable")]
        groups = [(np.flatnonzero(owners == each), _OWNED_ROWS) for each in np.unique(owners[owners >= 0])]
        for rows, most in [*groups, (empty[:_LOUD_ROWS], _LOUD_ROWS), (empty[_LOUD_ROWS:], _QUIET_ROWS)]:
            drawn = random.permutation(rows)[:most]
            weights = counts[drawn] * len(rows) / max(len(drawn), 1)
            parts.append((values[drawn, first - detector.has_background :], owners[drawn], weights))
    seen = Responses(*(np.concatenate(each) for each in zip(*parts, strict=True)))
    if not len(seen.owners):
        raise DataError(
            "Crowds or difficult boxes cover the whole of every picture, so no class has anything to learn."
        )
    return seen


def start_blend(
    detector: Detector, seen: Responses, sources: Sequence[int | None], keeps_old: bool, fits: Callable[[Array], bool]
) -> Blend:
    """`sources` has, for each new class, the old one that it is. `fits` says whether factors can be stored."""
    background = int(detector.has_background)
    same = np.eye(seen.logits.shape[1])
    # Under a softmax only differences count, so a class is its lead over the background.
    base = same[0] * (background and detector.activation == "SOFTMAX")
    leads = same[int(base.any()) :] - base
    features, handicap = seen.logits @ leads.T, np.zeros(len(seen.logits))
    if keeps_old and detector.activation == "SOFTMAX":
        handicap = seen.logits @ base - np.logaddexp.reduce(seen.logits, 1)
    matrix, offsets = list(same[:background]), [0.0] * background
    for new, source in enumerate(sources):
        factors, offset = same[background + (source or 0)], 0.0
        for ridge in _RIDGES if source is None else ():
            parents, offset = _regress(features, handicap, seen.owners == new, seen.weights, ridge)
            if fits(factors := base + parents @ leads):
                break
        matrix.append(factors)
        offsets.append(offset)
    blend = Blend(np.array(matrix), np.array(offsets))
    return _centred(blend) if base.any() and not keeps_old else blend


def _centred(blend: Blend) -> Blend:
    """The same probabilities from logits near zero, which a quantized tensor holds more finely."""
    matrix, offsets = (each - (each[0] + each[1:].mean(0)) / 2 for each in (blend.matrix, blend.offsets))
    return Blend(matrix, offsets)


def _regress(features: Array, handicap: Array, is_own: Array, weights: Array, ridge: float) -> tuple[Array, float]:
    """Logistic regression on the features that respond most to the class: a factor for each, and an offset."""
    mean = np.average(features, 0, weights) if weights.any() else features.mean(0)
    spread = np.maximum(features.std(0), 1e-3)
    factors, own = np.zeros(features.shape[1]), weights[is_own].sum()
    if not own:
        factors += _LEAST_BLEND / len(factors) / spread
        return factors, float(_UNSEEN_LOGIT - factors @ mean)
    response = (np.average(features[is_own], 0, weights[is_own]) - mean) / spread
    parents = np.argsort(-np.abs(response), kind="stable")[:_MOST_PARENTS]
    x = np.column_stack([(features[:, parents] - mean[parents]) / spread[parents], np.ones(len(features))])
    share = _CERTAINTY * own / weights.sum()
    prior = np.append(np.full(len(parents), _LEAST_BLEND / len(parents)), np.log(share / (1 - share)))
    solved, pull = prior.copy(), own * np.append(np.full(len(parents), ridge), 1e-4)
    for _ in range(_NEWTON_STEPS):
        chance = sigmoid(x @ solved + handicap)
        slope = x.T @ (weights * (chance - _CERTAINTY * is_own)) + pull * (solved - prior)
        step = np.linalg.solve((x.T * (weights * chance * (1 - chance))) @ x + np.diag(pull), slope)
        # With rare classes a whole step overshoots by far.
        reach = float(np.abs(x @ step).max())
        solved -= step / max(1, reach / _LONGEST_STEP)
        if reach < 1e-3:
            break
    factors[parents] = solved[:-1] / spread[parents]
    return factors, float(solved[-1] - factors @ mean)
