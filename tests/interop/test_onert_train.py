"""The `onert_train` script and onert's .ckpt."""

import json
import re
import struct

import numpy as np
import pytest

from onert_cli.formats import read_model
from onert_cli.onert.checkpoint import CheckpointLayout
from onert_cli.onert.circle_plus import read_circle_plus
from onert_cli.onert.tensor_order import checkpoint_order
from tests.interop.support import Recorded, assert_same_constants, constants, onert_trains
from tests.support.builder import ModelBuilder
from tests.support.model_files import package_members, zipped

ADAM = ["--batch_size=4", "--learning_rate=0.01", "--loss=1", "--loss_reduction_type=1", "--optimizer=2"]


def figures(printed, name="loss"):
    return [float(value) for value in re.findall(rf" {name}: \[0\] (\S+)", printed.out)]


def dense(model, source, rng, weights=None):
    weights = model.constant(rng.normal(size=(3, 3)) / 2) if weights is None else weights
    inputs = [source, weights, model.constant(rng.normal(size=3))]
    return model.add("FULLY_CONNECTED", inputs, [1, 3], "FullyConnectedOptions")


def chain(layers):
    model, rng = ModelBuilder("circle"), np.random.default_rng(0)
    last = model.input([1, 3])
    for _ in range(layers):
        last = dense(model, last, rng)
    return model.outputs(last)


class Job:
    """A model with random raw data beside it."""

    def __init__(self, folder, model, samples=8):
        self.model, data, labels = model.save(folder / "m.circle"), folder / "x.bin", folder / "y.bin"
        *self.x, self.y = np.random.default_rng(1).normal(size=(len(model.graph.inputs) + 1, samples, 3)).astype("<f4")
        np.array(self.x).tofile(data)
        self.y.tofile(labels)
        self.arguments = [self.model, "--load_input:raw", data, "--load_expected:raw", labels, *ADAM]


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path, chain(2))


def assert_same_checkpoint(ours, theirs, counts_steps=True):
    """Everything after the header is a 4-byte word: offsets and integers must be equal, and floats close."""
    ours, theirs = ours.read_bytes(), theirs.read_bytes()
    assert (len(ours), ours[:20]) == (len(theirs), theirs[:20])
    assert ours[-8:] == theirs[-8:] or not counts_steps
    first, second, _, count = struct.unpack_from("<4I", theirs, 4)
    for start in (20, first, second) if second else (20,):
        assert ours[start:][: 4 * count] == theirs[start:][: 4 * count]
    np.testing.assert_allclose(np.frombuffer(ours, "<f4"), np.frombuffer(theirs, "<f4"), rtol=1e-3, atol=1e-6)


def test_recorded_runs(recorded, onert_train, tmp_path):
    plain, plus, checkpoint = tmp_path / "m.circle", tmp_path / "plus.circle", tmp_path / "m.ckpt"
    exports = ["--export_circle", plain, "--export_circleplus", plus, "--export_checkpoint", checkpoint]
    printed = onert_train(recorded.model, *recorded.flags, "--epoch=2", *exports)
    assert figures(printed) == pytest.approx(np.reshape(recorded.run["step_losses"], (2, 4)).mean(1), abs=6e-5)
    assert_same_constants(plain, recorded.trained)
    assert_same_constants(plus, recorded.trained)
    assert read_circle_plus(read_model(plain)) is None
    assert read_circle_plus(read_model(plus)) == read_circle_plus(read_model(recorded.trained))
    assert_same_checkpoint(checkpoint, recorded.checkpoint)


