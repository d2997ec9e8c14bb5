"""Geometry stays fixed, in floats and quantized, and parameters that resemble it still train."""

import numpy as np
import pytest

import onert_cli
from onert_cli.compiler.lowering import lower
from onert_cli.compiler.weights import find_layers
from onert_cli.formats import read_model
from tests.layers.cases import window
from tests.support.builder import ModelBuilder
from tests.support.samples import changed, dense

GRID, ANCHORS, MASK = "a coordinate grid", "a grid of anchors or coordinates", "a mask"
SINES, FILTER, BASIS = "a table of sines and cosines", "a blur, resize or edge filter", "a Fourier or cosine basis"

STEPS = np.arange(16)
CELLS = np.stack(np.meshgrid(STEPS, STEPS), -1) + 0.5
ANGLES = np.outer(STEPS, 1e4 ** -np.linspace(0, 0.75, 4))
FEW_ANGLES = np.outer(range(3), [1, 0.01]).reshape(1, 3, 1, 2)
ALIBI = -np.multiply.outer([0.5, 0.25], abs(STEPS[:, None] - STEPS))
HIDDEN = STEPS[:, None] // 6 != STEPS // 6
BLUR = np.outer([1, 2, 1], [1, 2, 1]) / 16
TURNS = 2 * np.pi * np.outer(range(17), range(32)) / 32
YUV = np.array([[0.299, 0.587, 0.114], [-0.147, -0.289, 0.436], [0.615, -0.515, -0.1]])

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
storage = pytest.mark.parametrize("dtype", ["float32", "float16", "int8"])


def noise(*shape):
    return np.random.default_rng(0).normal(0, 0.3, shape)


def store(model, values, dtype):
    values = np.asarray(values, float)
    if dtype == "int8":
        low, high = min(values.min(), 0), max(values.max(), 0)
        scale = (high - low) / 255 or 1
        zero = round(-128 - low / scale)
        steps = np.clip(np.rint(values / scale) + zero, -128, 127)
        stored = model.constant(steps, "int8", name="subject", scale=scale, zero_point=zero)
    else:
        stored = model.constant(values, dtype, name="subject")
    return stored if dtype == "float32" else model.add("DEQUANTIZE", [stored], values.shape)


def layer(model, x, shape):
    inputs = [x, model.constant(noise(shape[-1], shape[-1])), model.constant(noise(shape[-1]))]
    return model.add("FULLY_CONNECTED", inputs, shape, "FullyConnectedOptions", keep_num_dims=True)


def verdict(model, output):
    stored = read_model(model.outputs(output).to_bytes()).model
    graph = lower(stored, stored.main.outputs)
    weights = (weight for each in find_layers(stored, graph, graph.outputs) for weight in each.weights)
    return next(weight.fixed_as for weight in weights if weight.name == "subject")


