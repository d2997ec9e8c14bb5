"""A function that prepares another's inputs."""

from abc import abstractmethod
from collections.abc import Mapping

from onert_cli.backends.function import LayerScopeTensor, Step, Tensors, TrainableFunction


class Wrapper(TrainableFunction):
    def __init__(self, inner: TrainableFunction) -> None:
        self.inner = inner
        self.kept_inputs, self.keeps_outputs, self.can_add = inner.kept_inputs, inner.keeps_outputs, inner.can_add
        self.divides, self.least_runs = inner.divides, inner.least_runs

    def layer_scope_tensors(self) -> Mapping[str, LayerScopeTensor]:
        return self.inner.layer_scope_tensors()

    def adds_gradient(self, position: int) -> bool:
        return self.inner.adds_gradient(position)

    def add_to(self, position: int) -> None:
        self.inner.add_to(position)

    @abstractmethod
    def forward(self, tensors: Tensors, training: bool) -> list[Step]: ...

    def backward(self, tensors: Tensors) -> list[Step]:
        return self.inner.backward(tensors)
