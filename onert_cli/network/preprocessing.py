"""Decides what each input gets, which must be what the application will send. No other code does.

Flags come first, then what the model's file says, then the convention of the runtimes.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

import numpy as np

from onert_cli.data.checks import explain_saturation, spread_over
from onert_cli.data.inputs import Feed, InputSpec
from onert_cli.data.naming import Port
from onert_cli.data.readers.resizing import Resize
from onert_cli.data.shapes import squeeze
from onert_cli.data.source import Source, original
from onert_cli.formats import ModelDescription, Normalization
from onert_cli.ir import Array, Clamp, Graph, Operand
from onert_cli.options import DataOptions
from onert_cli.results import InputTreatment
from onert_cli.wording import format_numbers

RAW = Normalization((0.0,), (1.0,))
UNIT = Normalization((0.0,), (255.0,))
SIGNED = Normalization((127.5,), (127.5,))
IMAGENET = Normalization((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
PIXEL_SCALES = (RAW, UNIT, SIGNED, IMAGENET)

_SCALE_THEM = "If the application scales them, say how with --input-mean and --input-std."
_WHITE = 255
_LEAST_SIDE = 8
# Values this many times the top of an input's range cannot be meant for it as they are.
_FAR_OUTSIDE = 1.5
# The usual scales of pixels differ by a factor of 58 or more, and no lighting comes near that.
_OTHER_SCALE = 40
# How far a calibrated range may be from a pixel scale's, as a share of its width.
_RANGE_TOLERANCE = 0.1


class Origin(Enum):
    FLAGS = "flags"
    METADATA = "metadata"
    # The range to which the model itself quantizes a float input.
    RANGE = "range"
    RUNTIME = "runtime"
    # What every model of its family takes.
    FAMILY = "family"
    # Pixels for an input about which nothing is known.
    ASSUMED = "assumed"
    # The data is taken to be what the application sends.
    DATA = "data"


@dataclass(frozen=True)
class Preprocessing:
    origin: Origin
    normalization: Normalization | None = None
    # For picture files.
    resize: Resize | None = None

    def describe(self, spec: InputSpec, source: Source) -> InputTreatment:
        mean, std = self.normalization or RAW
        described: InputTreatment = {
            "input": spec.port.name,
            "origin": self.origin.value,
            "mean": list(mean),
            "std": list(std),
            "resize": None if self.resize is None else self.resize.value,
            "text": self._values_in_words(spec.operand, source) + _RESIZES.get(self.resize, ""),
        }
        if (table := original(source)).is_from_table:
            described["left_out_columns"] = list(table.left_out_columns)
            if table.columns:
                described["columns"] = list(table.columns)
        return described

    def _values_in_words(self, operand: Operand, source: Source) -> str:
        if source.preparation is not None:
            mean, std = map(format_numbers, self.normalization or RAW)
            return source.preparation.text + f", as (x - {mean}) / {std}" * (self.normalization is not None)
        if self.origin is Origin.RUNTIME:
            return "pixel - 128, as firmware sends it" if operand.type == "int8" else "the pixels as they are"
        if self.origin is Origin.ASSUMED:
            return "pixels from 0 to 255, since the model states no scale"
        if self.normalization is not None:
            mean, std = map(format_numbers, self.normalization)
            return f"(x - {mean}) / {std}, {_REASONS[self.origin]}"
        is_quantized_here = operand.quantization is not None and source.dtype != operand.type
        return "the data, quantized with the input's scale" if is_quantized_here else "the data as it is"


_REASONS = {
    Origin.FLAGS: "as the flags say",
    Origin.METADATA: "as the model's metadata says",
    Origin.FAMILY: "as its family of models takes them",
    Origin.RANGE: "going by the range of the model's quantized input",
}
_RESIZES: dict[Resize | None, str] = {
    Resize.STRETCH: ", stretched to size",
    Resize.MEDIAPIPE: ", stretched to size as in MediaPipe",
    Resize.LETTERBOX: ", letterboxed with grey",
    Resize.CROP: ", cropped to the middle",
}


def choose_resize(port: Port, description: ModelDescription) -> Resize:
    if description.ultralytics is not None:
        return Resize.CROP if description.ultralytics.classifies else Resize.LETTERBOX
    return Resize.MEDIAPIPE if port.position in description.normalization else Resize.STRETCH


def choose_preprocessing(
    spec: InputSpec, source: Source, graph: Graph, description: ModelDescription, options: DataOptions
) -> Preprocessing:
    resize = choose_resize(spec.port, description) if source.is_image else None
    if spec.operand.is_real and (options.input_mean or options.input_std):
        given = Normalization(tuple(options.input_mean or RAW.mean), tuple(options.input_std or RAW.std))
        return Preprocessing(Origin.FLAGS, given, resize)
    if source.preparation is not None:
        return Preprocessing(Origin(source.preparation.origin))
    origin, normalization = _for_pixels(spec, graph, description)
    if source.is_image or _holds_raw_pixels(spec, source, normalization):
        # Permute takes data of the input's own type as stored, which saves two passes over it.
        return Preprocessing(origin, None if source.dtype == spec.operand.type == "uint8" else normalization, resize)
    return Preprocessing(Origin.DATA)


def check_values(feed: Feed, chosen: Preprocessing, graph: Graph, description: ModelDescription) -> Iterator[str]:
    """Warnings about data that cannot be what the input was made for."""
    spec, source = feed.spec, feed.source
    is_checked = chosen.origin in (Origin.DATA, Origin.FLAGS) or source.preparation is not None
    if not is_checked or _is_stored(feed) or not spec.operand.is_real:
        return
    values = feed.take(spread_over(source))
    remedy = "Check --input-mean and --input-std." if chosen.normalization is not None else _SCALE_THEM
    if clipped := explain_saturation(values, source, spec.operand):
        yield f"{clipped} They are clipped. {remedy}"
        return
    origin, usual = _for_pixels(spec, graph, description)
    if usual is None or source.preparation is not None or not takes_pictures(spec):
        return
    # Spectrograms have a picture's shape too, but not its range.
    if origin is Origin.RUNTIME and not (
        spec.operand.quantization and any(_spans(scale, spec.operand) for scale in pixel_scales_for(spec))
    ):
        return
    (low, high), least, most = pixel_range(usual), float(values.min()), float(values.max())
    share = max(most, -least) / max(high, -low)
    if share > _FAR_OUTSIDE or 0 < share < 1 / _OTHER_SCALE or (low <= -high / 2 and least >= 0):
        yield (
            f"'{spec.port.name}' gets values from {least:.4g} to {most:.4g}, but the model's file says that "
            f"pictures run from {low:.4g} to {high:.4g}. {remedy}"
        )


def check_alike(feed: Feed, training: Feed, flag: str) -> Iterator[str]:
    """A warning if the data of `flag` reaches the model on another scale than the training data."""
    if not feed.spec.operand.is_real:
        return
    values = [_real_values(each) for each in (feed, training)]
    small, large = sorted(float(np.median(np.abs(each).reshape(len(each), -1).max(1))) for each in values)
    signed, unsigned = sorted(values, key=np.min)
    has_other_sign = _is_colour(feed.spec) and signed.min() < -signed.max() / 2 and unsigned.min() >= 0
    if large > _OTHER_SCALE * small > 0 or has_other_sign:
        own, trained = (f"{each.min():.4g} to {each.max():.4g}" for each in values)
        yield (
            f"The values that '{feed.spec.port.name}' gets run from {own} for {flag}, but from {trained} for --data. "
            "Give both in the same form."
        )


def _is_stored(feed: Feed) -> bool:
    """Whether its values are the input's own integers."""
    return bool(feed.source.dtype == feed.spec.operand.type != "float32" and feed.normalization is None)


