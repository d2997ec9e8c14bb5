"""tflite-micro's audio features, to the bit: a mel spectrum, less its noise, under gain control, in logs.

The device computes in integers, and the rounding of quiet sounds is part of what its models have learnt.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from onert_cli.data.sound.hearing import as_integers, whole_frames
from onert_cli.ir import Array

RATE, CHANNELS, FRAME = 16000, 40, 480
_FFT_SIZE, _LOWEST_HZ, _HIGHEST_HZ = 512, 125, 7500
_WEIGHT_BITS = 12
# The noise estimate has this many more bits than the signal. Its rates, for even and odd channels, have 14.
_NOISE_BITS, _NOISE_RATES, _LEAST_KEPT = 10, (409, 983), 819
_GAIN_STRENGTH, _GAIN_OFFSET, _GAIN_BITS = 0.95, 80, 21
# What the FFT and the filters scale the spectrum down by.
_LOST_BITS = 3
# A feature of 1.0 is this integer, and firmware spreads 0 to 26.0 over int8.
UNIT, _INT8_SPAN = 25.6, 666
# So many fit in a cache.
_FRAMES_AT_ONCE = 100


class MicroFrontEnd:
    aligns_end, frame = False, FRAME

    def __init__(self, step_ms: int, gives_int8: bool) -> None:
        self.step = RATE * step_ms // 1000
        self.title = f"tflite-micro's features, {step_ms} ms apart"
        self.dtype: np.dtype[Any] = np.dtype(np.int8 if gives_int8 else np.float32)

    def features(self, windows: Array) -> Array:
        return self._as_input(integer_features(as_integers(windows), self.step))

    def stream(self, blocks: Iterable[Array]) -> Iterator[Array]:
        estimate = np.zeros((1, CHANNELS), np.int64)
        for stretch in whole_frames(blocks, FRAME, self.step):
            yield self._as_input(integer_features(as_integers(stretch[None]), self.step, estimate)[0])

    def _as_input(self, values: Array) -> Array:
        if self.dtype == np.int8:
            return np.asarray(np.minimum((values * 256 + _INT8_SPAN // 2) // _INT8_SPAN - 128, 127), np.int8)
        return np.asarray(values / UNIT, np.float32)


def integer_features(sounds: Array, step: int, estimate: Array | None = None) -> Array:
    """From 16-bit [sounds, samples] to [sounds, frames, CHANNELS].

    The `estimate` of each sound's noise is brought up to date. Without one, the sounds start from none.
    """
    frames = sliding_window_view(sounds, FRAME, 1)[:, ::step]
    signal, (sound_of, frame_of) = np.zeros((*frames.shape[:2], CHANNELS), np.int64), np.nonzero(frames.any(2))
    for start in range(0, len(sound_of), _FRAMES_AT_ONCE):
        places = sound_of[start:][:_FRAMES_AT_ONCE], frame_of[start:][:_FRAMES_AT_ONCE]
        signal[places] = _mel_spectrum(frames[places])
    # Sound at full scale overflows here on the device too.
    finer = (signal << _NOISE_BITS) & 0xFFFFFFFF
    noise = _follow_noise(finer, np.zeros_like(finer[:, 0]) if estimate is None else estimate)
    signal = np.maximum((finer - noise) >> _NOISE_BITS, signal * _LEAST_KEPT >> 14)
    ratio = signal * _gain(noise) >> (_GAIN_BITS - _LOST_BITS - 12)
    return _log(np.where(ratio < 2 << 12, ratio * ratio >> 20, (ratio >> 6) - 64) << _LOST_BITS)


def _mel_spectrum(frames: Array) -> Array:
    """The frames go along the last axis, so that NumPy's loops are long ones."""
    windowed = np.zeros((_FFT_SIZE, len(frames)), np.int32)
    windowed[:FRAME] = ((frames * _hann_window()) >> _WEIGHT_BITS).T
    # Each frame is scaled up to fill 16 bits for the FFT, and down again after it.
    headroom = 15 - _bit_length((np.abs(windowed) & 0x7FFF).max(0))
    real, imaginary = _spectrum((windowed << headroom).astype(np.int16).astype(np.int32))
    energy = np.square(real, dtype=np.float64) + np.square(imaginary, dtype=np.float64)
    return np.asarray(np.rint(np.sqrt(energy.T @ _mel_filters())).astype(np.int64) >> headroom[:, None])


@cache
def _hann_window() -> Array:
    """Its angles are rounded to float32, as on the device."""
    angles = np.float32(2 * np.pi) / np.float32(FRAME) * (np.arange(FRAME, dtype=np.float32) + np.float32(0.5))
    heights = np.float32(0.5) - np.float32(0.5) * np.cos(angles.astype(np.float64)).astype(np.float32)
    return np.asarray(np.floor(heights * np.float32(2**_WEIGHT_BITS) + np.float32(0.5)), np.int32)


def _bit_length(values: Array) -> Array:
    return np.asarray(np.frexp(values)[1], values.dtype)


def _times(values: Array, factor: Array | int) -> Array:
    """In 15-bit fractions, rounded."""
    return np.asarray(np.right_shift(values * factor + (1 << 14), 15))


