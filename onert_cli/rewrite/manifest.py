"""The manifest that a trained wake word needs beside it."""

import os
from pathlib import Path

from onert_cli.errors import UsageError
from onert_cli.events import Events
from onert_cli.files import check_destination, is_stream
from onert_cli.formats import ModelFile
from onert_cli.formats.label_files import model_path
from onert_cli.formats.manifest import Manifest, manifest_of
from onert_cli.options import PathLike
from onert_cli.results import Score
from onert_cli.tasks.base import Task
from onert_cli.tasks.wake_word import WakeWord, is_same_word

# A folder of such a name says nothing of its word.
_PLAIN_NAMES = ("1", "positive", "positives", "pos", "true", "wake", "wakeword", "word", "clips")
# A model that finds this share of the true clips, and more than of the others, is for their word.
_KNOWS_THE_WORD = 0.5


def manifest_beside(file: ModelFile, task: Task, output: PathLike, start: Score, events: Events) -> Manifest | None:
    if not isinstance(task, WakeWord) or (old := task.listening.manifest) is None or is_stream(output):
        return None
    name, path = task.class_name(1), Path(output)
    says_old_word = any(is_same_word(name, each) for each in (old.word, *_PLAIN_NAMES))
    is_old_word = says_old_word or (start["found"] or 0) >= _KNOWS_THE_WORD
    new = old.for_model(path, old.word if is_old_word else name.replace("_", " "))
    if os.path.realpath(path) == os.path.realpath(model_path(file)):
        new = Manifest(old.path, new.document, old.cutoff, old.window, old.step_ms)
    elif os.path.exists(new.path) and manifest_of(path, new.path) is None:
        raise UsageError(f"The manifest of {output} would replace {new.path}, which is not its own. Name another file.")
    check_destination(new.path)
    events.note(f"{new.path} will call the word '{new.word}'.")
    return new
