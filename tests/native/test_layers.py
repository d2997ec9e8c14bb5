"""Native functions against the NumPy forms in float64."""

from functools import lru_cache

import numpy as np
import pytest

from onert_cli.backends.train.native import available
from onert_cli.backends.train.native.elementwise import RULES
from onert_cli.backends.train.reference import ReferenceFunction
from tests.native.cases import FAMILIES, Case
from tests.support.builder import ModelBuilder
from tests.support.harness import run_model


@pytest.fixture
def run_natively(kernels, monkeypatch):
    """Fails if a layer falls back, since NumPy would then be compared with itself."""

    def run(content, inputs, upstream=None):
        with monkeypatch.context() as patch:
            patch.setattr(ReferenceFunction, "forward", None)
            return run_model(content, inputs, kernels, upstream=upstream, micro_batch=3)

    return run


def pairs(found, expected):
    yield found.outputs[0], expected.outputs[0]
    for name in ("input_gradients", "constant_gradients"):
        for key, values in getattr(expected, name).items():
            yield getattr(found, name)[key], values


@lru_cache(1)
def solved_case(family, seed):
    case = Case(seed, reads_again=seed % 3 == 2)
    family(case)
    upstream = [case.values(y.shape) for y in run_model(case.content, case.inputs).outputs]
    return case, upstream, run_model(case.content, case.inputs, "numpy", "float64", upstream)


# Named here, the kernel sets vary fastest, and so share each solved case.
@pytest.mark.parametrize("kernels", [name for name in available() if name != "numpy"], indirect=True)
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("family", FAMILIES)
def test_random_shapes(run_natively, family, seed):
    case, upstream, expected = solved_case(family, seed)
    for ours, reference in pairs(run_natively(case.content, case.inputs, upstream), expected):
        tolerance = 0 if case.is_exact else 1e-5 * max(1, np.abs(reference).max())
        np.testing.assert_allclose(ours, reference, rtol=0, atol=tolerance)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("family", FAMILIES)
def test_threads_that_share_a_kernel_change_no_value(family, seed):
    case = Case(seed)
    family(case)
    upstream = [case.values(run_model(case.content, case.inputs, None).outputs[0].shape) / 3]
    alone, shared = (run_model(case.content, case.inputs, None, upstream=upstream, sharing=count) for count in (1, 3))
    for found, expected in pairs(shared, alone):
        np.testing.assert_array_equal(found, expected)


def test_winograd_serves_training_and_no_score(run_natively):
    """Sums of quarters are exact in any order, but not through its points."""
    builder, case, options = ModelBuilder(), Case(0), {"padding": "SAME", "stride_h": 1, "stride_w": 1}
    x, shape = case.values((2, 1, 16, 16, 32)), [1, 16, 16, 32]
    inputs = [builder.input(shape), builder.constant(case.values((32, 3, 3, 32)))]
    content = builder.outputs(builder.add("CONV_2D", inputs, shape, "Conv2DOptions", **options)).to_bytes()
    exact = run_model(content, [x], "numpy", "float64").outputs[0]
    np.testing.assert_array_equal(run_natively(content, [x]).outputs[0], exact)
    assert 0 < np.abs(run_natively(content, [x], [x]).outputs[0] - exact).max() < 5e-6 * np.abs(exact).max()


@pytest.mark.parametrize("channels", [16, 64])
def test_winograd_keeps_relu_shut_over_a_blank_background(run_natively, channels):
    """As in a fresh network on digits: no bias, and most windows all zeros."""
    rng, builder, shape = np.random.default_rng(0), ModelBuilder(), [1, 24, 24, channels]
    options = {"padding": "SAME", "stride_h": 1, "stride_w": 1, "fused_activation_function": "RELU"}
    weights = [builder.constant(each) for each in (rng.normal(size=(channels, 3, 3, channels)), np.zeros(channels))]
    y = builder.add("CONV_2D", [builder.input(shape), *weights], shape, "Conv2DOptions", **options)
    x, dy = rng.random((2, 3, *shape), np.float32)
    x *= rng.random((3, 1, 24, 24, 1)) < 0.04
    content = builder.outputs(y).to_bytes()
    found, expected = run_natively(content, [x], [dy]), run_model(content, [x], "numpy", "float64", [dy])
    assert not found.outputs[0][expected.outputs[0] == 0].any()
    assert np.mean((found.outputs[0] > 0) != (expected.outputs[0] > 0)) < 1e-4


