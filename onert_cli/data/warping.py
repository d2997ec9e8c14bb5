"""Applies a draw's geometry to anything laid out like a picture. What comes into view repeats the edge."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from onert_cli.data.draws import Draw
from onert_cli.ir import Array


@dataclass(frozen=True)
class Grid:
    """A sample as [planes, height, width, depth]. Its channels are the planes or the depth, and the other is 1."""

    planes: int
    height: int
    width: int
    depth: int

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self.planes, self.height, self.width, self.depth

    @property
    def channels(self) -> int:
        return self.planes * self.depth

    def warp_nearest(self, sample: Array, draw: Draw) -> Array:
        """Copies values and never mixes them, so it keeps types, classes and sharpness."""
        rows, columns = self._origins(draw)
        # The conversion to integers rounds down wherever the result is inside the picture.
        return self._gather(sample, rows, columns).reshape(sample.shape)

    def warp_bilinear(self, sample: Array, draw: Draw) -> Array:
        """As float32."""
        rows, columns = (origin - 0.5 for origin in self._origins(draw))
        top, left = np.floor(rows), np.floor(columns)
        down, right = ((origin - low)[..., None].astype(np.float32) for origin, low in ((rows, top), (columns, left)))
        values = sample.astype(np.float32, copy=False)
        upper, lower = (
            _mix(self._gather(values, row, left), self._gather(values, row, left + 1), right) for row in (top, top + 1)
        )
        return _mix(upper, lower, down).reshape(sample.shape)

    @cached_property
    def _centres(self) -> tuple[Array, Array]:
        return np.arange(0.5, self.width)[None], np.arange(0.5, self.height)[:, None]

    @cached_property
    def _values_of_pixels(self) -> Array:
        return np.arange(self.width * self.depth).reshape(self.width, self.depth)

    def _origins(self, draw: Draw) -> tuple[Array, Array]:
        """Where each pixel's centre comes from, in pixels. Without rotation, one column and one row of them."""
        (xx, xy), (yx, yy) = draw.matrix
        x, y = self._centres
        rows, columns = yy * y + draw.offset[1] * self.height, xx * x + draw.offset[0] * self.width
        if xy or yx:
            return rows + yx * self.height / self.width * x, columns + xy * self.width / self.height * y
        return rows, columns

    def _gather(self, sample: Array, rows: Array, columns: Array) -> Array:
        if rows.shape == columns.shape:
            places = _inside(rows, self.height) * self.width + _inside(columns, self.width)
            return np.asarray(sample.reshape(self.planes, -1, self.depth).take(places, 1, mode="clip"))
        # Whole rows and then single values: faster than pixels of three bytes.
        values = self._values_of_pixels.take(columns.astype(np.intp), 0, mode="clip")
        lines = sample.reshape(self.planes, self.height, -1).take(rows.astype(np.intp), 1, mode="clip")
        return np.asarray(lines.take(values, -1)).reshape(self.shape)


def _inside(positions: Array, length: int) -> Array:
    return np.asarray(np.minimum(np.maximum(positions.astype(np.intp), 0), length - 1))


def _mix(first: Array, second: Array, share: Array) -> Array:
    return np.asarray(first + (second - first) * share)
