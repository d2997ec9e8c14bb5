"""What a language bundle says about its prompts: the tokens that start and stop them, and the text around each turn."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from onert_cli import extras, limits
from onert_cli.errors import ModelError
from onert_cli.formats.language_bundles import METADATA, TOKENIZER_JSON, LanguageBundle

# A token's spelling, or some ids.
Token = str | tuple[int, ...]

# The fields of MediaPipe's LlmParameters, which .task files had before LlmMetadata.
_START_ID, _STOPS, _START, _BYTE_MAPPING, _TEMPLATE, _TEMPLATES = 4, 5, 6, 7, 8, 17
_ROLES = {1: "user", 2: "assistant", 3: "system"}
_SESSION_PREFIX, _PREFIX, _SUFFIX = 1, 2, 3
# LiteRT-LM has a template of its own for a Gemma 3 that brings none. The system's words open the user's first turn.
_GEMMA = (
    "{% set opening = messages[0].content ~ '\\n\\n' if messages[0].role == 'system' else '' %}"
    "{% for turn in messages if turn.role != 'system' %}"
    "<start_of_turn>{{ 'user' if turn.role == 'user' else 'model' }}\n"
    "{{ opening if loop.first }}{{ turn.content | trim }}<end_of_turn>\n"
    "{% endfor %}{{ '<start_of_turn>model\\n' }}"
)
# The size of the tokenizer.json comes before its compressed bytes.
_SIZE_BYTES = 8


class Affixes(NamedTuple):
    prefix: str = ""
    suffix: str = ""


@dataclass(frozen=True)
class LanguageMetadata:
    start: Token = ()
    stops: Sequence[Token] = ()
    # In Jinja. Without one, each turn stands between the affixes of its role, after the preamble.
    template: str = ""
    affixes: Mapping[str, Affixes] = field(default_factory=dict)
    preamble: str = ""
    # Whether the template is the file's own, which LiteRT-LM then renders.
    is_rendered_by_runtime: bool = False


def read_language_metadata(bundle: LanguageBundle) -> LanguageMetadata:
    if METADATA not in bundle.names():
        return LanguageMetadata()
    limits.TEMPLATE_BYTES.check(len(content := bundle.part(METADATA)), str(bundle.path))
    schema = extras.require("litert_lm_builder.runtime.proto.llm_metadata_pb2", "text", str(bundle.path))
    from google.protobuf.message import DecodeError

    try:
        fields = _fields(content[:])
        if any(isinstance(each, bytes) for each in fields.get(_STOPS, ())):
            return _from_parameters(fields)
        return _from_metadata(schema.LlmMetadata.FromString(content[:]))
    except (DecodeError, TypeError, UnicodeDecodeError):
        raise ModelError(f"{bundle.path}: its metadata is damaged.") from None
    except ModelError as error:
        raise ModelError(f"{bundle.path}: {error}") from None


def _from_metadata(stated: Any) -> LanguageMetadata:
    def token(union: Any) -> Token:
        return union.token_str or tuple(union.token_ids.ids)

    turns = stated.prompt_templates
    by_role = {"user": turns.user, "assistant": turns.model, "system": turns.system}
    return LanguageMetadata(
        token(stated.start_token),
        [*filter(None, map(token, stated.stop_tokens))],
        stated.jinja_prompt_template or _GEMMA * any(map(stated.llm_model_type.HasField, ("gemma3", "gemma3n"))),
        {role: Affixes(each.prefix, each.suffix) for role, each in by_role.items() if each.prefix or each.suffix},
        is_rendered_by_runtime=bool(stated.jinja_prompt_template),
    )


def _from_parameters(fields: Mapping[int, list[Any]]) -> LanguageMetadata:
    def text(of: Mapping[int, list[Any]], number: int) -> str:
        return str(of.get(number, [b""])[-1], "utf-8")

    def inner(of: Mapping[int, list[Any]], number: int) -> dict[int, list[Any]]:
        return _fields(b"".join(of.get(number, [])))

    if any(each not in (0, b"") for each in fields.get(_BYTE_MAPPING, ())):
        raise ModelError(
            "its tokenizer works on a mapping of bytes that only MediaPipe applies. Use the model's .litertlm file."
        )
    turns = {role: inner(inner(fields, _TEMPLATES), number) for number, role in _ROLES.items()}
    turns["user"] = turns["user"] or inner(fields, _TEMPLATE)
    return LanguageMetadata(
        text(fields, _START) or tuple(map(int, fields.get(_START_ID, [])[-1:])),
        [str(each, "utf-8") for each in fields[_STOPS] if each],
        affixes={role: Affixes(text(each, _PREFIX), text(each, _SUFFIX)) for role, each in turns.items() if each},
        preamble=text(turns["user"], _SESSION_PREFIX),
    )


def _fields(message: bytes) -> dict[int, list[Any]]:
    """By number, for a message whose schema no library ships."""
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.unknown_fields import UnknownFieldSet

    fields: dict[int, list[Any]] = {}
    for each in UnknownFieldSet(Empty.FromString(message)):
        fields.setdefault(each.field_number, []).append(each.data)
    return fields


def read_tokenizer_json(bundle: LanguageBundle) -> bytes:
    try:
        content = zlib.decompressobj().decompress(
            bundle.part(TOKENIZER_JSON)[_SIZE_BYTES:], limits.VOCABULARY_BYTES.most + 1
        )
    except zlib.error:
        raise ModelError(f"{bundle.path}: its tokenizer is damaged.") from None
    limits.VOCABULARY_BYTES.check(len(content), str(bundle.path))
    return content
