"""`fit` against the onert runtime: its recorded runs, its settings, its packages and its interpreter."""

import json
import shutil
import zipfile

import numpy as np
import pytest

import onert_cli
from onert_cli.errors import UsageError
from onert_cli.formats import read_model
from onert_cli.onert.circle_plus import CirclePlus, read_circle_plus
from tests.interop.support import Recorded, assert_same_constants, onert_trains
from tests.support.model_files import run_litert, run_onert
from tests.support.samples import SAMPLES
from tests.workflow import test_embedders

X, Y = (np.load(SAMPLES / f"digits_train_{name}.npy")[:32] for name in "xy")
FIRST = X[:1].astype(np.float32)
QUICK = {"optimizer": "adam", "lr": 0.01, "epochs": 1, "batch_size": 4}


def fit_as_recorded(recorded, output, **more):
    run = recorded.run
    return onert_cli.fit(
        recorded.model, recorded.data, recorded.labels, output, epochs=2, batch_size=4, shuffle=False,
        lr=run["learning_rate"],
        optimizer={1: "sgd", 2: "adam"}[run["optimizer"]],
        loss={1: "mse", 2: "categorical-crossentropy"}[run["loss"]],
        reduction={1: "mean", 2: "sum"}[run["loss_reduction_type"]],
        # The last two operators are one layer and its softmax.
        train_last={-1: None, 2: 1}[run["num_of_trainable_ops"]],
        **more,
    )  # fmt: skip


def per_sample(recorded, step_losses):
    return np.reshape(step_losses, (-1, 4)).mean(1) / (4 if recorded.run["loss_reduction_type"] == 2 else 1)


def test_recorded_losses_and_weights(recorded, tmp_path):
    history = fit_as_recorded(recorded, tmp_path / "m.circle")["history"]
    expected = per_sample(recorded, recorded.run["step_losses"])
    np.testing.assert_allclose([epoch["loss"] for epoch in history], expected, rtol=0, atol=1e-5)
    assert_same_constants(tmp_path / "m.circle", recorded.trained)


def test_onert_trains_on_from_our_circle_plus_as_from_its_own(recorded, tmp_path):
    fit_as_recorded(recorded, tmp_path / "m.circle", circle_plus=True)
    ours, theirs = (onert_trains(path, [recorded.x], recorded.y) for path in (tmp_path / "m.circle", recorded.trained))
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def test_circle_plus_settings_are_the_defaults(recorded, tmp_path):
    result = onert_cli.fit(recorded.trained, recorded.data, recorded.y, tmp_path / "m.circle", epochs=1, shuffle=False)
    expected = per_sample(recorded, onert_trains(recorded.trained, [recorded.x], recorded.y))
    assert [result["history"][0]["loss"]] == pytest.approx(expected, abs=1e-5)


def test_flags_override_circle_plus(onert_fixtures, tmp_path):
    recorded = Recorded(onert_fixtures, "mlp.adam_last2")
    result = onert_cli.fit(recorded.trained, recorded.x, recorded.y, tmp_path / "m.circle", optimizer="sgd", train="*")
    assert [result["settings"][name] for name in ("optimizer", "lr", "batch_size")] == ["sgd", 0.01, 4]
    assert result["trainable_parameters"] == 6 * 6 + 4 * 7 + 3 * 5


def test_circle_plus_round_trip(tmp_path):
    first, second = tmp_path / "first.circle", tmp_path / "second.circle"
    options = {"optimizer": "sgd", "lr": 0.05, "batch_size": 8, "epochs": 2, "reduction": "sum", "train_last": 1}
    before = onert_cli.fit(SAMPLES / "digits.circle", X, Y, first, circle_plus=True, keep="last", **options)
    opcodes = [operation.opcode for operation in read_model(first).model.main.operations]
    operators = tuple(range(len(opcodes) - 1 - opcodes[::-1].index("FULLY_CONNECTED"), len(opcodes)))
    assert read_circle_plus(read_model(first)) == CirclePlus(
        "sgd", 0.05, "categorical-crossentropy", "sum", 8, operators, 2
    )
    after = onert_cli.fit(first, X, Y, second, keep="last")
    assert (after["settings"], after["trainable_parameters"]) == (before["settings"], before["trainable_parameters"])


