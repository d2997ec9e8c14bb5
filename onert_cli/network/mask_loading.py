"""Opens a folder of masks against the output that they are for."""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from onert_cli.data.inputs import InputSpec
from onert_cli.data.naming import Named
from onert_cli.data.readers import Given
from onert_cli.data.shapes import show, squeeze
from onert_cli.data.source import Source
from onert_cli.errors import DataError
from onert_cli.ir import Shape
from onert_cli.tasks.outputs import Output

# Up to this length, an axis more likely lists classes or coordinates than pixels.
_LONGEST_OTHER_AXIS = 4


def is_folder(given: Given | None) -> bool:
    return isinstance(given, str | os.PathLike) and bool(os.fspath(given)) and os.path.isdir(os.path.expanduser(given))


def as_map(output: Output, inputs: Sequence[InputSpec]) -> Output:
    """A single score for each pixel may come without an axis of its own, and the pixels may come as one long row."""
    sides = squeeze(output.shape)
    if len(sides) != 2:
        return output
    if output.class_axes[0] == len(output.shape) - 1 and (size := _unfold(sides[0], inputs)):
        return replace(output, shape=(*size, sides[1]), class_axes=[2])
    if min(sides) > _LONGEST_OTHER_AXIS and output.layout.width > 1:
        return replace(output, shape=(*sides, 1), class_axes=[2])
    return output


def _unfold(pixels: int, inputs: Sequence[InputSpec]) -> Shape | None:
    """The map of that many pixels that lies over the picture at a whole stride."""
    if (picture := next((spec for spec in inputs if len(spec.shape) == 4), None)) is None:
        return None
    height, width = picture.shape[2:] if picture.model_has_channels_first else picture.shape[1:3]
    sizes = ((height // stride, width // stride) for stride in (1, 2, 4, 8))
    return next((size for size in sizes if math.prod(size) == pixels > max(height, width)), None)


@dataclass
class MaskOpener:
    # As the training masks had it, so that it means the same in the validation masks.
    _white_is_class: bool | None = None
    _folders: set[str] = field(default_factory=set)

    def expect(self, labels: Named) -> None:
        self._folders |= {_real(given) for _, given in labels if is_folder(given)}

    def sift(self, data: Given) -> Callable[[Sequence[Path]], list[Path]] | None:
        """For a folder that holds the masks too."""
        if not is_folder(data) or _real(data) not in self._folders:
            return None
        from onert_cli.data.readers.masks import without_masks

        return without_masks

    def open(self, given: Given, pictures: Source, output: Output, class_count: int | None) -> Source:
        """`class_count` is None while the masks are yet to tell."""
        from onert_cli.data.readers.masks import Expected, open_masks
        from onert_cli.data.readers.pictures import PictureSource

        assert isinstance(given, str | os.PathLike)
        folder, size = Path(os.path.expanduser(given)), squeeze(output.layout.positions)
        if len(size) != 2:
            raise DataError(
                f"{folder} is a folder, which --labels takes for masks, but '{output.port.name}' has the shape "
                f"{show(output.shape)} and no height and width. Pictures in one subfolder per class need only --data."
            )
        if not isinstance(pictures, PictureSource):
            raise DataError(f"The masks in {folder} are matched to pictures by name, but {pictures.name} has none.")
        try:
            masks = open_masks(folder, pictures, size, Expected(class_count, output.ignored, self._white_is_class))
        except OSError as error:
            raise DataError(f"Cannot read {error.filename or folder}: {error.strerror or error}.") from error
        if self._white_is_class is None:
            self._white_is_class = masks.coding.white_is_class
        return masks


def _real(given: Given) -> str:
    return os.path.realpath(os.path.expanduser(os.fspath(given) if isinstance(given, os.PathLike) else str(given)))
