""".litertlm and .task files: what they say is used, and all but the model is kept."""

import io
import json
import zipfile

import litert_lm
import numpy as np
import pytest
import sentencepiece
from litert_lm_builder import litertlm_peek

import onert_cli
from benchmarks.quality.language import Decoding
from onert_cli.data.language.samples import Message
from onert_cli.errors import DataError, ModelError
from onert_cli.formats import read_model
from onert_cli.network.language.dialect_choice import choose_dialect
from tests.language.support import (
    BOT,
    CHATS,
    END,
    ROOM,
    START,
    TABLE,
    TEMPLATE,
    USER,
    Transformer,
    bundled,
    litert_loss,
    metadata,
    pairs_of,
    spelt,
)
from tests.support.model_files import unzipped, zipped

FIT = {"epochs": 8, "lr": 0.03}


def sections(path):
    """By LiteRT-LM's own reader."""
    litertlm_peek.peek_litertlm_file(str(path), str(folder := path.with_suffix(".parts")), io.StringIO())
    return {each.name: each for each in folder.iterdir() if each.name.startswith(("Section", "LlmMetadata"))}


@pytest.mark.parametrize(
    ("style", "encoding"), [("masked", "int8"), ("embedded", "float32"), ("sliding", "int4 blocks")]
)
def test_only_the_decoder_changes(tmp_path, style, encoding):
    model = bundled(tmp_path, style, encoding)
    result = onert_cli.fit(model, CHATS, **FIT)
    old, new = sections(model), sections(output := tmp_path / "model.trained.litertlm")
    (changed,) = [name for name in old if old[name].read_bytes() != new[name].read_bytes()]
    assert (old.keys(), model.stat().st_size) == (new.keys(), output.stat().st_size)
    embed = (lambda token: {"embeddings": np.float32(TABLE[None, [token]])}) if style == "embedded" else None
    assert result["after"]["loss"] == pytest.approx(Decoding(new[changed], embed).loss(pairs_of()), 0.01)
    assert result["after"]["loss"] < result["before"]["loss"] * 0.7


def test_the_bare_model_can_be_written_and_can_borrow_the_bundle_s_tokenizer(tmp_path):
    model, bare = bundled(tmp_path), tmp_path / "bare.tflite"
    after = onert_cli.fit(model, CHATS, output=bare, **FIT)["after"]["loss"]
    again = onert_cli.evaluate(bare, CHATS, tokenizer=model)["loss"]
    assert [after, again] == pytest.approx([litert_loss(bare)] * 2, 1e-4)


def test_a_missing_embedder_is_named(tmp_path):
    with pytest.raises(ModelError, match="takes 'embeddings' from a TF_LITE_EMBEDDER section"):
        onert_cli.fit(bundled(tmp_path, "embedded", has_embedder=False), CHATS)


def test_marks_for_turns_stand_in_for_a_template(tmp_path):
    marks = {"user": {"prefix": "<|user|>", "suffix": "?"}, "model": {"prefix": "<|bot|>", "suffix": "<|end|>\n"}}
    model = bundled(tmp_path, stated=metadata("", prompt_templates=marks))
    expected = Decoding(tmp_path / "parts/model.tflite").loss([([START, USER, *spelt("say a?"), BOT], [97, 33, END])])
    assert onert_cli.evaluate(model, CHATS[:1])["loss"] == pytest.approx(expected, 1e-5)


def test_a_template_that_litert_lm_cannot_render_gets_a_warning(tmp_path):
    def warns(template):
        result = onert_cli.evaluate(bundled(tmp_path, stated=metadata(template)), CHATS[:1])
        return any("--no-template" in each for each in result["warnings"])

    assert [warns(TEMPLATE.replace(".strip()", form)) for form in (" | trim", "[0].text")] == [True, False]


