"""fit, evaluate and predict with boxes."""

import json
import shutil

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

import onert_cli
from onert_cli.errors import DataError, RejectedError, UsageError
from onert_cli.formats import read_model
from tests.detection.support import SHAPES, coco_map, data_of, litert_results, saved, tiny, write_anchors
from tests.support.detectors import DETECTORS, fomo, ssd, ssd_anchors, yolov5
from tests.support.samples import SAMPLES

QUICK = {"lr": 0.03, "augment": "none", "threads": 1}
NEW = ("cross", "ring")


@pytest.mark.parametrize(
    ("name", "epochs"), [("efficientdet", 50), ("ssd_anchor_output", 50), ("yolov5", 150), ("yolov8", 50)]
)
def test_each_family_learns_a_new_class(name, epochs, shapes, tmp_path):
    (model, options), data = tiny(tmp_path, name, dtype="int8"), data_of(shapes(4, kinds=("square",)))
    result = onert_cli.fit(model, *data, classes=1, **options, **QUICK, epochs=epochs)
    assert result["class_names"] == ["square"]
    assert result["after"]["map50"] > max(0.5, result["before"]["map50"] + 0.1)
    again = onert_cli.evaluate(result["output"], *data, **options)
    assert (again["class_names"], again["map"]) == (["square"], result["after"]["map"])


def test_the_score_is_pycocotools_on_literts_detections(shapes):
    folder = shapes(24, size=64)
    score = onert_cli.evaluate(SHAPES, *data_of(folder), require=["map50>0.9", "ap[circle]>0.5", "map[square]>0.5"])
    assert [score["map"], score["map50"]] == pytest.approx(coco_map(folder, litert_results(SHAPES, folder)), abs=1e-3)
    assert score["map"] == pytest.approx(np.mean([row["ap"] for row in score["per_class"]]))
    with pytest.raises(RejectedError, match=r"ap>0\.99"):
        onert_cli.evaluate(SHAPES, *data_of(folder), require="ap>0.99")


def test_a_gate_on_accuracy_is_refused(shapes):
    with pytest.raises(UsageError, match="give no accuracy"):
        onert_cli.evaluate(SHAPES, *data_of(shapes(24, size=64)), require="accuracy>=0.5")


def test_predict_gives_literts_boxes(shapes, tmp_path):
    folder = shapes(24, size=64)
    found = onert_cli.predict(SHAPES, folder / "images", draw=tmp_path / "drawn")["detections"]
    wanted = litert_results(SHAPES, folder)
    ours, theirs = ([each for each in results if each["score"] > 0.3] for results in (found, wanted))
    assert [each["category_id"] for each in ours] == [each["category_id"] for each in theirs]
    assert {each["category_name"] for each in ours} == {"circle", "square", "triangle"}
    # Ours are cut to the picture.
    np.testing.assert_allclose([each["bbox"] for each in ours], [each["bbox"] for each in theirs], atol=1.5)
    assert len(list((tmp_path / "drawn").iterdir())) == 24
    assert [array.shape[1:] for array in onert_cli.predict(SHAPES, folder / "images").values()].count((10, 4)) == 1


def test_an_old_class_with_no_labels_is_not_taught_as_background(shapes, tmp_path):
    """The pictures hold circles too, and only their rings are labelled."""
    folder, circles = shapes(16, 1, 64, ("circle", "ring")), data_of(shapes(24, size=64))
    coco = json.loads((folder / "labels.json").read_text())
    coco["annotations"] = [each for each in coco["annotations"] if each["category_id"] == 2]
    (labels := tmp_path / "rings.json").write_text(json.dumps(coco))

    def recall(**more):
        options = QUICK | {"lr": 0.003, "epochs": 12, "add_classes": 1, "keep": "last"}
        onert_cli.fit(SHAPES, folder / "images", labels, tmp_path / "out.tflite", **options, **more)
        return onert_cli.evaluate(tmp_path / "out.tflite", *circles)["per_class"][0]["recall"]

    assert recall() > 0.7 > 0.4 > recall(class_weights="1,1,1,1")


def test_validation_pictures_with_no_object_are_refused(shapes, tmp_path):
    images, labels = data_of(shapes(24, size=64))
    (empty := tmp_path / "empty.json").write_text(json.dumps(json.loads(labels.read_text()) | {"annotations": []}))
    with pytest.raises(DataError, match="a blind model would score best"):
        onert_cli.fit(SHAPES, images, labels, tmp_path / "out.tflite", val_data=images, val_labels=empty)


