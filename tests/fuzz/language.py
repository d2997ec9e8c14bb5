"""Targets that damage language bundles, decoders, chats and chat templates."""

import json
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import onert_cli
from onert_cli.data.language.samples import read_samples
from onert_cli.errors import DataError
from onert_cli.formats import read_model, save_model
from onert_cli.formats.language_metadata import read_language_metadata, read_tokenizer_json
from tests.language.support import CHATS, TEMPLATE, Transformer, bundled, exported, metadata
from tests.support.model_files import zipped
from tests.support.mutation import mutate_bytes, mutate_model, mutate_text

_TURNS = [{"role": "user", "content": [{"text": "é"}]}, {"from": "gpt", "value": "b"}]
_CHATS = {
    "a.jsonl": "\n".join(map(json.dumps, [*CHATS[:2], {"messages": _TURNS}, {"text": "c"}])).encode(),
    "b.csv": b'prompt,completion\n"a, b",c\nd,"e\nf"\n',
}
_SECTION = 16 << 10


@cache
def _bundle():
    with tempfile.TemporaryDirectory() as folder:
        return bundled(Path(folder), "embedded").read_bytes()


@cache
def _decoder(style, encoding):
    return Transformer(style, encoding).to_bytes()


def language_bundle(rng, folder):
    """Its header or a small section. The models inside have a target of their own."""
    content, path = bytearray(_bundle()), folder / "m.litertlm"
    if rng.random() < 0.3:
        members = {"METADATA": mutate_bytes(metadata().SerializeToString(), rng)}
        content, path = zipped(members | {"TF_LITE_PREFILL_DECODE": _decoder("masked", "int8")}), folder / "m.task"
    else:
        start = rng.choice(
            [0, 0, _SECTION, content.index(b"\x78\x9c", len(content) - 4 * _SECTION) // _SECTION * _SECTION]
        )
        content[start : start + 600] = mutate_bytes(bytes(content[start : start + 600]), rng)
    path.write_bytes(content)
    file = read_model(path)
    read_language_metadata(file.package)
    if "HF_TOKENIZER_ZLIB" in file.package.names():
        read_tokenizer_json(file.package)
    save_model(file, file, path)
    assert read_model(path).content == file.content
    return "rewritten"


def decoder(rng, folder):
    path = exported(folder, template=None)
    stored = _decoder(rng.choice(["masked", "sliding", "plain"]), rng.choice(["float32", "int8", "int4 blocks"]))
    path.write_bytes(mutate_model(stored, rng))
    onert_cli.inspect(path, threads=1)
    onert_cli.fit(path, CHATS[:2], epochs=1, threads=1, keep="last")
    return "trained"


def chats(rng, folder):
    name = rng.choice(list(_CHATS))
    (folder / name).write_bytes(mutate_text(_CHATS[name], rng))
    try:
        list(read_samples(folder / name))
    except DataError as error:
        assert name in str(error), error  # noqa: PT017
        raise
    return "read"


def template(rng, folder):
    # Hardly any change leaves the tags valid, so half the mutants are of plain text before them.
    damaged, rest = rng.choice([(TEMPLATE, ""), ("<s>Hi {{ 1 }}", TEMPLATE)])
    model = exported(folder, template=mutate_text(damaged.encode(), rng).decode(errors="replace") + rest)
    with suppress(DataError):
        onert_cli.evaluate(model, CHATS[:2], threads=1)
        return "read"
    return "refused"
