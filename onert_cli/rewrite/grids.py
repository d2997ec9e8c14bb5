"""A subgraph's quantized tensors in groups that share a grid, and how to widen those without breaking an operator."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from onert_cli.ir import Array, Clamp, Model, Operand, Quantization
from onert_cli.ir.operand import levels_of, nearest_scale
from onert_cli.rewrite.scale_rules import Bias, has_power_of_two_scale, one_grid, rule_of, same_grid

_ACTIVATION_TYPES = ("int8", "uint8", "int16")
# A score below this is masked out of a softmax. It is half of BERT's mask, to which a score of either sign is added.
MASKED = -5e3


class Interval(NamedTuple):
    low: float
    high: float

    @classmethod
    def of(cls, operand: Operand) -> "Interval":
        grid = Clamp.of_quantized(operand)
        return cls(grid.low, grid.high)

    @property
    def span(self) -> float:
        return self.high - self.low

    def hull(self, other: "Interval") -> "Interval":
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def within(self, other: "Interval") -> "Interval":
        return Interval(*(min(max(end, other.low), other.high) for end in self))


EVERYTHING = Interval(-math.inf, math.inf)
Group = tuple[int, ...]


class Grids:
    """No new range changes the bytes of a tensor in `frozen`, or the scale of an input or an output."""

    def __init__(self, model: Model, subgraph: int, frozen: Collection[int] = ()) -> None:
        self.graph = graph = model.subgraphs[subgraph]
        self._rules = [rule_of(graph, operation) for operation in graph.operations]
        self._biases: dict[int, list[Bias]] = defaultdict(list)
        for bias in (bias for rule in self._rules for bias in rule.biases):
            if not graph.operands[bias.tensor].type.startswith("float"):
                self._biases[bias.tensor].append(bias)
        ports = [
            (*each.inputs.values(), *each.outputs.values()) for each in model.signatures if each.subgraph == subgraph
        ]
        fixed = {*graph.inputs, *graph.outputs, *frozen, *(index for each in ports for index in each)}
        fixed.update(index for rule in self._rules for index in rule.fixed)
        fixed.update(index for operation in graph.operations for index in operation.intermediates)
        fixed.update(self._held_by_biases(frozen), self._held_constants())
        # The computed tensors whose range may change, each with all that must change with it.
        self.free: dict[int, Group] = {
            index: group
            for group in self._groups()
            if fixed.isdisjoint(group) and all(_can_move(graph.operands[index]) for index in group)
            for index in group
            if not graph.operands[index].is_constant
        }
        computed = [each for each in graph.operands if each.type == "int8" and not each.is_constant]
        # Some accelerators have no zero points, and a model made for one shows it.
        self._is_symmetric = not any(each.quantization and each.quantization.zero_point.any() for each in computed)

    def _groups(self) -> Iterator[Group]:
        operands = self.graph.operands
        groups = {index: {index} for index, operand in enumerate(operands) if operand.quantization is not None}
        ties = [rule.same for rule in self._rules]
        ties += [[bias.factors[0] for bias in uses] for uses in self._biases.values()]
        for tie in ties:
            parts = sorted((groups[index] for index in tie if index in groups), key=len)
            for part in parts[:-1]:
                if part is not parts[-1]:
                    parts[-1] |= part
                    groups.update(dict.fromkeys(part, parts[-1]))
        for members in {id(group): group for group in groups.values()}.values():
            if all(same_grid(operands[index], operands[min(members)]) for index in members):
                yield tuple(sorted(members))

    def _held_by_biases(self, frozen: Collection[int]) -> Iterator[int]:
        readers = Counter(index for operation in self.graph.operations for index in operation.inputs)
        for index, uses in self._biases.items():
            operand = self.graph.operands[index]
            is_plain = operand.is_constant and operand.sparse_positions is None and readers[index] == len(uses)
            if not is_plain or (index in frozen and operand.dense().any()):
                yield from (factor for bias in uses for factor in bias.factors)
            elif len(uses) > 1:
                yield from (bias.factors[1] for bias in uses)

    def _held_constants(self) -> Iterator[int]:
        """A constant takes its group's scale only if nothing else reads it."""
        for operation, rule in zip(self.graph.operations, self._rules, strict=True):
            for index in operation.inputs:
                if index is not None and self.graph.operands[index].is_constant and index not in rule.same:
                    yield index

    def widen(self, wanted: Mapping[int, Interval], anew: Collection[int] = ()) -> dict[int, Operand]:
        """The tensors that change for each `wanted` one to hold its interval too, as far as the kernels allow.

        Those listed in `anew` need not hold their old one.
        """
        operands = self.graph.operands
        targets: dict[Group, Interval] = {}
        for index in sorted(wanted.keys() & self.free.keys()):
            group = self.free[index]
            start = wanted[index] if index in anew else Interval.of(operands[index])
            targets[group] = targets.get(group, start).hull(wanted[index])
        while True:
            edits = {index: new for group, ends in targets.items() for index, new in self._regrid(group, ends)}
            broken = {self.free[index] for index in self._past_limits(edits) if index in self.free}
            if not broken:
                return edits | dict(self._follow_biases(edits))
            for group in broken:
                targets[group] = _narrower(targets[group], Interval.of(operands[group[0]]))

    def _regrid(self, group: Group, ends: Interval) -> Iterator[tuple[int, Operand]]:
        for index in group:
            operand = self.graph.operands[index]
            if ends != Interval.of(operand):
                symmetric = operand.type == "int16" or (self._is_symmetric and operand.type == "int8")
                new = replace(operand, quantization=_covering(operand, ends, symmetric))
                yield index, holding(new, operand.values()) if operand.is_constant else new

    def _past_limits(self, edits: Mapping[int, Operand]) -> Iterator[int]:
        """The edited tensors to blame for a limit that is broken, and more so than in the file."""

        def old(index: int) -> float:
            return float(_scales(self.graph.operands[index]).max())

        def new(index: int) -> float:
            return float(_scales(edits[index]).max()) if index in edits else old(index)

        for limit in (limit for rule in self._rules for limit in rule.limits):
            if limit.excess(new) >= 1 and limit.excess(new) > limit.excess(old):
                is_too_large = limit.excess(new) > replace(limit, most=math.inf).excess(new)
                blamed = edits.keys() & (limit.factors if is_too_large else [limit.output])
                yield from blamed or edits.keys() & {*limit.factors, limit.output}

    def _follow_biases(self, edits: Mapping[int, Operand]) -> Iterator[tuple[int, Operand]]:
        operands = self.graph.operands
        for index, (use, *_) in self._biases.items():
            if edits.keys().isdisjoint(use.factors):
                continue
            bias, (x, w) = operands[index], (_scales(edits.get(each, operands[each])) for each in use.factors)
            growth = float(x[0] * w.max() / math.prod(_scales(operands[each]).max() for each in use.factors))
            bias = replace(bias, data=np.rint(bias.dense() / growth).astype(bias.type))
            if bias.quantization is not None:
                scale = x[0] * w if w.size == bias.quantization.scale.size else _scales(bias) * growth
                bias = replace(bias, quantization=replace(bias.quantization, scale=nearest_scale(scale)))
            yield index, bias


