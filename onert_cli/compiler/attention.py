"""From the graph that decodes one token against a cache to one whose rows are all the tokens of some sequences.

Exports lay their caches out and mask them in many ways. So layouts are found by passing indices through the file's own
operators, and masks by computing them at a few positions.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from onert_cli.backends.train.layers.attention import Attention, Squash
from onert_cli.backends.train.layers.base import Movement, Node, Reshaping, require
from onert_cli.backends.train.reference import run_forward
from onert_cli.compiler.squashing import scalar_factor, squash_before
from onert_cli.errors import ModelError
from onert_cli.ir import Array, TrainableGraph, TrainableOperation

_REAL = np.dtype(np.float32)
_MASKING = frozenset({"ADD", "SELECT", "SELECT_V2"})
# What LiteRT-LM puts in a float mask, and a score that is as good as that.
_MASKED, _UNSEEN = -0.7 * float(np.finfo(np.float32).max), -1e3


class _Cache(NamedTuple):
    """How a product reads one: as the `new` tensors of all tokens so far, times `scale`."""

    new: int
    heads: int
    length: int
    scale: float


def attend_at_once(graph: TrainableGraph, position: int, mask: int | None) -> tuple[TrainableGraph, int]:
    """`position` and `mask` are inputs. Also gives the most tokens that a sequence can have."""
    finder, replacements, lengths = _Finder(graph, position, mask), {}, []
    for operation in graph.operations:
        if operation.opcode == "BATCH_MATMUL" and (softmax := finder.softmax_before(operation)):
            try:
                replacements[operation], length = finder.attention(operation, softmax)
            except ModelError as error:
                name = graph.operands[softmax.outputs[0]].name
                raise ModelError(f"its attention at '{name}' is of a kind that cannot be trained: {error}") from None
            lengths.append(length)
    require(lengths, "it has no attention over a cache that can be trained")
    operations = [replacements.get(operation, operation) for operation in graph.operations]
    return replace(graph, operations=operations).part(graph.outputs), min(lengths)


class _Finder:
    def __init__(self, graph: TrainableGraph, position: int, mask: int | None) -> None:
        self.graph, self.position, self.mask = graph, position, mask
        self.operands, self.producers = graph.operands, graph.producers()
        # Masks and places in the cache follow from the position alone.
        self.of_tokens = set(graph.inputs) - {position, mask}
        for operation in graph.operations:
            if not self.of_tokens.isdisjoint(operation.inputs.values()):
                self.of_tokens.update(operation.outputs)

    def softmax_before(self, product: TrainableOperation) -> TrainableOperation | None:
        before = self.producers.get(product.inputs[0])
        while before is not None and isinstance(before.layer, Reshaping):
            before = self.producers.get(before.inputs[0])
        return before if before is not None and before.opcode == "SOFTMAX" else None

    def attention(self, mixing: TrainableOperation, softmax: TrainableOperation) -> tuple[TrainableOperation, int]:
        unmasked = self._before_masks(softmax.inputs[0])
        scores, squash = squash_before(self.graph, self.producers, unmasked)
        scoring = self.producers.get(scores)
        if scoring is None or scoring.opcode != "BATCH_MATMUL":
            raise ModelError("its scores are not a product of queries and keys")
        require(not any(each.clamp for each in (scoring, softmax, mixing)), "its activations are quantized")
        keys, values = self._cache(scoring, has_slots_last=True), self._cache(mixing, has_slots_last=False)
        queries, result = scoring.inputs[0], self.operands[mixing.outputs[0]]
        group = self.operands[queries].size // self.operands[keys.new].size
        sizes = [self.operands[index].size for index in (scores, softmax.outputs[0])]
        require(
            values[1:] == (keys.heads, keys.length, 1)
            and sizes == [keys.heads * group * keys.length] * 2
            and self.operands[softmax.outputs[0]].shape[-1] == keys.length
            and result.size == group * self.operands[values.new].size,
            "its queries, keys and values do not go together head by head",
        )
        scale, beta = squash.scale * keys.scale, softmax.layer.beta
        squash = Squash(scale * beta) if squash.cap is None else Squash(scale, squash.cap * beta)
        require(squash.scale > 0 and (squash.cap is None or squash.cap > 0), "its scores are negated")
        inputs = dict(enumerate([queries, keys.new, values.new, self.position]))
        node = Node("ATTENTION", {}, {at: self.operands[index] for at, index in inputs.items()}, [result])
        layer = Attention(node, keys.heads, squash, self._window(unmasked, softmax.inputs[0], keys.length))
        return TrainableOperation(node.opcode, inputs, mixing.outputs, layer=layer, origin=mixing.origin), keys.length

    def _before_masks(self, index: int) -> int:
        while (before := self.producers.get(index)) and (
            before.opcode in _MASKING or isinstance(before.layer, Reshaping)
        ):
            scores = [each for each in before.inputs.values() if each in self.of_tokens]
            require(len(scores) == 1, "its mask depends on the tokens")
            index = scores[0]
        return index

    def _cache(self, product: TrainableOperation, has_slots_last: bool) -> _Cache:
        update, moves, scale = self._update_behind(product.inputs[1])
        old, new = (self.operands[update.inputs[at]] for at in (0, 1))
        axes = [axis for axis, length in enumerate(old.shape) if new.shape[axis] != length]
        require(len(axes) == 1 and new.shape[axes[0]] == 1, "a token does not take one slot of its cache")
        (axis,), length = axes, old.shape[axes[0]]
        positions = _some_positions(length)
        starts = self._compute(update.inputs[2], self._inputs_at(positions))
        require(len(starts) > 1 and np.array_equal(starts[:, axis], positions), "a token's slot is not its position")
        read = cells = np.arange(old.size, dtype=np.int32).reshape(1, *old.shape)
        for move in moves:
            (read,) = move.layer.forward(dict.fromkeys(move.inputs, read))
        read = read[0].swapaxes(-1, -2) if product.layer.transposed[1] != has_slots_last else read[0]
        read = np.broadcast_to(read, (*self.operands[product.outputs[0]].shape[:-2], *read.shape[-2:]))
        depth = read.shape[-1]
        heads = max(1, new.size // depth)
        require(
            not product.layer.transposed[0]
            and (read.shape[-2], heads * depth, read.size % old.size) == (length, new.size, 0)
            and (
                read.reshape(heads, -1, length, depth)
                == np.moveaxis(cells[0], axis, 0).reshape(length, heads, 1, depth).transpose(1, 2, 0, 3)
            ).all(),
            "it reads its cache in an unknown order",
        )
        return _Cache(update.inputs[1], heads, length, scale)

    def _update_behind(self, index: int) -> tuple[TrainableOperation, list[TrainableOperation], float]:
        """The operation that puts a token in the cache, those that then move the cache's values, and their factor."""
        moves: list[TrainableOperation] = []
        scale = 1.0
        while (before := self.producers.get(index)) is not None and before.clamp is None:
            if before.opcode == "DYNAMIC_UPDATE_SLICE" and before.inputs[0] in self.graph.inputs:
                return before, moves, scale
            if scaled := scalar_factor(self.graph, before):
                index, scale = scaled[0], scale * scaled[1]
            elif isinstance(before.layer, Movement) and len({*before.inputs.values()}) == len(before.outputs) == 1:
                index, moves = before.inputs[0], [before, *moves]
            else:
                break
        raise ModelError("its keys or values do not come from a float cache that the model itself updates")

    def _window(self, scores: int, masked: int, length: int) -> int:
        positions = _some_positions(length)
        marked = np.ones((len(positions), *self.operands[scores].shape), _REAL)
        given = {**self._inputs_at(positions), scores: marked}
        found = self._compute(masked, given).reshape(len(positions), -1, length)
        window, ages = int((found[-1, 0] == 1).sum()), positions[:, None, None] - np.arange(length)
        is_plain = np.where((ages >= 0) & (ages < window), found == 1, found < _UNSEEN).all()
        require(window and is_plain, "it adds more to its scores than a causal mask or a sliding window")
        return window

    def _inputs_at(self, positions: Array) -> dict[int, Array]:
        position = self.operands[self.position]
        given = {self.position: positions.astype(position.type).reshape(-1, *position.shape)}
        if self.mask is not None:
            mask = self.operands[self.mask]
            is_seen = np.arange(mask.size).reshape(mask.shape) <= positions.reshape(-1, *[1] * len(mask.shape))
            given[self.mask] = np.where(is_seen, 0, _MASKED).astype(_REAL) if mask.is_real else is_seen
        return given

    def _compute(self, wanted: int, given: Mapping[int, Array]) -> Array:
        part, values = self.graph.part([wanted], [*given, *self.graph.inputs]), dict(given)

        def value_of(index: int) -> Array:
            return values[index] if index in values else self.operands[index].values()[None]

        require(given.keys() >= set(part.inputs), "its slots depend on more than the position")
        for operation in part.operations:
            inputs = {at: value_of(index) for at, index in operation.inputs.items()}
            rows = max(map(len, inputs.values()), default=1)
            for index in operation.outputs:
                values[index] = np.empty((rows, *self.operands[index].shape), self.operands[index].runtime_dtype(_REAL))
            with np.errstate(all="ignore"):
                run_forward(operation.layer, operation.clamp, inputs, [values[index] for index in operation.outputs])
        return value_of(wanted)


def _some_positions(length: int) -> Array:
    return np.unique([0, 1, length // 7, length // 3, length // 2, length - 2, length - 1])
