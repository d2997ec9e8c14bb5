"""How a trained tensor is stored. Training moves float master weights, and no layer knows about this."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from onert_cli.ir.operand import INT4, SMALLEST_SCALE, Array, Operand, levels_of, nearest_scale

_FLOAT16_MAX, _FLOAT32_MAX = float(np.finfo(np.float16).max), float(np.finfo(np.float32).max)
# Half of what an int32 accumulator holds, which leaves the other half for the products; and Vela's 40 bits.
_BIAS_LIMITS = {"int32": 2.0**30, "int64": 2.0**39 - 1}
# A block of zeros has a scale of 0.
_LEAST_DIVISOR = np.finfo(np.float32).smallest_subnormal
_LARGEST_BLOCK_SCALE = 65280.0
# In steps: how far a value may lie from a level and surely round to it, and how far it starts from it at most.
_WITHIN_STEP, _DITHER = 0.49, 0.45
# The most that chance adds, in steps. What it lacks of a half is lost from every change, and those of int4 are tiny.
_NEARLY_HALF = 0.4999


class Grid(NamedTuple):
    """Values are the levels from `low` to `high` times a scale, which broadcasts over them."""

    master: Array
    values: Array
    scale: Array
    low: float
    high: float
    # If the scale may grow, it is at least any master weight times either of these.
    per_end: Sequence[float]
    # If not, the master weights stay between these two.
    reach: Sequence[Array]


class Codec:
    """Float32. `values` are what layers read: the master weights as the written file would give them."""

    def __init__(self, operand: Operand, master: Array) -> None:
        self.operand = operand
        self.master = self.values = master
        # With this, `encode` takes a weight to the further of its two integers with a chance of how near it is to that.
        self.chance: np.random.Generator | None = None
        self._pruned = None if operand.sparse_positions is None else operand.dense() == 0

    @property
    def needs_projection(self) -> bool:
        return self.values is not self.master or self._pruned is not None

    def reset(self) -> None:
        """Back to the file's values."""
        self.master[...] = self.values[...] = self.operand.values()

    def project(self) -> None:
        """Bring `values` up to date after the master weights have moved."""
        if self._pruned is not None:
            np.copyto(self.master, 0, where=self._pruned)

    def grid(self) -> Grid | None:
        """All that `project` goes by, if it only rounds to integers."""
        return None

    def encode(self) -> Operand:
        return self._stored(self.master)

    def _stored(self, dense: Array) -> Operand:
        positions = self.operand.sparse_positions
        data = dense if positions is None else dense.reshape(-1)[positions]
        if self.operand.quantization is not None:
            # As floats, the ends of the widest types round to values that would wrap around.
            ends = levels_of(self.operand.type)
            data = np.clip(np.asarray(data, np.float64), ends.min, np.nextafter(ends.max + 1.0, 0))
        return replace(self.operand, data=np.asarray(data).astype(self.operand.storage))


class Float16Codec(Codec):
    def __init__(self, operand: Operand, master: Array) -> None:
        super().__init__(operand, master)
        self.values = master.copy()

    def project(self) -> None:
        super().project()
        np.clip(self.master, -_FLOAT16_MAX, _FLOAT16_MAX, out=self.master)
        self.values[...] = self.master.astype(np.float16)


class MaskingCodec(Codec):
    """Floats among which are infinities, such as a bias that rules classes out. Those stay, and the rest train.

    Their master weights are finite stand-ins, since an optimizer would make NaN of an infinity.
    """

    def __init__(self, operand: Operand, master: Array) -> None:
        super().__init__(operand, master)
        self.values = master.copy()
        self._masked = np.isinf(operand.dense())
        self._infinities = operand.dense()[self._masked]

    def reset(self) -> None:
        super().reset()
        self.master[self._masked] = 0

    def project(self) -> None:
        super().project()
        self.values[...] = self._with_infinities()

    def encode(self) -> Operand:
        return self._stored(self._with_infinities())

    def _with_infinities(self) -> Array:
        most = np.finfo(self.operand.type).max
        dense = np.array(self.master.clip(-most, most), self.operand.type)
        dense[self._masked] = self._infinities
        return dense


