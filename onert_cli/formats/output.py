"""Where a trained model goes, and in which format."""

import os
from collections.abc import Mapping
from pathlib import Path

from onert_cli.errors import OnertTrainError, UsageError
from onert_cli.files import atomic_file, check_destination
from onert_cli.formats.bundle import BUNDLE_SUFFIXES
from onert_cli.formats.c_array import CArray, is_c_source, new_c_source, open_c_array
from onert_cli.formats.conversion import convert
from onert_cli.formats.graphs import located
from onert_cli.formats.language_bundles import LITERTLM_SUFFIX, LanguageBundle
from onert_cli.formats.model_schemas import MODEL_SCHEMAS, is_model
from onert_cli.formats.package import Package, check_package_destination, write_package
from onert_cli.formats.reader import Container, ModelFile
from onert_cli.ir.mapping import pieces
from onert_cli.options import PathLike


def default_output(path: PathLike) -> Path:
    """NAME.trained.EXT beside a file, and NAME.trained beside a package folder."""
    path = Path(path)
    if not path.is_dir():
        return path.with_name(f"{path.stem}.trained{path.suffix}")
    folder = Path(os.path.abspath(path)) if path.name in ("", "..") else path
    return folder.parent / f"{folder.name}.trained"


def _named_format(path: PathLike) -> str | None:
    suffix = Path(path).suffix.lower().removeprefix(".")
    return suffix if suffix in MODEL_SCHEMAS else None


def output_format(file: ModelFile, path: PathLike) -> str:
    """A file whose suffix belies its content keeps both, since that is what its application loads."""
    named = _named_format(path)
    return file.format if named is None or named == _named_format(file.name) else named


def output_container(file: ModelFile, path: PathLike) -> Container | None:
    """A model goes back into what it came in, unless `path` names a bare file."""
    return None if _named_format(path) or is_c_source(Path(path)) else file.package


def check_output(file: ModelFile, path: PathLike) -> None:
    """Raise now for whatever would make `save_model` fail after training."""
    container = output_container(file, path)
    if isinstance(container, Package):
        with located(str(container.path)):
            check_package_destination(container, Path(path))
        return
    suffix = Path(path).suffix.lower()
    if container is None and suffix in (*BUNDLE_SUFFIXES, LITERTLM_SUFFIX) and suffix != Path(file.name).suffix.lower():
        raise UsageError(f"{path} would be no bundle, since {file.name} came in none. Name a .tflite or .circle file.")
    kinds = {suffix, container.path.suffix.lower()} if container else set()
    if LITERTLM_SUFFIX in kinds and kinds.intersection(BUNDLE_SUFFIXES):
        raise UsageError(f"{path} would be another kind of bundle than the model came in. Keep its suffix.")
    check_destination(path)
    if output_format(file, path) != file.format:
        convert(file, output_format(file, path))
    source_to_keep(file, path)


def source_to_keep(file: ModelFile, path: PathLike) -> CArray | None:
    """The C source that the model came in or, failing that, the one that it is written into."""
    if not is_c_source(Path(path)):
        return None
    if file.c_array is not None or not os.path.isfile(path):
        return file.c_array
    if not (content := Path(path).read_bytes()).strip() or is_model(content):
        return None
    try:
        return open_c_array(content, None)[0]
    except OnertTrainError:
        raise UsageError(f"{path} has no one model's array to replace, and would be lost. Name a new file.") from None


def save_model(file: ModelFile, changed: ModelFile, path: PathLike, beside: Mapping[str, bytes] | None = None) -> None:
    """Write a `changed` version of `file`: converted if `path` asks, and in its container if it came in one.

    `beside` has new contents for a bundle's other files.
    """
    container = output_container(file, path)
    if isinstance(container, Package):
        with located(str(container.path)):
            write_package(container, changed.content[:], Path(path))
        return
    content = convert(changed, output_format(file, path))
    if isinstance(container, LanguageBundle):
        with located(str(container.path)), atomic_file(path) as output:
            container.write(output, content)
        return
    if container is not None:
        content = container.holding(content[:], beside or {})
    elif is_c_source(Path(path)):
        kept = source_to_keep(file, path)
        content = kept.holding(content[:]) if kept else new_c_source(Path(path), content[:])
    with atomic_file(path) as output:
        output.writelines(pieces(content))
