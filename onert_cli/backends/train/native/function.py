"""What the native functions have in common."""

from collections.abc import Mapping

import numpy as np

from onert_cli.backends.function import TOTALS, LayerScopeTensor, Opening, Scope, Step, Tensors
from onert_cli.backends.train.native.steps import Gate, InstructionSet
from onert_cli.backends.train.reference import ReferenceFunction, Site
from onert_cli.ir import Array, Shape


class NativeFunction(ReferenceFunction):
    """A layer's work as C steps. It keeps no more for backward than the NumPy form does."""

    can_add = divides = True

    def __init__(self, site: Site, isa: InstructionSet) -> None:
        super().__init__(site)
        self.isa = isa
        self.opening = Opening(site.clamp) if site.clamp else None
        self.taken_over: Opening | None = None
        self._added: set[int] = set()

    @staticmethod
    def fits(site: Site) -> bool:
        """Whether it computes this site, given real tensors and weights that all samples share."""
        return True

    def adds_gradient(self, position: int) -> bool:
        return position in self._added or super().adds_gradient(position)

    def add_to(self, position: int) -> None:
        self._added.add(position)

    def scratch_for_each_pass(self, shape: Shape) -> Mapping[str, LayerScopeTensor]:
        """A tensor for forward and another for backward, each named after its scope."""
        per_sample, scopes = self.site.outputs[0].per_sample, (Scope.FORWARD, Scope.BACKWARD)
        return {scope.value: LayerScopeTensor(shape, scope, per_sample=per_sample) for scope in scopes}

    def mask(self, tensors: Tensors) -> list[Step]:
        """Zero the outputs' gradients wherever the clamp was reached."""
        if self.opening is None or (clamp := self.opening.clamp) is None:
            return []
        pairs = zip(tensors.output_gradients, tensors.outputs, strict=True)
        return [self.isa.bind("inside", dy, dy, y, p=clamp.low, q=clamp.high) for dy, y in pairs]

    def gate(self, tensors: Tensors, values: Array) -> Gate | None:
        """The opening that it has taken over, if any. `values` reach the clamp where that input does."""
        if self.taken_over is None:
            return None
        totals = tensors.scratch[TOTALS] if TOTALS in tensors.scratch else np.zeros(values.shape[-1], np.float32)
        return Gate(values, totals.reshape(-1), self.taken_over.clamp)
