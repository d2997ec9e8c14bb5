"""Which operators have integer kernels, in which versions, and the first runtime that had those.

The numbers are those of TensorFlow Lite's tools/versioning. It has none for int16 inputs with int8 weights, so those
get the first version to take such inputs.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

from onert_cli.ir import Operand, Operation
from onert_cli.ir.operand import INT4

# The versions for int8 and for int16. None where LiteRT has no such kernel.
_BY_VERSIONS = [
    (1, None, "ELU HARD_SWISH PRELU RELU_N1_TO_1"),
    (1, 1, "EXPAND_DIMS RESHAPE SELECT_V2 SHAPE SQUEEZE"),
    (1, 2, "LEAKY_RELU QUANTIZE"),
    (1, 3, "GATHER_ND"),
    (2, None, "ARG_MAX ARG_MIN DEPTH_TO_SPACE GELU L2_NORMALIZATION LOG_SOFTMAX SPACE_TO_DEPTH SQUARED_DIFFERENCE"),
    (2, 1, "SELECT SPLIT_V STRIDED_SLICE SUM"),
    (2, 2, "EXP TRANSPOSE_CONV"),
    (2, 3, "ABS ADD AVERAGE_POOL_2D BATCH_MATMUL CONCATENATION DEQUANTIZE LOGISTIC MAX_POOL_2D MEAN MIRROR_PAD"),
    (2, 3, "PACK PAD PADV2 REDUCE_MAX REDUCE_MIN RELU RELU6 RSQRT SOFTMAX TANH"),
    (2, 4, "BATCH_TO_SPACE_ND GATHER MAXIMUM MINIMUM MUL RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR SLICE"),
    (2, 4, "SPACE_TO_BATCH_ND SPLIT UNPACK"),
    (2, 5, "SUB TRANSPOSE"),
    (3, None, "EMBEDDING_LOOKUP TILE"),
    (3, 3, "BROADCAST_TO REVERSE_V2"),
    (3, 4, "CONV_2D"),
    (3, 5, "DEPTHWISE_CONV_2D"),
    (4, 7, "FULLY_CONNECTED"),
]
INTEGER_VERSIONS: Mapping[str, Mapping[str, int]] = {
    opcode: {kind: version for kind, version in zip(("int8", "int16"), versions, strict=True) if version}
    for *versions, opcodes in _BY_VERSIONS
    for opcode in opcodes.split()
}
INT4_VERSIONS = {"CONV_2D": 7, "DEPTHWISE_CONV_2D": 7, "FULLY_CONNECTED": 10}
# For int8 weights on a float input: with one scale, and with one for each channel.
DYNAMIC_VERSIONS = {"CONV_2D": (2, 5), "DEPTHWISE_CONV_2D": (4, 6), "FULLY_CONNECTED": (3, 12)}

_LEAST_RUNTIME = "min_runtime_version"
# Converters reserve this many bytes for it.
_RUNTIME_BYTES = 16
# By version: the first TensorFlow Lite that ran it.
_RUNTIMES = {
    "AVERAGE_POOL_2D": {1: "1.5.0", 2: "1.14.0", 3: "2.3.0"},
    "CONV_2D": {1: "1.5.0", 2: "1.14.0", 3: "1.14.0", 4: "2.3.0", 5: "2.4.0"},
    "DEQUANTIZE": {1: "1.13.1", 2: "1.14.0", 3: "1.15.0"},
    "FULLY_CONNECTED": {1: "1.5.0", 3: "1.14.0", 4: "1.14.0", 5: "2.0.0", 7: "2.3.0", 9: "2.3.0", 12: "2.17.0"},
    "LOGISTIC": {1: "1.14.0", 2: "1.14.0", 3: "2.3.0"},
    "MEAN": {1: "1.6.0", 2: "1.14.0", 3: "2.4.0"},
    "QUANTIZE": {1: "1.14.0", 2: "1.15.0"},
    "RESHAPE": {1: "1.5.0"},
    "SOFTMAX": {1: "1.5.0", 2: "1.14.0", 3: "2.3.0"},
    "TRANSPOSE": {1: "1.6.0", 2: "1.14.0", 5: "2.4.0"},
}
# One that has every version which is written here.
_SUFFICIENT_RUNTIME = "2.17.0"


def version_of(operation: Operation, operands: Sequence[Operand]) -> int:
    """The least that its types need."""
    opcode, inputs = operation.opcode, [operands[index] for index in operation.inputs if index is not None]
    if opcode == "QUANTIZE":
        return 2 if operands[operation.outputs[0]].type == "int16" else 1
    x = next((each for each in inputs if each.is_real), inputs[0])
    version = 3 if (opcode, x.type) == ("DEQUANTIZE", "float16") else INTEGER_VERSIONS[opcode].get(x.type, 1)
    if opcode in DYNAMIC_VERSIONS and (grid := inputs[1].quantization) is not None:
        if inputs[1].type == INT4:
            version = INT4_VERSIONS[opcode]
        elif x.quantization is None:
            version = DYNAMIC_VERSIONS[opcode][grid.per_channel]
            version = max(version, 9 * bool(operation.options.get("asymmetric_quantize_inputs")))
    return max(version, 5 * bool(operation.options.get("keep_num_dims")))


def require_runtime(metadata: Mapping[str, bytes], added: Iterable[tuple[str, int]]) -> dict[str, bytes]:
    """The metadata entry that states the oldest runtime for the file, if the `added` versions need a later one."""
    stated = re.match(rb"\d{1,9}(\.\d{1,9})+", metadata.get(_LEAST_RUNTIME, b""))
    if stated is None:
        return {}
    needed = [_RUNTIMES.get(opcode, {}).get(version, _SUFFICIENT_RUNTIME).encode() for opcode, version in added]
    latest = max([stated[0], *needed], key=lambda release: [int(part) for part in release.split(b".")])
    return {} if latest == stated[0] else {_LEAST_RUNTIME: latest.ljust(_RUNTIME_BYTES, b"\0")}
