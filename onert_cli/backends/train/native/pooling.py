"""Pools, region by region."""

from collections.abc import Iterator
from typing import cast

from onert_cli.backends.function import Opening, Step, Tensors
from onert_cli.backends.train.layers.pooling import Pool
from onert_cli.backends.train.native.function import NativeFunction
from onert_cli.backends.train.native.regions import Grid, Region, by_output, is_cheap_to_cut, regions
from onert_cli.backends.train.native.steps import Combine, InstructionSet
from onert_cli.backends.train.reference import Site
from onert_cli.ir import Array


def _grid(images: Array) -> Grid:
    return Grid(images, images.reshape(-1, *images.shape[2:]))


class PoolFunction(NativeFunction):
    @staticmethod
    def fits(site: Site) -> bool:
        return is_cheap_to_cut(cast(Pool, site.layer).window, by_output)

    def views(self, x: Array, y: Array) -> Iterator[tuple[Region, Array, Array]]:
        for region in regions(cast(Pool, self.site.layer).window, by_output):
            yield region, region.of_input(_grid(x)), region.of_output(_grid(y))

    def begin_backward(self, tensors: Tensors) -> list[Step]:
        """Windows may overlap or leave gaps, so their terms are added to zeros."""
        return self.mask(tensors) + ([] if self.adds_gradient(0) else [self.isa.fill(tensors.input_gradients[0])])


class MaxPoolFunction(PoolFunction):
    def __init__(self, site: Site, isa: InstructionSet) -> None:
        super().__init__(site, isa)
        self.keeps_outputs = True

    @staticmethod
    def fits(site: Site) -> bool:
        """Backward looks for the output among the inputs, so it must not have been rounded."""
        return PoolFunction.fits(site) and not (site.wanted and site.clamp and site.clamp.step)

    def take_over(self, position: int, opening: Opening) -> bool:
        """An output is the input that gets its gradient, so the work can be done on the smaller tensor."""
        if self.site.clamp is None and not self.adds_gradient(0):
            self.taken_over = opening
        return self.taken_over is not None

    def forward(self, tensors: Tensors, training: bool) -> list[Step]:
        views = self.views(tensors.inputs[0], tensors.outputs[0])
        return [self.isa.bind("max_pool", y, x, clamp=self.site.clamp) for _, x, y in views]

    def backward(self, tensors: Tensors) -> list[Step]:
        values = self.views(tensors.inputs[0], tensors.outputs[0])
        gradients = self.views(tensors.input_gradients[0], tensors.output_gradients[0])
        steps = self.isa.pass_gate(tensors.output_gradients[0], self.gate(tensors, tensors.outputs[0]))
        window = cast(Pool, self.site.layer).window
        # Windows that lie side by side write each cell once, and all of them unless some are left over.
        is_tiled = window.strides == window.kernel and not self.adds_gradient(0)
        is_covered = is_tiled and all(size % k == 0 for size, k in zip(window.input, window.kernel, strict=True))
        steps += self.mask(tensors) if is_covered and not any(window.padding) else self.begin_backward(tensors)
        return steps + [
            self.isa.bind("max_pool_gradient", dy, y, x, dx, combine=Combine(not is_tiled))
            for (_, x, y), (_, dx, dy) in zip(values, gradients, strict=True)
        ]


class AveragePoolFunction(PoolFunction):
    def forward(self, tensors: Tensors, training: bool) -> list[Step]:
        output = tensors.outputs[0]
        views = self.views(tensors.inputs[0], output)
        terms = (self.isa.bind("scale", y, x, combine=Combine.ADD, p=1 / r.taps) for r, x, y in views)
        return [self.isa.fill(output), *terms, *self.isa.clamp(output, self.site.clamp)]

    def backward(self, tensors: Tensors) -> list[Step]:
        views = self.views(tensors.input_gradients[0], tensors.output_gradients[0])
        terms = (self.isa.bind("scale", dx, dy, combine=Combine.ADD, p=1 / r.taps) for r, dx, dy in views)
        return [*self.begin_backward(tensors), *terms]
