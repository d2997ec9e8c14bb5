"""Targets that damage bundles and C source."""

from onert_cli.formats import read_model, save_model
from onert_cli.formats.label_files import read_packaged_labels
from tests.support.model_files import zipped
from tests.support.mutation import mutate_bytes, mutate_text
from tests.support.samples import mlp

_MODEL = mlp((2, 2)).to_bytes()
_FRONT = f'#include "net.h"\n/* a {{ */ alignas(16) const unsigned char net[{len(_MODEL)}] = {{ // b\n'.encode()
_VALUES = ", ".join(map(hex, _MODEL)).encode()
_BACK = f"}};\nconst int sizes[] = {{1, 2}};\nconst int net_len = {len(_MODEL)};\n".encode()


def bundle(rng, folder):
    members, chance = {"a/m.tflite": _MODEL, "a/labels.txt": b"0 cat\n1 dog\n"}, rng.random()
    inner = zipped(members)
    if chance < 0.3:
        name = rng.choice(list(members))
        content = zipped({"inner.task": zipped(members | {name: mutate_text(members[name], rng)})})
    elif chance < 0.7:
        # With sound checksums outside, the damage gets as far as the inner archive.
        content = zipped({"other.bin": b"x", "inner.task": mutate_bytes(inner, rng)})
    else:
        content = mutate_bytes(b"\0\0" + zipped({"other.bin": b"x", "inner.task": inner}), rng)
    return _write_back(folder / "m.task", content)


def c_array(rng, folder):
    parts = [_FRONT, _VALUES, _BACK]
    damaged = rng.randrange(3)
    parts[damaged] = mutate_text(parts[damaged], rng)
    return _write_back(folder / "net.cc", b"".join(parts))


def _write_back(path, content):
    path.write_bytes(content)
    file = read_model(path)
    read_packaged_labels(file)
    save_model(file, file, path)
    assert read_model(path).content == file.content
    return "rewritten"
