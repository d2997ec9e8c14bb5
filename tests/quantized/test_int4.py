"""int4 weights, with a scale for each channel or for each block."""

import numpy as np
import pytest

import onert_cli
from onert_cli.errors import ModelError
from onert_cli.formats import read_model
from tests.support.builder import ModelBuilder
from tests.support.encodings import encoded, litert_answers, litert_loss, sentences, token_classifier

X, Y = sentences()
FORMS = ["int4", "int4 blocks"]


@pytest.mark.parametrize("encoding", FORMS)
def test_it_trains_in_full_and_litert_confirms_the_score(tmp_path, encoding):
    model, output = token_classifier(encoding, head=encoding).save(tmp_path / "m.tflite"), tmp_path / "out.tflite"
    np.testing.assert_allclose(onert_cli.predict(model, X).reshape(len(X), -1), litert_answers(model, X), atol=0.003)
    result = onert_cli.fit(model, X, Y, output, lr=0.03, epochs=15)
    assert result["after"]["loss"] == pytest.approx(litert_loss(output, X, Y), rel=0.02)
    assert result["after"]["loss"] < result["before"]["loss"] / 3
    assert (len(result["changes"]), output.stat().st_size) == (4, model.stat().st_size)


@pytest.mark.parametrize("encoding", FORMS)
def test_no_epochs_change_no_byte(tmp_path, encoding):
    model = token_classifier(encoding).save(tmp_path / "m.tflite")
    onert_cli.fit(model, X, Y, tmp_path / "out.tflite", epochs=0)
    assert (tmp_path / "out.tflite").read_bytes() == model.read_bytes()
    scheme = "int4 in blocks of 32" if "blocks" in encoding else "int4 per-channel"
    assert onert_cli.inspect(model)["layers"][1]["scheme"] == scheme


def test_a_convolution_with_an_odd_number_of_weights(tmp_path):
    model, rng = ModelBuilder(), np.random.default_rng(0)
    inputs = [
        model.input([1, 5, 5, 3]),
        encoded(model, rng.normal(size=(5, 3, 3, 3)), "int4"),
        model.constant(np.zeros(5)),
    ]
    y = model.add("CONV_2D", inputs, [1, 3, 3, 5], "Conv2DOptions", padding="VALID", stride_h=1, stride_w=1)
    path, output = model.outputs(y).save(tmp_path / "m.tflite"), tmp_path / "out.tflite"
    x = rng.standard_normal((64, 5, 5, 3), np.float32)
    wanted = x[:, 1:4, 1:4, [0, 1, 2, 0, 1]]
    result = onert_cli.fit(path, x, wanted, output, lr=0.05, epochs=60)
    assert result["after"]["loss"] == pytest.approx(
        np.square(litert_answers(output, x[:, None]) - wanted).mean(), rel=0.02
    )
    assert result["after"]["loss"] < result["before"]["loss"] / 10


def test_a_head_per_channel_takes_new_classes_and_one_in_blocks_is_refused(tmp_path):
    by_channel, in_blocks = (token_classifier("int4", head=head).save(tmp_path / f"{head}.tflite") for head in FORMS)
    result = onert_cli.fit(by_channel, X, Y % 3, tmp_path / "out.tflite", classes=3, lr=0.03, epochs=5)
    assert result["after"]["loss"] == pytest.approx(litert_loss(tmp_path / "out.tflite", X, Y % 3), rel=0.02)
    with pytest.raises(ModelError, match="its last layer is quantized in blocks"):
        onert_cli.fit(in_blocks, X, Y % 3, tmp_path / "out.tflite", classes=3)


def in_blocks(scale, block=4):
    model = ModelBuilder()
    inputs = [model.input([1, 8]), model.int4(np.arange(-8, 8).reshape(2, 8), scale, block), None]
    return model.outputs(model.add("FULLY_CONNECTED", inputs, [1, 2], "FullyConnectedOptions"))


def test_the_low_half_of_a_byte_comes_first_and_a_block_of_zeros_can_grow(tmp_path):
    path = in_blocks([[1, 0], [0.5, 2]]).save(tmp_path / "m.tflite")
    assert read_model(path).model.main.operands[1].values().tolist() == [
        [-8, -7, -6, -5, 0, 0, 0, 0],
        [0, 0.5, 1, 1.5, 8, 10, 12, 14],
    ]
    x = np.random.default_rng(0).normal(size=(32, 8))
    result = onert_cli.fit(path, x, x[:, :2], tmp_path / "out.tflite", lr=0.05, epochs=20)
    assert result["after"]["loss"] < result["before"]["loss"]
    assert read_model(tmp_path / "out.tflite").model.main.operands[1].quantization.scale[0, 1] > 0


@pytest.mark.parametrize(
    ("scale", "block", "problem"),
    [
        (np.ones((2, 2)), 3, "blocks of 3 .* do not fit"),
        (np.ones((2, 2)), -4, "blocks of -4 .* do not fit"),
        (np.ones((2, 3)), 4, "takes 8 bytes, but its buffer has 12"),
        ([[1, np.nan], [1, 1]], 4, "must be finite"),
    ],
)
def test_damaged_blocks_are_refused(scale, block, problem):
    with pytest.raises(ModelError, match=problem):
        read_model(in_blocks(scale, block).to_bytes())


def test_tensors_that_share_their_scales_are_not_trained(tmp_path):
    model = in_blocks(np.ones((2, 2)))
    model.graph.tensors[model.int4(np.zeros((2, 8)), np.ones((2, 2)), 4)].quantization.details.scales = 2
    with pytest.raises(ModelError, match="shares the scales of its blocks"):
        onert_cli.fit(model.save(tmp_path / "m.tflite"), np.ones((4, 8)), np.full((4, 2), 0.3), tmp_path / "out.tflite")


def test_blocks_with_zero_points_are_refused_by_name(tmp_path):
    model = in_blocks(np.ones((2, 2)))
    model.graph.tensors[1].quantization.details.zeroPoints = 2
    assert "int4 (blockwise)" in onert_cli.inspect(model.save(tmp_path / "m.tflite"))["blockers"][0]
