"""What a model answered to each sample, to show its mistakes or to compare it with another."""

import sys
from array import array
from collections.abc import Sequence

import numpy as np

from onert_cli.data.dataset import Dataset
from onert_cli.data.source import Source, original
from onert_cli.data.streams.steps import Steps
from onert_cli.ir import Array
from onert_cli.results import SampleName
from onert_cli.tasks.base import Outcome, Task


class AnswerRecord:
    """Filled while the data set is scored. With several outputs, errors add up and words are joined."""

    def __init__(self, tasks: Sequence[Task], dataset: Dataset) -> None:
        self.tasks, self.source = tasks, original(dataset.feeds[0].source)
        # Of the samples that the answers are for, in their source.
        self.indices = dataset.answer_indices()
        self._errors, self._confidences = array("d"), array("d")
        # Empty where a task has no words.
        self.answers: list[str] = []
        self.labels: list[str] = []

    def add(self, outcomes: Sequence[Outcome]) -> None:
        pairs = sorted(zip(self.tasks, outcomes, strict=True), key=lambda pair: pair[0].port.name)
        count = len(outcomes[0].losses)
        self._errors.extend(np.sum([task.errors(outcome) for task, outcome in pairs], 0).tolist())
        readings = [each for task, outcome in pairs if (each := task.read_answers(outcome.answers))]
        labels = [words for task, outcome in pairs if (words := task.read_expected(outcome.expected))]
        for row in range(count):
            self.answers.append(sys.intern("; ".join(each[row].text for each in readings)))
            self.labels.append(sys.intern("; ".join(each[row] for each in labels)))
            confidence = readings[0][row].confidence if len(readings) == 1 else None
            self._confidences.append(np.nan if confidence is None else confidence)

    @property
    def errors(self) -> Array:
        return np.array(self._errors)

    @property
    def is_right_or_wrong(self) -> bool:
        """As opposed to nearer or further."""
        return all(task.has_accuracy for task in self.tasks) and any(self.answers)

    def error(self, place: int) -> float:
        return self._errors[place]

    def confidence(self, place: int) -> float | None:
        return None if np.isnan(self._confidences[place]) else self._confidences[place]

    def worst_first(self) -> Array:
        """The places of the mistakes. Of equal ones, the surest come first."""
        order = np.lexsort((-np.nan_to_num(self._confidences), -self.errors))
        return np.asarray(order[self.errors[order] > 0])

    def name(self, place: int) -> SampleName:
        return name_sample(self.source, int(self.indices[place]))


def name_sample(source: Source, index: int) -> SampleName:
    if isinstance(source, Steps):
        stream = int(source.streams_of(index))
        if source.is_by_file:
            return SampleName(sample=stream, file=source.locate(index))
        return SampleName(sample=stream, place=source.locate(index))
    ties = source.ties
    name = SampleName(sample=index if ties is None or ties.fills is None else int(ties.recordings[index]))
    if source.is_by_file:
        name["file"] = source.locate(index)
    elif source.is_from_table or source.has_places:
        name["place"] = source.locate(index)
    if (sentence := source.sentence(index)) is not None:
        name["text"] = sentence
    return name
