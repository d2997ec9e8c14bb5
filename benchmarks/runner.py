"""Runs the contestants of a comparison, each in a process of its own. They take turns, an epoch at a time."""

import json
import shutil
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.processes import Process, RunFailed
from benchmarks.workloads import ARRAYS, BOX_CLASSES, BOXES, CHATS, JPEGS, LEARNING_RATE, TOKENS, Workload

_SUFFIXES = {ARRAYS: (".npy", ".npy"), TOKENS: (".npz", ".npy"), BOXES: ("", ".json"), JPEGS: ("", ".npy")}
# A peer this many times slower than onert-train sits out once its median steps add up to this many ms.
_HOPELESS, _MOST_MS = 8, 3000
# In the place of a peer: the processor at its fastest.
PEAK = "peak"


class Entrant(NamedTuple):
    workload: Workload
    # None for onert-train.
    peer: str | None = None
    threads: int | None = None


@dataclass(frozen=True)
class Run:
    # The median of the fastest epoch.
    step_ms: float
    peak_mb: float
    # From the start of the process. For a peer it is to the end of the first step.
    seconds: float
    # A peer's are on the first batch, before and after one update. Ours are each epoch's.
    losses: Sequence[float]
    # Ours only.
    epoch_seconds: Sequence[float] = ()


def find_program(name: str) -> str | None:
    return shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)


