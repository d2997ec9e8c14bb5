"""A grid for each computed tensor, from its range and from what the kernels around it ask."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from onert_cli.ir import Graph, Operation, Quantization
from onert_cli.rewrite.grids import Interval
from onert_cli.rewrite.quantizing.masks import range_of, score_tensors
from onert_cli.rewrite.quantizing.schemes import real_tensors
from onert_cli.rewrite.scale_rules import FIXED_OUTPUTS, SAME_SCALE, one_grid

# For a tensor that was always zero.
_USUAL = Interval(-1.0, 1.0)
# int16 has levels to spare, for values beyond those that were seen.
_INT16_ROOM = 2.0
# Their constant may saturate, and is often float32's largest value, for a clip with one open end.
BOUNDING = ("MINIMUM", "MAXIMUM")


def covering(ends: Interval, kind: str) -> Quantization:
    low, high = ends if ends.span else _USUAL
    if kind == "int16":
        return one_grid(_INT16_ROOM * max(-low, high) / 32767, 0)
    scale = (high - low) / 255
    return one_grid(scale, round(-low / scale) - 128)


def choose_grids(
    graph: Graph,
    operations: Sequence[Operation],
    ranges: Mapping[int, Interval],
    kind: str,
    ties: Iterable[Collection[int]],
) -> dict[int, Quantization]:
    """`operations` are those that compute in integers. `ties` are further tensors that must share a grid."""
    fixed: dict[int, Quantization] = {}
    groups: dict[int, set[int]] = {}

    def join(tensors: Iterable[int]) -> None:
        members = set().union(*(groups.get(index, {index}) for index in tensors))
        groups.update(dict.fromkeys(members, members))

    for operation in operations:
        tensors = real_tensors(graph, operation)
        inputs = [index for index in tensors if index not in operation.outputs]
        outputs = tensors[len(inputs) :]
        if operation.opcode in FIXED_OUTPUTS[kind]:
            fixed[outputs[0]] = one_grid(*FIXED_OUTPUTS[kind][operation.opcode])
        elif operation.opcode in SAME_SCALE and all(
            each in fixed and fixed[each] == fixed[inputs[0]] for each in inputs
        ):
            fixed.update(dict.fromkeys(outputs, fixed[inputs[0]]))
        elif operation.opcode in SAME_SCALE:
            if operation.opcode in BOUNDING:
                tensors = [index for index in tensors if not graph.operands[index].is_constant]
            # An input with a grid that cannot change is converted on its way in.
            join(index for index in tensors if index not in fixed)
    for tie in ties:
        join(index for index in tie if index not in fixed)

    scores = score_tensors(graph)

    def seen(index: int) -> Interval:
        """A tensor that only gives its shape is never computed here, and any range will do for it."""
        operand = graph.operands[index]
        return range_of(operand.values(), index in scores) if operand.is_constant else ranges.get(index, Interval(0, 0))

    grids = dict(fixed)
    for index in (each for operation in operations for each in real_tensors(graph, operation)):
        if index not in grids and not graph.operands[index].is_constant:
            members = groups.get(index, {index})
            lows, highs = zip(*map(seen, members), strict=True)
            grids.update(dict.fromkeys(members, covering(Interval(min(lows), max(highs)), kind)))
    return {index: each for index, each in grids.items() if not graph.operands[index].is_constant}
