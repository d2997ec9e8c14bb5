"""Models whose size is a parameter: chains, fan-outs and loops."""

import numpy as np

from tests.support.builder import ModelBuilder

WIDTH = 4
ROW = [1, WIDTH]


def dense(model, source, weights=None):
    rng = np.random.default_rng(len(model.graph.tensors))
    weights = model.constant(rng.normal(size=(WIDTH, WIDTH)) / WIDTH) if weights is None else weights
    inputs = [source, weights, model.constant(rng.normal(size=WIDTH) / WIDTH)]
    return model.add("FULLY_CONNECTED", inputs, ROW, "FullyConnectedOptions")


def chain(layers):
    model = ModelBuilder()
    last = model.input(ROW)
    for _ in range(layers):
        last = dense(model, last)
    return model.outputs(last)


def fan_out(branches):
    model = ModelBuilder()
    trunk = dense(model, model.input(ROW))
    ends = [dense(model, trunk) for _ in range(branches)]
    return model.outputs(model.add("CONCATENATION", ends, [1, WIDTH * branches], "ConcatenationOptions", axis=1))


def loops(*trips, step=1, body=dense):
    """A WHILE for each of `trips`, one inside the other, around `body`. A `step` of 0 makes them endless."""
    model = ModelBuilder()
    return model.outputs(_loop(model, model.input(ROW), trips, step, body))


def _loop(model, source, trips, step, body):
    if not trips:
        return body(model, source)
    caller = model.graph

    condition = model.start_subgraph()
    counter, _, verdict = model.input([], "int32"), model.input(ROW), model.tensor([], "bool")
    model.operator("LESS", [counter, model.constant(trips[0])], [verdict])
    model.outputs(verdict)

    repeated = model.start_subgraph()
    counter, state, counted = model.input([], "int32"), model.input(ROW), model.tensor([], "int32")
    model.operator("ADD", [counter, model.constant(step)], [counted], "AddOptions")
    model.outputs(counted, _loop(model, state, trips[1:], step, body))

    model.graph = caller
    results = [model.tensor([], "int32"), model.tensor(ROW)]
    options = {"cond_subgraph_index": condition, "body_subgraph_index": repeated}
    model.operator("WHILE", [model.constant(0), source], results, "WhileOptions", **options)
    return results[1]


def _random(*shape):
    return np.random.default_rng(shape).normal(0, 0.5, shape)


def branching():
    """An IF on the sign of the input's sum, whose branches get their weights as an argument."""
    model = ModelBuilder()
    x, holds = model.input([1, 3]), model.tensor([], "bool")
    total = model.add("SUM", [x, model.constant([0, 1])], [], "ReducerOptions")
    model.operator("GREATER", [total, model.constant(0.0)], [holds])
    branches = {"then_subgraph_index": 1, "else_subgraph_index": 2}
    model.outputs(model.add("IF", [holds, x, model.constant(_random(2, 3))], [1, 2], "IfOptions", **branches))
    for opcode in ("TANH", "NEG"):
        model.start_subgraph()
        y = model.add(
            "FULLY_CONNECTED", [model.input([1, 3]), model.input([2, 3]), None], [1, 2], "FullyConnectedOptions"
        )
        model.outputs(model.add(opcode, [y], [1, 2]))
    return model


def listing(room=5):
    """A loop that takes four steps from one tensor list, and puts a layer's results into another."""
    model = ModelBuilder()

    def new_list(opcode, *inputs):
        model.operator(f"FlexTensorList{opcode}", inputs, [result := model.tensor([], "variant")])
        return result

    def arguments():
        return [model.input([], dtype) for dtype in ("int32", "variant", "variant")]

    steps = new_list("FromTensor", model.input([4, 1, 3]), model.constant([1, 3]))
    start = [model.constant(0), steps, new_list("Reserve", model.constant([-1, 2]), model.constant(room))]
    ends = [model.tensor([], dtype) for dtype in ("int32", "variant", "variant")]
    model.operator("WHILE", start, ends, "WhileOptions", cond_subgraph_index=1, body_subgraph_index=2)
    model.outputs(model.add("FlexTensorListStack", [ends[2], model.constant([-1, 2])], [room, 1, 2]))
    model.start_subgraph()
    place, steps, _ = arguments()
    model.operator("FlexTensorListLength", [steps], [length := model.tensor([], "int32")])
    model.operator("LESS", [place, length], [goes_on := model.tensor([], "bool")])
    model.outputs(goes_on).start_subgraph()
    place, steps, results = arguments()
    x = model.add("FlexTensorListGetItem", [steps, place, model.constant([1, 3])], [1, 3])
    y = model.add("FULLY_CONNECTED", [x, model.constant(_random(2, 3)), None], [1, 2], "FullyConnectedOptions")
    model.operator("ADD", [place, model.constant(1)], [following := model.tensor([], "int32")], "AddOptions")
    return model.outputs(following, steps, new_list("SetItem", results, place, y))
