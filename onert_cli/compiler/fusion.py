"""Merges an operation into its neighbour where that saves a pass over a tensor and changes no value."""

import math
from dataclasses import replace

from onert_cli.backends.train.layers.activation import Clip, Silu
from onert_cli.backends.train.layers.base import Node
from onert_cli.backends.train.layers.convolution import Convolution
from onert_cli.backends.train.layers.linear import Affine
from onert_cli.backends.train.layers.padding import Pad
from onert_cli.ir import Clamp, TrainableGraph, TrainableOperation


def fuse(graph: TrainableGraph) -> None:
    _cancel_transposes(graph)
    _join_silus(graph)
    _join_neighbours(graph)


def _cancel_transposes(graph: TrainableGraph) -> None:
    """Exports of channels-first networks go back to that layout after each convolution, only to leave it again."""
    producers, readers, outputs = graph.producers(), graph.readers(), set(graph.outputs)
    for second in graph.operations:
        first = producers.get(second.inputs[0]) if second.opcode == "TRANSPOSE" else None
        if first is None or first.opcode != "TRANSPOSE" or first.clamp or second.clamp or second.outputs[0] in outputs:
            continue
        if all(first.layer.perm[source] == axis for axis, source in enumerate(second.layer.perm)):
            for reader in readers[second.outputs[0]]:
                reader.rewire(second.outputs[0], first.inputs[0])
    graph.operations = graph.part(graph.outputs).operations


def _join_silus(graph: TrainableGraph) -> None:
    """The formats have no operator for x * logistic(x), which follows each convolution of a YOLO or EfficientNet."""
    readers, absorbed = graph.readers(), set()
    for first in graph.operations:
        if first.opcode != "LOGISTIC" or first.outputs[0] in graph.outputs or len(readers[first.outputs[0]]) != 1:
            continue
        x, (second,), inner = first.inputs[0], readers[first.outputs[0]], first.clamp or Clamp()
        is_product = second.opcode == "MUL" and set(second.inputs.values()) == {x, first.outputs[0]}
        if is_product and inner.low <= 0 and graph.operands[x].per_sample:
            second.layer = Silu(Node("MUL", {}, {0: graph.operands[x]}, second.layer.node.outputs), inner)
            second.inputs = {0: x}
            absorbed.add(first)
    graph.operations = [operation for operation in graph.operations if operation not in absorbed]


def _join_neighbours(graph: TrainableGraph) -> None:
    producers, readers, absorbed = graph.producers(), graph.readers(), set()
    outputs = set(graph.outputs)
    for second in graph.operations:
        between = second.inputs.get(0)
        if between is None or between not in producers or len(readers[between]) > 1 or between in outputs:
            continue
        first = producers[between]
        if first.clamp is not None or not graph.operands[between].per_sample:
            continue
        if _takes_activation(first, second):
            first.clamp, first.outputs = Clamp(second.layer.low, second.layer.high), second.outputs
            producers[second.outputs[0]] = first
            absorbed.add(second)
        elif _is_padding_for(first, second):
            _take_padding(first, second)
            absorbed.add(first)
    graph.operations = [operation for operation in graph.operations if operation not in absorbed]


def _takes_activation(first: TrainableOperation, second: TrainableOperation) -> bool:
    """MediaPipe's and PyTorch's converters leave RELU on its own."""
    is_plain_clip = isinstance(second.layer, Clip) and second.clamp is None
    return is_plain_clip and (isinstance(first.layer, Affine) or first.opcode in ("ADD", "SUB", "MUL"))


def _is_padding_for(first: TrainableOperation, second: TrainableOperation) -> bool:
    """Zeros around the spatial axes, which is how symmetric padding is exported."""
    pad = first.layer
    if not (isinstance(pad, Pad) and pad.leaves_gaps and isinstance(second.layer, Convolution)):
        return False
    is_spatial = not any(side[axis] for side in (pad.before, pad.after) for axis in (0, -1))
    return is_spatial and all(pad.node.shape(0))


def _take_padding(pad: TrainableOperation, convolution: TrainableOperation) -> None:
    image, padded = pad.layer.node.shape(0)[1:], pad.layer.output_shapes[0][1:]
    convolution.layer = convolution.layer.padding_for_itself(image[:-1], pad.layer.before[1:-1])
    convolution.inputs[0] = pad.inputs[0]
    if (rounding := convolution.input_rounding) is not None and rounding.length == math.prod(padded):
        # A dynamic-range grid always holds zero, so an image gets the same one without its padding.
        convolution.input_rounding = replace(rounding, length=math.prod(image))
