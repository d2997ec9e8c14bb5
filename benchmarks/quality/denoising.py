"""The job of streams: DTLN's first stage, which masks each spectrum of noisy speech, and a noise that is new to it."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.quality import feeds
from benchmarks.quality.clients import library, quantized
from benchmarks.quality.places import locate
from benchmarks.quality.samples import Array, Data, Metric, Samples

_RATE, _LENGTH = 16_000, 24_000
# DTLN's own.
_WINDOW, _HOP = 512, 128
_SPEECH_RMS = 0.03


def _siren(random: np.random.Generator) -> Array:
    """A wavering tone with harmonics, which a denoiser takes for a voice."""
    seconds = np.arange(_LENGTH) / _RATE
    pitch = random.uniform(300, 600) * (
        1 + 0.1 * np.sin(2 * np.pi * (random.uniform(1, 3) * seconds + random.random()))
    )
    phase = 2 * np.pi * np.cumsum(pitch) / _RATE
    return sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 6))


def _at_level(sound: Array) -> Array:
    return sound * (_SPEECH_RMS / np.sqrt(np.mean(sound**2)))


def _spectra(sounds: Array) -> Array:
    return np.abs(np.fft.rfft(sliding_window_view(sounds, _WINDOW, axis=1)[:, ::_HOP])).astype(np.float32)


def _noisy_and_clean(part: str, seed: int) -> Samples:
    """Every fourth clip of the wake words, each under a siren that is as loud as it."""
    clips = (library("soundfile").read(path)[0] for path in sorted(locate(f"tasks/wake/{part}").glob("*/*"))[::4])
    speech = np.stack([_at_level(np.pad(clip, (0, _LENGTH))[:_LENGTH]) for clip in clips])
    random = np.random.default_rng(seed)
    return Samples(_spectra(speech + [_at_level(_siren(random)) for _ in speech]), _spectra(speech))


def _decibels(heard: Array, clean: Array) -> float:
    return np.mean(10 * np.log10(np.square(clean).sum((1, 2)) / np.square(heard - clean).sum((1, 2))))


SIRENS = Data(lambda: (_noisy_and_clean("train", 0), _noisy_and_clean("test", 1)), Metric("SNR, dB", _decibels))


def ideal_masks(model: Path, samples: Samples, folder: Path) -> None:
    feeds.arrays(model, Samples(samples.x, np.minimum(samples.y / (samples.x + 1e-9), 1)), folder)


def litert_masked(model: Path, samples: Samples) -> Array:
    """The spectra times their masks, step by step. A second output is state, and goes back into the second input."""

    def masks(stream: Array) -> Array:
        interpreter = library("ai_edge_litert.interpreter").Interpreter(str(model))
        interpreter.allocate_tensors()
        (source, *held), (result, *left) = interpreter.get_input_details(), interpreter.get_output_details()
        states, rows = [np.zeros(each["shape"], np.float32) for each in held], []
        for spectrum in stream:
            interpreter.set_tensor(source["index"], quantized(spectrum, source).astype(source["dtype"])[None, None])
            for details, state in zip(held, states, strict=True):
                interpreter.set_tensor(details["index"], state)
            interpreter.invoke()
            states = [interpreter.get_tensor(each["index"]) for each in left]
            rows.append(interpreter.get_tensor(result["index"]).ravel())
        scale, zero_point = result["quantization"]
        return (np.array(rows, np.float64) - zero_point) * (scale or 1)

    return samples.x * np.stack([masks(stream) for stream in samples.x])