def holding(operand: Operand, values: Array) -> Operand:
    """A quantized constant with these real values, at the scale that it has."""
    assert operand.quantization is not None
    scale, zero = (
        operand.quantization.spread(each, values.ndim) for each in (_scales(operand), operand.quantization.zero_point)
    )
    limits = levels_of(operand.type)
    steps = np.clip(np.rint(values / scale) + zero, limits.min, limits.max)
    return replace(operand, data=np.asarray(steps).astype(operand.storage))


def _scales(operand: Operand) -> Array:
    return np.ones(1) if operand.quantization is None else operand.quantization.scale.astype(np.float64)


def _can_move(operand: Operand) -> bool:
    return operand.type in _ACTIVATION_TYPES and not operand.is_variable and operand.sparse_positions is None


def _narrower(ends: Interval, old: Interval) -> Interval:
    """With two thirds of the gain, or none once that is little."""
    if ends.span < 1.2 * old.span:
        return old
    return Interval(*(was + (end - was) * 2 / 3 for end, was in zip(ends, old, strict=True)))


def _covering(operand: Operand, ends: Interval, symmetric: bool) -> Quantization:
    assert operand.quantization is not None
    limits, (low, high) = np.iinfo(operand.type), ends
    if symmetric:
        scale = max(high / limits.max, low / limits.min)
        if operand.type == "int16" and has_power_of_two_scale(operand):
            scale = 2.0 ** math.ceil(math.log2(scale))
        zero = 0
    else:
        steps = limits.max - limits.min
        # Zero is a level, and a side that has any values keeps at least one.
        below = int(np.clip(round(steps * low / (low - high)), low < 0, steps - (high > 0)))
        scale = max(-low / max(below, 1), high / max(steps - below, 1))
        zero = limits.min + below
    return one_grid(scale, zero)
