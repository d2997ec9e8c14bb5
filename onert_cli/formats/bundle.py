"""Zip archives of models as applications load them: MediaPipe's .task files and Teachable Machine's downloads."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from onert_cli import limits
from onert_cli.errors import ModelError, UsageError
from onert_cli.formats import archive
from onert_cli.formats.model_schemas import is_model

BUNDLE_SUFFIXES = (".task", ".zip")
# MediaPipe runs a member where it lies in the file, and pads its own bundles at the front so that it can.
MEMBER_ALIGNMENT = 16
_START = re.compile(rb"\0{0,64}PK\x03\x04")


@dataclass(frozen=True)
class Bundle:
    path: Path
    zipped: bytes = field(repr=False)
    # The model's name in its archive, after those of the bundles around that.
    route: tuple[str, ...]

    @property
    def model(self) -> str:
        return "/".join(self.route).lstrip("/")

    def beside(self, name: str) -> bytes | None:
        """A file in the model's folder."""
        return self._members().get(self._sibling(name))

    def companions(self) -> list[str]:
        """The files that may name the model's classes, or be other forms of it: all but a `labels.txt` of its own."""
        members, labels = self._members(), self._sibling("labels.txt")
        texts = [name for name in members if name != labels and re.search(r"(?i)label.*\.txt$|\.(h|cc|cpp)$", name)]
        sharers = [name for name, content in members.items() if labels in members and is_model(content)]
        return [name for name in (*texts, *sharers) if name != self.route[-1] and not name.startswith("__MACOSX")]

    def _members(self) -> dict[str, bytes]:
        """Of the model's own archive."""
        content = self.zipped
        for inner in self.route[:-1]:
            content = archive.unpack(content)[inner]
        return archive.unpack(content)

    def holding(self, model: bytes, beside: Mapping[str, bytes]) -> bytes:
        """The bundle with this model, and these files in its folder."""
        changes = {self._sibling(name): content for name, content in beside.items()} | {self.route[-1]: model}
        return _replace(self.zipped, self.route[:-1], changes)

    def _sibling(self, name: str) -> str:
        return posixpath.join(posixpath.dirname(self.route[-1]), name)


def is_zip(content: bytes) -> bool:
    return bool(_START.match(content))


def open_bundle(path: Path, content: bytes, members: Mapping[str, bytes], asked: str | None) -> tuple[Bundle, bytes]:
    models = {"/".join(route): (route, model) for route, model in _models(members, (), [len(content)])}
    if not models and (sources := [name for name in members if re.search(r"(?i)model.*\.(h|cc|cpp)$", name)]):
        largest = max(sources, key=lambda name: len(members[name]))
        raise ModelError(f"it is a zip archive of source code; unpack it, and name the model's file: {largest!r}")
    if not models:
        raise ModelError(
            "it is a zip archive, but not an nnpackage, and has no .tflite or .circle model in it; "
            "a Keras, TensorFlow.js or PyTorch model must be converted to TFLite first"
        )
    route, model = models[choose_member(models, asked, str(path))]
    return Bundle(path, content, route), model


def choose_member(names: Collection[str], asked: str | None, container: str) -> str:
    """By its whole name, or else without its folders, or without its suffix too."""
    found = [name for name in names if asked in (None, name)] or [
        name for name in names if asked in (PurePosixPath(name).name, PurePosixPath(name).stem)
    ]
    if len(found) == 1:
        return found[0]
    listed = ", ".join(f"'{name}'" for name in found or names)
    holds = f"holds {len(found)} models:" if found else f"has no model '{asked}'. It holds"
    raise UsageError(f"{container} {holds} {listed}. Choose one with --member NAME.")


def _models(
    members: Mapping[str, bytes], around: tuple[str, ...], sizes: list[int]
) -> Iterator[tuple[tuple[str, ...], bytes]]:
    """`sizes` gathers all that has been unpacked, so that small archives in a small archive stay within the limit."""
    limits.BUNDLE_DEPTH.check(len(around), "its zip archive")
    sizes += map(len, members.values())
    limits.UNPACKED_ZIP_BYTES.check(sum(sizes), "its zip archive")
    for name, content in members.items():
        if is_model(content):
            yield (*around, name), content
        elif name.lower().endswith(BUNDLE_SUFFIXES) and is_zip(content):
            yield from _models(archive.unpack(content), (*around, name), sizes)


def _replace(zipped: bytes, route: tuple[str, ...], changes: Mapping[str, bytes]) -> bytes:
    if route:
        changes = {route[0]: _replace(archive.unpack(zipped)[route[0]], route[1:], changes)}
    return archive.repack(b"", zipped, changes, MEMBER_ALIGNMENT)
