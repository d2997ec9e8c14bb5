"""Runs that are stopped and resumed, through the command line."""

import json
import signal

import pytest

from onert_cli.training.signals import HeldSignals
from tests.long_runs.support import SAMPLES, STOPPING, call, save_digits, without_times

# An epoch has 5 steps. Each run starts from what the one before left: (signal, moment, count, resumed after step).
STOPS = [
    ("SIGKILL", "step", 7, None),
    ("SIGTERM", "step", 2, 5),
    # Before the checkpoint of epoch 2 takes its name, and just after.
    ("SIGKILL", "fsync", 1, 7),
    ("SIGKILL", "fsync", 2, 7),
    ("SIGINT", "step", 3, 10),
    # Two epochs later, while it writes the model.
    ("SIGKILL", "fsync", 5, 13),
]
EXIT_CODES = {"SIGKILL": -signal.SIGKILL, "SIGTERM": 143, "SIGINT": 130}


@pytest.mark.parametrize(
    ("model", "lr", "stops", "last"),
    # Where a signal may land does not depend on the model, nor on who chose the rate.
    [("digits.circle", None, STOPS, 20), ("digits_int8.tflite", 0.003, [("SIGTERM", "step", 7, None)], 7)],
    ids=["float", "int8"],
)
def test_a_run_stopped_again_and_again_writes_the_same_bytes(model, lr, stops, last, tmp_path, command_line):
    fit = ["fit", SAMPLES / model, *save_digits(tmp_path, 200), "--epochs=4", "--batch-size=36", "--val-split=0.2"]
    fit += [f"--lr={lr}"] if lr else []
    alone = json.loads(command_line(*fit, "-o", "alone", "--json").out)
    fit += ["-o", tmp_path / "resumed", "--checkpoint", tmp_path / "run.ckpt", "--resume"]
    for name, moment, count, start in stops:
        _, said = call(*STOPPING, name, moment, count, *fit, code=EXIT_CODES[name])
        assert (f"run.ckpt, after step {start}." in said) if start else ("Resuming" not in said)
        assert ("Go on with --resume" in said) == (name != "SIGKILL")
        assert not (tmp_path / "resumed").exists()
    _, resumed, said = command_line(*fit, "--json")
    assert f"after step {last}." in said
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "alone").read_bytes() != (SAMPLES / model).read_bytes()
    assert without_times(json.loads(resumed)["history"]) == without_times(alone["history"])


def test_an_ignored_signal_stays_ignored():
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        with HeldSignals() as held:
            signal.raise_signal(signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, before)
    assert held.received is None
