"""Decides what an input takes of a sound: from the flags, then the metadata, then the input itself."""

import os
from pathlib import Path

from onert_cli.data.readers import Wanted
from onert_cli.data.shapes import show, squeeze
from onert_cli.data.sound import micro_features
from onert_cli.data.sound.hearing import FrontEnd, Hearing
from onert_cli.errors import DataError, UsageError
from onert_cli.formats.input_metadata import AudioFormat
from onert_cli.ir import Clamp, Operand, Shape
from onert_cli.network import open_wake_word
from onert_cli.options import DataOptions

MICRO, OPEN_WAKE_WORD = "micro", "openwakeword"
MICRO_STEPS_MS = {MICRO: 20, "micro-10ms": 10}
_MOST_CHANNELS = 2
_USUAL_RATES = range(1000, 384_001)


def choose_hearing(
    wanted: Wanted, operand: Operand, stated: AudioFormat | None, options: DataOptions, model: Path
) -> Hearing:
    if options.frontend is not None:
        return _through_front_end(wanted, operand, options, model)
    name, axes = wanted.names[0], squeeze(wanted.shape)
    has_no_negatives = operand.quantization is not None and Clamp.of_quantized(operand).low >= 0
    stated_channels = max(1, stated.channels) if stated else 1
    channels = [length for length in axes if 0 < length <= max(_MOST_CHANNELS, stated_channels)]
    if len(axes) != 1 + len(channels) or len(channels) > 1 or has_no_negatives:
        likely = likely_front_end(wanted.shape)
        remedy = f"If they are those of --frontend {likely}, pass that" if likely else "--frontend names the known ones"
        raise DataError(
            f"'{name}' takes {operand.type} {show(wanted.shape)}, which must be features and not a waveform. "
            f"{remedy}; otherwise compute them as the application does, and give an array."
        )
    if not operand.is_real and operand.type != "int16":
        raise DataError(f"'{name}' takes {operand.type}, and a waveform is real-valued or int16.")
    count = channels[0] if channels else stated_channels
    if (wanted.size or 0) % count:
        raise DataError(f"The metadata gives '{name}' {count} channels, which do not fit {show(wanted.shape)}.")
    rate = stated.sample_rate if stated and stated.sample_rate in _USUAL_RATES else None
    return Hearing(
        "flags" if options.sample_rate else "metadata" if rate else "data",
        options.sample_rate or rate,
        wanted.size and wanted.size // count,
        count,
        has_channels_first=bool(channels) and axes[0] == count,
        takes_integers=not operand.is_real,
    )


def likely_front_end(shape: Shape) -> str | None:
    axes = squeeze(shape)
    if len(axes) == 2 and axes[1] == open_wake_word.WIDTH != axes[0]:
        return OPEN_WAKE_WORD
    is_flat = len(axes) == 1 and not axes[0] % micro_features.CHANNELS
    return MICRO if is_flat or (len(axes) == 2 and axes[1] == micro_features.CHANNELS) else None


def _through_front_end(wanted: Wanted, operand: Operand, options: DataOptions, model: Path) -> Hearing:
    asked = str(options.frontend)
    if options.sample_rate not in (None, micro_features.RATE):
        raise UsageError(f"--frontend {asked} works at {micro_features.RATE} Hz, so leave --sample-rate out.")
    front_end: FrontEnd
    if (step_ms := MICRO_STEPS_MS.get(asked.lower())) is not None:
        rows = _count_rows(wanted, micro_features.CHANNELS, asked)
        front_end = micro_features.MicroFrontEnd(step_ms, gives_int8=operand.type == "int8")
    elif asked.lower() == OPEN_WAKE_WORD or os.path.isdir(os.path.expanduser(asked)):
        rows = _count_rows(wanted, open_wake_word.WIDTH, asked)
        front_end = open_wake_word.OpenWakeWord(_shared_models(asked, model))
    else:
        raise UsageError(
            f"--frontend takes {', '.join(MICRO_STEPS_MS)}, {OPEN_WAKE_WORD} or the folder of openWakeWord's two "
            f"models, not '{asked}'."
        )
    return Hearing("flags", micro_features.RATE, front_end.frame + (rows - 1) * front_end.step, front_end=front_end)


def _shared_models(asked: str, model: Path) -> Path:
    """The folder of openWakeWord's two, which may happen to have the front end's name."""
    named = Path(os.path.expanduser(asked))
    folders = [model.parent, named] if asked.lower() == OPEN_WAKE_WORD else [named]
    for folder in folders:
        if all(os.path.isfile(folder / name) for name in open_wake_word.FILES):
            return folder
    raise DataError(
        f"openWakeWord's {' and '.join(open_wake_word.FILES)} are not both in {folders[0].absolute()}. Put them "
        "there, or give their folder as --frontend."
    )


def _count_rows(wanted: Wanted, width: int, asked: str) -> int:
    axes = squeeze(wanted.shape)
    if not wanted.size or wanted.size % width or (len(axes) > 1 and axes[1:] != (width,)):
        raise DataError(
            f"--frontend {asked} gives rows of {width} features, but '{wanted.names[0]}' takes {show(wanted.shape)}."
        )
    return wanted.size // width
