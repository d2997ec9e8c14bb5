"""Whole graphs as converters write them: shape arithmetic, loops, computed weights, and what cannot run."""

import numpy as np
import pytest

import onert_cli
from onert_cli.errors import DataError, ModelError
from tests.support.builder import ModelBuilder
from tests.support.runtimes import run_litert
from tests.support.samples import changed, dense, mlp, stored

RANDOM = np.random.default_rng(0)
ONE_STEP = {"optimizer": "sgd", "lr": 0.5, "epochs": 1}


def recurrent(trips_from_data=False):
    """h = tanh(W h + x), three times over, with W inside the loop's body."""
    model = ModelBuilder()
    x = model.input([1, 2])
    counter = model.input([], "int32") if trips_from_data else model.constant(0)
    results = [model.tensor([], "int32"), model.tensor([1, 2]), model.tensor([1, 2])]
    state = [counter, model.constant([[0.25, -0.5]], name="initial"), x]
    model.operator("WHILE", state, results, "WhileOptions", cond_subgraph_index=1, body_subgraph_index=2)
    model.outputs(results[1])
    for is_body in (False, True):
        model.start_subgraph()
        step, h, x = model.input([], "int32"), model.input([1, 2]), model.input([1, 2])
        result = model.tensor([], "int32" if is_body else "bool")
        model.operator("ADD" if is_body else "LESS", [step, model.constant(1 if is_body else 3)], [result])
        model.outputs(result)
    mixed = model.add("ADD", [dense(model, h, [[0.5, -1], [0.75, 0.25]], name="cell"), x], [1, 2], "AddOptions")
    return model.outputs(result, model.add("TANH", [mixed], [1, 2]), x)


def test_a_loop_trains_through_time_and_its_body_gets_the_weights(tmp_path):
    path, x, y = recurrent().save(tmp_path / "m.tflite"), RANDOM.normal(size=(5, 2)), RANDOM.normal(size=(5, 2))

    def answer(w):
        h = np.array([0.25, -0.5])
        for _ in range(3):
            h = np.tanh(h @ w.reshape(2, 2).T + x)
        return h

    w = stored(path)["cell/weights"].astype(np.float64)
    losses = [[np.mean((answer(w + step) - y) ** 2) for step in (d, -d)] for d in np.eye(4) * 1e-6]
    output = onert_cli.fit(path, x, y, **ONE_STEP)["output"]
    assert changed(path, output) == {"cell/weights"}
    trained = stored(output)["cell/weights"]
    np.testing.assert_allclose(trained, w - 0.5 * np.subtract(*np.transpose(losses)) / 2e-6, atol=1e-6)
    np.testing.assert_allclose(run_litert((tmp_path / output).read_bytes(), [x])[0][:, 0], answer(trained), atol=1e-6)


def test_a_trip_count_that_depends_on_the_data_is_refused(tmp_path):
    path = recurrent(trips_from_data=True).save(tmp_path / "m.tflite")
    with pytest.raises(ModelError, match=r"WHILE.*trip count depends on the data"):
        onert_cli.predict(path, {0: np.zeros((1, 2)), 1: np.zeros(1)})


def test_shape_arithmetic_is_folded_for_a_free_axis_taken_from_the_data(tmp_path):
    model = ModelBuilder()
    x, shape, backwards = (
        model.input([1, 1, 2], shape_signature=[-1, -1, 2]),
        *(model.tensor([3], "int32") for _ in "ab"),
    )
    model.operator("SHAPE", [x], [shape], "ShapeOptions", out_type=2)
    model.operator("GATHER", [shape, model.constant([0, 2, 1])], [backwards], "GatherOptions")
    path = model.outputs(model.add("RESHAPE", [x, backwards], [1, 1, 1])).save(tmp_path / "m.tflite")
    data = RANDOM.normal(size=(3, 7, 2)).astype(np.float32)
    np.testing.assert_array_equal(onert_cli.predict(path, data), data.reshape(3, 2, 7))


def test_weights_behind_a_transpose_are_trained_in_their_stored_layout(tmp_path):
    model, w = ModelBuilder(), RANDOM.normal(size=(4, 3))
    x, y = RANDOM.normal(size=(6, 4)), RANDOM.normal(size=(6, 3))
    turned = model.add("TRANSPOSE", [model.constant(w, name="w"), model.constant([1, 0])], [3, 4])
    model.outputs(model.add("FULLY_CONNECTED", [model.input([1, 4]), turned, None], [1, 3], "FullyConnectedOptions"))
    result = onert_cli.fit(model.save(tmp_path / "m.tflite"), x, y, micro_batch=4, **ONE_STEP)
    np.testing.assert_allclose(
        stored(result["output"])["w"], (w - 0.5 * x.T @ (x @ w - y) * 2 / y.size).ravel(), atol=1e-5
    )


@pytest.mark.parametrize("count", [8, 7, 1])
def test_a_fixed_batch_trains_like_a_batch_of_one(tmp_path, count):
    x, y = RANDOM.normal(size=(count, 4)), RANDOM.integers(0, 3, count)
    paths = [mlp(batch=batch, ending="SOFTMAX").save(tmp_path / f"{batch}.tflite") for batch in (1, 4)]
    single, fixed = (onert_cli.fit(path, x, y, batch_size=5, **ONE_STEP) for path in paths)
    assert fixed["after"]["loss"] == pytest.approx(single["after"]["loss"], rel=1e-5)
    np.testing.assert_allclose(*(stored(each["output"])["layer0/weights"] for each in (single, fixed)), atol=1e-6)
    np.testing.assert_allclose(*(onert_cli.predict(path, x) for path in paths), atol=1e-6)


