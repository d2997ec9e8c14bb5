import json
import re

import numpy as np
import pytest
from PIL import Image

import onert_cli
from onert_cli.data.readers import open_data
from onert_cli.errors import DataError
from tests.deployment.support import CLASSES, NAMES, PICTURES, pattern_model
from tests.readers.support import wanted
from tests.support.builder import ModelBuilder
from tests.support.samples import dense

QUICK = {"epochs": 1, "lr": 1e-4, "keep": "last"}
SHUFFLED = np.random.default_rng(0).permutation(12).tolist()


@pytest.fixture
def model(tmp_path):
    (tmp_path / "labels.txt").write_text("\n".join(NAMES))
    return pattern_model().save(tmp_path / "m.tflite")


def save(folder, numbers, name="{number}.png"):
    for number in numbers:
        path = folder / name.format(number=number, label=NAMES[CLASSES[number]])
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(PICTURES[number]).save(path)
    return folder


def rows(form, numbers=SHUFFLED):
    def cells(number):
        one_hot = ", ".join(map(str, np.eye(6, dtype=int)[CLASSES[number]][::-1]))
        return {"n": number, "name": NAMES[CLASSES[number]], "index": CLASSES[number], "one_hot": one_hot}

    return "".join(form.format(**cells(number), row=row) + "\n" for row, number in enumerate(numbers))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("filename,label\n" + rows("{n}.png,{name}"), {}),
        (rows("{n}.png,{index}"), {}),
        (rows("{n}.png {index}"), {}),
        ("Export\n\nClass;File\n" + rows("{name};C:\\My data\\images\\{n}.PNG"), {}),
        ("id,breed\n" + rows("{n},{name}"), {}),
        (",path,width,label\n" + rows("{row},images/{n}.png,8,{name}"), {}),
        ("file,fold,target,category\n" + rows("{n}.png,1,9,{name}"), {"label_column": "category"}),
        ("filename,5,4,3,2,1,0\n" + rows("{n}.png, {one_hot}"), {}),
        (f"filename, {', '.join(NAMES[::-1])}\n" + rows("{n}.png, {one_hot}"), {}),
    ],
)
def test_labels_are_matched_by_file_name(model, tmp_path, text, options):
    (table := tmp_path / "t.csv").write_text(text)
    result = onert_cli.evaluate(model, save(tmp_path / "images", range(12)), table, **options)
    assert (result["samples"], result["accuracy"], result["warnings"]) == (12, 1, [])
    if ".png" in text.lower():
        assert onert_cli.evaluate(model, table, **options)["loss"] == pytest.approx(result["loss"])


def test_a_header_of_class_numbers_over_names_without_a_suffix(tmp_path):
    (save(tmp_path, range(2), "a{number}.png") / "labels.csv").write_text("id,0,1,2\na1,0,0,1\na0,1,0,0\n")
    assert open_data(tmp_path, wanted(8, 8, 3)).labels.take(np.arange(2)).tolist() == ["0", "2"]


def test_row_numbers_are_not_taken_for_names(model, tmp_path):
    (table := tmp_path / "t.csv").write_text(",label\n" + rows("{row},{name}", range(1, 13)))
    assert onert_cli.evaluate(model, save(tmp_path / "images", range(1, 13)), table)["accuracy"] == 1


def test_a_folders_own_table_is_found_and_files_without_a_row_are_reported(model, tmp_path):
    (save(tmp_path / "images", range(13)) / "metadata.csv").write_text("file_name,label\n" + rows("{n}.png,{name}"))
    result = onert_cli.evaluate(model, tmp_path / "images")
    assert (result["samples"], result["accuracy"]) == (12, 1)
    assert "left out 1 file" in result["warnings"][0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.png,fig\n77.png,fig\n", "row 2: {} has no file '77.png'"),
        ("id,label\n7,1\n2,2\n1,1\n0,0\n", "row 2: {} has no file '7'"),
        ("0.png,fig\n1.png,fig\n0.png,plum\n", "rows 1 and 3 give 0.png different labels"),
        ("f,a,b\n0.png,fig,x\n1.png,fig,y\n", "Name one with --label-column"),
        ("0.png,fig\n1.png,\n2.png,fig\n", "row 2, column 2: the label is empty"),
    ],
)
def test_a_table_that_does_not_fit_its_folder(model, tmp_path, text, message):
    (table := tmp_path / "t.csv").write_text(text)
    with pytest.raises(DataError, match=re.escape(message.format(tmp_path / "images"))):
        onert_cli.evaluate(model, save(tmp_path / "images", range(3)), table)


