"""Labels for streams: one for each step, or one for each stream."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from onert_cli.data.readers import Given, Wanted, binary, open_labels
from onert_cli.data.readers.arrays import labels_source
from onert_cli.data.shapes import show, squeeze
from onert_cli.data.source import Source
from onert_cli.data.spool import Spool
from onert_cli.data.streams.arrays import Rows, Stored, each_whole, find_arrays, spool_for, streams_in
from onert_cli.data.streams.steps import SpooledSteps, Steps
from onert_cli.errors import DataError
from onert_cli.ir import Array
from onert_cli.wording import plural


def open_stream_labels(given: Given, wanted: Wanted, steps: Steps) -> Source:
    """As long as the `steps`, or else with a label for each of their streams."""
    arrays = find_arrays(given, replace(wanted, needs_labels=False), binary.LABEL_KEYS, "the labels array")
    if arrays is None:
        return for_steps_or_streams(open_labels(given, wanted), steps)
    if arrays.whole is None:
        return _by_step(each_whole(arrays.parts, arrays.name), arrays.name, steps, may_be_padded=False)
    if _has_axis_of_steps(arrays.whole, wanted, steps):
        return _by_step(streams_in(arrays.whole), arrays.name, steps, may_be_padded=True)
    return for_steps_or_streams(labels_source(arrays.whole, arrays.name), steps)


def for_steps_or_streams(labels: Source, steps: Steps) -> Source:
    labels = steps.align(labels)
    if len(labels) not in (len(steps), steps.stream_count):
        raise DataError(
            f"{steps.name} has {plural(steps.stream_count, 'stream')} with {plural(len(steps), 'step')} in all, but "
            f"{labels.name} has {plural(len(labels), 'label')}. Give one for each step, or one for each stream."
        )
    return labels


def _has_axis_of_steps(array: Stored, wanted: Wanted, steps: Steps) -> bool:
    if array.shape[:2] != (steps.stream_count, steps.padded_length or steps.lengths.max()):
        return False
    if squeeze(array.shape[1:]) != squeeze(wanted.shape):
        return True
    # As many steps as the output has values: class indices for the steps, unless each row is one-hot.
    if array.dtype.kind not in "iu":
        return array.dtype.kind in "SU"
    values = np.asarray(array).reshape(len(array), -1)
    return not (np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all())


def _by_step(streams: Iterable[Rows], name: str, steps: Steps, may_be_padded: bool) -> Source:
    spool: Spool | None = None
    names, shape, lengths, count = list[Array](), None, steps.lengths.tolist(), 0
    for count, rows in enumerate(streams, 1):
        if count > len(lengths):
            continue
        title, found, length = f"{name}: stream {count - 1}", rows.stop - rows.start, lengths[count - 1]
        shape = rows.array.shape[1:] if shape is None else shape
        if rows.array.shape[1:] != shape:
            raise DataError(f"{title} has labels of {show(rows.array.shape[1:])}, and the first of {show(shape)}.")
        if found != length and not may_be_padded:
            raise DataError(f"{title} has {plural(found, 'label')}, but {plural(length, 'step')} in {steps.name}.")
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
