"""What a language model does with its key and value cache, for all the tokens of some sequences at once."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from onert_cli.backends.train.layers.base import Inputs, Layer, Node, Trace
from onert_cli.ir import Array

QUERIES, KEYS, VALUES, POSITIONS = range(4)
# Queries that are taken together, which bounds the scores that are held.
TILE = 64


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
    """Rows of queries, and the rows of keys that any of them sees."""

    queries: slice
    keys: slice


class Attention(Layer):
    """Each row is a token, and a sequence begins at each position 0. A token sees the last `window`, itself included.

    A row's queries are [heads, group, depth], its keys [heads, depth] and its values [heads, width].
    """

    def __init__(self, node: Node, heads: int, squash: Squash, window: int) -> None:
        self.node, self.output_shapes = node, [node.outputs[0].shape]
        self.heads, self.squash, self.window = heads, squash, window
        self.depth, self.width = (node.inputs[at].size // heads for at in (KEYS, VALUES))
        self.group = node.inputs[QUERIES].size // node.inputs[KEYS].size

    def tiles(self, positions: Array) -> Iterator[Tile]:
        starts = np.flatnonzero(positions == 0).tolist()
        for start, end in zip(starts, [*starts[1:], len(positions)], strict=True):
            for first in range(start, end, TILE):
                last = min(first + TILE, end)
                yield Tile(slice(first, last), slice(max(start, first + 1 - self.window), last))

    def hidden(self, tile: Tile) -> Array:
        """[queries, keys]: whether the query cannot see the key."""
        ages = np.arange(tile.queries.start, tile.queries.stop)[:, None] - np.arange(tile.keys.start, tile.keys.stop)
        return np.asarray((ages < 0) | (ages >= self.window))

    def by_head(self, x: Array, rows: slice, group: int = 1) -> Array:
        """A view [heads, group, rows, values]."""
        return x.reshape(len(x), self.heads, group, -1)[rows].transpose(1, 2, 0, 3)

    def _factors(self, arrays: Mapping[int, Array], tile: Tile) -> tuple[Array, Array, Array]:
        keys, values = (self.by_head(arrays[at], tile.keys) for at in (KEYS, VALUES))
        return self.by_head(arrays[QUERIES], tile.queries, self.group), keys, values

    def _shares(self, q: Array, k: Array, tile: Tile) -> tuple[Array, Array | float]:
        scores, slope = self.squash.apply(q @ k.swapaxes(2, 3))
        scores = np.where(self.hidden(tile), -np.inf, scores)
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
