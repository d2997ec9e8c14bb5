"""The operator table. Every row goes through every test in test_operators.py."""

import struct
from dataclasses import replace

import numpy as np
from flatbuffers import flexbuffers

from tests.layers import formulas
from tests.layers.case import bools, case, ints, positive, quantized, state, w, x

INT = {"out": "int32"}
BOOL = {"out": "bool"}
SYMMETRIC = 1


def detections(columns, **options):
    scales = {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0}
    limits = {"num_classes": 3, "max_detections": 6, "max_classes_per_detection": 1}
    options = {**scales, **limits, "nms_score_threshold": 0.1, "nms_iou_threshold": 0.4, **options}
    operands = x(1, 20, 4), x(1, 20, columns, low=0, high=1), w(20, 4, low=0.2, high=0.6)
    custom = bytes(flexbuffers.Dumps(options))
    return case("TFLite_Detection_PostProcess", *operands, out=["float32"] * 4, custom_options=custom)


def window(padding="SAME", strides=(1, 1), dilations=None, size=None):
    options = {"padding": padding, "stride_h": strides[0], "stride_w": strides[1]}
    if dilations:
        options |= {"dilation_h_factor": dilations[0], "dilation_w_factor": dilations[1]}
    return options | ({"filter_height": size[0], "filter_width": size[1]} if size else {})


def fused(name):
    return {"fused_activation_function": name}


def lstm(shape=(2, 4, 3), cifg=False, peephole=False, projection=None, bias=False, norm=False, **options):
    units, features = 5, projection or 5
    batch = shape[1 if options.get("time_major") else 0]

    def per_gate(*shape, count=4, present=True):
        return [w(*shape, low=-1, high=1) if present and (gate or not cifg) else None for gate in range(count)]

    recurrent = (units,) if options.get("diagonal_recurrent_tensors") else (units, features)
    return case(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        x(*shape),
        *per_gate(units, shape[-1]),
        *per_gate(*recurrent),
        *per_gate(units, count=3, present=peephole),
        *per_gate(units),
        w(features, units) if projection else None,
        w(features) if bias else None,
        state(batch, features),
        state(batch, units),
        *per_gate(units, present=norm),
        **fused("TANH") | options,
    )


def gru(shape, first, bias=True, **options):
    biases = w(12) if bias else None
    return case("GRU", x(*shape), w(12, 3), biases, w(12, 4), biases, first, judge=formulas.gru, **options)


