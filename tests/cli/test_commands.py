"""The command line's contract: streams, JSON keys, exit codes, and one clear message for bad input."""

import json
import os
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

from onert_cli.cli.main import cli
from onert_cli.training.settings import Choice, Recipe
from tests.support.samples import ROOT, SAMPLES, digits

MODEL = SAMPLES / "digits.circle"
DATA = ["--data", "x.npy", "--labels", "y.npy"]


@pytest.fixture
def run(command_line):
    for name, values in zip("xy", digits(count=64), strict=True):
        np.save(f"{name}.npy", values)
    return command_line


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_fit_prints_progress_to_stderr_and_the_result_to_stdout(run):
    code, out, err = run("fit", MODEL, *DATA, "-o", "out.circle", "--epochs", 2)
    assert code == 0
    assert [line[:9] for line in err.splitlines()[-2:]] == ["Epoch 1/2", "Epoch 2/2"]
    assert re.search(r"optimizer relative-adam, lr 0\.\d+", err)
    assert re.search(r"before +after\nloss .*\naccuracy .*\nf1 .*\n\nScored on 64 training samples.\n", out)
    assert re.search(r"\nOn 64 samples held out of the trials, accuracy went from .*\nWrote out.circle\n$", out)
    assert "\x1b" not in out + err
    assert run("fit", MODEL, *DATA, "-o", "out.circle", "--epochs", 2, "--lr", 0.003, "--quiet") == (0, "", "")


def test_the_json_documents_have_their_keys(run):
    flags = ["--val-data", "x.npy", "--val-labels", "y.npy", "--epochs=2", "--lr=0.003", "--json"]
    fit = strict(run("fit", MODEL, *DATA, "-o", "out.circle", *flags).out)
    assert fit.keys() >= {"model", "output", "trainable_parameters", "settings", "history", "scored_on", "warnings"}
    assert fit["settings"].keys() >= {"loss", "optimizer", "lr", "batch_size", "epochs", "threads", "kernels"}
    assert fit["history"][0].keys() == {"epoch", "loss", "accuracy", "val_loss", "val_accuracy", "seconds", "step_ms"}
    score = strict(run("evaluate", "out.circle", *DATA, "--json").out)
    assert (score["samples"], score["loss"], score["accuracy"]) == (64, fit["after"]["loss"], fit["after"]["accuracy"])
    report = strict(run("inspect", MODEL, "--json").out)
    assert (report["format"], report["trainable_parameters"], report["blockers"]) == ("circle", 17610, [])
    assert [len(report[key]) for key in ("inputs", "outputs", "layers")] == [1, 1, 5]


def test_predict_writes_npy_or_npz(run):
    assert run("predict", MODEL, "--data", "x.npy", "-o", "p.npy").code == 0
    assert np.load("p.npy").sum(1) == pytest.approx(np.ones(64))
    run("predict", MODEL, "--data", "0=x.npy", "-o", "p.npz", "--tensor", "digits/hidden/MatMul", "--tensor", "0")
    assert {name: rows.shape for name, rows in np.load("p.npz").items()} == {
        "digits/hidden/MatMul": (64, 32),
        "output_0": (64, 10),
    }


def test_the_plan_shows_backends_permutes_backward_order_and_arena(run):
    out = run("inspect", MODEL, "--plan", "--train-last", 1).out
    assert re.search(r"\n 0  builtin  PERMUTE.*\n10  train    FULLY_CONNECTED +updates", out, re.S)
    assert "\nBackward order: 12 10\nArena: " in out


def with_nan(x):
    x = x.astype(np.float32)
    x[41, 3, 3] = np.nan
    return x


@pytest.mark.parametrize(
    ("name", "spoil", "message"),
    [
        ("x", lambda x: x[:60], "x.npy has 60 samples, but y.npy has 64"),
        ("x", lambda x: x[:, :8], r"each sample has shape \[8, 16.*takes \[16, 16, 1\]"),
        ("x", with_nan, "x.npy: sample 41 has the value nan"),
        ("x", lambda x: x * 1e300, "finite float32"),
        ("y", lambda y: y + 1, "has the value 10, but class indices .* from 0 to 9"),
        ("y", lambda y: y - 1.0, "has the value -1.0"),
        ("y", lambda y: y + 0.5, "whole numbers"),
        ("y", lambda y: np.eye(12)[y], r"shape \[12\], but .* shape \[10\], or one class index"),
        ("y", lambda y: -np.eye(10)[y], "probabilities from 0 to 1"),
    ],
)
def test_bad_data_gives_one_message_and_writes_nothing(run, name, spoil, message):
    np.save(f"{name}.npy", spoil(np.load(f"{name}.npy")))
    code, out, err = run("fit", MODEL, *DATA, "-o", "out.circle")
    assert (code, out, sorted(os.listdir())) == (1, "", ["x.npy", "y.npy"])
    assert re.fullmatch(f"Error: .*{message}.*\n", err)