@cache
def _turns(count: int, each: float, first: float = 0.0) -> tuple[Array, ...]:
    """The cosines and sines, as columns, of so many angles in whole turns."""
    angles = -2 * np.pi * (first + np.arange(count)[:, None] * each)
    return tuple(np.floor(0.5 + 32767 * wave(angles)).astype(np.int32) for wave in (np.cos, np.sin))


def _turned(pair: Array, cos: Array, sin: Array) -> Array:
    """[2, ...] are real and imaginary parts, to be turned clockwise."""
    turned = pair * cos
    turned[0] -= pair[1] * sin
    turned[1] += pair[0] * sin
    return np.asarray((turned + (1 << 14)) >> 15)


def _spectrum(frames: Array) -> Array:
    """[2, bins below Nyquist, frames], by a radix-4 FFT of half the length that scales down at every stage."""
    half = _FFT_SIZE // 2
    # [2, transforms, their length, frames]
    parts = np.stack([frames[0::2], frames[1::2]])[:, :, None]
    while (length := parts.shape[2]) < half:
        first, *others = _times(parts, 32767 // 4).reshape(2, 4, -1, *parts.shape[2:]).swapaxes(0, 1)
        second, third, fourth = (_turned(each, *_turns(length, at / 4 / length)) for at, each in enumerate(others, 1))
        even, apart, odd, across = first + third, first - third, second + fourth, (second - fourth)[::-1]
        across[1] *= -1
        parts = np.concatenate([even + odd, apart + across, even - odd, apart - across], 2)
    packed, middle = parts[:, 0], half // 2
    conjugate = np.array([1, -1], np.int32)[:, None, None]
    low, high = (
        _times(packed[:, 1 : middle + 1], 32767 // 2),
        _times(packed[:, : middle - 1 : -1] * conjugate, 32767 // 2),
    )
    total, twist = low + high, _turned(low - high, *_turns(middle, 1 / _FFT_SIZE, 1 / _FFT_SIZE + 0.25))
    # The first bin lies below every filter.
    spectrum = np.zeros_like(packed)
    spectrum[:, 1 : middle + 1] = (total + twist) >> 1
    spectrum[:, : middle - 1 : -1] = ((total - twist) * conjugate) >> 1
    return spectrum


@cache
def _mel_filters() -> Array:
    """[bins, CHANNELS]: triangles, computed in float32 as on the device."""

    def mel(hertz: Array) -> Array:
        return np.asarray(np.float32(1127) * np.log1p((hertz / np.float32(700)).astype(np.float64)).astype(np.float32))

    low, high = mel(np.array([_LOWEST_HZ, _HIGHEST_HZ], np.float32))
    corners = low + (high - low) / np.float32(CHANNELS + 1) * np.arange(CHANNELS + 2, dtype=np.float32)
    mels = mel(np.arange(_FFT_SIZE // 2, dtype=np.float32) * np.float32(RATE / _FFT_SIZE))
    filters = np.zeros((len(mels), CHANNELS + 2))
    for at in np.flatnonzero((mels > corners[0]) & (mels <= corners[-1])):
        above = np.searchsorted(corners, mels[at])
        falling = (corners[above] - mels[at]) / (corners[above] - corners[above - 1])
        filters[at, above - 1 : above + 1] = np.floor(np.array([falling, 1 - falling]) * 2**_WEIGHT_BITS + 0.5)
    return filters[:, 1:-1]


def _follow_noise(signal: Array, estimate: Array) -> Array:
    rates = np.resize(_NOISE_RATES, CHANNELS)
    noise, kept = signal * rates, 2**14 - rates
    for now in noise.swapaxes(0, 1):
        estimate[...] = now[...] = (now + estimate * kept) >> 14
    return np.asarray(noise)


def _gain(noise: Array) -> Array:
    """A power of the noise, as a parabola through three points in each octave."""

    def exact(level: Array) -> Array:
        gain = 2**_GAIN_BITS * (level / 2 ** (_NOISE_BITS - _LOST_BITS) + _GAIN_OFFSET) ** -_GAIN_STRENGTH
        return np.asarray(np.minimum(gain + 0.5, 32767), np.int64)

    octave = np.maximum(_bit_length(noise), 1) - 1
    start, middle, end = (exact(factor * 2.0 ** np.arange(40))[octave] for factor in (1, 1.5, 2))
    slope = 4 * (middle - start) - (end - start)
    fraction = ((noise << 10) >> octave) & 0x3FF
    curve = _times((((end - start - slope) * fraction) >> 5) + (slope << 5), fraction)
    return np.where(noise <= 2, exact(np.arange(3))[np.minimum(noise, 2)], start + curve)


def _log(values: Array) -> Array:
    """64 times the natural logarithm, by a table of 128 steps to the octave."""
    steps = np.arange(130) / 128
    table = np.rint((np.log2(1 + steps) - steps) * 2**16).astype(np.int64) * (steps < 1)
    octave = np.maximum(_bit_length(values), 1) - 1
    fraction = ((np.maximum(values, 1) << 16) >> octave) - (1 << 16)
    below, above = table[fraction >> 9], table[(fraction >> 9) + 1]
    log2 = (octave << 16) + fraction + below + ((above - below) * (fraction & 511) >> 16)
    natural = (round(np.log(2) * 2**16) * log2 + (1 << 15)) >> 16
    return np.asarray(((natural << 6) + (1 << 15)) >> 16)
