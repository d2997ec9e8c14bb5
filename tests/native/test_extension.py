"""Choosing kernels, and the checks that keep them inside their arrays."""

import sys
import threading
import weakref

import numpy as np
import pytest

from onert_cli.backends.train import native
from onert_cli.backends.train.native import _kernels, available, load_kernels
from onert_cli.errors import UsageError


def ones(*shape):
    return np.ones(shape, np.float32)


def read_only(*shape):
    return np.broadcast_to(np.float32(0), shape)


def test_the_fastest_set_is_the_default(monkeypatch):
    monkeypatch.delenv("ONERT_TRAIN_KERNELS", raising=False)
    assert available()[-2:] == ["native-baseline", "numpy"]
    assert load_kernels().name == available()[0]


@pytest.mark.parametrize(("value", "name"), [("numpy", "numpy"), ("baseline", "native-baseline")])
def test_the_environment_chooses_a_set(monkeypatch, value, name):
    monkeypatch.setenv("ONERT_TRAIN_KERNELS", value)
    assert load_kernels().name == name


def test_an_unknown_set_is_refused():
    with pytest.raises(UsageError, match=r"'sparc'.*native-baseline, numpy"):
        load_kernels("sparc")


def test_numpy_serves_when_nothing_was_compiled(monkeypatch):
    monkeypatch.delenv("ONERT_TRAIN_KERNELS", raising=False)
    monkeypatch.setitem(sys.modules, _kernels.__name__, None)
    assert not native.is_built()
    assert load_kernels().name == "numpy"


@pytest.mark.parametrize(
    ("kernel", "operands", "problem"),
    [
        ("blur", [ones(4)], "no such kernel"),
        ("copy", [], "wrong number"),
        ("copy", [ones(4)] * 9, "wrong number"),
        ("copy", [ones(4), b"0123456789abcdef"], "not an array"),
        ("copy", [ones(), np.float32(1)], "not an array"),
        ("copy", [ones(4), np.ones(4)], "not float32"),
        ("copy", [ones(4), np.ones(4, np.int32)], "not float32"),
        ("copy", [ones(4), np.ones(4, np.dtype("f4").newbyteorder())], "not float32"),
        ("copy", [ones(4), np.zeros(17, np.uint8)[1:].view(np.float32)], "not aligned"),
        ("copy", [ones(4), np.zeros(4, "f4,u1")["f0"]], "not aligned"),
        ("copy", [ones(*[1] * 21)] * 2, "too many axes"),
        ("copy", [ones(4), ones(1, 4)], "ranks differ"),
        ("copy", [ones(4), ones(5)], "do not broadcast"),
        ("copy", [ones(4), ones(0)], "do not broadcast"),
        ("copy", [read_only(4), ones(4)], "read-only"),
        ("add", [ones(1, 1), read_only(2**40, 1), read_only(1, 2**40)], "too large"),
        ("product", [ones(2, 1, 8), ones(2, 3, 1), ones(1, 4, 8), ones(1, 1, 8)], "do not broadcast"),
        ("product", [ones(2, 1, 8), ones(2, 3, 1), ones(1, 3, 8), ones(1, 1, 7)], "do not broadcast"),
        ("max_pool", [ones(1, 8), ones(0, 8)], "window is empty"),
        ("max_pool_gradient", [ones(1, 8), ones(1, 8), ones(2, 8), read_only(2, 8)], "read-only"),
        ("bias_gradient", [ones(1, 8), read_only(2, 8), ones(2, 8)], "read-only"),
        (
            "gated_product",
            [ones(2, 1, 8), ones(2, 3, 1), ones(1, 3, 8), ones(1, 1, 8), ones(1, 1, 8)],
            "layouts differ",
        ),
        (
            "gated_product",
            [ones(2, 1, 8), ones(2, 3, 1), ones(1, 3, 8), ones(1, 1, 1), ones(2, 1, 8)],
            "not contiguous",
        ),
        ("spread_inputs", [ones(36, 8), ones(36, 8)], "not an image"),
        ("spread_inputs", [ones(1, 2, 2, 35, 8), ones(1, 8, 8, 1, 8)], "wrong shape"),
        ("spread_inputs", [ones(2, 2, 2, 36, 8), ones(3, 8, 8, 1, 8)], "do not broadcast"),
        ("spread_inputs", [ones(1, 2, 2, 36, 6), ones(1, 8, 8, 1, 6)], "not whole vectors"),
        ("spread_inputs", [ones(1, 2, 2, 36, 8), ones(1, 8, 8, 1, 1)], "not contiguous"),
        ("depthwise_1", [*[ones(1, 5, 5, 1, 8)] * 2, ones(1, 3, 2, 1, 8), ones(1, 1, 1, 1, 8)], "wrong shape"),
        ("widen_8", [ones(2, 8), ones(2, 1), ones(1, 1), ones(1, 1)], "do not hold the columns"),
        ("widen_8", [ones(2, 8), ones(2, 4)[:, ::2], ones(1, 1), ones(1, 1)], "do not hold the columns"),
        ("widen_4", [ones(2, 8), ones(3, 1), ones(1, 1), ones(1, 1)], "do not broadcast"),
        ("adam", [ones(8)] * 4, "wrong number"),
        ("adam", [*[ones(8)] * 4, ones(5)], "too few coefficients"),
        ("paced_adam", [ones(8)] * 9, "wrong number"),
        ("paced_adam", [*[ones(8)] * 9, ones(5)], "too few coefficients"),
        ("paced_adam", [*[ones(8)] * 8, ones(7), ones(6)], "layouts differ"),
        ("paced_adam", [*[ones(8)] * 5, ones(16)[::2], *[ones(8)] * 4], "layouts differ"),
        ("paced_adam", [ones(8), ones(7), ones(8), ones(7), ones(7), *[ones(8)] * 5], "do not broadcast"),
        ("paced_adam", [*[ones(1)] * 8, read_only(1), ones(6)], "read-only"),
        ("sgd", [ones(8), ones(7), ones(3)], "lengths differ"),
        ("sgd", [ones(8), ones(16)[::2], ones(3)], "not flat and contiguous"),
        ("sgd", [ones(1), read_only(1), ones(3)], "read-only"),
    ],
)
def test_bad_operands_are_refused(kernel, operands, problem):
    with pytest.raises(ValueError, match=problem):
        load_kernels("baseline").isa.bind(kernel, *operands)