@pytest.mark.parametrize("content", [None, b"", MODEL.read_bytes()[:40000], b"\x89PNG" * 100])
def test_a_missing_truncated_or_foreign_model_gives_one_message_and_one_json_document(run, tmp_path, content):
    if content is not None:
        (tmp_path / "m.circle").write_bytes(content)
    code, out, err = run("fit", "m.circle", *DATA, "--json")
    assert re.fullmatch("Error: .*m.circle.*\n", err)
    assert (code, strict(out)) == (1, {"error": err[len("Error: ") : -1], "exit_code": 1})


@pytest.mark.parametrize(
    "flags",
    [
        "--epochs -1", "--epochs many", "--batch-size 0", "--lr nan", "--lr 0", "--val-split 1", "--threads 0",
        "--input-std 0", "--input-mean a,b", "--loss hinge", "--momentum 0.9", "--patience 2", "--resume", "--nope",
        "--val-labels y.npy", "--require accuracy", "--report x.npy", "--train-last 0",
    ],
)  # fmt: skip
def test_wrong_usage_exits_with_2_and_names_the_flag(run, flags):
    code, out, err = run("fit", MODEL, *DATA, "-o", "out.circle", *flags.split())
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert flags.split()[0] in err


def test_a_path_may_have_an_equals_sign(run):
    os.mkdir("lr=0.1")
    os.rename("x.npy", "lr=0.1/x.npy")
    assert run("evaluate", MODEL, "--data", "lr=0.1/x.npy", "--labels", "output_0=y.npy").code == 0


def test_the_version_names_the_kernels(run, monkeypatch):
    monkeypatch.setenv("ONERT_TRAIN_KERNELS", "numpy")
    assert re.fullmatch(r"onert-train \d\S+ \(kernels: numpy\)\n", run("--version").out)


@pytest.mark.parametrize("command", [[], *([name] for name in cli.commands)])
def test_the_example_in_each_help_runs(run, command):
    os.symlink(SAMPLES, "sample_models")
    example = re.search(r"Example:\s+onert-train((?:.*\\\n)*.*)", run(*command, "--help").out)[1]
    assert run(*shlex.split(example.replace("\\\n", ""))).code == 0


def test_the_reference_lists_exactly_the_flags_that_exist():
    flags = {flag for command in (cli, *cli.commands.values()) for option in command.params for flag in option.opts}
    rows = [
        line.split("|")[1] for line in (ROOT / "docs/commands.md").read_text().splitlines() if line.startswith("| `-")
    ]
    assert {flag for row in rows for flag in re.findall(r"`(--?[a-z-]+)", row)} == {f for f in flags if f[0] == "-"}


def in_a_new_process(code, **variables):
    return subprocess.run(
        [sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True
    ).stdout


def test_help_loads_neither_numpy_nor_rich():
    code = "import sys, onert_cli.cli.main; print({'numpy', 'rich'} & set(sys.modules))"
    assert in_a_new_process(code) == "set()\n"


def test_shell_completion_offers_flags():
    words = {"_ONERT_TRAIN_COMPLETE": "bash_complete", "COMP_WORDS": "onert-train fit --opt", "COMP_CWORD": "2"}
    assert in_a_new_process("from onert_cli.cli.main import main; main()", **words) == "plain,--optimizer\n"


@pytest.mark.parametrize(("flag", "code"), [("--report=", 1), ("--checkpoint=", 1), (f"--checkpoint={os.devnull}", 2)])
def test_a_place_that_cannot_be_written_is_refused_before_training(run, flag, code):
    found = run("fit", MODEL, *DATA, "-o", "out.circle", flag)
    assert (found.code, found.err.count("\n")) == (code, 1)


def test_only_a_length_that_was_asked_for_gets_a_line_for_each_epoch(run, monkeypatch):
    def shown(*flags):
        err = run("fit", MODEL, *DATA, "-o", "out.circle", "--train-last=1", *flags).err
        return [int(number) for number in re.findall(r"^Epoch (\d+)/", err, re.MULTILINE)]

    monkeypatch.setattr("onert_cli.training.run.choose_recipe", lambda *_, **__: Choice(Recipe(1e-3, 41)))
    assert shown() == [1, *range(3, 41, 3), 41]
    assert shown("--epochs=41") == [*range(1, 42)]


def test_predict_refuses_a_positive_class_that_it_cannot_name(run):
    code, _, err = run("predict", MODEL, "--data", "x.npy", "--positive", "seven")
    assert (code, "--positive is for an output of one score" in err) == (2, True)