def _real_values(feed: Feed) -> Array:
    values, quantization = feed.take(spread_over(feed.source)), feed.spec.operand.quantization
    if quantization is not None and _is_stored(feed):
        values = quantization.dequantize(values, values.ndim)
    return values.astype(np.float64)


def _is_colour(spec: InputSpec) -> bool:
    return len(squeeze(spec.sample_shape)) == 3 and spec.channels in (3, 4)


def _for_pixels(spec: InputSpec, graph: Graph, description: ModelDescription) -> tuple[Origin, Normalization | None]:
    operand = spec.operand
    stated = UNIT if description.ultralytics else description.normalization.get(spec.port.position or 0)
    if operand.type == "int8":
        if operand.quantization is None:
            return Origin.RUNTIME, Normalization((128.0,), (1.0,))
        # Where the two differ, as by a mean for each channel, an application that reads the metadata follows it.
        if stated is not None and _spans(stated, operand):
            return Origin.METADATA, stated
        return Origin.RUNTIME, _as_stored(operand, 128)
    # MediaPipe and the Task Library give a uint8 input the pixels, whatever the metadata says.
    if operand.type == "uint8" or not operand.is_real:
        return Origin.RUNTIME, None if operand.quantization is None else _as_stored(operand, 0)
    if stated is not None:
        return Origin.METADATA, stated
    if description.is_teachable_machine:
        return Origin.FAMILY, SIGNED
    grid = _first_quantized(graph, spec.port.tensor)
    fitting = [scale for scale in pixel_scales_for(spec) if grid is not None and _spans(scale, grid)]
    return (Origin.RANGE, fitting[0]) if len(fitting) == 1 else (Origin.ASSUMED, None)


