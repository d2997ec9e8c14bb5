"""--quantize: each operator that it takes, judged by the runtimes on the written file."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

import onert_cli
from onert_cli.errors import DivergedError, ModelError, RejectedError, UsageError
from onert_cli.formats import read_model
from onert_cli.formats.operator_versions import INTEGER_VERSIONS
from onert_cli.rewrite.grids import Interval
from onert_cli.rewrite.quantizing.converting import convert
from onert_cli.rewrite.quantizing.observing import Observed
from onert_cli.rewrite.quantizing.schemes import SCHEMES
from sample_models.make_shapes import write_shapes
from tests.detection.support import coco_map, data_of, litert_results, saved
from tests.language.support import CHATS, bundled
from tests.layers.cases import CASES
from tests.layers.test_operators import litert
from tests.support.builder import ModelBuilder
from tests.support.detectors import ssd
from tests.support.encodings import litert_loss, sentences, token_classifier
from tests.support.graphs import loops
from tests.support.model_files import add_metadata
from tests.support.runtimes import litert_accuracy, run_litert, run_micro
from tests.workflow.support import linear_model

SAMPLES = Path(__file__).parents[2] / "sample_models"
DIGITS = SAMPLES / "digits.circle"
TRAINING, TEST = ([np.load(SAMPLES / f"digits_{part}_{name}.npy") for name in "xy"] for part in ("train", "test"))
FLOAT_CASES = [
    case
    for case in CASES
    if case.opcode in INTEGER_VERSIONS and case.positions("data", "float32") and not (case.is_quantized or case.judge)
]


def converted(case, scheme):
    """On LiteRT's own ranges. Also gives the inputs, and the float model's outputs."""
    file, inputs = read_model(case.build()), case.inputs(16)
    runs, graph = [litert(case, run) for run in zip(*inputs, strict=True)], file.model.main
    outputs = [np.stack(each) for each in zip(*runs, strict=True)]
    tensors = zip([*graph.inputs, *graph.outputs], [*inputs, *outputs], strict=True)
    ranges = {index: Interval(float(x.min(initial=0)), float(x.max(initial=0))) for index, x in tensors}
    try:
        return convert(file, SCHEMES[scheme], "float32", lambda: Observed(ranges, {})), inputs, outputs
    except ModelError as error:
        assert case.opcode in str(error)  # noqa: PT017
        pytest.skip("refused by name")


@pytest.mark.parametrize(("scheme", "within"), [("int8", 0.03), ("int16x8", 0.01), ("int4", 0.1)])
@pytest.mark.parametrize("case", FLOAT_CASES, ids=str)
def test_an_operator_gives_in_integers_what_it_gave_in_float(case, scheme, within):
    file, inputs, expected = converted(case, scheme)
    # LiteRT's optimized kernel crashes on a depthwise convolution with no bias, in float too.
    is_fragile = case.opcode == "DEPTHWISE_CONV_2D" and len(case.operands) == 2
    for kernels in ("reference",) if is_fragile else ("reference", "xnnpack"):
        for found, wanted in zip(run_litert(file.content, inputs, kernels=kernels), expected, strict=True):
            assert np.abs(found - wanted).mean() <= within * (np.ptp(wanted) or 1)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_scheme_trains_to_the_score_that_litert_gives(tmp_path, scheme):
    output = tmp_path / "out.tflite"
    result = onert_cli.fit(
        DIGITS, *TRAINING, output, quantize=scheme, val_data=TEST[0], val_labels=TEST[1], lr=0.01, epochs=8
    )
    sizes = result["quantization"]
    assert result["before"]["accuracy"] == onert_cli.evaluate(DIGITS, *TEST)["accuracy"]
    assert result["after"]["accuracy"] == pytest.approx(litert_accuracy(output, *TEST), abs=0.011)
    assert result["after"]["accuracy"] > sizes["converted"]["accuracy"] + 0.15
    assert sizes["bytes_after"] < sizes["bytes_before"] * (0.25 if scheme == "int4" else 0.4)
    assert {each["dtype"] for side in ("inputs", "outputs") for each in onert_cli.inspect(output)[side]} == {"float32"}


@pytest.mark.parametrize("scheme", ["int8", "int4"])
def test_integer_ends_run_on_a_microcontroller(tmp_path, scheme):
    pytest.importorskip("tflite_micro")
    output = tmp_path / "out.tflite"
    onert_cli.fit(DIGITS, *TRAINING, output, quantize=scheme, io_type="int8", lr=0.01, epochs=8)
    assert {each.type for each in read_model(output).model.main.operands if each.size} <= {"int4", "int8", "int32"}
    (scores,) = run_micro(output.read_bytes(), [TEST[0]])
    assert np.mean(scores.reshape(-1, 10).argmax(1) == TEST[1]) == pytest.approx(
        litert_accuracy(output, *TEST), abs=0.011
    )


def brightness(folder):
    """Says whether a picture is light, from pixels between -1 and 1."""
    model = ModelBuilder()
    inputs = [model.input([1, 2, 2, 3]), model.constant(np.ones((2, 12)) * [[-0.2], [0.2]]), None]
    logits = model.add("FULLY_CONNECTED", inputs, [1, 2], "FullyConnectedOptions")
    model.outputs(model.add("SOFTMAX", [logits], [1, 2], "SoftmaxOptions", beta=1.0))
    model.sign("serving_default", {"picture": inputs[0]}, {"scores": model.graph.outputs[0]})
    add_metadata(model, "min_runtime_version", b"1.5.0")
    add_metadata(model, "mine", b"kept")
    (folder / "pictures").mkdir()
    for level in range(60, 200, 10):
        Image.new("RGB", (2, 2), (level,) * 3).save(folder / f"pictures/{level}.png")
    return model.save(folder / "m.tflite")


@pytest.mark.parametrize(("io_type", "offset"), [("uint8", 0), ("int8", 128)])
def test_an_integer_input_takes_the_pixels_themselves(tmp_path, io_type, offset):
    model, scale = brightness(tmp_path), {"input_mean": 127.5, "input_std": 127.5}
    result = onert_cli.fit(model, tmp_path / "pictures", quantize="int8", io_type=io_type, epochs=0, **scale)
    run = Interpreter(result["output"]).get_signature_runner()
    for level in (100, 150):
        (scores,) = run(picture=np.full((1, 2, 2, 3), level - offset, io_type))["scores"]
        assert (int(scores[1]) + offset) / 256 == pytest.approx(1 / (1 + np.exp(-4.8 * (level / 127.5 - 1))), abs=0.02)
    metadata = read_model(result["output"]).metadata
    assert (metadata["mine"], metadata["min_runtime_version"].rstrip(b"\0")) == (b"kept", b"1.14.0")


def test_pixels_whose_scale_is_a_guess_or_differs_by_channel(tmp_path):
    convert = partial(onert_cli.fit, brightness(tmp_path), tmp_path / "pictures", quantize="int8", epochs=0)
    all_light, unconfirmed = convert()["warnings"]
    assert "gives all 14 samples the same class" in all_light
    assert unconfirmed.startswith("The ranges are for pixels from 0 to 255,")
    with pytest.raises(UsageError, match="each channel normalized differently"):
        convert(io_type="uint8", input_mean=[120, 110, 100])


def test_a_detector_converts_on_pictures_alone(tmp_path):
    write_shapes(tmp_path, 16)
    pictures, output = shutil.copytree(tmp_path / "images", tmp_path / "a/b/pictures"), tmp_path / "q.tflite"
    onert_cli.fit(SAMPLES / "shapes.tflite", pictures, output=output, quantize="int8", epochs=2, lr=0.001)
    assert coco_map(tmp_path, litert_results(output, tmp_path))[1] > 0.95


def test_a_tensor_that_only_gives_its_shape_needs_no_range(tasks, tmp_path):
    model, x = tasks / "models/forecaster_f32.tflite", np.random.default_rng(0).normal(size=(64, 1, 24, 1))
    x = np.broadcast_to(x, (64, *onert_cli.inspect(model)["inputs"][0]["shape"])).astype("f4")
    onert_cli.fit(model, x[:, 0], output=tmp_path / "q.tflite", quantize="int16x8", epochs=0)
    found, wanted = (run_litert(each.read_bytes(), [x])[0] for each in (tmp_path / "q.tflite", model))
    assert np.abs(found - wanted).mean() < 0.05 * np.abs(wanted).mean()


def test_without_labels_it_keeps_the_float_model_s_answers(tmp_path, command_line):
    np.save("x.npy", TRAINING[0])
    model = DIGITS
    run = command_line("fit", model, "--data=x.npy", "--quantize=int4", "--lr=0.003", "--epochs=8", "-o", "out.tflite")
    assert run.code == 0
    assert "float  converted  trained" in run.out
    assert "against the answers of" in run.out
    onert_cli.fit(model, TRAINING[0], output="rounded.tflite", quantize="int4", epochs=0)
    said = onert_cli.predict(model, TEST[0]).argmax(1)
    kept = [litert_accuracy(tmp_path / name, TEST[0], said) for name in ("rounded.tflite", "out.tflite")]
    assert kept[1] > max(kept[0], 0.9)


def test_an_output_whose_shape_is_not_stored_is_its_own_teacher(tmp_path):
    model, x = ModelBuilder(), np.random.default_rng(0).normal(size=(32, 1, 4)).astype("f4")
    inputs = [model.input([1, 4]), model.constant(x[:3, 0]), None]
    path = model.outputs(model.add("FULLY_CONNECTED", inputs, [], "FullyConnectedOptions")).save(tmp_path / "m.tflite")
    output = onert_cli.fit(path, x[:, 0], quantize="int8", epochs=0)["output"]
    np.testing.assert_allclose(onert_cli.predict(output, x[:, 0]), x[:, 0] @ x[:3, 0].T, atol=0.1)


def test_a_gate_judges_the_quantized_file(tmp_path):
    with pytest.raises(RejectedError) as caught:
        onert_cli.fit(
            DIGITS,
            *TRAINING,
            tmp_path / "q.tflite",
            quantize="int4",
            epochs=0,
            require="accuracy>0.9",
            report=tmp_path / "r.html",
        )
    assert caught.value.result["gates"][0]["value"] == caught.value.result["quantization"]["converted"]["accuracy"]
    assert "onverted" in (tmp_path / "r.html").read_text("utf-8")
    assert not (tmp_path / "q.tflite").exists()


@pytest.mark.parametrize("scheme", ["int8", "dynamic"])
def test_float16_weights_and_a_table_of_tokens(tmp_path, scheme):
    model, (x, y) = token_classifier("float16").save(tmp_path / "m.tflite"), sentences()
    result = onert_cli.fit(model, x, y, quantize=scheme, epochs=5, lr=0.01)
    assert result["quantization"]["converted"]["loss"] == pytest.approx(litert_loss(model, x, y), 0.02)
    assert result["after"]["loss"] == pytest.approx(litert_loss(result["output"], x, y), 0.03)
    assert result["quantization"]["bytes_after"] < 0.75 * model.stat().st_size


def test_a_detector_keeps_its_float_post_processing(tmp_path):
    write_shapes(tmp_path, 4, size=32, kinds=["square"])
    options = {"quantize": "int8", "lr": 0.03, "epochs": 30, "augment": "flip", "input_std": 255}
    result = onert_cli.fit(saved(tmp_path, ssd(1, "float32"), "m.tflite"), *data_of(tmp_path), **options)
    judged = coco_map(tmp_path, litert_results(tmp_path / "m.trained.tflite", tmp_path))[1]
    assert result["after"]["map50"] == pytest.approx(judged, abs=0.02)
    assert judged > result["before"]["map50"] + 0.1


def test_a_language_model_s_signatures_go_on_sharing_their_weights(tmp_path):
    result = onert_cli.fit(bundled(tmp_path), CHATS, quantize="dynamic", epochs=8, lr=0.03)
    assert result["after"]["loss"] == pytest.approx(onert_cli.evaluate(result["output"], CHATS)["loss"], 1e-5)
    assert result["quantization"]["converted"]["loss"] == pytest.approx(result["before"]["loss"], 0.02)
    model = read_model(result["output"]).model
    prefill, decode = (
        {x.data.ctypes.data for x in graph.operands if x.type == "int8" and x.is_constant} for graph in model.subgraphs
    )
    assert len(prefill) > 5
    assert prefill <= decode


def test_an_activation_is_converted_where_it_is_joined_to_wider_values(tmp_path):
    model = ModelBuilder()
    dense = model.add(
        "FULLY_CONNECTED", [model.input([1, 4]), model.constant(3 * np.eye(4)), None], [1, 4], "FullyConnectedOptions"
    )
    parts = [model.add("LOGISTIC", [dense], [1, 4]), dense, model.constant([[0.5]])]
    path = model.outputs(model.add("CONCATENATION", parts, [1, 9], "ConcatenationOptions", axis=1), dense).save(
        tmp_path / "m.tflite"
    )
    x = np.random.default_rng(0).normal(size=(32, 1, 4)).astype("f4")
    output = onert_cli.fit(path, x[:, 0], quantize="int8", io_type="int8", epochs=0)["output"]
    for found, wanted in zip(*(run_litert(read_model(each).content, [x]) for each in (output, path)), strict=True):
        np.testing.assert_allclose(found, wanted, atol=0.1)


@pytest.mark.parametrize(
    "opcode", ["FULLY_CONNECTED", "CONV_2D", "grouped", "padded", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"]
)
def test_the_bias_makes_up_for_weights_that_round_one_way(tmp_path, opcode):
    """One large weight to a channel makes the step so coarse that all the others round to nothing."""
    shapes = {"FULLY_CONNECTED": (4, 64), "grouped": (4, 4, 4, 2), "DEPTHWISE_CONV_2D": (1, 4, 4, 8)}
    w = np.full(shapes.get(opcode, (4, 4, 4, 4)), 0.003, "f4")
    (w[0, 0, 0] if opcode == "DEPTHWISE_CONV_2D" else w.reshape(4, -1)[:, 0])[:] = 1
    model, channels = ModelBuilder(), w.shape[-1 if opcode == "DEPTHWISE_CONV_2D" else 0]
    inputs = [model.input([1, 4, 4, 4]), model.constant(w), model.constant(np.zeros(channels))]
    window = {"padding": 1, "strideH": 1, "strideW": 1}
    dilations = {"dilationHFactor": 1, "dilationWFactor": 1}
    if opcode == "FULLY_CONNECTED":
        y = model.add(opcode, inputs, [1, 4], "FullyConnectedOptions")
    elif opcode == "DEPTHWISE_CONV_2D":
        y = model.add(opcode, inputs, [1, 1, 1, 8], "DepthwiseConv2DOptions", depthMultiplier=2, **window, **dilations)
    elif opcode == "TRANSPOSE_CONV":
        inputs = [model.constant([1, 16, 16, 4], "int32"), inputs[1], inputs[0], inputs[2]]
        y = model.add(opcode, inputs, [1, 16, 16, 4], "TransposeConvOptions", padding=1, strideH=4, strideW=4)
    elif opcode == "padded":
        y = model.add("CONV_2D", inputs, [1, 4, 4, 4], "Conv2DOptions", **window | {"padding": 0}, **dilations)
    else:
        y = model.add("CONV_2D", inputs, [1, 1, 1, 4], "Conv2DOptions", **window, **dilations)
    path = model.outputs(y).save(tmp_path / "m.tflite")
    x = (np.random.default_rng(0).normal(0, 0.1, (32, 1, 4, 4, 4)) + np.arange(1, 5)).astype("f4")
    output = onert_cli.fit(path, x[:, 0], quantize="int16x8", epochs=0, train=["*"])["output"]
    found, wanted = (run_litert(read_model(each).content, [x])[0].reshape(-1, channels) for each in (output, path))
    # Left alone, each channel would lose 0.025 or more.
    np.testing.assert_allclose(found.mean(0), wanted.mean(0), atol=0.002)


def test_layers_that_share_a_bias_each_get_their_own_correction(tmp_path):
    model, w = ModelBuilder(), np.float32([[1, *[0.003] * 63]])
    source, bias = model.input([1, 64]), model.constant([0.0])
    layers = ([source, model.constant(each), bias] for each in (w, -w))
    outputs = [model.add("FULLY_CONNECTED", each, [1, 1], "FullyConnectedOptions") for each in layers]
    path, x = model.outputs(*outputs).save(tmp_path / "m.tflite"), np.ones((8, 1, 64), "f4")
    output = onert_cli.fit(path, x[:, 0], quantize="int16x8", epochs=0, train=["*"])["output"]
    np.testing.assert_allclose(np.mean(run_litert(read_model(output).content, [x]), (1, 2, 3)), [1.189, -1.189], 0.002)


def test_a_stream_corrects_a_bias_by_all_its_steps_and_not_by_padding(tmp_path):
    """All but the first weight round to zero, so the bias must stand in for their mean input."""
    model, w = ModelBuilder(), np.float32([[1, *[0.003] * 63]])
    source, state = model.input([1, 64]), model.input([1, 1])
    layer = [source, model.constant(w), model.constant([0.0])]
    answer = model.add("FULLY_CONNECTED", layer, [1, 1], "FullyConnectedOptions")
    path = model.outputs(answer, model.add("ADD", [answer, state], [1, 1], "AddOptions")).save(tmp_path / "m.tflite")
    streams = [np.linspace(-1, 3, steps, dtype="f4")[:, None].repeat(64, 1) for steps in (3, 7, 12, 45)]
    labels = [each @ w.T for each in streams]
    output = onert_cli.fit(path, streams, labels, state=["1=1"], quantize="int16x8", epochs=0)["output"]
    ones = [np.ones((1, 1, size), "f4") for size in (64, 1)]
    np.testing.assert_allclose(run_litert(read_model(output).content, ones)[0], 1.189, 0.002)


@pytest.mark.parametrize(("shift", "doubts"), [(0, 0), (5, 1), (-5, 1)])
def test_a_single_score_gives_two_answers(tmp_path, shift, doubts):
    linear_model(tmp_path / "m.tflite", np.ones((1, 1)), [float(shift)], ending="LOGISTIC")
    x = np.linspace(-1, 1, 20, dtype="f4")[:, None]
    warnings = onert_cli.fit(tmp_path / "m.tflite", x, quantize="int8", epochs=0)["warnings"]
    assert sum("the same class" in each for each in warnings) == doubts


def test_data_that_gets_one_answer_throughout_is_doubted(tmp_path):
    for scale, doubts in ((1, 0), (1e-4, 1)):
        result = onert_cli.fit(DIGITS, TEST[0][:20] * scale, output=tmp_path / "q.tflite", quantize="int8", epochs=0)
        assert sum("all 20 samples the same class" in each for each in result["warnings"]) == doubts


@pytest.mark.parametrize(("scheme", "is_lost"), [("int8", True), ("int16x8", False)])
def test_a_few_hits_among_wide_logits_are_not_lost_in_silence(tmp_path, scheme, is_lost):
    x = np.random.default_rng(0).uniform(-500, -5, (40, 16)).astype("f4")
    x[:, 0] = 0.4
    linear_model(tmp_path / "m.tflite", np.eye(16))
    result = onert_cli.fit(tmp_path / "m.tflite", x, quantize=scheme, epochs=0)
    (logits,) = run_litert(read_model(result["output"]).content, [x[:, None]])
    kept = (logits[:, 0, 0] > 0).sum()
    assert (kept < 30) == is_lost
    assert [f"only {kept} stay so." in each for each in result["warnings"]] == [True] * is_lost


@pytest.mark.parametrize(("scheme", "is_lost"), [("int8", True), ("int16x8", False)])
def test_classes_that_differ_by_less_than_a_step_get_a_warning(tmp_path, scheme, is_lost):
    labels, model = np.arange(200) % 2, tmp_path / "m.tflite"
    x = np.float32(np.column_stack([0.1 * np.eye(2)[labels], np.linspace(-100, 100, 200)]))
    linear_model(model, np.eye(2, 3), ending="SOFTMAX")
    result = onert_cli.fit(model, x, labels, quantize=scheme, epochs=0)
    assert any("stays short of the float one: accuracy" in each for each in result["warnings"]) == is_lost


@pytest.mark.parametrize(("io_type", "doubts"), [("int8", 1), ("uint8", 0)])
def test_an_input_that_media_pipe_refuses_gets_a_warning(corpus, tmp_path, io_type, doubts):
    model, x = corpus / "public/sup_mobilenet_v1_025_f32_meta.tflite", np.full((1, 224, 224, 3), 99, "u1")
    result = onert_cli.fit(model, x, output=tmp_path / "q.tflite", quantize="int8", io_type=io_type, epochs=0)
    assert sum("MediaPipe" in each for each in result["warnings"]) == doubts


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("end", [np.inf, np.finfo("f4").max, 1000])
@pytest.mark.parametrize(("opcode", "sign"), [("MINIMUM", 1), ("MAXIMUM", -1)])
def test_a_bound_that_is_never_reached_costs_no_levels(tmp_path, opcode, sign, end):
    model, x = ModelBuilder(), np.random.default_rng(0).uniform(-1, 1, (32, 1, 4)).astype("f4")
    bounded = model.add(opcode, [model.input([1, 4]), model.constant([sign * float(end)])], [1, 4])
    result = model.add("FULLY_CONNECTED", [bounded, model.constant(np.eye(4)), None], [1, 4], "FullyConnectedOptions")
    path = model.outputs(result).save(tmp_path / "m.tflite")
    output = onert_cli.fit(path, x[:, 0], quantize="int8", epochs=0)["output"]
    np.testing.assert_allclose(run_litert(read_model(output).content, [x])[0], x, atol=0.01)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("end", [np.inf, np.finfo("f4").max, 10, 2.5])
@pytest.mark.parametrize(("opcode", "sign", "scheme"), [("MINIMUM", 1, "int8"), ("MAXIMUM", -1, "int16x8")])
def test_a_bound_keeps_its_value_when_the_labels_widen_its_grid(tmp_path, opcode, sign, scheme, end):
    model, x = ModelBuilder(), np.random.default_rng(0).uniform(-1, 1, (200, 1, 4)).astype("f4")
    layer = [model.input([1, 4]), model.constant(np.eye(4)), model.constant(np.zeros(4))]
    free = model.add("FULLY_CONNECTED", layer, [1, 4], "FullyConnectedOptions")
    path = model.outputs(model.add(opcode, [free, model.constant([sign * float(end)])], [1, 4])).save(tmp_path / "m")
    y = sign * np.minimum(sign * 3 * x, end)
    output = onert_cli.fit(path, x[:, 0], y[:, 0], tmp_path / "q.tflite", quantize=scheme, epochs=30, lr=0.05)["output"]
    np.testing.assert_allclose(run_litert(read_model(output).content, [x])[0], y, atol=0.15)


@pytest.mark.parametrize("epochs", [0, 1])
@pytest.mark.parametrize("mask", [-1e4, -1e9])
@pytest.mark.parametrize("place", ["bias", "constant", "computed"])
def test_a_masked_score_costs_the_others_no_levels(tmp_path, place, mask, epochs):
    """Around BERT's mask of -10,000, the masked scores lie on both sides of that number."""
    model, random, masked = ModelBuilder(), np.random.default_rng(0), np.float32([0, 0, 1])
    source, bias = model.input([1, 3]), model.constant(masked * mask * (place == "bias"))
    layer = [source, model.constant(random.normal(size=(3, 3))), bias]
    scores = model.add("FULLY_CONNECTED", layer, [1, 3], "FullyConnectedOptions")
    if place != "bias":
        term = model.constant(masked * mask)
        if place == "computed":
            term = model.add("MUL", [model.add("RELU", [source], [1, 3]), term], [1, 3], "MulOptions")
        scores = model.add("ADD", [scores, term], [1, 3], "AddOptions")
    path = model.outputs(model.add("SOFTMAX", [scores], [1, 3], "SoftmaxOptions", beta=1.0)).save(tmp_path / "m.tflite")
    x = np.where(masked, 1, random.uniform(-1, 1, (200, 1, 3))).astype("f4")
    output = onert_cli.fit(path, x[:, 0], quantize="int8", epochs=epochs, lr=1e-3, keep="last")["output"]
    answers = (run_litert(read_model(each).content, [x])[0] for each in (output, path))
    np.testing.assert_allclose(*answers, atol=0.06)


