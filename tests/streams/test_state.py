"""Each kind of state: against LiteRT step by step, against its own unrolled form, and against finite differences."""

import numpy as np
import pytest

import onert_cli
from onert_cli.compiler.plan import compile_graph
from onert_cli.compiler.sizing import Sizing
from onert_cli.compiler.streaming import Call
from onert_cli.compiler.weights import find_layers
from onert_cli.errors import ModelError, UsageError
from onert_cli.executor.executor import Executor
from onert_cli.executor.parameters import Parameters
from onert_cli.formats import read_model
from onert_cli.network.feedback import with_feedback
from onert_cli.network.machine import Team, load_kernels
from tests.streams.support import (
    KINDS,
    RECURRENCES,
    WIDTH,
    cut,
    delay_line,
    fed_back,
    flat_head,
    gru,
    handle,
    integer_svdf,
    join,
    lstm,
    streams_for,
    weights,
    with_variables,
)
from tests.support.builder import ModelBuilder
from tests.support.runtimes import run_litert, run_streams
from tests.support.samples import dense

STEPS = 7
EVERY_KIND = KINDS | {"GRU": gru}


class Stretch:
    """The graph over a few steps, with the weights and the starting states in the caller's hands."""

    def __init__(self, stateful, at_once=True, kernels="numpy", dtype="float64"):
        pairs = [f"{old}={new}" for old, new in stateful.feedback.items()]
        self.model = with_feedback(read_model(stateful.model.to_bytes()), pairs).model
        self.graph = graph = Call(self.model, self.model.main.outputs[:1], at_once=at_once).over(STEPS)
        self.ends = [*graph.outputs, *(state.end for state in graph.states)]
        layers = find_layers(self.model, graph, self.ends)
        updated = list(dict.fromkeys(weight.operand for layer in layers for weight in layer.weights))
        # The C kernels' LSTM gives no gradient for its first state, which training never asks for.
        self.varied = graph.inputs if kernels == "numpy" else graph.inputs[:1]
        self.plan = compile_graph(
            graph.part(self.ends), load_kernels(kernels), updated, differentiated_inputs=self.varied, real=dtype
        )
        self.parameters, random = Parameters(self.model, graph, updated, dtype), np.random.default_rng(0)
        states = {state.start: random.normal(size=(2, *state.initial.shape)) for state in graph.states}
        self.inputs = {graph.inputs[0]: streams_for(stateful, 2, STEPS).astype(dtype), **states}

    def run(self):
        """A number that depends on every output and last state, those tensors, and its gradients."""
        operands, random, dtype = self.graph.operands, np.random.default_rng(1), self.plan.real
        shapes = {index: (2 * operands[index].steps, *operands[index].shape) for index in self.ends}
        upstream = {index: random.normal(size=shape).astype(dtype) for index, shape in shapes.items()}
        gradients = {index: np.zeros(self.inputs[index].shape, dtype) for index in self.varied}
        with Team(1, self.plan.kernels) as team:
            executor = Executor(self.plan, team, Sizing(1, 2), self.parameters)
            outputs = executor.run(2, self.inputs, True, gradients | upstream)
        total = sum(float((outputs[index] * dy).sum()) for index, dy in upstream.items())
        return total, [outputs[index] for index in self.ends], [executor.gradients[0], *gradients.values()]


