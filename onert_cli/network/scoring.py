"""Loss and metrics over a data set, and which of two scores is better."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import zip_longest
from statistics import fmean

from onert_cli.data.dataset import Dataset
from onert_cli.data.source import original
from onert_cli.errors import DivergedError
from onert_cli.events import Events
from onert_cli.executor.executor import Executor
from onert_cli.ir import Array
from onert_cli.metrics import figures
from onert_cli.network.answers import AnswerRecord
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network
from onert_cli.results import Score
from onert_cli.tasks.base import Outcome, Tally, Task
from onert_cli.tasks.dense import BINARY, CATEGORICAL

# Larger is better: the tasks' quality, then the negated loss.
Merit = tuple[float, float]


def outcomes_of(
    network: Network,
    executor: Executor,
    dataset: Dataset,
    batch_size: int,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Iterator[list[Outcome]]:
    """Each task's, a few answers at a time. A clip's answer is the mean of its windows'."""

    def by_batch() -> Iterator[list[Outcome]]:
        done = 0
        for batch in network.primed(executor, dataset, batch_size).in_order(batch_size):
            outcomes = network.run(executor, batch)
            on_progress(done := done + batch.size, len(dataset))
            yield outcomes

    if not dataset.has_clips:
        return by_batch()
    if (gathered := network.tasks[0].gather(batch[0] for batch in by_batch())) is not None:
        return ([outcome] for outcome in gathered)
    arrays = ([array for each in batch for array in (each.answers, each.expected, each.losses)] for batch in by_batch())
    return ([Outcome(*means[at : at + 3]) for at in range(0, len(means), 3)] for means in dataset.by_answer(arrays))


def score(
    network: Network,
    executor: Executor,
    dataset: Dataset,
    batch_size: int,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    record: AnswerRecord | None = None,
) -> Score:
    tallies = [task.tally() for task in network.tasks]
    for outcomes in outcomes_of(network, executor, dataset, batch_size, on_progress):
        for tally, outcome in zip(tallies, outcomes, strict=True):
            tally.add(outcome)
        if record is not None:
            record.add(outcomes)
    return combine(network.tasks, tallies)


def score_network(
    network: Network,
    machine: Machine,
    dataset: Dataset,
    events: Events,
    activity: str,
    record: AnswerRecord | None = None,
) -> Score:
    """With the file's own weights."""
    progress = partial(events.progress, activity)
    scores = score(network, network.executor(machine), dataset, machine.batch_size, progress, record)
    if not math.isfinite(scores["loss"] or 0):
        raise DivergedError(f"{activity}: the loss is {scores['loss']}. {_explain_loss(network, machine, dataset)}")
    return scores


def _explain_loss(network: Network, machine: Machine, dataset: Dataset) -> str:
    """Finds the first sample whose loss is not finite."""
    source, indices = original(dataset.feeds[0].source), iter(dataset.answer_indices().tolist())
    for outcomes in outcomes_of(network, network.executor(machine), dataset, machine.batch_size):
        for losses, index in zip(zip(*(each.losses for each in outcomes), strict=True), indices, strict=False):
            for task, loss in zip(network.tasks, losses, strict=True):
                if loss == math.inf and task.loss in (CATEGORICAL, BINARY):
                    return (
                        f"The model rules out the label of {source.locate(index)}, with an infinite logit that no "
                        "training can move. Correct that label, or remove the sample."
                    )
                if not math.isfinite(loss):
                    return f"The model gives NaN or infinity on this data, first for {source.locate(index)}."
    return "The model gives NaN or infinity on this data."


def combine(tasks: Sequence[Task], tallies: Sequence[Tally]) -> Score:
    """For several tasks: their summed loss, the mean of each other figure, and each output's own score."""
    scores = [tally.score() for tally in tallies]
    if len(scores) == 1:
        return scores[0]
    own = [figures(score) for score in scores]
    total: Score = {"loss": sum(map(loss_of, scores))}
    for name in dict.fromkeys(name for each in own for name in each if name != "loss"):
        total[name] = fmean(each[name] or 0.0 for each in own if name in each)  # type: ignore[literal-required]
    total["outputs"] = {task.port.name: score for task, score in zip(tasks, scores, strict=True)}
    return total


def score_of(task: Task, score: Score) -> Score:
    """One output's part of a score."""
    return score.get("outputs", {}).get(task.port.name, score)


def loss_of(score: Score) -> float:
    """A model has no loss on samples that are all of classes which it lacks, and could not do worse on them."""
    return math.inf if score["loss"] is None else score["loss"]


def merit(tasks: Sequence[Task], score: Score, class_weights: Sequence[Array | None] = ()) -> Merit:
    if not math.isfinite(loss_of(score)):
        return -math.inf, -math.inf
    qualities = [task.quality(score_of(task, score), own) for task, own in zip_longest(tasks, class_weights)]
    return round(fmean([each for each in qualities if each is not None] or [0.0]), 9), -loss_of(score)
