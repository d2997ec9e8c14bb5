"""The fit loop, and the file that it writes."""

import shutil

import numpy as np
import pytest

import onert_cli
from onert_cli.errors import DivergedError, RejectedError
from tests.quantized.networks import SHAPE, chain
from tests.support.runtimes import litert_accuracy
from tests.support.samples import SAMPLES, digits, mlp, stored

FLOAT = SAMPLES / "digits.tflite"
FEW = digits(count=96)


def test_the_demo_gains_on_held_out_digits_as_litert_scores_it(tmp_path):
    """The guides' test of a gate does the same for the int8 model."""
    output, (x, y) = tmp_path / "out.tflite", digits("test")
    result = onert_cli.fit(FLOAT, *digits(), output, val_data=x, val_labels=y)
    before, after = (litert_accuracy(path, x.astype(np.float32), y) for path in (FLOAT, output))
    assert after > before + 0.15
    assert (result["before"]["accuracy"], result["after"]["accuracy"]) == pytest.approx((before, after), abs=0.01)
    assert (result["scored_on"], result["warnings"]) == ("validation", [])


@pytest.mark.parametrize("name", ["digits.tflite", "digits.circle", "digits_int8.tflite"])
def test_zero_epochs_write_the_same_bytes_beside_the_model(tmp_path, name):
    path = shutil.copy(SAMPLES / name, tmp_path / name)
    assert onert_cli.fit(path, *FEW, epochs=0)["history"] == []
    assert (tmp_path / name.replace(".", ".trained.")).read_bytes() == path.read_bytes()


def test_only_the_bytes_of_trained_weights_change(tmp_path):
    onert_cli.fit(FLOAT, *FEW, tmp_path / "out.tflite", epochs=1, lr=0.003)
    restored, original = (tmp_path / "out.tflite").read_bytes(), stored(FLOAT)
    assert restored != FLOAT.read_bytes()
    for name, values in stored(tmp_path / "out.tflite").items():
        restored = restored.replace(values.tobytes(), original[name].tobytes())
    assert restored == FLOAT.read_bytes()


def test_the_seed_fixes_the_bytes_and_threads_and_micro_batches_only_round(tmp_path, monkeypatch):
    # A model this small would otherwise stay on one thread.
    monkeypatch.setattr("onert_cli.compiler.sizing._WORK_PER_THREAD", 1)
    monkeypatch.setattr("onert_cli.executor.updater._WEIGHTS_PER_THREAD", 1)

    def train(name, **options):
        onert_cli.fit(FLOAT, *FEW, tmp_path / name, epochs=2, **options)
        return np.concatenate([values for values in stored(tmp_path / name).values() if values.dtype.kind == "f"])

    assert train("a", threads=2).tobytes() == train("b", threads=2).tobytes() != train("c", threads=2, seed=1).tobytes()
    sgd = {"optimizer": "sgd", "lr": 1e-4}
    np.testing.assert_allclose(train("d", threads=1, **sgd), train("e", threads=3, micro_batch=2, **sgd), atol=1e-6)


@pytest.fixture
def overshooting(tmp_path):
    """Training pulls the output from below the validation target to far above it."""
    path, x = mlp((1, 1)).save(tmp_path / "m.tflite"), np.zeros((4, 1))
    start = onert_cli.predict(path, x)

    def fit(target, **options):
        given = {"optimizer": "sgd", "lr": 0.05, "epochs": 8, "val_data": x, "val_labels": start + target} | options
        return onert_cli.fit(path, x, start + 10, **given)

    return fit


def test_the_best_epoch_is_kept_and_patience_stops_after_it(overshooting):
    best, last = overshooting(2.7, patience=2), overshooting(2.7, keep="last")
    assert (best["best_epoch"], len(best["history"])) == (3, 5)
    assert best["after"]["loss"] == pytest.approx(best["history"][2]["val_loss"])
    assert last["after"]["loss"] == pytest.approx(last["history"][7]["val_loss"])
    assert "got worse" in last["warnings"][0]


def test_nothing_is_written_when_no_epoch_beats_the_start(overshooting, tmp_path):
    with pytest.raises(RejectedError, match="No epoch was better") as caught:
        overshooting(-1)
    assert (caught.value.exit_code, caught.value.result["output"]) == (3, None)
    assert [path.name for path in tmp_path.iterdir()] == ["m.tflite"]


