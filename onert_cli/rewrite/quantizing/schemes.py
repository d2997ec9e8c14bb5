"""What each value of --quantize makes of weights and activations, and which operators stand in its way."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from onert_cli.compiler.state import make_explicit
from onert_cli.errors import ModelError
from onert_cli.formats import ModelFile
from onert_cli.formats.operator_versions import DYNAMIC_VERSIONS, INTEGER_VERSIONS
from onert_cli.formats.post_process import POST_PROCESS
from onert_cli.ir import Graph, Operation
from onert_cli.ir.operand import INT4
from onert_cli.ir.operation import ACTIVATION_RANGES

FLOAT = "float32"
# They turn real values into something else or back, and every runtime has them in float.
_STAY_FLOAT = ("CAST", POST_PROCESS)


@dataclass(frozen=True)
class Scheme:
    name: str
    weights: str
    activations: str

    @property
    def needs_ranges(self) -> bool:
        return self.activations != FLOAT

    @property
    def steps(self) -> int:
        return 65535 if self.activations == "int16" else 255


SCHEMES = {
    each.name: each
    for each in (
        Scheme("int8", "int8", "int8"),
        Scheme("int16x8", "int8", "int16"),
        Scheme("dynamic", "int8", FLOAT),
        Scheme("int4", INT4, "int8"),
    )
}


def real_tensors(graph: Graph, operation: Operation) -> list[int]:
    return [at for at in (*operation.inputs, *operation.outputs) if at is not None and graph.operands[at].is_real]


def computes_in_integers(graph: Graph, operation: Operation) -> bool:
    """Under a scheme that has ranges."""
    return operation.opcode not in _STAY_FLOAT and bool(real_tensors(graph, operation))


def require_float_to_tflite(file: ModelFile, output_format: str) -> None:
    operands = (each for graph in file.model.subgraphs for each in graph.operands)
    if found := next((each for each in operands if each.quantization is not None), None):
        raise ModelError(
            f"{file.name} is quantized already: '{found.name}' is {found.type}. Train it as it is, without --quantize, "
            "or give the float model."
        )
    if output_format == "circle":
        raise ModelError(
            "--quantize makes int8 operators that onert lacks, such as QUANTIZE, FULLY_CONNECTED and MEAN, so it "
            "writes no circle file. For LiteRT or tflite-micro, pass -o NAME.tflite."
        )


def require_convertible(file: ModelFile, graph: Graph, scheme: Scheme) -> None:
    """`graph` is the entry's, with its constants folded. A float operator among the others would stop an NPU."""
    advice = "--quantize dynamic leaves the activations in float, and has no such limit."
    if not scheme.needs_ranges:
        return
    operations = [each for each in graph.operations if computes_in_integers(graph, each)]
    if lacking := _listed(each for each in operations if not _has_kernel(graph, each, scheme)):
        raise ModelError(f"{file.name} cannot be quantized to {scheme.name}, because of {lacking}. {advice}")
    for operand in (graph.operands[index] for each in operations for index in real_tensors(graph, each)):
        if operand.is_constant and np.isnan(operand.values()).any():
            raise ModelError(f"{file.name} cannot be quantized, because '{operand.name}' holds NaN.")
    if others := [f"'{each.key}'" for each in file.model.signatures if each.subgraph != file.model.entry]:
        raise ModelError(
            f"The data gives no ranges for the other signatures of {file.name}: {', '.join(others)}. {advice}"
        )
    if make_explicit(file.model).states and not file.model.feedback:
        raise ModelError(f"{file.name} keeps state in variables, which cannot be quantized. {advice}")


def _has_kernel(graph: Graph, operation: Operation, scheme: Scheme) -> bool:
    if scheme.activations not in INTEGER_VERSIONS.get(operation.opcode, ()):
        return False
    if any(graph.operands[index].type != FLOAT for index in real_tensors(graph, operation)):
        return False
    stored = (operation.inputs[at] for at in parameter_positions(operation))
    is_fused = operation.options.get("fused_activation_function", "NONE") not in ACTIVATION_RANGES
    return not is_fused and all(index is not None and graph.operands[index].is_constant for index in stored)


def parameter_positions(operation: Operation) -> list[int]:
    """Of a convolution or a dense layer: its weights, and its bias if it has one."""
    positions = {"TRANSPOSE_CONV": (1, 3), **dict.fromkeys(DYNAMIC_VERSIONS, (1, 2))}.get(operation.opcode, ())
    return [at for at in positions if at < len(operation.inputs) and operation.inputs[at] is not None]


def _listed(operations: Iterable[Operation]) -> str:
    return ", ".join(f"{opcode} (x{count})" for opcode, count in Counter(each.opcode for each in operations).items())