@pytest.mark.parametrize("mask", [-1e9, -np.inf])
def test_a_masked_class_among_plain_logits_costs_the_others_no_levels(tmp_path, mask):
    linear_model(tmp_path / "m.tflite", np.eye(3), [0, 0, mask])
    x = np.random.default_rng(0).uniform(-1, 1, (64, 1, 3)).astype("f4")
    output = onert_cli.fit(tmp_path / "m.tflite", x[:, 0], x[:, 0, :2].argmax(1), quantize="int8", epochs=0)["output"]
    logits = run_litert(read_model(output).content, [x])[0]
    np.testing.assert_allclose(logits[..., :2], x[..., :2], atol=0.1)
    assert logits[..., 2].max() < -20


@pytest.mark.parametrize("offset", [-7e3, -3e4])
def test_a_measurement_far_below_zero_is_no_mask(tmp_path, offset):
    linear_model(tmp_path / "m.tflite", np.float32([[500]]), [offset])
    x = np.linspace(-1, 1, 32, dtype="f4")[:, None, None]
    output = onert_cli.fit(tmp_path / "m.tflite", x[:, 0], quantize="int8", epochs=0)["output"]
    np.testing.assert_allclose(run_litert(read_model(output).content, [x])[0], 500 * x + offset, rtol=0.005)


