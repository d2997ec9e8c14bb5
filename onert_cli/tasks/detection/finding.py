"""Recognises a detector's family from its graph. Names are no evidence: converters drop them, and users change them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from onert_cli.compiler.endings import LOGISTIC, SOFTMAX
from onert_cli.compiler.support import find_blockers
from onert_cli.errors import ModelError
from onert_cli.formats import ModelFile
from onert_cli.formats.detector_labels import read_detector_labels
from onert_cli.formats.detector_metadata import read_detector_metadata
from onert_cli.formats.post_process import POST_PROCESS, read_post_process
from onert_cli.ir import Array
from onert_cli.tasks.detection.anchors import Anchors, Coding
from onert_cli.tasks.detection.detector import FOMO, SSD, ClassLogits, Detector
from onert_cli.tasks.detection.family import Family
from onert_cli.tasks.detection.finding_yolo import find_yolo
from onert_cli.tasks.detection.fomo import Fomo
from onert_cli.tasks.detection.ssd import Ssd
from onert_cli.tasks.detection.tail import Tail

_LOOKED_FOR = (
    f"an SSD or EfficientDet, which ends in {POST_PROCESS} or gives scores and offsets for each anchor; a YOLOv5, "
    "YOLOv8 or YOLO11, which gives its decoded boxes and scores in one output; and a FOMO, which gives a softmax over "
    "a coarse map. Each takes one picture of a fixed size"
)
# A finer map is a segmenter's.
_LEAST_FOMO_STRIDE = 4


def require_family(file: ModelFile) -> Family:
    if family := find_family(file):
        return family
    main = file.model.main
    shapes = ", ".join(str(list(main.operands[index].shape)) for index in main.outputs)
    refusal = f"{file.name} is no detector of a known family: it gives {shapes}. These were looked for: {_LOOKED_FOR}."
    raise ModelError(" ".join([refusal, *find_blockers(file.model, main.outputs)]))


def find_family(file: ModelFile) -> Family | None:
    model, main = file.model, file.model.main
    if len(main.inputs) != 1 or len(main.operands[main.inputs[0]].shape) != 4:
        return None
    position = next((at for at, each in enumerate(main.operations) if each.opcode == POST_PROCESS), None)
    ends = main.outputs if position is None else main.operations[position].outputs
    if find_blockers(model, ends):
        return None
    if position is not None:
        # With the operator's outputs, so that its own checks are made.
        tail = Tail(model, [*(index for index in main.operations[position].inputs if index is not None), *ends])
        return None if tail.picture is None else _find_ended_ssd(tail, file, position)
    try:
        tail = Tail(model, ends)
    except ModelError:
        # Such as one whose picture has free sides, which the file stores as 1.
        return None
    if (picture := tail.picture) is None:
        return None
    # Whatever the probes make of a damaged tail fails their checks.
    with np.errstate(all="ignore"):
        return find_yolo(tail, picture) or _find_open_ssd(tail, file) or _find_fomo(tail, picture)


def _make_ssd(tail: Tail, scores: int, offsets: int, has_background: bool, position: int | None) -> Ssd | None:
    """As yet without anchors. A softmax has a background, unless the operator says otherwise."""
    levels, (_, rows, columns) = tail.levels(scores), tail.shape(scores)
    kinds = {level.opcode if level.opcode in (LOGISTIC, SOFTMAX) else None for level in levels}
    if len(kinds) != 1:
        return None
    kind = kinds.pop()
    logits = [level.inputs[0] for level in levels] if kind else [scores]
    has_background |= kind == SOFTMAX and position is None
    is_by_row = all(index in tail.stored and tail.shape(index)[-1] % columns == 0 for index in logits)
    if not is_by_row or (kind == SOFTMAX and not (has_background and tail.shape(logits[0])[-1] == columns > 1)):
        return None
    where = tuple(ClassLogits(tail.stored[index], len(tail.shape(index)) - 1, int(has_background)) for index in logits)
    answers = tail.stored[scores], tail.stored[offsets]
    detector = Detector(SSD, columns - has_background, has_background, kind or LOGISTIC, where, *answers, position)
    predictions, beta = [*(each.tensor for each in where), answers[1]], getattr(levels[0].layer, "beta", 1.0)
    return Ssd(detector, answers, predictions, rows, None, gives_logits=kind is None, beta=float(beta))


def _find_ended_ssd(tail: Tail, file: ModelFile, position: int) -> Ssd | None:
    offsets, scores, anchors = tail.graph.outputs[:3]
    options = read_post_process(file.model.main.operations[position])
    ssd = _make_ssd(tail, scores, offsets, tail.shape(scores)[-1] > options.num_classes, position)
    if ssd is None or tail.graph.operands[anchors].per_sample:
        return None
    values = tail.graph.operands[anchors].values()
    coding = Coding((options.x_scale, options.y_scale, options.w_scale, options.h_scale))
    own = Anchors.around(values[:, [1, 0, 3, 2]], coding, "its post-processing operator")
    return replace(ssd, anchors=own, operator=(options, values))


def _find_open_ssd(tail: Tail, file: ModelFile) -> Ssd | None:
    """One that leaves the decoding to its application."""
    outputs, operands = tail.graph.outputs, tail.graph.operands
    computed = [index for index in outputs if operands[index].per_sample]
    fixed = [index for index in outputs if not operands[index].per_sample]
    if len(computed) != 2 or len(fixed) > 1 or not _are_rows_of_maps(tail, computed):
        return None
    stated = read_detector_metadata(file)

    def likeness_to_offsets(index: int) -> tuple[bool, bool, int]:
        width = tail.shape(index)[-1]
        return not tail.activations(index), width == (stated.num_coords if stated else 4), width

    offsets, scores = sorted(computed, key=likeness_to_offsets, reverse=True)
    # MediaPipe's Model Maker keeps a first column that is no class, and only its label file says so.
    labels = read_detector_labels(file, tail.shape(scores)[-1]) if stated else ()
    ssd = _make_ssd(tail, scores, offsets, len(labels) > 1 and labels[0].casefold() == "background", None)
    if ssd is None or tail.shape(offsets)[-1] < 4 or tail.activations(offsets):
        return None
    if stated is not None:
        if len(stated.anchors) != ssd.rows:
            raise ModelError(f"{file.name}: its metadata has {len(stated.anchors):,} anchors, for {ssd.rows:,} rows.")
        scales = (stated.x_scale, stated.y_scale, stated.w_scale, stated.h_scale)
        coding = Coding(scales, sizes="log" if stated.apply_exponential_on_box_size else "linear")
        return replace(ssd, anchors=Anchors.around(stated.anchors, coding, "its metadata"), is_for_mediapipe=True)
    if fixed and operands[fixed[0]].size == 4 * ssd.rows:
        return replace(ssd, anchors=_given_out(operands[fixed[0]].values().reshape(-1, 4)))
    return ssd


def _are_rows_of_maps(tail: Tail, outputs: Sequence[int]) -> bool:
    """Whether both are [1, rows, columns], and list the cells of convolutions' results."""
    shapes = [tail.shape(index) for index in outputs]
    if any(len(shape) != 3 for shape in shapes) or not shapes[0][:2] == shapes[1][:2] == (1, shapes[0][1]):
        return False
    levels = [level for index in outputs for level in tail.levels(index)]
    return shapes[0][1] > 1 and any(len(tail.shape(level.outputs[0])) == 4 for level in levels)


