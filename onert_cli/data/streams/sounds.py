"""Sound files as streams: each is heard from a little before it to a little after, plain or augmented."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from onert_cli.data.sound.hearing import Hearing, as_integers
from onert_cli.data.source import Preparation
from onert_cli.data.spool import Spool
from onert_cli.data.streams.steps import SpooledSteps
from onert_cli.errors import DataError
from onert_cli.ir import Array, Shape

_BLOCK_SECONDS = 20
# A longer recording has variety enough of its own, and its features cost too much to make again.
_MOST_VARIED_SECONDS = 30
# How much of the silence may move to the clip's other side; and decibels, the noise's below the sound.
_SHIFT, _GAIN, _NOISE = 0.6, 9, (8, 45)
_NOISY_SHARE, _COLOURS, _NOISE_LENGTH = 0.7, 5, 1 << 17
# Keeps these numbers apart from the shuffle's and the pictures'.
_STREAM = 4


@dataclass(frozen=True)
class Variation:
    kinds: Collection[str]
    number: int
    # By clip, whether it is played backwards.
    reversals: Array


class SoundSteps(SpooledSteps):
    is_by_file = True

    def __init__(
        self,
        name: str,
        files: Sequence[str],
        clips: Spool,
        hearing: Hearing,
        shape: Shape,
        varying: "tuple[SoundSteps, Variation] | None" = None,
    ) -> None:
        """`varying` has the plain steps, of which these are another version."""
        assert hearing.rate is not None
        assert hearing.hop is not None
        self.files, self._clips, self.hearing, self._rate = files, clips, hearing, hearing.rate
        self.seconds, self.step_seconds = clips.lengths / hearing.rate, hearing.hop / hearing.rate
        self._versions: dict[tuple[object, ...], SoundSteps] = {}
        front_end = hearing.front_end
        spool = Spool(front_end.dtype if front_end else np.int16 if hearing.takes_integers else np.float32)
        for clip, seconds in enumerate(self.seconds):
            spool.append([])
            if varying and seconds > _MOST_VARIED_SECONDS:
                rows = _in_blocks(varying[0]._spool, clip, 1 << 20)
            else:
                rows = self._rows(self._varied(clip, varying[1]) if varying else self._plain(clip))
            for block in rows:
                spool.extend(block)
        size, rows_in_a_step = int(np.prod(shape)), hearing.frames or 1
        if front_end is not None:
            rows_in_a_step = (rows_in_a_step - front_end.frame) // front_end.step + 1
        advance = size // rows_in_a_step * (hearing.hop // (front_end.step if front_end else 1))
        super().__init__(name, spool, shape, advance)
        if not self.lengths.all():
            raise DataError(f"{name}: {files[int(self.lengths.argmin())]} is shorter than one step of the model.")
        through = f", through {front_end.title}" if front_end else ""
        text = f"mono sound at {hearing.rate:,} Hz, as a stream of steps {self.step_seconds * 1000:g} ms apart{through}"
        self.preparation = Preparation(hearing.origin, text + ", with silence around each clip" * any(hearing.silence))

    @property
    def leading_steps(self) -> int:
        """Those that hear only the silence before a clip."""
        return max(0, (self.hearing.silence[0] - (self.hearing.frames or 0)) // (self.hearing.hop or 1) + 1)

    def locate(self, index: int) -> str:
        return self.files[int(self.streams_of(index))]

    def varied(self, variation: Variation) -> "SoundSteps":
        key = (*sorted(variation.kinds), variation.number)
        if key not in self._versions:
            self._versions[key] = SoundSteps(
                self.name, self.files, self._clips, self.hearing, self.sample_shape, (self, variation)
            )
        return self._versions[key]

    def _rows(self, blocks: Iterator[Array]) -> Iterator[Array]:
        if self.hearing.front_end is not None:
            return self.hearing.front_end.stream(blocks)
        return map(as_integers, blocks) if self.hearing.takes_integers else blocks

    def _plain(self, clip: int) -> Iterator[Array]:
        before, after = self.hearing.silence
        blocks = _in_blocks(self._clips, clip, _BLOCK_SECONDS * self._rate)
        block = np.pad(next(blocks), (before, 0))
        for following in blocks:
            yield block
            block = following
        yield np.pad(block, (0, after))

    def _varied(self, clip: int, variation: Variation) -> Iterator[Array]:
        random, kinds = np.random.default_rng([variation.number, _STREAM, clip]), variation.kinds
        sound, (before, after) = self._clips.read(clip), self.hearing.silence
        shift, gain, noise, level = random.random(4).tolist()
        moved = round(shift * _SHIFT * min(before, self._rate)) if "shift" in kinds else 0
        padded = np.pad(sound[::-1] if variation.reversals[clip] else sound, (before - moved, after + moved))
        if "noise" in kinds and noise < _NOISY_SHARE:
            loudness = np.sqrt(np.square(sound).mean()) * 10 ** (-np.interp(level, (0, 1), _NOISE) / 20)
            loop = np.roll(_noise(int(random.integers(_COLOURS))), random.integers(_NOISE_LENGTH))
            padded += np.resize(loop, len(padded)) * np.float32(loudness)
        if "gain" in kinds:
            padded *= np.float32(10 ** (_GAIN * (2 * gain - 1) / 20))
        yield padded.clip(-1, 1)


def _in_blocks(spool: Spool, record: int, size: int) -> Iterator[Array]:
    start = 0
    while len(block := spool.read(record, start, start + size)):
        yield block
        start += size


@cache
def _noise(colour: int) -> Array:
    """A loop with a mean square of 1. The colours run from white to brown, as rooms do."""
    slope = (1 + np.linspace(0, 100, _NOISE_LENGTH // 2 + 1)) ** (-colour / (_COLOURS - 1))
    noise = np.fft.irfft(np.fft.rfft(np.random.default_rng(colour).standard_normal(_NOISE_LENGTH)) * slope)
    return np.asarray(noise / np.sqrt(np.square(noise).mean()), np.float32)
