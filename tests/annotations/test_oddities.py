"""What is odd or wrong in annotations gets the usual treatment, or a message with the file and line."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image

from onert_cli import limits
from onert_cli.data.boxes import CROWD, DIFFICULT, PLAIN
from onert_cli.errors import DataError, UsageError
from tests.annotations.support import (
    EXPECTED,
    HEADER,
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
)
from tests.readers.support import everything, wanted

IMAGES = under("images", PICTURES)
CAT = EXPECTED["a.png"][:1]
MENDED = {
    "c.png,cat,30,-5,50,10": ([("cat", 30, 0, 40, 10)], "Cut 1 box at the picture's edge"),
    "c.png,cat,20,10,4,2": (CAT, "Swapped the corners of 1 box"),
    "c.png,cat,5,5,5,9": ([], "Left out 1 box with no width or no height"),
    "c.png,cat,0,5,1e-300,9": ([], "Left out 1 box with no width or no height"),
    "c.png,cat,41,5,50,9": ([], "Left out 1 box outside the picture"),
    "a.png,cat,4,2,20,10": ([], "Left out 1 box equal to an earlier one"),
    "gone.png,cat,4,2,20,10": ([], "Left out the annotations of 1 missing picture"),
    "old/a.png,cat,1,2,3,4": ([], "Left out 1 annotation for a picture that another one describes"),
    "c.png,Cat,4,2,20,10": ([("Cat", 4, 2, 20, 10)], "others have 'cat'"),
}


@pytest.mark.parametrize("row", MENDED)
def test_a_faulty_box_is_mended_or_left_out_with_its_line(tmp_path, row):
    boxes, words = MENDED[row]
    labels = load(tmp_path, IMAGES | {"x.csv": f"{TABLE}{row}\n"}, "x.csv").labels
    assert in_pixels(labels) == EXPECTED | {"c.png": boxes}
    (warning,) = labels.warnings
    assert words in warning
    assert "x.csv, line 6" in warning


def test_a_stray_click_in_voc_is_empty_and_fractions_measure_from_the_edge(tmp_path):
    files = voc_files() | {"c.xml": voc("c.png", [("cat", 4, 2, 5, 3)]), "b.xml": voc("b.png", [("dog", 1.5, 2, 9, 9)])}
    labels = load(tmp_path, IMAGES | under("xml", files), "xml").labels
    assert in_pixels(labels) == EXPECTED | {"b.png": [("dog", 2.5, 3, 9, 9)]}
    assert "c.xml, line 4" in labels.warnings[0]


@pytest.mark.parametrize("decimals", [".0", ",0"])
def test_whole_decimals_in_voc_measure_from_the_edge_too(tmp_path, decimals):
    files = voc_files() | {"b.xml": voc("b.png", [("dog", 1.0, 2.0, 9.0, 9.0)]).replace(".0", decimals)}
    assert in_pixels(load(tmp_path, IMAGES | under("xml", files), "xml").labels)["b.png"] == [("dog", 2, 3, 9, 9)]


def test_an_unsure_detection_is_no_label(tmp_path):
    table = "filename,class,xmin,ymin,xmax,ymax,score\na.png,cat,4,2,20,10,0.9\na.png,dog,1,1,9,9,0.01\n"
    labels = load(tmp_path, IMAGES | {"x.csv": table}, "x.csv").labels
    assert in_pixels(labels)["a.png"] == [("cat", 4, 2, 20, 10)]
    assert "left out 1 row with a score below 0.3" in " ".join(labels.notes)


def test_crowds_and_difficult_boxes_are_flagged_and_not_counted(tmp_path):
    document = coco()
    document["annotations"][1]["iscrowd"] = 1
    files = IMAGES | {"x.json": document} | under("xml", voc_files(inside="<difficult>1</difficult>"))
    labels = load(tmp_path, files, "x.json").labels
    assert labels.boxes(0).flags.tolist() == [PLAIN, CROWD]
    assert objects_by_class(labels) == [1, 1]
    assert load(tmp_path, {}, "xml").labels.boxes(0).flags.tolist() == [DIFFICULT] * 2


def test_pictures_with_no_annotation(tmp_path):
    files = IMAGES | {"labels/a.txt": YOLO["a.txt"], "labels/gone.txt": YOLO["b.txt"], "labels/README.txt": "Hello"}
    labels = load(tmp_path, files, "labels").labels
    assert [len(labels.boxes(index)) for index in range(len(labels))] == [2, 0, 0]
    assert "gone.txt, line 1" in labels.warnings[0]
    assert "2 pictures with no annotation" in labels.warnings[1]
    # COCO lists its negatives, and a table shares its folder with the tables beside it.
    assert list(in_pixels(load(tmp_path, {"x.json": coco({"a.png": CAT})}, "x.json").labels)) == ["a.png"]
    tables = {"train.csv": f"{HEADER}a.png,cat,4,2,20,10", "test.csv": f"{HEADER}b.png,cat,4,2,20,10"}
    assert in_pixels(load(tmp_path, tables, "train.csv").labels) == {"a.png": CAT, "c.png": []}


@pytest.mark.parametrize(("size", "is_doubtful"), [((80, 40), False), ((80, 80), True)])
def test_boxes_follow_pictures_that_were_resized(tmp_path, size, is_doubtful):
    document = coco({"a.png": [("cat", 8, size[1] / 10, 40, size[1] / 2)]}, size=size)
    labels = load(tmp_path, IMAGES | {"x.json": document}, "x.json").labels
    assert (in_pixels(labels), bool(labels.warnings)) == ({"a.png": CAT}, is_doubtful)


def save_turned(path, orientation):
    """Stored as 40 x 20, and white in CAT's box."""
    image, exif = Image.new("L", (40, 20)), Image.Exif()
    image.paste(255, CAT[0][1:])
    exif[ExifTags.Base.Orientation] = orientation
    path.parent.mkdir(exist_ok=True)
    image.save(path, exif=exif, quality=100) if path.suffix == ".jpg" else image.save(path, exif=exif)