def _given_out(rows: Array) -> Anchors:
    """Anchors that are corners go with offsets of corners. Others are centres and sizes."""
    if (rows[:, 2:] > rows[:, :2]).all():
        return Anchors(rows.astype(np.float32), Coding((1.0,) * 4, y_first=False, sizes="corners"), "an output")
    return Anchors.around(rows, Coding(y_first=False), "an output")


def _find_fomo(tail: Tail, picture: Array) -> Fomo | None:
    if len(tail.graph.outputs) != 1 or len(shape := tail.shape(output := tail.graph.outputs[0])) != 4:
        return None
    softmax, (batch, height, width, columns) = tail.producers.get(tail.source(output)), shape
    if softmax is None or softmax.opcode != SOFTMAX or softmax.inputs[0] not in tail.stored:
        return None
    logits = softmax.inputs[0]
    is_coarse = min(height, width) > 1 and (picture >= _LEAST_FOMO_STRIDE * np.array([width, height])).all()
    if batch != 1 or not is_coarse or not tail.shape(logits)[-1] == columns > 1:
        return None
    where = ClassLogits(tail.stored[logits], len(tail.shape(logits)) - 1, 1)
    detector = Detector(FOMO, columns - 1, True, SOFTMAX, (where,), tail.stored[output], None)
    return Fomo(detector, [detector.scores], [where.tensor], height, width, float(softmax.layer.beta))
