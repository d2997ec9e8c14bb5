"""Starting rows for new classes, from the class means of the features, so that a few samples already work."""

import numpy as np

from onert_cli.ir import Array
from onert_cli.rewrite.head_samples import HeadSamples

_SMOOTHING = 0.05
# How far below the others a class with no samples starts, in logits.
_UNSEEN_MARGIN = 10.0
# Stands in for a bias of -inf, with which a model rules a class out.
_RULED_OUT = -1e4


def start_rows(samples: HeadSamples, old_weights: Array, old_bias: Array, classes_compete: bool) -> tuple[Array, Array]:
    """The whole head: the old rows, which may be none, and one for each further class of `samples`."""
    kept, finite_bias = len(old_weights), np.maximum(old_bias, _RULED_OUT)
    features, new = samples.features.astype(np.float64), samples.members[:, kept:].astype(np.float64)
    seen, means = samples.counts[kept:] > 0, samples.sums[kept:] / np.maximum(samples.counts[kept:, None], 1)
    directions, offsets = _discriminants(features, new, means, seen)
    scores = features @ directions.T + offsets
    old_logits = features @ old_weights.T + finite_bias
    blend = np.zeros((new.shape[1], len(old_weights)))
    if classes_compete and len(old_weights):
        # Only differences between logits count, so a new row starts from the old ones that now take its samples.
        total = np.logaddexp.reduce(old_logits, 1, keepdims=True)
        blend = new.T @ np.exp(old_logits - total) + 1e-9
        # A class that has no row among the features goes by its mean.
        unpooled = seen & ~new.any(0)
        at_means = means[unpooled] @ old_weights.T + finite_bias
        blend[unpooled] += np.exp(at_means - at_means.max(1, keepdims=True))
        blend /= blend.sum(1, keepdims=True)
        # A new class must beat all the old ones together on its own samples, and lose to a single one elsewhere.
        rival = np.where(new.any(1, keepdims=True), total, old_logits.max(1, keepdims=True))
        sharpness, lift = _calibrate(scores[:, seen], (old_logits @ blend.T - rival)[:, seen], new[:, seen])
    elif classes_compete:
        sharpness, lift = _calibrate(scores[:, seen], None, new[:, seen])
    else:
        column = scores[:, seen].reshape(-1, 1)
        sharpness, lift = _calibrate(column, np.zeros_like(column), new[:, seen].reshape(-1, 1))
    weights = blend @ old_weights + sharpness * directions
    bias = blend @ finite_bias + np.where(seen, sharpness * offsets + lift, -_UNSEEN_MARGIN)
    return np.concatenate([old_weights, weights]), np.concatenate([old_bias, bias])


def constant_direction(features: Array) -> Array:
    """Weights that give about 1 on every sample, to stand in for a bias in a head that has none."""
    mean = features.mean(0, dtype=np.float64)
    direction = _whiten(features - mean, mean[None], 1e-3)[0]
    return np.asarray(direction / max(direction @ mean, 1e-30))


def _discriminants(features: Array, members: Array, class_means: Array, seen: Array) -> tuple[Array, Array]:
    """Linear discriminant analysis, shrunk towards plain distances between means when samples are few."""
    # With nothing to tell a class from, its mean is told from no activation at all.
    centre = features.mean(0) if members.sum(0).max() < len(features) else np.zeros(features.shape[1])
    means = (class_means - centre) * seen[:, None]
    directions = _whiten(features - centre - members @ means, means, 1 + features.shape[1] / len(features))
    return directions, -(directions * (centre + means / 2)).sum(1)


def _whiten(deviations: Array, rows: Array, shrinkage: float) -> Array:
    """`rows` times the inverse covariance, with `shrinkage` times the mean variance added to its diagonal."""
    samples, width = deviations.shape
    spread = deviations / np.sqrt(samples)
    ridge = shrinkage * max((spread**2).sum(), 1e-6 * (rows**2).sum(), 1e-30) / width
    # The covariance is inverted in whichever of its two forms is smaller.
    if samples < width:
        solved = np.linalg.solve(spread @ spread.T + ridge * np.eye(samples), spread @ rows.T)
        return np.asarray((rows - solved.T @ spread) / ridge)
    return np.asarray(np.linalg.solve(spread.T @ spread + ridge * np.eye(width), rows.T).T)


def _calibrate(scores: Array, base: Array | None, members: Array) -> tuple[float, float]:
    """The factor and the offset for `scores` that give the lowest cross-entropy.

    With `base`, the logits are added to it, and a rival whose logit is 0 owns the samples of no class.
    """
    if not scores.size:
        return 0.0, 0.0
    expected = members if base is None else np.column_stack([members, ~members.any(1)])
    expected = (1 - _SMOOTHING) * expected + _SMOOTHING / expected.shape[1]
    own, mass = expected[:, : scores.shape[1]], expected.sum(1)
    candidates = []
    for sharpness in np.geomspace(0.1, 40, 18) / max(float(np.abs(scores).mean()), 1e-30):
        logits = sharpness * scores + (0 if base is None else base)
        total, reward = np.logaddexp.reduce(logits, 1), (own * logits).sum()
        for lift in [0.0] if base is None else np.linspace(-total.max() - 3, 3 - total.min(), 64):
            normalizer = total if base is None else np.logaddexp(total + lift, 0)
            candidates.append((mass @ normalizer - reward - lift * own.sum(), float(sharpness), float(lift)))
    return min(candidates)[1:]
