"""Finds where stored weights multiply the data, which of their axes are channels, and which bias goes with them."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from onert_cli.backends.train.layers.base import Reshaping
from onert_cli.backends.train.layers.convolution import DepthwiseConv2D, GroupedConvolution, TransposedConvolution
from onert_cli.backends.train.layers.linear import Affine, BatchMatMul, FullyConnected
from onert_cli.backends.train.layers.lstm import UnidirectionalSequenceLstm
from onert_cli.compiler.adapters import JOINS_ADAPTER
from onert_cli.ir import Array, Shape, TrainableGraph, TrainableOperation
from onert_cli.training.probes import Probe, by_channel, by_tap

_CONVERSIONS = frozenset({"CAST", "QUANTIZE", "DEQUANTIZE"})


@dataclass(frozen=True)
class Layout:
    """Weights as [groups, channels of a group, kernel cells, inputs of a group], and how that is stored."""

    lengths: Shape
    # Those four axes in the order of memory.
    order: Shape
    # Of a depthwise convolution, each of whose inputs serves this many groups.
    multiplier: int = 1

    @property
    def shape(self) -> Shape:
        return tuple(self.lengths[axis] for axis in self.order)

    @property
    def channels(self) -> int:
        return self.lengths[0] * self.lengths[1]

    @property
    def fan_in(self) -> int:
        return self.lengths[2] * self.lengths[3]

    def along_outputs(self, values: Array) -> Array:
        return values.reshape(*self.lengths[:2], 1, 1).transpose(self.order)

    def along_inputs(self, values: Array) -> Array:
        """From [kernel cells, input channels]."""
        groups, _, cells, depth = self.lengths
        grouped = values.repeat(self.multiplier, -1).reshape(cells, groups, 1, depth)
        return grouped.transpose(1, 2, 0, 3).transpose(self.order)


@dataclass(frozen=True)
class Product:
    """One use of a stored tensor."""

    operation: TrainableOperation
    layout: Layout
    # None on a loop's first trip, if it runs on a constant.
    input: Probe | None
    # None for a gate, whose sum the layer does not give out.
    output: Probe | None
    # A stored tensor with a value for each channel, and the operation that adds it.
    bias: tuple[int, TrainableOperation] | None


class Products:
    """`uses` has each of the `weights` that is a factor of some product."""

    def __init__(self, graph: TrainableGraph, weights: Collection[int]) -> None:
        self.graph = graph
        self.weights = weights
        self.producers, self.readers = graph.producers(), graph.readers()
        self.uses: dict[int, list[Product]] = defaultdict(list)
        self._reads: Counter[int] = Counter()
        for operation in graph.operations:
            if not self._only_moves(operation):
                self._reads.update(self._source(index)[0] for index in operation.inputs.values())
            for index, product in self._products(operation):
                stored, moves = self._source(index)
                if stored in weights and (layout := self._as_stored(product.layout, stored, moves)):
                    self.uses[stored].append(replace(product, layout=layout))

    def own_bias(self, weight: int) -> int | None:
        """The bias that is added once for each use of `weight` and nowhere else, so that both gradients sum alike."""
        if self.graph.operands[weight].sparse_positions is not None:
            # The bias would make up for steps that the pruned weights never take.
            return None
        uses = self.uses[weight]
        biases = {use.bias for use in uses if use.bias}
        stored = {index for index, _ in biases}
        if len(stored) != 1 or not len(biases) == len(uses) == self._reads[weight] == self._reads[min(stored)]:
            return None
        return min(stored) if len({use.layout for use in uses}) == 1 else None

    def _only_moves(self, operation: TrainableOperation) -> bool:
        return isinstance(operation.layer, Reshaping) or operation.opcode in {"TRANSPOSE", *_CONVERSIONS}

    def _source(self, index: int) -> tuple[int, list[TrainableOperation]]:
        """The tensor that this one rearranges, and the operations that do so, in order."""
        moves: list[TrainableOperation] = []
        while index in self.producers and self._only_moves(self.producers[index]):
            moves.insert(0, self.producers[index])
            index = moves[0].inputs[0]
        return index, moves

    def _as_stored(self, layout: Layout, stored: int, moves: list[TrainableOperation]) -> Layout | None:
        """None if the moves interleave the axes, or put the channels in another order than the bias has."""
        # Never written, so it takes no memory. Only its strides are of interest.
        view = whole = np.empty(self.graph.operands[stored].shape, np.uint8)
        for move in moves:
            is_transpose = move.opcode == "TRANSPOSE"
            view = view.transpose(move.layer.perm) if is_transpose else view.reshape(move.layer.output_shapes[0])
        view = view.reshape(layout.shape)
        if not np.may_share_memory(view, whole):
            return None
        long = [axis for axis in range(4) if view.shape[axis] > 1]
        order = [layout.order[axis] for axis in sorted(long, key=lambda axis: -view.strides[axis])]
        if {0, 1} <= {*order} and order.index(1) < order.index(0):
            return None
        return replace(layout, order=(*(axis for axis in range(4) if axis not in order), *order))

    def _products(self, operation: TrainableOperation) -> Iterator[tuple[int, Product]]:
        layer = operation.layer
        if isinstance(layer, Affine):
            yield operation.inputs[1], self._affine(operation, layer)
        elif isinstance(layer, BatchMatMul):
            for position, index in operation.inputs.items():
                if math.prod(self.graph.operands[index].shape[:-2]) == 1 and not self.graph.operands[index].per_sample:
                    yield index, self._matrix(operation, layer, position)
        elif isinstance(layer, UnidirectionalSequenceLstm):
            yield from self._gates(operation, layer)

    def _affine(self, operation: TrainableOperation, layer: Affine) -> Product:
        shape, channels = layer.node.shape(1), layer.output_shapes[0][-1]
        if isinstance(layer, FullyConnected):
            layout, average = Layout((1, channels, 1, layer.depth), (0, 1, 2, 3)), by_channel(layer.depth)
        elif isinstance(layer, DepthwiseConv2D):
            layout = Layout((channels, 1, layer.window.cells, 1), (2, 0, 1, 3), layer.multiplier)
            average = by_tap(layer.window, transposed=False)
        else:
            assert isinstance(layer, GroupedConvolution | TransposedConvolution)
            first, cells, *_, last = layer.weight_axes
            outputs, inputs = (first, last) if isinstance(layer, GroupedConvolution) else (last, first)
            groups, places = getattr(layer, "groups", 1), (outputs, outputs, cells, inputs)
            lengths = (groups, channels // groups, layer.window.cells, shape[inputs])
            layout = Layout(lengths, tuple(sorted(range(4), key=places.__getitem__)))
            average = by_tap(layer.window, isinstance(layer, TransposedConvolution))
        x, y = (
            Probe(operation.inputs[layer.data_position], average),
            Probe(self._whole_output(operation), by_channel(channels)),
        )
        if layer.bias_position in operation.inputs:
            bias = self._stored_bias(operation, operation.inputs[layer.bias_position], channels)
        else:
            bias = self._following_bias(operation, channels)
        return Product(operation, layout, self._if_varying(x), self._if_varying(replace(y, before_clamp=True)), bias)

    def _whole_output(self, operation: TrainableOperation) -> int:
        """An adapter starts at zero, and is to move channels as its layer's weights would."""
        joins = (each for each in self.readers[operation.outputs[0]] if each.options.get(JOINS_ADAPTER))
        return next(joins, operation).outputs[0]

    def _matrix(self, operation: TrainableOperation, layer: BatchMatMul, position: int) -> Product:
        *_, height, width = layer.output_shapes[0]
        channels, others = (width, height) if position else (height, width)
        # Whether each factor's last axis is the one that is summed over.
        depth_last = (not layer.transposed[0], layer.transposed[1])
        layout = Layout((1, channels, 1, layer.depth), (0, 1, 2, 3) if depth_last[position] else (0, 3, 2, 1))
        x = Probe(operation.inputs[1 - position], by_channel(layer.depth, 1 if depth_last[1 - position] else others))
        y = Probe(operation.outputs[0], by_channel(channels, 1 if position else others), before_clamp=True)
        bias = self._following_bias(operation, channels) if position else None
        return Product(operation, layout, self._if_varying(x), self._if_varying(y), bias)

    def _gates(self, operation: TrainableOperation, layer: UnidirectionalSequenceLstm) -> Iterator[tuple[int, Product]]:
        """The layer's output stands in for its previous state, which it is but for one step."""
        x = Probe(operation.inputs[0], by_channel(layer.depth))
        h = Probe(operation.outputs[0], by_channel(layer.output_shapes[0][-1]))
        for gate in layer.gates:
            for position, probe in [(gate.weights, x)] + [(gate.recurrent, h)] * (not layer.diagonal):
                units, depth = layer.node.shape(position)
                # Layer normalization comes between the product and the bias.
                adds_bias = gate.norm not in operation.inputs
                bias = self._stored_bias(operation, operation.inputs[gate.bias], units) if adds_bias else None
                layout = Layout((1, units, 1, depth), (0, 1, 2, 3))
                yield operation.inputs[position], Product(operation, layout, self._if_varying(probe), None, bias)

    def _if_varying(self, probe: Probe) -> Probe | None:
        return probe if self.graph.operands[probe.tensor].per_sample else None

    def _stored_bias(
        self, adder: TrainableOperation, index: int, channels: int
    ) -> tuple[int, TrainableOperation] | None:
        stored, _ = self._source(index)
        operand = self.graph.operands[index]
        fits = operand.size == channels == (operand.shape or (1,))[-1]
        return (stored, adder) if fits and stored in self.weights else None

    def _following_bias(self, operation: TrainableOperation, channels: int) -> tuple[int, TrainableOperation] | None:
        """Past reshaping and other sums, as in x w + h u + bias."""
        index = operation.outputs[0]
        size = self.graph.operands[index].size
        while operation.options.get("fused_activation_function", "NONE") == "NONE" and len(self.readers[index]) == 1:
            operation = self.readers[index][0]
            result = self.graph.operands[operation.outputs[0]]
            if operation.opcode == "ADD" and result.size == size:
                other = next(each for each in operation.inputs.values() if each != index)
                if bias := self._stored_bias(operation, other, channels):
                    return bias
            elif not (isinstance(operation.layer, Reshaping) or operation.opcode in _CONVERSIONS):
                break
            index = operation.outputs[0]
        return None
