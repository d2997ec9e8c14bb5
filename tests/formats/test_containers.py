import re
import shutil
import subprocess
import zipfile

import numpy as np
import pytest

import onert_cli
from onert_cli.errors import ModelError, UsageError
from onert_cli.formats import read_model
from tests.deployment.support import CLASSES, PICTURES, pattern_model
from tests.support.model_files import unzipped, zipped
from tests.support.runtimes import run_litert
from tests.support.samples import mlp

MODEL, OTHER = mlp(ending="SOFTMAX").to_bytes(), mlp((4, 2)).to_bytes()
X = np.random.default_rng(0).normal(size=(24, 4)).astype(np.float32)
Y = np.arange(24) % 3
QUICK = {"epochs": 2, "lr": 0.01, "keep": "last"}


def fit(model, output=None, labels=Y, **options):
    return onert_cli.fit(model, X, labels, output, **QUICK, **options)


@pytest.fixture
def task(tmp_path):
    inner = b"\0\0" + zipped({"embedder.tflite": OTHER, "classifier.tflite": MODEL})
    (tmp_path / "gestures.task").write_bytes(b"\0\0" + zipped({"a.binarypb": b"odd", "inner.task": inner}))
    return tmp_path / "gestures.task"


@pytest.mark.parametrize("member", ["inner.task/classifier.tflite", "classifier.tflite", "classifier"])
def test_a_member_is_written_back_in_its_place(task, tmp_path, member):
    fit(task, tmp_path / "bare.tflite", member=member)
    assert fit(task, member=member)["output"] == str(tmp_path / "gestures.trained.task")
    content, trained = (tmp_path / "gestures.trained.task").read_bytes(), (tmp_path / "bare.tflite").read_bytes()
    outer = unzipped(content)
    assert (list(outer), outer["a.binarypb"]) == (["a.binarypb", "inner.task"], b"odd")
    assert unzipped(outer["inner.task"]) == {"embedder.tflite": OTHER, "classifier.tflite": trained}
    # MediaPipe runs a member where it lies.
    assert trained != MODEL
    assert content.index(trained) % 16 == content.index(OTHER) % 16 == 0


def test_the_members_are_listed_when_one_must_be_chosen(task, tmp_path):
    for member in (None, "detector"):
        with pytest.raises(UsageError, match=r"'inner.task/embedder.tflite', 'inner.task/classifier.tflite'.*--member"):
            onert_cli.inspect(task, member=member)
    assert "--member=embedder" in onert_cli.inspect(task, member="embedder")["fit_command"]
    (tmp_path / "m.tflite").write_bytes(MODEL)
    with pytest.raises(UsageError, match="is one model"):
        onert_cli.inspect(tmp_path / "m.tflite", member="classifier")
    with pytest.raises(UsageError, match="would be no bundle"):
        fit(tmp_path / "m.tflite", tmp_path / "out.task")


def test_teachable_machines_labels_are_read_and_rewritten(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "converted_tflite.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model_unquant.tflite", MODEL)
        archive.writestr("labels.txt", "0 Tea cup\n1 Lamp\n2 Book\n")
    names = np.array(["Tea cup", "Lamp", "Book"])[np.arange(24) % 3]
    assert onert_cli.evaluate(path, X, names)["loss"] == onert_cli.evaluate(path, X, np.arange(24) % 3)["loss"]
    fit(path, labels=["pen", "key"] * 12, classes=2)
    members = unzipped((tmp_path / "converted_tflite.trained.zip").read_bytes())
    assert members["labels.txt"] == b"0 key\n1 pen\n"
    assert np.size(run_litert(members["model_unquant.tflite"], [X[:1, None]])[0]) == 2
    assert sorted(each.suffix for each in tmp_path.iterdir()) == [".zip", ".zip"]


def test_teachable_machines_float_model_takes_pixels_from_minus_1_to_1(tmp_path):
    model = pattern_model(127.5, 127.5).to_bytes()
    (tmp_path / "tm.zip").write_bytes(zipped({"model_unquant.tflite": model, "labelmap.txt": b"a"}))
    result = onert_cli.fit(tmp_path / "tm.zip", PICTURES, CLASSES, classes=6, **QUICK)
    assert (result["preprocessing"][0]["std"], result["before"]["accuracy"]) == ([127.5], 1)
    assert any("keeps labelmap.txt" in each for each in result["warnings"])


def test_bundles_cannot_nest_without_end(tmp_path):
    content = zipped({"m.tflite": MODEL})
    for _ in range(5):
        content = zipped({"inner.task": content})
    (tmp_path / "deep.task").write_bytes(content)
    with pytest.raises(ModelError, match="limit of 4 bundles"):
        read_model(tmp_path / "deep.task")


def listed(model, form="0x{:02x}".format):
    return ",\n".join(", ".join(map(form, model[start : start + 12])) for start in range(0, len(model), 12))


