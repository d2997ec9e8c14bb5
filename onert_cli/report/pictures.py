"""The pictures on which a detector does worst, with their boxes as SVG over them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from onert_cli.data.boxes import Boxes, Detections, on_picture
from onert_cli.data.drawing import shown, upright
from onert_cli.data.readers.annotations import BoxSource
from onert_cli.ir import Array
from onert_cli.metrics import LEAST_SHOWN_SCORE
from onert_cli.report.markup import embedded, note, tag
from onert_cli.tasks.detection.average_precision import EXCUSED, FALSE, TRUE, match

_MOST_PICTURES = 8
# The longer side of a picture on the page, and the most pixels that are stored for it.
_SIDE, _STORED_SIDE = 320, 480
_KINDS = {TRUE: "right", FALSE: "wrong", EXCUSED: "excused"}
# With more boxes than this, names would hide the picture, and are left to the pointer.
_MOST_NAMED = 12


@dataclass(frozen=True)
class Gallery:
    # With its classes numbered as `names`.
    labels: BoxSource
    members: Array
    names: Sequence[str]
    # "before" and "after", or one with no title. Each has the detections of every member.
    found: Mapping[str, Sequence[Detections]]


class _Judged(NamedTuple):
    found: Detections
    verdicts: Array
    missed: int
    false: int


def picture_sections(gallery: Gallery) -> Iterator[Element]:
    last = list(gallery.found.values())[-1]
    judged = (_judge(gallery.labels.boxes(member), found) for member, found in zip(gallery.members, last, strict=True))
    mistakes = np.array([each.missed + each.false for each in judged])
    worst = [place for place in np.argsort(-mistakes, kind="stable")[:_MOST_PICTURES] if mistakes[place]]
    rule = f"A detection counts from a score of {LEAST_SHOWN_SCORE}, and is right from an overlap of 0.5."
    yield tag("h2", "Worst pictures")
    if not worst:
        yield note(f"No picture has a missed object or a false detection. {rule}")
        return
    yield note(
        f"{np.count_nonzero(mistakes):,} of {len(mistakes):,} pictures have a mistake, and these have the most. {rule} "
        "Right ones are green and false ones red. Crowds, difficult boxes and what is found in them are grey. "
        "A false detection may be an object that has no label."
    )
    for place in worst:
        yield from _row(gallery, int(place))


def _judge(truth: Boxes, found: Detections) -> _Judged:
    found, verdicts = match(truth, shown(found))
    right, false = (int(np.count_nonzero(verdicts[:, 0] == kind)) for kind in (TRUE, FALSE))
    return _Judged(found, verdicts[:, 0], int(np.count_nonzero(~truth.ignored)) - right, false)


def _row(gallery: Gallery, place: int) -> Iterator[Element]:
    member = gallery.members[place]
    picture, truth = gallery.labels.pictures[member], gallery.labels.boxes(member)
    size = np.array([picture.width, picture.height]) * _SIDE / max(picture.width, picture.height)
    width, height = size.round(1).tolist()

    def name(index: int) -> str:
        return gallery.names[index] if index < len(gallery.names) else str(index)

    def figure(caption: str, ground: Element, corners: Array, kinds: Sequence[str], texts: Sequence[str]) -> Element:
        boxes = (
            _box(box, kind, text, len(texts) <= _MOST_NAMED)
            for box, kind, text in zip(corners * np.tile(size, 2), kinds, texts, strict=True)
        )
        drawing = tag("svg", ground, *boxes, viewBox=f"0 0 {width} {height}", role="img", aria_label=caption)
        return tag("figure", tag("figcaption", caption), drawing)

    address, key = embedded(upright(picture), _STORED_SIDE), f"picture-{place}"
    ground = tag("image", id=key, href=address, width=width, height=height, preserveAspectRatio="none")
    kinds = ["excused" if ignored else "labelled" for ignored in truth.ignored]
    figures = [
        figure("Labels", ground, on_picture(truth, picture.placement).corners, kinds, [*map(name, truth.classes)])
    ]
    for title, answers in gallery.found.items():
        found, verdicts, missed, false = _judge(truth, answers[place])
        texts = [f"{name(index)} {score:.2f}" for index, score in zip(found.classes, found.scores, strict=True)]
        caption = f"{title.title() or 'Found'}: {missed:,} missed, {false:,} false"
        corners, kinds = on_picture(found, picture.placement).corners, [_KINDS[each] for each in verdicts.tolist()]
        figures.append(figure(caption, tag("use", href=f"#{key}"), corners, kinds, texts))
    yield tag("h3", tag("bdi", picture.name))
    yield tag("div", *figures, class_="gallery")


def _box(corners: Array, kind: str, text: str, is_named: bool) -> Element:
    left, top, right, bottom = corners.round(1).tolist()
    outline = tag("rect", x=left, y=top, width=round(max(right - left, 0), 1), height=round(max(bottom - top, 0), 1))
    names = [tag("text", text, x=round(left + 2, 1), y=round(top + 11, 1))] * is_named
    return tag("g", tag("title", text), outline, *names, class_=kind)