def _as_stored(operand: Operand, offset: int) -> Normalization:
    """Gives the real values that are stored as `pixel - offset`."""
    assert operand.quantization is not None
    return Normalization(
        (float(offset + operand.quantization.zero_point[0]),), (1 / float(operand.quantization.scale[0]),)
    )


def _first_quantized(graph: Graph, index: int) -> Operand | None:
    readers = [operation for operation in graph.operations if index in operation.inputs]
    if [operation.opcode for operation in readers] == ["QUANTIZE"] and readers[0].outputs:
        index = readers[0].outputs[0]
    return None if graph.operands[index].quantization is None else graph.operands[index]


def pixel_range(scale: Normalization) -> tuple[float, float]:
    ends = [(pixel - mean) / std for pixel in (0, _WHITE) for mean, std in np.broadcast(scale.mean, scale.std)]
    return float(min(ends)), float(max(ends))


def _spans(scale: Normalization, operand: Operand) -> bool:
    grid, (low, high) = Clamp.of_quantized(operand), pixel_range(scale)
    if operand.type == "int16":
        # Its range is symmetric whatever the data was.
        return abs(grid.high - max(high, -low)) <= _RANGE_TOLERANCE * (high - low)
    return max(abs(grid.low - low), abs(grid.high - high)) <= _RANGE_TOLERANCE * (high - low)


def pixel_scales_for(spec: InputSpec) -> list[Normalization]:
    return [scale for scale in PIXEL_SCALES if len(scale.mean) in (1, spec.channels)]


def takes_pictures(spec: InputSpec) -> bool:
    """By its shape alone, so a spectrogram counts too."""
    sides = squeeze(spec.sample_shape)
    if len(sides) == 1 and math.isqrt(sides[0]) ** 2 == sides[0]:
        sides = (math.isqrt(sides[0]),) * 2
    return _is_colour(spec) or (len(sides) == 2 and min(sides) >= _LEAST_SIDE)


def sample_values(source: Source) -> Array:
    return source.take(spread_over(source))


def _holds_raw_pixels(spec: InputSpec, source: Source, normalization: Normalization | None) -> bool:
    """Whether an array holds what a picture file would, rather than values that are ready for the input."""
    if not takes_pictures(spec) or source.dtype == spec.operand.type != "float32" or not spec.operand.is_real:
        return False
    values = sample_values(source)
    if not 0 <= values.min() <= values.max() <= _WHITE or not (_is_colour(spec) or (values == np.rint(values)).all()):
        return False
    if source.dtype == np.uint8 and spec.operand.quantization is None and values.max() > 1:
        return True
    top = 1.0 if normalization is None else pixel_range(normalization)[1]
    return bool(values.max() > max(_FAR_OUTSIDE * top, _WHITE / 8))