PARTS = {"train": range(18), "valid": range(18, 30), "test": range(30, 36)}


def test_splits_are_used_as_what_they_are(model, tmp_path):
    for part, numbers in PARTS.items():
        save(tmp_path / "set" / part, numbers, "{label}/{number}.png")
    result = onert_cli.fit(model, tmp_path / "set", patience=1, require="accuracy>0.9", **QUICK)
    assert (result["samples"], result["scored_on"], result["scored_samples"]) == (18, "validation", 12)
    assert result["test"]["samples"] == 6
    tested = onert_cli.evaluate(result["output"], tmp_path / "set")
    assert tested["loss"] == result["test"]["after"]["loss"] != result["after"]["loss"]
    assert len(onert_cli.predict(model, tmp_path / "set")) == 36


def test_the_test_part_chooses_nothing_but_has_the_last_word_on_gates(model, tmp_path):
    save(tmp_path / "set/Training", range(12), "{label}/{number}.png")
    save(tmp_path / "set/Testing", range(12, 18), "fig/{number}.png")
    with pytest.raises(onert_cli.OnertTrainError) as caught:
        onert_cli.fit(model, tmp_path / "set", require="accuracy>0.9", report=tmp_path / "r.html", **QUICK)
    result = caught.value.result
    assert (result["scored_on"], result["after"]["accuracy"], result["gates"][0]["value"]) == ("training", 1, 1 / 6)
    assert "wrong on 5 of 6 test samples" in (tmp_path / "r.html").read_text("utf-8")


def test_one_table_can_label_all_the_splits(model, tmp_path):
    for part, numbers in PARTS.items():
        save(tmp_path / "set" / part, numbers)
    (table := tmp_path / "t.csv").write_text(rows("{n}.png,{name}", range(36)))
    result = onert_cli.fit(model, tmp_path / "set", table, **QUICK)
    assert (result["samples"], result["scored_samples"], result["test"]["after"]["accuracy"]) == (18, 12, 1)


def test_tables_named_after_splits_are_no_classes(model, tmp_path):
    (tmp_path / "set").mkdir()
    for part, numbers in PARTS.items():
        values = np.column_stack([PICTURES[numbers].reshape(len(numbers), -1), CLASSES[numbers]])
        np.savetxt(tmp_path / f"set/{part}.csv", values, "%d", ",")
    result = onert_cli.fit(model, tmp_path / "set", label_column=-1, **QUICK)
    assert (result["samples"], result["scored_samples"], result["test"]["samples"]) == (18, 12, 6)


def test_splits_beside_another_folder_do_not_become_classes(model, tmp_path):
    for part in ("train", "test", "extra"):
        save(tmp_path / "set" / part, range(2))
    with pytest.raises(DataError, match=r"splits \['test', 'train'\] beside 'extra'"):
        onert_cli.fit(model, tmp_path / "set", classes="auto")


def test_a_test_part_without_labels_stops_only_a_gate(model, tmp_path):
    save(tmp_path / "set/train", range(12), "{label}/{number}.png")
    save(tmp_path / "set/test", range(12, 14))
    assert "test is not scored. It has no labels." in onert_cli.fit(model, tmp_path / "set", **QUICK)["warnings"][0]
    with pytest.raises(DataError, match="--require cannot be checked"):
        onert_cli.fit(model, tmp_path / "set", require="accuracy>0", **QUICK)


