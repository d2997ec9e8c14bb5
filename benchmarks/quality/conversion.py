"""Conversion alone, with no training, beside Google's ai-edge-quantizer."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.quality.fitting import Fitter
from benchmarks.quality.jobs import BY_NAME
from benchmarks.quality.preparing import prepare

CONVERSION_HEADINGS = ("Job", "Float", "Converted", "ai-edge-quantizer")
# The bits of their weights.
CONVERSION_JOBS = {"cifar-to-int8": 8, "cifar-to-int4": 4}
_CALIBRATED = 500


def conversion_row(name: str, fitter: Fitter, fold: int | None, peer_python: str) -> list[str]:
    prepared, script = prepare(BY_NAME[name], fold), Path(__file__).with_name("quantizer_peer.py")
    with tempfile.TemporaryDirectory() as folder:
        np.save(samples := Path(folder, "x.npy"), prepared.training.x[:_CALIBRATED])
        arguments = [prepared.model, samples, str(CONVERSION_JOBS[name]), output := Path(folder, "peer.tflite")]
        subprocess.run([peer_python, "-I", script, *arguments], check=True, capture_output=True)
        scores = prepared.score(prepared.model), fitter.fit(prepared, ["--epochs", "0"]).score, prepared.score(output)
    return [name, *("failed" if each is None else f"{each:.1f}" for each in scores)]
