import json

import numpy as np
import pytest

import onert_cli
from onert_cli.errors import RejectedError, UsageError
from tests.workflow.support import SAMPLES, blobs, digits, linear_model, litert_outputs

# The last sample is labelled 1 and looks like a 2.
X, Y = blobs([0, 1, 2, 2]), np.array([0, 1, 2, 1])


def test_scores_by_class_are_litert_s():
    x, y = digits("test")
    result = onert_cli.evaluate(SAMPLES / "digits.tflite", x, y)
    answers = litert_outputs(SAMPLES / "digits.tflite", x).argmax(1)
    assert [row["recall"] for row in result["per_class"]] == [np.mean(answers[y == c] == c) for c in range(10)]
    assert [row["precision"] for row in result["per_class"]] == [np.mean(y[answers == c] == c) for c in range(10)]
    assert result["confusion"] == np.column_stack(np.unique(np.c_[y, answers], axis=0, return_counts=True)).tolist()


def test_regression_gets_the_mean_absolute_error(tmp_path):
    model = linear_model(tmp_path / "model.tflite", np.eye(2))
    result = onert_cli.evaluate(model, np.array([[1, 2], [3, 4]]), np.array([[1.5, 2], [0, 4.5]]))
    assert (result["mae"], result["loss"], "accuracy" in result) == (1, 2.375, False)


def test_rows_with_no_label_count_in_multi_label_scores(tmp_path):
    model = linear_model(tmp_path / "model.tflite", np.eye(3), ending="LOGISTIC")
    x = np.array([[1, 1, -1], [1, -1, -1], [-1, -1, -1], [1, -1, -1]])
    result = onert_cli.evaluate(model, x, np.array([[1, 1, 0], [0, 0, 0], [0, 0, 0], [1, 1, 0]]))
    rows = [(row["samples"], row["recall"], row["precision"]) for row in result["per_label"]]
    assert rows == [(2, 1, 2 / 3), (2, 0.5, 1), (0, None, None)]
    assert result["accuracy"] == pytest.approx(10 / 12)


@pytest.mark.parametrize(("given", "weights"), [("1,3,0", [1, 3, 0]), ("balanced", [4 / 3, 2 / 3, 4 / 3])])
def test_class_weights_scale_each_samples_gradient_and_changes_are_measured(given, weights, classifier, output):
    result = onert_cli.fit(classifier, X, Y, output, optimizer="sgd", lr=0.1, epochs=1, class_weights=given)
    errors = (litert_outputs(classifier, X) - np.eye(3)[Y]) * np.array(weights)[Y, None]
    step = 0.1 * errors.T @ np.c_[X, np.ones(4)] / 4
    odds = np.exp(np.c_[X, np.ones(4)] @ (np.eye(3, 7) - step).T)
    assert litert_outputs(output, X) == pytest.approx(odds / odds.sum(1, keepdims=True), abs=1e-5)
    assert result["changes"][0]["relative_change"] == pytest.approx(np.linalg.norm(step) / np.sqrt(3), 1e-4)


@pytest.mark.parametrize(
    ("gate", "value", "passed"),
    [
        ("accuracy>=0.75", 0.75, True),
        ("Accuracy > 75%", 0.75, False),
        ("recall>=0.6", 0.5, False),
        ("recall[2]>=1", 1, True),
        ("precision[2]<0.6", 0.5, True),
    ],
)
def test_gates(gate, value, passed, classifier):
    try:
        result = onert_cli.evaluate(classifier, X, Y, require=gate)
        assert passed
    except RejectedError as error:
        result = error.result
        assert not passed
    assert result["gates"] == [{"require": gate, "value": value, "passed": passed}]


@pytest.mark.parametrize("gate", ["accuracy", "accuracy>=90", "f2>0.5", "mae<1", "recall[cat]>0"])
def test_a_gate_that_means_nothing_is_wrong_usage(gate, classifier):
    with pytest.raises(UsageError, match="--require"):
        onert_cli.evaluate(classifier, X, Y, require=gate)


def test_a_failed_gate_exits_with_3_and_leaves_the_output_alone(classifier, output, tmp_path, command_line):
    np.savez(data := tmp_path / "data.npz", x=X, y=Y)
    output.write_bytes(b"shipped")
    flags = ["--data", data, "--labels", data, "-o", output, "--lr", "1e-4", "--require", "accuracy>0.8", "--json"]
    run = command_line("fit", classifier, *flags, "--epochs=5")
    result = json.loads(run.out)
    assert (run.code, result["output"], output.read_bytes()) == (3, None, b"shipped")
    assert result["gates"] == [{"require": "accuracy>0.8", "value": 0.75, "passed": False}]
