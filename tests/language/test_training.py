"""Each form of export trains, and LiteRT, token by token, confirms every loss."""

import itertools
import json
import re

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import onert_cli
from benchmarks.quality.language import Decoding
from onert_cli.backends.train.kernels import Kernels
from onert_cli.backends.train.layers import attention
from onert_cli.backends.train.native import load_kernels
from onert_cli.compiler.adapters import adapt
from onert_cli.compiler.plan import compile_graph
from onert_cli.compiler.selection import Selection, select_weights
from onert_cli.compiler.sizing import Sizing
from onert_cli.compiler.weights import find_layers
from onert_cli.data.naming import named
from onert_cli.errors import DataError, ModelError, UsageError
from onert_cli.events import Events
from onert_cli.executor.packing import PackingExecutor
from onert_cli.executor.parameters import Parameters
from onert_cli.executor.threads import Team
from onert_cli.formats import read_model
from onert_cli.network.loader_choice import choose_loader
from onert_cli.network.network import Network
from onert_cli.options import DataOptions
from tests.language.support import (
    CHATS,
    END,
    ROOM,
    START,
    exported,
    litert_loss,
    plain_loss,
    prompt_of,
    save_lines,
    spelt,
)

FIT = {"epochs": 12, "lr": 0.03}


@pytest.mark.parametrize(
    ("style", "encoding", "options"),
    [
        ("masked", "float32", {}),
        ("masked", "float32", {"lora": 0}),
        ("masked", "int8", {"micro_batch": 1}),
        ("masked", "int4", {}),
        ("sliding", "int4 blocks", {}),
        ("sliding", "float16", {"threads": 1}),
        ("plain", "float32", {}),
        ("plain", "int8", {}),
    ],
)
def test_it_learns_and_litert_gives_the_same_losses(tmp_path, style, encoding, options):
    model, output = exported(tmp_path, style, encoding), tmp_path / "out.tflite"
    result = onert_cli.fit(model, save_lines(tmp_path / "chats.jsonl", CHATS), output=output, **FIT, **options)
    judge, within = plain_loss if style == "plain" else litert_loss, 1e-4 if "float" in encoding else 0.01
    assert [result[key]["loss"] for key in ("before", "after")] == pytest.approx([judge(model), judge(output)], within)
    assert result["after"]["loss"] < result["before"]["loss"] / 2
    assert result["after"]["perplexity"] == pytest.approx(np.exp(result["after"]["loss"]))
    assert result["after"]["tokens"] == sum(len(each["completion"]) + 1 for each in CHATS)
    assert (result["task"], result["settings"]["batch_size"]) == ("language", 4)


def test_prefill_gets_the_new_weights_too(tmp_path):
    model, output, tokens = exported(tmp_path, "masked", "int8"), tmp_path / "out.tflite", spelt("four")
    onert_cli.fit(model, CHATS, output=output, **FIT)
    assert output.stat().st_size == model.stat().st_size

    def cache(path, signature, count):
        run = Interpreter(str(path)).get_signature_runner(signature)
        state = {name: np.zeros(each["shape"], "f4") for name, each in run.get_input_details().items() if "kv" in name}
        for first in range(0, len(tokens), count):
            positions = np.arange(first, first + count, dtype="i4")
            mask = np.where(np.arange(ROOM) <= positions[:, None], 0, -1e30).astype("f4")[None, None]
            state = run(tokens=np.int32([tokens[first : first + count]]), input_pos=positions, mask=mask, **state)
            state.pop("logits", None)
        return state["kv_cache_v_1"]

    np.testing.assert_allclose(cache(output, "prefill_4", 4), cache(output, "decode", 1), atol=0.02)
    assert np.abs(cache(output, "prefill_4", 4) - cache(model, "prefill_4", 4)).max() > 0.5


def gradient_and_losses(file, problem, data, kernels, real, room, step=0.0):
    """Of all the chats at once, with random adapters moved by `step` along a direction."""
    network = Network.build(file, problem)
    layers = find_layers(file.model, network.graph, network.losses)
    adapted = adapt(network.graph, layers, select_weights(layers, Selection()), 2)
    parameters = Parameters(file.model, adapted.graph, [each.operand for each in adapted.weights], real)
    start, direction = np.random.default_rng(1).normal(0, 0.2, (2, len(parameters.master)))
    parameters.master[...] = start + step * direction
    plan = compile_graph(adapted.graph, kernels, parameters.spans, real=real)
    with Team(2, kernels) as team:
        executor = PackingExecutor(plan, team, Sizing(2, room, shared=True), parameters, problem.packing)
        (outcome,) = network.run(executor, next(data.in_order(len(CHATS))), 1.0)
    labels_per_sample = np.count_nonzero(outcome.expected >= 0) / len(CHATS)
    return executor.gradients[0] @ direction * labels_per_sample, outcome.losses


