"""What every format is read into, before any picture is opened."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from onert_cli import limits
from onert_cli.data.boxes import PLAIN
from onert_cli.data.readers.arrays import class_name
from onert_cli.errors import DataError
from onert_cli.text_files import read_text_file

Corners = tuple[float, float, float, float]

# Far past any picture, and small enough that no arithmetic on it overflows.
_LARGEST = 1e9
# Boxes may reach past the edge, but a coordinate past this is in pixels or percent.
LARGEST_SHARE = 1.5


class Place(Protocol):
    """A file and a line, worked out only if a message needs them."""

    def __str__(self) -> str: ...


class Line(NamedTuple):
    path: Path
    number: int

    def __str__(self) -> str:
        return f"{self.path}, line {self.number}"


class Mark(NamedTuple):
    """A box as its file gives it."""

    place: Place
    name: str
    corners: Corners
    flag: int = PLAIN


@dataclass
class Entry:
    """What a file says about one picture."""

    place: Place
    # The picture's path or stem, and then other names that it may have.
    names: tuple[str, ...]
    marks: list[Mark] = field(default_factory=list)
    # The width and height that the boxes were drawn on.
    size: tuple[float, float] | None = None
    id: int | str | None = None


@dataclass
class Annotations:
    name: str
    entries: list[Entry]
    # The classes, where the files give them an order.
    declared: Sequence[str] = ()
    category_ids: dict[str, int | str] = field(default_factory=dict)
    # Corners are shares of the picture's sides, not pixels.
    are_shares: bool = False
    # The format has entries for pictures with no object, so a picture with no entry belongs to other data.
    lists_negatives: bool = False
    # Names of pictures that are known to belong to other data.
    foreign: frozenset[str] = frozenset()
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def read_text(path: Path) -> str:
    return read_text_file(path, limits.ANNOTATION_BYTES)


def read_number(value: object, what: str, place: Place) -> float:
    """No tool groups thousands here, so a comma is a decimal mark."""
    if value is None or value == "":
        raise DataError(f"{place}: {what} is missing.")
    try:
        number = float(value.replace(",", ".") if isinstance(value, str) else value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not abs(number) < _LARGEST:
        raise DataError(f"{place}: {what} is {str(value)[:40]!r}, which is not a usable number.")
    return number


def read_size(width: object, height: object, place: Place) -> tuple[float, float] | None:
    """Tools that could not open the picture write nothing, or zeros."""
    if not width or not height:
        return None
    size = read_number(width, "the picture's width", place), read_number(height, "the picture's height", place)
    return size if min(size) >= 1 else None


def read_name(value: object, place: Place) -> str:
    name = class_name(str(value)) if isinstance(value, str | int) else ""
    if not name:
        raise DataError(f"{place}: the class has no name.")
    if len(name) > limits.CLASS_NAME.most:
        limits.CLASS_NAME.check(len(name), str(place))
    return name


def is_set(flag: object) -> bool:
    return str(flag).strip().lower() in ("1", "1.0", "true", "yes")


def around(points: Sequence[float]) -> Corners:
    """The box around x, y, x, y, ..."""
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def around_turned(corners: Corners, degrees: float) -> Corners:
    """The upright box around one that is turned about its middle."""
    if not degrees:
        return corners
    left, top, right, bottom = corners
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    width, height = right - left, bottom - top
    return centred((left + right) / 2, (top + bottom) / 2, width * cos + height * sin, width * sin + height * cos)


def centred(x: float, y: float, width: float, height: float) -> Corners:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
