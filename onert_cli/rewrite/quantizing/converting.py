"""Rewrites a float graph's operators to read and write integers, with conversions wherever two forms meet."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from onert_cli.errors import ModelError
from onert_cli.formats import GraphDraft, ModelFile, write_drafts
from onert_cli.ir import Array, Graph, Operand, Operation, Quantization, TensorId
from onert_cli.ir.operand import short_name
from onert_cli.rewrite.quantizing import weights
from onert_cli.rewrite.quantizing.activations import BOUNDING, choose_grids, covering
from onert_cli.rewrite.quantizing.folding import with_constants_folded
from onert_cli.rewrite.quantizing.masks import range_of, score_tensors, with_modest_mask
from onert_cli.rewrite.quantizing.observing import Observed
from onert_cli.rewrite.quantizing.schemes import (
    FLOAT,
    Scheme,
    computes_in_integers,
    parameter_positions,
    require_convertible,
)
from onert_cli.rewrite.scale_rules import SAME_SCALE, one_grid, rule_of

_LOOKUPS = {"GATHER": 0, "GATHER_ND": 0, "EMBEDDING_LOOKUP": 1}
# Kernels take no term of a sum, such as an epsilon, whose scale is less than half this share of the sum's.
_LEAST_TERM = np.float32(2**-9)
# A grid that breaks a kernel's limit is made this much coarser than it must be, and may then break the next one's.
_LIMIT_MARGIN, _MOST_ROUNDS = 1.5, 20


class _Form(NamedTuple):
    type: str = FLOAT
    grid: Quantization | None = None


def convert(file: ModelFile, scheme: Scheme, io_type: str, observe: Callable[[], Observed]) -> ModelFile:
    """`observe` gives the ranges of the entry's tensors, and is asked only once the model is known to convert."""
    model = file.model
    numbers = [model.entry] if scheme.needs_ranges else range(len(model.subgraphs))
    drafts = {number: with_constants_folded(model, number) for number in numbers}
    graphs = {number: _as_graph(draft, model.subgraphs[number]) for number, draft in drafts.items()}
    require_convertible(file, graphs[model.entry], scheme)
    for number, graph in graphs.items():
        if scheme.needs_ranges:
            chosen = [each for each in graph.operations if computes_in_integers(graph, each)]
            ranges, means = observe()
            grids = choose_grids(graph, chosen, ranges, scheme.activations, model.feedback)
            drafts[number] = _within_limits(_Converter(graph, drafts[number].sources, scheme, io_type, means), grids)
        else:
            drafts[number] = _Converter(graph, drafts[number].sources, scheme, FLOAT, {}).run(_table_grids(graph))
    if not any(each.quantization for draft in drafts.values() for each in draft.operands):
        raise ModelError(f"{file.name} has no weights that --quantize {scheme.name} would make smaller.")
    bounds = _exact_bounds(graphs[model.entry], drafts[model.entry], model.entry)
    return replace(write_drafts(file, drafts), package=file.package, c_array=file.c_array, exact_bounds=dict(bounds))


def _exact_bounds(graph: Graph, draft: GraphDraft, subgraph: int) -> Iterator[tuple[TensorId, Array]]:
    old, new = ([each for each in side.operations if each.opcode in BOUNDING] for side in (graph, draft))
    for before, after in zip(old, new, strict=True):
        for source, index in zip(before.inputs, after.inputs, strict=True):
            if source is not None and index is not None and graph.operands[source].is_constant:
                yield TensorId(subgraph, index), graph.operands[source].values()


def _as_graph(draft: GraphDraft, old: Graph) -> Graph:
    return replace(old, operands=tuple(draft.operands), operations=tuple(draft.operations))


def _table_grids(graph: Graph) -> dict[int, Quantization]:
    """The rows that are looked up leave their table as its integers."""
    lookups = (each for each in graph.operations if each.opcode in _LOOKUPS)
    tables = {each.outputs[0]: graph.operands[each.inputs[_LOOKUPS[each.opcode]] or 0] for each in lookups}
    return {
        index: weights.weight_grid(table, "int8", None)
        for index, table in tables.items()
        if weights.is_worth_encoding(table) and np.isfinite(table.values()).all()
    }


def _within_limits(converter: "_Converter", grids: dict[int, Quantization]) -> GraphDraft:
    """Kernels bound the ratios of their scales, which a tensor that hardly varies on the samples can break."""
    for _ in range(_MOST_ROUNDS):
        draft = converter.run(grids)
        new = _as_graph(draft, converter.graph)
        scales = [float(each.quantization.scale.max()) if each.quantization else 1.0 for each in new.operands]
        limits = ((each, limit) for each in new.operations for limit in rule_of(new, each).limits)
        broken = [(each, limit, excess) for each, limit in limits if (excess := limit.excess(scales.__getitem__)) >= 1]
        if not broken:
            return draft
        for _, limit, excess in broken:
            is_too_large = replace(limit, least=0).excess(scales.__getitem__) >= 1
            old = new.operands[
                limit.output if is_too_large else min(limit.factors, key=scales.__getitem__)
            ].quantization
            assert old is not None
            coarser = one_grid(float(old.scale[0]) * excess * _LIMIT_MARGIN, int(old.zero_point[0]))
            grids = {index: coarser if each is old else each for index, each in grids.items()}
    operation = broken[0][0]
    raise ModelError(
        f"{operation.opcode} at '{new.operands[operation.outputs[0]].name}' cannot be quantized: the ranges of its "
        "inputs and its output are too far apart for an integer kernel."
    )


