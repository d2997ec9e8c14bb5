"""Reads chats and texts from JSON lines, a JSON list, a table, text files or Python."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from onert_cli import limits
from onert_cli.data.readers import Given, is_table
from onert_cli.data.readers.folders import is_about_the_data, list_folder, refuse_splits
from onert_cli.data.readers.opening import located
from onert_cli.data.readers.tables.files import TABLE_SUFFIXES
from onert_cli.data.readers.tables.wordy import open_wordy_rows
from onert_cli.errors import DataError
from onert_cli.text_files import open_text_file, read_text_file

SYSTEM, USER, ASSISTANT = "system", "user", "assistant"

_JSON_LINES, _PLAIN = (".jsonl", ".ndjson"), (".txt", ".md")
SUFFIXES = (*_JSON_LINES, *_PLAIN, ".json", *TABLE_SUFFIXES)
_ROLES = {
    **dict.fromkeys([SYSTEM, "developer"], SYSTEM),
    **dict.fromkeys([USER, "human"], USER),
    **dict.fromkeys([ASSISTANT, "model", "gpt", "bot"], ASSISTANT),
}
# The usual names of each part, the first of which is ours.
_CHAT, _ROLE, _CONTENT = ("messages", "conversations", "conversation"), ("role", "from"), ("content", "value")
_PROMPT, _COMPLETION = ("prompt", "instruction", "question", "input"), ("completion", "response", "output", "answer")
_CONTEXT = ("input", "context")
_FORMS = "'prompt' and 'completion', 'messages', or 'text'"


class Message(NamedTuple):
    role: str
    content: str


@dataclass(frozen=True)
class Sample:
    # Where its user finds it.
    place: str
    # A chat that ends with an answer, or else a text.
    messages: Sequence[Message] = ()
    text: str = ""
    # A whole file is meant to be cut into windows.
    is_file: bool = False


def holds_language(given: Given) -> bool:
    """As opposed to arrays of tokens."""
    if not isinstance(given, str | os.PathLike):
        return isinstance(given, list | tuple) and isinstance(next(iter(given), None), str | Mapping)
    path = Path(os.path.expanduser(given))
    return path.is_dir() or path.suffix.lower() in SUFFIXES or is_table(given)


def name_of(given: Given) -> str:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else "the samples"


def read_samples(given: Any, text_column: str | None = None) -> Iterator[Sample]:
    """With a `text_column`, that key or column is each sample's text."""
    if not isinstance(given, str | os.PathLike):
        yield from _parse(name_of(given), ((f"sample {at}", each) for at, each in enumerate(given)), text_column)
        return
    with located(given) as (path, _):
        if not path.is_dir():
            yield from _read_file(path, text_column)
            return
        files = [each for each in list_folder(path).files if not is_about_the_data(each)]
        files = [each for each in files if each.suffix.lower() in (*_JSON_LINES, *_PLAIN)]
        if not files:
            raise DataError(f"{path} holds no .jsonl, .txt or .md file.")
        refuse_splits(path, files)
        for file in files:
            for sample in _read_file(path / file, text_column):
                place = str(file) if sample.is_file else f"{file}, {sample.place}"
                yield Sample(place, sample.messages, sample.text, sample.is_file)


def _read_file(path: Path, text_column: str | None) -> Iterator[Sample]:
    suffix = path.suffix.lower()
    if suffix in _PLAIN:
        text = read_text_file(path, limits.CORPUS_BYTES)
        return iter([Sample(path.name, text=text, is_file=True)] if text.strip() else [])
    return _parse(str(path), _json_records(path) if suffix in (*_JSON_LINES, ".json") else _rows(path), text_column)


def _json_records(path: Path) -> Iterator[tuple[str, Any]]:
    """Values one after another, each on its line or spread over several. A list is its items."""
    limits.CORPUS_BYTES.check(path.stat().st_size, str(path))
    with open_text_file(path) as file:
        text = file.read()
    decoder, start, end, line = json.JSONDecoder(strict=False), 0, 0, 1
    while True:
        while text[end : end + 1] in (" ", "\t", "\r", "\n", ",", "\ufeff"):
            end += 1
        if end == len(text):
            return
        line, start = line + text.count("\n", start, end), end
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise DataError(
                f"{path}, line {line:,}: this is not JSON ({error.msg}, in line {error.lineno:,})."
            ) from None
        except (RecursionError, ValueError):
            raise DataError(f"{path}, line {line:,}: it is nested too deeply, or has a huge number.") from None
        if isinstance(value, list) and not _is_chat(value):
            yield from ((f"item {at + 1:,}", each) for at, each in enumerate(value))
        else:
            yield f"line {line:,}", value