def test_a_table_beside_subfolders_is_not_passed_over_unsaid(model, tmp_path):
    (save(tmp_path / "set", range(6), "{label}/{number}.png") / "metadata.csv").write_text(rows("{n}.png,a", range(6)))
    assert "metadata.csv is not used" in onert_cli.evaluate(model, tmp_path / "set")["warnings"][0]


def test_columns_of_labels_go_by_their_headings(tmp_path):
    built = ModelBuilder()
    logits = dense(built, built.input([1, 8, 8, 3]), np.zeros((2, 192)), [9.0, -9.0])
    model = built.outputs(built.add("LOGISTIC", [logits], [1, 2])).save(tmp_path / "m.tflite")
    (save(tmp_path / "set", range(2)) / "_classes.csv").write_text("filename,dog,cat\n0.png,0,1\n1.png,1,1\n")
    result = onert_cli.evaluate(model, tmp_path / "set", class_names="cat,dog")
    assert [(row["name"], row["samples"]) for row in result["per_label"]] == [("cat", 2), ("dog", 1)]
    (tmp_path / "y.csv").write_text("dog,cat\n0,1\n1,1\n")
    in_order = onert_cli.evaluate(model, PICTURES[:2], tmp_path / "y.csv", class_names="cat,dog")
    assert in_order["per_label"] == result["per_label"]


def write_list(folder, entries):
    def entry(path, category, number):
        return {"path": path, "category": category, "label": {"type": "label", "label": NAMES[CLASSES[number]]}}

    (folder / "info.labels").write_text(json.dumps({"version": 1, "files": [entry(*each) for each in entries]}))


@pytest.mark.parametrize("layout", ["a list in each part", "one list above them", "one flat folder"])
def test_edge_impulse(model, tmp_path, layout):
    root, entries = tmp_path / "export", []
    for part, numbers in (("training", range(12)), ("testing", range(12, 18))):
        folder = save(root if layout == "one flat folder" else root / part, numbers)
        lead = f"{part}/" * (layout == "one list above them")
        own = [(f"{lead}{number}.png", part, number) for number in numbers]
        entries += own
        write_list(*((folder, own) if layout == "a list in each part" else (root, entries)))
    result = onert_cli.fit(model, root, **QUICK)
    assert (result["samples"], result["before"]["accuracy"], result["warnings"]) == (12, 1, [])
    assert (result["test"]["samples"], result["test"]["before"]["accuracy"]) == (6, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"files": [{"path": "9.png", "label": {"label": "fig"}}]}', "entry 1: .* has no file '9.png'"),
        ('{"files": [{"path": "0.png", "label": {"type": "unlabeled"}}]}', "gives no file of .* a label"),
        ('{"files": [{"path": "0.png", "label": {"type": "multi-label"}}]}', "stretches of time"),
        ('{"files": [\n{', "not valid JSON: .* line 2"),
    ],
)
def test_a_bad_list(model, tmp_path, text, message):
    (save(tmp_path / "export", range(1)) / "info.labels").write_text(text)
    with pytest.raises(DataError, match=f"info.labels.*{message}"):
        onert_cli.evaluate(model, tmp_path / "export")


@pytest.mark.parametrize("key", ["y", "difference"])
def test_one_archive_holds_every_input_by_name(tmp_path, key):
    built = ModelBuilder()
    gap = built.add("SUB", [built.input([1, 2], name=name) for name in ("left", "right")], [1, 2], "SubOptions")
    model = built.outputs(dense(built, gap, np.eye(2), name="difference")).save(tmp_path / "m.tflite")
    left, right = np.random.default_rng(0).integers(9, size=(2, 5, 2))
    np.savez(tmp_path / "d.npz", right=right, left=left, **{key: left - right + 0.5})
    assert onert_cli.evaluate(model, tmp_path / "d.npz")["mae"] == 0.5
    np.savez(tmp_path / "d.npz", right=right, y=left)
    with pytest.raises(DataError, match="No data is given for the input 'left'"):
        onert_cli.evaluate(model, tmp_path / "d.npz")
