"""Runs a model through the reader, compiler and executor, with no loss and no data files."""

from dataclasses import dataclass

import numpy as np

from onert_cli.backends.train.native import load_kernels
from onert_cli.compiler.lowering import lower
from onert_cli.compiler.plan import compile_graph
from onert_cli.compiler.sizing import Sizing
from onert_cli.compiler.weights import find_layers
from onert_cli.executor.executor import Executor
from onert_cli.executor.parameters import Parameters
from onert_cli.executor.threads import Team
from onert_cli.formats import read_model
from onert_cli.ir.codecs import Codec


@dataclass
class Result:
    outputs: list
    # By position among the graph's inputs, for the real-valued ones.
    input_gradients: dict
    # By TensorId, for every stored real tensor that a gradient reaches.
    constant_gradients: dict
    constants: dict


def run_model(
    content, inputs, kernels="numpy", dtype="float32", upstream=None, constants=None, *,
    rounding=True, wanted=None, threads=1, micro_batch=None, sharing=1, round_inputs_in_training=False,
):  # fmt: skip
    """`inputs` and `upstream` have an array per graph input and output, with a sample axis before the file's.

    With `upstream`, the gradients are those of sum(output * upstream). `constants` overrides stored values.
    """
    model = read_model(content).model
    given = dict(zip(model.main.inputs, inputs, strict=True))
    shapes = {index: x.shape[1:] for index, x in given.items()}
    graph = lower(model, wanted or model.main.outputs, shapes, rounding)
    layers = find_layers(model, graph, graph.outputs)
    updated = list(dict.fromkeys(w.operand for layer in layers for w in layer.weights))
    real_inputs = [index for index in graph.inputs if graph.operands[index].is_real]
    plan = compile_graph(
        graph,
        load_kernels(kernels),
        updated,
        differentiated_inputs=real_inputs,
        real=dtype,
        rounding=rounding,
        round_inputs_in_training=round_inputs_in_training,
    )
    parameters = Parameters(model, graph, updated, dtype)
    origins = {index: graph.operands[index].origin for index in updated}
    for index, master in parameters.views(parameters.master).items():
        master[...] = (constants or {}).get(origins[index], graph.operands[index].values())
        parameters.codecs[index] = Codec(graph.operands[index], master)
    runs = len(inputs[0])
    gradients = {index: np.zeros(given[index].shape, dtype) for index in real_inputs}
    gradients.update(zip(graph.outputs, upstream or [], strict=False))
    sizing = Sizing(max(threads, sharing), micro_batch or runs, shared=sharing > 1)
    with Team(sizing.threads, plan.kernels) as team:
        executor = Executor(plan, team, sizing, parameters)
        outputs = executor.run(runs, given, upstream is not None, gradients)
    return Result(
        [outputs[index] for index in graph.outputs],
        {model.main.inputs.index(index): gradients[index] for index in real_inputs},
        {origins[index]: total for index, total in parameters.views(sum(executor.gradients)).items()},
        {origins[index]: master for index, master in parameters.views(parameters.master).items()},
    )
