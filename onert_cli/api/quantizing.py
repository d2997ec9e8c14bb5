"""`fit --quantize`: converts the float model before the fit, and tells what that cost."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from onert_cli.data.dataset import Dataset, split
from onert_cli.data.naming import named
from onert_cli.errors import UsageError
from onert_cli.events import Events
from onert_cli.formats import ModelFile, read_description
from onert_cli.metrics import describe_change
from onert_cli.network.loader_choice import choose_loader
from onert_cli.network.loading import Loader
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network
from onert_cli.network.problem import Problem
from onert_cli.network.scoring import score_network, score_of
from onert_cli.options import FitOptions
from onert_cli.results import FitResult
from onert_cli.rewrite.quantizing.converting import convert
from onert_cli.rewrite.quantizing.observing import observe_ranges
from onert_cli.rewrite.quantizing.schemes import FLOAT, SCHEMES
from onert_cli.training.job import Job, asked_head

_LEAST_AGREEMENT = 0.9


@dataclass(frozen=True)
class Conversion:
    """The float model keeps a loader of its own, since an integer input takes its data in another form."""

    converted: ModelFile
    loader: Loader
    problem: Problem
    everything: Dataset
    options: FitOptions

    def add_to(
        self,
        result: FitResult,
        job: Job,
        scored: Dataset,
        test: Any,
        written: ModelFile,
        machine: Machine,
        events: Events,
    ) -> None:
        """`before` becomes the score of the float model, which is the input. `test` is that part's data and labels."""
        options, file = self.options, self.loader.file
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
            score_network, Network.build(file, self.problem), machine, events=events, activity="Scoring in float"
        )
        same = self.everything
        if options.val_data is not None:
            same = self.loader.validation(self.problem, named(options.val_data), named(options.val_labels))
        result["before"] = score(replace(same, members=scored.members))
        if "test" in result:
            result["test"]["before"] = score(self.loader.validation(self.problem, named(test[0]), named(test[1])))
        self._compare(result, len(scored.answered()), events)

    def _compare(self, result: FitResult, samples: int, events: Events) -> None:
        before, after = result["before"], result["after"]
        scores = [(task, score_of(task, before), score_of(task, after)) for task in self.problem.tasks]
        if "teacher" in result and self.options.teacher is None:
            # Against its own answers, the float model is exactly right.
            is_lost = any(
                not task.beats_guessing(new) or new.get("accuracy", 1) < _LEAST_AGREEMENT for task, _, new in scores
            )
        else:
            is_lost = any(task.is_clearly_better(old, new, samples) for task, old, new in scores)
        if is_lost:
            finer = " --quantize int16x8 or dynamic would lose less." * (self.options.quantize in ("int8", "int4"))
            events.warn(f"The quantized model stays short of the float one: {describe_change(before, after)}.{finer}")


def quantize(
    file: ModelFile, data: Any, labels: Any, options: FitOptions, machine: Machine, events: Events
) -> Conversion:
    assert options.quantize is not None
    scheme, io_type = SCHEMES[options.quantize], options.io_type or FLOAT
    # The converted model's loader will say all that this one would.
    loader = choose_loader(file, named(data), named(labels), options, Events())
    problem, everything = loader.labelled(named(data), named(labels), options.loss, asked_head(options))
    training = split(everything, options.val_split, options.seed)[0] if options.val_split else everything
    if io_type != FLOAT:
        _require_one_pixel_scale(file)
    observe = partial(observe_ranges, file, problem, machine, training, scheme.steps)
    converted = convert(file, scheme, io_type, observe)
    sizes = f"from {len(file.content):,} to {len(converted.content):,} bytes"
    events.note(f"Converted to {scheme.name}, with {io_type} inputs and outputs, {sizes}.")
    return Conversion(converted, loader, problem, everything, options)


def _require_one_pixel_scale(file: ModelFile) -> None:
    if any(len({*each.mean}) > 1 or len({*each.std}) > 1 for each in read_description(file).normalization.values()):
        raise UsageError(
            f"{file.name} normalizes each channel differently, which an integer input's one scale cannot do, and its "
            "application would send plain pixels. Leave out --io-type."
        )
