"""A worse model is not written, and a score does not hide what it cannot show."""

import pickle

import numpy as np
import pytest

import onert_cli
from onert_cli.errors import RejectedError
from tests.support.builder import ModelBuilder
from tests.support.samples import dense
from tests.workflow.support import blobs, linear_model, litert_accuracy, litert_outputs

Y = np.arange(90) % 3
X = blobs(Y)
# Flips the sign of every weight at each step.
RUINOUS = {"optimizer": "adamw", "lr": 1e-3, "weight_decay": 2000, "epochs": 1, "batch_size": 90}


@pytest.mark.parametrize("head", [{}, {"classes": 3}, {"add_classes": 1}], ids=str)
def test_without_validation_a_clearly_worse_model_needs_keep_last(head, classifier, output):
    with pytest.raises(RejectedError, match=r"accuracy fell from 100\.0% to .*--keep last") as caught:
        onert_cli.fit(classifier, X, Y, output, **RUINOUS, **head)
    assert (caught.value.result["output"], output.exists()) == (None, False)
    assert "got worse" in onert_cli.fit(classifier, X, Y, output, keep="last", **RUINOUS, **head)["warnings"][-1]
    assert litert_accuracy(output, X, Y) < 0.5


@pytest.mark.parametrize(
    ("head", "y"), [({"classes": 3}, Y), ({"add_classes": 1}, np.arange(90) % 4)], ids=["new", "more"]
)
def test_a_new_head_that_training_only_harms_is_written_as_it_started(head, y, classifier, output):
    result = onert_cli.fit(classifier, blobs(y), y, output, val_split=0.2, **RUINOUS, **head)
    assert (result["best_epoch"], result["after"]["accuracy"], litert_accuracy(output, blobs(y), y)) == (0, 1, 1)


def test_labels_that_the_model_already_gives_are_no_reason_to_reject_it(tmp_path, output):
    model = linear_model(tmp_path / "m.tflite", np.eye(2, 6), np.ones(2))
    assert onert_cli.fit(model, X, litert_outputs(model, X), output, optimizer="adam", lr=1e-5)["output"]


def test_multi_hot_and_one_hot_labels_on_logits_get_a_cross_entropy(tmp_path, output):
    model = linear_model(tmp_path / "m.tflite", 2 * np.eye(3, 6), np.full(3, -4.0))
    y = np.arange(90) % 4
    for x, labels, loss in ((blobs(y), np.eye(4)[y, :3], "binary"), (X, np.eye(3)[Y], "categorical")):
        result = onert_cli.fit(model, x, labels, output, epochs=3)
        assert (result["settings"]["loss"], result["warnings"]) == (f"{loss}-crossentropy", [])
        np.testing.assert_array_equal(litert_outputs(output, x) > 0, labels)


def test_a_model_that_was_trained_to_give_zeros_and_ones_keeps_mse(tmp_path):
    result = onert_cli.evaluate(linear_model(tmp_path / "m.tflite", np.eye(3, 6) / 4), X, np.eye(3)[Y])
    assert (result["settings"]["loss"], result["warnings"]) == ("mse", [])


@pytest.mark.parametrize(
    ("ending", "labels", "words"),
    [
        ("SOFTMAX", Y, "one answer: it gives '0' every time"),
        ("LOGISTIC", np.eye(3)[Y], "one answer: it says no to every label"),
        (None, X[:, :3], "a constant"),
    ],
)
def test_a_collapse_is_named(ending, labels, words, tmp_path, output):
    model = linear_model(tmp_path / "m.tflite", np.zeros((3, 6)), np.array([-1.0, -2, -3]), ending)
    result = onert_cli.fit(model, X, labels, output, optimizer="sgd", lr=1e-5, epochs=1)
    assert any(f"has collapsed to {words}" in warning for warning in result["warnings"])


@pytest.mark.parametrize("ending", ["quantized", "dequantized", "TANH", "RELU"])
def test_labels_that_the_output_cannot_reach_are_named(ending, tmp_path):
    model = ModelBuilder()
    last = dense(model, model.input([1, 6]), np.eye(1, 6))
    if "quantized" in ending:
        model.operator("QUANTIZE", [last], [last := model.tensor([1, 1], "int8", scale=0.01)])
    if ending != "quantized":
        last = model.add("DEQUANTIZE" if ending == "dequantized" else ending, [last], [1, 1])
    path, labels = model.outputs(last).save(tmp_path / "m.tflite"), np.linspace(0.1, 0.9, 90)
    assert onert_cli.evaluate(path, X, labels)["warnings"] == []
    labels[:9] = -3
    assert onert_cli.evaluate(path, X, labels)["warnings"][0].startswith("10% of the values")


