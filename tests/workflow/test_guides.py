import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.workflow.support import ROOT, SAMPLES, digits, litert_accuracy


@pytest.fixture
def follow(tmp_path):
    """Runs the shell blocks under one heading of the guides, as they are written."""
    (tmp_path / "sample_models").symlink_to(SAMPLES)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(heading):
        section = (ROOT / "docs/guides.md").read_text("utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
        script = "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
        subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)

    return run


def test_adapting_to_shifted_data(follow, tmp_path):
    follow("Adapt to shifted data")
    assert litert_accuracy(tmp_path / "adapted.tflite", *digits("test")) > 0.85
    assert "Training of digits_int8.tflite" in (tmp_path / "adapted.html").read_text("utf-8")


def test_adding_a_class(follow, tmp_path):
    follow("Add a class")
    x, y = digits("test")
    assert litert_accuracy(tmp_path / "eleven.tflite", x, y) > 0.85
    assert litert_accuracy(tmp_path / "eleven.tflite", np.rot90(x[y == 1], axes=(1, 2)), 10) > 0.85


def test_a_gate(follow, tmp_path):
    follow("Gate a release in CI")
    result = json.loads((tmp_path / "result.json").read_text())
    assert [gate["passed"] for gate in result["gates"]] == [True, True]
    models = SAMPLES / "digits_int8.tflite", tmp_path / "release.tflite"
    before, after = (litert_accuracy(path, *digits("test")) for path in models)
    assert after >= max(0.85, before + 0.15)
    assert (result["before"]["accuracy"], result["after"]["accuracy"]) == pytest.approx((before, after), abs=0.01)
    assert (result["scored_on"], result["warnings"]) == ("validation", [])
