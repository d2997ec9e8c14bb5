"""A language model's last layer and its cross-entropy as one, a part of the vocabulary at a time.

So no token ever has all its logits, and a token without a label costs nothing.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from onert_cli.backends.function import LateSteps, LayerScopeTensor, Scope, Step, Tensors, TrainableFunction
from onert_cli.backends.train.kernels import Kernels
from onert_cli.backends.train.layers.attention import Squash
from onert_cli.ir import Array, InputRounding, Operand, Shape

_WEIGHTS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class VocabularyLoss:
    # [vocabulary, depth], as stored. It never trains.
    table: Operand
    bias: Array | None
    squash: Squash
    rounding: InputRounding | None
    # Of the layer's input.
    shape: Shape

    takes_logits = takes_values = False

    def parts(self) -> list[slice]:
        count, depth = self.table.shape
        size = min(count, max(1, _WEIGHTS_AT_ONCE // depth))
        return [slice(start, min(start + size, count)) for start in range(0, count, size)]


class VocabularyLossFunction(TrainableFunction):
    """Input 1 has each token's label, or a negative number, and input 2 its weight, which shapes only the gradient.

    The outputs are its loss and, except in training, the likeliest next token.
    """

    def __init__(self, loss: VocabularyLoss, kernels: Kernels, dtype: str) -> None:
        self.loss, self.kernels, self.dtype = loss, kernels, dtype
        self.depth = loss.table.shape[1]

    def layer_scope_tensors(self) -> Mapping[str, LayerScopeTensor]:
        return {
            "slope": LayerScopeTensor(self.loss.shape, Scope.FORWARD_TO_BACKWARD, self.dtype),
            "table": LayerScopeTensor((self.loss.parts()[0].stop, self.depth), Scope.FORWARD, self.dtype, False),
        }

    def forward(self, tensors: Tensors, training: bool) -> list[Step]:
        return [LateSteps(partial(self._evaluate, tensors, training and "slope" in tensors.scratch))]

    def backward(self, tensors: Tensors) -> list[Step]:
        return [partial(np.copyto, tensors.input_gradients[0], tensors.scratch["slope"])]

    def _evaluate(self, tensors: Tensors, trains: bool) -> Iterator[Step]:
        losses, likeliest = (y.reshape(-1) for y in tensors.outputs)
        labelled = np.flatnonzero(tensors.inputs[1] >= 0)
        x, labels = tensors.inputs[0].reshape(-1, self.depth)[labelled], tensors.inputs[1].reshape(-1)[labelled]
        sums = _Sums(x if self.loss.rounding is None else self.loss.rounding.rounded(x), labels)
        for part in self.loss.parts() if len(labelled) else ():
            yield from self._add_part(sums, part, tensors.scratch["table"][0], trains)
        losses[...] = likeliest[...] = 0
        losses[labelled], likeliest[labelled] = np.log(sums.total) + sums.peak - sums.own_logit, sums.likeliest
        if trains:
            slope, weights = tensors.scratch["slope"].reshape(-1, self.depth), tensors.inputs[2].reshape(-1, 1)
            slope[...] = 0
            slope[labelled] = (sums.pull / sums.total[:, None] - sums.own_pull) * weights[labelled]

    def _add_part(self, sums: "_Sums", part: slice, room: Array, trains: bool) -> Iterator[Step]:
        stored = self.loss.table.rows(part)
        if stored.type == self.dtype:
            w = np.require(stored.dense(), requirements="A")
        else:
            yield self.kernels.widen(w := room[: stored.shape[0]], stored)
        logits = np.empty((len(sums.x), len(w)), self.dtype)
        yield self.kernels.multiply(logits, sums.x, w.T)
        if self.loss.bias is not None:
            logits += self.loss.bias[part]
        logits, slope = self.loss.squash.apply(logits)
        here = np.flatnonzero((part.start <= sums.labels) & (sums.labels < part.stop))
        own = here, sums.labels[here] - part.start
        sums.own_logit[here] = logits[own]
        peak = np.maximum(sums.peak, logits.max(1))
        if not trains:
            sums.likeliest = np.where(peak > sums.peak, logits.argmax(1) + part.start, sums.likeliest)
        shrink, sums.peak = np.exp(sums.peak - peak), peak
        logits -= peak[:, None]
        shares = np.exp(logits, out=logits)
        sums.total = sums.total * shrink + shares.sum(1)
        if trains:
            sums.own_pull[here] = w[own[1]] * np.broadcast_to(slope, shares.shape)[own][:, None]
            sums.pull *= shrink[:, None]
            shares *= slope
            yield self.kernels.multiply(sums.pull, shares, w, adds=True)


class _Sums:
    """For each labelled token, over the vocabulary so far. `total` and `pull` are in units of exp(peak)."""

    def __init__(self, x: Array, labels: Array) -> None:
        self.x, self.labels = x, labels
        self.peak = np.full(len(x), np.finfo(x.dtype).min)
        self.total, self.own_logit, self.likeliest = np.zeros((3, len(x)), x.dtype)
        # The gradients, by x, of the total and of the label's logit.
        self.pull, self.own_pull = np.zeros((2, *x.shape), x.dtype)