def test_we_resume_from_the_checkpoint_of_onert(recorded, onert_train, tmp_path):
    resume = ["--checkpoint", recorded.checkpoint, "--export_checkpoint", tmp_path / "ours.ckpt"]
    printed = onert_train(recorded.model, *recorded.flags, "--epoch=1", *resume)
    assert figures(printed) == pytest.approx([np.mean(recorded.run["losses_after_resume"])], abs=6e-5)
    onert_trains(recorded.trained, [recorded.x], recorded.y, recorded.checkpoint, tmp_path / "theirs.ckpt")
    # onert restores the count only for Adam, which alone uses it.
    assert_same_checkpoint(tmp_path / "ours.ckpt", tmp_path / "theirs.ckpt", recorded.run["optimizer"] == 2)


def test_onert_resumes_from_our_checkpoint(recorded, onert_train, tmp_path):
    # The model is the untrained one, so all that onert knows of the first eight steps is in the checkpoint.
    onert_train(recorded.model, *recorded.flags, "--epoch=0", "--export_circleplus", tmp_path / "m.circle")
    onert_train(recorded.model, *recorded.flags, "--epoch=2", "--export_checkpoint", tmp_path / "m.ckpt")
    losses = onert_trains(tmp_path / "m.circle", [recorded.x], recorded.y, tmp_path / "m.ckpt")
    assert losses == pytest.approx(recorded.run["losses_after_resume"], rel=1e-5)


def test_a_checkpoint_of_onert_is_rewritten_byte_for_byte(recorded):
    model = read_model(recorded.model).model
    assert checkpoint_order(model.main) == recorded.run["checkpoint_tensor_order"]
    layout = CheckpointLayout(model)
    assert layout.encode(layout.read(recorded.checkpoint)) == recorded.checkpoint.read_bytes()


