"""Float weights and biases as integers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from onert_cli.backends.train.layers.window import Window
from onert_cli.formats.operator_versions import DYNAMIC_VERSIONS, INT4_VERSIONS
from onert_cli.ir import Array, Operand, Operation, Quantization
from onert_cli.ir.operand import INT4, levels_of, nearest_scale
from onert_cli.rewrite.head_kernels import as_rows
from onert_cli.rewrite.quantizing.schemes import FLOAT, Scheme
from onert_cli.rewrite.scale_rules import LEAST_WEIGHTS, bias_type

# Half of what an int32 accumulator holds, and Vela's 40 bits.
_MOST_BIAS = {"int32": 2.0**30, "int64": 2.0**38}
# A channel of zeros needs some scale, and one that is far below the others' makes a multiplier that runtimes refuse.
_LEAST_SHARE = 1e-6
# With 15 levels, a finer step is worth clipping a channel's largest weights for.
_INT4_CLIPS = np.linspace(1, 0.25, 16, dtype=np.float32)


def is_worth_encoding(weights: Operand) -> bool:
    return weights.is_constant and weights.type == FLOAT and weights.size >= LEAST_WEIGHTS


def for_floats(layer: Operation, w: Operand) -> list[Operand]:
    """The weights of a layer whose input stays float, or nothing if they do too."""
    if layer.opcode not in DYNAMIC_VERSIONS or not is_worth_encoding(w):
        return []
    return [encode(w, "int8", weight_grid(w, "int8", _channel_axis(layer)))]


def for_integers(
    layer: Operation, scheme: Scheme, w: Operand, bias: Sequence[Operand], x: Quantization, mean: Array | None
) -> list[Operand]:
    """The weights and any bias of a layer whose input has the grid `x`, and this `mean` on the samples."""
    is_dense, wide = layer.opcode == "FULLY_CONNECTED", bias_type(scheme.activations)
    kind = scheme.weights if layer.opcode in INT4_VERSIONS and (is_worth_encoding(w) or not is_dense) else "int8"
    # Older runtimes, many NPUs and tflite-micro's int4 have no dense layer with a scale for each row.
    axis = None if is_dense else _channel_axis(layer)
    grid = weight_grid(w, kind, axis, _least_scales(bias[0], wide, x) if bias else 0.0)
    encoded = encode(w, kind, grid)
    if not bias:
        return [encoded]
    shift = 0.0 if mean is None else _mean_output(layer, encoded.values() - w.values(), mean)
    return [encoded, _encode_bias(bias[0], shift, wide, x, grid)]


def _channel_axis(layer: Operation) -> int:
    return 3 if layer.opcode == "DEPTHWISE_CONV_2D" else 0


def _mean_output(layer: Operation, kernels: Array, mean: Array) -> Array:
    """Of each channel, with these weights and no bias."""
    if layer.opcode in ("FULLY_CONNECTED", "TRANSPOSE_CONV"):
        return np.asarray(as_rows(kernels, layer) @ mean.reshape(-1, kernels.shape[-1]).mean(0))
    window = Window.from_options(mean.shape[1:3], kernels.shape[1:3], layer.options)
    # On a small map, or with a wide dilation, the outer cells of a kernel read mostly padding.
    by_cell = np.stack([tap.mean((0, 1, 2)) for tap in window.taps(window.pad(mean))])
    kernels = kernels.swapaxes(0, _channel_axis(layer))
    channels, depth = len(kernels), kernels.shape[-1]
    by_group = by_cell.reshape(window.cells, -1, depth).swapaxes(0, 1)
    read = by_group.repeat(channels // len(by_group), 0)
    return np.asarray((kernels.reshape(read.shape) * read).sum((1, 2)))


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
        # At either end of float32 any clip will do.
        with np.errstate(all="ignore"):
            errors = [np.square(np.rint(rows / step).clip(-top, top) * step - rows).sum(1) for step in steps]
        scale = scale * _INT4_CLIPS[np.argmin(errors, 0)]
    scale = np.maximum(scale, np.max(least) if axis is None else least)
    return Quantization(nearest_scale(scale), np.zeros(scale.size, np.int64), axis or 0)


def _least_scales(bias: Operand, kind: str, x: Quantization) -> Array:
    """Of the weights, for this bias to fit its integers. An infinite one just saturates."""
    values = np.nan_to_num(bias.values().astype(np.float64), posinf=0, neginf=0).reshape(-1)
    return np.asarray(np.abs(values) / (_MOST_BIAS[kind] * float(x.scale[0])))


def _encode_bias(bias: Operand, shift: Array | float, kind: str, x: Quantization, weights: Quantization) -> Operand:
    """Less the `shift` that rounded weights give each channel, which a deep, narrow network would magnify."""
    scale = nearest_scale(float(x.scale[0]) * weights.scale.astype(np.float64))
    with np.errstate(over="ignore"):
        bounded = (bias.values().reshape(-1) - shift).clip(-_MOST_BIAS[kind] * scale, _MOST_BIAS[kind] * scale)
    flat = replace(bias, shape=bounded.shape, data=bounded, sparse_positions=None)
    return encode(flat, kind, Quantization(scale, np.zeros(scale.size, np.int64)))
