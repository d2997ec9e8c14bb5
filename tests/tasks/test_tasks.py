"""Every task, through both formats, float and int8, gates, the report, resuming and MPI. A new task adds a row."""

import json
from collections import namedtuple

import numpy as np
import pytest
import soundfile
from pymicro_wakeword import MicroWakeWordFeatures

import onert_cli
from onert_cli.errors import RejectedError
from onert_cli.metrics import METRICS
from onert_cli.tasks.recognition import TASKS
from sample_models.make_shapes import write_shapes
from tests.detection.support import coco_map, data_of, litert_results, saved
from tests.language.support import CHATS, exported, litert_loss, save_lines
from tests.long_runs.support import COMMAND, STOPPING, call
from tests.masks.support import blocks, litert_masks, mean_iou, save_pairs, segmenter
from tests.streams.support import listener, save_words
from tests.support.builder import ModelBuilder
from tests.support.detectors import ssd
from tests.support.runtimes import run_streams
from tests.workflow.support import litert_outputs

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(96, 6)).astype("f4")
TRUTH = X @ RANDOM.normal(0, 0.5, (6, 3))

# `judge` gives the metric from the real client's answers and the labels.
Row = namedtuple("Row", "task ending labels metric judge")


def f1(says, labels):
    return np.mean(2 * (says & labels).sum(0) / (says.sum(0) + labels.sum(0)))