def _rows(path: Path) -> Iterator[tuple[str, Any]]:
    with open_wordy_rows(path) as (_, rows):
        header = next(rows, None)
        for row in rows if header else ():
            assert header is not None
            if any(row.cells[len(header.cells) :]):
                raise DataError(f"{path}, row {row.number}: it has more cells than headings. Quote its text.")
            yield f"row {row.number:,}", {name: row.cell(at) for at, name in enumerate(header.cells)}


def _is_chat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], Mapping) and bool(_key(value[0], _ROLE))


def _parse(name: str, records: Iterable[tuple[str, Any]], text_column: str | None) -> Iterator[Sample]:
    for place, record in records:
        try:
            yield _as_sample(place, record, text_column)
        except DataError as error:
            raise DataError(f"{name}, {place}: {error}") from None


def _key(record: Mapping[Any, Any], names: Sequence[str]) -> str | None:
    """Tables and merged data sets give every record all the keys, with null where it has none."""
    keys = {str(key).strip().lower(): key for key, value in record.items() if value is not None}
    return next((keys[name] for name in names if name in keys), None)


def _as_sample(place: str, record: Any, text_column: str | None) -> Sample:
    if isinstance(record, str) or _is_chat(record):
        record = {text_column or "text": record} if isinstance(record, str) else {"messages": record}
    if not isinstance(record, Mapping):
        raise DataError(f"it should be an object with {_FORMS}.")
    if (messages := None if text_column else _find_chat(record)) is not None:
        return Sample(place, _checked(messages))
    if (key := _key(record, [(text_column or "text").lower()])) is None:
        found = ", ".join(repr(str(key)[:40]) for key in list(record)[:8]) or "nothing"
        raise DataError(f"it has {found}, and needs {repr(text_column) if text_column else _FORMS}.")
    if not (text := _text(record[key], key)).strip():
        raise DataError(f"its '{key}' is empty.")
    return Sample(place, text=text)


def _find_chat(record: Mapping[Any, Any]) -> list[Message] | None:
    if record.get("tools"):
        raise DataError("it has 'tools', and tool calls cannot be trained. Write them out as 'text'.")
    system = _text(record[key], key) if (key := _key(record, [SYSTEM])) else ""
    opening = [Message(SYSTEM, system)] if system else []
    if key := _key(record, _CHAT):
        return opening + _messages(record[key], key)
    prompt, completion = _key(record, _PROMPT), _key(record, _COMPLETION)
    if prompt is None or completion is None:
        return None
    question, answer = (
        _messages(record[key], key) if _is_chat(record[key]) else [Message(role, _text(record[key], key))]
        for key, role in ((prompt, USER), (completion, ASSISTANT))
    )
    if (key := _key(record, _CONTEXT)) not in (None, prompt) and (context := _text(record[key], key)):
        question[-1] = question[-1]._replace(content=f"{question[-1].content}\n\n{context}")
    return opening + question + answer


def _messages(given: Any, key: str) -> list[Message]:
    if not isinstance(given, list | tuple) or not all(isinstance(each, Mapping) for each in given):
        raise DataError(f"its '{key}' should be a list of objects with 'role' and 'content'.")
    messages = []
    for each in given:
        role = str(each.get(_key(each, _ROLE)))
        if each.get("tool_calls") or role.lower() not in _ROLES:
            what = "calls a tool" if each.get("tool_calls") else f"has the role {role[:40]!r}"
            raise DataError(f"a message {what}. Only the text of system, user and assistant can be trained.")
        messages.append(Message(_ROLES[role.lower()], _text(each.get(_key(each, _CONTENT)), "content")))
    return messages


def _text(value: Any, key: str | None) -> str:
    if isinstance(value, list) and all(isinstance(each, Mapping) and "text" in each for each in value):
        return "".join(_text(each["text"], key) for each in value)
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise DataError(f"its '{key}' should be text in quotes, not {repr(value)[:40]}.")
    try:
        return str(value).encode().decode().replace("\r\n", "\n")
    except UnicodeEncodeError:
        raise DataError(
            f"its '{key}' holds half of a character, as a text does that was cut inside an emoji."
        ) from None


def _checked(messages: list[Message]) -> list[Message]:
    """What follows the last answer has nothing to teach."""
    answers = [at for at, each in enumerate(messages) if each.role == ASSISTANT]
    if not answers:
        raise DataError("it has no message of the assistant, so there is nothing to learn from it.")
    if any(not messages[at].content.strip() for at in answers):
        raise DataError("an answer is empty. Fill it in or delete the sample.")
    return messages[: answers[-1] + 1]