def assert_boxes_are_on_white(opened):
    for index, pixels in enumerate(everything(opened.samples)):
        box = Image.fromarray(pixels[..., 0] > 127).getbbox()
        np.testing.assert_allclose(opened.labels.boxes(index).corners[0] * 40, box, atol=0.01)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
def test_boxes_of_a_tool_that_ignores_exif_are_turned(tmp_path, suffix):
    names = [f"{orientation}.{suffix}" for orientation in range(1, 9)]
    for orientation, name in enumerate(names, 1):
        save_turned(tmp_path / "images" / name, orientation)
    opened = load(tmp_path, {"x.json": coco(dict.fromkeys(names, CAT))}, "x.json", tensor=wanted(40, 40, 1))
    assert_boxes_are_on_white(opened)
    assert "Turned the boxes of 7 pictures" in opened.labels.notes[0]


def test_boxes_of_a_tool_that_obeys_exif_stay(tmp_path):
    save_turned(tmp_path / "images" / "a.jpg", 6)
    save_turned(tmp_path / "images" / "b.jpg", 3)
    files = {"xml/a.xml": voc("a.jpg", [("cat", 10, 4, 18, 20)], (20, 40))}
    files["xml/b.xml"] = voc("b.jpg", [("cat", 20, 10, 36, 18)])
    files |= {"labels/a.txt": "0 0.7 0.3 0.4 0.4", "labels/b.txt": "0 0.7 0.7 0.4 0.4"}
    for labels in ("xml", "labels"):
        assert_boxes_are_on_white(load(tmp_path, files, labels, tensor=wanted(40, 40, 1)))


def changed(section, **keys):
    document = coco()
    document[section][1] |= keys
    return document


def line_of(document, words):
    """Of the brace that opens the object whose first key these words are."""
    text = json.dumps(document, indent=1)
    return text[: text.rindex(words)].count("\n")


