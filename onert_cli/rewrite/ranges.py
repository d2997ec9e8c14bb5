"""`--ranges auto`: wider ranges for the inner quantized tensors that the data saturates."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from onert_cli.compiler.endings import moved_into
from onert_cli.compiler.weights import Weight, WeightedLayer
from onert_cli.data.dataset import Dataset
from onert_cli.formats import ModelFile
from onert_cli.ir import TensorId, TrainableGraph
from onert_cli.ir.operand import short_name
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network
from onert_cli.network.problem import Problem
from onert_cli.network.scoring import loss_of, score, score_of
from onert_cli.results import RangeChange
from onert_cli.rewrite.grids import Interval
from onert_cli.rewrite.range_survey import Reach, Survey, stored_tensors, take_survey
from onert_cli.rewrite.range_walls import activation_ends, find_walls
from onert_cli.rewrite.widening import grids_of, widen
from onert_cli.wording import plural

# An end is saturated when it clips this share of a tensor's values.
_SATURATED = 0.002
# Factors on the values seen: for those that the sample missed, and for a model that has far to go.
_MARGIN, _MOST_ROOM = 1.25, 2.0
_LEVELS_PER_OCTAVE = 8
# Logits are cramped if they cannot give a class this probability. New ones reach at least this far each way.
_CONFIDENT, _LEAST_LOGIT = 0.95, 8.0
# The samples that show whether clipping helps, and the factor on the loss that says so.
_MOST_SCORED, _CLEARLY_WORSE = 128, 1.25
_MOST_NAMES = 4


@dataclass(frozen=True)
class NewRanges:
    file: ModelFile
    # To train with.
    network: Network
    changes: Sequence[RangeChange] = ()

    def note(self) -> str:
        rows = [
            f"'{short_name(row['name'])}' ({row['after'][0]:.3g} to {row['after'][1]:.3g})"
            for row in self.changes[-_MOST_NAMES:]
        ]
        listed = ("among them " if len(self.changes) > _MOST_NAMES else "") + ", ".join(rows)
        return (
            f"The data saturates the model's quantized ranges, so {plural(len(self.changes), 'inner tensor')} got "
            f"more room: {listed}. --ranges keep leaves them as they are."
        )


@dataclass(frozen=True)
class _Logits:
    beta: float
    # The other classes of a softmax. With none, each logit stands against 0.
    rivals: int

    def are_cramped(self, ends: Interval) -> bool:
        lead = ends.span if self.rivals else min(ends.high, -ends.low)
        return self.beta * lead < math.log(max(self.rivals, 1) * _CONFIDENT / (1 - _CONFIDENT))

    @property
    def least(self) -> Interval:
        return Interval(-_LEAST_LOGIT / self.beta, _LEAST_LOGIT / self.beta)


def with_new_ranges(
    file: ModelFile,
    problem: Problem,
    network: Network,
    machine: Machine,
    dataset: Dataset,
    layers: Sequence[WeightedLayer],
    weights: Sequence[Weight],
) -> NewRanges:
    """`network` and `layers` are those of `file`. Parameters other than `weights` are frozen, and keep their bytes."""
    model, graph, trained = file.model, network.graph, {weight.operand for weight in weights}
    stored = stored_tensors(model, graph)
    parameters = {weight.operand for layer in layers for weight in layer.weights if weight.fixed_as is None}
    frozen = {origin for index in parameters - trained if (origin := graph.operands[index].origin)}
    logits = {stored[index]: kind for index, kind in _logits(network) if index in stored}
    moving = {stored[index] for index in _downstream(graph, trained) if index in stored}
    walls: dict[TensorId, Interval] = {}
    for number in {tensor.subgraph for tensor in stored.values()}:
        own = find_walls(grids_of(model, number, frozen), {each.tensor for each in logits if each.subgraph == number})
        walls |= {TensorId(number, index): ends for index, ends in own.items()}

    def attempt(survey: Survey) -> NewRanges:
        new, changes = widen(file, _wanted(survey, walls, logits, moving), frozen)
        return NewRanges(new, Network.build(new, problem) if changes else network, changes)

    survey = take_survey(model, network, machine, dataset, walls, logits)
    chosen = attempt(survey)
    if not chosen.changes:
        return chosen
    answers = {tensor: walls[tensor] for tensor in walls.keys() & {*logits, *survey.labels}}
    modest = attempt(take_survey(model, network, machine, dataset, answers, logits))
    if modest.changes != chosen.changes and _relies_on_clipping(modest.network, chosen.network, machine, dataset):
        chosen = modest
    if chosen.changes:
        _let_answers_overshoot(chosen, [tensor for tensor, reach in survey.labels.items() if _if_saturated(reach)])
    return chosen


def _relies_on_clipping(clipped: Network, widened: Network, machine: Machine, dataset: Dataset) -> bool:
    """A model that was trained with its ranges in place may have learnt to use them as activations."""
    sample = dataset.at_most(_MOST_SCORED, 0)
    old, new = (score(each, each.executor(machine), sample, machine.batch_size) for each in (clipped, widened))
    works = any(task.beats_guessing(score_of(task, old)) for task in clipped.tasks)
    return works and not loss_of(new) <= _CLEARLY_WORSE * loss_of(old)


def _let_answers_overshoot(new: NewRanges, tensors: Collection[TensorId]) -> None:
    """On their way to far labels, answers pass them, and at the end of a range would get no gradient to come back.

    So training does not clip them. The labels lie within the range, so the file's clipping only brings them nearer.
    """
    graph = new.network.graph
    stored, sizes = (
        stored_tensors(new.file.model, graph),
        {graph.operands[each.output].size for each in new.network.objectives},
    )
    for operation in graph.operations:
        index, clamp = operation.outputs[0], operation.clamp
        # Before an average, values beyond the range could still give the right answer, and training would keep them.
        if clamp is not None and stored.get(index) in tensors and graph.operands[index].size in sizes:
            low, high = activation_ends(operation)
            operation.clamp = replace(
                clamp,
                low=-math.inf if clamp.low and low == -math.inf else clamp.low,
                high=high if high == math.inf else clamp.high,
            )


def _downstream(graph: TrainableGraph, trained: Collection[int]) -> set[int]:
    moving = set(trained)
    for operation in graph.operations:
        if not moving.isdisjoint(operation.inputs.values()):
            moving.update(operation.outputs)
    return moving


def _logits(network: Network) -> Iterator[tuple[int, _Logits]]:
    """The operands that hold a loss's logits, on their way to it."""
    producers = network.graph.producers()
    for objective in network.objectives:
        loss, tensors = objective.loss.layer, moved_into(producers, objective.predictions)
        if loss.takes_logits:
            yield from ((index, _Logits(loss.scale, loss.rivals)) for index in tensors)
        elif not loss.takes_values:
            # A detector's logits are meant to saturate on the background. They need room only to be sure of an object.
            kind, operands = _Logits(1.0, 0), [network.graph.operands[index] for index in tensors]
            if any(each.quantization is not None and kind.are_cramped(Interval.of(each)) for each in operands):
                yield from ((index, kind) for index in tensors)


