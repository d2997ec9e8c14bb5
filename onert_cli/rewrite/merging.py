"""Adds trained adapters to the weights that they stood beside, in the file's own encoding."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from onert_cli.compiler.adapters import Adapter
from onert_cli.compiler.scales import find_rescalable
from onert_cli.executor.parameters import Parameters
from onert_cli.ir import Array, Model, Operand, TensorId, TrainableGraph
from onert_cli.ir.mapping import release

# In steps. If most changes are larger, the nearest level keeps them too, and with half the noise.
_SMALL_CHANGE = 0.35
# A warning comes when more than this share of a tensor lies over a step past the ends of its range.
_NOTABLY_CLIPPED = 0.01


def merge_adapters(
    model: Model, graph: TrainableGraph, adapters: Sequence[Adapter], values: Mapping[int, Array], seed: int
) -> dict[TensorId, Operand]:
    """As a rule a change is a fraction of an integer's step, and the nearest level would be the old one.

    So each weight goes to the next level with that fraction for its chance, which keeps the change on average.
    """
    merged: dict[TensorId, Operand] = {}
    rescalable = find_rescalable(model, graph, {weight.operand for each in adapters for weight in each.written})
    for adapter in (each for each in adapters if each.up.operand in values):
        index = adapter.frozen.operand
        parameters = Parameters(model, graph, [weight.operand for weight in adapter.written], rescalable=rescalable)
        codec, old, change = parameters.codecs[index], graph.operands[index], adapter.change(values)
        codec.master[...] = old.values() + change
        if (grid := old.quantization) and np.mean(
            np.abs(change) < _SMALL_CHANGE * grid.spread(grid.scale, change.ndim)
        ) > 0.5:
            codec.chance = np.random.default_rng([seed, index])
        codec.project()
        merged |= parameters.changed_tensors()
        release(old.data)
    return merged


def explain_clipping(
    graph: TrainableGraph, adapters: Sequence[Adapter], values: Mapping[int, Array], merged: Mapping[TensorId, Operand]
) -> Iterator[str]:
    """Only weights whose scale cannot grow are clipped."""
    for adapter in (each for each in adapters if each.up.operand in values):
        old = graph.operands[adapter.frozen.operand]
        new = merged.get(old.origin, old) if old.origin else old
        if new.quantization is not None and new.quantization == old.quantization:
            missed = np.abs(old.values() + adapter.change(values) - new.values())
            share = np.mean(missed > new.quantization.spread(new.quantization.scale, missed.ndim))
            if share > _NOTABLY_CLIPPED:
                yield (
                    f"{share:.0%} of '{old.name}' outgrew a range that cannot change, so merging lost part of what its "
                    "adapter learnt. Lower --lr, or train without --lora."
                )