@dataclass
class Runner:
    folders: Sequence[Path]
    scratch: Path
    threads: int
    peer_python: str
    # Overrides every workload's.
    steps: int | None
    _contests: dict[tuple[Entrant, ...], list[Run]] = field(default_factory=dict)

    def contest(self, *entrants: Entrant) -> list[Run]:
        """Raises RunFailed unless each peer's losses are ours, which shows that it does the same work."""
        if entrants not in self._contests:
            print(f"Running {entrants[0].workload.model}", file=sys.stderr)
            runs = self._contests[entrants] = self._take_turns(entrants)
            for workload in {entrant.workload for entrant in entrants if entrant.peer not in (None, PEAK)}:
                ours = self.fit(workload, workload.batch, epochs=2, threads=self.threads).losses
                for entrant, run in zip(entrants, runs, strict=True):
                    if entrant.peer not in (None, PEAK) and not _same_losses(run.losses, ours, workload):
                        del self._contests[entrants]
                        raise RunFailed(f"{entrant.peer} on {workload.model} has the losses {run.losses}, not {ours}")
        return self._contests[entrants]

    def _take_turns(self, entrants: Sequence[Entrant]) -> list[Run]:
        processes, runs, epochs = [], [], entrants[0].workload.epochs
        for entrant in entrants:
            processes.append(Process(self._command(entrant), entrant.threads or self.threads))
            processes[-1].take_turn()
        for _ in range(1, epochs):
            for process in processes:
                is_hopeless = process.reports[-1]["step_ms"] > _HOPELESS * processes[0].reports[-1]["step_ms"]
                if not is_hopeless or sum(report["step_ms"] for report in process.reports) < _MOST_MS:
                    process.take_turn()
        for process in processes:
            first, step_ms = process.reports[0], min(report["step_ms"] for report in process.reports)
            if "losses" in first:
                runs.append(
                    Run(step_ms, process.finish()[1], first["first_step_ended"] - process.started, first["losses"])
                )
            elif "loss" not in first:
                runs.append(Run(step_ms, process.finish()[1], 0, ()))
            else:
                runs.append(_own_run(process.reports, process.finish()[1], time.time() - process.started))
        return runs

    def _command(self, entrant: Entrant) -> list[object]:
        workload, threads = entrant.workload, entrant.threads or self.threads
        model, (x, y) = self.model(workload), self._data(workload, self.samples(workload))
        if entrant.peer == PEAK:
            return [sys.executable, "-m", "benchmarks.fma_peak", threads]
        if entrant.peer:
            return [self.peer_python, "-m", "benchmarks.peers", entrant.peer, model, x, y, workload.batch, threads]
        options = self._options(workload, self.samples(workload), workload.epochs, threads)
        return [sys.executable, "-m", "benchmarks.own_turns", json.dumps({"model": model, **options}, default=str)]

    def _options(self, workload: Workload, samples: int, epochs: int, threads: int) -> dict[str, object]:
        x, y = self._data(workload, samples)
        files = {"data": x, "output": self.scratch / f"trained{self.model(workload).suffix}"}
        files |= {} if workload.data == CHATS else {"labels": y}
        steps = {"optimizer": "adam", "lr": LEARNING_RATE, "batch_size": workload.batch, "epochs": epochs}
        return {**files, **steps, "threads": threads, "keep": "last", **dict(workload.options)}

    def fit(self, workload: Workload, samples: int, epochs: int, threads: int, ranks: int = 1) -> Run:
        """By the command, and alone."""
        launcher = [find_program("mpiexec"), "-n", ranks] if ranks > 1 else []
        options = self._options(workload, samples, epochs, threads)
        names = {name: name.replace("_", "-") for name in options}
        flags = (f"--no-{names[name]}" if x is False else f"--{names[name]}={x}" for name, x in options.items())
        command = [*launcher, self.program, "fit", self.model(workload), "--json", *flags]
        output, peak_mb, seconds = self.execute(command, threads * ranks)
        return _own_run(json.loads(output)["history"], peak_mb, seconds)

    def at_batch(self, workload: Workload, factor: int) -> Run:
        larger = replace(workload, batch=workload.batch * factor)
        return self.fit(larger, max(self.samples(workload), larger.batch), epochs=2, threads=self.threads)

    def inspect(self, workload: Workload) -> Any:
        return json.loads(self.execute([self.program, "inspect", self.model(workload), "--json"], 1)[0])

    @property
    def program(self) -> str:
        return find_program("onert-train") or "onert-train"

    def samples(self, workload: Workload) -> int:
        return workload.batch * (self.steps or workload.steps)

    def model(self, workload: Workload) -> Path:
        """A detector gets a new head, as it would for a user's own classes."""
        stored = self._find(workload.model if Path(workload.model).suffix else f"{workload.model}.tflite")
        if workload.data != BOXES:
            return stored
        if not (headed := self.scratch / stored.name).exists():
            x, y = self._data(workload, self.samples(workload), stored)
            flags = [f"--data={x}", f"--labels={y}", f"--classes={BOX_CLASSES}", "--epochs=0", f"--output={headed}"]
            self.execute([self.program, "fit", stored, *flags], self.threads)
        return headed

    def _find(self, name: str) -> Path:
        if found := next((path for folder in self.folders for path in folder.rglob(name)), None):
            return found
        raise RunFailed(f"{name} is not under {' or '.join(map(str, self.folders))}.")

    def execute(self, command: Sequence[object], cores: int) -> tuple[str, float, float]:
        """Its output, peak resident megabytes and seconds."""
        process = Process(command, cores)
        return *process.finish(), time.time() - process.started

    def _data(self, workload: Workload, samples: int, model: Path | None = None) -> tuple[Path, Path]:
        if workload.data == CHATS:
            lines = self._find("restaurants/train.jsonl").read_bytes().splitlines(keepends=True)
            (chats := self.scratch / f"chats_{samples}.jsonl").write_bytes(b"".join(lines[:samples]))
            return chats, chats
        stem, model = f"{workload.model}_{workload.data}_{workload.levels}_{samples}", model or self.model(workload)
        x, y = (self.scratch / f"{stem}_{part}{end}" for part, end in zip("xy", _SUFFIXES[workload.data], strict=True))
        if not y.exists():
            arguments = [workload.data, model, samples, workload.levels, x, y]
            self.execute([sys.executable, "-m", "benchmarks.make_data", *arguments], 1)
        return x, y


def _own_run(history: Sequence[Any], peak_mb: float, seconds: float) -> Run:
    losses, times = ([epoch[key] for epoch in history] for key in ("loss", "seconds"))
    return Run(min(epoch["step_ms"] for epoch in history), peak_mb, seconds, losses, times)


def _same_losses(found: Sequence[float], expected: Sequence[float], workload: Workload) -> bool:
    """The first loss checks the forward pass. The drop to the second checks the gradients and the update."""
    if workload.first_loss_within is not None:
        return abs(found[0] - expected[0]) <= workload.first_loss_within * expected[0]
    drop, expected_drop = found[0] - found[1], expected[0] - expected[1]
    rounding = 1e-5 * expected[0]
    same_start = abs(found[0] - expected[0]) <= 10 * rounding
    return same_start and abs(drop - expected_drop) <= 0.05 * abs(expected_drop) + rounding
