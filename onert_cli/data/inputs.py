"""Fits a source of samples to a model input: shape, layout, normalization."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from onert_cli.data.checks import is_whole_between, require_all, require_finite
from onert_cli.data.naming import Port
from onert_cli.data.readers import Wanted
from onert_cli.data.readers.tables.series import Windows
from onert_cli.data.shapes import FREE, fit_shape, scan, show
from onert_cli.data.source import Source, original
from onert_cli.errors import DataError
from onert_cli.formats import Normalization
from onert_cli.ir import Array, Operand, Shape

# Each moves the channel axis of [sample, ...] data into the model's place for it.
NCHW_TO_NHWC, NHWC_TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)
_TO_MODEL_LAYOUT = {"nchw": NCHW_TO_NHWC, "nhwc": NHWC_TO_NCHW}
_MOST_COLOUR_CHANNELS = 4
_FIRST_AXIS = "The first axis of a data file counts samples."
_SETTLED_BY_TRAINING = "The model has free axes, but the training data has settled their lengths for this run."


@dataclass(frozen=True)
class InputSpec:
    """How samples enter one input. Settled by the training data; any other data must then fit it."""

    port: Port
    operand: Operand
    # The tensor's shape, with its free axes filled in.
    shape: Shape
    # One sample in the data's layout, and the transposition of [sample, ...] into the model's.
    sample_shape: Shape
    axes: Shape | None
    # How many samples one run of the graph takes: the file's fixed batch size.
    per_run: int
    channels_first: bool

    @property
    def model_has_channels_first(self) -> bool:
        return self.channels_first if self.axes is None else self.axes == NHWC_TO_NCHW

    @property
    def channels(self) -> int:
        return self.sample_shape[0] if self.channels_first else math.prod(self.sample_shape[-1:])

    def require_fit(self, source: Source) -> None:
        if fit_shape(source.sample_shape, self.sample_shape, source.is_flat) is None:
            settled = FREE in declared_shape(self.operand)
            raise _misfit(source, self.port, self.sample_shape, _SETTLED_BY_TRAINING if settled else _FIRST_AXIS)

    def wanted(self) -> Wanted:
        return Wanted(self.port.names, self.sample_shape, np.dtype(self.operand.type), self.channels_first)


def declared_shape(operand: Operand) -> Shape:
    """With its free axes marked, except that a free batch is a batch of 1."""
    signature = operand.signature if operand.signature and len(operand.signature) == len(operand.shape) else ()
    shape = tuple(
        FREE if free == FREE else length for free, length in zip(signature or operand.shape, operand.shape, strict=True)
    )
    return (1, *shape[1:]) if shape[:1] == (FREE,) and len(shape) > 1 else shape


def looks_channels_first(shape: Shape) -> bool:
    return len(shape) == 3 and 0 < shape[0] <= _MOST_COLOUR_CHANNELS and not 0 < shape[2] <= _MOST_COLOUR_CHANNELS


def _transposition(sample: Shape, layout: str | None) -> Shape | None:
    """None too when the named layout is plainly the model's own."""
    if layout is None or len(sample) != 3:
        return None
    is_model_layout = looks_channels_first(sample if layout == "nchw" else sample[::-1])
    return None if is_model_layout else _TO_MODEL_LAYOUT[layout]


def in_data_layout(sample: Shape, axes: Shape | None) -> Shape:
    return sample if axes is None else tuple(sample[axes.index(axis) - 1] for axis in (1, 2, 3))


def wanted_by(port: Port, operand: Operand, layout: str | None) -> Wanted:
    shape = declared_shape(operand)
    sample = shape[1:] if len(shape) > 1 else shape
    sample = in_data_layout(sample, _transposition(sample, layout))
    return Wanted(port.names, sample, np.dtype(operand.type), layout == "nchw" or looks_channels_first(sample))


