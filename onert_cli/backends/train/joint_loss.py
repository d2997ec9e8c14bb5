"""A loss of several tensors at once, such as a detector's classes and boxes, taken one sample at a time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from onert_cli.backends.function import LayerScopeTensor, Scope, Step, Tensors, TrainableFunction
from onert_cli.ir import Array, Shape

# From one sample's predictions, its labels and a weight for each class to its loss, and the predictions' gradients.
JointFormula = Callable[[Sequence[Array], Array, Array], tuple[float, Sequence[Array]]]


@dataclass(frozen=True)
class JointLoss:
    formula: JointFormula
    # Of the predictions, by their position among the operation's inputs.
    shapes: Mapping[int, Shape]

    # Its labels are neither the probabilities of one tensor's elements, nor their values.
    takes_logits = takes_values = False


class JointLossFunction(TrainableFunction):
    """Input 1 has the labels, and input 2 the sample's weight, which shapes only the gradient, then the classes'."""

    def __init__(self, loss: JointLoss, dtype: str) -> None:
        self.loss = loss
        self.dtype = dtype

    def layer_scope_tensors(self) -> Mapping[str, LayerScopeTensor]:
        shapes = self.loss.shapes.items()
        return {str(at): LayerScopeTensor(shape, Scope.FORWARD_TO_BACKWARD, self.dtype) for at, shape in shapes}

    def forward(self, tensors: Tensors, training: bool) -> list[Step]:
        return [partial(self._evaluate, tensors, training and bool(tensors.scratch))]

    def backward(self, tensors: Tensors) -> list[Step]:
        return [partial(np.copyto, dx, tensors.scratch[str(at)]) for at, dx in tensors.input_gradients.items()]

    def _evaluate(self, tensors: Tensors, keeps_slopes: bool) -> None:
        for run, (labels, weights) in enumerate(zip(tensors.inputs[1], tensors.inputs[2], strict=True)):
            predictions = [tensors.inputs[at][run] for at in self.loss.shapes]
            tensors.outputs[0][run], gradients = self.loss.formula(predictions, labels, weights[1:])
            if not keeps_slopes:
                continue
            for (at, shape), gradient in zip(self.loss.shapes.items(), gradients, strict=True):
                np.multiply(gradient.reshape(shape), weights[0], out=tensors.scratch[str(at)][run])