@pytest.mark.parametrize(("opening", "starts"), [("{{ bos_token }}", 1), ("<s>", 2)])
def test_litert_lm_sends_as_many_start_tokens_as_were_trained_on(tmp_path, opening, starts):
    template = TEMPLATE.replace("{{ bos_token }}", opening).replace(".strip()", "[0].text")
    model = bundled(tmp_path, stated=metadata(template, max_num_tokens=ROOM))
    output = onert_cli.fit(model, [{"prompt": "a", "completion": "be"}], epochs=30, lr=0.03)["output"]
    with (
        litert_lm.Engine(output, cache_dir=":nocache") as engine,
        engine.create_conversation(sampler_config=litert_lm.SamplerConfig(top_k=1)) as chat,
    ):
        answer, count = str(chat.send_message("a", max_output_tokens=4)), chat.token_count
    dialect, prompt = choose_dialect(read_model(model), None), [START] * starts + [USER, *spelt("a"), END, 10, BOT]
    assert (answer, count, dialect.prompt("a")) == ("be", len([*prompt, *spelt("be"), END]), prompt)
    assert [each for part in dialect.text("<s>a") for each in part] == [START] * (starts - 1) + [97]


def test_a_gemma_with_no_template_gets_the_runtime_s(tmp_path):
    model = bundled(tmp_path, stated=metadata("", llm_model_type={"gemma3": {}}))
    chat = [Message("system", "S"), Message("user", " a "), Message("assistant", "b"), Message("user", "c")]
    turns = ["user\nS\n\na<end_of_turn>", "model\nb<end_of_turn>", "user\nc<end_of_turn>", "model"]
    rendered = choose_dialect(read_model(model), None).template.render([chat])
    assert rendered == ["".join(f"<start_of_turn>{each}\n" for each in turns)]


def field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


def test_a_mediapipe_task_with_sentence_pieces(tmp_path):
    texts, stored = [each for chat in CHATS for each in chat.values()], io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*texts, "Q: A:"]), model_writer=stored, vocab_size=32, minloglevel=2
    )
    members = {
        "TF_LITE_PREFILL_DECODE": Transformer().to_bytes(),
        "TOKENIZER_MODEL": stored.getvalue(),
        "METADATA": field(6, b"<s>") + field(5, b"</s>") + field(8, field(2, b"Q: ") + field(3, b" A:")),
    }
    (tmp_path / "m.task").write_bytes(zipped(members))
    result = onert_cli.fit(tmp_path / "m.task", CHATS, **FIT)
    written = unzipped((tmp_path / "m.trained.task").read_bytes())
    assert [name for name in members if written[name] != members[name]] == ["TF_LITE_PREFILL_DECODE"]
    assert zipfile.ZipFile(tmp_path / "m.trained.task").testzip() is None
    (tmp_path / "bare").write_bytes(written["TF_LITE_PREFILL_DECODE"])
    encode = sentencepiece.SentencePieceProcessor(model_proto=stored.getvalue()).encode
    pairs = [([1, *encode(f"Q: {each['prompt']} A:")], [*encode(each["completion"]), 2]) for each in CHATS]
    assert result["after"]["loss"] == pytest.approx(Decoding(tmp_path / "bare").loss(pairs), 1e-4)


@pytest.mark.parametrize(("kept", "message"), [(20, "cut short"), (20_000, "cut short or damaged")])
def test_a_download_that_broke_off(tmp_path, kept, message):
    model = bundled(tmp_path)
    model.write_bytes(model.read_bytes()[:kept])
    with pytest.raises(ModelError, match=message):
        onert_cli.inspect(model)


def test_another_model_s_tokenizer_is_found_out(tmp_path):
    model, stated = bundled(tmp_path), json.loads((tmp_path / "parts/tokenizer.json").read_text())
    stated["model"]["vocab"]["é"] = 128
    (tmp_path / "other.json").write_text(json.dumps(stated))
    with pytest.raises(DataError, match="sample 0: the tokenizer gives token 128, but the model has only 128"):
        onert_cli.evaluate(model, ["café"], tokenizer=tmp_path / "other.json")
    assert "check that the tokenizer is its own" in onert_cli.evaluate(model, CHATS)["warnings"][-1]