SHORT = changed("annotations", id=77, bbox=[1, 2], note='a brace, "}", in a string')
REFUSED = [
    ("x.json", SHORT, f"x.json, line {line_of(SHORT, ': 77')}, annotations[1] has no bbox"),
    ("x.json", changed("annotations", image_id=3), "annotations[1]: no image has the id 3"),
    ("x.json", changed("annotations", category_id=0), "no category has the id 0"),
    ("x.json", changed("annotations", bbox=[1, 2, float("nan"), 4]), "'nan', which is not a usable number"),
    ("x.json", {"images": [{"file_name": "a.png"}]}, "images[0] has no id"),
    ("x.json", changed("images", id=10), "images[1]: the id 10 is used twice"),
    ("x.json", changed("images", width=20, height=40), "lost its EXIF rotation"),
    ("x.json", '{"images": [\n{"id": 1,,}]}', "x.json, line 2, column 10"),
    ("x.json", [{"image": "a.png", "annotations": []}], "not COCO's"),
    ("x.json", "[" * 100_000, "nested too deeply"),
    ("x.json", coco({"z.png": CAT}), "is for 'z.png', and the pictures have names such as 'a.png'"),
    ("xml/a.xml", voc("a.png", CAT).replace(">20</xmax", ">2o</xmax"), "a.xml, line 6: <xmax> is '2o'"),
    ("xml/a.xml", voc("a.png", [("R&D", 1, 2, 3, 4)]), "a.xml, line 4 is not valid XML"),
    ("xml/a.xml", voc("a.png", [("", 1, 2, 3, 4)]), "a.xml, line 4: the class has no name"),
    ("xml/a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotation/>', "declares an entity"),
    ("labels/a.txt", "\n0 12 6 16 8", "a.txt, line 2: 16 is not a share"),
    ("labels/a.txt", "0 0.3 0.3 0.4 0.4 0.98", "a.txt, line 1 has 6 values"),
    ("labels/a.txt", "cat 0.3 0.3 0.4 0.4", "the class index is 'cat'"),
    ("labels/a.txt", "2 0.3 0.3 0.4 0.4", "classes.txt names only 0 to 1"),
    ("x.csv", TABLE.replace("30,15", "30,"), "x.csv, line 3, the box's bottom: the cell is empty"),
    ("x.csv", "a.png,1,4,2,20,10\n", "x.csv, line 1: cannot tell which columns"),
    ("x.csv", f"{HEADER}a.png,cat,30,12,5,5\nb.png,cat,20,10,8,8", "another order or unit"),
    ("x.csv", b"PK\3\4\0\0\x81", "x.csv is not text"),
    ("x.ods", "", "is a spreadsheet"),
]


@pytest.mark.parametrize(("file", "content", "words"), REFUSED, ids=[row[2] for row in REFUSED])
def test_a_file_that_cannot_be_understood_is_refused(tmp_path, file, content, words):
    with pytest.raises(DataError, match=re.escape(words)):
        load(tmp_path, IMAGES | {"classes.txt": "cat\ndog", file: content}, file.partition("/")[0])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("train: images\nnames: [cat\nnc: 2", "data.yaml, line 3 is not valid YAML"),
        ("train: images\nnc: 3\nnames: [cat, dog]", "`nc` is 3, but `names` has 2"),
        ("train: images\nnames: {1: cat, 2: dog}", "numbered from 0"),
        ("train: ../train/images\nnames: [cat, dog]", "`train` is ../train/images, which is not in"),
        ("names: [cat, dog]", "has no `train`"),
    ],
)
def test_a_faulty_data_yaml_is_refused(tmp_path, text, words):
    with pytest.raises(DataError, match=re.escape(words)):
        load(tmp_path, IMAGES | under("labels", YOLO) | {"data.yaml": text}, None, "data.yaml")


def test_what_could_mean_two_things_is_refused(tmp_path):
    with pytest.raises(UsageError, match="Pass --val-labels"):
        load(tmp_path, IMAGES, None, flag="--val-labels")
    with pytest.raises(DataError, match="several files of annotations"):
        load(tmp_path, {"one.json": coco(), "two.json": coco()}, None)
    with pytest.raises(DataError, match="Save them all in one format"):
        load(tmp_path, {"mixed/a.xml": voc("a.png", CAT), "mixed/b.txt": YOLO["b.txt"]}, "mixed")
    with pytest.raises(DataError, match=r"could be .*a\.jpg or .*a\.png"):
        load(tmp_path, {"images/a.jpg": None} | under("labels", YOLO), "labels")


def test_an_unknown_class_is_refused_with_its_line(tmp_path):
    with pytest.raises(DataError, match=r"x\.csv, line 3 has the class 'dog'"):
        load(tmp_path, IMAGES | {"x.csv": TABLE}, "x.csv").labels.for_classes(["cat", "cow"], 2)


@pytest.mark.parametrize("name", ["ANNOTATION_BYTES", "BOXES_IN_A_PICTURE", "BOX_CLASSES"])
def test_limits(tmp_path, monkeypatch, name):
    monkeypatch.setattr(limits, name, replace(getattr(limits, name), most=1))
    with pytest.raises(DataError, match=f"past the limit of 1 {getattr(limits, name).what}"):
        load(tmp_path, IMAGES | {"x.csv": TABLE}, "x.csv")
