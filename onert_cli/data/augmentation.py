"""Settles which kinds of augmentation suit the data, and gives a data set its samples for each epoch."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from onert_cli.data.dataset import Dataset, Drawn
from onert_cli.data.draws import GEOMETRIC, Draw, draw
from onert_cli.data.following import Following
from onert_cli.data.inputs import Feed
from onert_cli.data.labels import Labels
from onert_cli.data.levels import Levels
from onert_cli.data.shapes import show
from onert_cli.data.sound import windows
from onert_cli.data.source import Source, View, original
from onert_cli.data.streams.augmentation import REVERSE, augment_streams
from onert_cli.data.streams.dataset import Streams
from onert_cli.data.warping import Grid
from onert_cli.errors import UsageError
from onert_cli.ir import Array
from onert_cli.options import AUGMENTATIONS

_MOST_CHANNELS = 4

# From a sample's index in its source.
Draws = Callable[[int], Draw]


def augment(
    dataset: Dataset, request: str, seed: int, followers: Sequence[Callable[[Grid], Following]]
) -> tuple[Dataset, str]:
    """The data set with its augmentation, and the kinds in use as `--augment` would name them.

    `followers` say how each of its labels follows a picture.
    """
    if isinstance(dataset, Streams):
        return augment_streams(dataset, request, seed)
    if REVERSE in request.split(","):
        raise UsageError(f"--augment {REVERSE} is for the clips of a wake word.")
    if any(isinstance(original(feed.source), windows.SoundSource) for feed in dataset.feeds):
        return _augment_sounds(dataset, request, seed)
    if "gain" in request.split(","):
        raise UsageError("--augment gain is for sound files.")
    grids = [_picture_grid(feed) for feed in dataset.feeds]
    picture = next(filter(None, grids), None)
    followings = [follower(picture) if picture else Following() for follower in followers]
    if request == "auto":
        # Another input beside a picture may point into it.
        are_pictures = all(grids) and all(feed.source.is_image for feed in dataset.feeds)
        kinds = set(AUGMENTATIONS).intersection(*(each.safe for each in followings)) if are_pictures else set()
    else:
        kinds = set(request.split(",")) - {"none"}
        _require_samples_for(kinds, dataset.feeds, picture)
        _require_labels_follow(kinds, dict(zip(dataset.labels, followings, strict=True)))
    if not kinds:
        return dataset, "none"
    interpolates = any(each.interpolates for each in followings)
    changes = [_Change(feed, grid, kinds, interpolates) for feed, grid in zip(dataset.feeds, grids, strict=True)]
    moves = [each.move if kinds & GEOMETRIC else None for each in followings]
    height, width = (picture.height, picture.width) if picture else (1, 1)

    def in_epoch(epoch: int) -> Drawn:
        draws = partial(draw, kinds, height, width, seed, epoch)
        return Drawn(
            [change.feed_under(draws, place) for place, change in enumerate(changes)],
            [
                labels.take if move is None else partial(_take_moved, labels, move, draws)
                for labels, move in zip(dataset.labels, moves, strict=True)
            ],
        )

    return replace(dataset, augmentation=in_epoch), ",".join(kind for kind in AUGMENTATIONS if kind in kinds)


def _augment_sounds(dataset: Dataset, request: str, seed: int) -> tuple[Dataset, str]:
    """Only a class of the whole clip is sure to stay as it is: a number may be a time or a loudness."""
    are_classes = all(labels.are_classes and math.prod(labels.layout.positions) == 1 for labels in dataset.labels)
    asked = set(windows.KINDS * are_classes) if request == "auto" else set(request.split(",")) - {"none"}
    if unfit := sorted(asked - set(windows.KINDS)):
        raise UsageError(f"--augment {unfit[0]} is for pictures. Sounds take {','.join(windows.KINDS)}.")
    if not asked:
        return dataset, "none"

    def vary(feed: Feed, epoch: int) -> Feed:
        sounds = original(feed.source)
        return feed.reading(sounds.varied(asked, seed, epoch)) if isinstance(sounds, windows.SoundSource) else feed

    def in_epoch(epoch: int) -> Drawn:
        return Drawn([vary(feed, epoch) for feed in dataset.feeds], [labels.take for labels in dataset.labels])

    return replace(dataset, augmentation=in_epoch), ",".join(kind for kind in windows.KINDS if kind in asked)


def _holds_amounts(feed: Feed) -> bool:
    """As opposed to tokens or switches. Plain uint8 is how a model that converts its own pixels takes them."""
    return feed.spec.operand.is_real or feed.source.is_image or feed.spec.operand.type == "uint8"


def _picture_grid(feed: Feed) -> Grid | None:
    shape = feed.spec.sample_shape
    while len(shape) > 2 and shape[0] == 1:
        shape = shape[1:]
    if len(shape) not in (2, 3) or not _holds_amounts(feed):
        return None
    if len(shape) == 2:
        # A short axis holds a few sensors' readings, not pixels.
        return Grid(1, *shape, 1) if min(shape) > _MOST_CHANNELS else None
    if feed.spec.channels_first or shape[2] > _MOST_CHANNELS:
        grid = Grid(shape[0], shape[1], shape[2], 1)
    else:
        grid = Grid(1, shape[0], shape[1], shape[2])
    return grid if grid.channels <= _MOST_CHANNELS and min(grid.height, grid.width) > 1 else None


def _require_samples_for(kinds: set[str], feeds: Sequence[Feed], picture: Grid | None) -> None:
    if picture is None and (unfit := sorted(kinds - {"noise"})):
        shapes = " and ".join(f"'{feed.spec.port.name}' takes {show(feed.spec.sample_shape)}" for feed in feeds)
        raise UsageError(
            f"--augment {unfit[0]} needs a picture: real values with a height, a width and up to {_MOST_CHANNELS} "
            f"channels. But {shapes}."
        )
    if "noise" in kinds and not any(map(_holds_amounts, feeds)):
        raise UsageError("--augment noise needs a real-valued input, and these take integers.")


def _require_labels_follow(kinds: set[str], followings: Mapping[Labels, Following]) -> None:
    for labels, following in followings.items():
        if unfit := sorted(kinds & following.refused):
            raise UsageError(
                f"--augment {','.join(unfit)} cannot be used: the labels of '{labels.output_name}', of shape "
                f"{show(labels.layout.shape)}, {following.reason}."
            )


def _take_moved(labels: Labels, move: Callable[[Array, Draw], Array], draws: Draws, indices: Array) -> Array:
    rows = labels.take(indices)
    for row, index in zip(rows, indices.tolist(), strict=True):
        row[...] = move(row, draws(index))
    return rows


class _Change:
    """What the kinds in use do to one input's samples."""

    def __init__(self, feed: Feed, picture: Grid | None, kinds: Collection[str], interpolates: bool) -> None:
        self._feed, self._is_picture = feed, picture is not None
        source, shape = feed.source, feed.spec.sample_shape
        self._warp = self._levels = None
        if picture and not GEOMETRIC.isdisjoint(kinds):
            self._warp = picture.warp_bilinear if interpolates else picture.warp_nearest
        if (picture and "colour" in kinds) or ("noise" in kinds and _holds_amounts(feed)):
            # Along the last axis of anything else are features, each with a scale of its own.
            features = Grid(1, 1, math.prod(shape[:-1]), math.prod(shape[-1:]))
            # Two axes may as well be time and features, unless a kind for pictures is asked for.
            is_series = len(shape) == 2 and set(kinds) == {"noise"}
            self._levels = Levels.measure(source, features if picture is None or is_series else picture)
        # The type says whether values are pixels, or quantized already.
        keeps_type = source.is_image or source.dtype == feed.spec.operand.type or not feed.spec.operand.is_real
        self.dtype = source.dtype if keeps_type else np.dtype(np.float32)

    def feed_under(self, draws: Draws, place: int) -> Feed:
        if self._warp is None and self._levels is None:
            return self._feed
        return self._feed.reading(_Changed(self._feed.source, self, draws, place))

    def apply(self, sample: Array, drawn: Draw, place: int) -> Array:
        if self._warp is not None:
            sample = self._warp(sample, drawn)
        if self._levels is not None:
            # Inputs share their light, but not their noise.
            own = replace(drawn, noise_seed=drawn.noise_seed + place)
            sample = self._levels.adjust(sample, own if self._is_picture else replace(own, contrast=1, gains=()))
        return np.rint(sample, out=sample) if sample.dtype.kind == "f" and self.dtype.kind != "f" else sample


class _Changed(View):
    def __init__(self, source: Source, change: _Change, draws: Draws, place: int) -> None:
        super().__init__(source)
        self._change, self._draws, self._place = change, draws, place
        self.dtype = change.dtype

    def take(self, indices: Array) -> Array:
        samples = self._source.take(indices).astype(self.dtype, copy=False)
        for row, index in enumerate(indices.tolist()):
            samples[row] = self._change.apply(samples[row], self._draws(index), self._place)
        return samples