def test_only_programs_join():
    with pytest.raises(TypeError, match="only programs"):
        _kernels.join(print)


def test_runs_of_native_steps_become_one_call_in_order():
    kernels, x, seen = load_kernels("baseline"), ones(5), []
    double = kernels.add(x, x)
    steps = kernels.join([double, double, lambda: seen.append(x[0]), kernels.zero(x), kernels.add(x, ones(5))])
    for step in steps:
        step()
    assert (len(steps), seen, x.tolist()) == (3, [4], [1] * 5)


def test_a_program_keeps_its_arrays_alive_and_then_lets_go():
    kernels, x = load_kernels("baseline"), ones(5)
    steps, array = kernels.join([kernels.zero(x)]), weakref.ref(x)
    del x
    assert array() is not None
    del steps
    assert array() is None


def test_denormals_are_flushed_only_inside_the_mode_and_only_in_its_thread():
    tiny, seen = np.array([1e-30], np.float32), []

    def look():
        seen.append(bool((tiny * np.float32(1e-10)).view(np.int32)[0]))

    ready = threading.Barrier(2)
    other = threading.Thread(target=lambda: (ready.wait(), look()))
    other.start()
    with load_kernels("baseline").floating_point_mode():
        look()
        ready.wait()
        other.join()
    look()
    assert seen == [False, True, True]


def test_the_peak_counts_two_operations_for_each_lane_of_twelve_sums():
    for name, lanes in _kernels.instruction_sets().items():
        assert _kernels.spin(name, 1000) == 1000 * 12 * lanes * 2
