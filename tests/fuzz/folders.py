"""Targets that damage sounds, sentences, tokenizers, series, workbooks, label files and exported data sets."""

import io
import json
from functools import cache

import numpy as np
import openpyxl
from PIL import Image

import onert_cli
from onert_cli.data.readers import open_data
from onert_cli.data.text.tokenizers import read_tokenizer
from onert_cli.errors import DataError
from tests.readers.support import everything, wanted
from tests.sentences.support import PIECE_LIST, SENTENCES, TOKENIZER_JSON, WORD_LIST, critic, sentence_piece_model
from tests.sounds.support import echo, save, tone
from tests.support.model_files import unzipped, zipped
from tests.support.mutation import mutate_bytes, mutate_text
from tests.support.samples import mlp

_SENTENCES = {
    "a.csv": b'Title\nid,text,label\n1,"good, very\n""good"" film",yes\n\n2,a bad film,no\n3,bad,no\n4,good,yes\n',
    "b.tsv": 'text\tlabel\n"good" café\t1\nbad film\t0\n'.encode("utf-16"),
}
_RECORDINGS = {
    "up.csv": b"time;id;a;b\ns;-;m;m\n1;7;1,5;(2)\n2;7;3;4\n3;7;3;4\n\n4;7;5;6\n5;7;7;8\n6;8;1;1\n7;8;1;1\n",
    "down.json": json.dumps(
        {"payload": {"sensors": [{"name": "a"}, {"name": "b"}], "values": [[1, 2.5]] * 3}}
    ).encode(),
}
_LISTS = {
    "labels.csv": b"file,label\ntrain/0.png,cat\ntrain\\1.png,dog\n",
    "_classes.csv": b"filename, cat, dog\n0.png, 1, 0\n1.png, 0, 1\n",
    "info.labels": json.dumps(
        {"files": [{"path": f"train/{at}.png", "category": "training", "label": {"label": f"c{at}"}} for at in (0, 1)]}
    ).encode(),
}
_LABEL_FILES = [b"cat\ndog\n", b"0 cat\r\n1 dog\r\n", b"\xef\xbb\xbf0:cat\n1:dog", "cat\ndog".encode("utf-16")]


def _naming(name, use):
    try:
        use()
    except DataError as error:
        assert name in str(error), error  # noqa: PT017
        raise
    return "read"


def sound(rng, folder):
    name, subtype = rng.choice(
        [("a.wav", "PCM_16"), ("a.wav", "FLOAT"), ("a.flac", None), ("a.ogg", None), ("a.mp3", None)]
    )
    path = save(folder / name, np.stack([tone(300, 0.02)] * 2, 1), 22050, subtype=subtype)
    # Most of what can go wrong is in the header.
    content, cut = path.read_bytes(), rng.choice([64, 10**6])
    path.write_bytes(mutate_bytes(content[:cut], rng) + content[cut:])
    model = echo().save(folder / "m.tflite")

    def use():
        assert np.isfinite(onert_cli.predict(model, path, sample_rate=16000, threads=1)).all()

    return _naming(name, use)


def sentences(rng, folder):
    name = rng.choice(list(_SENTENCES))
    (folder / name).write_bytes(mutate_text(_SENTENCES[name], rng))
    (folder / "vocab.txt").write_bytes(WORD_LIST)
    model, options = critic().save(folder / "m.tflite"), {"tokenizer": folder / "vocab.txt", "threads": 1}
    if rng.random() < 0.5:
        return _naming(name, lambda: onert_cli.predict(model, folder / name, answers=True, **options))
    return _naming(name, lambda: onert_cli.evaluate(model, folder / name, label_column=-1, **options))


@cache
def _tokenizers():
    stated = json.dumps(TOKENIZER_JSON).encode()
    return {"words.txt": WORD_LIST, "pieces.txt": PIECE_LIST, "t.json": stated, "t.model": sentence_piece_model()}


def tokenizer(rng, folder):
    name, content = rng.choice(list(_tokenizers().items()))
    (folder / name).write_bytes((mutate_bytes if name == "t.model" else mutate_text)(content, rng))
    return _naming(name, lambda: [*map(read_tokenizer(folder / name).encode, SENTENCES)])


def _read_whole(path, tensor, label_column=None):
    opened = open_data(path, tensor, label_column)
    for source in filter(None, (opened.samples, opened.labels)):
        assert everything(source).shape == (len(opened.samples), *source.sample_shape)


def series(rng, folder):
    # Hardly any change leaves JSON valid.
    damaged = rng.choice([*_RECORDINGS, "up.csv", "up.csv"])
    for name, content in _RECORDINGS.items():
        (folder / name).write_bytes(mutate_text(content, rng) if name == damaged else content)
    return _naming(str(folder), lambda: _read_whole(folder, wanted(*rng.choice([(2, 2), (4,)]))))


@cache
def _workbook():
    book, stored = openpyxl.Workbook(), io.BytesIO()
    for row in (["a", "b", "label"], [1.5, True, "cat"], [], [3, 4, "dog"]):
        book.active.append(row)
    book.save(stored)
    # Without the time of saving, so that a seed always gives the same mutant.
    return {name: content for name, content in unzipped(stored.getvalue()).items() if name != "docProps/core.xml"}


def workbook(rng, folder):
    members = _workbook()
    name = rng.choice([*members, *["xl/worksheets/sheet1.xml"] * 8, None])
    content = zipped(members | {name: mutate_text(members[name], rng)}) if name else mutate_bytes(zipped(members), rng)
    (folder / "t.xlsx").write_bytes(content)
    return _naming("t.xlsx", lambda: _read_whole(folder / "t.xlsx", wanted(2), -1))


def class_names(rng, folder):
    """A label file lies beside the model, and goes on to lie beside the trained one."""
    (folder / "labels.txt").write_bytes(mutate_text(rng.choice(_LABEL_FILES), rng))
    model, names = mlp((4, 2), ending="SOFTMAX").save(folder / "m.tflite"), rng.choice([None, folder / "labels.txt"])
    onert_cli.fit(model, np.eye(4)[:2], ["cat", "dog"], class_names=names, epochs=0, threads=1)
    return "read"


def export(rng, folder):
    (folder / "set/train").mkdir(parents=True)
    for number in (0, 1):
        Image.new("L", (2, 2), number).save(folder / f"set/train/{number}.png")
    name = rng.choice(list(_LISTS))
    path = folder / {"labels.csv": "", "_classes.csv": "set/train", "info.labels": "set"}[name] / name
    path.write_bytes(mutate_text(_LISTS[name], rng))
    model, labels = mlp((4, 2), ending="SOFTMAX").save(folder / "m.tflite"), path if name == "labels.csv" else None
    return _naming(str(folder), lambda: onert_cli.evaluate(model, folder / "set", labels, threads=1))
