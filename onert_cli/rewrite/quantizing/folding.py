"""Stores what a graph computes from real constants alone, such as float16 weights, so that it can be encoded anew."""

from dataclasses import replace

from onert_cli.compiler.building import DECODERS
from onert_cli.compiler.lowering import lower
from onert_cli.formats import GraphDraft
from onert_cli.formats.operator_versions import INTEGER_VERSIONS
from onert_cli.ir import Model, Operand

# In the place of a tensor that nothing reads any more, since no other may change its index.
_UNUSED = Operand("", (0,), "float32")


def with_constants_folded(model: Model, subgraph: int) -> GraphDraft:
    graph = model.subgraphs[subgraph]
    draft, known = GraphDraft(graph), {index for index, each in enumerate(graph.operands) if each.is_constant}
    folded = []
    for position, operation in enumerate(graph.operations):
        is_plain = operation.opcode in DECODERS or operation.opcode in INTEGER_VERSIONS
        are_inner = all(graph.operands[index].is_real and index not in graph.outputs for index in operation.outputs)
        if is_plain and are_inner and known >= set(operation.inputs) - {None}:
            known.update(operation.outputs)
            folded.append(position)
    results = [index for position in folded for index in graph.operations[position].outputs]
    if results:
        computed = lower(replace(model, entry=subgraph, feedback=()), results)
        for index, value in zip(results, (computed.operands[each] for each in computed.outputs), strict=True):
            draft.operands[index] = Operand(graph.operands[index].name, value.shape, "float32", value.values())
    for position in reversed(folded):
        draft.remove_operator(position)
    read = {*graph.outputs, *(index for operation in draft.operations for index in operation.inputs)}
    sources = {each for position in folded for each in graph.operations[position].inputs if each is not None}
    for index in {*results, *sources} - read:
        draft.operands[index] = _UNUSED
    return draft
