"""Every tool's files give the same samples."""

import json
import subprocess
import sys

import numpy as np
import pytest

from onert_cli.data.readers.annotation_signs import looks_annotated
from onert_cli.data.readers.annotations import has_validation, open_annotated, open_unannotated
from tests.annotations.support import (
    CVAT,
    EXPECTED,
    PICTURES,
    TABLE,
    YOLO,
    coco,
    in_pixels,
    load,
    objects_by_class,
    under,
    voc,
    voc_files,
    write,
)
from tests.readers.support import everything, wanted

IMAGES = under("images", PICTURES)
NAMES = "cat\ndog\n"
ROWS = [(name, *box) for name, boxes in EXPECTED.items() for box in boxes]
PARENT = {"id": 0, "name": "dog", "supercategory": "none"}
PART = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>3</xmax><ymax>3</ymax></bndbox></part>"


def table(header, form, negative="c.png", end="\n"):
    """`form` has a row's cells by name."""
    keys = [dict(f=f, c=c, l=x, t=y, r=r, b=b, w=r - x, h=b - y) for f, c, x, y, r, b in ROWS]  # noqa: C408
    shares = [{key.upper(): each[key] / (40 if key in "lr" else 20) for key in "ltrb"} for each in keys]
    rows = [form.format(**one, **other) for one, other in zip(keys, shares, strict=True)]
    return end.join([*[header] * bool(header), *rows, negative, ""])


def without_boxes(document):
    for annotation in document["annotations"]:
        left, top, width, height = annotation.pop("bbox")
        annotation["segmentation"] = [[left, top, left + width, top, left, top + height]]
        annotation["image_id"] = str(annotation["image_id"])
    return document


