"""The C kernel set. What it has no function for runs in NumPy."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from onert_cli.backends.crew import Crew
from onert_cli.backends.function import Step, TrainableFunction
from onert_cli.backends.train.kernels import Kernels, PacedSegment, Segment
from onert_cli.backends.train.layers.activation import Clip
from onert_cli.backends.train.layers.attention import Attention
from onert_cli.backends.train.layers.base import Movement
from onert_cli.backends.train.layers.linear import Affine
from onert_cli.backends.train.layers.normalization import Normalization
from onert_cli.backends.train.layers.resizing import Resampling
from onert_cli.backends.train.losses import Loss
from onert_cli.backends.train.native import _kernels
from onert_cli.backends.train.native.attention import AttentionFunction
from onert_cli.backends.train.native.depthwise import DepthwiseFunction
from onert_cli.backends.train.native.elementwise import RULES, ClipFunction, FormulaFunction
from onert_cli.backends.train.native.function import NativeFunction
from onert_cli.backends.train.native.losses import NativeLossFunction
from onert_cli.backends.train.native.lstm import LstmFunction
from onert_cli.backends.train.native.movement import MovementFunction
from onert_cli.backends.train.native.normalization import NormalizationFunction
from onert_cli.backends.train.native.pooling import AveragePoolFunction, MaxPoolFunction
from onert_cli.backends.train.native.products import AffineFunction, MatMulFunction
from onert_cli.backends.train.native.reductions import SoftmaxFunction, SumFunction
from onert_cli.backends.train.native.resizing import ResamplingFunction
from onert_cli.backends.train.native.steps import Combine, InstructionSet
from onert_cli.backends.train.native.winograd import WinogradFunction
from onert_cli.backends.train.reference import Site
from onert_cli.ir import Array, InputRounding, Operand, Quantization
from onert_cli.ir.codecs import Codec
from onert_cli.ir.operation import LEAST_SPAN

# The first that fits serves.
_BY_FAMILY: list[tuple[type, type[NativeFunction]]] = [
    (Affine, DepthwiseFunction),
    (Affine, WinogradFunction),
    (Affine, AffineFunction),
    (Clip, ClipFunction),
    (Movement, MovementFunction),
    (Normalization, NormalizationFunction),
    (Resampling, ResamplingFunction),
]
_BY_OPCODE: dict[str, type[NativeFunction]] = {
    "AVERAGE_POOL_2D": AveragePoolFunction,
    "BATCH_MATMUL": MatMulFunction,
    "LSTM": LstmFunction,
    "MAX_POOL_2D": MaxPoolFunction,
    "MEAN": SumFunction,
    "SOFTMAX": SoftmaxFunction,
    "SUM": SumFunction,
    "UNIDIRECTIONAL_SEQUENCE_LSTM": LstmFunction,
    **dict.fromkeys(RULES, FormulaFunction),
}
_WIDENING = {"float16": "widen_16", "int8": "widen_8", "uint8": "widen_8", "int4": "widen_4"}
# Values in a word, at most.
_WIDENED_GRAIN = 8


class NativeKernels(Kernels):
    def __init__(self, isa: InstructionSet) -> None:
        self.isa = isa
        self.name = f"native-{isa.name}"

    def function(self, site: Site) -> TrainableFunction:
        if isinstance(site.layer, Attention):
            return AttentionFunction(site, self.isa)
        natives = [native for family, native in _BY_FAMILY if isinstance(site.layer, family)]
        is_real = all(operand.is_real for operand in (*site.inputs.values(), *site.outputs))
        shares_weights = not any(x.per_sample for at, x in site.inputs.items() if at in site.layer.shared_inputs)
        if not natives and site.layer.node.opcode in _BY_OPCODE:
            natives = [_BY_OPCODE[site.layer.node.opcode]]
        for native in natives:
            if is_real and shares_weights and native.fits(site):
                return native(site, self.isa)
        return super().function(site)

    def loss_function(self, loss: Loss, dtype: str) -> TrainableFunction:
        return (
            NativeLossFunction(loss, self.isa) if NativeLossFunction.fits(loss) else super().loss_function(loss, dtype)
        )

    def crew(self, size: int) -> Crew:
        return _kernels.Crew(size)

    def join(self, steps: Sequence[Step]) -> list[Step]:
        joined: list[Step] = []
        for is_native, run in itertools.groupby(steps, lambda step: isinstance(step, _kernels.Program)):
            parts = list(run)
            joined += [_kernels.join(*parts)] if is_native else parts
        return joined

    @contextmanager
    def floating_point_mode(self) -> Iterator[None]:
        """Denormals are common in MobileNets, and each one costs some processors a hundred cycles."""
        callers_setting = _kernels.flush_denormals(~0)
        try:
            with super().floating_point_mode():
                yield
        finally:
            _kernels.flush_denormals(callers_setting)

    def zero(self, target: Array) -> Step:
        return self.isa.fill(target) if target.dtype == np.float32 else super().zero(target)

    def add(self, target: Array, source: Array) -> Step:
        return self.isa.bind("copy", target, source, combine=Combine.ADD)

    def multiply(self, target: Array, a: Array, b: Array, adds: bool = False) -> Step:
        return self.isa.product(target[:, None], a[:, :, None], b[None], adds=adds)

    def round_input(self, rounding: InputRounding, target: Array, source: Array, reach: Array) -> list[Step]:
        bind, x = self.isa.bind, rounding.grouped(source)
        above, below = reach.reshape(2, len(x), 1, rounding.inner)
        if rounding.symmetric:
            below = above
        return [
            self.isa.fill(reach),
            bind("copy", above, x, combine=Combine.MAXIMUM),
            bind("scale", below, x, combine=Combine.MAXIMUM, p=-1),
            bind("round_within", rounding.grouped(target), x, above, below, p=rounding.steps, q=LEAST_SPAN),
        ]

    def project(self, codec: Codec) -> list[Step]:
        if (grid := codec.grid()) is None:
            return super().project(codec)
        bind, master, scale = self.isa.bind, grid.master, grid.scale.copy()
        if grid.per_end:
            steps = [bind("copy", scale, grid.scale)]
            steps += [bind("scale", scale, master, combine=Combine.MAXIMUM, p=factor) for factor in grid.per_end]
        else:
            steps = [
                bind(formula, master, master, end)
                for formula, end in zip(("maximum", "minimum"), grid.reach, strict=True)
            ]
        return [*steps, bind("round_to_levels", grid.values, master, scale, p=grid.low, q=grid.high)]

    def widen(self, target: Array, stored: Operand) -> Step:
        own, kernel = stored.by_blocks(), _WIDENING.get(stored.type)
        quantization = own.quantization or Quantization(np.ones(1), np.zeros(1))
        rows, packed = quantization.scale.size if quantization.per_channel else own.shape[0], own.stored_bytes()
        if kernel is None or quantization.axis or own.size // rows % _WIDENED_GRAIN or packed.ctypes.data % 4:
            return super().widen(target, stored)
        # The kernel flips the top bit of an unsigned byte, which takes 128 from it.
        is_unsigned = stored.type == "uint8"
        scale, zero = np.asarray(quantization.scale, np.float32), quantization.zero_point - 128 * is_unsigned
        zero = (zero if np.ptp(zero) else zero[:1]).astype(np.float32)
        operands = target.reshape(rows, -1), packed.view(np.float32).reshape(rows, -1), scale[:, None], zero[:, None]
        return self.isa.bind(kernel, *operands, p=is_unsigned)

    def sgd(self, segment: Segment, coefficients: Array) -> Step:
        return self._update("momentum" if segment.slots else "sgd", segment, coefficients)

    def adam(self, segment: Segment, coefficients: Array) -> Step:
        return self._update("adam", segment, coefficients)

    def paced_adam(self, segment: PacedSegment, coefficients: Array) -> Step:
        broadcast = segment.weights, segment.bias, segment.means
        alike = segment.bias_gradient, segment.output_rates, segment.input_rates, *segment.slots, *segment.gradients
        return self.isa.bind("paced_adam", *broadcast, *alike, coefficients, p=segment.decay_scale)

    def _update(self, rule: str, segment: Segment, coefficients: Array) -> Step:
        operands = segment.weights, *segment.slots, *segment.gradients, coefficients
        return self.isa.bind(rule, *operands, p=segment.rate_scale)

    def measure_peak(self, rounds: int = 10_000_000) -> float:
        """FLOP/s of this thread when it does nothing but multiply and add. Releases the GIL."""
        start = time.perf_counter()
        return _kernels.spin(self.isa.name, rounds) / (time.perf_counter() - start)


def native_kernels() -> list[NativeKernels]:
    """One for each instruction set that this processor runs, widest first."""
    return [NativeKernels(InstructionSet(*entry)) for entry in _kernels.instruction_sets().items()]
