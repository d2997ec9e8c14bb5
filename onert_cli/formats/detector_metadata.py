"""The anchors and the decoding that MediaPipe keeps in a detector's metadata. See schema/detector_metadata.fbs."""

import struct
from dataclasses import dataclass, field

import numpy as np

from onert_cli.errors import ModelError
from onert_cli.formats.flatbuffer import Flatbuffer, Table
from onert_cli.formats.graphs import located
from onert_cli.formats.metadata import ENTRY, described_subgraph
from onert_cli.formats.reader import ModelFile
from onert_cli.formats.schema import load_schema
from onert_cli.ir import Array

NAME = "DETECTOR_METADATA"
_SCHEMA = load_schema("detector_metadata")


@dataclass(frozen=True)
class DetectorMetadata:
    # A row for each box: x and y of the centre, width and height.
    anchors: Array = field(repr=False, compare=False)
    # Every column of the scores, a background's too.
    num_classes: int
    num_boxes: int
    num_coords: int
    keypoint_coord_offset: int
    num_keypoints: int
    num_values_per_keypoint: int
    x_scale: float
    y_scale: float
    w_scale: float
    h_scale: float
    apply_exponential_on_box_size: bool
    sigmoid_score: bool


def read_detector_metadata(file: ModelFile) -> DetectorMetadata | None:
    with located(f"{file.name}: its {NAME}"):
        if (entry := _find_entry(file)) is None:
            return None
        options = _decode(entry)
        fixed, decoding = options["anchors"] and options["anchors"]["fixed"], options["decoding"]
        if fixed is None or decoding is None:
            raise ModelError("it lacks the anchors, or how to decode them")
        columns = _SCHEMA.fields("Anchor")
        anchors = np.array([[anchor[name] for name in columns] for anchor in fixed["anchors"]], np.float32)
        read = DetectorMetadata(anchors.reshape(-1, 4), **{name: decoding[name] for name in _SCHEMA.fields("Decoding")})
        scales = np.array([read.x_scale, read.y_scale, read.w_scale, read.h_scale])
        if len(anchors) != read.num_boxes:
            raise ModelError(f"it has {len(anchors):,} anchors for {read.num_boxes:,} boxes")
        if not (np.isfinite(anchors).all() and np.isfinite(scales).all() and scales.all()):
            raise ModelError("its anchors and scales must be finite, and no scale 0")
        return read


def change_class_count(file: ModelFile, content: bytearray, change: int) -> None:
    """`content` is a copy of the file's metadata."""
    with located(f"{file.name}: its {NAME}"):
        entry = _find_entry(file)
        decoding = entry and _decode(entry)["decoding"]
    if entry is not None and decoding is not None and decoding["num_classes"] > 0:
        position = entry.positions["data"] + decoding.positions["num_classes"]
        struct.pack_into("<i", content, position, decoding["num_classes"] + change)


def _find_entry(file: ModelFile) -> Table | None:
    # A model that never had one is not refused for damage to the rest of its metadata.
    if NAME.encode() not in file.metadata.get(ENTRY, b""):
        return None
    subgraph = described_subgraph(file)
    entries = [] if subgraph is None else subgraph["custom_metadata"]
    return next((entry for entry in entries if entry.text("name") == NAME), None)


def _decode(entry: Table) -> Table:
    return Flatbuffer(entry["data"].tobytes(), _SCHEMA).root
