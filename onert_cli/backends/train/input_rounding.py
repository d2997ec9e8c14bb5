"""Runs a dynamic-range layer on its input as the runtime rounds it. Gradients pass straight through."""

from collections.abc import Mapping
from dataclasses import replace

from onert_cli.backends.function import LayerScopeTensor, Scope, Step, Tensors, TrainableFunction
from onert_cli.backends.train.kernels import Kernels
from onert_cli.backends.train.layers.recurrent import Recurrent
from onert_cli.backends.train.reference import ReferenceFunction, Site
from onert_cli.backends.train.wrapper import Wrapper
from onert_cli.ir import InputRounding

ROUNDED, REACH = "rounded input", "reach of the input"


def rounding_function(
    site: Site, rounding: InputRounding, kernels: Kernels, dtype: str, in_training: bool
) -> TrainableFunction:
    """Forward-only passes always round. Training passes do if `in_training`."""
    if isinstance(site.layer, Recurrent):
        rounded = ReferenceFunction(replace(site, layer=site.layer.with_input_rounding(rounding)))
        return rounded if in_training else _RoundedCell(kernels.function(site), rounded)
    return _RoundedInput(site, rounding, kernels, dtype, in_training)


class _RoundedCell(Wrapper):
    """A recurrent layer rounds its state at every step too, which only its NumPy form does."""

    def __init__(self, exact: TrainableFunction, rounded: TrainableFunction) -> None:
        super().__init__(exact)
        self.rounded = rounded

    def forward(self, tensors: Tensors, training: bool) -> list[Step]:
        return (self.inner if training else self.rounded).forward(tensors, training)


class _RoundedInput(Wrapper):
    """The layer reads a rounded copy, since the input may have other readers."""

    def __init__(self, site: Site, rounding: InputRounding, kernels: Kernels, dtype: str, in_training: bool) -> None:
        super().__init__(kernels.function(site))
        self.rounding, self.kernels, self.dtype, self.in_training = rounding, kernels, dtype, in_training
        self.input = site.inputs[rounding.position]
        self.keeps_copy = in_training and bool(site.wanted) and rounding.position in self.kept_inputs
        if self.keeps_copy:
            self.kept_inputs = [position for position in self.kept_inputs if position != rounding.position]

    def layer_scope_tensors(self) -> Mapping[str, LayerScopeTensor]:
        x, scope = self.input, Scope.FORWARD_TO_BACKWARD if self.keeps_copy else Scope.FORWARD
        return {
            **super().layer_scope_tensors(),
            ROUNDED: LayerScopeTensor(x.shape, scope, self.dtype, x.per_sample),
            REACH: LayerScopeTensor((2, x.size // self.rounding.length), Scope.FORWARD, self.dtype, x.per_sample),
        }

    def forward(self, tensors: Tensors, training: bool) -> list[Step]:
        if training and not self.in_training:
            return self.inner.forward(tensors, training)
        x, scratch = tensors.inputs[self.rounding.position], tensors.scratch
        steps = self.kernels.round_input(self.rounding, scratch[ROUNDED], x, scratch[REACH])
        return [*steps, *self.inner.forward(self._with_copy(tensors), training)]

    def backward(self, tensors: Tensors) -> list[Step]:
        return self.inner.backward(self._with_copy(tensors) if self.keeps_copy else tensors)

    def _with_copy(self, tensors: Tensors) -> Tensors:
        return replace(tensors, inputs={**tensors.inputs, self.rounding.position: tensors.scratch[ROUNDED]})
