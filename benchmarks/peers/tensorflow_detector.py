"""A detector in TensorFlow, with the whole step in one tf.function."""

import keras
import numpy as np
import tensorflow as tf

from benchmarks.peers import Step
from benchmarks.peers.detector_peer import Detector
from benchmarks.peers.tensorflow_peer import limit_threads
from benchmarks.workloads import LEARNING_RATE
from onert_cli.ir import Array, TrainableOperation


def _convolve(operation: TrainableOperation, x: tf.Tensor, w: tf.Tensor, bias: tf.Tensor | None = None) -> tf.Tensor:
    window, padding = operation.layer.window, operation.options["padding"]
    if padding == "VALID" and any(window.padding):
        padding = [[0, 0], *([before, before] for before in window.padding), [0, 0]]
    convolve = tf.nn.conv2d if operation.opcode == "CONV_2D" else tf.nn.depthwise_conv2d
    y = convolve(x, w, (1, *window.strides, 1), padding)
    return y if bias is None else tf.nn.bias_add(y, bias)


_OPERATORS = {
    "CONCATENATION": lambda operation, *parts: tf.concat(parts, operation.options["axis"]),
    "CONV_2D": _convolve,
    "DEPTHWISE_CONV_2D": _convolve,
    "MAX_POOL_2D": lambda op, x: tf.nn.max_pool2d(
        x, op.layer.window.kernel, op.layer.window.strides, op.options["padding"]
    ),
    "RELU6": tf.nn.relu6,
    "RESHAPE": lambda operation, x: tf.reshape(x, (x.shape[0], *operation.layer.output_shapes[0][1:])),
    "RESIZE_NEAREST_NEIGHBOR": lambda operation, x: tf.image.resize(
        x, operation.layer.output_shapes[0][1:3], "nearest"
    ),
    "SILU": lambda _, x: tf.nn.silu(x),
    "TRANSPOSE": lambda operation, x: tf.transpose(x, operation.layer.perm),
}


def make_step(detector: Detector, threads: int) -> Step:
    limit_threads(threads)
    weights = {index: keras.Variable(np.moveaxis(values, 0, -1)) for index, (_, values) in detector.weights().items()}
    variables, optimizer = list(weights.values()), keras.optimizers.Adam(LEARNING_RATE)
    optimizer.build(variables)

    def loss_and_slopes(labels: Array, *predictions: Array) -> list[Array]:
        loss, slopes = detector.loss(predictions, labels)
        return [np.float32(loss), *slopes]

    @tf.function
    def step(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            predictions = detector.predict(_OPERATORS, {index: each.value for index, each in weights.items()}, x)
        loss, *slopes = tf.numpy_function(loss_and_slopes, [y, *predictions], [tf.float32] * (1 + len(predictions)))
        slopes = [tf.ensure_shape(slope, each.shape) for slope, each in zip(slopes, predictions, strict=True)]
        optimizer.apply(tape.gradient(predictions, variables, slopes), variables)
        return loss

    return lambda x, y: float(step(x, y))
