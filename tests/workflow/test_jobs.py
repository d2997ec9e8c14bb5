"""The README's command for each job, which its page opens with, on small stand-ins for its files."""

import csv
import json
import re
import shlex
import shutil

import numpy as np
import pytest

from sample_models.make_shapes import write_shapes
from tests.language.support import CHATS, bundled, save_lines
from tests.masks.support import blocks, save_pairs, segmenter
from tests.sentences.support import WORD_LIST, critic
from tests.sounds import support as sounds
from tests.streams import support as streams
from tests.workflow.support import ROOT, SAMPLES, digits, linear_model, save_pictures

RANDOM = np.random.default_rng(0)
ROWS = re.findall(r"^\| \[(.+?)\]\((docs/\w+\.md)\S*\) \| `(.+?)` \|", (ROOT / "README.md").read_text("utf-8"), re.M)


def table(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def pictures(folder):
    x, y = (each[:60] for each in digits("train"))
    save_pictures(folder / "photos", x[..., 0], [("even", "odd")[each % 2] for each in y])
    return shutil.copy(SAMPLES / "digits.tflite", folder)


def boxes(folder):
    write_shapes(folder, 8, kinds=["cross", "ring"])
    return shutil.copy(SAMPLES / "shapes.tflite", folder)


def masks(folder):
    save_pairs(folder, *blocks())
    return segmenter().save(folder / "m.tflite")


def clips(folder):
    sounds.save_classes(folder / "clips")
    return sounds.listener().save(folder / "m.tflite")


def wake_word(folder):
    streams.save_words(folder / "clips", 4).joinpath("rising").rename(folder / "clips/computer")
    return streams.listener(folder, manifest=False)


def sentences(folder):
    (folder / "vocab.txt").write_bytes(WORD_LIST)
    table(folder / "texts.csv", ["text", "label"], [(f"a {word} film", word) for word in ("good", "bad") * 4])
    return critic().save(folder / "m.tflite")


def series(folder):
    readings = RANDOM.normal(size=(40, 2)).round(3)
    table(folder / "log.csv", ["a", "b", "next"], np.column_stack([readings, readings.sum(1)]))
    linear_model(folder / "m.tflite", np.zeros((1, 6)))
    return folder / "m.tflite"


def denoiser(folder):
    stateful = streams.delay_line()
    np.save(folder / "noisy.npy", streams.streams_for(stateful, 4, 12))
    np.save(folder / "masks.npy", np.ones((4, 12, 2), "f4"))
    return stateful.model.save(folder / "m.tflite")


def language(folder):
    save_lines(folder / "chats.jsonl", CHATS)
    return bundled(folder)


def floats(folder):
    for name, values in zip("xy", digits("train"), strict=True):
        np.save(folder / f"{name}.npy", values[:100])
    return shutil.copy(SAMPLES / "digits.tflite", folder)


# The stand-ins, the task, and flags for what the real models say of themselves.
JOBS = {
    "Pictures": (pictures, "classification", []),
    "Boxes": (boxes, "detection", []),
    "Masks": (masks, "segmentation", ["--input-std=255"]),
    "Sounds": (clips, "classification", []),
    "Wake word": (wake_word, "wake-word", []),
    "Sentences": (sentences, "classification", ["--tokenizer=vocab.txt"]),
    "Series": (series, "regression", []),
    "Streams": (denoiser, "regression", []),
    "Language": (language, "language", []),
    "Smaller": (floats, "classification", []),
}


def test_every_job_has_stand_ins():
    assert [job for job, *_ in ROWS] == list(JOBS)


@pytest.mark.parametrize(("job", "page", "command"), ROWS, ids=list(JOBS))
def test_the_command_runs_and_its_page_begins_with_it(command_line, tmp_path, job, page, command):
    (make, task, more), (verb, model, *flags) = JOBS[job], shlex.split(command)
    assert f"onert-train {command}" in (ROOT / page).read_text("utf-8").split("\n## ")[0]
    shutil.move(make(tmp_path), tmp_path / model)
    if make is wake_word:
        streams.write_manifest(tmp_path / model)
    run = command_line(verb, model, *flags, *more, "--epochs=3", "--lr=0.01", "--keep=last", "--json")
    assert run.code == 0, run.err
    result = json.loads(run.out)
    assert result["task"] == task
    assert result["changes"]
    assert (tmp_path / result["output"]).is_file()
