"""Opens streams against a model that keeps state, or that listens for a word."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from onert_cli import limits
from onert_cli.compiler.endings import SOFTMAX
from onert_cli.compiler.state import make_explicit
from onert_cli.data.classes import ClassNames, quote_some
from onert_cli.data.dataset import Dataset
from onert_cli.data.inputs import Feed, InputSpec, wanted_by
from onert_cli.data.labels import Labels
from onert_cli.data.naming import Named, Port, input_ports, output_ports
from onert_cli.data.readers import ArraySource, Given, Opened, Wanted, binary, is_table
from onert_cli.data.readers.items import is_data_set
from onert_cli.data.readers.tables.keyed import named_files
from onert_cli.data.sound import micro_features
from onert_cli.data.source import Source, original
from onert_cli.data.streams.arrays import find_arrays, has_stream_axis, stems
from onert_cli.data.streams.dataset import Streams
from onert_cli.data.streams.label_reading import for_steps_or_streams, open_stream_labels
from onert_cli.data.streams.labels import PeakLabels, StepLabels
from onert_cli.data.streams.sounds import SoundSteps
from onert_cli.data.streams.steps import Steps
from onert_cli.data.streams.stretches import Cut
from onert_cli.errors import DataError, OnertTrainError, UsageError
from onert_cli.events import Events
from onert_cli.formats import ModelFile, Normalization
from onert_cli.ir import Array, Shape
from onert_cli.network.listening import announce_listening, find_listening
from onert_cli.network.loading import Loader, missing_labels
from onert_cli.network.machine import open_machine
from onert_cli.network.network import Network
from onert_cli.network.positive import as_yes_or_no, classes_in
from onert_cli.network.preprocessing import Origin, Preprocessing
from onert_cli.network.problem import Problem
from onert_cli.network.stream_opening import SILENCE, StreamOpener
from onert_cli.options import DataOptions, FitOptions, RunOptions
from onert_cli.tasks.base import Task
from onert_cli.tasks.outputs import Output
from onert_cli.tasks.recognition import Answers
from onert_cli.tasks.triggers import Listening
from onert_cli.tasks.wake_word import PEAK_LOSS, WakeWord, is_same_word

# Gradients go back through one stretch. Long streams have shorter ones until they make enough for a few batches.
USUAL_STEPS, _FEWEST_STEPS, _ENOUGH_STRETCHES = 128, 32, 64
# microWakeWord saves the front end's own integers for training.
_STORED_MICRO_FEATURES = Normalization((0.0,), (micro_features.UNIT,))
_ARRAY_FILE = re.compile(r"(?i)\.(npy|npz(:.+)?|bin|raw)$")


def takes_streams(file: ModelFile, data: Named, options: DataOptions) -> bool:
    explicit = make_explicit(file.model)
    if explicit.needs_streams or not data:
        return explicit.needs_streams
    if explicit.states:
        return _has_stream_axis(file, data[0][1])
    return _are_files(data[0][1]) and find_listening(file, _front_end(options)) is not None


def _front_end(options: DataOptions) -> str | None:
    return None if options.frontend is None else str(options.frontend)


def _are_files(given: Given) -> bool:
    """As opposed to samples in one array or table."""
    if not isinstance(given, str | os.PathLike):
        return False
    if not os.path.isdir(os.path.expanduser(given)) and _ARRAY_FILE.search(os.fspath(given)):
        return False
    return not is_table(given) or (os.path.isfile(given) and bool(named_files(Path(given))))


def _has_stream_axis(file: ModelFile, given: Given) -> bool:
    """A layer that takes a whole sequence keeps its state only for data that has several for each stream."""
    port, *_ = input_ports(file.model)
    wanted = wanted_by(port, file.model.main.operands[port.tensor], None)
    if wanted.size is None or is_data_set(given):
        return False
    with suppress(OnertTrainError):
        if (arrays := find_arrays(given, wanted, binary.SAMPLE_KEYS, "")) is not None:
            first = [(1, *each().shape) for each in arrays.parts[:2]]
            shapes = first if arrays.whole is None else [arrays.whole.shape]
            return all(len(each) > 1 + len(wanted.shape) and has_stream_axis(each, wanted.shape) for each in shapes)
    return False


class StreamLoader(Loader):
    """Until the data set is put together, a sample is a step, and so is checked like any other model's."""

    def __init__(self, file: ModelFile, options: DataOptions, events: Events) -> None:
        super().__init__(file, options, events)
        self.listening = find_listening(file, _front_end(options))
        self._opener = StreamOpener(file, options, events, self.listening)
        self._length = USUAL_STEPS
        # The class that should trigger, once the labels have turned out to be a yes or a no for each stream.
        self._word: str | None = None

    def _open(
        self, data: Named, wanted: Mapping[Port, Wanted], flag: str, label_column: str | int | None
    ) -> dict[Port, Opened]:
        if any(is_data_set(given) for _, given in data):
            raise DataError("Streams cannot be read from a data set object. Give a list of arrays, one for each.")
        wanted = {port: replace(each, shape=self._step_shape(port, each)) for port, each in wanted.items()}
        opened = super()._open(data, wanted, flag, label_column)
        first, *rest = (_steps_of(each.samples) for each in opened.values())
        for other in rest:
            if not np.array_equal(first.bounds, other.bounds):
                raise DataError(f"The streams of {first.name} and of {other.name} differ in number or in length.")
            if (names := stems(first.files)) != (others := stems(other.files)) and set(names) & set(others):
                raise DataError(f"The files of {first.name} and of {other.name} differ in their names.")
        if first.is_bare:
            ends = " An empty line ends a stream, and so does a change in a column such as 'id'." * first.is_from_table
            self.events.note(
                f"The model keeps state between calls, so {first.name} is one stream of {len(first):,} steps.{ends}"
            )
        return opened

    def _step_shape(self, port: Port, wanted: Wanted) -> Shape:
        """All that one call takes, whatever its first axis counts. A free axis is as long as it is stored."""
        stored = self.model.main.operands[port.tensor].shape
        is_plain = stored[:1] == (1,) and wanted.size is not None
        return wanted.shape if is_plain else stored[1:] if stored[:1] == (1,) and len(stored) > 1 else stored

    def _pose(self, data: Named, outputs: Sequence[Port]) -> tuple[Problem, dict[Port, Opened], list[Feed]]:
        problem, opened, feeds = super()._pose(data, outputs)
        steps, most = _steps_of(feeds[0].source), problem.call(self.file).most_steps
        self._settle_listening(steps, problem.inputs[0])
        if steps.stream_count == 1 and isinstance(self.options, FitOptions) and self.options.val_split:
            # Whole stretches are held out.
            most = min(most, max(1, round(len(steps) * min(self.options.val_split, 1 - self.options.val_split))))
        self._length = _stretch_length(steps.lengths, most, self._whole_steps(steps, opened))
        fed = Counter(new for _, new in self.model.feedback)
        for name in (self.model.main.operands[new].name for new, count in fed.items() if count > 1):
            self.events.warn(f"--state feeds the output '{name}' into several inputs. Check the pairs.")
        for old, new in self.model.feedback:
            if (operands := self.model.main.operands)[old].quantization != operands[new].quantization:
                self.events.warn(
                    f"The state '{operands[old].name}' has another scale than the output that feeds it. The "
                    "application must convert it, and not copy its bytes."
                )
        return replace(problem, steps=self._length), opened, feeds

    def _preprocessing(self, spec: InputSpec, source: Source) -> Preprocessing:
        chosen = super()._preprocessing(spec, source)
        if self.listening is None or source.dtype != np.uint16 or chosen.normalization is not None:
            return chosen
        return Preprocessing(Origin.FAMILY, _STORED_MICRO_FEATURES)

    def _settle_listening(self, steps: Steps, spec: InputSpec) -> None:
        listening = self.listening
        if isinstance(steps, SoundSteps) and (listening or self.options.positive is not None):
            silent = float((steps.lengths * steps.step_seconds - steps.seconds).mean())
            self.listening = replace(
                listening or Listening(),
                step_seconds=steps.step_seconds,
                silent_seconds=silent,
                leading_steps=steps.leading_steps,
            )
        elif listening is not None:
            step_ms = listening.manifest.step_ms if listening.manifest else 10
            seconds = spec.operand.size // micro_features.CHANNELS * step_ms / 1000
            self.listening = replace(listening, step_seconds=seconds, leading_steps=round(SILENCE[0] / seconds))

    def _whole_steps(self, steps: Steps, opened: Mapping[Port, Opened]) -> int:
        """The length of the longest stream that should be one stretch, so that the peak of a word is not cut off."""
        if self.listening is None:
            return 0
        seconds = self.listening.seconds_in(steps.lengths)
        short, labels = steps.lengths[seconds <= limits.WORD_SECONDS.most], next(iter(opened.values())).labels
        if labels is not None and len(labels) == steps.stream_count and (word := self._find_word(labels)):
            names = labels.take(np.arange(len(labels))).astype(str).ravel().tolist()
            true = np.flatnonzero([is_same_word(name, word) for name in names])
            short = np.intersect1d(steps.lengths[true], short) if len(true) else short
        return int(short.max(initial=0))

    def _find_word(self, labels: Source) -> str | None:
        if self.options.positive is not None or self.listening is None:
            return self.options.positive
        names, manifest = classes_in(labels), self.listening.manifest
        if names <= {"0", "1"}:
            return "1"
        usual = [*([manifest.word] if manifest else []), "positive", "positives"]
        # Beside `positive`, the manifest's word may be the old one, as a negative.
        found = [name for name in names if any(is_same_word(name, word) for word in usual)]
        return found[0] if found and all(is_same_word(name, found[0]) for name in found) else None

    def _find_labels(
        self,
        output: Output,
        shape: Shape,
        width: int | None,
        given: Mapping[Port, Given],
        opened: Mapping[Port, Opened],
        feeds: Sequence[Feed],
        flag: str,
    ) -> Source:
        steps, port = _steps_of(feeds[0].source), output.port
        found = [each.labels for each in opened.values() if each.labels is not None]
        if port in given and not any(each.are_from_table for each in opened.values()):
            wanted = Wanted(port.names, shape, np.dtype(output.operand.type))
            return open_stream_labels(given[port], wanted, steps, output.activation == SOFTMAX)
        if not found and self.listening is not None and isinstance(steps, SoundSteps):
            # A folder of clips, or one recording, is of the class that its name gives.
            name = Path(os.path.abspath(steps.name)).stem
            found = [ArraySource(np.full(steps.stream_count, name), steps.name)]
        if not found:
            raise missing_labels(port, flag)
        return for_steps_or_streams(found[0], shape, steps)

    def _open_labels(
        self,
        output: Output,
        given: Mapping[Port, Given],
        opened: Mapping[Port, Opened],
        feeds: Sequence[Feed],
        flag: str,
    ) -> Source:
        if self.listening is None or output.port not in output_ports(self.model):
            return super()._open_labels(output, given, opened, feeds, flag)
        source, steps = (
            self._find_labels(output, output.shape, 1, given, opened, feeds, flag),
            _steps_of(feeds[0].source),
        )
        if len(source) != steps.stream_count and self._word is None:
            return super()._open_labels(output, given, opened, feeds, flag)
        if len(source) != steps.stream_count:
            raise DataError(f"{source.name} has a label for each step, and the training data one for each stream.")
        is_training = self.options.offers("classes") and flag == "--labels"
        self._word = word = self._word or self._find_word(source)
        if word is None:
            raise _which_word(source)
        labels = as_yes_or_no(source, output, word, is_training, self.events)
        if is_training:
            self._require_short(steps, np.flatnonzero(labels.take(np.arange(len(labels)))))
        return labels

    def _require_short(self, steps: Steps, true: Array) -> None:
        assert self.listening is not None
        longest = int(true[steps.lengths[true].argmax()])
        seconds = self.listening.seconds_in(steps.lengths[longest])
        limits.WORD_SECONDS.check(int(np.ceil(seconds)), f"{steps.name}: {steps.locate(int(steps.bounds[longest]))}")

    def _choose_task(self, output: Output, source: Source, loss: str | None, answers: Answers) -> Task:
        if self._word is None or self.listening is None:
            return super()._choose_task(output, source, loss, answers)
        if loss not in (None, "auto", "binary-crossentropy") or self.options.class_names is not None:
            raise UsageError("A wake word has its own loss and classes, so leave --loss and --class-names out.")
        announce_listening(self.file, self.listening, self.events)
        return WakeWord(output, PEAK_LOSS, ClassNames(("other", self._word)), self.listening)

    def _answers(self, problem: Problem, feeds: Sequence[Feed], indices: Array) -> Array:
        """The last steps' stand in for whole streams'."""
        network, steps = Network.build(self.file, problem), _steps_of(feeds[0].source)
        cut = Cut(steps.bounds, self._length)
        places = steps.bounds[indices + 1] - 1 if indices[-1] < steps.stream_count else indices
        stretches = np.searchsorted(cut.starts, places, "right") - 1
        with open_machine(RunOptions(threads=1), Events()) as machine:
            chosen = Streams.of(feeds, [], cut).subset(stretches)
            rows = np.concatenate([rows for (rows,) in network.compute(machine, chosen, network.graph.outputs)])
        return np.asarray(rows.reshape(len(rows), cut.length, -1)[np.arange(len(rows)), places - cut.starts[stretches]])

    def _assemble(self, feeds: Sequence[Feed], labels: Sequence[Labels]) -> Dataset:
        cut = Cut(_steps_of(feeds[0].source).bounds, self._length)
        wrapped = [(StepLabels if self._word is None else PeakLabels)(each, cut) for each in labels]
        if len({each.are_by_step for each in wrapped}) > 1:
            raise DataError("Some outputs have a label for each step and others one for each stream. Give one kind.")
        return Streams.of(feeds, wrapped, cut)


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


def _steps_of(source: Source) -> Steps:
    steps = original(source)
    if not isinstance(steps, Steps):
        raise DataError(f"The model keeps state between calls, so it takes streams, and {source.name} holds none.")
    return steps


def _stretch_length(lengths: Array, most: int, whole: int) -> int:
    """A stream of `whole` steps is never cut. Others are cut into equal parts, if they are equally long."""
    if whole:
        return max(2, whole)
    longest, most = int(lengths.max()), min(most, USUAL_STEPS)
    if longest > most:
        most = min(most, max(_FEWEST_STEPS, int(lengths.sum()) // _ENOUGH_STRETCHES))
    return max(2, -(-longest // -(-longest // most)))
