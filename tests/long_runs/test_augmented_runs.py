"""Augmented runs that are stopped, or shared among ranks."""

import pytest

from tests.interop.support import assert_same_constants
from tests.long_runs.support import COMMAND, STOPPING, call
from tests.workflow.support import save_pictures
from tests.workflow.test_augmentation import photos, picture_model


@pytest.fixture(params=[[], ["--train-last=1"]], ids=["whole", "frozen front"])
def fit(request, tmp_path):
    model, folder = picture_model(tmp_path / "m.tflite"), save_pictures(tmp_path / "photos", photos(9), "abc" * 3)
    flags = ["--optimizer=sgd", "--lr=1e-4", "--epochs=3", "--batch-size=4", "--threads=1", *request.param]
    return ["fit", model, "--data", folder, "--augment=shift,zoom,flip,colour,noise", *flags]


def test_a_run_stopped_within_an_epoch_writes_the_same_bytes(fit, command_line, tmp_path):
    said = command_line(*fit, "-o", tmp_path / "alone").err
    assert "augment shift,zoom,flip,colour,noise" in said
    resuming = [*fit, "-o", tmp_path / "resumed", "--checkpoint", tmp_path / "run.ckpt", "--resume"]
    call(*STOPPING, "SIGTERM", "step", 4, *resuming, code=143)
    assert "after step 4." in command_line(*resuming).err
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "alone").read_bytes()


def test_two_ranks_give_the_weights_of_one_process(fit, command_line, mpiexec, tmp_path):
    command_line(*fit, "-o", tmp_path / "alone")
    command_line(*fit, "-o", tmp_path / "other", "--augment=none")
    mpiexec("-n", 2, *COMMAND, *fit, "-o", tmp_path / "shared")
    assert_same_constants(tmp_path / "shared", tmp_path / "alone", 1e-7)
    with pytest.raises(AssertionError):
        assert_same_constants(tmp_path / "other", tmp_path / "alone", 1e-6)