def test_nan_that_the_data_does_not_reach_is_refused_by_name(tmp_path):
    model = ModelBuilder()
    result = model.add("PRELU", [model.input([1, 2]), model.constant([np.nan, 0.5], name="slopes")], [1, 2])
    with pytest.raises(ModelError, match="'slopes' holds NaN"):
        onert_cli.fit(model.outputs(result).save(tmp_path / "m.tflite"), np.ones((4, 2), "f4"), quantize="int8")


@pytest.mark.filterwarnings("error")
def test_a_teacher_that_overflows_is_blamed(tmp_path):
    linear_model(tmp_path / "m.tflite", np.full((2, 2), 3e38), ending="SOFTMAX")
    with pytest.raises(DivergedError, match=r"For the teacher, .*m\.tflite: it gives NaN or infinity"):
        onert_cli.fit(tmp_path / "m.tflite", np.ones((4, 2), "f4"), quantize="int8")


@pytest.mark.filterwarnings("error")
def test_weights_at_the_end_of_float32_convert_and_train(tmp_path):
    linear_model(tmp_path / "m.tflite", np.diag([np.finfo("f4").max, 1]), [0.0, 0.0])
    x = np.float32([[0, 1e3], [0, -1e3]])
    assert onert_cli.fit(tmp_path / "m.tflite", x, quantize="int8", epochs=1, lr=1e-3, keep="last")["output"]


