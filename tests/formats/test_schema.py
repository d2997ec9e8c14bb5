"""The committed schema tables against bindings that we did not write."""

import importlib
import pkgutil
import shutil
from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as litert_schema
from circle_schema.v0_10 import circle

from onert_cli import formats
from onert_cli.formats.flatbuffer import Table, encode
from onert_cli.formats.model_schemas import CIRCLE, TFLITE
from schema.generate import describe
from schema.sources import SOURCES

# flatc leaves deprecated fields out of its bindings.
RETIRED = {
    "ResizeBilinearOptions": {"new_height", "new_width"},
    "SignatureDef": {"deprecated_tag"},
    "SubGraph": {"data_format"},
}
CIRCLE_NAMES = {"adj_x": "adjoint_lhs", "adj_y": "adjoint_rhs"}


@pytest.fixture(scope="module", params=[TFLITE, CIRCLE], ids=lambda schema: schema.name)
def schema(request):
    return request.param


@pytest.fixture(scope="module")
def bindings(schema):
    if schema is TFLITE:
        return vars(litert_schema)
    modules = pkgutil.iter_modules(circle.__path__, f"{circle.__name__}.")
    return {name: value for each in modules for name, value in vars(importlib.import_module(each.name)).items()}


def attributes(schema, table):
    """Our fields, by the name that the bindings' object API gives them."""
    for name, field in schema.fields(table).items():
        if name not in RETIRED.get(table, ()):
            head, *rest = (CIRCLE_NAMES.get(name, name) if schema is CIRCLE else name).split("_")
            yield head + "".join(word.title() for word in rest), field


def read_back(bindings, table):
    content = encode(table)
    reader = bindings[table.kind]()
    reader.Init(content, flatbuffers.encode.Get(flatbuffers.packer.uoffset, content, 0))
    return bindings[f"{table.kind}T"].InitFromObj(reader)


def telling_value(field):
    """It reads differently in a type of another width or sign."""
    if field.type == "bool":
        return not field.default
    if field.type.startswith("float"):
        return -1.5
    limits = np.iinfo(field.type)
    return limits.min + 1 if limits.min else limits.max - 1


def test_tables_fields_and_defaults_are_the_same(schema, bindings):
    assert set(schema.tables) == {name for name in bindings if f"{name}Start" in bindings}
    for table in schema.tables:
        assert {name: field.default for name, field in attributes(schema, table)} == vars(bindings[f"{table}T"]())


def test_bindings_read_each_field_as_we_wrote_it(schema, bindings):
    for table in schema.tables:
        for name, field in attributes(schema, table):
            if field.kind == "union":
                tag = f"{field.name}_type"
                for number, member in list(schema.members(table, tag).items())[1:]:
                    found = read_back(bindings, Table(schema, table, {tag: number, field.name: Table(schema, member)}))
                    assert type(getattr(found, name)).__name__ == f"{member}T"
                continue
            if field.kind in ("table", "tables"):
                value = Table(schema, field.type)
                expected = f"{field.type}T"
            else:
                value = expected = b"text" if field.kind == "string" else telling_value(field)
            many = field.kind in ("vector", "tables")
            found = getattr(
                read_back(bindings, Table(schema, table, {field.name: [value] * 2 if many else value})), name
            )
            found = list(found) if many else [found]
            if isinstance(value, Table):
                found = [type(each).__name__ for each in found]
            assert found == [expected] * (2 if many else 1), (table, name)


def test_enums_are_the_same(schema, bindings):
    assert {"BuiltinOperator", "BuiltinOptions", "TensorType"} < set(schema.enums)
    for enum, members in schema.enums.items():
        assert members == {number: name for name, number in vars(bindings[enum]).items() if name[0] != "_"}


def test_every_options_table_has_a_layout_and_only_byte_fields_are_enums(schema):
    for table in schema.members("Operator", "builtin_options_type").values():
        for name, field in ({} if table == "NONE" else schema.fields(table)).items():
            assert bool(schema.members(table, name)) == (field.type == "int8" or table == "RoPEOptions"), name


@pytest.mark.parametrize("name", SOURCES)
def test_the_committed_table_is_what_make_schema_writes(name):
    if name not in ("tflite", "circle", "litertlm") and not shutil.which("flatc"):
        pytest.skip("needs flatc")
    assert (Path(formats.__file__).with_name("generated") / f"{name}.json").read_text() == describe(SOURCES[name])
