"""--teacher: another model's answers, with and without labels."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import onert_cli
from onert_cli.errors import CheckpointError, DataError, UsageError
from tests.support.builder import ModelBuilder
from tests.support.runtimes import litert_accuracy, run_litert

RANDOM = np.random.default_rng(0)
X, TEST = RANDOM.normal(size=(2, 256, 6)).astype("f4")
KNOWN, UNTRAINED = RANDOM.normal(size=(3, 6)), RANDOM.normal(0, 0.1, (3, 6))
RIGHT = (TEST @ KNOWN.T).argmax(1)
FIT = {"lr": 0.1, "epochs": 20}


def linear(path, weights, softmax=True, names=(), shape=None):
    model = ModelBuilder()
    inputs = [
        model.input(shape or [1, weights.shape[1]]),
        model.constant(weights),
        model.constant(np.zeros(len(weights))),
    ]
    y = model.add("FULLY_CONNECTED", inputs, [1, len(weights)], "FullyConnectedOptions")
    path.parent.mkdir(exist_ok=True)
    if names:
        path.with_name("labels.txt").write_text("\n".join(names))
    return model.outputs(
        model.add("SOFTMAX", [y], [1, len(weights)], "SoftmaxOptions", beta=1.0) if softmax else y
    ).save(path)


@pytest.mark.parametrize("student_softmax", [True, False])
@pytest.mark.parametrize("teacher_softmax", [True, False])
def test_unlabelled_data_is_enough_whether_either_gives_logits(tmp_path, teacher_softmax, student_softmax):
    teacher = linear(tmp_path / "teacher.tflite", KNOWN, teacher_softmax)
    result = onert_cli.fit(
        linear(tmp_path / "m.tflite", UNTRAINED, student_softmax), X, teacher=teacher, val_data=TEST, **FIT
    )
    agreement = litert_accuracy(Path(result["output"]), TEST, RIGHT)
    assert agreement > 0.95
    assert (result["teacher"], result["after"].get("accuracy", agreement)) == (str(teacher), agreement)
    if not teacher_softmax and not student_softmax:
        np.testing.assert_allclose(onert_cli.predict(result["output"], TEST), TEST @ KNOWN.T, atol=0.1)


def test_classes_go_by_their_names(tmp_path):
    teacher = linear(tmp_path / "a/teacher.tflite", KNOWN, names=["ant", "bee", "cat"])
    student = linear(tmp_path / "b/m.tflite", UNTRAINED, names=["cat", "ant", "bee"])
    output = Path(onert_cli.fit(student, X, teacher=teacher, **FIT)["output"])
    assert litert_accuracy(output, TEST, (RIGHT + 1) % 3) > 0.95
    with pytest.raises(DataError, match=r"For the teacher, .* lacks the model's classes 'dog'"):
        onert_cli.fit(linear(tmp_path / "c/m.tflite", UNTRAINED, names=["dog", "ant", "bee"]), X, teacher=teacher)


def test_a_new_head_takes_the_teacher_s_classes(tmp_path):
    teacher = linear(tmp_path / "a/teacher.tflite", KNOWN, names=["ant", "bee", "cat"])
    result = onert_cli.fit(linear(tmp_path / "b/m.tflite", UNTRAINED[:2]), X, teacher=teacher, classes="auto", **FIT)
    assert result["class_names"] == ["ant", "bee", "cat"]
    assert litert_accuracy(Path(result["output"]), TEST, RIGHT) > 0.95
    options = {"teacher": teacher, "classes": 3, "class_names": ["cat", "ant", "bee"], **FIT}
    output = onert_cli.fit(linear(tmp_path / "c/m.tflite", UNTRAINED[:2]), X, **options)["output"]
    assert litert_accuracy(Path(output), TEST, (RIGHT + 1) % 3) > 0.95


def test_with_a_few_labels_the_teacher_answers_for_the_other_inputs(tmp_path):
    teacher, model = linear(tmp_path / "teacher.tflite", KNOWN), linear(tmp_path / "m.tflite", UNTRAINED)
    few = X[:6], (X[:6] @ KNOWN.T).argmax(1)
    alone, taught = (
        onert_cli.fit(model, *few, val_data=TEST, val_labels=RIGHT, lr=0.1, epochs=100, **more)
        for more in ({}, {"teacher": teacher, "retain": X})
    )
    assert taught["after"]["accuracy"] > max(0.9, alone["after"]["accuracy"] + 0.1)
    assert taught.keys().isdisjoint({"teacher", "answers_kept"})


def test_with_labels_it_tempers_them(tmp_path):
    teacher, model = linear(tmp_path / "teacher.tflite", 0 * KNOWN), linear(tmp_path / "m.tflite", UNTRAINED)
    output = onert_cli.fit(
        model, X, np.zeros(len(X), int), teacher=teacher, val_split=0.1, keep="last", lr=0.1, epochs=40
    )["output"]
    assert onert_cli.predict(output, TEST).mean(0) == pytest.approx([2 / 3, 1 / 6, 1 / 6], abs=0.03)


def test_each_model_gets_the_pictures_at_its_own_size(tmp_path):
    (tmp_path / "pictures").mkdir()
    for number, colour in enumerate(RANDOM.integers(256, size=(64, 3)).tolist()):
        Image.new("RGB", (9, 9), tuple(colour)).save(tmp_path / f"pictures/{number}.png")
    teacher = linear(tmp_path / "teacher.tflite", np.tile(np.eye(3), 16), shape=[1, 4, 4, 3])
    model = linear(tmp_path / "m.tflite", RANDOM.normal(0, 0.1, (3, 12)), shape=[1, 2, 2, 3])
    output = onert_cli.fit(
        model, tmp_path / "pictures", teacher=teacher, input_std=255, augment="none", lr=0.1, epochs=60
    )["output"]
    (scores,) = run_litert(
        Path(output).read_bytes(), [np.broadcast_to(np.eye(3, dtype="f4")[:, None, None], (3, 2, 2, 3))]
    )
    assert scores.argmax(-1).ravel().tolist() == [0, 1, 2]


def test_a_teacher_that_does_not_fit(tmp_path):
    model = linear(tmp_path / "m.tflite", UNTRAINED)
    with pytest.raises(DataError, match=r"For the teacher, .*wide.tflite: .* takes \[7\]"):
        onert_cli.fit(model, X, teacher=linear(tmp_path / "wide.tflite", np.ones((3, 7))))
    with pytest.raises(DataError, match=r"For the teacher, .* gives 4 values .* --classes auto"):
        onert_cli.fit(model, X, teacher=linear(tmp_path / "more.tflite", np.ones((4, 6))))
    with pytest.raises(UsageError, match="--output"):
        onert_cli.fit(model, X, output=tmp_path / "more.tflite", teacher=tmp_path / "more.tflite")


def test_a_checkpoint_belongs_to_its_teacher(tmp_path):
    model, teacher = linear(tmp_path / "m.tflite", UNTRAINED), linear(tmp_path / "t.tflite", KNOWN)
    options = {"teacher": teacher, "checkpoint": tmp_path / "run", "resume": True, **FIT}
    onert_cli.fit(model, TEST, RIGHT, **options)
    linear(teacher, -KNOWN)
    with pytest.raises(CheckpointError, match="--teacher"):
        onert_cli.fit(model, TEST, RIGHT, **options)
