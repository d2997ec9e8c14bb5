"""How LiteRT rounds the float input of an operator whose weights are integers.

By default XNNPACK runs what it can, always asymmetrically, and the built-in kernels run the rest.
"""

import math
from collections.abc import Sequence

from onert_cli.backends.train.layers.base import Layer
from onert_cli.backends.train.layers.convolution import Conv2D, DepthwiseConv2D, TransposeConv
from onert_cli.backends.train.layers.linear import BatchMatMul, FullyConnected
from onert_cli.backends.train.layers.lstm import OUTPUT, UnidirectionalSequenceLstm
from onert_cli.backends.train.layers.recurrent import UnidirectionalSequenceRnn
from onert_cli.backends.train.layers.svdf import Svdf
from onert_cli.ir import InputRounding, Operand, Operation
from onert_cli.ir.operand import INT4

_ASYMMETRIC = "asymmetric_quantize_inputs"


def find_input_rounding(layer: Layer, operation: Operation, declared: Sequence[Operand]) -> InputRounding | None:
    """`declared` are the operands as the file has them, where weights behind a DEQUANTIZE are float."""
    node, position = layer.node, getattr(layer, "data_position", 0)
    at = OUTPUT.weights if isinstance(layer, UnidirectionalSequenceLstm) else 1
    if not node.rounding or not node.inputs.keys() >= {position, at}:
        return None
    x, w = (declared[operation.inputs[each] or 0] for each in (position, at))
    if x.type != "float32" or w.storage != "int8" or w.quantization is None:
        return None
    is_delegated, asks_symmetric = _suits_xnnpack(layer, operation, w, at), not node.flag(_ASYMMETRIC)
    shape = node.shape(position)
    if isinstance(layer, FullyConnected):
        return InputRounding(position, layer.depth, symmetric=asks_symmetric and not is_delegated)
    if isinstance(layer, BatchMatMul):
        return InputRounding(position, layer.depth, inner=shape[-1] if layer.transposed[0] else 1)
    if isinstance(layer, Conv2D):
        if is_delegated and layer.groups == 1 and {*layer.window.kernel, *layer.window.strides} == {1}:
            # XNNPACK makes a fully connected layer of it, with a row for each pixel.
            return InputRounding(position, shape[-1])
        has_one_scale = w.quantization.scale.min() == w.quantization.scale.max()
        symmetric = has_one_scale and layer.groups == 1 and not is_delegated
        return InputRounding(position, math.prod(shape[1:]), symmetric=bool(symmetric))
    if isinstance(layer, DepthwiseConv2D | TransposeConv):
        return InputRounding(position, math.prod(shape[1:]))
    if isinstance(layer, UnidirectionalSequenceLstm | UnidirectionalSequenceRnn | Svdf):
        return InputRounding(position, layer.depth, symmetric=asks_symmetric)
    return None


def _suits_xnnpack(layer: Layer, operation: Operation, weights: Operand, at: int) -> bool:
    """It takes weights that are stored dense or come from a DENSIFY, and it fuses no TANH."""
    if weights.type == INT4 and not (isinstance(layer, FullyConnected) and layer.depth % 2 == 0):
        # Of int4 weights it takes only a matrix whose rows are whole bytes.
        return False
    is_sparse = layer.node.input(at).sparse_positions is not None
    is_static = weights.is_constant != is_sparse
    return is_static and not weights.typed_uint8 and operation.options.get("fused_activation_function") != "TANH"
