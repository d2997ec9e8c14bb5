"""What a reader is asked for, and what it gives back."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from onert_cli.data.readers.resizing import Resize
from onert_cli.data.source import Source
from onert_cli.ir import Shape

if TYPE_CHECKING:
    from onert_cli.data.sound.hearing import Hearing


@dataclass(frozen=True)
class TableChoices:
    """What the user says about a table. A column is a heading, or an index from 0."""

    label: str | int | None = None
    columns: Sequence[str] = ()
    dropped: Sequence[str] = ()
    text: str | int | None = None
    window_step: int | None = None
    # Whether its rows are the steps of streams, which end where windows would.
    has_streams: bool = False


@dataclass(frozen=True)
class Wanted:
    """The tensor that the data is for. It settles what a file leaves open; the caller checks the fit."""

    names: tuple[str, ...]
    # One sample's, with -1 on free axes.
    shape: Shape
    dtype: "np.dtype[Any]"
    channels_first: bool = False
    resize: Resize = Resize.STRETCH
    # Of a folder's pictures, those that are samples. None for all.
    sift: Callable[[Sequence[Path]], list[Path]] | None = None
    table: TableChoices = TableChoices()
    # The headings that the training data had, which a table with the same ones follows.
    usual_columns: Sequence[str] = ()
    # Whether a folder's layout must give its files their classes.
    needs_labels: bool = True
    # A table of labels, which may name the files of a folder that are samples.
    label_table: Path | None = None
    # Asked only if the data turns out to be sounds.
    hearing: "Callable[[], Hearing] | None" = None

    @property
    def size(self) -> int | None:
        """Elements in a sample, or None when an axis is free."""
        return None if -1 in self.shape else math.prod(self.shape)


@dataclass(frozen=True)
class Opened:
    samples: Source
    # Numbers, or class names as a unicode dtype. None when the data brings no labels of its own.
    labels: Source | None = None
    # Whether those are the `label_table`'s, matched by file name.
    are_from_table: bool = field(default=False, kw_only=True)