def test_an_input_with_no_batch_axis_takes_a_sample_per_run(tmp_path):
    model = ModelBuilder()
    path = model.outputs(model.add("SUM", [model.input([3, 2]), model.constant([0])], [2], "ReducerOptions")).save(
        tmp_path / "m.tflite"
    )
    data = RANDOM.normal(size=(5, 3, 2))
    np.testing.assert_allclose(onert_cli.predict(path, data), data.sum(1), atol=1e-6)


@pytest.fixture
def two_by_two(tmp_path):
    """The signature calls the inputs and outputs by other names, and lists them in the other order."""
    model = ModelBuilder()
    inputs = [model.input([1, 2], name="first"), model.input([1, 3], name="second")]
    outputs = [
        dense(model, x, np.ones((1, 2 + x)), name=name) for x, name in zip(inputs, ("left", "right"), strict=True)
    ]
    mapping = [[model.schema.TensorMapT(name, index) for name, index in zip(names, side[::-1], strict=True)]
               for names, side in ((("b", "a"), inputs), (("r", "l"), outputs))]  # fmt: skip
    model.model.signatureDefs = [model.schema.SignatureDefT(*mapping, "serving_default", 0)]
    return model.outputs(*outputs).save(tmp_path / "m.tflite")


@pytest.mark.parametrize("names", [("a", "b", "l", "r"), ("first", "second", "left", "right"), (0, 1, 0, 1)])
def test_inputs_and_outputs_go_by_signature_name_tensor_name_or_position(two_by_two, names):
    data = {names[1]: np.ones((4, 3)), names[0]: np.ones((4, 2))}
    score = onert_cli.evaluate(two_by_two, data, {names[3]: np.zeros(4), names[2]: np.zeros(4)})
    assert (score["loss"], score["outputs"]["l"]["loss"], score["outputs"]["r"]["loss"]) == (13, 4, 9)


def test_an_output_without_labels_is_left_out_with_the_input_only_it_needs(two_by_two):
    result = onert_cli.fit(two_by_two, {"b": np.ones((4, 3))}, {"r": np.zeros(4)}, keep="last", **ONE_STEP)
    assert changed(two_by_two, result["output"]) == {"right/weights"}
    with pytest.raises(DataError, match="No data is given for the input 'a'"):
        onert_cli.predict(two_by_two, {"b": np.ones((4, 3))})


def test_unknown_operators_are_listed_at_once_and_matter_only_on_the_path(tmp_path):
    model = mlp((4, 3))
    after = model.add("Suppress", [model.add("Decode", model.graph.outputs, [1, 3])], [1, 3])
    path, x = model.outputs(after).save(tmp_path / "m.tflite"), np.ones((2, 4))
    with pytest.raises(ModelError, match=r"Decode \(x1\), Suppress \(x1\).*'layer0'"):
        onert_cli.fit(path, x, np.zeros((2, 3)))
    report = onert_cli.inspect(path)
    assert (len(report["blockers"]), report["usable_tensors"], report["trainable_parameters"]) == (1, ["layer0"], 15)
    result = onert_cli.fit(path, x, {"layer0": np.zeros((2, 3))})
    assert result["after"]["loss"] < result["before"]["loss"]
    assert np.mean(onert_cli.predict(result["output"], x, tensor="layer0") ** 2) == pytest.approx(
        result["after"]["loss"]
    )


@pytest.mark.parametrize(
    ("opcode", "dtype", "message"),
    [
        ("READ_VARIABLE", "float32", "Unsupported operators: READ_VARIABLE"),
        ("TANH", "float32", "no weights"),
        ("TANH", "float64", "Unsupported tensor type float64"),
        ("TANH", "int4", "Unsupported tensor type int4"),
    ],
)
def test_refusals_name_their_cause(tmp_path, opcode, dtype, message):
    model = ModelBuilder()
    path = model.outputs(model.add(opcode, [model.input([1, 2], dtype)], [1, 2])).save(tmp_path / "m.tflite")
    with pytest.raises(ModelError, match=message):
        onert_cli.fit(path, np.ones((2, 2)), np.ones((2, 2)))
    assert message in onert_cli.inspect(path)["blockers"][0]


def test_a_softmax_behind_a_transpose_takes_class_indices_per_pixel(tmp_path):
    model, x, y = ModelBuilder(), RANDOM.normal(size=(2, 4, 4, 3)), RANDOM.integers(0, 3, (2, 4, 4))
    scores = model.add("SOFTMAX", [model.input([1, 4, 4, 3])], [1, 4, 4, 3], "SoftmaxOptions", beta=2.0)
    path = model.outputs(model.add("TRANSPOSE", [scores, model.constant([0, 3, 1, 2])], [1, 3, 4, 4])).save(
        tmp_path / "m.tflite"
    )
    loss = np.mean(np.logaddexp.reduce(2 * x, -1) - 2 * np.take_along_axis(x, y[..., None], -1)[..., 0])
    for labels in (y, np.eye(3)[y].transpose(0, 3, 1, 2)):
        score = onert_cli.evaluate(path, x, labels)
        assert (score["loss"], score["accuracy"]) == pytest.approx((loss, np.mean(x.argmax(-1) == y)))
