"""`--classes` and `--add-classes`: the model with its last layer replaced or extended, or with one appended."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from onert_cli.data.dataset import Dataset
from onert_cli.errors import ModelError, UsageError
from onert_cli.formats import ModelFile, relabel, write_model
from onert_cli.formats.metadata import LabelChanges
from onert_cli.formats.output_metadata import describe_classes
from onert_cli.ir import Array, Clamp, Graph, Operand, OperatorId, Quantization, Shape, TensorId
from onert_cli.ir.codecs import BiasCodec, IntegerCodec, make_codec
from onert_cli.ir.decisions import scores_behind
from onert_cli.ir.mapping import Content
from onert_cli.network.machine import Machine
from onert_cli.network.network import Network
from onert_cli.network.problem import Problem
from onert_cli.rewrite.appended_head import with_appended_head
from onert_cli.rewrite.head_kernels import as_kernels, as_rows
from onert_cli.rewrite.head_samples import HeadInput
from onert_cli.rewrite.head_site import ACTIVATIONS, HeadSite, find_head
from onert_cli.rewrite.head_start import constant_direction, start_rows
from onert_cli.rewrite.scale_rules import one_grid
from onert_cli.rewrite.signatures import find_other_heads
from onert_cli.tasks.base import Task
from onert_cli.tasks.dense import BINARY

# Room for the logits to grow in training: a factor on those seen, and the least either side of zero.
_LOGIT_MARGIN, _LEAST_LOGIT = 1.5, 12.0
# Any real weights outgrow this, and so get the scale that fits them.
_UNSET_SCALE = 1e-9


def with_new_head(
    file: ModelFile,
    problem: Problem,
    machine: Machine,
    training: Dataset,
    retained: Dataset | None,
) -> Content:
    if len(problem.tasks) != 1:
        raise UsageError("--classes and --add-classes take labels for exactly one output.")
    task = problem.tasks[0]
    head, (outer, width, inner) = task.output.head, task.output.layout.folded
    assert head is not None
    if head.follows is None:
        old_count = task.output.operand.size // (problem.per_run * outer * inner)
    else:
        file, old_count = with_appended_head(file, task.output, head.follows), width
    graph, network = file.model.main, Network.build(file, replace(problem, tasks=()))
    site = find_head(graph, task.port.tensor, old_count)
    sites = {file.model.entry: site} | ({} if head.follows else find_other_heads(file.model, site, old_count))
    kept = old_count * head.keeps_old
    old_kernels = graph.operands[site.weights[0]].values()
    old_weights = as_rows(old_kernels, site.layer)[:kept]
    old_bias = graph.operands[site.bias[0]].values()[:kept] if site.bias else np.zeros(kept)
    origin = OperatorId(file.model.entry, site.position)
    layer, *repeats = (op for op in network.graph.operations if op.origin == origin)
    if repeats:
        raise ModelError("This model cannot be given new classes: its last layer feeds its own state.")
    samples = HeadInput(network, machine, layer.inputs[site.data_position], old_weights.shape[1]).sample(
        training, retained, kept
    )
    features = samples.features
    weights, bias = start_rows(samples, old_weights, old_bias, classes_compete=task.loss != BINARY)
    if not site.bias:
        weights += np.outer(bias, constant_direction(features))
    logits = features @ weights.T + (bias if site.bias else 0)
    kernels = np.concatenate([old_kernels[:kept], as_kernels(weights[kept:], old_kernels.shape, site.layer)])
    graphs = file.model.subgraphs
    edits = {number: _resize(graphs[number], each, old_count, width) for number, each in sites.items()}
    squeeze = min(_fit_logit_range(graphs[n], each, edits[n], logits, head.keeps_old) for n, each in sites.items())
    for number, each in sites.items():
        edits[number] |= _store(graphs[number], each, kernels * squeeze, bias * squeeze, kept)
    tensors = {TensorId(number, index): operand for number in sites for index, operand in edits[number].items()}
    return write_model(file, tensors, *_relabel(file, sites, task, was_features=head.follows is not None))


def _relabel(file: ModelFile, sites: Mapping[int, HeadSite], task: Task, was_features: bool) -> LabelChanges:
    """Metadata describes each subgraph by itself."""
    changes, labels = LabelChanges({}, {}), [task.class_name(index) for index in range(task.output.layout.width)]

    def so_far(subgraph: int) -> ModelFile:
        return replace(file.entered_at(subgraph), metadata={**file.metadata, **changes.metadata})

    for number, site in sites.items():
        graph = file.model.subgraphs[number]
        outputs = [scores_behind(graph, index) for index in graph.outputs]
        if site.results[-1] not in outputs:
            continue
        position = outputs.index(site.results[-1])
        if not was_features:
            changes = changes.updated(relabel(so_far(number), position, labels))
        names = labels if task.has_names else []
        changes = changes.updated(describe_classes(so_far(number), position, names, was_features))
    return changes


def _resize(graph: Graph, site: HeadSite, old: int, new: int) -> dict[int, Operand]:
    def swapped(shape: Shape) -> Shape:
        # A final -1 stands for the classes, and an equal length before it is then the batch.
        axis = max((axis for axis, length in enumerate(shape) if length in (old, -1)), default=None)
        return tuple(new if (place, length) == (axis, old) else length for place, length in enumerate(shape))

    def with_classes(shape: Shape, axis: int | None) -> Shape:
        return swapped(shape) if axis is None or shape[axis] != old else (*shape[:axis], new, *shape[axis + 1 :])

    edits, axis = {}, None
    for step in (site.layer, *site.followers):
        operand = graph.operands[step.outputs[0]]
        # A picture's side may be as long as the classes are many, so a moved axis is followed and not guessed.
        if step.opcode == "TRANSPOSE":
            order = (graph.operands[step.inputs[1] or 0].values() % len(operand.shape)).tolist()
            axis = order.index(len(order) - 1 if axis is None else axis)
        elif axis is not None and operand.shape != graph.operands[step.inputs[0] or 0].shape:
            raise ModelError(f"This model cannot be given new classes: {step.opcode} follows a TRANSPOSE of them.")
        signature = operand.signature and with_classes(operand.signature, axis)
        edits[step.outputs[0]] = replace(operand, shape=with_classes(operand.shape, axis), signature=signature)
    for index in site.shape_constants:
        operand = graph.operands[index]
        lengths = np.array(swapped(tuple(operand.values().reshape(-1).tolist())), operand.type)
        edits[index] = replace(operand, data=lengths.reshape(operand.shape))
    return edits


def _fit_logit_range(graph: Graph, site: HeadSite, edits: dict[int, Operand], logits: Array, keeps_old: bool) -> float:
    """Widen quantized logits to hold these. Returns a factor for the rows instead, if the caller sees them."""
    opcodes = [step.opcode for step in site.followers]
    count = 1 + next((place for place, opcode in enumerate(opcodes) if opcode in ACTIVATIONS), len(opcodes))
    tensors = [index for index in site.results[:count] if graph.operands[index].quantization is not None]
    low = min(float(logits.min()) * _LOGIT_MARGIN, -_LEAST_LOGIT)
    high = max(float(logits.max()) * _LOGIT_MARGIN, _LEAST_LOGIT)
    if any(index in graph.outputs for index in tensors):
        reach = min(Clamp.of_quantized(graph.operands[index]).high for index in tensors)
        return 1.0 if keeps_old else float(np.clip(reach / max(logits.max() * _LOGIT_MARGIN, 1e-30), 1e-3, 1))
    for index in tensors:
        operand, limits = edits[index], np.iinfo(edits[index].type)
        old = Clamp.of_quantized(operand)
        if keeps_old and old.low <= logits.max(1).min() and logits.max() <= old.high:
            continue
        if operand.type == "int16":
            scale, zero = max(high, -low) / limits.max, 0
        else:
            scale = (high - low) / (limits.max - limits.min)
            zero = round(limits.min - low / scale)
        edits[index] = replace(operand, quantization=one_grid(scale, zero))
    return 1.0


def _store(graph: Graph, site: HeadSite, weights: Array, bias: Array, kept: int) -> dict[int, Operand]:
    """Encodes the rows as the old ones were. Kept rows keep their bytes unless a shared scale must grow."""
    source = graph.operands[site.layer.inputs[site.data_position] or 0].quantization
    blank = _extended(graph.operands[site.weights[0]], len(weights), kept, _UNSET_SCALE)
    codecs = [make_codec(blank, weights.astype(np.float32).reshape(blank.shape), may_rescale=True)]
    if site.bias:
        input_scale = 1.0 if source is None else float(source.scale[0])
        blank = _extended(graph.operands[site.bias[0]], len(bias), kept, _UNSET_SCALE * input_scale)
        codecs.append(make_codec(blank, bias.astype(np.float32), may_rescale=True))
        if isinstance(codecs[0], IntegerCodec) and isinstance(codecs[1], BiasCodec):
            codecs[1].follow(codecs[0], input_scale)
    edits = {}
    for codec, chain in zip(codecs, (site.weights, site.bias), strict=False):
        edits[chain[0]] = codec.encode()
        for index in chain[1:]:
            edits[index] = replace(graph.operands[index], shape=codec.operand.shape, signature=None)
    return edits


def _extended(operand: Operand, rows: int, kept: int, unset_scale: float) -> Operand:
    """With its first `kept` rows, and zeros after them."""
    quantization, zero = operand.quantization, 0
    if quantization is not None and (quantization.per_channel or not kept):
        count = rows if quantization.per_channel else 1
        zero = 128 if operand.type == "uint8" else 0
        quantization = Quantization(
            np.concatenate([quantization.scale[:kept], np.full(count - kept, unset_scale, np.float32)]),
            np.concatenate([quantization.zero_point[:kept], np.full(count - kept, zero)]),
        )
    elif quantization is not None:
        zero = int(quantization.zero_point[0])
    data = np.full((rows, *operand.shape[1:]), zero, operand.storage)
    data[:kept] = operand.dense()[:kept]
    return replace(operand, shape=data.shape, signature=None, data=data, quantization=quantization)
