"""Operators that the compiler replaces: branches, tensor lists, the bidirectional LSTM."""

import numpy as np
import pytest

import onert_cli
from onert_cli.errors import ModelError
from tests.streams.support import weights
from tests.support.builder import ModelBuilder
from tests.support.graphs import branching, listing
from tests.support.harness import run_model
from tests.support.runtimes import run_litert, run_streams


def assert_gradients(content, x):
    x, random = x.astype("f8"), np.random.default_rng(0)
    upstream = [random.normal(size=y.shape) for y in run_model(content, [x], dtype="float64").outputs]
    result = run_model(content, [x], dtype="float64", upstream=upstream)
    steps = {key: 1e-6 * random.normal(size=values.shape) for key, values in result.constants.items()}

    def total(sign):
        constants = {key: result.constants[key] + sign * step for key, step in steps.items()}
        outputs = run_model(content, [x], dtype="float64", constants=constants).outputs
        return sum((y * dy).sum() for y, dy in zip(outputs, upstream, strict=True))

    slope = sum((result.constant_gradients[key] * step).sum() for key, step in steps.items())
    assert slope == pytest.approx((total(1) - total(-1)) / 2, rel=1e-5)
    assert slope


def test_each_sample_takes_its_own_branch():
    content, x = branching().to_bytes(), weights(8, 1, 3).astype("f4")
    np.testing.assert_allclose(run_model(content, [x]).outputs[0], run_litert(content, [x])[0], atol=1e-6)
    assert 0 < np.count_nonzero(x.sum((1, 2)) > 0) < len(x)
    assert_gradients(content, x)


def test_a_loop_over_tensor_lists():
    """LiteRT's package lacks TensorFlow's operators, so the sums are spelled out."""
    content, x = listing().to_bytes(), weights(2, 4, 1, 3).astype("f4")
    wanted = np.pad(x @ weights(2, 3).T, [(0, 0), (0, 1), (0, 0), (0, 0)])
    np.testing.assert_allclose(run_model(content, [x]).outputs[0], wanted, atol=1e-6)
    assert_gradients(content, x)


def test_an_item_outside_its_list_is_refused():
    with pytest.raises(ModelError, match=r"FlexTensorListSetItem.*item 3 is not in a list of 3"):
        run_model(listing(room=3).to_bytes(), [np.ones((1, 4, 1, 3))])


def bidirectional(time_major, merged, auxiliary, steps=4):
    # With the batch first and merged outputs, LiteRT looks for a second lane's state past the end of its tensor.
    batch = 1 if merged and not time_major else 2
    model, shape = ModelBuilder(), [steps, batch, 3] if time_major else [batch, steps, 3]
    x = model.input(shape)

    def stored(count, *shape):
        return [model.constant(values) for values in weights(len(model.graph.tensors) + count, *shape)[:count]]

    def direction():
        return [*stored(4, 5, 3), *stored(4, 5, 5), None, None, None, *stored(4, 5), None, None]

    inputs = [x, *direction(), *direction(), *(model.tensor([batch, 5], is_variable=True) for _ in range(4))]
    inputs.append(model.add("TANH", [x], shape) if auxiliary else None)
    inputs += stored(8, 5, 3) if auxiliary == "weighted" else [None] * 8
    outputs = [model.tensor([*shape[:2], 5 * (1 + merged)]) for _ in range(2 - merged)]
    options = {"time_major": time_major, "merge_outputs": merged, "fused_activation_function": "TANH"}
    model.operator("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, outputs, "BidirectionalSequenceLSTMOptions", **options)
    return model.outputs(*outputs).to_bytes(), weights(2, *shape).astype("f4")


@pytest.mark.parametrize(
    "form", [(True, False, None), (False, True, None), (True, True, "weighted"), (False, False, "bare")]
)
def test_the_bidirectional_lstm_matches_litert(form):
    content, x = bidirectional(*form)
    for own, wanted in zip(run_model(content, [x], None).outputs, run_litert(content, [x]), strict=True):
        np.testing.assert_allclose(own, wanted, atol=1e-5)
    assert_gradients(content, x)


def test_the_bidirectional_lstm_is_one_layer_under_its_own_name(tmp_path):
    (path := tmp_path / "m.tflite").write_bytes(bidirectional(False, True, None)[0])
    (layer,) = onert_cli.inspect(path)["layers"]
    assert (layer["opcode"], layer["parameters"]) == ("BIDIRECTIONAL_SEQUENCE_LSTM", 2 * 4 * 5 * (3 + 5 + 1))


@pytest.mark.parametrize("form", [(True, False, None, 1), (False, True, None, 1), (False, True, "weighted", 3)])
def test_the_bidirectional_lstm_keeps_its_state_over_streams(form, tmp_path):
    content, x = bidirectional(*form)
    (path := tmp_path / "m.tflite").write_bytes(content)
    streams = weights(2, 140, *x.shape[1:]).astype("f4")
    own = onert_cli.predict(path, streams[:, :, 0] if x.shape[1] == 1 else streams, tensor="0")
    np.testing.assert_allclose(own.ravel(), np.ravel(run_streams(path, streams)), atol=1e-5)


@pytest.mark.parametrize("is_given", [False, True])
def test_a_transposed_convolution_whose_output_shape_is_computed_or_given(is_given, tmp_path):
    model, x = ModelBuilder(), weights(3, 1, 4, 4, 2).astype("f4")
    source = model.input([1, 4, 4, 2])
    shape = model.input([4], "int32") if is_given else model.tensor([4], "int32")
    if not is_given:
        model.operator("SHAPE", [source], [own := model.tensor([4], "int32")], "ShapeOptions", out_type=2)
        model.operator("MUL", [own, model.constant([1, 2, 2, 1])], [shape], "MulOptions")
    inputs = [shape, model.constant(weights(2, 3, 3, 2)), source]
    y = model.add("TRANSPOSE_CONV", inputs, [1, 8, 8, 2], "TransposeConvOptions", stride_h=2, stride_w=2)
    path = model.outputs(y).save(tmp_path / "m.tflite")
    (wanted,) = run_litert(path.read_bytes(), [x, np.tile([1, 8, 8, 2], (3, 1))][: 1 + is_given])
    np.testing.assert_allclose(onert_cli.predict(path, x), wanted[:, 0], atol=1e-5)
