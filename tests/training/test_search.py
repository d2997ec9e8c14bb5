"""The choice of rate, length, depth and smoothing."""

import numpy as np
import pytest

import onert_cli
from onert_cli.errors import DataError, UsageError
from onert_cli.training import trials
from onert_cli.training.budget import Budget, Costs
from onert_cli.training.settings import Recipe
from onert_cli.training.trials import Evidence
from tests.support.runtimes import litert_accuracy
from tests.support.samples import SAMPLES, digits, mlp, stored

FLOAT = SAMPLES / "digits.tflite"
CHOSEN = ("lr", "epochs", "label_smoothing")


@pytest.fixture
def tried(monkeypatch):
    """The recipes that get a trial, and the folds of each."""
    seen, run = [], trials.Trials.run

    def spy(self, recipe, length=1.0):
        seen.append((recipe, self.folds))
        return run(self, recipe, length)

    monkeypatch.setattr(trials.Trials, "run", spy)
    return seen


def test_the_choice_is_the_same_for_every_seed_and_the_run_uses_every_sample(tmp_path):
    samples, labels = (each[np.random.default_rng(0).permutation(1000)] for each in digits())
    x, y = samples[:100], labels[:100]
    first, second = (onert_cli.fit(FLOAT, x, y, tmp_path / f"{seed}", seed=seed, threads=1) for seed in (0, 7))
    assert [first["settings"][key] for key in CHOSEN] == [second["settings"][key] for key in CHOSEN]
    assert first["search"] == second["search"]
    assert (tmp_path / "0").read_bytes() != (tmp_path / "7").read_bytes()
    assert (first["samples"], first["scored_on"], len(first["history"])) == (
        100,
        "training",
        first["settings"]["epochs"],
    )
    assert first["settings"]["epochs"] * 4 >= 150
    real = litert_accuracy(tmp_path / "0", samples[100:].astype(np.float32), labels[100:])
    assert real > litert_accuracy(FLOAT, samples[100:].astype(np.float32), labels[100:]) + 0.15
    assert first["search"]["before"]["accuracy"] < first["search"]["after"]["accuracy"] <= first["after"]["accuracy"]
    # Both accuracies may reach 100%, but only on samples that were trained on does the loss vanish.
    assert first["search"]["after"]["loss"] > 2 * first["after"]["loss"]


def test_the_printed_choice_repeats_the_run_without_a_search(tmp_path, tried):
    x, y = digits(count=60)
    settings = onert_cli.fit(FLOAT, x, y, tmp_path / "searched", epochs=10)["settings"]
    tried.clear()
    again = onert_cli.fit(FLOAT, x, y, tmp_path / "told", **{key: settings[key] for key in CHOSEN})
    assert (tried, "search" in again) == ([], False)
    assert (tmp_path / "searched").read_bytes() == (tmp_path / "told").read_bytes()


@pytest.mark.parametrize("given", [{"lr": 0.002}, {"epochs": 2}, {"label_smoothing": 0.2}])
def test_what_is_given_is_not_searched(given, tmp_path, tried):
    settings = onert_cli.fit(FLOAT, *digits(count=40), tmp_path / "out", **given)["settings"]
    ((name, value),) = given.items()
    assert settings[name] == value
    assert {getattr(recipe, name) for recipe, _ in tried if recipe.epochs} == {value}


@pytest.mark.parametrize("count", [4, 40])
def test_labels_that_teach_nothing_leave_a_trained_model_near_its_start(count, tmp_path):
    x, _ = digits(count=count)
    y = onert_cli.predict(FLOAT, x).argmax(1)
    y[::4] = (y[::4] + np.arange(1, 1 + len(y[::4])) % 9 + 1) % 10
    settings = onert_cli.fit(FLOAT, x, y, tmp_path / "out")["settings"]
    assert (settings["lr"], settings["epochs"]) == (1e-4, 5)
    others, _ = digits("test")
    answers = [onert_cli.predict(path, others).argmax(1) for path in (FLOAT, tmp_path / "out")]
    assert (answers[0] == answers[1]).mean() > 0.97


def test_a_new_head_cannot_vouch_for_itself(tmp_path):
    """Forty wide features separate forty samples whatever their labels are."""
    random = np.random.default_rng(0)
    path = mlp((40, 64, 3), ending="SOFTMAX").save(tmp_path / "m.tflite")
    result = onert_cli.fit(path, random.normal(size=(40, 40)), np.arange(40) % 4, tmp_path / "out", classes=4)
    assert result["before"]["accuracy"] > 0.9
    assert max(result["search"][side]["accuracy"] for side in ("before", "after")) < 0.5


