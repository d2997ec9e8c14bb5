"""Distillation: a model's answers to some data, as labels for another model or for itself."""

import math
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from onert_cli.compiler.endings import find_ending
from onert_cli.compiler.lowering import lower
from onert_cli.compiler.support import reachable_ends
from onert_cli.data.classes import are_indices, find_class, quote_some
from onert_cli.data.dataset import Dataset
from onert_cli.data.inputs import declared_shape
from onert_cli.data.naming import Named, Port, as_labelled, output_ports
from onert_cli.data.readers import ArraySource
from onert_cli.data.shapes import FREE
from onert_cli.errors import DataError, DivergedError, OnertTrainError, UsageError
from onert_cli.events import Events
from onert_cli.formats import ModelFile, read_description
from onert_cli.ir import Array, Shape
from onert_cli.ir.operand import short_name
from onert_cli.network.class_names import ClassNamer
from onert_cli.network.loading import Loader
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network
from onert_cli.network.stream_loading import takes_streams
from onert_cli.options import DataOptions
from onert_cli.tasks.base import Task
from onert_cli.tasks.classification import Classification
from onert_cli.tasks.dense import CATEGORICAL
from onert_cli.tasks.outputs import Output, describe_output
from onert_cli.tasks.recognition import usual_task

_SAMPLES_THAT_SHOULD_DIFFER = 10


def imitate(teacher: Network, machine: Machine, inputs: Dataset) -> Iterable[list[Array]]:
    """Batch by batch, the labels that would ask each of its tasks for the answers which it gives now."""
    tensors = [index for objective in teacher.objectives for index in objective.imitated]
    for values in inputs.unpadded(teacher.compute(machine, inputs, tensors)):
        found = dict(zip(tensors, values, strict=True))
        yield [objective.imitation([found[index] for index in objective.imitated]) for objective in teacher.objectives]


def label_with_answers(teacher: Network, machine: Machine, inputs: Dataset) -> Dataset:
    """For the teacher's own problem. A task may have more classes than it, and those get none of the probability."""
    chunks = zip(*imitate(teacher, machine, inputs), strict=True)
    sources = (ArraySource(np.concatenate(own), "the retained answers") for own in chunks)
    return inputs.with_labels([task.read_labels(source) for task, source in zip(teacher.tasks, sources, strict=True)])


@dataclass(frozen=True)
class Answers:
    # By the student's outputs.
    labels: dict[str, Array]
    # The one that they call for, if all outputs agree.
    loss: str | None
    # Of the first output's classes, if the teacher names them.
    class_names: Sequence[str]
    class_count: int


