"""relative-adam's step for each weight, from what its layer reads and gives on a few samples.

At the rate r, a step moves each channel by about r times its spread, and leaves its mean to the bias. That is what
batch normalization did for these networks before a converter folded it away. docs/training.md has the rules.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from onert_cli.backends.train.layers.indexing import Lookup
from onert_cli.backends.train.losses import huber, mean_absolute_error, mean_squared_error
from onert_cli.compiler.adapters import Adapter
from onert_cli.compiler.weights import Weight
from onert_cli.data.dataset import Datasets
from onert_cli.executor.paces import Centring, Pace, Paces
from onert_cli.executor.parameters import sum_of_squares
from onert_cli.ir import Array, TrainableGraph, TrainableOperation
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network
from onert_cli.training.probes import Moments, Probe, by_channel, measure
from onert_cli.training.products import Product, Products

_SAMPLES = 64
# Each channel's variance gains this share of its layer's, since a quiet channel may only be quiet on these samples.
_LAYER_SHARE = 0.1
# And this share of its squared mean, which stands in for the spread of a constant.
_MEAN_SHARE = 1e-4
# The floor raises a channel's spread by this factor at most, so that a dead one keeps its tiny weights and scale.
_MOST_RAISED = 30.0
# An offset from the labels is a plain error, which the last bias should remove early in a run.
_OFFSET_BOOST = 10.0
# A table's row moves alone, where the steps of a product's many weights add up.
_TABLE_BOOST = 30.0
# Without a floor, a tensor that starts at zero could never move.
_WEIGHT_FLOOR, _BIAS_FLOOR = 1e-3, 5e-2
# Without probes: how far whole tensors and an adapter's `down` move, against their sizes. Some rows show a tensor's.
_WHOLE_SHARE, _DOWN_BOOST, _SIZED_ROWS = 0.3, 10.0, 256
_DISTANCES = (mean_squared_error, mean_absolute_error, huber)


def calibrate(network: Network, machine: Machine, data: Datasets, weights: Sequence[Weight]) -> dict[int, Pace | float]:
    """Paces for `weights` as the file has them. They serve any subset of those, on any part of the graph."""
    # Retained inputs are half of every step, and may look quite unlike the new ones.
    graph, parts = network.graph, [each.at_most(_SAMPLES, 0) for each in (data.training, data.retained) if each]
    sizes = {weight.operand: starting_size(graph.operands[weight.operand].values(), weight) for weight in weights}
    paces: dict[int, Pace | float] = {**sizes, **_table_paces(graph, sizes)}
    products, ends = Products(graph, sizes), _find_ends(network)
    if not products.uses:
        return paces
    probes = [probe for uses in products.uses.values() for use in uses for probe in (use.input, use.output) if probe]
    probes += [probe for end in ends.values() for probe in (end.prediction, end.error) if probe]
    distinct = list(dict.fromkeys(probes))
    measured = [measure(network, machine, part, distinct) for part in parts]
    moments = {probe: Moments.pooled([each[probe] for each in measured]) for probe in distinct}
    rule = _Rule(moments, ends, sizes, _LAYER_SHARE + 1 / sum(map(len, parts)))
    for index, uses in products.uses.items():
        alike = [use for use in uses if use.input and use.layout == uses[0].layout]
        # Values that overflow give moments that are not finite, and the rule then declines.
        with np.errstate(all="ignore"):
            paces |= rule.paces(index, alike, products.own_bias(index)) if alike else {}
    return paces


def for_adapters(paces: Paces, graph: TrainableGraph, adapters: Sequence[Adapter]) -> Paces:
    """The steps of a channel's weights add up, and B has fewer of them than the layer by the rank over its channels."""
    boosted = dict(paces)
    for adapter in adapters:
        rank, channels = graph.operands[adapter.down.operand].shape
        if isinstance(pace := paces[adapter.up.operand], Pace):
            boosted[adapter.up.operand] = replace(pace, output_rates=pace.output_rates * math.sqrt(channels / rank))
    return boosted


def paces_by_size(graph: TrainableGraph, weights: Sequence[Weight], adapters: Sequence[Adapter]) -> dict[int, float]:
    """From the weights alone, for a network whose layers all read normalized inputs, as a transformer's do."""
    operands = graph.operands
    paces = {each.operand: _WHOLE_SHARE * starting_size(operands[each.operand].values(), each) for each in weights}
    for adapter in adapters:
        (rank, channels), frozen = operands[adapter.down.operand].shape, operands[adapter.frozen.operand]
        size = starting_size(frozen.rows(slice(_SIZED_ROWS)).values(), adapter.frozen)
        paces[adapter.up.operand] = size * math.sqrt(channels) / rank
        paces[adapter.down.operand] *= _DOWN_BOOST / _WHOLE_SHARE
    return paces


def per_tensor_paces(graph: TrainableGraph, weights: Sequence[Weight], new_head: Sequence[Weight]) -> dict[int, float]:
    """The first release's, which its checkpoints go on with."""
    return {
        weight.operand: starting_size(graph.operands[weight.operand].values(), weight)
        * (3 if weight in new_head else 1)
        for weight in weights
    }