class IntegerCodec(Codec):
    """Zero points never change. A channel that outgrows its range gets a larger scale, if `may_rescale`."""

    def __init__(self, operand: Operand, master: Array, may_rescale: bool) -> None:
        super().__init__(operand, master)
        assert operand.quantization is not None
        assert operand.data is not None
        self.values = master.copy()
        self.may_rescale = may_rescale
        self.biases: list[BiasCodec] = []
        self.quantization = operand.quantization
        self._scale = self._spread(self.quantization.scale.astype(np.float32))
        self._zero = self._spread(self.quantization.zero_point)
        self._within_channel = tuple(
            axis for axis in range(master.ndim) if not self.quantization.per_channel or axis != self.quantization.axis
        )
        limits = levels_of(operand.type)
        # Fast kernels count on weights that leave out the lowest integer: int8 from -127, and uint8 from 1.
        # A file that already breaks this is left to.
        has_usual_zero = self._zero.all() if limits.min == 0 else not self._zero.any()
        is_narrow = has_usual_zero and limits.min not in (operand.dense() if operand.type == INT4 else operand.data)
        self._low = np.asarray(limits.min + is_narrow - self._zero, np.float32)
        self._high = np.asarray(limits.max - self._zero, np.float32)
        # A zero point at the end of the range leaves that side no room at any scale.
        self._per_top = np.asarray((self._high > 0) / (self._high + _WITHIN_STEP), np.float32)
        self._per_bottom = np.asarray((self._low < 0) / (self._low - _WITHIN_STEP), np.float32)

    def _spread(self, per_channel: Array) -> Array:
        return self.quantization.spread(per_channel, self.master.ndim)

    def reset(self) -> None:
        """Each master weight starts at a random place within its step, where it still rounds to the stored value.

        From the middle, all would cross to the next step together after doing nothing, and overshoot.
        """
        super().reset()
        offsets = np.random.default_rng(self.operand.size).random(self.master.shape, np.float32) - 0.5
        with np.errstate(over="ignore"):
            self.master += offsets * (2 * _DITHER * self._scale)
        np.clip(self.master, -_FLOAT32_MAX, _FLOAT32_MAX, out=self.master)

    def _weights_scale(self) -> Array:
        if not self.may_rescale:
            return self._scale
        top = self.master.max(self._within_channel, keepdims=True) * self._per_top
        bottom = self.master.min(self._within_channel, keepdims=True) * self._per_bottom
        return np.asarray(np.maximum(self._scale, np.maximum(top, bottom)))

    def scale(self) -> Array:
        """One per channel, large enough for the biases too."""
        scale = self._weights_scale().reshape(-1)
        for bias in self.biases:
            scale = np.maximum(scale, bias.least_weight_scale())
        return scale.astype(np.float32)

    def grid(self) -> Grid | None:
        """None if weights are pruned, or the channels differ in more than their scale."""
        if self._pruned is not None or np.ptp(self._zero):
            return None
        low, high, *per_end = (float(each.flat[0]) for each in (self._low, self._high, self._per_top, self._per_bottom))
        scale = np.array(np.maximum(self._scale, SMALLEST_SCALE), ndmin=self.master.ndim)
        ends = np.array([low, high], np.float32) + np.array([-_WITHIN_STEP, _WITHIN_STEP], np.float32)
        with np.errstate(over="ignore"):
            reach = [np.asarray(end * scale) for end in ends]
        return Grid(self.master, self.values, scale, low, high, per_end if self.may_rescale else [], reach)

    def project(self) -> None:
        super().project()
        scale = np.maximum(self._weights_scale(), SMALLEST_SCALE)
        if not self.may_rescale:
            np.clip(
                self.master, (self._low - _WITHIN_STEP) * scale, (self._high + _WITHIN_STEP) * scale, out=self.master
            )
        np.divide(self.master, scale, out=self.values)
        np.rint(self.values, out=self.values)
        np.clip(self.values, self._low, self._high, out=self.values)
        self.values *= scale

    def encode(self) -> Operand:
        return self.encode_at(self.scale())

    def encode_at(self, scale: Array) -> Operand:
        exact = self.master / self._spread(np.maximum(scale, _LEAST_DIVISOR))
        if self.chance is not None:
            exact += (2 * self.chance.random(exact.shape, np.float32) - 1) * _NEARLY_HALF
        steps = np.clip(np.rint(exact), self._low, self._high)
        return replace(self._stored(steps + self._zero), quantization=replace(self.quantization, scale=scale))


