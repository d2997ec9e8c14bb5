"""Everything that a fit needs before its first step: the data, the network and the weights to train."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from onert_cli.compiler.adapters import Adapter, adapt
from onert_cli.compiler.selection import Selection, empty_selection_error, explain_cut_offs, select_weights
from onert_cli.compiler.weights import Weight, WeightedLayer, find_layers
from onert_cli.data.augmentation import augment
from onert_cli.data.dataset import Dataset, Datasets, Drawn, split
from onert_cli.data.naming import named
from onert_cli.errors import DataError, UsageError
from onert_cli.events import Events
from onert_cli.formats import ModelFile
from onert_cli.ir import Array
from onert_cli.ir.mapping import Content
from onert_cli.network import advice
from onert_cli.network.loader_choice import choose_loader
from onert_cli.network.loading import Loader
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network
from onert_cli.network.old_word import WordChange, plan_word_change
from onert_cli.network.problem import Problem
from onert_cli.network.teacher import label_with_answers
from onert_cli.network.token_check import check_tokens
from onert_cli.options import FitOptions
from onert_cli.results import RangeChange
from onert_cli.rewrite.appended_head import explain_appending
from onert_cli.rewrite.detector import head_weights
from onert_cli.rewrite.detector_head import with_detector_head
from onert_cli.rewrite.new_head import with_new_head
from onert_cli.rewrite.ranges import NewRanges, with_new_ranges
from onert_cli.rewrite.signatures import Followers
from onert_cli.tasks.base import Task
from onert_cli.tasks.detection.task import Detection
from onert_cli.tasks.outputs import NewHead
from onert_cli.training.settings import Settings
from onert_cli.training.weighing import choose_class_weights, read_sample_weights


@dataclass(frozen=True)
class Job:
    original: ModelFile
    # The input model, with its new head and ranges if it gets them.
    file: ModelFile
    problem: Problem
    data: Datasets
    network: Network
    # What `before` scores: the input model, unless its classes are dropped.
    baseline: Network
    layers: Sequence[WeightedLayer]
    weights: Sequence[Weight]
    new_head: Sequence[Weight]
    adds_classes: bool
    # By task.
    class_weights: Sequence[Array | None]
    # The kinds that the training data gets, or "none".
    augment: str
    # The other signatures that read the weights.
    followers: Followers
    new_ranges: Sequence[RangeChange]
    # For the search, whose choice must not follow the seed.
    unseeded_augmentation: Callable[[int], Drawn] | None
    # Makes the model with a new head that starts from other samples.
    head_maker: Callable[[Dataset], Content] | None
    test: Dataset | None
    # Whether a wake word's model is taught another word.
    changes_word: bool
    # Those that are in `network`, and whose A and B are among the `weights`.
    adapters: Sequence[Adapter] = ()

    @property
    def written_weights(self) -> list[Weight]:
        return _written(self.weights, self.adapters)

    def count_parameters(self, weights: Sequence[Weight]) -> int:
        return sum(self.network.graph.operands[weight.operand].size for weight in weights)

    def restart_head(self, dataset: Dataset) -> dict[int, Array]:
        """The values of the new head's operands, had it seen only these samples."""
        if self.head_maker is None:
            return {}
        model = self.original.reread(self.head_maker(dataset.weighted())).model
        return {weight.operand: model.operand(weight.origin).values() for weight in self.new_head if weight.origin}


@dataclass(frozen=True)
class Teaching:
    """What a teacher adds to a job."""

    # Its labels for the --retain inputs, or else for training data that has its own too.
    retained_labels: Any = None
    # Whether the training data's labels are its answers.
    gives_labels: bool = False


def _written(weights: Sequence[Weight], adapters: Sequence[Adapter]) -> list[Weight]:
    """Those of the file that get new values."""
    return [
        *(weight for weight in weights if weight.origin),
        *(each for adapter in adapters for each in adapter.written),
    ]


def asked_head(options: FitOptions) -> NewHead | None:
    if options.classes:
        return NewHead(options.classes if isinstance(options.classes, int) else None, keeps_old=False)
    return NewHead(options.add_classes, keeps_old=True) if options.add_classes else None


