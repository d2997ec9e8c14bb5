import dataclasses

import numpy as np
import pytest

from onert_cli import limits
from onert_cli.data.readers import ArraySource, open_data, open_labels
from onert_cli.data.readers.items import is_data_set, open_items
from onert_cli.errors import DataError, UsageError
from tests.readers.support import everything, wanted

X = np.arange(24).reshape(4, 2, 3)
Y = np.array([1, 0, 2, 1])
SAVERS = pytest.mark.parametrize("save", [np.savez, np.savez_compressed])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["u1", ">i2", "<f2", ">f8", "?"])
@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_any_type_and_order_comes_back_native_and_contiguous(tmp_path, save, dtype, order):
    path = tmp_path / ("x.npy" if save is np.save else "x.npz")
    save(path, X.astype(dtype, order=order))
    samples = open_data(path, wanted(2, 3)).samples
    batch = samples.take(np.array([3, 0, 3]))
    np.testing.assert_array_equal(batch, X.astype(dtype)[[3, 0, 3]], strict=False)
    assert (len(samples), samples.sample_shape) == (4, (2, 3))
    assert batch.dtype == samples.dtype == np.dtype(dtype).newbyteorder("=")
    assert batch.flags.c_contiguous
    assert batch.flags.writeable


@SAVERS
@pytest.mark.parametrize(
    ("members", "suffix"),
    [
        ({"x": X, "y": Y}, ""),
        ({"labels": Y, "Images": X}, ""),
        ({"x": -X, "input": X, "y": Y}, ""),
        ({"x": -X, "mine": X, "y": Y}, ":mine"),
        ({"x_train": X, "y_train": Y}, ""),
    ],
)
def test_npz_member_is_chosen_by_key_then_tensor_then_custom(tmp_path, save, members, suffix):
    path = tmp_path / "d.npz"
    save(path, **members)
    np.testing.assert_array_equal(everything(open_data(f"{path}{suffix}", wanted(2, 3)).samples), X)
    np.testing.assert_array_equal(everything(open_labels(path, wanted(3, names=("out",)))), Y)


def test_npz_with_no_clear_member_lists_them(tmp_path):
    np.savez(tmp_path / "d.npz", x_train=X, y_train=Y, x_test=X, y_test=Y)
    with pytest.raises(DataError, match=r"several arrays.*'x_test'.*d.npz:x_train"):
        open_data(tmp_path / "d.npz", wanted(2, 3))
    with pytest.raises(DataError, match=r"no array 'x'.*'x_train'"):
        open_data(f"{tmp_path}/d.npz:x", wanted(2, 3))


def test_a_flipped_value_in_a_stored_npz_is_noticed(tmp_path):
    path = tmp_path / "d.npz"
    np.savez(path, x=np.full((10_000, 2), 7, np.uint8))
    content = bytearray(path.read_bytes())
    content[15_000] = 8
    path.write_bytes(content)
    with pytest.raises(DataError, match="damaged"):
        open_data(path, wanted(2))


def test_a_compressed_array_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_ARRAY_BYTES", dataclasses.replace(limits.UNPACKED_ARRAY_BYTES, most=99))
    np.savez_compressed(tmp_path / "d.npz", X)
    with pytest.raises(DataError, match="past the limit"):
        open_data(tmp_path / "d.npz", wanted(2, 3))


def test_raw_file_is_cut_by_the_tensor(tmp_path):
    X.astype("<i2").tofile(tmp_path / "x.bin")
    samples = open_data(tmp_path / "x.bin", wanted(2, 3, dtype="int16")).samples
    np.testing.assert_array_equal(everything(samples), X.reshape(4, 6).astype(np.int16), strict=True)
    assert samples.is_flat
    with pytest.raises(DataError, match=r"48 bytes.*samples of 20 bytes"):
        open_data(tmp_path / "x.bin", wanted(5))


@pytest.mark.parametrize("convert", [list, np.array, lambda names: np.array(names, object), np.char.encode])
def test_class_names_are_composed_and_stripped(convert):
    labels = open_labels(convert(["cafe\u0301 ", " 猫"]), wanted(2))
    assert everything(labels).tolist() == ["caf\u00e9", "猫"]


@pytest.mark.parametrize("convert", [list, lambda names: np.array(names, object)])
def test_a_missing_class_name_is_no_class_called_nan(convert):
    assert everything(open_labels(convert(["roti", "nan"]), wanted(2))).tolist() == ["roti", "nan"]
    with pytest.raises(DataError, match="NaN for sample 2"):
        open_labels(convert(["roti", "nan", np.nan]), wanted(2))


@pytest.mark.parametrize("items", [[([[1], [2, 3]], 0)], [([1, 2], 0), ([1, 2], None)]])
def test_a_ragged_sample_or_a_missing_label_is_named(items):
    assert is_data_set(items)
    with pytest.raises(DataError, match=f"Item {len(items) - 1} of the data set"):
        open_items(items, [wanted(2)])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("x.npy", lambda content: content[:-1], "cut short"),
        ("x.npy", lambda content: content * 2, "more than one array"),
        ("x.npy", lambda content: b"", "not a .npy file"),
        ("x.npy", lambda content: b"1,2,3\n4,5,6\n", "not a .npy file"),
        ("x.npy", lambda content: content.replace(b"'<i8'", b"'|O' "), "pickled"),
        ("x.npy", lambda content: content.replace(b"'<i8'", b"'<c8'"), "real numbers"),
        ("x.npy", lambda content: content.replace(b"(4,", b"(0,"), "no samples"),
        ("x.npz", bytes, "not an .npz file"),
        ("x.bin", bytes, "is a NumPy file"),
        ("x.xlsx", bytes, "not an .xlsx workbook"),
        ("x.ods", bytes, "CSV UTF-8"),
        ("x.pkl", bytes, "cannot tell its format"),
    ],
)
def test_bad_files_are_named_with_their_cause(tmp_path, name, change, message):
    np.save(tmp_path / "good.npy", X.astype("<i8"))
    (tmp_path / name).write_bytes(change((tmp_path / "good.npy").read_bytes()))
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        open_data(tmp_path / name, wanted(2, 3))


def test_bad_arguments(tmp_path):
    with pytest.raises(DataError, match=r"Cannot read .*nothing.npy"):
        open_data(tmp_path / "nothing.npy", wanted(2))
    with pytest.raises(DataError, match="one shape"):
        open_data([[1, 2], [3]], wanted(2))
    with pytest.raises(DataError, match="single value"):
        open_data(3, wanted(2))
    with pytest.raises(UsageError, match="--label-column"):
        open_data(X, wanted(2, 3), 0)


def test_giving_back_mapped_pages_keeps_the_values_and_spares_a_writable_mapping(tmp_path):
    values = np.arange(3 << 20, dtype=np.float32).reshape(-1, 1024)
    np.save(tmp_path / "x.npy", values)
    edited = np.load(tmp_path / "x.npy", mmap_mode="c")
    edited[0] = -1
    for array, first in ((np.load(tmp_path / "x.npy", mmap_mode="r"), values[0]), (edited, -1)):
        source = ArraySource(array, "x")
        np.testing.assert_array_equal(source.take(np.arange(1, len(values))), values[1:])
        np.testing.assert_array_equal(source.take(np.array([0]))[0], first)