def test_recorded_tensor_orders(onert_fixtures):
    vectors = json.loads((onert_fixtures / "order_vectors.json").read_text())
    graphs = [read_model(chain(vector["num_tensors"] // 3).to_bytes()).model.main for vector in vectors]
    assert [checkpoint_order(graph) for graph in graphs] == [vector["order"] for vector in vectors]


def branching(seed, tied=0):
    """Several inputs, unused tensors, and layers that share `tied` matrices."""
    model, rng = ModelBuilder("circle"), np.random.default_rng(seed)
    shared = [model.constant(rng.normal(size=(3, 3)) / 2) for _ in range(tied)]
    last, *others = [dense(model, model.input([1, 3]), rng) for _ in range(rng.integers(1, 4))]
    for weights in rng.permutation([None] * rng.integers(1, 12) + shared * rng.integers(2, 4)):
        if rng.random() < 0.3:
            model.constant([1.0])
        last = dense(model, last, rng, weights)
    for other in others:
        last = model.add("ADD", [last, other], [1, 3], "AddOptions")
    return model.outputs(last)


@pytest.mark.parametrize("seed", range(4))
def test_branching_models_train_and_save_as_in_onert(seed, onert_train, tmp_path):
    job, start = Job(tmp_path, branching(seed)), tmp_path / "plus.circle"
    onert_train(*job.arguments, "--epoch=0", "--export_circleplus", start)
    printed = onert_train(*job.arguments, "--epoch=1", "--export_checkpoint", tmp_path / "ours.ckpt")
    losses = onert_trains(start, job.x, job.y, export=tmp_path / "theirs.ckpt")
    assert figures(printed) == pytest.approx([np.mean(losses)], abs=1e-4)
    assert_same_checkpoint(tmp_path / "ours.ckpt", tmp_path / "theirs.ckpt")


@pytest.mark.parametrize("tied", [1, 2, 3, 4, 5])
def test_tied_weights_go_to_onert_but_its_separate_copies_do_not_come_back(tied, onert_train, tmp_path):
    job, start, ours, theirs = (
        Job(tmp_path, branching(tied, tied), 4),
        *(tmp_path / name for name in ("s.circle", "a", "b")),
    )
    onert_train(*job.arguments, "--epoch=0", "--export_circleplus", start)
    onert_train(*job.arguments, "--epoch=1", "--export_checkpoint", ours)
    resumed = onert_train(*job.arguments, "--epoch=1", "--checkpoint", ours)
    assert figures(resumed) == pytest.approx(onert_trains(start, job.x, job.y, ours, theirs), abs=1e-4)
    assert "separate copy" in onert_train(*job.arguments, "--checkpoint", theirs, code=255).err


def test_printed_lines(job, onert_train):
    printed = onert_train(*job.arguments, "--epoch=2", "--metric=0", "--validation_split=0.5", "-v", "1")
    shown = re.sub(r"\d+\.\d{3}(?= ?ms)", "T", re.sub(r"\d+\.\d{4}\b", "F", printed.out))
    epoch = "time: Tms/step - loss: [0] F - categorical_accuracy: [0] F"
    epoch += " - val_loss: [0] F - val_categorical_accuracy: [0] F"
    assert shown.splitlines() == [
        f"Model Filename {job.model}",
        "== training parameter ==",
        "- learning_rate        = 0.01",
        "- batch_size           = 4",
        "- loss_info            = {loss = mean squared error, reduction = sum over batch size}",
        "- optimizer            = adam",
        "- num_of_trainable_ops = -1",
        "========================",
        f"Epoch 1/2 - {epoch}",
        f"Epoch 2/2 - {epoch}",
        "=" * 35,
        "MODEL_LOAD   takes T ms",
        "PREPARE      takes T ms",
        "EXECUTE      takes T ms",
        "- Epoch 1      takes T ms",
        "- Epoch 2      takes T ms",
        "=" * 35,
    ]


@pytest.mark.parametrize(("batch", "training", "validation"), [(1, 800, 199), (64, 768, 192)])
def test_split_and_dropped_batches(batch, training, validation, onert_train, tmp_path):
    job = Job(tmp_path, chain(1), 1000)
    flags = ["--validation_split=0.2", "--num_of_trainable_ops=0", "--loss_reduction_type=2", "--metric=0", "--epoch=1"]
    printed = onert_train(*job.arguments, *flags, f"--batch_size={batch}")
    assert "Nothing is trained" in printed.err
    weights, bias = constants(job.model).values()
    output = job.x[0] @ weights.reshape(3, 3).T.astype(np.float64) + bias
    losses, right = ((output - job.y) ** 2).mean(1) * batch, output.argmax(1) == job.y.argmax(1)
    for prefix, part in (("", slice(training)), ("val_", slice(800, 800 + validation))):
        assert figures(printed, f"{prefix}loss") == pytest.approx([losses[part].mean()], abs=1e-4)
        assert figures(printed, f"{prefix}categorical_accuracy") == pytest.approx([right[part].mean()], abs=6e-5)


def test_settings_come_from_circle_plus(onert_fixtures, onert_train):
    recorded = Recorded(onert_fixtures, "mlp.adam_last2")
    printed = onert_train(recorded.trained, *recorded.data_flags, "--checkpoint", recorded.checkpoint, "--mem_poll")
    assert "num_of_trainable_ops = 2" in printed.out
    assert re.search(r"HWM\n- MODEL_LOAD   takes \d+ kb", printed.out)
    assert len(figures(printed)) == 5
    assert figures(printed)[0] == pytest.approx(np.mean(recorded.run["losses_after_resume"]), abs=6e-5)


def test_frozen_weights_are_loaded_and_saved(job, onert_train, tmp_path):
    first, second, checkpoint = tmp_path / "1.circle", tmp_path / "2.circle", tmp_path / "m.ckpt"
    onert_train(*job.arguments, "--export_checkpoint", checkpoint, "--export_circle", first)
    resume = ["--checkpoint", checkpoint, "--export_checkpoint", checkpoint, "--num_of_trainable_ops=1"]
    onert_train(*job.arguments, *resume, "--export_circle", second)
    same = {index: np.array_equal(values, constants(first)[index]) for index, values in constants(second).items()}
    assert same == {1: True, 2: True, 4: False, 5: False}
    saved = CheckpointLayout(read_model(job.model).model).read(checkpoint)
    assert (saved.step, saved.weights[1].tobytes()) == (20, constants(first)[1].tobytes())
    assert "no Adam state" in onert_train(*job.arguments, "--checkpoint", checkpoint, code=255).err


@pytest.mark.parametrize(
    ("flag", "code", "words"),
    [
        ("--loss=0", 1, "--loss"),
        ("--optimizer=3", 1, "--optimizer"),
        ("--validation_split=nan", 1, "--validation_split"),
        ("--epochs=1", 1, "--epochs"),
        ("--num_of_trainable_ops=3", 255, "has 2 operators"),
        ("--batch_size=9", 255, "8 samples for training"),
        ("--validation_split=0.25", 255, "2 for validation"),
        ("--learning_rate=1e30", 255, "NaN or infinite"),
        ("--checkpoint=missing.ckpt", 255, "Cannot read missing.ckpt"),
        ("--load_input:raw=missing.bin", 255, "missing.bin"),
        ("--load_input:raw=m.circle", 255, "y.bin has 8"),
        ("--export_checkpoint=m.circle", 1, "would overwrite the model"),
        ("--export_circleplus=x.bin", 1, "would overwrite a data file"),
    ],
)
def test_refusals(flag, code, words, job, onert_train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert words in onert_train(*job.arguments, "--export_circle=out.circle", flag, code=code).err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_checkpoint_does_not_replace_a_zipped_package(job, onert_train, tmp_path):
    (package := tmp_path / "m.zip").write_bytes(zipped(package_members() | {"model.circle": job.model.read_bytes()}))
    assert "would overwrite" in onert_train(package, *job.arguments[1:], "--export_checkpoint", package, code=1).err


def test_an_input_of_strings_is_refused(onert_train, tmp_path):
    model = chain(1)
    model.graph.tensors[0].type = model.schema.TensorType.STRING
    assert "has the type string" in onert_train(*Job(tmp_path, model).arguments, code=255).err


def test_missing_settings_are_listed(job, onert_train):
    assert "--loss, --optimizer, --loss_reduction_type" in onert_train(*job.arguments[:7], code=255).err


def test_checkpoints_of_other_runs_are_refused(job, onert_train, tmp_path):
    onert_train(*job.arguments, "--export_checkpoint", tmp_path / "m.ckpt")
    resume = [*job.arguments[1:], "--checkpoint", tmp_path / "m.ckpt"]
    assert "saved by adam" in onert_train(job.model, *resume, "--optimizer=1", code=255).err
    assert "is 4, and 6 was expected" in onert_train(chain(3).save(tmp_path / "3.circle"), *resume, code=255).err
    # As many tensors, so onert would load it.
    wider = ModelBuilder("circle")
    last = wider.input([1, 3])
    for rows, columns in ((5, 3), (3, 5)):
        inputs = [last, wider.constant(np.ones((rows, columns))), wider.constant(np.ones(rows))]
        last = wider.add("FULLY_CONNECTED", inputs, [1, rows], "FullyConnectedOptions")
    refusal = onert_train(wider.outputs(last).save(tmp_path / "5.circle"), *resume, code=255).err
    assert "takes 60 bytes, and it has 36" in refusal


def test_a_constant_that_is_no_weight_stays_and_must_match(onert_train, tmp_path):
    def shifted(by):
        model = chain(1)
        return model.outputs(model.add("ADD", [3, model.constant([[by, 2.0, 3.0]])], [1, 3], "AddOptions"))

    job = Job(tmp_path, shifted(1.0))
    onert_train(*job.arguments, "--export_checkpoint", tmp_path / "m.ckpt", "--export_circle", tmp_path / "out.circle")
    assert constants(tmp_path / "out.circle")[4].tolist() == [1, 2, 3]
    shifted(5.0).save(job.model)
    assert "not a weight" in onert_train(*job.arguments, "--checkpoint", tmp_path / "m.ckpt", code=255).err
