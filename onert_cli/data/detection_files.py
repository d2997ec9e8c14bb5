"""Detections in their pictures' own pixels, as COCO's results or as a table."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict

from onert_cli.data.boxes import Detections, on_picture
from onert_cli.data.classes import find_class
from onert_cli.data.readers.annotations import Picture
from onert_cli.files import write_atomically
from onert_cli.options import PathLike
from onert_cli.wording import as_cell

DETECTION_SUFFIXES = (".json", ".csv")
_HEADER = ("filename", "class", "xmin", "ymin", "xmax", "ymax", "score")


class Detection(TypedDict):
    image_id: int | str
    file_name: str
    category_id: int | str
    category_name: str
    # Left, top, width and height.
    bbox: list[float]
    score: float


def list_detections(
    pictures: Sequence[Picture],
    found: Sequence[Detections],
    names: Sequence[str],
    category_ids: Mapping[str, int | str] | None = None,
) -> list[Detection]:
    """Each picture's, best first. `found` is in the model's input."""
    ids = _category_ids(names, category_ids or {})
    listed = []
    for picture, detections in zip(pictures, found, strict=True):
        own = on_picture(detections.best_first(), picture.placement)
        pixels = own.corners * ((picture.width, picture.height) * 2)
        for (left, top, right, bottom), index, score in zip(pixels.tolist(), own.classes, own.scores, strict=True):
            listed.append(
                Detection(
                    image_id=picture.id,
                    file_name=picture.name,
                    category_id=ids.get(index, int(index) + 1),
                    category_name=names[index] if index < len(names) else str(index),
                    bbox=[round(value, 2) for value in (left, top, right - left, bottom - top)],
                    score=round(float(score), 6),
                )
            )
    return listed


def write_detections(path: PathLike, detections: Sequence[Detection]) -> None:
    if Path(path).suffix.lower() == ".csv":
        text = _table(detections)
    else:
        text = "[" + ",".join(f"\n{json.dumps(detection)}" for detection in detections) + "\n]\n"
    write_atomically(path, text.encode())


def _category_ids(names: Sequence[str], given: Mapping[str, int | str]) -> dict[int, int | str]:
    """By class index. A class that the COCO file lacks gets an id past all of its own."""
    if not given:
        return {}
    highest = max((each for each in given.values() if isinstance(each, int)), default=0)
    ids: dict[int, int | str] = {index: highest + index + 1 for index in range(len(names))}
    return ids | {index: own for name, own in given.items() for index in find_class(name, names)}


def _table(detections: Sequence[Detection]) -> str:
    table = io.StringIO()
    writer = csv.writer(table, lineterminator="\n")
    writer.writerow(_HEADER)
    for each in detections:
        left, top, width, height = each["bbox"]
        corners = left, top, round(left + width, 2), round(top + height, 2)
        writer.writerow([as_cell(each["file_name"]), as_cell(each["category_name"]), *corners, each["score"]])
    return table.getvalue()
