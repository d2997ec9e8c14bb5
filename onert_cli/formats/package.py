"""nnpackages: a folder or a zip that holds a model, metadata/MANIFEST and other files."""

import json
import os
import posixpath
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from onert_cli import limits
from onert_cli.errors import ModelError, OnertTrainError
from onert_cli.files import atomic_file, atomic_folder, check_destination, write_atomically
from onert_cli.formats import archive

MANIFEST = "metadata/MANIFEST"


@dataclass(frozen=True)
class Package:
    path: Path
    # The model's path from the package's root.
    model: str
    # For a zip: its bytes, and the folder in it that is the root ("" or "name/").
    zipped: bytes | None = field(default=None, repr=False)
    prefix: str = ""


def open_folder(path: Path) -> tuple[Package, bytes]:
    """The package and its model's bytes."""
    if not (path / MANIFEST).exists():
        raise ModelError(f"it is a folder without {MANIFEST}, so not an nnpackage; name a model file")
    model = _model_name(_file_inside(path, MANIFEST).read_bytes())
    return Package(path, model), _file_inside(path, model).read_bytes()


def _manifests(members: Iterable[str]) -> list[str]:
    return [name for name in members if MANIFEST in (name, name.partition("/")[2])]


def is_package(members: Iterable[str]) -> bool:
    return bool(_manifests(members))


def open_zip(path: Path, content: bytes, members: Mapping[str, bytes]) -> tuple[Package, bytes]:
    manifests = _manifests(members)
    if len(manifests) != 1:
        raise ModelError(f"it is a zip archive, but not an nnpackage with one {MANIFEST}")
    for name in members:
        _relative(name)
    prefix, model = manifests[0].removesuffix(MANIFEST), _model_name(members[manifests[0]])
    if prefix + model not in members:
        raise ModelError(f"the package has no file {model!r}")
    return Package(path, model, content, prefix), members[prefix + model]


def _model_name(manifest: bytes) -> str:
    try:
        entries = json.loads(manifest)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"{MANIFEST} is not valid JSON ({error})") from None
    models, configs = (_names(entries, key) for key in ("models", "configs"))
    if len(models) != 1:
        raise ModelError(f"{MANIFEST} lists {len(models)} models, and training takes one; name a model file")
    for config in configs:
        _relative(posixpath.join("metadata", config))
    return _relative(models[0])


def _names(entries: object, key: str) -> list[str]:
    names = entries.get(key, []) if isinstance(entries, dict) else None
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ModelError(f'{MANIFEST} must be a JSON object whose "{key}" is a list of file names')
    return names


def _relative(name: str) -> str:
    """`name` without detours, if it stays inside the package on any system."""
    normal = posixpath.normpath(name)
    if PureWindowsPath(normal).anchor or ".." in PureWindowsPath(normal).parts:
        raise ModelError(f"the path {name!r} leads outside the package")
    if any(character == "\0" or "\ud800" <= character <= "\udfff" for character in name):
        raise ModelError(f"{name!r} is not a valid file name")
    return normal


def _file_inside(root: Path, name: str) -> Path:
    path = Path(os.path.realpath(root / name))
    if not path.is_relative_to(os.path.realpath(root)):
        raise ModelError(f"{name!r} is a link that leads outside the package")
    if not path.is_file():
        raise ModelError(f"{name!r} in the package is {'not a file' if path.exists() else 'missing'}")
    return path


def _members(package: Package) -> dict[str, bytes]:
    """Everything in the package, by its path from the root. Folders end in a slash."""
    if package.zipped is not None:
        members = archive.unpack(package.zipped).items()
        inside = ((name, content) for name, content in members if name.startswith(package.prefix))
        return {name.removeprefix(package.prefix): content for name, content in inside if name != package.prefix}
    folders, files = [], {}
    try:
        for path in sorted(package.path.rglob("*")):
            name = _relative(path.relative_to(package.path).as_posix())
            if path.is_dir() and not path.is_symlink():
                folders.append(f"{name}/")
            else:
                files[name] = _file_inside(package.path, name)
        limits.PACKAGE_BYTES.check(sum(path.stat().st_size for path in files.values()), "its files")
        return dict.fromkeys(folders, b"") | {name: path.read_bytes() for name, path in files.items()}
    except OSError as error:
        raise ModelError(f"cannot read {error.filename}: {error.strerror}") from None


def _as_zip(package: Package, path: Path) -> bool:
    return path.suffix.lower() == ".zip" or (package.zipped is not None and path.suffix == package.path.suffix)


def check_package_destination(package: Package, path: Path) -> None:
    _members(package)
    if _as_zip(package, path) or not os.path.exists(path):
        check_destination(path)
    elif os.path.isfile(path / MANIFEST):
        check_destination(path / MANIFEST)
    elif os.path.isdir(path) and not any(path.glob("*")):
        check_destination(path / "model")
    else:
        raise OnertTrainError(f"Cannot write the package {path}: something else is there. Choose another name.")


def write_package(package: Package, model: bytes, path: Path) -> None:
    """The package with a new model, as a zip or a folder. Links become copies."""
    check_package_destination(package, path)
    members = _members(package) | {package.model: model}
    if not _as_zip(package, path):
        if os.path.isdir(path):
            _fill(path, members)
            return
        with atomic_folder(path) as folder:
            _fill(folder, members)
            for name in members if package.zipped is None else ():
                if not name.endswith("/"):
                    shutil.copymode(package.path / name, folder / name)
    elif package.zipped is None:
        write_atomically(path, archive.pack(members, {name: (package.path / name).stat().st_mode for name in members}))
    else:
        write_atomically(path, archive.repack(b"", package.zipped, {package.prefix + package.model: model}))


def _fill(folder: Path, members: dict[str, bytes]) -> None:
    """Nothing is deleted, and no file is replaced until all that differ have been written."""
    try:
        with ExitStack() as pending:
            for name, content in members.items():
                path = folder / _relative(name)
                (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
                if not name.endswith("/") and not (path.is_file() and path.read_bytes() == content):
                    file = pending.enter_context(atomic_file(path))
                    file.write(content)
                    file.flush()
    except OSError as error:
        raise OnertTrainError(f"Cannot write {error.filename}: {error.strerror}.") from None
