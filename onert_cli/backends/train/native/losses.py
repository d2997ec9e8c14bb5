"""The two usual losses from elementwise steps, so that a micro-batch needs Python only to come and go."""

from collections.abc import Mapping

import numpy as np

from onert_cli.backends.function import LayerScopeTensor, Scope, Step, Tensors
from onert_cli.backends.train.losses import Loss, LossFunction, categorical_crossentropy, mean_squared_error
from onert_cli.backends.train.native.steps import Combine, InstructionSet
from onert_cli.ir import Array, Clamp


class NativeLossFunction(LossFunction):
    """Arrays are [samples, outer, width, inner]."""

    def __init__(self, loss: Loss, isa: InstructionSet) -> None:
        super().__init__(loss, "float32")
        self.isa = isa
        _, outer, width, inner = loss.layout
        self.is_squared = loss.formula is mean_squared_error
        self.share = 1 / (outer * inner * (width if self.is_squared else 1))

    @staticmethod
    def fits(loss: Loss) -> bool:
        return loss.formula is categorical_crossentropy or (loss.formula is mean_squared_error and not loss.has_gaps)

    def layer_scope_tensors(self) -> Mapping[str, LayerScopeTensor]:
        samples, outer, _, inner = self.loss.layout
        shapes = {"work": self.loss.layout, "total": (samples, outer, 1, inner), "mass": (samples, outer, 1, inner)}
        shapes |= {"labels": self.loss.layout, "count": (samples, 1, 1, 1)} if self.loss.has_gaps else {}
        scratch = {name: LayerScopeTensor(shape, Scope.FORWARD) for name, shape in shapes.items()}
        return {**super().layer_scope_tensors(), **scratch}

    def forward(self, tensors: Tensors, training: bool) -> list[Step]:
        isa, scratch = self.isa, {name: each.reshape(-1, *each.shape[2:]) for name, each in tensors.scratch.items()}
        x, y, losses = self._shaped(tensors.inputs[0]), self._shaped(tensors.inputs[1]), tensors.outputs[0]
        losses, slope = losses.reshape(-1, 1, 1, 1), scratch.get("slope") if training else None
        if self.is_squared:
            error = scratch["work"] if slope is None else slope
            return [
                isa.bind("error", error, x, y, p=self.loss.scale),
                *isa.sum("multiply", losses, error, error, p=self.share),
            ]
        shifted, total, mass = scratch["work"], scratch["total"], scratch["mass"]
        steps, y = (self._close_gaps(y, scratch), scratch["labels"]) if self.loss.has_gaps else ([], y)
        # The two floors matter only where every class is masked.
        steps += [
            isa.bind("scale", shifted, x, p=self.loss.scale),
            isa.fill(total, float(np.finfo(np.float32).min)),
            isa.bind("copy", total, shifted, combine=Combine.MAXIMUM),
            isa.bind("subtract", shifted, shifted, total),
            *isa.sum("exp", total, shifted),
            *isa.clamp(total, Clamp(low=1)),
        ]
        if slope is not None:
            steps += [
                *isa.sum("copy", mass, y),
                isa.bind("divide", mass, mass, total),
                isa.bind("exp", slope, shifted),
                isa.bind("multiply_subtract", slope, slope, mass, y),
            ]
        # Each position's loss first, so that the long sum runs along contiguous values.
        steps += [isa.bind("log", total, total), *isa.sum("surprise", mass, y, total, shifted)]
        return steps + isa.sum("scale", losses, mass, p=self.share)

    def _close_gaps(self, y: Array, scratch: Mapping[str, Array]) -> list[Step]:
        """A cross-entropy is linear in its labels, so those that count are scaled up, and the others become zeros."""
        isa, first, factor, count = self.isa, y[:, :, :1], scratch["mass"], scratch["count"]
        return [
            *isa.sum("is_number", count, first),
            isa.bind("is_number", factor, first, p=first[0].size),
            isa.bind("dividend_gradient", factor, factor, count),
            isa.bind("number_times", scratch["labels"], y, factor),
        ]

    def backward(self, tensors: Tensors) -> list[Step]:
        arrays = tensors.input_gradients[0], tensors.scratch["slope"], tensors.inputs[2]
        factor = self.loss.scale * self.share * (2 if self.is_squared else 1)
        return [self.isa.bind("multiply", *map(self._shaped, arrays), p=factor)]

    def _shaped(self, x: Array) -> Array:
        samples, outer, _, inner = self.loss.layout
        return x.reshape(len(x) * samples, outer, -1, inner)
