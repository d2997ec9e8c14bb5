"""Opens streams against a model that keeps state, or that slides along a sound."""

import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from onert_cli.compiler.endings import SOFTMAX
from onert_cli.compiler.state import make_explicit
from onert_cli.data.dataset import Dataset
from onert_cli.data.inputs import Feed, InputSpec, wanted_by
from onert_cli.data.labels import Labels
from onert_cli.data.naming import Named, Port, input_ports, output_ports
from onert_cli.data.readers import Given, Opened, Wanted, binary, is_table
from onert_cli.data.readers.folders import SOUND_SUFFIXES, list_folder
from onert_cli.data.readers.items import is_data_set
from onert_cli.data.readers.opening import located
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
from onert_cli.errors import DataError, OnertTrainError
from onert_cli.events import Events
from onert_cli.formats import ModelFile, Normalization
from onert_cli.ir import Array, Shape
from onert_cli.network.feedback import doubt_feedback
from onert_cli.network.listening import find_listening
from onert_cli.network.loading import Loader, missing_labels
from onert_cli.network.machine import open_machine
from onert_cli.network.network import Network
from onert_cli.network.preprocessing import Origin, Preprocessing
from onert_cli.network.problem import Problem
from onert_cli.network.stream_opening import StreamOpener
from onert_cli.network.word_loading import WordLoader, class_of_own_name, time_listening
from onert_cli.options import DataOptions, FitOptions, RunOptions
from onert_cli.tasks.base import Task
from onert_cli.tasks.outputs import Output
from onert_cli.tasks.recognition import Answers
from onert_cli.tasks.triggers import Listening

# Gradients go back through one stretch. Long streams have shorter ones until they make enough for a few batches.
USUAL_STEPS, _FEWEST_STEPS, _ENOUGH_STRETCHES = 128, 32, 64
# microWakeWord saves the front end's own integers for training.
_STORED_MICRO_FEATURES = Normalization((0.0,), (micro_features.UNIT,))


def takes_streams(file: ModelFile, data: Named, options: DataOptions) -> bool:
    explicit = make_explicit(file.model)
    if explicit.needs_streams or not data:
        return explicit.needs_streams
    if explicit.states:
        return _has_stream_axis(file, data[0][1])
    return find_listening(file, _front_end(options)) is not None and _holds_sounds(data[0][1])


def _front_end(options: DataOptions) -> str | None:
    return None if options.frontend is None else str(options.frontend)


def _holds_sounds(given: Given) -> bool:
    """One file, a folder of them, or a table that names them."""
    if not isinstance(given, str | os.PathLike):
        return False
    with suppress(OnertTrainError), located(given) as (path, _):
        if path.is_dir():
            files = list_folder(path).files
        else:
            files = [*map(Path, named_files(path))] if is_table(path) else [path]
        return any(file.suffix.lower() in SOUND_SUFFIXES for file in files)
    return False


def _has_stream_axis(file: ModelFile, given: Given) -> bool:
    """A layer that takes a whole sequence keeps its state only for data that has several for each stream."""
    port, *_ = input_ports(file.model)
    operand = file.model.main.operands[port.tensor]
    if not operand.is_supported or (wanted := wanted_by(port, operand, None)).size is None or is_data_set(given):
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
        self._listening = find_listening(file, _front_end(options))
        self._opener = StreamOpener(file, options, events, self._listening)
        # The first data settles these.
        self._length = USUAL_STEPS
        self._words: WordLoader | None = None

    @property
    def listening(self) -> Listening | None:
        return None if self._words is None else self._words.listening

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
        if stored[:1] != (1,):
            return stored
        return wanted.shape if wanted.size is not None else stored[1:] or stored

    def _pose(self, data: Named, outputs: Sequence[Port]) -> tuple[Problem, dict[Port, Opened], list[Feed]]:
        problem, opened, feeds = super()._pose(data, outputs)
        steps, most = _steps_of(feeds[0].source), problem.call(self.file).most_steps
        if self._listening or (isinstance(steps, SoundSteps) and self.options.positive is not None):
            listening = time_listening(self._listening or Listening(), steps, problem.inputs[0])
            self._words = WordLoader(self.file, self.options, self.events, listening)
        if steps.stream_count == 1 and isinstance(self.options, FitOptions) and self.options.val_split:
            # Whole stretches are held out.
            most = min(most, max(1, round(len(steps) * min(self.options.val_split, 1 - self.options.val_split))))
        whole = self._words.whole_steps(steps, next(iter(opened.values())).labels) if self._words else 0
        self._length = _stretch_length(steps.lengths, most, whole)
        for warning in doubt_feedback(self.model):
            self.events.warn(warning)
        return replace(problem, steps=self._length), opened, feeds

    def _preprocessing(self, spec: InputSpec, source: Source) -> Preprocessing:
        chosen = super()._preprocessing(spec, source)
        if self._listening is None or source.dtype != np.uint16 or chosen.normalization is not None:
            return chosen
        return Preprocessing(Origin.FAMILY, _STORED_MICRO_FEATURES)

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
        if not found and self._words is not None and isinstance(steps, SoundSteps):
            found = [class_of_own_name(steps)]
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
        steps, words = _steps_of(feeds[0].source), self._words
        source = self._find_labels(output, output.shape, output.layout.width, given, opened, feeds, flag)
        if words is not None and output.port in output_ports(self.model):
            is_first = flag == "--labels"
            # With a label for each step, it trains as any other streaming model does.
            if words.word is not None or (is_first and len(source) == steps.stream_count):
                return words.yes_or_no(source, steps, output, is_first and self.options.offers("classes"))
        return self._as_targets(source, output, feeds)

    def _choose_task(self, output: Output, source: Source, loss: str | None, answers: Answers) -> Task:
        if self._words is None or self._words.word is None:
            return super()._choose_task(output, source, loss, answers)
        return self._words.task(output, loss)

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
        if len({len(each.source) for each in labels}) > 1:
            raise DataError("Some outputs have a label for each step and others one for each stream. Give one kind.")
        cut = Cut(_steps_of(feeds[0].source).bounds, self._length)
        kind = StepLabels if self._words is None or self._words.word is None else PeakLabels
        return Streams.of(feeds, [kind(each, cut) for each in labels], cut)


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
    parts = math.ceil(longest / most)
    return max(2, math.ceil(longest / parts))
