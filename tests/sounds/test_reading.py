import re
import sys

import numpy as np
import pytest

import onert_cli
from onert_cli.data.sound.resampling import resample
from onert_cli.errors import DataError, UsageError
from tests.sounds.support import RATE, WINDOW, echo, listener, save, save_classes, tone
from tests.support.described import heard_in_mediapipe, save_with_rate


@pytest.fixture
def mirror(tmp_path):
    return save_with_rate(echo(), tmp_path / "echo.tflite")


@pytest.mark.parametrize("rate", [8000, 11025, 16000, 22050, 44100, 48000])
@pytest.mark.parametrize("channels", [1, 2])
def test_a_short_clip_is_what_mediapipe_sends(mirror, tmp_path, rate, channels):
    sound = np.random.default_rng(0).uniform(-0.5, 0.5, (rate * 7 // 100, channels))
    own = onert_cli.predict(mirror, save(tmp_path / "a.wav", sound, rate, subtype="FLOAT"))
    np.testing.assert_allclose(own, heard_in_mediapipe(mirror, sound, rate), atol=1e-5)


@pytest.mark.parametrize(("windows", "fills"), [(2.5, [1, 1, 0.5]), (2.1, [1, 1, 0]), (3, [1, 1, 1])])
def test_a_long_clip_gets_the_mean_of_mediapipes_windows(mirror, tmp_path, windows, fills):
    sound = np.random.default_rng(0).uniform(-0.5, 0.5, round(windows * WINDOW))
    own = onert_cli.predict(mirror, save(tmp_path / "a.wav", sound, subtype="FLOAT"), batch_size=2)
    np.testing.assert_allclose(own[0], np.average(heard_in_mediapipe(mirror, sound, RATE), 0, fills), atol=1e-6)


@pytest.mark.parametrize("rate", [8000, 44100])
def test_blocks_do_not_show_in_the_result(rate):
    sound = np.random.default_rng(0).normal(size=(5000, 2)).astype(np.float32)
    whole, pieces = (
        np.concatenate([*resample(each, 2, rate, RATE)]) for each in ([sound], np.split(sound, [1, 3, 999]))
    )
    np.testing.assert_allclose(pieces, whole, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "options", "tolerance"),
    [
        ("a.wav", {"subtype": "PCM_U8"}, 0.01),
        ("a.WAV", {"subtype": "PCM_24"}, 1e-4),
        ("a.wav", {"format": "WAVEX"}, 1e-4),
        ("a.wav", {"format": "FLAC"}, 1e-4),
        ("é =.flac", {}, 1e-4),
        ("a.ogg", {}, 0.05),
        ("a.mp3", {}, 0.05),
        ("a.aiff", {}, 1e-4),
    ],
)
def test_each_format_gives_the_same_sound(mirror, tmp_path, name, options, tolerance):
    own = onert_cli.predict(mirror, save(tmp_path / name, tone(500), **options))
    assert np.abs(own[0] - tone(500)).mean() < tolerance


@pytest.mark.parametrize(("shape", "axes"), [((1, 800, 2), (0, 1)), ((1, 2, 800), (1, 0)), ((1, 1600), (0, 1))])
def test_two_channels(tmp_path, shape, axes):
    sound = np.stack([tone(300, 0.05), tone(900, 0.05)], 1)
    model = save_with_rate(echo(*shape), tmp_path / "m.tflite", channels=2)
    own = onert_cli.predict(model, save(tmp_path / "a.wav", sound))
    np.testing.assert_allclose(own[0], sound.transpose(axes).ravel(), atol=1e-4)


def test_an_int16_input_gets_the_samples_as_stored(tmp_path):
    sound = np.random.default_rng(0).integers(-32768, 32768, WINDOW).astype(np.int16)
    model = echo(1, WINDOW, dtype="int16").save(tmp_path / "m.tflite")
    np.testing.assert_array_equal(onert_cli.predict(model, save(tmp_path / "a.wav", sound), sample_rate=RATE)[0], sound)


def test_without_metadata_the_files_must_agree_on_a_rate(tmp_path):
    model, clips = listener().save(tmp_path / "m.tflite"), save_classes(tmp_path / "clips")
    result = onert_cli.evaluate(model, clips)
    assert result["accuracy"] == 1
    assert "taken to be the files' own, 16,000 Hz" in result["warnings"][0]
    save(clips / "hum/slow.wav", tone(300, rate=8000), 8000)
    with pytest.raises(DataError, match=r"slow.wav has 8,000 Hz.*--sample-rate"):
        onert_cli.evaluate(model, clips)
    result = onert_cli.evaluate(model, clips, sample_rate=RATE)
    assert (result["accuracy"], result["warnings"], result["preprocessing"][0]["origin"]) == (1, [], "flags")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (echo(1, 49, 40), "--frontend micro"),
        (echo(1, 16, 96), "--frontend openwakeword"),
        (echo(1, 1960), "--frontend"),
    ],
)
def test_features_are_not_taken_for_a_waveform(tmp_path, model, message):
    with pytest.raises(DataError, match=message):
        onert_cli.predict(model.save(tmp_path / "m.tflite"), save(tmp_path / "a.wav", tone(300, 1)))


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("b.wav", lambda path: path.write_bytes(b""), "b.wav is damaged"),
        ("b.m4a", lambda path: path.write_bytes(b"\0\0\0\x20ftypM4A " + bytes(99)), "Convert it to WAV"),
        ("b.wav", lambda path: save(path, np.zeros(0)), "b.wav holds no sound"),
        ("b.wav", lambda path: save(path, np.r_[np.zeros(800), np.nan], subtype="FLOAT"), "nan at 0.050 s"),
        ("b.wav", lambda path: save(path, np.full(9, 3000.0), subtype="FLOAT"), "runs from -1 to 1"),
        ("b.wav", lambda path: save(path, np.zeros((9, 65))), "limit of 64 channels"),
        ("b.wav", lambda path: save(path, np.zeros(9), 800_000), "limit of 768,000 samples"),
        ("b.wav", lambda path: save(path, np.zeros(9), 1), "has 1 samples a second"),
    ],
)
def test_a_bad_file_is_named(mirror, tmp_path, name, write, message):
    write(save(tmp_path / "clips/a.wav", tone(300)).with_name(name))
    with pytest.raises(DataError, match=re.escape(message)):
        onert_cli.predict(mirror, tmp_path / "clips")


def test_a_file_that_is_cut_short_gets_a_warning(mirror, tmp_path):
    path = save(tmp_path / "a.wav", tone(300))
    path.write_bytes(path.read_bytes()[:-1000])
    assert "a.wav is cut short" in onert_cli.predict(mirror, path, answers=True)["warnings"][0]


def test_a_missing_library_gives_the_install_line(mirror, tmp_path, monkeypatch):
    path = save(tmp_path / "a.wav", tone(300))
    monkeypatch.setitem(sys.modules, "soundfile", None)
    with pytest.raises(onert_cli.OnertTrainError, match=re.escape("pip install 'onert-train[audio]'")):
        onert_cli.predict(mirror, path)


@pytest.mark.parametrize("option", [{"sample_rate": RATE}, {"frontend": "micro"}, {"window_step": 1}, {"columns": "a"}])
def test_a_flag_that_has_no_effect_is_refused(mirror, option):
    with pytest.raises(UsageError, match="is for"):
        onert_cli.predict(mirror, np.zeros((1, WINDOW)), **option)
