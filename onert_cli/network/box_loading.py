"""Opens pictures and their boxes against a detector."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from onert_cli.data.dataset import Dataset
from onert_cli.data.inputs import InputSpec, wanted_by
from onert_cli.data.naming import Named, Port, input_ports, output_ports
from onert_cli.data.readers import Opened, Wanted
from onert_cli.data.readers.resizing import Resize
from onert_cli.data.source import Source
from onert_cli.errors import UsageError
from onert_cli.events import Events
from onert_cli.formats import ModelFile
from onert_cli.network.anchor_choice import with_anchors
from onert_cli.network.box_names import BoxNamer
from onert_cli.network.loading import Loader
from onert_cli.network.preprocessing import Origin, Preprocessing
from onert_cli.network.problem import Problem
from onert_cli.options import DataOptions, PathLike
from onert_cli.tasks.detection.finding import require_family
from onert_cli.tasks.detection.task import Detection
from onert_cli.tasks.outputs import NewHead, Output

if TYPE_CHECKING:
    from onert_cli.data.readers.annotations import BoxSource, Unannotated


class BoxLoader(Loader):
    """The annotations decide which pictures are samples, so each method opens its files before it poses them."""

    def __init__(self, file: ModelFile, options: DataOptions, events: Events) -> None:
        super().__init__(file, options, events)
        self.family = require_family(file)
        self._opened: Opened | None = None
        if options.label_column is not None:
            raise UsageError("--label-column is for tables of samples, and these are pictures with boxes.")
        if getattr(options, "loss", None) not in (None, "auto"):
            raise UsageError(f"A {self.family.title} is trained with its own loss, so leave --loss out.")

    def pictures(self, data: Named) -> tuple[Problem, Dataset, "Unannotated"]:
        """With no labels, and no task."""
        opened = self._open_pictures(data, "--data", "val")
        return *self._announce(*self._pose_detector(data)), opened

    def labelled(
        self, data: Named, labels: Named, loss: str | None, head: NewHead | None = None
    ) -> tuple[Problem, Dataset]:
        source = self._open_boxes(data, labels, "train" if self.options.offers("classes") else "val", "--labels")
        problem, plain = self._pose_detector(data)
        family, port = self.family, problem.outputs[0]
        namer = BoxNamer(self.file, self.description, self.options, self.events)
        classes, old_names, count = namer.name_boxes(family.detector, source, head)
        head = head and replace(head, count=head.count or count)
        operand = self.model.main.operands[port.tensor]
        output = Output(port, operand, (count,), [0], family.detector.activation, head=head)
        task = Detection(
            output,
            family.loss_name,
            classes,
            family=family,
            count=count,
            most_boxes=source.sample_shape[0],
            old_names=old_names,
        )
        dataset = self._dataset(plain.feeds, [task], [source.for_classes(classes.names, count)])
        return self._announce(replace(problem, tasks=[task]), dataset)

    def validation(self, problem: Problem, data: Named, labels: Named, flag: str = "--val-data") -> Dataset:
        source, task = self._open_boxes(data, labels, "val", "--val-labels"), problem.tasks[0]
        feeds = self._open_more(problem, data, flag, needs_column=False)[1]
        return self._dataset(feeds, [task], [source.for_classes(task.class_names, task.class_count)])

    def retained(self, problem: Problem, data: Named) -> Dataset:
        self._open_pictures(data, "--retain", "train")
        return super().retained(problem, data)

    def _pose_detector(self, data: Named) -> tuple[Problem, Dataset]:
        ports = {port.tensor: port for port in output_ports(self.model)}
        tensors, operands = [*self.family.answers, *self.family.predictions], self.model.main.operands
        outputs = [ports.get(index) or Port(index, (operands[index].name or str(index),), None) for index in tensors]
        problem, _, feeds = self._pose(data, outputs)
        dataset = self._dataset(feeds)
        self.family = with_anchors(self.family, self.file, problem, dataset, self.options.anchors, self.events)
        return problem, dataset

    def _open_boxes(self, data: Named, labels: Named, split: str, flag: str) -> "BoxSource":
        from onert_cli.data.readers.annotations import open_annotated

        paths = _only_path(data, flag.replace("labels", "data")), _only_path(labels, flag) if labels else None
        self._opened = opened = open_annotated(*paths, self._wanted(), split, flag)
        for warning in opened.labels.warnings:
            self.events.warn(warning)
        return opened.labels

    def _open_pictures(self, data: Named, flag: str, split: str) -> "Unannotated":
        from onert_cli.data.readers.annotations import open_unannotated

        self._opened = opened = open_unannotated(_only_path(data, flag), self._wanted(), split)
        return opened

    def _wanted(self) -> Wanted:
        """At the stored size even if its axes are free, since the anchors are for that."""
        (port,) = input_ports(self.model)
        operand = replace(self.model.main.operands[port.tensor], signature=None)
        return replace(wanted_by(port, operand, None), resize=self._resize(port))

    def _open(
        self, data: Named, wanted: Mapping[Port, Wanted], flag: str, label_column: str | int | None
    ) -> dict[Port, Opened]:
        assert self._opened is not None
        return dict.fromkeys(wanted, self._opened)

    def _resize(self, port: Port) -> Resize:
        return self.family.resize or super()._resize(port)

    def _preprocessing(self, spec: InputSpec, source: Source) -> Preprocessing:
        chosen = replace(super()._preprocessing(spec, source), resize=self._resize(spec.port))
        if chosen.origin is Origin.ASSUMED and self.family.pixel_scale is not None:
            return replace(chosen, origin=Origin.FAMILY, normalization=self.family.pixel_scale)
        return chosen


def _only_path(given: Named, flag: str) -> PathLike:
    if len(given) != 1 or not isinstance(path := given[0][1], str | os.PathLike):
        raise UsageError(f"For boxes, {flag} takes one file or folder, and no arrays.")
    return path