def test_a_rare_class_does_not_vanish_from_a_fomo(tmp_path):
    """One picture in eight has a red dot, and all have white ones."""
    random, lines = np.random.default_rng(0), ["filename,class,xmin,ymin,xmax,ymax"]
    for number in range(32):
        pixels = random.integers(0, 60, (64, 64, 3), np.uint8)
        for place, cell in enumerate(random.choice(16, 4, replace=False)):
            is_rare, (top, left) = place == number % 8 == 0, np.multiply(divmod(cell, 4), 16) + 2
            pixels[top : top + 5, left : left + 5] = (255, 90, 90) if is_rare else 255
            lines.append(f"{number}.png,{'rare' if is_rare else 'common'},{left},{top},{left + 5},{top + 5}")
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
    (labels := tmp_path / "boxes.csv").write_text("\n".join(lines))
    model, options = saved(tmp_path, fomo(2, "int8", 64)), {"class_names": "common,rare"}

    def recalls(**more):
        result = onert_cli.fit(model, tmp_path, labels, **options, **QUICK, epochs=12, **more)
        return [row["recall"] for row in result["after"]["per_class"]], result["warnings"]

    assert min(recalls()[0]) >= 0.75
    unweighed, warnings = recalls(class_weights="1,0.01")
    assert unweighed[1] == 0
    assert "The model finds no 'rare' at all." in warnings


def test_too_many_objects_are_warned_of_until_the_limit_is_raised(shapes, tmp_path):
    model, data = saved(tmp_path, ssd(dtype="uint8", size=64, max_detections=2)), data_of(shapes(24, size=64))
    assert (
        "more objects than the 2 that the model can return, up to 3" in onert_cli.evaluate(model, *data)["warnings"][0]
    )
    raised = onert_cli.fit(model, *data, max_detections=20, epochs=0)
    assert not any("more objects" in warning for warning in raised["warnings"])
    assert len(litert_results(raised["output"], data[0].parent)) > 2 * 24


def test_a_cramped_range_of_logits_is_widened(corpus, shapes, tmp_path):
    """This file's scores end at 0.83."""
    model, data = corpus / "public/sup_ssd_mobilenet_uint8_meta.tflite", data_of(shapes(2, kinds=("ring",)))
    result = onert_cli.fit(model, *data, tmp_path / "out.tflite", add_classes=1, epochs=0, ranges="auto")
    (logits,) = (row for row in result["new_ranges"] if row["name"] == "concat_1")
    assert logits["before"][1] < 2 < 7 < logits["after"][1]


def test_a_yolo_is_letterboxed_and_scaled_with_no_metadata(shapes, tmp_path):
    (chosen,) = onert_cli.evaluate(saved(tmp_path, yolov5()), *data_of(shapes()))["preprocessing"]
    assert (chosen["resize"], chosen["std"], chosen["origin"]) == ("letterbox", [255], "family")


def test_arrays_on_a_yolo_are_plain_targets(tmp_path):
    model, x = saved(tmp_path, yolov5()), np.random.default_rng(0).uniform(0, 1, (4, 32, 32, 3)).astype("f4")
    assert onert_cli.evaluate(model, x, onert_cli.predict(model, x), loss="mse")["loss"] == 0


def test_a_label_file_beside_the_model_keeps_its_background(shapes, tmp_path):
    model = saved(tmp_path, ssd(dtype="uint8"))
    (tmp_path / "out").mkdir()
    (tmp_path / "labels.txt").write_text("???\ncat\ndog\nbird\n")
    result = onert_cli.fit(model, *data_of(shapes(kinds=NEW)), tmp_path / "out/new.tflite", classes="auto", epochs=0)
    assert result["label_files"] == [str(tmp_path / "out/labels.txt")]
    assert (tmp_path / "out/labels.txt").read_text() == "???\ncross\nring\n"