@pytest.mark.parametrize("style", ["masked", "sliding"])
def test_gradients_match_finite_differences_however_the_samples_are_packed(tmp_path, monkeypatch, style):
    monkeypatch.setattr(attention, "TILE", 8)
    monkeypatch.setattr("onert_cli.backends.train.vocabulary_loss._WEIGHTS_AT_ONCE", 1500)
    file = read_model(exported(tmp_path, style)).entered_at(1)
    job = file, *choose_loader(file, named(CHATS), [], DataOptions(), Events()).labelled(named(CHATS), [], None)
    (_, above), (_, below) = (gradient_and_losses(*job, Kernels(), "float64", 24, step=h) for h in (1e-6, -1e-6))
    for kernels, real, within in [(Kernels(), "float64", 1e-6), (load_kernels(), "float32", 2e-4)]:
        for room in (24, 48, 144):
            slope, losses = gradient_and_losses(*job, kernels, real, room)
            assert slope == pytest.approx((above - below).sum() / 2e-6, within)
            np.testing.assert_allclose(losses, (above + below) / 2, within)


def test_recomputing_activations_changes_no_bit(tmp_path, monkeypatch):
    model, notes = exported(tmp_path, "masked", "int8"), []
    onert_cli.fit(model, CHATS, output=tmp_path / "kept", epochs=2)
    monkeypatch.setattr("onert_cli.compiler.footprint._COMFORTABLE_SHARE", 0)
    monkeypatch.setattr(Events, "note", lambda _, text: notes.append(text))
    onert_cli.fit(model, CHATS, output=tmp_path / "recomputed", epochs=2)
    assert any("forward pass twice" in each for each in notes)
    assert (tmp_path / "kept").read_bytes() == (tmp_path / "recomputed").read_bytes() != model.read_bytes()


def test_a_plain_export_with_a_fixed_batch_fills_its_last_run(tmp_path):
    model = exported(tmp_path, "plain", rows=3)
    assert onert_cli.evaluate(model, CHATS)["loss"] == pytest.approx(plain_loss(model), 1e-5)


def test_a_model_that_sees_later_tokens_is_refused(tmp_path):
    with pytest.raises(ModelError, match="lets each position see later tokens"):
        onert_cli.fit(exported(tmp_path, "bidirectional"), CHATS)


@pytest.mark.parametrize("style", ["masked", "sliding", "plain"])
def test_a_prompt_gets_the_answer_that_was_taught(tmp_path, command_line, style):
    model, output = exported(tmp_path, style), tmp_path / "out.tflite"
    onert_cli.fit(model, CHATS[:2], output=output, epochs=80, lr=0.03)
    result = onert_cli.predict(output, prompt="say be")
    assert (result["answer"], result["tokens"], result["finished"]) == ("be!", [*spelt("be!"), END], True)
    assert command_line("predict", output, "--prompt", "say a")[:2] == (0, "a!\n")


def test_an_answer_is_litert_s_and_ends_with_the_model_s_room(tmp_path, command_line):
    model, tokens = exported(tmp_path), prompt_of("hello")
    for seen, logits in enumerate(itertools.islice(Decoding(model).logits(tokens), ROOM), 1):
        tokens += [int(logits.argmax())] * (seen == len(tokens))
    result = onert_cli.predict(model, prompt="hello")
    assert (result["tokens"], result["finished"]) == (tokens[len(prompt_of("hello")) :], False)
    assert re.fullmatch(
        r"[ -~\n]*\(stopped after 39 tokens\)\n", command_line("predict", model, "--prompt", "hello").out
    )
    with pytest.raises(DataError, match="The prompt has 65 tokens, and the model takes from 1 to 48"):
        onert_cli.predict(model, prompt="x" * 60)


