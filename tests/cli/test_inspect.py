import shlex

import numpy as np
import pytest

import onert_cli
from tests.support.builder import ModelBuilder
from tests.support.samples import SAMPLES, changed, dense, digits
from tests.workflow.support import save_pictures


@pytest.mark.parametrize("columns", [80, 120])
def test_long_names_fit_and_can_still_be_copied(command_line, tmp_path, monkeypatch, columns):
    model = ModelBuilder()
    x = model.input([1, 2], name="serving/" * 40)
    for number in range(2):
        x = dense(model, x, np.eye(2) + number, np.ones(2), "block[0]/层/" * 30 + f"dense{number}")
    model.outputs(x).save(tmp_path / "m.tflite")
    monkeypatch.setenv("COLUMNS", str(columns))
    lines = command_line("inspect", "m.tflite", "--plan").out.splitlines()
    assert max(len(line) + line.count("层") for line in lines) <= columns
    shown = next(line for line in lines if line.startswith("FULLY")).split()[-1]
    result = onert_cli.fit("m.tflite", np.eye(2), np.eye(2) * 9, train=shown, epochs=1, lr=0.01)
    assert {name.split("/")[-2] for name in changed("m.tflite", result["output"])} == {"dense0"}


def test_it_ends_with_a_command_that_runs(command_line, tmp_path):
    x, y = digits(count=40)
    save_pictures(tmp_path / "pictures", np.uint8(x.reshape(40, 16, 16)), y.astype(str))
    program, *arguments = shlex.split(command_line("inspect", SAMPLES / "digits.tflite").out.splitlines()[-1])
    assert (program, arguments[2:]) == ("onert-train", ["--data", "pictures/"])
    assert command_line(*arguments, "--epochs=0", "--input-std=1", "-o", "out.tflite").code == 0


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("public/sup_yamnet_meta", "--data sounds/"),
        ("public/sup_text_regex_meta", "--data sentences.csv --label-column label"),
        ("public/sup_ssd_mobilenet_uint8_meta", "--data images/ --labels annotations.json"),
        ("public/ex_mobilenet_v2_embedder_meta", "--data pictures/ --classes auto"),
        ("public/hand_keypoint", "--data table.csv --label-column label"),
        ("public/tiny_kws_dscnn_int8", "--data x.npy --labels y.npy"),
        ("public/tiny_ad_autoenc_f32", "--data x.npy --labels y.npy"),
        ("public/mp_selfie_seg_f16", "--data images/ --labels masks/"),
        ("public/tiny_streaming_ww_int8", "--data x.npy --labels y.npy"),
        ("public/torch_mobilenet_v2_int8", "--data pictures/"),
        ("models/forecaster_int8", "--data readings.csv --label-column label --window-step 1"),
        ("models/st_deeplabv3_int8", "--data images/ --labels masks/"),
    ],
)
def test_each_kind_of_model_gets_its_own(corpus, tasks, model, flags):
    path = (tasks if model.startswith("models") else corpus) / f"{model}.tflite"
    assert onert_cli.inspect(path)["fit_command"].endswith(f".tflite {flags}")
