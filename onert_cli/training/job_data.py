"""Opens the data of a fit: its training samples, and those that validate, test or are retained."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from onert_cli.data.augmentation import augment
from onert_cli.data.dataset import Dataset, Drawn, split
from onert_cli.data.naming import named
from onert_cli.errors import DataError, UsageError
from onert_cli.events import Events
from onert_cli.formats import ModelFile
from onert_cli.network.loader_choice import choose_loader
from onert_cli.network.loading import Loader
from onert_cli.network.problem import Problem
from onert_cli.options import FitOptions
from onert_cli.tasks.outputs import NewHead
from onert_cli.training.weighing import read_sample_weights


@dataclass(frozen=True)
class Teaching:
    """What a teacher adds to a job."""

    # Its labels for the --retain inputs, or else for training data that has its own too.
    retained_labels: Any = None
    # Whether the training data's labels are its answers.
    gives_labels: bool = False


@dataclass(frozen=True)
class Labelled:
    """All the samples of --data, and the loader that opens more of their kind."""

    loader: Loader
    problem: Problem
    dataset: Dataset


@dataclass(frozen=True)
class JobData:
    problem: Problem
    training: Dataset
    validation: Dataset | None
    # Without labels, unless a teacher gave them.
    retained: Dataset | None
    test: Dataset | None
    # The kinds that the training data gets, or "none".
    augment: str
    # For the search, whose choice must not follow the seed.
    unseeded_augmentation: Callable[[int], Drawn] | None


def asked_head(options: FitOptions) -> NewHead | None:
    if options.classes:
        return NewHead(options.classes if isinstance(options.classes, int) else None, keeps_old=False)
    return NewHead(options.add_classes, keeps_old=True) if options.add_classes else None


def open_labelled(file: ModelFile, data: Any, labels: Any, options: FitOptions, events: Events) -> Labelled:
    loader = choose_loader(file, named(data), named(labels), options, events)
    return Labelled(loader, *loader.labelled(named(data), named(labels), options.loss, asked_head(options)))


def open_job_data(
    file: ModelFile,
    data: Any,
    labels: Any,
    options: FitOptions,
    events: Events,
    test_part: tuple[Any, Any] | None,
    teaching: Teaching,
) -> JobData:
    opened = open_labelled(file, data, labels, options, events)
    loader, problem, training = opened.loader, opened.problem, opened.dataset
    if options.label_smoothing and not any(task.smooths for task in problem.tasks):
        raise UsageError(f"--label-smoothing is for cross-entropies, and the loss is {problem.tasks[0].loss}.")
    if options.sample_weights is not None:
        training = replace(training, weights=read_sample_weights(options.sample_weights, training))
    following = [task.following for task in problem.tasks]
    unseeded = augment(training, options.augment, 0, following)[0].augmentation
    training, kinds = augment(training, options.augment, options.seed, following)
    validation = retained = None
    if options.val_split:
        training, validation = split(training, options.val_split, options.seed)
        if not training.weighted():
            raise DataError("val_split leaves only samples of weight 0 for training.")
    elif options.val_data is not None:
        validation = loader.validation(problem, named(options.val_data), named(options.val_labels))
    test = test_part and _open_test_part(loader, problem, *test_part, options, events)
    if teaching.retained_labels is not None:
        inputs = named(data if options.retain is None else options.retain)
        retained = loader.validation(problem, inputs, named(teaching.retained_labels))
        retained = replace(retained, members=training.members) if options.retain is None else retained
    elif options.retain is not None:
        retained = loader.retained(problem, named(options.retain))
    return JobData(problem, training, validation, retained, test, kinds, unseeded)


def _open_test_part(
    loader: Loader, problem: Problem, data: Any, labels: Any, options: FitOptions, events: Events
) -> Dataset | None:
    """A competition's has no labels. A gate must not fall back on other data unasked."""
    try:
        return loader.validation(problem, named(data), named(labels), "the test part")
    except (DataError, UsageError) as error:
        cause = "It has no labels." if isinstance(error, UsageError) else str(error)
        if options.require:
            raise DataError(
                f"--require cannot be checked on {data}. {cause} Or give the training part alone."
            ) from None
        events.warn(f"{data} is not scored. {cause}")
        return None
