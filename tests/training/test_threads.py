"""Training on two threads, which small models get only when the thresholds are lowered."""

import threading
from collections import defaultdict

import numpy as np
import pytest

import onert_cli
from onert_cli.api.watching import Watcher
from onert_cli.compiler import sizing
from onert_cli.events import Events
from onert_cli.executor import updater
from onert_cli.executor.threads import Team
from tests.support.runtimes import litert_accuracy
from tests.support.samples import SAMPLES, digits, stored

FLOAT, INT8 = SAMPLES / "digits.tflite", SAMPLES / "digits_int8.tflite"


@pytest.fixture
def fit_on(monkeypatch):
    """`fit` on a number of threads, checking that so many computed each step's gradient and applied it."""
    monkeypatch.setattr(sizing, "_WORK_PER_THREAD", 1)
    monkeypatch.setattr(updater, "_WEIGHTS_PER_THREAD", 1)
    step, run = updater.Updater.step, Team.run
    shares, updating = [], defaultdict(set)

    def watched_step(self, rate, number):
        def watched_run(team, task, members=None):
            run(team, lambda member: (task(member), updating[len(shares)].add(threading.get_ident())), members)

        shares.append(sum(bool(gradient.any()) for gradient in self.executor.gradients))
        with monkeypatch.context() as patch:
            patch.setattr(Team, "run", watched_run)
            step(self, rate, number)

    def fit(threads, model, output, samples, **options):
        shares.clear()
        updating.clear()
        try:
            return onert_cli.fit(model, *digits(count=samples), output, threads=threads, batch_size=32, **options)
        finally:
            assert set(shares) == {len(each) for each in updating.values()} == {threads}

    monkeypatch.setattr(updater.Updater, "step", watched_step)
    return fit


def weights(path):
    return np.concatenate([values.astype(np.float64) for values in stored(path).values() if values.size > 4])


def test_int8_trains_on_two_threads_as_on_one_and_repeats_exactly(fit_on, tmp_path):
    one, two, again = (tmp_path / name for name in ("one", "two", "again"))
    for threads, output in [(1, one), (2, two), (2, again)]:
        fit_on(threads, INT8, output, 640, optimizer="adam", lr=0.003, epochs=2)
    assert two.read_bytes() == again.read_bytes()
    x, y = digits("test")
    start, alone, together = (litert_accuracy(path, x.astype(np.float32), y) for path in (INT8, one, two))
    assert together == pytest.approx(alone, abs=0.02)
    assert together > start + 0.05


def test_clipping_takes_the_norm_of_both_threads_gradients(fit_on, tmp_path):
    moves = []
    for threads in (1, 2):
        fit_on(threads, FLOAT, tmp_path / f"{threads}", 32, optimizer="sgd", lr=0.5, clip_norm=0.02, epochs=1)
        moves.append(weights(tmp_path / f"{threads}") - weights(FLOAT))
    assert np.linalg.norm(moves[1]) == pytest.approx(0.5 * 0.02, rel=1e-3)
    np.testing.assert_allclose(moves[1], moves[0], atol=1e-6)


class Stopped(Exception):
    pass


@pytest.mark.parametrize("model", [FLOAT, INT8])
def test_a_run_on_two_threads_resumes_to_the_same_bytes(fit_on, tmp_path, monkeypatch, model):
    def stop_in_the_third_epoch(self, activity, *_, **__):
        if activity.startswith("Epoch 3"):
            raise Stopped

    options = {"optimizer": "adam", "lr": 0.003, "epochs": 4, "clip_norm": 1.0}
    fit_on(2, model, tmp_path / "whole", 128, **options)
    options |= {"checkpoint": tmp_path / "run.ckpt", "resume": True}
    with monkeypatch.context() as patch:
        patch.setattr(Watcher, "progress", stop_in_the_third_epoch)
        with pytest.raises(Stopped):
            fit_on(2, model, tmp_path / "resumed", 128, **options)
    notes = []
    monkeypatch.setattr(Events, "note", lambda self, text: notes.append(text))
    fit_on(2, model, tmp_path / "resumed", 128, **options)
    assert any("after step 8." in note for note in notes)
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes() != model.read_bytes()
