"""Whether a model listens for a word, and how its application does: from its manifest, or else from its kind."""

from onert_cli.compiler.state import make_explicit
from onert_cli.data.naming import input_ports, output_ports
from onert_cli.data.shapes import squeeze
from onert_cli.data.sound import micro_features
from onert_cli.events import Events
from onert_cli.formats import ModelFile
from onert_cli.formats.label_files import model_path
from onert_cli.formats.manifest import find_manifest
from onert_cli.ir import Clamp, Operand
from onert_cli.network.hearing_choice import MICRO_STEPS_MS, OPEN_WAKE_WORD, likely_front_end
from onert_cli.tasks.triggers import Listening
from onert_cli.wording import plural

# As most of the published manifests have them.
_USUAL_CUTOFF, _USUAL_WINDOW = 0.9, 5
_MICRO_BY_STEP = {step: name for name, step in MICRO_STEPS_MS.items()}


def find_listening(file: ModelFile, front_end: str | None = None) -> Listening | None:
    """`front_end` is the one that the user names."""
    inputs, outputs, operands = input_ports(file.model), output_ports(file.model), file.model.main.operands
    if len(inputs) != 1 or len(outputs) != 1 or operands[outputs[0].tensor].size != 1:
        return None
    x = operands[inputs[0].tensor]
    if not make_explicit(file.model).needs_streams:
        # A grey picture may be as wide as openWakeWord's rows, but it has an axis for its channel.
        could_be_picture = len(x.shape) > 3 and front_end is None
        if likely_front_end(x.shape) != OPEN_WAKE_WORD or could_be_picture or front_end in MICRO_STEPS_MS:
            return None
        return Listening(front_end=front_end or OPEN_WAKE_WORD)
    if squeeze(x.shape)[-1:] != (micro_features.CHANNELS,):
        return None
    if (manifest := find_manifest(model_path(file))) is not None:
        return Listening(manifest.cutoff, manifest.window, manifest, front_end or _MICRO_BY_STEP[manifest.step_ms])
    if front_end is None and not spans_micro_features(x):
        return None
    # Only the models of version 2 take several frames a call, and theirs are 10 ms apart.
    usual = _MICRO_BY_STEP[10] if x.size > micro_features.CHANNELS else None
    return Listening(_USUAL_CUTOFF, _USUAL_WINDOW, None, front_end or usual)


def announce_listening(file: ModelFile, listening: Listening, events: Events) -> None:
    rule = f"the mean of {plural(listening.window, 'score')}" if listening.window > 1 else "the score"
    rule = f"triggers when {rule} passes {listening.cutoff:g}"
    if listening.manifest is not None:
        events.note(f"By {listening.manifest.path}, the model {rule}.")
    elif listening.window > 1:
        events.warn(
            f"No manifest beside {file.name} names it, so it is assumed that the model {rule}. ESPHome needs one, "
            f"and `fit` only copies one: save the model's own as {model_path(file).with_suffix('.json')}."
        )
    else:
        events.note(f"The model {rule}.")


def spans_micro_features(operand: Operand) -> bool:
    grid = None if operand.quantization is None else Clamp.of_quantized(operand)
    return grid is not None and grid.low == 0 and 24 < grid.high < 27
