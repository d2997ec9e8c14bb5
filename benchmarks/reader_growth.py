"""Peak private memory of `fit`, in MiB, as each kind of data grows tenfold. Needs the `test` extra, and no models."""

import tempfile
from pathlib import Path

import numpy as np
import openpyxl

from benchmarks.data_growth import peak_private_mib
from tests.sentences.support import WORD_LIST, critic
from tests.sounds.support import listener, save, tone
from tests.streams.support import WIDTH, lstm
from tests.support.samples import mlp

RANDOM = np.random.default_rng(0)


def clips(folder: Path, count: int) -> list[object]:
    for number in range(count):
        save(folder / "clips" / "ab"[number % 2] / f"{number}.flac", tone(300 + number % 2 * 600, 1, 22050), 22050)
    return [listener().save(folder / "m.tflite"), "--data", folder / "clips", "--sample-rate=16000"]


def recordings(folder: Path, seconds: int) -> list[object]:
    for name, hertz in (("a", 300), ("b", 900)):
        save(folder / "clips" / name / "long.wav", tone(hertz, seconds / 2, 22050), 22050)
    return [listener().save(folder / "m.tflite"), "--data", folder / "clips", "--sample-rate=16000"]


def sentences(folder: Path, count: int) -> list[object]:
    lines = (f"{'a very ' * 20}{('bad', 'good')[number % 2]} film {number},{number % 2}\n" for number in range(count))
    (folder / "t.csv").write_text("text,label\n" + "".join(lines))
    (folder / "vocab.txt").write_bytes(WORD_LIST)
    reading = ["--label-column=label", "--tokenizer", folder / "vocab.txt"]
    return [critic().save(folder / "m.tflite"), "--data", folder / "t.csv", *reading]


def series(folder: Path, rows: int) -> list[object]:
    np.savetxt(folder / "t.csv", RANDOM.normal(size=(rows, 7)), "%.4f", ",")
    return [mlp((600, 1)).save(folder / "m.tflite"), "--data", folder / "t.csv", "--label-column=6", "--window-step=1"]


def workbook(folder: Path, rows: int) -> list[object]:
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in RANDOM.normal(size=(rows, 21)).tolist():
        sheet.append(row)
    book.save(folder / "t.xlsx")
    return [mlp((20, 1)).save(folder / "m.tflite"), "--data", folder / "t.xlsx", "--label-column=20"]


def stream(folder: Path, steps: int) -> list[object]:
    np.save(folder / "x.npy", RANDOM.normal(size=(steps, WIDTH)).astype("f4"))
    np.save(folder / "y.npy", RANDOM.normal(size=(steps, 2)).astype("f4"))
    return [lstm().model.save(folder / "m.tflite"), "--data", folder / "x.npy", "--labels", folder / "y.npy"]


KINDS = [
    ("Clips of a second", clips, 200),
    ("Seconds in two recordings", recordings, 200),
    ("Sentences", sentences, 5000),
    ("Rows of a series, in windows of 100", series, 10_000),
    ("Rows of a workbook", workbook, 2000),
    ("Steps of one stream", stream, 100_000),
]


def main() -> None:
    print("| Data | Count | Memory | Ten times as many |\n|---|---:|---:|---:|")
    for title, make, count in KINDS:
        peaks = []
        for size in (count, 10 * count):
            with tempfile.TemporaryDirectory() as scratch:
                arguments = map(str, make(Path(scratch), size))
                peaks.append(peak_private_mib("fit", *arguments, "--epochs=2", "--lr=0.001", "--keep=last", "--quiet"))
        print(f"| {title} | {count:,} | {peaks[0]:.1f} | {peaks[1]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
