"""Picks the reader for what the user gave."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from numpy.typing import ArrayLike

from onert_cli.data.readers import binary
from onert_cli.data.readers.arrays import ArraySource, as_array, labels_source, numbers_source
from onert_cli.data.readers.catalogue import TABLES, Catalogue, catalogue_folder, catalogue_table, is_label_file
from onert_cli.data.readers.folders import PICTURE_SUFFIXES, SOUND_SUFFIXES, Listing, list_folder
from onert_cli.data.readers.splits import Part
from onert_cli.data.readers.stored import StoredArray
from onert_cli.data.readers.tables.files import RECORDING_SUFFIXES, TABLE_SUFFIXES, table_file
from onert_cli.data.readers.tables.keyed import named_files
from onert_cli.data.readers.tables.reading import holds_numbers, read_label_table, read_recordings, read_table
from onert_cli.data.readers.wanted import Opened, Wanted
from onert_cli.data.source import Source
from onert_cli.errors import DataError, UsageError

Given = str | os.PathLike[str] | ArrayLike | StoredArray

_RAW_SUFFIXES = (".bin", ".raw")
_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_PICTURES, _SOUNDS = "pictures", "sounds"
_SUFFIXES = {_PICTURES: PICTURE_SUFFIXES, _SOUNDS: SOUND_SUFFIXES, TABLES: RECORDING_SUFFIXES}
# So many times as many files of another kind show that the few are strays.
_FAR_MORE = 4


def open_data(given: Given, wanted: Wanted, label_column: str | int | None = None) -> Opened:
    """Samples for a tensor, with the labels that a table's column or a folder's layout give them."""
    wanted = replace(wanted, table=replace(wanted.table, label=label_column))
    if not isinstance(given, str | os.PathLike):
        _refuse_label_column(label_column, "an array")
        return Opened(numbers_source(as_array(given, "the data array"), "the data array"))
    with located(given) as (path, key):
        if _is_table(path):
            if wanted.table.window_step or holds_numbers(path, wanted) or not (names := named_files(path)):
                return read_table(path, wanted)
            kind = _commonest_kind(map(Path, names), wanted)
            return _read_files(kind, catalogue_table(path, _is_of(kind, path.parent), wanted), wanted)
        if path.is_dir():
            return _open_folder(given if isinstance(given, Part) else path, list_folder(path), wanted)
        _refuse_label_column(label_column, str(path))
        if path.suffix.lower() in PICTURE_SUFFIXES | SOUND_SUFFIXES:
            alone = Catalogue(str(path), path.parent, [Path(path.name)])
            return _read_files(_commonest_kind([path], wanted), alone, wanted)
        return Opened(_open_binary(path, key, wanted, binary.SAMPLE_KEYS, numbers_source))


def _open_folder(folder: Path | Part, listing: Listing, wanted: Wanted) -> Opened:
    kind = _commonest_kind(listing.files, wanted)
    listed = catalogue_folder(folder, listing, _is_of(kind, Path(folder)), kind, wanted)
    if kind != TABLES and not listed.has_label_columns:
        _refuse_label_column(wanted.table.label, str(Path(folder)))
    return _read_files(kind, listed, wanted)


def _commonest_kind(files: Iterable[Path], wanted: Wanted) -> str:
    """Pictures need no suffix, and an input of their shape takes them whatever tables lie beside them."""
    suffixes = Counter(file.suffix.lower() for file in files if not is_label_file(file))
    counts = {kind: sum(suffixes[suffix] for suffix in own) for kind, own in _SUFFIXES.items()}
    # A spectrogram has that shape too, and a stray plot must not stand for a folder of sounds.
    has_pictures = _FAR_MORE * counts[_PICTURES] > counts[_SOUNDS]
    if len(wanted.shape) > 2 and (has_pictures or suffixes[""] > max(counts.values())):
        return _PICTURES
    # Transcripts and annotations often come one to a file.
    if counts[TABLES] < _FAR_MORE * (counts[_PICTURES] + counts[_SOUNDS]):
        del counts[TABLES]
    return max(counts, key=counts.__getitem__)


def _is_of(kind: str, folder: Path) -> Callable[[Path], bool]:
    if kind != _PICTURES:
        return lambda file: file.suffix.lower() in _SUFFIXES[kind] and not is_label_file(file)
    # Only here, so that other runs do not pay for importing Pillow.
    from onert_cli.data.readers.pictures import is_picture

    return lambda file: is_picture(folder / file)


def _read_files(kind: str, listed: Catalogue, wanted: Wanted) -> Opened:
    if kind == TABLES:
        return read_recordings(listed, wanted)
    if kind == _SOUNDS:
        from onert_cli.data.sound.reading import read_sounds

        return read_sounds(listed, wanted)
    from onert_cli.data.readers.pictures import read_pictures

    return read_pictures(listed, wanted)


def open_labels(given: Given, wanted: Wanted) -> Source:
    """Numbers, or class names as a unicode dtype."""
    if not isinstance(given, str | os.PathLike):
        return labels_source(as_array(given, "the labels array"), "the labels array")
    with located(given) as (path, key):
        if _is_table(path):
            return read_label_table(path, wanted)
        return _open_binary(path, key, wanted, binary.LABEL_KEYS, labels_source)


@contextmanager
def located(given: str | os.PathLike[str]) -> Iterator[tuple[Path, str | None]]:
    """The path and the key of `file.npz:key`. What the system refuses meanwhile becomes a DataError."""
    text, key = os.fspath(given), None
    if not text:
        raise DataError("The path of the data or labels is empty.")
    if not os.path.exists(text) and (keyed := re.fullmatch(r"(.+?\.npz):(.+)", text, re.IGNORECASE)):
        text, key = keyed.groups()
    path = Path(os.path.expanduser(text))
    try:
        table_file(path)[0].stat()
        yield path, key
    except OSError as error:
        raise DataError(f"Cannot read {error.filename or path}: {error.strerror or error}.") from error


def is_table(given: Given) -> bool:
    return isinstance(given, str | os.PathLike) and _is_table(Path(given))


def _is_table(path: Path) -> bool:
    if path.suffix.lower() in _OTHER_SPREADSHEETS:
        raise DataError(f'{path} is a spreadsheet in a format that cannot be read. Save it as .xlsx or "CSV UTF-8".')
    return table_file(path)[0].suffix.lower() in TABLE_SUFFIXES and not path.is_dir()


def _open_binary(
    path: Path,
    key: str | None,
    wanted: Wanted,
    usual_keys: Sequence[str],
    to_source: Callable[[StoredArray, str], Source],
) -> Source:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return to_source(binary.open_npy(path), str(path))
    if suffix == ".npz":
        return to_source(*binary.open_npz(path, key, wanted, usual_keys))
    if suffix in _RAW_SUFFIXES:
        return ArraySource(binary.open_raw(path, wanted), str(path), is_flat=True)
    raise DataError(
        f"{path}: cannot tell its format from its name. Give a .npy, .npz, .bin, .csv, .tsv, .txt or .xlsx "
        "file, or pictures or sounds as --data."
    )


def _refuse_label_column(label_column: str | int | None, what: str) -> None:
    if label_column is not None:
        raise UsageError(f"--label-column needs a table as --data, but that is {what}.")