def test_layers_that_were_chosen_are_not_second_guessed(tmp_path, tried):
    x, y = digits(count=40)
    onert_cli.fit(FLOAT, x, y, tmp_path / "out", classes=10, epochs=2)
    assert {recipe.head_only for recipe, _ in tried} == {False, True}
    tried.clear()
    onert_cli.fit(FLOAT, x, y, tmp_path / "out", classes=10, epochs=2, train_last=2)
    assert {recipe.head_only for recipe, _ in tried} == {False}


def test_a_head_alone_trains_when_the_layers_beneath_are_dear_and_it_is_good(tmp_path, monkeypatch):
    monkeypatch.setattr(Budget, "is_dear", True)
    x = np.random.default_rng(0).normal(size=(64, 4)) + np.arange(64)[:, None] % 2 * 8 - 4
    path = mlp(ending="SOFTMAX").save(tmp_path / "m.tflite")
    result = onert_cli.fit(path, x, np.arange(64) % 2, tmp_path / "out", classes=2)
    assert result["trainable_parameters"] == 5 * 2 + 2
    assert stored(tmp_path / "out")["layer0/weights"].tobytes() == stored(path)["layer0/weights"].tobytes()


@pytest.mark.parametrize(
    ("takes_hours", "quality", "is_alone"), [(False, 0.8, False), (True, 0.8, True), (True, 0.5, False)]
)
def test_a_middling_head_wins_nothing_by_beating_a_trial_that_was_cut(
    tmp_path, monkeypatch, takes_hours, quality, is_alone
):
    """Only the hours that all the layers would take can make it the choice."""
    monkeypatch.setattr(Budget, "is_dear", True)
    monkeypatch.setattr(Budget, "takes_hours", takes_hours)
    monkeypatch.setattr(Budget, "for_search", lambda budget, _: budget.seconds(budget.epochs_for(150)))
    monkeypatch.setattr("onert_cli.training.search._Search._quality", lambda *_: quality)
    monkeypatch.setattr(
        "onert_cli.training.search._Search._lead", lambda _, recipe, over: 9 * (recipe.head_only > over.head_only)
    )
    x, path = np.random.default_rng(0).normal(size=(64, 4)), mlp(ending="SOFTMAX").save(tmp_path / "m.tflite")
    result = onert_cli.fit(path, x, x[:, 0] > 0, tmp_path / "out", classes=2, keep="last")
    assert (result["trainable_parameters"] == 5 * 2 + 2) == is_alone


@pytest.mark.parametrize(("lead", "rate"), [(0.2, 3e-3), (2, 3e-5)])
def test_cut_trials_take_a_new_head_further_down_only_on_a_real_lead(tmp_path, monkeypatch, lead, rate):
    monkeypatch.setattr(Budget, "for_search", lambda budget, _: budget.seconds(budget.epochs_for(150)))
    monkeypatch.setattr(
        "onert_cli.training.search._Search._try",
        lambda search, recipe, **_: search._evidence.setdefault(recipe, search._trials.run(recipe, 0.01)),
    )
    monkeypatch.setattr("onert_cli.training.search._Search._lead", lambda _, recipe, over: lead * (recipe.lr < over.lr))
    x, path = np.random.default_rng(0).normal(size=(64, 4)), mlp(ending="SOFTMAX").save(tmp_path / "m.tflite")
    result = onert_cli.fit(path, x, x[:, 0] > 0, tmp_path / "out", classes=2, train="*", keep="last")
    assert result["settings"]["lr"] == rate


def test_folds_hold_out_every_sample_once_and_share_out_each_class(tmp_path, tried):
    x, y = digits(count=90)
    onert_cli.fit(FLOAT, x, y, tmp_path / "out", epochs=1)
    folds = tried[0][1]
    assert sorted(np.concatenate([held_out for _, held_out in folds])) == list(range(90))
    assert all(sorted([*rest, *held_out]) == list(range(90)) for rest, held_out in folds)
    assert np.ptp([np.bincount(y[held_out], minlength=10) for _, held_out in folds], axis=0).max() <= 1


def test_near_copies_do_not_count_as_separate_evidence():
    gains = np.repeat([0.3, -0.2, 0.2, -0.3, 0.3, -0.2, 0.2, -0.1], 100)
    start = Evidence(np.ones(800), {})
    in_runs, mixed = (Evidence(1 - each, {}) for each in (gains, gains.reshape(8, 100).T.ravel()))
    assert 0 < in_runs.lead_over(start) < 0.5 < mixed.lead_over(start)
    assert Evidence(np.empty(0), None).lead_over(start) == -np.inf


