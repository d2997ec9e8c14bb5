"""Opens any kind of table file as rows of text."""

import json
import re
import zipfile
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager, redirect_stdout
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from warnings import catch_warnings, simplefilter

from onert_cli import extras, limits
from onert_cli.data.readers.tables.rows import Row, split_rows, tidy_rows
from onert_cli.errors import DataError, OnertTrainError
from onert_cli.text_files import open_text_file, read_text_file

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".tab", *WORKBOOK_SUFFIXES})
# In a folder, Edge Impulse's files of sensor readings count too. CBOR is here to be refused by name.
RECORDING_SUFFIXES = TABLE_SUFFIXES | {".json", ".cbor"}
_LAST_SHEET_ROW = 2**20
_BARE_FORMULA = re.compile(rb'<c r="\w+"(?: s="\d+")?><f>[^<]{0,8192}</f>(?:<v ?/>|<v></v>|</c>)')


def table_file(path: Path) -> tuple[Path, str | None]:
    """The file and the sheet of `book.xlsx:sheet`."""
    named = None if path.exists() else re.fullmatch(r"(.+?\.xls[xm]):(.+)", str(path), re.IGNORECASE)
    return (Path(named[1]), named[2]) if named else (path, None)


def is_workbook(path: Path) -> bool:
    return table_file(path)[0].suffix.lower() in WORKBOOK_SUFFIXES


@contextmanager
def open_rows(path: Path, warnings: list[str] | None = None) -> Iterator[tuple[str, Iterator[Row]]]:
    """The delimiter, which hints at the decimal mark, and the rows that are not empty."""
    if is_workbook(path):
        with closing(_sheet_records(*table_file(path), [] if warnings is None else warnings)) as records:
            yield ",", tidy_rows(records)
    elif path.suffix.lower() in (".json", ".cbor"):
        yield ",", tidy_rows(enumerate(_sensor_records(path)))
    else:
        with open_text_file(path) as file:
            yield split_rows(file, path)


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text_file(path, limits.RECORDING_BYTES))
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} is not valid JSON: {error}.") from None


def _sensor_records(path: Path) -> Iterator[list[str]]:
    """The sensors' names, and then their readings."""
    if path.suffix.lower() == ".cbor":
        raise DataError(f"{path} is CBOR, which cannot be read. Export the readings as JSON or CSV.")
    try:
        payload = read_json(path)["payload"]
        yield [str(sensor["name"]) for sensor in payload["sensors"]]
        yield from ([*map(_as_text, each if isinstance(each, list) else [each])] for each in payload["values"])
    except (KeyError, TypeError):
        raise DataError(f"{path} is not Edge Impulse's JSON, with 'sensors' and 'values' in a 'payload'.") from None


def _sheet_records(
    path: Path, name: str | None, warnings: list[str]
) -> Generator[tuple[int, Iterable[str]], None, None]:
    openpyxl, number = extras.require("openpyxl", "sheets", f"Reading {path}"), 0
    try:
        with zipfile.ZipFile(path) as archive:
            limits.SHEET_BYTES.check(sum(member.file_size for member in archive.infolist()), str(path))
            if any(_has_bare_formula(archive, member) for member in archive.namelist() if "worksheets/" in member):
                warnings.append(
                    f"{path} has formulas that were never calculated, and they count as empty cells. Open it in a "
                    "spreadsheet program and save it."
                )
        # It remarks on styles and extensions that it would drop, if it were to save the file.
        with catch_warnings(), path.open("rb") as file:
            simplefilter("ignore")
            # It prints a line before it fails on a missing style, which would spoil the output of --json.
            with redirect_stdout(None):
                book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            sheet = _choose_sheet(book, path, name, warnings)
            for number, values in enumerate(islice(sheet.iter_rows(values_only=True), _LAST_SHEET_ROW), 1):
                yield number, map(_as_text, values)
    except OnertTrainError:
        raise
    # openpyxl has no error of its own for a damaged file.
    except Exception as error:
        place = f" after row {number}" * bool(number)
        raise DataError(
            f"{path} is damaged{place}, has a password, or is not an .xlsx workbook ({error}). Save it again."
        ) from None


def _has_bare_formula(archive: zipfile.ZipFile, member: str) -> bool:
    """A whole row of them would pass for an empty row."""
    with archive.open(member) as sheet:
        return any(_BARE_FORMULA.search(block) for block in iter(partial(sheet.read, 1 << 20), b""))


def _choose_sheet(book: Any, path: Path, name: str | None, warnings: list[str]) -> Any:
    for sheet in book.worksheets:
        # Some programs state too small a size.
        sheet.reset_dimensions()
    if name is not None:
        named = [sheet for sheet in book.worksheets if sheet.title.casefold() == name.casefold()]
        if not named:
            raise DataError(f"{path} has no sheet {name!r}. Its sheets are {book.sheetnames}.")
        return named[0]
    filled = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible" and _has_values(sheet)]
    if not filled:
        raise DataError(f"{path} is empty.")
    if len(filled) > 1:
        other = f"{path}:{filled[1].title}"
        warnings.append(f"Of {path}, only the sheet {filled[0].title!r} is read. Name another as in {other!r}.")
    return filled[0]


def _has_values(sheet: Any) -> bool:
    rows = islice(sheet.iter_rows(values_only=True), _LAST_SHEET_ROW)
    return any(value is not None for row in rows for value in row)


def _as_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return "" if value is None else str(value)
