"""Which constants are parameters. A file does not say, so this reads it from how each one is used."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from onert_cli import limits
from onert_cli.backends.train.layers.base import Layer
from onert_cli.compiler.backward import upstream_of
from onert_cli.compiler.geometry import FOURIER_BASIS, NORMALIZING, SHIFTS, Geometry
from onert_cli.ir import Model, OperatorId, TensorId, TrainableGraph, TrainableOperation
from onert_cli.ir.operand import short_name

_AFFINE = SHIFTS | {"MUL", "DIV", "CONCATENATION"}
_GUARDED_BY_EPSILON = frozenset({"RSQRT", "SQRT", "LOG"})


@dataclass
class Weight:
    """A stored real-valued tensor. Tied ones appear, as the same object, in several layers."""

    operand: int
    name: str
    origin: TensorId | None = None
    is_bias: bool = False
    # What it is instead, when it is not a parameter. `--train` overrides this.
    fixed_as: str | None = None
    # Why no gradient reaches it. Nothing overrides this.
    cut_off: str | None = None

    @property
    def trainable(self) -> bool:
        return self.fixed_as is None and self.cut_off is None


@dataclass
class WeightedLayer:
    name: str
    operation: TrainableOperation
    weights: list[Weight] = field(default_factory=list)


def find_layers(model: Model, graph: TrainableGraph, ends: Collection[int]) -> list[WeightedLayer]:
    """The operators that read stored real values, in order, given that gradients start at `ends`."""
    rule = _Rule(graph)
    weights: dict[int, Weight] = {}
    layers: dict[OperatorId | None, WeightedLayer] = {}
    listed: set[tuple[OperatorId | None, int]] = set()
    for operation in graph.operations:
        verdicts = []
        for position, stored in rule.stored_inputs(operation):
            weight = weights.setdefault(
                stored, Weight(stored, graph.operands[stored].name, graph.operands[stored].origin)
            )
            weight.fixed_as = weight.fixed_as or rule.judge(operation, position, stored)
            verdicts.append(weight.fixed_as)
            weight.is_bias |= position in operation.layer.bias_inputs or operation.opcode in SHIFTS
            operation.has_parameters |= weight.fixed_as is None
            layer = layers.setdefault(operation.origin, WeightedLayer("", operation))
            if (operation.origin, stored) not in listed:
                listed.add((operation.origin, stored))
                layer.weights.append(weight)
        rule.advance(operation, verdicts)
    reached, cuts = upstream_of(graph, ends), _find_cuts(graph)
    for weight in weights.values():
        if weight.operand not in reached and weight.fixed_as is None:
            cut = cuts.get(weight.operand)
            weight.cut_off = f"no gradient passes through {cut[1]}" if cut else "the loss does not depend on it"
    _name_layers(model, list(layers.values()))
    return list(layers.values())


class _Rule:
    """Walks the graph in order, remembering what each tensor was computed from."""

    def __init__(self, graph: TrainableGraph) -> None:
        self.graph = graph
        self.readers = graph.readers()
        self.geometry = Geometry(graph)
        # Every trip of a loop asks about the same weights.
        self.kernels: dict[tuple[OperatorId | None, int], str | None] = {}
        # For a tensor computed from constants alone, the stored ones among them.
        self.roots: dict[int, list[int]] = {}
        # Tensors that come after a layer with weights or a normalization, and after a Fourier transform.
        self.learned: set[int] = set()
        self.spectral: set[int] = set()
        # Asked about each input of an operation, and a CONCATENATION may have thousands.
        self.follows_learning = cache(lambda operation: not self.learned.isdisjoint(operation.inputs.values()))

    def stored_inputs(self, operation: TrainableOperation) -> list[tuple[int, int]]:
        # One with no origin only carries values across steps, such as a constant that a state is set to.
        if operation.origin is None or self._prepares_constants(operation):
            return []
        return [(position, root) for position, index in operation.inputs.items() for root in self._roots(index)]

    def _prepares_constants(self, operation: TrainableOperation) -> bool:
        """Such as a TRANSPOSE of weights, but not a layer that runs on a constant, as a loop's first trip does."""
        if self.graph.operands[operation.outputs[0]].per_sample or operation.layer.parameter_inputs:
            return False
        return self.learned.isdisjoint(operation.inputs.values())

    def _roots(self, index: int) -> list[int]:
        operand = self.graph.operands[index]
        is_stored = operand.is_constant and operand.origin is not None and operand.is_real and operand.size > 0
        return [index] if is_stored else self.roots.get(index, [])

    def advance(self, operation: TrainableOperation, verdicts: Collection[str | None]) -> None:
        self.geometry.advance(operation, verdicts)
        inputs = operation.inputs.values()
        if self._prepares_constants(operation):
            roots = list(dict.fromkeys(root for index in inputs for root in self._roots(index)))
            limits.FOLDED_SOURCES.check(len(roots), f"Tensor '{self.graph.operands[operation.outputs[0]].name}'")
            self.roots.update(dict.fromkeys(operation.outputs, roots))
        elif operation.has_parameters or not self.learned.isdisjoint(inputs):
            self.learned.update(operation.outputs)
        elif operation.opcode == "RFFT2D" or FOURIER_BASIS in verdicts or not self.spectral.isdisjoint(inputs):
            self.spectral.update(operation.outputs)
        elif operation.opcode in NORMALIZING:
            self.learned.update(operation.outputs)

    def judge(self, operation: TrainableOperation, position: int, stored: int) -> str | None:
        """None for a parameter; otherwise what the constant is."""
        layer: Layer = operation.layer
        operand = self.graph.operands[stored]
        if operand.size == 1 and len(self._roots(operation.inputs[position])) > 1:
            return "a scalar"
        if position in layer.parameter_inputs:
            return "a filter bank" if self._is_filter_bank(operation) else self._judge_kernel(operation)
        if operation.opcode not in _AFFINE:
            return f"a fixed operand of {operation.opcode}"
        if operand.size == 1:
            return None if operand.shape and self.geometry.supplies_bias(operation) else "a scalar"
        if not self.follows_learning(operation):
            return "input preprocessing"
        if operation.opcode in SHIFTS:
            following = {reader.opcode for reader in self.readers[operation.outputs[0]]}
            if following and following <= _GUARDED_BY_EPSILON:
                return "an epsilon"
        elif not np.count_nonzero(operand.values()):
            return "a zero state or padding"
        return self.geometry.judge_operand(operation, position, operand)

    def _judge_kernel(self, operation: TrainableOperation) -> str | None:
        """The verdict on a layer's weights holds for its bias too."""
        layer: Layer = operation.layer
        for position in layer.parameter_inputs:
            roots = self._roots(operation.inputs[position]) if position in operation.inputs else []
            if len(roots) == 1 and position not in layer.bias_inputs:
                key = (operation.origin, roots[0])
                if key not in self.kernels:
                    self.kernels[key] = self.geometry.judge_weights(operation, position, self.graph.operands[roots[0]])
                return self.kernels[key]
        return None

    def _is_filter_bank(self, operation: TrainableOperation) -> bool:
        """A mel matrix: the first weights after a Fourier transform, with none negative."""
        matrix = self.graph.operands[operation.inputs.get(1, operation.inputs[min(operation.inputs)])]
        return operation.inputs.get(0) in self.spectral and matrix.is_constant and matrix.values().min() >= 0


def _find_cuts(graph: TrainableGraph) -> dict[int, tuple[int, str]]:
    """For each tensor, the place and opcode of the first operation after it that stops its gradient."""
    cuts: dict[int, tuple[int, str]] = {}
    for place, operation in reversed(list(enumerate(graph.operations))):
        reals = [index for index in operation.outputs if graph.operands[index].is_real]
        later = min((cuts[index] for index in reals if index in cuts), default=None)
        for position, index in operation.inputs.items():
            cut = later if reals and position in operation.gradient_inputs else (place, operation.opcode)
            if cut is not None:
                cuts[index] = min(cut, cuts.get(index, cut))
    return cuts


def _name_layers(model: Model, layers: list[WeightedLayer]) -> None:
    """After the operator's output."""
    for layer in layers:
        assert layer.operation.origin is not None
        subgraph, position = layer.operation.origin
        graph = model.subgraphs[subgraph]
        name = short_name(graph.operands[graph.operations[position].outputs[0]].name)
        layer.name = name or layer.operation.opcode.lower()
    counts, seen = Counter(layer.name for layer in layers), Counter[str]()
    for layer in layers:
        if counts[layer.name] > 1:
            seen[layer.name] += 1
            layer.name += f"#{seen[layer.name]}"
