import csv
import io
import re
import unicodedata

import openpyxl
import pytest
from mediapipe import tasks as mediapipe

import onert_cli
from onert_cli.errors import DataError
from tests.sentences.support import WORD_LIST, critic
from tests.support.described import save_with_tokenizer

ROWS = [
    ("a good film, 10 of 10", "yes"),
    ('"very" bad; a café film', "no"),
    ("good", "yes"),
    ("=bad | 1,5 film", "no"),
]
TEXTS = [text for text, _ in ROWS]


@pytest.fixture
def model(tmp_path):
    return save_with_tokenizer(critic(), tmp_path / "m.tflite", "Regex", WORD_LIST)


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


HEADED = [("text", "liked"), *ROWS]
FORMS = {
    "clean": written(HEADED).encode(),
    "semicolons in Windows-1252": written(HEADED, delimiter=";").encode("cp1252"),
    "tabs in UTF-16": written(HEADED, delimiter="\t").encode("utf-16"),
    "tabs with no quoting": "".join("\t".join(row) + "\n" for row in HEADED).encode(),
    "all quoted": written(HEADED, quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
    "title and empty rows": ("Reviews\n\n" + written(HEADED, lineterminator="\n\n")).encode(),
    "sep line": ("sep=;\n" + written(HEADED, delimiter=";")).encode(),
    "accents apart": unicodedata.normalize("NFD", written(HEADED)).encode(),
    "label first": written([row[::-1] for row in HEADED]).encode(),
    "index and ids": written(
        [("", "id", "body", "liked"), *((at, f"r{at}", *row) for at, row in enumerate(ROWS))]
    ).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_sentences(model, tmp_path, form):
    (path := tmp_path / "t.csv").write_bytes(FORMS[form])
    assert [each["text"] for each in onert_cli.predict(model, path, answers=True)["answers"]] == TEXTS
    assert onert_cli.evaluate(model, path, label_column="liked")["confusion"] == [[0, 0, 2], [1, 1, 2]]


def test_a_workbook_a_folder_and_a_list(model, tmp_path):
    book = openpyxl.Workbook()
    for number, row in enumerate(HEADED):
        book.active.append(row)
        book.active.cell(number + 1, 1).data_type = "s"
    book.save(tmp_path / "t.xlsx")
    for number, (text, label) in enumerate(ROWS):
        (tmp_path / "texts" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "texts" / label / f"{number}.txt").write_text(text + "\n", ["utf-8", "cp1252"][number % 2])
    (tmp_path / "texts/urls_yes.txt").write_text("a list that lies beside the classes")
    expected = onert_cli.evaluate(model, TEXTS, [label for _, label in ROWS])["loss"]
    assert onert_cli.evaluate(model, ROWS)["loss"] == expected
    assert onert_cli.evaluate(model, tmp_path / "t.xlsx", label_column=1)["loss"] == expected
    assert onert_cli.evaluate(model, tmp_path / "texts")["loss"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("t.txt", 'good, very good\n"bad" film, no\n', ["good, very good", '"bad" film, no']),
        ("t.csv", 'text\n"good, film"\nbad film\n', ["good, film", "bad film"]),
        ("t.csv", "text\ngood, film\nbad film\nvery, good\n", ["good, film", "bad film", "very, good"]),
        ("t.txt", 'Question\n"good\nbad film"\n', ["Question", '"good', 'bad film"']),
        ("t.tsv", 'text\ty\n"good film\t1\nbad\t0\nbad film"\t0\n', ['"good film', "bad", 'bad film"']),
        ("t.csv", "no comment,x\ngood film,y\nbad film,z\n", ["no comment", "good film", "bad film"]),
        (
            "t.csv",
            "Their words,Overall mood\n" + "good film,y\nbad film,y\nvery good,z\nvery bad,z\n",
            ["good film", "bad film", "very good", "very bad"],
        ),
        ("t.csv", "feedback\ngood film\nbad film\nvery good\n", ["good film", "bad film", "very good"]),
        ("t.csv", "a good film,1\nbad film,0\n", ["a good film", "bad film"]),
        ("t.csv", 'text,y\n"good\nfilm",1\nbad,0\n', ["good\nfilm", "bad"]),
    ],
)
def test_no_sentence_is_lost_or_cut(model, tmp_path, name, text, expected):
    (tmp_path / name).write_text(text)
    assert [each["text"] for each in onert_cli.predict(model, tmp_path / name, answers=True)["answers"]] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title,body,y\na film,very good film,1\nthe other,a bad film,0\n", "column 1 ('title'), column 2 ('body')"),
        ("text,y\ngood film,1\n,0\nbad film,0\n", "row 3, column 1 ('text'): the sentence is empty"),
        ("text,y\ngood film,1\nbad film\nbad,0\n", "row 3, column 2 ('y'): the label is empty"),
        ("text,y\ngood film,1\nbad, bad film,0\nbad,0\n", "row 3, column 3: '0' is in a column that most rows leave"),
        ('text,y\ngood film,1\n"bad film,0\na "good" one,1\nbad,0\n', "row 3: a cell spans lines"),
    ],
)
def test_faults_name_their_place(model, tmp_path, text, message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(DataError, match=re.escape(message)):
        onert_cli.evaluate(model, tmp_path / "t.csv", label_column="y")


def test_the_text_column_can_be_named_and_the_others_are_in_the_json(model, tmp_path):
    (tmp_path / "t.csv").write_text("title,body,y\nbad day,very good film,1\ngood day,a bad film,0\n")
    result = onert_cli.evaluate(model, tmp_path / "t.csv", label_column="y", text_column="body")
    (treatment,) = result["preprocessing"]
    assert (result["accuracy"], treatment["columns"]) == (1, ["body"])
    assert treatment["left_out_columns"] == [{"column": 1, "name": "title", "reason": "is not the text"}]


def test_new_classes_reach_mediapipe_by_name(model, tmp_path):
    rows = [(f"{'a ' * (at % 3)}{word} film", word.upper()) for at in range(8) for word in ("good", "bad", "very")]
    (tmp_path / "t.csv").write_text(written([("text", "kind"), *rows]))
    result = onert_cli.fit(model, tmp_path / "t.csv", label_column="kind", classes="auto", epochs=30, lr=0.03)
    with mediapipe.text.TextClassifier.create_from_model_path(result["output"]) as classifier:
        answers = [classifier.classify(text).classifications[0].categories[0].category_name for text, _ in rows]
    assert answers == [label for _, label in rows]
