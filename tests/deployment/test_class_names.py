"""Each class keeps the index that the application knows it by, and new names are written where it will look."""

import ast
import json
import shutil

import numpy as np
import pytest

import onert_cli
from onert_cli.errors import DataError, UsageError
from onert_cli.wording import as_cell
from tests.deployment.support import CLASSES, NAMES, PICTURES, pattern_model, save_with_members
from tests.support.builder import ModelBuilder
from tests.support.model_files import described_model, unzipped
from tests.support.samples import dense, mlp
from tests.workflow.support import blobs, labelled_model, linear_model, litert_accuracy

LABELS = NAMES[CLASSES]
LINES = "".join(f"{name}\n" for name in NAMES)
NUMBERED = "".join(f"{index} {name}\n" for index, name in enumerate(NAMES))


@pytest.fixture
def model(tmp_path):
    return pattern_model().save(tmp_path / "model.tflite")


def test_a_sorted_order_that_the_model_contradicts_stops_fit_and_the_right_one_is_offered(model, output):
    with pytest.raises(DataError, match=f"--class-names {','.join(NAMES)}$"):
        onert_cli.fit(model, PICTURES, LABELS, output)
    assert "another order" in onert_cli.evaluate(model, PICTURES, LABELS)["warnings"][0]
    result = onert_cli.fit(model, PICTURES, LABELS, output, class_names=",".join(NAMES), epochs=1)
    assert (result["warnings"], litert_accuracy(output, PICTURES, CLASSES)) == ([], 1)
    assert result["label_files"] == [str(output.with_name("trained.labels.txt"))]
    assert onert_cli.evaluate(output, PICTURES, LABELS)["accuracy"] == 1


def test_a_sorted_order_is_kept_when_the_model_knows_nothing_of_the_classes(model, output):
    labels = np.random.default_rng(0).permutation(LABELS)
    assert onert_cli.fit(model, PICTURES, labels, output, epochs=0)["class_names"] == sorted(NAMES)


def test_the_two_names_of_a_single_output_are_tested_too(tmp_path, output):
    model, y = linear_model(tmp_path / "m.tflite", np.float32([[-1, 1]]), ending="LOGISTIC"), np.arange(40) % 2
    with pytest.raises(DataError, match="--class-names quiet,alarm"):
        onert_cli.fit(model, blobs(y, 2), np.array(["quiet", "alarm"])[y], output)


@pytest.mark.parametrize(
    "content",
    [
        LINES.encode(),
        NUMBERED.encode(),
        NUMBERED.replace(" ", ": ").replace("\n", "\r\n").encode("utf-8-sig") + b"\r\n",
        "".join(reversed(NUMBERED.splitlines(True))).encode(),
        LINES.encode("utf-16"),
    ],
)
def test_a_label_file_gives_the_order_from_beside_the_model_or_from_the_flag(content, model, tmp_path):
    (tmp_path / "labels.txt").write_bytes(content)
    beside = onert_cli.evaluate(model, PICTURES, LABELS)
    assert (beside["accuracy"], beside["class_names"], beside["warnings"]) == (1, list(NAMES), [])
    assert (
        onert_cli.evaluate(model, PICTURES, LABELS, class_names=(tmp_path / "labels.txt").rename(tmp_path / "n"))
        == beside
    )


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_accents_survive_the_encodings_that_editors_use(encoding, classifier, tmp_path):
    (tmp_path / "labels.txt").write_bytes("thé\ncafé\neau\n".encode(encoding))
    assert onert_cli.evaluate(classifier, blobs([0, 1]), np.array(["thé", "café"]))["accuracy"] == 1


def test_a_label_file_of_another_model_is_not_used(classifier, tmp_path):
    for content, warnings in (("x\ny\n", 0), ("x\ny\nz\n", 1)):
        (tmp_path / "labels.txt").write_text(content)
        result = onert_cli.evaluate(classifier, blobs([0, 1, 2]), np.array(["a", "b", "c"]))
        assert (result["class_names"], len(result["warnings"])) == (["a", "b", "c"], warnings)


@pytest.mark.parametrize(("given", "error"), [("a,b", UsageError), ("a,,b", UsageError), ("none.txt", DataError)])
def test_a_flag_that_does_not_fit_is_named(given, error, classifier):
    with pytest.raises(error, match="--class-names"):
        onert_cli.evaluate(classifier, blobs([0, 1, 2]), np.arange(3), class_names=given)


