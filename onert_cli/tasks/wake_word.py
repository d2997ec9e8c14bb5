"""A word in a stream of sound. A clip counts by the peak of the smoothed score, as it does in the application."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

import numpy as np

from onert_cli.backends.train.layers.time import Regroup
from onert_cli.compiler.endings import LOGISTIC, find_ending
from onert_cli.compiler.passes import insert_joint_loss
from onert_cli.compiler.streaming import move_across_steps
from onert_cli.data.labels import LabelForm, Labels
from onert_cli.data.source import Source
from onert_cli.data.streams.labels import IS_POSITIVE, SIZE, STREAM
from onert_cli.errors import UsageError
from onert_cli.events import Events
from onert_cli.executor.executor import Rows
from onert_cli.ir import Array, TrainableGraph
from onert_cli.results import Score
from onert_cli.tasks.base import Objective, Outcome, Producers, Reading, Tally, Task, ratio
from onert_cli.tasks.outputs import Output
from onert_cli.tasks.triggers import Listening, Triggers
from onert_cli.wording import plural

PEAK_LOSS = "peak-crossentropy"
# The columns of a whole clip's answer.
_PEAK, _TRIGGERS, _SECONDS = range(3)
# Beyond this a sigmoid is 0 or 1 to any application, so training need not clip its input there.
_SURE_LOGIT = 6.0
# Its exponential fits in float64.
_MOST_LOGIT = 700.0
_LEAST_PROBABILITY, _LEAST_DOUBT = 1e-30, 1e-7
# The rarer class is given this share of the weight at least.
_LEAST_SHARE = 0.25
_LEAST_REGRET = 0.5
_LONG_SECONDS, _HOUR = 30, 3600
# With no trigger in n tries, the true rate may still be 3 in n, at a confidence of 95%.
_UNSEEN, _FEW_NEGATIVES, _SECONDS_OF_A_TRY = 3, 100, 3


def is_same_word(name: str, other: str) -> bool:
    return re.sub(r"[\W_]", "", name.casefold()) == re.sub(r"[\W_]", "", other.casefold())


@dataclass(frozen=True)
class WakeWord(Task):
    """Outcomes have the scores of a stretch's steps until they are gathered, and then a clip's peak and triggers."""

    listening: Listening = field(default_factory=Listening)

    name = "wake-word"
    has_accuracy = True
    takes_names = takes_retain = False
    # A score that only tells the classes apart does not yet pass a cutoff of 0.9.
    first_steps = 500
    # It loses a handful of false triggers, and keeps a word of which it has three clips.
    untried_rate = 1e-3

    @classmethod
    def recognise(cls, output: Output, form: LabelForm, loss: str) -> bool:
        """It takes a manifest, a front end or --positive to tell."""
        return False

    @property
    def class_count(self) -> int:
        return 2

    @property
    def weighs_classes(self) -> bool:
        return True

    @property
    def ranks_by(self) -> str:
        """It counts every false trigger of a long recording."""
        return "f1"

    def read_labels(self, source: Source) -> Labels:
        return Labels(source, self.port.name, self.output.layout, (), 2, True)

    def check_labels(self, labels: Labels) -> list[str]:
        return []

    def usual_class_weights(self, labels: Labels, members: Array, keeps_answers: bool) -> Array | None:
        shares = labels.class_counts(members) / len(members)
        if not 0 < shares.min() < _LEAST_SHARE:
            return None
        return np.asarray(shares.clip(_LEAST_SHARE, 1 - _LEAST_SHARE) / shares, np.float32)

    def attach(self, graph: TrainableGraph, producers: Producers, output: int, per_run: int) -> Objective:
        logits, in_a_row = _deciding_logits(graph, output, producers), []
        for last in map(producers.get, logits):
            if last is not None and last.clamp and min(-last.clamp.low, last.clamp.high) > _SURE_LOGIT:
                # A new word starts far below the range, and a false trigger above it, where no gradient would pass.
                last.clamp = replace(last.clamp, low=-math.inf, high=math.inf)
        for scores in logits or [output]:
            in_a_row.append(graph.add(replace(graph.operands[scores], shape=(graph.operands[scores].steps,), steps=1)))
            graph.operations.append(move_across_steps(graph.operands, Regroup, [scores], in_a_row[-1:]))
        formula = partial(peak_loss, self.listening, bool(logits))
        return _PeakObjective(self, output, insert_joint_loss(graph, in_a_row, formula, (3,), 2))

    def gather(self, outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
        rows = (row for each in outcomes for row in zip(each.answers, each.expected, each.losses, strict=True))
        for _, stretches in groupby(rows, lambda row: row[1][STREAM]):
            triggers, losses = Triggers(self.listening), []
            for scores, label, loss in stretches:
                triggers.add(scores[: int(label[SIZE])])
                losses.append(loss)
            answer = [triggers.peak, triggers.count, triggers.seconds]
            yield Outcome(np.array([answer]), label[None], np.array([(min if label[IS_POSITIVE] else max)(losses)]))

    def tally(self) -> Tally:
        return _Counts(self)

    def count_right(self, outcome: Outcome) -> float:
        listening, rows = self.listening, zip(outcome.answers, outcome.expected.tolist(), strict=True)
        return sum(
            bool((listening.smoothed(scores[: int(label[SIZE])]) > listening.cutoff).any()) == label[IS_POSITIVE]
            for scores, label in rows
        )

    def errors(self, outcome: Outcome) -> Array:
        triggers = outcome.answers[:, _TRIGGERS]
        return np.where(outcome.expected[:, IS_POSITIVE] > 0, triggers == 0, triggers)

    def regrets(self, outcome: Outcome, class_weights: Array | None) -> Array:
        """A soft count of mistakes at the cutoff."""
        classes = outcome.expected[:, IS_POSITIVE].astype(np.intp)
        peaks, cutoff = outcome.answers[:, _PEAK].clip(1e-3, 1 - 1e-3), self.listening.cutoff
        margins = np.log(peaks / (1 - peaks) * (1 - cutoff) / cutoff) * (2 * classes - 1)
        mistakes = 0.5 - 0.5 * np.tanh(margins / 2) + np.maximum(self.errors(outcome) - 1, 0)
        # With a floor, so that a bolder run gains nothing from being surer of what is right already.
        return np.asarray(_LEAST_REGRET + mistakes * (1 if class_weights is None else class_weights[classes]))

    def read_answers(self, answers: Array) -> list[Reading]:
        return [Reading(self.class_name(int(count > 0)), peak if count else 1 - peak) for peak, count, _ in answers]

    def read_expected(self, expected: Array) -> list[str]:
        return [self.class_name(int(each)) for each in expected[:, IS_POSITIVE]]

    def beats_guessing(self, score: Score) -> bool:
        """The other clips may have been chosen because they trigger it."""
        return (score["found"] or 0.0) >= 0.5

    def kept_answers(self, score: Score) -> None:
        """It is never asked to keep any."""

    def is_useless(self, score: Score) -> bool:
        return bool(score["found"] == 0)

    def check_validation(self, score: Score) -> list[str]:
        if score["found"] is not None:
            return []
        return [
            f"The validation data has no clip of '{self.class_name(1)}', so a deaf model would score best. Add some, "
            "or train without it and score it with `evaluate`."
        ]

    def check_collapse(self, score: Score) -> list[str]:
        if self.is_useless(score):
            return [f"The model finds '{self.class_name(1)}' in no clip, at its cutoff of {self.listening.cutoff:g}."]
        return ["The model triggers on every clip."] if score["found"] == score["false_triggers"] == 1 else []

    def weigh_evidence(self, score: Score, events: Events) -> None:
        clips = sum(row["samples"] for row in score["per_class"] if not row["index"])
        seconds = score["negative_seconds"]
        remedy = "Add other words, and long recordings of the speech, television and noise that the device will hear."
        length = f"{plural(clips, 'clip')}, {_in_words(seconds)} in all"
        if not clips:
            events.warn(f"No negatives were scored, so false triggers cannot be judged. {remedy}")
        elif max(clips, seconds / _SECONDS_OF_A_TRY) < _FEW_NEGATIVES:
            events.warn(
                f"The negatives are too few to judge false triggers by: {length}. A model that passed them all could "
                f"still trigger {_UNSEEN * _HOUR / seconds:,.0f} times an hour. {remedy}"
            )
        elif seconds < _HOUR:
            events.note(
                f"The negatives, {length}, cannot show a rate below {_UNSEEN * _HOUR / seconds:,.0f} false triggers "
                f"an hour. {remedy}"
            )


def _deciding_logits(graph: TrainableGraph, output: int, producers: Producers) -> list[int]:
    """Those of the sigmoids that must all be high for a trigger. Empty if the score is no sigmoid's.

    Some models ask a verifier once their own score is high. The output then peaks just short of asking, where the
    verifier would learn nothing.
    """
    scores, choice = [output], producers.get(output)
    if choice is not None and choice.opcode == "SELECT_V2":
        test = producers.get(choice.inputs[0])
        while test is not None and test.opcode == "RESHAPE":
            test = producers.get(test.inputs[0])
        if test is not None and test.opcode in ("GREATER", "GREATER_EQUAL") and test.inputs[0] == choice.inputs[2]:
            scores = [choice.inputs[2], choice.inputs[1]]
    endings = (find_ending(graph, each, producers) for each in scores)
    logits = [each.activation.inputs[0] for each in endings if each is not None and each.kind == LOGISTIC]
    return logits if len(logits) == len(scores) else []


def _in_words(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def peak_loss(
    listening: Listening, has_logits: bool, predictions: Sequence[Array], label: Array, class_weights: Array
) -> tuple[float, Sequence[Array]]:
    """Binary cross-entropy of the highest mean over a window. A sure model's scores are 0 or 1, so it takes logits.

    Of several predictions, the lowest counts at each step.
    """
    scores, is_positive = np.min(predictions, 0), bool(label[IS_POSITIVE])
    values, gradient = scores[: int(label[SIZE])].astype(np.float64), np.zeros_like(scores)
    if has_logits:
        values = values.clip(-_MOST_LOGIT, _MOST_LOGIT)
    else:
        yes = values.clip(_LEAST_PROBABILITY, 1 - _LEAST_DOUBT)
        values = np.log(yes) - np.log1p(-yes)
    window = min(listening.window, len(values))
    log_yes, log_no = logs = -np.logaddexp(0, [-values, values])
    sums = np.log(np.array([np.convolve(each, np.ones(window), "valid") for each in np.exp(logs)]))
    # Every clip begins with the same silence. A true one that peaked there would teach the model only a constant.
    first = min(listening.leading_steps, len(sums[0]) // 2) * is_positive
    peak = first + int((sums[0] - sums[1])[first:].argmax())
    place, total = slice(peak, peak + window), sums[0 if is_positive else 1, peak]
    slopes = np.exp(log_yes[place] + log_no[place] - total) if has_logits else np.full(window, np.exp(-total))
    gradient[place] = slopes * (-1 if is_positive else 1) * class_weights[int(is_positive)]
    return math.log(window) - total, [gradient * (np.argmin(predictions, 0) == at) for at in range(len(predictions))]


class _PeakObjective(Objective):
    def feed(self, expected: Array, samples: int, weight: float | Array, class_weights: Array | None) -> Sequence[Rows]:
        weights = np.ones((len(expected), 3), np.float32)
        weights[:, 0], weights[:, 1:] = weight, 1 if class_weights is None else class_weights
        return [expected, weights]

    def outcome(self, results: Mapping[int, Array], expected: Array) -> Outcome:
        return Outcome(results[self.output].reshape(len(expected), -1), expected, results[self.loss.outputs[0]][:, 0])

    @property
    def imitated(self) -> Sequence[int]:
        raise UsageError("--retain is not for wake words. To keep the word, give a few true clips of it with --data.")

    def imitation(self, values: Sequence[Array]) -> Array:
        raise NotImplementedError


class _Counts(Tally):
    def __init__(self, task: WakeWord) -> None:
        self.task, self.loss, self.false_triggers = task, 0.0, 0
        # [is true, has triggered]
        self.clips = np.zeros((2, 2), np.int64)
        self.seconds = self.longest = 0.0

    def add(self, outcome: Outcome) -> None:
        self.loss += float(outcome.losses.sum(dtype=np.float64))
        for (_, triggers, seconds), label in zip(outcome.answers.tolist(), outcome.expected, strict=True):
            self.clips[int(label[IS_POSITIVE]), int(triggers > 0)] += 1
            if not label[IS_POSITIVE]:
                self.false_triggers += int(triggers)
                self.seconds, self.longest = self.seconds + seconds, max(self.longest, seconds)

    def score(self) -> Score:
        (quiet, false), (missed, found) = cells = self.clips.tolist()
        score: Score = {
            "loss": self.loss / (quiet + false + missed + found),
            "accuracy": (quiet + found) / (quiet + false + missed + found),
            "f1": 2 * found / (2 * found + missed + self.false_triggers) if missed + found + false else 1.0,
            "found": ratio(found, missed + found),
            "false_triggers": ratio(false, quiet + false),
            "false_trigger_count": self.false_triggers,
            "negative_seconds": round(self.seconds, 3),
            "per_class": [
                self.task.class_row(index, sum(row), cells[0][index] + cells[1][index], row[index])
                for index, row in enumerate(cells)
            ],
            "confusion": [[true, said, row[said]] for true, row in enumerate(cells) for said in (0, 1) if row[said]],
        }
        if self.longest >= _LONG_SECONDS:
            score["false_triggers_per_hour"] = self.false_triggers * _HOUR / self.seconds
        return score
