"""Everything that a fit needs before its first step: the data, the network and the weights to train."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from onert_cli.compiler.adapters import Adapter, adapt
from onert_cli.compiler.selection import Selection, empty_selection_error, explain_cut_offs, select_weights
from onert_cli.compiler.weights import Weight, WeightedLayer, find_layers
from onert_cli.data.dataset import Dataset, Datasets, Drawn
from onert_cli.events import Events
from onert_cli.formats import ModelFile
from onert_cli.ir import Array
from onert_cli.ir.mapping import Content
from onert_cli.network import advice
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
from onert_cli.training.job_data import Teaching, asked_head, open_job_data
from onert_cli.training.settings import Settings
from onert_cli.training.weighing import choose_class_weights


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
    adapters: Sequence[Adapter]

    @property
    def written_weights(self) -> list[Weight]:
        return _written(self.weights, self.adapters)

    def count_parameters(self, weights: Sequence[Weight]) -> int:
        return sum(self.network.graph.operands[weight.operand].size for weight in weights)

    def restart_head(self, dataset: Dataset) -> dict[int, Array]:
        """The values of the new head's operands, had it seen only these samples."""
        if self.head_maker is None:
            return {}
        # A fold may have only samples of weight 0, and a head cannot start from none.
        model = self.original.reread(self.head_maker(dataset.weighted() or dataset)).model
        return {weight.operand: model.operand(weight.origin).values() for weight in self.new_head if weight.origin}


def _written(weights: Sequence[Weight], adapters: Sequence[Adapter]) -> list[Weight]:
    """Those of the file that get new values."""
    return [
        *(weight for weight in weights if weight.origin),
        *(each for adapter in adapters for each in adapter.written),
    ]


def prepare_job(
    file: ModelFile,
    data: Any,
    labels: Any,
    options: FitOptions,
    settings: Settings,
    selection: Selection,
    machine: Machine,
    events: Events,
    test_part: tuple[Any, Any] | None,
    teaching: Teaching,
) -> Job:
    """`test_part` is data and labels that only the finished model may see."""
    opened = open_job_data(file, data, labels, options, events, test_part, teaching)
    problem, training, retained = opened.problem, opened.training, opened.retained
    is_taught = teaching.retained_labels is not None
    head_maker = _head_maker(file, problem, machine, None if is_taught else retained) if asked_head(options) else None
    start = file.reread(head_maker(training.weighted())) if head_maker else file
    for note in explain_appending(file, problem.tasks[0].output):
        events.note(note)
    network = Network.build(start, problem)
    baseline = Network.build(file, problem) if options.add_classes else network
    layers, weights = _select(start, network, selection)
    widened = NewRanges(start, network)
    if network.takes_probes:
        for dataset in filter(None, (training, opened.validation, retained, opened.test)):
            check_tokens(network, machine, dataset)
        if settings.ranges == "auto":
            widened = with_new_ranges(start, problem, network, machine, training, layers, weights)
    if widened.changes:
        events.note(widened.note())
        start, network = widened.file, widened.network
        layers, weights = _select(start, network, selection)
    new_head = _head_weights(file, problem.tasks[0], layers) if head_maker else ()
    adapters: Sequence[Adapter] = ()
    if options.lora:
        adapted = adapt(network.graph, layers, weights, options.lora, new_head, options.seed)
        network, weights, adapters = replace(network, graph=adapted.graph), adapted.weights, adapted.adapters
        events.note(adapted.note(options.lora))
    followers = Followers(start.model, [each.origin for each in _written(weights, adapters) if each.origin])
    class_weights = choose_class_weights(options, settings, problem.tasks, training)
    warnings = [*explain_cut_offs(layers), *followers.warnings(), *advice.about_variables(start.model)]
    if not teaching.gives_labels:
        warnings += advice.about_classes(problem.tasks, Datasets(training, opened.validation), options)
    for warning in (*warnings, *advice.about_reach(network, training)):
        events.warn(warning)
    if retained is not None and not is_taught:
        retained = label_with_answers(baseline, machine, retained)
    word = plan_word_change(file, baseline, machine, training, events) if settings.epochs != 0 else WordChange()
    return Job(
        original=file,
        file=start,
        problem=problem,
        data=Datasets(training, opened.validation, retained or word.stand_ins),
        network=network,
        baseline=baseline,
        layers=layers,
        weights=weights,
        new_head=new_head,
        adds_classes=bool(options.add_classes),
        class_weights=class_weights,
        augment=opened.augment,
        followers=followers,
        new_ranges=widened.changes,
        unseeded_augmentation=opened.unseeded_augmentation,
        head_maker=head_maker,
        test=opened.test,
        changes_word=word.is_new,
        adapters=adapters,
    )


def _head_maker(
    file: ModelFile, problem: Problem, machine: Machine, retained: Dataset | None
) -> Callable[[Dataset], Content]:
    make = with_detector_head if isinstance(problem.tasks[0], Detection) else with_new_head
    return partial(make, file, problem, machine, retained=retained)


def _select(
    file: ModelFile, network: Network, selection: Selection
) -> tuple[Sequence[WeightedLayer], Sequence[Weight]]:
    layers = find_layers(file.model, network.graph, network.losses)
    if not (weights := select_weights(layers, selection)):
        raise empty_selection_error(layers)
    return layers, weights


def _head_weights(file: ModelFile, task: Task, layers: Sequence[WeightedLayer]) -> Sequence[Weight]:
    """A detector has a head on each of its levels, and their layers keep their places in the file."""
    if not isinstance(task, Detection):
        return layers[-1].weights
    tensors = set(head_weights(file, task.detector))
    heads = (layer for layer in layers if any(weight.origin in tensors for weight in layer.weights))
    return list({weight.operand: weight for layer in heads for weight in layer.weights}.values())
