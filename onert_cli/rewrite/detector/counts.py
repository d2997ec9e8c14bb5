"""Changes the constants and shapes that repeat the number of classes."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from onert_cli.backends.train.layers.slicing import Slice, SplitV, StridedSlice
from onert_cli.errors import ModelError
from onert_cli.formats import GraphDraft
from onert_cli.ir import Model, Operand, Shape
from onert_cli.rewrite.detector.columns import Columns, Trace, infer_shapes, refusal

# An operator's position, and a position among its inputs.
Slot = tuple[int, int]


def readers_of(draft: GraphDraft) -> dict[int | None, list[Slot]]:
    readers = defaultdict(list)
    for position, operation in enumerate(draft.operations):
        for place, index in enumerate(operation.inputs):
            readers[index].append((position, place))
    return readers


def set_input(draft: GraphDraft, slot: Slot, operand: Operand) -> None:
    """Gives one operator a constant of its own."""
    position, place = slot
    inputs = draft.operations[position].inputs
    inputs = (*inputs[:place], draft.add_tensor(operand), *inputs[place + 1 :])
    draft.operations[position] = replace(draft.operations[position], inputs=inputs)


def recount_constants(draft: GraphDraft, trace: Trace, change: int) -> None:
    """Converters merge equal constants, so one is overwritten only if all its readers want the same of it."""
    readers = readers_of(draft)
    wanted = dict(each for position in trace.layers for each in _wanted(trace, position, change))
    wanted = dict(
        each for slot, values in wanted.items() for each in _through_pack(trace, readers, wanted, slot, values)
    )
    for (position, place), values in wanted.items():
        index = trace.graph.operations[position].inputs[place] or 0
        old = trace.graph.operands[index]
        data = np.array(values, old.type).reshape(trace.shapes[index])
        new = replace(old, shape=data.shape, signature=None, data=data)
        if old.data is not None and np.array_equal(old.data, data):
            continue
        if old.is_constant and all(wanted.get(slot) == values for slot in readers[index]):
            draft.operands[index] = new
        else:
            set_input(draft, (position, place), replace(new, name=f"{old.name}/{position}"))


def _wanted(trace: Trace, position: int, change: int) -> Iterator[tuple[Slot, list[int]]]:
    operation, layer = trace.graph.operations[position], trace.layers[position]
    if (columns := trace.columns.get(operation.inputs[0] or 0) if operation.inputs else None) is None:
        return
    axis = columns.axis
    if operation.opcode == "RESHAPE" and 1 in layer.node.inputs:
        result = trace.columns[operation.outputs[0]]
        lengths = list(layer.node.integers(1, len(layer.output_shapes[0])))
        if lengths[result.axis] != -1:
            yield (position, 1), _with(lengths, result.axis, result.length(change))
    elif isinstance(layer, Slice):
        start, sizes = columns.moved(layer.begin[axis], change), layer.node.integers(2, len(layer.begin))
        yield (position, 1), _with(layer.begin, axis, start)
        if sizes[axis] != -1:
            yield (position, 2), _with(sizes, axis, columns.moved(layer.begin[axis] + sizes[axis], change) - start)
    elif isinstance(layer, SplitV) and layer.axis == axis:
        ends = [columns.moved(end, change) for end in accumulate(layer.lengths, initial=0)]
        yield (position, 1), [stop - start for start, stop in pairwise(ends)]
    elif isinstance(layer, StridedSlice):
        count = layer.node.input(1).size
        for entry in _entries_for(layer, axis):
            if layer.node.integers(3, count)[entry] != 1 or layer.node.flag("offset"):
                raise refusal(f"operator {position} slices them with a stride or an offset")
            for place in (1, 2):
                bounds = layer.node.integers(place, count)
                yield (position, place), _with(bounds, entry, _moved_bound(columns, bounds[entry], change))


def _with(values: Sequence[int], place: int, value: int) -> list[int]:
    return [*values[:place], value, *values[place + 1 :]]


def _entries_for(layer: StridedSlice, axis: int) -> list[int]:
    """The entry of begin, end and strides that is about `axis`, if one is."""
    node = layer.node
    ellipsis, new = (node.options.get(f"{mask}_mask", 0) for mask in ("ellipsis", "new_axis"))
    entries = [entry for entry in range(node.input(1).size) if not (ellipsis | new) >> entry & 1]
    skipped = len(node.shape(0)) - len(entries)
    return [entry for place, entry in enumerate(entries) if place + skipped * (0 < ellipsis < 1 << entry) == axis]


def _moved_bound(columns: Columns, bound: int, change: int) -> int:
    length = len(columns.holds)
    if bound < 0:
        return columns.moved(max(bound + length, 0), change) - columns.length(change)
    return columns.moved(min(bound, length), change)


def _through_pack(
    trace: Trace,
    readers: Mapping[int | None, Sequence[Slot]],
    wanted: Mapping[Slot, list[int]],
    slot: Slot,
    values: list[int],
) -> Iterator[tuple[Slot, list[int]]]:
    """A shape that is put together at run time stays so, with its batch free, if only its constant part need change."""
    operations, operands = trace.graph.operations, trace.graph.operands
    index = operations[slot[0]].inputs[slot[1]]
    maker = next((at for at, op in enumerate(operations) if index in op.outputs and op.opcode == "PACK"), None)
    if maker is None or any(wanted.get(each) != values for each in readers[index]):
        is_free = (operands[operations[slot[0]].outputs[0]].signature or (1,))[0] == -1 and -1 not in values
        is_computed = operations[slot[0]].opcode == "RESHAPE" and not operands[index or 0].is_constant
        yield slot, _with(values, 0, -1) if is_free and is_computed else values
        return
    for place, part in enumerate(operations[maker].inputs):
        if operands[part or 0].is_constant:
            yield (maker, place), [values[place]]


def reshaped(operand: Operand, axis: int, length: int) -> Operand:
    """An axis that the file leaves free, or a shape that it leaves out, stays so."""

    def changed(shape: Shape) -> Shape:
        return tuple(_with(shape, axis, length)) if axis < len(shape) and shape[axis] != -1 else shape

    return replace(operand, shape=changed(operand.shape), signature=operand.signature and changed(operand.signature))


def check_shapes(model: Model, trace: Trace, change: int) -> None:
    """`model` has the new classes. Whatever else depends on their number shows as a shape that was not meant."""
    try:
        shapes = infer_shapes(model).shapes
    except ModelError as error:
        raise refusal(f"another operator depends on their number ({str(error).rstrip('.')})") from None
    for position in trace.layers:
        operation = trace.graph.operations[position]
        for index in operation.outputs:
            if shapes[index] != trace.new_shape(index, change):
                raise refusal(f"operator {position} ({operation.opcode}) depends on their number")
