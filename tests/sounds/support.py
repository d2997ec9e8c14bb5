"""Two tones, and models that tell them apart or give back what they get."""

import numpy as np
import soundfile

from tests.support.builder import ModelBuilder
from tests.support.samples import dense

RATE, WINDOW = 16000, 1600
PITCHES = {"hum": 300, "whistle": 900}


def tone(hertz, seconds=0.1, rate=RATE):
    return 0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def save(path, sound, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        soundfile.write(file, sound, rate, format=options.pop("format", path.suffix[1:]), **options)
    return path


def save_classes(folder, each=4, seconds=0.1):
    random = np.random.default_rng(0)
    for name, hertz in PITCHES.items():
        for number in range(each):
            sound = tone(hertz, seconds)
            save(folder / name / f"{number}.wav", sound + random.normal(0, 0.02, len(sound)))
    return folder


def echo(*shape, dtype="float32"):
    model = ModelBuilder()
    x = model.input(shape or [1, WINDOW], dtype)
    flat = [1, int(np.prod(shape or WINDOW))]
    if dtype != "float32":
        x = model.add("CAST", [x], shape)
    return model.outputs(model.add("RESHAPE", [x, model.constant(flat)], flat))


def listener():
    """Hears each pitch at any phase."""
    model, angles = ModelBuilder(), np.outer([*PITCHES.values()], 2 * np.pi * np.arange(WINDOW) / RATE)
    waves = dense(model, model.input([1, WINDOW]), np.concatenate([np.sin(angles), np.cos(angles)]) / 100)
    logits = dense(model, model.add("ABS", [waves], [1, 4]), np.tile(np.eye(2), 2), np.full(2, 0.01))
    return model.outputs(model.add("SOFTMAX", [logits], [1, 2], "SoftmaxOptions", beta=1.0))
