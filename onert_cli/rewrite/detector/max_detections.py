"""`--max-detections`: how many objects the post-processing operator may return."""

from dataclasses import replace

from onert_cli import limits
from onert_cli.errors import ModelError, UsageError
from onert_cli.formats import GraphDraft, ModelFile, write_drafts, write_model
from onert_cli.formats.post_process import POST_PROCESS, read_post_process, with_options
from onert_cli.ir import TensorId
from onert_cli.rewrite.detector.counts import reshaped
from onert_cli.tasks.detection.detector import Detector

# Its boxes, classes and scores have a row for each detection. The last output is their number.
_LISTS = 3
_CONVERSIONS = ("QUANTIZE", "DEQUANTIZE", "CAST")


def with_max_detections(file: ModelFile, detector: Detector, count: int) -> ModelFile:
    if detector.post_process is None:
        raise UsageError(
            f"--max-detections sets an option of {POST_PROCESS}, and this model has no such operator: "
            "the application decides how many objects it keeps."
        )
    graph = file.model.main
    draft, operation = GraphDraft(graph), graph.operations[detector.post_process]
    old = read_post_process(operation)
    rows = count * old.max_classes_per_detection
    if not 0 < rows <= limits.DETECTIONS.most:
        most = limits.DETECTIONS.most // old.max_classes_per_detection
        raise UsageError(f"--max-detections must be from 1 to {most:,}, not {count:,}.")
    changes = {"max_detections": count}
    # All the objects of a picture may be of one class.
    if old.use_regular_nms and old.detections_per_class < count:
        changes["detections_per_class"] = count
    if all(getattr(old, name) == value for name, value in changes.items()):
        return file
    draft.operations[detector.post_process] = with_options(operation, **changes)
    lists = set(operation.outputs[:_LISTS])
    for reader in graph.operations[detector.post_process + 1 :]:
        if lists.isdisjoint(reader.inputs):
            continue
        others = [graph.operands[index] for index in reader.inputs if index is not None and index not in lists]
        is_by_a_number = reader.opcode in ("ADD", "SUB", "MUL") and all(each.size == 1 for each in others)
        if reader.opcode not in _CONVERSIONS and not is_by_a_number:
            raise ModelError(
                f"--max-detections cannot be set: {reader.opcode} reads the detections, at their old number."
            )
        lists.update(reader.outputs)
    edits = {TensorId(file.model.entry, index): reshaped(graph.operands[index], 1, rows) for index in lists}
    drafted = write_drafts(file, {file.model.entry: draft})
    changed = file.reread(write_model(drafted, edits))
    return replace(changed, name=file.name, package=file.package, c_array=file.c_array)
