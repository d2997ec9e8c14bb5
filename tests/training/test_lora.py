"""--lora: adapters beside frozen layers, merged into the file."""

import numpy as np
import pytest

import onert_cli
from onert_cli.backends.train.kernels import Kernels
from onert_cli.compiler.adapters import adapt
from onert_cli.compiler.lowering import lower
from onert_cli.compiler.plan import compile_graph
from onert_cli.compiler.sizing import Sizing
from onert_cli.compiler.weights import find_layers
from onert_cli.errors import CheckpointError, UsageError
from onert_cli.executor.executor import Executor
from onert_cli.executor.parameters import Parameters
from onert_cli.executor.threads import Team
from onert_cli.formats import read_model, write_model
from onert_cli.rewrite.merging import merge_adapters
from tests.support.builder import ModelBuilder
from tests.support.encodings import ENCODINGS, litert_answers, litert_loss, sentences, token_classifier
from tests.support.runtimes import litert_accuracy
from tests.support.samples import SAMPLES, digits

X, Y = sentences()
WINDOW = {"padding": "SAME", "stride_h": 2, "stride_w": 2}


def one_layer(opcode):
    model, rng = ModelBuilder(), np.random.default_rng(0)
    bias, relu = model.constant(rng.normal(size=10)), {"fused_activation_function": "RELU"}
    if opcode == "FULLY_CONNECTED":
        inputs = [model.input([1, 3, 4, 3]), model.constant(rng.normal(size=(10, 12))), bias]
        return model.outputs(model.add(opcode, inputs, [3, 10], "FullyConnectedOptions", **relu))
    if opcode == "CONV_3D":
        inputs = [model.input([1, 2, 4, 4, 12]), model.constant(rng.normal(size=(2, 3, 1, 12, 10))), bias]
        return model.outputs(model.add(opcode, inputs, [1, 2, 2, 2, 10], "Conv3DOptions", stride_d=1, **WINDOW))
    x, w = model.input([1, 4, 4, 12]), model.constant(rng.normal(size=(10, 3, 3, 12)))
    if opcode == "CONV_2D":
        return model.outputs(model.add(opcode, [x, w, bias], [1, 2, 2, 10], "Conv2DOptions", **WINDOW, **relu))
    inputs = [model.constant([1, 8, 8, 10]), w, x, bias]
    return model.outputs(model.add(opcode, inputs, [1, 8, 8, 10], "TransposeConvOptions", **WINDOW))


def adapted_parts(file, rank, real="float32"):
    graph = lower(file.model, file.model.main.outputs)
    layers = find_layers(file.model, graph, graph.outputs)
    adapted = adapt(graph, layers, [weight for layer in layers for weight in layer.weights], rank)
    return adapted, Parameters(file.model, adapted.graph, [weight.operand for weight in adapted.weights], real)


@pytest.mark.parametrize("opcode", ["FULLY_CONNECTED", "CONV_2D", "CONV_3D", "TRANSPOSE_CONV"])
def test_an_adapter_has_the_right_gradient_and_is_what_litert_runs_once_merged(tmp_path, opcode):
    file, rng = read_model(one_layer(opcode).to_bytes()), np.random.default_rng(1)
    adapted, parameters = adapted_parts(file, 2, "float64")
    (entry,), (end,), graph = adapted.graph.inputs, adapted.graph.outputs, adapted.graph
    plan = compile_graph(graph, Kernels(), parameters.spans, real="float64")
    x, dy = (rng.standard_normal((3, *graph.operands[index].shape), np.float32) for index in (entry, end))
    start, direction = rng.normal(size=(2, len(parameters.master)))
    with Team(1, plan.kernels) as team:
        executor, outputs = Executor(plan, team, Sizing(1, 2), parameters), []
        for step in (1e-6, -1e-6, 0):
            parameters.master[...] = start + step * direction
            outputs.append(executor.run(3, {entry: x}, not step, {end: dy})[end])
    assert executor.gradients[0] @ direction == pytest.approx(((outputs[0] - outputs[1]) * dy).sum() / 2e-6, rel=1e-6)
    merged = merge_adapters(file.model, graph, adapted.adapters, parameters.views(parameters.master), 0)
    (tmp_path / "m").write_bytes(write_model(file, merged))
    np.testing.assert_allclose(litert_answers(tmp_path / "m", x), outputs[2][:, 0], atol=1e-4)


@pytest.mark.parametrize("encoding", ["int8", "int4", "int4 blocks"])
@pytest.mark.parametrize(("share", "seeds"), [(0.1, 1), (0.005, 60)])
def test_merging_keeps_a_change_of_a_small_share_of_a_step(encoding, share, seeds):
    file = read_model(token_classifier(encoding).to_bytes())
    adapted, parameters = adapted_parts(file, 4)
    adapter, values = adapted.adapters[0], parameters.views(parameters.master)
    old = adapted.graph.operands[adapter.frozen.operand]
    assert merge_adapters(file.model, adapted.graph, adapted.adapters, values, 0) == {}
    values[adapter.up.operand][...] = 1
    values[adapter.up.operand] *= share * old.quantization.scale.mean() / np.abs(adapter.change(values)).mean()
    merged = (merge_adapters(file.model, adapted.graph, [adapter], values, seed) for seed in range(seeds))
    wanted, new = adapter.change(values), np.mean([each[old.origin].values() for each in merged], 0, np.float64)
    assert ((new - old.values()) * wanted).sum() == pytest.approx(np.square(wanted).sum(), rel=0.1)


