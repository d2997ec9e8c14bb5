"""LiteRT-LM's .litertlm files and MediaPipe's .task files for language: a model among its tokenizer and template.

Either may be larger than memory, so their parts are mapped or streamed.
"""

import copy
import struct
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import BinaryIO

from onert_cli import limits
from onert_cli.errors import ModelError
from onert_cli.formats import archive
from onert_cli.formats.bundle import MEMBER_ALIGNMENT, is_zip
from onert_cli.formats.flatbuffer import Flatbuffer, Table
from onert_cli.formats.schema import load_schema
from onert_cli.ir.mapping import PIECE_BYTES, Content, gathered, part_of, pieces, require_unchanged

LITERTLM_SUFFIX = ".litertlm"
# The parts go by their names in a .task file.
DECODER, EMBEDDER, PER_LAYER_EMBEDDER = "TF_LITE_PREFILL_DECODE", "TF_LITE_EMBEDDER", "TF_LITE_PER_LAYER_EMBEDDER"
SENTENCEPIECE, TOKENIZER_JSON, METADATA = "TOKENIZER_MODEL", "HF_TOKENIZER_ZLIB", "METADATA"
_WEIGHTS = "TF_LITE_WEIGHTS"

_SECTION_NAMES = {
    "SP_Tokenizer": SENTENCEPIECE,
    "HF_Tokenizer_Zlib": TOKENIZER_JSON,
    "LlmMetadataProto": METADATA,
    "TFLiteWeights": _WEIGHTS,
}
# The magic, the major version, and where the header ends.
_MAGIC, _PREAMBLE = b"LITERTLM", struct.Struct("<8sI12xQ")
_SECTION_ALIGNMENT = 16 << 10
_SPAN_FIELDS = ("begin_offset", "end_offset")


@dataclass(frozen=True)
class LanguageBundle(ABC):
    path: Path
    content: Content = field(repr=False)
    # The part that is trained.
    model: str = DECODER

    @abstractmethod
    def names(self) -> Collection[str]: ...

    @abstractmethod
    def part(self, name: str) -> Content: ...

    @abstractmethod
    def write(self, output: BinaryIO, model: Content) -> None:
        """With this model, and all else as it was."""


def open_language_bundle(path: Path, content: Content) -> LanguageBundle | None:
    if content[: len(_MAGIC)] == _MAGIC:
        bundle = _LiteRtLm(path, content)
        if DECODER not in bundle.names():
            raise ModelError(f"it holds no model that generates text, only {', '.join(bundle.names()) or 'a header'}")
        if _WEIGHTS in bundle.names():
            raise ModelError("its weights are in a TFLiteWeights section, apart from the model. Export it without one")
        return bundle
    return task if is_zip(content[:128]) and DECODER in (task := _Task(path, content)).names() else None


class _LiteRtLm(LanguageBundle):
    def _sections(self) -> list[Table]:
        if len(self.content) < _PREAMBLE.size:
            raise ModelError("it is cut short")
        _, version, end = _PREAMBLE.unpack(self.content[: _PREAMBLE.size])
        if version != 1:
            raise ModelError(f"it has version {version} of the .litertlm format, and only version 1 is known")
        limits.LITERTLM_HEADER_BYTES.check(end, "its header")
        listed = Flatbuffer(self.content[_PREAMBLE.size : end], load_schema("litertlm")).root["section_metadata"]
        sections: list[Table] = sorted(listed["objects"] if listed else [], key=lambda each: _span(each).start)
        for span in map(_span, sections):
            if not end <= span.start <= span.stop <= len(self.content):
                raise ModelError(
                    f"it is cut short or damaged: it has {len(self.content):,} bytes, "
                    f"and a section from byte {span.start:,} to {span.stop:,}"
                )
            end = span.stop
        return sections

    def names(self) -> Collection[str]:
        return [*map(_name, self._sections())]

    def _find(self, name: str) -> range:
        found = [_span(each) for each in self._sections() if _name(each) == name]
        if len(found) > 1:
            raise ModelError(f"it has {len(found)} sections for {name}, and a runtime could take any of them")
        return found[0]

    def part(self, name: str) -> Content:
        return part_of(self.content, self._find(name))

    def write(self, output: BinaryIO, model: Content) -> None:
        require_unchanged(self.content)
        old, sections = self._find(self.model), self._sections()
        end = old.start + len(model)
        later = [each for each in sections if _span(each).start >= old.stop]
        # Where the old bytes go on. If later sections must move, they do so by a multiple of the alignment.
        rest, padding = old.stop, 0
        if later and len(model) != len(old):
            rest = _span(later[0]).start
            padding = (rest - end) % _SECTION_ALIGNMENT
        header = bytearray(self.content[: _PREAMBLE.unpack(self.content[: _PREAMBLE.size])[2]])
        offsets = [(each, "end_offset", end) for each in sections if _span(each) == old]
        offsets += [(each, name, each[name] + end + padding - rest) for each in later for name in _SPAN_FIELDS]
        for section, name, offset in offsets:
            struct.pack_into("<Q", header, _PREAMBLE.size + section.positions[name], offset)
        output.write(header)
        output.writelines(pieces(self.content, len(header), old.start))
        output.writelines(pieces(model))
        output.write(bytes(padding))
        output.writelines(pieces(self.content, rest))


def _span(section: Table) -> range:
    return range(section["begin_offset"], section["end_offset"])


def _name(section: Table) -> str:
    kind = section.member("data_type")
    if kind != "TFLiteModel":
        return _SECTION_NAMES.get(kind, kind)
    values = (item["value"] for item in section["items"] if item.text("key").lower() == "model_type")
    return next((value.text("value").upper() for value in values if value and value.kind == "StringValue"), DECODER)


class _Task(LanguageBundle):
    def names(self) -> Collection[str]:
        with archive.opened(self.content) as zipped:
            return zipped.namelist()

    def _pieces(self, member: zipfile.ZipInfo) -> Iterator[bytes]:
        with archive.opened(self.content) as zipped:
            is_stored = member.compress_type == zipfile.ZIP_STORED
            limits.UNPACKED_ZIP_BYTES.check(0 if is_stored else member.file_size, "its zip archive")
            with archive.open_member(zipped, member) as stream:
                yield from iter(partial(stream.read, PIECE_BYTES), b"")

    def part(self, name: str) -> Content:
        with archive.opened(self.content) as zipped:
            member = zipped.getinfo(name)
        return gathered(self._pieces(member), member.file_size)

    def write(self, output: BinaryIO, model: Content) -> None:
        require_unchanged(self.content)
        with archive.opened(self.content) as old:
            members, comment = old.infolist(), old.comment
        with zipfile.ZipFile(output, "w") as new:
            new.comment = comment
            for member in members:
                twin, is_model = copy.copy(member), member.filename == self.model
                twin.file_size = len(model) if is_model else member.file_size
                archive.align(twin, new.start_dir, MEMBER_ALIGNMENT)
                with new.open(twin, "w") as stream:
                    stream.writelines(pieces(model) if is_model else self._pieces(member))