def heard(model, folder):
    """By LiteRT, on pymicro-features' frames. pymicro-wakeword takes no float model."""
    peaks = []
    for clip in folder.iterdir():
        sound = np.pad(soundfile.read(clip, dtype="int16")[0], (16000, 8000)).tobytes()
        frames = np.concatenate(list(MicroWakeWordFeatures().process_streaming(sound)), dtype="f4")
        (scores,) = run_streams(model, [frames[: len(frames) // 3 * 3].reshape(-1, 3, 40)])
        peaks.append(np.convolve(scores.ravel(), np.ones(3) / 3, "valid").max())
    return np.mean(np.greater(peaks, 0.8))


# Their data is a folder, which `judge` gets with the model.
BOXES = Row("detection", None, None, "map50", lambda model, folder: coco_map(folder, litert_results(model, folder))[1])
PICTURES, CLASSES = blocks()
MASKS = Row("segmentation", None, None, "miou", lambda model, _: mean_iou(litert_masks(model, PICTURES), CLASSES))
WORD = Row("wake-word", None, None, "found", lambda model, folder: heard(model, folder / "clips/rising"))
TALK = Row("language", None, None, "perplexity", lambda model, _: np.exp(litert_loss(model)))
ROWS = {
    "classes": Row("classification", "SOFTMAX", TRUTH.argmax(1), "accuracy", lambda p, y: np.mean(p.argmax(1) == y)),
    "yes or no": Row("classification", "LOGISTIC", TRUTH[:, :1] > 0, "accuracy", lambda p, y: np.mean((p > 0.5) == y)),
    "labels": Row("multi-label", "LOGISTIC", TRUTH > 0.5, "f1", lambda p, y: f1(p > 0.5, y)),
    "numbers": Row("regression", None, TRUTH, "mae", lambda p, y: np.abs(p - y).mean()),
    "boxes": BOXES,
    "masks": MASKS,
    "word": WORD,
    "talk": TALK,
}
OPTIONS = {"lr": 0.05, "epochs": 12, "batch_size": 16}


@pytest.fixture(params=ROWS)
def row(request):
    return ROWS[request.param]


def build(row, folder, file_format="tflite", dtype="float32"):
    if row is BOXES:
        return saved(folder, ssd(1, dtype, file_format=file_format), f"model.{file_format}")
    if row is TALK:
        return exported(folder, "masked", dtype, file_format)
    if row is WORD:
        return listener(folder, dtype, file_format)
    if row is MASKS:
        return segmenter("resize", 3, dtype, file_format).save(folder / f"model.{file_format}")
    model, width = ModelBuilder(file_format), row.labels.shape[1] if row.labels.ndim > 1 else 3

    def stored(scale, **more):
        return {"scale": scale, **more} if dtype == "int8" else {}

    weights, step = np.random.default_rng(1).normal(0, 0.3, (width, 6)), 0.01 if dtype == "int8" else 1
    inputs = [
        model.input([1, 6], dtype, **stored(0.03)),
        model.constant(weights / step, dtype, **stored(0.01)),
        model.constant(np.zeros(width), "int32" if dtype == "int8" else dtype, **stored(0.0003)),
    ]
    last = model.tensor([1, width], dtype, **stored(0.05))
    model.operator("FULLY_CONNECTED", inputs, [last], "FullyConnectedOptions")
    if row.ending:
        options = {"table": "SoftmaxOptions", "beta": 1.0} if row.ending == "SOFTMAX" else {}
        model.operator(
            row.ending, [last], [last := model.tensor([1, width], dtype, **stored(1 / 256, zero_point=-128))], **options
        )
    return model.outputs(last).save(folder / f"model.{file_format}")


def job(row, folder):
    """The data, the labels and the options."""
    if row is MASKS:
        return *save_pairs(folder, PICTURES, CLASSES), {"lr": 0.1, "epochs": 10, "input_std": 255}
    if row is WORD:
        return save_words(folder / "clips", 4), None, {"lr": 0.03, "epochs": 60, "positive": "rising"}
    if row is TALK:
        return save_lines(folder / "chats.jsonl", CHATS), None, {"lr": 0.03, "epochs": 8}
    if row is not BOXES:
        return X, row.labels, OPTIONS
    write_shapes(folder, 4, size=32, kinds=["square"])
    return *data_of(folder), {"lr": 0.03, "epochs": 30, "augment": "flip", "input_std": 255}


def command_line(row, folder):
    data, labels, options = job(row, folder)
    if row.labels is not None:
        np.savez(data := (labels := folder / "data.npz"), x=X, y=row.labels)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    return ["fit", build(row, folder), "--data", data, *["--labels", labels] * (labels is not None), *flags]


def test_every_task_has_a_row():
    assert {task.name for task in TASKS} == {row.task for row in ROWS.values()}


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("file_format", ["tflite", "circle"])
def test_it_learns_and_litert_confirms_the_score(row, file_format, dtype, tmp_path):
    output, (*data, options) = tmp_path / "out.tflite", job(row, tmp_path)
    result = onert_cli.fit(build(row, tmp_path, file_format, dtype), *data, output, **options)
    before, after = result["before"][row.metric], result["after"][row.metric]
    assert result["task"] == row.task
    assert after > before + 0.1 if METRICS[row.metric].is_share else after < before - 0.1
    judged = row.judge(output, tmp_path) if row.labels is None else row.judge(litert_outputs(output, X), row.labels)
    assert after == pytest.approx(judged, abs=(0.011 if dtype == "int8" else 1e-5) * max(1, judged))


def test_its_gate_and_its_report(row, tmp_path):
    model, report, (*data, options) = build(row, tmp_path), tmp_path / "report.html", job(row, tmp_path)
    with pytest.raises(RejectedError) as caught:
        onert_cli.fit(model, *data, require=[f"{row.metric}>0", f"{row.metric}<0"], report=report, **options)
    result = caught.value.result
    assert [(gate["value"], gate["passed"]) for gate in result["gates"]] == [
        (result["after"][row.metric], passed) for passed in (True, False)
    ]
    assert METRICS[row.metric].title in report.read_text("utf-8")


def test_it_resumes_to_the_same_bytes(row, tmp_path):
    fit, alone, resumed = command_line(row, tmp_path), tmp_path / "alone", tmp_path / "resumed"
    *data, options = job(row, tmp_path)
    onert_cli.fit(fit[1], *data, alone, val_split=0.25, **options)
    call(*STOPPING, "SIGTERM", "step", 7, *fit, "--val-split=0.25", "--checkpoint", tmp_path / "ckpt", code=143)
    onert_cli.fit(fit[1], *data, resumed, val_split=0.25, checkpoint=tmp_path / "ckpt", resume=True, **options)
    assert resumed.read_bytes() == alone.read_bytes()


def test_two_ranks_give_the_score_of_one(row, tmp_path, mpiexec):
    fit = command_line(row, tmp_path)
    shared = json.loads(mpiexec("-n", 2, *COMMAND, *fit, "--epochs=4", "--keep=last", "--json")[0])
    *data, options = job(row, tmp_path)
    alone = onert_cli.fit(fit[1], *data, **options | {"epochs": 4, "keep": "last"})
    assert alone["after"]["loss"] != pytest.approx(alone["before"]["loss"], 1e-2)
    assert (shared["settings"]["ranks"], shared["after"]["loss"]) == (2, pytest.approx(alone["after"]["loss"], 1e-4))
