"""PyTorch, eager, with fused Adam and denormals flushed. Activations are NCHW."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.peers import Step, is_classifier
from benchmarks.peers.translation import run_graph, strides, window
from benchmarks.workloads import LEARNING_RATE
from onert_cli.formats import read_model
from onert_cli.ir import Array

# PyTorch adds epsilon after the bias correction. This makes its first update the same as the others'.
EPSILON = 1e-7 / 0.001**0.5


def _convolve(options: Mapping[str, Any], x: Tensor, w: Tensor, bias: Tensor | None) -> Tensor:
    extra = [0, 0]
    if options["padding"] == "SAME":
        axes = zip(x.shape[2:], w.shape[2:], strides(options), strict=True)
        extra = [max(kernel - 1 - (size - 1) % stride, 0) for size, kernel, stride in axes]
    # conv2d pads both ends alike, so only an odd remainder costs a copy.
    if extra[0] % 2 or extra[1] % 2:
        x = functional.pad(x, (0, extra[1] % 2, 0, extra[0] % 2))
    padding = extra[0] // 2, extra[1] // 2
    return functional.conv2d(x, w, bias, strides(options), padding, groups=x.shape[1] // w.shape[1])


_OPERATORS = {
    "ADD": lambda _, a, b: a + b,
    "AVERAGE_POOL_2D": lambda options, x: functional.avg_pool2d(x, window(options), strides(options)),
    "CONV_2D": _convolve,
    "DEPTHWISE_CONV_2D": _convolve,
    "FULLY_CONNECTED": lambda _, x, w, bias: functional.linear(x, w, bias),
    "MAX_POOL_2D": lambda options, x: functional.max_pool2d(x, window(options), strides(options)),
    "MEAN": lambda _, x, axes: x.mean((2, 3)),
    "RELU": torch.relu_,
    "RELU6": lambda x: functional.relu6(x, inplace=True),
    "RESHAPE": lambda _, x, shape: x.permute(0, 2, 3, 1).flatten(1),
}
FILTER_AXES = {"CONV_2D": (0, 3, 1, 2), "DEPTHWISE_CONV_2D": (3, 0, 1, 2)}


def make_step(model: str, batch: int, threads: int, variant: str) -> Step:
    # First, so that the worker threads inherit it.
    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)
    layout = torch.channels_last if variant == "channels-last" else torch.contiguous_format
    graph = read_model(model).model.main
    weights = {}
    for operation in graph.operations:
        for index in operation.inputs:
            if index is not None and graph.operands[index].is_constant and graph.operands[index].is_real:
                weight = torch.tensor(graph.operands[index].values())
                if weight.ndim == 4:
                    weight = weight.permute(FILTER_AXES[operation.opcode]).clone(memory_format=layout)
                weights[index] = weight.requires_grad_()
    optimizer = torch.optim.Adam(weights.values(), LEARNING_RATE, eps=EPSILON, fused=True)

    def step(x: Array, y: Array) -> float:
        samples, labels = torch.from_numpy(x), torch.from_numpy(y)
        if samples.ndim == 4:
            samples = samples.permute(0, 3, 1, 2).contiguous(memory_format=layout)
        output = run_graph(graph, _OPERATORS, weights, samples)
        if is_classifier(graph):
            loss = functional.cross_entropy(output, labels.long())
        else:
            loss = functional.mse_loss(output, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step