@pytest.mark.parametrize("encoding", ["float32", *ENCODINGS])
def test_litert_confirms_the_score_of_the_merged_file(tmp_path, encoding):
    model, output = token_classifier(encoding).save(tmp_path / "m.tflite"), tmp_path / "out.tflite"
    result = onert_cli.fit(model, X, Y, output, lora=4, lr=0.01, epochs=20)
    assert result["after"]["loss"] == pytest.approx(litert_loss(output, X, Y), rel=0.02)
    assert result["after"]["loss"] < result["before"]["loss"] / 3
    assert output.stat().st_size == model.stat().st_size
    # Two adapters, and the last layer in full. The embedding stays.
    count = 4 * (192 + 96) + 4 * (96 + 64) + 4 * 64 + 4
    assert result["trainable_parameters"] == onert_cli.inspect(model, lora=4)["trainable_parameters"] == count
    assert [row["opcode"] for row in result["changes"]] == ["FULLY_CONNECTED"] * 3


def test_a_fully_quantized_network_with_no_other_flag(tmp_path):
    model, output, (x, y) = SAMPLES / "digits_int8.tflite", tmp_path / "out.tflite", digits("test")
    onert_cli.fit(model, *digits(count=400), output, lora=2)
    before, after = (litert_accuracy(path, x.astype(np.float32), y) for path in (model, output))
    assert after > before + 0.05


@pytest.mark.parametrize("encoding", ["int8", "int4", "int4 blocks"])
def test_a_change_far_past_the_old_ranges_survives_merging(tmp_path, encoding):
    model, output = token_classifier(encoding).save(tmp_path / "m.tflite"), tmp_path / "out.tflite"
    result = onert_cli.fit(model, X, Y, output, lora=4, optimizer="adam", lr=0.05, epochs=20, val_data=X, val_labels=Y)
    assert result["changes"][0]["relative_change"] > 2
    assert np.mean(litert_answers(output, X).argmax(1) == Y) >= result["history"][-1]["val_accuracy"] - 0.02 > 0.9


@pytest.mark.parametrize("has_fixed_scales", [False, True])
def test_integer_biases_follow_and_a_scale_that_cannot_grow_is_reported(tmp_path, has_fixed_scales):
    model, output, (x, y) = SAMPLES / "digits_int8.tflite", tmp_path / "out.tflite", digits(count=400)
    biases = [layer["weights"][1]["name"] for layer in onert_cli.inspect(model)["layers"]]
    options = {"lr": 0.03, "epochs": 15, "keep": "last", "freeze": biases * has_fixed_scales, "val_split": 0.2}
    result = onert_cli.fit(model, x, (y + 1) % 10, output, lora=4, **options)
    assert any("outgrew a range" in warning for warning in result["warnings"]) == has_fixed_scales
    assert any("Merging the adapters" in warning for warning in result["warnings"]) or not has_fixed_scales
    if not has_fixed_scales:
        assert (
            litert_accuracy(output, x.astype(np.float32), (y + 1) % 10) > result["history"][-1]["val_accuracy"] - 0.03
        )


def test_a_run_resumes_to_the_same_bytes_and_only_at_its_own_rank(tmp_path):
    model, options = (
        token_classifier("int4").save(tmp_path / "m.tflite"),
        {"optimizer": "adam", "lr": 0.01, "keep": "last"},
    )
    onert_cli.fit(model, X, Y, tmp_path / "whole", lora=4, epochs=4, **options)
    options |= {"checkpoint": tmp_path / "run.ckpt", "resume": True}
    for epochs in (2, 4):
        onert_cli.fit(model, X, Y, tmp_path / "resumed", lora=4, epochs=epochs, **options)
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()
    with pytest.raises(CheckpointError, match="--lora was 4 and is now 8"):
        onert_cli.fit(model, X, Y, tmp_path / "resumed", lora=8, epochs=5, **options)


def test_a_new_head_trains_in_full(tmp_path):
    model = token_classifier("int8").save(tmp_path / "m.tflite")
    result = onert_cli.fit(model, X, Y % 3, tmp_path / "out.tflite", classes=3, lora=1, lr=0.01, epochs=2)
    assert result["trainable_parameters"] == (192 + 96) + (96 + 64) + 3 * 64 + 3


def test_layers_that_take_no_adapter_are_refused(tmp_path):
    model = token_classifier("int8").save(tmp_path / "m.tflite")
    with pytest.raises(UsageError, match="--lora is for FULLY_CONNECTED layers and convolutions"):
        onert_cli.fit(model, X, Y, lora=4, train=onert_cli.inspect(model)["layers"][0]["name"])
