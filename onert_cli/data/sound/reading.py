"""Decodes sound files once, at the model's rate, into a temporary file."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from onert_cli import extras, limits
from onert_cli.data.readers.catalogue import Catalogue
from onert_cli.data.readers.wanted import Opened, Wanted
from onert_cli.data.sound.hearing import Hearing
from onert_cli.data.sound.resampling import resample
from onert_cli.data.sound.windows import SoundSource
from onert_cli.data.spool import Spool
from onert_cli.data.streams.sounds import SoundSteps
from onert_cli.errors import DataError
from onert_cli.ir import Array

_BLOCK_FRAMES = 1 << 15
_LEAST_RATE = 1000
_MOST_WARNINGS = 3
# Floating-point files may go a little past full scale. Far past it, they hold unscaled integers.
_LOUDEST = 16
# An input so short, against clips so much longer, more likely takes a flattened spectrogram.
_SHORT_SECONDS, _MANY_WINDOWS = 0.25, 4
# How libsndfile's log says that a header promises more than the file has. Recorders that stream leave the most there.
_SHORTFALL = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)
_UNKNOWN_LENGTH = 0x7FFF0000


def read_sounds(listed: Catalogue, wanted: Wanted) -> Opened:
    if wanted.hearing is None:
        raise DataError(f"{listed.name} holds sounds, which this input does not take.")
    hearing, paths = wanted.hearing(), [listed.folder / file for file in listed.files]
    rate = hearing.rate or _own_rate(paths)
    hearing, clips = replace(hearing, rate=rate, frames=hearing.frames or rate), Spool(np.float32)
    cut_short = [warning for path in paths for warning in _decode(path, hearing, clips)]
    files, warnings = list(map(str, listed.files)), (*cut_short[:_MOST_WARNINGS], *_doubt_rate(hearing))
    if hearing.hop is not None:
        steps = SoundSteps(listed.name, files, clips, hearing, wanted.shape)
        steps.warnings = warnings
        return listed.opened(steps)
    samples = SoundSource(listed.name, files, clips, hearing, wanted.shape)
    _require_waveform(samples, hearing)
    samples.warnings = warnings
    opened = listed.opened(samples)
    return replace(opened, labels=opened.labels and samples.align(opened.labels))


def _own_rate(paths: list[Path]) -> int:
    rates: dict[int, Path] = {}
    for path in paths:
        with _open_sound(path) as sound:
            rates.setdefault(sound.samplerate, path)
    if len(rates) > 1:
        found = " and ".join(f"{path} has {rate:,} Hz" for rate, path in list(rates.items())[:2])
        raise DataError(f"The model states no sample rate, and {found}. Give the application's with --sample-rate.")
    return min(rates)


def _require_waveform(samples: SoundSource, hearing: Hearing) -> None:
    seconds = (hearing.frames or 0) / (hearing.rate or 1)
    if hearing.origin == "data" and seconds < _SHORT_SECONDS and len(samples) > _MANY_WINDOWS * samples.clip_count:
        raise DataError(
            f"As a waveform, the model's input would hold only {seconds:.2g} s of the sounds in {samples.name}. If it "
            "takes features, name their --frontend. If it does take a waveform, give its --sample-rate."
        )


def _doubt_rate(hearing: Hearing) -> list[str]:
    if hearing.origin != "data":
        return []
    return [
        f"The model states no sample rate, so it is taken to be the files' own, {hearing.rate:,} Hz. If the "
        "application records at another, give --sample-rate."
    ]


def _decode(path: Path, hearing: Hearing, clips: Spool) -> list[str]:
    """Appends the clip, with its channels interleaved. Returns warnings."""
    assert hearing.rate is not None
    with _open_sound(path) as sound:
        if hearing.channels > 1 and sound.channels not in (1, hearing.channels):
            raise DataError(f"{path} has {sound.channels} channels, but the model takes {hearing.channels}.")
        clips.append([])
        for block in resample(_blocks(sound, path, hearing.channels), hearing.channels, sound.samplerate, hearing.rate):
            clips.extend(block)
        sizes = _SHORTFALL.search(sound.extra_info)
    if sizes is None or not int(sizes[2]) < int(sizes[1]) < _UNKNOWN_LENGTH:
        return []
    return [f"{path} is cut short: it has {int(sizes[2]):,} of the {int(sizes[1]):,} bytes that its header promises."]


def _blocks(sound: Any, path: Path, channels: int) -> Iterator[Array]:
    done = 0
    while len(block := sound.read(_BLOCK_FRAMES, "float32", always_2d=True)):
        if len(wild := np.flatnonzero(~(np.abs(block) <= _LOUDEST).all(1))):
            raise DataError(
                f"{path} has the value {block[wild[0]].flat[np.abs(block[wild[0]]).argmax()]:g} at "
                f"{(done + wild[0]) / sound.samplerate:.3f} s, but sound runs from -1 to 1. Save it as 16-bit WAV."
            )
        done += len(block)
        limits.SOUND_SECONDS.check(done // sound.samplerate, str(path))
        yield block.mean(1, keepdims=True) if channels == 1 else np.broadcast_to(block, (len(block), channels))
    if not done:
        raise DataError(f"{path} holds no sound. Replace or remove it.")


@contextmanager
def _open_sound(path: Path) -> Iterator[Any]:
    """Whatever goes wrong with the file meanwhile becomes a DataError that names it."""
    soundfile = extras.require("soundfile", "audio", f"Reading {path}")
    if not path.is_file():
        raise DataError(f"{path} is not a readable file. It may be a broken link.")
    try:
        # By its descriptor, so that the content decides the format, and any name will do.
        with path.open("rb") as file, soundfile.SoundFile(os.dup(file.fileno())) as sound:
            limits.SOUND_CHANNELS.check(sound.channels, str(path))
            limits.SOUND_RATE.check(sound.samplerate, str(path))
            if sound.samplerate < _LEAST_RATE:
                raise DataError(f"{path} has {sound.samplerate} samples a second, and sound has {_LEAST_RATE} or more.")
            yield sound
    except soundfile.SoundFileError as error:
        cause = getattr(error, "error_string", str(error)).removeprefix("Error : ").rstrip(". ")
        raise DataError(
            f"{path} is damaged, or in a format that cannot be read ({cause}). Convert it to WAV, FLAC, OGG or MP3, "
            "or remove it."
        ) from None
