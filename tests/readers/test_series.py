import json
import re
from dataclasses import replace

import numpy as np
import pytest

import onert_cli
from onert_cli.data.dataset import split
from onert_cli.data.readers import open_data
from onert_cli.errors import DataError
from onert_cli.events import Events
from onert_cli.formats import read_model
from onert_cli.network.loading import Loader
from onert_cli.options import FitOptions
from onert_cli.training.trials import make_folds
from tests.readers.support import everything, wanted
from tests.sounds.support import echo
from tests.support.builder import ModelBuilder
from tests.support.samples import dense


def lines(numbers, form="{0},{1}"):
    """Row n holds n / 2 and -n / 2."""
    return "".join(form.format(number / 2, -number / 2, number) + "\n" for number in numbers)


def windows(*starts):
    return [[value for row in range(start, start + 3) for value in (row / 2, -row / 2)] for start in starts]


@pytest.fixture
def cut(tmp_path):
    def cut(text, shape=(1, 3, 2), **options):
        (tmp_path / "t.csv").write_text(text, newline="")
        model = echo(*shape).save(tmp_path / "m.tflite")
        return onert_cli.predict(model, tmp_path / "t.csv", **({"window_step": 1} | options)).tolist()

    return cut


@pytest.mark.parametrize("shape", [(1, 3, 2), (1, 6), (1, 3, 2, 1)])
@pytest.mark.parametrize(
    ("text", "options"),
    [
        (lines(range(5)), {}),
        ("a,b\n" + lines(range(5)).replace("\n", "\r\r\n"), {}),
        ("when,a,b\n" + lines(range(5), "2020-01-01 00:0{2},{0},{1}"), {}),
        ("Time (ms),a,b\n" + lines(range(5), "{2}7,{0},{1}"), {}),
        ("id,timestamp,a,b\ns,s,m,-\n" + lines(range(5), "{2},17{2},{0},{1}"), {}),
        ("".join(f"12:00:0{at}.100 -> {line}" for at, line in enumerate(lines(range(5)).splitlines(True))), {}),
        ("b,c,a\n" + lines(range(5), "{1},9,{0}"), {"columns": "a,b"}),
        ("a,c,b,d\n" + lines(range(5), "{0},9,{1},8"), {"drop_column": ["c", -1]}),
        ("a,c,b,d\n" + lines(range(5), "{0},9,{1},8"), {"drop_column": "c,d"}),
    ],
)
def test_every_form_gives_the_same_windows(cut, shape, text, options):
    assert cut(text, shape, **options) == windows(0, 1, 2)


def test_the_step_and_a_model_with_time_last(cut):
    assert cut(lines(range(8)), window_step=2) == windows(0, 2, 4)
    assert cut(lines(range(3)), (1, 2, 3)) == [[0, 0.5, 1, 0, -0.5, -1]]


@pytest.mark.parametrize("shape", [(1, 3, 2), (1, 6)])
def test_each_column_can_have_its_own_scale(cut, shape):
    assert cut(lines(range(3)), shape, input_mean="1,0", input_std="1,-0.5") == [[-1, 0, -0.5, 1, 0, 2]]


@pytest.mark.parametrize(
    "text",
    [
        lines(range(4)) + "\n" + lines(range(4, 7)),
        lines(range(4)) + ",\n" + lines(range(4, 7)),
        "a,b\n" + lines(range(4)) + "a,b\n" + lines(range(4, 7)),
        "sessionId,a,b\n" + lines(range(4), "x,{0},{1}") + lines(range(4, 7), "y,{0},{1}"),
        "subject,a,b\n" + lines(range(4), "7,{0},{1}") + lines(range(4, 7), "8,{0},{1}"),
    ],
)
def test_no_window_crosses_a_break(cut, text):
    assert cut(text) == windows(0, 1, 4)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("t,a,b\n" + lines(range(5), "x,{0},{1}"), {"window_step": None}, "pass --window-step N"),
        ("a,b,c,d\n" + lines(range(5), "{0},{1},7,9"), {}, "4 columns of readings ('a', 'b', 'c', 'd')"),
        (lines(range(2)) + "\n" + lines(range(2)), {}, "has no 3 rows on end"),
        ("a,b\n1,2\n3,\n5,6\n", {}, "row 3, column 2 ('b'): the cell is empty"),
        ("a,b\n" + lines(range(5)), {"columns": "a,z"}, "no columns named 'z'"),
    ],
)
def test_faults_name_their_cause(cut, text, options, message):
    with pytest.raises(DataError, match=re.escape(message)):
        cut(text, **options)


def test_a_flat_input_takes_no_column_just_because_it_divides_its_size(tmp_path):
    model = echo(1, 12).save(tmp_path / "m.tflite")
    (folder := tmp_path / "moves").mkdir()

    def windows_of(header):
        (folder / "up.csv").write_text(header + "3,1,7\n1,2,7\n4,3,7\n1,4,7\n5,5,7\n2,6,7\n\n" * 3)
        return onert_cli.predict(model, folder).tolist()

    assert windows_of("t,h,label\n") == [[3, 1, 1, 2, 4, 3, 1, 4, 5, 5, 2, 6]] * 3
    with pytest.raises(DataError, match="have 6 rows, so the model's 12 values need 2 columns, and there are 3"):
        windows_of("t,h,p\n")


