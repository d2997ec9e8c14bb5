"""Files that need another export are refused, with advice that can be followed."""

import numpy as np
import pytest

import onert_cli
from onert_cli.compiler.lowering import refuse_blockers
from onert_cli.errors import ModelError
from onert_cli.formats import read_model
from tests.streams.support import handle, with_variables
from tests.support.builder import ModelBuilder
from tests.support.samples import mlp


@pytest.mark.parametrize(
    ("opcode", "program_bytes", "compiler"),
    [("edgetpu-custom-op", 8, "Edge TPU"), ("ethos-u", 8, "Vela"), ("some-npu", 5000, "accelerator's")],
)
def test_a_compiled_file_is_sent_back_to_its_source(tmp_path, opcode, program_bytes, compiler):
    model = ModelBuilder()
    y = model.tensor([1, 2])
    model.operator(opcode, [model.add("TANH", [model.input([1, 2])], [1, 2])], [y]).customOptions = [0] * program_bytes
    path = model.outputs(y).save(tmp_path / "m.tflite")
    with pytest.raises(ModelError, match=f"Use the file from before the {compiler} compiler[^.]*.$"):
        onert_cli.predict(path, np.ones((1, 2)))
    assert "usable_tensors" not in onert_cli.inspect(path)


@pytest.mark.parametrize("depth", [1, 2])
def test_a_variable_that_a_branch_assigns_is_not_taken_for_weights(tmp_path, depth):
    model, variable = with_variables(total=np.zeros((1, 2)))
    x = model.input([1, 2])
    model.outputs(model.add("ADD", [x, model.add("READ_VARIABLE", [variable], [1, 2])], [1, 2]))
    for _ in range(depth):
        branches = dict.fromkeys(["then_subgraph_index", "else_subgraph_index"], len(model.model.subgraphs))
        model.operator("IF", [model.constant([True]), x], [], "IfOptions", **branches)
        model.start_subgraph()
        x = model.input([1, 2])
    model.operator("ASSIGN_VARIABLE", [handle(model, "total"), x], [])
    with pytest.raises(ModelError, match="assigns resource variables inside IF"):
        onert_cli.predict(model.save(tmp_path / "m.tflite"), np.ones((3, 2)))


def undecodable():
    model = mlp((4, 3))
    return model.outputs(model.add("Decode", model.graph.outputs, [1, 3]))


def test_a_tensor_without_a_name_is_not_suggested(tmp_path):
    model = undecodable()
    for tensor in model.graph.tensors[:-1]:
        tensor.name = ""
    path = model.save(tmp_path / "m.tflite")
    with pytest.raises(ModelError, match=r"Decode \(x1\).$"):
        onert_cli.predict(path, np.ones((1, 4)))
    assert "usable_tensors" not in onert_cli.inspect(path)


def test_the_advice_names_only_the_flag_of_the_caller():
    model = read_model(undecodable().to_bytes()).model
    with pytest.raises(ModelError, match=r"^[^-]*with --tensor NAME: 'layer0'.$"):
        refuse_blockers(model, model.main.outputs, "--tensor NAME")