def test_a_rate_that_diverges_is_passed_over(tmp_path, monkeypatch):
    run = trials.Trials.run

    def diverge_above(self, recipe, length=1.0):
        return run(self, Recipe(1e30, 1) if recipe.lr > 1e-3 else recipe, length)

    monkeypatch.setattr(trials.Trials, "run", diverge_above)
    x = np.random.default_rng(0).normal(size=(64, 4))
    result = onert_cli.fit(mlp().save(tmp_path / "m.tflite"), x, x[:, :3] * 0.5, tmp_path / "out")
    assert result["settings"]["lr"] <= 1e-3
    assert result["after"]["loss"] < result["before"]["loss"]


def test_small_data_gets_hundreds_of_steps_and_large_data_is_not_slowed():
    small, large = (Budget(Costs(1e-3, 1e-3), samples, 32) for samples in (100, 1_000_000))
    assert 150 <= small.steps(small.epochs_for(150)) < small.steps(small.longest) <= 2000
    assert large.longest == 5
    assert large.for_search(None) <= 0.4 * large.seconds(5)


@pytest.mark.parametrize(("ending", "outputs"), [("SOFTMAX", 4), ("LOGISTIC", 1)])
def test_label_smoothing_is_training_on_keras_s_smoothed_labels(ending, outputs, tmp_path):
    path, x = (
        mlp((4, 6, outputs), ending=ending).save(tmp_path / "m.tflite"),
        np.random.default_rng(0).normal(size=(8, 4)),
    )
    hard = np.eye(4)[np.arange(8) % 4][:, :outputs]
    options = {"optimizer": "sgd", "lr": 0.1, "epochs": 3, "keep": "last"}
    onert_cli.fit(path, x, hard, tmp_path / "flag", label_smoothing=0.2, **options)
    onert_cli.fit(path, x, hard * 0.8 + 0.2 / max(outputs, 2), tmp_path / "soft", **options)
    for name, values in stored(tmp_path / "soft").items():
        np.testing.assert_allclose(stored(tmp_path / "flag")[name], values, atol=1e-6)


def test_label_smoothing_is_refused_where_it_would_do_nothing(tmp_path):
    x = np.random.default_rng(0).normal(size=(8, 4))
    with pytest.raises(UsageError, match="--label-smoothing is for cross-entropies, and the loss is mse"):
        onert_cli.fit(mlp().save(tmp_path / "m.tflite"), x, x[:, :3], tmp_path / "out", label_smoothing=0.1)


def test_samples_of_one_class_do_not_ruin_the_others(tmp_path, tried):
    (x, y), (test_x, test_y) = digits(), digits("test")
    result = onert_cli.fit(FLOAT, x[y == 3][:30], y[y == 3][:30], tmp_path / "out")
    before, after = (litert_accuracy(path, test_x.astype(np.float32), test_y) for path in (FLOAT, tmp_path / "out"))
    assert after > before - 0.01
    assert "search" not in result
    with pytest.raises(DataError, match="only one class"):
        onert_cli.fit(FLOAT, x[y == 3], y[y == 3], tmp_path / "out", classes="auto")


def test_with_too_few_samples_for_a_trial_a_new_head_trains_alone(tmp_path):
    x = np.random.default_rng(0).normal(size=(6, 4))
    result = onert_cli.fit(mlp(ending="SOFTMAX").save(tmp_path / "m.tflite"), x, np.arange(6) % 2, classes=2)
    assert result["trainable_parameters"] == 5 * 2 + 2


def test_a_run_of_a_chosen_length_at_a_constant_rate_can_be_continued(tmp_path):
    options = {"schedule": "constant", "checkpoint": tmp_path / "run.ckpt", "resume": True}
    first = onert_cli.fit(FLOAT, *digits(count=6), tmp_path / "out", **options)["history"]
    second = onert_cli.fit(FLOAT, *digits(count=6), tmp_path / "out", epochs=7, **options)["history"]
    assert (second[:5], len(second)) == (first, 7)


def test_a_few_samples_move_a_model_only_if_it_is_plainly_wrong_on_them(tmp_path):
    x, _ = digits(count=6)
    y = onert_cli.predict(FLOAT, x).argmax(1)
    rates = [onert_cli.fit(FLOAT, x, each, tmp_path / "out")["settings"]["lr"] for each in (y, (y + 1) % 10)]
    assert rates == [1e-4, 1e-3]
