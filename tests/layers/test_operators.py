"""The checks that every row of the operator table goes through."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from onert_cli.backends.train.kernels import Kernels
from onert_cli.backends.train.layers import LAYERS
from onert_cli.backends.train.layers.base import Trace
from onert_cli.backends.train.native import available
from onert_cli.compiler.lowering import lower
from onert_cli.compiler.plan import compile_graph
from onert_cli.compiler.sizing import Sizing
from onert_cli.executor.executor import Executor
from onert_cli.executor.threads import Team
from onert_cli.formats import read_model
from tests.layers.case import dequantize
from tests.layers.cases import CASES
from tests.support.harness import run_model

ROWS = 3
NATIVE_KERNELS = [name for name in available() if name != "numpy"]
# LiteRT's reference kernels judge everything else.
RESOLVERS = {
    # Only the default delegate has it.
    "Convolution2DTransposeBias": OpResolverType.AUTO,
    # The reference kernel leaves the last channel out of each window, unlike the one that applications run.
    "LOCAL_RESPONSE_NORMALIZATION": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
}


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=str)


def has_gradient(case):
    output_type = getattr(case.outputs[0], "dtype", case.outputs[0])
    return LAYERS[case.opcode].has_gradient and case.reals and output_type == "float32"


VARIANTS = [variant for case in CASES for variant in case.variants()]


def litert(case, inputs):
    resolver = RESOLVERS.get(case.opcode, OpResolverType.BUILTIN_REF)
    interpreter = Interpreter(model_content=case.build(), experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    for details, operand, values in zip(interpreter.get_input_details(), case.data, inputs, strict=True):
        if grid := operand.quantization:
            values = np.rint(values / grid["scale"]) + grid.get("zero_point", 0)
        interpreter.set_tensor(details["index"], np.asarray(values, operand.dtype))
    interpreter.invoke()
    return [
        dequantize(interpreter.get_tensor(details["index"]), getattr(output, "quantization", None))
        for details, output in zip(interpreter.get_output_details(), case.outputs, strict=True)
    ]


def expected(case, inputs):
    if case.judge is None:
        return litert(case, inputs)
    data = iter(inputs)
    operands = (
        operand and (next(data) if operand.role == "data" else case.stored(position))
        for position, operand in enumerate(case.operands)
    )
    return [case.judge(*operands, **case.options)]


def assert_close(actual, wanted, step=0, label=""):
    assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype), label
    np.testing.assert_allclose(actual, wanted, rtol=1e-5, atol=1e-5 + step, err_msg=label)


def upstream_for(case, outputs):
    rng = case.random("upstream")
    return [rng.normal(size=y.shape).astype(y.dtype) for y in outputs if y.dtype.kind == "f"]


def everything(result):
    return [*result.outputs, *result.input_gradients.values(), *result.constant_gradients.values()]


def lowered(case):
    model = read_model(case.build()).model
    shapes = {index: model.main.operands[index].shape for index in model.main.inputs}
    return lower(model, model.main.outputs, shapes, True)


def test_every_operator_has_a_row():
    assert set(LAYERS) == {case.opcode for case in CASES}


@each([case for case in CASES if case.data])
def test_forward_matches_the_judge(case):
    inputs = case.inputs(ROWS)
    outputs = run_model(case.build(), inputs).outputs
    # The integer LSTM also rounds its gates, which can move a value to the next step.
    step = case.outputs[0].quantization["scale"] if "intermediates" in case.options else 0
    for row in range(ROWS):
        for y, wanted in zip(outputs, expected(case, [x[row, ...] for x in inputs]), strict=True):
            assert_close(y[row, ...], wanted, step)


@each([case for case in CASES if not case.is_quantized])
def test_constant_inputs_fold_to_what_the_judge_gives(case):
    stored = case.with_role("stored", case.positions("data"))
    inputs = [stored.stored(position) for position in case.positions("data")]
    graph = lowered(stored)
    for index, wanted in zip(graph.outputs, expected(case, inputs), strict=True):
        assert_close(graph.operands[index].values(), wanted)


@pytest.fixture(scope="module")
def team():
    with Team(1, Kernels()) as team:
        yield team


@each([case for case in VARIANTS if has_gradient(case)])
def test_gradients_match_finite_differences(case, team):
    graph, rng, step = lowered(case), case.random("directions"), 1e-6
    inputs = [x.astype("float64") if x.dtype == "float32" else x for x in case.inputs(ROWS)]
    executor = Executor(compile_graph(graph, team.kernels, real="float64"), team, Sizing(1, ROWS))
    # The arrays that the executor reads, under the keys of their gradients.
    arrays = dict(enumerate(inputs)) | {graph.operands[index].origin: x for index, x in executor.constants.items()}

    def forward():
        return executor.run(ROWS, dict(zip(graph.inputs, inputs, strict=True))).values()

    upstream = upstream_for(case, forward())
    result = run_model(case.build(), inputs, dtype="float64", upstream=upstream)

    def loss(key, change):
        start = arrays[key].copy()
        arrays[key] += change
        outputs = forward()
        arrays[key][...] = start
        return sum((y * dy).sum() for y, dy in zip(outputs, upstream, strict=False))

    gradients = result.input_gradients | result.constant_gradients
    assert len(gradients) == len(case.reals)
    for key, gradient in gradients.items():
        direction = rng.normal(size=gradient.shape)
        slope = (loss(key, step * direction) - loss(key, -step * direction)) / (2 * step)
        assert (gradient * direction).sum() == pytest.approx(slope, rel=1e-6, abs=1e-6), key


@each(VARIANTS)
def test_native_kernels_and_samples_alone_match_numpy_on_all_samples(case):
    content, inputs = case.build(), case.inputs(ROWS)
    upstream = upstream_for(case, run_model(content, inputs).outputs) if has_gradient(case) else None
    together = run_model(content, inputs, upstream=upstream)
    assert_same_results(together, run_model(content, inputs, upstream=upstream, micro_batch=1), "one at a time")
    for kernels in NATIVE_KERNELS:
        assert_same_results(run_model(content, inputs, kernels, upstream=upstream), together, kernels)


def assert_same_results(actual, wanted, label):
    """Up to the order of float32 sums, whose error goes with the largest value."""
    for a, b in zip(everything(actual), everything(wanted), strict=True):
        assert_close(a, b, 1e-6 * np.abs(b).max(initial=0) if b.dtype.kind == "f" else 0, label)


@each([case for case in CASES if has_gradient(case)])
def test_a_layer_tells_the_truth_about_itself(case):
    """The planner frees what backward says it does not read, and rounding is skipped for moved values."""
    graph = lowered(case)
    operation = graph.operations[0]
    layer, data = operation.layer, dict(zip(graph.inputs, case.inputs(1), strict=True))
    inputs = {}
    for position, index in operation.inputs.items():
        values = data[index] if index in data else graph.operands[index].values()[None]
        inputs[position] = values[0, ...] if position in layer.shared_inputs else values
    outputs = layer.forward(inputs)
    outputs = [outputs] if isinstance(outputs, np.ndarray) else outputs
    if layer.moves_values:
        assert np.isin(outputs[0], np.concatenate([[0], *(x.ravel() for x in inputs.values())])).all()

    def poison(x, is_read):
        return x if is_read else np.full_like(x, np.nan if x.dtype.kind == "f" else 10**6)

    trace = Trace(
        {position: poison(x, layer.backward_reads_inputs) for position, x in inputs.items()},
        [poison(y, layer.backward_reads_outputs) for y in outputs],
        upstream_for(case, outputs),
    )
    reals = [position for position, x in inputs.items() if x.dtype.kind == "f"]
    for gradient in layer.backward(reals, trace).values():
        assert gradient.dtype == "float32"
        assert np.isfinite(gradient).all()
