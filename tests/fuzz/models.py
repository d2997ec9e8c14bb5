"""Targets that damage models and packages."""

import math
from contextlib import suppress

import numpy as np

import onert_cli
from onert_cli import formats
from onert_cli.cli.model_view import show_model
from onert_cli.cli.summaries import show_fit
from onert_cli.errors import ModelError, OnertTrainError
from onert_cli.ir.operand import SUPPORTED_TYPES
from onert_cli.onert import circle_plus
from tests.fuzz import samples
from tests.support.model_files import dense_model, package_members, with_external_buffers, zipped
from tests.support.mutation import mutate_bytes, mutate_entry, mutate_model, mutate_package

_SAMPLES = 2
# A larger input gets data of this size, which does not fit it.
_MOST_VALUES = 2**16
_FITS = [
    *[{"loss": "mse"}, {"loss": "mse", "train": ["*"]}] * 3,
    {"loss": "huber", "optimizer": "sgd", "micro_batch": 1, "clip_norm": 1.0},
    {"loss": "binary-crossentropy", "optimizer": "adamw"},
    {},
    {"classes": 2},
]
_CONVERSIONS = [
    *({"quantize": scheme} for scheme in ("int8", "int16x8", "dynamic", "int4")),
    *({"quantize": "int8", "io_type": kind} for kind in ("int8", "uint8")),
]


def model(rng, folder):
    """Inspects, predicts and trains for a step, as far as the mutant goes."""
    (group,) = rng.choices([samples.one_node_models, samples.small_models, samples.sample_models], [80, 18, 2])
    path = folder / "mutant"
    path.write_bytes(mutate_model(rng.choice(group()), rng))
    inspected = onert_cli.inspect(path, plan=True, batch_size=_SAMPLES, threads=1)
    _require_plain(show_model(inspected))
    values, stage = np.random.default_rng(rng.getrandbits(32)), "inspected"
    data = {port["position"]: draw_inputs(port, values) for port in inspected["inputs"]}
    with suppress(OnertTrainError):
        outputs = onert_cli.predict(path, data, batch_size=_SAMPLES, threads=1)
        stage = "predicted"
        first = next(iter(outputs.values())) if isinstance(outputs, dict) else outputs
        options = rng.choice(_FITS)
        labels = np.arange(len(first)) % 2 if "classes" in options else np.broadcast_to(np.float32(0.5), first.shape)
        options = {"epochs": 1, "lr": 0.01, "batch_size": _SAMPLES, "threads": 1, **options}
        _require_plain(show_fit(onert_cli.fit(path, data, labels, folder / "trained", **options)))
        stage = "trained"
    return stage


def conversion(rng, folder):
    """Quantizes a float model, with the model itself for its teacher."""
    (group,) = rng.choices([samples.convertible_models, samples.small_models, samples.sample_models], [90, 8, 2])
    (path := folder / "mutant").write_bytes(mutate_model(rng.choice(group()), rng))
    values = np.random.default_rng(rng.getrandbits(32))
    data = {port["position"]: draw_inputs(port, values) for port in onert_cli.inspect(path, threads=1)["inputs"]}
    options = {"epochs": rng.choice([0, 1]), "lr": 0.01, "keep": "last", "threads": 1, **rng.choice(_CONVERSIONS)}
    _require_plain(show_fit(onert_cli.fit(path, data, output=folder / "small.tflite", **options)))
    _read_back(folder / "small.tflite")
    return "trained"


def draw_inputs(port, rng):
    shape = port["shape"] if math.prod(port["shape"]) <= _MOST_VALUES else [_MOST_VALUES]
    if port["dtype"] not in SUPPORTED_TYPES or "scale" in port or "float" in port["dtype"]:
        return rng.uniform(0.1, 1, (_SAMPLES, *shape)).astype(np.float32)
    return rng.integers(0, rng.choice([2, 2, 9]), (_SAMPLES, *shape)).astype(port["dtype"])


def _require_plain(lines):
    text = "".join(lines)
    assert not {"\x1b", "\0"} & set(text), ascii(text)


def rewrite(rng, folder):
    """Reads a model's metadata, converts it and writes it anew."""
    mutate, content = rng.choice(
        [
            (mutate_model, rng.choice(samples.small_models())),
            (mutate_bytes, rng.choice(samples.small_models())),
            (mutate_bytes, _EXTERNAL),
            (_mutate_metadata, rng.choice(samples.models_with_metadata())),
        ]
    )
    (folder / "mutant").write_bytes(mutate(content, rng))
    _rewritten(formats.read_model(folder / "mutant"))
    return "rewritten"


def package(rng, folder):
    """Reads a zipped nnpackage, and writes it as a zip or a folder."""
    (folder / "mutant.zip").write_bytes(mutate_package(_PACKAGE, rng))
    file, output = formats.read_model(folder / "mutant.zip"), folder / rng.choice(["new", "new.zip"])
    written = _rewritten(file)
    formats.save_model(file, file.reread(written), output)
    assert _read_back(output).content == written
    assert {path.name for path in folder.iterdir()} == {"mutant.zip", output.name}
    return "rewritten"


_EXTERNAL = with_external_buffers(dense_model(), 700)
_PACKAGE = zipped(package_members())


def _mutate_metadata(content, rng):
    file = formats.read_model(content)
    return formats.write_model(file, {}, {name: mutate_entry(name, each, rng) for name, each in file.metadata.items()})


def _rewritten(file):
    formats.read_description(file)
    formats.check_writable(file, [operand.origin for operand in file.model.main.operands])
    with suppress(ModelError):
        formats.convert(file, "circle" if file.format == "tflite" else "tflite")
    circle_plus.read_circle_plus(file)
    metadata, attachments = formats.relabel(file, 0, ["x", "y"]) if file.model.main.outputs else ({}, {})
    written = formats.write_model(file, {}, metadata | {"new": b"entry"}, attachments)
    assert _read_back(written).metadata["new"] == b"entry"
    return written


def _read_back(source):
    try:
        return formats.read_model(source)
    except ModelError as error:
        raise AssertionError("We wrote a file that we refuse.") from error
