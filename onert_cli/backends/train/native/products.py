"""Convolutions and matrix products, which are all the product kernel on different views."""

from typing import NamedTuple, cast

import numpy as np

from onert_cli.backends.function import Opening, Step, Tensors
from onert_cli.backends.train.layers.base import Layer, align
from onert_cli.backends.train.layers.convolution import (
    Convolution,
    DepthwiseConv2D,
    GroupedConvolution,
    TransposedConvolution,
)
from onert_cli.backends.train.layers.linear import Affine, BatchMatMul, FullyConnected
from onert_cli.backends.train.layers.window import Window
from onert_cli.backends.train.native.function import NativeFunction
from onert_cli.backends.train.native.regions import (
    Grid,
    by_input,
    by_kernel,
    by_output,
    is_cheap_to_cut,
    regions,
)
from onert_cli.backends.train.native.steps import NARROWEST, Gate, InstructionSet
from onert_cli.backends.train.reference import Site
from onert_cli.ir import Array, Clamp

# A fully connected layer is a convolution over no axes.
_POINT = Window((), (), (), (), (), ())


class Factors(NamedTuple):
    """A backward pass's arrays, with None for a gradient that nobody needs."""

    x: Array
    w: Array
    dy: Array
    dx: Array | None
    dw: Array | None


def _window(layer: Layer) -> Window:
    return layer.window if isinstance(layer, Convolution | TransposedConvolution) else _POINT


def _filters(layer: Affine, w: Array) -> Array:
    """The file's weights as a view [*kernel, groups, features of a group, channels of a group]."""
    if isinstance(layer, DepthwiseConv2D):
        return w.reshape(*layer.window.kernel, -1, layer.multiplier, 1)
    if isinstance(layer, GroupedConvolution | TransposedConvolution):
        w = w.transpose(layer.weight_axes)
    groups = layer.groups if isinstance(layer, GroupedConvolution) else 1
    return np.moveaxis(w.reshape(groups, -1, *w.shape[1:]), (0, 1), (-3, -2))


