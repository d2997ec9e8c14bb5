"""What must hold for any graph."""

import itertools
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import onert_cli
from onert_cli.compiler import footprint, memory
from onert_cli.executor import executor
from onert_cli.executor.binding import aligned_zeros
from onert_cli.formats import read_model
from tests.robustness.random_graphs import networks
from tests.support.harness import run_model
from tests.support.model_files import fields, run_litert

seeded = settings(
    max_examples=15, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
both_kernel_sets = pytest.mark.parametrize("kernels", ["numpy", None], ids=["numpy", "fastest"])


def results(network, kernels, **options):
    """Every output and gradient."""
    run = run_model(network.content, [network.x], kernels, upstream=network.upstream, **options)
    return [*run.outputs, *run.input_gradients.values(), *run.constant_gradients.values()]


def assert_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-5 * max(1, np.abs(theirs).max()))


@seeded
@given(networks())
def test_gradients_match_finite_differences(network):
    run = run_model(network.content, [network.x], dtype="float64", upstream=network.upstream)
    rng, step = np.random.default_rng(0), 1e-6
    directions = {tensor: rng.normal(size=values.shape) for tensor, values in run.constants.items()}
    dx = rng.normal(size=network.x.shape)

    def objective(distance):
        constants = {tensor: run.constants[tensor] + distance * way for tensor, way in directions.items()}
        outputs = run_model(network.content, [network.x + distance * dx], dtype="float64", constants=constants).outputs
        return sum(np.vdot(y, dy) for y, dy in zip(outputs, network.upstream, strict=True))

    slope = sum(np.vdot(run.constant_gradients[tensor], way) for tensor, way in directions.items())
    slope += np.vdot(run.input_gradients[0], dx)
    assert slope == pytest.approx((objective(step) - objective(-step)) / (2 * step), rel=1e-6, abs=1e-6)
    assert_close(results(network, None), results(network, "numpy", dtype="float64"))


@both_kernel_sets
@seeded
@given(networks(), st.integers(1, 3), st.integers(1, 4))
def test_threads_and_micro_batch_change_only_rounding(kernels, network, threads, micro_batch):
    assert_close(results(network, kernels, threads=threads, micro_batch=micro_batch), results(network, kernels))


def arena_without_reuse(schedule, rows):
    """Knows nothing of lifetimes. Only a view shares memory, as its kernel copies nothing."""
    owner = memory.owners(schedule)
    sizes = [
        -(-memory.byte_size(spec, rows) // memory.ALIGNMENT) * memory.ALIGNMENT for spec in schedule.specs.values()
    ]
    starts = dict(zip(schedule.specs, itertools.accumulate(sizes, initial=0), strict=False))
    return memory.Arena(sum(sizes), {key: starts[owner[key]] for key in schedule.specs}, {})


def poisoned(count, dtype):
    """Reads as NaN wherever nothing has been written."""
    block = aligned_zeros(count, dtype)
    block.fill(0xFF)
    return block


@both_kernel_sets
@seeded
@given(networks())
def test_reusing_arena_memory_changes_no_bit(kernels, network):
    with mock.patch.object(executor, "aligned_zeros", poisoned):
        reused = results(network, kernels, micro_batch=2)
    with mock.patch.object(footprint, "plan_arena", arena_without_reuse):
        apart = results(network, kernels, micro_batch=2)
    assert [each.tobytes() for each in reused] == [each.tobytes() for each in apart]


@seeded
@given(networks())
def test_tensors_that_are_alive_together_do_not_overlap(network):
    with mock.patch.object(footprint, "plan_arena", wraps=memory.plan_arena) as planner:
        results(network, None)
    schedule, rows = planner.call_args.args
    arena, owner, alive = memory.plan_arena(schedule, rows), memory.owners(schedule), memory.lifetimes(schedule)
    ends = {key: arena.offsets[key] + memory.byte_size(schedule.specs[key], rows) for key in alive}
    assert max(ends.values()) <= arena.size
    for a, b in itertools.combinations(alive, 2):
        if owner[a] != owner[b] and alive[a][0] <= alive[b][1] and alive[b][0] <= alive[a][1]:
            assert ends[a] <= arena.offsets[b] or ends[b] <= arena.offsets[a], (a, b)


@seeded
@given(networks())
def test_a_written_model_holds_one_sgd_step_and_is_otherwise_the_same(network):
    x, rate = network.x[:, 0], 0.01
    before = run_model(network.content, [network.x])
    # The gradient of the mean squared error against zeros.
    gradients = run_model(network.content, [network.x], upstream=[2 * y / y.size for y in before.outputs])
    labels = {position: np.zeros_like(y[:, 0]) for position, y in enumerate(before.outputs)}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "m.tflite")
        path.write_bytes(network.content)
        names = [read_model(path).model.operand(tensor).name for tensor in before.constants]
        onert_cli.fit(path, x, labels, path, epochs=1, optimizer="sgd", lr=rate, loss="mse", train=names)
        written = path.read_bytes()
    after = run_model(written, [network.x])
    stepped = [values - rate * gradients.constant_gradients[tensor] for tensor, values in before.constants.items()]
    assert_close(after.constants.values(), stepped)
    assert_close([after.outputs[0][0]], [run_litert(written, network.x[0])])
    assert fields(written) | {"buffers": None} == fields(network.content) | {"buffers": None}
