"""Steps outside layers, and values that random models do not reach."""

import numpy as np
import pytest

from onert_cli.backends.function import Tensors
from onert_cli.backends.train.kernels import Kernels, PacedSegment, Segment
from onert_cli.backends.train.losses import Loss, categorical_crossentropy, mean_squared_error
from onert_cli.backends.train.native import load_kernels
from onert_cli.ir import Clamp, InputRounding, Operand, Quantization
from onert_cli.ir.codecs import IntegerCodec


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("size", [1, 7, 16, 101])
@pytest.mark.parametrize("threads", [1, 5])
@pytest.mark.parametrize(
    ("rule", "slots", "settings"), [("sgd", 0, [0]), ("sgd", 1, [0.9]), ("adam", 2, [0.1, 0.001, 1e-7])]
)
def test_optimizer_steps(kernels, rule, slots, settings, threads, size):
    def train(kernel_set, dtype):
        state, gradients = np.zeros((1 + slots, size), dtype), np.zeros((threads, size), dtype)
        state[0] = floats(size)
        coefficients = np.zeros(3 + len(settings), dtype)
        step = getattr(kernel_set, rule)(Segment(state[0], [*gradients], [*state[1:]], 0.5), coefficients)
        for number, values in enumerate(floats(3, threads, size), 1):
            gradients[...], coefficients[...] = values, [0.7, 0.01, 0.1 / number, *settings]
            step()
            assert not gradients.any()
        return state

    np.testing.assert_allclose(train(load_kernels(kernels), "f4"), train(Kernels(), "f8"), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize(("length", "inner"), [(1, 1), (5, 1), (37, 1), (3, 19)])
def test_input_rounding(kernels, length, inner, symmetric):
    rounding, x = InputRounding(0, length, inner, symmetric), floats(5, length * inner)
    x[1], x[2], x[3] = 0, -np.abs(x[2]), x[3] * 1e-37
    y, reach = np.full_like(x, np.nan), np.full((5, 2, inner), np.nan, np.float32)
    for step in load_kernels(kernels).round_input(rounding, y, x, reach):
        step()
    np.testing.assert_allclose(y, rounding.rounded(x.astype(np.float64)), rtol=1e-5)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("shape", "outputs", "inputs"),
    [
        ((5, 37), (5, 1), (1, 37)),
        ((37, 21), (1, 21), (37, 1)),
        ((9, 19), (1, 19), (9, 19)),
        ((3, 4, 2, 16), (3, 4, 1, 1), (3, 1, 2, 16)),
        ((6, 20, 3), (1, 20, 1), (6, 1, 3)),
        ((21,), (21,), (1,)),
        ((21,), (1,), (1,)),
        ((1, 1), (1, 1), (1, 1)),
    ],
)
def test_paced_steps(kernels, shape, outputs, inputs, threads):
    def train(kernel_set, dtype):
        state, gradients = np.zeros((3, *shape), dtype), np.zeros((threads, *shape), dtype)
        state[0], coefficients = floats(*shape), np.zeros(6, dtype)
        by_output, by_input = floats(3, *outputs).astype(dtype), floats(2, *inputs).astype(dtype)
        segment = PacedSegment(state[0], [*gradients], [*state[1:]], *by_output, *by_input, 0.5)
        step = kernel_set.paced_adam(segment, coefficients)
        for number, values in enumerate(floats(3, threads, *shape), 1):
            gradients[...], coefficients[...] = values, [0.7, 0.01, 0.01 / number, 0.1, 0.001, 1e-7]
            step()
            assert not gradients.any()
        return np.concatenate([state.ravel(), by_output.ravel()])

    np.testing.assert_allclose(train(load_kernels(kernels), "f4"), train(Kernels(), "f8"), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("shape", [(), (0,), (3,), (5, 13)])
def test_zero_and_add(kernels, shape):
    target, source = np.full(shape, np.nan, np.float32), np.array(floats(*shape))
    native = load_kernels(kernels)
    for step in native.join([native.zero(target), native.add(target, source), native.add(target, source)]):
        step()
    np.testing.assert_array_equal(target, 2 * source)


@pytest.mark.parametrize("clamp", [Clamp(0), Clamp(0, 6), Clamp(-1, 2, 0.25)], ids=str)
@pytest.mark.parametrize("channels", [3, 21])
def test_nan_passes_through_clamps(kernels, clamp, channels):
    isa = load_kernels(kernels).isa
    for position in range(4):
        x, y = floats(2, 4, channels), np.zeros((3, 2, 1, channels), np.float32)
        x[1, position] = np.nan
        isa.product(y[0], x, floats(1, 4, channels), clamp=clamp)()
        isa.bind("max_pool", y[1], x, clamp=clamp)()
        isa.bind("copy", y[2], x[:, position, None], clamp=clamp)()
        assert np.isfinite(y[:, 0]).all()
        assert np.isnan(y[:, 1]).all()


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_rounding_lands_on_the_grid_and_saturates_exactly(kernels, dtype):
    """Backward tells a saturated value by its being equal to the bound."""
    limits = np.iinfo(dtype)
    for step in np.geomspace(1e-7, 3, 20, dtype=np.float32):
        levels = np.arange(limits.min - 3, limits.max + 4, dtype=np.float32)
        y, expected = (levels + 0.4) * step, levels.clip(limits.min, limits.max) * step
        clamp = Clamp(float(expected[0]), float(expected[-1]), float(step))
        load_kernels(kernels).isa.bind("copy", y, y, clamp=clamp)()
        np.testing.assert_array_equal(y, expected)


def test_weights_with_no_gradient_yet_stay_and_the_others_go_on_moving(kernels):
    """As the rows of an embedding do between the batches that read them."""

    def train(kernel_set, dtype):
        weights, gradient, *slots = state = np.zeros((4, 96), dtype)
        weights[...], gradient[32:50] = floats(96), 1
        step = kernel_set.adam(Segment(weights, [gradient], slots, 1), np.array([1, 0, 0.1, 0.1, 0.001, 1e-7], dtype))
        for _ in range(3):
            step()
        return state

    np.testing.assert_allclose(train(load_kernels(kernels), "f4"), train(Kernels(), "f8"), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("may_rescale", [False, True])
@pytest.mark.parametrize(
    ("dtype", "zero", "shape", "axis"),
    [("int8", 0, (5, 3, 19), 0), ("int8", 0, (1, 9, 21), 2), ("uint8", 131, (7, 33), None), ("int16", 0, (3,), None)],
)
def test_codecs_round_to_the_values_that_numpy_does(kernels, dtype, zero, shape, axis, may_rescale):
    count = 1 if axis is None else shape[axis]
    quantization = Quantization(np.abs(floats(count)) / 100, np.full(count, zero), axis or 0)
    operand = Operand("w", shape, dtype, np.full(shape, zero + 1, dtype), quantization)
    ours, reference = (IntegerCodec(operand, floats(*shape), may_rescale) for _ in range(2))
    steps = load_kernels(kernels).project(ours)
    assert ours.project not in steps
    for step in (*steps, reference.project):
        step()
    np.testing.assert_array_equal([ours.values, ours.master], [reference.values, reference.master])


@pytest.mark.parametrize(
    "layout", [(1, 1, 10, 1), (2, 1, 1000, 1), (1, 50, 3, 1), (1, 2, 21, 35), (1, 100_000, 2, 1)], ids=str
)
@pytest.mark.parametrize(
    ("formula", "has_gaps"),
    [(mean_squared_error, False), (categorical_crossentropy, False), (categorical_crossentropy, True)],
)
def test_losses(kernels, formula, has_gaps, layout):
    x, y, weights = 8 * floats(3, *layout), np.abs(floats(3, *layout)[::-1]), floats(3, *layout[:2], 1, layout[3])
    x[0, 0, 0, 0, 0] = -np.inf
    y[0, 0, 0, 0, 0] = -np.inf if formula is mean_squared_error else 0
    if has_gaps:
        y[1], y[2, :, ::2] = np.nan, np.nan

    def run(kernel_set, dtype):
        function = kernel_set.loss_function(Loss(formula, layout, 0.7, has_gaps), dtype)
        scratch = {
            name: np.full((3, *each.shape), np.nan, dtype) for name, each in function.layer_scope_tensors().items()
        }
        inputs = {position: each.astype(dtype) for position, each in enumerate([x, y, weights])}
        tensors = Tensors(inputs, [np.empty((3, layout[0]), dtype)], {0: np.empty(x.shape, dtype)}, scratch=scratch)
        with np.errstate(invalid="ignore"):
            for step in function.forward(tensors, True) + function.backward(tensors):
                step()
        return tensors.outputs[0], tensors.input_gradients[0]

    for ours, reference in zip(run(load_kernels(kernels), "float32"), run(Kernels(), "float64"), strict=True):
        assert np.isfinite(ours).all()
        np.testing.assert_allclose(ours, reference, rtol=0, atol=3e-6 * np.abs(reference).max())


@pytest.mark.parametrize("columns", [8, 24, 32, 2056])
@pytest.mark.parametrize(
    ("dtype", "zero", "scales"),
    [
        ("int8", 0, 70),
        ("int8", -3, 1),
        ("uint8", 131, 1),
        ("uint8", 7, 70),
        ("int4", 0, 70),
        ("int4", 0, 0),
        ("float16", 0, 0),
    ],
)
def test_widening_gives_the_values_that_numpy_does(kernels, dtype, zero, scales, columns):
    """With 0 scales, int4 is in blocks. Random bytes are every kind of float16, NaN and subnormals too."""
    stored = np.random.default_rng(columns).integers(256, size=(70, columns * 2), dtype=np.uint8)
    data = stored[:, : columns // 2].copy() if dtype == "int4" else stored.view(dtype)[:, :columns].copy()
    shape = (scales,) if scales else (70, columns // 8)
    quantization = Quantization(np.abs(floats(*shape)), np.full(shape, zero), block=0 if scales else 8)
    operand = Operand("w", (70, columns), dtype, data, None if dtype == "float16" else quantization)
    step = load_kernels(kernels).widen(target := np.empty((1, 70, columns), np.float32), operand)
    assert getattr(step, "__name__", None) != "<lambda>"
    step()
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(target[0], operand.values())
