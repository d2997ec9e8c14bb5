"""Layers of no file, which move values between the steps of a stream. A run's steps are rows of the sample axis."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from onert_cli.backends.train.layers.base import Inputs, Movement, Node, Route
from onert_cli.ir import Array


class AcrossSteps(Movement):
    def __init__(self, node: Node) -> None:
        self.node, self.output_shapes = node, [output.shape for output in node.outputs]

    def forward(self, inputs: Inputs) -> Sequence[Array]:
        runs = max(len(x) // self.node.inputs[position].steps for position, x in inputs.items())
        dtype = np.result_type(*inputs.values())
        outputs = [np.empty((runs * y.steps, *y.shape), dtype) for y in self.node.outputs]
        for _, source, target in self.routes(inputs, outputs):
            target[...] = source
        return outputs


class Regroup(AcrossSteps):
    """The same values, with the steps on the sample axis or within one sample."""

    def routes(self, inputs: Inputs, outputs: Sequence[Array]) -> Iterable[Route]:
        yield Route(0, inputs[0].reshape(outputs[0].shape), outputs[0])


class SplitSteps(AcrossSteps):
    """An output for each step."""

    def routes(self, inputs: Inputs, outputs: Sequence[Array]) -> Iterable[Route]:
        return (Route(0, inputs[0][step :: len(outputs)], y) for step, y in enumerate(outputs))


class JoinSteps(AcrossSteps):
    """An input for each step."""

    def routes(self, inputs: Inputs, outputs: Sequence[Array]) -> Iterable[Route]:
        return (Route(step, x, outputs[0][step :: len(inputs)]) for step, x in inputs.items())


@dataclass(frozen=True)
class Line:
    """Of a state that is [outer, length, inner]. Each call shifts `width` new values in along the middle axis."""

    outer: int
    length: int
    width: int
    inner: int
    is_newest_first: bool = False


class Delay(AcrossSteps):
    """Windows of a delay line's history: its start, input 0, followed by what each step puts in, input 1.

    The window of step t begins with the state after `first + t` calls, and is as long as the output is.
    """

    def __init__(self, node: Node, line: Line, first: int = 0) -> None:
        super().__init__(node)
        self.line, self.first = line, first

    def routes(self, inputs: Inputs, outputs: Sequence[Array]) -> Iterable[Route]:
        length, width, count = self.line.length, self.line.width, self.node.outputs[0].steps
        start, new = (self._view(inputs[position], self.node.inputs[position].steps) for position in (0, 1))
        windows = self._view(outputs[0], count)
        span, calls_held = windows.shape[3], math.ceil(length / width)
        for step in range(min(count, calls_held - self.first)):
            kept = start[:, 0, :, (self.first + step) * width :]
            yield Route(0, kept, windows[:, step, :, : kept.shape[2]])
        # What a call put in lies at the same place in every window that is `lag` calls later.
        for lag in range(calls_held, (length - span) // width, -1):
            place, earliest = length - lag * width, max(0, lag - self.first)
            if earliest < count:
                source = new[:, self.first + earliest - lag :][:, : count - earliest, :, max(0, -place) :]
                yield Route(1, source, windows[:, earliest:, :, max(0, place) : place + width])

    def _view(self, x: Array, steps: int) -> Array:
        """[runs, steps, outer, oldest to newest, inner]"""
        view = x.reshape(len(x) // steps, steps, self.line.outer, -1, self.line.inner)
        return view[:, :, :, ::-1] if self.line.is_newest_first else view
