import numpy as np
import pytest
import soundfile

import onert_cli
from onert_cli.data.augmentation import augment
from onert_cli.data.dataset import split
from onert_cli.errors import DataError, UsageError
from onert_cli.events import Events
from onert_cli.formats import read_model
from onert_cli.network.loading import Loader
from onert_cli.options import FitOptions
from onert_cli.training.trials import make_folds
from tests.sounds.support import WINDOW, listener, save, save_classes, tone
from tests.support.described import heard_in_mediapipe, save_with_rate


@pytest.fixture
def model(tmp_path):
    return save_with_rate(listener(), tmp_path / "m.tflite")


def opened(model, clips):
    return Loader(read_model(model), FitOptions(), Events()).labelled([(None, clips)], [], None)[1]


def clips_of(dataset):
    return {dataset.feeds[0].source.locate(index) for index in dataset.members}


def test_each_clip_counts_once_however_long_it_is(model, tmp_path):
    clips = save_classes(tmp_path / "clips", each=2)
    save(clips / "hum/long.wav", np.r_[tone(900, 0.1), tone(300, 0.5)])
    save(clips / "whistle/wrong.wav", tone(300, 2))
    result = onert_cli.evaluate(model, clips, batch_size=4, report=tmp_path / "r.html")
    assert (result["samples"], result["windows"], result["confusion"]) == (6, 30, [[0, 0, 3], [1, 0, 1], [1, 1, 2]])
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "whistle/wrong.wav" in page
    assert "long.wav" not in page


def test_labels_in_order_are_for_clips(model, tmp_path):
    save(tmp_path / "clips/1.wav", tone(900, 0.3))
    save(tmp_path / "clips/2.wav", tone(300, 0.2))
    assert onert_cli.evaluate(model, tmp_path / "clips", [1, 0])["accuracy"] == 1


def test_a_clip_stays_on_one_side_of_every_split(model, tmp_path):
    dataset = opened(model, save_classes(tmp_path / "clips", each=5, seconds=0.5))
    folds = [[dataset.subset(places) for places in fold] for fold in make_folds(dataset)]
    assert len(folds) == 4
    for training, held_out in [*folds, *(split(dataset, 0.4, seed) for seed in range(3))]:
        assert clips_of(training).isdisjoint(clips_of(held_out))
        assert len(training) + len(held_out) == 50
    assert sorted(split(dataset, 0.4, 0)[1].answered().classes()) == [0, 0, 1, 1]


def test_one_recording_of_each_class_trains_but_cannot_be_split(model, tmp_path):
    clips = save_classes(tmp_path / "clips", each=1, seconds=1)
    assert onert_cli.fit(model, clips)["after"]["accuracy"] == 1
    with pytest.raises(DataError, match="more than one clip"):
        onert_cli.fit(model, clips, val_split=0.2)


@pytest.mark.parametrize("kind", ["shift", "gain", "noise"])
def test_each_augmentation_does_its_one_thing(model, tmp_path, kind):
    for name in ("hum", "whistle"):
        save(tmp_path / f"clips/{name}/a.wav", np.full(800, 0.25))
    dataset = augment(opened(model, tmp_path / "clips"), kind, 0, [])[0]
    versions = np.concatenate([dataset.augmentation(epoch).feeds[0].take(np.arange(1)) for epoch in range(40)])
    plain = dataset.feeds[0].take(np.arange(1))[0]
    if kind == "shift":
        starts = versions.argmax(1)
        assert 0 <= starts.min() < 0.1 * WINDOW < starts.max() <= 0.2 * WINDOW
        np.testing.assert_array_equal(versions, [np.roll(plain, start) for start in starts])
    elif kind == "gain":
        gains = versions[:, 0] / 0.25
        assert 0.5 < gains.min() < 0.7 < 1.5 < gains.max() < 2
        np.testing.assert_allclose(versions, np.outer(gains, plain), rtol=1e-6)
    else:
        levels = (versions - plain).std(1) / 0.25
        assert 10 < np.count_nonzero(levels) < 30
        assert 0.03 < levels.max() < 0.11


def test_a_fit_repeats_on_any_number_of_threads_and_names_its_augmentation(model, tmp_path):
    clips, options = save_classes(tmp_path / "clips", seconds=0.2), {"epochs": 3, "lr": 0.01, "val_split": 0.25}
    one, two = (onert_cli.fit(model, clips, threads=count, keep="last", **options) for count in (1, 2))
    assert one["settings"]["augment"] == "shift,noise,gain"
    assert (one["samples"], one["windows"], one["scored_samples"]) == (6, 12, 2)
    assert one["after"]["loss"] == pytest.approx(two["after"]["loss"], rel=1e-4)
    assert one["after"]["loss"] < one["before"]["loss"]
    with pytest.raises(UsageError, match="flip is for pictures"):
        onert_cli.fit(model, clips, augment="flip")


def test_yamnet_hears_spoken_digits_as_in_mediapipe(corpus, tasks):
    model, clip = corpus / "public/sup_yamnet_meta.tflite", tasks / "digits/test/one/1_theo_0.wav"
    own, deployed = onert_cli.predict(model, clip), heard_in_mediapipe(model, *soundfile.read(clip))
    assert own.argmax() == deployed.argmax()
    # Its scores come in steps of 1/256, and MediaPipe runs XNNPACK's int8 kernels.
    np.testing.assert_allclose(own, deployed, atol=0.15)