class _Converter:
    """No tensor changes its index. An input or an output has the application's form there, and others its own."""

    def __init__(
        self, graph: Graph, sources: Sequence[int | None], scheme: Scheme, io_type: str, means: Mapping[int, Array]
    ) -> None:
        self.graph, self.sources, self.scheme, self.io_type, self.means = graph, sources, scheme, io_type, means
        self.kind = scheme.activations if scheme.needs_ranges else "int8"
        self.scores = score_tensors(graph)

    def run(self, grids: Mapping[int, Quantization]) -> GraphDraft:
        self.grids, self.draft = grids, GraphDraft(replace(self.graph, operations=()))
        # Of each tensor: the forms that it has so far, with their indices. The first is the one that was computed.
        self.forms: dict[int, list[tuple[_Form, int]]] = {}
        for index in self.graph.inputs:
            if self.graph.operands[index].type == FLOAT:
                self._place(index, self._outer(index), index)
        for operation, source in zip(self.graph.operations, self.sources, strict=True):
            self._convert(operation, source)
        return self.draft

    def _inner(self, index: int) -> _Form:
        return _Form(self.kind, self.grids[index])

    def _outer(self, index: int) -> _Form:
        if self.io_type == FLOAT or index not in self.grids:
            return _Form()
        own = self.grids[index]
        return (
            _Form("uint8", replace(own, zero_point=own.zero_point + 128))
            if self.io_type == "uint8"
            else self._inner(index)
        )

    def _place(self, index: int, form: _Form, at: int | None, operand: Operand | None = None) -> int:
        """With no `at`, in a new tensor."""
        old = self.graph.operands[index]
        if operand is None:
            operand = old if form.type == old.type else replace(old, type=form.type, quantization=form.grid)
        if at is None:
            number = len(self.forms.get(index, ())) or ""
            at = self.draft.add_tensor(replace(operand, name=f"{short_name(old.name)}_{form.type}{number}"))
        else:
            self.draft.operands[at] = operand
        self.forms.setdefault(index, []).append((form, at))
        return at

    def _found(self, index: int, form: _Form) -> int | None:
        return next((at for each, at in self.forms.get(index, ()) if each == form), None)

    def _stored(self, index: int, encoded: Operand) -> int:
        """Layers go on sharing a constant, unless each has corrected it in its own way."""
        form = _Form(encoded.type, encoded.quantization)
        for known, at in self.forms.get(index, ()):
            if known == form and np.array_equal(self.draft.operands[at].dense(), encoded.dense(), equal_nan=True):
                return at
        return self._place(index, form, None if index in self.forms else index, encoded)

    def _in_form(self, index: int, form: _Form, at: int | None = None) -> int:
        if (operand := self.graph.operands[index]).is_constant:
            return self._stored(index, weights.encode(operand, form.type, form.grid) if form.grid else operand)
        if index not in self.forms:
            return index
        if (found := self._found(index, form)) is not None:
            return found
        source, result = self.forms[index][0][1], self._place(index, form, at)
        self.draft.add_operator(Operation("DEQUANTIZE" if form.grid is None else "QUANTIZE", (source,), (result,)))
        return result

    def _convert(self, operation: Operation, source: int | None) -> None:
        operands, scheme = self.graph.operands, self.scheme
        if scheme.needs_ranges:
            is_integer = computes_in_integers(self.graph, operation)
        else:
            is_integer = bool(operation.outputs) and operation.outputs[0] in self.grids
        inputs = dict(enumerate(operation.inputs))
        parameters = self._parameters(operation) if is_integer or not scheme.needs_ranges else {}
        for at, index in inputs.items():
            if at not in parameters and index is not None and operands[index].type == FLOAT:
                inputs[at] = self._in_form(index, self._wanted(operation, index) if is_integer else _Form())
        outputs, leaving = list(operation.outputs), []
        for at, index in enumerate(operation.outputs):
            if operands[index].type == FLOAT:
                form = self._inner(index) if is_integer else _Form()
                leaving += [index] * (index in self.graph.outputs and form != self._outer(index))
                outputs[at] = self._place(index, form, None if index in leaving else index)
        self.draft.add_operator(
            replace(operation, inputs=tuple((inputs | parameters).values()), outputs=tuple(outputs))
        )
        self.draft.sources[-1] = source
        for index in leaving:
            self._in_form(index, self._outer(index), index)

    def _wanted(self, operation: Operation, index: int) -> _Form:
        operand = self.graph.operands[index]
        if operation.opcode in SAME_SCALE:
            return self._inner(next(each for each in operation.outputs if each in self.grids))
        if not operand.is_constant:
            return self._inner(index)
        if operation.opcode == "BATCH_MATMUL":
            return _Form(self.kind, weights.weight_grid(operand, self.kind, None))
        own = covering(range_of(operand.values(), index in self.scores), self.kind)
        if operation.opcode in ("ADD", "SUB"):
            own = replace(own, scale=np.maximum(own.scale, self.grids[operation.outputs[0]].scale * _LEAST_TERM))
        return _Form(self.kind, own)

    def _parameters(self, operation: Operation) -> dict[int, int]:
        """A layer's encoded weights and bias, by their positions."""
        indices = {at: operation.inputs[at] or 0 for at in parameter_positions(operation)}
        if not indices:
            return {}
        w, *bias = (self.graph.operands[index] for index in indices.values())
        if self.scheme.needs_ranges:
            x = operation.inputs[2 * (operation.opcode == "TRANSPOSE_CONV")] or 0
            bias = [with_modest_mask(each, operation.outputs[0] in self.scores) for each in bias]
            encoded = weights.for_integers(operation, self.scheme, w, bias, self.grids[x], self.means.get(x))
        else:
            encoded = weights.for_floats(operation, w)
        return {at: self._stored(index, each) for (at, index), each in zip(indices.items(), encoded, strict=False)}
