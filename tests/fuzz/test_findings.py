"""What fuzzing has found, each in its smallest form."""

import struct
import tracemalloc

import numpy as np
import pytest

import onert_cli
from onert_cli.data.readers import open_data
from onert_cli.errors import DataError, ModelError
from onert_cli.formats import read_model
from onert_cli.ir import Operand, Quantization
from onert_cli.ir.codecs import make_codec
from tests.fuzz import driver
from tests.readers.support import wanted
from tests.support.builder import ModelBuilder
from tests.support.harness import run_model

pytestmark = pytest.mark.filterwarnings("error")
LARGEST = np.finfo(np.float32).max


def test_a_npy_header_cannot_claim_gigabytes(tmp_path):
    (tmp_path / "x.npy").write_bytes(b"\x93NUMPY\2\0" + struct.pack("<I", 2**32 - 1) + b"{}")
    tracemalloc.start()
    with pytest.raises(DataError, match="damaged"):
        open_data(tmp_path / "x.npy", wanted(2), None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24


def test_a_scale_whose_range_is_past_float32_saturates():
    model, grid = ModelBuilder(), {"scale": 2.0**121, "zero_point": 127}
    inputs = [model.input([2], "int8", **grid), model.constant([127, -128], "int8", **grid)]
    total = model.tensor([2], "int8", **grid)
    model.operator("ADD", inputs, [total], "AddOptions")
    content = model.outputs(total).to_bytes()
    assert read_model(content).model.main.operands[1].values().tolist() == [0, -LARGEST]
    assert run_model(content, [np.zeros((1, 2), np.float32)], None).outputs[0][0, 0] == 0


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_an_implied_bias_scale_stays_a_positive_float32(scale, tmp_path):
    model = ModelBuilder()
    inputs = [model.input([1, 2], "int8", scale=scale), model.constant([[1, 2]], "int8", scale=scale)]
    output = model.tensor([1, 1], "int8", scale=1.0)
    model.operator("FULLY_CONNECTED", [*inputs, model.constant([0])], [output], "FullyConnectedOptions")
    path = model.outputs(output).save(tmp_path / "m.tflite")
    assert onert_cli.predict(path, np.zeros((1, 2), np.int8)).tolist() == [[0]]


def trained(stored, scale, step):
    """What is stored once every master weight has moved by `step`."""
    quantization = Quantization(np.float32(scale), np.zeros(len(scale), np.int64))
    operand = Operand("w", stored.shape, stored.dtype.name, stored, quantization)
    codec = make_codec(operand, np.zeros(stored.shape, np.float32), may_rescale=False)
    codec.reset()
    codec.master += step
    codec.project()
    return codec.encode().data.tolist()


def test_int32_weights_that_are_not_a_vector():
    assert trained(np.array(3, np.int32), [0.5], 1) == 5
    assert trained(np.zeros((2, 3), np.int32), [0.5, 0.25], 1) == [[2] * 3, [4] * 3]


@pytest.mark.parametrize(("dtype", "start"), [("uint32", 2**32 - 1), ("int32", -(2**31))])
def test_the_widest_integers_do_not_wrap_around(dtype, start):
    assert trained(np.array([start], dtype), [1], 1e10) == [np.iinfo(dtype).max]


def test_resizing_to_millions_of_rows_is_refused():
    model = ModelBuilder()
    inputs = [model.input([1, 2, 2, 1]), model.constant([2**20, 2])]
    model.outputs(model.add("RESIZE_BILINEAR", inputs, [], "ResizeBilinearOptions"))
    with pytest.raises(ModelError, match="cells in a side of a resized image"):
        run_model(model.to_bytes(), [np.zeros((1, 1, 2, 2, 1), np.float32)])


def test_a_png_chunk_that_claims_gigabytes_is_refused_under_a_memory_limit():
    assert [trial.outcome for trial in driver.run({"mask": range(1003, 1004)})] == ["refused"]


@pytest.mark.parametrize("seed", [90, 130, 137, 322, 1651, 4183, 5008])
def test_damaged_state_and_tensor_lists_work_or_are_refused(seed):
    (trial,) = driver.run({"stateful": range(seed, seed + 1)})
    assert trial.outcome in ("refused", "inspected", "predicted", "trained")


def test_a_lone_infinity_stays_through_training():
    codec = make_codec(Operand("w", (), "float32", np.array(-np.inf, "f4")), np.zeros((), "f4"), may_rescale=False)
    codec.reset()
    codec.master += 1
    codec.project()
    assert codec.values == codec.encode().data == -np.inf


@pytest.mark.parametrize(
    ("target", "seeds"),
    [
        ("detector", [65, 250, 426]),
        ("conversion", [5339, 5632, 6009]),
        ("model", [1741, 3519, 16247, 19755]),
        ("decoder", [302]),
        ("workbook", [1634]),
    ],
)
def test_mutants_that_were_findings_work_or_are_refused(target, seeds):
    for seed in seeds:
        (trial,) = driver.run({target: range(seed, seed + 1)})
        assert trial.outcome != "finding", trial
