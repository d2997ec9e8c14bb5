"""The NumPy kernel set. The native one overrides whatever it does faster."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial

import numpy as np

from onert_cli.backends.crew import Crew, SleepingCrew
from onert_cli.backends.function import Step, TrainableFunction
from onert_cli.backends.train.lookup import LookupFunction
from onert_cli.backends.train.losses import Loss, LossFunction
from onert_cli.backends.train.reference import ReferenceFunction, Site
from onert_cli.ir import Array, InputRounding, Operand
from onert_cli.ir.codecs import Codec

# Centring leaves only rounding errors of a constant input's gradient, which Adam would blow up to whole steps.
_CANCELLED = 1e-5


@dataclass(frozen=True)
class Segment:
    """A stretch of the flat weights for one optimizer step. All arrays are flat and of one length."""

    weights: Array
    # One per thread. The step sums them in this order and leaves them zeroed.
    gradients: Sequence[Array]
    # Adam's two moments; for SGD, the velocity or nothing.
    slots: Sequence[Array]
    # Multiplies both the step size and the decay.
    rate_scale: float


@dataclass(frozen=True)
class PacedSegment:
    """A tensor whose rate is `output_rates * input_rates`. All arrays are contiguous and of one rank."""

    # As in `Segment`, but with the tensor's axes.
    weights: Array
    gradients: Sequence[Array]
    slots: Sequence[Array]
    # Of one shape, with a value for each output channel. The gradient is whole, and is only read.
    bias: Array
    bias_gradient: Array
    output_rates: Array
    # Of one shape, with a value for each input of a channel.
    means: Array
    input_rates: Array
    decay_scale: float


class Kernels:
    name = "numpy"

    def function(self, site: Site) -> TrainableFunction:
        return LookupFunction(site) if LookupFunction.fits(site) else ReferenceFunction(site)

    def loss_function(self, loss: Loss, dtype: str) -> TrainableFunction:
        return LossFunction(loss, dtype)

    def crew(self, size: int) -> Crew:
        return SleepingCrew(size)

    def join(self, steps: Sequence[Step]) -> list[Step]:
        """The same work in as few steps as possible."""
        return list(steps)

    def floating_point_mode(self) -> AbstractContextManager[object]:
        """Entered by each thread around its steps. Overflow shows as a loss that is not finite."""
        return np.errstate(all="ignore")

    def zero(self, target: Array) -> Step:
        return partial(target.fill, 0)

    def add(self, target: Array, source: Array) -> Step:
        """target += source, for contiguous arrays of one shape."""
        return partial(np.add, target, source, target)

    def multiply(self, target: Array, a: Array, b: Array, adds: bool = False) -> Step:
        """target = a @ b, for matrices. With `adds`, target += that."""
        return lambda: np.copyto(target, a @ b + target if adds else a @ b)

    def round_input(self, rounding: InputRounding, target: Array, source: Array, reach: Array) -> list[Step]:
        """target = source on its groups' grids. `reach` is scratch, with two values for each group."""
        return [lambda: np.copyto(target, rounding.rounded(source))]

    def project(self, codec: Codec) -> list[Step]:
        return [codec.project]

    def widen(self, target: Array, stored: Operand) -> Step:
        """target = a constant's values, whatever the shape of `target`."""
        return lambda: np.copyto(target, stored.values().reshape(target.shape))

    def sgd(self, segment: Segment, coefficients: Array) -> Step:
        """Reads (gradient scale, decay, step size, momentum) from `coefficients` each time it runs."""
        return partial(_sgd, segment, coefficients)

    def adam(self, segment: Segment, coefficients: Array) -> Step:
        """Reads (gradient scale, decay, step size, 1 - beta 1, 1 - beta 2, epsilon) each time it runs."""
        return partial(_adam, segment, coefficients)

    def paced_adam(self, segment: PacedSegment, coefficients: Array) -> Step:
        """`adam` on the gradient gw - gb * means. The bias then loses sum(dw * means), so channels keep their means."""
        return partial(_paced_adam, segment, coefficients)


def _begin_update(segment: Segment, gradient_scale: float, decay: float) -> Array:
    """Decay the weights, and take the gradient."""
    gradient: Array = np.sum(segment.gradients, axis=0) * gradient_scale
    for term in segment.gradients:
        term.fill(0)
    if decay:
        segment.weights[...] -= segment.weights * (decay * segment.rate_scale)
    return gradient


def _sgd(segment: Segment, coefficients: Array) -> None:
    gradient_scale, decay, step_size, momentum = coefficients.tolist()
    change = _begin_update(segment, gradient_scale, decay) * (-step_size * segment.rate_scale)
    for velocity in segment.slots:
        change += velocity * momentum
        velocity[...] = change
    segment.weights[...] += change


def _adam(segment: Segment, coefficients: Array) -> None:
    gradient_scale, decay, step_size, m_rate, v_rate, epsilon = coefficients.tolist()
    gradient = _begin_update(segment, gradient_scale, decay)
    m, v = segment.slots
    m += (gradient - m) * m_rate
    v += (gradient * gradient - v) * v_rate
    segment.weights[...] -= m * (step_size * segment.rate_scale) / (np.sqrt(v) + epsilon)


def _paced_adam(segment: PacedSegment, coefficients: Array) -> None:
    gradient_scale, decay, step_size, m_rate, v_rate, epsilon = coefficients.tolist()
    of_mean = segment.bias_gradient * segment.means
    gradient = np.sum(segment.gradients, axis=0) - of_mean
    gradient = np.where(np.abs(gradient) < np.abs(of_mean) * _CANCELLED, 0, gradient) * gradient_scale
    for term in segment.gradients:
        term.fill(0)
    m, v = segment.slots
    m += (gradient - m) * m_rate
    v += (gradient * gradient - v) * v_rate
    change = m * -step_size / (np.sqrt(v) + epsilon) * (segment.output_rates * segment.input_rates)
    change -= segment.weights * (decay * segment.decay_scale)
    segment.weights[...] += change
    within_channel = tuple(axis for axis, length in enumerate(segment.bias.shape) if length == 1)
    segment.bias[...] -= (change * segment.means).sum(within_channel, keepdims=True)
