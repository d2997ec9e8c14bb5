"""What predict, evaluate --baseline and the report say about single samples."""

import csv
import json
import re

import numpy as np
import pytest

import onert_cli
from onert_cli.errors import RejectedError, UsageError
from tests.deployment.support import CLASSES, NAMES, PICTURES, pattern_model
from tests.sentences.support import WORD_LIST, critic
from tests.support.builder import ModelBuilder
from tests.support.described import save_with_tokenizer
from tests.support.runtimes import run_litert
from tests.support.samples import dense
from tests.workflow.support import save_pictures

POINTS = np.array([[2, 0], [1, 0], [0, 1], [0, 2], [1, 1.5], [1, 1.2]], np.float32)
SIDES = np.array(["left", "left", "right", "right", "right", "left"])


def plane(path, weights, ending="SOFTMAX", names=None):
    model = ModelBuilder()
    y = dense(model, model.input([1, 2]), np.array(weights, float), np.zeros(len(weights)))
    options = {"table": "SoftmaxOptions", "beta": 1.0} if ending == "SOFTMAX" else {}
    if names:
        path.with_suffix(".labels.txt").write_text("\n".join(names))
    return model.outputs(model.add(ending, [y], [1, len(weights)], **options) if ending else y).save(path)


def test_predict_prints_and_saves_file_class_and_confidence(command_line, tmp_path):
    model = pattern_model().save(tmp_path / "m.tflite")
    save_pictures(tmp_path / "photos", PICTURES[:6], NAMES)
    (tmp_path / "labels.txt").write_text("\n".join(NAMES))
    scores = np.reshape(run_litert(model.read_bytes(), [np.float32(PICTURES[:6, None])])[0], (6, 6))
    expected = {f"{name}/{at}.png": (name, scores[at].max()) for at, name in enumerate(NAMES)}
    header, *lines = command_line("predict", model, "--data", "photos").out.splitlines()
    assert header.split() == ["File", "Class", "Confidence"]
    assert {file: (name, text) for file, name, text in map(str.split, lines)} == {
        file: (name, f"{score:.1%}") for file, (name, score) in expected.items()
    }
    for name in ("a.csv", "a.json"):
        assert command_line("predict", model, "--data", "photos", "-o", name).code == 0
        text = (tmp_path / name).read_text()
        for row in json.loads(text) if name == "a.json" else csv.DictReader(text.splitlines()):
            assert (row["class"], float(row["confidence"])) == pytest.approx(expected[row["file"]], abs=1e-5)


def test_no_text_becomes_a_formula_or_steers_the_terminal(command_line, tmp_path):
    model = save_with_tokenizer(critic(), tmp_path / "m.tflite", "Regex", WORD_LIST)
    (tmp_path / "t.txt").write_text("=good()\n@bad film\n+good\x1b[2J\n")
    arguments = ("predict", model, "--data", "t.txt", "--class-names=-no,=yes")
    assert "\x1b" not in command_line(*arguments).out
    command_line(*arguments, "-o", "a.csv")
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text().splitlines()))
    assert [(row["text"], row["class"]) for row in rows] == [
        ("'=good()", "'=yes"),
        ("'@bad film", "'-no"),
        ("'+good\\x1b[2J", "'=yes"),
    ]


@pytest.mark.parametrize(
    ("weights", "ending", "names", "expected"),
    [
        (np.eye(2), "SOFTMAX", None, {"class": "0", "class_index": 0, "confidence": 0.880797}),
        (np.eye(2), "LOG_SOFTMAX", None, {"class": "0", "class_index": 0, "confidence": 0.880797}),
        (np.eye(2), None, "ab", {"class": "a", "class_index": 0, "confidence": 0.880797}),
        ([[-1, 1]], "LOGISTIC", "ab", {"class": "a", "class_index": 0, "confidence": 0.880797}),
        ([[0.5, 0], [1, 0]], "LOGISTIC", "ab", {"class": "b", "class_index": 1, "confidence": 0.880797, "also": ["a"]}),
        ([[0.05, 0], [-1, 0]], None, None, {"values": [0.1, -2]}),
    ],
)
def test_each_kind_of_output_reads_as_it_should(tmp_path, weights, ending, names, expected):
    answers = onert_cli.predict(plane(tmp_path / "m.tflite", weights, ending, names), POINTS, answers=True)["answers"]
    assert answers[0] == {"sample": 0, **expected}


@pytest.fixture
def pair(tmp_path):
    """The new model gains sample 5 and loses 4, and the old one has its classes the other way round."""
    old = plane(tmp_path / "old.tflite", [[0, 1], [1, 0]], names=["right", "left"])
    return plane(tmp_path / "new.tflite", [[1.6, 0], [0, 1]], names=["left", "right"]), old


