"""Opens the user's files against a model, as a problem and its data sets."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from onert_cli.compiler.lowering import refuse_blockers
from onert_cli.compiler.support import data_inputs
from onert_cli.data.dataset import Dataset
from onert_cli.data.inputs import Feed, InputSpec, fit_input, wanted_by
from onert_cli.data.label_conversion import convert_labels, in_class_order
from onert_cli.data.labels import Labels
from onert_cli.data.naming import (
    Named,
    Port,
    as_labelled,
    assign_outputs,
    doubt_order,
    input_ports,
    output_ports,
)
from onert_cli.data.prefetch import Prefetching
from onert_cli.data.readers import Given, Opened, Wanted, is_table, open_labels
from onert_cli.data.readers.resizing import Resize
from onert_cli.data.source import Source, original
from onert_cli.errors import DataError, MissingLabelsError, ModelError, OnertTrainError, UsageError
from onert_cli.events import Events
from onert_cli.formats import ModelFile, read_description
from onert_cli.ir import Array, Shape
from onert_cli.network.class_names import ClassNamer
from onert_cli.network.data_opening import DataOpener, labels_in_archive, refuse_idle_flags
from onert_cli.network.head_choice import HeadChooser
from onert_cli.network.machine import open_machine
from onert_cli.network.mask_loading import MaskOpener, as_map, is_folder
from onert_cli.network.network import Network
from onert_cli.network.positive import as_yes_or_no
from onert_cli.network.preprocessing import (
    Origin,
    Preprocessing,
    check_alike,
    check_values,
    choose_preprocessing,
    choose_resize,
)
from onert_cli.network.problem import Problem
from onert_cli.options import DataOptions, FitOptions, RunOptions
from onert_cli.tasks.base import Task
from onert_cli.tasks.outputs import NewHead, Output, describe_output
from onert_cli.tasks.recognition import Answers, choose_task


class Loader:
    def __init__(
        self, file: ModelFile, options: DataOptions, events: Events, takes_values_as_given: bool = False
    ) -> None:
        self.file, self.model, self.options, self.events = file, file.model, options, events
        self.takes_values_as_given = takes_values_as_given
        self._training_feeds: Sequence[Feed] = ()
        self._masks, self._opener = MaskOpener(), DataOpener(file, options, events)
        # Of the data that is being opened: its labels, or None if it needs none.
        self._labels: Named | None = None
        self.description = read_description(file)
        for problem in self.description.problems:
            events.warn(problem)

    def unlabelled(self, data: Named, outputs: Sequence[Port]) -> tuple[Problem, Dataset]:
        problem, _, feeds = self._pose(data, outputs)
        return self._announce(problem, self._dataset(feeds))

    def labelled(
        self, data: Named, labels: Named, loss: str | None, head: NewHead | None = None
    ) -> tuple[Problem, Dataset]:
        all_ports = [as_labelled(self.model, port) for port in output_ports(self.model)]
        labels = labels or labels_in_archive(data, all_ports)
        given = assign_outputs(self.model, labels, all_ports, "--labels")
        ports = self._labelled_ports(data, labels, list(given), all_ports)
        self._expect(labels)
        problem, opened, feeds = self._pose(data, ports)
        graph, namer = problem.lower(self.file), ClassNamer(self.file, self.description, self.options, self.events)
        tasks: list[Task] = []
        sources, ignored = [], getattr(self.options, "ignore_label", None)
        for port, index in zip(ports, graph.outputs, strict=True):
            old = describe_output(port, graph, index, problem.inputs)
            old = replace(as_map(old, problem.inputs) if is_folder(given.get(port)) else old, ignored=ignored)
            if head is None:
                output, source = old, self._open_labels(old, given, opened, feeds, "--labels")
            elif self.options.positive is not None:
                raise UsageError("--positive trains the one output that the model has, so it takes no new classes.")
            else:
                asked = replace(head, count=head.count or namer.given_count)
                output, source = self._open_for_head(old, asked, loss, given, opened, feeds)
            answers = None if head else partial(self._answers, replace(problem, outputs=[port]), feeds)
            task = self._choose_task(output, source, loss, answers)
            if task.takes_names:
                task = namer.name(task, source, head, old.layout.width, is_last=port == ports[-1])
            tasks.append(task)
            sources.append(source)
            if len(all_ports) > 1 and not isinstance(given.get(port), np.ndarray):
                self.events.note(f"{source.name} holds the labels of '{port.name}'.")
        if ignored is not None and not any(task.ignores_labels for task in tasks):
            raise UsageError("--ignore-label is for masks, whose labels give a class index for each pixel.")
        return self._announce(replace(problem, tasks=tasks), self._dataset(feeds, tasks, sources))

    def _labelled_ports(self, data: Named, labels: Named, given: list[Port], outputs: Sequence[Port]) -> list[Port]:
        """Labels that come with the data, as a column or as folders, go to the first output that is left."""
        ports = given
        if not given or (self.options.label_column is not None and not _label_table(data, labels)):
            ports = given + [port for port in outputs if port not in given][:1]
        unnamed = len(ports) - sum(name is not None for name, _ in labels)
        for warning in doubt_order(self.model, "outputs", labels, unnamed, "--labels"):
            self.events.warn(warning)
        return ports

    def _open_for_head(
        self,
        old: Output,
        head: NewHead,
        loss: str | None,
        given: Mapping[Port, Given],
        opened: Mapping[Port, Opened],
        feeds: Sequence[Feed],
    ) -> tuple[Output, Source]:
        """The output as the new head will give it, and its labels."""
        chooser = HeadChooser(self.model.main, old, head, loss)
        count = head.count and head.count + old.layout.width * head.keeps_old
        source = self._find_labels(old, chooser.label_shape, count, given, opened, feeds, "--labels")
        output = chooser.choose(source)
        source = convert_labels(source, output.operand, output.shape, feeds, self.events)
        if head.count is None:
            self.events.note(f"--classes auto: {source.name} has {output.layout.width:,} classes.")
        return output, source

    def _choose_task(self, output: Output, source: Source, loss: str | None, answers: Answers) -> Task:
        return choose_task(output, source, loss or "auto", answers, self.events)

    def _expect(self, labels: Named) -> None:
        self._labels = labels
        self._masks.expect(labels)

    def _announce(self, problem: Problem, dataset: Dataset) -> tuple[Problem, Dataset]:
        """Data that goes in as it is needs no word."""
        for chosen, feed in zip(problem.preprocessing, dataset.feeds, strict=True):
            if chosen.origin is not Origin.DATA or feed.source.preparation:
                self.events.note(f"'{feed.spec.port.name}' gets {chosen.describe(feed.spec, feed.source)['text']}.")
        return problem, dataset

    def validation(self, problem: Problem, data: Named, labels: Named, flag: str = "--val-data") -> Dataset:
        labels = labels or labels_in_archive(data, problem.outputs)
        self._expect(labels)
        opened, feeds = self._open_more(problem, data, flag, needs_column=not labels)
        given = assign_outputs(self.model, labels, problem.outputs, "--val-labels")
        if extra := [port.name for port in given if port not in problem.outputs]:
            raise UsageError(f"--val-labels names '{extra[0]}', which has no --labels and is not trained.")
        sources = [self._open_labels(task.output, given, opened, feeds, "--val-labels") for task in problem.tasks]
        return self._dataset(feeds, problem.tasks, sources)

    def retained(self, problem: Problem, data: Named) -> Dataset:
        self._labels = None
        return self._dataset(self._open_more(problem, data, "--retain", needs_column=False)[1])

    def _open_more(
        self, problem: Problem, data: Named, flag: str, needs_column: bool
    ) -> tuple[dict[Port, Opened], list[Feed]]:
        """Data besides the training data. Where that is a table with a label column, this need not be."""
        wanted = {
            feed.spec.port: replace(feed.spec.wanted(), usual_columns=feed.source.columns)
            for feed in self._training_feeds
        }

        def open_with(label_column: str | int | None) -> tuple[dict[Port, Opened], list[Feed]]:
            opened = self._open(data, wanted, flag, label_column)
            return opened, self._feeds(problem.inputs, opened)[0]

        may_have_column = any(is_table(given) or is_folder(given) for _, given in data)
        column = self.options.label_column if may_have_column else None
        try:
            opened, feeds = open_with(column)
        except OnertTrainError as error:
            if column is None or needs_column:
                raise
            try:
                opened, feeds = open_with(None)
            except DataError:
                # This one would advise --label-column, which is given.
                raise error from None
        for feed, training in zip(feeds, self._training_feeds, strict=True):
            for warning in check_alike(feed, training, flag):
                self.events.warn(warning)
        return opened, feeds

    def _pose(self, data: Named, outputs: Sequence[Port]) -> tuple[Problem, dict[Port, Opened], list[Feed]]:
        """The first data settles the inputs' shapes."""
        tensors, main, layout = [port.tensor for port in outputs], self.model.main, self.options.data_layout
        refuse_blockers(self.model, tensors, "--labels NAME=PATH" if self.options.offers("loss") else "--tensor NAME")
        needed = set(data_inputs(self.model, tensors))
        operands = {port: main.operands[port.tensor] for port in input_ports(self.model) if port.tensor in needed}
        if not operands:
            names = ", ".join(f"'{port.name}'" for port in outputs) or "its outputs"
            raise ModelError(f"{self.file.name}: no input has any effect on {names}.")
        wanted = {port: wanted_by(port, operand, layout) for port, operand in operands.items()}
        opened = self._open(data, wanted, "--data", self.options.label_column)
        refuse_idle_flags(self.options, [each.samples for each in opened.values()])
        specs = [fit_input(port, operand, opened[port].samples, layout) for port, operand in operands.items()]
        if len({spec.per_run for spec in specs}) > 1:
            sizes = ", ".join(f"{spec.per_run} for '{spec.port.name}'" for spec in specs)
            raise DataError(f"The data gives the inputs different batch sizes: {sizes}.")
        for spec in specs:
            if spec.axes is not None:
                self.events.note(f"The data for '{spec.port.name}' is transposed from {layout} to the other layout.")
        feeds, chosen = self._feeds(specs, opened)
        self._training_feeds = feeds
        return Problem(specs, outputs, chosen, signature=self.model.signature), opened, feeds

    def _open(
        self, data: Named, wanted: Mapping[Port, Wanted], flag: str, label_column: str | int | None
    ) -> dict[Port, Opened]:
        sift = next(filter(None, (self._masks.sift(given) for _, given in data)), None)
        needs_labels, table = self._labels is not None, _label_table(data, self._labels or [])
        wanted = {
            port: replace(each, resize=self._resize(port), sift=sift, needs_labels=needs_labels, label_table=table)
            for port, each in wanted.items()
        }
        return self._opener.open(data, wanted, flag, label_column)

    def _resize(self, port: Port) -> Resize:
        return choose_resize(port, self.description)

    def _preprocessing(self, spec: InputSpec, source: Source) -> Preprocessing:
        if self.takes_values_as_given:
            return Preprocessing(Origin.DATA)
        return choose_preprocessing(spec, source, self.model.main, self.description, self.options)

    def _open_labels(
        self,
        output: Output,
        given: Mapping[Port, Given],
        opened: Mapping[Port, Opened],
        feeds: Sequence[Feed],
        flag: str,
    ) -> Source:
        source = self._find_labels(output, output.shape, output.layout.width, given, opened, feeds, flag)
        return self._as_targets(source, output, feeds)

    def _as_targets(self, source: Source, output: Output, feeds: Sequence[Feed]) -> Source:
        if self.options.positive is not None:
            return as_yes_or_no(source, output, self.options.positive, self.options.offers("classes"), self.events)
        return convert_labels(source, output.operand, output.shape, feeds, self.events)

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
        port, found = output.port, [each.labels for each in opened.values() if each.labels is not None]
        if is_folder(given.get(port)):
            pictures = [each.samples for each in opened.values()]
            found = [self._masks.open(given[port], max(pictures, key=lambda each: each.is_image), output, width)]
        elif port in given and not (len(given) == 1 and any(each.are_from_table for each in opened.values())):
            labels = open_labels(given[port], Wanted(port.names, shape, np.dtype(output.operand.type)))
            found = [original(feeds[0].source).align(labels)]
        if not found:
            raise missing_labels(port, flag)
        _require_same_count([feeds[0].source, found[0]])
        return found[0]

    def _feeds(
        self, specs: Sequence[InputSpec], opened: Mapping[Port, Opened]
    ) -> tuple[list[Feed], list[Preprocessing]]:
        sources = [opened[spec.port].samples for spec in specs]
        _require_same_count(sources)
        real = [f"'{spec.port.name}'" for spec in specs if spec.operand.is_real]
        if self.options.input_mean or self.options.input_std:
            if not real:
                raise UsageError("--input-mean and --input-std need a real-valued input, and these take integers.")
            if len(real) > 1:
                self.events.warn(f"--input-mean and --input-std apply to every real-valued input: {', '.join(real)}.")
        feeds, chosen, rereads = [], [], isinstance(self.options, FitOptions)
        for spec, source in zip(specs, sources, strict=True):
            spec.require_fit(source)
            chosen.append(self._preprocessing(spec, source))
            feeds.append(
                Feed(spec, Prefetching(source, rereads) if source.is_slow else source, chosen[-1].normalization)
            )
            for note in source.notes:
                self.events.note(note)
            for warning in source.warnings:
                self.events.warn(warning)
            feeds[-1].check()
            if not self.takes_values_as_given:
                for warning in check_values(feeds[-1], chosen[-1], self.model.main, self.description):
                    self.events.warn(warning)
        return feeds, chosen

    def _answers(self, problem: Problem, feeds: Sequence[Feed], indices: Array) -> Array:
        network = Network.build(self.file, problem)
        with open_machine(RunOptions(threads=1), Events()) as machine:
            batches = network.compute(machine, Dataset(feeds, [], indices), network.graph.outputs)
            return np.concatenate([rows for (rows,) in batches])

    def _dataset(self, feeds: Sequence[Feed], tasks: Sequence[Task] = (), sources: Sequence[Source] = ()) -> Dataset:
        labels: list[Labels] = []
        for task, source in zip(tasks, sources, strict=True):
            labels.append(task.read_labels(in_class_order(source, task.class_names)))
            for note in source.notes:
                self.events.note(note)
            for warning in (*source.warnings, *task.check_labels(labels[-1])):
                self.events.warn(warning)
        return self._assemble(feeds, labels)

    def _assemble(self, feeds: Sequence[Feed], labels: Sequence[Labels]) -> Dataset:
        ties = next((source.ties for feed in feeds if (source := original(feed.source)).ties), None)
        return Dataset(feeds, labels, np.arange(len(feeds[0].source)), ties=ties)


def missing_labels(port: Port, flag: str) -> MissingLabelsError:
    return MissingLabelsError(
        f"No labels are given for '{port.name}'. Pass {flag} PATH, a table with --label-column, "
        "or a folder with one subfolder per class."
    )


def _label_table(data: Named, labels: Named) -> Path | None:
    """The only labels, if they are a table that could name the files of a folder."""
    if len(labels) != 1 or not is_table(labels[0][1]) or not any(is_folder(given) for _, given in data):
        return None
    return Path(os.path.expanduser(str(labels[0][1])))


def _require_same_count(sources: Sequence[Source]) -> None:
    """What a reader left out may explain a difference."""
    notes = list(dict.fromkeys(note for source in sources for note in source.notes))
    for source in sources:
        if len(source) != len(sources[0]):
            counts = f"{sources[0].name} has {len(sources[0]):,} samples, but {source.name} has {len(source):,}."
            raise DataError(" ".join([counts, *notes]))
