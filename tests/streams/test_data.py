"""The forms in which streams and their labels come."""

import json

import numpy as np
import pytest

import onert_cli
from onert_cli.errors import DataError, UsageError
from tests.sounds.support import save, tone
from tests.streams.support import WIDTH, delay_line, fed_back, listener, lstm, reshape, weights, with_variables
from tests.support.runtimes import run_streams
from tests.support.samples import dense

STREAMS = [weights(length, WIDTH).astype("f4") for length in (9, 200, 4)]
TARGETS = [stream[:, :2] * 2 for stream in STREAMS]


@pytest.fixture
def model(tmp_path):
    return delay_line().model.save(tmp_path / "m.tflite")


def padded(arrays):
    return np.stack([np.pad(each, [(0, 200 - len(each)), (0, 0)], constant_values=np.nan) for each in arrays])


def as_folder(arrays, path):
    path.mkdir()
    for number, array in enumerate(arrays):
        np.save(path / f"{number + 9}.npy", array)
    return path


def as_archive(arrays, path):
    np.savez(path.with_suffix(".npz"), *arrays)
    return path.with_suffix(".npz")


def as_file(arrays, path):
    np.save(path.with_suffix(".npy"), np.asfortranarray(padded(arrays).astype(">f8")))
    return path.with_suffix(".npy")


def as_table(arrays, path):
    blocks = ("".join(",".join(map(str, row)) + "\n" for row in array) for array in arrays)
    path.with_suffix(".csv").write_text("\n".join(blocks))
    return path.with_suffix(".csv")


@pytest.mark.parametrize("form", [lambda arrays, _: arrays, as_folder, as_archive, as_file, as_table])
def test_each_form_gives_the_error_that_litert_has_over_all_steps(form, model, tmp_path):
    score = onert_cli.evaluate(model, form(STREAMS, tmp_path / "x"), form(TARGETS, tmp_path / "y"))
    errors = np.concatenate(run_streams(model, STREAMS))[:, 0] - np.concatenate(TARGETS)
    assert (score["samples"], score["steps"]) == (3, 213)
    assert (score["mae"], score["loss"]) == pytest.approx((np.abs(errors).mean(), np.square(errors).mean()), 1e-5)


def test_a_label_for_a_stream_is_for_its_last_step(model):
    last = np.array([answers[-1, 0] for answers in run_streams(model, STREAMS)])
    assert onert_cli.evaluate(model, STREAMS, last + 1)["mae"] == pytest.approx(1)


def test_an_array_with_no_axis_of_streams_is_one(model):
    np.testing.assert_allclose(
        onert_cli.predict(model, STREAMS[1]), run_streams(model, STREAMS[1:2])[0][:, 0], atol=1e-5
    )


def test_folders_of_tables_name_their_streams_classes(tmp_path):
    model = fed_back("SOFTMAX").model.save(tmp_path / "m.tflite")
    said = [int(answers[-1].argmax()) for answers in run_streams(model, STREAMS, {1: 1})]
    for number, stream in enumerate(STREAMS):
        (tmp_path / "set" / "ab"[said[number]]).mkdir(parents=True, exist_ok=True)
        as_table([stream], tmp_path / "set" / "ab"[said[number]] / str(number))
    score = onert_cli.evaluate(model, tmp_path / "set", state="1=1", class_names="a,b")
    assert (score["accuracy"], sum(row["samples"] for row in score["per_class"])) == (1, 3)


def test_as_many_steps_as_classes(tmp_path):
    model, x = fed_back("SOFTMAX").model.save(tmp_path / "m.tflite"), weights(3, 2, WIDTH)
    for labels, count in (([[0, 1], [1, 0], [0, 1]], 3), ([[0, 1], [1, 1], [0, 1]], 6), (np.ones((3, 2)), 6)):
        assert sum(row["samples"] for row in onert_cli.evaluate(model, x, labels, state="1=1")["per_class"]) == count


def test_frames_go_in_as_many_at_a_time_as_the_model_takes(tmp_path):
    model, frames = listener(tmp_path), np.random.default_rng(0).integers(-128, 128, (2, 32, 40), np.int8)
    wanted = np.reshape(run_streams(model, frames[:, :30].reshape(2, 10, 3, 40)), (2, 10, 1))
    np.testing.assert_allclose(onert_cli.predict(model, frames), wanted, atol=1 / 256)


