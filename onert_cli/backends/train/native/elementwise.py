"""Elementwise operators, as a table of the formulas in c/formulas.h."""

from collections.abc import Mapping
from typing import NamedTuple

from onert_cli.backends.function import Step, Tensors
from onert_cli.backends.train.layers.activation import Clip, Gelu, LeakyRelu, Silu
from onert_cli.backends.train.layers.base import Layer, align
from onert_cli.backends.train.native.function import NativeFunction
from onert_cli.backends.train.native.steps import Combine, InstructionSet, scalar
from onert_cli.backends.train.reference import Site
from onert_cli.ir import Array, Clamp


class Term(NamedTuple):
    formula: str
    # Words among a and b (the inputs), y, dy and alpha.
    operands: str
    p: float = 1
    q: float = 0


_PASS = Term("copy", "dy")
_NEGATE = Term("scale", "dy", -1)

# The value, then the gradient of each input.
RULES: Mapping[str, tuple[Term, ...]] = {
    "ADD": (Term("add", "a b"), _PASS, _PASS),
    "SUB": (Term("subtract", "a b"), _PASS, _NEGATE),
    "MUL": (Term("multiply", "a b"), Term("multiply", "dy b"), Term("multiply", "dy a")),
    "DIV": (Term("divide", "a b"), Term("dividend_gradient", "dy b"), Term("divisor_gradient", "dy a b")),
    "SQUARED_DIFFERENCE": (
        Term("squared_difference", "a b"),
        Term("times_difference", "dy a b", 2),
        Term("times_difference", "dy a b", -2),
    ),
    "MAXIMUM": (Term("maximum", "a b"), Term("where_at_least", "dy a b"), Term("where_below", "dy a b")),
    "MINIMUM": (Term("minimum", "a b"), Term("where_at_least", "dy b a"), Term("where_below", "dy b a")),
    "PRELU": (Term("leaky", "a a b"), Term("leaky", "dy a b"), Term("slope_gradient", "dy a")),
    "LEAKY_RELU": (Term("leaky", "a a alpha"), Term("leaky", "dy a alpha")),
    "NEG": (Term("scale", "a", -1), _NEGATE),
    "SQUARE": (Term("multiply", "a a"), Term("multiply", "dy a", 2)),
    "EXP": (Term("exp", "a"), Term("exp_gradient", "dy y")),
    "SQRT": (Term("sqrt", "a"), Term("sqrt_gradient", "dy y")),
    "RSQRT": (Term("rsqrt", "a"), Term("rsqrt_gradient", "dy y")),
    "LOGISTIC": (Term("logistic", "a"), Term("logistic_gradient", "dy y")),
    "TANH": (Term("tanh", "a"), Term("tanh_gradient", "dy y")),
    "ELU": (Term("elu", "a"), Term("elu_gradient", "dy y")),
    "HARD_SWISH": (Term("hard_swish", "a"), Term("hard_swish_gradient", "dy a")),
    "GELU": (Term("gelu", "a"), Term("gelu_gradient", "dy a")),
}
_SILU = (Term("silu", "a"), Term("silu_gradient", "dy a"))
_APPROXIMATE_GELU = (Term("gelu_tanh", "a"), Term("gelu_tanh_gradient", "dy a"))


def _rule(layer: Layer) -> tuple[Term, ...]:
    if isinstance(layer, Silu):
        return tuple(term._replace(p=layer.inner.high, q=layer.inner.step) for term in _SILU)
    return _APPROXIMATE_GELU if isinstance(layer, Gelu) and layer.approximate else RULES[layer.opcode]


class FormulaFunction(NativeFunction):
    def __init__(self, site: Site, isa: InstructionSet) -> None:
        super().__init__(site, isa)
        self.value, *self.gradients = _rule(site.layer)
        read = {word for position in site.wanted for word in self.gradients[position].operands.split()}
        self.kept_inputs = [position for position, word in enumerate("ab") if word in read]

    def forward(self, tensors: Tensors, training: bool) -> list[Step]:
        term, y = self.value, tensors.outputs[0]
        return [
            self.isa.bind(term.formula, y, *self._operands(term, tensors), clamp=self.site.clamp, p=term.p, q=term.q)
        ]

    def backward(self, tensors: Tensors) -> list[Step]:
        steps = self.mask(tensors)
        for position, dx in tensors.input_gradients.items():
            term = self.gradients[position]
            operands = align(dx, tensors.outputs[0].ndim), *self._operands(term, tensors)
            steps += self.isa.sum(term.formula, *operands, adds=self.adds_gradient(position), p=term.p, q=term.q)
        return steps

    def _operands(self, term: Term, tensors: Tensors) -> list[Array]:
        y, layer = tensors.outputs[0], self.site.layer
        arrays = {"ab"[position]: align(x, y.ndim) for position, x in tensors.inputs.items()} | {"y": y}
        if tensors.output_gradients:
            arrays["dy"] = tensors.output_gradients[0]
        if isinstance(layer, LeakyRelu):
            arrays["alpha"] = scalar(layer.alpha, y.ndim)
        return [arrays[word] for word in term.operands.split()]


class ClipFunction(NativeFunction):
    """The layer's bounds and those of a quantized output, as one clamp."""

    def __init__(self, site: Site, isa: InstructionSet) -> None:
        super().__init__(site, isa)
        assert isinstance(site.layer, Clip)
        outer = site.clamp or Clamp()
        low, high = (min(max(bound, outer.low), outer.high) for bound in (site.layer.low, site.layer.high))
        self.clamp = Clamp(low, high, outer.step)
        self.opening = None

    def forward(self, tensors: Tensors, training: bool) -> list[Step]:
        return [self.isa.bind("copy", tensors.outputs[0], tensors.inputs[0], clamp=self.clamp)]

    def backward(self, tensors: Tensors) -> list[Step]:
        operands = tensors.input_gradients[0], tensors.output_gradients[0], tensors.outputs[0]
        combine = Combine(self.adds_gradient(0))
        return [self.isa.bind("inside", *operands, combine=combine, p=self.clamp.low, q=self.clamp.high)]