def prepare_job(
    file: ModelFile,
    data: Any,
    labels: Any,
    options: FitOptions,
    settings: Settings,
    selection: Selection,
    machine: Machine,
    events: Events,
    test_part: tuple[Any, Any] | None = None,
    teaching: Teaching | None = None,
) -> Job:
    """`test_part` is data and labels that only the finished model may see."""
    teaching = teaching or Teaching()
    loader = choose_loader(file, named(data), named(labels), options, events)
    head = asked_head(options)
    problem, training = loader.labelled(named(data), named(labels), options.loss, head)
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
    elif options.val_data is not None:
        validation = loader.validation(problem, named(options.val_data), named(options.val_labels))
    test = test_part and _open_test_part(loader, problem, *test_part, options, events)
    if is_taught := teaching.retained_labels is not None:
        inputs = named(data if options.retain is None else options.retain)
        retained = loader.validation(problem, inputs, named(teaching.retained_labels))
        retained = replace(retained, members=training.members) if options.retain is None else retained
    elif options.retain is not None:
        retained = loader.retained(problem, named(options.retain))
    task = problem.tasks[0]
    make_head = with_detector_head if isinstance(task, Detection) else with_new_head
    head_maker = partial(make_head, file, problem, machine, retained=None if is_taught else retained) if head else None
    start = file.reread(head_maker(training.weighted())) if head_maker else file
    for note in explain_appending(file, problem.tasks[0].output):
        events.note(note)
    network = baseline = Network.build(start, problem)
    if options.add_classes:
        baseline = Network.build(file, problem)
    layers = find_layers(start.model, network.graph, network.losses)
    weights: Sequence[Weight] = select_weights(layers, selection)
    if not weights:
        raise empty_selection_error(layers)
    for dataset in filter(None, (training, validation, retained, test)) if network.takes_probes else ():
        check_tokens(network, machine, dataset)
    widened = NewRanges(start, network)
    if settings.ranges == "auto" and network.takes_probes:
        widened = with_new_ranges(start, problem, network, machine, training, layers, weights)
    if widened.changes:
        events.note(widened.note())
        start, network = widened.file, widened.network
        layers = find_layers(start.model, network.graph, network.losses)
        weights = select_weights(layers, selection)
    new_head = _head_weights(file, task, layers) if head else ()
    adapters: Sequence[Adapter] = ()
    if options.lora:
        adapted = adapt(network.graph, layers, weights, options.lora, new_head, options.seed)
        network, weights, adapters = replace(network, graph=adapted.graph), adapted.weights, adapted.adapters
        events.note(adapted.note(options.lora))
    followers = Followers(start.model, [each.origin for each in _written(weights, adapters) if each.origin])
    class_weights = choose_class_weights(options, settings, problem.tasks, training)
    for warning in (
        *explain_cut_offs(layers),
        *followers.warnings(),
        *advice.about_variables(start.model),
        *(
            ()
            if teaching.gives_labels
            else advice.about_classes(problem.tasks, Datasets(training, validation), options)
        ),
        *advice.about_reach(network, training),
    ):
        events.warn(warning)
    if retained is not None and not is_taught:
        retained = label_with_answers(baseline, machine, retained)
    word = plan_word_change(file, baseline, machine, training, events) if settings.epochs != 0 else WordChange()
    datasets = Datasets(training, validation, retained or word.stand_ins)
    return Job(
        file,
        start,
        problem,
        datasets,
        network,
        baseline,
        layers,
        weights,
        new_head,
        bool(options.add_classes),
        class_weights,
        kinds,
        followers,
        widened.changes,
        unseeded,
        head_maker,
        test,
        word.is_new,
        adapters,
    )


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


def _head_weights(file: ModelFile, task: Task, layers: Sequence[WeightedLayer]) -> Sequence[Weight]:
    """A detector has a head on each of its levels, and their layers keep their places in the file."""
    if not isinstance(task, Detection):
        return layers[-1].weights
    tensors = set(head_weights(file, task.detector))
    heads = (layer for layer in layers if any(weight.origin in tensors for weight in layer.weights))
    return list({weight.operand: weight for layer in heads for weight in layer.weights}.values())
