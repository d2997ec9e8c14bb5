"""Passes that leave out work. Each must give the values and gradients of the graph as it is stored."""

import numpy as np
import pytest

import onert_cli
from onert_cli.backends.train.kernels import Kernels
from onert_cli.compiler import plan
from onert_cli.compiler.lowering import lower
from onert_cli.formats import read_model
from tests.support.builder import ModelBuilder
from tests.support.harness import run_model

ROWS, WIDTH = 6, 6
TOKENS = [1, ROWS, WIDTH]


def compiled(content):
    model = read_model(content).model
    return plan.compile_graph(lower(model, model.main.outputs), Kernels()).graph


def assert_same_without(name, content, shape, monkeypatch):
    rng = np.random.default_rng(0)
    x = [rng.normal(size=(3, *shape))]
    upstream = [rng.normal(size=y.shape) for y in run_model(content, x).outputs]
    found = run_model(content, x, dtype="float64", upstream=upstream)
    monkeypatch.setattr(plan, name, lambda graph: None)
    expected = run_model(content, x, dtype="float64", upstream=upstream)
    for ours, theirs in zip(found.outputs, expected.outputs, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-12)
    np.testing.assert_allclose(found.input_gradients[0], expected.input_gradients[0], atol=1e-12)
    for key, gradient in expected.constant_gradients.items():
        np.testing.assert_allclose(found.constant_gradients[key], gradient, atol=1e-12)


def last_block(taker, middle):
    """A dense layer, `middle`, a dense layer with a residual, and then one token."""
    model, rng = ModelBuilder(), np.random.default_rng(1)
    add, constant = model.add, model.constant

    def dense(x):
        weights = [constant(rng.normal(size=shape)) for shape in ([WIDTH, WIDTH], [WIDTH])]
        return add("FULLY_CONNECTED", [x, *weights], [ROWS, WIDTH], "FullyConnectedOptions")

    x = model.input(TOKENS)
    first = y = add("RESHAPE", [dense(x), constant(TOKENS)], TOKENS)
    if middle in ("mean of a token", "mean of all tokens"):
        axes, shape = ([0, 2], [1, ROWS, 1]) if middle == "mean of a token" else ([1], [1, 1, WIDTH])
        mean = add("MEAN", [y, constant(axes)], [ROWS], "ReducerOptions")
        y = add("SUB", [y, add("RESHAPE", [mean, constant(shape)], shape)], TOKENS)
    elif middle == "a choice by token":
        flat = add("RESHAPE", [y, constant(TOKENS[1:])], TOKENS[1:])
        y = add("SELECT", [constant(np.arange(ROWS) % 2 == 0), flat, add("NEG", [flat], TOKENS[1:])], TOKENS[1:])
    elif middle == "positions":
        y = add("ADD", [y, constant(rng.normal(size=TOKENS))], TOKENS)
    y = add("ADD", [dense(add("TANH", [y], TOKENS)), x], TOKENS)
    if taker == "SLICE":
        y = add("SLICE", [y, constant([0, 0, 0]), constant([1, 1, WIDTH])], [1, 1, WIDTH])
    elif taker == "GATHER":
        y = add("GATHER", [y, constant(np.array(ROWS - 1))], [1, WIDTH], "GatherOptions", axis=1)
    else:
        y = add("SLICE", [y, constant([0, 0, 2]), constant([1, ROWS, 1])], [1, ROWS, 1])
    return model.outputs(y, *[first] * (middle == "an output")).to_bytes()


@pytest.mark.parametrize(
    ("taker", "middle", "rows"),
    [
        ("SLICE", "mean of a token", [1, 1]),
        ("GATHER", "mean of a token", [1, 1]),
        ("GATHER", "mean of all tokens", [ROWS, 1]),
        ("SLICE", "positions", [ROWS, 1]),
        ("GATHER", "a choice by token", [ROWS, 1]),
        ("SLICE", "an output", [ROWS, 1]),
        ("a column", "mean of a token", [ROWS, ROWS]),
    ],
)
def test_only_the_token_that_is_read_goes_through_the_last_layers(taker, middle, rows, monkeypatch):
    content = last_block(taker, middle)
    layers = [each.layer for each in compiled(content).operations if each.opcode == "FULLY_CONNECTED"]
    assert [layer.output_shapes[0][0] for layer in layers] == rows
    assert_same_without("narrow", content, TOKENS, monkeypatch)


def test_a_narrowed_model_is_profiled(tmp_path):
    (model := tmp_path / "m.tflite").write_bytes(last_block("SLICE", "mean of a token"))
    x = np.random.default_rng(0).normal(size=(8, ROWS, WIDTH))
    result = onert_cli.fit(model, x, x[:, :1], tmp_path / "out.tflite", lr=0.01, epochs=1, profile=True)
    assert [row["opcode"] for row in result["profile"]].count("FULLY_CONNECTED") == 2


@pytest.mark.parametrize("is_quantized", [False, True])
@pytest.mark.parametrize("is_read_again", [False, True])
def test_silu_is_one_operation(is_quantized, is_read_again, monkeypatch):
    model = ModelBuilder()
    x = model.add("MUL", [model.input([40]), model.constant([5.0])], [40])
    share = model.tensor([40], "int8", scale=1 / 256, zero_point=-128) if is_quantized else model.tensor([40])
    model.operator("LOGISTIC", [x], [share])
    content = model.outputs(model.add("MUL", [share, x], [40]), *[share] * is_read_again).to_bytes()
    assert ("LOGISTIC" in [each.opcode for each in compiled(content).operations]) == is_read_again
    assert_same_without("fuse", content, [40], monkeypatch)
