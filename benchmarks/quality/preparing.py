"""Makes a job ready to run: its model, the arguments of `fit`, and its scorer."""

import hashlib
import inspect
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.quality import feeds
from benchmarks.quality.clients import without_native_logs
from benchmarks.quality.jobs import Job
from benchmarks.quality.places import BUILD, locate
from benchmarks.quality.samples import Samples
from benchmarks.runner import find_program


@dataclass(frozen=True)
class Prepared:
    job: Job
    fold: int | None
    model: Path
    # The data's flags and the job's own.
    arguments: list[str]
    training: Samples
    scored: Samples
    # Two results can be compared if this is the same.
    fingerprint: str

    def score(self, model: Path | str) -> float:
        with without_native_logs():
            answers = self.job.route.client(Path(model), self.scored)
        return float(self.job.data.metric.measure(answers, self.scored.y))


def _digest(samples: Samples, *context: str) -> str:
    return hashlib.sha256(samples.x.tobytes() + samples.y.tobytes() + repr(context).encode()).hexdigest()[:12]


def data_arguments(job: Job, samples: Samples) -> list[str]:
    """The flags that give the tool these samples, as files."""
    model, feed = locate(f"{job.model}.tflite"), job.route.feed
    inputs = _digest(samples, job.model, feed.__name__)
    folder = (
        BUILD / "data" / f"{job.name}-{_digest(samples, inputs, inspect.getsource(feeds), inspect.getsource(feed))}"
    )
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            filled = Path(scratch, "filled")
            filled.mkdir()
            feed(model, samples, filled)
            # Another run may have got there in the meantime.
            if not folder.exists():
                filled.rename(folder)
    return feeds.arguments(folder) + (job.route.reading_flags or "").split()


def prepare(job: Job, fold: int | None = None, size: int | None = None, draw: int = 0) -> Prepared:
    """A `fold` is scored in place of the test part. `size` keeps that many training samples, seeded by `draw`."""
    model, (training, scored) = locate(f"{job.model}.tflite"), job.data.parts(fold)
    if size is not None:
        training = training.shuffled(draw)[:size]
    inputs = _digest(training, job.model, job.route.feed.__name__)
    fingerprint = _digest(scored, inputs, job.flags, job.route.client.__name__, job.data.metric.name)
    arguments = data_arguments(job, training)
    if job.first_flags is not None:
        trained = BUILD / f"{job.name}-{inputs}.tflite"
        command = [find_program("onert-train") or "onert-train", "fit", model, *arguments, *job.first_flags.split()]
        subprocess.run([*command, "-o", trained], check=True, capture_output=True)
        model = trained
    return Prepared(job, fold, model, arguments + job.flags.split(), training, scored, fingerprint)
