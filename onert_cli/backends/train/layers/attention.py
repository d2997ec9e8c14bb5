"""What a language model does with its key and value cache, for all the tokens of some sequences at once."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from onert_cli.backends.train.layers.base import Inputs, Layer, Node, Trace
from onert_cli.ir import Array

QUERIES, KEYS, VALUES, POSITIONS = range(4)
# Queries that are taken together, which bounds the scores that are held.
TILE = 128


@dataclass(frozen=True)
class Squash:
    """y = scale * x or, with a cap, cap * tanh(scale * x). Models put it between a product and a softmax."""

    scale: float = 1.0
    cap: float | None = None

    def apply(self, x: Array) -> tuple[Array, Array | float]:
        """y, and its slope."""
        if self.cap is None:
            return (x if self.scale == 1 else x * self.scale), self.scale
        bent = np.tanh(x * self.scale)
        return bent * self.cap, (1 - bent * bent) * (self.scale * self.cap)


class Tile(NamedTuple):
    """Rows of queries, the rows of keys that any of them sees, and among those the rows of other sequences."""

    queries: range
    keys: range
    foreign: range


# Every layer of a pass asks for the same ones.
@lru_cache(12)
def _mask(tile: Tile, window: int) -> Array:
    keys = np.array(tile.keys)
    ages = np.array(tile.queries)[:, None] - keys - len(tile.foreign) * (keys < tile.foreign.start)
    is_hidden = (ages < 0) | (ages >= window) | ((tile.foreign.start <= keys) & (keys < tile.foreign.stop))
    return np.where(is_hidden, np.float32(-np.inf), np.float32(0))


class Attention(Layer):
    """Each row is a token, and sees the last `window` of its sequence, itself included.

    A sequence begins wherever the positions do not count on. If that is not at 0, its earlier tokens are those of the
    last sequence that began at 0.
    A row's queries are [heads, group, depth], its keys [heads, depth] and its values [heads, width].
    """

    def __init__(self, node: Node, heads: int, squash: Squash, window: int) -> None:
        self.node, self.output_shapes = node, [node.outputs[0].shape]
        self.heads, self.squash, self.window = heads, squash, window
        self.depth, self.width = (node.inputs[at].size // heads for at in (KEYS, VALUES))
        self.group = node.inputs[QUERIES].size // node.inputs[KEYS].size

    def tiles(self, positions: Array) -> Iterator[Tile]:
        positions, root = positions.reshape(-1), 0
        starts = [0, *(np.flatnonzero(positions[1:] != positions[:-1] + 1) + 1).tolist()]
        for start, end in zip(starts, [*starts[1:], len(positions)], strict=True):
            root = root if positions[start] else start
            foreign = range(root + int(positions[start]), start)
            for first in range(start, end, TILE):
                last, oldest = min(first + TILE, end), first + 1 - self.window
                oldest = oldest if oldest >= start else max(root, oldest - len(foreign))
                yield Tile(range(first, last), range(oldest, last), foreign)

    def mask(self, tile: Tile) -> Array:
        """[queries, keys]: 0 where the query sees the key, and else minus infinity."""
        return _mask(tile, self.window)

    def by_head(self, x: Array, rows: range, group: int = 1) -> Array:
        """A view [heads, group, rows, values]."""
        return x.reshape(len(x), self.heads, group, -1)[rows.start : rows.stop].transpose(1, 2, 0, 3)

    def _factors(self, arrays: Mapping[int, Array], tile: Tile) -> tuple[Array, Array, Array]:
        keys, values = (self.by_head(arrays[at], tile.keys) for at in (KEYS, VALUES))
        return self.by_head(arrays[QUERIES], tile.queries, self.group), keys, values

    def _shares(self, q: Array, k: Array, tile: Tile) -> tuple[Array, Array | float]:
        scores, slope = self.squash.apply(q @ k.swapaxes(2, 3))
        scores = scores + self.mask(tile)
        shares = np.exp(scores - scores.max(3, keepdims=True))
        return shares / shares.sum(3, keepdims=True), slope

    def forward(self, inputs: Inputs) -> Array:
        y = np.empty((len(inputs[QUERIES]), *self.output_shapes[0]), inputs[QUERIES].dtype)
        for tile in self.tiles(inputs[POSITIONS]):
            q, k, v = self._factors(inputs, tile)
            self.by_head(y, tile.queries, self.group)[...] = self._shares(q, k, tile)[0] @ v
        return y

    def backward(self, positions: Iterable[int], trace: Trace) -> Mapping[int, Array]:
        gradients = {at: np.zeros_like(trace.inputs[at]) for at in (QUERIES, KEYS, VALUES)}
        for tile in self.tiles(trace.inputs[POSITIONS]):
            (q, k, v), (dq, dk, dv) = self._factors(trace.inputs, tile), self._factors(gradients, tile)
            dy, (shares, slope) = self.by_head(trace.dy, tile.queries, self.group), self._shares(q, k, tile)
            dshares = dy @ v.swapaxes(2, 3)
            dscores = shares * (dshares - (dshares * shares).sum(3, keepdims=True)) * slope
            dq += dscores @ k
            dk += (dscores.swapaxes(2, 3) @ q).sum(1, keepdims=True)
            dv += (shares.swapaxes(2, 3) @ dy).sum(1, keepdims=True)
        return {position: gradients[position] for position in positions}
