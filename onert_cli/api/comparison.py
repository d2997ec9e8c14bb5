"""`evaluate --baseline`: which samples two models answer differently."""

from collections.abc import Sequence
from itertools import count

import numpy as np

from onert_cli.data.classes import find_class
from onert_cli.errors import DataError
from onert_cli.network.answers import AnswerRecord
from onert_cli.network.scoring import score_of
from onert_cli.options import PathLike
from onert_cli.results import ChangedSample, Comparison, Score
from onert_cli.tasks.base import Task

# Where answers are nearer or further, nearly all of them change.
_MOST_MOVED = 100


def compare(baseline: PathLike, score: Score, before: AnswerRecord, after: AnswerRecord) -> Comparison:
    """`score` and `before` are the baseline's."""
    old_tasks = _in_order_of(before.tasks, after.tasks)
    if [task.name for task in old_tasks] != [task.name for task in after.tasks]:
        kinds = [" + ".join(task.name for task in tasks) for tasks in (old_tasks, after.tasks)]
        raise DataError(f"With these labels {baseline} does {kinds[0]} and the model {kinds[1]}, which do not compare.")
    if len(before.indices) != len(after.indices):
        raise DataError(
            f"The data gives {baseline} {len(before.indices):,} samples and the model {len(after.indices):,}, so the "
            "two cannot be compared sample by sample."
        )
    if before.labels != after.labels and set(old_tasks[0].class_names) == set(after.tasks[0].class_names) != set():
        raise DataError(
            f"{baseline} has its classes in another order than the model, so an index means another class to each. "
            "Give the labels as class names."
        )
    old, new = before.errors, after.errors
    # The worst first.
    order = np.argsort(old - new, kind="stable")
    if after.is_right_or_wrong:
        places = [place for place in order.tolist() if _differ(before, after, place, old[place] != new[place])]
    else:
        moved = np.argsort(-np.abs(new - old), kind="stable")[:_MOST_MOVED]
        places = order[np.isin(order, moved) & (old != new)[order]].tolist()
    changed = [
        ChangedSample(
            **after.name(place),
            label=after.labels[place] or None,
            before=before.answers[place] or None,
            after=after.answers[place] or None,
            error_before=float(old[place]),
            error_after=float(new[place]),
        )
        for place in places
    ]
    better, worse = int(np.count_nonzero(new < old)), int(np.count_nonzero(new > old))
    return Comparison(
        **_in_terms_of(score, old_tasks, after.tasks),
        model=str(baseline),
        better=better,
        worse=worse,
        changed=changed,
    )


def _in_order_of(old_tasks: Sequence[Task], tasks: Sequence[Task]) -> Sequence[Task]:
    """Converters reorder outputs, so those of the same names go together."""
    by_name = {task.port.name: task for task in old_tasks}
    return (
        [by_name[task.port.name] for task in tasks]
        if by_name.keys() == {task.port.name for task in tasks}
        else old_tasks
    )


def _in_terms_of(score: Score, old_tasks: Sequence[Task], tasks: Sequence[Task]) -> Score:
    """The baseline's score under the model's names for outputs and indices for classes."""
    if len(tasks) > 1:
        pairs = zip(old_tasks, tasks, strict=True)
        outputs = {new.port.name: _in_terms_of(score_of(old, score), [old], [new]) for old, new in pairs}
        return {**score, "outputs": outputs}
    (old,), (new,), score = old_tasks, tasks, score.copy()
    if not (old.has_names and new.has_names) or old.class_names == new.class_names:
        return score
    spare = count(new.class_count)
    places = [[*find_class(name, new.class_names), next(spare)][0] for name in old.class_names]
    if "per_class" in score:
        score["per_class"] = [{**row, "index": places[row["index"]]} for row in score["per_class"]]
    if "confusion" in score:
        score["confusion"] = sorted([places[true], places[answer], times] for true, answer, times in score["confusion"])
    return score


def _differ(before: AnswerRecord, after: AnswerRecord, place: int, has_other_error: bool) -> bool:
    """Two right answers are the same, whatever each model calls the class."""
    return has_other_error or (
        before.answers[place] != after.answers[place] and after.answers[place] != after.labels[place]
    )
