"""Labels for streams: one for each step, or one for each stream."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from onert_cli.data.readers import Given, Wanted, binary, open_labels
from onert_cli.data.readers.arrays import labels_source
from onert_cli.data.shapes import show, squeeze
from onert_cli.data.source import LastOfRows, Source
from onert_cli.data.spool import Spool
from onert_cli.data.streams.arrays import Arrays, Rows, Stored, each_whole, find_arrays, spool_for, stems, streams_in
from onert_cli.data.streams.steps import SpooledSteps, Steps
from onert_cli.errors import DataError
from onert_cli.ir import Array, Shape
from onert_cli.wording import plural


def open_stream_labels(given: Given, wanted: Wanted, steps: Steps, has_softmax: bool) -> Source:
    """As long as the `steps`, or else with a label for each of their streams."""
    arrays = find_arrays(given, replace(wanted, needs_labels=False), binary.LABEL_KEYS, "the labels array")
    if arrays is None:
        labels = open_labels(given, wanted)
        if len(labels) != steps.stream_count or len(labels.sample_shape) != 1 or labels.sample_shape == (1,):
            return for_steps_or_streams(labels, wanted.shape, steps)
        # A table with a row for each stream may have a column for each step.
        arrays = Arrays(labels.name, labels.take(np.arange(len(labels))))
    if arrays.whole is None:
        labels = _from_parts(arrays, wanted, steps)
    elif _has_axis_of_steps(arrays.whole, arrays.name, wanted, steps, has_softmax):
        are_rows = arrays.whole.shape[1] != steps.padded_length
        labels = _joined(streams_in(arrays.whole), arrays.name, steps, are_rows, may_be_padded=True)
    else:
        labels = labels_source(arrays.whole, arrays.name)
    return for_steps_or_streams(labels, wanted.shape, steps)


def for_steps_or_streams(labels: Source, shape: Shape, steps: Steps) -> Source:
    """`shape` is that of one step's output."""
    labels = steps.align(labels)
    if isinstance(labels, LastOfRows) and len(shape) > 1 and shape[0] == labels.count > 1:
        labels = labels.all_rows()
    if len(labels) not in (len(steps), steps.stream_count):
        raise DataError(
            f"{steps.name} has {plural(steps.stream_count, 'stream')} with {plural(len(steps), 'step')} in all, but "
            f"{labels.name} has {plural(len(labels), 'label')}. Give one for each step, or one for each stream."
        )
    return labels


def _from_parts(arrays: Arrays, wanted: Wanted, steps: Steps) -> Source:
    parts, notes = arrays.parts, tuple[str, ...]()
    if steps.files and arrays.listed is not None:
        if (places := _pair_by_name(arrays, steps)) is None:
            notes = (f"The files of {steps.name} and of {arrays.name} have no name in common, so they pair in order.",)
        else:
            parts = [parts[place] for place in places]
    first = parts[0]().shape
    are_rows = first[:1] == (steps.row_counts[0],) != (steps.lengths[0],)
    if first[:1] == (steps.lengths[0],) or are_rows or squeeze(first) not in ((), squeeze(wanted.shape)):
        labels = _joined(each_whole((part() for part in parts), arrays.name), arrays.name, steps, are_rows, False)
    elif all(part().shape == first for part in parts):
        labels = labels_source(np.stack([np.asarray(part()) for part in parts]), arrays.name)
    else:
        raise DataError(f"{arrays.name} has one label for its first stream, and another shape for a later one.")
    labels.notes += notes
    return labels


