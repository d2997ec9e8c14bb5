"""Which constants train: the rule, and the user's say over it."""

import numpy as np
import pytest

import onert_cli
from onert_cli.errors import UsageError
from tests.support.builder import ModelBuilder
from tests.support.samples import changed, dense, mlp

X, Y = np.random.default_rng(0).normal(size=(2, 8, 4))
ONE_EPOCH = {"lr": 0.01, "epochs": 1, "keep": "last"}


def verdicts(path, **options):
    layers = onert_cli.inspect(path, **options)["layers"]
    return {weight["name"]: weight["reason"] for layer in layers for weight in layer["weights"]}


@pytest.fixture
def normalized(tmp_path):
    model = ModelBuilder()

    def apply(opcode, x, name, values):
        return model.add(opcode, [x, model.constant(values, name=name)], [1, 4], name=f"apply {name}")

    x = dense(model, apply("MUL", model.input([1, 4]), "rescale", [1.0, 2, 3, 4]), np.eye(4), name="dense")
    variance = apply("ADD", model.add("SQUARE", [x], [1, 4]), "epsilon", [1e-3] * 4)
    x = model.add("MUL", [x, model.add("RSQRT", [variance], [1, 4])], [1, 4])
    x = apply("ADD", apply("MUL", x, "gamma", [1.0] * 4), "beta", [0.0] * 4)
    x = apply("ADD", apply("MUL", x, "attention scale", 0.35), "causal", [0, 0, 0, -1e9])
    return model.outputs(model.add("TANH", [x], [1, 4])).save(tmp_path / "m.tflite")


def test_the_rule_tells_parameters_from_fixed_constants(normalized):
    assert verdicts(normalized) == {
        "rescale": "input preprocessing",
        "dense/weights": None,
        "epsilon": "an epsilon",
        "gamma": None,
        "beta": None,
        "attention scale": "a scalar",
        "causal": "a mask",
    }
    assert verdicts(normalized, train="*") == verdicts(normalized)
    assert changed(normalized, onert_cli.fit(normalized, X, Y)["output"]) == {"dense/weights", "gamma", "beta"}


def test_naming_a_fixed_constant_trains_it(normalized):
    output = onert_cli.fit(normalized, X, Y, train=["attention*", "apply rescale"], **ONE_EPOCH)["output"]
    assert changed(normalized, output) == {"attention scale", "rescale"}


@pytest.mark.parametrize(
    ("options", "layers"),
    [
        ({}, "012"),
        ({"train_last": 1}, "2"),
        ({"train_last": 9}, "012"),
        ({"train": "layer[01]"}, "01"),
        ({"freeze": "layer1"}, "02"),
        ({"train_last": 1, "train": "layer0"}, "02"),
        ({"train_last": 2, "freeze": "*2"}, "1"),
    ],
)
def test_frozen_layers_keep_their_bytes(tmp_path, options, layers):
    path = mlp((4, 6, 5, 4)).save(tmp_path / "m.tflite")
    output = onert_cli.fit(path, X, Y, **options, **ONE_EPOCH)["output"]
    assert changed(path, output) == {f"layer{number}/{part}" for number in layers for part in ("weights", "bias")}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train": "conv*"}, "--train 'conv.' matches no"),
        ({"freeze": "x"}, "--freeze 'x' matches no"),
        ({"freeze": "*"}, "nothing to train"),
    ],
)
def test_a_choice_of_nothing_is_an_error(tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        onert_cli.fit(mlp((4, 4)).save(tmp_path / "m.tflite"), X, Y, **options)


def test_layers_cut_off_from_the_loss_stay_frozen_and_the_cause_is_named(tmp_path):
    model = ModelBuilder()
    rounded = model.add("ROUND", [dense(model, model.input([1, 4]), np.eye(4) * 3, name="front")], [1, 4])
    path = model.outputs(dense(model, rounded, np.eye(4), name="back")).save(tmp_path / "m.tflite")
    result = onert_cli.fit(path, X, Y)
    assert changed(path, result["output"]) == {"back/weights"}
    assert result["warnings"] == ["Layer 'front' stays frozen: no gradient passes through ROUND."]


@pytest.mark.parametrize(
    ("name", "opcode", "reasons"),
    [
        ("public/sup_text_regex_meta", "GATHER", {None}),
        ("public/mp_face_landmark", "PRELU", {None}),
        ("public/sup_yamnet_meta", "FULLY_CONNECTED", {"a filter bank", None}),
        ("exported/keras_transformer_f32", "MUL", {"a scalar", None}),
        ("exported/litert_torch_attention_f32", "MUL", {"a scalar"}),
        ("exported/tico_residual_f32", "MUL", {None}),
    ],
)
def test_the_rule_on_real_models(corpus, name, opcode, reasons):
    layers = onert_cli.inspect(next(corpus.glob(f"{name}.[tc]*")))["layers"]
    assert {layer["reason"] for layer in layers if layer["opcode"] == opcode} == reasons
