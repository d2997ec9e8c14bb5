import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from pymicro_features import MicroFrontend

import onert_cli
from onert_cli.data.sound.micro_features import integer_features
from onert_cli.errors import DataError, UsageError
from tests.sounds.support import echo, save, tone
from tests.support.builder import ModelBuilder
from tests.support.samples import dense

RANDOM = np.random.default_rng(0)
SWELLING = np.geomspace(1, 20000, 16000)
SOUNDS = {
    "silence": np.zeros(16000),
    "faint noise": RANDOM.normal(0, 2, 16000),
    "swelling noise": RANDOM.normal(0, 1, 16000) * SWELLING,
    "fading tone": tone(440, 1) * SWELLING[::-1],
    "clipped noise": RANDOM.normal(0, 30000, 16000),
}


def on_the_device(sound):
    """tflite-micro's own C code, whose binding has a step of 10 ms and no other."""
    front_end = MicroFrontend()
    frames = (front_end.process_samples(chunk.tobytes()).features for chunk in sound.reshape(-1, 160))
    return np.array([frame for frame in frames if frame])


def stored(sound):
    return sound.clip(-32768, 32767).astype(np.int16)


@pytest.mark.parametrize("name", SOUNDS)
def test_micro_features_are_the_devices_to_the_bit(name):
    sound = stored(SOUNDS[name])
    np.testing.assert_array_equal(integer_features(sound[None], 160)[0], np.rint(on_the_device(sound) * 25.6))


def test_a_float_input_gets_them_scaled_and_an_int8_one_as_firmware_rounds(tmp_path):
    sound = stored(SOUNDS["swelling noise"])
    clip, expected = save(tmp_path / "a.wav", sound), on_the_device(sound).ravel()
    real = onert_cli.predict(echo(1, 98, 40).save(tmp_path / "f.tflite"), clip, frontend="micro-10ms")
    np.testing.assert_allclose(real[0], expected, rtol=1e-6)
    model = ModelBuilder()
    x = model.input([1, 3920], "int8", scale=1.0)
    model.outputs(model.add("DEQUANTIZE", [x], [1, 3920])).save(tmp_path / "q.tflite")
    whole = onert_cli.predict(tmp_path / "q.tflite", clip, frontend="micro-10ms")
    np.testing.assert_array_equal(whole[0], np.minimum((np.rint(expected * 25.6) * 256 + 333) // 666 - 128, 127))


def test_micro_speech_learns_new_words(corpus, tasks, tmp_path):
    for part in ("train", "test"):
        for word in ("one", "six"):
            (tmp_path / "words" / part).mkdir(parents=True, exist_ok=True)
            (tmp_path / "words" / part / word).symlink_to(tasks / "digits" / part / word)
    model = corpus / "public/tflm_micro_speech_int8.tflite"
    assert "--frontend micro" in onert_cli.inspect(model)["fit_command"]
    options = {"frontend": "micro", "classes": 2, "epochs": 5, "lr": 0.003}
    result = onert_cli.fit(model, tmp_path / "words", output=tmp_path / "out.tflite", **options)
    assert result["test"]["after"]["accuracy"] > 0.9


@pytest.fixture
def shared_models(tmp_path):
    """Stand-ins of the same shapes as openWakeWord's."""
    for name, shape, width in (("melspectrogram", [1, 1760], 256), ("embedding_model", [1, 76, 32, 1], 96)):
        model = ModelBuilder()
        weights = np.random.default_rng(width).normal(0, 0.01, (width, np.prod(shape)))
        model.outputs(dense(model, model.input(shape), weights)).save(tmp_path / f"{name}.tflite")
    return tmp_path


def streamed(folder, sound):
    """The last embeddings, as openWakeWord makes them from 80 ms at a time."""

    def run(name, x):
        interpreter = Interpreter(str(folder / f"{name}.tflite"))
        interpreter.allocate_tensors()
        details = interpreter.get_input_details()[0]
        interpreter.set_tensor(details["index"], np.float32(x).reshape(details["shape"]))
        interpreter.invoke()
        return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])

    sound, mels, embeddings = np.pad(sound, (480 + 30 * 1280 - len(sound), 0)), np.ones((76, 32)), []
    for end in range(1760, len(sound) + 1, 1280):
        mels = np.vstack([mels, run("melspectrogram", sound[end - 1760 : end]).reshape(8, 32) / 10 + 2])
        embeddings.append(run("embedding_model", mels[-76:]))
    return np.ravel(embeddings[-16:])


def test_open_wake_word_gets_the_embeddings_at_the_clips_end(shared_models, tmp_path):
    sound, model = stored(SOUNDS["swelling noise"]), echo(1, 16, 96).save(tmp_path / "word.tflite")
    own = onert_cli.predict(model, save(tmp_path / "a.wav", sound), frontend="openwakeword")
    np.testing.assert_allclose(own[0], streamed(shared_models, sound), rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize(
    ("shape", "options", "error", "message"),
    [
        ((1, 16, 96), {"frontend": "openwakeword"}, DataError, "are not both in"),
        ((1, 49, 10), {"frontend": "micro"}, DataError, "rows of 40 features"),
        ((1, 49, 40), {"frontend": "mfcc"}, UsageError, "--frontend takes micro"),
        ((1, 49, 40), {"frontend": "micro", "sample_rate": 8000}, UsageError, "works at 16000 Hz"),
    ],
)
def test_a_front_end_that_cannot_be_used(tmp_path, shape, options, error, message):
    with pytest.raises(error, match=message):
        onert_cli.predict(echo(*shape).save(tmp_path / "m.tflite"), save(tmp_path / "a.wav", tone(300)), **options)
