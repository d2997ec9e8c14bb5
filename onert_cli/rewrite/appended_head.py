"""A classifier after an output that gives features, stored as the model's own layers are. Its weights are zeros."""

import math
from dataclasses import replace

import numpy as np

from onert_cli.compiler.building import DECODERS
from onert_cli.compiler.endings import SOFTMAX
from onert_cli.errors import ModelError
from onert_cli.formats import GraphDraft, ModelFile, write_drafts
from onert_cli.ir import Graph, Operand, Operation, Shape
from onert_cli.ir.operand import short_name
from onert_cli.rewrite.scale_rules import FIXED_OUTPUTS, LEAST_WEIGHTS, bias_type, one_grid
from onert_cli.tasks.outputs import Features, Output

_CONVERTERS = ("QUANTIZE", "DEQUANTIZE")
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL", "UNIDIRECTIONAL_SEQUENCE_LSTM")


def with_appended_head(file: ModelFile, output: Output, features: Features) -> ModelFile:
    """The scores take the features' place, name and type. The features are no output any more."""
    graph, index = file.model.main, output.port.tensor
    draft, old = GraphDraft(graph), graph.operands[index]
    x = _take_features(draft, index)
    if odd := {old.type, draft.operands[x].type} - {"float32", *FIXED_OUTPUTS}:
        raise ModelError(f"This model cannot be given new classes: '{output.port.name}' is computed in {min(odd)}.")
    source, computed = draft.operands[x], output.operand.shape
    # A stored shape may be a placeholder.
    if len(source.shape) != len(computed):
        source = draft.operands[x] = replace(source, shape=computed, signature=None)
    elif source.shape[features.axis] != features.width:
        source = draft.operands[x] = replace(source, shape=computed)
    if features.is_pooled:
        x = _pool(draft, x, features, has_batch=output.has_batch_axis)
    rows, classes = draft.operands[x], output.layout.width
    signature = rows.signature and (*rows.signature[:-1], classes)
    logits = Operand("new_head/logits", (*rows.shape[:-1], classes), source.type, signature=signature)
    if source.quantization is not None:
        logits = replace(logits, quantization=one_grid(1, 0))
    # onert has no int8 FULLY_CONNECTED.
    if (file.format, source.type) == ("circle", "int8") and -1 not in (signature or ())[1:]:
        x = _convolve(draft, x, logits)
    else:
        parameters = _add_parameters(draft, _weight_type(graph, source), source, (classes, features.width))
        is_dynamic = source.quantization is None and draft.operands[parameters[0]].quantization is not None
        options = {"keep_num_dims": not features.is_pooled, "asymmetric_quantize_inputs": is_dynamic}
        x = draft.compute("FULLY_CONNECTED", (x, *parameters), logits, **options)
    assert output.activation is not None
    opcode, settings = output.activation, {"beta": 1.0} if output.activation == SOFTMAX else {}
    if source.type != old.type:
        x = draft.compute(opcode, (x,), _scores(logits, "new_head/scores", source.type), **settings)
        opcode, settings = "DEQUANTIZE" if old.quantization is None else "QUANTIZE", {}
    draft.operands[index] = _scores(logits, old.name, old.type)
    draft.add_operator(Operation(opcode, (x,), (index,), settings))
    return write_drafts(file, {file.model.entry: draft})


def explain_appending(file: ModelFile, output: Output) -> list[str]:
    """A sentence, if the output is to get an appended head."""
    features = output.head.follows if output.head else None
    if features is None:
        return []
    averages = features.is_pooled and math.prod(output.operand.shape[output.has_batch_axis :]) > features.width
    layers = f"{'an average, ' * averages}a linear layer and {output.activation}"
    others = [f"'{each.key}'" for each in file.model.signatures if each.subgraph != file.model.entry]
    return [
        f"'{output.port.name}' gave {features.width:,} features. With {layers} appended, it gives the probabilities "
        f"of {output.layout.width:,} classes instead, so the application must read it as a classifier's."
        + f" The other signatures get no classifier: {', '.join(others)}."
        * bool(others)
    ]


def _take_features(draft: GraphDraft, output: int) -> int:
    """Frees the output's index. A last conversion is for the application, so the head reads what goes into it."""
    position, last = next((at, each) for at, each in enumerate(draft.operations) if output in each.outputs)
    if last.opcode in _CONVERTERS and not any(output in each.inputs for each in draft.operations):
        draft.remove_operator(position)
        return last.inputs[0] or 0
    return draft.vacate(output, f"{short_name(draft.operands[output].name)}/features")


