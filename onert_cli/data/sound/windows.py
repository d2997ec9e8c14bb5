"""Clips as windows of the model's length, plain or augmented."""

import copy
from collections.abc import Collection, Sequence

import numpy as np

from onert_cli.data.prefetch import Prefetching
from onert_cli.data.sound.hearing import Hearing, as_integers
from onert_cli.data.source import Picked, Preparation, Source
from onert_cli.data.spool import Spool
from onert_cli.data.ties import Ties
from onert_cli.ir import Array, Shape

KINDS = ("shift", "noise", "gain")
# A last window with less of its clip than this has too little to be judged by.
_LEAST_FILL = 0.25
# The most that each kind does: a share of the window either way, and decibels.
_SHIFT, _GAIN, _NOISE_BELOW_SOUND = 0.1, 6, (20, 50)
# Features cost too much to make anew in each epoch.
_VERSIONS_OF_FEATURES = 8
# Keeps these numbers apart from the shuffle's and the pictures'.
_STREAM = 3


class SoundSource(Source):
    is_by_file = True

    def __init__(self, name: str, files: Sequence[str], clips: Spool, hearing: Hearing, shape: Shape) -> None:
        assert hearing.frames is not None
        self.name, self._files, self._clips, self.hearing = name, files, clips, hearing
        self._frames, front_end = hearing.frames, hearing.front_end
        self.sample_shape = tuple(self._frames if length == -1 else length for length in shape)
        self.dtype = front_end.dtype if front_end else np.dtype(np.int16 if hearing.takes_integers else np.float32)
        self.is_slow = front_end is not None
        self._lengths = clips.lengths // hearing.channels
        counts = np.maximum(1, (self._lengths / self._frames + 1 - _LEAST_FILL).astype(np.int64))
        self._clip_of = np.arange(len(counts)).repeat(counts)
        self._starts = (np.arange(counts.sum()) - (counts.cumsum() - counts)[self._clip_of]) * self._frames
        fills = np.minimum((self._lengths[self._clip_of] - self._starts) / self._frames, 1).astype(np.float32)
        if front_end is not None and front_end.aligns_end:
            self._starts += (self._lengths - counts * self._frames)[self._clip_of]
            fills = np.minimum(1 + self._starts / self._frames, 1).astype(np.float32)
        self.ties = Ties(self._clip_of, fills=fills)
        self.preparation = Preparation(hearing.origin, self._in_words())
        self._kinds: Collection[str] = ()
        self._seeds: tuple[int, ...] = ()
        self._versions: dict[tuple[object, ...], Source] = {}

    @property
    def clip_count(self) -> int:
        return len(self._files)

    def __len__(self) -> int:
        return len(self._starts)

    def take(self, indices: Array) -> Array:
        hearing = self.hearing
        windows = np.zeros((len(indices), self._frames, hearing.channels), np.float32)
        for window, index in zip(windows, indices.tolist(), strict=True):
            self._fill(window, index)
        windows = windows.swapaxes(1, 2) if hearing.has_channels_first else windows
        if hearing.front_end is not None:
            windows = hearing.front_end.features(windows.reshape(len(indices), -1))
        elif hearing.takes_integers:
            windows = as_integers(windows)
        return np.ascontiguousarray(windows).reshape(len(indices), *self.sample_shape)

    def locate(self, index: int) -> str:
        return self._files[int(self._clip_of[index])]

    def align(self, labels: Source) -> Source:
        return Picked(labels, self._clip_of) if len(labels) == self.clip_count else labels

    def varied(self, kinds: Collection[str], seed: int, epoch: int) -> Source:
        """The same windows, as that epoch's augmentation has them."""
        version = copy.copy(self)
        version._kinds, version._seeds = kinds, (seed, epoch % _VERSIONS_OF_FEATURES if self.is_slow else epoch)
        if not self.is_slow:
            return version
        key = (*sorted(kinds), *version._seeds)
        if key not in self._versions:
            self._versions[key] = Prefetching(version, keeps=True)
        return self._versions[key]

    def _fill(self, window: Array, index: int) -> None:
        clip, start = int(self._clip_of[index]), int(self._starts[index])
        if not self._kinds:
            self._copy(window, clip, start)
            return
        random = np.random.default_rng([*self._seeds, _STREAM, index])
        shift, gain, noise = random.uniform(-1, 1, 3).tolist()
        if "shift" in self._kinds:
            start = self._shifted(start, int(self._lengths[clip]), shift)
        sound = self._copy(window, clip, start)
        # Half of the windows stay clean, as the silence after a short clip is in the application.
        if "noise" in self._kinds and noise > 0 and sound.size:
            level = np.sqrt(np.square(sound).mean()) * 10 ** (-np.interp(noise, (0, 1), _NOISE_BELOW_SOUND) / 20)
            window += random.standard_normal(window.shape, np.float32) * np.float32(level)
        if "gain" in self._kinds:
            loudest = max(1.0, float(np.abs(window).max()))
            np.clip(window * np.float32(10 ** (_GAIN * gain / 20)), -loudest, loudest, out=window)

    def _shifted(self, start: int, length: int, chance: float) -> int:
        """A clip that its window has room for stays whole."""
        most = _SHIFT * self._frames
        if (room := self._frames - length) < most:
            return start + round(chance * most)
        return start + round(abs(chance) * min(room, 2 * most)) * (1 if start < 0 else -1)

    def _copy(self, window: Array, clip: int, start: int) -> Array:
        """Returns the part of the clip that is in the window."""
        channels, lead = self.hearing.channels, max(0, -start)
        sound = self._clips.read(clip, (start + lead) * channels, (start + self._frames) * channels)
        window[lead : lead + len(sound) // channels] = sound.reshape(-1, channels)
        return sound

    def _in_words(self) -> str:
        hearing = self.hearing
        assert hearing.rate is not None
        channels = "mono" if hearing.channels == 1 else f"{hearing.channels}-channel"
        padding = "start" if hearing.front_end and hearing.front_end.aligns_end else "end"
        windows = f"windows of {self._frames / hearing.rate:.3g} s, padded at the {padding}"
        return f"{channels} sound at {hearing.rate:,} Hz, in {windows}" + (
            f", through {hearing.front_end.title}" if hearing.front_end else ""
        )
