"""Turns samples into files for `fit`. A feed fills a folder, and every name in it is a flag: see `arguments`."""

import csv
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.quality.samples import Array, Samples

# Of the model, its training samples and an empty folder.
Feed = Callable[[Path, Samples, Path], None]


def arguments(folder: Path) -> list[str]:
    """`data.0.npy`, `data.1.npy` and `labels.npy` give `--data` twice, in that order, and `--labels`."""
    return [word for path in sorted(folder.iterdir()) for word in (f"--{path.name.partition('.')[0]}", str(path))]


def _save(folder: Path, labels: Array, *inputs: Array) -> None:
    np.save(folder / "labels.npy", labels)
    for position, x in enumerate(inputs):
        np.save(folder / f"data.{position}.npy", x)


def arrays(model: Path, samples: Samples, folder: Path) -> None:
    _save(folder, samples.y, np.ascontiguousarray(samples.x))


def unlabelled_arrays(model: Path, samples: Samples, folder: Path) -> None:
    np.save(folder / "data.npy", np.ascontiguousarray(samples.x))


def class_folders(model: Path, samples: Samples, folder: Path) -> None:
    """Files are copied, and pixels become PNG files."""
    for index, (sample, name) in enumerate(zip(samples.x, samples.y, strict=True)):
        place = folder / "data" / name
        place.mkdir(parents=True, exist_ok=True)
        if isinstance(sample, str):
            shutil.copyfile(sample, place / Path(sample).name)
        else:
            Image.fromarray(sample).save(place / f"{index}.png")


def _write_table(folder: Path, header: list[str], rows: Iterable[Iterable[object]]) -> None:
    with open(folder / "data.csv", "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def sentence_table(model: Path, samples: Samples, folder: Path) -> None:
    _write_table(folder, ["text", "label"], zip(samples.x, samples.y, strict=True))


def long_table(model: Path, samples: Samples, folder: Path) -> None:
    """The rows that the windows are cut from, one apart. An empty line stands where a fold was taken out."""
    rows: list[list[object]] = []
    for index, (window, (label,)) in enumerate(zip(samples.x, samples.y, strict=True)):
        if not index or not np.array_equal(window[:-1], samples.x[index - 1][1:]):
            # No window ends on these rows, so their labels are never read.
            rows += [[], *([*row, label] for row in window[:-1])]
        rows.append([*window[-1], label])
    _write_table(folder, [*(f"x{column}" for column in range(samples.x.shape[2])), "label"], rows)
