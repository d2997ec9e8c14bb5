"""How much each class and each sample counts in the gradient."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from onert_cli.data.classes import are_indices, find_class, quote_some
from onert_cli.data.dataset import Dataset
from onert_cli.data.readers import Wanted, open_labels
from onert_cli.data.readers.arrays import class_name
from onert_cli.data.source import original
from onert_cli.data.streams.dataset import Streams
from onert_cli.errors import DataError, UsageError
from onert_cli.ir import Array
from onert_cli.options import FitOptions
from onert_cli.tasks.base import Task
from onert_cli.training.settings import Settings


def choose_class_weights(
    options: FitOptions, settings: Settings, tasks: Sequence[Task], training: Dataset
) -> list[Array | None]:
    """By task. Those given go to the first task that has classes."""
    pairs = list(zip(tasks, training.labels, strict=True))
    if (given := options.class_weights) is None:
        keeps_answers = bool(options.add_classes) or options.retain is not None
        # The other optimizers compute on labels of classes just what Keras would.
        if not settings.is_automatic and all(task.has_accuracy for task in tasks):
            return []
        usual = [task.usual_class_weights(labels, training.members, keeps_answers) for task, labels in pairs]
        return usual if any(each is not None for each in usual) else []
    if not (with_classes := [(task, labels) for task, labels in pairs if labels.are_classes]):
        raise UsageError("--class-weights needs labels that give each sample, or each position, one class.")
    task, labels = with_classes[0]
    if isinstance(given, str):
        counts = labels.class_counts(training.members)
        given = counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)
    elif isinstance(given, Mapping):
        given = _by_index(given, task, labels.class_count)
    elif len(given) != labels.class_count:
        raise UsageError(f"--class-weights has {len(given)} values, but there are {labels.class_count} classes.")
    return [np.array(given, np.float32) if each is labels else None for each in training.labels]


def _by_index(given: Mapping[str | int, float], task: Task, count: int) -> list[float]:
    """A class that is not named weighs 1."""
    weights = [1.0] * count
    for key, weight in given.items():
        named = find_class(class_name(key), task.class_names) if isinstance(key, str) else []
        if not named and not are_indices([str(key)], count):
            classes = quote_some(task.class_names) if task.has_names else f"numbered 0 to {count - 1}"
            raise UsageError(f"class_weights has the class {key!r}, but the classes are {classes}.")
        for index in named or [int(key)]:
            weights[index] = weight
    if not any(weights):
        raise UsageError("--class-weights must be 0 or more, and not all 0.")
    return weights


def read_sample_weights(given: Any, training: Dataset) -> Array:
    """One for each sample of the sources. They are given like labels: for each row, clip or sample."""
    if isinstance(training, Streams):
        raise UsageError("sample_weights cannot be used with streams. class_weights can.")
    if np.isscalar(given) and not isinstance(given, str):
        given = [given]
    source = open_labels(given, Wanted(("sample_weights",), (), np.dtype(np.float32)))
    source = original(training.feeds[0].source).align(source)
    weights = source.take(np.arange(len(source)))
    if weights.size != len(training) or weights.dtype.kind == "U":
        raise DataError(f"sample_weights must have one number for each of the {len(training.answered()):,} samples.")
    if not (np.isfinite(weights).all() and 0 <= weights.min() <= weights.max() < 1e30 and weights.any()):
        raise DataError("sample_weights must be finite, 0 or more, and not all 0.")
    return weights.reshape(-1).astype(np.float32)
