"""What an input takes of a sound."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from onert_cli.ir import Array


class FrontEnd(Protocol):
    """The code, or the models, that an application runs between its microphone and the model."""

    # For messages.
    title: str
    dtype: "np.dtype[Any]"
    # Whether the model answers as a sound ends, so that a short clip belongs at the end of its window.
    aligns_end: bool
    # The samples that its first row of features takes, and each further one.
    frame: int
    step: int

    def features(self, windows: Array) -> Array:
        """From mono windows of -1 to 1, a row each."""

    def stream(self, blocks: Iterable[Array]) -> Iterator[Array]:
        """From the pieces of one mono sound, its rows of features as the application makes them in turn."""


@dataclass(frozen=True)
class Hearing:
    # "flags", "metadata", or "data" if only the files say what the rate is.
    origin: str
    rate: int | None
    # In a window. None if the input takes any length.
    frames: int | None
    channels: int = 1
    has_channels_first: bool = False
    front_end: FrontEnd | None = None
    # Whether the input takes 16-bit samples as they are.
    takes_integers: bool = False
    # For a model that listens to a stream: the samples from one call to the next, and the silence around a clip.
    hop: int | None = None
    silence: tuple[int, int] = (0, 0)


def whole_frames(blocks: Iterable[Array], frame: int, step: int) -> Iterator[Array]:
    """Stretches of a sound, each of which holds the next few frames whole."""
    rest = np.empty(0, np.float32)
    for block in blocks:
        rest = np.concatenate([rest, block])
        if (count := (len(rest) - frame) // step + 1) > 0:
            yield rest[: (count - 1) * step + frame]
            rest = rest[count * step :]


def as_integers(windows: Array) -> Array:
    """What a microphone's driver would have given."""
    return np.asarray(np.rint(windows * 32768).clip(-32768, 32767), np.int16)
