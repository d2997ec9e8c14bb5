"""Pages are built as element trees, so a name from a user's file can only ever become text."""

import base64
import io
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element

from onert_cli.wording import printable

if TYPE_CHECKING:
    from PIL.Image import Image

Content = Element | str


def tag(name: str, /, *content: Content, **attributes: object) -> Element:
    """`class_` and `text_anchor` stand for `class` and `text-anchor`."""
    element = Element(name, {key.rstrip("_").replace("_", "-"): printable(value) for key, value in attributes.items()})
    for part in content:
        if isinstance(part, Element):
            element.append(part)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + printable(part)
        else:
            element.text = (element.text or "") + printable(part)
    return element


def table(header: Sequence[str], rows: Iterable[Sequence[Content]], style: str = "") -> Element:
    """The first cell of each row names it. Isolation keeps a right-to-left name from reordering its neighbours."""
    head = [tag("thead", tag("tr", *(tag("th", title, scope="col") for title in header)))] if header else []
    body = (
        tag("tr", tag("th", tag("bdi", name), scope="row"), *(tag("td", cell) for cell in cells))
        for name, *cells in rows
    )
    return tag("div", tag("table", *head, tag("tbody", *body)), class_=f"scrolls {style}".strip())


def note(text: str) -> Element:
    return tag("p", text, class_="note")


def difference(change: float, text: str, lower_is_better: bool = False) -> Element:
    if not change:
        return tag("span", "no change", class_="note")
    return tag("span", text, class_="good" if (change < 0) == lower_is_better else "bad")


def bar(share: float, text: str) -> Element:
    return tag("span", text, class_="bar", style=f"--share:{share:.1%}")


def embedded(image: "Image", side: int) -> str:
    """An address that holds the picture itself, which is shrunk in place to at most `side`."""
    image.thumbnail((side, side))
    # A report gets passed around, and a photo's metadata may say where it was taken.
    image.info.clear()
    image.save(content := io.BytesIO(), "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