@dataclass(frozen=True)
class Teacher:
    """It gets the data as its own application would prepare it, unless flags say how for both."""

    file: ModelFile
    student: ModelFile
    options: DataOptions
    machine: Machine
    events: Events
    # Whether the student gets the teacher's classes, in a new head.
    replaces_classes: bool

    def answer(self, data: Named) -> Answers:
        try:
            return self._answer(data)
        except OnertTrainError as error:
            raise type(error)(f"For the teacher, {self.file.name}: {error}") from None

    def _answer(self, data: Named) -> Answers:
        if any(takes_streams(each, data, self.options) for each in (self.file, self.student)):
            raise UsageError("a model that keeps state can neither teach nor be taught. Give labels.")
        ports, taught = self._pair_outputs()
        quiet = Events()
        problem, inputs = Loader(self.file, self.options, quiet).unlabelled(data, ports)
        if self.file is not self.student:
            for warning in quiet.warnings:
                self.events.warn(f"For the teacher: {warning}")
        graph = problem.lower(self.file)
        outputs = [
            describe_output(port, graph, at, problem.inputs) for port, at in zip(ports, graph.outputs, strict=True)
        ]
        tasks = [self._task(output, port) for output, port in zip(outputs, taught, strict=True)]
        if not self.replaces_classes and self.file is not self.student:
            for output, port in zip(outputs, taught, strict=True):
                self._require_same_size(output, port)
        network = Network.build(self.file, replace(problem, tasks=tasks))
        count, done = inputs.sample_count, 0
        labels = [_on_disk((count, *each.shape)) for each in outputs]
        for batch in inputs.by_answer(imitate(network, self.machine, inputs)):
            for room, rows in zip(labels, batch, strict=True):
                if not np.isfinite(rows).all():
                    raise DivergedError("it gives NaN or infinity on this data.")
                room[done : done + len(rows)] = rows
            self.events.progress("Asking the teacher", done := done + len(batch[0]), count)
        self._doubt_one_answer(tasks[0], labels[0])
        names = _class_names(self.file, ports[0], outputs[0].layout.width, replace(self.options, class_names=None))
        if not self.replaces_classes or self.options.class_names is not None:
            self._put_in_order(labels[0], outputs[0], names, taught[0])
        losses = {task.loss for task in tasks}
        return Answers(
            {port.name: np.asarray(each) for port, each in zip(taught, labels, strict=True)},
            losses.pop() if len(losses) == 1 else None,
            names,
            outputs[0].layout.width,
        )

    def _doubt_one_answer(self, task: Task, answers: Array) -> None:
        """Agreement with a teacher that never changes its answer is always perfect."""
        if isinstance(task, Classification) and len(answers) >= _SAMPLES_THAT_SHOULD_DIFFER and task.class_count > 1:
            layout = task.output.layout
            classes = (row.argmax(layout.axis) if layout.width > 1 else row > 0.5 for row in answers)
            first = next(classes)
            if all(np.array_equal(each, first) for each in classes):
                self.events.warn(
                    f"{self.file.name} gives all {len(answers):,} samples the same class, so agreeing with it says "
                    "little. Check that the data is scaled as the application sends it, and has every class."
                )

    def _pair_outputs(self) -> tuple[list[Port], list[Port]]:
        """The teacher's and the student's. Converters reorder them, so those of the same names go together."""
        own, taught = _ends(self.file), _ends(self.student)
        by_name = {port.name: port for port in own}
        if by_name.keys() >= {port.name for port in taught}:
            return [by_name[port.name] for port in taught], taught
        if len(own) != len(taught):
            raise DataError(f"it has {len(own)} outputs and the model {len(taught)}, and their names do not match.")
        return own, taught

    def _require_same_size(self, output: Output, taught: Port) -> None:
        """A shape that the file leaves open, or does not state, is left for the labels' own check."""
        operand, size = self.student.model.main.operands[taught.tensor], math.prod(output.shape)
        is_stated = bool(operand.shape) and FREE not in declared_shape(operand)
        if is_stated and size not in (operand.size, math.prod(operand.shape[1:])):
            raise DataError(
                f"it gives {size:,} values for a sample, and the model's '{taught.name}' has the shape "
                f"{list(operand.shape)}. To take the teacher's classes, pass --classes auto."
            )

    def _task(self, output: Output, taught: Port) -> Task:
        """Where only the student ends in a softmax or a sigmoid, the teacher's answers are its logits."""
        activation = output.activation or _activation_of(self.student, taught)
        if activation is None and self.replaces_classes:
            return Classification(output, CATEGORICAL)
        return replace(usual_task(replace(output, activation=activation)), output=output)

    def _put_in_order(self, answers: Array, output: Output, names: Sequence[str], taught: Port) -> None:
        wanted = _class_names(self.student, taught, len(names), self.options) if names else ()
        if not wanted or list(wanted) == list(names):
            return
        places = [find_class(name, names) for name in wanted]
        if missing := [name for name, found in zip(wanted, places, strict=True) if not found]:
            raise DataError(
                f"it lacks the model's classes {quote_some(missing)}. To take its own, pass --classes auto."
            )
        for row in answers:
            row[...] = row.take([found[0] for found in places], output.layout.axis)


def _on_disk(shape: Shape) -> Array:
    """Answers may be larger than memory. The map outlives its file's handle."""
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.float32, shape=shape)


def _ends(file: ModelFile) -> list[Port]:
    """The last real tensors that a gradient can start from."""
    model = file.model
    outputs = {port.tensor: port for port in output_ports(model)}
    ports = (
        outputs.get(at) or Port(at, (short_name(model.main.operands[at].name),), None) for at in reachable_ends(model)
    )
    return [port for port in (as_labelled(model, each) for each in ports) if model.main.operands[port.tensor].is_real]


def _activation_of(file: ModelFile, port: Port) -> str | None:
    graph = lower(file.model, [port.tensor])
    return ending.kind if (ending := find_ending(graph, graph.outputs[0])) else None


def _class_names(file: ModelFile, port: Port, count: int, options: DataOptions) -> Sequence[str]:
    known = ClassNamer(file, read_description(file), options, Events()).known_names(port, count)
    return () if known is None or are_indices(known.names, count) else known.names
