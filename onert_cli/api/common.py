"""What the commands say alike about their work."""

from onert_cli.data.dataset import Dataset
from onert_cli.data.streams.dataset import Streams
from onert_cli.network.machine import Machine
from onert_cli.network.problem import Problem
from onert_cli.options import PathLike
from onert_cli.results import InputTreatment, Scoring


def describe_inputs(problem: Problem, dataset: Dataset) -> list[InputTreatment]:
    return [
        chosen.describe(feed.spec, feed.source)
        for chosen, feed in zip(problem.preprocessing, dataset.feeds, strict=True)
    ]


def describe_scoring(model: PathLike, problem: Problem, dataset: Dataset, machine: Machine) -> Scoring:
    loss = " + ".join(dict.fromkeys(task.loss for task in problem.tasks))
    settings = {"loss": loss, "threads": machine.team.most_used, "kernels": machine.kernels.name}
    described: Scoring = {
        "model": str(model),
        "samples": dataset.sample_count,
        "task": " + ".join(dict.fromkeys(task.name for task in problem.tasks)),
        "preprocessing": describe_inputs(problem, dataset),
        "settings": settings,
    }
    if names := next((task.class_names for task in problem.tasks if task.has_names), ()):
        described["class_names"] = list(names)
    if isinstance(dataset, Streams):
        described["steps"] = dataset.step_count
    elif dataset.has_clips:
        described["windows"] = len(dataset)
    if problem.signature is not None:
        described["signature"] = problem.signature
    return described
