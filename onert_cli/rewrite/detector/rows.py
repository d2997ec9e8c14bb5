"""The rows of every level's head, made from its old ones and stored as those were."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from onert_cli.compiler.building import DECODERS
from onert_cli.formats import GraphDraft
from onert_cli.ir import Array, Clamp, Graph, Operand, Quantization
from onert_cli.ir.codecs import BiasCodec, IntegerCodec, make_codec
from onert_cli.rewrite.detector.columns import BACKGROUND, Columns, Trace, refusal
from onert_cli.rewrite.detector.counts import readers_of, set_input

# Any real weights outgrow this, and so get the scale that fits them.
_UNSET_SCALE = 1e-9
_NEW = -1
# Of a new row's norm, where it must do with the old rows' scale.
_MOST_CLIPPED = 0.05


@dataclass(frozen=True)
class Blend:
    """new logits = `matrix` @ old logits + `offsets`, at every anchor. A background comes first in both."""

    matrix: Array
    offsets: Array


@dataclass(frozen=True)
class Head:
    """One tensor of weights, with all the levels that read it. A tensor is listed as stored, then as decoded."""

    weights: Sequence[int]
    # Each with the scale of its level's input.
    biases: Sequence[tuple[Sequence[int], float]]
    columns: Columns
    # [anchors, old logits]: the row that gives each.
    rows: Array

    def fits(self, graph: Graph, factors: Array) -> bool:
        """Whether a class with these factors on the old logits can be stored without moving the old ones' scale."""
        operand = graph.operands[self.weights[0]]
        if operand.quantization is None or operand.quantization.per_channel:
            return True
        rows = factors @ operand.values().reshape(operand.shape[0], -1)[self.rows]
        reach = Clamp.of_quantized(operand)
        return bool(np.linalg.norm(rows - rows.clip(reach.low, reach.high)) <= _MOST_CLIPPED * np.linalg.norm(rows))


def give_own_biases(draft: GraphDraft, trace: Trace) -> None:
    """Converters drop a bias of zeros, and merge equal ones. New classes need one, and for themselves."""
    graph, readers = trace.graph, readers_of(draft)
    for position in trace.heads:
        x, weights, bias = (*graph.operations[position].inputs, None)[:3]
        chain, source = decoded_from(graph, bias), graph.operands[x or 0]
        alike = {(at, 2) for at in trace.heads if _biases_alike(graph, at, position)}
        if chain and set(readers[bias]) <= alike and all(len(readers[index]) == 1 for index in chain[:-1]):
            continue
        kernel = graph.operands[decoded_from(graph, weights)[0]]
        kind = "float32" if source.quantization is None else "int64" if source.type == "int16" else "int32"
        data = graph.operands[chain[0]].dense().astype(kind) if chain else np.zeros(kernel.shape[0], kind)
        own = Operand(f"{kernel.name}/bias{position}", data.shape, kind, data)
        grid = Quantization.of_bias(source, kernel, own)
        set_input(draft, (position, 2), replace(own, quantization=grid and replace(grid, is_implied=False)))


def _biases_alike(graph: Graph, one: int, other: int) -> bool:
    """Whether two heads can go on sharing a bias."""
    (x, weights, *_), (other_x, other_weights, *_) = (graph.operations[at].inputs for at in (one, other))
    return weights == other_weights and graph.operands[x or 0].quantization == graph.operands[other_x or 0].quantization


def decoded_from(graph: Graph, index: int | None) -> list[int]:
    chain = [] if index is None else [index]
    while chain and not graph.operands[chain[0]].is_constant:
        step = next((operation for operation in graph.operations if chain[0] in operation.outputs), None)
        if step is None or step.opcode not in DECODERS:
            raise refusal(f"'{graph.operands[chain[0]].name}' is computed, not stored")
        chain.insert(0, step.inputs[0] or 0)
    if chain and graph.operands[chain[0]].sparse_positions is not None:
        raise refusal(f"'{graph.operands[chain[0]].name}' is sparse")
    return chain


