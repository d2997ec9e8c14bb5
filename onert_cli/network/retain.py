"""Distillation: labels unlabelled inputs with the starting model's own answers."""

import numpy as np

from onert_cli.data.dataset import Dataset
from onert_cli.data.readers import ArraySource
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network


def label_with_answers(teacher: Network, machine: Machine, inputs: Dataset) -> Dataset:
    """A task may have more classes than the teacher, which gives those none of its probability."""
    tensors = [index for objective in teacher.objectives for index in objective.imitated]
    answers = inputs.unpadded(teacher.compute(machine, inputs, tensors))
    batches = (dict(zip(tensors, values, strict=True)) for values in answers)
    chunks = [
        [objective.imitation([values[index] for index in objective.imitated]) for objective in teacher.objectives]
        for values in batches
    ]
    labels = [
        task.read_labels(ArraySource(np.concatenate(own), "the retained answers"))
        for task, own in zip(teacher.tasks, zip(*chunks, strict=True), strict=True)
    ]
    return inputs.with_labels(labels)