class BlockCodec(Codec):
    """Each block is a channel. The file has their scales in float16, and XNNPACK keeps them in bfloat16."""

    def __init__(self, operand: Operand, master: Array, may_rescale: bool) -> None:
        super().__init__(operand, master)
        by_blocks = operand.by_blocks()
        self._inner = IntegerCodec(by_blocks, master.reshape(by_blocks.shape), may_rescale)
        self.values = self._inner.values.reshape(master.shape)

    def reset(self) -> None:
        self._inner.reset()

    def project(self) -> None:
        self._inner.project()

    def grid(self) -> Grid | None:
        return self._inner.grid()

    def encode(self) -> Operand:
        quantization, needed = self.operand.quantization, self._inner.scale()
        assert quantization is not None
        # Upwards, to a number that both types hold.
        coarse = ((needed.view(np.uint32) + 0xFFFF) & 0xFFFF0000).view(np.float32)
        grown = coarse.clip(max=_LARGEST_BLOCK_SCALE).astype(np.float16).astype(np.float32)
        scale = np.where(needed > self._inner.quantization.scale, grown, needed)
        self._inner.chance = self.chance
        data = self._inner.encode_at(scale).dense().reshape(self.operand.shape)
        return replace(
            self.operand, data=data, quantization=replace(quantization, scale=scale.reshape(quantization.scale.shape))
        )


class BiasCodec(Codec):
    """A wide integer whose scale is the input's times the weights'. Its grid is too fine to simulate."""

    def __init__(self, operand: Operand, master: Array) -> None:
        super().__init__(operand, master)
        assert operand.quantization is not None
        self.quantization = operand.quantization
        self._limit = np.maximum(_BIAS_LIMITS[operand.type], np.abs(operand.dense().astype(np.float64)))
        self._weights: IntegerCodec | None = None
        self._input_scale = 1.0

    def follow(self, weights: IntegerCodec, input_scale: float) -> None:
        self._weights, self._input_scale = weights, input_scale
        weights.biases.append(self)

    @property
    def needs_projection(self) -> bool:
        return self._weights is None

    def project(self) -> None:
        reach = self._limit * self.quantization.spread(self.quantization.scale, self.master.ndim)
        reach = reach.astype(self.master.dtype)
        np.clip(self.master, -reach, reach, out=self.master)

    def _exact(self) -> Array:
        """The stored value plus how far it has moved, since float32 cannot hold a bias beyond 2**24."""
        moved = self.master.astype(np.float64) - self.operand.values()
        return np.asarray(self.quantization.dequantize(self.operand.dense(), self.master.ndim) + moved)

    def least_weight_scale(self) -> Array:
        needed = (np.abs(self._exact()) / self._limit).reshape(self.quantization.scale.size, -1).max(1)
        return np.where(needed > self.quantization.scale * (1 + 1e-9), needed / self._input_scale, 0)

    def encode(self) -> Operand:
        scale = self.quantization.scale
        if self._weights is not None:
            grown = self._weights.scale()
            product = nearest_scale(self._input_scale * grown.astype(np.float64))
            scale = np.where(grown == self._weights.quantization.scale, scale, product)
        spread = self.quantization.spread
        steps = np.clip(np.rint(self._exact() / spread(scale, self.master.ndim)), -self._limit, self._limit)
        stored = self._stored(steps + spread(self.quantization.zero_point, self.master.ndim))
        return replace(stored, quantization=replace(self.quantization, scale=scale))


def make_codec(operand: Operand, master: Array, may_rescale: bool) -> Codec:
    if operand.quantization is None:
        if np.isinf(operand.dense()).any():
            return MaskingCodec(operand, master)
        return Float16Codec(operand, master) if operand.type == "float16" else Codec(operand, master)
    if operand.type in _BIAS_LIMITS:
        return BiasCodec(operand, master)
    return (BlockCodec if operand.quantization.block else IntegerCodec)(operand, master, may_rescale)


def describe_scheme(operand: Operand) -> str:
    """Such as "float32", "sparse float16" or "int8 per-channel"."""
    words = ["sparse"] * (operand.sparse_positions is not None) + [operand.type]
    if operand.quantization is not None and operand.quantization.block:
        words.append(f"in blocks of {operand.quantization.block}")
    elif operand.quantization is not None:
        words.append("per-channel" if operand.quantization.per_channel else "per-tensor")
    return " ".join(words) + ", typed uint8" * operand.typed_uint8