@storage
@pytest.mark.parametrize(
    ("before", "opcode", "values", "is_last", "expected"),
    [
        (None, "ADD", CELLS, False, GRID),
        (None, "ADD", CELLS.reshape(-1, 2), False, GRID),
        (None, "ADD", CELLS[..., 0].ravel(), True, ANCHORS),
        (None, "MUL", np.tile([[10, 13], [16, 30], [33, 23]], (8, 1)), True, ANCHORS),
        ("LOGISTIC", "MUL", [[10, 13], [16, 30], [33, 23]], True, "output decoding"),
        ("EXP", "MUL", [8, 8], True, "output decoding"),
        (None, "MUL", [1 / 320, 1 / 240], True, "an image size"),
        (None, "MUL", np.cos(ANGLES), False, SINES),
        (None, "ADD", np.sin(ANGLES + 2 * ANGLES[1]), False, SINES),
        (None, "ADD", ALIBI, False, "a distance penalty"),
        (None, "ADD", -100 * HIDDEN, False, MASK),
        (None, "ADD", -100 * HIDDEN + noise(16, 16), False, MASK),
        (None, "MUL", HIDDEN, False, MASK),
        ("ADD", "DIV", np.outer([2, 3, 2], [2, 3, 2]), False, "a pooling divisor"),
        ("ADD", "MUL", 1 / np.outer([2, 3, 2], [2, 3, 2]), False, "a pooling divisor"),
        # A bias, a normalization's scale, layer scales and position tables.
        (None, "ADD", noise(64), True, None),
        (None, "MUL", np.ones(4), True, None),
        (None, "MUL", 1 + noise(256) / 30, True, None),
        ("ADD", "MUL", np.full(8, 0.1), True, None),
        ("LOGISTIC", "MUL", noise(8), False, None),
        (None, "ADD", noise(16, 16), True, None),
        (None, "ADD", np.vstack([np.zeros(16), noise(15, 16) / 10]), False, None),
        (None, "ADD", np.sin(ANGLES) + noise(16, 4) / 3, False, None),
        # An LSTM's first bias, a bias broadcast to every position, and Swin's relative position bias.
        (None, "ADD", np.repeat([0, 1, 0, 0], 8), False, None),
        (None, "ADD", np.tile(noise(4), (32, 1)), False, None),
        (None, "ADD", noise(31)[STEPS[:, None] - STEPS], False, None),
    ],
)
def test_an_operand_after_a_layer(before, opcode, values, is_last, expected, dtype):
    model, shape = ModelBuilder(), (1, *np.shape(values))
    x = layer(model, model.input(shape), shape)
    if before:
        x = model.add(before, [x, x] if before == "ADD" else [x], shape)
    y = model.add(opcode, [x, store(model, values, dtype)], shape)
    assert verdict(model, y if is_last else layer(model, y, shape)) == expected


@pytest.mark.parametrize(
    ("opcode", "values", "expected"),
    [
        ("MUL", np.cos(FEW_ANGLES), SINES),
        ("ADD", np.sin(FEW_ANGLES), SINES),
        ("MUL", np.reshape([1.5, 1, 1.5], (1, 3, 1, 1)), "a pooling divisor"),
        ("ADD", [0.0, -100.0], MASK),
        ("MUL", [1, 0.9], None),
        ("MUL", np.ones((3, 1, 2)), None),
        ("ADD", np.zeros((1, 3, 1, 2)), None),
        ("ADD", np.sin(FEW_ANGLES + 0.1), None),
    ],
)
def test_a_small_table_after_a_pool(opcode, values, expected):
    model, shape = ModelBuilder(), (1, 3, 1, 2)
    inputs = [model.input(shape), model.constant(np.ones((2, 1, 1, 2)))]
    x = model.add("CONV_2D", inputs, shape, "Conv2DOptions", **window())
    x = model.add("AVERAGE_POOL_2D", [x], shape, "Pool2DOptions", **window(size=(3, 1)))
    assert verdict(model, model.add(opcode, [x, store(model, values, "float32")], shape)) == expected


@storage
@pytest.mark.parametrize(
    ("before", "values", "expected"),
    [
        ("SOFTMAX", STEPS[None], GRID),
        ("SOFTMAX", CELLS.reshape(-1, 2).T, GRID),
        ("TANH", np.cos(TURNS) * np.hanning(32), BASIS),
        ("TANH", np.vstack([np.cos(TURNS), -np.sin(TURNS)]), BASIS),
        ("TANH", YUV, "a colour conversion"),
        ("TANH", np.linalg.inv(YUV), "a colour conversion"),
        ("TANH", YUV[:1, ::-1], "a colour conversion"),
        ("TANH", np.repeat(np.eye(4), 3, 1) / 3, "a resampling matrix"),
        ("SOFTMAX", noise(1, 16), None),
        ("SOFTMAX", np.eye(4), None),
        ("SOFTMAX", np.full((2, 16), 0.1), None),
        ("TANH", np.eye(16), None),
        ("TANH", np.zeros((8, 8)), None),
        ("TANH", np.full((3, 3), 1 / 3), None),
        ("TANH", noise(16, 16) * (noise(16, 16) > 0.3), None),
    ],
)
def test_the_weights_of_a_product(before, values, expected, dtype):
    model, (units, depth) = ModelBuilder(), values.shape
    x = model.add(before, [model.input([1, depth])], [1, depth])
    assert verdict(model, model.add("FULLY_CONNECTED", [x, store(model, values, dtype)], [1, units])) == expected


