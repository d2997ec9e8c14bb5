import numpy as np
import pytest

import onert_cli
from tests.workflow.support import SAMPLES, blobs, digits

EVEN, UNEVEN = [0, 1, 2] * 10, [0] * 30 + [1, 2]
QUICK = {"lr": 0.001, "epochs": 5}


@pytest.mark.parametrize(
    ("classes", "options", "expected"),
    [
        (EVEN, {}, []),
        ([1] * 30, QUICK, ["only one class, '1'"]),
        ([1] * 30, {"retain": blobs(EVEN), **QUICK}, []),
        (UNEVEN, QUICK, ["badly unbalanced: '0' has 30"]),
        (UNEVEN, {"class_weights": "balanced", **QUICK}, []),
        (EVEN, {"optimizer": "sgd", "lr": 1e-60}, ["No stored weight"]),
        ([3] * 30, {"add_classes": 1, **QUICK}, ["no samples of the old classes"]),
        (EVEN, {"classes": 4, **QUICK}, ["no training samples for the new classes '3'"]),
        (EVEN, {"optimizer": "adamw", "lr": 0.01, "weight_decay": 90, "keep": "last"}, ["got worse"]),
    ],
)
def test_warnings(classes, options, expected, classifier, output):
    warnings = onert_cli.fit(classifier, blobs(classes), np.array(classes), output, **options)["warnings"]
    assert len(warnings) == len(expected)
    assert all(part in warning for part, warning in zip(expected, warnings, strict=True))


def test_changed_answers_on_retained_inputs_are_counted(classifier, output):
    x, retained = blobs([0] * 30), blobs([0, 1, 1, 2])
    result = onert_cli.fit(classifier, x, np.full(30, 2), output, retain=retained, lr=0.1, epochs=30)
    assert result["answers_kept"] == 0.75
    assert "changed on 25.0% of the --retain inputs" in result["warnings"][-1]


def test_a_start_at_chance_points_to_input_scaling():
    x, y = digits("test")
    assert onert_cli.evaluate(SAMPLES / "digits.tflite", x, y)["warnings"] == []
    (warning,) = onert_cli.evaluate(SAMPLES / "digits.tflite", x / 255, y)["warnings"]
    assert "--input-mean 0 --input-std 0.00392157" in warning
