"""A detector's network in a framework, in float and with no rounding, under onert-train's own matching and loss."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.peers import Step
from onert_cli.compiler.fusion import fuse
from onert_cli.data.naming import named
from onert_cli.events import Events
from onert_cli.formats import read_model
from onert_cli.ir import Array, TrainableGraph, TrainableOperation
from onert_cli.network.loader_choice import choose_loader
from onert_cli.network.network import Network
from onert_cli.options import FitOptions

# From an operation and its inputs, whose first axis is the batch, to its output.
Operators = Mapping[str, Callable[..., Any]]
_loaded: dict[str, "Detector"] = {}

_ANY_FRAMEWORK: Operators = {
    "ADD": lambda _, a, b: a + b,
    "QUANTIZE": lambda _, x: x,
    "STRIDED_SLICE": lambda operation, x: x[(slice(None), *operation.layer.index[1:])],
}


@dataclass(frozen=True)
class Detector:
    """Its graph has padding and SiLU joined to their neighbours, as hand-written code would."""

    graph: TrainableGraph
    entry: int
    loss_operation: TrainableOperation
    class_weights: Array

    def weights(self) -> dict[int, tuple[str, Array]]:
        """Each with the opcode that reads it."""
        inputs = ((op.opcode, index) for op in self.graph.operations for index in op.inputs.values())
        operands = self.graph.operands
        return {index: (opcode, operands[index].values()) for opcode, index in inputs if operands[index].is_constant}

    def predict(self, operators: Operators, weights: Mapping[int, Any], x: Any) -> list[Any]:
        values, operators = {**weights, self.entry: x}, {**_ANY_FRAMEWORK, **operators}
        for operation in self.graph.operations:
            name = "SILU" if operation.opcode == "MUL" and len(operation.inputs) == 1 else operation.opcode
            y = operators[name](operation, *(values[index] for index in operation.inputs.values()))
            # A converter leaves RELU6 to the range of a quantized tensor.
            is_relu6 = operation.clamp is not None and operation.clamp.low == 0 and name.endswith("CONV_2D")
            values[operation.outputs[0]] = operators["RELU6"](y) if is_relu6 else y
        return [values[index] for index in self.graph.outputs]

    def loss(self, predictions: Sequence[Array], labels: Array) -> tuple[float, list[Array]]:
        """The batch's mean, and its gradients."""
        formula = self.loss_operation.layer.formula
        each = [formula(own, rows, self.class_weights) for *own, rows in zip(*predictions, labels, strict=True)]
        slopes = (np.stack(parts) / len(each) for parts in zip(*(gradients for _, gradients in each), strict=True))
        shaped = [slope.reshape(y.shape).astype(np.float32) for slope, y in zip(slopes, predictions, strict=True)]
        return float(np.mean([loss for loss, _ in each])), shaped


def load(model: str, x_path: str, y_path: str) -> tuple[Array, Array]:
    """The pictures are decoded here, once."""
    file, data, labels, options = read_model(model), named(x_path), named(y_path), FitOptions()
    problem, training = choose_loader(file, data, labels, options, Events()).labelled(data, labels, options.loss, None)
    network = Network.build(file, problem)
    (objective,), (entry,) = network.objectives, network.entries
    inputs = network.inputs_of(next(training.in_order(len(training))))
    graph = network.graph.part(objective.loss.gradient_inputs.values())
    fuse(graph)
    x, (rows, weights) = inputs[entry][:], (inputs[index][:] for index in objective.label_inputs)
    _loaded[model], operand = Detector(graph, entry, objective.loss, weights[0, 1:]), graph.operands[entry]
    is_quantized = operand.quantization is not None and x.dtype == operand.type
    return operand.quantization.dequantize(x, x.ndim).astype(np.float32) if is_quantized else x, rows


def make_step(model: str, batch: int, threads: int, variant: str) -> Step:
    step: Step = import_module(f"benchmarks.peers.{variant}_detector").make_step(_loaded[model], threads)
    return step
