"""Pictures, decoded and resized to the model's input when they are fetched."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from onert_cli import limits
from onert_cli.data.draws import Draw
from onert_cli.data.readers.catalogue import Catalogue
from onert_cli.data.readers.folders import PICTURE_SUFFIXES
from onert_cli.data.readers.resizing import Resize, placement, resize
from onert_cli.data.readers.wanted import Opened, Wanted
from onert_cli.data.source import Source
from onert_cli.errors import DataError
from onert_cli.ir import Array, Shape

# Pillow has many more, some of which start other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_JPEG_END = b"\xff\xd9"
_DECODING_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    TypeError,
    LookupError,
    EOFError,
    RuntimeError,
    struct.error,
    Image.DecompressionBombError,
)


def read_pictures(listed: Catalogue, wanted: Wanted) -> Opened:
    """Checks every file."""
    for picture in listed.files:
        check_picture(listed.folder / picture)
    return listed.opened(PictureSource(listed.name, listed.folder, listed.files, wanted))


@dataclass(frozen=True)
class _Frame:
    height: int
    width: int
    channels: int
    channels_first: bool
    # The tensor's, with free axes filled in.
    shape: Shape
    resize: Resize


class PictureSource(Source):
    dtype = np.dtype(np.uint8)
    is_slow = True
    is_image = True
    is_by_file = True

    def __init__(self, name: str, folder: Path, files: list[Path], wanted: Wanted) -> None:
        self.name = name
        self._folder = folder
        self._files = list(map(str, files))
        self._frame = _find_frame(wanted, folder / files[0])
        self.sample_shape = self._frame.shape

    def __len__(self) -> int:
        return len(self._files)

    def take(self, indices: Array) -> Array:
        batch = np.empty((len(indices), *self.sample_shape), self.dtype)
        for sample, index in zip(batch, indices, strict=True):
            sample[...] = _decode(self.path(index), self._frame)
        return batch

    def locate(self, index: int) -> str:
        return self._files[index]

    def path(self, index: int) -> Path:
        return self._folder / self._files[index]

    @property
    def resize(self) -> Resize:
        return self._frame.resize

    def placement(self, height: int, width: int) -> Draw:
        """Where a picture of this size lands in a sample."""
        return placement((height, width), self._frame.height, self._frame.width, self._frame.resize)


def _find_frame(wanted: Wanted, first: Path) -> _Frame:
    """The picture that fills the tensor. The first picture's size settles what the tensor leaves open."""
    with open_picture(first) as image:
        width, height = ImageOps.exif_transpose(image).size
    axes = wanted.shape
    while len(axes) > 2 and axes[0] == 1 and (len(axes) > 3 or axes[-1] not in _MODES):
        axes = axes[1:]
    if len(axes) == 2 and 1 not in axes:
        channels_first, sizes = False, (*axes, 1)
    elif len(axes) == 3:
        channels_first = axes[0] in _MODES and (wanted.channels_first or axes[2] not in _MODES)
        sizes = (*axes[1:], axes[0]) if channels_first else axes
    else:
        channels, rest = divmod(wanted.size or 0, width * height)
        channels_first, sizes = wanted.channels_first, (height, width, 0 if rest else channels)
    if sizes[2] not in _MODES:
        raise DataError(
            f"{first} is a picture, but the model's input is {list(wanted.shape)}: not a height, a width and "
            "1, 3 or 4 channels. Give the data as a .npy file of that shape."
        )
    free = iter(found for found, size in zip((height, width), sizes, strict=False) if size == -1)
    shape = tuple(next(free) if size == -1 else size for size in wanted.shape)
    height, width = (height if sizes[0] == -1 else sizes[0]), (width if sizes[1] == -1 else sizes[1])
    return _Frame(height, width, sizes[2], channels_first, shape, wanted.resize)


def _decode(path: Path, frame: _Frame) -> Array:
    with open_picture(path) as stored:
        pixels = np.atleast_3d(np.asarray(in_mode(ImageOps.exif_transpose(stored), _MODES[frame.channels])))
    pixels = resize(pixels, frame.height, frame.width, frame.resize)
    return (pixels.transpose(2, 0, 1) if frame.channels_first else pixels).reshape(frame.shape)


def in_mode(image: Image.Image, mode: str) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion would clip nearly every pixel to white.
        pixels = np.asarray(image)
        if image.mode == "F" or pixels.min() < 0 or pixels.max() > 65535:
            raise ValueError("its pixels are not unsigned integers of 8 or 16 bits")
        image = Image.fromarray(np.rint(pixels / 257).astype(np.uint8))
    if image.has_transparency_data and mode != "RGBA":
        # As a viewer shows it. Dropping alpha would turn black strokes on nothing into all black.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert(mode)


def is_picture(path: Path) -> bool:
    if path.suffix.lower() in PICTURE_SUFFIXES:
        return True
    try:
        with open_picture(path):
            return True
    except DataError:
        return False


def check_picture(path: Path) -> None:
    """Find damage before training starts, without decoding where checksums or an end marker tell."""
    with open_picture(path) as image, path.open("rb") as file:
        file.seek(-len(_JPEG_END), os.SEEK_END)
        if image.format == "PNG":
            image.verify()
        elif image.format != "JPEG" or file.read() != _JPEG_END:
            in_mode(image, "L")


@contextmanager
def open_picture(path: Path) -> Iterator[Image.Image]:
    """Whatever goes wrong with the picture meanwhile becomes a DataError that names it."""
    if not path.is_file():
        raise DataError(f"{path} is not a readable file. It may be a broken link.")
    Image.init()
    try:
        # Given a path, Pillow maps an uncompressed file, and then scrambles a grey TIFF that EXIF turns.
        with (
            path.open("rb") as file,
            Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN]) as image,
        ):
            limits.PICTURE_PIXELS.check(image.width * image.height, str(path))
            yield image
    except UnidentifiedImageError as error:
        raise DataError(
            f"{path} is damaged, or in a format that cannot be read. Convert it to JPEG or PNG, or remove it."
        ) from error
    except MemoryError:
        # A damaged length makes Pillow ask for gigabytes.
        raise DataError(f"{path} cannot be decoded in the memory that is left. It may be damaged.") from None
    except _DECODING_ERRORS as error:
        raise DataError(f"{path} cannot be decoded: {error}. Replace or remove it.") from error