class AffineFunction(NativeFunction):
    """A window joins an image, filters and a map of features. Any one follows from the other two.

    A transposed convolution is given the features and gives the image; the others go the opposite way.
    """

    def __init__(self, site: Site, isa: InstructionSet) -> None:
        super().__init__(site, isa)
        self.layer = layer = cast(Affine, site.layer)
        self.window = _window(layer)
        self.is_transposed = isinstance(layer, TransposedConvolution)
        partners = {1: layer.data_position, layer.data_position: 1}
        self.kept_inputs = [partners[position] for position in site.wanted if position in partners]
        if layer.bias_position in site.wanted:
            self.opening = Opening(site.clamp, layer.bias_position)

    @staticmethod
    def fits(site: Site) -> bool:
        return is_cheap_to_cut(_window(site.layer), by_input, by_kernel, by_output)

    def forward(self, tensors: Tensors, training: bool) -> list[Step]:
        x, w, y = tensors.inputs[self.layer.data_position], tensors.inputs[1], tensors.outputs[0]
        bias = tensors.inputs.get(self.layer.bias_position)
        return self._convolve(y, x, w, self.is_transposed, bias, self.site.clamp)

    def take_over(self, position: int, opening: Opening) -> bool:
        x, layer = self.site.inputs[position], self.layer
        reads_channels = not isinstance(layer, FullyConnected) or x.shape[-1] == layer.depth
        if position != layer.data_position or not reads_channels:
            return False
        self.taken_over = opening
        self.kept_inputs = [*self.kept_inputs, position] if opening.clamp else self.kept_inputs
        return True

    def backward(self, tensors: Tensors) -> list[Step]:
        x, w, dy = tensors.inputs[self.layer.data_position], tensors.inputs[1], tensors.output_gradients[0]
        if self.opening is None or self.opening.bias_position is None:
            steps = self.mask(tensors)
        else:
            dbias = tensors.input_gradients[self.opening.bias_position].reshape(-1)
            steps = self.isa.pass_gate(dy, Gate(tensors.outputs[0], dbias, self.site.clamp))
        dx, dw = (tensors.input_gradients.get(position) for position in (self.layer.data_position, 1))
        return steps + self.differentiate(Factors(x, w, dy, dx, dw), self.gate(tensors, x), tensors)

    def differentiate(self, factors: Factors, gate: Gate | None, tensors: Tensors) -> list[Step]:
        x, w, dy, dx, dw = factors
        steps = [] if dw is None else self._correlate(dw, *((dy, x) if self.is_transposed else (x, dy)))
        if dx is None:
            return steps
        adds = self.adds_gradient(self.layer.data_position)
        image, features, filters = self._grids(*((dy, dx) if self.is_transposed else (dx, dy)), w)
        if gate is None or self.is_transposed or not NARROWEST <= filters.view.shape[-1] == dx.shape[-1]:
            return steps + self._convolve(dx, dy, w, not self.is_transposed, adds=adds) + self.isa.pass_gate(dx, gate)
        values = self._grids(x, dy, w)[0]
        for region in regions(self.window, by_input):
            views = region.of_input(image), region.of_output(features), region.of_kernel(filters)
            steps.append(self.isa.gated_product(*views, gate._replace(values=region.of_input(values)), adds))
        return steps

    def _grids(self, image: Array, features: Array, w: Array) -> tuple[Grid, Grid, Grid]:
        """All with the channel axes [groups, features of a group, channels of a group]."""
        filters = _filters(self.layer, w[0])
        groups, width, depth = filters.shape[-3:]
        return (
            Grid(image, image.reshape(-1, *self.window.input, groups, 1, depth)),
            Grid(features, features.reshape(-1, *self.window.output, groups, width, 1)),
            Grid(w, filters[None]),
        )

    def _convolve(
        self,
        target: Array,
        source: Array,
        w: Array,
        gives_image: bool,
        bias: Array | None = None,
        clamp: Clamp | None = None,
        adds: bool = False,
    ) -> list[Step]:
        image, features, filters = self._grids(*((target, source) if gives_image else (source, target)), w)
        steps = []
        for region in regions(self.window, by_input if gives_image else by_output):
            c, a = region.of_output(features), region.of_input(image)
            if gives_image:
                c, a = a, c
            offsets = None if bias is None else bias.reshape((1,) * (c.ndim - 3) + c.shape[-3:])
            steps.append(self.isa.product(c, a, region.of_kernel(filters), offsets, clamp, adds))
        return steps

    def _correlate(self, dw: Array, image_values: Array, feature_values: Array) -> list[Step]:
        image, features, filters = self._grids(image_values, feature_values, dw)
        # One tap of wide filters is work enough to fill the registers, and then each weight is written once.
        cut = by_kernel if filters.view.shape[-1] > 16 else by_output
        return [
            self.isa.product(r.of_kernel(filters), r.of_input(image), r.of_output(features), adds=True)
            for r in regions(self.window, cut)
        ]


class MatMulFunction(NativeFunction):
    """Every array is viewed as [*batch, height, depth, width], with length 1 on the axes that it lacks."""

    def forward(self, tensors: Tensors, training: bool) -> list[Step]:
        a, b = (self._factor(position, tensors.inputs[position]) for position in (0, 1))
        return [self.isa.product(tensors.outputs[0][..., None, :], a, b, clamp=self.site.clamp)]

    def backward(self, tensors: Tensors) -> list[Step]:
        dy, steps = tensors.output_gradients[0][..., None, :], self.mask(tensors)
        for position, dx in tensors.input_gradients.items():
            other = self._factor(1 - position, tensors.inputs[1 - position])
            adds = self.adds_gradient(position)
            steps.append(self.isa.product(self._factor(position, dx), dy, other, adds=adds))
        return steps

    def _factor(self, position: int, x: Array) -> Array:
        layer = cast(BatchMatMul, self.site.layer)
        x = align(x, len(layer.output_shapes[0]) + 1)
        x = x.swapaxes(-1, -2) if layer.transposed[position] else x
        return x[..., None, :, :] if position else x[..., None]
