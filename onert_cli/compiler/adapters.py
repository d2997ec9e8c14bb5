"""LoRA: frozen weights W get a change of low rank, which runs beside their layer as xW + (xA)B.

A mixes the input's channels down to the rank, and B is the layer's own kind of product on those.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from onert_cli.backends.train.layers.arithmetic import Add
from onert_cli.backends.train.layers.base import Node
from onert_cli.backends.train.layers.convolution import GroupedConvolution, TransposedConvolution
from onert_cli.backends.train.layers.linear import Affine, FullyConnected
from onert_cli.compiler.weights import Weight, WeightedLayer
from onert_cli.errors import UsageError
from onert_cli.ir import Array, Operand, TrainableGraph, TrainableOperation
from onert_cli.wording import plural

# Among the options of the ADD that joins an adapter to its layer.
JOINS_ADAPTER = "joins_adapter"


@dataclass(frozen=True)
class Adapter:
    frozen: Weight
    # A is [rank, channels]. B is shaped like the frozen weights, with the rank in place of their `axis` of channels.
    down: Weight
    up: Weight
    axis: int
    # They do not train, but their scales follow those of the weights.
    integer_biases: Sequence[Weight] = ()

    @property
    def written(self) -> list[Weight]:
        return [self.frozen, *self.integer_biases]

    def change(self, values: Mapping[int, Array]) -> Array:
        product = np.tensordot(values[self.up.operand], values[self.down.operand], (self.axis, 0))
        return np.moveaxis(product, -1, self.axis)


@dataclass(frozen=True)
class Adapted:
    graph: TrainableGraph
    # The adapters' own, and those that train in full.
    weights: Sequence[Weight]
    adapters: Sequence[Adapter]

    def note(self, rank: int) -> str:
        whole = len(self.weights) - 2 * len(self.adapters)
        return (
            f"{plural(len(self.adapters), 'layer')} will train through adapters of rank {rank}, and "
            f"{plural(whole, 'small or new tensor')} in full. All other weights stay as they are."
        )


def adapt(
    source: TrainableGraph,
    layers: Sequence[WeightedLayer],
    chosen: Collection[Weight],
    rank: int,
    new: Collection[Weight] = (),
    seed: int = 0,
) -> Adapted:
    """Of the `chosen` weights, only those of dense layers and convolutions train, and `new` ones in full.

    So does a layer with no more weights than its adapter would have, such as a depthwise one.
    """
    graph, readers = replace(source, operands=list(source.operands)), source.readers()
    waiting, whole = {weight.operand for weight in chosen}, {weight.operand for weight in new}
    weights: list[Weight] = []
    adapters: list[Adapter] = []
    replacements: dict[TrainableOperation, list[TrainableOperation]] = {}
    rng = np.random.default_rng(seed)
    for layer in layers:
        own, index = [each for each in layer.weights if each.operand in waiting], layer.operation.inputs.get(1, -1)
        # A table that is tied to the last layer is read by a lookup too, which could not follow an adapter.
        if (
            not own
            or not isinstance(layer.operation.layer, Affine)
            or not all(_multiplies(each, index) for each in readers[index])
        ):
            continue
        waiting -= {each.operand for each in own}
        frozen = next((each for each in own if each.operand == index and index not in whole), None)
        axis = None if frozen is None else _channel_axis(graph, readers[index], rank)
        if frozen is None or axis is None:
            weights += own
            continue
        biases = [each for each in own if each.is_bias and graph.operands[each.operand].quantization is not None]
        adapters.append(adapter := replace(_add_adapter(graph, frozen, axis, rank, rng), integer_biases=biases))
        weights += adapter.down, adapter.up
        replacements |= {operation: _with_adapter(graph, operation, adapter) for operation in readers[index]}
    if not weights:
        raise UsageError("--lora is for FULLY_CONNECTED layers and convolutions, and none is among those that train.")
    graph.operations = [each for operation in source.operations for each in replacements.get(operation, [operation])]
    return Adapted(graph, weights, adapters)


def _multiplies(operation: TrainableOperation, weights: int) -> bool:
    return isinstance(operation.layer, Affine) and operation.inputs[1] == weights


def _channel_axis(graph: TrainableGraph, uses: Sequence[TrainableOperation], rank: int) -> int | None:
    """The weights' axis that meets all the input's channels, if they have one and an adapter would be smaller."""
    operand, axes = graph.operands[uses[0].inputs[1]], set()
    for operation in uses:
        layer = operation.layer
        if not graph.operands[operation.outputs[0]].per_sample or operand.sparse_positions is not None:
            return None
        if isinstance(layer, FullyConnected):
            axes.add(1)
        elif isinstance(layer, TransposedConvolution):
            axes.add(layer.weight_axes[0])
        elif isinstance(layer, GroupedConvolution) and layer.groups == 1:
            axes.add(layer.weight_axes[-1])
        else:
            return None
    channels = operand.shape[min(axes)]
    return min(axes) if len(axes) == 1 and rank * (channels + operand.size // channels) < operand.size else None


def _add_adapter(graph: TrainableGraph, frozen: Weight, axis: int, rank: int, rng: np.random.Generator) -> Adapter:
    """B starts at zero, so the model starts as it is."""
    shape = graph.operands[frozen.operand].shape
    starts = {
        "A": rng.uniform(-1, 1, (rank, shape[axis])) / math.sqrt(shape[axis]),
        "B": np.zeros((*shape[:axis], rank, *shape[axis + 1 :])),
    }
    operands = (
        Operand(f"{frozen.name} {name}", x.shape, "float32", x.astype(np.float32)) for name, x in starts.items()
    )
    down, up = (Weight(graph.add(operand), operand.name) for operand in operands)
    return Adapter(frozen, down, up, axis)


def _with_adapter(graph: TrainableGraph, operation: TrainableOperation, adapter: Adapter) -> list[TrainableOperation]:
    """The layer without its clamp, the adapter's two products, and their sum, which takes over the output."""
    layer, operands = operation.layer, graph.operands
    x, at = operation.inputs[layer.data_position], layer.data_position
    unrounded = replace(operands[operation.outputs[0]], type="float32", quantization=None)

    def beside(kind: type[Affine], node: Node, inputs: dict[int, int]) -> TrainableOperation:
        given = {**node.inputs, **{position: operands[index] for position, index in inputs.items()}}
        made = kind(replace(node, inputs=given, outputs=[unrounded]))
        result = graph.add(replace(unrounded, shape=made.output_shapes[0]))
        return TrainableOperation(kind.opcode, inputs, (result,), layer=made, origin=operation.origin)

    options = layer.node.options if isinstance(layer, FullyConnected) else {"keep_num_dims": True}
    down = beside(FullyConnected, Node(FullyConnected.opcode, options, {}, []), {0: x, 1: adapter.down.operand})
    up = beside(type(layer), layer.node, {at: down.outputs[0], 1: adapter.up.operand})
    frozen = operation.clone()
    frozen.clamp, frozen.outputs = None, (graph.add(unrounded),)
    addition = Add(Node(Add.opcode, {}, {0: unrounded, 1: unrounded}, [unrounded]))
    terms = {0: frozen.outputs[0], 1: up.outputs[0]}
    total = TrainableOperation(
        Add.opcode, terms, operation.outputs, {JOINS_ADAPTER: True}, addition, operation.clamp, operation.origin
    )
    return [frozen, down, up, total]
