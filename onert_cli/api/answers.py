"""`predict` as a table: each sample's class and confidence, or its values."""

import csv
import io
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from onert_cli.api.prediction import Predictions, PreparedPrediction, prepare_prediction
from onert_cli.compiler.endings import LOGISTIC
from onert_cli.data.classes import ClassNames
from onert_cli.data.streams.sounds import SoundSteps
from onert_cli.errors import UsageError
from onert_cli.events import Events
from onert_cli.files import write_atomically
from onert_cli.formats import read_description
from onert_cli.ir import Array
from onert_cli.network.answers import name_sample
from onert_cli.network.class_names import ClassNamer
from onert_cli.network.listening import announce_listening
from onert_cli.options import DataOptions, PathLike
from onert_cli.results import PredictResult
from onert_cli.tasks.classification import Classification
from onert_cli.tasks.dense import CATEGORICAL
from onert_cli.tasks.outputs import Output, describe_output
from onert_cli.tasks.recognition import usual_task
from onert_cli.tasks.triggers import Listening, Triggers
from onert_cli.wording import as_cell

TABLE_SUFFIXES = (".csv", ".json")
_MOST_COLUMNS = 4096

Answer = dict[str, Any]


def run_answers(
    model: PathLike, data: Any, tensors: Sequence[str], options: DataOptions, events: Events, output: PathLike | None
) -> PredictResult:
    prepared = prepare_prediction(model, data, tensors, options, events, output, as_scores=True)
    tasks = _classifiers(prepared, options, events)
    predictions = prepared.run(options, events)
    source, indices = prepared.source, prepared.answered
    if isinstance(source, SoundSteps) and prepared.listening is not None:
        announce_listening(prepared.file, prepared.listening, events)
        answers = _triggers(predictions, source, prepared.listening, options.positive)
    else:
        if isinstance(source, SoundSteps):
            # A clip's answer is its last step's.
            indices = source.bounds[1:] - 1
            predictions = replace(
                predictions, outputs={name: rows[indices] for name, rows in predictions.outputs.items()}
            )
        answers = _gather(predictions, tasks, [name_sample(source, at) for at in indices.tolist()])
    if output is not None:
        events.saving(output)
        write_atomically(output, (_as_csv if Path(output).suffix.lower() == ".csv" else _as_json)(answers).encode())
    result = predictions.describe(model, output, events.warnings)
    result["answers"] = answers
    return result


