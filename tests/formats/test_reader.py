import importlib
import re
import struct

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as litert_schema

from onert_cli.errors import ModelError
from onert_cli.formats import read_model
from onert_cli.formats.flatbuffer import encode
from onert_cli.ir import TensorId
from tests.support.builder import ModelBuilder
from tests.support.model_files import (
    BIAS,
    WEIGHTS,
    dense_model,
    run_litert,
    sparse_model,
    with_external_buffers,
    zipped,
)


def read(model):
    return read_model(model.to_bytes()).model.main


@pytest.mark.parametrize("file_format", ["tflite", "circle"])
def test_reads_a_model_by_its_identifier(file_format, tmp_path):
    file = read_model(dense_model(file_format).save(tmp_path / "model.bin"))
    graph = file.model.main
    assert (file.format, graph.inputs, graph.outputs) == (file_format, (0,), (3,))
    assert [operand.origin for operand in graph.operands] == [TensorId(0, index) for index in range(4)]
    assert graph.operations[0].options["fused_activation_function"] == "NONE"
    weights = graph.operands[1].data
    np.testing.assert_array_equal(weights, WEIGHTS)
    assert not weights.flags.writeable
    assert np.shares_memory(weights, np.frombuffer(file.content, np.uint8))


@pytest.mark.parametrize("minor", range(4, 10))
def test_older_circle_versions(minor, monkeypatch):
    def lookup(_, name):
        return getattr(importlib.import_module(f"circle_schema.v0_{minor}.circle.{name.removesuffix('T')}"), name)

    monkeypatch.setattr(type(ModelBuilder("circle").schema), "__getattr__", lookup)
    model = dense_model("circle")
    model.add("INSTANCE_NORM", [3, 2, 2], [1, 3], "InstanceNormOptions", epsilon=0.5)
    graph = read(model)
    np.testing.assert_array_equal(graph.operands[1].data, WEIGHTS)
    assert graph.operations[1].opcode == "INSTANCE_NORM"
    assert graph.operations[1].options == {"epsilon": 0.5, "fused_activation_function": "NONE"}


@pytest.mark.parametrize("start", [2048, 2049])
def test_reads_buffers_by_offset_aligned_or_not(start):
    bias = read_model(with_external_buffers(dense_model(), start)).model.main.operands[2].data
    np.testing.assert_array_equal(bias, BIAS)
    assert bias.flags.aligned
    assert not bias.flags.writeable


@pytest.mark.parametrize(
    ("file_format", "old", "new", "custom", "name"),
    [
        ("tflite", 9, 0, None, "FULLY_CONNECTED"),
        ("tflite", 0, 9, None, "FULLY_CONNECTED"),
        ("tflite", 127, 150, None, "GELU"),
        ("tflite", 127, 999, None, "UNKNOWN_OPERATOR_999"),
        ("circle", -2, 0, None, "INSTANCE_NORM"),
        ("circle", 0, -6, None, "RMS_NORM"),
        ("tflite", 32, 32, "MY_OP", "MY_OP"),
        ("tflite", 32, 32, "INSTANCE_NORM", "INSTANCE_NORM (custom)"),
    ],
)
def test_opcodes(file_format, old, new, custom, name):
    model = dense_model(file_format)
    vars(model.model.operatorCodes[0]).update(deprecatedBuiltinCode=old, builtinCode=new, customCode=custom)
    assert read(model).operations[0].opcode == name


def test_options():
    model = ModelBuilder("circle")
    x = model.input([2, 2])
    model.add("BATCH_MATMUL", [x, x], [2, 2], "BatchMatMulOptions", adjoint_rhs=True)
    model.add("SQUEEZE", [x, None], [2], "SqueezeOptions", squeeze_dims=[0, -1])
    operator = model.operator("Mine", [x], [model.tensor([1])])
    operator.customOptions = [1, 2]
    operator.builtinOptions2Type = model.schema.BuiltinOptions2.StablehloConcatenateOptions
    operator.builtinOptions2 = model.schema.StablehloConcatenateOptionsT()
    operator.builtinOptions2.dimension = 5
    product, squeeze, custom = read(model).operations
    assert product.options == {"adj_x": False, "adj_y": True, "asymmetric_quantize_inputs": False}
    assert (squeeze.inputs, squeeze.options) == ((x, None), {"squeeze_dims": (0, -1)})
    assert custom.options == {"dimension": 5, "custom_options": b"\1\2"}


def test_quantization_as_deployed_files_have_it():
    model = ModelBuilder()
    model.constant([1, 2], scale=[0.5, 0.25], axis=3)
    model.graph.tensors[0].quantization.zeroPoint = [0]
    model.constant([1, 2], scale=0)
    model.constant([1.0, 2.0], scale=0.5)
    model.tensor([0, 3])
    bias, plain, real, empty = read(model).operands
    assert (bias.quantization.axis, bias.quantization.zero_point.tolist()) == (0, [0, 0])
    assert bias.values().tolist() == [0.5, 0.5]
    assert plain.quantization is real.quantization is None
    assert empty.data.shape == (0, 3)


