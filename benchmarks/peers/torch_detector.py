"""A detector in PyTorch. Its tensors are channels-last in memory, which is the faster format for these networks."""

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.peers import Step
from benchmarks.peers.detector_peer import Detector
from benchmarks.peers.torch_peer import EPSILON, FILTER_AXES
from benchmarks.workloads import LEARNING_RATE
from onert_cli.ir import Array, TrainableOperation


def _convolve(operation: TrainableOperation, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    window, x = operation.layer.window, x.permute(0, 3, 1, 2)
    # conv2d pads both ends alike, so only more padding at the end costs a copy.
    axes = zip(window.padded, window.input, window.padding, strict=True)
    down, across = (max(0, padded - size - 2 * before) for padded, size, before in axes)
    x = functional.pad(x, (0, across, 0, down)) if down or across else x
    y = functional.conv2d(x, w, bias, window.strides, window.padding, groups=x.shape[1] // w.shape[1])
    return y.permute(0, 2, 3, 1)


def _pool(operation: TrainableOperation, x: Tensor) -> Tensor:
    window = operation.layer.window
    return functional.max_pool2d(x.permute(0, 3, 1, 2), window.kernel, window.strides, window.padding).permute(
        0, 2, 3, 1
    )


def _resize(operation: TrainableOperation, x: Tensor) -> Tensor:
    return functional.interpolate(x.permute(0, 3, 1, 2), operation.layer.output_shapes[0][1:3]).permute(0, 2, 3, 1)


_OPERATORS = {
    "CONCATENATION": lambda operation, *parts: torch.cat(parts, operation.options["axis"]),
    "CONV_2D": _convolve,
    "DEPTHWISE_CONV_2D": _convolve,
    "MAX_POOL_2D": _pool,
    "RELU6": functional.relu6,
    "RESHAPE": lambda operation, x: x.reshape(len(x), *operation.layer.output_shapes[0][1:]),
    "RESIZE_NEAREST_NEIGHBOR": _resize,
    "SILU": lambda _, x: functional.silu(x),
    "TRANSPOSE": lambda operation, x: x.permute(operation.layer.perm),
}


def make_step(detector: Detector, threads: int) -> Step:
    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)
    weights = {}
    for index, (opcode, values) in detector.weights().items():
        weight = torch.tensor(values)
        if weight.ndim == 4:
            weight = weight.permute(FILTER_AXES[opcode]).clone(memory_format=torch.channels_last)
        weights[index] = weight.requires_grad_()
    optimizer = torch.optim.Adam(weights.values(), LEARNING_RATE, eps=EPSILON, fused=True)

    def step(x: Array, y: Array) -> float:
        optimizer.zero_grad()
        predictions = detector.predict(_OPERATORS, weights, torch.from_numpy(x))
        loss, slopes = detector.loss([each.detach().numpy() for each in predictions], y)
        torch.autograd.backward(predictions, list(map(torch.from_numpy, slopes)))
        optimizer.step()
        return loss

    return step