def _classifiers(prepared: PreparedPrediction, options: DataOptions, events: Events) -> list[Classification | None]:
    """By output."""
    graph, problem, file = prepared.network.graph, prepared.problem, prepared.file
    namer = ClassNamer(file, read_description(file), options, events)
    tasks: list[Classification | None] = []
    for port, index in zip(problem.outputs, graph.outputs, strict=True):
        operand, task = graph.operands[index], None
        if operand.is_real and operand.size and operand.per_sample:
            task = _classifier(describe_output(port, graph, index, problem.inputs), namer, file.model.main.outputs)
        if task is None and (count := operand.size // problem.per_run) > _MOST_COLUMNS:
            raise UsageError(
                f"'{port.name}' has {count:,} values for each sample, which is too many for a table. Give -o NAME.npy, "
                "or --draw FOLDER for masks."
            )
        tasks.append(task)
    namer.require_flag_used()
    if options.positive is None:
        return tasks
    if all(graph.operands[index].size > problem.per_run for index in graph.outputs) and prepared.listening is None:
        raise UsageError(f"--positive is for an output of one score, and {file.name} has none.")
    names = ClassNames(("other", options.positive))
    return [replace(task, classes=names) if task and task.output.layout.width == 1 else task for task in tasks]


def _triggers(predictions: Predictions, sounds: SoundSteps, listening: Listening, word: str | None) -> list[Answer]:
    """For each clip: whether it triggers and how often, and its highest smoothed score and when."""
    (scores,), answers = predictions.outputs.values(), []
    word = word or (listening.manifest and listening.manifest.word) or "positive"
    before = sounds.hearing.silence[0] - (sounds.hearing.frames or 0)
    for first, end in pairwise(sounds.bounds.tolist()):
        heard = Triggers(listening).add(scores[first:end].ravel())
        seconds = max(0.0, heard.peak_step * listening.step_seconds - before / (sounds.hearing.rate or 1))
        answer = {"class": word if heard.count else "other", "class_index": int(heard.count > 0)}
        figures = {"peak": round(heard.peak, 6), "peak_seconds": round(seconds, 2), "triggers": heard.count}
        answers.append({**name_sample(sounds, first), **answer, **figures})
    return answers


def _classifier(output: Output, namer: ClassNamer, ends: Sequence[int]) -> Classification | None:
    """None for an output of plain values. Without a softmax, only names or an ARG_MAX make classes of several."""
    if math.prod(output.layout.positions) != 1:
        return None
    width, usual = output.layout.width, usual_task(output)
    is_argmax = output.port.position is not None and output.port.tensor not in ends
    names = namer.known_names(output.port, max(2, width)) if width > 1 or output.activation else None
    if names is None and not is_argmax:
        return usual if isinstance(usual, Classification) else None
    are_shares = output.reach.low >= 0 and output.reach.high <= 1
    return Classification(output, usual.loss if output.activation or are_shares else CATEGORICAL, names or ClassNames())


def _gather(
    predictions: Predictions, tasks: Sequence[Classification | None], names: Sequence[Mapping[str, Any]]
) -> list[Answer]:
    answers = [dict(name) for name in names]
    for (name, array), task in zip(predictions.outputs.items(), tasks, strict=True):
        for answer, own in zip(answers, _read(array, task), strict=True):
            (answer.setdefault("outputs", {}).setdefault(name, {}) if len(tasks) > 1 else answer).update(own)
    return answers


def _read(array: Array, task: Classification | None) -> Iterator[Answer]:
    if task is None:
        # As text first, so that a float32 keeps its own short spelling.
        rows = array.reshape(len(array), -1)
        rows = rows.astype(str).astype(np.float64) if rows.dtype.kind == "f" else rows.real
        yield from ({"values": [value if math.isfinite(value) else None for value in row.tolist()]} for row in rows)
        return
    scores = np.nan_to_num(array).reshape(len(array), *task.output.layout.folded)
    readings = task.read_answers(scores) or []
    for row, best, reading in zip(scores, task.answer(scores).ravel().tolist(), readings, strict=True):
        answer: Answer = {"class": reading.text, "class_index": best, "confidence": round(reading.confidence or 0, 6)}
        if task.output.activation == LOGISTIC and row.size > 1:
            answer["also"] = [task.class_name(at) for at in np.flatnonzero(row > 0.5).tolist() if at != best]
        yield answer


def as_columns(answer: Mapping[str, Any]) -> Answer:
    """One flat row. The file's name stands for the sample's number, and the class's name for its index."""
    row: Answer = {}
    for key, value in answer.items():
        if key == "outputs":
            row |= {f"{name} {own}": cell for name, each in value.items() for own, cell in as_columns(each).items()}
        elif key == "values":
            row |= {"value" if len(value) == 1 else f"value {at}": cell for at, cell in enumerate(value)}
        elif key == "also":
            row[key] = "; ".join(value)
        elif key != "class_index" and not (key == "sample" and answer.keys() & {"file", "place"}):
            row[key] = value
    return row


def _as_csv(answers: Sequence[Answer]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(as_cell, as_columns(answers[0])))
    for answer in answers:
        writer.writerow(as_cell(cell) if isinstance(cell, str) else cell for cell in as_columns(answer).values())
    return text.getvalue()


def _as_json(answers: Sequence[Answer]) -> str:
    return "[" + ",".join(f"\n{json.dumps(answer)}" for answer in answers) + "\n]\n"
