"""The passes between a lowered graph and a scheduled one. Each changes the graph that it is given."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from onert_cli.backends.train.joint_loss import JointFormula, JointLoss
from onert_cli.backends.train.losses import Loss
from onert_cli.compiler.building import quantized_clamp
from onert_cli.ir import Operand, Shape, TrainableGraph, TrainableOperation
from onert_cli.ir.trainable import LossOperation, PermuteOperation

TRAIN, BUILTIN = "train", "builtin"


def insert_loss(graph: TrainableGraph, prediction: int, loss: Loss) -> LossOperation:
    """Adds the expected values and their weights as graph inputs, and the loss as an output."""
    name, steps = graph.operands[prediction].name, graph.operands[prediction].steps
    samples, outer, _, inner = loss.layout
    expected, weights, value = (
        graph.add(Operand(f"{what} of {name}", shape, "float32", per_sample=True, steps=steps))
        for what, shape in [
            ("labels", loss.layout),
            ("weights", (samples, outer, inner)),
            ("loss", (samples,)),
        ]
    )
    operation = LossOperation("LOSS", {0: prediction, 1: expected, 2: weights}, (value,), layer=loss)
    graph.operations.append(operation)
    graph.inputs += [expected, weights]
    graph.outputs.append(value)
    return operation


def insert_joint_loss(
    graph: TrainableGraph, predictions: Sequence[int], formula: JointFormula, labels: Shape, classes: int
) -> LossOperation:
    """As `insert_loss`, for a graph that takes one sample at a time."""
    name = graph.operands[predictions[0]].name
    expected, weights, value = (
        graph.add(Operand(f"{what} of {name}", shape, "float32", per_sample=True))
        for what, shape in [("labels", labels), ("weights", (1 + classes,)), ("loss", (1,))]
    )
    operation = LossOperation("LOSS", dict(enumerate([predictions[0], expected, weights, *predictions[1:]])), (value,))
    shapes = {position: graph.operands[index].shape for position, index in operation.gradient_inputs.items()}
    operation.layer = JointLoss(formula, shapes)
    graph.operations.append(operation)
    graph.inputs += [expected, weights]
    graph.outputs.append(value)
    return operation


def freeze(graph: TrainableGraph, updated: Collection[int]) -> None:
    """Mark who reads an updated weight, and turn whatever is computed from frozen ones into constants."""
    moving, kept = set(updated), []
    for operation in graph.operations:
        operation.updates_weights = not moving.isdisjoint(operation.inputs.values())
        if graph.operands[operation.outputs[0]].per_sample:
            kept.append(operation)
        elif operation.updates_weights:
            kept.append(operation)
            moving.update(operation.outputs)
            for index in operation.outputs:
                graph.operands[index] = replace(graph.operands[index], data=None)
    graph.operations = kept


class _BackendChooser:
    def visit_layer(self, operation: TrainableOperation) -> str:
        return TRAIN

    def visit_loss(self, operation: LossOperation) -> str:
        return TRAIN

    def visit_permute(self, operation: PermuteOperation) -> str:
        return BUILTIN


def insert_permutes(graph: TrainableGraph, layouts: Mapping[int, Shape], rounding: bool) -> None:
    """Give each graph input and output a caller's twin, which `builtin` owns, and a Permute between them."""
    entering, leaving = [], []
    for index in graph.inputs:
        operand = graph.operands[index]
        clamp = quantized_clamp(operand, rounding) if operand.quantization is not None else None
        options = {"axes": layouts.get(index)}
        entering.append(PermuteOperation("PERMUTE", {0: graph.add(operand)}, (index,), options, clamp=clamp))
    for index in dict.fromkeys(graph.outputs):
        outside = graph.add(replace(graph.operands[index], data=None, per_sample=True))
        leaving.append(PermuteOperation("PERMUTE", {0: index}, (outside,)))
    graph.operations = [*entering, *graph.operations, *leaving]
    graph.inputs = [operation.inputs[0] for operation in entering]
    graph.outputs = [operation.outputs[0] for operation in leaving]


def assign_backends(graph: TrainableGraph) -> None:
    chooser = _BackendChooser()
    for operation in graph.operations:
        operation.backend = operation.accept(chooser)
