import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from onert_cli.data.readers import open_data
from onert_cli.errors import DataError
from tests.readers.support import everything, wanted

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 6, 3), np.uint8)


def save(path, image=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image or Image.fromarray(PIXELS)).save(path, **options)
    return path


def read(path, *shape, **options):
    return everything(open_data(path, wanted(*shape, **options)).samples)[0]


def test_subfolders_are_classes_and_stray_files_are_left_out(tmp_path):
    for shade, name in enumerate(["7/2.png", "7/10.PNG", "cafe\u0301/day/a.bmp", "cafe\u0301/no suffix"]):
        save(tmp_path / name, Image.new("L", (9, 7), shade), format="PNG")
    for name in [".DS_Store", "7/._2.png", "7/Thumbs.db", "__MACOSX/7/2.png", "notes.txt", "empty/a.json"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("stray")
    (tmp_path / "7/up").symlink_to(tmp_path)
    opened = open_data(tmp_path, wanted(2, 2, 3))
    assert everything(opened.samples)[:, 0, 0].tolist() == [[shade] * 3 for shade in range(4)]
    assert everything(opened.labels).tolist() == ["7", "7", "caf\u00e9", "caf\u00e9"]
    assert opened.samples.locate(1) == opened.labels.locate(1) == "7/10.PNG"
    assert opened.samples.is_image
    assert opened.samples.is_slow
    assert "2 files that are not pictures" in opened.samples.notes[0]
    assert "['empty']" in opened.samples.notes[1]


def test_a_plot_among_sounds_does_not_make_them_strays(tmp_path, monkeypatch):
    monkeypatch.setattr("onert_cli.data.sound.reading.read_sounds", lambda listed, _: listed.files)
    save(tmp_path / "up/plot.png")
    for number in range(4):
        (tmp_path / f"up/{number}.wav").touch()
    assert [file.suffix for file in open_data(tmp_path, wanted(49, 40, 1))] == [".wav"] * 4


def test_a_flat_folder_has_no_labels(tmp_path):
    save(tmp_path / "a.png")
    assert open_data(tmp_path, wanted(5, 6, 3)).labels is None


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((5, 6, 3), PIXELS),
        ((1, 5, 6, 3), PIXELS[None]),
        ((-1, -1, 3), PIXELS),
        ((3, 5, 6), PIXELS.transpose(2, 0, 1)),
        ((3, 5, -1), PIXELS.transpose(2, 0, 1)),
        ((90,), PIXELS.ravel()),
    ],
)
def test_pixels_take_the_layout_of_the_tensor(tmp_path, shape, expected):
    np.testing.assert_array_equal(read(save(tmp_path / "a.png"), *shape), expected, strict=True)


def test_channels_first_settles_a_shape_that_could_be_either(tmp_path):
    path = save(tmp_path / "a.png", Image.fromarray(PIXELS[:3, :3]))
    np.testing.assert_array_equal(read(path, 3, 3, 3, channels_first=True), PIXELS[:3, :3].transpose(2, 0, 1))


@pytest.mark.parametrize("shape", [(5, 6), (5, 6, 1), (1, 5, 6)])
def test_grey_is_luma(tmp_path, shape):
    grey = read(save(tmp_path / "a.png"), *shape)
    np.testing.assert_allclose(grey, (PIXELS @ [0.299, 0.587, 0.114]).reshape(shape), atol=0.51)


def test_exif_rotation_is_applied(tmp_path):
    halves = np.zeros((200, 400), np.uint8)
    halves[:, :200] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn clockwise to view, so the left half becomes the top.
    upright = read(save(tmp_path / "a.jpg", Image.fromarray(halves), exif=exif), 8, 8)
    np.testing.assert_allclose(upright[[0, -1]], [[255] * 8, [0] * 8], atol=3)


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("a.png", Image.new("RGBA", (4, 4), (0, 0, 0, 0)), [255, 255, 255]),
        ("a.png", Image.new("LA", (4, 4), (0, 51)), [204, 204, 204]),
        ("a.gif", Image.new("RGB", (4, 4), (255, 0, 51)).convert("P"), [255, 0, 51]),
        ("a.png", Image.fromarray(np.full((4, 4), 100 * 257, np.uint16)), [100, 100, 100]),
        ("a.tif", Image.new("CMYK", (4, 4), (255, 0, 0, 0)), [0, 255, 255]),
        ("a.bmp", Image.new("1", (4, 4), 1), [255, 255, 255]),
    ],
)
def test_every_mode_becomes_what_a_viewer_shows(tmp_path, name, image, expected):
    assert read(save(tmp_path / name, image), 2, 2, 3)[0, 0].tolist() == expected


@pytest.mark.parametrize("name", ["b.jpg", "b.png", "b.bmp", "b.webp"])
def test_a_truncated_picture_is_named_on_opening(tmp_path, name):
    save(tmp_path / "cat/a.png")
    path = save(tmp_path / "cat" / name, Image.fromarray(np.tile(PIXELS, (9, 9, 1))))
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(DataError, match=name):
        open_data(tmp_path, wanted(5, 6, 3))


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["cat/a.png", "b.png"], "b.png lies beside the class folders"),
        (["train/cat/a.png", "test/cat/a.png"], "holds the splits"),
        ([], "holds no pictures"),
    ],
)
def test_folders_of_another_shape_are_refused(tmp_path, names, message):
    for name in names:
        save(tmp_path / name)
    with pytest.raises(DataError, match=message):
        open_data(tmp_path, wanted(5, 6, 3))


def test_a_format_that_cannot_be_read_is_not_skipped(tmp_path):
    save(tmp_path / "cat/a.png")
    (tmp_path / "cat/IMG_1.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    with pytest.raises(DataError, match=r"IMG_1.HEIC.*Convert it"):
        open_data(tmp_path, wanted(5, 6, 3))


def test_an_input_that_is_no_picture_is_refused(tmp_path):
    with pytest.raises(DataError, match=r"input is \[42\]"):
        read(save(tmp_path / "a.png"), 42)


def test_pillow_is_imported_only_for_pictures():
    code = "import sys, onert_cli.data.readers; sys.exit('PIL' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
