"""`--positive`: labels of any number of classes as a yes or a no."""

import math

import numpy as np

from onert_cli.data.classes import quote_some
from onert_cli.data.labels import names_in
from onert_cli.data.shapes import scan
from onert_cli.data.source import Source, View
from onert_cli.errors import DataError, UsageError
from onert_cli.events import Events
from onert_cli.ir import Array
from onert_cli.tasks.outputs import Output
from onert_cli.tasks.wake_word import is_same_word


class _YesOrNo(View):
    def __init__(self, source: Source, positives: list[str]) -> None:
        super().__init__(source)
        self._positives, self.dtype, self.warnings = positives, np.dtype(np.uint8), source.warnings

    def take(self, indices: Array) -> Array:
        return np.isin(_as_names(self._source.take(indices)), self._positives).astype(self.dtype)


def _as_names(labels: Array) -> Array:
    return labels if labels.dtype.kind == "U" else np.char.mod("%g", labels.astype(np.float64))


def classes_in(source: Source) -> set[str]:
    if math.prod(source.sample_shape) != 1:
        raise DataError(f"{source.name} has several values for each sample, and a yes or a no takes one class.")
    return names_in(source) or {name for _, values in scan(source) for name in _as_names(np.unique(values)).tolist()}


def as_yes_or_no(source: Source, output: Output, positive: str, is_needed: bool, events: Events) -> Source:
    """Unless it `is_needed`, the data may lack the positive class."""
    if (count := math.prod(output.shape)) != 1:
        raise UsageError(f"--positive is for an output of one score, and '{output.port.name}' has {count:,}.")
    names = classes_in(source)
    positives = [positive] if positive in names else [name for name in names if is_same_word(name, positive)]
    if not positives:
        absence = f"{source.name} has no class '{positive}', only {quote_some(names)}."
        if is_needed:
            raise DataError(f"{absence} Training needs a few true samples, or the model will lose what it should find.")
        remedy = f" If these are true clips, pass --positive {quote_some(names)}." * (len(names) == 1)
        events.warn(f"{absence} Nothing in it should trigger.{remedy}")
    return _YesOrNo(source, positives)
