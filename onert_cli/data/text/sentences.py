"""Sentences from a table's column, a folder of text files, or Python."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from onert_cli import limits
from onert_cli.data.readers.catalogue import TEXT_FILES, catalogue_folder, is_label_file
from onert_cli.data.readers.folders import list_folder
from onert_cli.data.readers.opening import Given, is_table, located
from onert_cli.data.readers.splits import Part
from onert_cli.data.readers.tables import heading
from onert_cli.data.readers.tables.layout import Layout, find_column, names_columns, used_columns
from onert_cli.data.readers.tables.numbers import is_number
from onert_cli.data.readers.tables.parsing import Parser
from onert_cli.data.readers.tables.reading import holds_numbers
from onert_cli.data.readers.tables.rows import DELIMITERS, Row, first_rows
from onert_cli.data.readers.tables.wordy import open_wordy_rows
from onert_cli.data.readers.wanted import TableChoices, Wanted
from onert_cli.data.source import Source
from onert_cli.data.spool import Spool
from onert_cli.errors import DataError
from onert_cli.results import LeftOutColumn
from onert_cli.text_files import read_text_file

_TEXT_HEADING = re.compile(r"(?i)(\w*_)?(text|sentence|review|message|utterance|query|question|comment|tweet)s?")
# A column is free text if its cells have this many words on average, and this share of them differ.
_LEAST_WORDS, _LEAST_VARIETY = 2, 0.5
_MOST_WORDS_IN_A_HEADING = 3


class Sentences:
    columns: tuple[str, ...] = ()
    left_out_columns: tuple[LeftOutColumn, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    labels: Source | None = None
    are_labels_from_table = False
    is_by_file = is_from_table = False

    def __init__(self, name: str, texts: Iterable[str]) -> None:
        self.name, self._texts = name, Spool(np.uint8)
        self.locate: Callable[[int], str] = "sample {}".format
        for text in texts:
            self._texts.append(np.frombuffer(text.encode(errors="replace"), np.uint8))

    def __len__(self) -> int:
        return len(self._texts)

    def text(self, index: int) -> str:
        return self._texts.read(index).tobytes().decode()


def holds_sentences(given: Given, wanted: Wanted, has_tokenizer: bool) -> bool:
    """For an input of integers, which could as well be given its tokens."""
    if not isinstance(given, str | os.PathLike):
        return _texts_of(given) is not None
    with located(given) as (path, _):
        if path.is_dir():
            files = [file for file in list_folder(path).files if _is_text_file(file)]
            return bool(files) and not holds_numbers(path / files[0], wanted)
        if not is_table(path) or wanted.table.text is not None:
            return is_table(path)
        return not holds_numbers(path, wanted) and (has_tokenizer or _has_phrases(path))


def read_sentences(given: Given, wanted: Wanted) -> Sentences:
    if not isinstance(given, str | os.PathLike):
        texts = _texts_of(given) or []
        if (odd := next((at for at, text in enumerate(texts) if not isinstance(text, str)), None)) is not None:
            raise DataError(f"Sample {odd} of the sentences is {texts[odd]!r}, which is not text.")
        return Sentences("the sentences", texts)
    with located(given) as (path, _):
        if path.is_dir():
            return _read_folder(given if isinstance(given, Part) else path, wanted)
        return _read_table(path, wanted.table)


def _texts_of(given: Any) -> list[Any] | None:
    could_be_texts = getattr(getattr(given, "dtype", None), "kind", None) in ("U", "O", "T") and np.ndim(given) == 1
    if not could_be_texts and not isinstance(given, list | tuple):
        return None
    return list(given) if isinstance(next(iter(given), None), str) else None


def _as_typed(text: str) -> str:
    """A keyboard sends accents composed, however a file stores them."""
    return unicodedata.normalize("NFC", text).strip()


def _is_text_file(file: Path) -> bool:
    return file.suffix.lower() == ".txt" and not is_label_file(file)


def _has_phrases(path: Path) -> bool:
    with suppress(DataError), open_wordy_rows(path) as (_, rows):
        return any(re.search(r"[^\W\d]+ [^\W\d]+ [^\W\d]+", cell) for row in islice(rows, 1, 40) for cell in row.cells)
    return False


def _read_folder(given: Path | Part, wanted: Wanted) -> Sentences:
    listed = catalogue_folder(given, list_folder(Path(given)), _is_text_file, TEXT_FILES, wanted)

    def read(file: Path) -> str:
        if not (text := _as_typed(read_text_file(listed.folder / file, limits.SENTENCE_BYTES))):
            raise DataError(f"{listed.folder / file} is empty. Fill it in or remove it.")
        return text

    sentences = Sentences(listed.name, map(read, listed.files))
    sentences.locate, sentences.is_by_file = lambda index: str(listed.files[index]), True
    sentences.labels, sentences.are_labels_from_table = listed.labels, listed.is_table_given
    sentences.notes = listed.notes
    return sentences


def _read_table(path: Path, choices: TableChoices) -> Sentences:
    warnings: list[str] = []
    # A plain text file has a sentence on each line, commas and all.
    is_plain = path.suffix.lower() == ".txt" and choices.label is None and choices.text is None
    with Parser() as parser, open_wordy_rows(path, warnings, "\t" if is_plain else DELIMITERS) as (delimiter, rows):
        layout = _find_layout(path, first_rows(rows), choices)
        (column,) = layout.values
        parser.begin(replace(layout, values=[]), delimiter)

        def read(row: Row) -> str:
            parser.add(row)
            if not row.cell(column):
                place = f"{path}, row {row.number}, {layout.title(column)}"
                raise DataError(f"{place}: the sentence is empty. Fill it in or delete the row.")
            return _as_typed(row.cell(column))

        sentences = Sentences(str(path), map(read, chain(layout.body, rows)))
        sentences.labels, sentences.locate = parser.labels(str(path)), parser.values(str(path)).locate
    sentences.notes, sentences.warnings, sentences.left_out_columns = layout.notes, tuple(warnings), layout.left_out
    sentences.is_from_table = True
    sentences.columns = (layout.header.cell(column),) if layout.header else ()
    return sentences


def _find_layout(path: Path, head: list[Row], choices: TableChoices) -> Layout:
    """Its one value column is the sentences'."""
    if not head:
        raise DataError(f"{path} is empty.")
    start = _count_titles(head)
    first, *rest = rows = head[start:]
    used = used_columns(rows)
    label = None if choices.label is None else find_column(path, first, used, choices.label, "label column")
    is_named = names_columns(choices.label, choices.text, *choices.columns, *choices.dropped)
    is_plain_text = len(used) == 1 and path.suffix.lower() == ".txt"
    is_header = is_named or (not is_plain_text and _is_header(first, rest))
    if is_header and not rest:
        raise DataError(f"{path} holds no samples: no row follows row {first.number}.")
    notes = tuple(
        f"{path}: row {row.number} is taken for a heading, not a sample: {', '.join(row.cells)[:40]!r}."
        for row in head[: start + (is_header and not is_named)]
    )
    values = [column for column in used if column != label]
    layout = Layout(path, first if is_header else None, rest if is_header else rows, values, label, used, notes)
    layout = layout.without(
        [find_column(path, first, used, each) for each in choices.dropped], "is named by --drop-column"
    )
    asked = [each for each in (choices.text, *choices.columns) if each is not None]
    found = [find_column(path, first, used, each, "text column") for each in asked] or _free_text(layout)
    if len(found) != 1:
        listed = ", ".join(layout.title(column) for column in found[:12])
        cause = f"could have its sentences in {listed}" if found else "has no column of sentences"
        raise DataError(f"{path} {cause}. Name one with --text-column.")
    return replace(
        layout.without([each for each in layout.values if each not in found], "is not the text"), values=found
    )


