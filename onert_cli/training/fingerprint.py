"""What makes two runs the same run: for resuming one, and for ranks that must share one.

Checkpoints store these names and digests, so changing how one is computed shuts out every older checkpoint.
"""

import hashlib
import json
import math
import os
from collections.abc import Mapping
from dataclasses import MISSING, fields, replace
from typing import Any

import numpy as np

from onert_cli.data.dataset import Dataset, cut
from onert_cli.data.inputs import Feed
from onert_cli.data.sound.windows import SoundSource
from onert_cli.data.source import original
from onert_cli.data.streams.sounds import SoundSteps
from onert_cli.errors import DataError
from onert_cli.formats import read_model
from onert_cli.ir import Array
from onert_cli.options import FitOptions, flag
from onert_cli.training.cluster import Cluster
from onert_cli.training.job import Job
from onert_cli.training.settings import Settings

Fingerprint = Mapping[str, Any]

_OPTIONS = (
    "class_weights",
    "classes",
    "add_classes",
    "input_mean",
    "input_std",
    "data_layout",
    "sample_rate",
    "frontend",
    "positive",
    "state",
    "lora",
    "quantize",
    "io_type",
)
# Past this many values, only samples spread through the data are read, though never fewer than the least.
_MOST_VALUES, _LEAST_SAMPLES = 1 << 24, 64
_SAMPLES_AT_ONCE = 64


def take_fingerprint(job: Job, settings: Settings, options: FitOptions) -> Fingerprint:
    """As plain JSON, under the names that a message should use."""
    data, chosen = job.data, vars(settings) | {name: getattr(options, name) for name in _OPTIONS}
    # Without the flag they are made from the model and the data.
    retained = None if options.retain is None else data.retained
    if isinstance(by_class := options.class_weights, Mapping) and set(by_class) == set(range(len(by_class))):
        chosen["class_weights"] = [by_class[index] for index in range(len(by_class))]
    # Under a constant rate, more epochs only continue the same run.
    if settings.schedule == "constant":
        chosen["epochs"] = "any"
    return _as_json(
        {
            "the model's SHA-256": hashlib.sha256(job.original.content).hexdigest(),
            **{flag(name): value for name, value in chosen.items()},
            # Subgraph 0 has no name here, as in the checkpoints from before there was a choice.
            "--signature": job.file.model.signature if job.file.model.entry else None,
            "--teacher": options.teacher
            and hashlib.sha256(read_model(options.teacher, options.member, True).content).hexdigest(),
            "--loss": ",".join(task.loss for task in job.problem.tasks),
            "the training data": _describe(data.training),
            "the validation data": _describe(data.validation),
            # Its labels are the model's answers, whose last bits depend on the machine.
            "the --retain data": None if retained is None else _describe(replace(retained, labels=[])),
        }
    )


def list_differences(before: Fingerprint, now: Fingerprint) -> list[tuple[str, Any, Any]]:
    """A setting that `before` is too old to know counts as having had its default."""
    known = (*fields(FitOptions), *fields(Settings))
    filled = {**_as_json({flag(each.name): each.default for each in known if each.default is not MISSING}), **before}
    pairs = ((name, filled.get(name), value) for name, value in now.items())
    return [(name, _shown(old), _shown(new)) for name, old, new in pairs if old != new]


def require_same_run(cluster: Cluster, own: Fingerprint) -> None:
    """Each machine reads its own copies of the files, and a stale one would spoil the gradient unnoticed."""
    if differences := list_differences(cluster.agree(own), own):
        listed = "; ".join(f"{name} is {here} here, and {there} on rank 0" for name, there, here in differences)
        raise DataError(f"Every rank needs the same files and arguments, but {listed}.")


def _shown(value: Any) -> Any:
    return "not given" if value is None or value == [] else value


def _as_json(values: Fingerprint) -> Fingerprint:
    # The Python API takes NumPy's numbers too.
    plain: Fingerprint = json.loads(json.dumps(values, default=lambda number: number.item()))
    return plain


def _describe(dataset: Dataset | None) -> str | None:
    if dataset is None:
        return None
    if dataset.is_live:
        return f"{len(dataset)} samples of a Python object"
    shapes = [*(feed.spec.sample_shape for feed in dataset.feeds), *(each.layout.shape for each in dataset.labels)]
    count = min(len(dataset), max(_LEAST_SAMPLES, _MOST_VALUES // sum(map(math.prod, shapes))))
    digest = hashlib.sha256()
    for indices in cut(dataset.members[np.arange(count) * len(dataset) // count], _SAMPLES_AT_ONCE):
        for feed in dataset.feeds:
            digest.update(_identify(feed, indices))
        for labels in dataset.labels:
            digest.update(labels.in_full(indices).astype("<f4").tobytes())
    if dataset.weights is not None:
        digest.update(dataset.weights[dataset.members].astype("<f4").tobytes())
    return f"{len(dataset)} samples with digest {digest.hexdigest()[:16]}"


def _identify(feed: Feed, indices: Array) -> bytes:
    """Pictures and sounds go by their file names, since decoders differ between machines in the last bit."""
    if feed.source.is_image or isinstance(original(feed.source), SoundSource | SoundSteps):
        return b"/".join(os.fsencode(os.path.basename(feed.source.locate(index))) for index in indices.tolist())
    return feed.source.take(indices).astype("<c8" if feed.source.dtype.kind == "c" else "<f4").tobytes()
