"""The manifest that a trained wake word needs beside it."""

import os
from dataclasses import replace
from pathlib import Path

from onert_cli.errors import UsageError
from onert_cli.events import Events
from onert_cli.files import check_destination, is_stream, refuse_overwriting
from onert_cli.formats import ModelFile
from onert_cli.formats.label_files import model_path
from onert_cli.formats.manifest import Manifest, manifest_of
from onert_cli.network.old_word import PLAIN_NAMES
from onert_cli.options import FitOptions, PathLike
from onert_cli.tasks.base import Task
from onert_cli.tasks.wake_word import WakeWord, is_same_word


def manifest_beside(
    file: ModelFile, task: Task, output: PathLike, changes_word: bool, options: FitOptions, events: Events
) -> Manifest | None:
    if not isinstance(task, WakeWord) or (old := task.listening.manifest) is None or is_stream(output):
        return None
    name, path = task.class_name(1), Path(output)
    if path.suffix.lower() != ".tflite":
        events.note(f"No manifest is written for {output}, since ESPHome loads only .tflite files.")
        return None
    has_name = not any(is_same_word(name, plain) for plain in PLAIN_NAMES)
    new = old.for_model(path, name.replace("_", " ") if changes_word and has_name else old.word)
    if os.path.realpath(path) == os.path.realpath(model_path(file)):
        new = replace(new, path=old.path)
    elif os.path.exists(new.path) and manifest_of(path, new.path) is None:
        raise UsageError(f"The manifest of {output} would replace {new.path}, which is not its own. Name another file.")
    refuse_overwriting({"the manifest": new.path, "--report": options.report, "--checkpoint": options.checkpoint}, None)
    check_destination(new.path)
    if changes_word and not has_name:
        events.warn(f"The word seems to be a new one, but {new.path} will still call it '{new.word}'. Rename it there.")
    else:
        events.note(f"{new.path} will call the word '{new.word}'.")
    return new
