"""Chats as people save them, and templates as strangers write them."""

import json

import numpy as np
import pytest

import onert_cli
from onert_cli.data.language import templates
from onert_cli.data.language.samples import Message, read_samples
from onert_cli.errors import DataError
from onert_cli.formats import read_model
from onert_cli.network.language.dialect_choice import choose_dialect
from tests.language.support import BOT, END, START, TEMPLATE, USER, exported, spelt
from tests.sentences.support import sentence_piece_model

CHAT = [Message("user", 'Café, "two"\nplease'), Message("assistant", "Oui")]
(ASKED, _), PAIR = (each.content for each in CHAT), {"prompt": CHAT[0].content, "completion": "Oui"}
MESSAGES = [each._asdict() for each in CHAT]


def lines(record, end="\n", **how):
    return (json.dumps(record, ensure_ascii=False, **how) + end) * 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", lines(PAIR)),
        ("a.JSONL", lines(PAIR, "\r\n\r\n")),
        ("a.jsonl", lines(PAIR, ",\n", indent=2)),
        ("a.json", json.dumps([PAIR | {"id": 1, "messages": None}] * 2, ensure_ascii=False)),
        ("a.jsonl", lines({"messages": [*MESSAGES, {"role": "user", "content": "Thanks"}]})),
        ("a.jsonl", lines(MESSAGES)),
        ("a.txt", lines(PAIR)),
        ("a.json", json.dumps({"data": [PAIR] * 2}, ensure_ascii=False)),
        ("a.jsonl", lines({"prompt": MESSAGES[:1], "completion": MESSAGES[1:]})),
        ("a.jsonl", lines({"Instruction": ASKED, "input": "", "output": "Oui"})),
        ("a.jsonl", lines({"conversations": [{"from": "human", "value": ASKED}, {"from": "gpt", "value": "Oui"}]})),
        ("a.jsonl", lines({"messages": [each | {"content": [{"text": each["content"]}]} for each in MESSAGES]})),
        ("a.csv", "Prompt;Completion\r\n" + '"Café, ""two""\r\nplease";Oui\r\n' * 2),
    ],
)
def test_every_usual_form_gives_the_same_chats(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert [each.messages for each in read_samples(tmp_path / name)] == [CHAT] * 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("{'prompt': 'a'}", "this is not JSON"),
        ('{"prompt": "a", "reply": "b"}', "it has 'prompt', 'reply', and needs 'prompt' and 'completion'"),
        ('{"prompt": "a", "completion": NaN}', "it has 'prompt', and needs"),
        ('{"prompt": "a", "completion": " "}', "an answer is empty"),
        ('{"prompt": "a", "completion": {"b": 1}}', "its 'completion' should be text"),
        ('{"prompt": "\\ud83d", "completion": "b"}', "half of a character"),
        ('{"messages": [{"role": "user", "content": "a"}]}', "no message of the assistant"),
        ('{"messages": [{"role": "tool", "content": "a"}]}', "has the role 'tool'"),
        ('{"tools": [1], "messages": []}', "tool calls cannot be trained"),
        ('{"messages": [{"role": "assistant", "content": "a", "weight": 0}]}', "has a 'weight'"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_sample_is_named_by_its_line(tmp_path, line, message):
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(PAIR)}\n\n{line}\n")
    with pytest.raises(DataError, match=f"a.jsonl, line 3: .*{message}"):
        list(read_samples(tmp_path / "a.jsonl"))


def test_every_part_of_a_question_is_kept_and_other_keys_are_named(tmp_path):
    record = {"instruction": "a", "question": "b", "input": "", "context": "c", "answer": 0.5, "system_prompt": "s"}
    assert [each.content for each in next(read_samples([record])).messages] == ["s", "a\n\nb\n\nc", "0.5"]
    warnings = onert_cli.evaluate(exported(tmp_path), [{"text": "a", "response": "b", "label": 0, "id": 1}])["warnings"]
    assert warnings[0] == "the samples: the model does not see 'response', 'label'."


def test_records_from_pandas_have_nan_for_nothing_and_arrays_for_lists():
    turns = np.array([MESSAGES[0] | {"weight": None}, MESSAGES[1] | {"weight": np.nan, "thinking": "Hm"}])
    samples = list(read_samples([PAIR | {"input": np.nan, "ids": np.arange(2)}, {"messages": turns, "prompt": np.nan}]))
    assert [(each.messages, each.unused) for each in samples] == [(CHAT, ["ids"]), (CHAT, ["thinking"])]


def test_no_column_hides_another(tmp_path):
    (tmp_path / "a.csv").write_text("prompt,completion,completion\na,b,c\n")
    with pytest.raises(DataError, match="two columns called 'completion'"):
        list(read_samples(tmp_path / "a.csv"))


def test_a_stop_in_a_template_is_one_token_of_sentence_pieces(tmp_path):
    model = exported(tmp_path, template=None)
    (tmp_path / "pieces.model").write_bytes(sentence_piece_model())
    (tmp_path / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content }}</s>{% endfor %}")
    (tmp_path / "tokenizer_config.json").write_text("{}")
    dialect = choose_dialect(read_model(model), tmp_path / "pieces.model")
    word = dialect.tokenizer.encode("a")
    read, chat = [~each for each in (*word, 2)], [Message("user", "a"), Message("assistant", "a")]
    assert next(dialect.chats([chat * 2])) == [~dialect.start[0], *read, *word, 2, *read, *word, 2]


