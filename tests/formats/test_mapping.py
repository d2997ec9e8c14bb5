"""Files that are large enough to be mapped, which here all are."""

import os

import pytest

import onert_cli
from onert_cli.errors import ModelError
from onert_cli.formats import read_model
from onert_cli.ir import mapping
from tests.support.samples import SAMPLES, digits

pytestmark = pytest.mark.skipif(os.name != "posix", reason="Files are read here.")
OPTIONS = {"lr": 0.003, "epochs": 2, "keep": "last"}


@pytest.mark.parametrize("options", [{}, {"add_classes": 1}], ids=["patched", "rebuilt"])
@pytest.mark.parametrize("name", ["digits.tflite", "digits_int8.tflite", "digits.circle"])
def test_a_mapped_model_trains_to_the_same_bytes_even_over_itself(tmp_path, monkeypatch, name, options):
    x, y = digits(count=64)
    y = y + (y == 9) * len(options)
    onert_cli.fit(SAMPLES / name, x, y, tmp_path / "read", **OPTIONS, **options)
    monkeypatch.setattr(mapping, "_LEAST_MAPPED_BYTES", 1)
    (own := tmp_path / name).write_bytes((SAMPLES / name).read_bytes())
    assert isinstance(read_model(own).content, mapping.MappedFile)
    onert_cli.fit(own, x, y, own, **OPTIONS, **options)
    assert own.read_bytes() == (tmp_path / "read").read_bytes()


def test_a_mapped_model_that_is_written_into_stops_the_run(tmp_path, monkeypatch):
    def append(epoch):
        with own.open("ab") as file:
            file.write(b"\0")

    monkeypatch.setattr(mapping, "_LEAST_MAPPED_BYTES", 1)
    (own := tmp_path / "m.tflite").write_bytes((SAMPLES / "digits.tflite").read_bytes())
    with pytest.raises(ModelError, match="changed while it was being used"):
        onert_cli.fit(own, *digits(count=64), tmp_path / "out.tflite", on_epoch=append, **OPTIONS)
    assert not (tmp_path / "out.tflite").exists()