@storage
@pytest.mark.parametrize(
    ("taps", "expected"),
    [
        (BLUR, FILTER),
        (np.outer([1, 2, 1], [-1, 0, 1]), FILTER),
        (np.full((3, 3), 1 / 9), FILTER),
        (np.ones((3, 3)), None),
        (np.outer([0, 1, 0], [0, 1, 0]), None),
        (BLUR + noise(3, 3) / 10, None),
    ],
)
def test_a_depthwise_kernel(taps, expected, dtype):
    model, shape = ModelBuilder(), (1, 5, 5, 2)
    inputs = [model.input(shape), store(model, np.stack([taps, taps], -1)[None], dtype)]
    y = model.add("DEPTHWISE_CONV_2D", inputs, shape, "DepthwiseConv2DOptions", depth_multiplier=1, **window())
    assert verdict(model, y) == expected


@storage
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (np.cos(ANGLES), SINES),
        (np.cos(ANGLES).clip(-0.67, 1), SINES),
        (np.sin(ANGLES).clip(-0.75, 0.9), SINES),
        (np.triu(np.full((8, 8), -1e4), 1), MASK),
        (np.eye(8), "a mask or one-hot table"),
        (np.tile([[10, 13], [16, 30], [33, 23]], (8, 1)), ANCHORS),
        # Embeddings: with a padding row, with unused tokens that are nearly equal, and too large to decode whole.
        (np.vstack([np.zeros(8), noise(15, 8)]), None),
        (noise(8) + noise(16, 8) / 100, None),
        (noise(2100, 512), None),
    ],
)
def test_a_table_that_the_data_indexes(values, expected, dtype):
    model = ModelBuilder()
    inputs = [store(model, values, dtype), model.input([1], "int32")]
    assert verdict(model, model.add("GATHER", inputs, [1, values.shape[1]])) == expected


def test_a_fit_moves_a_detector_and_leaves_its_grid_and_strides(tmp_path):
    model, x = ModelBuilder(), noise(32, 4)
    grid = np.concatenate([CELLS[:side, :side].reshape(-1, 2) for side in (4, 2)]).T.reshape(1, -1)
    offsets = dense(model, model.input([1, 4]), noise(40, 4), np.ones(40), name="head")
    corners = model.add("SUB", [model.constant(grid, name="grid"), offsets], [1, 40])
    strides = model.constant(np.tile(np.repeat([8.0, 16], [16, 4]), 2), name="strides")
    path = model.outputs(model.add("MUL", [corners, strides], [1, 40])).save(tmp_path / "m.tflite")
    result = onert_cli.fit(path, x, onert_cli.predict(path, x) * 1.1, epochs=2, lr=0.01)
    assert changed(path, result["output"]) == {"head/weights", "head/bias"}


@pytest.mark.parametrize(("name", "kernels"), [("yolov5n_int8", 0), ("yolov8n_224_int8", 1)])
def test_only_the_convolutions_of_a_published_detector_train(corpus, name, kernels):
    path = corpus.parent / "tasks" / "models" / f"{name}.tflite"
    if not path.exists():
        pytest.skip("the task models are not beside the corpus")
    layers = onert_cli.inspect(path)["layers"]
    assert {each["opcode"] for each in layers if each["trainable"]} == {"CONV_2D"}
    assert [each["reason"] for each in layers if each["opcode"] == "CONV_2D" and each["reason"]] == [GRID] * kernels
