"""What a checkpoint restores, and what it refuses."""

import io
import json
import signal
import zipfile
from dataclasses import dataclass, replace

import numpy as np
import pytest

import onert_cli
from onert_cli.api import fit_setup
from onert_cli.api.watching import Watcher
from onert_cli.errors import CheckpointError
from onert_cli.training import fingerprint
from onert_cli.training.settings import Settings
from tests.long_runs.version_1 import CHECKPOINT, MODEL, OPTIONS, X, Y


@pytest.fixture
def run(tmp_path):
    """Resumes from a checkpoint with this content, if any."""

    def fit(content=None, model=MODEL, x=X, y=Y, **changes):
        if content is not None:
            (tmp_path / "run.ckpt").write_bytes(content)
        options = {**OPTIONS, "checkpoint": tmp_path / "run.ckpt", "resume": True, **changes}
        result = onert_cli.fit(model, x, y, tmp_path / "out.tflite", **options)
        return result, (tmp_path / "out.tflite").read_bytes()

    return fit


@pytest.fixture
def refusal(run, tmp_path):
    def message(content=None, **changes):
        content = CHECKPOINT.read_bytes() if content is None else content
        with pytest.raises(CheckpointError, match=r"run\.ckpt") as error:
            run(content, **changes)
        assert {path.name: path.read_bytes() for path in tmp_path.glob("[or]*")} == {"run.ckpt": content}
        return str(error.value)

    return message


def with_state(change):
    """The checkpoint with its state changed, and its checksums right."""
    packed = io.BytesIO()
    with zipfile.ZipFile(CHECKPOINT) as old, zipfile.ZipFile(packed, "w") as new:
        state = json.loads(old.read("state.json"))
        change(state)
        for name in old.namelist():
            new.writestr(name, json.dumps(state) if name == "state.json" else old.read(name))
    return packed.getvalue()


@pytest.mark.parametrize(
    "changes",
    [
        {"optimizer": "sgd", "momentum": 0.9, "lr": 0.1},
        {"optimizer": "relative-adam", "lr": None, "train_last": 1, "class_weights": "balanced"},
        {"add_classes": 1, "retain": X, "seed": np.int64(3), "clip_norm": 0.1},
        {"patience": 1, "epochs": 50, "lr": 0.5},
    ],
)
def test_an_interrupted_call_resumes_to_the_same_bytes(changes, run, monkeypatch):
    _, alone = run(checkpoint=None, resume=False, **changes)

    def interrupt(self, activity, done, total, loss=None):
        if activity.startswith("Epoch 2") and done < total:
            signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch:
        patch.setattr(Watcher, "progress", interrupt)
        with pytest.raises(KeyboardInterrupt):
            run(**changes)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler
    assert run(**changes)[1] == alone


def test_more_epochs_continue_a_run_at_a_constant_rate(run):
    _, longer = run(checkpoint=None, resume=False, epochs=6)
    first, _ = run()
    second, continued = run(epochs=6)
    assert (second["history"][:4], continued) == (first["history"], longer)


def test_replacing_a_checkpoint_is_announced(run):
    result, _ = run(CHECKPOINT.read_bytes(), resume=False)
    assert any("pass --resume" in warning for warning in result["warnings"])


def test_a_setting_from_a_later_release_counts_as_its_default(run, refusal, monkeypatch):
    @dataclass(frozen=True)
    class Later(Settings):
        smoothing: float = 0.0

    resolve, given = fit_setup.resolve_settings, {"smoothing": 0.1}
    monkeypatch.setattr(fingerprint, "Settings", Later)
    monkeypatch.setattr(fit_setup, "resolve_settings", lambda *both: replace(Later(**vars(resolve(*both))), **given))
    assert "--smoothing was 0.0 and is now 0.1" in refusal()
    given.clear()
    assert len(run(CHECKPOINT.read_bytes())[0]["history"]) == OPTIONS["epochs"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"lr": 0.5, "batch_size": 4}, "--lr was 0.05 and is now 0.5; --batch-size was 8 and is now 4"),
        ({"optimizer": "sgd"}, "--optimizer was adam and is now sgd"),
        ({"loss": "mse"}, "--loss was categorical-crossentropy and is now mse"),
        ({"input_std": 2}, "--input-std was not given and is now [2.0]"),
        ({"train_last": 1}, "other layers"),
        ({"epochs": 2}, "already past --epochs 2"),
        ({"val_split": 0.5}, "the training data was 30 samples"),
        ({"x": np.load(X)[:, ::-1]}, "the validation data was"),
        ({"y": np.roll(np.load(Y), 1)}, "the training data was"),
    ],
)
def test_another_run_is_named(changes, words, refusal):
    assert words in refusal(**changes)


def test_one_changed_sample_among_many_is_noticed(run):
    x, y = np.tile(np.load(X), (10, 1)), np.tile(np.load(Y), 10)
    run(x=x, y=y, epochs=1)
    x[1, 0] += 1
    with pytest.raises(CheckpointError, match="data was"):
        run(x=x, y=y)


def test_another_model_is_named(refusal, tmp_path):
    onert_cli.fit(MODEL, X, Y, tmp_path / "m.tflite", **OPTIONS)
    assert "the model's SHA-256 was" in refusal(model=tmp_path / "m.tflite")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "damaged"),
        (CHECKPOINT.read_bytes()[:-30], "damaged"),
        (MODEL.read_bytes(), "not an onert-train checkpoint"),
        (b"\xad\x01\x01\x00" + bytes(24), "onert_train --checkpoint"),
        (with_state(lambda state: state.update(version=99)), "format version 99"),
        (with_state(lambda state: state.update(step=1)), "its step and its history disagree"),
    ],
    ids=["empty", "cut", "model", "onert", "newer", "inconsistent"],
)
def test_damaged_and_foreign_files(content, words, refusal):
    assert words in refusal(content)
