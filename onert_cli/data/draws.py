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
# The kind that each of a draw's numbers belongs to.
_CHANCES = ["zoom", "rotate", "crop", "shift", "crop", "flip", "crop", "shift", "crop", "vflip"]
_CHANCES += ["colour"] * 5 + ["noise"] * 2
# They come from a hash, since seeding a generator takes as long as warping a small picture.
_NUMBERS = struct.Struct(f"<{len(_CHANCES)}q")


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
    digest = hashlib.shake_128(f"{seed} {epoch} {sample}".encode()).digest(_NUMBERS.size)
    # From -1 to 1, or 0 for a kind that is not in use.
    chances = [
        number / 2**63 if kind in kinds else 0.0 for kind, number in zip(_CHANCES, _NUMBERS.unpack(digest), strict=True)
    ]
    zoom, angle = _ZOOM ** chances[0], _ROTATION * chances[1]
    sides, centres = [], []
    for pixels, (crop, move, place, flip) in ((width, chances[2:6]), (height, chances[6:10])):
        side = _SHORTEST_CROP ** abs(crop)
        # By whole pixels, so that a shift alone resamples nothing.
        shift = round(max(_SHIFT * pixels, 1) * move) / pixels
        centres.append(0.5 + shift + (1 - side) / 2 * place)
        sides.append(side / zoom * (-1 if flip < 0 else 1))
    cos, sin, aspect = math.cos(angle), math.sin(angle), width / height
    across, down = (cos * sides[0], -sin * sides[1] / aspect), (sin * sides[0] * aspect, cos * sides[1])
    matrix, offset = (across, down), (centres[0] - sum(across) / 2, centres[1] - sum(down) / 2)
    brightness, contrast, *tints, noise, noise_seed = chances[10:]
    if not any(chances[10:]):
        return Draw(matrix, offset)
    gains = tuple(_BRIGHTNESS**brightness * _TINT**tint for tint in tints)
    return Draw(matrix, offset, _CONTRAST**contrast, gains, _NOISE * abs(noise), int(abs(noise_seed) * 2**52))
