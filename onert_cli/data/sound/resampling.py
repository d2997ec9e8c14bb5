"""Changes a sound's rate with MediaPipe's filter.

A sharper one would be no better here: a log spectrum shows what a filter lets through, down to the faintest image.
"""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import chain

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from onert_cli.ir import Array

# A Kaiser-windowed sinc. The radius is in samples, and the cutoff a share of the Nyquist frequency, at the lower rate.
_RADIUS, _CUTOFF, _KAISER_BETA = 5, 0.9, 6.0
_MOST_PHASES = 1000
_PRODUCTS_AT_ONCE = 1 << 18


@lru_cache(8)
def _filters(step: Fraction) -> Array:
    """[phases, taps]. `step` is how many old samples lie between two new ones."""
    stretch = max(1.0, float(step))
    radius, cutoff = _RADIUS * stretch, _CUTOFF / stretch
    reach = int(np.ceil(radius))
    distances = np.arange(step.denominator)[:, None] / step.denominator - np.arange(-reach, reach + 1)
    window = np.i0(_KAISER_BETA * np.sqrt(np.maximum(1 - (distances / radius) ** 2, 0))) / np.i0(_KAISER_BETA)
    return np.asarray(cutoff * np.sinc(cutoff * distances) * window * (np.abs(distances) <= radius), np.float32)


def resample(blocks: Iterable[Array], channels: int, old_rate: int, new_rate: int) -> Iterator[Array]:
    """Blocks are [frames, channels]. The sound ends only when the filter has rung out."""
    if old_rate == new_rate:
        yield from blocks
        return
    step = Fraction(old_rate, new_rate).limit_denominator(_MOST_PHASES)
    filters = _filters(step)
    taps = filters.shape[1]
    # `pending` begins at this place in the sound with its lead-in, and `made` new frames are done.
    pending, start, made = np.zeros((taps // 2, channels), np.float32), 0, 0
    for block in chain(blocks, [np.zeros((taps - 1, channels), np.float32)]):
        pending = np.concatenate([pending, block])
        reachable = -(-(start + len(pending) - taps + 1) * step.denominator // step.numerator)
        while made < reachable:
            frames = np.arange(made, min(reachable, made + 1 + _PRODUCTS_AT_ONCE // taps))
            places, phases = np.divmod(frames * step.numerator, step.denominator)
            yield np.einsum("fct,ft->fc", sliding_window_view(pending, taps, 0)[places - start], filters[phases])
            made += len(frames)
        spent = min(made * step.numerator // step.denominator - start, len(pending))
        pending, start = pending[spent:], start + spent
