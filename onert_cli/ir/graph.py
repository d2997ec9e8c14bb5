"""A model as its file describes it."""

from collections.abc import Mapping
from dataclasses import dataclass

from onert_cli.ir.operand import Operand, TensorId
from onert_cli.ir.operation import Operation


@dataclass(frozen=True)
class Graph:
    operands: tuple[Operand, ...]
    # In execution order: every operand is written once, before it is read.
    operations: tuple[Operation, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True)
class Signature:
    """The names by which an application calls a subgraph, each mapped to an operand index."""

    key: str
    subgraph: int
    inputs: Mapping[str, int]
    outputs: Mapping[str, int]


@dataclass(frozen=True)
class Model:
    subgraphs: tuple[Graph, ...]
    signatures: tuple[Signature, ...] = ()
    # The subgraph that is run and trained: that of the chosen signature.
    entry: int = 0
    # Inputs of that subgraph, each with the output that the application feeds back into it.
    feedback: tuple[tuple[int, int], ...] = ()

    @property
    def main(self) -> Graph:
        return self.subgraphs[self.entry]

    @property
    def signature(self) -> str | None:
        return next((each.key for each in self.signatures if each.subgraph == self.entry), None)

    def operand(self, tensor: TensorId) -> Operand:
        return self.subgraphs[tensor.subgraph].operands[tensor.tensor]
