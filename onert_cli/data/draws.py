"""The random choices for one sample in one epoch, as plain numbers."""

import hashlib
import math
import struct
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from onert_cli.ir import Array

GEOMETRIC = frozenset({"shift", "zoom", "crop", "rotate", "flip", "vflip"})

# The most that each kind does, either way. Lengths are shares of the picture's side.
# Stronger shifts and zooms need more steps than a fit has: they scored lower on a few hundred photos.
_SHIFT = 0.05
_ZOOM = 1.1
_SHORTEST_CROP = 0.75
_ROTATION = math.radians(15)
_BRIGHTNESS, _CONTRAST, _TINT = 1.2, 1.2, 1.05
_NOISE = 0.1
# They come from a hash, since seeding a generator takes as long as warping a small picture.
_NUMBERS = struct.Struct("<18q")


@dataclass(frozen=True)
class Draw:
    """Points are (x, y), from (0, 0) at a picture's top left corner to (1, 1), whatever its resolution."""

    # The new picture shows at `point` what the old one has at `matrix @ point + offset`.
    matrix: tuple[tuple[float, float], tuple[float, float]] = ((1.0, 0.0), (0.0, 1.0))
    offset: tuple[float, float] = (0.0, 0.0)
    # Factors: about the middle of the data's range, and then from its low end, for up to three channels.
    contrast: float = 1.0
    gains: tuple[float, ...] = (1.0, 1.0, 1.0)
    # As a share of the data's standard deviation.
    noise: float = 0.0
    noise_seed: int = 0

    def move(self, points: Array) -> Array:
        """Where these points [..., 2] of the old picture are in the new one. Some may have left it."""
        return np.asarray((points - np.array(self.offset)) @ np.linalg.inv(self.matrix).T)


def draw(kinds: Collection[str], height: int, width: int, seed: int, epoch: int, sample: int) -> Draw:
    """For a picture of this size. Each kind has its own numbers, so that adding one leaves the others alone."""
    numbers = iter(_NUMBERS.unpack(hashlib.shake_128(f"{seed} {epoch} {sample}".encode()).digest(_NUMBERS.size)))

    def chance(kind: str) -> float:
        """From -1 to 1, or 0 for a kind that is not in use."""
        number: float = next(numbers) / 2**63
        return number if kind in kinds else 0.0

    zoom, angle = _ZOOM ** chance("zoom"), _ROTATION * chance("rotate")
    sides, centres = [], []
    for pixels, flip in ((width, "flip"), (height, "vflip")):
        side = _SHORTEST_CROP ** abs(chance("crop"))
        # By whole pixels, so that a shift alone resamples nothing.
        shift = round(max(_SHIFT * pixels, 1) * chance("shift")) / pixels
        centres.append(0.5 + shift + (1 - side) / 2 * chance("crop"))
        sides.append(side / zoom * (-1 if chance(flip) < 0 else 1))
    cos, sin, aspect = math.cos(angle), math.sin(angle), width / height
    across, down = (cos * sides[0], -sin * sides[1] / aspect), (sin * sides[0] * aspect, cos * sides[1])
    brightness = _BRIGHTNESS ** chance("colour")
    return Draw(
        matrix=(across, down),
        offset=(centres[0] - sum(across) / 2, centres[1] - sum(down) / 2),
        contrast=_CONTRAST ** chance("colour"),
        gains=tuple(brightness * _TINT ** chance("colour") for _ in range(3)),
        noise=_NOISE * abs(chance("noise")),
        noise_seed=int(abs(chance("noise")) * 2**52),
    )
