"""Runs a model file on raw samples as an application does. Nothing here comes from onert_cli."""

import importlib
import os
import sys
import wave
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.quality.places import Missing
from benchmarks.quality.samples import Array, Samples

# Gives each sample's class name, or its output as a row of real values.
Client = Callable[[Path, Samples], Array]


def library(name: str) -> ModuleType:
    """Imported on use, so that a job needs only its own client."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise Missing(f"Cannot import {name} ({error}). Install the `quality` extra.") from error


@contextmanager
def without_native_logs() -> Iterator[None]:
    """Both runtimes write lines to stderr for each model that they open, and have no switch for it."""
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


def _interpret(model: Path, inputs: Iterable[Array], convert: Callable[[Array, dict[str, Any]], Array]) -> Array:
    interpreter = library("ai_edge_litert.interpreter").Interpreter(str(model))
    interpreter.allocate_tensors()
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    rows = []
    for sample in inputs:
        # A fused LSTM would carry its state over to the next sample.
        interpreter.reset_all_variables()
        interpreter.set_tensor(
            source["index"], convert(sample, source).astype(source["dtype"]).reshape(source["shape"])
        )
        interpreter.invoke()
        rows.append(interpreter.get_tensor(result["index"]).ravel())
    scale, zero_point = result["quantization"]
    return (np.array(rows, np.float64) - zero_point) * (scale or 1)


def quantized(values: Array, source: dict[str, Any]) -> Array:
    scale, zero_point = source["quantization"]
    if not scale:
        return values
    limits = np.iinfo(source["dtype"])
    return np.clip(np.rint(values / scale) + zero_point, limits.min, limits.max)


def litert(model: Path, samples: Samples) -> Array:
    return _interpret(model, samples.x, quantized)


def _resized(picture: Array | str, source: dict[str, Any]) -> Array:
    """A uint8 input gets the pixels, and an int8 one `pixel - 128`, whatever its scale says."""
    cv2 = library("cv2")
    pixels = np.asarray(Image.open(picture).convert("RGB")) if isinstance(picture, str) else picture
    height, width = source["shape"][1:3]
    pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)
    return pixels.astype(int) + np.iinfo(source["dtype"]).min


def litert_pictures(model: Path, samples: Samples) -> Array:
    """Classes are named by the model's label file, or else in sorted order."""
    names = np.unique(samples.y)
    if zipfile.is_zipfile(model):
        with zipfile.ZipFile(model) as archive:
            (label_file,) = archive.namelist()
            names = np.array(archive.read(label_file).decode().splitlines())
    return names[_interpret(model, samples.x, _resized).argmax(axis=1)]


def _best_names(results: Iterable[Any]) -> Array:
    return np.array([result.classifications[0].categories[0].category_name or "" for result in results])


def mediapipe_pictures(model: Path, samples: Samples) -> Array:
    mediapipe = library("mediapipe")

    def image(picture: Array | str) -> Any:
        if isinstance(picture, str):
            return mediapipe.Image.create_from_file(str(picture))
        return mediapipe.Image(mediapipe.ImageFormat.SRGB, picture)

    with mediapipe.tasks.vision.ImageClassifier.create_from_model_path(str(model)) as classifier:
        return _best_names(classifier.classify(image(picture)) for picture in samples.x)


def _read_clip(path: str) -> tuple[Array, int]:
    """The values, from -1 to 1, and the rate of a 16-bit mono WAV file."""
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2") / np.float32(32768), file.getframerate()


def mediapipe_sounds(model: Path, samples: Samples) -> Array:
    """A clip that is longer than the model's window is judged by its first."""
    tasks = library("mediapipe").tasks
    clips = (tasks.components.containers.AudioData.create_from_array(*_read_clip(path)) for path in samples.x)
    with tasks.audio.AudioClassifier.create_from_model_path(str(model)) as classifier:
        return _best_names(classifier.classify(clip)[0] for clip in clips)


def micro_wake_word(model: Path, samples: Samples) -> Array:
    """Whether each clip triggers it, by its manifest, with a second of silence before and half a second after."""
    client, soundfile = library("pymicro_wakeword"), library("soundfile")

    def triggers(path: str) -> bool:
        listener = client.MicroWakeWord.from_config(model.with_suffix(".json"))
        sound = np.pad(soundfile.read(path, dtype="int16")[0], (16000, 8000))
        return any(map(listener.process_streaming, client.MicroWakeWordFeatures().process_streaming(sound.tobytes())))

    return np.array([triggers(str(path)) for path in samples.x])


def mediapipe_sentences(model: Path, samples: Samples) -> Array:
    with library("mediapipe").tasks.text.TextClassifier.create_from_model_path(str(model)) as classifier:
        return _best_names(classifier.classify(str(sentence)) for sentence in samples.x)