def test_a_text_file_is_cut_into_windows_that_label_every_token_once(tmp_path):
    model, text = exported(tmp_path), "One line of a text.\n" * 6
    (tmp_path / "book.txt").write_text(text, "utf-16", newline="\r\n")
    result, ids = onert_cli.evaluate(model, tmp_path / "book.txt"), [*spelt(text), END]
    windows = [([START], ids[:48]), ([START, ids[47]], ids[48:95]), ([START, ids[94]], ids[95:])]
    assert (result["samples"], result["tokens"]) == (3, len(ids))
    assert result["loss"] == pytest.approx(Decoding(model).loss(windows), 1e-5)


def test_a_sample_that_is_too_long_is_named(tmp_path):
    model, long = exported(tmp_path), {"prompt": "x" * 40, "completion": "long"}
    result = onert_cli.evaluate(model, save_lines(tmp_path / "a.jsonl", [CHATS[0], long, {"text": "y" * 60}]))
    assert result["samples"] == 3
    assert "left out 1 sample, longer than the model's 48 tokens: line 2 has 49." in result["warnings"][0]
    assert "cut 1 text into parts, longer than the model's 48 tokens: line 3 has 61." in result["warnings"][1]
    assert onert_cli.evaluate(model, [long | {"completion": "fit"}])["tokens"] == 4
    with pytest.raises(DataError, match="Every sample of the samples is longer"):
        onert_cli.evaluate(model, [long])


def test_a_folder_s_splits_are_trained_validated_and_tested(tmp_path):
    (folder := tmp_path / "data").mkdir()
    for name, chats in {"train": CHATS[:5], "valid": CHATS[5:7], "test": CHATS[7:]}.items():
        save_lines(folder / f"{name}.jsonl", chats)
    result = onert_cli.fit(exported(tmp_path), folder, epochs=3, report=tmp_path / "report.html")
    assert (result["samples"], result["scored_samples"], result["test"]["samples"]) == (5, 2, 1)
    assert result["test"]["after"]["loss"] == pytest.approx(litert_loss(result["output"], CHATS[7:]), 1e-4)
    assert "hi!" in (tmp_path / "report.html").read_text("utf-8")
    compared = onert_cli.evaluate(result["output"], folder / "train.jsonl", baseline=tmp_path / "model.tflite")
    assert compared["baseline"]["better"] == 5


@pytest.mark.parametrize("option", [{"classes": 3}, {"retain": CHATS}, {"input_std": 2}, {"loss": "mse"}])
def test_a_flag_that_would_do_nothing_is_refused(tmp_path, option):
    with pytest.raises(UsageError, match="language model"):
        onert_cli.fit(exported(tmp_path), CHATS, **option)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data=nope"], "Cannot read nope"),
        (["--data=a.parquet"], "none of the files that a language model reads"),
        (["--data=a.jsonl", "--label-column=completion"], "takes no --labels"),
    ],
)
def test_a_mistake_in_the_data_is_not_blamed_on_the_cache(tmp_path, command_line, arguments, message):
    save_lines(tmp_path / "a.parquet", CHATS)
    assert message in " ".join(command_line("fit", exported(tmp_path), *arguments).err.split())


def test_several_files_and_the_last_layers_alone(tmp_path, command_line):
    files = [f"--data={save_lines(tmp_path / name, CHATS)}" for name in ("a.jsonl", "b.jsonl")]
    result = json.loads(command_line("fit", exported(tmp_path), *files, "--train-last=2", "--json").out)
    assert (result["samples"], [each["name"] for each in result["changes"]]) == (16, ["up1", "down1"])


def test_inspect_knows_a_language_model(tmp_path):
    model = exported(tmp_path)
    result = onert_cli.inspect(model)
    assert result["language"] == {"vocabulary": 128, "most_tokens": ROOM, "template": "in the model's chat template"}
    assert result["trainable_parameters"] == onert_cli.fit(model, CHATS, epochs=1)["trainable_parameters"]
    assert result["fit_command"].endswith("--data chats.jsonl")
    (tmp_path / "tokenizer.json").unlink()
    assert onert_cli.inspect(model)["fit_command"].endswith("--tokenizer tokenizer.json")
    with pytest.raises(UsageError, match="--tokenizer"):
        onert_cli.fit(model, CHATS)
    with pytest.raises(UsageError, match="--prompt"):
        onert_cli.predict(model, ["hello"])
