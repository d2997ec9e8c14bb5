"""The passes between a lowered graph and a scheduled one. Each changes the graph that it is given."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from onert_cli.backends.train.joint_loss import JointFormula, JointLoss
from onert_cli.backends.train.layers.base import require
from onert_cli.backends.train.losses import Loss
from onert_cli.backends.train.vocabulary_loss import VocabularyLoss
from onert_cli.compiler.building import quantized_clamp
from onert_cli.compiler.squashing import squash_before
from onert_cli.errors import ModelError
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


def insert_vocabulary_loss(graph: TrainableGraph, logits: int) -> LossOperation:
    """As `insert_loss`, but it takes the place of the logits and their layer. Its labels are tokens."""
    producers, name = graph.producers(), graph.operands[logits].name
    product, squash = squash_before(graph, producers, logits)
    head = producers.get(product)
    if head is None or head.opcode != "FULLY_CONNECTED" or head.clamp is not None:
        raise ModelError(f"The logits, '{name}', do not come from a FULLY_CONNECTED layer with a float output.")
    x, table, *bias = (graph.operands[index] for index in head.inputs.values())
    require(all(each.is_constant for each in (table, *bias)), f"The weights behind '{name}' depend on the data.")
    labels, weights, value, likeliest = (
        graph.add(Operand(f"{what} of {name}", (x.size // table.shape[1],), kind, per_sample=True))
        for what, kind in [("labels", "int32"), ("weights", "float32"), ("loss", "float32"), ("choice", "int32")]
    )
    loss = VocabularyLoss(table, bias[0].values().ravel() if bias else None, squash, head.input_rounding, x.shape)
    operation = LossOperation("LOSS", {0: head.inputs[0], 1: labels, 2: weights}, (value, likeliest), layer=loss)
    graph.operations.append(operation)
    graph.inputs += [labels, weights]
    graph.outputs = [likeliest, value]
    graph.operations = graph.part(graph.outputs).operations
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
