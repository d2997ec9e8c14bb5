"""Starts a process on as many cores as it has threads, and finds its peak memory.

Nothing here imports NumPy: Linux starts a child's peak memory at its parent's.
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.turns import MARK

_ROOT = Path(__file__).parents[1]
_THREAD_VARIABLES = ("NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class RunFailed(Exception):
    pass


class Process:
    def __init__(self, command: Sequence[object], cores: int) -> None:
        allowed = sorted(os.sched_getaffinity(0))[:cores]
        self.command, self.started = list(map(str, command)), time.time()
        self.reports: list[Any] = []
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._child = subprocess.Popen(
            self.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            text=True,
            cwd=_ROOT,
            env=os.environ | dict.fromkeys(_THREAD_VARIABLES, str(cores)),
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )

    def take_turn(self) -> None:
        if self.reports:
            print(file=self._child.stdin, flush=True)
        line = next((line for line in self._child.stdout or () if line.startswith(MARK)), None)
        if line is None:
            self.finish()
            raise RunFailed(f"{' '.join(self.command[:5])} ended early.")
        self.reports.append(json.loads(line.removeprefix(MARK)))

    def finish(self) -> tuple[str, float]:
        """The rest of its output, and its peak resident megabytes."""
        assert self._child.stdin is not None
        assert self._child.stdout is not None
        self._child.stdin.close()
        with self._child.stdout as output, self._errors as errors:
            rest = output.read()
            _, status, usage = os.wait4(self._child.pid, 0)
            self._child.returncode = code = os.waitstatus_to_exitcode(status)
            errors.seek(0)
            if code:
                ending = " ".join(errors.read().splitlines()[-3:])
                raise RunFailed(f"{' '.join(self.command[:5])} exited with {code}: {ending}")
        return rest, usage.ru_maxrss * 1024 / 1e6