def test_a_waveform_goes_in_piece_by_piece(tmp_path):
    model, sound = delay_line().model.save(tmp_path / "m.tflite"), tone(300, 0.02).astype("f4")
    answers = onert_cli.predict(model, save(tmp_path / "a.wav", sound, subtype="FLOAT"), sample_rate=16000)
    np.testing.assert_allclose(answers[0], run_streams(model, [sound[:318].reshape(-1, 3)])[0][:, 0], atol=1e-5)


def test_the_table_of_answers_has_a_row_for_each_step(model, command_line):
    np.save("x.npy", padded(STREAMS))
    result = json.loads(command_line("predict", model, "--data", "x.npy", "--json").out)
    assert (result["samples"], result["lengths"], len(result["answers"])) == (3, [9, 200, 4], 213)
    assert (result["answers"][10]["sample"], result["answers"][10]["place"]) == (1, "stream 1, step 1")


def test_files_are_paired_by_their_names(model, tmp_path):
    x, y = as_folder(STREAMS, tmp_path / "x"), as_folder([*TARGETS, TARGETS[0]], tmp_path / "y")
    (x / "a").mkdir()
    (x / "11.npy").rename(x / "a/11.npy")
    (x / "b").mkdir()
    for name in ("9.npy", "10.npy"):
        (x / name).rename(x / "b" / name)
    assert onert_cli.evaluate(model, x, y)["mae"] == pytest.approx(onert_cli.evaluate(model, STREAMS, TARGETS)["mae"])
    (y / "9.npy").unlink()
    with pytest.raises(DataError, match=r"has no files named like b/9\.npy"):
        onert_cli.evaluate(model, x, y)


@pytest.mark.parametrize("options", [{"sample_rate": 16000}, {}], ids=["sounds", "tables"])
def test_sounds_and_tables_are_paired_with_their_labels_by_name(options, model, tmp_path):
    x, y = tmp_path / "x", tmp_path / "y"
    for folder in (x / "a", x / "b", y / "a", y / "b"):
        folder.mkdir(parents=True)

    def add(name, hertz, labels):
        stream = tone(hertz, 0.003).astype("f4").reshape(-1, WIDTH)
        np.save(y / labels, run_streams(model, [stream])[0][:, 0])
        return save(x / f"{name}.wav", stream.ravel(), subtype="FLOAT") if options else as_table([stream], x / name)

    for name, hertz, labels in [("a/z", 300, "z"), ("b/k", 900, "k"), ("a/1", 500, "a/1"), ("b/1", 700, "b/1")]:
        add(name, hertz, labels)
    assert onert_cli.evaluate(model, x, y, **options)["mae"] < 1e-6
    add("b/z", 100, "z")
    with pytest.raises(DataError, match=r"z\.npy would label two streams"):
        onert_cli.evaluate(model, x, y, **options)


def test_a_streams_class_may_be_in_a_table_or_an_archive(tmp_path):
    model, x = fed_back("SOFTMAX").model.save(tmp_path / "m.tflite"), as_folder(STREAMS, tmp_path / "x")
    said = [int(answers[-1].argmax()) for answers in run_streams(model, STREAMS, {1: 1})]
    (tmp_path / "y.csv").write_text("file,label\n" + "".join(f"{at + 9}.npy,{said[at]}\n" for at in (2, 0, 1)))
    for labels in (tmp_path / "y.csv", as_archive(said, tmp_path / "y")):
        assert onert_cli.evaluate(model, x, labels, state="1=1")["accuracy"] == 1


def test_a_table_of_labels_may_have_a_column_for_each_step(tmp_path):
    model, x = fed_back("SOFTMAX").model.save(tmp_path / "m.tflite"), weights(3, 7, WIDTH).astype("f4")
    labels = as_table([np.argmax(run_streams(model, x, {1: 1}), -1)[..., 0]], tmp_path / "y")
    assert onert_cli.evaluate(model, x, labels, state="1=1")["accuracy"] == 1


@pytest.mark.parametrize("has_each_row", [True, False])
@pytest.mark.parametrize("width", [1, WIDTH])
def test_labels_may_come_by_row_as_the_data_does(has_each_row, width, tmp_path):
    path = running_sum(width, has_each_row).save(tmp_path / "m.tflite")
    x = weights(2, 14, width).astype("f4")
    answers = np.reshape(run_streams(path, x[:, :12].reshape(2, 3, 4, width)), (2, 3, -1))
    y = np.full((2, 14), 99.0)
    y[:, :12].reshape(2, 3, 4)[..., -answers.shape[-1] :] = answers + 1
    table = as_table(np.dstack([x, y]), tmp_path / "t")
    for data, labels, options in [
        (x, y, {}),
        (as_archive(x, tmp_path / "x"), as_archive(y, tmp_path / "y"), {}),
        (x[0], y[0], {}),
        (table, None, {"label_column": -1}),
    ]:
        assert onert_cli.evaluate(path, data, labels, **options)["mae"] == pytest.approx(1)


