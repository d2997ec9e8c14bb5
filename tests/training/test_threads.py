"""Training on two threads, which small models get only when the thresholds are lowered."""

import threading
import time
from collections import defaultdict

import numpy as np
import pytest

import onert_cli
from onert_cli.api.watching import Watcher
from onert_cli.backends.train.native import available, load_kernels
from onert_cli.compiler import sizing
from onert_cli.events import Events
from onert_cli.executor import updater
from onert_cli.executor.threads import Team
from tests.support.builder import ModelBuilder
from tests.support.runtimes import litert_accuracy
from tests.support.samples import SAMPLES, digits, stored

FLOAT, INT8 = SAMPLES / "digits.tflite", SAMPLES / "digits_int8.tflite"


@pytest.fixture
def fit_on(monkeypatch):
    """`fit` on a number of threads, checking that so many computed each step's gradient and applied it."""
    monkeypatch.setattr(sizing, "_WORK_PER_THREAD", 1)
    monkeypatch.setattr(updater, "_WEIGHTS_PER_THREAD", 1)
    step, share = updater.Updater.step, Team.share
    shares, updating = [], []

    def watched_step(self, rate, number):
        def watched_share(team, steps, members):
            share(team, steps, members)
            updating.append(members)

        shares.append(sum(bool(gradient.any()) for gradient in self.executor.gradients))
        with monkeypatch.context() as patch:
            patch.setattr(Team, "share", watched_share)
            step(self, rate, number)

    def fit(threads, model, output, samples, **options):
        shares.clear()
        updating.clear()
        try:
            return onert_cli.fit(model, *digits(count=samples), output, threads=threads, batch_size=32, **options)
        finally:
            assert set(shares) == set(updating) == {threads}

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


def wide_network(path):
    """Its weights outweigh its tensors."""
    rng, model = np.random.default_rng(0), ModelBuilder()
    x = model.input([1, 300])
    for depth, units, activation in [(300, 500, "RELU"), (500, 260, "RELU"), (260, 300, "NONE")]:
        weights = [model.constant(rng.normal(0, 0.05, shape)) for shape in ([units, depth], [units])]
        options = {"fused_activation_function": activation}
        x = model.add("FULLY_CONNECTED", [x, *weights], [1, units], "FullyConnectedOptions", **options)
    model.outputs(x).save(path)
    return path


@pytest.mark.parametrize("optimizer", ["adam", "relative-adam"])
def test_threads_that_share_each_product_write_the_bytes_that_one_does(tmp_path, optimizer):
    model, x = wide_network(tmp_path / "wide.tflite"), np.random.default_rng(1).normal(size=(80, 300))
    for threads in (1, 2, 5):
        plan = onert_cli.inspect(model, plan=True, threads=threads)["plan"]
        assert (plan["threads"], plan["shared"]) == (threads, threads > 1)
        onert_cli.fit(model, x, x, tmp_path / f"{threads}", optimizer=optimizer, lr=1e-3, epochs=2, threads=threads)
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 2


def test_a_batch_of_one_uses_every_thread(tmp_path):
    model = ModelBuilder()
    x, weights = model.input([1, 40, 40, 32]), model.constant(np.random.default_rng(0).normal(size=(32, 3, 3, 32)))
    options = {"padding": "SAME", "stride_h": 1, "stride_w": 1}
    model.outputs(model.add("CONV_2D", [x, weights], [1, 40, 40, 32], "Conv2DOptions", **options)).save(tmp_path / "m")
    x = np.ones((2, 40, 40, 32), np.float32)
    result = onert_cli.fit(tmp_path / "m", x, x, tmp_path / "out", lr=0.01, epochs=1, batch_size=1, threads=3)
    assert result["settings"]["threads"] == 3


@pytest.mark.parametrize("kernels", available())
def test_a_team_gives_each_member_its_thread_and_outlives_an_error(kernels):
    def fail_on_the_last(member):
        if member == 2:
            raise KeyError(member)

    threads, before = defaultdict(set), threading.active_count()
    with Team(4, load_kernels(kernels)) as team:
        for number in range(300):
            team.run(lambda member: threads[member].add(threading.get_ident()), 1 + number % 3)
        with pytest.raises(KeyError):
            team.run(fail_on_the_last, 3)
        # Long enough for the others to fall asleep.
        time.sleep(0.05)
        team.run(lambda member: threads[member].add(threading.get_ident()))
    assert [len(threads[member]) for member in range(4)] == [1] * 4
    assert (len(set().union(*threads.values())), threading.active_count()) == (4, before)


def test_no_piece_of_a_shared_step_is_lost_or_done_twice():
    kernels, total = load_kernels(), np.zeros(200_003, np.float32)
    steps = kernels.join([kernels.add(total, np.ones_like(total))] * 50)
    with Team(6, kernels) as team:
        for number in range(60):
            team.share(steps, 2 + number % 5)
    assert (total == 3000).all()


def test_a_signal_while_a_thread_starts_still_ends_the_team(monkeypatch):
    def interrupted(thread):
        start(thread)
        raise KeyboardInterrupt

    start, before = threading.Thread.start, threading.active_count()
    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt), Team(2, load_kernels()) as team:
        team.run(print)
    assert threading.active_count() == before
