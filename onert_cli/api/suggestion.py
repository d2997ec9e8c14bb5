"""The `fit` command that suits a model, with stand-ins for the user's files."""

import shlex
from collections.abc import Mapping
from typing import Any

from onert_cli.data.inputs import wanted_by
from onert_cli.data.naming import input_ports, output_ports
from onert_cli.data.shapes import squeeze
from onert_cli.formats import ModelFile
from onert_cli.formats.input_metadata import describe_inputs
from onert_cli.ir import Operand, Shape
from onert_cli.network.feedback import with_feedback
from onert_cli.network.hearing_choice import MICRO, likely_front_end
from onert_cli.network.listening import spans_micro_features
from onert_cli.options import PathLike, RunOptions, flag
from onert_cli.tasks.classification import Classification
from onert_cli.tasks.detection.task import Detection
from onert_cli.tasks.multi_label import MultiLabel
from onert_cli.tasks.segmentation import Segmentation

_LEAST_SIDE, _MOST_CHANNELS = 8, 4
_MOST_AXES_OF_MOTION, _MOST_SENSORS = 9, 32
_LEAST_TOKENS, _LEAST_WAVEFORM, _LEAST_EMBEDDING = 8, 8000, 128
_IMAGENET = (1000, 1001)
_TABLE, _MASKS = "--label-column label", "--data images/ --labels masks/"


def suggest_fit(model: PathLike, file: ModelFile, found: Mapping[str, Any], options: RunOptions) -> str:
    """`found` is the rest of what `inspect` says."""
    chosen = [f"{flag(name)}={value}" for name in ("member", "signature") if (value := getattr(options, name))]
    pairs = options.state or found.get("suggested_state", ())
    start = shlex.join(
        ["onert-train", "fit", str(model), *chosen, *(part for pair in pairs for part in ("--state", pair))]
    )
    if "language" in found:
        return f"{start} --data chats.jsonl" + " --tokenizer tokenizer.json" * (found["language"]["template"] is None)
    if "wake_word" in found:
        return f"{start} --data clips/ --positive WORD" + " --frontend micro" * (not found["wake_word"]["frontend"])
    if pairs or "state" in found:
        return f"{start} {_array_flags(with_feedback(file, pairs), 'streams')}"
    return f"{start} {_data_flags(file, found['task'])}"


def _data_flags(file: ModelFile, task: str | None) -> str:
    if task == Detection.name:
        return "--data images/ --labels annotations.json"
    if task == Segmentation.name:
        return _MASKS
    operands, inputs, outputs = file.model.main.operands, input_ports(file.model), output_ports(file.model)
    answer = squeeze(operands[outputs[0].tensor].shape)
    is_wide = len(answer) == 1 and answer[0] >= _LEAST_EMBEDDING and answer != squeeze(operands[inputs[0].tensor].shape)
    has_classes = is_wide or task in (Classification.name, MultiLabel.name)
    is_embedder = is_wide and task not in (Classification.name, MultiLabel.name) and answer[0] not in _IMAGENET
    if has_classes and len(answer) > 1 and answer[:2] == squeeze(operands[inputs[0].tensor].shape)[:2]:
        return _MASKS
    files = _files_for(file, has_classes, has_one_value=not answer) if len(outputs) == 1 else None
    return _array_flags(file, "x") if files is None else files + " --classes auto" * is_embedder


def _array_flags(file: ModelFile, stem: str) -> str:
    inputs, outputs = input_ports(file.model), output_ports(file.model)
    data = [f"--data {port.position}={stem}{port.position}.npy" for port in inputs]
    data = data if len(inputs) > 1 else [f"--data {stem}.npy"]
    labels = [f"--labels {port.position}=y{port.position}.npy" for port in outputs[:4]]
    return " ".join([*data, *(labels if len(outputs) > 1 else ["--labels y.npy"])])


def _files_for(file: ModelFile, has_classes: bool, has_one_value: bool) -> str | None:
    """None where only arrays will do."""
    described, ports = describe_inputs(file), input_ports(file.model)
    operands = [file.model.main.operands[port.tensor] for port in ports]
    axes = squeeze(wanted_by(ports[0], operands[0], None).shape)
    if not has_classes and not has_one_value:
        return None
    are_tokens = all(each.type in ("int32", "int64") for each in operands) and len(axes) == 1
    if described.tokenizer is not None or (are_tokens and not 0 < axes[0] < _LEAST_TOKENS):
        return f"--data sentences.csv {_TABLE}" + " --tokenizer vocab.txt" * (described.tokenizer is None)
    if len(ports) > 1:
        return None
    if has_classes and (folder := _folder_for(axes, operands[0], has_rate=bool(described.audio))):
        return folder
    # With an axis of channels, a wider one is more likely a spectrogram.
    if len(axes) == 2 and axes[1] <= (_MOST_AXES_OF_MOTION if len(operands[0].shape) > 3 else _MOST_SENSORS):
        return f"--data readings.csv {_TABLE} --window-step 1"
    return f"--data table.csv {_TABLE}" if len(axes) < 2 else None


def _folder_for(axes: Shape, operand: Operand, has_rate: bool) -> str | None:
    if has_rate:
        return "--data sounds/"
    if (front_end := likely_front_end(axes)) and (front_end != MICRO or spans_micro_features(operand)):
        return f"--data sounds/ --frontend {front_end}"
    if len(axes) == 1 and axes[0] >= _LEAST_WAVEFORM:
        return "--data sounds/ --sample-rate 16000"
    is_grey = len(axes) == 2 and min(axes) >= _LEAST_SIDE and max(axes) <= 2 * min(axes) and operand.shape[-2] != 1
    return "--data pictures/" if is_grey or (len(axes) == 3 and 0 < min(axes[::2], key=abs) <= _MOST_CHANNELS) else None
