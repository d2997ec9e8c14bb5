import datetime

import openpyxl
import pytest

from onert_cli.data.readers import open_data, open_labels
from onert_cli.errors import DataError
from tests.readers.support import everything, wanted

ROWS = [
    ["day", "a", "b", "kind"],
    [datetime.date(2020, 1, 1), 1.234, 1e-7, "café"],
    [datetime.date(2020, 1, 2), -3, True, 7],
]


def save(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_sheet_reads_like_a_table(tmp_path):
    rows = [["Spring"], [], *([None, *row] for row in [*ROWS, *ROWS[1:]])]
    opened = open_data(save(tmp_path / "t.xlsx", data=rows), wanted(2), "kind")
    assert everything(opened.samples).tolist() == [[1.234, 1e-7], [-3, 1]] * 2
    assert everything(opened.labels).tolist() == ["café", "7"] * 2
    assert (opened.samples.locate(1), opened.samples.warnings) == ("row 5", ())


def test_of_several_sheets_the_first_is_read_unless_one_is_named(tmp_path):
    path = save(tmp_path / "t.xlsx", old=[[1], [2]], new=[[3], [4]])
    first = open_labels(path, wanted(5))
    assert everything(first).tolist() == [1, 2]
    assert "only the sheet 'old' is read" in first.warnings[0]
    assert everything(open_labels(f"{path}:New", wanted(5))).tolist() == [3, 4]
    with pytest.raises(DataError, match="no sheet 'newer'"):
        open_labels(f"{path}:newer", wanted(5))


@pytest.mark.parametrize(("cell", "message"), [("#DIV/0!", "'#DIV/0!' is not a number"), ("=A1", "the cell is empty")])
def test_a_cell_without_a_value_is_named(tmp_path, cell, message):
    with pytest.raises(DataError, match=f"t.xlsx, row 2, column 1: {message}"):
        open_data(save(tmp_path / "t.xlsx", data=[[1.5, 2], [cell, 4], [5, 6]]), wanted(2))


def test_rows_of_formulas_without_values_do_not_vanish_unsaid(tmp_path):
    path = save(tmp_path / "t.xlsx", data=[[1.5, 2], ["=A1", "=B1"], [5, 6]])
    assert "never calculated" in open_data(path, wanted(2)).samples.warnings[0]


def test_a_stray_cell_in_the_far_corner_is_named_and_costs_no_memory(tmp_path):
    book = openpyxl.Workbook()
    for row in ([1.5, 2], [3, 4], [5, 6]):
        book.active.append(row)
    book.active["XFD90000"] = "x"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(DataError, match="row 90000"):
        open_data(tmp_path / "t.xlsx", wanted(2))
