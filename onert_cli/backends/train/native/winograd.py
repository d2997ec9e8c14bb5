"""3x3 convolutions by Winograd's F(4x4, 3x3): tiles go to 36 points, where each is a matrix product.

It rounds a few times more coarsely than the plain sum, so only training steps use it, and no score does.
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple, TypedDict, cast

import numpy as np

from onert_cli.backends.function import LayerScopeTensor, Scope, Step, Tensors
from onert_cli.backends.train.layers.convolution import Conv2D
from onert_cli.backends.train.native.products import AffineFunction, Factors
from onert_cli.backends.train.native.steps import Gate, InstructionSet, as_images
from onert_cli.backends.train.reference import Site
from onert_cli.ir import Array

_TILE, _POINTS, _TAPS = 4, 36, 9
# Narrower vectors leave the transforms more work than the products save.
_CHANNEL_GRAIN = 16
# Past this many pairs of channels, the filters' points outgrow any cache.
_MOST_PAIRS = 256 * 256
# Floats in the points of the tiles that go through together, which should stay in the second-level cache.
_CHUNK_FLOATS, _LEAST_CHUNK_TILES = 80_000, 48
# In multiply-adds: the three products of a tile, its transforms for each channel, and the filters' for each pair.
_TILE_COST, _CHANNEL_COST, _PAIR_COST = 3 * _POINTS * 1.15, 300, 600
# The transforms of the filters cost as much as five tiles.
_TILES_FOR_A_PASS = 16
# One cache line between the points' matrices, or they would all fall into one set of the cache.
_GAP = 16


class Padding(TypedDict):
    """Where the first tile starts, above and to the left of the image."""

    p: float
    q: float


class Chunk(NamedTuple):
    images: slice
    # Of tiles.
    rows: range


class WinogradFunction(AffineFunction):
    """The filters are transformed anew in each pass. That reads a quarter of what their stored points would take."""

    def __init__(self, site: Site, isa: InstructionSet) -> None:
        super().__init__(site, isa)
        self.features, *_, self.channels = site.inputs[1].shape
        self.down, self.across = (math.ceil(length / _TILE) for length in self.window.output)
        fitting = _CHUNK_FLOATS // (_POINTS * (self.channels + self.features))
        self.most_tiles = max(fitting, _LEAST_CHUNK_TILES, self.across)
        self.least_runs = math.ceil(_TILES_FOR_A_PASS / (site.outputs[0].shape[0] * self.down * self.across))

    @staticmethod
    def fits(site: Site) -> bool:
        layer = site.layer
        if not site.wanted or type(layer) is not Conv2D or layer.groups > 1:
            return False
        window, (features, *_, channels) = layer.window, site.inputs[1].shape
        is_plain = window.kernel == (3, 3) and window.strides == window.dilations == (1, 1)
        is_wide = features % _CHANNEL_GRAIN == channels % _CHANNEL_GRAIN == 0 and features * channels <= _MOST_PAIRS
        return is_plain and is_wide and _pays(site, math.inf) and AffineFunction.fits(site)

    def layer_scope_tensors(self) -> Mapping[str, LayerScopeTensor]:
        pairs, tiles = self.channels * self.features, self.most_tiles
        sizes = {"x": tiles * self.channels, "y": tiles * self.features, "w": pairs}
        return {
            f"{name} {scope.value}": LayerScopeTensor((_POINTS, size + _GAP), scope, per_sample=False)
            for scope, more in ((Scope.FORWARD, {}), (Scope.BACKWARD, {"dw": pairs}))
            for name, size in (sizes | more).items()
        }

    def forward(self, tensors: Tensors, training: bool) -> list[Step]:
        x, w, y = (as_images(each) for each in (tensors.inputs[0], tensors.inputs[1], tensors.outputs[0]))
        if not training or not _pays(self.site, len(y)):
            return super().forward(tensors, training)
        bind, points = self.isa.bind, partial(self._points, tensors, Scope.FORWARD)
        bias = as_images(tensors.inputs.get(2, np.zeros(self.features, np.float32)).reshape(1, 1, -1))
        u = points("w", self.features, 1, 1, self.channels)
        steps = [bind("spread_filters", u, w, p=0)]
        for chunk, grid in self._chunks(len(y)):
            v, m = points("x", *grid, self.channels), points("y", *grid, self.features)
            steps += [
                bind("spread_inputs", v, x[chunk.images], **self._at_input(chunk)),
                self.isa.product(_by_point(m)[..., None], _by_point(v)[:, :, None], _by_point(u)[:, None]),
                bind("collect_outputs", y[chunk.images], m, bias, clamp=self.site.clamp, **self._at_output(chunk)),
            ]
        return steps

    def differentiate(self, factors: Factors, gate: Gate | None, tensors: Tensors) -> list[Step]:
        x, w, dy = map(as_images, factors[:3])
        if not _pays(self.site, len(dy)):
            return super().differentiate(factors, gate, tensors)
        isa, points, (*_, dx, dw) = self.isa, partial(self._points, tensors, Scope.BACKWARD), factors
        u, du = (points(name, self.features, 1, 1, self.channels) for name in ("w", "dw"))
        steps = [] if dx is None else [isa.bind("spread_filters", u, w, p=0)]
        for number, (chunk, grid) in enumerate(self._chunks(len(dy))):
            v, m = points("x", *grid, self.channels), points("y", *grid, self.features)
            inputs, outputs = _by_point(v)[:, :, None], _by_point(m)[..., None]
            steps.append(isa.bind("spread_outputs", m, dy[chunk.images], **self._at_output(chunk)))
            if dw is not None:
                steps.append(isa.bind("spread_inputs", v, x[chunk.images], **self._at_input(chunk)))
                steps.append(isa.product(_by_point(du)[:, None], outputs, inputs, adds=number > 0))
            if dx is not None:
                own = as_images(dx)[chunk.images]
                steps.append(isa.product(inputs, outputs, _by_point(u)[:, None]))
                steps += [] if self.adds_gradient(0) or chunk.rows.start else [isa.fill(own)]
                steps.append(isa.bind("collect_inputs", own, v, **self._at_input(chunk)))
                if gate is not None and chunk.rows.stop == self.down:
                    steps += isa.pass_gate(own, gate._replace(values=x[chunk.images]))
        return steps if dw is None else [*steps, isa.bind("collect_filters", as_images(dw), du, p=0)]

    def _chunks(self, images: int) -> Iterator[tuple[Chunk, tuple[int, int, int]]]:
        """Several images at a time, or rows of one. With each come its numbers of images, rows and columns."""
        together = _even_part(images, max(1, self.most_tiles // (self.down * self.across)))
        band = _even_part(self.down, self.most_tiles // self.across)
        for first in range(0, images, together):
            for top in range(0, self.down, band):
                chunk = Chunk(slice(first, first + together), range(top, min(top + band, self.down)))
                yield chunk, (min(together, images - first), len(chunk.rows), self.across)

    def _at_input(self, chunk: Chunk) -> Padding:
        top, left = self.window.padding
        return {"p": top - _TILE * chunk.rows.start, "q": left}

    def _at_output(self, chunk: Chunk) -> Padding:
        return {"p": -_TILE * chunk.rows.start, "q": 0}

    def _points(self, tensors: Tensors, scope: Scope, name: str, *shape: int) -> Array:
        """[images, rows, columns, points, channels] for that shape without the points, with a matrix for each point."""
        memory, size = tensors.scratch[f"{name} {scope.value}"].reshape(-1), math.prod(shape)
        matrices = memory[: _POINTS * (size + _GAP)].reshape(_POINTS, -1)[:, :size]
        return np.moveaxis(matrices.reshape(_POINTS, *shape), 0, -2)


def _by_point(points: Array) -> Array:
    """[points, tiles, channels]"""
    return np.moveaxis(points, -2, 0).reshape(_POINTS, -1, points.shape[-1])


def _even_part(count: int, most: int) -> int:
    return math.ceil(count / math.ceil(count / most))


def _pays(site: Site, images: float) -> bool:
    """Whether a pass over so many images has less to do than the plain sums."""
    size, (features, *_, channels) = cast(Conv2D, site.layer).window.output, site.inputs[1].shape
    tiles, pairs = math.prod(math.ceil(length / _TILE) for length in size), features * channels
    cost = tiles * (_TILE_COST * pairs + _CHANNEL_COST * (features + channels)) + _PAIR_COST * pairs / images
    return cost < 0.8 * 3 * _TAPS * math.prod(size) * pairs
