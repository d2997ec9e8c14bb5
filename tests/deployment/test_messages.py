"""No run dies without a message, and no message gives advice that cannot be followed."""

import os
import re
import sys

import numpy as np
import pytest

import onert_cli
from onert_cli.cli.main import cli
from onert_cli.errors import DataError, DivergedError, ModelError, OnertTrainError
from onert_cli.events import Events
from tests.deployment.support import PICTURES, pattern_model
from tests.support.builder import ModelBuilder
from tests.support.samples import SAMPLES, dense, digits, mlp
from tests.workflow.support import blobs, labelled_model, linear_model, save_pictures

Y = np.arange(30) % 3
X = blobs(Y)


def test_labels_on_a_constant_output_are_refused(tmp_path, output):
    model = ModelBuilder()
    outputs = dense(model, model.input([1, 6]), np.eye(2, 6), name="y"), model.constant([[1.0, 2]], name="anchors")
    path = model.outputs(*outputs).save(tmp_path / "m.tflite")
    for labels in ({"anchors": X[:, :2]}, {"y": X[:, :2], "anchors": X[:, :2]}):
        with pytest.raises(ModelError, match="anchors"):
            onert_cli.fit(path, X, labels, output)


@pytest.mark.parametrize("copies", [1, 30], ids=["small", "large"])
@pytest.mark.parametrize("kept", [10, None], ids=["shorter", "as long"])
@pytest.mark.parametrize("is_mapped", [False, True])
def test_a_file_that_is_saved_again_during_a_run_stops_it(copies, kept, is_mapped, tmp_path, output, monkeypatch):
    x, y = (np.concatenate([each] * copies) for each in digits())
    np.save(path := tmp_path / "x.npy", x)
    os.utime(path, (0, 0))
    monkeypatch.setattr(Events, "settled", lambda *_: np.save(path, 255 - x[:kept]))
    with pytest.raises(DataError, match=r"x\.npy changed while"):
        onert_cli.fit(
            SAMPLES / "digits.tflite", np.load(path, "r") if is_mapped else path, y, output, lr=1e-3, epochs=1
        )
    assert not output.exists()


def test_a_large_file_gives_the_samples_that_are_asked_for(tmp_path):
    x, model = np.random.default_rng(0).random((1100, 1024), "f4"), mlp((1024, 2)).save(tmp_path / "m.tflite")
    np.save(tmp_path / "x.npy", x.astype(">f4"))
    options = {"optimizer": "sgd", "lr": 1e-4, "epochs": 1}
    by_file, by_array = (onert_cli.fit(model, data, x[:, :2], **options) for data in (tmp_path / "x.npy", x))
    assert by_file["after"] == by_array["after"]


def test_the_threads_that_are_reported_are_those_that_worked(classifier, output, monkeypatch):
    def threads():
        runs = (
            onert_cli.fit(classifier, X, Y, output, threads=2, epochs=1),
            onert_cli.evaluate(classifier, X, Y, threads=2),
        )
        return [run["settings"]["threads"] for run in runs]

    assert threads() == [1, 1]
    monkeypatch.setattr("onert_cli.compiler.sizing._WORK_PER_THREAD", 1)
    assert threads() == [2, 2]


@pytest.fixture
def mostly_frozen(tmp_path):
    """A mebibyte of int8 weights, and a small last layer."""
    model = ModelBuilder()
    inputs = [model.input([1, 1024]), model.constant(np.ones((1024, 1024)), "int8", scale=0.01), None]
    hidden = model.add("FULLY_CONNECTED", inputs, [1, 1024], "FullyConnectedOptions")
    return model.outputs(dense(model, hidden, np.ones((1, 1024)))).save(tmp_path / "m.tflite")


def test_the_memory_figure_counts_frozen_weights_as_the_floats_that_they_become(mostly_frozen):
    assert onert_cli.inspect(mostly_frozen, train_last=1)["memory_bytes"] > 5 << 20


