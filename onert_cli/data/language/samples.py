"""Reads chats and texts from JSON lines, a JSON list, a table, text files or Python."""

import json
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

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
_SYSTEM, _CONTEXT = (SYSTEM, "system_prompt"), ("question", "input", "context")
_IN_A_MESSAGE = (*_ROLE, *_CONTENT, "weight")
# Nobody expects these to be trained on.
_ABOUT_A_RECORD = re.compile(r"(.*_)?(u?u?id|idx|index|source|category|split|lang(uage)?|url|date|meta(data)?)")
_STARTS_AS_RECORDS = re.compile(r'\s*\{\s*"(messages|prompt|instruction|text)"\s*:')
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
    # The keys of its record that held something else.
    unused: Sequence[str] = ()


def holds_language(given: Given) -> bool:
    """As opposed to arrays of tokens."""
    if not isinstance(given, str | os.PathLike):
        return isinstance(given, list | tuple) and (
            isinstance(first := next(iter(given), None), str | Mapping) or _is_chat(first)
        )
    path = Path(os.path.expanduser(given))
    return path.is_dir() or path.suffix.lower() in SUFFIXES or is_table(given)


def name_of(given: Given) -> str:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else "the samples"


def read_samples(given: Any, text_column: str | None = None) -> Iterator[Sample]:
    """With a `text_column`, that key or column is each sample's text."""
    if not isinstance(given, str | os.PathLike):
        if not isinstance(given, Iterable) and not hasattr(given, "__getitem__"):
            raise DataError("The samples of a language model are a file, a folder or a list.")
        yield from _parse(name_of(given), ((f"sample {at}", each) for at, each in enumerate(given)), text_column)
        return
    with located(given) as (path, _):
        if not path.is_dir():
            yield from _read_file(path, text_column)
            return
        files = [each for each in list_folder(path).files if not is_about_the_data(each)]
        files = [each for each in files if each.suffix.lower() in SUFFIXES]
        if not files:
            raise DataError(f"{path} holds no .jsonl, .json, .txt or .md file, and no table.")
        refuse_splits(path, files)
        for file in files:
            for sample in _read_file(path / file, text_column):
                place = str(file) if sample.is_file else f"{file}, {sample.place}"
                yield replace(sample, place=place)


def _read_file(path: Path, text_column: str | None) -> Iterator[Sample]:
    suffix = path.suffix.lower()
    if suffix in _PLAIN:
        text = read_text_file(path, limits.CORPUS_BYTES)
        if not _STARTS_AS_RECORDS.match(text):
            return iter([Sample(path.name, text=text, is_file=True)] if text.strip() else [])
    elif suffix not in SUFFIXES and not is_table(path):
        raise DataError(
            f"{path} is none of the files that a language model reads: .jsonl, .json, .txt, .md or a table."
        )
    is_json = suffix in (*_JSON_LINES, *_PLAIN, ".json")
    return _parse(str(path), _json_records(path) if is_json else _rows(path), text_column)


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
        if isinstance(value, dict) and list(value) == ["data"]:
            value = value["data"]
        if isinstance(value, list) and not _is_chat(value):
            yield from ((f"item {at + 1:,}", each) for at, each in enumerate(value))
        else:
            yield f"line {line:,}", value


def _rows(path: Path) -> Iterator[tuple[str, Any]]:
    with open_wordy_rows(path) as (_, rows):
        if (header := next(rows, None)) is None:
            return
        if twice := [name for name, count in Counter(header.cells).items() if name and count > 1]:
            raise DataError(f"{path} has two columns called {twice[0][:40]!r}. Rename or delete one.")
        for row in rows:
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
    keys = {str(key).strip().lower(): key for key in _present(record)}
    return next((keys[name] for name in names if name in keys), None)


