import pytest

from onert_cli.errors import DataError, ModelError
from onert_cli.formats import read_description, read_model, relabel, write_model
from onert_cli.formats.flatbuffer import Flatbuffer
from onert_cli.formats.metadata import ENTRY, SCHEMA
from tests.support.model_files import add_metadata, dense_model, described_model, unzipped

FILES = {
    "en.txt": (2, "\ufeffcat\r\ndog\r\nbird\r\n\r\n"),
    "de.txt": (2, "Katze\nHund\nVogel"),
    "scores.csv": (4, "1,1,0\n" * 3),
    "readme.txt": (1, "hello"),
}


def test_reads_normalization_and_labels():
    description = read_description(read_model(described_model(FILES)))
    assert description.normalization == {0: ((127.5,), (64, 32, 16, 8))}
    assert (description.labels, description.problems) == ({0: ("cat", "dog", "bird")}, [])


def test_new_classes_reach_every_file_and_fact():
    file = read_model(described_model(FILES))
    written = read_model(write_model(file, {}, *relabel(file, 0, ["dog", "猫", "cat", "fish"])))
    assert unzipped(written.content) == {
        "en.txt": "dog\n猫\ncat\nfish\n".encode(),
        "de.txt": "Hund\n猫\nKatze\nfish\n".encode(),
        "scores.csv": b"\n" * 4,
        "readme.txt": b"hello",
    }
    output = Flatbuffer(written.metadata[ENTRY], SCHEMA).root["subgraphs"][0]["outputs"][0]
    assert [unit["options_type"] for unit in output["process_units"]] == [3]
    assert (output["stats"]["min"].tolist(), output["stats"]["max"].tolist()) == ([-1], [3])
    assert b"some licence" in written.metadata[ENTRY]


def test_a_class_name_cannot_span_lines():
    with pytest.raises(DataError, match="line break"):
        relabel(read_model(described_model(FILES)), 0, ["a\nb"])


def test_no_metadata_is_invented():
    file = read_model(dense_model().to_bytes())
    assert not any(vars(read_description(file)).values())
    assert relabel(file, 0, ["a", "b"]) == ({}, {})


def test_each_damaged_part_is_reported_and_the_rest_is_read():
    description = read_description(read_model(described_model(FILES, std=[0])))
    assert (description.normalization, len(description.labels)) == ({}, 1)
    assert "std not 0" in description.problems[0]
    description = read_description(read_model(described_model({"en.txt": (2, "cat\ndog")})))
    assert (len(description.normalization), description.labels) == (1, {})
    assert "'en.txt' has 2 lines, but the output's shape is [1, 3]" in description.problems[0]


def test_unreadable_metadata_stops_only_relabelling():
    file = read_model(add_metadata(dense_model(), ENTRY, b"\xff\0\0\0M001").to_bytes())
    assert "damaged" in read_description(file).problems[0]
    with pytest.raises(ModelError, match="cannot be given the new classes"):
        relabel(file, 0, ["a", "b"])


def test_published_metadata(corpus):
    descriptions = {path.stem: read_description(read_model(path)) for path in corpus.glob("public/*_meta.tflite")}
    assert not any(description.problems for description in descriptions.values())
    mobilenet = descriptions["sup_mobilenet_v1_025_f32_meta"]
    assert mobilenet.normalization == {0: ((127.5,), (127.5,))}
    assert (len(mobilenet.labels[0]), mobilenet.labels[0][2]) == (1001, "goldfish")
    assert descriptions["sup_text_regex_meta"].labels == {0: ("Negative", "Positive")}