ELEMENTWISE = [
    *(
        row
        for opcode in ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE")
        for row in (
            case(opcode, x(2, 3, 5), x(2, 3, 5)),
            case(opcode, x(2, 1, 4), x(3, 1)),
            case(opcode, x(1, 3, 3, 19), w(19)),
            case(opcode, x(), w(2, 3)),
            case(opcode, x(), x()),
            case(opcode, ints(2, 3), ints(3), **INT),
        )
    ),
    *(
        case(opcode, x(4, 5, high=5), x(5, low=0.5, high=4), **fused(name))
        for opcode in ("ADD", "SUB", "MUL", "DIV")
        for name in ("RELU", "RELU6", "RELU_N1_TO_1")
    ),
    case("DIV", x(2, 1, 4), positive(3, 1)),
    case("DIV", ints(4, 5), [2, -2, 3, -3, 1], **INT),
    case("FLOOR_DIV", ints(4, 5), [2, -2, 3, -3, 1], **INT),
    case("FLOOR_MOD", ints(4, 5), [2, -2, 3, -3, 1], **INT),
    case("FLOOR_DIV", x(4, 2), [0.3, -0.7]),
    case("FLOOR_MOD", x(4, 2), [0.3, -0.7]),
    case("POW", positive(2, 3), x(3)),
    case("POW", ints(2, 3), 3, **INT),
    case("ATAN2", x(2, 3), x(2, 3)),
    case("ADD_N", x(2, 3), w(2, 3), x(2, 3)),
    *(
        case(opcode, x(3, 11, low=-7, high=7))
        for opcode in (
            *("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "TANH", "LOGISTIC", "ELU", "HARD_SWISH", "GELU"),
            *("ABS", "NEG", "SQUARE", "EXP", "SIN", "COS", "FLOOR", "CEIL", "ROUND", "SIGN", "LOG_SOFTMAX"),
        )
    ),
    *(case(opcode, positive(3, 4)) for opcode in ("SQRT", "RSQRT", "LOG")),
    *(case(opcode, ints(5), **INT) for opcode in ("ABS", "NEG", "SIGN")),
    case("TANH", x()),
    case("GELU", x(40, low=-5, high=5), approximate=True),
    case("LEAKY_RELU", x(3, 4), alpha=0.2),
    case("LEAKY_RELU", x(3, 5), alpha=-1.5),
    case("PRELU", x(1, 3, 4, 5), w(1, 1, 5)),
    case("SOFTMAX", x(2, 7), beta=1.0),
    case("SOFTMAX", x(2, 1, 3, 5, low=-9, high=9), beta=0.4),
    case("SOFTMAX", x(5), beta=2.0),
]

LOGIC = [
    *(
        case(opcode, ints(3, 4, low=0, high=3), ints(4, low=0, high=3), **BOOL)
        for opcode in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
    ),
    case("LESS", x(3, 4), w(), **BOOL),
    case("LOGICAL_AND", bools(3, 4), bools(4), **BOOL),
    case("LOGICAL_OR", bools(3, 1), bools(4), **BOOL),
    case("LOGICAL_NOT", bools(5), **BOOL),
    case("SELECT", bools(3, 3), x(3, 3), w(3, 3)),
    case("SELECT", bools(3), x(3, 3), x(3, 3)),
    case("SELECT", bools(), x(2, 3), x(2, 3)),
    case("SELECT_V2", bools(3), x(3, 3), w()),
    case("SELECT_V2", bools(2, 1), ints(3), ints(), **INT),
    case("CAST", x(3, 4)),
    case("CAST", x(3, 4, low=-9, high=9), **INT),
    case("CAST", ints(7, low=-1, high=2), **BOOL),
    case("CAST", bools(7)),
    case("CAST", ints(7, dtype="int64"), **INT),
    case("CAST", x(7), out="complex64"),
    case("CAST", quantized(7, dtype="uint8", scale=0.1, zero_point=50)),
    case("CAST", x(7, low=0, high=99), out=quantized(7, dtype="uint8", scale=0.1, zero_point=50)),
    case("QUANTIZE", x(30), out=quantized(30, scale=0.01, zero_point=-20)),
    case("DEQUANTIZE", quantized(7, scale=0.1, zero_point=5)),
    case("DENSIFY", x(2, 3), judge=lambda dense: dense),
]

WINDOWS = [
    *(
        case(
            "STABLEHLO_REDUCE_WINDOW",
            x(2, 5, 7),
            initial,
            body=body,
            windowDimensions=[1, 2, 3],
            windowStrides=[1, 2, 1],
            windowDilations=[1, 1, 2],
            baseDilations=[1, 1, 1],
            padding=[0, 0, 0, 1, 2, 1],
        )
        for body, initial in (("ADD", 0.0), ("MAXIMUM", -np.inf))
    ),
    case("CONV_2D", x(1, 6, 7, 3), w(5, 3, 3, 3), w(5), **window(), **fused("RELU")),
    case("CONV_2D", x(2, 8, 7, 2), w(17, 4, 2, 2), w(17), **window("SAME", (2, 3))),
    case("CONV_2D", x(1, 9, 8, 3), w(4, 3, 2, 3), w(4), **window("VALID", (2, 1), (2, 3)), **fused("RELU6")),
    case("CONV_2D", x(1, 5, 6, 6), w(9, 3, 3, 2), w(9), **window("SAME", (1, 2), (2, 1))),
    case("CONV_2D", x(1, 4, 5, 19), w(33, 1, 1, 19), w(33), **window("VALID")),
    case("CONV_2D", x(1, 6, 6, 3), w(4, 1, 1, 3), w(4), **window("SAME", (2, 2))),
    case("CONV_2D", x(1, 2, 1, 1), w(1, 5, 5, 1), w(1), **window()),
    case("DEPTHWISE_CONV_2D", x(1, 6, 7, 19), w(1, 3, 3, 19), w(19), **window(), **fused("RELU6")),
    case("DEPTHWISE_CONV_2D", x(2, 8, 7, 3), w(1, 2, 3, 6), **window("SAME", (2, 3))),
    case("DEPTHWISE_CONV_2D", x(1, 9, 8, 1), w(1, 3, 2, 4), w(4), **window("VALID", (1, 2), (3, 2))),
    case("CONV_3D", x(1, 4, 5, 4, 2), w(2, 3, 2, 2, 3), w(3), **window("SAME", (2, 1)), stride_d=1),
    case("CONV_3D", x(2, 6, 3, 3, 1), w(2, 2, 2, 1, 2), **window("VALID"), stride_d=2, dilation_d_factor=2),
    case(
        "CONV_3D_TRANSPOSE",
        [1, 4, 3, 5, 3],
        w(2, 2, 3, 3, 2),
        x(1, 2, 3, 3, 2),
        w(3),
        **window("SAME", (1, 2)),
        stride_d=2,
    ),
    case("TRANSPOSE_CONV", [1, 6, 8, 2], w(2, 3, 3, 5), x(1, 3, 4, 5), w(2), **window("SAME", (2, 2))),
    case("TRANSPOSE_CONV", [2, 8, 5, 3], w(3, 3, 2, 2), x(2, 3, 4, 2), **window("VALID", (2, 1))),
    case(
        "TRANSPOSE_CONV",
        [1, 7, 5, 1],
        w(1, 2, 4, 2),
        x(1, 3, 3, 2),
        **window("SAME", (3, 2)),
        **fused("RELU"),
    ),
    case(
        "Convolution2DTransposeBias",
        *(x(1, 4, 2, 3), w(2, 2, 2, 3), w(2)),
        out=x(1, 8, 4, 2),
        custom_options=struct.pack("<3i", 1, 2, 2),
    ),
    case(
        "Convolution2DTransposeBias",
        *(x(1, 3, 4, 3), w(2, 3, 2, 3), w(2)),
        out=x(1, 7, 5, 2),
        custom_options=struct.pack("<3i", 2, 1, 2),
    ),
    *(
        row
        for opcode in ("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D")
        for row in (
            case(opcode, x(1, 7, 6, 19), **window("VALID", (2, 2), size=(2, 2))),
            case(opcode, x(2, 6, 7, 3), **window("SAME", (2, 1), size=(3, 4)), **fused("RELU_N1_TO_1")),
            case(opcode, x(1, 2, 3, 2), **window("SAME", (1, 3), size=(7, 1))),
        )
    ),
    *(
        case(opcode, x(2, 3, 4, 2), size, align_corners=corners, half_pixel_centers=centres)
        for opcode in ("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
        for size in ([6, 12], [5, 3], [1, 7])
        for corners, centres in ((False, False), (True, False), (False, True))
    ),
]

PRODUCTS = [
    case("FULLY_CONNECTED", x(1, 19), w(33, 19), w(33), **fused("RELU")),
    case("FULLY_CONNECTED", x(2, 3, 4), w(5, 6), None, **fused("NONE")),
    case("FULLY_CONNECTED", x(2, 3, 4), w(1, 4), w(1), keep_num_dims=True),
    case("FULLY_CONNECTED", x(4), w(3, 4), w(3), keep_num_dims=True),
    case("BATCH_MATMUL", x(2, 3, 4), x(2, 4, 5), adj_x=False),
    case("BATCH_MATMUL", x(2, 1, 4, 3), x(3, 4, 5), adj_x=True),
    case("BATCH_MATMUL", x(2, 3, 4), w(5, 4), adj_y=True),
    case("BATCH_MATMUL", w(4, 3), x(2, 5, 4), adj_x=True, adj_y=True),
]

REDUCTIONS = [
    *(
        row
        for opcode in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD")
        for row in (
            case(opcode, x(2, 3, 2, 19), [1, 2], keep_dims=True),
            case(opcode, x(2, 3, 4), [-1, 0, 2], keep_dims=False),
            case(opcode, x(2, 5), -1, keep_dims=True),
            case(opcode, x(3), [0], keep_dims=False),
            case(opcode, ints(3, 4), [1], keep_dims=False, **INT),
        )
    ),
    case("SUM", x(2, 3), np.zeros(0, "int32"), keep_dims=False),
    case("REDUCE_PROD", np.zeros(0, "int32"), [0], keep_dims=False, **INT),
    case("REDUCE_ANY", bools(5, 2), [1], keep_dims=True, **BOOL),
    case("REDUCE_ALL", bools(2, 5), [0], keep_dims=False, **BOOL),
    *(
        case("CUMSUM", x(2, 4, 3), axis, exclusive=exclusive, reverse=reverse)
        for axis, exclusive, reverse in (
            (1, False, False),
            (-1, True, False),
            (0, False, True),
            (1, True, True),
        )
    ),
    case("ARG_MAX", x(2, 5, 3), [-2], output_type=2, **INT),
    case("ARG_MIN", ints(9, low=0, high=3), 0, output_type=4, out="int64"),
    case("TOPK_V2", x(2, 7), 3, out=["float32", "int32"]),
    case("TOPK_V2", ints(9, low=-2, high=2), 5, out=["int32", "int32"]),
    detections(columns=4),
    detections(columns=3, use_regular_nms=True, detections_per_class=3, nms_score_threshold=0.85),
    case("L2_NORMALIZATION", x(2, 3, 5)),
    case("LOCAL_RESPONSE_NORMALIZATION", x(1, 2, 2, 7), radius=2, bias=1.5, alpha=0.3, beta=0.75),
    case("INSTANCE_NORM", x(2, 3, 4, 5), w(5), w(5), epsilon=0.01, judge=formulas.instance_norm),
    case("INSTANCE_NORM", x(2, 3, 6), w(3), w(1), epsilon=0.01, judge=formulas.instance_norm),
    case("RMS_NORM", x(2, 3, 5), w(5), epsilon=0.01, judge=formulas.rms_norm),
    case("RMS_NORM", x(1, 2, 3, 5), w(1), w(5), epsilon=0.01, judge=formulas.rms_norm),
    case("RFFT2D", x(3, 1, 6), [1, 8], out="complex64"),
    case("RFFT2D", x(5, 9), [4, 8], out="complex64"),
    *(case(opcode, x(5, dtype="complex64")) for opcode in ("COMPLEX_ABS", "REAL", "IMAG")),
]

MOVEMENT = [
    case("RESHAPE", x(2, 3, 4), [4, -1]),
    case("RESHAPE", x(2, 3), new_shape=[1, 6]),
    case("RESHAPE", ints(1), np.zeros(0, "int32"), **INT),
    case("SQUEEZE", x(1, 3, 1, 2), squeeze_dims=[-2]),
    case("SQUEEZE", x(1, 3, 1), squeeze_dims=[]),
    case("EXPAND_DIMS", x(2, 3), -1),
    case("EXPAND_DIMS", ints(), [0], **INT),
    case("TRANSPOSE", x(2, 3, 4, 5), [0, 3, 1, 2]),
    case("TRANSPOSE", x(2, 3, 4), [-1, 0, 1]),
    case("REVERSE_V2", x(2, 3, 4), [1]),
    case("REVERSE_V2", x(2, 3, 4), [1, 2]),
    case("TILE", x(2, 1, 3), [2, 3, 1]),
    case("TILE", bools(3), np.array([2], "int64"), **BOOL),
    case("BROADCAST_TO", x(3, 1), [2, 3, 4]),
    case("PAD", x(1, 3, 4, 2), [[0, 0], [1, 2], [0, 3], [1, 0]]),
    case("PAD", ints(3), np.array([[2, 1]], "int64"), **INT),
    case("PADV2", x(2, 3, 2), [[1, 0], [1, 2], [0, 1]], w()),
    case("MIRROR_PAD", x(3, 4, 2), [[2, 1], [0, 3], [0, 0]], mode=0),
    case("MIRROR_PAD", x(3, 4), [[3, 1], [2, 4]], mode=SYMMETRIC),
    case("SPACE_TO_DEPTH", x(2, 4, 6, 3), block_size=2),
    case("DEPTH_TO_SPACE", x(2, 2, 3, 18), block_size=3),
    case("SPACE_TO_BATCH_ND", x(2, 5, 4, 3), [2, 3], [[1, 2], [4, 1]]),
    case("SPACE_TO_BATCH_ND", x(1, 2, 3), [4], [[1, 1]]),
    case("BATCH_TO_SPACE_ND", x(12, 4, 3, 2), [2, 3], [[1, 2], [4, 0]]),
    case("BATCH_TO_SPACE_ND", x(4, 3, 2), [4], [[0, 0]]),
    case("SLICE", x(3, 4, 5), [1, 0, 2], [2, -1, 1]),
    case("STRIDED_SLICE", x(5, 6, 4), [1, -1, 0], [99, 0, -1], [2, -2, 1], begin_mask=0),
    case("STRIDED_SLICE", x(5, 6), [2, 2], [3, 3], [-1, 2], begin_mask=1, end_mask=3),
    case("STRIDED_SLICE", x(3, 4, 5), [-1, 1], [0, 3], [1, 1], shrink_axis_mask=1),
    case("STRIDED_SLICE", x(3, 4, 5), [0, 0, 1], [0, 0, 3], [1, 1, 1], ellipsis_mask=1, new_axis_mask=2),
    case("STRIDED_SLICE", x(3, 4), [0, 1], [0, 2], [1, 1], new_axis_mask=1, shrink_axis_mask=2),
    case("STRIDED_SLICE", x(6, 5), [2, 1], [3, 2], [1, 1], offset=True),
    case("STRIDED_SLICE", ints(4), [2], [3], [1], shrink_axis_mask=1, **INT),
    case("CONCATENATION", x(2, 3, 1), w(2, 3, 4), x(2, 3, 2), axis=-1),
    case("CONCATENATION", x(2, 3), np.zeros((0, 3), "float32"), x(1, 3), axis=0),
    case("PACK", x(2, 3), w(2, 3), x(2, 3), values_count=3, axis=-2),
    case("PACK", ints(), 7, values_count=2, axis=0, **INT),
    case("UNPACK", x(2, 3, 4), num=3, axis=-2, out=["float32"] * 3),
    case("UNPACK", x(2), num=2, axis=0, out=["float32"] * 2),
    case("SPLIT", -1, x(2, 6), num_splits=3, out=["float32"] * 3),
    case("SPLIT_V", x(7, 2), [2, -1, 1], 0, num_splits=3, out=["float32"] * 3),
]

INDEXING = [
    case("SCATTER_ND", [[2], [0], [2]], x(3, 4), [4, 4]),
    case("SCATTER_ND", ints(2, 3, 2, low=0, high=2), w(2, 3), [2, 3]),
    case("GATHER", w(5, 3), ints(2, 4, low=0, high=5), axis=0),
    case("GATHER", x(2, 5, 3), [4, 0, 4], axis=-2),
    case("GATHER", x(2, 5, 3), 3, axis=1),
    case("GATHER", x(2, 5), [[1]], axis=1),
    case("GATHER", x(2, 3, 4, 2), ints(2, 5, low=0, high=4, dtype="int64"), axis=2, batch_dims=1),
    case("GATHER", x(2, 4), ints(2, 3, low=0, high=4), axis=1, batch_dims=-1),
    case("GATHER", ints(4), ints(low=0, high=4), axis=0, **INT),
    case("GATHER_ND", x(3, 4, 2), ints(2, 5, 2, low=0, high=3)),
    case("GATHER_ND", w(3, 4), ints(2, low=0, high=3)),
    case("EMBEDDING_LOOKUP", ints(7, low=0, high=4), w(4, 2, 3)),
    case("REVERSE_SEQUENCE", x(4, 3, 2), ints(3, low=0, high=5), seq_dim=0, batch_dim=1),
    case("DYNAMIC_UPDATE_SLICE", x(4, 5), x(2, 2), [1, 9]),
    case("DYNAMIC_UPDATE_SLICE", w(4, 5), x(2, 3), ints(2, low=-2, high=5)),
    case("ONE_HOT", ints(2, 3, low=-1, high=5), 4, 2.0, -1.0, axis=-1),
    case("ONE_HOT", ints(2, 3, low=0, high=4), 4, 1, 0, axis=1, **INT),
    case("BUCKETIZE", x(3, 4), boundaries=[-1.0, 0.0, 0.5], **INT),
    case("UNSORTED_SEGMENT_PROD", ints(5), [0, 3, -1, 1, 3], 4, **INT),
    case("UNSORTED_SEGMENT_PROD", x(2, 2, 3), [[0, 1], [1, 1]], [2]),
    case("SHAPE", x(2, 3), out_type=2, **INT),
    case("RANK", x(2, 3, 1), **INT),
    case("ZEROS_LIKE", x(2, 3)),
    case("FILL", [2, 3], x()),
    case("RANGE", 7, -2, -3, **INT),
    case("RANGE", 0.0, 0.3, 0.1),
    case("BROADCAST_ARGS", [2, 1, 3], [4, 1], **INT),
]

_HIDDEN = {"scale": 1 / 128, "zero_point": 0}
RECURRENT = [
    lstm(),
    lstm(time_major=True, cifg=True, cell_clip=0.6),
    lstm(peephole=True, **fused("RELU")),
    lstm(peephole=True, projection=2, bias=True, proj_clip=0.7),
    lstm(cifg=True, peephole=True, projection=3, norm=True),
    lstm((1, 3, 2), norm=True, proj_clip=0.1),
    lstm(diagonal_recurrent_tensors=True),
    case(
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        quantized(1, 6, 3, scale=0.02, zero_point=3),
        *[quantized(5, 3, role="stored", scale=0.01)] * 4,
        *[quantized(5, 5, role="stored", scale=0.005)] * 4,
        *[None] * 3,
        *[quantized(5, role="stored", dtype="int32", most=5000, scale=0.0002)] * 4,
        *[None] * 2,
        quantized(1, 5, role="state", **_HIDDEN),
        quantized(1, 5, role="state", dtype="int16", scale=2**-12),
        *[None] * 4,
        out=quantized(1, 6, 5, **_HIDDEN),
        intermediates=[x(0)] * 4 + [quantized(0, **_HIDDEN)],
        **fused("TANH"),
    ),
    case("UNIDIRECTIONAL_SEQUENCE_RNN", x(2, 4, 3), w(5, 3), w(5, 5), w(5), state(2, 5), **fused("TANH")),
    case(
        "UNIDIRECTIONAL_SEQUENCE_RNN",
        *(x(3, 2, 3), w(4, 3), w(4, 4), w(4), state(2, 4)),
        time_major=True,
        **fused("RELU"),
    ),
    replace(lstm((2, 3), peephole=True, projection=2), opcode="LSTM"),
    case("RNN", x(2, 3), w(5, 3), w(5, 5), w(5), state(2, 5), **fused("TANH")),
    case("SVDF", x(2, 3), w(6, 3), w(6, 4), w(3), state(2, 24), rank=2, **fused("RELU")),
    case("SVDF", x(1, 3), w(2, 3), w(2, 1), None, state(1, 2), rank=1),
    gru((5, 1, 3), w(1, 4), return_sequences=False),
    gru((2, 5, 3), x(2, 4), return_sequences=True),
    gru((2, 2, 3), w(2, 4), bias=False, return_sequences=True, time_major=True),
]

CASES = ELEMENTWISE + LOGIC + WINDOWS + PRODUCTS + REDUCTIONS + MOVEMENT + INDEXING + RECURRENT
