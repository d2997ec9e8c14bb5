"""Targets that damage detectors, what is appended to them, and files of anchors."""

from contextlib import suppress
from functools import cache

import onert_cli
from onert_cli.errors import OnertTrainError
from sample_models.make_shapes import write_shapes
from tests.detection.support import data_of, saved, write_anchors
from tests.support.detectors import DETECTORS
from tests.support.model_files import unzipped, zipped
from tests.support.mutation import mutate_model, mutate_text

_NAMES = ("circle", "square", "triangle")
_OPTIONS = {"input_std": 255, "threads": 1}


@cache
def _detector(name, dtype="float32", **details):
    return DETECTORS[name](dtype=dtype, **details)


def detector(rng, folder):
    """Finds objects and trains for a step, with the old classes or new ones."""
    if rng.random() < 0.2:
        ((member, description),) = unzipped(_detector("yolov8", names=_NAMES)).items()
        content = zipped({member: mutate_text(description, rng)}, _detector("yolov8"))
    else:
        name = rng.choice([each for each in DETECTORS if each != "ssd_logits"])
        content = mutate_model(_detector(name, rng.choice(["float32", "int8"])), rng)
    path, stage = saved(folder, content), "inspected"
    onert_cli.inspect(path, threads=1)
    write_shapes(folder, 2)
    with suppress(OnertTrainError):
        onert_cli.predict(path, folder / "images", answers=True, **_OPTIONS)
        stage = "predicted"
        options = {"classes": rng.choice([None, 3]), "epochs": 1, "lr": 0.01, "keep": "last", **_OPTIONS}
        onert_cli.fit(path, *data_of(folder), folder / "trained.tflite", **options)
        stage = "trained"
    return stage


def anchors(rng, folder):
    path = write_anchors(folder, "# order=yx scales=10,10,5,5")
    # Most of what can go wrong is in the first line.
    content, cut = path.read_bytes(), rng.choice([28, 10**6])
    path.write_bytes(mutate_text(content[:cut], rng) + content[cut:])
    write_shapes(folder, 1)
    onert_cli.evaluate(saved(folder, _detector("ssd_logits")), *data_of(folder), anchors=path, **_OPTIONS)
    return "read"
