"""Which quantized weights may take a new scale, and which biases must then follow."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache

from onert_cli.backends.train.layers.base import Layer
from onert_cli.compiler.building import DECODERS
from onert_cli.errors import DivergedError
from onert_cli.ir import Model, Operand, OperatorId, TensorId, TrainableGraph, TrainableOperation

REQUANTIZING = frozenset({"ADD", "SUB", "MUL"})
# XNNPACK refuses a model in which input scale x weight scale / output scale reaches this.
_MOST_MULTIPLIER = 256


@dataclass(frozen=True)
class TiedBias:
    operand: int
    input_scale: float


def find_rescalable(model: Model, graph: TrainableGraph, updated: Collection[int]) -> dict[int, list[TiedBias]]:
    """The updated weights whose scale can change without breaking any operator of the file."""
    readers, file_readers = graph.readers(), _file_readers(model)

    @cache
    def is_ours(index: int) -> bool:
        origin = graph.operands[index].origin
        known = {operation.origin for operation in readers[index]}
        return index in updated and origin is not None and file_readers[origin] <= known

    rescalable = {}
    for index in updated:
        quantization = graph.operands[index].quantization
        if quantization is None or not is_ours(index):
            continue
        if not all(_takes_any_scale(graph, operation, index) for operation in readers[index]):
            continue
        biases = {bias for operation in readers[index] for bias in _tied_biases(graph, operation, index)}
        # A bias can follow one product of scales only, and a frozen one must keep its bytes.
        if len({bias.operand for bias in biases}) == len(biases) and all(
            is_ours(bias.operand)
            and _scale_count(graph, bias.operand) == quantization.scale.size
            and all(bias in _tied_biases(graph, reader, index) for reader in readers[bias.operand])
            for bias in biases
        ):
            rescalable[index] = sorted(biases, key=lambda bias: bias.operand)
    return rescalable


def require_runnable_scales(graph: TrainableGraph, changed: Mapping[TensorId, Operand], advice: str) -> None:
    """Clamps keep a quantized model's loss finite however far it diverges, so its scales are what shows it."""
    for operation in (each for each in graph.operations if each.origin):
        for data, weight in operation.layer.bias_scales.values():
            if weight not in operation.inputs:
                continue
            x, w, y = (
                graph.operands[i] for i in (operation.inputs[data], operation.inputs[weight], operation.outputs[0])
            )
            grown = changed[w.origin].quantization if w.origin and w.origin in changed else None
            if grown is None or grown == w.quantization or x.quantization is None or y.quantization is None:
                continue
            product_scale = float(x.quantization.scale[0]) * float(grown.scale.max())
            if product_scale >= _MOST_MULTIPLIER * float(y.quantization.scale[0]):
                raise DivergedError(
                    f"Training diverged: '{w.name}' grew past what quantized kernels can scale. {advice}"
                )


def _file_readers(model: Model) -> dict[TensorId, set[OperatorId]]:
    readers = defaultdict(set)
    for number, subgraph in enumerate(model.subgraphs):
        for position, operation in enumerate(subgraph.operations):
            for index in operation.inputs:
                if index is not None and operation.opcode not in DECODERS:
                    readers[TensorId(number, index)].add(OperatorId(number, position))
    return readers


def _scale_count(graph: TrainableGraph, index: int) -> int:
    quantization = graph.operands[index].quantization
    return 0 if quantization is None else quantization.scale.size


def _takes_any_scale(graph: TrainableGraph, operation: TrainableOperation, index: int) -> bool:
    layer: Layer = operation.layer
    if graph.operands[index].sparse_positions is not None:
        # DENSIFY's output states the scale a second time.
        return False
    if layer.node.outputs[0].quantization is None:
        return True
    if operation.opcode in REQUANTIZING:
        return graph.operands[index].type != "int16"
    positions = [position for position, operand in operation.inputs.items() if operand == index]
    return not layer.moves_values and all(position in layer.parameter_inputs for position in positions)


def _tied_biases(graph: TrainableGraph, operation: TrainableOperation, weights: int) -> list[TiedBias]:
    tied = []
    for position, (data, weight) in operation.layer.bias_scales.items():
        if operation.inputs.get(weight) == weights and position in operation.inputs:
            source = graph.operands[operation.inputs[data]].quantization
            if source is not None and graph.operands[operation.inputs[position]].quantization is not None:
                tied.append(TiedBias(operation.inputs[position], float(source.scale[0])))
    return tied