def fit_input(port: Port, operand: Operand, source: Source, layout: str | None) -> InputSpec:
    declared = declared_shape(operand)
    # The first axis is the batch, or else the tensor has no batch axis.
    for batch, sample in ((declared[:1], declared[1:]), ((), declared)):
        for axes in dict.fromkeys([_transposition(sample, layout), None]):
            found = fit_shape(source.sample_shape, in_data_layout(sample, axes), source.is_flat)
            if found is not None and batch not in ((0,), (FREE,)):
                own = found if axes is None else tuple(found[axis - 1] for axis in axes[1:])
                channels_first = len(found) == 3 and (layout == "nchw" or looks_channels_first(found))
                return InputSpec(port, operand, batch + own, found, axes, math.prod(batch), channels_first)
    raise _misfit(source, port, wanted_by(port, operand, layout).shape, _FIRST_AXIS)


def _misfit(source: Source, port: Port, wanted: Shape, advice: str) -> DataError:
    found = source.sample_shape
    if len(found) == 3 and fit_shape((*found[1:], found[0]), wanted):
        advice = "If the data has its channels first, pass --data-layout nchw."
    elif len(found) == 3 and fit_shape((found[2], *found[:2]), wanted):
        advice = "If the data has its channels last, pass --data-layout nhwc."
    elif source.is_flat:
        advice = "If a column holds the labels, name it with --label-column."
    elif fit_shape((len(source), *found), wanted):
        advice = "It looks like a single sample: give it a first axis of length 1."
    return DataError(
        f"{source.name}: each sample has shape {show(found)}, but input '{port.name}' takes {show(wanted)}. {advice}"
    )


class Feed:
    """Samples for one input, normalized and in the data's layout. Permute does the rest."""

    def __init__(self, spec: InputSpec, source: Source, normalization: Normalization | None) -> None:
        self.spec = spec
        self.source = source
        self.normalization = normalization
        if normalization is not None:
            self._mean, self._std = (self._along_channels(values) for values in normalization)

    def _along_channels(self, values: Sequence[float]) -> Array:
        shape, channels = self.spec.sample_shape, self.spec.channels
        if isinstance(windows := original(self.source), Windows) and len(values) == windows.width:
            return windows.by_column(np.array(values, np.float32)).reshape(shape)
        if len(values) not in (1, channels):
            raise DataError(
                f"{len(values)} values are given for the mean or std, but input '{self.spec.port.name}' has "
                f"{channels} channels. Give one value, or one per channel."
            )
        by_channel = np.array(values, np.float32).reshape((-1, 1, 1) if self.spec.channels_first else -1)
        # Spelt out along a picture's rows, since NumPy is slow to broadcast over an axis as short as the channels.
        is_interleaved = len(shape) == 3 and not self.spec.channels_first
        return np.broadcast_to(by_channel, shape[1:]).copy() if is_interleaved else by_channel

    def reading(self, source: Source) -> "Feed":
        """The same treatment for other samples of the same shape."""
        feed = copy.copy(self)
        feed.source = source
        return feed

    def take(self, indices: Array) -> Array:
        samples = self.source.take(indices).reshape(len(indices) * self.source.steps, *self.spec.sample_shape)
        if self.normalization is not None:
            samples = np.subtract(samples, self._mean, dtype=np.float32, casting="unsafe")
            samples /= self._std
        return samples

    def check(self) -> None:
        """Refuse values that the input cannot take."""
        operand, source = self.spec.operand, self.source
        takes_whole_numbers = not operand.is_real and operand.type != "complex64" and self.normalization is None
        # Readers that make their samples, or fetch them anew, check what they read.
        needs_scan = source.dtype.kind == "f" and not (source.is_live or source.is_by_file)
        if needs_scan or (takes_whole_numbers and not np.can_cast(source.dtype, operand.type)):
            for start, values in scan(source):
                require_finite(values, source, start)
                if takes_whole_numbers:
                    low, high = _whole_range(operand.type)
                    expectation = f"input '{self.spec.port.name}' takes whole numbers from {low} to {high}"
                    require_all(is_whole_between(values, low, high), values, source, start, expectation)


def _whole_range(integer_type: str) -> tuple[int, int]:
    return (0, 1) if integer_type == "bool" else (np.iinfo(integer_type).min, np.iinfo(integer_type).max)
