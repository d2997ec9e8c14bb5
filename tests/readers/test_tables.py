import re
import tracemalloc

import numpy as np
import pytest

from onert_cli.data.readers import open_data, open_labels
from onert_cli.errors import DataError
from tests.readers.support import everything, wanted

VALUES = [[0.5, -1.25, 1200], [2, 0.75, 30], [-3.5, 4, 5], [6.25, 7, 1234.5]]
BODY = "0.5,-1.25,1200,{0}\n2,0.75,30,{1}\n-3.5,4,5,{0}\n6.25,7,1234.5,{1}\n"


def semicolons(text):
    return text.replace(",", ";").replace(".", ",")


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


FORMS = {
    "clean": str,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last newline": str.rstrip,
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", "|"),
    "aligned by spaces": each_line(lambda line: "  " + line.replace(",", "   ")),
    "spaces around cells": lambda text: text.replace(",", " , "),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": semicolons,
    "tabs and decimal commas": lambda text: semicolons(text).replace(";", "\t"),
    "quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "quoted decimal commas": each_line(lambda line: '"' + semicolons(line).replace(";", '","') + '"'),
    "thousands": lambda text: text.replace("1200", '"1,200"').replace("1234.5", '"1,234.5"'),
    "thousands with points": lambda text: semicolons(text).replace("1200", "1.200").replace("1234", "1 234"),
    "other spellings": lambda text: text.replace("0.75", "75%").replace("-", "\u2212").replace("30", "3E+1"),
    "brackets": lambda text: text.replace("-1.25", "(1.25)").replace("-3.5", "( 3.5 )"),
    "minus last": lambda text: text.replace("-1.25", "1.25-"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16, big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "sep line": lambda text: "sep=;\n" + semicolons(text),
    "title": lambda text: "Measurements, spring\n\n" + text,
    "padded title": lambda text: "Run 7,,,\n,,,\n" + text,
    "comment": lambda text: "# made by a, b, c, d and e\n" + text,
    "empty rows": lambda text: "\n" + text.replace("\n", "\n,,,\n\n"),
    "trailing delimiters": each_line(lambda line: line + ",,"),
    "empty first column": each_line(lambda line: "," + line),
}


@pytest.fixture
def table(tmp_path):
    def write(text):
        path = tmp_path / "t.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("labels", [(0, 1), ("café", "猫")])
@pytest.mark.parametrize(("header", "column"), [("", -1), ("a,b,c,kind\n", "kind"), ("a,b,c,kind\n", "3")])
def test_every_form_reads_like_the_clean_one(table, form, labels, header, column):
    opened = open_data(table(FORMS[form](header + BODY.format(*labels))), wanted(3), column)
    assert everything(opened.samples).tolist() == VALUES
    assert everything(opened.labels).tolist() == [*labels, *labels]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("plain_rows", [1, 20_000])
def test_an_accent_is_read_however_late_it_comes(table, encoding, plain_rows):
    labels = open_data(table(("1,2,tea\n" * plain_rows + "3,4,10°C café\n").encode(encoding)), wanted(2), 2).labels
    assert labels.take(np.array([plain_rows])).tolist() == ["10°C café"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("lead", range(4))
def test_a_long_file_is_never_judged_by_half_a_character(table, encoding, lead):
    path = table(("1" * lead + "1,😊😊😊😊😊😊😊😊\n" * 3000).encode(encoding))
    assert set(everything(open_data(path, wanted(1), 1).labels)) == {"😊" * 8}


def numbered(text, first=0):
    return "".join(f"{first + at},{line}\n" for at, line in enumerate(text.splitlines()))


@pytest.mark.parametrize("labels", [(0, 1), ("cat", "dog")])
@pytest.mark.parametrize(
    ("form", "note"),
    [
        (lambda body: "0,1,2,3\n" + body, "row 1 is taken for a heading"),
        (lambda body: "0,1,2,label\n" + body, "row 1 is taken for a heading"),
        (lambda body: "400,410,420,class\n" + body, "row 1 is taken for a heading"),
        (lambda body: "Samples:,4\na,b,c,d\n" + body, "row 1 is taken for a heading"),
        (lambda body: "a,b,c,d\nmm,g,s,-\n" + body, "row 2 is taken for a heading"),
        (lambda body: "a,b,c,d\n-,-,-,-\n" + body, "row 2 is taken for a heading"),
        (lambda body: "a,b,c,d\n%,[-],°C,\n" + body, "row 2 is taken for a heading"),
        (lambda body: "Time,a,b,c,d\n" + numbered(body, 70), "column 1 ('Time') holds times"),
        (lambda body: ",0,1,2,3\n" + numbered(body), "column 1 numbers the rows"),
        (lambda body: ",a,b,c,d\n" + numbered(body, 70), "column 1 numbers the rows"),
        (lambda body: "ID,a,b,c,d\n" + numbered(body, 70), "column 1 ('ID') numbers the rows"),
        (numbered, "column 1 numbers the rows"),
        (each_line(lambda line: "take.wav," + line), "column 1 holds text"),
    ],
)
def test_what_is_left_out_is_noted(table, form, note, labels):
    opened = open_data(table(form(BODY.format(*labels))), wanted(3), -1)
    assert everything(opened.samples).tolist() == VALUES
    assert everything(opened.labels).tolist() == [*labels, *labels]
    assert note in " ".join(opened.samples.notes)


@pytest.mark.parametrize("rows", [np.arange(40).reshape(4, 10), np.array([[0, 1], [1, 0], [2, 1]])])
def test_samples_that_count_up_are_kept(table, rows):
    text = "\n".join(",".join(map(str, row)) for row in rows)
    samples = open_data(table(text), wanted(rows.shape[1])).samples
    np.testing.assert_array_equal(everything(samples), rows)
    assert "row 1 is taken for a sample" in samples.notes[0]


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("1.O,2,0\n3,4,1\n5,6,0\n", 2, "row 1, column 1: '1.O' is not a number"),
        ("1.O,cat\n3,dog\n5,cat\n", 1, "row 1, column 1: '1.O' is not a number"),
        ("1,2,O\n3,4,1\n5,6,0\n", 2, "row 1, column 3: 'O' is not a number, but most labels are"),
        ("cat,,\ndog,3,4\ncat,5,6\n", 0, "row 1, column 2: the cell is empty"),
        ("cow,1\ndog,3,4\ncat,5,6\n", 0, "row 1, column 3: the cell is empty"),
        ("n/a,n/a,cat\n3,4,dog\n5,6,cat\n", 2, "row 1, column 1: 'n/a' is not a number"),
        ("a,b,y\n1,2,0\n\n3,,1\n", "y", "row 4, column 2 ('b'): the cell is empty"),
        ("a,b,y\n1,2,0\n3,4\n5,6,1\n", "y", "row 3, column 3 ('y'): the label is empty"),
        ("1,2,cat\n3,4,#N/A\n", 2, "row 2, column 3: the label is missing"),
        ("1,2\n3,4\n5,6,7\n", None, "row 3, column 3: '7' is in a column that most rows leave empty"),
        ("1,2\n3,nan\n", None, "row 2, column 2: 'nan' is not a number"),
        ("1.5,2\n3,1_0\n", None, "row 2, column 2: '1_0' is not a number"),
        ("1.5,2\n3,1e999\n", None, "row 2, column 2: '1e999' is too large"),
        ('"1,234",2\n3,4\n', None, "row 1, column 1: '1,234' could be 1234 or 1.234"),
        ("1.234;2\n3;4\n", None, "row 1, column 1: '1.234' could be 1.234 or 1234"),
        (
            "1,5;2\n3;4.0\n",
            None,
            "row 2, column 2: '4.0' has a decimal point, but other numbers have a comma",
        ),
        ("0,1\n0.1,0.9\n", None, "row 1: 0, 1 could be column numbers or a sample"),
        ("0,1,2,3\n9,4,4,7\n", None, "row 1: 0, 1, 2, 3 could be column numbers or a sample"),
        ("1,cat\n3,dog\n", None, "--label-column"),
        ('1,2,"cat\n3,4,dog\n', 2, "row 1, column 3: the label spans lines"),
        ("cat,1,2\ndog,3,4\nTotal,4,6\n", 0, "row 3, column 1: 'Total' looks like a summary"),
        ("day,a,b,y\nMon,1,2,3\nTue,3,4,5\nTotal,4,6,8\n", "y", "row 4, column 1 ('day'): 'Total' looks like"),
        ("a,b,c\n1,2,3\n", "d", "no columns named 'd': row 1 holds 'a', 'b', 'c'"),
        ("a,b,b\n1,2,3\n", "b", "2 columns named 'b'"),
        ("1,2,3\n", 3, "has 3 columns, so there is no label column 3"),
        ("a,b\n", None, "holds no samples"),
        ("\n \n", None, "is empty"),
        ("a,b,y\n-,-,cat\n3,4,dog\n", 2, "row 2, column 1 ('a'): '-' is not a number"),
        ("1,(-2)\n3,4\n", None, "row 1, column 2: '(-2)' is not a number"),
        ("1,2\n".encode("utf-16-le"), None, "Save it as UTF-8"),
    ],
)
def test_faults_name_row_column_and_cause(table, text, column, message):
    with pytest.raises(DataError, match=re.escape(message)):
        open_data(table(text), wanted(2), column)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2\n0\n1\n", [2, 0, 1]),
        ("My labels\n\nanswer\n2\n0\n1\n", [2, 0, 1]),
        ('"0,5"\n"1,5"\n', [0.5, 1.5]),
        ("cat\ndog\ncow\n", ["cat", "dog", "cow"]),
        ("Label\ncat\ndog\n", ["cat", "dog"]),
        ("Tier\n" + "Hund\nKatze\n" * 3, ["Hund", "Katze"] * 3),
        ("room 1\nroom 2\n", ["room 1", "room 2"]),
        ("cat,\ndog,\n", ["cat", "dog"]),
        ("7\nA\n7\nA\n", ["7", "A", "7", "A"]),
        ("cafe\u0301\ncaf\u00e9\n", ["caf\u00e9"] * 2),
        (",0\n0,cat\n1,dog\n", ["cat", "dog"]),
        ("id,label\n1,2\n2,0\n3,0\n", [2, 0, 0]),
        (",id,label\n0,1,2\n1,2,0\n2,3,0\n", [2, 0, 0]),
        ("a,b,c\n0,1,0\n1,0,0.5\n", [[0, 1, 0], [1, 0, 0.5]]),
        ("TRUE,FALSE,TRUE\nFALSE,FALSE,TRUE\n", [[1, 0, 1], [0, 0, 1]]),
    ],
)
def test_labels_alone(table, text, expected):
    assert everything(open_labels(table(text), wanted(3))).tolist() == expected


