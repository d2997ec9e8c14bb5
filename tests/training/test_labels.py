"""Labels and outputs that are easy to misread."""

import json

import numpy as np
import pytest

import onert_cli
from onert_cli.errors import DataError, DivergedError, UsageError
from tests.support.builder import ModelBuilder
from tests.support.runtimes import litert_accuracy
from tests.support.samples import SAMPLES, dense, digits, mlp

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(0, 2, (40, 4))


def test_whole_zeros_and_ones_for_one_logit_are_classes_as_floats_too(tmp_path):
    path = mlp((4, 1)).save(tmp_path / "m.tflite")
    yes = onert_cli.predict(path, X) > 0
    score = onert_cli.evaluate(path, X, yes)
    assert (score["settings"]["loss"], score["accuracy"], score["warnings"]) == ("binary-crossentropy", 1, [])
    assert onert_cli.evaluate(path, X, yes * 1.0) == score
    assert onert_cli.evaluate(path, X, yes * 1.0, loss="mse")["warnings"] == []


def gathered(activation, how):
    model = ModelBuilder()
    x, options = model.input([1, 4]), {"table": "SoftmaxOptions", "beta": 1.0} if activation == "SOFTMAX" else {}
    parts = [model.add(activation, [dense(model, x, RANDOM.normal(size=(3, 4)))], [1, 3], **options) for _ in "ab"]
    if how == "packed":
        return model.outputs(model.add("PACK", parts, [1, 2, 3], "PackOptions", values_count=2, axis=1))
    return model.outputs(model.add("MUL", [model.add("ADD", parts, [1, 3]), model.constant(0.5)], [1, 3]))


@pytest.mark.parametrize("how", ["packed", "averaged"])
@pytest.mark.parametrize("activation", ["SOFTMAX", "LOGISTIC"])
def test_gathered_probabilities_are_not_taken_for_logits(tmp_path, activation, how):
    path = gathered(activation, how).save(tmp_path / "m.tflite")
    p = onert_cli.predict(path, X / 2).astype(np.float64)
    labels, chosen = (p.argmax(-1), p.max(-1)) if activation == "SOFTMAX" else (p > 0.5, np.maximum(p, 1 - p))
    result = onert_cli.fit(path, X / 2, labels, lr=0.01)
    assert (result["before"]["loss"], result["before"]["accuracy"]) == pytest.approx((-np.log(chosen).mean(), 1), 1e-4)
    assert result["after"]["loss"] < result["before"]["loss"]


@pytest.fixture
def requantizing(tmp_path):
    """The identity, from one int8 grid to another."""
    model = ModelBuilder()
    x, y = model.input([1, 4], "int8", scale=0.5, zero_point=10), model.tensor([1, 4], "int8", scale=0.25)
    model.operator("QUANTIZE", [x], [y])
    return model.outputs(y).save(tmp_path / "m.tflite")


def test_quantized_labels_have_the_outputs_scale_unless_they_are_the_inputs(requantizing):
    x = RANDOM.integers(-30, 30, (8, 4)).astype(np.int8)
    for labels in (x, (x - 10) * 0.5, ((x - 10) * 2).astype(np.int8)):
        assert onert_cli.evaluate(requantizing, x, labels)["loss"] == 0
    assert "cannot reach" in onert_cli.evaluate(requantizing, x, x + 200.0)["warnings"][0]


def test_one_hot_labels_may_be_bits_or_quantized_like_the_output():
    x, y = digits(count=32)
    bits = np.eye(10, dtype=np.int8)[y]
    losses = [
        onert_cli.evaluate(SAMPLES / "digits_int8.tflite", x, each)["loss"]
        for each in (y, bits, np.int8([-128, 127])[bits])
    ]
    assert losses == pytest.approx([losses[0]] * 3, rel=0.005)


@pytest.mark.parametrize("shape", [(4, 8, 2), (6, 6, 6)])
def test_labels_share_the_layout_of_the_data(tmp_path, shape):
    model, x = ModelBuilder(), RANDOM.normal(size=(3, *shape))
    path = model.outputs(model.add("NEG", [model.input([1, *shape])], [1, *shape])).save(tmp_path / "m.tflite")
    data, labels = (each.transpose(0, 3, 1, 2) for each in (x, np.eye(shape[-1])[x.argmin(-1)]))
    assert onert_cli.evaluate(path, data, labels, data_layout="nchw", loss="categorical-crossentropy")["accuracy"] == 1


