"""Where a model goes: output names, conversion by suffix, and nnpackages."""

import os
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from onert_cli import limits
from onert_cli.errors import ModelError, OnertTrainError
from onert_cli.formats import check_output, default_output, output_format, read_model, save_model, write_model
from onert_cli.ir import TensorId
from tests.support.model_files import (
    BIAS,
    WEIGHTS,
    X,
    dense_model,
    package_members,
    run_litert,
    unzipped,
    zipped,
)


def make_package(path, members):
    if path.suffix == ".zip":
        path.write_bytes(zipped(members))
        return path
    for name, content in members.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    return path


def contents(path):
    if path.is_file():
        return {name: content for name, content in unzipped(path.read_bytes()).items() if name[-1] != "/"}
    return {each.relative_to(path).as_posix(): each.read_bytes() for each in path.rglob("*") if each.is_file()}


def train_and_save(source, output):
    file = read_model(source)
    check_output(file, output)
    content = write_model(file, {TensorId(0, 2): replace(file.model.main.operands[2], data=-BIAS)})
    save_model(file, file.reread(content), output)
    return content


def test_default_output(tmp_path, monkeypatch):
    assert default_output("a/m.v2.tflite") == Path("a/m.v2.trained.tflite")
    (tmp_path / "net.v2").mkdir()
    monkeypatch.chdir(tmp_path / "net.v2")
    assert default_output(".") == default_output(f"{tmp_path}/net.v2/") == tmp_path / "net.v2.trained"


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [("m.circle", "o.TFLite", "tflite"), ("m.circle", "o.bin", "circle"), ("m.tflite", "o.tflite", "circle")],
)
def test_output_format(source, output, expected, tmp_path):
    assert output_format(read_model(dense_model("circle").save(tmp_path / source)), output) == expected


def test_a_conversion_that_cannot_work_is_found_beforehand(tmp_path):
    model = dense_model("circle")
    model.add("RMS_NORM", [3, 2], [1, 3])
    with pytest.raises(ModelError, match="RMS_NORM"):
        check_output(read_model(model.to_bytes()), tmp_path / "m.tflite")


@pytest.mark.parametrize("source", ["in", "in.zip"])
@pytest.mark.parametrize("output", ["out", "out.zip", "in", "in.zip"])
def test_a_package_is_written_back_whole(source, output, tmp_path):
    members = package_members() | {"custom_op/op.so": b"code"}
    make_package(tmp_path / source, members)
    for _ in range(2):
        trained = train_and_save(tmp_path / source, tmp_path / output)
        assert contents(tmp_path / output) == members | {"model.circle": trained}
    assert {path.name for path in tmp_path.iterdir()} == {source, output}


def test_a_zip_made_from_a_folder_unpacks_with_the_same_modes(tmp_path):
    package = make_package(tmp_path / "in", package_members())
    (package / "model.circle").chmod(0o640)
    train_and_save(package, tmp_path / "out.zip")
    with zipfile.ZipFile(tmp_path / "out.zip") as archive:
        modes = {each.filename: each.external_attr >> 16 for each in archive.infolist()}
    assert modes == {name: (package / name).stat().st_mode for name in ("metadata/", *package_members())}


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such a name.")
@pytest.mark.parametrize("output", ["out", "out.zip"])
def test_a_file_name_that_cannot_be_copied_is_found_beforehand(output, tmp_path):
    package = make_package(tmp_path / "in", package_members() | {os.fsdecode(b"caf\xe9"): b""})
    with pytest.raises(ModelError, match="not a valid file name"):
        check_output(read_model(package), tmp_path / output)


def test_onert_trains_a_package_from_a_zip_with_a_top_folder(tmp_path):
    members = package_members()
    make_package(tmp_path / "in.zip", {f"net/{name}": content for name, content in members.items()})
    train_and_save(tmp_path / "in.zip", tmp_path / "out")
    # onert's Python inference API fails on every package, so the training one judges.
    session = pytest.importorskip("onert.experimental.train").session(str(tmp_path / "out"))
    session.compile("sgd", "mean_squared_error", batch_size=1)
    step = session.train_step([X], [np.zeros((1, 3), np.float32)])
    assert step["loss"] == pytest.approx([np.mean((X @ WEIGHTS.T - BIAS) ** 2)])


def test_a_model_suffix_takes_the_model_out_of_its_package(tmp_path):
    train_and_save(make_package(tmp_path / "in", package_members()), tmp_path / "m.tflite")
    np.testing.assert_allclose(run_litert((tmp_path / "m.tflite").read_bytes(), X), X @ WEIGHTS.T - BIAS, rtol=1e-6)


def test_a_folder_of_other_things_is_not_written_into(tmp_path):
    file = read_model(make_package(tmp_path / "in", package_members()))
    with pytest.raises(OnertTrainError, match="something else is there"):
        check_output(file, make_package(tmp_path / "photos", {"cat.jpg": b""}))


@pytest.mark.parametrize("name", ["in", "in.zip"])
@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        ({"models": ["../outside.circle"]}, "outside the package"),
        ({"models": ["/outside.circle"]}, "outside the package"),
        ({"models": ["..\\outside.circle"]}, "outside the package"),
        ({"configs": ["../../x.cfg"]}, "outside the package"),
        ({"models": ["other.circle"]}, "other.circle"),
        ({"models": ["model.circle"] * 2}, "lists 2 models"),
        ({"models": "model.circle"}, "list of file names"),
    ],
)
def test_bad_manifests(manifest, message, name, tmp_path):
    dense_model("circle").save(tmp_path / "outside.circle")
    with pytest.raises(ModelError, match=message):
        read_model(make_package(tmp_path / name, package_members(**manifest)))


def test_links_and_zip_members_stay_inside(tmp_path):
    outside = dense_model("circle").save(tmp_path / "outside.circle")
    package = make_package(tmp_path / "in", package_members(models=["link"]))
    (package / "link").symlink_to(outside)
    with pytest.raises(ModelError, match="link that leads outside"):
        read_model(package)
    make_package(package, package_members())
    with pytest.raises(ModelError, match="link that leads outside"):
        check_output(read_model(package), tmp_path / "out")
    with pytest.raises(ModelError, match="outside the package"):
        read_model(make_package(tmp_path / "in.zip", package_members() | {"../x": b""}))


def test_the_unpacked_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_ZIP_BYTES", replace(limits.UNPACKED_ZIP_BYTES, most=100))
    with pytest.raises(ModelError, match="limit of 100 bytes unpacked"):
        read_model(make_package(tmp_path / "in.zip", package_members()))