def _count_titles(head: Sequence[Row]) -> int:
    """Rows above the first that is about as wide as the table. A sample without its label is one cell short too."""
    width = max(len(heading.filled(row)) for row in head[len(head) // 2 :])
    start = next(at for at, row in enumerate(head) if len(heading.filled(row)) >= min(width, 2))
    return start if _is_header(head[start], head[start + 1 :]) else 0


def _is_header(first: Row, rest: Sequence[Row]) -> bool:
    cells = heading.filled(first)
    if any(is_number(cell) or heading.recurs(cell, rest) for cell in cells):
        return False
    if any(_TEXT_HEADING.fullmatch(cell) or heading.LABEL_HEADING.fullmatch(cell) for cell in cells if len(cell) < 24):
        return len(cells) > 1 or " " not in cells[0]
    columns = [[row.cell(at) for row in rest] for at in range(len(first.cells))]
    is_over_numbers = bool(rest) and any(all(map(is_number, column)) for column in columns)
    # Where every label recurs, a first one that does not is a heading.
    is_over_classes = bool(rest) and any(min(Counter(column).values()) > 1 for column in columns)
    is_word_over_phrases = len(cells) == 1 and cells[0].isidentifier() and all(" " in each for each in columns[-1])
    is_short = all(len(cell.split()) <= _MOST_WORDS_IN_A_HEADING for cell in cells)
    return is_over_numbers or (is_short and is_over_classes) or (len(rest) > 2 and is_word_over_phrases)


def _free_text(layout: Layout) -> list[int]:
    """The columns that could be the sentences."""

    def is_free(cells: Sequence[str]) -> bool:
        words = fmean(len(re.findall(r"[^\W\d]+", cell)) for cell in cells)
        is_spaced = any(" " in cell for cell in cells) or not all(map(str.isascii, cells))
        return words >= _LEAST_WORDS and is_spaced and len(set(cells)) > _LEAST_VARIETY * len(cells)

    texts = [column for column in layout.values if not all(is_number(cell or "0") for cell in layout.cells(column))]
    free = [column for column in texts if is_free(layout.cells(column))]
    return free or [column for column in texts if _TEXT_HEADING.fullmatch(layout.heading(column) or "")] or texts