def test_validation_columns_follow_the_training_tables(tmp_path):
    (tmp_path / "t.csv").write_text("a,b,y\n" + lines(range(9), "{0},{1},{2}"))
    (tmp_path / "v.csv").write_text("y,B,A\n" + lines(range(9), "{2},{1},{0}"))
    model, options = linear(tmp_path / "m.tflite", [[0, 0, 0, 0, 2.0, 0]]), {"label_column": "y", "window_step": 1}
    assert (
        onert_cli.fit(model, tmp_path / "t.csv", val_data=tmp_path / "v.csv", epochs=0, **options)["after"]["mae"] == 0
    )
    assert "shown its answer" in onert_cli.evaluate(model, tmp_path / "t.csv", columns="y,b", **options)["warnings"][0]


def test_the_order_of_columns_is_told_and_other_headings_are_doubted(tmp_path):
    (path := tmp_path / "t.csv").write_text("b,a,z\n1,2,3\n")
    assert open_data(path, wanted(3)).samples.notes[0].endswith("in this order: b, a, z.")
    samples = open_data(path, replace(wanted(3), usual_columns=("a", "b", "c"))).samples
    assert "column 1 ('b') takes the place of 'a'" in samples.warnings[0]


def test_a_folders_labels_are_in_the_first_tables_column_with_each_tables_decimal_mark(tmp_path):
    (tmp_path / "1.csv").write_text("a;b;y\n1,5;2;1,250\n")
    (tmp_path / "2.csv").write_text("y,b,a\n0.75,4,3\n")
    opened = open_data(tmp_path, wanted(2), -1)
    assert everything(opened.samples).tolist() == [[1.5, 2], [3, 4]]
    assert everything(opened.labels).tolist() == [1.25, 0.75]


def linear(path, weights, ending=None):
    model = ModelBuilder()
    y = dense(model, model.input([1, 3, 2]), weights, np.zeros(len(weights)))
    return model.outputs(model.add(ending, [y], [1, 2], "SoftmaxOptions", beta=1.0) if ending else y).save(path)


def test_a_windows_label_is_its_last_rows(tmp_path):
    model = linear(tmp_path / "m.tflite", [[0, 0, 0, 0, 2.0, 0]])
    (tmp_path / "t.csv").write_text("time,a,b,y\n" + lines(range(9), "day {2},{0},{1},{2}"))
    result = onert_cli.evaluate(model, tmp_path / "t.csv", label_column="y", window_step=2)
    assert (result["samples"], result["mae"], result["preprocessing"][0]["columns"]) == (4, 0, ["a", "b"])
    assert result["preprocessing"][0]["left_out_columns"] == [{"column": 1, "name": "time", "reason": "holds text"}]
    assert onert_cli.evaluate(model, tmp_path / "t.csv", np.arange(9.0), window_step=2, drop_column="y")["mae"] == 0


@pytest.mark.parametrize("recordings", [1, 5])
def test_no_split_shares_a_row(tmp_path, recordings):
    model = read_model(linear(tmp_path / "m.tflite", [[1.0] * 6]))
    (tmp_path / "t.csv").write_text(
        "\n".join(lines(part, "{0},{1},{2}") for part in np.split(np.arange(200), recordings))
    )
    loader = Loader(model, FitOptions(label_column=-1, window_step=1), Events())
    dataset = loader.labelled([(None, tmp_path / "t.csv")], [], None)[1]
    folds = [[dataset.subset(places) for places in fold] for fold in make_folds(dataset)]
    for parts in [*folds, split(dataset, 0.3, 0), split(dataset, 0.3, 1)]:
        training, held_out = (set(part.feeds[0].take(part.members)[..., 0].ravel()) for part in parts)
        assert training.isdisjoint(held_out)
        assert len(parts[0]) > 110
    training, validation = split(dataset, 0.3, 0)
    assert len(dataset) - len(training) - len(validation) == 2


def test_a_table_for_each_class_as_arduinos_tutorials_record(tmp_path):
    model = linear(tmp_path / "m.tflite", [[-1.0, 0] * 3, [1.0, 0] * 3], "SOFTMAX")
    (folder := tmp_path / "gestures").mkdir()
    (folder / "flex.csv").write_text("aX,aY\n" + "-1,5\n-2,5\n-1,5\n\n" * 3 + "-1,5\n")
    (folder / "punch.csv").write_text("aY,aX\n" + "-5,1\n-5,2\n-5,1\n\n" * 2)
    payload = {"sensors": [{"name": "aX"}, {"name": "aY"}], "values": [[1, 0]] * 7}
    (folder / "punch.2.json").write_text(json.dumps({"payload": payload}))
    (folder / "README.txt").write_text("Recorded on a Nano.")
    result = onert_cli.evaluate(model, folder)
    assert (result["class_names"], result["confusion"]) == (["flex", "punch"], [[0, 0, 3], [1, 1, 4]])
    assert "The first begins at flex.csv, row 14" in result["warnings"][0]
    assert onert_cli.predict(model, folder, answers=True)["answers"][1]["place"] == "flex.csv, rows 6 to 8"
    (folder / "wave.csv").write_text("aX,gZ\n" + "1,2\n" * 3)
    with pytest.raises(DataError, match=r"wave.csv has no column 'aY'"):
        onert_cli.evaluate(model, folder)
