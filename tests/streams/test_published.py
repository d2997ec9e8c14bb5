"""Published streaming models, against the runtimes that they are deployed on."""

import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import soundfile
from numpy.lib.stride_tricks import sliding_window_view

import onert_cli
from onert_cli.data.sound.micro_features import MicroFrontEnd
from tests.streams.clients import share_triggered
from tests.support.runtimes import run_micro, run_streams

STEPS = 1000


@pytest.fixture(scope="module")
def speech(tasks):
    return np.concatenate([soundfile.read(path, dtype="f4")[0] for path in sorted(tasks.glob("wake/train/*/*"))[::13]])


def spectra(sound):
    return np.abs(np.fft.rfft(sliding_window_view(sound, 512)[::128][:STEPS])).astype("f4")


@pytest.fixture
def find(tasks, corpus):
    return lambda name: next(path for path in (tasks / "models" / name, corpus / "public" / name) if path.exists())


def linked(folder, tasks, **classes):
    """Each class from some clips of some words."""
    for name, (words, part) in classes.items():
        (folder / name).mkdir(parents=True)
        for path in (path for word in words.split() for path in sorted((tasks / "wake/train" / word).iterdir())[part]):
            (folder / name / path.name).symlink_to(path)
    return folder


@pytest.mark.parametrize("name", ["mww_alexa_v1", "mww_alexa_v2", "mww_vad_v2", "mww_okay_nabu_v2_int8"])
def test_a_thousand_steps_of_a_wake_word_match_litert(name, find, speech):
    step_ms, frames = (20, 1) if name.endswith("v1") else (10, 3)
    x = MicroFrontEnd(step_ms, True).features(speech[None])[0, : STEPS * frames].reshape(STEPS, frames, 40)
    (wanted,) = run_streams(path := find(f"{name}.tflite"), [x], kernels="xnnpack")
    assert np.ptp(wanted) > 0.1
    np.testing.assert_allclose(onert_cli.predict(path, x), wanted[:, 0], atol=2 / 256)


@pytest.mark.parametrize(("name", "feedback"), [("tflm_dtln_int8", {}), ("dtln_1_dynrange", {1: 1})])
def test_dtln_matches_litert_and_its_error_falls(name, feedback, find, speech, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.01, len(speech)).astype("f4")
    path, half = find(f"{name}.tflite"), len(speech) // 2
    (x, clean), (unseen, unseen_clean) = ((spectra((speech + noise)[at:]), spectra(speech[at:])) for at in (0, half))
    masks, unseen_masks = (np.minimum(a / (b + 1e-6), 1) for a, b in ((clean, x), (unseen_clean, unseen)))

    def litert(model, stream):
        return run_streams(model, [stream], feedback, "xnnpack")[0].reshape(STEPS, -1)

    # One value that rounds the other way moves every later one, so this is as near as two runtimes come.
    differences = np.abs(onert_cli.predict(path, x, state=feedback).reshape(STEPS, -1) - litert(path, x))
    assert differences.mean() < 1 / 256
    result = onert_cli.fit(path, x, masks, tmp_path / "m.tflite", state=feedback, lr=0.005, epochs=8, threads=1)
    assert np.abs(litert(result["output"], x) - masks).mean() == pytest.approx(result["after"]["mae"], 0.02)
    before, after = (np.square(litert(model, unseen) - unseen_masks).mean() for model in (path, result["output"]))
    assert after < 0.9 * before


def test_false_triggers_go_and_the_word_stays(find, tasks, speech, tmp_path):
    early, late, unseen = slice(12), slice(12, 24), slice(60, 80)
    sloppy = linked(tmp_path / "a", tasks, alexa=("alexa snowboy", early), other=("jarvis", early))
    first = onert_cli.fit(find("mww_alexa_v2.tflite"), sloppy, output=tmp_path / "a.tflite", lr=0.01, epochs=60)
    reports = linked(tmp_path / "b", tasks, alexa=("alexa", slice(12, 17)), false=("snowboy", late))
    second = onert_cli.fit(first["output"], reports, output=tmp_path / "b.tflite", lr=0.001, epochs=160)
    judged = linked(tmp_path / "c", tasks, alexa=("alexa", unseen), snowboy=("snowboy", unseen))
    shares = [
        share_triggered(each["manifest"], judged / word)
        for each, word in product((first, second), ("alexa", "snowboy"))
    ]
    assert min(shares[:3]) >= 0.8
    assert shares[3] <= 0.05
    pytest.importorskip("tflite_micro")
    x = MicroFrontEnd(10, True).features(speech[None])[0, :900].reshape(300, 3, 40)
    (micro,) = run_micro(Path(second["output"]).read_bytes(), [x], keeps_state=True)
    np.testing.assert_allclose(micro, run_streams(second["output"], [x], kernels="reference")[0], atol=0.03)
    assert micro.max() > 0.9


@pytest.mark.parametrize("name", ["alexa", "hey_jarvis"])
def test_open_wake_word_is_heard_as_its_runtime_hears_it(name, tasks, tmp_path):
    client = pytest.importorskip("pyopen_wakeword")
    models = shutil.copytree(Path(client.__file__).with_name("models"), tmp_path / "models")
    clips = linked(tmp_path / "clips", tasks, computer=("computer", slice(8)), other=("alexa jarvis", slice(8)))
    options = {"lr": 0.01, "epochs": 25, "augment": "none", "threads": 1}
    result = onert_cli.fit(models / f"{name}.tflite", clips, positive="computer", **options)

    def triggers(clip):
        model, features = client.OpenWakeWord.from_model(result["output"]), client.OpenWakeWordFeatures.from_builtin()
        sound = np.pad(soundfile.read(clip, dtype="int16")[0], (16000, 8000)).tobytes()
        return any(score > 0.5 for each in features.process_streaming(sound) for score in model.process_streaming(each))

    assert (result["after"]["found"], result["after"]["false_triggers"]) == (1, 0)
    assert [sum(map(triggers, sorted((clips / each).iterdir())[::2])) for each in ("computer", "other")] == [4, 0]