BESIDE_IMAGES = {
    "coco": ("x.json", coco()),
    "coco from PowerShell": ("x.json", json.dumps(coco()).encode("utf-16")),
    "coco with outlines and ids as text": ("x.json", without_boxes(coco())),
    "coco from Label Studio": ("x.json", coco(prefix="..\\..\\media\\upload\\4\\", first_id=0, size=(None, None))),
    "coco from Roboflow": ("x.json", coco(more_categories=[PARENT | {"name": "pets"}], supercategory="pets")),
    "coco from Roboflow, named as a class": ("x.json", coco(more_categories=[PARENT], supercategory="dog")),
    "coco for Model Maker": ("x.json", coco(more_categories=[{"id": 0, "name": "background"}])),
    "coco, converted pictures": ("x.json", json.dumps(coco()).replace("a.png", "A.JPG")),
    "cvat": ("annotations.xml", CVAT),
    "csv": ("x.csv", TABLE),
    "csv, joined": ("x.csv", TABLE.replace("b.png", TABLE.split("\n")[0] + "\nb.png")),
    "csv from pandas": (
        "x.csv",
        table(",filename,width,height,class,xmin,ymin,xmax,ymax", "0,{f},40,20,{c},{l},{t},{r},{b}", "0,c.png"),
    ),
    "csv from VoTT": ("x.csv", table('"image","xmin","ymin","xmax","ymax","label"', '"{f}",{l},{t},{r},{b},"{c}"')),
    "csv from makesense": (
        "x.csv",
        table(
            "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height",
            "{c},{l},{t},{w},{h},{f},40,20",
            ",,,,,c.png",
        ),
    ),
    "csv with sizes": ("x.csv", table("image,label,x,y,width,height", "{f},{c},{l},{t},{w},{h}")),
    "csv with centres": (
        "x.csv",
        "file,class,x (center),y (center),w (px),h (px)\na.png,cat,12,6,16,8\na.png,dog,20,10,20,10\n"
        "b.png,dog,20,10,40,20\nc.png\n",
    ),
    "csv in shares, other order": (
        "x.csv",
        table("ImageID,LabelName,XMin,XMax,YMin,YMax", "{f},{c},{L},{R},{T},{B}").replace(".png", ""),
    ),
    "csv for RetinaNet": ("x.csv", table("", "/data/{f},{l},{t},{r},{b},{c}", "c.png,,,,,")),
    "csv for Model Maker": ("x.csv", table("", "TRAINING,gs://bucket/{f},{c},{L},{T},,,{R},{B},,", "TRAINING,c.png")),
    "csv from a German Excel": (
        "x.csv",
        table(
            "Boxen für Tiere;;\r\n;;\r\nFile name;Class;X min (px);Y min (px);X max (px);Y max (px)",
            "{f};{c} ;{l},0;{t},0;{r};{b};;",
            end="\r\n",
        ).encode("cp1252"),
    ),
    "csv with thousands": (
        "x.csv",
        "file;width;height;class;xmin;ymin;xmax;ymax\na.png;4.000;2.000;cat;400,0;200;2.000;1.000\n"
        "a.png;4.000;2.000;dog;1.000;500;3.000;1.500\nb.png;4.000;2.000;dog;0;0;4.000;2.000\nc.png\n",
    ),
    "csv as Excel's UTF-8": ("x.csv", TABLE.encode("utf-8-sig")),
    "csv as Excel's Unicode text": ("x.txt", TABLE.replace(",", "\t").encode("utf-16")),
}
# The files, --data and --labels.
LAYOUTS = {
    **{name: (IMAGES | {file: content}, "images", file) for name, (file, content) in BESIDE_IMAGES.items()},
    "voc": (IMAGES | under("xml", voc_files()), "images", "xml"),
    "voc with parts, and no size": (IMAGES | under("xml", voc_files(size=(0, 0), inside=PART)), "images", "xml"),
    "voc from LabelImg, renamed since": (
        IMAGES | under("images", voc_files() | {"a.xml": voc("b.png", EXPECTED["a.png"])}),
        "images",
        None,
    ),
    "voc's own folders": (
        under("JPEGImages", PICTURES) | under("SegmentationClass", PICTURES) | under("Annotations", voc_files()),
        ".",
        None,
    ),
    "yolo from LabelImg": (IMAGES | under("images", YOLO | {"classes.txt": NAMES}), "images", "images"),
    "yolo from Label Studio": (IMAGES | under("labels", YOLO) | {"classes.txt": NAMES, "notes.json": {}}, ".", None),
    "yolo from CVAT": (
        under("obj", PICTURES) | under("obj", YOLO) | {"obj.names": NAMES, "train.txt": "data/obj/a.png\n"},
        ".",
        None,
    ),
    "yolo from Notepad": (
        IMAGES
        | {"classes.txt": "cat\r\ndog".encode("utf-8-sig")}
        | under("labels", {name: text.replace("\n", " \r\n\r\n").encode("utf-8-sig") for name, text in YOLO.items()}),
        "images",
        "labels",
    ),
    "yolo outlines": (
        IMAGES | under("labels", YOLO | {"b.txt": "1 0 0 1 0.5 0.5 1"}) | {"classes.txt": NAMES},
        "images",
        "labels",
    ),
    "yolo with keypoints": (
        IMAGES
        | under("labels", {name: text.replace("\n", " 0.1 0.9\n") for name, text in YOLO.items()})
        | {"data.yaml": "names: [cat, dog]\nkpt_shape: [1, 2]\n"},
        "images",
        "labels",
    ),
    "data.yaml from Roboflow": (
        under("train/images", PICTURES)
        | under("train/labels", YOLO)
        | {"data.yaml": "train: ../train/images\nval: ../valid/images\n\nnc: 2\nnames: ['cat', 'dog']\n"},
        "data.yaml",
        None,
    ),
    "data.yaml of another machine": (
        under("images/train", PICTURES)
        | under("labels/train", YOLO)
        | {"data.yaml": "path: /content/pets\ntrain: D:\\pets\\images\\train\nval:\nnames:\n  1: dog\n  0: cat\n"},
        ".",
        None,
    ),
    "data.yaml from CVAT": (
        under("images/train", PICTURES)
        | under("labels/train", YOLO)
        | {"train.txt": "".join(f"data/images/train/{name}\n" for name in PICTURES)}
        | {"data.yaml": "path: .\ntrain: train.txt\nnames: {0: cat, 1: dog}\n"},
        "data.yaml",
        None,
    ),
    "a coco file as the data": (IMAGES | {"labels.json": coco()}, "labels.json", None),
    "a table as the data": (IMAGES | {"x.tsv": TABLE.replace(",", "\t")}, "x.tsv", None),
    "a coco file beside the data": (IMAGES | {"labels.json": coco()}, "images", None),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_boxes(tmp_path, layout):
    files, data, labels = LAYOUTS[layout]
    opened = load(tmp_path, files, labels, data)
    found = {name.rpartition("/")[2]: boxes for name, boxes in in_pixels(opened.labels).items()}
    assert found == EXPECTED
    assert (opened.labels.class_names, opened.labels.warnings) == (("cat", "dog"), ())
    assert everything(opened.samples).shape == (3, 8, 8, 3)
    assert looks_annotated(tmp_path / data, labels and tmp_path / labels)


def test_arrays_and_tables_of_numbers_are_not_boxes(tmp_path):
    write(tmp_path, IMAGES | {"y.csv": "1,2,3,4\n"})
    assert not any(looks_annotated(tmp_path / "images", y) for y in (tmp_path / "y.csv", "y.npy", np.zeros(3)))
    script = "import sys, onert_cli.data.readers.annotation_signs; sys.exit('PIL' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_three_formats_of_real_data_agree(tasks):
    folder = tasks / "cells" / "test"
    first, *others = (
        open_annotated(folder / "images", folder / name, wanted(8, 8, 3)).labels
        for name in ("labels.json", "Annotations", "labels")
    )
    stated = json.loads((folder / "labels.json").read_text())
    assert sum(objects_by_class(first)) == len(stated["annotations"])
    for other in others:
        assert (other.class_names, other.warnings) == (first.class_names, ())
        # YOLO's files have five decimals.
        np.testing.assert_allclose(everything(other), everything(first), atol=1e-5)


def test_a_stated_order_of_classes_holds_and_unused_ones_stay(tmp_path):
    document = coco(first_id=9, more_categories=[{"id": 11, "name": "ant"}])
    labels = load(tmp_path, IMAGES | {"x.json": document}, "x.json").labels
    assert (labels.class_names, labels.has_order, labels.used_names) == (("cat", "dog", "ant"), True, {"cat", "dog"})
    assert not load(tmp_path, under("xml", voc_files()), "xml").labels.has_order
    assert load(tmp_path, {"classes.txt": "dog\ncat"}, "xml").labels.class_names == ("dog", "cat")


def test_yaml_leaves_names_as_they_are_written(tmp_path):
    files = IMAGES | under("labels", YOLO) | {"data.yaml": "train: images\nval: ./images\nnames: [no, 007]"}
    assert load(tmp_path, files, None, "data.yaml").labels.class_names == ("no", "007")
    assert not has_validation(tmp_path / "data.yaml")


def test_splits(tmp_path):
    files = under("images/train", PICTURES[:1]) | under("images/val", PICTURES[1:])
    files |= {"labels/train/a.txt": YOLO["a.txt"], "labels/val/b.txt": YOLO["b.txt"]}
    files["data.yaml"] = "train: images/train\nval: images/val\nnames: [cat, dog]"
    files["x.csv"] = "TRAIN,a.png,cat,0.1,0.1,,,0.5,0.5,,\nVALIDATE,b.png,dog,0,0,,,1,1,,\nVALIDATE,c.png\n"
    for data, labels in (("data.yaml", None), ("images", "x.csv")):
        for split, names in (("train", ["a.png"]), ("val", ["b.png", "c.png"])):
            assert [
                each.path.name for each in load(tmp_path, files, labels, data, split=split).labels.pictures
            ] == names
    assert has_validation(tmp_path)
    assert len(open_unannotated(tmp_path / "data.yaml", wanted(8, 8, 3)).pictures) == 2


def test_folders_tell_pictures_of_one_name_apart(tmp_path):
    boxes = {"day/1.png": EXPECTED["a.png"], "night/1.png": EXPECTED["b.png"], "1.png": []}
    assert in_pixels(load(tmp_path, under("images", list(boxes)) | {"x.json": coco(boxes)}, "x.json").labels) == boxes


def test_classes_are_renumbered_for_a_model(tmp_path):
    labels = load(tmp_path, IMAGES | under("labels", YOLO), "labels").labels
    assert labels.class_names == ("0", "1")
    assert labels.for_classes(["ant", "bee", "cow"], 3).boxes(0).classes.tolist() == [0, 1]
    named = load(tmp_path, {"x.csv": TABLE}, "x.csv").labels.for_classes(["ant", "Dog", "cat"], 3)
    assert everything(named)[..., 4].tolist() == [[2, 1, -1], [1, -1, -1], [-1, -1, -1]]
    assert objects_by_class(named) == [0, 2, 1]
