"""One small data set, as each tool saves it. Three pictures of 40 x 20: a cat and a dog, a dog, and nothing."""

import json

import numpy as np
from PIL import Image

from onert_cli.data.box_labels import BoxLabels
from onert_cli.data.readers.annotations import open_annotated
from tests.readers.support import wanted

PICTURES = ("a.png", "b.png", "c.png")
SIZE = (40, 20)
EXPECTED = {"a.png": [("cat", 4, 2, 20, 10), ("dog", 10, 5, 30, 15)], "b.png": [("dog", 0, 0, 40, 20)], "c.png": []}
YOLO = {"a.txt": "0 0.3 0.3 0.4 0.4\n1 0.5 0.5 0.5 0.5\n", "b.txt": "1 0.5 0.5 1 1\n", "c.txt": ""}
HEADER = "filename,class,xmin,ymin,xmax,ymax\n"
TABLE = HEADER + "a.png,cat,4,2,20,10\na.png,dog,10,5,30,15\nb.png,dog,0,0,40,20\nc.png\n"
CVAT = """<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version>
<meta><job><labels><label><name>cat</name></label><label><name>dog</name></label></labels></job></meta>
<image id="0" name="a.png" width="40" height="20">
<box label="cat" occluded="0" xtl="8.00" ytl="-2.00" xbr="16.00" ybr="14.00" rotation="90.00" z_order="0"></box>
<polygon label="dog" points="10.00,5.00;30.00,7.50;12.00,15.00"/><tag label="cat"/></image>
<image id="1" name="b.png" width="40" height="20"><box label="dog" xtl="0" ytl="0" xbr="40" ybr="20"/></image>
<image id="2" name="c.png" width="40" height="20"/></annotations>"""


def under(folder, files):
    """Files as {name: content}, in a folder. For a list of names, blank pictures."""
    files = files if isinstance(files, dict) else dict.fromkeys(files)
    return {f"{folder}/{name}": content for name, content in files.items()}


def write(root, files):
    for name, content in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            Image.new("RGB", SIZE).save(path)
        else:
            content = json.dumps(content, indent=1) if isinstance(content, dict | list) else content
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def coco(boxes=EXPECTED, prefix="", first_id=1, size=SIZE, more_categories=(), **category_keys):
    categories = [{"id": first_id + place, "name": name, **category_keys} for place, name in enumerate(["cat", "dog"])]
    images, annotations = [], []
    for number, (name, own) in enumerate(boxes.items()):
        images.append({"id": 10 - number, "file_name": prefix + name, "width": size[0], "height": size[1]})
        for kind, left, top, right, bottom in own:
            ids = {"id": len(annotations), "image_id": 10 - number, "category_id": first_id + (kind == "dog")}
            annotations.append({**ids, "bbox": [left, top, right - left, bottom - top], "iscrowd": 0})
    return {"images": images, "categories": [*more_categories, *categories], "annotations": annotations}


def voc(picture, boxes, size=SIZE, inside="<difficult>0</difficult>"):
    objects = "".join(
        f"\t<object><name>{kind}</name>{inside}\n\t\t<bndbox><xmin>{left + 1}</xmin><ymin>{top + 1}</ymin>\n"
        f"\t\t<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>\n"
        for kind, left, top, right, bottom in boxes
    )
    return (
        f'<annotation verified="yes">\n\t<filename>{picture}</filename><path>C:\\Users\\me\\{picture}</path>\n'
        f"\t<size><width>{size[0]}</width><height>{size[1]}</height></size>\n{objects}</annotation>\n"
    )


def voc_files(**options):
    return {name.replace("png", "xml"): voc(name, boxes, **options) for name, boxes in EXPECTED.items()}


def load(root, files, labels, data="images", tensor=None, **options):
    write(root, files)
    return open_annotated(root / data, labels and root / labels, tensor or wanted(8, 8, 3), **options)


def objects_by_class(source):
    return BoxLabels(source, "boxes", len(source.class_names)).class_counts(np.arange(len(source))).tolist()


def in_pixels(source):
    """Like EXPECTED, for pictures that are stretched to the input."""
    found = {}
    for index, picture in enumerate(source.pictures):
        boxes = source.boxes(index)
        pixels = np.round(boxes.corners * ((picture.width, picture.height) * 2), 3).tolist()
        found[picture.name] = [
            (source.class_names[kind], *box) for kind, box in zip(boxes.classes, pixels, strict=True)
        ]
    return found
