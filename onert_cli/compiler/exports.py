"""Files that were exported for another purpose, so that the cure is a different export of the same model."""

from onert_cli.backends.train.layers import LAYERS
from onert_cli.compiler.variables import ASSIGN, READ, Variable, variables_of
from onert_cli.ir import Graph, Model, Operation

# By the start of the custom operator that each leaves in place of the layers that it compiled.
_COMPILERS = {
    "edgetpu-custom-op": "the Edge TPU compiler",
    "ethos-u": "the Vela compiler",
    "NeutronGraph": "NXP's Neutron converter",
    "vsi-npu": "VeriSilicon's compiler",
    "DISPATCH_OP": "LiteRT's ahead-of-time compiler",
    "XC_": "XMOS's xformer",
}
# Far more than any operator's settings take.
_LEAST_PROGRAM_BYTES = 4096
_TAKES_WEIGHTS = frozenset({"CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL"})


def compiler_of(graph: Graph, operation: Operation) -> str | None:
    """The tool that packed layers into this unknown operator, if one did."""
    for start, compiler in _COMPILERS.items():
        if operation.opcode.startswith(start):
            return compiler
    # Any other vendor's: a program in its options, in a graph that has no layers left.
    holds_program = len(operation.options.get("custom_options", b"")) >= _LEAST_PROGRAM_BYTES
    if holds_program and not any(each.opcode in _TAKES_WEIGHTS for each in graph.operations):
        return "the accelerator's compiler"
    return None


def is_training_step(model: Model) -> bool:
    """Whether the main graph assigns variables that another signature only reads, as the weights of its layers."""
    assigned = set(variables_of(model.main, ASSIGN))
    others = (model.subgraphs[signature.subgraph] for signature in model.signatures)
    return any(assigned & (_weights_in_variables(graph) - set(variables_of(graph, ASSIGN))) for graph in others)


def _weights_in_variables(graph: Graph) -> set[Variable]:
    holding = {read.outputs[0]: variable for variable, reads in variables_of(graph, READ).items() for read in reads}
    weights: set[Variable] = set()
    for operation in graph.operations:
        read = [holding[index] for index in operation.inputs if index in holding]
        if operation.opcode in _TAKES_WEIGHTS:
            weights.update(holding[index] for index in operation.inputs[1:] if index in holding)
        elif read and operation.opcode in LAYERS and LAYERS[operation.opcode].moves_values:
            holding.update(dict.fromkeys(operation.outputs, read[0]))
    return weights
