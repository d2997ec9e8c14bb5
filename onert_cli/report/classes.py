"""One output's classes: recall and precision, confusion matrices and the commonest mistakes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element

from onert_cli.metrics import CLASS_METRICS, class_metrics, class_rows, figures, format_metric, notable_classes
from onert_cli.report.markup import Content, bar, difference, note, table, tag
from onert_cli.results import Score

_MOST_ROWS, _MOST_IN_MATRIX, _MOST_OTHER_ANSWERS, _MOST_MISTAKES = 20, 16, 4, 10
# Stands for all the classes that a matrix has no room for.
_OTHER = -1

Confusion = Counter[tuple[int, int]]


def class_sections(scores: Mapping[str, Score]) -> Iterator[Element]:
    """`scores` has "before" and "after", or one score with no title."""
    ranked = notable_classes(list(scores.values()))
    if not ranked:
        return
    first = next(iter(scores.values()))
    yield tag("h3", "Labels" if "per_label" in first else "Classes")
    if len(ranked) > _MOST_ROWS:
        yield note(f"The {_MOST_ROWS} {_ranking(scores)}, of {len(ranked):,}.")
        yield _class_table(scores, ranked[:_MOST_ROWS])
        yield tag("details", tag("summary", f"All {len(ranked):,}"), _class_table(scores, sorted(ranked)))
    else:
        yield _class_table(scores, sorted(ranked))
    if "confusion" in first:
        yield from _confusion_sections(scores, ranked)


def _ranking(scores: Mapping[str, Score]) -> str:
    return "that won or lost the most samples" if len(scores) > 1 else "with the lowest recall"


def _class_table(scores: Mapping[str, Score], indices: Sequence[int]) -> Element:
    columns = [class_rows(score) for score in scores.values()]
    metrics = class_metrics(next(iter(scores.values())))

    def cells(index: int) -> Iterator[Content]:
        rows = [column[index] for column in columns]
        yield from (rows[-1]["name"], f"{rows[-1]['samples']:,}")
        for metric in metrics:
            values = [figures(row)[metric] for row in rows]
            yield from (bar(value or 0, format_metric(metric, value)) for value in values)
            if len(values) > 1:
                change = None if values[0] is None or values[1] is None else values[1] - values[0]
                yield "-" if change is None else difference(change, f"{change * 100:+.1f}")

    header = ["", "Objects" if "ap" in metrics else "Samples"]
    for metric in metrics:
        header += [f"{CLASS_METRICS[metric].title} {title}" for title in scores] + ["Points"] * (len(scores) > 1)
    return table(header, (list(cells(index)) for index in indices))


def _confusion_sections(scores: Mapping[str, Score], ranked: Sequence[int]) -> Iterator[Element]:
    names = {index: row["name"] for score in scores.values() for index, row in class_rows(score).items()}
    confusions = {
        title: Counter({(true, predicted): count for true, predicted, count in score["confusion"]})
        for title, score in scores.items()
    }
    rows = sorted(ranked[:_MOST_IN_MATRIX])
    answers: Counter[int] = Counter()
    for (true, predicted), count in sum(confusions.values(), Confusion()).items():
        if true in rows and predicted not in rows:
            answers[predicted] += count
    columns = rows + [index for index, _ in answers.most_common(_MOST_OTHER_ANSWERS)]
    columns += [_OTHER] * (not answers.keys() <= set(columns))
    yield tag("h3", "Confusion")
    part = f" Only the {len(rows)} classes {_ranking(scores)} have rows." if len(rows) < len(ranked) else ""
    yield note(f"Rows are true classes and columns are the model's answers, shaded by their share of the row.{part}")
    matrices = (
        tag("figure", tag("figcaption", title.title()), _matrix(confusion, rows, columns, names | {_OTHER: "(others)"}))
        for title, confusion in confusions.items()
    )
    yield tag("div", *matrices, class_="side-by-side")
    mistakes = [pair for pair, _ in list(confusions.values())[-1].most_common() if pair[0] != pair[1]]
    if mistakes and (_OTHER in columns or part):
        yield tag("h3", "Commonest mistakes")
        cells: Iterator[Sequence[Content]] = (
            (names[true], tag("bdi", names[answer]), *(f"{each[true, answer]:,}" for each in confusions.values()))
            for true, answer in mistakes[:_MOST_MISTAKES]
        )
        yield table(["True class", "Taken for", *(f"Times {title}" for title in scores)], cells)


def _matrix(confusion: Confusion, rows: Sequence[int], columns: Sequence[int], names: Mapping[int, str]) -> Element:
    counts: Confusion = Counter()
    for (true, predicted), count in confusion.items():
        counts[true, predicted if predicted in columns else _OTHER] += count

    def heading(index: int, scope: str) -> Element:
        name = tag("bdi", names[index])
        return tag("th", name, scope=scope, title=name.text, class_="long" if len(names[index]) > 3 else "short")

    def cell(true: int, predicted: int) -> Element:
        count, total = counts[true, predicted], sum(counts[true, column] for column in columns)
        if not count:
            return tag("td")
        kind = "right" if true == predicted else "wrong"
        return tag("td", f"{count:,}", class_=kind, style=f"--share:{count / total:.1%}")

    head = tag("tr", tag("th"), *(heading(index, "col") for index in columns))
    body = (tag("tr", heading(true, "row"), *(cell(true, column) for column in columns)) for true in rows)
    return tag("table", head, *body, class_="matrix")
