"""Text files with a class name on each line, as given by a flag or lying beside a model or in its package."""

import os
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from onert_cli import limits
from onert_cli.errors import DataError
from onert_cli.formats import archive
from onert_cli.formats.bundle import Bundle
from onert_cli.formats.language_bundles import LanguageBundle
from onert_cli.formats.reader import ModelFile
from onert_cli.options import PathLike
from onert_cli.text_files import encoding_of

USUAL_NAME = "labels.txt"
_NUMBERED = re.compile(r"(\d{1,9})(\s*[:,]\s*|\s+)(\S.*)")


@dataclass(frozen=True)
class LabelFile:
    path: Path
    names: tuple[str, ...]
    # What stands between a line's index and its name, in a file that has indices.
    separator: str | None = None
    encoding: str = "utf-8"
    line_end: str = "\n"

    def encode(self) -> bytes:
        starts = ("" if self.separator is None else f"{index}{self.separator}" for index in range(len(self.names)))
        text = "".join(f"{start}{name}{self.line_end}" for start, name in zip(starts, self.names, strict=True))
        try:
            return text.encode(self.encoding)
        except UnicodeEncodeError:
            return text.encode(errors="replace")


def require_one_line(names: Sequence[str]) -> None:
    for name in names:
        if "\n" in name or "\r" in name:
            raise DataError(f"The class name {name!r} has a line break, which a label file cannot hold.")


def read_label_file(path: Path) -> LabelFile:
    limits.LABEL_FILE_BYTES.check(path.stat().st_size, str(path))
    return _parse(path, path.read_bytes())


def read_packaged_labels(file: ModelFile) -> LabelFile | None:
    """The `labels.txt` in an nnpackage or a bundle: beside its model, or at the package's root."""
    if (package := file.package) is None or isinstance(package, LanguageBundle):
        return None
    if isinstance(package, Bundle):
        if (content := package.beside(USUAL_NAME)) is None:
            return None
        limits.LABEL_FILE_BYTES.check(len(content), USUAL_NAME)
        return _parse(package.path / USUAL_NAME, content)
    members = {} if package.zipped is None else archive.unpack(package.zipped)
    for name in (posixpath.join(posixpath.dirname(package.model), USUAL_NAME), USUAL_NAME):
        if (content := members.get(package.prefix + name)) is not None:
            limits.LABEL_FILE_BYTES.check(len(content), name)
            return _parse(package.path / name, content)
        if os.path.isfile(package.path / name):
            return read_label_file(package.path / name)
    return None


def _parse(path: Path, content: bytes) -> LabelFile:
    encoding = encoding_of(content, path)
    text = content.decode(encoding)
    lines = [line.strip() for line in re.split(r"\r*\n|\r", text.strip())]
    file = LabelFile(path, tuple(lines), None, encoding, "\r\n" if "\r\n" in text else "\n")
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    by_index = {int(match[1]): match[3] for match in numbered}
    if sorted(by_index) != list(range(len(lines))):
        return file
    return replace(file, names=tuple(by_index[index] for index in range(len(lines))), separator=numbered[0][2])


def own_label_path(model: PathLike, position: int) -> Path:
    """For the output at `position`. Unlike `labels.txt`, it cannot be taken for another model's."""
    path = Path(os.path.abspath(model))
    stem = path.name if path.is_dir() else path.stem
    return path.with_name(f"{stem}.labels{position or ''}.txt")


def label_paths(model: PathLike, position: int) -> list[Path]:
    """Those beside the model that exist, its own first."""
    own = own_label_path(model, position)
    return [path for path in (own, own.with_name(USUAL_NAME)) if os.path.isfile(path)]


def model_path(file: ModelFile) -> Path:
    return Path(file.name) if file.package is None else file.package.path
