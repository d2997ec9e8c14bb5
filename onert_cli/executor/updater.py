"""The optimizer step: once per batch, after the whole backward pass, so that tied weights are right."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from onert_cli.backends.function import Step
from onert_cli.backends.train.kernels import PacedSegment, Segment
from onert_cli.backends.train.optimizers import Adam, Optimizer
from onert_cli.executor.executor import Executor
from onert_cli.executor.paces import Pace, Paces
from onert_cli.executor.parameters import sum_of_squares
from onert_cli.ir import Array

# Below this many weights, handing them to another thread costs more than updating them.
_WEIGHTS_PER_THREAD = 20_000


class Updater:
    def __init__(
        self,
        executor: Executor,
        optimizer: Optimizer,
        paces: Paces,
        clip_norm: float | None = None,
        all_reduce: Callable[[Array], None] | None = None,
    ) -> None:
        """`all_reduce` sums an array in place over the processes that share a batch."""
        assert executor.parameters is not None
        self.executor = executor
        self.parameters = executor.parameters
        self.optimizer = optimizer
        self.clip_norm = clip_norm
        self.all_reduce = all_reduce
        self.slots = [self.parameters.zeros() for _ in range(optimizer.slot_count)]
        self._coefficients = np.zeros(1 + len(optimizer.coefficients(0, 1)), self.parameters.master.dtype)
        kernels = executor.plan.kernels
        self._threads = max(1, min(executor.sizing.threads, len(self.parameters.master) // _WEIGHTS_PER_THREAD))
        codecs = (codec for codec in self.parameters.codecs.values() if codec.needs_projection)
        self._projection = kernels.join([step for codec in codecs for step in kernels.project(codec)])
        self._update = kernels.join(self._list_steps(paces))

    def _list_steps(self, paces: Paces) -> list[Step]:
        kernels, terms = self.executor.plan.kernels, self.executor.gradient_terms()
        # A bias comes after the weights that move it.
        centred: dict[int, list[int]] = {index: [] for index in terms}
        for index in terms:
            pace = paces.get(index)
            if isinstance(pace, Pace) and pace.centring is not None and pace.centring.bias in terms:
                centred[pace.centring.bias].append(index)
                del centred[index]
        steps: list[Step] = []
        for last, before in centred.items():
            if before:
                # Those weights read the whole of the bias's gradient, so the lanes' terms are summed first.
                total, *others = terms[last]
                for term in others:
                    steps += kernels.add(total, term), kernels.zero(term)
                steps += (self._bind(index, paces[index], terms[index], total) for index in before)
            steps.append(self._bind(last, paces.get(last, 1.0), terms[last]))
        return steps

    def _bind(self, index: int, pace: Pace | float, terms: Sequence[Array], bias_gradient: Array | None = None) -> Step:
        master, spans, kernels = self.parameters.master, self.parameters.spans, self.executor.plan.kernels
        weights, slots = master[spans[index]], [slot[spans[index]] for slot in self.slots]
        if not isinstance(pace, Pace):
            return self.optimizer.bind(kernels, Segment(weights, terms, slots, pace), self._coefficients)
        assert isinstance(self.optimizer, Adam)
        if pace.centring is None or bias_gradient is None:
            bias, bias_gradient = np.zeros((2, pace.output_rates.size), master.dtype)
            means, input_rates = np.zeros_like(pace.input_rates), pace.input_rates
        else:
            bias, means, input_rates = master[spans[pace.centring.bias]], pace.centring.means, pace.centring.input_rates
        with np.errstate(over="ignore"):
            output_rates, means, input_rates = (
                np.ascontiguousarray(each, master.dtype) for each in (pace.output_rates, means, input_rates)
            )
        segment = PacedSegment(
            weights.reshape(pace.shape),
            [term.reshape(pace.shape) for term in terms],
            [slot.reshape(pace.shape) for slot in slots],
            bias.reshape(pace.output_rates.shape),
            bias_gradient.reshape(pace.output_rates.shape),
            output_rates,
            means,
            input_rates,
            pace.decay_scale,
        )
        return kernels.paced_adam(segment, self._coefficients)

    def step(self, rate: float, number: int) -> None:
        """Apply the gradients that the executor has summed, and zero them. Steps count from 1."""
        if self.all_reduce is not None:
            self.all_reduce(self._total_gradient())
        gradient_scale = 1.0
        if self.clip_norm is not None:
            norm = math.sqrt(sum_of_squares(self._total_gradient()))
            gradient_scale = self.clip_norm / max(norm, self.clip_norm)
        self._coefficients[...] = (gradient_scale, *self.optimizer.coefficients(rate, number))
        self._run([*self._update, *self._projection])

    def publish(self) -> None:
        """Let the layers see the master weights. Needed after any change to them."""
        self._run(self._projection)

    def reset(self, others: Mapping[int, Array] = {}) -> None:
        """Back to a fresh optimizer and the file's weights, or for some tensors to `others`."""
        self.parameters.reset()
        for index, master in self.parameters.views(self.parameters.master).items():
            if index in others:
                master[...] = others[index]
        for array in (*self.slots, *self.executor.gradients):
            array.fill(0)
        self.publish()

    def _total_gradient(self) -> Array:
        total, *terms = self.executor.gradients
        for term in terms:
            total += term
            term.fill(0)
        return total

    def _run(self, steps: Sequence[Step]) -> None:
        with self.executor.plan.kernels.floating_point_mode():
            self.executor.team.share(steps, self._threads)
