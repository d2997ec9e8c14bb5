"""Means and variances of tensors over some samples. Probes reduce each one inside the graph, so none is kept."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from onert_cli.backends.train.layers.base import Inputs, Layer, Node
from onert_cli.backends.train.layers.window import Window
from onert_cli.data.dataset import Dataset
from onert_cli.ir import Array, Operand, Shape, TrainableOperation
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network

# From [runs, *the tensor's shape] to [runs, *the shape of its moments].
Average = Callable[[Array], Array]


@dataclass(frozen=True)
class Moments:
    mean: Array
    square: Array

    @property
    def variance(self) -> Array:
        return np.asarray(np.maximum(self.square - self.mean**2, 0))

    @classmethod
    def pooled(cls, parts: Sequence["Moments"]) -> "Moments":
        return cls(np.mean([part.mean for part in parts], 0), np.mean([part.square for part in parts], 0))


@dataclass(frozen=True, eq=False)
class Probe:
    tensor: int
    average: Average
    # Without the fused activation, and without a quantized tensor's range.
    before_clamp: bool = False
    # A tensor of the same size to subtract first.
    less: int | None = None


def by_channel(channels: int, inner: int = 1) -> Average:
    """For a tensor that is [anything, channels, inner]."""

    def average(x: Array) -> Array:
        rows = x.reshape(len(x), -1, channels * inner)
        means = np.full(rows.shape[1], 1 / rows.shape[1], x.dtype) @ rows
        return np.asarray(means.reshape(len(x), channels, inner).mean(2))

    return average


def by_tap(window: Window, transposed: bool) -> Average:
    """What each cell of a kernel reads of each channel, on average over all outputs. Padding counts as zeros."""
    shares = []
    for size, count, kernel, stride, dilation, padding in zip(
        window.input, window.output, window.kernel, window.strides, window.dilations, window.padding, strict=True
    ):
        cells = np.arange(count) * stride + np.arange(kernel)[:, None] * dilation - padding
        inside = (cells >= 0) & (cells < size)
        if transposed:
            shares.append(inside.astype(np.float32) / size)
        else:
            shares.append(np.zeros((kernel, size), np.float32))
            shares[-1][inside.nonzero()[0], cells[inside]] = 1 / count
    return partial(_average_taps, shares)


def _average_taps(shares: Sequence[Array], x: Array) -> Array:
    runs, batch, *_, channels = x.shape
    done = runs * batch
    for share in shares:
        x = share @ x.reshape(done, share.shape[1], -1)
        done *= len(share)
    return np.asarray(x.reshape(runs, batch, -1, channels).mean(1))


class _ProbeLayer(Layer):
    def __init__(self, probe: Probe, shape: Shape) -> None:
        self.average = probe.average
        self.output_shapes = [(2, *self.average(np.zeros((1, *shape), np.float32)).shape[1:])]
        self.node = Node("PROBE", {}, {}, [Operand("moments", self.output_shapes[0], "float32", per_sample=True)])

    def forward(self, inputs: Inputs) -> Array:
        x = inputs[0] - inputs[1].reshape(inputs[0].shape) if 1 in inputs else inputs[0]
        return np.stack([self.average(x), self.average(x * x)], 1)


def measure(network: Network, machine: Machine, dataset: Dataset, probes: Sequence[Probe]) -> dict[Probe, Moments]:
    """With the file's weights, in one forward pass."""
    probed, outputs = _with_probes(network, probes)
    executor = probed.executor(machine, outputs=outputs)
    sums = [np.zeros(probed.graph.operands[index].shape) for index in outputs]
    for batch in dataset.in_order(machine.batch_size):
        results = executor.run(batch.runs, network.inputs_of(batch))
        for total, index in zip(sums, outputs, strict=True):
            total += results[index].mean(0, dtype=np.float64) * (batch.size / len(dataset))
    return {probe: Moments(*total) for probe, total in zip(probes, sums, strict=True)}


def _with_probes(network: Network, probes: Sequence[Probe]) -> tuple[Network, list[int]]:
    """Each probe comes right after its tensor is made, so that the tensor lives no longer than it did."""
    graph = network.graph.part(network.graph.outputs)
    producers, outputs = graph.producers(), []
    places: dict[TrainableOperation, float] = {operation: place for place, operation in enumerate(graph.operations)}
    for probe in probes:
        tensor, producer = probe.tensor, producers.get(probe.tensor)
        place = -math.inf if producer is None else places[producer]
        if probe.before_clamp and producer is not None and producer.clamp is not None:
            twin = producer.clone()
            tensor = graph.add(replace(graph.operands[tensor], type="float32", quantization=None))
            twin.clamp, twin.outputs, places[twin] = None, (tensor,), place
        layer = _ProbeLayer(probe, graph.operands[tensor].shape)
        outputs.append(graph.add(replace(layer.node.outputs[0], steps=graph.operands[tensor].steps)))
        inputs = {0: tensor} if probe.less is None else {0: tensor, 1: probe.less}
        places[TrainableOperation(layer.node.opcode, inputs, (outputs[-1],), layer=layer)] = place
    graph.operations = sorted(places, key=places.__getitem__)
    return replace(network, graph=graph), outputs
