"""What only the Python functions have."""

import dataclasses
import re
import typing

import numpy as np
import pytest

import onert_cli
from onert_cli import options
from onert_cli.api import keywords
from onert_cli.errors import DataError
from tests.support.builder import ModelBuilder
from tests.support.samples import dense, mlp, stored

X = np.random.default_rng(0).normal(size=(12, 4)).astype(np.float32)
Y = np.arange(12) % 3
PLAIN = {"optimizer": "sgd", "lr": 0.1, "epochs": 2, "batch_size": 5, "keep": "last"}


@pytest.fixture
def model(tmp_path):
    return mlp(ending="SOFTMAX").save(tmp_path / "m.tflite")


def weights_after(model, *data, **chosen):
    output = onert_cli.fit(model, *data, **(PLAIN | chosen))["output"]
    return np.concatenate([values for _, values in sorted(stored(output).items())])


@pytest.mark.parametrize(
    ("typed", "kind", "own"),
    [
        (keywords.FitKeywords, options.FitOptions, {"progress", "on_epoch"}),
        (keywords.EvaluateKeywords, options.EvaluateOptions, {"progress"}),
        (keywords.PredictKeywords, options.DataOptions, {"progress", "answers", "boxes", "draw", "prompt"}),
        (keywords.InspectKeywords, options.SelectionOptions, set()),
    ],
)
def test_the_typed_keywords_are_the_options(typed, kind, own):
    assert typed.__optional_keys__ == {field.name for field in dataclasses.fields(kind)} | own


@pytest.mark.parametrize("error", [onert_cli.OnertTrainError, TypeError])
def test_an_unknown_keyword(model, error):
    with pytest.raises(error, match=re.escape("fit() has no option 'epoch'. Did you mean 'epochs'?")):
        onert_cli.fit(model, X, Y, epoch=3)
    with pytest.raises(error, match="no option 'epochs'"):
        onert_cli.predict(model, X, epochs=3)


def test_only_a_bar_that_was_asked_for_is_shown(model, capsys):
    onert_cli.fit(model, X, Y, **PLAIN)
    assert capsys.readouterr() == ("", "")
    onert_cli.fit(model, X, Y, progress=True, **PLAIN)
    shown = capsys.readouterr()
    assert (shown.out, "Epoch 2/2" in shown.err) == ("", True)


def test_a_callback_sees_each_epoch_of_the_run_itself_and_can_end_it(model):
    seen = []
    stopped = weights_after(model, X, Y, epochs=9, on_epoch=lambda epoch: seen.append(epoch) or epoch["epoch"] == 2)
    np.testing.assert_array_equal(stopped, weights_after(model, X, Y))
    assert [epoch["epoch"] for epoch in seen] == [1, 2]
    seen.clear()
    assert onert_cli.fit(model, X, Y, epochs=5, keep="last", on_epoch=seen.append)["history"] == seen


def test_a_sample_of_weight_2_counts_as_two_of_weight_1(model):
    whole, counts = {"batch_size": 99, "reduction": "sum", "lr": 0.01}, np.arange(12) % 4
    repeated = weights_after(model, X.repeat(counts, 0), Y.repeat(counts), **whole)
    np.testing.assert_allclose(weights_after(model, X, Y, sample_weights=counts, **whole), repeated, atol=1e-6)


def test_nearly_all_samples_may_weigh_nothing(model):
    result = onert_cli.fit(model, X, Y, sample_weights=np.eye(12)[0], classes=3, epochs=1, keep="last")
    assert (result["samples"], result["scored_samples"]) == (12, 1)


@pytest.mark.parametrize("given", [{0: 1, 1: 3, 2: 1}, {np.int64(1): 3}, {"B": 3}])
def test_class_weights_by_name_or_index(model, given):
    by_sample = weights_after(model, X, Y, sample_weights=np.where(Y == 1, 3, 1))
    np.testing.assert_allclose(
        weights_after(model, X, Y, class_weights=given, class_names="a,b,c"), by_sample, atol=1e-6
    )


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"class_weights": {"z": 2}}, "has the class 'z'"),
        ({"sample_weights": [1, 2]}, "each of the 12 samples"),
        ({"sample_weights": -np.ones(12)}, "0 or more"),
        ({"sample_weights": np.eye(12)[0], "val_split": 0.75}, "only samples of weight 0"),
        ({"on_epoch": 3}, "must be a function"),
    ],
)
def test_bad_values(model, option, message):
    with pytest.raises(onert_cli.OnertTrainError, match=message):
        onert_cli.fit(model, X, Y, **option)


class Items:
    def __init__(self, make, count=12):
        self.make, self.count, self.reads = make, count, 0

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.reads += 1
        return self.make(index)


def test_an_object_trains_like_its_arrays(model):
    expected = weights_after(model, X, Y, val_split=0.25)
    np.testing.assert_array_equal(weights_after(model, Items(lambda at: (X[at], Y[at])), val_split=0.25), expected)
    np.testing.assert_array_equal(weights_after(model, Items(lambda at: tuple(X[at])), Y, val_split=0.25), expected)


@pytest.mark.parametrize("chosen", [{}, {"train_last": 1}])
def test_an_object_is_read_afresh_in_each_epoch(model, chosen):
    items, reads = Items(lambda at: (X[at], "abc"[Y[at]])), []
    onert_cli.fit(model, items, on_epoch=lambda _: reads.append(items.reads), **(PLAIN | {"epochs": 4} | chosen))
    assert np.diff(reads).tolist() == [12] * 3


def test_a_sample_stays_with_its_label_however_both_vary(tmp_path):
    built, random = ModelBuilder(), np.random.default_rng(0)
    gap = built.add("SUB", [built.input([1, 2], name=name) for name in "ab"], [1, 2], "SubOptions")
    model = built.outputs(dense(built, gap, np.eye(2))).save(tmp_path / "m.tflite")

    def fresh(_):
        a, b = random.integers(9, size=(2, 2)).astype(float)
        return {"b": b, "a": a}, a - b

    result = onert_cli.fit(model, Items(fresh, 40), threads=2, loss="mse", **PLAIN)
    assert [epoch["loss"] for epoch in result["history"]] == [0, 0]


def test_names_too_stay_with_samples_that_are_drawn_at_random(model):
    random, names = np.random.default_rng(0), np.array([*"abc"])[onert_cli.predict(model, X).argmax(1)]
    drawn = Items(lambda _: (X[at := random.integers(12)], names[at]), 99)
    assert len(set(names)) > 1
    assert onert_cli.evaluate(model, drawn, class_names="a,b,c")["accuracy"] == 1


def test_the_type_hints_can_be_read_at_run_time():
    assert "options" in typing.get_type_hints(onert_cli.fit)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda at: (X[at, : 4 - (at == 7)], 0), r"Item 7 .* float32 \[3\], where item 0 has float32 \[4\]"),
        (lambda at: (X[at] * (np.nan if at == 3 else 1), 0), "Item 3 .* NaN"),
        (lambda at: (None, 0), "Item 0 .* not an array of numbers"),
    ],
)
def test_a_bad_item_is_named(model, make, message):
    with pytest.raises(DataError, match=message):
        onert_cli.evaluate(model, Items(make))
