"""Puts back the TRANSPOSE that a converter left out of a detector with one class, where it moved no value."""

from dataclasses import replace

import numpy as np

from onert_cli.formats import GraphDraft, ModelFile, write_drafts
from onert_cli.ir import Operand, Operation, Shape
from onert_cli.rewrite.detector.columns import FoldedTransposeError, Trace, infer_shapes, trace_classes
from onert_cli.tasks.detection.detector import Detector


def trace_unfolded(file: ModelFile, detector: Detector) -> tuple[ModelFile, Trace]:
    """The file with any such operators, which gives the same answers, and its classes."""
    added = len(file.model.main.operands)
    while True:
        try:
            return file, trace_classes(file.model, detector)
        except FoldedTransposeError as folded:
            source = file.model.main.operations[folded.position].inputs[0] or 0
            shape = infer_shapes(file.model).shapes[source]
            # `Detector` names the post-processing operator by its position, which would move.
            if source >= added or detector.post_process is not None or 1 not in (*shape[1:2], *shape[2:][-1:]):
                raise
            file = _with_transpose(file, folded.position, source, shape)


def _with_transpose(file: ModelFile, position: int, source: int, shape: Shape) -> ModelFile:
    """It takes the axis of length 1 from the end to just after the batch, or back."""
    draft, last = GraphDraft(file.model.main), len(shape) - 1
    order = (0, last, *range(1, last)) if shape[last] == 1 else (0, *range(2, last + 1), 1)
    old, reshape = draft.operands[source], draft.operations[position]
    signature = old.signature and tuple(old.signature[axis] for axis in order)
    moved = replace(old, name=f"{old.name}/transposed", shape=tuple(shape[axis] for axis in order), signature=signature)
    axes = draft.add_tensor(Operand(f"{old.name}/order", (len(order),), "int32", np.array(order, np.int32)))
    result = draft.add_tensor(moved)
    draft.operations[position] = replace(reshape, inputs=(result, *reshape.inputs[1:]))
    draft.add_operator(Operation("TRANSPOSE", (source, axes), (result,)), before=position)
    return write_drafts(file, {file.model.entry: draft})
