"""Small model files for tests, built with the formats' own schema bindings and none of our code."""

import importlib

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as tflite_schema


class _CircleSchema:
    """circle-schema has a module per class; this makes it read like LiteRT's single module."""

    def __getattr__(self, name):
        module = name if name[-1] != "T" else name[:-1]
        return getattr(importlib.import_module(f"circle_schema.v0_10.circle.{module}"), name)


_ENUMS = {"padding": "Padding", "fused_activation_function": "ActivationFunctionType"}


def _camel(name):
    head, *rest = name.split("_")
    return head + "".join(word.title() for word in rest)


class ModelBuilder:
    """Tensors are indices. Calls add to the subgraph last started, at first the main one."""

    def __init__(self, file_format="tflite"):
        self.schema = tflite_schema if file_format == "tflite" else _CircleSchema()
        self.identifier = b"TFL3" if file_format == "tflite" else b"CIR0"
        self.model = self.schema.ModelT()
        self.model.version = 3 if file_format == "tflite" else 0
        self.model.buffers = [self.schema.BufferT()]
        self.model.operatorCodes, self.model.subgraphs = [], []
        self.start_subgraph()

    def start_subgraph(self):
        self.graph = self.schema.SubGraphT()
        self.graph.tensors, self.graph.operators, self.graph.inputs, self.graph.outputs = [], [], [], []
        self.model.subgraphs.append(self.graph)
        return len(self.model.subgraphs) - 1

    def tensor(self, shape, dtype="float32", name=None, scale=None, zero_point=0, axis=0, **fields):
        tensor = self.schema.TensorT()
        tensor.shape = list(shape)
        tensor.type = getattr(self.schema.TensorType, str(dtype).upper())
        tensor.name = name or f"t{len(self.model.subgraphs) - 1}_{len(self.graph.tensors)}"
        if scale is not None:
            tensor.quantization = self.schema.QuantizationParametersT()
            tensor.quantization.scale = np.atleast_1d(scale).astype(np.float32)
            tensor.quantization.zeroPoint = np.full(np.size(scale), zero_point, np.int64)
            tensor.quantization.quantizedDimension = axis
        for field, value in fields.items():
            setattr(tensor, _camel(field), value)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, shape, dtype="float32", **details):
        self.graph.inputs.append(self.tensor(shape, dtype, **details))
        return self.graph.inputs[-1]

    def constant(self, values, dtype=None, **details):
        """Python and 64-bit numbers become 32-bit unless `dtype` says otherwise."""
        values = np.asarray(values)
        values = values.astype(dtype or {"float64": "f4", "int64": "i4"}.get(values.dtype.name, values.dtype))
        buffer = self.schema.BufferT()
        buffer.data = np.frombuffer(values.tobytes(), np.uint8)
        self.model.buffers.append(buffer)
        return self.tensor(values.shape, values.dtype, buffer=len(self.model.buffers) - 1, **details)

    def int4(self, levels, scale, block=0, **details):
        """With a `block`, `scale` is [rows, blocks]."""
        halves = np.append(levels, [0] * (np.size(levels) % 2)).astype(np.int64) & 15
        index = self.constant(halves[::2] + 16 * halves[1::2], "uint8", scale=None if block else scale, **details)
        tensor = self.graph.tensors[index]
        tensor.shape, tensor.type = list(np.shape(levels)), self.schema.TensorType.INT4
        if block:
            tensor.quantization = self.schema.QuantizationParametersT()
            tensor.quantization.detailsType = self.schema.QuantizationDetails.BlockwiseQuantization
            tensor.quantization.details = blocks = self.schema.BlockwiseQuantizationT()
            blocks.scales, blocks.zeroPoints, blocks.blockSize = self.constant(scale, "float16"), -1, block
        return index

    def operator(self, opcode, inputs, outputs, table=None, **options):
        """`table` names the options table, such as "Conv2DOptions". Returns the operator, for changes."""
        code = self.schema.OperatorCodeT()
        code.builtinCode = getattr(self.schema.BuiltinOperator, opcode, self.schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        if code.builtinCode == self.schema.BuiltinOperator.CUSTOM:
            code.customCode = opcode
        self.model.operatorCodes.append(code)
        operator = self.schema.OperatorT()
        operator.opcodeIndex = len(self.model.operatorCodes) - 1
        operator.inputs = [-1 if index is None else index for index in inputs]
        operator.outputs = list(outputs)
        if table is not None:
            operator.builtinOptionsType = getattr(self.schema.BuiltinOptions, table)
            operator.builtinOptions = getattr(self.schema, table + "T")()
            for name, value in options.items():
                assert hasattr(operator.builtinOptions, _camel(name)), name
                if name in _ENUMS and isinstance(value, str):
                    value = getattr(getattr(self.schema, _ENUMS[name]), value)
                setattr(operator.builtinOptions, _camel(name), value)
        self.graph.operators.append(operator)
        return operator

    def add(self, opcode, inputs, shape, table=None, name=None, **options):
        """An operator with one new float32 output, which is returned."""
        output = self.tensor(shape, name=name)
        self.operator(opcode, inputs, [output], table, **options)
        return output

    def outputs(self, *tensors):
        self.graph.outputs = list(tensors)
        return self

    def sign(self, key, inputs, outputs):
        """A signature for the present subgraph, from its tensors by name."""
        sides = [[self.schema.TensorMapT() for _ in side] for side in (inputs, outputs)]
        for ports, side in zip(sides, (inputs, outputs), strict=True):
            for port, (name, index) in zip(ports, side.items(), strict=True):
                port.name, port.tensorIndex = name, index
        signature = self.schema.SignatureDefT()
        signature.inputs, signature.outputs = sides
        signature.signatureKey, signature.subgraphIndex = key, len(self.model.subgraphs) - 1
        self.model.signatureDefs = [*(self.model.signatureDefs or []), signature]

    def to_bytes(self):
        builder = flatbuffers.Builder(1024)
        builder.Finish(self.model.Pack(builder), self.identifier)
        return bytes(builder.Output())

    def save(self, path):
        path.write_bytes(self.to_bytes())
        return path