def find_heads(graph: Graph, trace: Trace, has_background: bool) -> list[Head]:
    """`graph` is the traced one after `give_own_biases`."""
    chains = {at: decoded_from(graph, graph.operations[at].inputs[1]) for at in trace.heads}
    heads = []
    for stored in dict.fromkeys(chain[0] for chain in chains.values()):
        levels = {at: graph.operations[at] for at, chain in chains.items() if chain[0] == stored}
        weights = list(dict.fromkeys(index for at in levels for index in chains[at]))
        columns, *others = (trace.columns[level.outputs[0]] for level in levels.values())
        operand = graph.operands[stored]
        if any(
            at not in levels and not set(weights).isdisjoint(op.inputs) and op.outputs[0] not in weights
            for at, op in enumerate(graph.operations)
        ) or any(not np.array_equal(columns.holds, each.holds) for each in others):
            raise refusal(f"other operators also read '{operand.name}'")
        rows = np.flatnonzero(columns.holds >= BACKGROUND)
        width = int(columns.holds.max()) + 1 + has_background
        if len(rows) % width or (columns.holds[rows.reshape(-1, width)] != np.arange(width) - has_background).any():
            raise refusal(f"'{operand.name}' does not give each anchor's background before its classes")
        grids = {level.inputs[2]: graph.operands[level.inputs[0] or 0].quantization for level in levels.values()}
        biases = [(decoded_from(graph, bias), float(grid.scale[0]) if grid else 1.0) for bias, grid in grids.items()]
        heads.append(Head(weights, biases, columns, rows.reshape(-1, width)))
    return heads


def store_rows(graph: Graph, head: Head, blend: Blend, keeps_old: bool) -> dict[int, Operand]:
    """A row that is an old one again keeps its bytes, unless all share a scale and that must grow."""
    layout, operand = _Layout(head, blend), graph.operands[head.weights[0]]
    has_one_scale = operand.quantization is not None and not operand.quantization.per_channel
    may_rescale = not (keeps_old and has_one_scale)
    codecs = [make_codec(layout.blank(operand, _UNSET_SCALE), layout.values(operand), may_rescale)]
    for chain, input_scale in head.biases:
        bias = graph.operands[chain[0]]
        blank = layout.blank(bias, _UNSET_SCALE * input_scale)
        codecs.append(make_codec(blank, layout.values(bias, blend.offsets), may_rescale))
        if isinstance(codecs[0], IntegerCodec) and isinstance(codecs[-1], BiasCodec):
            codecs[-1].follow(codecs[0], input_scale)
    edits = {}
    for codec, chain in zip(codecs, [head.weights, *(chain for chain, _ in head.biases)], strict=True):
        edits[chain[0]] = codec.encode()
        for index in chain[1:]:
            edits[index] = replace(graph.operands[index], shape=codec.operand.shape, signature=None)
    return edits


class _Layout:
    def __init__(self, head: Head, blend: Blend) -> None:
        self._head, self._blend, columns = head, blend, head.columns
        new_width, old_width = blend.matrix.shape
        change, has_background = new_width - old_width, bool((columns.holds == BACKGROUND).any())
        starts = np.array([columns.moved(row, change) for row in head.rows[:, int(has_background)]])
        self._rows = starts[:, None] + np.arange(new_width - has_background)
        if has_background:
            self._rows = np.column_stack([[columns.moved(row, change) for row in head.rows[:, 0]], self._rows])
        # For each new row, the old one that it is.
        self._sources = np.full(columns.length(change), _NEW)
        others = np.flatnonzero(columns.holds < BACKGROUND)
        self._sources[[columns.moved(row, change) for row in others.tolist()]] = others
        is_copy = (np.count_nonzero(blend.matrix, 1) == 1) & (blend.matrix.max(1) == 1) & (blend.offsets == 0)
        self._sources[self._rows[:, is_copy]] = head.rows[:, blend.matrix[is_copy].argmax(1)]
        self._is_new = self._sources == _NEW

    def values(self, operand: Operand, offsets: Array | None = None) -> Array:
        old = operand.values().reshape(operand.shape[0], -1)
        new: Array = old[self._sources]
        blended = self._blend.matrix @ old[self._head.rows] + (0 if offsets is None else offsets[:, None])
        with np.errstate(over="ignore"):
            new[self._rows] = blended
        return new.reshape(-1, *operand.shape[1:])

    def blank(self, operand: Operand, unset_scale: float) -> Operand:
        """With the rows that stay, and zeros in the others."""
        data, grid = operand.dense()[self._sources], operand.quantization
        if grid is not None and grid.per_channel:
            middle = 128 if operand.type == "uint8" else 0
            scale = np.where(self._is_new, np.float32(unset_scale), grid.scale[self._sources])
            zero_point = np.resize(grid.zero_point, grid.scale.size)[self._sources]
            grid = replace(grid, scale=scale, zero_point=np.where(self._is_new, middle, zero_point), axis=0)
        data[self._is_new] = 0 if grid is None else grid.zero_point[self._is_new.argmax() * grid.per_channel]
        return replace(operand, shape=data.shape, signature=None, data=data, quantization=grid)
