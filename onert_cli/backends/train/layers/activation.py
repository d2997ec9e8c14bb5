"""Activation functions."""

import math
from typing import ClassVar

import numpy as np

from onert_cli.backends.train.layers.base import Inputs, Kind, Layer, Node, Trace
from onert_cli.backends.train.layers.elementwise import Binary, FromInput, FromOutput
from onert_cli.ir import Array, Clamp


class Clip(FromOutput):
    """y = clip(x, low, high). The gradient is 0 at both bounds."""

    low: ClassVar[float]
    high: ClassVar[float]

    def compute(self, x: Array) -> Array:
        return x.clip(self.low, self.high)

    def slope(self, y: Array) -> Array:
        return (y > self.low) & (y < self.high)


class Relu(Clip):
    opcode = "RELU"
    low, high = 0.0, math.inf


class Relu6(Clip):
    opcode = "RELU6"
    low, high = 0.0, 6.0


class ReluN1To1(Clip):
    opcode = "RELU_N1_TO_1"
    low, high = -1.0, 1.0


class Relu0To1(Clip):
    opcode = "RELU_0_TO_1"
    low, high = 0.0, 1.0


class Tanh(FromOutput):
    opcode = "TANH"
    compute = np.tanh

    def slope(self, y: Array) -> Array:
        slope: Array = 1 - y * y
        return slope


def logistic(x: Array) -> Array:
    # Above 80, the exponential would overflow float32.
    y: Array = 1 / (1 + np.exp(np.minimum(-x, 80)))
    return y


class Logistic(FromOutput):
    opcode = "LOGISTIC"

    def compute(self, x: Array) -> Array:
        return logistic(x)

    def slope(self, y: Array) -> Array:
        slope: Array = y * (1 - y)
        return slope


class Silu(FromInput):
    """x * logistic(x), which the compiler makes of a LOGISTIC and a MUL. `inner` is the former's clamp."""

    def __init__(self, node: Node, inner: Clamp) -> None:
        super().__init__(node)
        self.inner = inner

    def compute(self, x: Array) -> Array:
        return np.asarray(x * self._share(x))

    def slope(self, x: Array) -> Array:
        share = self._share(x)
        return np.asarray(share + x * share * (1 - share) * (share < self.inner.high))

    def _share(self, x: Array) -> Array:
        self.inner.apply(share := logistic(x))
        return share


class Elu(FromOutput):
    opcode = "ELU"

    def compute(self, x: Array) -> Array:
        return np.maximum(x, 0) + np.expm1(np.minimum(x, 0))

    def slope(self, y: Array) -> Array:
        return np.minimum(y, 0) + 1


def _leaky_slope(x: Array, alpha: Array) -> Array:
    return (x > 0) + (x <= 0) * alpha


class LeakyRelu(FromInput):
    opcode = "LEAKY_RELU"

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.alpha = float(node.options.get("alpha", 0))

    def compute(self, x: Array) -> Array:
        return x * self.slope(x)

    def slope(self, x: Array) -> Array:
        return _leaky_slope(x, np.array(self.alpha, x.dtype))


class Prelu(Binary):
    opcode = "PRELU"
    gives = Kind.REAL
    parameter_inputs = (1,)

    def compute(self, x: Array, alpha: Array) -> Array:
        return x * _leaky_slope(x, alpha)

    def gradient(self, position: int, trace: Trace) -> Array:
        x, alpha = self.aligned(trace.inputs)
        return trace.dy * (np.minimum(x, 0) if position else _leaky_slope(x, alpha))


class HardSwish(FromInput):
    opcode = "HARD_SWISH"

    def compute(self, x: Array) -> Array:
        y: Array = x * (x / 6 + 0.5).clip(0, 1)
        return y

    def slope(self, x: Array) -> Array:
        return (np.abs(x) < 3) * (x / 3 + 0.5) + (x >= 3)


class Gelu(FromInput):
    """x times the normal distribution function of x, or with `approximate`, its tanh form."""

    opcode = "GELU"
    _SCALE = math.sqrt(2 / math.pi)
    _CUBIC = 0.044715

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.approximate = node.flag("approximate")

    def compute(self, x: Array) -> Array:
        return x * self._gate(x)

    def slope(self, x: Array) -> Array:
        gate = self._gate(x)
        if self.approximate:
            density = gate * (1 - gate) * (2 * self._SCALE) * (1 + 3 * self._CUBIC * x * x)
        else:
            density = np.exp(-0.5 * x * x) * (self._SCALE / 2)
        slope: Array = gate + x * density
        return slope

    def _gate(self, x: Array) -> Array:
        if self.approximate:
            return 0.5 + 0.5 * np.tanh(self._SCALE * x * (1 + self._CUBIC * x * x))
        return _normal_distribution(x)


def _fit_normal_tail(degree: int) -> list[float]:
    """Coefficients, highest first, of P(X > x) * exp(x^2 / 2) as a polynomial in t = 1 / (1 + x / 4)."""

    def scaled_tail(ts: Array) -> Array:
        return np.array([math.erfc(x / math.sqrt(2)) * math.exp(x * x / 2) / 2 for x in 4 / ts - 4])

    series = np.polynomial.Chebyshev.interpolate(scaled_tail, degree, domain=(0.3, 1))
    return [float(c) for c in series.convert(kind=np.polynomial.Polynomial).coef[::-1]]


_NORMAL_TAIL = _fit_normal_tail(10)


def _normal_distribution(x: Array) -> Array:
    """P(X < x). NumPy has no erf, and calling math.erf on each element is far too slow."""
    t = 1 / (1 + np.abs(x) / 4)
    tail = np.zeros_like(x)
    for coefficient in _NORMAL_TAIL:
        tail *= t
        tail += coefficient
    tail *= np.exp(-0.5 * x * x)
    return np.where(x > 0, 1 - tail, tail)


class Softmax(Layer):
    """exp(beta * x) over its sum along the last axis."""

    opcode = "SOFTMAX"
    backward_reads_inputs = False
    backward_reads_outputs = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.beta = float(node.options.get("beta", 0))
        self.output_shapes = [node.filled_shape(0)]

    def forward(self, inputs: Inputs) -> Array:
        y: Array = np.exp(_below_peak(inputs[0]) * self.beta)
        y /= y.sum(-1, keepdims=True)
        return y

    def gradient(self, position: int, trace: Trace) -> Array:
        dx: Array = (trace.dy - (trace.dy * trace.y).sum(-1, keepdims=True)) * trace.y * self.beta
        return dx


class LogSoftmax(Layer):
    opcode = "LOG_SOFTMAX"
    backward_reads_inputs = False
    backward_reads_outputs = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.output_shapes = [node.filled_shape(0)]

    def forward(self, inputs: Inputs) -> Array:
        x = _below_peak(inputs[0])
        y: Array = x - np.log(np.exp(x).sum(-1, keepdims=True))
        return y

    def gradient(self, position: int, trace: Trace) -> Array:
        dx: Array = trace.dy - np.exp(trace.y) * trace.dy.sum(-1, keepdims=True)
        return dx


def _below_peak(x: Array) -> Array:
    shifted: Array = x - x.max(-1, keepdims=True)
    return shifted
