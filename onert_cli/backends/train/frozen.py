"""Layers whose frozen weights stay as the file stores them. As floats they would take two to eight times as much."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from onert_cli.backends.function import LayerScopeTensor, Opening, Scope, Step, Tensors, TrainableFunction
from onert_cli.backends.train.kernels import Kernels
from onert_cli.backends.train.layers.base import Layer
from onert_cli.backends.train.layers.indexing import Lookup
from onert_cli.backends.train.layers.linear import Affine, BatchMatMul
from onert_cli.backends.train.reference import Site
from onert_cli.backends.train.wrapper import Wrapper
from onert_cli.ir import Array

_WIDENED = "widened weights"


def storable_position(layer: Layer) -> int | None:
    """The input that this layer can be given as it is stored."""
    if isinstance(layer, Lookup):
        return layer.table_position if layer.width * layer.table_shape[0] == np.prod(layer.table_shape) else None
    return 1 if isinstance(layer, Affine | BatchMatMul) else None


def reading_stored(function: TrainableFunction, site: Site, kernels: Kernels, dtype: str) -> TrainableFunction:
    """`function`, for tensors that lack the input at `storable_position`."""
    return _StoredLookup(site) if isinstance(site.layer, Lookup) else _Widening(function, site, kernels, dtype)


class _Widening(Wrapper):
    """Each pass widens the weights anew, into memory that the next layer's take over."""

    def __init__(self, inner: TrainableFunction, site: Site, kernels: Kernels, dtype: str) -> None:
        super().__init__(inner)
        self.stored, self.kernels, self.dtype = site.inputs[1], kernels, dtype
        self.opening = inner.opening

    def hand_over(self) -> None:
        self.inner.hand_over()

    def take_over(self, position: int, opening: Opening) -> bool:
        takes = self.inner.take_over(position, opening)
        self.kept_inputs = self.inner.kept_inputs
        return takes

    def layer_scope_tensors(self) -> Mapping[str, LayerScopeTensor]:
        own = {
            f"{_WIDENED} {scope.value}": LayerScopeTensor(self.stored.shape, scope, self.dtype, per_sample=False)
            for scope in (Scope.FORWARD, Scope.BACKWARD)
        }
        return {**super().layer_scope_tensors(), **own}

    def forward(self, tensors: Tensors, training: bool) -> list[Step]:
        step, tensors = self._widen(tensors, Scope.FORWARD)
        return [step, *self.inner.forward(tensors, training)]

    def backward(self, tensors: Tensors) -> list[Step]:
        step, tensors = self._widen(tensors, Scope.BACKWARD)
        return [step] * (1 in self.kept_inputs) + self.inner.backward(tensors)

    def _widen(self, tensors: Tensors, scope: Scope) -> tuple[Step, Tensors]:
        weights = tensors.scratch[f"{_WIDENED} {scope.value}"]
        inputs = dict(sorted({**tensors.inputs, 1: weights}.items()))
        return self.kernels.widen(weights, self.stored), replace(tensors, inputs=inputs)


class _StoredLookup(TrainableFunction):
    """Only the rows that are read are decoded."""

    def __init__(self, site: Site) -> None:
        self.site, self.layer = site, cast(Lookup, site.layer)

    def forward(self, tensors: Tensors, training: bool) -> list[Step]:
        return [partial(self._look_up, tensors.inputs[self.layer.index_position], tensors.outputs[0])]

    def backward(self, tensors: Tensors) -> list[Step]:
        return []

    def _look_up(self, indices: Array, y: Array) -> None:
        table = self.site.inputs[self.layer.table_position]
        y[...] = table.rows(self.layer.rows(indices).reshape(-1)).values().reshape(y.shape)
        if self.site.clamp is not None:
            self.site.clamp.apply(y)