def test_a_token_past_the_table_is_found_before_training(tmp_path):
    model, tokens = ModelBuilder(), np.zeros((2000, 2), int)
    inputs = [model.constant(RANDOM.normal(size=(20, 3))), model.input([1, 2], "int32")]
    path = model.outputs(model.add("GATHER", inputs, [1, 2, 3], "GatherOptions")).save(tmp_path / "m.tflite")
    tokens[1234, 1] = 20
    with pytest.raises(DataError, match=r"sample 1234: GATHER was given the index 20, outside 0 to 19"):
        onert_cli.fit(path, tokens, np.zeros((2000, 2, 3)), epochs=0)


def test_validation_labels_are_assigned_like_the_training_ones(tmp_path):
    model = ModelBuilder()
    x = model.input([1, 4])
    path = model.outputs(*(dense(model, x, np.ones((1, 4)), name=name) for name in "ab")).save(tmp_path / "m.tflite")
    with pytest.raises(UsageError, match="--val-labels names 'b'"):
        onert_cli.fit(path, X, X[:, 0], val_data=X, val_labels={"a": X[:, 0], "b": X[:, 0]})
    assert onert_cli.fit(path, X, {"b": X[:, 0]}, val_data=X, val_labels=X[:, 0])["best_epoch"]


def test_options_as_python_users_give_them(tmp_path):
    path, y = mlp(ending="SOFTMAX").save(tmp_path / "m.tflite"), np.arange(40) % 3
    unset = dict.fromkeys(["train", "seed", "shuffle"])
    by_dict = onert_cli.fit(path, X, y, class_weights={2: 5, 0: 1, 1: 2}, lr=np.float32(0.5), epochs=5, **unset)
    assert (
        json.loads(json.dumps(by_dict))["after"]
        == onert_cli.fit(path, X, y, class_weights=[1, 2, 5], lr=0.5, epochs=5)["after"]
    )


def test_a_quantized_run_that_diverges_is_not_written(tmp_path):
    with pytest.raises(DivergedError, match="grew past"):
        onert_cli.fit(SAMPLES / "digits_int8.tflite", *digits(), tmp_path / "o", optimizer="adam", lr=1000, epochs=1)


@pytest.mark.parametrize("seed", range(3))
def test_a_dozen_samples_do_not_wreck_a_trained_model(tmp_path, seed):
    (x, y), (test_x, test_y), output = digits(), digits("test"), tmp_path / "out.tflite"
    onert_cli.fit(SAMPLES / "digits.tflite", x[seed::90], y[seed::90], output)
    assert litert_accuracy(output, test_x, test_y) >= litert_accuracy(SAMPLES / "digits.tflite", test_x, test_y)


def test_a_new_head_is_not_started_from_features_that_overflow(tmp_path):
    model = ModelBuilder()
    features = model.add("EXP", [model.input([1, 4])], [1, 4])
    path = model.outputs(dense(model, features, np.ones((3, 4)), np.ones(3))).save(tmp_path / "m.tflite")
    with pytest.raises(DivergedError, match="NaN or infinity"):
        onert_cli.fit(path, X * 1000, np.arange(40) % 2, classes=2)


def test_the_names_of_an_earlier_fit_are_pointed_out_when_this_one_has_none(tmp_path):
    path, y = mlp(ending="SOFTMAX").save(tmp_path / "m.tflite"), np.arange(40) % 3

    def is_warned(**options):
        warnings = onert_cli.fit(path, X, y, epochs=0, **options)["warnings"]
        return any("m.trained.labels.txt was there before" in warning for warning in warnings)

    assert [is_warned(class_names="a,b,c"), is_warned(), is_warned(classes=3)] == [False, True, False]


def test_class_names_never_replace_the_labels_of_the_samples(tmp_path):
    path, labels = mlp(ending="SOFTMAX").save(tmp_path / "m.tflite"), tmp_path / "new.labels.txt"
    labels.write_text("a\nb\nc\nc\n" * 10)
    with pytest.raises(UsageError, match="would overwrite a data file"):
        onert_cli.fit(path, X, labels, tmp_path / "new.tflite", epochs=0, classes=3)
    assert labels.read_text() == "a\nb\nc\nc\n" * 10
