"""Whether a run may start and its model be written, and what its user should know about both."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from onert_cli.data.dataset import Dataset
from onert_cli.errors import DataError
from onert_cli.events import Events
from onert_cli.metrics import figures, format_metric
from onert_cli.network import advice
from onert_cli.network.evidence import weigh_start
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network
from onert_cli.network.scoring import loss_of, merit, score_network, score_of
from onert_cli.options import FitOptions
from onert_cli.results import Score
from onert_cli.training.job import Job
from onert_cli.training.run import Trained

# An epoch's loss wavers by less than this factor when the rate is right.
_RISE, _NOTICEABLE_RISE = 1.1, 1.02
_NEW_HEAD_ALLOWANCE = 0.1
_NEGLIGIBLE_LOSS = 0.01


def score_start(job: Job, machine: Machine, scored: Dataset, events: Events) -> list[Score]:
    """The scores to beat: the input model's and, with added classes, the new head's. Stops on a wrong guess."""
    before = score_network(job.baseline, machine, scored, events, "Scoring the input model")
    for task in job.problem.tasks if job.data.validation else ():
        for fault in task.check_validation(score_of(task, before)):
            raise DataError(fault)
    has_old_classes = not job.new_head or job.adds_classes
    is_trained = not advice.looks_untrained(job.network, job.layers)
    original = Network.build(job.original, replace(job.problem, tasks=())) if job.new_head else None
    for doubt in weigh_start(
        job.problem, job.baseline, machine, scored, before if has_old_classes else None, original, is_trained
    ):
        if doubt.is_fatal:
            raise DataError(doubt.text)
        events.warn(doubt.text)
    if not job.adds_classes:
        return [before]
    return [before, score_network(job.network, machine, scored, events, "Scoring the new head")]


def _explain_merging(job: Job, trained: Trained, after: Score) -> Iterator[str]:
    """Epochs are scored with their adapters beside the weights, and `after` with them rounded in."""
    epoch = trained.best_epoch if trained.settled.settings.keep == "best" else len(trained.history)
    unmerged = trained.history[epoch - 1].get("val_loss") if job.adapters and epoch else None
    if unmerged is not None and loss_of(after) > _RISE * unmerged + _NEGLIGIBLE_LOSS:
        yield (
            f"Merging the adapters into rounded weights took the validation loss from {unmerged:.4g} to "
            f"{loss_of(after):.4g}. Without --lora, training allows for that rounding."
        )


def judge(
    job: Job, trained: Trained, starts: Sequence[Score], after: Score, samples: int, options: FitOptions, events: Events
) -> str | None:
    """Warns about a poor result, and says why if it must not be written."""
    if not trained.settled.settings.epochs:
        return None
    for warning in _explain_merging(job, trained, after):
        events.warn(warning)
    tasks, weights = job.problem.tasks, job.class_weights
    before = max(starts, key=lambda start: merit(tasks, start, weights))
    reached, needed = merit(tasks, after, weights), merit(tasks, before, weights)
    collapses = [text for task in tasks for text in task.check_collapse(score_of(task, after))]
    findings = [*collapses, *_causes(job, trained, before, after)]
    if options.keep != "last" and any(task.is_useless(score_of(task, after)) for task in tasks):
        return " ".join([*findings, "Try more --epochs or another --lr. To write it anyway, pass --keep last."])
    if trained.settled.settings.keep == "best" and not (trained.best_epoch and reached > needed):
        if options.quantize and not trained.best_epoch:
            events.note("No epoch beat the model as it was converted, so that is what is written.")
            return None
        # A new head is worth having even if training adds nothing to it, and so are ranges that beat the old ones.
        keeps_head = job.new_head and reached >= merit(tasks, starts[0], weights)
        if not keeps_head and not (job.new_ranges and reached > needed):
            cause = "No epoch was better on the validation data than the model it started from."
            return " ".join([cause, *findings, "To write the last epoch anyway, pass --keep last."])
        if not trained.best_epoch:
            start = "the new head as it started" if job.new_head else "the model with only its new ranges"
            events.note(f"No epoch beat {start}, so that is what is written.")
    elif reached < needed:
        scored_on = "validation" if job.data.validation else "training"
        worse = " ".join(
            [f"The model got worse on the {scored_on} data: {_describe_fall(job, before, after)}.", *findings]
        )
        is_clear = _is_clearly_worse(job, before, after, samples)
        # A new head starts fitted to these very samples, so a better model may well get a few more of them wrong.
        is_ruined = is_clear and (not job.new_head or needed[0] - reached[0] > _NEW_HEAD_ALLOWANCE)
        if options.keep is None and is_ruined:
            return f"{worse} To write it anyway, pass --keep last."
        is_expected = not job.data.validation and (job.new_head or trained.settled.settings.label_smoothing)
        is_noticeable = reached[0] < needed[0] or loss_of(after) > _NOTICEABLE_RISE * loss_of(before)
        if is_clear or (is_noticeable and not is_expected):
            events.warn(worse)
            return None
    if not (trained.changed or job.new_head or job.new_ranges or options.quantize):
        events.warn(
            "No stored weight changed, so the written model is the same as the input. The updates were too small to "
            "survive rounding: raise --lr or --epochs."
        )
    for collapse in collapses:
        events.warn(collapse)
    return None


def _is_clearly_worse(job: Job, before: Score, after: Score, samples: int) -> bool:
    pairs = zip(job.problem.tasks, job.class_weights or [None] * len(job.problem.tasks), strict=True)
    return any(
        task.is_clearly_better(score_of(task, before), score_of(task, after), samples, weights)
        for task, weights in pairs
    )


def _describe_fall(job: Job, before: Score, after: Score) -> str:
    for name in dict.fromkeys(task.ranks_by for task in job.problem.tasks):
        old, new = (figures(score).get(name or "") for score in (before, after))
        if name and old is not None and new is not None and new < old:
            return f"{name} fell from {format_metric(name, old)} to {format_metric(name, new)}"
    if loss_of(after) > loss_of(before):
        return f"loss rose from {loss_of(before):.4g} to {loss_of(after):.4g}"
    return "accuracy fell on the classes that weigh most"


def _causes(job: Job, trained: Trained, before: Score, after: Score) -> Iterator[str]:
    """Only what the losses on the training samples show."""
    is_like_for_like = (
        not job.data.validation and job.augment == "none" and not trained.settled.settings.label_smoothing
    )
    losses = [epoch["loss"] for epoch in trained.history]
    has_risen, is_worse = max(losses) > _RISE * losses[0], is_like_for_like and loss_of(after) > _RISE * loss_of(before)
    if is_worse and job.new_ranges and not has_risen:
        yield "The loss was higher from the first epoch on, with the new ranges: try --ranges keep, or a lower --lr."
    elif has_risen or is_worse:
        yield f"The training loss rose, so the rate, {trained.settled.settings.lr:g}, is too high: try a lower --lr."
    elif job.data.validation and losses[-1] < losses[0]:
        yield "The training loss fell, so what it learnt does not carry over to the validation data."
