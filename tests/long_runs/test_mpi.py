"""Real MPI jobs on this machine."""

import json
import sys

import numpy as np
import pytest

import onert_cli
from tests.interop.support import assert_same_constants
from tests.long_runs import version_1
from tests.long_runs.support import COMMAND, SAMPLES, STOPPING, call, save_digits

MODEL = SAMPLES / "digits.circle"


def errors(said):
    return [line for line in said.splitlines() if line.startswith("Error")]


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_give_the_weights_of_one_process(ranks, mpiexec, tmp_path):
    # Batches of 13 divide by neither, and the last of the 40 samples is alone in its batch.
    model, x, y, alone, shared = version_1.MODEL, version_1.X, version_1.Y, tmp_path / "alone", tmp_path / "shared"
    options = {"optimizer": "sgd", "lr": 0.1, "momentum": 0.5, "batch_size": 13, "epochs": 2, "clip_norm": 1}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    expected = onert_cli.fit(model, x, y, alone, **options)
    out, said = mpiexec("-n", ranks, *COMMAND, "fit", model, "--data", x, "--labels", y, *flags, "-o", shared, "--json")
    result = json.loads(out)
    assert (result["settings"]["ranks"], said.count("Epoch 1/2")) == (ranks, 1)
    for name in ("loss", "accuracy"):
        ours, theirs = ([epoch[name] for epoch in each["history"]] for each in (result, expected))
        assert ours == pytest.approx(theirs, abs=1e-5)
    assert_same_constants(shared, alone, 1e-5)
    with pytest.raises(AssertionError):
        assert_same_constants(shared, model, 0.1)


def test_defaults_with_validation_stop_on_one_signal_and_resume_from_rank_0(mpiexec, tmp_path):
    fit = ["fit", MODEL, *save_digits(tmp_path, 120), "--epochs=2", "--val-split=0.2"]
    mpiexec("-n", 2, *COMMAND, *fit, "-o", tmp_path / "alone")
    # Rank 1 is given paths of its own, as if on another machine, and must leave them empty.
    (tmp_path / "other").mkdir()
    first, second = (
        [*fit, "--resume", "--checkpoint", folder / "run.ckpt", "-o", folder / "resumed"]
        for folder in (tmp_path, tmp_path / "other")
    )
    _, said = mpiexec("-n", 1, *COMMAND, *first, ":", "-n", 1, *STOPPING, "SIGTERM", "step", 4, *second, code=143)
    assert errors(said) == ["Error: Terminated. No model was written."]
    _, said = mpiexec("-n", 1, *COMMAND, *first, ":", "-n", 1, *COMMAND, *second)
    assert "after step 4." in said
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "alone").read_bytes()
    assert not list((tmp_path / "other").iterdir())


def test_a_rank_with_other_data_ends_the_job(mpiexec, tmp_path):
    fit = [*COMMAND, "fit", MODEL, *save_digits(tmp_path, 8)[:2], "-o", tmp_path / "out", "--labels"]
    np.save(tmp_path / "stale.npy", np.load(tmp_path / "y.npy")[::-1] + 1 & 7)
    _, said = mpiexec("-n", 1, *fit, tmp_path / "y.npy", ":", "-n", 1, *fit, tmp_path / "stale.npy", code=1)
    (message,) = errors(said)
    assert "Rank 1: Every rank needs the same files and arguments, but the training data is" in message
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("flag", "code", "words"), [("--labels=none.npy", 1, "none.npy"), ("--epoch=1", 2, "--epoch")])
def test_a_failure_that_all_ranks_share_is_reported_once(flag, code, words, mpiexec, tmp_path):
    fit = ["fit", MODEL, *save_digits(tmp_path, 8)[:2], "-o", tmp_path / "out", flag]
    (message,) = errors(mpiexec("-n", 2, *COMMAND, *fit, code=code)[1])
    assert words in message


def test_nothing_is_imported_without_a_launcher(tmp_path):
    fit = ["fit", MODEL, *save_digits(tmp_path, 8), "--epochs=1", "--lr=0.001", "-o", tmp_path / "out"]
    _, imports = call(sys.executable, "-X", "importtime", *COMMAND[1:], *fit)
    assert "onert_cli.training.cluster" in imports
    assert "mpi4py" not in imports


def test_a_launcher_without_mpi4py_is_explained(tmp_path):
    (tmp_path / "mpi4py.py").write_text("raise ImportError")
    _, said = call(*COMMAND, "fit", MODEL, *save_digits(tmp_path, 8), code=2, PMI_SIZE="2", PYTHONPATH=str(tmp_path))
    assert "[mpi] extra" in said