def test_a_baseline_is_compared_sample_by_sample_and_by_class_name(pair, tmp_path):
    result = onert_cli.evaluate(pair[0], POINTS, SIDES, baseline=pair[1], report=tmp_path / "r.html")
    baseline = result["baseline"]
    assert (result["accuracy"], baseline["accuracy"], baseline["better"], baseline["worse"]) == (5 / 6, 5 / 6, 1, 1)
    changed = [[each[key] for key in ("sample", "label", "before", "after")] for each in baseline["changed"]]
    assert changed == [[4, "right", "right", "left"], [5, "left", "right", "left"]]
    assert baseline["confusion"] == [[0, 0, 2], [0, 1, 1], [1, 1, 3]]
    assert "1 are better and 1 worse" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("accuracy>=baseline", True),
        ("accuracy > baseline", False),
        ("accuracy>=baseline+1%", False),
        ("recall[left]>baseline", True),
        ("recall>=baseline", False),
        ("recall>=baseline - 0.34", True),
        ("worse<=0", False),
        ("worse<=1", True),
    ],
)
def test_gates_on_a_regression(pair, command_line, tmp_path, condition, holds):
    np.savez("d.npz", x=POINTS, y=SIDES)
    ran = command_line("evaluate", pair[0], "--data", "d.npz", "--baseline", pair[1], "--require", condition)
    assert ran.code == (0 if holds else 3)
    assert re.search(r"sample 4 +right +right +left", ran.out)


def test_a_gate_on_a_baseline_needs_one(pair):
    with pytest.raises(UsageError, match="--baseline"):
        onert_cli.evaluate(pair[0], POINTS, SIDES, require="accuracy>=baseline")
    with pytest.raises(RejectedError, match=r"found 0.666667, against 1, for 'right'\)"):
        onert_cli.evaluate(pair[0], POINTS, SIDES, baseline=pair[1], require="recall>=baseline")


def test_a_baseline_is_wrong_on_the_classes_that_were_added(pair, tmp_path):
    wider = plane(tmp_path / "wider.tflite", [[1, 0], [0, 1], [-1, -1]], names=["left", "right", "back"])
    points, sides = np.array([[2, 0], [0, 2], [-2, -2]], np.float32), ["left", "right", "back"]
    baseline = onert_cli.evaluate(wider, points, sides, baseline=pair[0], require="precision>=baseline")["baseline"]
    assert (baseline["accuracy"], [each["after"] for each in baseline["changed"]]) == (2 / 3, ["back"])


def test_indices_cannot_serve_two_orders_of_classes(pair):
    with pytest.raises(onert_cli.OnertTrainError, match="Give the labels as class names"):
        onert_cli.evaluate(pair[0], POINTS, [0, 0, 1, 1, 1, 0], baseline=pair[1])


def test_an_argmax_reads_as_its_class_and_one_sample_as_among_others(tmp_path):
    model = ModelBuilder()
    logits, best = dense(model, model.input([1, 2]), np.eye(2) / 4), model.tensor([1], "int32")
    model.operator("ARG_MAX", [logits, model.constant(1)], [best], "ArgMaxOptions", output_type=2)
    path = model.outputs(best).save(tmp_path / "m.tflite")
    alone, among = (
        onert_cli.predict(path, x, answers=True)["answers"][0] for x in (POINTS[3:4], POINTS[[3, 0]] * [[1], [-9]])
    )
    assert alone == among == {"sample": 0, "class": "1", "class_index": 1, "confidence": 0.622459}


def test_the_report_shows_the_wrong_pictures_and_no_others(tmp_path):
    labels = NAMES[CLASSES[:12]]
    labels[7] = "fig"
    save_pictures(tmp_path / "photos", PICTURES[:12], labels)
    model = pattern_model().save(tmp_path / "m.tflite")
    onert_cli.evaluate(model, tmp_path / "photos", class_names=NAMES, report=tmp_path / "r.html")
    (figure,) = re.findall(r"<figure><img.*?</figure>", (tmp_path / "r.html").read_text("utf-8"))
    assert re.search(r"data:image/jpeg.*fig/7.png.*Label.*>fig<.*Answer.*>pear<", figure)


def test_the_report_shows_wrong_sentences_as_text_and_curves_from_epoch_0(tmp_path):
    model = save_with_tokenizer(critic(), tmp_path / "m.tflite", "Regex", WORD_LIST)
    checked = {"val_data": ["good", "<script>good</script>"], "val_labels": [1, 0]}
    options = {"epochs": 1, "lr": 1e-4, "keep": "last", "report": tmp_path / "r.html"}
    result = onert_cli.fit(model, ["good", "bad"], [1, 0], **checked, **options)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "&lt;script&gt;good" in page
    assert "<script" not in page
    assert re.findall(r"Epoch 0: ([\d.]+%)", page) == ["100.0%", "50.0%"]
    assert [each["epoch"] for each in result["history"]] == [1]
