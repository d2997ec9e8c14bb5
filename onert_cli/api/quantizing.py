"""`fit --quantize`: converts the float model before the fit, and tells what that cost."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from onert_cli.api.splits import Division
from onert_cli.data.dataset import Dataset, split
from onert_cli.data.naming import named
from onert_cli.errors import UsageError
from onert_cli.events import Events
from onert_cli.formats import ModelFile, metadata
from onert_cli.metrics import describe_change
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network
from onert_cli.network.preprocessing import Origin
from onert_cli.network.scoring import outcomes_of, score_network, score_of
from onert_cli.results import FitResult, Score
from onert_cli.rewrite.quantizing.converting import convert
from onert_cli.rewrite.quantizing.observing import holds_bytes, observe_ranges
from onert_cli.rewrite.quantizing.schemes import FLOAT, SCHEMES
from onert_cli.tasks.base import Task
from onert_cli.tasks.regression import Regression
from onert_cli.training.job import Job
from onert_cli.training.job_data import Labelled, open_labelled

_LEAST_AGREEMENT = 0.9
_LEAST_HITS, _RARE, _LEAST_HITS_KEPT = 10, 0.1, 0.75


@dataclass(frozen=True)
class Conversion:
    """The float model keeps a loader of its own, since an integer input takes its data in another form."""

    converted: ModelFile
    original: Labelled
    division: Division

    def add_to(
        self, result: FitResult, job: Job, scored: Dataset, written: ModelFile, machine: Machine, events: Events
    ) -> None:
        """`before` becomes the score of the float model, which is the input."""
        options, file, problem = self.division.options, self.original.loader.file, self.original.problem
        assert options.quantize is not None
        result["quantization"] = {
            "scheme": options.quantize,
            "io_type": options.io_type or FLOAT,
            "converted": result["before"],
            "bytes_before": len(file.content),
            "bytes_after": len(written.content),
        }
        if job.new_head and not job.adds_classes:
            return
        score = partial(
            score_network, Network.build(file, problem), machine, events=events, activity="Scoring in float"
        )
        same = self.original.dataset if options.val_data is None else self._open(options.val_data, options.val_labels)
        result["before"] = score(replace(same, members=scored.members))
        is_own_judge = "teacher" in result and options.teacher is None
        doubts = [self._doubt(result["before"], result["after"], len(scored.answered()), is_own_judge)]
        if self.division.test and (part := result.get("test")):
            part["before"] = score(self._open(*self.division.test))
            doubts.append(self._doubt(part["before"], part["after"], part["samples"], is_own_judge))
        if is_own_judge and not any(doubts):
            doubts += _lost_hits(Network.build(written, job.problem), machine, scored)
        if doubt := next(filter(None, doubts), None):
            finer = " --quantize int16x8 or dynamic would lose less." * (options.quantize in ("int8", "int4"))
            events.warn(f"The quantized model stays short of the float one: {doubt}.{finer}")
        if is_own_judge and any(each.origin is Origin.ASSUMED for each in problem.preprocessing):
            events.warn(
                "The ranges are for pixels from 0 to 255, which no label has confirmed. If the application scales "
                "them, this model will not work in it: say how with --input-mean and --input-std."
            )

    def _open(self, data: Any, labels: Any) -> Dataset:
        return self.original.loader.validation(self.original.problem, named(data), named(labels))

    def _doubt(self, before: Score, after: Score, samples: int, is_own_judge: bool) -> str | None:
        def is_lost(task: Task, old: Score, new: Score) -> bool:
            if not is_own_judge:
                return task.is_clearly_better(old, new, samples)
            # Against its own answers, the float model is exactly right.
            return new["accuracy"] < _LEAST_AGREEMENT if task.has_accuracy else not task.beats_guessing(new)

        tasks = self.original.problem.tasks
        is_short = any(is_lost(task, score_of(task, before), score_of(task, after)) for task in tasks)
        return describe_change(before, after) if is_short else None


def _lost_hits(network: Network, machine: Machine, scored: Dataset) -> Iterator[str]:
    """A detector's raw scores are logits with few above 0. Those are its answers, and a mean error hides their loss."""
    counts = {at: np.zeros(3, np.int64) for at, task in enumerate(network.tasks) if isinstance(task, Regression)}
    if not counts:
        return
    for outcomes in outcomes_of(network, network.executor(machine), scored, machine.batch_size):
        for at, own in counts.items():
            expected, answers = outcomes[at].expected, outcomes[at].answers
            own += (expected < 0).sum(), (expected > 0).sum(), (answers[expected > 0] > 0).sum()
    for at, (misses, hits, kept) in counts.items():
        if _LEAST_HITS <= hits < _RARE * misses and kept < _LEAST_HITS_KEPT * hits:
            yield f"of the {hits:,} values above 0 in '{network.tasks[at].port.name}', only {kept:,} stay so"


def quantize(
    file: ModelFile, division: Division, opened: Labelled | None, machine: Machine, events: Events
) -> Conversion:
    """`opened` is the training data, if that has been opened for `file` already."""
    options = division.options
    assert options.quantize is not None
    scheme, io_type = SCHEMES[options.quantize], options.io_type or FLOAT
    # The converted model's loader will say all that this one would.
    opened = opened or open_labelled(file, *division.training, options, Events())
    problem, everything = opened.problem, opened.dataset
    training = split(everything, options.val_split, options.seed)[0] if options.val_split else everything
    if io_type != FLOAT:
        _require_one_pixel_scale(everything)
        _doubt_media_pipe(file, everything, io_type, events)
    observe = partial(observe_ranges, file, problem, machine, training, scheme.steps)
    converted = convert(file, scheme, io_type, observe)
    sizes = f"from {len(file.content):,} to {len(converted.content):,} bytes"
    events.note(f"Converted to {scheme.name}, with {io_type} inputs and outputs, {sizes}.")
    return Conversion(converted, opened, division)


def _doubt_media_pipe(file: ModelFile, dataset: Dataset, io_type: str, events: Events) -> None:
    takes_pictures = all(len(feed.spec.shape) == 4 for feed in dataset.feeds)
    if metadata.ENTRY in file.metadata and not (io_type == "uint8" and takes_pictures):
        events.warn(
            f"{file.name} has metadata for MediaPipe, which takes float32, or uint8 for a picture. With --io-type "
            f"{io_type}, the written model is for LiteRT or tflite-micro."
        )


def _require_one_pixel_scale(dataset: Dataset) -> None:
    for feed in dataset.feeds:
        if holds_bytes(feed) and any(len(set(each)) > 1 for each in feed.normalization or ()):
            raise UsageError(
                f"'{feed.spec.port.name}' has each channel normalized differently, so an integer input's one scale "
                "cannot take plain pixels. Leave out --io-type."
            )