def test_a_new_head_trains_although_circle_plus_does_not_list_it(tmp_path):
    model, x = test_embedders.embedder().save(tmp_path / "m.tflite"), test_embedders.X[:8]
    onert_cli.fit(model, x, onert_cli.predict(model, x) + 0.1, tmp_path / "m.circle", circle_plus=True, **QUICK)
    result = onert_cli.fit(tmp_path / "m.circle", x, np.arange(8) % 2, classes=2, keep="last")
    assert [change["opcode"] for change in result["changes"]] == ["CONV_2D", "FULLY_CONNECTED"]
    again = onert_cli.fit(result["output"], x, np.arange(8) % 2, keep="last")
    assert [change["opcode"] for change in again["changes"]] == ["CONV_2D", "FULLY_CONNECTED"]


def test_circle_plus_says_what_it_cannot_store(tmp_path):
    model, output = SAMPLES / "digits.circle", tmp_path / "m.circle"
    with pytest.raises(UsageError, match="cannot store the loss huber"):
        onert_cli.fit(model, X, Y, output, circle_plus=True, loss="huber")
    with pytest.raises(UsageError, match="needs a circle file"):
        onert_cli.fit(model, X, Y, tmp_path / "m.tflite", circle_plus=True)
    assert not list(tmp_path.iterdir())
    warnings = onert_cli.fit(model, X, Y, output, circle_plus=True, epochs=1, lr=0.01)["warnings"]
    assert any("no relative-adam" in warning for warning in warnings)
    assert read_circle_plus(read_model(output)).optimizer == "adam"


@pytest.mark.parametrize("source", ["circle", "tflite"])
def test_both_runtimes_run_what_we_train_from_either_format(source, tmp_path):
    model = SAMPLES / f"digits.{source}"
    for name in ("m.circle", "m.tflite"):
        onert_cli.fit(model, X, Y, tmp_path / name, **QUICK)
    assert [(tmp_path / name).read_bytes()[4:8] for name in ("m.circle", "m.tflite")] == [b"CIR0", b"TFL3"]
    expected = onert_cli.predict(tmp_path / "m.circle", FIRST)
    assert np.abs(np.log(expected / onert_cli.predict(model, FIRST))).max() > 0.1
    for output in (run_litert((tmp_path / "m.tflite").read_bytes(), FIRST), run_onert(tmp_path / "m.circle", FIRST)):
        np.testing.assert_allclose(output, expected, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("zipped", [False, True])
def test_a_package_is_written_back_as_a_package(zipped, tmp_path):
    package, written = tmp_path / "net", tmp_path / "net.trained"
    (package / "metadata").mkdir(parents=True)
    manifest = json.dumps({"major-version": "1", "models": ["digits.circle"], "model-types": ["circle"]})
    (package / "metadata" / "MANIFEST").write_text(manifest)
    shutil.copy(SAMPLES / "digits.circle", package)
    onert_cli.fit(shutil.make_archive(package, "zip", package) if zipped else package, X, Y, circle_plus=True, **QUICK)
    if zipped:
        with zipfile.ZipFile(tmp_path / "net.trained.zip") as archive:
            archive.extractall(written)
    onert_cli.fit(SAMPLES / "digits.circle", X, Y, tmp_path / "bare.circle", circle_plus=True, **QUICK)
    assert (written / "metadata" / "MANIFEST").read_text() == manifest
    assert (written / "digits.circle").read_bytes() == (tmp_path / "bare.circle").read_bytes()
    assert (package / "digits.circle").read_bytes() == (SAMPLES / "digits.circle").read_bytes()
    losses = onert_trains(written, [X[:4].astype(np.float32)], np.eye(10, dtype=np.float32)[Y[:4]])
    assert losses == pytest.approx([onert_cli.evaluate(written, X[:4], Y[:4])["loss"]], abs=1e-4)
