"""A detector's file with other classes, or with more."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from onert_cli.errors import ModelError
from onert_cli.formats import GraphDraft, ModelFile, write_drafts, write_model
from onert_cli.formats.detector_labels import add_label_file, relabel_detector
from onert_cli.formats.metadata import LabelChanges
from onert_cli.formats.post_process import read_post_process, with_options
from onert_cli.ir import Model, Operand, TensorId
from onert_cli.ir.mapping import Content
from onert_cli.rewrite.detector.columns import OTHER, Trace
from onert_cli.rewrite.detector.counts import check_shapes, recount_constants, reshaped
from onert_cli.rewrite.detector.rows import Blend, decoded_from, find_heads, give_own_biases, store_rows
from onert_cli.rewrite.detector.start import Observe, Responses, gather_responses, start_blend
from onert_cli.rewrite.detector.unfolding import trace_unfolded
from onert_cli.rewrite.grids import Grids, Interval
from onert_cli.tasks.detection.detector import Detector

# Quantized logits get this range, or what the start needs times the margin, up to the widest.
_USUAL_LOGITS, _WIDEST_LOGITS, _LOGIT_MARGIN = Interval(-12.0, 8.0), Interval(-24.0, 24.0), 1.25
# Among the post-processing operator's outputs.
_CLASS_OUTPUT = 1


@dataclass(frozen=True)
class NewClasses:
    """Neither the count nor the names include a background."""

    # Of the result, with the old ones if it keeps them.
    count: int
    keeps_old: bool
    names: Sequence[str] = ()
    old_names: Sequence[str] = ()

    def sources(self, old_count: int) -> list[int | None]:
        """For each class, the old one that it is: by its place if they are kept, else by its name."""
        if self.keeps_old or not self.names:
            return [index if self.keeps_old and index < old_count else None for index in range(self.count)]
        uses = Counter(name.casefold() for name in self.old_names)
        # A number is no name, and only says where a class came in some list.
        known = {name.casefold(): index for index, name in enumerate(self.old_names) if not name.isdigit()}
        return [known.get(name) if uses[name] == 1 else None for name in map(str.casefold, self.names)]


def with_new_classes(file: ModelFile, detector: Detector, classes: NewClasses, observe: Observe) -> Content:
    """No tensor changes its index. Kept classes give the very logits that they gave."""
    _refuse_other_signatures(file.model)
    file, trace = trace_unfolded(file, detector)
    change, draft = classes.count - detector.class_count, GraphDraft(file.model.main)
    recount_constants(draft, trace, change)
    give_own_biases(draft, trace)
    if detector.post_process is not None:
        ending = draft.operations[detector.post_process]
        count = read_post_process(ending).num_classes + change
        draft.operations[detector.post_process] = with_options(ending, num_classes=count)
    file = write_drafts(file, {file.model.entry: draft})
    graph = file.model.main
    heads = find_heads(graph, trace, detector.has_background)
    seen = gather_responses(detector, trace.shapes, observe, classes.keeps_old)
    blend = start_blend(
        detector,
        seen,
        classes.sources(detector.class_count),
        classes.keeps_old,
        lambda factors: not classes.keeps_old or all(head.fits(graph, factors) for head in heads),
    )
    edits = {} if classes.keeps_old else _fit_ranges(file.model, trace, blend, seen)
    for index, columns in trace.columns.items():
        edits[index] = reshaped(edits.get(index, graph.operands[index]), columns.axis, columns.length(change))
    for head in heads:
        edits |= store_rows(graph, head, blend, classes.keeps_old)
    tensors = {TensorId(file.model.entry, index): operand for index, operand in edits.items()}
    content = write_model(file, tensors, *_relabel(file, detector, classes))
    check_shapes(file.reread(content).model, trace, change)
    return content


def head_weights(file: ModelFile, detector: Detector) -> list[TensorId]:
    """The stored weights and biases that give the classes, at every level."""
    file, trace = trace_unfolded(file, detector)
    read = (index for position in trace.heads for index in trace.graph.operations[position].inputs[1:])
    stored = dict.fromkeys(first for index in read for first in decoded_from(trace.graph, index)[:1])
    return [TensorId(file.model.entry, index) for index in stored]


def _refuse_other_signatures(model: Model) -> None:
    if others := [each.key for each in model.signatures if each.subgraph != model.entry]:
        raise ModelError(
            f"This detector cannot be given new classes: its signature '{others[0]}' would keep the old ones. "
            "Convert it with one signature."
        )


def _fit_ranges(model: Model, trace: Trace, blend: Blend, seen: Responses) -> dict[int, Operand]:
    """A range that only classes use is chosen anew. One that boxes share may only grow."""
    logits = (seen.logits @ blend.matrix.T + blend.offsets) * _LOGIT_MARGIN
    # Whole numbers, so that machines whose last bits differ choose alike.
    ends = Interval(round(logits.min()), round(logits.max())).hull(_USUAL_LOGITS).within(_WIDEST_LOGITS)
    grids = Grids(model, model.entry)
    own = {index for index, columns in trace.columns.items() if OTHER not in columns.holds}
    anew = [index for index in trace.logits if own.issuperset(grids.free.get(index, ()))]
    return grids.widen(dict.fromkeys(trace.logits, ends), anew)


def _relabel(file: ModelFile, detector: Detector, classes: NewClasses) -> LabelChanges:
    graph, names = file.model.main, classes.names or [str(index) for index in range(classes.count)]
    changes = relabel_detector(file, detector.class_count, names, classes.keeps_old)
    named, lines = detector.scores, [*["background"] * detector.has_background, *names]
    if detector.post_process is not None:
        named, lines = graph.operations[detector.post_process].outputs[_CLASS_OUTPUT], list(names)
    if classes.names and named in graph.outputs:
        return add_label_file(file, changes, graph.outputs.index(named), lines, detector.post_process is not None)
    return changes
