"""A fused graph gives the values and gradients of the operators that it replaces."""

import numpy as np
import pytest

import onert_cli
from onert_cli.backends.train.native import available
from tests.support.builder import ModelBuilder
from tests.support.harness import run_model
from tests.support.runtimes import run_litert


def padded_convolution(opcode, margins, padding, stride, exposed=False):
    """With `exposed`, the tensors between the operators are outputs too, so nothing can be fused."""
    model, random = ModelBuilder(), np.random.default_rng(0)
    padded = model.add("PAD", [model.input([1, 5, 6, 3]), model.constant(margins)], [1])
    depth = 3 + sum(margins[3])
    shape, table = (
        ((4, 3, 2, depth), "Conv2DOptions") if opcode == "CONV_2D" else ((1, 3, 2, depth), "DepthwiseConv2DOptions")
    )
    weights = [model.constant(random.normal(size=size)) for size in (shape, 4 if opcode == "CONV_2D" else depth)]
    model.graph.tensors[padded].shape = [n + sum(m) for n, m in zip([1, 5, 6, 3], margins, strict=True)]
    features = model.add(opcode, [padded, *weights], [1], table, padding=padding, stride_h=stride, stride_w=stride)
    return model.outputs(model.add("RELU6", [features], [1]), *[padded, features] * exposed)


@pytest.mark.parametrize("kernels", available())
@pytest.mark.parametrize("opcode", ["CONV_2D", "DEPTHWISE_CONV_2D"])
@pytest.mark.parametrize(
    ("margins", "padding", "stride", "opcodes_left"),
    [
        ([[0, 0], [1, 1], [1, 1], [0, 0]], "VALID", 2, 1),
        ([[0, 0], [4, 0], [0, 5], [0, 0]], "SAME", 1, 1),
        ([[0, 0], [1, 1], [0, 0], [0, 2]], "VALID", 1, 2),
    ],
)
def test_padding_and_activation_join_a_convolution(tmp_path, kernels, opcode, margins, padding, stride, opcodes_left):
    fused, apart = (padded_convolution(opcode, margins, padding, stride, exposed) for exposed in (False, True))
    operations = onert_cli.inspect(fused.save(tmp_path / "m.tflite"), plan=True)["plan"]["operations"]
    assert sum(operation["opcode"] not in ("PERMUTE", "LOSS") for operation in operations) == opcodes_left
    random = np.random.default_rng(1)
    x = random.normal(size=(2, 1, 5, 6, 3)).astype(np.float32)
    y, *between = run_litert(apart.to_bytes(), [x])
    dy = random.normal(size=y.shape).astype(np.float32)
    found = run_model(fused.to_bytes(), [x], kernels, upstream=[dy])
    expected = run_model(apart.to_bytes(), [x], "numpy", "float64", [dy, *map(np.zeros_like, between)])
    np.testing.assert_allclose(found.outputs[0], y, atol=1e-5)
    np.testing.assert_allclose(found.input_gradients[0], expected.input_gradients[0], atol=1e-5)
    for tensor, gradient in expected.constant_gradients.items():
        np.testing.assert_allclose(found.constant_gradients[tensor], gradient, atol=1e-4)


@pytest.mark.parametrize("kernels", ["numpy", None])
@pytest.mark.parametrize(
    ("opcode", "table", "shape"),
    [
        ("CONV_2D", "Conv2DOptions", (4, 3, 3, 4)),
        ("CONV_2D", "Conv2DOptions", (4, 1, 1, 4)),
        ("DEPTHWISE_CONV_2D", "DepthwiseConv2DOptions", (1, 3, 3, 4)),
    ],
)
def test_padding_joins_a_dynamic_range_convolution(opcode, table, shape, kernels):
    model, random, size = ModelBuilder(), np.random.default_rng(0), [2, 6, 6, 4]
    padded = model.add("PAD", [model.input([2, 5, 5, 4]), model.constant([[0, 0], [0, 1], [0, 1], [0, 0]])], size)
    grid = {"scale": np.linspace(0.002, 0.006, 4), "axis": 0 if opcode == "CONV_2D" else 3}
    inputs = [padded, model.constant(random.integers(-127, 128, shape), "int8", **grid), model.constant(np.ones(4))]
    content = model.outputs(model.add(opcode, inputs, size, table, padding="SAME", stride_h=1, stride_w=1)).to_bytes()
    x = random.uniform(1, 3, (3, 2, 5, 5, 4)).astype(np.float32)
    (wanted,) = run_litert(content, [x], kernels="xnnpack")
    np.testing.assert_allclose(run_model(content, [x], kernels).outputs[0], wanted, atol=1e-5)


@pytest.mark.parametrize(("back", "transposes_left"), [([0, 2, 3, 1], 0), ([0, 3, 1, 2], 2)])
def test_only_transposes_that_undo_each_other_cancel(tmp_path, back, transposes_left):
    model, x = ModelBuilder(), np.random.default_rng(0).normal(size=(2, 3, 3, 3))
    turned = model.input([1, 3, 3, 3])
    for order in ([0, 3, 1, 2], back):
        turned = model.add("TRANSPOSE", [turned, model.constant(order)], [1, 3, 3, 3])
    path = model.outputs(model.add("NEG", [turned], [1, 3, 3, 3])).save(tmp_path / "m.tflite")
    operations = onert_cli.inspect(path, plan=True)["plan"]["operations"]
    assert sum(operation["opcode"] == "TRANSPOSE" for operation in operations) == transposes_left
    np.testing.assert_allclose(onert_cli.predict(path, x), -x.transpose(0, 3, 1, 2).transpose(back), atol=1e-6)