def test_new_names_are_written_in_the_old_form_and_never_over_the_input_models(model, tmp_path):
    (tmp_path / "labels.txt").write_text(NUMBERED)
    (tmp_path / "out").mkdir()
    labels, new = np.array(["b", "a"])[CLASSES % 2], "0 a\n1 b\n"
    for output, written in (("out/m.tflite", "out/labels.txt"), ("new.tflite", "new.labels.txt")):
        onert_cli.fit(model, PICTURES, labels, tmp_path / output, classes=2, epochs=0)
        assert ((tmp_path / written).read_text(), (tmp_path / "labels.txt").read_text()) == (new, NUMBERED)
    onert_cli.fit(model, PICTURES, labels, model, classes=2, epochs=0)
    assert (tmp_path / "labels.txt").read_text() == new


def test_a_new_head_with_numbered_classes_does_not_inherit_the_names_beside_it(model, tmp_path, output):
    (tmp_path / "labels.txt").write_text(LINES)
    onert_cli.fit(model, PICTURES, 5 - CLASSES, output, classes=6, epochs=0)
    assert "class_names" not in onert_cli.evaluate(output, PICTURES, 5 - CLASSES)


def test_the_flag_orders_new_classes_and_names_the_old_ones(classifier, output):
    x, names = blobs([0, 1, 2, 3]), np.array(["z", "y", "x", "w"])
    for options in ({"classes": 4, "class_names": list(names)}, {"add_classes": 1, "class_names": "z,y,x"}):
        result = onert_cli.fit(classifier, x, names, output, epochs=0, **options)
        assert (result["class_names"], result["warnings"]) == (list(names), [])
        assert litert_accuracy(output, x, np.arange(4)) == 1


def test_the_flag_corrects_the_names_inside_the_model(tmp_path, output):
    model = labelled_model(tmp_path / "model.tflite", b"0\n1\n2\n")
    result = onert_cli.fit(model, blobs([0, 1, 2], 4), np.arange(3), output, epochs=0, class_names="c,b,a")
    assert (unzipped(output.read_bytes())["labels.txt"], "label_files" in result) == (b"c\nb\na\n", False)


@pytest.mark.parametrize(
    ("member", "encode", "decode"),
    [("temp_meta.txt", repr, ast.literal_eval), ("metadata.json", json.dumps, json.loads)],
)
def test_ultralytics_names_are_read_and_written_with_the_rest_kept(member, encode, decode, tmp_path, output):
    entries = {"task": "classify", "names": dict(enumerate(NAMES.tolist())), "imgsz": [8, 8]}
    model = save_with_members(pattern_model(0, 255), tmp_path / "m.tflite", {member: encode(entries)})
    assert onert_cli.evaluate(model, PICTURES, LABELS)["accuracy"] == 1
    onert_cli.fit(model, PICTURES, np.array(["b", "a"])[CLASSES % 2], output, classes=2, epochs=0)
    assert decode(unzipped(output.read_bytes())[member].decode()) == decode(
        encode(entries | {"names": {0: "a", 1: "b"}})
    )


def test_a_real_ultralytics_description_is_no_label_list(tasks, tmp_path):
    assert onert_cli.inspect(shutil.copy(tasks / "models/yolov8n_224_int8.tflite", tmp_path))["warnings"] == []


def test_an_attached_file_that_is_no_label_list_keeps_its_bytes(tmp_path, output):
    (model := tmp_path / "m.tflite").write_bytes(described_model({"notes.txt": (2, b"{'licence': 'MIT'}")}))
    onert_cli.fit(model, blobs([0, 1], 4), np.array(["a", "b"]), output, classes=2, epochs=0)
    assert unzipped(output.read_bytes()) == {"notes.txt": b"{'licence': 'MIT'}"}
    assert output.with_name("trained.labels.txt").read_text() == "a\nb\n"


def test_unnamed_arguments_get_a_warning_when_the_signature_has_another_order(tmp_path):
    model = ModelBuilder()
    inputs = [model.input([1, 2], name=name) for name in "ba"]
    outputs = [dense(model, x, np.eye(2), name=name) for x, name in zip(inputs, "dc", strict=True)]
    signature = model.schema.SignatureDefT(signatureKey="serving_default")
    signature.inputs, signature.outputs = (
        [model.schema.TensorMapT(model.graph.tensors[index].name, index) for index in reversed(side)]
        for side in (inputs, outputs)
    )
    model.model.signatureDefs = [signature]
    path, x = model.outputs(*outputs).save(tmp_path / "m.tflite"), np.float32([[2, 3]])
    assert onert_cli.evaluate(path, {"a": x, "b": x}, {"c": x})["warnings"] == []
    labels, data = onert_cli.evaluate(path, x, x)["warnings"]
    assert "stored order, 'd', 'c', but the signature lists them as 'c', 'd'" in labels
    assert "--data NAME=PATH" in data


def test_a_small_validation_split_does_not_hide_a_wrong_order(model, output):
    with pytest.raises(DataError, match="another order"):
        onert_cli.fit(model, PICTURES, LABELS, output, val_split=0.1, epochs=0)