def _wanted(
    survey: Survey, walls: Mapping[TensorId, Interval], logits: Mapping[TensorId, _Logits], moving: Collection[TensorId]
) -> dict[TensorId, Interval]:
    answers, room = {}, _MARGIN
    for tensor, reach in survey.labels.items():
        if ends := _if_saturated(reach):
            answers[tensor] = ends
            room = max(room, ends.hull(reach.ends).span / reach.ends.span)
    for tensor in logits.keys() & survey.values.keys():
        reach = survey.values[tensor]
        if (ends := _if_saturated(reach)) or logits[tensor].are_cramped(reach.ends):
            answers[tensor] = logits[tensor].least.hull(ends or reach.ends)
            room = max(room, answers[tensor].hull(reach.ends).span / reach.ends.span)
    wanted = {}
    for tensor, reach in survey.values.items():
        # The further the answers have to go, the further the layers before them will.
        if answers and tensor in moving and tensor not in answers:
            ends = _scaled(reach.summary()[0], min(room, _MOST_ROOM))
        else:
            ends = _if_saturated(reach)
        if ends:
            wanted[tensor] = ends.within(walls[tensor])
    return wanted | {tensor: ends.hull(wanted.get(tensor, ends)) for tensor, ends in answers.items()}


def _if_saturated(reach: Reach) -> Interval | None:
    seen, shares = reach.summary()
    return _scaled(seen, _MARGIN) if max(shares) >= _SATURATED else None


def _scaled(ends: Interval, factor: float) -> Interval:
    return Interval(-_next_level(-ends.low * factor), _next_level(ends.high * factor))


def _next_level(distance: float) -> float:
    """Machines whose last bits differ must choose the same range. No level is 1, which would look like a clip."""
    if distance <= 0:
        return 0.0
    return math.pow(2, (math.ceil(math.log2(distance) * _LEVELS_PER_OCTAVE - 0.5) + 0.5) / _LEVELS_PER_OCTAVE)