@pytest.mark.parametrize("kind", KINDS)
def test_streams_of_any_length_match_litert_step_by_step(kind, tmp_path):
    stateful = KINDS[kind]()
    path, streams = stateful.model.save(tmp_path / "m.tflite"), streams_for(stateful, 3, 150)
    streams = [streams[0], streams[1, :1], streams[2, :70]]
    answers = onert_cli.predict(path, streams, state=stateful.feedback)
    for own, wanted in zip(answers, run_streams(path, streams, stateful.feedback), strict=True):
        np.testing.assert_allclose(own[: len(wanted)], wanted.reshape(len(wanted), -1), atol=2e-5)
        assert np.isnan(own[len(wanted) :]).all()


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_all_at_once_equals_step_by_step(kind):
    together, apart = (Stretch(EVERY_KIND[kind](), at_once) for at_once in (True, False))
    if kind not in RECURRENCES:
        # That one's state is the result of no operation, so there is nothing to repeat.
        assert len(together.graph.operations) < len(apart.graph.operations) or kind == "previous value"
    for one, other in zip(together.run()[1:], apart.run()[1:], strict=True):
        for a, b in zip(one, other, strict=True):
            np.testing.assert_allclose(a, b, atol=1e-10)


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_gradients_through_state_match_finite_differences(kind):
    stretch, random = Stretch(EVERY_KIND[kind]()), np.random.default_rng(2)
    for values, gradient in zip([stretch.parameters.master, *stretch.inputs.values()], stretch.run()[2], strict=True):
        step = 1e-6 * random.normal(size=values.shape)
        values += step
        ahead = stretch.run()[0]
        values -= 2 * step
        behind = stretch.run()[0]
        values += step
        assert (gradient * step).sum() == pytest.approx((ahead - behind) / 2, rel=1e-5, abs=1e-13)


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_the_c_kernels_match_numpy(kind):
    native, numpy = (Stretch(EVERY_KIND[kind](), True, kernels, "float32").run() for kernels in (None, "numpy"))
    for a, b in zip([*native[1], *native[2]], [*numpy[1], *numpy[2]], strict=False):
        np.testing.assert_allclose(a, b, atol=1e-4)


def test_an_integer_svdf_is_within_a_step_of_litert_before_and_after_training(tmp_path):
    path, x = integer_svdf().model.save(tmp_path / "m.tflite"), streams_for(integer_svdf(), 8, 30)
    labels = np.maximum(x[:, :, 0, :1], 0).repeat(4, 2)
    result = onert_cli.fit(path, x, labels, lr=0.05, epochs=60)
    for model, score in ((path, "before"), (result["output"], "after")):
        wanted = np.reshape(run_streams(model, x), labels.shape)
        np.testing.assert_allclose(onert_cli.predict(model, x), wanted, atol=0.051)
        assert result[score]["mae"] == pytest.approx(np.abs(wanted - labels).mean(), abs=1e-3)
    assert result["after"]["mae"] < 0.7 * result["before"]["mae"]


def test_a_layer_of_whole_sequences_keeps_its_state_only_for_streams(tmp_path):
    path, x = lstm(lead=(1, 5)).model.save(tmp_path / "m.tflite"), streams_for(lstm(lead=(1, 5)), 2, 6)[:, :, 0]
    np.testing.assert_allclose(onert_cli.predict(path, x), np.reshape(run_streams(path, x), (2, 6, 2)), atol=1e-5)
    (reset,) = run_litert(path.read_bytes(), [x[0]])
    np.testing.assert_allclose(onert_cli.predict(path, x[0]), reset[:, 0], atol=1e-5)
    assert "state" not in onert_cli.inspect(path)


def test_a_float_variable_behind_a_quantized_delay_line(tmp_path):
    model, variable = with_variables(line=np.zeros((1, 2 * WIDTH)))
    old, rounded = model.add("READ_VARIABLE", [variable], [1, 6]), model.tensor([1, 9], "int8", scale=0.25)
    model.operator("QUANTIZE", [join(model, [old, model.input([1, WIDTH])], [1, 9], 1)], [rounded])
    window = model.add("DEQUANTIZE", [rounded], [1, 9])
    model.operator("ASSIGN_VARIABLE", [variable, cut(model, window, [0, 3], [1, 6])], [])
    path, x = flat_head(model, window, 9).save(tmp_path / "m.tflite"), weights(2, 200, WIDTH).astype("f4")
    np.testing.assert_allclose(onert_cli.predict(path, x), np.reshape(run_streams(path, x), (2, 200, 2)), atol=1e-5)
    assert len(onert_cli.inspect(path, plan=True)["plan"]["operations"]) < 30