SIZE = len(MODEL)
SOURCES = {
    "xxd": f"unsigned char net[] = {{\n{listed(MODEL)}\n}};\nunsigned int net_len = {SIZE};\n",
    "sized": f"// Für {{1, 2}}: x[] = {{\n#define NET_SIZE {SIZE}\nalignas(8) const unsigned char net[NET_SIZE] "
    f"__attribute__((used)) =\n{{ /* header */ {listed(MODEL, str)}, // end }}\n}};\nconst int net_len = NET_SIZE;\n",
    "signed": f"const signed char net[{SIZE}] = {{{listed(np.frombuffer(MODEL, 'i1'), str)}}};\nint net_len={SIZE}u;",
    "among others": f"const int sizes[] = {{1, 2}};\nconst char quote = '\"';\n#define TFLITE_SIZE {SIZE}\n"
    f"unsigned char net[TFLITE_SIZE] = {{{listed(MODEL)}}};\nunsigned net_len{{{SIZE}}};\n".replace("\n", "\r\n"),
}


def compiled(path, name, language="c++"):
    """The array's bytes, by its own length variable, as a compiler sees them."""
    if not (compiler := shutil.which("gcc")):
        pytest.skip("there is no compiler")
    program = f'#include <stdio.h>\n#include "{path}"\n'
    program += f"int main(void) {{ fwrite({name}, 1, {name}_len, stdout); return {name}_len != sizeof {name}; }}"
    command = [compiler, "-x", language, "-Wall", "-Werror", "-o", path.with_suffix(".out"), "-"]
    subprocess.run(command, input=program.encode(), check=True)
    return subprocess.run([path.with_suffix(".out")], capture_output=True, check=True).stdout


@pytest.mark.parametrize("form", SOURCES)
def test_a_written_array_compiles_to_the_model_and_the_rest_is_kept(tmp_path, form):
    (source := tmp_path / "net.h").write_bytes(SOURCES[form].encode("cp1252"))
    assert read_model(source).content == MODEL
    for output in ("out.h", "out.tflite"):
        fit(source, tmp_path / output, np.arange(24) % 5, classes=5)
    trained = (tmp_path / "out.tflite").read_bytes()
    assert len(trained) != SIZE
    assert compiled(tmp_path / "out.h", "net") == trained

    def around(path):
        return re.sub(rb"(?s)(net\[.*?\{).{999,}?(\};)", rb"\1\2", path.read_bytes())

    assert around(tmp_path / "out.h").replace(b"%d" % len(trained), b"%d" % SIZE) == around(source)


def test_a_twin_of_the_same_length_keeps_its_own(tmp_path):
    (source := tmp_path / "nets.h").write_text(SOURCES["xxd"] + SOURCES["xxd"].replace("net", "net2"))
    fit(source, tmp_path / "out.h", member="net", classes=5)
    assert compiled(tmp_path / "out.h", "net2") == MODEL != compiled(tmp_path / "out.h", "net")


def test_a_bare_model_goes_into_the_source_that_is_named_as_its_output(tmp_path):
    (tmp_path / "m.tflite").write_bytes(OTHER)
    (tmp_path / "app.h").write_text('const char *names[] = {"a", "b"};\n' + SOURCES["xxd"])
    result = fit(tmp_path / "m.tflite", tmp_path / "app.h", classes=3)
    assert compiled(tmp_path / "app.h", "net") == read_model(tmp_path / "app.h").content != MODEL
    assert any("keeps its list of names" in each for each in result["warnings"])
    (tmp_path / "main.cc").write_text("int main() {}")
    with pytest.raises(UsageError, match="would be lost"):
        fit(tmp_path / "m.tflite", tmp_path / "main.cc", classes=3)


@pytest.mark.parametrize(
    ("name", "array", "language"),
    [("out.h", "out_data", "c"), ("2 é;int.cc", "model_2_int_data", "c++")],
)
def test_a_bare_model_can_be_written_as_source(tmp_path, name, array, language):
    (tmp_path / "m.tflite").write_bytes(MODEL)
    onert_cli.fit(tmp_path / "m.tflite", X, np.arange(24) % 3, tmp_path / name, epochs=0)
    assert compiled(tmp_path / name, array, language) == read_model(tmp_path / name).content == MODEL


def test_a_header_that_states_the_old_length_gets_a_warning(tmp_path):
    (tmp_path / "net.cc").write_text(SOURCES["xxd"])
    (tmp_path / "net.h").write_text(f"constexpr unsigned net_size = {SIZE};\nextern unsigned char net[];\n")
    assert any(f"net.h says {SIZE}" in each for each in fit(tmp_path / "net.cc", classes=5)["warnings"])
    with pytest.raises(ModelError, match="name the source file that defines it"):
        read_model(tmp_path / "net.h")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:2000], "no closing brace"),
        (lambda text: text.replace(",\n", ",\n0x100, ", 1), "line 3: '0x100' in the model's array is not a byte"),
        (lambda text: text.replace(",\n", ",\n#ifdef A\n", 1), "line 3: '#ifdef'"),
        (lambda text: text * 2, "defines the array 'net' twice"),
    ],
)
def test_bad_source_is_named_with_its_line(tmp_path, change, message):
    (tmp_path / "net.cc").write_text(change(SOURCES["xxd"]))
    with pytest.raises(ModelError, match=f"net.cc: .*{message}"):
        read_model(tmp_path / "net.cc")


def test_a_binary_model_under_a_c_name_still_opens(tmp_path):
    (tmp_path / "out.h").write_bytes(MODEL)
    assert read_model(tmp_path / "out.h").content == MODEL
