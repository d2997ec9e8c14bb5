"""Writes seeded random samples and labels for a model: KIND MODEL SAMPLES LEVELS X Y"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.workloads import ARRAYS, BOX_CLASSES, BOXES, JPEGS, TOKENS
from onert_cli.formats import read_model
from onert_cli.ir import Graph

PHOTOGRAPH = (640, 480)
# As in COCO, on average.
BOXES_IN_A_PICTURE = 7


def arrays(graph: Graph, samples: int, levels: int, x_path: Path, y_path: Path) -> None:
    x_shape, y_shape = (graph.operands[ends[0]].shape[1:] for ends in (graph.inputs, graph.outputs))
    # A generator each, so that a short file is the start of a longer one.
    x_rng, y_rng = np.random.default_rng(0).spawn(2)
    x = x_rng.integers(levels, size=(samples, *x_shape), dtype=np.uint8)
    np.save(x_path, x)
    if graph.operations[-1].opcode == "SOFTMAX":
        np.save(y_path, y_rng.integers(y_shape[-1], size=(len(x), *y_shape[:-1]), dtype=np.int32))
    else:
        np.save(y_path, x.astype(np.float32))


def tokens(graph: Graph, samples: int, levels: int, x_path: Path, y_path: Path) -> None:
    """Full-length sentences, drawn evenly from the whole vocabulary."""
    x_rng, y_rng = np.random.default_rng(0).spawn(2)
    ids = x_rng.integers(levels, size=(samples, *graph.operands[graph.inputs[0]].shape[1:]), dtype=np.int32)
    np.savez(x_path, input_ids=ids, attention_mask=np.ones_like(ids))
    np.save(y_path, y_rng.integers(2, size=samples, dtype=np.int32))


def _photograph(number: int, levels: int) -> Image.Image:
    """Smooth shapes with some grain, which JPEG compresses about as it does a real one."""
    rng = np.random.default_rng(number)
    shapes = Image.fromarray(rng.integers(levels, size=(12, 16, 3), dtype=np.uint8)).resize(PHOTOGRAPH)
    return Image.fromarray((shapes + rng.normal(0, 8, (*PHOTOGRAPH[::-1], 1))).clip(0, 255).astype(np.uint8))


def photographs(graph: Graph, samples: int, levels: int, x_path: Path, y_path: Path) -> None:
    x_path.mkdir()
    for number in range(samples):
        _photograph(number, levels).save(x_path / f"{number:05}.jpg")
    classes = graph.operands[graph.outputs[0]].shape[-1]
    np.save(y_path, np.random.default_rng(0).integers(classes, size=samples, dtype=np.int32))


def boxes(graph: Graph, samples: int, levels: int, x_path: Path, y_path: Path) -> None:
    x_path.mkdir()
    images, annotations, rng = [], [], np.random.default_rng(0)
    for number in range(samples):
        images.append({"id": number, "file_name": f"{number:05}.jpg", "width": PHOTOGRAPH[0], "height": PHOTOGRAPH[1]})
        _photograph(number, levels).save(x_path / f"{number:05}.jpg")
        for index in range(BOXES_IN_A_PICTURE):
            box = (rng.uniform([0, 0, 0.1, 0.1], [0.6, 0.6, 0.4, 0.4]) * (PHOTOGRAPH * 2)).tolist()
            annotations.append(
                {"id": len(annotations), "image_id": number, "category_id": index % BOX_CLASSES, "bbox": box}
            )
    categories = [{"id": index, "name": f"kind {index}"} for index in range(BOX_CLASSES)]
    y_path.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))


MAKERS = {ARRAYS: arrays, TOKENS: tokens, BOXES: boxes, JPEGS: photographs}

if __name__ == "__main__":
    kind, model, samples, levels, x, y = sys.argv[1:]
    MAKERS[kind](read_model(model).model.main, int(samples), int(levels), Path(x), Path(y))
