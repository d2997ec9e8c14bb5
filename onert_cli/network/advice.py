"""Warnings about runs that work but may not give what the user wants. None names a cause without evidence."""

from collections.abc import Iterator, Sequence

import numpy as np

from onert_cli.compiler.endings import find_reach
from onert_cli.compiler.state import make_explicit
from onert_cli.compiler.weights import WeightedLayer
from onert_cli.data.classes import quote_some
from onert_cli.data.dataset import Dataset, Datasets
from onert_cli.ir import Array, Model
from onert_cli.metrics import class_rows
from onert_cli.network.network import Network
from onert_cli.network.scoring import score_of
from onert_cli.options import FitOptions
from onert_cli.results import Score
from onert_cli.tasks.base import Task

_UNBALANCED_RATIO = 10
_LEAST_KEPT = 0.92


def about_classes(tasks: Sequence[Task], data: Datasets, options: FitOptions) -> Iterator[str]:
    for place, task in enumerate(tasks):
        if not task.class_count:
            continue
        counts = data.training.labels[place].class_counts(data.training.members)
        yield from _about_training_classes(task, counts, options)
        if data.validation is not None:
            checked = data.validation.labels[place].class_counts(data.validation.members)
            if unchecked := _names(task, (counts > 0) & (checked == 0)):
                yield f"There is no validation sample of {quote_some(unchecked)}, so the score says nothing about that."


def _names(task: Task, chosen: Array) -> list[str]:
    return [task.class_name(index) for index in np.flatnonzero(chosen).tolist()]


def _about_training_classes(task: Task, counts: Array, options: FitOptions) -> Iterator[str]:
    is_new = np.arange(len(counts)) >= len(counts) - ((task.output.head and task.output.head.count) or 0)
    present, absent = _names(task, counts > 0), _names(task, (counts == 0) & ~is_new)
    if missing := _names(task, (counts == 0) & is_new):
        yield f"There are no training samples for the new classes {quote_some(missing, 10)}."
    if absent and task.takes_retain and options.retain is None and options.epochs != 0:
        keeping = "Add samples of them, or pass unlabelled ones with --retain."
        if options.add_classes and not counts[~is_new].any():
            yield f"There are no samples of the old classes, so the model will forget them. {keeping}"
        elif len(present) == 1 and task.weighs_classes:
            yield (
                f"The labels hold only one class, '{present[0]}', so the model may learn to give it for everything. "
                "Was the data cut from a file sorted by class? Add other classes, or use --retain."
            )
        else:
            yield (
                f"{len(absent):,} of the {len(counts):,} classes have no training samples ({quote_some(absent)}). The "
                f"model will forget them, and the score cannot show it. {keeping}"
            )
    rare = int(np.where(counts > 0, counts, np.inf).argmin())
    is_by_sample = task.ranks_by == "accuracy"
    if is_by_sample and counts.max() >= _UNBALANCED_RATIO * counts[rare] and options.class_weights is None:
        yield (
            f"The classes are badly unbalanced: '{task.class_name(int(counts.argmax()))}' has {counts.max():,} samples "
            f"and '{task.class_name(rare)}' has {counts[rare]:,}. Consider --class-weights balanced."
        )


def about_variables(model: Model) -> Iterator[str]:
    opcodes = {operation.opcode for graph in model.subgraphs for operation in graph.operations}
    if make_explicit(model).weights and any(opcode.startswith("FlexRestore") for opcode in opcodes):
        yield (
            "The weights are variables, and training changes the values that they start from. A checkpoint that the "
            "application restores will replace them, so delete its old ones."
        )


def about_reach(network: Network, dataset: Dataset) -> Iterator[str]:
    for objective, labels in zip(network.objectives, dataset.labels, strict=True) if network.takes_probes else ():
        yield from objective.task.check_reach(labels, find_reach(network.graph, objective.output))


def about_coverage(tasks: Sequence[Task], score: Score) -> Iterator[str]:
    for task in tasks:
        covered = sum(bool(row["samples"]) for row in class_rows(score_of(task, score)).values())
        if covered < task.class_count:
            yield f"The data has {covered:,} of the {task.class_count:,} classes. The rest are not scored."


def looks_untrained(network: Network, layers: Sequence[WeightedLayer]) -> bool:
    """Keras starts every bias at zero, or at one in an LSTM, and no training leaves them there."""
    biases = (
        network.graph.operands[weight.operand]
        for layer in layers
        for weight in layer.weights
        if weight.is_bias and weight.trainable
    )
    return all(np.isin(bias.values(), (0, 1)).all() for bias in biases)


def about_retention(kept: float) -> Iterator[str]:
    if kept < _LEAST_KEPT:
        yield (
            f"The answer changed on {1 - kept:.1%} of the --retain inputs. Unless those belong to the classes being "
            "trained, the run may be too short to learn both: raise --epochs."
        )