def _present(record: Mapping[Any, Any]) -> dict[Any, Any]:
    """Merged data sets give every record all the keys, with null where it has none. pandas has NaN and arrays."""
    plain = {key: each.tolist() if isinstance(each, np.ndarray | np.generic) else each for key, each in record.items()}
    return {key: each for key, each in plain.items() if not _is_missing(each)}


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _as_sample(place: str, record: Any, text_column: str | None) -> Sample:
    if isinstance(record, str) or _is_chat(record):
        record = {text_column or "text": record} if isinstance(record, str) else {"messages": record}
    if not isinstance(record, Mapping):
        raise DataError(f"it should be an object with {_FORMS}.")
    record = _present(record)
    left = dict(record)

    def take(names: Sequence[str]) -> tuple[str, Any] | None:
        return None if (key := _key(left, names)) is None else (key, left.pop(key))

    if not text_column and (_key(record, _CHAT) or (_key(record, _PROMPT) and _key(record, _COMPLETION))):
        sample = Sample(place, _checked(_chat(take)))
    elif (found := take([(text_column or "text").lower()])) is None:
        keys = ", ".join(repr(str(key)[:40]) for key in list(record)[:8]) or "nothing"
        raise DataError(f"it has {keys}, and needs {repr(text_column) if text_column else _FORMS}.")
    elif not (sample := Sample(place, text=_text(*found))).text.strip():
        raise DataError(f"its '{found[0]}' is empty.")
    if text_column:
        return sample
    messages = (each for key, value in record.items() if key not in left and _is_chat(value) for each in value)
    in_messages = (key for each in messages for key in _filled_keys(each) if key.strip().lower() not in _IN_A_MESSAGE)
    return replace(sample, unused=[*_filled_keys(left), *in_messages])


def _filled_keys(record: Mapping[Any, Any]) -> list[str]:
    """Those that could be meant for training."""
    keys = (str(key) for key, value in _present(record).items() if not isinstance(value, Sized) or len(value))
    return [key for key in keys if not _ABOUT_A_RECORD.fullmatch(key.lower())]


def _chat(take: Callable[[Sequence[str]], tuple[str, Any] | None]) -> list[Message]:
    """`take` removes the record's first key of some names, and gives it with its value."""
    if (tools := take(["tools"])) and tools[1]:
        raise DataError("it has 'tools', and tool calls cannot be trained. Write them out as 'text'.")
    opening = [Message(SYSTEM, text)] if (found := take(_SYSTEM)) and (text := _text(*found)) else []
    if found := take(_CHAT):
        return opening + _messages(*found)
    question, answer = (
        _messages(*found) if _is_chat(found[1]) else [Message(role, _text(*found))]
        for found, role in ((take(_PROMPT), USER), (take(_COMPLETION), ASSISTANT))
        if found
    )
    contexts = (_text(*found) for name in _CONTEXT if (found := take([name])))
    question[-1] = question[-1]._replace(content="\n\n".join(filter(None, [question[-1].content, *contexts])))
    return opening + question + answer


def _messages(key: str, given: Any) -> list[Message]:
    if not isinstance(given, list | tuple) or not all(isinstance(each, Mapping) for each in given):
        raise DataError(f"its '{key}' should be a list of objects with 'role' and 'content'.")
    messages = []
    for each in map(_present, given):
        role = str(each.get(_key(each, _ROLE)))
        if each.get("tool_calls") or role.lower() not in _ROLES:
            what = "calls a tool" if each.get("tool_calls") else f"has the role {role[:40]!r}"
            raise DataError(f"a message {what}. Only the text of system, user and assistant can be trained.")
        if each.get("weight", 1) != 1 and _ROLES[role.lower()] == ASSISTANT:
            raise DataError("an answer has a 'weight', but every answer is trained alike. Remove it or the sample.")
        messages.append(Message(_ROLES[role.lower()], _text("content", each.get(_key(each, _CONTENT)))))
    return messages


def _text(key: str, value: Any) -> str:
    if isinstance(value, list) and all(isinstance(each, Mapping) and "text" in each for each in value):
        return "".join(_text(key, each["text"]) for each in value)
    if isinstance(value, bool) or not isinstance(value, str | int | float):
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