def _pair_by_name(arrays: Arrays, steps: Steps) -> list[int] | None:
    """For each stream, the place of its file of labels. None if the two folders have no name in common."""
    by_path = {Path(title).with_suffix(""): place for place, title in enumerate(arrays.titles)}
    by_stem = defaultdict(list)
    for path, place in by_path.items():
        by_stem[path.name].append(place)
    if by_stem.keys().isdisjoint(stems(steps.files)):
        return None
    paired: dict[int, str] = {}
    for file in steps.files:
        path = Path(file).with_suffix("")
        if len(found := [by_path[path]] if path in by_path else by_stem[path.name]) != 1:
            raise DataError(f"{arrays.name} has {len(found) or 'no'} files named like {file} of {steps.name}.")
        if (place := found[0]) in paired:
            raise DataError(
                f"{arrays.name}: {arrays.titles[place]} would label two streams of {steps.name}, in {paired[place]} "
                f"and in {file}. Give each stream a file of its own name."
            )
        paired[place] = file
    return list(paired)


def _has_axis_of_steps(array: Stored, name: str, wanted: Wanted, steps: Steps, has_softmax: bool) -> bool:
    if array.ndim < 2 or len(array) != steps.stream_count:
        return False
    is_like_output = squeeze(array.shape[1:]) == squeeze(wanted.shape)
    if array.shape[1] not in (steps.padded_length, max(steps.padded_rows, steps.row_counts.max())):
        # One-hot rows of another width have a message of their own.
        could_be_whole = is_like_output or not squeeze(array.shape[1:]) or len(squeeze(wanted.shape)) > 1
        if not (could_be_whole or len(steps) == steps.stream_count or _is_one_hot(np.asarray(array[np.arange(1)]))):
            raise DataError(
                f"{name} has the shape {show(array.shape)}, which fits neither the {steps.padded_length:,} steps of "
                f"each stream in {steps.name}, nor one output of {show(wanted.shape)} for each stream."
            )
        return False
    if not is_like_output or array.dtype.kind in "SU":
        return True
    # As many steps as the output has values: class indices for the steps, unless each row is one-hot.
    values = np.asarray(array)
    are_indices = array.dtype.kind in "iu" or (has_softmax and not (np.nan_to_num(values) % 1).any())
    return bool(are_indices) and not _is_one_hot(values)


def _is_one_hot(labels: Array) -> bool:
    rows = labels.reshape(len(labels), -1)
    return labels.dtype.kind in "biuf" and bool(np.isin(rows, (0, 1)).all() and (rows.sum(1) == 1).all())


def _joined(streams: Iterable[Rows], name: str, steps: Steps, are_rows: bool, may_be_padded: bool) -> Source:
    """The labels of all the steps or, if they `are_rows`, of all the rows."""
    spool: Spool | None = None
    names, shape, lengths, count = list[Array](), None, (steps.row_counts if are_rows else steps.lengths).tolist(), 0
    for count, rows in enumerate(streams, 1):
        if count > len(lengths):
            continue
        title, found, length = f"{name}: stream {count - 1}", rows.stop - rows.start, lengths[count - 1]
        shape = rows.array.shape[1:] if shape is None else shape
        if rows.array.shape[1:] != shape:
            raise DataError(f"{title} has labels of {show(rows.array.shape[1:])}, and the first of {show(shape)}.")
        if found != length and not may_be_padded:
            needed = plural(length, "row" if are_rows else "step")
            raise DataError(f"{title} has {plural(found, 'label')}, but {needed} in {steps.name}.")
        pieces = replace(rows, stop=rows.start + length).pieces()
        if rows.array.dtype.kind in "SU":
            names += pieces
            continue
        spool = spool_for(rows.array, title, spool)
        spool.append([])
        for piece in pieces:
            with np.errstate(over="ignore"):
                spool.extend(piece)
    if count != len(lengths) or (names and spool is not None):
        raise DataError(
            f"{steps.name} has {plural(len(lengths), 'stream')}, but {name} has no one kind of labels for as many."
        )
    if spool is None or shape is None:
        return labels_source(np.concatenate(names), name)
    if not math.prod(shape):
        raise DataError(f"{name} holds no labels: each has the shape {show(shape)}.")
    return SpooledSteps(name, spool, shape, math.prod(shape))
