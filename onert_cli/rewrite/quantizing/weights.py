"""Float weights and biases as integers."""

from dataclasses import replace

import numpy as np

from onert_cli.ir import Array, Operand, Quantization
from onert_cli.ir.operand import INT4, levels_of, nearest_scale

# Half of what an int32 accumulator holds, and Vela's 40 bits.
_MOST_BIAS = {"int32": 2.0**30, "int64": 2.0**38}
# A channel of zeros needs some scale, and one that is far below the others' makes a multiplier that runtimes refuse.
_LEAST_SHARE = 1e-6
# With 15 levels, a finer step is worth clipping a channel's largest weights for.
_INT4_CLIPS = np.linspace(1, 0.25, 16, dtype=np.float32)


def encode(operand: Operand, kind: str, grid: Quantization) -> Operand:
    values, levels = operand.values(), levels_of(kind)
    scale, zero = (grid.spread(each, values.ndim) for each in (grid.scale, grid.zero_point))
    with np.errstate(over="ignore"):
        steps = np.rint(values / (scale.astype(np.float64) if kind in _MOST_BIAS else scale)) + zero.astype(np.float32)
    # Symmetric kernels count on weights that leave out the lowest integer.
    steps = steps.clip(levels.min + (not zero.any()), levels.max)
    encoded = replace(operand, type=kind, quantization=grid, sparse_positions=None, signature=None)
    return replace(encoded, data=np.asarray(steps).astype(encoded.storage))


def weight_grid(weights: Operand, kind: str, axis: int | None, least: Array | float = 0.0) -> Quantization:
    """Symmetric, with a scale for each slice along `axis`. `least` is for each of those, or for each output channel."""
    values, top = weights.values(), levels_of(kind).max
    rows = values.reshape(1, -1) if axis is None else np.moveaxis(values, axis, 0).reshape(values.shape[axis], -1)
    scale = np.abs(rows).max(1, initial=0) / top
    scale = np.maximum(scale, _LEAST_SHARE * (scale.max() or 1))
    if kind == INT4:
        steps = (scale[:, None] * clip for clip in _INT4_CLIPS)
        errors = [np.square(np.rint(rows / step).clip(-top, top) * step - rows).sum(1) for step in steps]
        scale = scale * _INT4_CLIPS[np.argmin(errors, 0)]
    scale = np.maximum(scale, np.max(least) if axis is None else least)
    return Quantization(nearest_scale(scale), np.zeros(scale.size, np.int64), axis or 0)


def bias_type(activations: str) -> str:
    return "int64" if activations == "int16" else "int32"


def least_scales(bias: Operand, kind: str, x: Quantization) -> Array:
    """Of the weights, for this bias to fit its integers. An infinite one just saturates."""
    values = np.nan_to_num(bias.values().astype(np.float64), posinf=0, neginf=0).reshape(-1)
    return np.asarray(np.abs(values) / (_MOST_BIAS[kind] * float(x.scale[0])))


def encode_bias(bias: Operand, kind: str, x: Quantization, weights: Quantization) -> Operand:
    scale = nearest_scale(float(x.scale[0]) * weights.scale.astype(np.float64))
    bounded = bias.values().reshape(-1).clip(-_MOST_BIAS[kind] * scale, _MOST_BIAS[kind] * scale)
    flat = replace(bias, shape=bounded.shape, data=bounded, sparse_positions=None)
    return encode(flat, kind, Quantization(scale, np.zeros(scale.size, np.int64)))
