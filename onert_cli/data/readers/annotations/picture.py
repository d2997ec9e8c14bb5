"""The pictures that boxes are on: finding them, measuring them, and telling which one an annotation means."""

import operator
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from PIL import ExifTags

from onert_cli.data.draws import Draw
from onert_cli.data.readers.annotations.entries import Place
from onert_cli.data.readers.arrays import class_name
from onert_cli.data.readers.folders import PICTURE_SUFFIXES, list_folder
from onert_cli.data.readers.pictures import check_picture, open_picture
from onert_cli.errors import DataError

# By EXIF orientation, from the stored pixels to the upright picture.
_TURNS = {
    2: Draw(((-1, 0), (0, 1)), (1, 0)),
    3: Draw(((-1, 0), (0, -1)), (1, 1)),
    4: Draw(((1, 0), (0, -1)), (0, 1)),
    5: Draw(((0, 1), (1, 0)), (0, 0)),
    6: Draw(((0, 1), (-1, 0)), (0, 1)),
    7: Draw(((0, -1), (-1, 0)), (1, 1)),
    8: Draw(((0, -1), (1, 0)), (1, 0)),
}


@dataclass(frozen=True)
class Picture:
    path: Path
    # Relative to the folder that holds them all.
    name: str
    # Upright, as a viewer shows it.
    width: int
    height: int
    # What its EXIF orientation does to the stored pixels, if anything.
    turn: Draw | None = None
    # COCO's image_id.
    id: int | str = 0
    # From the upright picture to the model's input.
    placement: Draw = field(default_factory=Draw)

    @property
    def lies_on_its_side(self) -> bool:
        return self.turn is not None and self.turn.matrix[0][0] == 0


def find_pictures(folder: Path) -> list[Path]:
    return [folder / file for file in list_folder(folder).files if file.suffix.lower() in PICTURE_SUFFIXES]


def measure(path: Path, name: str) -> Picture:
    check_picture(path)
    with open_picture(path) as image:
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
        picture = Picture(path, name, image.width, image.height, turn)
        # Pillow gives a TIFF's size as it is after the turn.
        if picture.lies_on_its_side and image.format != "TIFF":
            return Picture(path, name, image.height, image.width, turn)
    return picture


class PictureIndex:
    """Annotations name pictures by paths of other machines, in another case, and with another suffix or none."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self._paths = paths
        self._folders = [_parts(os.path.abspath(path))[:-1] for path in paths]
        self._by_name: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for index, path in enumerate(paths):
            for name in {_parts(path.name)[-1], _parts(path.stem)[-1]}:
                # With its folder too, or thousands of folders that each hold a 0001.jpg would be slow.
                for key in {(name,), (*self._folders[index][-1:], name)}:
                    self._by_name[key].append(index)

    def find(self, stated: str, place: Place) -> tuple[int, int] | None:
        """The picture's index, and how many of its folders agree with the stated ones."""
        for *folders, name in (_parts(stated), _parts(unquote(stated))):
            stem, suffix = os.path.splitext(name)
            for spelling in (name, stem) if suffix in PICTURE_SUFFIXES else (name,):
                if found := self._by_name.get((*folders[-1:], spelling)) or self._by_name.get((spelling,)):
                    return self._closest(found, folders, stated, place)
        return None

    def _closest(self, found: list[int], folders: list[str], stated: str, place: Place) -> tuple[int, int]:
        def merit(index: int) -> tuple[int, int, bool]:
            own, path = self._folders[index], self._paths[index]
            shared = sum(takewhile(bool, map(operator.eq, reversed(own), reversed(folders))))
            return shared, -len(own), stated.endswith((path.name, path.stem))

        best, *others = sorted(found, key=merit, reverse=True)
        if others and merit(others[0]) == merit(best):
            raise DataError(
                f"{place}: '{stated[:200]}' could be {self._paths[best]} or {self._paths[others[0]]}. Rename one, or "
                "give a folder that holds only one of them."
            )
        return best, merit(best)[0]


def _parts(path: str) -> list[str]:
    return class_name(path).casefold().replace("\\", "/").split("/")
