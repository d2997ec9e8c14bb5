"""Finds every tensor that has a place for each class: back from the logits to each level's head, and on from there."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from onert_cli.backends.train.layers.base import Layer
from onert_cli.compiler.lowering import lower
from onert_cli.errors import ModelError
from onert_cli.formats.post_process import POST_PROCESS
from onert_cli.ir import Array, Graph, Model, Shape
from onert_cli.rewrite.detector.links import Link, axes_in_step, find_links
from onert_cli.tasks.detection.detector import Detector

# What a place may hold besides a class. OTHER is a part of a box, or an objectness.
BACKGROUND, OTHER = -1, -2
_HEADS = ("CONV_2D", "FULLY_CONNECTED")


def refusal(reason: str) -> ModelError:
    return ModelError(
        f"This detector cannot be given new classes: {reason}. Each level's classes must come from a CONV_2D or a "
        "FULLY_CONNECTED, and be only reshaped, transposed, sliced and joined on their way to the scores."
    )


class FoldedTransposeError(ModelError):
    """With a single class, a converter has made a RESHAPE of the TRANSPOSE that moves the class axis."""

    def __init__(self, position: int) -> None:
        super().__init__(str(refusal(f"operator {position} reshapes its one class away")))
        self.position = position


@dataclass(frozen=True)
class Columns:
    """What each place along one axis of a tensor holds. The classes may repeat along it, once for each anchor."""

    axis: int
    holds: Array

    def moved(self, place: int, change: int) -> int:
        """Where the boundary before `place` lies once there are `change` more classes."""
        return place + change * int(np.count_nonzero(self.holds[:place] == self.holds.max()))

    def length(self, change: int) -> int:
        return self.moved(len(self.holds), change)


@dataclass
class Trace:
    graph: Graph
    # By operator: its layer, which knows the real shapes and has decoded the options.
    layers: Mapping[int, Layer]
    shapes: Mapping[int, Shape]
    columns: dict[int, Columns] = field(default_factory=dict)
    # The operators that compute the logits, and the tensors that hold those on their way to the activation.
    heads: list[int] = field(default_factory=list)
    logits: list[int] = field(default_factory=list)

    def new_shape(self, index: int, change: int) -> Shape:
        shape, columns = self.shapes[index], self.columns.get(index)
        return (
            shape if columns is None else (*shape[: columns.axis], columns.length(change), *shape[columns.axis + 1 :])
        )


def infer_shapes(model: Model) -> Trace:
    """Up to the post-processing operator. Stored shapes may be placeholders."""
    wanted: list[int] = []
    after: set[int] = set()
    for operation in model.main.operations:
        if operation.opcode == POST_PROCESS or not after.isdisjoint(operation.inputs):
            after.update(operation.outputs)
        else:
            wanted += operation.outputs
    graph = lower(model, wanted)
    own = [(op.origin, op.layer) for op in graph.operations if op.origin and op.origin.subgraph == model.entry]
    shapes = {index: operand.shape for index, operand in enumerate(model.main.operands)}
    shapes |= {index: graph.operands[lowered].shape for index, lowered in zip(wanted, graph.outputs, strict=True)}
    return Trace(model.main, {position: layer for (_, position), layer in own}, shapes)


def trace_classes(model: Model, detector: Detector) -> Trace:
    trace = infer_shapes(model)
    links = {at: list(find_links(trace.graph.operations[at], layer)) for at, layer in sorted(trace.layers.items())}
    for logits in detector.logits:
        before = [*[OTHER] * (logits.first - detector.has_background), *[BACKGROUND] * detector.has_background]
        axis = logits.axis % len(trace.shapes[logits.tensor])
        # A sigmoid may come before a cell's anchors are parted.
        holds = np.resize([*before, *range(detector.class_count)], trace.shapes[logits.tensor][axis])
        trace.columns[logits.tensor] = Columns(axis, holds)
    _trace_back(trace, links)
    for position, own in links.items():
        for link in own:
            if link.target not in trace.logits:
                _follow(trace, link, position)
    for index, columns in trace.columns.items():
        if not _are_whole_runs(columns.holds, detector.class_count):
            raise refusal(f"'{trace.graph.operands[index].name}' has only some of them, or has them out of order")
    return trace


def _trace_back(trace: Trace, links: Mapping[int, Sequence[Link]]) -> None:
    for position, own in reversed(list(links.items())):
        operation = trace.graph.operations[position]
        if not (reached := [index for index in operation.outputs if index in trace.columns]):
            continue
        trace.logits += reached
        name, axis = trace.graph.operands[reached[0]].name, trace.columns[reached[0]].axis
        if (activation := operation.options.get("fused_activation_function", "NONE")) != "NONE":
            raise refusal(f"'{name}' has a fused {activation}, which would clip the new logits")
        if operation.opcode in _HEADS and axis == len(trace.shapes[reached[0]]) - 1:
            trace.heads.insert(0, position)
        elif operation.opcode in _HEADS:
            raise refusal(f"they are not the channels of '{name}'")
        elif own and all(link.keeps_values for link in own):
            for link in own:
                _follow(trace, link.reversed(), position)
        else:
            raise refusal(f"'{name}' comes from {operation.opcode}")
    if stored := trace.columns.keys() - set(trace.logits):
        raise refusal(f"'{trace.graph.operands[min(stored)].name}' is not computed from the picture")


def _follow(trace: Trace, link: Link, position: int) -> None:
    """Notes the classes that the link takes from its source to its target."""
    if (known := trace.columns.get(link.source)) is None:
        return
    source, target = trace.shapes[link.source], trace.shapes[link.target]
    found = _reshaped(known, source, target) if link.stretches is None else _placed(known, link, target)
    if found is None and link.stretches is None:
        if len(known.holds) == 1 and 1 in target[1:]:
            raise FoldedTransposeError(position)
        raise refusal(f"operator {position} mixes them with another axis, from {list(source)} to {list(target)}")
    if found is None or found.holds.max() < 0:
        return
    earlier = trace.columns.get(link.target, found)
    if earlier.axis != found.axis:
        raise refusal(f"'{trace.graph.operands[link.target].name}' has them along two axes")
    trace.columns[link.target] = Columns(found.axis, np.maximum(earlier.holds, found.holds))


def _placed(known: Columns, link: Link, shape: Shape) -> Columns | None:
    for before, after in link.stretches or ():
        if before.axis == known.axis:
            holds = np.full(shape[after.axis], OTHER)
            holds[after.places] = known.holds[before.places]
            return Columns(after.axis, holds)
    return None


def _reshaped(known: Columns, source: Shape, target: Shape) -> Columns | None:
    in_memory = np.tile(known.holds, math.prod(source[: known.axis]))
    for axis in axes_in_step(target, math.prod(source[known.axis + 1 :])):
        rows = in_memory.reshape(-1, target[axis])
        if (rows == rows[0]).all():
            return Columns(axis, rows[0].copy())
    return None


def _are_whole_runs(holds: Array, count: int) -> bool:
    places = np.flatnonzero(holds >= 0)
    if len(places) % count:
        return False
    runs = places.reshape(-1, count)
    return bool((holds[runs] == np.arange(count)).all() and (np.diff(runs) == 1).all())
