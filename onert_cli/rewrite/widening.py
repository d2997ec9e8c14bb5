"""A file with wider ranges, in every signature that shares its layers."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from onert_cli.formats import ModelFile, write_model
from onert_cli.ir import Model, Operand, TensorId
from onert_cli.results import RangeChange
from onert_cli.rewrite.grids import Grids, Interval, holding
from onert_cli.rewrite.signatures.matching import Sharing, find_sharing


class Widened(NamedTuple):
    file: ModelFile
    changes: Sequence[RangeChange] = ()


def widen(file: ModelFile, wanted: Mapping[TensorId, Interval], frozen: Collection[TensorId] = ()) -> Widened:
    """The file in which each wanted tensor that may change holds its interval, in every signature."""
    model = file.model
    edits: dict[TensorId, Operand] = {}
    for number in sorted({tensor.subgraph for tensor in wanted}):
        edits |= _widen_subgraph(model, number, wanted, frozen)
    if not edits:
        return Widened(file)
    edits |= {tensor: holding(edits[tensor], values) for tensor, values in file.exact_bounds.items() if tensor in edits}
    for sharing in find_sharing(model):
        edits |= _follow(model, sharing, edits, frozen)
    changes: list[RangeChange] = [
        {"name": new.name, "before": list(Interval.of(model.operand(tensor))), "after": list(Interval.of(new))}
        for tensor, new in sorted(edits.items())
        if not new.is_constant
    ]
    return Widened(file.reread(write_model(file, edits)), changes)


def grids_of(model: Model, subgraph: int, frozen: Collection[TensorId]) -> Grids:
    return Grids(model, subgraph, {tensor.tensor for tensor in frozen if tensor.subgraph == subgraph})


def _widen_subgraph(
    model: Model, subgraph: int, wanted: Mapping[TensorId, Interval], frozen: Collection[TensorId]
) -> dict[TensorId, Operand]:
    own = {tensor.tensor: ends for tensor, ends in wanted.items() if tensor.subgraph == subgraph}
    return {TensorId(subgraph, index): new for index, new in grids_of(model, subgraph, frozen).widen(own).items()}


def _follow(
    model: Model, sharing: Sharing, edits: Mapping[TensorId, Operand], frozen: Collection[TensorId]
) -> dict[TensorId, Operand]:
    """Another signature gets the trained weights, so the layers that read them need the same room."""
    originals = {(use.tensor, use.operation.opcode): use for use in sharing.entry_uses}
    wanted = {}
    for use in sharing.uses:
        twin = sharing.twins.get(use.tensor)
        original = twin and originals.get((twin.source, use.operation.opcode))
        if original and (use.graph, original.graph) == (model.subgraphs[sharing.subgraph], model.main):
            for side in ("inputs", "outputs"):
                for own, other in zip(getattr(use.operation, side), getattr(original.operation, side), strict=False):
                    new = edits.get(TensorId(model.entry, other))
                    if own is not None and new is not None and not new.is_constant:
                        wanted[TensorId(sharing.subgraph, own)] = Interval.of(new)
    copies = [tensor for tensor, twin in sharing.twins.items() if twin.source in frozen]
    followed = _widen_subgraph(model, sharing.subgraph, wanted, copies)
    for tensor, twin in sharing.twins.items():
        copy, source = followed.get(tensor, model.operand(tensor)), edits.get(twin.source, model.operand(twin.source))
        # Rounded apart, the two would no longer be known for one weight.
        if (tensor in followed or twin.source in edits) and copy.quantization and source.quantization:
            values = source.quantization.dequantize(source.dense(), len(source.shape))
            followed[tensor] = holding(copy, twin.arrangement.apply(values))
    return followed
