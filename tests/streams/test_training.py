"""Training over streams, as LiteRT then sees it."""

from pathlib import Path

import numpy as np
import pytest

import onert_cli
from onert_cli.data.streams.dataset import Streams
from onert_cli.formats import read_model
from tests.long_runs.support import STOPPING, call
from tests.streams.support import KINDS, WIDTH, delay_line, fed_back, recurrence, streams_for, weights
from tests.support.runtimes import run_streams


def echo(x):
    """Only a model that recalls the step before can give this."""
    flat = x.reshape(*x.shape[:2], -1)[:, :, :2]
    return np.pad(flat, [(0, 0), (1, 0), (0, 0)])[:, :-1] / 2


@pytest.mark.parametrize("kind", ["delay line", "LSTM sequence", "SVDF", "recurrence", "fed back"])
def test_it_learns_from_the_past_and_litert_confirms_the_score(kind, tmp_path):
    stateful = KINDS[kind]()
    path, x = stateful.model.save(tmp_path / "m.tflite"), streams_for(stateful, 2, 400)
    result = onert_cli.fit(path, x, echo(x), state=stateful.feedback, lr=0.05, epochs=60)
    errors = np.reshape(run_streams(result["output"], x, stateful.feedback), (2, 400, 2)) - echo(x)
    assert result["after"]["loss"] == pytest.approx(np.square(errors).mean(), rel=1e-3, abs=1e-8)
    assert result["after"]["loss"] < echo(x).var() / 10
    old, new = (read_model(each) for each in (path, result["output"]))
    assert (len(new.content), new.model.main.operations) == (len(old.content), old.model.main.operations)


def test_a_step_of_sgd_follows_the_mean_over_all_real_steps(tmp_path):
    """The last bias has a gradient that no truncation touches."""
    path, x = recurrence().model.save(tmp_path / "m.tflite"), [weights(n, WIDTH).astype("f4") for n in (5, 150, 33)]
    labels = [np.ones((len(each), 2)) for each in x]
    result = onert_cli.fit(path, x, labels, optimizer="sgd", lr=0.1, epochs=1, batch_size=100)
    errors = np.concatenate(run_streams(path, x))[:, 0] - 1
    old, new = (read_model(each).model.main for each in (path, result["output"]))
    bias = old.operations[-1].inputs[2]
    np.testing.assert_allclose(old.operands[bias].data - new.operands[bias].data, 0.1 * errors.mean(0), rtol=1e-4)
    assert result["history"][0]["loss"] == pytest.approx(np.square(errors).mean(), 1e-5)


def test_a_label_for_each_stream_trains_back_to_its_start(tmp_path):
    path, x = fed_back("SOFTMAX").model.save(tmp_path / "m.tflite"), streams_for(fed_back(), 200, 4)
    labels = (x[:, 0, 0, 0] > 0).astype(int)
    result = onert_cli.fit(path, x, labels, state="1=1", lr=0.05, epochs=40, val_split=0.2)
    said = np.array(run_streams(result["output"], x, {1: 1}))[:, -1, 0].argmax(1)
    assert np.mean(said == labels) > 0.9
    assert (result["samples"], result["scored_samples"]) == (160, 40)


def test_the_held_out_end_of_one_stream_is_scored_with_the_state_before_it(tmp_path):
    path, x = delay_line(40).model.save(tmp_path / "m.tflite"), streams_for(delay_line(), 1, 640)
    result = onert_cli.fit(path, x, echo(x), val_split=0.25, epochs=0)
    errors = np.reshape(run_streams(path, x), (1, 640, 2)) - echo(x)
    assert result["before"]["loss"] == pytest.approx(np.square(errors[:, 480:]).mean(), 1e-5)


def test_no_run_is_longer_for_a_longer_stream(tmp_path, monkeypatch):
    path, lengths, batch = delay_line().model.save(tmp_path / "m.tflite"), set(), Streams._batch
    monkeypatch.setattr(Streams, "_batch", lambda self, *given: lengths.add(self.cut.length) or batch(self, *given))
    for steps in (12_800, 128_000):
        onert_cli.evaluate(path, np.zeros((steps, WIDTH)), np.zeros((steps, 2)))
    assert lengths == {128}


def test_it_resumes_within_an_epoch_to_the_same_bytes(tmp_path):
    path, x = recurrence().model.save(tmp_path / "m.tflite"), streams_for(recurrence(), 1, 1300)
    np.savez(data := tmp_path / "data.npz", x=x, y=echo(x))
    options, saved = {"lr": 0.05, "epochs": 3}, tmp_path / "ckpt"
    alone = Path(onert_cli.fit(path, data, output=tmp_path / "alone", **options)["output"])
    call(
        *STOPPING,
        "SIGTERM",
        "step",
        8,
        "fit",
        path,
        "--data",
        data,
        "--lr=.05",
        "--epochs=3",
        "--checkpoint",
        saved,
        code=143,
    )
    assert b"epoch.f32" in saved.read_bytes()
    resumed = onert_cli.fit(path, data, checkpoint=saved, resume=True, **options)
    assert Path(resumed["output"]).read_bytes() == alone.read_bytes()


def test_new_classes_and_retained_answers(tmp_path):
    path, x = fed_back("SOFTMAX").model.save(tmp_path / "m.tflite"), streams_for(fed_back(), 12, 30)
    labels, options = x[:, :, 0].argmax(2), {"state": "1=1", "lr": 0.05, "epochs": 40}
    result = onert_cli.fit(path, x, labels, classes=3, report=tmp_path / "report.html", **options)
    said = np.array(run_streams(result["output"], x, {1: 1}))[:, :, 0].argmax(2)
    assert result["after"]["accuracy"] == pytest.approx(np.mean(said == labels))
    assert result["after"]["accuracy"] > 0.9
    assert onert_cli.fit(path, x + 5, np.zeros((12, 30), int), retain=x, **options)["answers_kept"] > 0.9
