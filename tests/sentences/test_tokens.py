import json

import numpy as np
import pytest
from mediapipe import tasks as mediapipe

import onert_cli
from onert_cli.errors import DataError, UsageError
from tests.sentences.support import LENGTH, PIECE_LIST, SENTENCES, TOKENIZER_JSON, WORD_LIST, echo, sentence_piece_model
from tests.support.described import all_scores, save_with_tokenizer

ROLES = ("mask", "ids", "segment_ids")


def in_mediapipe(model):
    with mediapipe.text.TextClassifier.create_from_model_path(str(model)) as classifier:
        return [all_scores(classifier.classify(sentence)) for sentence in SENTENCES]


@pytest.mark.parametrize(
    ("kind", "make", "name"),
    [
        ("Regex", lambda: WORD_LIST, "vocab.txt"),
        ("Bert", lambda: PIECE_LIST, "vocab.txt"),
        ("Bert", lambda: PIECE_LIST.replace(b"\n", b"\r\n"), "vocab.txt"),
        ("SentencePiece", sentence_piece_model, None),
    ],
)
def test_the_inputs_get_what_mediapipe_sends(tmp_path, kind, make, name):
    content, inputs = make(), ["x"] if kind == "Regex" else ["a", "b", "c"]
    model = save_with_tokenizer(echo(*inputs), tmp_path / "m.tflite", kind, content, ROLES)
    expected = in_mediapipe(model)
    np.testing.assert_array_equal(onert_cli.predict(model, SENTENCES), expected)
    if name is not None:
        (tmp_path / name).write_bytes(content)
        bare = echo(*(["x"] if kind == "Regex" else ["attention_mask", "input_ids", "token_type_ids"]))
        own = onert_cli.predict(bare.save(tmp_path / "bare.tflite"), np.array(SENTENCES), tokenizer=tmp_path / name)
        np.testing.assert_array_equal(own, expected)


def test_a_tokenizer_json_keeps_its_own_rules(tmp_path):
    (tmp_path / "tokenizer.json").write_text(json.dumps(TOKENIZER_JSON))
    model = echo("input_ids", "attention_mask", length=5).save(tmp_path / "m.tflite")
    own = onert_cli.predict(model, ["CAFÉ", "good " * 9], tokenizer=tmp_path / "tokenizer.json")
    assert own.tolist() == [[2, 8, 3, 0, 0, 1, 1, 1, 0, 0], [2, 4, 4, 4, 3, 1, 1, 1, 1, 1]]


def test_what_the_model_cannot_see_is_said(tmp_path):
    model = save_with_tokenizer(echo("x"), tmp_path / "m.tflite", "Regex", WORD_LIST)
    cut, unknown = onert_cli.predict(model, ["ein guter Streifen " * 5], answers=True)["warnings"]
    assert f"1 of 1 sentences are cut at the model's {LENGTH} tokens" in cut
    assert "100% of the words" in unknown


def test_tokens_can_still_be_given_as_numbers(tmp_path):
    model, ids = save_with_tokenizer(echo("x"), tmp_path / "m.tflite", "Regex", WORD_LIST), np.eye(LENGTH)[3:6] * 7
    np.savetxt(tmp_path / "ids.csv", ids, "%d", ",")
    np.testing.assert_array_equal(onert_cli.predict(model, tmp_path / "ids.csv"), ids)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("vocab.txt", b"good\nbad\n", r"lacks \[CLS\]"),
        ("vocab.txt", b"<PAD> 0\n<UNKNOWN> 1\ngood\n", "line 3: 'good' is not a word and its number"),
        ("tokenizer.json", b"{}", "not a tokenizer.json"),
        ("spiece.model", b"\xff" * 9, "not a SentencePiece model"),
    ],
)
def test_a_bad_tokenizer_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        onert_cli.predict(echo("x").save(tmp_path / "m.tflite"), SENTENCES, tokenizer=tmp_path / name)


def test_nothing_is_guessed(tmp_path):
    with pytest.raises(UsageError, match="--tokenizer"):
        onert_cli.predict(echo("x").save(tmp_path / "m.tflite"), SENTENCES)
    (tmp_path / "vocab.txt").write_bytes(PIECE_LIST)
    with pytest.raises(DataError, match="do not say which take the ids"):
        onert_cli.predict(echo("a", "b").save(tmp_path / "m.tflite"), SENTENCES, tokenizer=tmp_path / "vocab.txt")
