"""What an input takes of a sound."""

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

    def features(self, windows: Array) -> Array:
        """From mono windows of -1 to 1, a row each."""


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


def as_integers(windows: Array) -> Array:
    """What a microphone's driver would have given."""
    return np.asarray(np.rint(windows * 32768).clip(-32768, 32767), np.int16)
