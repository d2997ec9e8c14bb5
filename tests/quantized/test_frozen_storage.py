"""Frozen weights that stay as they are stored, which here even small ones do."""

import numpy as np
import pytest

import onert_cli
from onert_cli.backends.train.native import available
from onert_cli.compiler import storage
from tests.support.encodings import ENCODINGS, sentences, token_classifier

X, Y = sentences(64)


@pytest.mark.parametrize("kernels", available())
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_fit_through_them_writes_the_same_bytes(tmp_path, monkeypatch, encoding, kernels):
    monkeypatch.setenv("ONERT_TRAIN_KERNELS", kernels)
    model = token_classifier(encoding).save(tmp_path / "m.tflite")
    names = [layer["name"] for layer in onert_cli.inspect(model)["layers"]]
    options = {"freeze": [names[0], names[2]], "micro_batch": 8}

    def fit(output):
        onert_cli.fit(model, X, Y, tmp_path / output, lr=0.01, epochs=2, **options)
        return (tmp_path / output).read_bytes(), onert_cli.inspect(model, plan=True, **options)["plan"]["peak_bytes"]

    widened, peaks_if_widened = fit("widened")
    monkeypatch.setattr(storage, "_LEAST_SIZE", 1)
    monkeypatch.setattr(storage, "_LEAST_TOTAL", 1)
    stored, peaks = fit("stored")
    assert stored == widened != model.read_bytes()
    assert peaks["layer-scope"] >= 64 * 96 * np.float32().itemsize > peaks_if_widened.get("layer-scope", 0)
