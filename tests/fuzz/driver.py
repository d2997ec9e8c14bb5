"""Runs mutants in a child process, and in a new one after a crash or a hang."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections import deque
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

WORKER = ["-m", "tests.fuzz.worker"]
# How many mutants each target gets in a whole run: a million in all, and most where they are cheap.
COUNTS = {
    "model": 20_000,
    "rewrite": 40_000,
    "package": 20_000,
    "conversion": 8_000,
    "detector": 1_500,
    "anchors": 2_000,
    "class_names": 4_000,
    "checkpoint": 2_000,
    "onert_checkpoint": 100_000,
    "table": 150_000,
    "array": 150_000,
    "picture": 70_000,
    "annotation": 60_000,
    "mask": 5_000,
    "bundle": 60_000,
    "c_array": 30_000,
    "sound": 6_000,
    "sentences": 5_000,
    "tokenizer": 60_000,
    "series": 30_000,
    "workbook": 5_000,
    "export": 5_000,
    "stateful": 6_000,
    "streams": 4_000,
    "manifest": 3_000,
    "language_bundle": 2_000,
    "decoder": 1_000,
    "chats": 150_000,
    "template": 500,
}


@dataclass(frozen=True)
class Trial:
    target: str
    seed: int
    outcome: str
    details: str

    def __str__(self):
        return f"{self.details}Replay with: python -m tests.fuzz --replay {self.target} {self.seed}\n"


def run(seeds):
    """A trial for each seed. `seeds` has a range for each target."""
    pending = deque((target, seed) for target, span in seeds.items() for seed in span)
    while pending:
        spans = {target: [seed for _, seed in own] for target, own in groupby(pending, lambda pair: pair[0])}
        jobs = [f"{target}:{span[0]}:{span[-1] + 1}" for target, span in spans.items()]
        with tempfile.TemporaryDirectory() as scratch, open(Path(scratch, "log"), "w+", errors="replace") as log:
            with subprocess.Popen(
                [sys.executable, *WORKER, *jobs],
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=Path(__file__).parents[2],
                env=os.environ | {"TMPDIR": scratch, "OPENBLAS_NUM_THREADS": "1"},
            ) as child:
                for line in child.stdout:
                    yield Trial(*pending.popleft(), *json.loads(line))
            log.seek(0)
            if child.returncode > 0:
                raise RuntimeError(f"The worker itself failed:\n{log.read()}")
            if pending:
                ending = signal.Signals(-child.returncode).name
                yield Trial(*pending.popleft(), "finding", f"{log.read()[-3000:]}Ended by {ending}\n")
