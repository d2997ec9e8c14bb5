"""The data sets, each as a training part and a test part."""

import csv
import re
from collections import Counter
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from benchmarks.quality.places import locate
from benchmarks.quality.samples import MAE, MEAN_RECALL, MSE, Array, Data, Metric, Parts, Samples

_HOURS_AHEAD = 6
# A sample of the autoencoder is this many frames of a spectrogram, and the next starts one frame later.
_FRAMES = 5


def _both(read: Callable[[str], Samples]) -> Parts:
    return read("train"), read("test")


def _cut(samples: Samples, training: int) -> Parts:
    return samples[:training], samples[training:]


def _arrays(stem: str) -> Samples:
    return Samples(np.load(locate(f"{stem}_x.npy")), np.load(locate(f"{stem}_y.npy")))


def _class_folders(name: str) -> Samples:
    files = sorted(locate(name).glob("*/*"))
    return Samples(np.array([str(file) for file in files]), np.array([file.parent.name for file in files]))


def _columns(name: str) -> dict[str, Array]:
    with locate(name).open(newline="", encoding="utf-8") as file:
        return {heading: np.array(cells) for heading, *cells in zip(*csv.reader(file), strict=True)}


def _intents(part: str, which: str = "six") -> Samples:
    table = _columns(f"tasks/intents/{which}_{part}.csv")
    return Samples(table["text"], table["category"])


def _intent_words() -> Parts:
    """Four intents, as 24 indices into the commonest training words. 0 is padding and 1 any other word."""
    length, vocabulary_size = 24, 200
    training, test = _both(_intents)
    names = np.unique(training.y)[:4]
    training, test = (part[np.isin(part.y, names)] for part in (training, test))

    def words(sentence: str) -> list[str]:
        return re.findall(r"[\w']+", sentence.lower())

    commonest = Counter(words(" ".join(training.x))).most_common(vocabulary_size - 2)
    indices = {word: index for index, (word, _) in enumerate(commonest, 2)}

    def encoded(part: Samples) -> Samples:
        rows = [([indices.get(word, 1) for word in words(sentence)] + [0] * length)[:length] for sentence in part.x]
        return Samples(np.array(rows, np.int32), np.searchsorted(names, part.y))

    return encoded(training), encoded(test)


def _weather(part: str, hours: int = 24, clock: bool = False) -> Samples:
    """Every window of the table, with its last row's label. The features are already scaled."""
    table = _columns(f"tasks/weather/{part}.csv")
    features = [table[name].astype(np.float32) for name in ("dew", "temp", "pres", "wind")]
    if clock:
        angles = table["time"].astype("datetime64[h]").astype(int) % 24 * (2 * np.pi / 24)
        features += [np.sin(angles), np.cos(angles)]
    windows = sliding_window_view(np.stack(features, axis=1, dtype=np.float32), hours, axis=0).transpose(0, 2, 1)
    return Samples(windows, table["temp_in_6h"].astype(np.float32)[hours - 1 :, None])


def _weather_quartiles() -> Parts:
    training, test = _both(lambda part: _weather(part, hours=12, clock=True))
    edges = np.quantile(training.y, [0.25, 0.5, 0.75])
    return Samples(training.x, np.digitize(training.y[:, 0], edges)), Samples(test.x, np.digitize(test.y[:, 0], edges))


def _cifar(part: str) -> Samples:
    return _arrays(f"corpus/data/cifar10_{part}")


def _cifar_animals(part: str) -> Samples:
    names = {2: "bird", 3: "cat", 4: "deer", 5: "dog", 7: "horse"}
    samples, each = _cifar(part), 60 if part == "train" else 100
    chosen = np.concatenate([np.flatnonzero(samples.y == label)[:each] for label in names])
    return Samples(samples.x[chosen], np.repeat(list(names.values()), each))


def _keywords() -> Parts:
    """As real values, which suit the float input too."""
    stored = _arrays("corpus/data/kws_int8")
    return _cut(Samples((stored.x.astype(np.float32) - 83) * 0.5847029, stored.y), 500)


def _gestures() -> Parts:
    rows = np.loadtxt(locate("corpus/data/hand_keypoint.csv"), np.float32, delimiter=",")
    return _cut(Samples(rows[:, 1:], rows[:, 0].astype(int)).shuffled(), 3000)


def _new_gesture() -> Parts:
    """Every third pointing hand is turned upside down, and becomes a fourth class."""
    parts = _gestures()
    for part in parts:
        turned = np.flatnonzero(part.y == 2)[::3]
        part.x[turned, 1::2] *= -1
        part.y[turned] = 3
    return parts


def _toy_car() -> Parts:
    x = np.load(locate("corpus/data/toycar_normal_x.npy"))
    frames = Samples(x, x)
    return frames[:140], frames[140 + _FRAMES - 1 :]


def _mnist(degrees: float = 0) -> Parts:
    upright = _arrays("corpus/data/mnist300")
    turned = [Image.fromarray(digit[..., 0]).rotate(degrees, Image.Resampling.BILINEAR) for digit in upright.x]
    return _cut(Samples(np.stack(turned)[..., None], upright.y), 200)


def _shifted_sine() -> Parts:
    random = np.random.default_rng(0)
    x = random.uniform(0, 2 * np.pi, (1000, 1))
    y = 1.5 * np.sin(x + 0.7) + 0.5 + random.normal(0, 0.05, x.shape)
    return _cut(Samples(x.astype(np.float32), y.astype(np.float32)), 500)


SIGNS = Data(lambda: _both(lambda part: _class_folders(f"tasks/signs/{part}")))
SPOKEN_DIGITS = Data(lambda: _both(lambda part: _class_folders(f"tasks/digits/{part}")))
WAKE_WORD = "computer"
WAKE_FOUND = Data(
    lambda: _both(lambda part: _class_folders(f"tasks/wake/{part}")),
    Metric("found", lambda triggers, words: 100 * triggers[words == WAKE_WORD].mean()),
)
WAKE_FALSE = Data(
    WAKE_FOUND.load, Metric("false triggers", lambda triggers, words: 100 * triggers[words != WAKE_WORD].mean(), False)
)
INTENTS = Data(lambda: _both(_intents))
ALL_INTENTS = Data(lambda: _both(lambda part: _intents(part, "all")))
INTENT_WORDS = Data(_intent_words)
WEATHER = Data(lambda: _both(_weather), MAE, overlap=24 + _HOURS_AHEAD)
WEATHER_QUARTILES = Data(_weather_quartiles, overlap=12 + _HOURS_AHEAD)
CIFAR = Data(lambda: _both(_cifar))
CIFAR_ANIMALS = Data(lambda: _both(_cifar_animals))
KEYWORDS = Data(_keywords)
GESTURES = Data(_gestures)
NEW_GESTURE = Data(_new_gesture, MEAN_RECALL)
TOY_CAR = Data(_toy_car, MSE, overlap=_FRAMES - 1)
MNIST = Data(_mnist)
TILTED_MNIST = Data(lambda: _mnist(degrees=30))
SENSOR_DIGITS = Data(lambda: _both(lambda part: _arrays(f"sample_models/digits_{part}")))
SHIFTED_SINE = Data(_shifted_sine, MAE)
