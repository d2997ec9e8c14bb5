"""Which part of a model is needed, and what in it cannot run."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from onert_cli import limits
from onert_cli.backends.train.layers import LAYERS
from onert_cli.compiler.expansions import EXPANSIONS, TENSOR_LISTS
from onert_cli.compiler.exports import compiler_of, is_training_step
from onert_cli.compiler.state import make_explicit
from onert_cli.compiler.variables import READ
from onert_cli.formats.post_process import POST_PROCESS
from onert_cli.ir import Graph, Model, Operand, Operation

# Operators that the compiler replaces by the subgraphs that these options name.
INLINED = {
    "WHILE": ("cond_subgraph_index", "body_subgraph_index"),
    "IF": ("then_subgraph_index", "else_subgraph_index"),
    "STABLEHLO_COMPOSITE": ("decomposition_subgraph_index",),
}


def needed_operations(graph: Graph, wanted: Iterable[int]) -> list[int]:
    """The positions of the operations that the wanted tensors depend on, in order."""
    needed, positions = set(wanted), []
    for position in reversed(range(len(graph.operations))):
        operation = graph.operations[position]
        if not needed.isdisjoint(operation.outputs):
            needed.update(index for index in operation.inputs if index is not None)
            positions.append(position)
    return positions[::-1]


def needed_inputs(graph: Graph, wanted: Collection[int]) -> list[int]:
    read = {index for at in needed_operations(graph, wanted) for index in graph.operations[at].inputs}
    return [index for index in graph.inputs if index in read or index in wanted]


def with_states(model: Model, wanted: Iterable[int]) -> list[int]:
    """These tensors of the explicit graph, and the new values of all the states that they depend on."""
    explicit, tensors = make_explicit(model), list(wanted)
    while True:
        read = set(needed_inputs(explicit.model.main, tensors))
        if not (added := [each.new for each in explicit.states if each.old in read and each.new not in tensors]):
            return tensors
        tensors += dict.fromkeys(added)


def data_inputs(model: Model, wanted: Iterable[int]) -> list[int]:
    """The inputs that the caller must give for these tensors, in this call or an earlier one."""
    explicit = make_explicit(model)
    states = {state.old for state in explicit.states}
    return [index for index in needed_inputs(explicit.model.main, with_states(model, wanted)) if index not in states]


def find_blockers(model: Model, wanted: Iterable[int]) -> list[str]:
    """Every reason why the wanted tensors of the main graph cannot be computed, a sentence each."""
    opcodes: Counter[str] = Counter()
    types: dict[str, str] = {}
    if is_training_step(model):
        return [f"The signature '{model.signature}' is the file's own training step. Train the one that only infers."]
    explicit = make_explicit(model)
    for graph, operation in _walk(explicit.model, explicit.model.main, with_states(model, wanted), set(), 0):
        if not _is_known(operation):
            if compiler := compiler_of(graph, operation):
                return [
                    f"Its weights are inside the operator {operation.opcode}, in a form that only an accelerator "
                    f"reads. Use the file from before {compiler}, and compile the trained one again."
                ]
            opcodes[operation.opcode] += 1
            continue
        for index in (*operation.inputs, *operation.outputs):
            if index is not None and not _is_taken(graph.operands[index], operation):
                types.setdefault(graph.operands[index].type, graph.operands[index].name)
    blockers = [f"Unsupported tensor type {kind} (first in '{name}')." for kind, name in types.items()]
    if unknown := [f"{opcode} (x{count})" for opcode, count in opcodes.items()]:
        blockers.insert(0, f"Unsupported operators: {', '.join(unknown)}.")
    return [*explicit.faults, *blockers]


def _is_taken(operand: Operand, operation: Operation) -> bool:
    passes_lists = operation.opcode in TENSOR_LISTS or operation.opcode == "WHILE"
    return operand.is_supported or (passes_lists and operand.type == "variant")


def reachable_ends(model: Model) -> list[int]:
    """The outputs that can be computed, and the last tensors before an unknown operator or an SSD's suppression."""
    graph = make_explicit(model).model.main
    computable, ends = set(graph.inputs), []
    computable.update(i for i, operand in enumerate(graph.operands) if operand.is_constant or operand.is_variable)
    computed: set[int] = set()
    for position in needed_operations(graph, model.main.outputs):
        operation = graph.operations[position]
        inputs = [index for index in operation.inputs if index is not None]
        if _is_known(operation) and operation.opcode != POST_PROCESS and computable.issuperset(inputs):
            computable.update(operation.outputs)
            computed.update(operation.outputs)
        else:
            ends += [index for index in inputs if index in computed]
    return list(dict.fromkeys([index for index in model.main.outputs if index in computable] + ends))


def usable_tensors(model: Model) -> list[str]:
    """The names of the inner tensors that can stand in for outputs that cannot be computed or trained."""
    graph = model.main
    unknown = [operation for operation in graph.operations if not _is_known(operation)]
    if any(compiler_of(graph, operation) for operation in unknown):
        return []
    # A stripped file leaves names empty or repeats them, and then a name selects nothing.
    counts = Counter(graph.operands[index].name for operation in graph.operations for index in operation.outputs)
    names = (graph.operands[index].name for index in reachable_ends(model) if index not in graph.outputs)
    return [name for name in names if name and counts[name] == 1]


def _is_known(operation: Operation) -> bool:
    is_resolved = operation.opcode == READ and operation.options.get("is_resolved")
    return bool(is_resolved) or any(operation.opcode in known for known in (LAYERS, INLINED, EXPANSIONS))


def _walk(
    model: Model, graph: Graph, wanted: Iterable[int], seen: set[int], depth: int
) -> Iterator[tuple[Graph, Operation]]:
    limits.NESTING.check(depth, "The model's control flow")
    for position in needed_operations(graph, wanted):
        operation = graph.operations[position]
        yield graph, operation
        for option in INLINED.get(operation.opcode, ()):
            number = operation.options.get(option, 0)
            if number not in seen:
                seen.add(number)
                yield from _walk(model, model.subgraphs[number], model.subgraphs[number].outputs, seen, depth + 1)