def test_a_branch_that_is_all_but_dead_still_loads(tmp_path):
    model = ModelBuilder()
    x = model.input([1, 4])
    faint = model.add(
        "FULLY_CONNECTED",
        [x, model.constant(1e-7 * np.eye(4)), model.constant([0, 0, 0, 1e-6])],
        [1, 4],
        "FullyConnectedOptions",
    )
    path = model.outputs(model.add("ADD", [x, faint], [1, 4], "AddOptions")).save(tmp_path / "m.tflite")
    x = np.random.default_rng(0).normal(size=(32, 1, 4)).astype("f4")
    output = onert_cli.fit(path, x[:, 0], quantize="int8", epochs=0)["output"]
    np.testing.assert_allclose(run_litert(read_model(output).content, [x], kernels="xnnpack")[0], x, atol=0.03)


@pytest.mark.parametrize(
    ("model", "options", "error", "message"),
    [
        (SAMPLES / "digits_int8.tflite", {}, ModelError, "is quantized already"),
        (DIGITS, {"output": "q.circle"}, ModelError, "onert lacks, such as .* -o NAME.tflite"),
        (DIGITS, {"quantize": "dynamic", "io_type": "int8"}, UsageError, "needs --quantize int8 or int4"),
        (DIGITS, {"quantize": None, "io_type": "int8"}, UsageError, "--io-type needs --quantize"),
    ],
)
def test_refusals(tmp_path, model, options, error, message):
    options = {"quantize": "int8", **options, "output": tmp_path / options.get("output", "q.tflite")}
    with pytest.raises(error, match=message):
        onert_cli.fit(model, *TRAINING, **options)


def test_an_operator_with_no_integer_kernel_is_named(tmp_path):
    path = loops(3).save(tmp_path / "m.tflite")
    x = np.ones((4, *onert_cli.inspect(path)["inputs"][0]["shape"]), "f4")
    with pytest.raises(ModelError, match=r"because of WHILE \(x1\). --quantize dynamic"):
        onert_cli.fit(path, x, quantize="int8")
