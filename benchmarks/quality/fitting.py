"""Runs `onert-train fit` on a prepared job, scores the file, and keeps the result."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from benchmarks.quality.places import BUILD, Missing
from benchmarks.quality.preparing import Prepared, data_arguments
from benchmarks.runner import find_program

RESULTS = BUILD / "results.jsonl"
_BULKY_KEYS = {"before", "after", "changes", "history"}


@dataclass(frozen=True)
class Result:
    job: str
    fold: int | None
    samples: int
    flags: list[str]
    seed: int
    # None if `fit` failed or the client refused the file.
    score: float | None
    error: str | None
    seconds: float
    # The command's JSON document, without its bulky keys.
    fit: dict[str, Any]
    fingerprint: str
    note: str
    finished: str
    # What `evaluate` says of the same file on the same samples, where the route has it run.
    printed: float | None = None


@dataclass
class Fitter:
    command: Sequence[str] = field(default_factory=lambda: [find_program("onert-train") or "onert-train"])
    threads: int | None = None
    results: Path = RESULTS
    # Stored with each result, to tell experiments apart.
    note: str = ""
    on_result: Callable[[Result], None] = lambda result: None

    def fit(self, prepared: Prepared, flags: Sequence[str] = (), seed: int = 0) -> Result:
        with tempfile.TemporaryDirectory() as scratch:
            output, began = Path(scratch, "trained.tflite"), time.perf_counter()
            document = self._execute(["fit", prepared.model, *prepared.arguments, "--seed", seed, *flags, "-o", output])
            seconds, score, error = time.perf_counter() - began, None, document.get("error")
            if error is None:
                try:
                    score = prepared.score(output)
                except (RuntimeError, ValueError) as refusal:
                    error = f"The client refused the written file: {refusal}"
            printed = None if error else self._evaluate(prepared, output)
        result = Result(
            job=prepared.job.name,
            fold=prepared.fold,
            samples=len(prepared.training),
            flags=list(flags),
            seed=seed,
            score=score,
            error=error,
            seconds=round(seconds, 2),
            fit={key: value for key, value in document.items() if key not in _BULKY_KEYS},
            fingerprint=prepared.fingerprint,
            note=self.note,
            finished=datetime.now().isoformat(timespec="seconds"),
            printed=printed,
        )
        self.results.parent.mkdir(parents=True, exist_ok=True)
        with self.results.open("a", encoding="utf-8") as file:
            file.write(json.dumps(asdict(result)) + "\n")
        self.on_result(result)
        return result

    def kept(self, prepared: Prepared, flags: Sequence[str], seed: int) -> Result | None:
        """The latest scored result of the same fit on the same samples, whichever version of the tool made it."""
        lines = self.results.read_text(encoding="utf-8").splitlines() if self.results.exists() else []
        results = (Result(**json.loads(line)) for line in reversed(lines) if prepared.fingerprint in line)
        same = (result for result in results if (result.flags, result.seed) == (list(flags), seed))
        return next((result for result in same if result.score is not None), None)

    def _evaluate(self, prepared: Prepared, model: Path) -> float | None:
        if prepared.job.route.reading_flags is None:
            return None
        score = self._execute(["evaluate", model, *data_arguments(prepared.job, prepared.scored)])
        return 100 * score["accuracy"] if "accuracy" in score else score.get("mae")

    def _execute(self, arguments: Sequence[object]) -> dict[str, Any]:
        threads = ["--threads", self.threads] if self.threads else []
        words = [str(word) for word in (*self.command, *arguments, "--json", "--quiet", *threads)]
        try:
            process = subprocess.run(words, capture_output=True, text=True, check=False)
        except FileNotFoundError as error:
            raise Missing(f"There is no command {words[0]}. Install the project, or give --command.") from error
        try:
            return json.loads(process.stdout)
        except json.JSONDecodeError:
            return {"error": process.stderr.strip() or "No JSON was printed.", "exit_code": process.returncode}
