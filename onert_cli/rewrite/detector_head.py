"""`--classes` and `--add-classes` for a detector: shows the old classes' logits what each row should answer."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from onert_cli.compiler.endings import moved_into
from onert_cli.data.boxes import COLUMNS, Boxes
from onert_cli.data.dataset import Dataset
from onert_cli.data.naming import Port
from onert_cli.formats import ModelFile
from onert_cli.ir import Array
from onert_cli.ir.mapping import Content
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network
from onert_cli.network.problem import Problem
from onert_cli.rewrite.detector import NewClasses, with_new_classes
from onert_cli.tasks.detection.task import Detection

# Their logits can take megabytes each.
_PICTURES_AT_ONCE = 4
_RETAINED_PICTURES = 16


def with_detector_head(
    file: ModelFile, problem: Problem, machine: Machine, training: Dataset, retained: Dataset | None
) -> Content:
    (task,) = problem.tasks
    assert isinstance(task, Detection)
    assert task.output.head is not None
    family, machine = task.family, replace(machine, batch_size=_PICTURES_AT_ONCE)

    def observe(tensors: Sequence[int]) -> Iterator[tuple[Sequence[Array], Array]]:
        network = Network.build(file, replace(problem, outputs=[Port(i, ("",), None) for i in tensors], tasks=()))
        producers = network.graph.producers()
        # The end of a quantized range would hide how strongly an old class responds.
        for index in moved_into(producers, network.graph.outputs):
            producers[index].clamp = None
        sets = [] if retained is None else [retained.at_most(_RETAINED_PICTURES, 0)]
        for dataset in (*sets, training.subset(_varied_order(training))):
            batches = network.compute(machine, dataset, network.graph.outputs)
            for member, values in zip(
                dataset.members, (row for rows in batches for row in zip(*rows, strict=True)), strict=True
            ):
                rows = dataset.labels[0].take(member[None])[0] if dataset.labels else np.empty((0, COLUMNS))
                owners = family.match(boxes := Boxes.from_rows(rows))
                owners[owners >= 0] = boxes.classes[owners[owners >= 0]]
                yield values, owners

    classes = NewClasses(task.class_count, task.output.head.keeps_old, task.class_names, task.old_names)
    return with_new_classes(file, task.detector, classes, observe)


def _varied_order(training: Dataset) -> Array:
    """A shuffle in which each class comes early, however rare it is."""
    places, seen = np.random.default_rng(0).permutation(len(training)), Counter[int]()
    turns: list[int] = []
    for member in training.members[places]:
        classes = set(Boxes.from_rows(training.labels[0].take(member[None])[0]).classes.tolist())
        turns.append(min((seen[index] for index in classes), default=len(turns)))
        seen.update(classes)
    return np.asarray(places[np.argsort(turns, kind="stable")])