def test_a_data_yaml_brings_its_validation_pictures(shapes, tmp_path):
    for part, folder in (("train", shapes()), ("val", shapes(24, size=64))):
        shutil.copytree(folder / "images", tmp_path / "images" / part)
        (tmp_path / "labels" / part).mkdir(parents=True)
        (tmp_path / "labels" / part / "0001.txt").write_text("1 0.5 0.5 0.3 0.3\n")
    (tmp_path / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [b, a]\n")
    result = onert_cli.fit(saved(tmp_path, yolov5()), tmp_path / "data.yaml", classes="auto", epochs=0)
    assert (result["samples"], result["scored_samples"], result["class_names"]) == (16, 24, ["b", "a"])


@pytest.mark.parametrize(
    ("first_line", "rows", "message"),
    [
        ("", ssd_anchors()[1:], "has 39 anchors, but the model gives scores for 40"),
        ("0.5,0.5,0.1", None, "line 1 has '0.5,0.5,0.1'"),
        ("", ssd_anchors() * 32, "line 2 has .* as shares of the picture's sides"),
        ("# order=zx", None, "line 1 has order=zx"),
        ("# order=xy scale=1,1,1,1", None, "line 1 has scale=1,1,1,1"),
        ("x_min,y_min,width,height", None, "line 1 has 'x_min,.*An anchor is x_center"),
    ],
)
def test_a_bad_file_of_anchors(first_line, rows, message, shapes, tmp_path):
    model, anchors = saved(tmp_path, DETECTORS["ssd_logits"](dtype="int8")), write_anchors(tmp_path, first_line, rows)
    with pytest.raises(DataError, match=message):
        onert_cli.evaluate(model, *data_of(shapes()), anchors=anchors)


def test_anchors_from_a_file_give_the_boxes_of_those_in_the_metadata(shapes, tmp_path):
    models = [saved(tmp_path, ssd(dtype="int8", anchors=kind, background=False), kind) for kind in ("metadata", "none")]
    heading = "# order=yx, scales=10, 10, 5, 5\nwidth,height,x_center,y_center"
    anchors, pictures = write_anchors(tmp_path, heading, ssd_anchors()[:, [2, 3, 0, 1]]), shapes() / "images/0001.png"
    inside = onert_cli.predict(models[0], pictures, boxes=True)["detections"]
    assert onert_cli.predict(models[1], pictures, anchors=anchors)["detections"][0] == inside[0]


def test_the_coding_of_offsets_is_found_from_the_model(shapes, tmp_path):
    """The sample detector without its operator has a softmax, which suggests another order than it has."""
    file = read_model(SHAPES)
    offsets, scores, anchors = file.model.main.operations[-1].inputs
    stored = schema.ModelT.InitFromPackedBuf(SHAPES.read_bytes())
    stored.subgraphs[0].operators.pop()
    stored.subgraphs[0].outputs, stored.metadata, stored.signatureDefs = [offsets, scores], None, None
    builder = flatbuffers.Builder()
    builder.Finish(stored.Pack(builder), b"TFL3")
    model = saved(tmp_path, bytes(builder.Output()))
    anchors = write_anchors(tmp_path, rows=file.model.main.operands[anchors].values()[:, [1, 0, 3, 2]])
    data, names = data_of(shapes(24, size=64)), "circle,square,triangle"
    score = onert_cli.evaluate(model, *data, anchors=anchors, input_std=255, class_names=names)
    assert score["map"] == pytest.approx(onert_cli.evaluate(SHAPES, *data)["map"], abs=0.02)


@pytest.mark.parametrize(
    ("model", "options", "error", "message"),
    [
        ("ssd_logits", {}, UsageError, "does not carry its 40 anchors"),
        ("ssd", {"anchors": "anchors.csv"}, UsageError, "needs no --anchors"),
        ("yolov8", {"max_detections": 5}, UsageError, "--max-detections"),
        ("yolov8", {"ignore_label": 1}, UsageError, "--ignore-label is for masks"),
        ("yolov8", {"loss": "mse"}, UsageError, "its own loss"),
        ("yolov8", {"classes": 2}, DataError, "boxes of 3 classes.*--classes is 2"),
        ("yolov8", {"class_names": "a,b"}, UsageError, "2 names, but there are 3 classes"),
        (
            "yolov8",
            {"class_names": "a,b,c"},
            DataError,
            "labels.json.*has the class .*but the classes are 'a', 'b', 'c'",
        ),
    ],
)
def test_wrong_usage(model, options, error, message, shapes, tmp_path):
    with pytest.raises(error, match=message):
        onert_cli.fit(saved(tmp_path, DETECTORS[model](dtype="int8")), *data_of(shapes()), **options)


@pytest.mark.parametrize("options", [{"classes": 1}, {"max_detections": 5}, {"anchors": "anchors.csv"}])
def test_a_detectors_options_are_refused_elsewhere(options):
    with pytest.raises(UsageError, match="detector"):
        onert_cli.fit(SAMPLES / "digits.tflite", *(SAMPLES / f"digits_test_{name}.npy" for name in "xy"), **options)
