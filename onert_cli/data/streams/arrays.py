"""Streams from NumPy's files and arrays: one array for all of them, or one for each."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from onert_cli.data.readers import Given, Opened, Wanted, binary
from onert_cli.data.readers.arrays import ArraySource, as_array
from onert_cli.data.readers.catalogue import Catalogue, catalogue_folder
from onert_cli.data.readers.folders import list_folder
from onert_cli.data.readers.opening import located
from onert_cli.data.readers.splits import Part
from onert_cli.data.readers.stored import StoredArray
from onert_cli.data.shapes import SCAN_ELEMENTS, show, squeeze
from onert_cli.data.source import Preparation
from onert_cli.data.spool import Spool
from onert_cli.data.streams.steps import ArraySteps
from onert_cli.errors import DataError
from onert_cli.ir import Array, Shape
from onert_cli.wording import plural

Stored = Array | StoredArray


@dataclass(frozen=True)
class Arrays:
    """What was given: a single array, or else one for each stream, which are opened in turn."""

    name: str
    whole: Stored | None = None
    parts: Sequence[Callable[[], Stored]] = ()
    titles: Sequence[str] = ()
    # If the parts are the files of a folder.
    listed: Catalogue | None = None


@dataclass(frozen=True)
class Rows:
    """One stream: a range of an array's first axis."""

    array: Stored
    start: int
    stop: int

    def pieces(self) -> Iterator[Array]:
        count = max(1, SCAN_ELEMENTS // max(1, math.prod(self.array.shape[1:])))
        for start in range(self.start, self.stop, count):
            yield np.asarray(self.array[np.arange(start, min(start + count, self.stop))])


def find_arrays(given: Given, wanted: Wanted, usual_keys: Sequence[str], what: str) -> Arrays | None:
    """None for files of any other kind."""
    if isinstance(given, list | tuple) and len({np.shape(each)[:1] for each in given if hasattr(each, "shape")}) > 1:
        return Arrays(what, parts=[partial(as_array, each, what) for each in given])
    if not isinstance(given, str | os.PathLike):
        return Arrays(what, as_array(given, what))
    with located(given) as (path, key):
        if path.is_dir():
            return _in_folder(given if isinstance(given, Part) else path, wanted)
        if path.suffix.lower() == ".npy":
            return Arrays(str(path), binary.open_npy(path))
        if path.suffix.lower() in (".bin", ".raw"):
            return Arrays(str(path), binary.open_raw(path, wanted))
        if path.suffix.lower() != ".npz":
            return None
        keys = binary.array_names(path)
        if key is None and len(keys) > 1 and keys == [f"arr_{number}" for number in range(len(keys))]:
            return Arrays(str(path), parts=[partial(_in_npz, path, each, wanted) for each in keys], titles=keys)
        array, name = binary.open_npz(path, key, wanted, usual_keys)
        return Arrays(name, array)


def stems(files: Sequence[str]) -> list[str]:
    return [Path(file).stem for file in files]


def _in_npz(path: Path, key: str, wanted: Wanted) -> Stored:
    return binary.open_npz(path, key, wanted, ())[0]


def _in_folder(folder: Path | Part, wanted: Wanted) -> Arrays | None:
    def is_array(file: Path) -> bool:
        return file.suffix.lower() == ".npy"

    def opened(file: Path) -> StoredArray:
        with located(listed.folder / file) as (path, _):
            return binary.open_npy(path)

    listing = list_folder(Path(folder))
    if 2 * sum(map(is_array, listing.files)) < max(1, len(listing.files)):
        return None
    listed = catalogue_folder(folder, listing, is_array, ".npy files", wanted)
    return Arrays(
        listed.name, None, [partial(opened, file) for file in listed.files], [*map(str, listed.files)], listed
    )


def rows_in_a_step(row: Shape, step: Shape) -> int:
    """0 if they make none. A model that takes several frames a call may be given the frames."""
    if squeeze(row) == squeeze(step):
        return 1
    is_row = squeeze(row) or (len(step) > 1 and row[-1:] == step[-1:] == (1,))
    return squeeze(step)[0] if is_row and squeeze(row) == squeeze(step)[1:] else 0


def has_stream_axis(shape: Shape, step: Shape) -> bool:
    return rows_in_a_step(shape[1:], step) != 1 and len(shape) > 1 and rows_in_a_step(shape[2:], step) > 0


def streams_in(array: Stored) -> Iterator[Rows]:
    """Of an array that is [streams, steps, ...]."""
    count, length = array.shape[:2]
    merged = (count * length, *array.shape[2:])
    rows = array.with_first_axes_merged() if isinstance(array, StoredArray) else array.reshape(merged)
    return (Rows(rows, stream * length, (stream + 1) * length) for stream in range(count))


def each_whole(arrays: Iterable[Stored], name: str) -> Iterator[Rows]:
    for number, array in enumerate(arrays):
        if not array.ndim:
            raise DataError(f"{name}: stream {number} is a single value. Its first axis must count steps.")
        yield Rows(array, 0, len(array))


def read_streams(arrays: Arrays, wanted: Wanted) -> Opened:
    whole, step, name, padded_rows = arrays.whole, wanted.shape, arrays.name, 0
    if whole is None:
        streams = each_whole((part() for part in arrays.parts), name)
    else:
        # Only for its checks.
        ArraySource(whole, name)
        if whole.shape[1:] == (math.prod(step),):
            # Raw bytes, and flattened steps.
            step = whole.shape[1:]
        padded_rows = whole.shape[1] if has_stream_axis(whole.shape, step) else 0
        streams = streams_in(whole) if padded_rows else each_whole([whole], name)
    spool, per_step = None, 1
    for number, rows in enumerate(streams):
        title = f"{name}: {arrays.titles[number] if arrays.titles else f'stream {number}'}"
        if not (per_step := rows_in_a_step(rows.array.shape[1:], step)):
            raise _misfit(title, rows.array.shape, wanted) if whole is None else _misfit(name, whole.shape, wanted)
        spool = spool_for(rows.array, title, spool)
        if (count := _copy_unpadded(rows, spool, title)) < per_step:
            raise DataError(f"{title} has {plural(count, 'row')} of numbers, and one step takes {per_step}.")
    assert spool is not None
    steps = ArraySteps(name, spool, wanted.shape, math.prod(step), arrays.titles)
    steps.is_bare = whole is not None and not padded_rows
    steps.rows_per_step, steps.padded_rows = per_step, padded_rows
    if per_step > 1:
        steps.preparation = Preparation("data", f"the next {per_step} rows at each step")
    if spare := int((steps.row_counts % per_step).sum()):
        steps.notes = (f"{name}: left out {plural(spare, 'row')} at the ends of streams, too few for a step.",)
    if arrays.listed is None:
        return Opened(steps)
    steps.files = arrays.titles
    return arrays.listed.opened(steps)


def spool_for(array: Stored, title: str, spool: Spool | None) -> Spool:
    """The one that the earlier streams went into, if any did."""
    dtype: np.dtype[Any] = array.dtype.newbyteorder("=")
    if dtype.kind not in "biuf":
        raise DataError(f"{title} holds values of type {dtype}, but real numbers are needed.")
    if spool is not None and dtype != spool.dtype and {dtype.kind, spool.dtype.kind} != {"f"}:
        raise DataError(f"{title} is {dtype}, but the first stream is {spool.dtype}. Save them all alike.")
    return Spool(np.float32 if dtype.kind == "f" else dtype) if spool is None else spool


def _copy_unpadded(rows: Rows, spool: Spool, title: str) -> int:
    """Rows of NaN at the end pad a short stream. Returns how many others there are."""
    spool.append([])
    kept = seen = 0
    for piece in rows.pieces():
        are_real = np.asarray(~np.isnan(piece.reshape(len(piece), -1)).all(1))
        count = int(np.count_nonzero(are_real))
        if count and (kept < seen or not are_real[:count].all()):
            gap = kept if kept < seen else seen + int(are_real.argmin())
            raise DataError(f"{title}, row {gap} is NaN, which marks the end of a stream, but numbers follow it.")
        with np.errstate(over="ignore"):
            spool.extend(piece[:count])
        kept, seen = kept + count, seen + len(piece)
    return kept


def _misfit(title: str, found: Shape, wanted: Wanted) -> DataError:
    step = show(squeeze(wanted.shape) or (1,))[1:-1]
    return DataError(
        f"{title} has the shape {show(found)}. The model keeps state between calls, so '{wanted.names[0]}' takes "
        f"streams: [streams, steps, {step}], or [steps, {step}] for one."
    )
