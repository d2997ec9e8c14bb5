"""Where each schema's bindings come from, and what bindings do not tell."""

import importlib
import pkgutil
import runpy
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from schema.bindings import Bindings, Field


@dataclass(frozen=True)
class Source:
    identifier: str
    root: str
    bindings: Callable[[], Bindings]
    # The enum behind a field, by "field" or "Table.field". A union's is under its "_type" field.
    enums: Mapping[str, str]
    # What real files hold and the bindings leave out.
    retired: Mapping[str, Sequence[Field]] = field(default_factory=dict)
    renamed: Mapping[str, str] = field(default_factory=dict)


def _from_package(package: str) -> Bindings:
    """It has a module per table and per enum."""
    modules = pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}.")
    return {name: value for module in modules for name, value in vars(importlib.import_module(module.name)).items()}


def _from_fbs(name: str) -> Bindings:
    with tempfile.TemporaryDirectory() as folder:
        command = ["flatc", "--python", "--gen-onefile", "-o", folder, str(Path(__file__).with_name(f"{name}.fbs"))]
        subprocess.run(command, check=True)
        return runpy.run_path(f"{folder}/{name}_generated.py")


_MODEL_ENUMS = {
    "array_indices_type": "SparseIndexVector",
    "array_segments_type": "SparseIndexVector",
    "builtin_code": "BuiltinOperator",
    "builtin_options_type": "BuiltinOptions",
    "builtin_options2_type": "BuiltinOptions2",
    "combiner": "CombinerType",
    "details_type": "QuantizationDetails",
    "fused_activation_function": "ActivationFunctionType",
    "kernel_type": "LSTMKernelType",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
    "DimensionMetadata.format": "DimensionType",
    "LSHProjectionOptions.type": "LSHProjectionType",
    "MirrorPadOptions.mode": "MirrorPadMode",
    **{
        f"{operator}Options.padding": "Padding"
        for operator in ("Conv2D", "Conv3D", "DepthwiseConv2D", "Pool2D", "TransposeConv")
    },
    **dict.fromkeys(("Tensor.type", "VariantSubType.type", "quantized_bias_type"), "TensorType"),
    **dict.fromkeys(("in_data_type", "out_data_type", "out_type", "output_type"), "TensorType"),
    **dict.fromkeys(("idx_out_type", "key_dtype", "value_dtype"), "TensorType"),
}
_DEPRECATED = {
    "ResizeBilinearOptions": [
        Field("new_height", 0, "scalar", "int32", 0),
        Field("new_width", 1, "scalar", "int32", 0),
    ],
    "SignatureDef": [Field("deprecated_tag", 3, "string")],
}

SOURCES = {
    "tflite": Source(
        "TFL3",
        "Model",
        lambda: vars(importlib.import_module("ai_edge_litert.schema_py_generated")),
        _MODEL_ENUMS,
        retired=_DEPRECATED,
    ),
    # A circle file does not state its version. 0.10 reads them all, given the field that 0.7 retired.
    "circle": Source(
        "CIR0",
        "Model",
        lambda: _from_package("circle_schema.v0_10.circle"),
        {**_MODEL_ENUMS, "RoPEOptions.mode": "RoPEMode"},
        retired={**_DEPRECATED, "SubGraph": [Field("data_format", 5, "scalar", "int8", 0)]},
        renamed={"adjoint_lhs": "adj_x", "adjoint_rhs": "adj_y"},
    ),
    "circle_plus": Source(
        "CTR0",
        "ModelTraining",
        lambda: _from_fbs("circle_plus"),
        {
            "optimizer": "Optimizer",
            "optimizer_options_type": "OptimizerOptions",
            "loss": "Loss",
            "loss_options_type": "LossOptions",
            "reduction": "Reduction",
        },
    ),
    "tflite_metadata": Source(
        "M001",
        "ModelMetadata",
        lambda: _from_fbs("tflite_metadata"),
        {"type": "FileType", "options_type": "ProcessOptions", "properties_type": "Properties"},
    ),
    "litertlm": Source(
        "",
        "LiteRTLMMetaData",
        lambda: vars(importlib.import_module("litert_lm_builder.litertlm_header_schema_py_generated")),
        {"data_type": "AnySectionDataType", "value_type": "VData"},
    ),
    "detector_metadata": Source("V001", "DetectorOptions", lambda: _from_fbs("detector_metadata"), {}),
}
