"""Convolutions. Images are [batch, height, width, channels]."""

import copy
import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from onert_cli.backends.train.layers.base import Kind, Node, require
from onert_cli.backends.train.layers.linear import Affine
from onert_cli.backends.train.layers.window import Window
from onert_cli.ir import Array, Shape


@dataclass(frozen=True)
class Correlation:
    """A grouped convolution and its two adjoints, each one matrix product per group over unfolded windows.

    Transposed by `weight_axes`, w is [output channels, *kernel, input channels / groups].
    """

    window: Window
    weight_axes: Shape
    groups: int = 1

    def forward(self, x: Array, w: Array) -> Array:
        y = self._columns(x) @ self._filters(w).swapaxes(1, 2)
        return y.swapaxes(0, 1).reshape(*x.shape[:2], *self.window.output, -1)

    def data_gradient(self, dy: Array, w: Array) -> Array:
        dy_groups = self._by_group(dy)
        cells = np.split(self._filters(w), self.window.cells, axis=2)
        return self.window.scatter(
            (dy_groups @ np.ascontiguousarray(cell)).swapaxes(0, 1).reshape(*dy.shape[:-1], -1) for cell in cells
        )

    def weight_gradient(self, dy: Array, x: Array) -> Array:
        dw = self._by_group(dy).swapaxes(1, 2) @ self._columns(x)
        return dw.reshape(dy.shape[-1], *self.window.kernel, -1).transpose(np.argsort(self.weight_axes))

    def _columns(self, x: Array) -> Array:
        """[groups, windows, kernel cells * channels of a group]"""
        patches = self.window.patches(x)
        grouped = np.moveaxis(patches.reshape(*patches.shape[:-1], self.groups, -1), -2, 0)
        return np.ascontiguousarray(grouped).reshape(self.groups, -1, self.window.cells * grouped.shape[-1])

    def _filters(self, w: Array) -> Array:
        """[groups, filters of a group, kernel cells * channels of a group]"""
        w = w.transpose(self.weight_axes)
        return w.reshape(self.groups, len(w) // self.groups, -1)

    def _by_group(self, dy: Array) -> Array:
        return dy.reshape(-1, self.groups, dy.shape[-1] // self.groups).swapaxes(0, 1)


def _reordered_weight_shape(node: Node, axes: Shape) -> Shape:
    shape = node.filled_shape(1, len(axes))
    return tuple(shape[axis] for axis in axes)


class Convolution(Affine):
    window: Window

    def place_window(self, kernel: Shape, output_channels: int) -> None:
        batch, *size, channels = self.node.filled_shape(0, len(kernel) + 2)
        self.window = Window.from_options(tuple(size), kernel, self.node.options)
        self.window.check_limits(batch * channels)
        self.check_bias(output_channels)
        self.output_shapes = [(batch, *self.window.output, output_channels)]

    def padding_for_itself(self, size: Shape, before: Shape) -> "Convolution":
        """This layer on an input of `size`, which a PAD used to shift by `before`."""
        twin = copy.copy(self)
        padding = tuple(map(sum, zip(self.window.padding, before, strict=True)))
        twin.window = replace(self.window, input=size, padding=padding)
        return twin


class GroupedConvolution(Convolution):
    weight_axes: ClassVar[Shape]

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        filters, *kernel, depth = _reordered_weight_shape(node, self.weight_axes)
        self.place_window(tuple(kernel), filters)
        channels = node.shape(0)[-1]
        self.groups = channels // depth
        require(
            channels % depth == 0 and filters % self.groups == 0,
            f"{filters} filters of depth {depth} do not fit {channels} input channels",
        )

    @property
    def _correlation(self) -> Correlation:
        return Correlation(self.window, self.weight_axes, self.groups)

    def product(self, x: Array, w: Array) -> Array:
        return self._correlation.forward(x, w)

    def data_gradient(self, dy: Array, w: Array) -> Array:
        return self._correlation.data_gradient(dy, w)

    def weight_gradient(self, dy: Array, x: Array) -> Array:
        return self._correlation.weight_gradient(dy, x)


class Conv2D(GroupedConvolution):
    """Weights are [output channels, height, width, input channels / groups]."""

    opcode = "CONV_2D"
    weight_axes = (0, 1, 2, 3)


class Conv3D(GroupedConvolution):
    """Weights are [depth, height, width, input channels, output channels]."""

    opcode = "CONV_3D"
    weight_axes = (4, 0, 1, 2, 3)


class DepthwiseConv2D(Convolution):
    """Weights are [1, height, width, channels * multiplier]. Output channel c reads c // multiplier."""

    opcode = "DEPTHWISE_CONV_2D"

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        one, height, width, filters = node.filled_shape(1, 4)
        self.place_window((height, width), filters)
        channels = node.shape(0)[-1]
        require(
            one == 1 and filters % channels == 0,
            f"weights of shape {list(node.shape(1))} do not fit {channels} input channels",
        )
        # Real files carry wrong values in the depth_multiplier option, and runtimes ignore it.
        self.multiplier = filters // channels

    def product(self, x: Array, w: Array) -> Array:
        y: Array = np.einsum("nbhwijc,ijc->nbhwc", self._patches(x), w[0])
        return y

    def data_gradient(self, dy: Array, w: Array) -> Array:
        dx = self.window.scatter(dy * cell for cell in w.reshape(self.window.cells, -1))
        return dx if self.multiplier == 1 else dx.reshape(*dx.shape[:-1], -1, self.multiplier).sum(-1)

    def weight_gradient(self, dy: Array, x: Array) -> Array:
        dw: Array = np.einsum("nbhwijc,nbhwc->ijc", self._patches(x), dy)
        return dw[None]

    def _patches(self, x: Array) -> Array:
        return self.window.patches(x if self.multiplier == 1 else x.repeat(self.multiplier, -1))


class TransposedConvolution(Affine):
    """The adjoint of a convolution, whose `window` slides over this layer's output.

    In 2D, weights are [output channels, height, width, input channels].
    """

    weight_axes: ClassVar[Shape] = (3, 1, 2, 0)

    def place_window(self, output_shape: Shape, options: Mapping[str, Any]) -> None:
        rank = len(self.weight_axes)
        batch, *size, channels = self.node.filled_shape(self.data_position, rank)
        depth, *kernel, filters = _reordered_weight_shape(self.node, self.weight_axes)
        require(channels == depth, f"filters of depth {depth} do not fit {channels} input channels")
        misfit = f"an input of size {size} cannot give an output of shape {list(output_shape)}"
        require(len(output_shape) == rank and output_shape[-1] == filters, misfit)
        self.window = Window.from_options(output_shape[1:-1], tuple(kernel), options)
        require(self.window.output == tuple(size), misfit)
        self.window.check_limits(batch * filters)
        self.check_bias(filters)
        self._correlation = Correlation(self.window, self.weight_axes)
        self.output_shapes = [(batch, *output_shape[1:])]

    @property
    def multiply_adds(self) -> int:
        return math.prod(self.node.shape(self.data_position)[:-1]) * self.node.input(1).size

    def product(self, x: Array, w: Array) -> Array:
        return self._correlation.data_gradient(x, w)

    def data_gradient(self, dy: Array, w: Array) -> Array:
        return self._correlation.forward(dy, w)

    def weight_gradient(self, dy: Array, x: Array) -> Array:
        return self._correlation.weight_gradient(x, dy)


class TransposeConv(TransposedConvolution):
    """Inputs are the output's shape, the weights, the data and the bias. Without the first, the declared holds."""

    opcode = "TRANSPOSE_CONV"
    takes = (Kind.INTEGER, Kind.REAL, Kind.REAL, Kind.REAL)
    static_inputs = (0,)
    optional_inputs, bias_inputs = (0, 3), (3,)
    shared_inputs = parameter_inputs = (1, 3)
    bias_scales: Mapping[int, tuple[int, int]] = {3: (2, 1)}
    data_position, bias_position = 2, 3

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.place_window(node.new_shape(0) if 0 in node.inputs else node.outputs[0].shape, node.options)


class Conv3DTranspose(TransposeConv):
    """Weights are [depth, height, width, output channels, input channels]."""

    opcode = "CONV_3D_TRANSPOSE"
    weight_axes = (4, 0, 1, 2, 3)


class Convolution2DTransposeBias(TransposedConvolution):
    """MediaPipe's custom transposed convolution. The output has the size that the file declares."""

    opcode = "Convolution2DTransposeBias"

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        # The options are the bytes of a C struct, whose padding enum is not the schema's.
        fields, stored = struct.Struct("<3i"), bytes(node.options.get("custom_options", b""))
        require(len(stored) >= fields.size, f"expected {fields.size} bytes of options, found {len(stored)}")
        code, stride_w, stride_h = fields.unpack_from(stored)
        padding = {1: "SAME", 2: "VALID"}.get(code, code)
        options = {"padding": padding, "stride_w": stride_w, "stride_h": stride_h}
        self.place_window(node.outputs[0].shape, options)