def test_absent_classes_are_named_unless_they_are_retained(tmp_path, output):
    model = linear_model(tmp_path / "m.tflite", np.eye(6), np.full(6, 0.1), "SOFTMAX")
    (warning,) = onert_cli.fit(model, X, Y, output, epochs=1)["warnings"]
    assert warning.startswith("3 of the 6 classes have no training samples ('3', '4', '5')")
    assert onert_cli.fit(model, X, Y, output, epochs=1, retain=blobs(np.arange(6)))["warnings"] == []


@pytest.mark.parametrize("gate", ["recall>=0.5", "recall[2]>=0", "f1[2]>=0"])
def test_a_class_without_a_validation_sample_passes_no_gate(gate, classifier, output):
    with pytest.raises(RejectedError, match="found no value") as caught:
        onert_cli.fit(classifier, X, Y, output, val_data=X[Y < 2], val_labels=Y[Y < 2], epochs=1, require=gate)
    assert "no validation sample of '2'" in caught.value.result["warnings"][0]


def test_an_output_without_labels_is_measured(tmp_path, output):
    model = ModelBuilder()
    x = model.input([1, 6])
    features = dense(model, x, np.eye(4, 6), np.ones(4), "features")
    logits = dense(model, features, np.eye(3, 4), np.ones(3), "logits")
    scores = model.add("SOFTMAX", [logits], [1, 3], "SoftmaxOptions", name="scores", beta=1.0)
    path = model.outputs(features, scores, logits, dense(model, x, np.eye(6), name="apart")).save(tmp_path / "m.tflite")
    result = onert_cli.fit(path, X, {"scores": Y}, output, optimizer="adam", lr=0.01, epochs=2)
    old, new = litert_outputs(path, X), litert_outputs(output, X)
    moved = pytest.approx(np.sqrt(np.mean((new - old) ** 2)) / old.std(), rel=0.05)
    assert result["unlabelled_outputs"] == [
        {"name": "features", "relative_change": moved},
        {"name": "apart", "relative_change": 0},
    ]
    assert [warning[:24] for warning in result["warnings"]] == ["'features' has no labels"]
    assert onert_cli.fit(path, X, {"scores": Y}, output, train_last=1, epochs=2)["warnings"] == []


def test_the_best_epoch_follows_the_class_weights(tmp_path, output):
    random, y = np.random.default_rng(0), (np.arange(1000) % 20 == 0).astype(int)
    x = np.float32(random.normal(size=(1000, 2)) + 1.5 * y[:, None] * [1, 0])
    model = linear_model(tmp_path / "m.tflite", np.array([[0.0, 0], [1, 0]]), np.array([0.0, -5]), "SOFTMAX")
    result = onert_cli.fit(model, x, y, output, class_weights="balanced", val_split=0.3, optimizer="adam", lr=0.05)
    assert result["after"]["accuracy"] < result["before"]["accuracy"]
    assert litert_accuracy(model, x[y == 1], 1) == 0 < 0.6 < litert_accuracy(output, x[y == 1], 1)


def test_f1_is_the_mean_over_classes_of_each_ones_harmonic_mean(classifier):
    result = onert_cli.evaluate(classifier, blobs([0, 1, 2, 2]), np.array([0, 1, 2, 1]), require="f1>=0.77")
    assert [row["f1"] for row in result["per_class"]] == pytest.approx([1, 2 / 3, 2 / 3])
    assert result["f1"] == pytest.approx(7 / 9)


@pytest.mark.parametrize("names", [[0, 1], ["a", "b"]])
@pytest.mark.parametrize(("weights", "loss"), [([0, 0.25], "mse"), ([-1, 1], "binary-crossentropy")])
def test_a_single_score_keeps_its_cut_whether_that_is_at_0_or_a_half(names, weights, loss, tmp_path, output):
    model, y = linear_model(tmp_path / "m.tflite", np.float32([weights])), np.arange(60) % 2
    result = onert_cli.fit(model, blobs(y, 2), np.array(names)[y], output, epochs=0)
    assert (result["settings"]["loss"], result["before"]["accuracy"], result["warnings"]) == (loss, 1, [])


def test_a_rejection_can_leave_a_worker_process(classifier):
    with pytest.raises(RejectedError) as caught:
        onert_cli.evaluate(classifier, X, Y, require="accuracy>1")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.result) == (RejectedError, str(caught.value), caught.value.result)
