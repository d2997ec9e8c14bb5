"""Resource variables: which operators read and assign each, and what it starts from."""

from collections import defaultdict

from onert_cli.ir import Graph, Model, Operation, TensorId

READ, ASSIGN = "READ_VARIABLE", "ASSIGN_VARIABLE"

# A container and a name, which mean the same variable in every subgraph.
Variable = tuple[str, str]


def variable_handles(graph: Graph) -> dict[int | None, Variable]:
    return {
        operation.outputs[0]: (operation.options.get("container", ""), operation.options.get("shared_name", ""))
        for operation in graph.operations
        if operation.opcode == "VAR_HANDLE" and operation.outputs
    }


def variable_of(operation: Operation, handles: dict[int | None, Variable]) -> Variable | None:
    """That which a well-formed operator reads or assigns."""
    counts = len(operation.inputs), len(operation.outputs)
    is_whole = counts == {READ: (1, 1), ASSIGN: (2, 0)}.get(operation.opcode) and None not in operation.inputs
    return handles.get(operation.inputs[0]) if is_whole else None


def variables_of(graph: Graph, opcode: str) -> dict[Variable, list[Operation]]:
    handles, found = variable_handles(graph), defaultdict(list)
    for operation in graph.operations:
        if operation.opcode == opcode and (variable := variable_of(operation, handles)):
            found[variable].append(operation)
    return dict(found)


def initial_values(model: Model) -> dict[Variable, TensorId]:
    """What the main graph's CALL_ONCE assigns."""
    calls = (operation for operation in model.main.operations if operation.opcode == "CALL_ONCE")
    return {
        variable: TensorId(number, assignments[-1].inputs[1] or 0)
        for number in (call.options.get("init_subgraph_index", 0) for call in calls)
        for variable, assignments in variables_of(model.subgraphs[number], ASSIGN).items()
    }