@pytest.mark.parametrize("size", [8, 40])
def test_winograd_between_layers_that_clamp(run_natively, size):
    rng, builder, shape = np.random.default_rng(size), ModelBuilder(), [1, size, size, 16]
    options = {"padding": "SAME", "stride_h": 1, "stride_w": 1, "fused_activation_function": "RELU"}

    def convolve(x):
        weights = [builder.constant(rng.normal(0, 0.1, each)) for each in ([16, 3, 3, 16], [16])]
        return builder.add("CONV_2D", [x, *weights], shape, "Conv2DOptions", **options)

    first = convolve(builder.input(shape))
    content = builder.outputs(builder.add("ADD", [first, convolve(convolve(first))], shape)).to_bytes()
    x, dy = rng.standard_normal((2, 3, *shape), np.float32)
    for ours, reference in pairs(run_natively(content, [x], [dy]), run_model(content, [x], "numpy", "float64", [dy])):
        np.testing.assert_allclose(ours, reference, rtol=0, atol=1e-5 * np.abs(reference).max())


UNARY = [(opcode, {}) for opcode, rule in RULES.items() if len(rule) == 2 and opcode != "LEAKY_RELU"] + [
    ("LEAKY_RELU", {"table": "LeakyReluOptions", "alpha": 0.2}),
    ("GELU", {"table": "GeluOptions", "approximate": True}),
]


def unary_model(opcode, options, size):
    builder = ModelBuilder()
    return builder.outputs(builder.add(opcode, [builder.input([size])], [size], **options)).to_bytes()


@pytest.mark.parametrize(("opcode", "options"), UNARY)
def test_functions_are_accurate_over_their_whole_range(run_natively, opcode, options):
    x = np.concatenate([np.geomspace(1e-12, 88, 500), np.linspace(0.01, 12, 1001)])
    x = np.array([x if "SQRT" in opcode else [*x, *-x]], np.float32)
    content, upstream = unary_model(opcode, options, x.size), [np.ones_like(x)]
    found, expected = (
        run_natively(content, [x], upstream),
        run_model(content, [x], "numpy", "float64", upstream),
    )
    # GELU's tails and slopes near saturation are small differences of numbers near 1.
    floor = 1e-6 if opcode in ("GELU", "HARD_SWISH") else 1e-30
    np.testing.assert_allclose(found.outputs[0], expected.outputs[0], rtol=1e-6, atol=floor)
    np.testing.assert_allclose(found.input_gradients[0], expected.input_gradients[0], rtol=2e-6, atol=3e-6)


@pytest.mark.parametrize(("opcode", "options"), UNARY)
def test_functions_pass_nan_on(run_natively, opcode, options):
    x = np.full((1, 19), np.nan, np.float32)
    assert np.isnan(run_natively(unary_model(opcode, options, x.size), [x]).outputs[0]).all()


@pytest.mark.parametrize(
    ("opcode", "limits"), [("EXP", [0, np.inf]), ("TANH", [-1, 1]), ("LOGISTIC", [0, 1]), ("ELU", [-1, None])]
)
def test_functions_reach_their_limits(run_natively, opcode, limits):
    x = np.array([[-200, -1e30, -np.inf, 200, 1e30, np.inf]], np.float32)
    expected = [limits[0]] * 3 + (x[0, 3:].tolist() if limits[1] is None else [limits[1]] * 3)
    assert run_natively(unary_model(opcode, {}, x.size), [x]).outputs[0][0].tolist() == expected


def test_a_window_with_too_many_regions_to_bind(kernels):
    builder, size = ModelBuilder(), [1, 70, 70, 1]
    options = {"padding": "SAME", "stride_h": 1, "stride_w": 1, "filter_height": 70, "filter_width": 70}
    builder.outputs(builder.add("MAX_POOL_2D", [builder.input(size)], size, "Pool2DOptions", **options))
    x = np.arange(70 * 70, dtype=np.float32).reshape(1, *size)
    last = np.minimum(np.arange(70) + 35, 69)
    (y,) = run_model(builder.to_bytes(), [x], kernels).outputs
    np.testing.assert_array_equal(y[0, 0, ..., 0], 70 * last[:, None] + last)