def test_numbered_folders_that_the_model_knows_in_the_order_of_text(tmp_path, output):
    model = linear_model(tmp_path / "m.tflite", np.eye(12, dtype="f4"), np.full(12, 0.1, "f4"))
    y, names = np.arange(48) % 12, np.sort(np.arange(12).astype(str))
    with pytest.raises(DataError, match="--class-names 0,1,10,11,2,"):
        onert_cli.fit(model, blobs(y, 12), names[y], output)
    result = onert_cli.fit(model, blobs(y, 12), names[y], output, class_names=",".join(names), epochs=0)
    assert (result["after"]["accuracy"], result["warnings"]) == (1, [])
    (warning,) = onert_cli.fit(model, blobs(y, 12), names[y].astype(int), tmp_path / "other.tflite", epochs=0)[
        "warnings"
    ]
    assert "how the labels are numbered" in warning


def test_a_gate_finds_a_class_as_the_labels_do(classifier):
    result = onert_cli.evaluate(classifier, blobs([0, 1]), np.arange(2), class_names="Cat,b,c", require="recall[cat]>0")
    assert result["gates"][0]["value"] == 1


def test_a_signed_number_is_no_formula_in_a_csv_file():
    assert [*map(as_cell, ["-1", "+1", "-0.5", "-1+A1", "=1"])] == ["-1", "+1", "-0.5", "'-1+A1", "'=1"]


@pytest.mark.parametrize(("names", "warnings"), [("true,false", 1), ("1,0", 1), ("false,true", 0), ("no,yes", 0)])
def test_names_that_read_as_other_indices_get_a_warning(names, warnings, tmp_path):
    (tmp_path / "t.csv").write_text("a,b,label\n1,0,TRUE\n0,1,FALSE\n")
    model = mlp((2, 2), ending="SOFTMAX").save(tmp_path / "m.tflite")
    result = onert_cli.evaluate(model, tmp_path / "t.csv", label_column="label", class_names=names)
    assert sum("taken as indices" in each for each in result["warnings"]) == warnings


@pytest.mark.parametrize(("header", "warnings"), [("b,a,label", 1), ("label,A,b", 0)])
def test_a_test_table_in_another_order_than_its_training_table_gets_a_warning(header, warnings, tmp_path):
    (data := tmp_path / "data").mkdir()
    for name, first in (("train", "a,b,label"), ("test", header)):
        (data / f"{name}.csv").write_text(f"{first}\n1,0,1\n0,1,0\n")
    result = onert_cli.evaluate(mlp((2, 2), ending="SOFTMAX").save(tmp_path / "m.tflite"), data, label_column="label")
    assert sum("in another order" in each for each in result["warnings"]) == warnings


def test_a_class_is_added_beside_one_that_is_ruled_out(tmp_path):
    model, x = ModelBuilder(), np.eye(4, dtype="f4")[[0, 1, 3] * 4]
    inputs = [model.input([1, 4]), model.constant(5 * np.eye(3, 4)), model.constant([0, 0, -np.inf])]
    logits = model.add("FULLY_CONNECTED", inputs, [1, 3], "FullyConnectedOptions")
    path = model.outputs(model.add("SOFTMAX", [logits], [1, 3], "SoftmaxOptions", beta=1.0)).save(tmp_path / "m.tflite")
    output = onert_cli.fit(path, x, x.argmax(1), add_classes=1, lr=0.01, epochs=1)["output"]
    assert litert_accuracy(output, x, x.argmax(1)) == 1
    assert not onert_cli.predict(output, x)[:, 2].any()


@pytest.mark.parametrize(("labels", "warnings"), [(np.arange(2), 1), (np.eye(2), 0)])
def test_one_hot_labels_are_no_indices(labels, warnings, tmp_path):
    model = mlp((2, 2), ending="SOFTMAX").save(tmp_path / "m.tflite")
    result = onert_cli.evaluate(model, np.eye(2, dtype="f4"), labels, class_names="1,2")
    assert sum("taken as indices" in each for each in result["warnings"]) == warnings


@pytest.mark.parametrize(("header", "warnings"), [("quality,a,b", 0), ("quality,b,a", 1)])
def test_only_readings_that_moved_between_tables_get_a_warning(header, warnings, tmp_path):
    (folder := tmp_path / "tables").mkdir()
    (folder / "train.csv").write_text("a,b,quality\n1,0,0\n0,1,1\n")
    (folder / "test.csv").write_text(f"{header}\n0,1,0\n1,0,1\n")
    model = mlp((2, 2), ending="SOFTMAX").save(tmp_path / "m.tflite")
    result = onert_cli.evaluate(model, folder, label_column="Quality")
    assert sum("columns in another order" in each for each in result["warnings"]) == warnings
