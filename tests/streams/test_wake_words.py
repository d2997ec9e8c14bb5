"""The wake-word task on a small listener, with pymicro-wakeword as the judge."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import onert_cli
from onert_cli.errors import DataError, RejectedError, UsageError
from onert_cli.tasks.triggers import Listening, Triggers
from onert_cli.tasks.wake_word import peak_loss
from tests.sounds.support import RATE, save
from tests.streams.clients import share_triggered, smoothed_scores
from tests.streams.support import listener, save_words, say, write_manifest
from tests.support.builder import ModelBuilder
from tests.support.samples import dense, mlp

OPTIONS = {"positive": "rising", "lr": 0.03, "epochs": 60}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wake")
    return onert_cli.fit(listener(folder), save_words(folder / "clips"), output=folder / "new.tflite", **OPTIONS)


@pytest.fixture
def clips(trained):
    return Path(trained["output"]).with_name("clips")


def test_the_client_hears_the_new_word_and_no_other(trained, clips):
    assert share_triggered(trained["manifest"], clips / "rising") == trained["after"]["found"] == 1
    assert (
        share_triggered(trained["manifest"], clips / "falling", clips / "flat")
        == trained["after"]["false_triggers"]
        == 0
    )


def test_the_new_manifest_differs_in_its_model_and_its_word(trained):
    old, new = (
        json.loads(path.read_text())
        for path in (Path(trained["model"]).with_suffix(".json"), Path(trained["manifest"]))
    )
    assert new == old | {"model": "new.tflite", "wake_word": "rising"}
    assert sorted(path.name for path in Path(trained["output"]).parent.glob("new*")) == ["new.json", "new.tflite"]


def test_it_says_what_its_data_cannot_show(trained):
    assert any("too few to judge false triggers by: 12 clips" in each for each in trained["warnings"])
    assert any("lack its old one" in each for each in trained["warnings"])


def test_a_known_word_keeps_its_name_and_needs_no_negatives(trained, clips, tmp_path):
    save_words(tmp_path / "clips", words=["rising"]).joinpath("rising").rename(tmp_path / "clips/me")
    result = onert_cli.fit(
        trained["output"], tmp_path / "clips", output=tmp_path / "m.tflite", **OPTIONS | {"positive": "me"}
    )
    assert json.loads(Path(result["manifest"]).read_text())["wake_word"] == "rising"
    assert "reverse" in result["settings"]["augment"]
    assert any("No negatives" in each for each in result["warnings"])
    assert [share_triggered(result["manifest"], clips / word) for word in ("rising", "falling")] == [1, 0]


def test_each_trigger_of_a_long_recording_counts(trained, tmp_path):
    pause = np.zeros(4 * RATE)
    sound = np.concatenate(
        [part for number in range(10) for part in (say(("rising", "flat")[number % 2], number), pause)]
    )
    path = save(tmp_path / "television.wav", sound)
    scores, cutoff = smoothed_scores(trained["manifest"], path)
    heard = np.flatnonzero(scores > cutoff)
    assert np.count_nonzero(np.diff(heard, prepend=-999) > 100) == 5
    with pytest.raises(RejectedError) as caught:
        onert_cli.evaluate(trained["output"], path, positive="rising", require="false_triggers_per_hour<=1")
    score = caught.value.result
    assert (score["false_trigger_count"], score["found"]) == (5, None)
    assert score["false_triggers_per_hour"] == pytest.approx(5 * 3600 * RATE / len(sound))
    (answer,) = onert_cli.predict(trained["output"], path, answers=True)["answers"]
    assert (answer["class"], answer["triggers"], answer["peak"]) == ("rising", 5, pytest.approx(scores.max(), abs=0.01))


@pytest.mark.parametrize("piece", [1, 2, 7, 100])
def test_triggers_do_not_depend_on_how_the_scores_are_cut(piece):
    scores, triggers = np.zeros(100, np.float32), Triggers(Listening(0.5, 3, step_seconds=0.1))
    scores[[5, 6, 7, 12, 13, 40, 70, 71]] = 1
    for start in range(0, 100, piece):
        triggers.add(scores[start : start + piece])
    assert (triggers.count, triggers.peak, triggers.peak_step) == (2, 1, 7)


@pytest.mark.parametrize("has_logits", [True, False])
@pytest.mark.parametrize("is_positive", [0, 1])
def test_the_loss_is_of_the_peak_and_matches_finite_differences(has_logits, is_positive):
    logits, step = np.random.default_rng(0).normal(0, 3, (2, 20)) * [[1], [1e-8]]
    probabilities = 1 / (1 + np.exp(-logits))
    scores, label = logits if has_logits else probabilities, np.array([is_positive, 0, 16])

    def loss(values):
        return peak_loss(Listening(window=4), has_logits, [values], label, np.ones(2))

    peak = max(probabilities[at : at + 4].mean() for at in range(13))
    assert loss(scores)[0] == pytest.approx(-np.log(peak if is_positive else 1 - peak))
    higher = peak_loss(Listening(window=4), has_logits, [scores + 1e-3, scores], label, np.ones(2))
    assert (higher[0], *map(list, higher[1])) == (loss(scores)[0], [0] * 20, list(loss(scores)[1][0]))
    assert loss(scores)[1][0] @ step == pytest.approx((loss(scores + step)[0] - loss(scores - step)[0]) / 2, 1e-5)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, UsageError, "'falling', 'flat', 'rising'. Name the one that should trigger"),
        ({"positive": "rise"}, DataError, "has no class 'rise'"),
        ({"positive": "rising", "loss": "mse"}, UsageError, "has its own loss"),
        ({"positive": "rising", "classes": 3}, UsageError, "takes no new classes"),
    ],
)
def test_wrong_usage(options, error, message, clips, tmp_path):
    with pytest.raises(error, match=message):
        onert_cli.fit(listener(tmp_path), clips, **options)


def test_a_true_clip_holds_one_word(tmp_path):
    save(tmp_path / "clips/rising/long.wav", np.zeros(31 * RATE + 9))
    with pytest.raises(DataError, match=r"long.wav: 32 is past the limit of 30 seconds"):
        onert_cli.fit(listener(tmp_path), tmp_path / "clips", positive="rising")


def test_no_other_file_is_taken_for_the_new_manifest(clips, tmp_path, command_line):
    model, before = listener(tmp_path), (tmp_path / "model.json").read_bytes()
    (tmp_path / "other.json").write_bytes(before)
    for options, message in [
        ({"output": tmp_path / "other.tflite"}, r"would replace .*other\.json"),
        ({"output": tmp_path / "z.tflite", "checkpoint": tmp_path / "z.json"}, "would overwrite the manifest"),
        ({"report": tmp_path / "model.json"}, "would overwrite a model's manifest"),
    ]:
        with pytest.raises(UsageError, match=message):
            onert_cli.fit(model, clips, **options, **OPTIONS)
    assert "a model's manifest" in command_line("predict", model, "--data", clips, "-o", tmp_path / "model.json").err
    for name, has_manifest in (("model.h", False), ("new.tflite", True)):
        result = onert_cli.fit(model, clips, output=tmp_path / name, positive="rising", epochs=0)
        assert ("manifest" in result) == has_manifest
    assert (tmp_path / "model.json").read_bytes() == before


def test_a_model_that_stays_high_triggers_every_second():
    assert Triggers(Listening(step_seconds=0.03)).add(np.ones(2000, np.float32)).count == 59


def test_a_deaf_model_is_not_written(clips, tmp_path):
    with pytest.raises(RejectedError, match="finds 'rising' in no clip"):
        onert_cli.fit(listener(tmp_path), clips, **OPTIONS | {"epochs": 1, "augment": "none"})
    with pytest.raises(DataError, match="no clip of 'rising', so a deaf model would score best"):
        onert_cli.fit(listener(tmp_path), clips, val_data=clips / "flat", **OPTIONS)


@pytest.mark.parametrize("shape", [[1, 64, 96, 1], [1, 64, 96]])
def test_grey_pictures_as_wide_as_open_wake_word_s_rows_are_no_streams(shape, tmp_path):
    model = ModelBuilder()
    model.outputs(model.add("LOGISTIC", [dense(model, model.input(shape), np.ones((1, 64 * 96)))], [1, 1]))
    for name in ("a", "b"):
        (tmp_path / "set" / name).mkdir(parents=True)
        Image.new("L", (96, 64), 9).save(tmp_path / "set" / name / "0.png")
    assert onert_cli.evaluate(path := model.save(tmp_path / "m.tflite"), tmp_path / "set")["accuracy"] == 0.5
    assert ("wake_word" in onert_cli.inspect(path)) == (len(shape) == 3)


@pytest.mark.parametrize(("labels", "options"), [(np.eye(4, 20, dtype=int), {}), ([0, 1, 2, 0], {"classes": 3})])
def test_the_validation_labels_do_not_make_a_wake_word_of_another_task(labels, options, tmp_path):
    x = np.random.default_rng(0).integers(-128, 128, (4, 60, 40), np.int8)
    result = onert_cli.fit(listener(tmp_path), x, labels, val_data=x, val_labels=[0, 1, 0, 1], epochs=0, **options)
    assert (result["task"], result["scored_samples"]) == ("classification", 4)


def test_a_folder_s_whole_name_is_its_class(trained, clips, tmp_path):
    folder = shutil.copytree(clips / "rising", tmp_path / "rising.v2")
    assert onert_cli.evaluate(trained["output"], folder, positive="rising.v2")["found"] == 1


def test_a_folder_with_an_array_s_suffix_in_its_path_holds_clips(clips, tmp_path):
    copy = shutil.copytree(clips, tmp_path / "takes.raw/clips.bin")
    assert onert_cli.evaluate(listener(tmp_path), copy, positive="rising")["task"] == "wake-word"


def test_the_old_word_beside_a_positive_folder_is_not_taken_for_it(clips, tmp_path):
    for name, word in (("positive", "rising"), ("old_word", "flat")):
        shutil.copytree(clips / word, tmp_path / "clips" / name)
    with pytest.raises(UsageError, match="Name the one that should trigger"):
        onert_cli.evaluate(listener(tmp_path), tmp_path / "clips")
    with pytest.raises(UsageError, match="Pass --positive 'flat' if it should trigger the model, or"):
        onert_cli.evaluate(listener(tmp_path), clips / "flat")


def test_a_baseline_is_scored_on_the_same_word(trained, clips, tmp_path):
    old = shutil.copy(trained["output"], tmp_path / "old.tflite")
    write_manifest(old, "flat")
    result = onert_cli.evaluate(trained["output"], clips, baseline=old)
    assert (result["baseline"]["better"], result["baseline"]["worse"]) == (0, 0)


def test_features_may_be_the_front_ends_own_integers(tmp_path):
    stored = np.random.default_rng(0).integers(0, 600, (3, 60, 40), np.uint16)
    raw, scaled = (onert_cli.predict(listener(tmp_path), each) for each in (stored, stored / 25.6))
    np.testing.assert_allclose(raw, scaled, atol=1 / 256)
    assert np.ptp(scaled) > 0.05


def test_a_manifest_is_found_by_the_model_that_it_names_and_is_checked(clips, tmp_path):
    model = listener(tmp_path)
    (tmp_path / "model.json").rename(tmp_path / "other.json")
    assert onert_cli.inspect(model)["wake_word"]["cutoff"] == 0.8
    write_manifest(model, probability_cutoff=97)
    with pytest.raises(DataError, match=r"model.json: micro.probability_cutoff must be between 0 and 1, not 97"):
        onert_cli.evaluate(model, clips, positive="rising")


def test_without_a_manifest_it_says_what_it_assumes(clips, tmp_path):
    result = onert_cli.fit(listener(tmp_path, manifest=False), clips, positive="rising", epochs=0)
    assert "manifest" not in result
    for each in (result, onert_cli.predict(result["model"], clips, answers=True)):
        assert "the mean of 5 scores passes 0.9" in each["warnings"][0]


def test_positive_makes_a_yes_or_a_no_of_any_classes(tmp_path):
    path, x = mlp((4, 1), ending="LOGISTIC").save(tmp_path / "m.tflite"), np.random.default_rng(0).normal(size=(30, 4))
    names = np.array(["cat", "dog", "fox"] * 10)
    named, numbered = onert_cli.evaluate(path, x, names, positive="Dog"), onert_cli.evaluate(path, x, names == "dog")
    assert (named["loss"], named["confusion"]) == (numbered["loss"], numbered["confusion"])
    with pytest.raises(UsageError, match="an output of one score"):
        onert_cli.evaluate(mlp().save(path), x, names, positive="dog")
