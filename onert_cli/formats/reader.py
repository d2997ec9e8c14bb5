"""Opening a model file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from onert_cli import limits
from onert_cli.errors import ModelError, UsageError
from onert_cli.formats import archive
from onert_cli.formats.buffers import load_external_payloads, stored_bytes
from onert_cli.formats.bundle import Bundle, choose_member, is_zip, open_bundle
from onert_cli.formats.c_array import CArray, is_c_source, open_c_array
from onert_cli.formats.flatbuffer import Flatbuffer
from onert_cli.formats.graphs import located, read_graphs
from onert_cli.formats.language_bundles import LanguageBundle, open_language_bundle
from onert_cli.formats.model_schemas import MODEL_SCHEMAS, is_model
from onert_cli.formats.package import Package, is_package, open_folder, open_zip
from onert_cli.ir import Array, Model, TensorId
from onert_cli.ir.mapping import Content, read_or_map
from onert_cli.options import PathLike

Container = Package | Bundle | LanguageBundle

_LOOKALIKES = {
    rb"\Z": "it is empty",
    rb"version https://git-lfs": "it is a Git LFS pointer; fetch the model with `git lfs pull`",
    rb"\x89HDF": "it looks like a Keras HDF5 file; convert it to TFLite first",
    rb"PK\x03\x04": "it is a zip archive, perhaps a Keras or PyTorch model; convert or unpack it first",
    rb"\x08[\x01-\x14][\x12\x3a]": "it looks like an ONNX or TensorFlow protobuf; convert it first",
    rb"\x93NUMPY": "it is a NumPy array",
    rb"\x1f\x8b": "it is compressed with gzip; unpack it first",
    rb"(?i)\s*<(!doctype|html)": "it is a web page; download the raw file",
}


@dataclass(frozen=True, eq=False)
class ModelFile:
    # For messages.
    name: str
    # "circle" or "tflite", by the file's identifier.
    format: str
    content: Content = field(repr=False)
    model: Model = field(repr=False)
    metadata: Mapping[str, bytes] = field(repr=False)
    flatbuffer: Flatbuffer = field(repr=False)
    # Where the model's own bytes end, and where an appended zip begins.
    end: int
    zip_start: int | None
    # What it came in.
    package: Container | None = None
    c_array: CArray | None = None
    # After a conversion: the float bounds of MINIMUM and MAXIMUM, of which the file holds only what their grids reach.
    exact_bounds: Mapping[TensorId, Array] = field(default_factory=dict, repr=False)

    def entered_at(self, subgraph: int) -> "ModelFile":
        return replace(self, model=replace(self.model, entry=subgraph, feedback=()))

    def fed_back(self, pairs: tuple[tuple[int, int], ...]) -> "ModelFile":
        return replace(self, model=replace(self.model, feedback=pairs))

    def reread(self, content: Content) -> "ModelFile":
        """A changed copy of this file, entered by the same signature."""
        changed = replace(read_model(content), exact_bounds=self.exact_bounds)
        return changed.entered_at(self.model.entry).fed_back(self.model.feedback)


def read_model(source: PathLike | Content, member: str | None = None, may_be_bare: bool = False) -> ModelFile:
    """Load and validate a circle or TFLite model, bare or in a container. Whatever is wrong is a ModelError.

    `member` chooses among the models of a bundle or a C source file. Unless `may_be_bare`, it must have some.
    """
    if isinstance(source, Content):
        with located("the model"):
            return parse_model("the model", source)
    path = Path(source)
    with located(str(path)):
        try:
            container, content = _open(path, member)
        except OSError as error:
            raise ModelError(f"cannot read it: {error.strerror}") from None
    package = None if isinstance(container, CArray) else container
    name = str(path if package is None else path / package.model)
    with located(name):
        file = parse_model(name, content, package)
    if member is not None and not isinstance(container, Bundle | LanguageBundle | CArray) and not may_be_bare:
        raise UsageError(f"--member is for a file that holds several models, and {path} is one model.")
    return replace(file, c_array=container) if isinstance(container, CArray) else file


def _open(path: Path, member: str | None) -> tuple[Container | CArray | None, Content]:
    if path.is_dir():
        return open_folder(path)
    if is_c_source(path):
        limits.C_SOURCE_BYTES.check(path.stat().st_size, "its size")
    stored = read_or_map(path)
    if is_model(stored[:8]):
        return None, stored
    if (bundle := open_language_bundle(path, stored)) is not None:
        models = [name for name in bundle.names() if name.startswith("TF_LITE_")]
        chosen = bundle.model if member is None else choose_member(models, member, str(path))
        return replace(bundle, model=chosen), bundle.part(chosen)
    content = stored[:]
    if is_zip(content):
        members = archive.unpack(content)
        return open_zip(path, content, members) if is_package(members) else open_bundle(path, content, members, member)
    return open_c_array(content, member) if is_c_source(path) else (None, content)


def decode_model(content: Content) -> Flatbuffer:
    schema = next((each for each in MODEL_SCHEMAS.values() if content[4:8] == each.identifier), None)
    if schema is None:
        guesses = (guess for pattern, guess in _LOOKALIKES.items() if re.match(pattern, content[:4096]))
        found = f"expected the identifier CIR0 or TFL3 at byte 4, found {content[4:8]!r}"
        raise ModelError(f"not a circle or TFLite model: {next(guesses, found)}")
    flatbuffer = Flatbuffer(content, schema)
    load_external_payloads(flatbuffer)
    return flatbuffer


def parse_model(name: str, content: Content, package: Container | None = None) -> ModelFile:
    flatbuffer = decode_model(content)
    end = max(end for _, end in flatbuffer.spans)
    metadata = _metadata(flatbuffer)
    if "COMPRESSION_METADATA" in metadata:
        # Its buffers hold indices into tables of values, which can take as many bytes as the values would.
        raise ModelError(
            "its weights are compressed for tflite-micro. "
            "Train the file from before compression, and compress the result"
        )
    model = read_graphs(flatbuffer)
    zip_start = archive.appended_start(content, end)
    return ModelFile(name, flatbuffer.schema.name, content, model, metadata, flatbuffer, end, zip_start, package)


def _metadata(flatbuffer: Flatbuffer) -> dict[str, bytes]:
    root, metadata = flatbuffer.root, {}
    for entry in root["metadata"]:
        with located(f"metadata {entry.text('name')!r}"):
            stored = stored_bytes(root, entry)
        flatbuffer.spend(stored.size)
        metadata[entry.text("name")] = stored.tobytes()
    return metadata
