"""The sound models that mutants start from."""

from functools import cache
from pathlib import Path

import numpy as np

from onert_cli import formats
from onert_cli.formats.operator_versions import INTEGER_VERSIONS
from onert_cli.onert import circle_plus
from tests.layers.case import Case
from tests.layers.cases import CASES
from tests.support import graphs
from tests.support.builder import ModelBuilder
from tests.support.model_files import dense_model, described_model, sparse_model

SAMPLE_MODELS = Path(__file__).parents[2] / "sample_models"


class _Trainable(Case):
    """With weights ahead of each float input, so that a fit runs the operator's backward."""

    def _add_operand(self, builder, position):
        tensor = super()._add_operand(builder, position)
        if position not in self.positions("data", "float32"):
            return tensor
        shape = self.operands[position].shape
        return builder.add("PRELU", [tensor, builder.constant(np.full(shape[-1:], 0.5))], shape)


@cache
def one_node_models():
    rows = [row for row in CASES if row.data]
    return [_Trainable(**vars(row)).build() for row in rows]


@cache
def convertible_models():
    rows = [row for row in CASES if row.opcode in INTEGER_VERSIONS and row.data and not row.is_quantized]
    return [_Trainable(**vars(row)).build() for row in rows]


def _sparse_layer():
    model = sparse_model()
    inputs = [model.input([1, 6]), model.graph.outputs[0], None]
    return model.outputs(model.add("FULLY_CONNECTED", inputs, [1, 4], "FullyConnectedOptions"))


def _half_precision():
    model = ModelBuilder()
    weights = model.add("DEQUANTIZE", [model.constant(np.eye(graphs.WIDTH), "float16")], [graphs.WIDTH] * 2)
    return model.outputs(model.add("LOGISTIC", [graphs.dense(model, model.input(graphs.ROW), weights)], graphs.ROW))


@cache
def models_with_metadata():
    hybrid = formats.read_model(dense_model("circle", "int8", scale=[1, 2, 3]).to_bytes())
    settings = circle_plus.encode_circle_plus(circle_plus.CirclePlus("adam", 0.01, "mse", "mean", 4, (0,)))
    described = described_model({"en.txt": (2, "a\nb\nc"), "scores.csv": (4, "\n\n\n")})
    return [described, formats.write_model(hybrid, {}, settings)]


@cache
def small_models():
    built = [graphs.loops(3), graphs.loops(2, 2), graphs.fan_out(2), _sparse_layer(), _half_precision()]
    return [model.to_bytes() for model in built] + models_with_metadata()


@cache
def sample_models():
    return [(SAMPLE_MODELS / name).read_bytes() for name in ("digits.circle", "digits_int8.tflite")]
