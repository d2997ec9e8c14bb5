"""Scores that a model rules out with a huge negative number, which no grid needs to reach."""

import math
from dataclasses import replace

import numpy as np

from onert_cli.ir import Array, Graph, Operand
from onert_cli.rewrite.grids import MASKED, Interval
from onert_cli.rewrite.scale_rules import AFFINE

_EXPONENTIAL = frozenset({"SOFTMAX", "LOG_SOFTMAX", "LOGISTIC", "EXP"})
# Anywhere else, thousands below zero may be a depth or a debt.
_NO_MEASUREMENT = -1e8
# A softmax needs no more of a masked score than to lie well below the others.
_MARGIN = 24.0


def score_tensors(graph: Graph) -> set[int]:
    """Those on the way from a product with weights, or from a mask, to a softmax or the like."""
    scores: set[int] = set()
    for operation in reversed(graph.operations):
        passes_on = operation.opcode not in AFFINE and not scores.isdisjoint(operation.outputs)
        if passes_on or operation.opcode in _EXPONENTIAL:
            scores.update(index for index in operation.inputs if index is not None)
    return scores


def _masked_below(is_score: bool) -> float:
    return MASKED if is_score else _NO_MEASUREMENT


def range_of(values: Array, is_score: bool = False) -> Interval:
    """With zero. Infinities saturate."""
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    if high == math.inf:
        high = float(values.max(initial=0, where=values < math.inf))
    if low < min(_masked_below(is_score), -100 * high):
        low = float(values.min(initial=0, where=values >= _masked_below(is_score))) - _MARGIN
    return Interval(low, high)


def with_modest_mask(bias: Operand, is_score: bool) -> Operand:
    """To fit a larger one into its integers, a bias would take all the levels from its weights."""
    values = bias.values()
    return replace(bias, data=np.where(values < _masked_below(is_score), 2 * MASKED, values), sparse_positions=None)