def tokens_of(folder, template, *turns):
    dialect = choose_dialect(read_model(exported(folder, template=template)), None)
    chat = [Message(("user", "assistant")[at % 2], each) for at, each in enumerate(turns)]
    return next(dialect.chats([chat]))


@pytest.mark.parametrize(
    "template",
    [
        TEMPLATE,
        TEMPLATE.replace("{{ m.content.strip() }}", "{%- generation -%}{{ m.content }}{% endgeneration %}"),
        TEMPLATE.replace("m.content.strip()", "m.content[0].text"),
        TEMPLATE.replace("{{ bos_token }}", "<s>{{ bos_token }}"),
        TEMPLATE.replace("<|end|>", "{{ eos_token }}") + "{{ strftime_now('%Y')[:0] }}",
    ],
)
def test_each_answer_and_its_end_are_labels_and_nothing_else_is(tmp_path, template):
    read = [~each for each in (10, USER, *spelt("c"), END, 10, BOT)]
    first = [~START, ~USER, ~97, ~END, ~10, ~BOT]
    assert tokens_of(tmp_path, template, "a", " b\n", "c", "d") == [*first, 98, END, *read, 100, END]


def test_without_a_template_a_prompt_is_taken_as_it_is(tmp_path):
    assert tokens_of(tmp_path, None, "a", " b") == [~97, 32, 98, END]
    with pytest.raises(DataError, match="no chat template"):
        tokens_of(tmp_path, None, "a", "b", "c", "d")


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "out of fuel"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion|nesting"),
        (
            "{% set n = namespace(x='ab') %}{% for a in range(60) %}{% set n.x = n.x ~ n.x %}{% endfor %}",
            "memory|fails",
        ),
        ("{{ 'x' * 99999 }}", "far more"),
        ("{% include 'tokenizer.json' %}", "not found"),
        ("{{ raise_exception.__globals__.sys.exit(0) }}", "fails"),
        ("{{ messages.__class__.__mro__ }}", "fails"),
        ("{{ raise_exception('No users here') }}", "No users here"),
        ("{% if %}", "syntax error"),
        ("Hello", "leaves out the user's words"),
    ],
    ids=lambda value: value[:30],
)
def test_a_template_gets_little_work_and_nothing_of_the_host(tmp_path, template, message):
    with pytest.raises(DataError, match=f"tokenizer_config.json: .*({message})"):
        tokens_of(tmp_path, template, "a", "b")


def test_a_slow_template_is_stopped(tmp_path, monkeypatch):
    """Fuel ends any that we know of, so this one only has no time."""
    monkeypatch.setattr(templates, "_MOST_SECONDS", 0)
    with pytest.raises(DataError, match="stopped after 0 seconds"):
        tokens_of(tmp_path, TEMPLATE, "a", "b")
