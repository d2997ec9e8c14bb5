"""The graph that the compiler works on: flat, with real shapes, and with what training adds."""

import copy
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

from onert_cli.ir.operand import Array, Operand
from onert_cli.ir.operation import Clamp, InputRounding

Result = TypeVar("Result", covariant=True)
Kind = TypeVar("Kind", bound="TrainableOperation")


class OperatorId(NamedTuple):
    """Where an operator is in its file."""

    subgraph: int
    operator: int


@dataclass(eq=False)
class TrainableOperation:
    opcode: str
    # Operand indices by schema position. Inputs that were read at compile time are not among them.
    inputs: dict[int, int]
    outputs: tuple[int, ...]
    options: Mapping[str, Any] = field(default_factory=dict)
    # What the backend made of the opcode and options. Opaque here.
    layer: Any = None
    clamp: Clamp | None = None
    # Shared by the unrolled copies of a loop's operator.
    origin: OperatorId | None = None
    # Set on a dynamic-range layer.
    input_rounding: InputRounding | None = None
    backend: str = ""
    has_parameters: bool = False
    # The user's choice.
    updates_weights: bool = False
    # The compiler's finding.
    required_for_backward: bool = False

    @property
    def gradient_inputs(self) -> Mapping[int, int]:
        """The inputs that a gradient can flow back to, if they are real-valued."""
        return self.inputs

    def clone(self: Kind) -> Kind:
        twin = copy.copy(self)
        twin.inputs = dict(self.inputs)
        return twin

    def rewire(self, old: int, new: int) -> None:
        self.inputs = {position: new if index == old else index for position, index in self.inputs.items()}
        self.outputs = tuple(new if index == old else index for index in self.outputs)

    def accept(self, visitor: "OperationVisitor[Result]") -> Result:
        return visitor.visit_layer(self)


class UntrainableOperation(TrainableOperation):
    """Has a forward and no gradient. Legal wherever no gradient must pass."""

    @property
    def gradient_inputs(self) -> Mapping[int, int]:
        return {}


class LossOperation(TrainableOperation):
    """From a prediction, its expected values, their weights and any further predictions to a loss per sample."""

    LABEL_POSITIONS = (1, 2)

    @property
    def gradient_inputs(self) -> Mapping[int, int]:
        return {position: index for position, index in self.inputs.items() if position not in self.LABEL_POSITIONS}

    def accept(self, visitor: "OperationVisitor[Result]") -> Result:
        return visitor.visit_loss(self)


class PermuteOperation(TrainableOperation):
    """Carries a tensor from one backend to another."""

    def accept(self, visitor: "OperationVisitor[Result]") -> Result:
        return visitor.visit_permute(self)


class OperationVisitor(Protocol[Result]):
    def visit_layer(self, operation: TrainableOperation) -> Result: ...

    def visit_loss(self, operation: LossOperation) -> Result: ...

    def visit_permute(self, operation: PermuteOperation) -> Result: ...


class CarriedState(NamedTuple):
    """The input with which a run begins, the tensor with which it ends, and the value at the start of a stream."""

    start: int
    end: int
    initial: Array


@dataclass
class TrainableGraph:
    operands: list[Operand]
    operations: list[TrainableOperation]
    inputs: list[int]
    outputs: list[int]
    # Every part of the graph keeps all of these, since the next run of a stream needs them.
    states: Sequence[CarriedState] = ()

    def add(self, operand: Operand) -> int:
        self.operands.append(operand)
        return len(self.operands) - 1

    def producers(self) -> dict[int, TrainableOperation]:
        return {index: operation for operation in self.operations for index in operation.outputs}

    def readers(self) -> dict[int, list[TrainableOperation]]:
        """An operation that reads a tensor twice is listed twice."""
        readers = defaultdict(list)
        for operation in self.operations:
            for index in operation.inputs.values():
                readers[index].append(operation)
        return readers

    def part(self, outputs: Iterable[int], inputs: Collection[int] | None = None) -> "TrainableGraph":
        """A copy with only what leads from `inputs` to `outputs`. Operands keep their indices."""
        outputs = list(outputs)
        starts = self.inputs if inputs is None else list(inputs)
        needed, given, kept = {*outputs, *(state.end for state in self.states)}, set(starts), []
        for operation in reversed(self.operations):
            if any(index in needed and index not in given for index in operation.outputs):
                needed.update(operation.inputs.values())
                kept.append(operation.clone())
        used = [index for index in starts if index in needed]
        return TrainableGraph(list(self.operands), kept[::-1], used, outputs, self.states)
