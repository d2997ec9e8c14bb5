"""A model as an array in C source, as xxd and tflite-micro's tools write it. The text around the array is kept."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path

from onert_cli.errors import ModelError
from onert_cli.formats.bundle import choose_member
from onert_cli.formats.model_schemas import is_model

_HEADER_SUFFIXES = (".h", ".hh", ".hpp")
_SUFFIXES = (*_HEADER_SUFFIXES, ".c", ".cc", ".cpp", ".cxx", ".inc", ".ino")
_COMMENT_OR_STRING = re.compile(rb'//[^\r\n]*|/\*.*?(?:\*/|\Z)|"(?:[^"\\\r\n]|\\.)*"?|\'\\?"\'', re.DOTALL)
# Attributes, such as PROGMEM, may stand between the brackets and the equals sign.
_DECLARATION = re.compile(rb"\b(\w{1,200})\s{0,9}(?:\[[^][]{0,200}\][^][;{}=]{0,200}=?|=)\s{0,200}\{")
_VALUE = re.compile(rb"[^\s,]+")
_NUMBER = re.compile(rb"(-?)(0[xX][0-9a-fA-F]{1,4}|0[0-7]{0,4}|[1-9]\d{0,3})[uU]?")
_VALUES_IN_A_LINE = 12


@dataclass(frozen=True)
class CArray:
    # The source up to the array's opening brace, and from its closing one.
    front: bytes = field(repr=False)
    back: bytes = field(repr=False)
    name: str
    length: int
    # C++ refuses 0xff for a signed char.
    is_signed: bool
    # Whether another model in the source has the same length.
    has_twin: bool

    def holding(self, model: bytes) -> bytes:
        """The source with this model, and with its length wherever the old one's stood for this array."""
        line_end = b"\r\n" if b"\r\n" in self.front + self.back else b"\n"
        front, back = (self._with_length(part, len(model)) for part in (self.front, self.back))
        return front + _format_values(model, self.is_signed).replace(b"\n", line_end) + back

    @property
    def lists_names(self) -> bool:
        """Whether the source has an array of strings, as sketches have for their classes."""
        return bool(re.search(rb'\{\s*"[^"]*"\s*,\s*"', self.front + self.back))

    def _with_length(self, source: bytes, length: int) -> bytes:
        """Beside a twin, only this array's own brackets and names are meant."""
        name = re.escape(self.name.encode())
        own = rb"\b(?:%s\s*\[|(?i:%s_?(?:len|length|size))\s*=?)[\s({]*" % (name, name)
        lead = own if self.has_twin else rb"(?:[\[={]|\breturn|\bdefine\s+\w{1,200}|\barray<[\w: ]{1,40},)[\s(]{0,40}"
        for place in reversed(list(re.finditer(lead + _spelling(self.length), _without_comments(source)))):
            source = source[: place.start(1)] + b"%d" % length + source[place.end(1) :]
        return source


def _spelling(number: int) -> bytes:
    return rb"\b(%d|0[xX]0*(?i:%x))[uUlL]*\b" % (number, number)


def states(source: bytes, number: int) -> bool:
    return bool(re.search(_spelling(number), _without_comments(source)))


def is_c_source(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def open_c_array(source: bytes, asked: str | None) -> tuple[CArray, bytes]:
    code, end = _without_comments(source), 0
    spans: dict[str, tuple[int, int]] = {}
    while (declared := _DECLARATION.search(code, end)) is not None:
        end = code.find(b"}", declared.end())
        span = declared.end(), len(code) if end < 0 else end
        if _begins_as_model(code, *span):
            if end < 0:
                raise ModelError(f"the array '{declared[1].decode()}' is cut short: it has no closing brace")
            if spans.setdefault(declared[1].decode(), span) != span:
                raise ModelError(f"it defines the array '{declared[1].decode()}' twice; keep only the one in use")
        end = span[1]
    if not spans:
        raise ModelError(
            "it has no C array of a model's bytes in the form `TYPE NAME[] = {0x1c, ...}`, in ASCII or UTF-8. "
            "If it only declares one, name the source file that defines it"
        )
    name = choose_member(spans, asked, "The source")
    start, end = spans[name]
    model = bytes(value & 0xFF for value in _values(code, start, end))
    lengths = [sum(1 for _ in _VALUE.finditer(code, *span)) for other, span in spans.items() if other != name]
    is_signed = code.find(b"-", start, end) >= 0
    return CArray(source[:start], source[end:], name, len(model), is_signed, len(model) in lengths), model


def new_c_source(path: Path, model: bytes) -> bytes:
    """Named after its file. Both names are visible to other files, unless this is a header."""
    name = re.sub(r"\W+", "_", path.stem, flags=re.ASCII).strip("_")
    name = f"{name}_data" if name[:1].isalpha() else f"model_{name}_data".replace("__", "_")
    array, length = f"const unsigned char {name}[]", f"const unsigned int {name}_len"
    is_header = path.suffix.lower() in (*_HEADER_SUFFIXES, ".inc")
    lines = ["#pragma once", ""] if is_header else []
    lines += ["#ifndef __cplusplus", "#include <stdalign.h>", "#endif", ""]
    lines += [] if is_header else [f"extern {array};", f"extern {length};", ""]
    linkage = "static " * is_header
    lines += [f"alignas(16) {linkage}{array} = {{"]
    ending = f"}};\n{linkage}{length} = {len(model)};\n"
    return "\n".join(lines).encode() + _format_values(model, is_signed=False) + ending.encode()


def headers_beside(source: Path) -> list[Path]:
    return sorted(each for suffix in _HEADER_SUFFIXES for each in source.parent.glob(f"*{suffix}") if each.is_file())


def _without_comments(source: bytes) -> bytes:
    """Blanked out, as strings are too, so that everything else keeps its place."""
    return _COMMENT_OR_STRING.sub(lambda found: re.sub(rb"[^\n]", b" ", found[0]), source)


def _begins_as_model(code: bytes, start: int, end: int) -> bool:
    first = [_parse(found[0]) for found in islice(_VALUE.finditer(code, start, end), 8)]
    return is_model(bytes((value or 0) & 0xFF for value in first))


def _parse(text: bytes) -> int | None:
    if (number := _NUMBER.fullmatch(text)) is None:
        return None
    digits = number[2]
    value = int(number[1] + digits, 16 if digits[1:2] in (b"x", b"X") else 8 if digits[:1] == b"0" else 10)
    return value if -128 <= value <= 255 else None


def _values(code: bytes, start: int, end: int) -> Iterator[int]:
    # Millions of values have a few hundred spellings.
    parse = cache(_parse)
    for found in _VALUE.finditer(code, start, end):
        text = found[0]
        if (value := parse(text)) is None:
            line = code.count(b"\n", 0, found.start()) + 1
            raise ModelError(f"line {line}: {text[:40].decode('latin-1')!r} in the model's array is not a byte")
        yield value


def _format_values(model: bytes, is_signed: bool) -> bytes:
    cells = [b" %d," % (value - 256 * (value > 127)) if is_signed else b" 0x%02x," % value for value in range(256)]
    lines = (model[start : start + _VALUES_IN_A_LINE] for start in range(0, len(model), _VALUES_IN_A_LINE))
    return b"".join(b"\n " + b"".join([cells[value] for value in line]) for line in lines) + b"\n"