def test_labels_keyed_by_file_name_are_not_taken_in_row_order(table):
    with pytest.raises(DataError, match="in the samples' order"):
        open_labels(table("file,label\nb.png,1\na.png,0\n"), wanted(3))


@pytest.mark.parametrize("header", ["id,label", "ImageId,Label", "index,y"])
def test_a_key_beside_the_labels_is_no_target_of_an_output_with_two_values(table, header):
    assert everything(open_labels(table(f"{header}\n1,0\n2,1\n3,1\n"), wanted(2))).tolist() == [0, 1, 1]
    with pytest.raises(DataError, match="names the samples"):
        open_labels(table(f"{header}\n7,0\n2,1\n3,1\n"), wanted(2))
    assert everything(open_labels(table("x,y\n1,0\n2,1\n3,1\n"), wanted(2))).tolist() == [[1, 0], [2, 1], [3, 1]]


def test_locate_gives_the_row_in_the_file(table):
    opened = open_data(table("Title\na,b,y\n1,2,0\n\n3,4,1\n"), wanted(2), "Y")
    assert [opened.samples.locate(0), opened.labels.locate(1)] == ["row 3", "row 5"]


def test_memory_stays_flat_as_the_table_grows_tenfold(table):
    def peak(rows):
        path = table("".join(f"{row}.5,2,class {row % 3}\n" for row in range(rows)))
        tracemalloc.start()
        opened = open_data(path, wanted(2), 2)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert opened.samples.take(np.array([rows - 1])).tolist() == [[rows - 0.5, 2]]
        return most

    assert peak(20_000) < 1.2 * peak(2_000)


def test_real_table_matches_numpy(corpus):
    path = corpus / "data/hand_keypoint.csv"
    opened, expected = open_data(path, wanted(42), 0), np.loadtxt(path, delimiter=",")
    np.testing.assert_array_equal(everything(opened.samples), expected[:, 1:])
    np.testing.assert_array_equal(everything(opened.labels), expected[:, 0])