def test_a_write_that_would_not_fit_in_memory_is_refused_before_training(mostly_frozen, output, monkeypatch):
    needed = onert_cli.inspect(mostly_frozen, train_last=1)["memory_bytes"]
    monkeypatch.setattr("onert_cli.compiler.capacity._caps", lambda: [(needed - 1, "the cgroup allows")])
    with pytest.raises(ModelError, match="Writing and scoring the trained model needs"):
        onert_cli.fit(mostly_frozen, np.ones((2, 1024)), np.full(2, 3.0), output, train_last=1)


def said_by(function, *arguments, **options):
    try:
        result = function(*arguments, **options)
    except OnertTrainError as error:
        return str(error)
    return " ".join(result["warnings"])


def test_evaluate_and_predict_name_only_their_own_flags(classifier, tmp_path):
    named, blocked = labelled_model(tmp_path / "named.tflite", b"a\nb\nc\n"), mlp((6, 3))
    blocked = blocked.outputs(blocked.add("Unknown", blocked.graph.outputs, [1, 3])).save(tmp_path / "blocked.tflite")
    overflowing = linear_model(tmp_path / "huge.tflite", np.full((1, 6), 1e38))
    said = {
        "evaluate": [
            said_by(onert_cli.evaluate, named, X[:2, :4], np.array(["a", "z"])),
            said_by(onert_cli.evaluate, classifier, X[:2], np.array(["a", "z"])),
            said_by(onert_cli.evaluate, overflowing, X, X[:, 0]),
            said_by(onert_cli.evaluate, blocked, X, Y),
        ],
        "predict": [said_by(onert_cli.predict, blocked, X)],
    }
    for command, texts in said.items():
        flags = {flag for option in cli.commands[command].params for flag in option.opts}
        assert all(texts)
        assert set(re.findall(r"--[a-z-]+", " ".join(texts))) <= flags


def test_a_flag_that_was_given_is_not_advised(tmp_path, output):
    path, options = mlp((6, 3)).save(tmp_path / "m.tflite"), {"optimizer": "sgd", "lr": 1e29, "clip_norm": 100}
    with pytest.raises(DivergedError) as caught:
        onert_cli.fit(path, X, X[:, :3], output, **options)
    assert "--clip-norm" not in str(caught.value)


def test_the_rate_is_not_blamed_when_the_training_loss_fell(classifier, output):
    options = {"val_data": X, "val_labels": Y, "keep": "last", "optimizer": "adam", "lr": 0.05, "epochs": 20}
    warning = onert_cli.fit(classifier, X, (Y + 1) % 3, output, **options)["warnings"][-1]
    assert "does not carry over to the validation data" in warning
    assert not re.search("--lr|--val-split", warning)


def test_input_scaling_is_not_blamed_without_evidence_and_an_untrained_model_is_not_blamed_at_all(tmp_path, output):
    y, weights = np.arange(60) % 3, np.eye(3, 6, 3)
    trained = linear_model(tmp_path / "m.tflite", weights, np.full(3, 0.1), "SOFTMAX")
    (warning,) = onert_cli.fit(trained, blobs(y), y, output, epochs=0)["warnings"]
    assert ("about chance" in warning, "--input" in warning) == (True, False)
    untrained = linear_model(tmp_path / "m.tflite", weights, np.zeros(3), "SOFTMAX")
    assert onert_cli.fit(untrained, blobs(y), y, output, epochs=0)["warnings"] == []


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such a name.")
def test_a_report_shows_a_picture_whose_name_is_not_utf_8(tmp_path):
    folder = save_pictures(tmp_path / "pictures", PICTURES[:2], ["1", "0"])
    (folder / "1/0.png").rename(folder / os.fsdecode(b"1/caf\xe9.png"))
    onert_cli.evaluate(pattern_model().save(tmp_path / "m.tflite"), folder, report=tmp_path / "r.html")
    assert re.search(r'alt="[^"]*caf\\udce9\.png"', (tmp_path / "r.html").read_text("utf-8"))