def test_inspect_lists_the_state_and_suggests_the_pairs(tmp_path, command_line):
    found = onert_cli.inspect(delay_line().model.save(tmp_path / "line.tflite"))
    assert found["state"] == [{"name": "line", "kind": "resource variable", "shape": [1, 4, 2], "dtype": "float32"}]
    path = fed_back().model.save(tmp_path / "m.tflite")
    assert onert_cli.inspect(path)["suggested_state"] == ["state_in=state_out"]
    assert "--state state_in=state_out --data streams.npy --labels y.npy" in command_line("inspect", path).out
    np.save("x.npy", streams_for(fed_back(), 1, 5))
    assert "--state state_in=state_out" in command_line("predict", path, "--data", "x.npy").err


@pytest.mark.parametrize(
    ("pairs", "error", "message"),
    [
        ("state_in", UsageError, "takes an input and an output"),
        ("nothing=state_out", UsageError, "has no input 'nothing'"),
        (["0=0", "1=1"], UsageError, "no input for the data"),
        ("state_in=0", ModelError, r"is float32 \[1, 4\] before a call, but float32 \[1, 2\] after"),
    ],
)
def test_pairs_that_cannot_be_are_refused(pairs, error, message, tmp_path):
    with pytest.raises(error, match=message):
        onert_cli.predict(fed_back().model.save(tmp_path / "m.tflite"), np.ones((5, WIDTH)), state=pairs)


def made_for_training(folder):
    """Its weights are variables, with a signature that infers and one that takes a step of its own."""
    model, w, bias, _ = with_variables(w=weights(2, WIDTH), bias=np.zeros(2), slot=np.zeros(2))
    start = model.model.subgraphs[1].operators
    start[-1].inputs[1] = start[-3].inputs[1]
    x = model.input([1, WIDTH])
    read = [model.add("READ_VARIABLE", [each], shape) for each, shape in ((w, [2, WIDTH]), (bias, [2]))]
    model.outputs(model.add("FULLY_CONNECTED", [x, *read], [1, 2], "FullyConnectedOptions"))
    model.start_subgraph()
    model.operator("CALL_ONCE", [], [], "CallOnceOptions", init_subgraph_index=1)
    x, w = model.input([1, WIDTH]), handle(model, "w")
    moved = model.add("ADD", [model.add("READ_VARIABLE", [w], [2, WIDTH]), x], [2, WIDTH], "AddOptions")
    model.operator("ASSIGN_VARIABLE", [w, moved], [])
    model.outputs(dense(model, x, weights(2, WIDTH)))
    model.model.signatureDefs = [
        model.schema.SignatureDefT(signatureKey=key, subgraphIndex=number)
        for key, number in (("infer", 0), ("train", 2))
    ]
    return model.save(folder / "m.tflite")


def test_weights_in_variables_train_through_the_inference_signature(tmp_path):
    path, x = made_for_training(tmp_path), weights(64, WIDTH).astype("f4")
    result = onert_cli.fit(path, x, x[:, :2], lr=0.05, epochs=60)
    trained = read_model(result["output"])
    assert result["signature"] == "infer"
    np.testing.assert_allclose(run_litert(trained.content, [x])[0][:, 0], x[:, :2], atol=0.02)
    # The bias shares its zeros with the slot of the file's own optimizer.
    assert result["trainable_parameters"] == 2 * WIDTH
    with pytest.raises(ModelError, match="the file's own training step"):
        onert_cli.predict(path, x, signature="train")


def test_a_variable_without_a_value_is_refused():
    model = ModelBuilder()
    w = model.add("READ_VARIABLE", [handle(model, "w")], [2, 2])
    model.outputs(model.add("BATCH_MATMUL", [model.input([2, 2]), w], [2, 2]))
    assert onert_cli.inspect(model.to_bytes())["blockers"] == [
        "It reads the variable 'w', to which the file gives no value."
    ]
