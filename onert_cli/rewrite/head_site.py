"""Finds a classifier's last layer in the file, and everything after it that states the number of classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from onert_cli.compiler.building import DECODERS
from onert_cli.errors import ModelError
from onert_cli.ir import Graph, Operation
from onert_cli.rewrite.head_kernels import TRANSPOSED

ACTIVATIONS = frozenset({"SOFTMAX", "LOG_SOFTMAX", "LOGISTIC"})
_FOLLOWERS = ACTIVATIONS | {
    "RESHAPE",
    "SQUEEZE",
    "EXPAND_DIMS",
    "QUANTIZE",
    "DEQUANTIZE",
    "TRANSPOSE",
    "RESIZE_BILINEAR",
    "RESIZE_NEAREST_NEIGHBOR",
}
_LAYERS = ("FULLY_CONNECTED", "CONV_2D", *TRANSPOSED)


@dataclass(frozen=True)
class HeadSite:
    position: int
    layer: Operation
    followers: Sequence[Operation]
    # The stored tensor first, then its decoded forms. No bias is an empty list.
    weights: Sequence[int]
    bias: Sequence[int]
    # Constants that may spell out the number of classes for a RESHAPE or a TRANSPOSE_CONV.
    shape_constants: Sequence[int]

    @property
    def data_position(self) -> int:
        return 2 if self.layer.opcode == "TRANSPOSE_CONV" else 0

    @property
    def results(self) -> list[int]:
        return [operation.outputs[0] for operation in (self.layer, *self.followers)]


def find_head(graph: Graph, output: int, classes: int) -> HeadSite:
    producers = {index: position for position, op in enumerate(graph.operations) for index in op.outputs}

    def producer(index: int | None) -> Operation | None:
        return graph.operations[producers[index]] if index in producers else None

    def decoded_from(index: int | None) -> list[int]:
        chain = [] if index is None else [index]
        while chain and (step := producer(chain[0])) is not None and step.opcode in DECODERS:
            chain[:0] = [source for source in step.inputs if source is not None][:1]
        return chain

    followers: list[Operation] = []
    layer = producer(output)
    while layer is not None and layer.opcode in _FOLLOWERS:
        followers.insert(0, layer)
        layer = producer(layer.inputs[0])
    if layer is None or layer.opcode not in _LAYERS:
        raise _refusal(f"it ends in {'an input' if layer is None else layer.opcode}")
    if (activation := layer.options.get("fused_activation_function", "NONE")) != "NONE":
        raise _refusal(f"its last layer has a fused {activation}, which would clip the new logits")
    has_shape = layer.opcode == "TRANSPOSE_CONV"
    weights, bias = decoded_from(layer.inputs[1]), decoded_from((*layer.inputs, None)[2 + has_shape])
    stored = graph.operands[weights[0]]
    if any(graph.operands[chain[0]].data is None for chain in (weights, bias) if chain):
        raise _refusal("its last layer's weights are computed, not stored")
    if stored.sparse_positions is not None:
        raise _refusal("its last layer is sparse")
    if stored.quantization is not None and stored.quantization.block:
        raise _refusal("its last layer is quantized in blocks")
    if stored.shape[0] != classes:
        raise _refusal(
            f"its last layer, of shape {list(stored.shape)}, does not have one row for each of {classes} classes"
        )
    shapes = [index for step in followers if step.opcode == "RESHAPE" for index in step.inputs[1:] if index is not None]
    shapes += [index for index in layer.inputs[:1] if has_shape and index is not None]
    parts = [part for index in shapes for part in getattr(producer(index), "inputs", [index])]
    constants = [
        i for i in dict.fromkeys(parts) if graph.operands[i].is_constant and classes in graph.operands[i].values()
    ]
    site = HeadSite(producers[layer.outputs[0]], layer, followers, weights, bias, constants)
    _refuse_sharing(graph, site, Counter(parts))
    return site


def _refuse_sharing(graph: Graph, site: HeadSite, own_uses: Counter[int]) -> None:
    uses = Counter(index for op in graph.operations if op.opcode not in ("SHAPE", "ARG_MAX") for index in op.inputs)
    for index in (*site.weights, *site.bias, *site.shape_constants, *site.results):
        if uses[index] > max(own_uses[index], index != site.results[-1]):
            raise _refusal(f"other operators also read '{graph.operands[index].name}'")


def _refusal(reason: str) -> ModelError:
    return ModelError(
        f"This model cannot be given new classes: {reason}. The head must be a FULLY_CONNECTED, CONV_2D or "
        "TRANSPOSE_CONV of its own, followed only by reshapes, transposes, resizes, SOFTMAX, LOGISTIC, QUANTIZE or "
        "ARG_MAX."
    )
