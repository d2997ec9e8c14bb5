"""The samples themselves: those that a model gets wrong, and those that it answers otherwise than a baseline."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from onert_cli.network.answers import AnswerRecord
from onert_cli.report.markup import Content, embedded, note, table, tag
from onert_cli.results import Comparison
from onert_cli.wording import sample_title

_MOST_PICTURES, _MOST_ROWS, _MOST_CHARACTERS = 48, 100, 500
_STORED_SIDE = 160


def mistake_sections(record: AnswerRecord | None, which: str = "") -> list[Element]:
    """`which` says what samples were scored."""
    if record is None:
        return []
    wrong, count = record.worst_first(), len(record.indices)
    shown = wrong[: _MOST_PICTURES if record.source.is_image else _MOST_ROWS].tolist()
    if not record.is_right_or_wrong:
        heading, summary = "Largest errors", f"The {len(shown):,} worst of {count:,} {which}samples."
    else:
        part = f" These are the {len(shown)} that it is surest of." * (len(shown) < len(wrong))
        heading, summary = "Mistakes", f"The model is wrong on {len(wrong):,} of {count:,} {which}samples.{part}"
    sections = [tag("h2", heading), note(summary)]
    if record.source.is_image:
        return [*sections, tag("div", *(_figure(record, place) for place in shown), class_="mistakes")]
    rows = [{"Sample": sample_title(record.name(place)), **_cells(record, place)} for place in shown]
    return [*sections, table(list(rows[0]), ([*row.values()] for row in rows), "wordy")] if rows else sections


def _cells(record: AnswerRecord, place: int) -> dict[str, Content]:
    cells: dict[str, Content] = {}
    if (text := record.name(place).get("text")) is not None:
        cells["Text"] = tag("bdi", text[:_MOST_CHARACTERS])
    if record.answers[place]:
        cells |= {"Label": tag("bdi", record.labels[place]), "Answer": tag("bdi", record.answers[place])}
    if (confidence := record.confidence(place)) is not None:
        cells["Confidence"] = f"{confidence:.1%}"
    if not record.is_right_or_wrong:
        cells["Error"] = f"{record.error(place):.4g}"
    return cells


def _figure(record: AnswerRecord, place: int) -> Element:
    # Only here, so that other reports do not pay for importing Pillow.
    from PIL import ImageOps

    from onert_cli.data.readers.pictures import PictureSource, in_mode, open_picture

    assert isinstance(record.source, PictureSource)
    with open_picture(record.source.path(int(record.indices[place]))) as stored:
        image = in_mode(ImageOps.exif_transpose(stored), "RGB")
    name = sample_title(record.name(place))
    picture = tag("img", src=embedded(image, _STORED_SIDE), alt=name)
    lines = (tag("div", tag("span", f"{title} ", class_="note"), cell) for title, cell in _cells(record, place).items())
    return tag("figure", picture, tag("figcaption", tag("bdi", name), *lines))


def change_sections(baseline: Comparison) -> Iterator[Element]:
    changed = baseline["changed"][:_MOST_ROWS]
    part = f" The first {len(changed)} are listed, worst first." * (len(changed) < len(baseline["changed"]))
    yield tag("h2", "Changed samples")
    yield note(f"Against {baseline['model']}, {baseline['better']:,} are better and {baseline['worse']:,} worse.{part}")
    rows = (
        (
            sample_title(each) + (f": {each['text'][:_MOST_CHARACTERS]}" if "text" in each else ""),
            tag("bdi", each["label"] or ""),
            tag("bdi", each["before"] or f"error {each['error_before']:.4g}"),
            tag(
                "bdi",
                each["after"] or f"error {each['error_after']:.4g}",
                class_="good" if each["error_after"] < each["error_before"] else "bad",
            ),
        )
        for each in changed
    )
    if changed:
        yield table(("Sample", "Label", "Baseline", "Model"), rows, "wordy")
