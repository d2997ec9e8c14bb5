"""What the data settles about a model that listens for a word: the timing of its steps, and which class is the word."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from onert_cli import limits
from onert_cli.data.classes import ClassNames, quote_some
from onert_cli.data.inputs import InputSpec
from onert_cli.data.readers import ArraySource
from onert_cli.data.sound import micro_features
from onert_cli.data.source import Source
from onert_cli.data.streams.sounds import SoundSteps
from onert_cli.data.streams.steps import Steps
from onert_cli.errors import DataError, UsageError
from onert_cli.events import Events
from onert_cli.formats import ModelFile
from onert_cli.ir import Array
from onert_cli.network.listening import announce_listening
from onert_cli.network.positive import as_yes_or_no, classes_in
from onert_cli.network.stream_opening import SILENCE
from onert_cli.options import DataOptions
from onert_cli.tasks.outputs import Output
from onert_cli.tasks.triggers import Listening
from onert_cli.tasks.wake_word import PEAK_LOSS, WakeWord, is_same_word

# Between the frames of stored features, if no manifest says.
_USUAL_STEP_MS = 10


def time_listening(listening: Listening, steps: Steps, spec: InputSpec) -> Listening:
    """Steps that are not made of sound files are rows of microWakeWord's features."""
    if isinstance(steps, SoundSteps):
        silent = float((steps.lengths * steps.step_seconds - steps.seconds).mean())
        return replace(
            listening, step_seconds=steps.step_seconds, silent_seconds=silent, leading_steps=steps.leading_steps
        )
    step_ms = listening.manifest.step_ms if listening.manifest else _USUAL_STEP_MS
    seconds = spec.operand.size // micro_features.CHANNELS * step_ms / 1000
    return replace(listening, step_seconds=seconds, leading_steps=round(SILENCE[0] / seconds))


def class_of_own_name(steps: SoundSteps) -> Source:
    """A folder of clips, or one recording, is of the class that its name gives."""
    path = Path(os.path.abspath(steps.name))
    return ArraySource(np.full(steps.stream_count, path.name if path.is_dir() else path.stem), steps.name)


class WordLoader:
    def __init__(self, file: ModelFile, options: DataOptions, events: Events, listening: Listening) -> None:
        self._file, self._options, self._events, self.listening = file, options, events, listening
        # The class that should trigger, once the labels have turned out to be one for each stream.
        self.word: str | None = None

    def whole_steps(self, steps: Steps, labels: Source | None) -> int:
        """The length of the longest stream that should be one stretch, so that the peak of a word is not cut off."""
        short = steps.lengths[self.listening.seconds_in(steps.lengths) <= limits.WORD_SECONDS.most]
        if labels is not None and len(labels) == steps.stream_count and (word := self._find_word(labels)):
            names = labels.take(np.arange(len(labels))).astype(str).ravel().tolist()
            true = np.flatnonzero([is_same_word(name, word) for name in names])
            short = np.intersect1d(steps.lengths[true], short) if len(true) else short
        return int(short.max(initial=0))

    def yes_or_no(self, labels: Source, steps: Steps, output: Output, is_training: bool) -> Source:
        """For each stream, whether it has the word. The first labels settle which class that is."""
        if len(labels) != steps.stream_count:
            raise DataError(f"{labels.name} has a label for each step, and the training data one for each stream.")
        self.word = self.word or self._find_word(labels)
        if self.word is None:
            raise _which_word(labels)
        answers = as_yes_or_no(labels, output, self.word, is_training, self._events)
        if is_training:
            self._require_short(steps, np.flatnonzero(answers.take(np.arange(len(answers)))))
        return answers

    def task(self, output: Output, loss: str | None) -> WakeWord:
        assert self.word is not None
        if loss not in (None, "auto", "binary-crossentropy") or self._options.class_names is not None:
            raise UsageError("A wake word has its own loss and classes, so leave --loss and --class-names out.")
        announce_listening(self._file, self.listening, self._events)
        return WakeWord(output, PEAK_LOSS, ClassNames(("other", self.word)), self.listening)

    def _find_word(self, labels: Source) -> str | None:
        if self._options.positive is not None:
            return self._options.positive
        names, manifest = classes_in(labels), self.listening.manifest
        if names <= {"0", "1"}:
            return "1"
        usual = [*([manifest.word] if manifest else []), "positive", "positives"]
        # Beside `positive`, the manifest's word may be the old one, as a negative.
        found = [name for name in names if any(is_same_word(name, word) for word in usual)]
        return found[0] if found and all(is_same_word(name, found[0]) for name in found) else None

    def _require_short(self, steps: Steps, true: Array) -> None:
        longest = int(true[steps.lengths[true].argmax()])
        seconds = self.listening.seconds_in(steps.lengths[longest])
        limits.WORD_SECONDS.check(int(np.ceil(seconds)), f"{steps.name}: {steps.locate(int(steps.bounds[longest]))}")


def _which_word(labels: Source) -> UsageError:
    if len(names := classes_in(labels)) == 1:
        return UsageError(
            f"All of {labels.name} has the class {quote_some(names)}. Pass --positive {quote_some(names)} if it should "
            "trigger the model, or --positive with the model's word if it should not."
        )
    return UsageError(
        f"{labels.name} has the classes {quote_some(names)}. Name the one that should trigger the model with "
        "--positive NAME. All the others should not."
    )