@pytest.mark.parametrize(
    ("file_format", "change", "name"),
    [
        ("tflite", {"type": 19}, "int2"),
        ("tflite", {"type": 99}, "unknown_99"),
        ("circle", {"type": -2}, "ggml_q4_0"),
        ("tflite", {"externalBuffer": 7, "buffer": 0}, "int8 (stored in another file)"),
        ("circle", {"compressionType": 1}, "int8 (compressed)"),
        ("tflite", {"detailsType": 2}, "int8 (blockwise)"),
        ("circle", {"detailsType": 2}, "int8 (mx)"),
        ("circle", {"detailsType": 3}, "int8 (blockwise)"),
    ],
)
def test_storage_that_we_cannot_compute_with_shows_in_the_type(file_format, change, name):
    model = dense_model(file_format, "int8", scale=0.5)
    tensor = model.graph.tensors[1]
    vars(tensor.quantization if "detailsType" in change else tensor).update(change)
    weights = read(model).operands[1]
    assert (weights.type, weights.data) == (name, None)


def test_channels_first_circle_is_refused():
    root = read_model(dense_model("circle").to_bytes()).flatbuffer.root
    root["subgraphs"][0].values["data_format"] = 1
    with pytest.raises(ModelError, match="channels-first"):
        read_model(encode(root))


def test_sparse_values_go_where_litert_puts_them():
    model = sparse_model()
    np.testing.assert_array_equal(read(model).operands[0].dense(), run_litert(model.to_bytes()))


@pytest.mark.parametrize(("indices", "fault"), [((1, 0, 3), "outside"), ((1, 2, 2), "twice"), ((1, 0), "segments")])
def test_bad_sparse_indices(indices, fault):
    with pytest.raises(ModelError, match=fault):
        read(sparse_model(indices))


@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        (
            "weights",
            {"shape": [3, 5]},
            "tensor 1 ('t0_1'): int8 [3, 5] takes 15 bytes, but its buffer has 12.",
        ),
        ("weights", {"shape": [-3, -4]}, "negative"),
        ("weights", {"shape": [1] * 9}, "limit of 8 axes"),
        ("weights", {"shape": [0, 2**30, 2**30]}, "elements in a tensor"),
        ("weights", {"buffer": 9}, "buffer 9, but there are 3"),
        ("weights", {"buffer": 0}, "has no data"),
        ("quantization", {"scale": [1, np.nan, 1]}, "finite and positive"),
        ("quantization", {"scale": [1, -1, 1]}, "finite and positive"),
        ("quantization", {"zeroPoint": [0, 0]}, "3 quantization scales but 2 zero points"),
        ("quantization", {"zeroPoint": [0, 0, 128]}, "range of int8"),
        ("quantization", {"quantizedDimension": 1}, "do not fit axis 1"),
        ("operator", {"inputs": [0, 1, 4]}, "tensor 4, but there are 4"),
        ("operator", {"inputs": [3, 1, 2]}, "no earlier operator writes"),
        ("operator", {"outputs": [1]}, "already has a value"),
        ("operator", {"opcodeIndex": 1}, "operator code 1"),
        ("graph", {"outputs": [-1]}, "tensor -1"),
        ("graph", {"inputs": [0, 0]}, "twice"),
        ("graph", {"operators": []}, "no operator writes its output"),
        ("model", {"subgraphs": []}, "no subgraph"),
        ("model", {"signatureDefs": [litert_schema.SignatureDefT(subgraphIndex=1)]}, "subgraph 1"),
    ],
)
def test_inconsistent_models(table, change, message):
    model = dense_model(dtype="int8", scale=[1, 1, 1])
    weights = model.graph.tensors[1]
    tables = {"weights": weights, "quantization": weights.quantization, "operator": model.graph.operators[0]}
    vars((tables | vars(model))[table]).update(change)
    with pytest.raises(ModelError, match=re.escape(message)):
        read(model)


@pytest.mark.parametrize(("body", "message"), [(0, "in a circle"), (1, "subgraph 1, but there are 1")])
def test_bad_subgraph_calls(body, message):
    model = dense_model()
    model.add("WHILE", [0], [1, 4], "WhileOptions", body_subgraph_index=body)
    with pytest.raises(ModelError, match=message):
        read(model)


@pytest.mark.parametrize(
    "content",
    [with_external_buffers(dense_model(), 700), zipped({"labels.txt": "a"}, dense_model().to_bytes())],
    ids=["external", "zip"],
)
def test_every_cut_is_noticed(content):
    loaded = []
    for size in range(len(content) + 1):
        try:
            read_model(content[:size])
        except ModelError:
            continue
        loaded.append(size)
    # Cut just where the zip starts, it is a whole model without one.
    whole = content.find(b"PK\3\4")
    assert [size for size in loaded if not whole - 4 < size <= whole + 1] == [len(content)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\x89HDF\r\n\x1a\n", "Keras"),
        (b"\x08\x07\x12\x07pytorch", "ONNX"),
        (zipped({"config.json": "{}"}), "zip archive, but not an nnpackage"),
        (b"anything else", "CIR0 or TFL3"),
    ],
)
def test_foreign_files(content, message, tmp_path):
    if content is not None:
        (tmp_path / "m.tflite").write_bytes(content)
    with pytest.raises(ModelError, match=f"m.tflite: .*{message}"):
        read_model(tmp_path / "m.tflite")


def test_tables_that_alias_one_big_vector_are_refused():
    model = dense_model()
    for _ in range(2000):
        model.tensor([1])
    model.graph.tensors[0].name = "n" * 200_000
    file = read_model(model.to_bytes())
    content, start = bytearray(file.content), file.flatbuffer.root["subgraphs"][0].positions["tensors"]
    (first,) = struct.unpack_from("<I", content, start)
    struct.pack_into("<2004I", content, start, *(first - 4 * index for index in range(2004)))
    with pytest.raises(ModelError, match="overlap"):
        read_model(bytes(content))
