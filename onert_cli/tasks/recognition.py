"""Decides, from an output and its labels, what the task is and which loss suits it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from onert_cli.compiler.endings import SOFTMAX
from onert_cli.data.checks import spread_over
from onert_cli.data.labels import LabelForm, holds_indices, read_form
from onert_cli.data.source import Source
from onert_cli.errors import DataError
from onert_cli.events import Events
from onert_cli.ir import Array
from onert_cli.tasks.base import Task
from onert_cli.tasks.classification import Classification
from onert_cli.tasks.dense import BINARY, CATEGORICAL
from onert_cli.tasks.detection.task import Detection
from onert_cli.tasks.language import Language
from onert_cli.tasks.multi_label import MultiLabel
from onert_cli.tasks.outputs import Output
from onert_cli.tasks.regression import Regression
from onert_cli.tasks.segmentation import Segmentation
from onert_cli.tasks.wake_word import WakeWord

# The first that recognises an output and its labels gets them.
TASKS: tuple[type[Task], ...] = (Segmentation, Classification, MultiLabel, Regression, Detection, WakeWord, Language)

_SAMPLES = 64

# The starting model's output for some samples, by their indices. None if that output is to be replaced.
Answers = Callable[[Array], Array] | None


def choose_task(output: Output, source: Source, loss: str, answers: Answers, events: Events) -> Task:
    """`loss` may be "auto". The task has no class names yet."""
    form = read_form(source, output.shape, output.class_axes)
    if sum(holds_indices(source, output.shape, axis) for axis in output.class_axes) > 1:
        place = "first" if form.axis == 0 else "last"
        events.warn(f"The labels fit two axes of '{output.port.name}'. Its {place} is taken for the classes.")
    output = replace(output, class_axes=[form.axis])
    if loss == "auto":
        loss = _usual_loss(output, form, source, answers, events)
        if form.are_indices:
            return (Segmentation if Segmentation.recognise(output, form, loss) else Classification)(output, loss)
    if loss == CATEGORICAL and output.layout.width == 1:
        raise DataError(
            f"'{output.port.name}' has one value per sample, which {CATEGORICAL} cannot train. Use {BINARY}."
        )
    return next(kind for kind in TASKS if kind.recognise(output, form, loss))(output, loss)


def usual_task(output: Output) -> Task:
    """What the output alone suggests, with no labels to go by."""
    if output.activation is None:
        return Regression(output, "mse")
    if output.activation == SOFTMAX:
        return Classification(output, CATEGORICAL)
    return (MultiLabel if output.layout.width > 1 else Classification)(output, BINARY)


def _usual_loss(output: Output, form: LabelForm, source: Source, answers: Answers, events: Events) -> str:
    if output.activation is not None:
        return usual_task(output).loss
    if form.are_indices and output.layout.width > 1:
        return CATEGORICAL
    if form.are_indices:
        # An application cuts such a score at 0.5, and binary cross-entropy would move the cut to 0.
        return "mse" if output.reach.low >= 0 or _gives_labels(source, answers) else BINARY
    # Logits run well past 0 and 1 on both sides.
    can_hold_logits = output.reach.low < -1 or (form.sum_to_one and output.reach.high > 2)
    if not (form.are_bits or form.sum_to_one) or not can_hold_logits:
        return "mse"
    if _gives_labels(source, answers):
        return "mse"
    loss = CATEGORICAL if form.sum_to_one else BINARY
    if not (form.are_bits and form.varies):
        events.warn(
            f"The labels for '{output.port.name}' could be probabilities, but are fitted as targets, with mse. If that "
            f"output holds logits, this will ruin them: pass --loss {loss}."
        )
        return "mse"
    events.note(f"'{output.port.name}' is taken for logits, so the loss is {loss}. For plain targets, pass --loss mse.")
    return loss


def _gives_labels(source: Source, answers: Answers) -> bool:
    """As a model does that was trained on them with mse. Logits that are right lie far from them."""
    if answers is None:
        return False
    indices = spread_over(source, _SAMPLES)
    labels, given = source.take(indices).ravel(), answers(indices).ravel()
    # Two class names have no order yet.
    readings = np.array([labels == labels[0], labels != labels[0]] if labels.dtype.kind == "U" else [labels], float)
    return bool(np.mean((given - readings) ** 2, axis=1).min() < 0.75 * readings[0].var())