def _pool(draft: GraphDraft, x: int, features: Features, has_batch: bool) -> int:
    """To one row for each sample."""
    source = draft.operands[x]
    lengths = source.signature or source.shape
    shape = (source.shape[0] if has_batch else 1, features.width)
    signature = (-1, features.width) if has_batch and lengths[0] == -1 else None
    rows = Operand("new_head/features", shape, source.type, quantization=source.quantization, signature=signature)
    axes = [axis for axis in range(has_batch, len(lengths)) if axis != features.axis]
    if any(lengths[axis] != 1 for axis in axes):
        ones = tuple(1 if axis in axes else length for axis, length in enumerate(source.shape))
        mean = replace(rows, name="new_head/mean", shape=ones, signature=signature and (-1, *ones[1:]))
        # onert has no int8 MEAN, and lets a float one drop only the height and width of a picture.
        if source.quantization is not None and (axes, len(lengths)) == ([1, 2], 4) and min(lengths[1:]) > 0:
            window = {"filter_height": lengths[1], "filter_width": lengths[2], "stride_h": 1, "stride_w": 1}
            x = draft.compute("AVERAGE_POOL_2D", (x,), mean, padding="VALID", **window)
        else:
            x = draft.compute("MEAN", (x, _add_integers(draft, "new_head/axes", tuple(axes))), mean, keep_dims=True)
    return x if draft.operands[x].shape == shape else _reshape(draft, x, rows)


def _convolve(draft: GraphDraft, x: int, logits: Operand) -> int:
    """A 1x1 convolution, with each row of features as a picture of one pixel."""

    def as_pixels(rows: Operand, name: str) -> Operand:
        shape = (math.prod(rows.shape[:-1]), 1, 1, rows.shape[-1])
        return replace(rows, name=name, shape=shape, signature=rows.signature and (-1, *shape[1:]))

    rows = draft.operands[x]
    x = _reshape(draft, x, as_pixels(rows, "new_head/pixels"))
    parameters = _add_parameters(draft, "int8", rows, (logits.shape[-1], 1, 1, rows.shape[-1]))
    result = as_pixels(logits, "new_head/convolution")
    return _reshape(draft, draft.compute("CONV_2D", (x, *parameters), result, stride_h=1, stride_w=1), logits)


def _reshape(draft: GraphDraft, x: int, result: Operand) -> int:
    target = (-1, *result.shape[1:])
    return draft.compute("RESHAPE", (x, _add_integers(draft, f"{result.name}_shape", target)), result, new_shape=target)


def _add_integers(draft: GraphDraft, name: str, values: Shape) -> int:
    return draft.add_tensor(Operand(name, (len(values),), "int32", np.array(values, np.int32)))


def _weight_type(graph: Graph, features: Operand) -> str:
    """That of the model's last layer with such an input and encoded weights, as far as it suits a new one."""
    decoded = {op.outputs[0]: op.inputs[0] or 0 for op in graph.operations if op.opcode in DECODERS}
    usable = {"float32": ("float16", "int8"), "int16": ("int8", "int16")}.get(features.type, ())
    for layer in reversed(graph.operations):
        if layer.opcode not in _WEIGHTED or graph.operands[layer.inputs[0] or 0].type != features.type:
            continue
        for index in filter(None, layer.inputs[1:3]):
            weights = graph.operands[decoded.get(index, index)]
            # Integers behind a DEQUANTIZE are computed in float, with no rounding of the input.
            if weights.is_constant and weights.type in usable and (weights.type == "float16") == (index in decoded):
                return weights.type
    return "int8" if features.type == "int16" else features.type


def _add_parameters(draft: GraphDraft, weight_type: str, features: Operand, shape: Shape) -> list[int]:
    """Weights and bias. One scale for all rows, since older runtimes have no FULLY_CONNECTED with one for each."""
    if features.quantization is None and weight_type == "int8" and math.prod(shape) < LEAST_WEIGHTS:
        weight_type = "float32"
    types = weight_type, "float16" if weight_type == "float16" else bias_type(features.type)
    bias_grid = features.quantization and one_grid(features.quantization.scale[0], 0)
    grids = one_grid(1, 128 * (weight_type == "uint8")), bias_grid
    indices = []
    parts = zip(("weights", "bias"), (shape, shape[:1]), types, grids, strict=True)
    for name, lengths, stored, grid in parts:
        plain = Operand(f"new_head/{name}", lengths, "float32")
        data = np.full(lengths, 128 * (stored == "uint8"), stored)
        index = draft.add_tensor(replace(plain, type=stored, data=data, quantization=grid if "int" in stored else None))
        if stored == "float16":
            index = draft.compute("DEQUANTIZE", (index,), replace(plain, name=f"{plain.name}_dequantized"))
        indices.append(index)
    return indices


def _scores(logits: Operand, name: str, stored: str) -> Operand:
    grid = one_grid(*FIXED_OUTPUTS[stored][SOFTMAX]) if stored in FIXED_OUTPUTS else None
    return replace(logits, name=name, type=stored, quantization=grid)
