"""XML: Pascal VOC's file for each picture, and CVAT's one file for all of them."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from onert_cli.data.boxes import CROWD, DIFFICULT, PLAIN
from onert_cli.data.readers.annotations.entries import (
    Annotations,
    Entry,
    Line,
    Mark,
    around,
    around_turned,
    is_set,
    read_name,
    read_number,
    read_size,
    read_text,
)
from onert_cli.errors import DataError

_VOC_CORNERS, _CVAT_CORNERS = ("xmin", "ymin", "xmax", "ymax"), ("xtl", "ytl", "xbr", "ybr")

Lines = dict[Element, Line]


def read_xml(name: Path, folder: Path, files: Sequence[Path]) -> Annotations:
    """`files` are relative to `folder`."""
    annotations = Annotations(str(name), [])
    for file in files:
        root, lines = _parse(folder / file)
        if root.tag == "annotation":
            annotations.entries.append(_voc_entry(root, lines, file))
        elif root.tag == "annotations" and root.find("image") is not None:
            annotations.entries += (_cvat_entry(image, lines) for image in root.findall("image"))
            annotations.declared = [read_name(each.text, lines[each]) for each in root.findall("meta/*/labels/*/name")]
            annotations.lists_negatives = True
        else:
            raise DataError(
                f"{lines[root]}: <{root.tag[:40]}> is neither Pascal VOC's <annotation> nor that of "
                "'CVAT for images'. Export the labels in one of those formats, or move this file away."
            )
    return annotations


def _parse(path: Path) -> tuple[Element, Lines]:
    """Through expat, since ElementTree's own parser keeps no line numbers."""
    builder, parser = TreeBuilder(), expat.ParserCreate()
    lines: Lines = {}

    def start(tag: str, attributes: dict[str, str]) -> None:
        lines[builder.start(tag, attributes)] = Line(path, parser.CurrentLineNumber)

    def refuse_entity(*_: object) -> None:
        raise DataError(f"{path}, line {parser.CurrentLineNumber} declares an entity, which annotations never need.")

    parser.StartElementHandler, parser.EndElementHandler = start, builder.end
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, refuse_entity
    try:
        parser.Parse(read_text(path), True)
    except expat.ExpatError as error:
        raise DataError(f"{path}, line {error.lineno} is not valid XML: {expat.ErrorString(error.code)}.") from None
    return builder.close(), lines


def _text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()


def _voc_entry(root: Element, lines: Lines, file: Path) -> Entry:
    marks = [_voc_mark(each, lines) for each in root.findall("object")]
    # VOC numbers pixels from 1, and a box includes its last. Tools that write decimals measure from the edge.
    numbers = "".join(_text(box, name) for box in root.findall("object/bndbox") for name in _VOC_CORNERS)
    if "." not in numbers and "," not in numbers:
        marks = [_from_edge(mark) for mark in marks]
    # Renaming a picture and its file leaves the old name inside, so the file's own name comes first.
    stated = _text(root, "filename")
    suffix = PureWindowsPath(stated).suffix if PureWindowsPath(stated).stem == file.stem else ""
    names = (f"{file.with_suffix('')}{suffix}", *[stated] * bool(stated))
    return Entry(
        lines[root], names, marks, read_size(_text(root, "size/width"), _text(root, "size/height"), lines[root])
    )


def _voc_mark(element: Element, lines: Lines) -> Mark:
    if (box := element.find("bndbox")) is None:
        raise DataError(f"{lines[element]}: the object has no <bndbox>.")
    left, top, right, bottom = (
        read_number(_text(box, name), f"<{name}>", lines[next(iter(box.findall(name)), box)]) for name in _VOC_CORNERS
    )
    flag = CROWD if is_set(_text(element, "iscrowd")) else DIFFICULT if is_set(_text(element, "difficult")) else PLAIN
    return Mark(lines[element], read_name(_text(element, "name"), lines[element]), (left, top, right, bottom), flag)


def _from_edge(mark: Mark) -> Mark:
    """Equal corners are a stray click, and stay empty."""
    left, top, right, bottom = mark.corners
    return mark._replace(corners=(left - (left < right), top - (top < bottom), right, bottom))


def _cvat_entry(image: Element, lines: Lines) -> Entry:
    if not (name := image.get("name")):
        raise DataError(f"{lines[image]}: the image has no name.")
    size = read_size(image.get("width"), image.get("height"), lines[image])
    # A project's export has a folder for each subset.
    path = f"{subset}/{name}" if (subset := image.get("subset")) else name
    return Entry(lines[image], (path,), list(_cvat_marks(image, lines)), size)


def _cvat_marks(image: Element, lines: Lines) -> Iterator[Mark]:
    for shape in image:
        place = lines[shape]
        if shape.tag == "box":
            left, top, right, bottom = (read_number(shape.get(name), name, place) for name in _CVAT_CORNERS)
            degrees = read_number(shape.get("rotation", 0), "the rotation", place)
            corners = around_turned((left, top, right, bottom), degrees)
        elif shape.tag == "polygon":
            pairs = (pair.partition(",") for pair in shape.get("points", "").split(";"))
            corners = around([read_number(value, "a point", place) for pair in pairs for value in pair[::2]])
        elif shape.tag in ("ellipse", "mask"):
            raise DataError(f"{place}: a <{shape.tag}> cannot be read as a box. Export the labels as COCO.")
        else:
            continue
        is_difficult = is_set(_text(shape, "attribute[@name='difficult']"))
        yield Mark(place, read_name(shape.get("label"), place), corners, DIFFICULT if is_difficult else PLAIN)
