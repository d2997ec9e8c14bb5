"""XNNPACK leaves most int4 layers to LiteRT's own kernels, which round a float input on other grids."""

import numpy as np
import pytest

from tests.support.builder import ModelBuilder
from tests.support.harness import run_model
from tests.support.runtimes import run_litert


@pytest.mark.parametrize("scale", [0.07, np.linspace(0.05, 0.1, 4)], ids=["per tensor", "per channel"])
@pytest.mark.parametrize("shape", [(4, 3, 3, 4), (4, 1, 1, 4), (4, 3), (4, 4)], ids=str)
def test_an_int4_layer_rounds_its_input_as_default_litert_does(shape, scale):
    model, random, size = ModelBuilder(), np.random.default_rng(0), [2, 5, 5, shape[-1]]
    inputs = [model.input(size), model.int4(random.integers(-7, 8, shape), scale), model.constant(np.ones(4))]
    if len(shape) == 4:
        y = model.add("CONV_2D", inputs, [2, 5, 5, 4], "Conv2DOptions", padding="SAME", stride_h=1, stride_w=1)
    else:
        y = model.add("FULLY_CONNECTED", inputs, [2, 5, 5, 4], "FullyConnectedOptions", keep_num_dims=True)
    content, x = model.outputs(y).to_bytes(), random.standard_normal((3, *size), np.float32)
    (wanted,) = run_litert(content, [x], kernels="xnnpack")
    np.testing.assert_allclose(run_model(content, [x]).outputs[0], wanted, atol=1e-5)