def test_divergence_stops_with_advice_and_leaves_an_old_output_alone(tmp_path):
    path, output = mlp((4, 3)).save(tmp_path / "m.tflite"), tmp_path / "out.tflite"
    output.write_bytes(b"old")
    with pytest.raises(DivergedError, match=r"diverged.*Lower --lr"):
        onert_cli.fit(path, np.ones((64, 4)) * 100, np.zeros((64, 3)), output, optimizer="sgd", lr=1e6)
    assert output.read_bytes() == b"old"


def test_the_split_is_stratified_even_when_the_file_is_sorted_by_class(tmp_path):
    path, y = mlp(ending="SOFTMAX").save(tmp_path / "m.tflite"), np.repeat([0, 1, 2], [50, 30, 20])
    result = onert_cli.fit(path, np.zeros((100, 4)), y, epochs=0, val_split=0.2)
    assert (result["samples"], [row["samples"] for row in result["before"]["per_class"]]) == (80, [10, 6, 4])


def test_data_in_another_dtype_layout_or_scale_gives_the_same_answers():
    x = FEW[0][:8].reshape(8, 16, 16, 1)
    expected = onert_cli.predict(FLOAT, x.astype(np.float32))
    for data, options in [
        (x[..., 0].astype(">i8"), {}),
        (x.transpose(0, 3, 1, 2), {"data_layout": "nchw"}),
        (x, {"data_layout": "nhwc"}),
        (x * 2.0 + 5, {"input_mean": 5, "input_std": 2}),
    ]:
        np.testing.assert_allclose(onert_cli.predict(FLOAT, data, **options), expected, atol=1e-6)


def test_channels_first_data_takes_a_mean_per_channel(tmp_path):
    model = mlp((2, 2))
    model.graph.operators, model.graph.tensors[0].shape = [], [1, 5, 6, 3]
    path = model.outputs(model.add("NEG", [0], [1, 5, 6, 3])).save(tmp_path / "m.tflite")
    x = np.random.default_rng(0).normal(size=(2, 3, 5, 6))
    found = onert_cli.predict(path, x, data_layout="nchw", input_mean="1,2,3")
    np.testing.assert_allclose(found, [1, 2, 3] - x.transpose(0, 2, 3, 1), atol=1e-6)


def test_the_profile_has_a_row_for_each_layer_and_changes_nothing(tmp_path):
    plain, profiled = (
        onert_cli.fit(FLOAT, *FEW, tmp_path / str(flag), epochs=1, lr=0.003, profile=flag) for flag in (False, True)
    )
    assert plain["after"] == profiled["after"]
    assert {layer["name"] for layer in onert_cli.inspect(FLOAT)["layers"]} < {
        row["name"] for row in profiled["profile"]
    }
    assert set(profiled["profile"][0]) >= {"forward_ms", "forward_gflops", "backward_ms", "backward_gflops"}


def test_new_ranges_that_no_epoch_improves_on_are_written_if_they_beat_the_input(tmp_path):
    x = np.random.default_rng(1).uniform(-3, 3, (32, *SHAPE[1:])).astype(np.float32)
    truth = onert_cli.predict(chain("float32").save(tmp_path / "float.tflite"), x)
    model, options = chain("int8").save(tmp_path / "m.tflite"), {"val_data": x, "val_labels": truth, "ranges": "auto"}
    onert_cli.fit(model, x, truth + 0.3, tmp_path / "ranges", epochs=0, **options)
    result = onert_cli.fit(model, x, truth + 0.3, tmp_path / "trained", epochs=2, lr=0.01, **options)
    assert (result["best_epoch"], result["changes"]) == (0, [])
    assert result["after"]["loss"] < result["before"]["loss"] / 2
    assert (tmp_path / "trained").read_bytes() == (tmp_path / "ranges").read_bytes()
    with pytest.raises(RejectedError, match="No epoch was better"):
        onert_cli.fit(model, x, truth + 0.3, epochs=2, lr=0.01, **options | {"val_labels": onert_cli.predict(model, x)})
