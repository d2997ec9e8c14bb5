"""Attention over packed sequences. Their lengths differ from pass to pass, so its steps are bound as they run."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import cast

import numpy as np

from onert_cli.backends.function import LateSteps, LayerScopeTensor, Scope, Step, Tensors
from onert_cli.backends.train.layers.attention import KEYS, POSITIONS, QUERIES, TILE, VALUES, Attention, Tile
from onert_cli.backends.train.native import _kernels
from onert_cli.backends.train.native.function import NativeFunction
from onert_cli.backends.train.native.steps import Combine, InstructionSet
from onert_cli.backends.train.reference import Site
from onert_cli.ir import Array

# Scratch for one tile: the shares, the tanh of capped scores and the shares' gradient.
_LAYERS_OF_SCRATCH = 3


class AttentionFunction(NativeFunction):
    """Backward computes the shares again, so memory grows with the length of a sequence and not with its square."""

    can_add = False

    def __init__(self, site: Site, isa: InstructionSet) -> None:
        super().__init__(site, isa)
        self.layer = cast(Attention, site.layer)

    def layer_scope_tensors(self) -> Mapping[str, LayerScopeTensor]:
        return self.scratch_for_each_pass((_LAYERS_OF_SCRATCH, self.layer.heads, self.layer.group, TILE))

    def adds_gradient(self, position: int) -> bool:
        return True

    def forward(self, tensors: Tensors, training: bool) -> list[Step]:
        return [LateSteps(partial(self._forward, tensors))]

    def backward(self, tensors: Tensors) -> list[Step]:
        return [LateSteps(partial(self._backward, tensors))]

    def _forward(self, tensors: Tensors) -> Iterator[Step]:
        for tile in self.layer.tiles(tensors.inputs[POSITIONS]):
            scratch = self._scratch(tensors, Scope.FORWARD, tile)
            y, v = self._of_queries(tensors.outputs[0], tile), self._of_keys(tensors.inputs[VALUES], tile)
            yield _kernels.join(*self._shares(tensors, tile, scratch), self._mix(y, scratch[0], v))

    def _backward(self, tensors: Tensors) -> Iterator[Step]:
        bind, squash, gradients = self.isa.bind, self.layer.squash, tensors.input_gradients
        for tile in self.layer.tiles(tensors.inputs[POSITIONS]):
            shares, bent, dscores = scratch = self._scratch(tensors, Scope.BACKWARD, tile)
            q, dy = (self._of_queries(x, tile) for x in (tensors.inputs[QUERIES], tensors.output_gradients[0]))
            k, v = (self._of_keys(tensors.inputs[at], tile) for at in (KEYS, VALUES))
            mean = np.zeros((*shares.shape[:3], 1), np.float32)
            steps = [
                *self._shares(tensors, tile, scratch),
                self._compare(dscores, dy, v),
                bind("multiply", mean, dscores, shares, combine=Combine.ADD),
                bind("times_difference", dscores, shares, dscores, mean, p=squash.scale * (squash.cap or 1)),
            ]
            if squash.cap is not None:
                steps.append(bind("tanh_gradient", dscores, dscores, bent))
            if QUERIES in gradients:
                steps.append(self._mix(self._of_queries(gradients[QUERIES], tile), dscores, k, adds=True))
            for at, factors in ((KEYS, (dscores, q)), (VALUES, (shares, dy))):
                if at in gradients:
                    steps.append(self._hand_back(self._of_keys(gradients[at], tile), *factors))
            yield _kernels.join(*steps)

    def _of_queries(self, x: Array, tile: Tile) -> Array:
        return self.layer.by_head(x, tile.queries, self.layer.group)

    def _of_keys(self, x: Array, tile: Tile) -> Array:
        return self.layer.by_head(x, tile.keys)

    def _scratch(self, tensors: Tensors, scope: Scope, tile: Tile) -> Array:
        """Each layer is [heads, group, queries, keys]."""
        shape = _LAYERS_OF_SCRATCH, self.layer.heads, self.layer.group, len(tile.queries), len(tile.keys)
        return tensors.scratch[scope.value].reshape(-1)[: math.prod(shape)].reshape(shape)

    def _shares(self, tensors: Tensors, tile: Tile, scratch: Array) -> list[Step]:
        bind, squash, (shares, bent, _) = self.isa.bind, self.layer.squash, scratch
        q, k = self._of_queries(tensors.inputs[QUERIES], tile), self._of_keys(tensors.inputs[KEYS], tile)
        mask = self.layer.mask(tile)[None, None]
        peak, total = np.zeros((2, *shares.shape[:3], 1), np.float32)
        peak.fill(-np.inf)
        steps = [self._compare(shares, q, k)]
        if squash.cap is not None:
            steps += bind("scale", bent, shares, p=squash.scale), bind("tanh", bent, bent)
        return [
            *steps,
            bind("add", shares, shares if squash.cap is None else bent, mask),
            bind("copy", peak, shares, combine=Combine.MAXIMUM),
            bind("exp_difference", shares, shares, peak, p=squash.cap or squash.scale),
            bind("copy", total, shares, combine=Combine.ADD),
            bind("divide", shares, shares, total),
        ]

    def _compare(self, scores: Array, of_queries: Array, of_keys: Array) -> Step:
        return self.isa.plain_product(scores[..., None, :], of_queries[..., None], of_keys.swapaxes(2, 3)[:, :, None])

    def _mix(self, of_queries: Array, scores: Array, of_keys: Array, adds: bool = False) -> Step:
        return self.isa.plain_product(of_queries[..., None, :], scores[..., None], of_keys[:, :, None], adds)

    def _hand_back(self, of_keys: Array, scores: Array, of_queries: Array) -> Step:
        return self.isa.plain_product(of_keys[:, :, None], scores[..., None], of_queries[..., None, :], adds=True)
