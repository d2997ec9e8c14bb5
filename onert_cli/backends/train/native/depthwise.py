"""The 3x3 depthwise convolution, which has kernels of its own."""

import numpy as np

from onert_cli.backends.function import Step, Tensors
from onert_cli.backends.train.layers.convolution import DepthwiseConv2D
from onert_cli.backends.train.native.products import AffineFunction, Factors
from onert_cli.backends.train.native.steps import NARROWEST, Combine, Gate, as_images
from onert_cli.backends.train.reference import Site


class DepthwiseFunction(AffineFunction):
    @staticmethod
    def fits(site: Site) -> bool:
        layer = site.layer
        if not isinstance(layer, DepthwiseConv2D) or layer.multiplier > 1 or layer.output_shapes[0][-1] % NARROWEST:
            return False
        window = layer.window
        is_usual = window.kernel == (3, 3) and window.dilations == (1, 1) and window.strides in ((1, 1), (2, 2))
        return is_usual and AffineFunction.fits(site)

    def forward(self, tensors: Tensors, training: bool) -> list[Step]:
        x, w, y = tensors.inputs[0], tensors.inputs[1], tensors.outputs[0]
        bias = tensors.inputs.get(2, np.zeros(y.shape[-1], np.float32)).reshape(1, 1, -1)
        operands, (top, left) = map(as_images, (y, x, w, bias)), self.window.padding
        return [self.isa.bind(f"depthwise_{self.window.strides[0]}", *operands, clamp=self.site.clamp, p=top, q=left)]

    def differentiate(self, factors: Factors, gate: Gate | None, tensors: Tensors) -> list[Step]:
        x, w, dy, dx, dw = factors
        if dx is None or dw is None:
            return super().differentiate(factors, gate, tensors)
        _, totals, clamp = gate or Gate(x, np.zeros(x.shape[-1], np.float32), None)
        kernel, (top, left) = f"depthwise_gradients_{self.window.strides[0]}", self.window.padding
        operands = map(as_images, (dx, dy, dw, totals.reshape(1, 1, -1), x, w))
        return [self.isa.bind(kernel, *operands, combine=Combine(self.adds_gradient(0)), clamp=clamp, p=top, q=left)]
