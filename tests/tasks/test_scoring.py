"""Gates that go by class, and what is said of a loss that is not finite."""

import numpy as np
import pytest

import onert_cli
from onert_cli.errors import DivergedError, RejectedError
from tests.support.builder import ModelBuilder
from tests.support.samples import dense

POINTS = np.float32([[2, 0], [1, 0.8], [0, 1], [0.8, 1]])
SIDES = np.array([0, 0, 1, 1])
# The biases under which class 0 has a recall of 1, and of a half.
EVEN, LEANING = [0, 0], [0, 0.5]


def classifier(path, **biases):
    model = ModelBuilder()
    x = model.input([1, 2])
    logits = {name: dense(model, x, np.eye(2), np.float32(bias)) for name, bias in biases.items()}
    outputs = [model.add("SOFTMAX", [y], [1, 2], "SoftmaxOptions", name=name, beta=1.0) for name, y in logits.items()]
    return model.outputs(*outputs).save(path)


def test_a_class_is_held_to_its_own_outputs_baseline(tmp_path):
    """Both outputs have a class 0, and the weaker one must not hide the other's fall."""
    old, new = classifier(tmp_path / "old", a=LEANING, b=EVEN), classifier(tmp_path / "new", a=LEANING, b=LEANING)
    with pytest.raises(RejectedError, match=r"found 0\.5, against 1, for '0'"):
        onert_cli.evaluate(new, POINTS, {"a": SIDES, "b": SIDES}, baseline=old, require="recall>=baseline")


def test_a_baseline_without_names_is_compared_by_index(tmp_path):
    old, new = classifier(tmp_path / "old.tflite", y=EVEN), classifier(tmp_path / "new.tflite", y=LEANING)
    (tmp_path / "new.labels.txt").write_text("left\nright\n")
    with pytest.raises(RejectedError, match=r"found 0\.5, against 1, for 'left'"):
        onert_cli.evaluate(new, POINTS, SIDES, baseline=old, require="recall>=baseline")


@pytest.mark.parametrize(
    ("bias", "message"),
    [(-np.inf, "rules out the label of sample 2,"), (np.nan, "NaN or infinity on this data, first for sample 0")],
)
def test_the_sample_behind_a_loss_that_is_not_finite_is_named(bias, message, tmp_path):
    with pytest.raises(DivergedError, match=message):
        onert_cli.evaluate(classifier(tmp_path / "m.tflite", y=[0, bias]), POINTS, SIDES, batch_size=2)