def running_sum(width, has_each_row):
    """It takes four rows a call, and answers for each of them or once."""
    model, variable = with_variables(total=np.zeros((1, 4, width)))
    terms = [model.input([1, 4, width]), model.add("READ_VARIABLE", [variable], [1, 4, width])]
    model.operator("ASSIGN_VARIABLE", [variable, total := model.add("ADD", terms, [1, 4, width], "AddOptions")], [])
    if has_each_row:
        return model.outputs(
            reshape(model, dense(model, reshape(model, total, [4, width]), weights(1, width)), [1, 4, 1])
        )
    return model.outputs(dense(model, reshape(model, total, [1, 4 * width]), weights(1, 4 * width)))


@pytest.mark.parametrize("heading", ["id", "stream", "file", "Sequence"])
def test_an_identifier_ends_a_stream_and_its_rows_lie_together(heading, model, tmp_path):
    def table(numbers):
        rows = "".join(f"{number},{row / 7},2.5,3.5\n" for row, number in enumerate(numbers))
        (tmp_path / "x.csv").write_text(f"{heading},a,b,c\n{rows}")
        return tmp_path / "x.csv"

    assert onert_cli.predict(model, table([4] * 6 + [7] * 6)).shape == (2, 6, 2)
    with pytest.raises(DataError, match=r"changes at most rows.*Sort the rows"):
        onert_cli.predict(model, table([4, 7] * 6))


def test_answers_are_padded_as_the_data_is(model):
    assert onert_cli.predict(model, padded(STREAMS[::2])).shape == (2, 200, 2)


def test_the_end_of_one_short_stream_is_held_out(model):
    assert (
        onert_cli.fit(model, STREAMS[1][:100], TARGETS[1][:100], val_split=0.2, epochs=2)["scored_on"] == "validation"
    )


def test_whole_sequences_come_as_streams_of_any_length(tmp_path):
    path, streams = lstm(lead=(1, 5)).model.save(tmp_path / "m.tflite"), [weights(n, 5, WIDTH) for n in (4, 2)]
    for form in (as_folder, as_archive):
        answers = onert_cli.predict(path, form(streams, tmp_path / "x"))
        np.testing.assert_allclose(answers[1, :2], run_streams(path, streams)[1][:, 0], atol=1e-5)


def with_gap():
    x = padded(STREAMS)
    x[1, 50] = np.nan
    return x


@pytest.mark.parametrize(
    ("data", "labels", "message"),
    [
        (np.ones((4, 5, 7)), None, r"\[4, 5, 7\]. The model keeps state.*\[streams, steps, 3\]"),
        (with_gap(), padded(TARGETS), "stream 1, row 50 is NaN"),
        ([STREAMS[0], np.full((2, WIDTH), np.inf)], None, "stream 1, step 0 has the value inf"),
        ([STREAMS[0], np.full((2, WIDTH), np.nan)], None, "stream 1 has 0 rows of numbers"),
        ([STREAMS[0], np.ones((2, WIDTH), int)], None, "stream 1 is int64, but the first"),
        (STREAMS, [TARGETS[0], TARGETS[1][1:], TARGETS[2]], "stream 1 has 199 labels, but 200 steps"),
        (padded(STREAMS), np.ones((3, 199, 2)), "fits neither the 200 steps"),
        (padded(STREAMS), np.ones((3, 200, 0)), "holds no labels"),
        (STREAMS, TARGETS[:2], "has 3 streams, but"),
        (STREAMS, np.ones((5, 2)), "3 streams with 213 steps in all, but the labels array has 5 labels"),
    ],
)
def test_what_does_not_fit_is_refused_with_its_place(data, labels, message, model):
    with pytest.raises(DataError, match=message):
        onert_cli.evaluate(model, data, labels)


@pytest.mark.parametrize("option", [{"augment": "noise"}, {"sample_weights": [1, 2, 3]}])
def test_what_streams_cannot_have_is_refused(option, model):
    with pytest.raises(UsageError, match="streams"):
        onert_cli.fit(model, STREAMS, TARGETS, **option)
