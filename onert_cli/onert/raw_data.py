"""Data as onert_train reads and splits it."""

import os
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from onert_cli.data.dataset import Dataset
from onert_cli.data.readers.stored import StoredArray
from onert_cli.errors import DataError, ModelError
from onert_cli.events import Events
from onert_cli.ir import Operand
from onert_cli.options import PathLike


def open_raw_tensors(path: PathLike, operands: Sequence[Operand], events: Events) -> list[StoredArray]:
    """A headerless file with all the samples of the first tensor, then all those of the next."""
    for operand in operands:
        if not operand.is_supported:
            raise ModelError(f"'{operand.name}' has the type {operand.type}, which is not supported.")
    samples = [np.dtype((np.dtype(operand.type), operand.shape[1:])) for operand in operands]
    sample_bytes, size = sum(sample.itemsize for sample in samples), os.path.getsize(path)
    if not 0 < sample_bytes <= size:
        raise DataError(f"{path} has {size:,} bytes, and one sample takes {sample_bytes:,}.")
    count, spare = divmod(size, sample_bytes)
    with open(path, "rb") as file:
        if file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX:
            raise DataError(f"{path} is a NumPy file, not raw values. `onert-train fit` reads those.")
        starts = accumulate((count * sample.itemsize for sample in samples), initial=0)
        arrays = [
            StoredArray(file, str(path), start, (count, *sample.shape), sample.base)
            for start, sample in zip(starts, samples, strict=False)
        ]
    if spare:
        events.warn(f"{path} ends in {spare:,} bytes that are not a whole sample of {sample_bytes:,}, and are ignored.")
    return arrays


def split_in_order(dataset: Dataset, share: float, batch_size: int) -> tuple[Dataset, Dataset]:
    """Training and validation parts, of whole batches. The sizes are rounded as onert's float32 rounds them."""
    count, kept = np.float32(len(dataset)), np.float32(1) - np.float32(share)
    training, validation = int(count * kept), int(count * (np.float32(1) - kept))
    if training < batch_size or 0 < validation < batch_size:
        raise DataError(
            f"There are {training:,} samples for training and {validation:,} for validation, and a batch takes "
            f"{batch_size:,}. Lower --batch_size, or change --validation_split."
        )
    places = np.arange(len(dataset))
    first, second = places[:training], places[training:][:validation]
    return (
        dataset.subset(first[: len(first) - len(first) % batch_size]),
        dataset.subset(second[: len(second) - len(second) % batch_size]),
    )
