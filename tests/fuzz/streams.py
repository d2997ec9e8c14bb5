"""Targets that damage models with state, arrays of streams, and manifests."""

import io
from contextlib import suppress
from functools import cache

import numpy as np

import onert_cli
from onert_cli.errors import OnertTrainError
from tests.fuzz.models import draw_inputs
from tests.streams.support import KINDS, WIDTH, delay_line, gru, integer_svdf, listener, weights
from tests.support.graphs import branching, listing
from tests.support.mutation import mutate_bytes, mutate_model, mutate_text


@cache
def _models():
    stateful = [make() for make in (*KINDS.values(), gru, integer_svdf)]
    plain = [(model.to_bytes(), {}) for model in (branching(), listing(), listing())]
    return [(each.model.to_bytes(), each.feedback) for each in stateful] + plain


def stateful(rng, folder):
    content, feedback = rng.choice(_models())
    (path := folder / "mutant").write_bytes(mutate_model(content, rng))
    options, stage = {"state": feedback, "threads": 1}, "inspected"
    inspected, values = onert_cli.inspect(path, plan=True, **options), np.random.default_rng(rng.getrandbits(32))
    data = {
        port["position"]: draw_inputs(port, values) for port in inspected["inputs"] if port["position"] not in feedback
    }
    with suppress(OnertTrainError):
        outputs, stage = onert_cli.predict(path, data, **options), "predicted"
        first = next(iter(outputs.values())) if isinstance(outputs, dict) else outputs
        onert_cli.fit(
            path, data, np.full(first.shape, 0.5), folder / "trained", epochs=1, lr=0.01, loss="mse", **options
        )
        stage = "trained"
    return stage


def _saved(array):
    np.save(stored := io.BytesIO(), array)
    return stored.getvalue()


def streams(rng, folder):
    x, y = weights(2, 5, WIDTH).astype("f4"), weights(2, 5, 2)
    x[1, 3:] = np.nan
    files = rng.choice(
        [{"x.npy": x, "y.npy": y}, {"x/0.npy": x[0], "x/1.npy": x[1], "y/0.npy": y[0], "y/1.npy": y[1, :3]}]
    )
    damaged = rng.choice(list(files))
    for name, array in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(mutate_bytes(_saved(array), rng) if name == damaged else _saved(array))
    data, labels = sorted({folder / name.partition("/")[0] for name in files})
    onert_cli.evaluate(delay_line().model.save(folder / "m.tflite"), data, labels, threads=1)
    return "read"


def manifest(rng, folder):
    model = listener(folder)
    model.with_suffix(".json").write_bytes(mutate_text(model.with_suffix(".json").read_bytes(), rng))
    onert_cli.evaluate(model, np.zeros((2, 9, 40), np.int8), [0, 1], threads=1)
    return "read"