def starting_size(values: Array, weight: Weight) -> float:
    # A bias of -inf masks a class.
    finite = np.where(np.isfinite(values), values, 0) if weight.is_bias else values
    return max(math.sqrt(sum_of_squares(finite) / values.size), _BIAS_FLOOR if weight.is_bias else _WEIGHT_FLOOR)


def _table_paces(graph: TrainableGraph, sizes: Mapping[int, float]) -> dict[int, Pace]:
    lookups = (each for each in graph.operations if isinstance(each.layer, Lookup) and each.layer.parameter_inputs)
    tables = sizes.keys() & {lookup.inputs[lookup.layer.table_position] for lookup in lookups}
    return {
        index: Pace((graph.operands[index].size,), np.full(1, _TABLE_BOOST * sizes[index]), np.ones(1), sizes[index])
        for index in tables
    }


@dataclass(frozen=True)
class _End:
    """What a loss reads, and for a regression how far that is from the labels."""

    prediction: Probe
    error: Probe | None


def _find_ends(network: Network) -> dict[TrainableOperation, _End]:
    """For each layer with weights that has no other between it and a loss."""
    graph, ends = network.graph, {}
    producers = graph.producers()
    for objective, prediction in ((each, index) for each in network.objectives for index in each.predictions):
        labels = objective.loss.inputs[1]
        if not graph.operands[prediction].per_sample:
            continue
        average = by_channel((graph.operands[prediction].shape or (1,))[-1])
        is_regression = objective.loss.layer.formula in _DISTANCES
        end = _End(Probe(prediction, average), Probe(prediction, average, less=labels) if is_regression else None)
        waiting, seen = [prediction], set()
        while waiting:
            operation = producers.get(waiting.pop())
            if operation is None or operation in seen:
                continue
            seen.add(operation)
            if operation.layer.parameter_inputs and operation.opcode != "PRELU":
                ends[operation] = end
            else:
                waiting += operation.gradient_inputs.values()
    return ends


@dataclass(frozen=True)
class _Rule:
    moments: Mapping[Probe, Moments]
    ends: Mapping[TrainableOperation, _End]
    sizes: Mapping[int, float]
    layer_share: float

    def paces(self, weight: int, uses: Sequence[Product], bias: int | None) -> dict[int, Pace]:
        """For a tensor and its bias. Nothing if the samples tell nothing, as when the layer reads only zeros."""
        layout, x = uses[0].layout, Moments.pooled([self.moments[use.input] for use in uses if use.input])
        reach, bias_reach = self._reach(uses, x)
        if not (0 < x.square.max() < math.inf and 0 < reach.max() < math.inf):
            return {}

        def input_rates(variance: Array) -> Array:
            return layout.along_inputs(1 / (self._floored(variance, x.mean) * math.sqrt(layout.fan_in)))

        centring = None if bias is None else Centring(bias, layout.along_inputs(x.mean), input_rates(x.variance))
        # With no bias to take it back, the mean of an input moves the channel just as its spread does.
        pace = Pace(layout.shape, layout.along_outputs(reach), input_rates(x.square), self.sizes[weight], centring)
        biases = {use.bias[0] for use in uses if use.bias}
        return {weight: pace} | {each: Pace(reach.shape, bias_reach, np.ones(1), self.sizes[each]) for each in biases}

    def _floored(self, variance: Array, mean: Array) -> Array:
        variance = variance + _MEAN_SHARE * mean**2
        return np.asarray(np.sqrt(variance + self.layer_share * variance.mean()))

    def _reach(self, uses: Sequence[Product], x: Moments) -> tuple[Array, Array]:
        """How far the weights, and the bias, move each channel at a rate of 1."""
        if uses[0].output is None:
            # A gate goes from shut to open over a few units, whatever it now reads.
            return np.ones(uses[0].layout.channels), np.ones(uses[0].layout.channels)
        y = Moments.pooled([self.moments[use.output] for use in uses if use.output])
        spread = self._floored(y.variance, y.mean)
        end = next((self.ends[use.operation] for use in uses if use.operation in self.ends), None)
        if end is None:
            if not y.square.any():
                # A branch that starts at zero is taken to be about as large as what it reads.
                spread = np.full_like(spread, math.sqrt(x.square.mean()))
            elif y.variance.any():
                spread = np.minimum(spread, _MOST_RAISED * np.sqrt(y.variance))
            return spread, spread
        # What follows the layer may magnify it.
        predicted = self.moments[end.prediction].variance.mean()
        unit = math.sqrt(min(1, y.variance.mean() / predicted)) if predicted else 1.0
        if end.error is None:
            # Logits have to differ by a few units, however close they start.
            spread = np.maximum(spread, unit)
            return spread, spread
        error = self.moments[end.error]
        variance, offset = error.variance, np.abs(error.mean)
        if variance.shape != spread.shape:
            variance, offset = variance.mean(), offset.mean()
        spread = np.maximum(spread, unit * np.sqrt(variance))
        return spread, np.maximum(spread, unit * _OFFSET_BOOST * offset)
