"""Opens sentences against the inputs that take their tokens."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import numpy as np

from onert_cli.data.naming import Port
from onert_cli.data.readers import Given, Opened, Wanted
from onert_cli.data.shapes import show, squeeze
from onert_cli.data.text import tokenizers
from onert_cli.data.text.sentences import holds_sentences, read_sentences
from onert_cli.data.text.tokens import IDS, MASK, SEGMENTS, Tokens, TokenSource, padded
from onert_cli.errors import DataError, UsageError
from onert_cli.formats import ModelFile
from onert_cli.formats.input_metadata import BERT, REGEX, InputDescription
from onert_cli.ir import Array
from onert_cli.options import DataOptions

_ROLE_WORDS = {MASK: re.compile("(?i)mask"), SEGMENTS: re.compile("(?i)segment|type")}


class SentenceOpener:
    def __init__(self, file: ModelFile, described: InputDescription, options: DataOptions) -> None:
        self._file, self._described, self._options = file, described, options

    def takes(self, given: Given, wanted: Mapping[Port, Wanted]) -> bool:
        """Whether this is text, for inputs that could take tokens."""
        has_tokenizer = self._options.tokenizer is not None or self._described.tokenizer is not None
        types = [each.dtype for each in wanted.values()]
        # Keras leaves an embedding's input float unless it is told otherwise.
        if not has_tokenizer and not all(each.kind == "i" and each.itemsize > 2 for each in types):
            return False
        return holds_sentences(given, next(iter(wanted.values())), has_tokenizer)

    def open(self, given: Given, wanted: Mapping[Port, Wanted]) -> dict[Port, Opened]:
        tokenizer, roles = self._tokenizer, self._roles(wanted)
        first = next(port for port, role in roles.items() if role == IDS)
        if len(squeeze(wanted[first].shape)) != 1 or len({each.size for each in wanted.values()}) > 1:
            shapes = ", ".join(f"'{port.name}' takes {show(each.shape)}" for port, each in wanted.items())
            raise DataError(f"A sentence is one row of tokens, as long for each input, but {shapes}.")
        sentences = read_sentences(given, wanted[first])
        tokens = Tokens(sentences, tokenizer, wanted[first].size)
        origin = "metadata" if self._options.tokenizer is None else "flags"
        sources = {port: TokenSource(tokens, role, wanted[port].shape, origin) for port, role in roles.items()}
        if wanted[first].size is None and MASK not in roles.values():
            sources[first].warnings += (
                f"'{first.name}' takes any length and has no mask, so sentences are padded to {tokens.length:,} "
                "tokens. The application must pad them likewise.",
            )
        return {
            port: Opened(each, sentences.labels, are_from_table=sentences.are_labels_from_table)
            for port, each in sources.items()
        }

    def tokenize(self, wanted: Mapping[Port, Wanted], sentence: str) -> list[Array]:
        """One sentence, for each of the inputs."""
        roles, length = self._roles(wanted), next(iter(wanted.values())).size
        if length is None:
            raise DataError("The model takes sentences of any length, so give them all at once, as a list.")
        ids = np.array(self._tokenizer.framed(self._tokenizer.encode(sentence), length))
        return [padded(ids, roles[port], self._tokenizer, length) for port in wanted]

    @cached_property
    def _tokenizer(self) -> tokenizers.Tokenizer:
        if self._options.tokenizer is not None:
            return tokenizers.read_tokenizer(Path(os.path.expanduser(self._options.tokenizer)))
        if (stated := self._described.tokenizer) is None:
            raise UsageError(
                f"The data is text, but {self._file.name} has no tokenizer in its metadata. Give the application's "
                "with --tokenizer: a vocab.txt, a tokenizer.json or a SentencePiece model."
            )
        content, name = stated.content(self._file), f"{self._file.name}/{stated.member}"
        if stated.kind == REGEX:
            return tokenizers.Words(content, name, stated.delimiter)
        if stated.kind == BERT:
            return tokenizers.WordPieces(content, name)
        return tokenizers.SentencePieces(content, name, as_in_mediapipe=len(self._file.model.main.inputs) == 3)

    def _roles(self, wanted: Mapping[Port, Wanted]) -> dict[Port, str]:
        """By their names in the metadata, as the runtimes go, or else by their own."""
        stated = {port: self._described.names.get(port.position or 0, "") for port in wanted}
        for names in (stated, {port: " ".join(port.names) for port in wanted}):
            roles = {
                port: next((role for role, words in _ROLE_WORDS.items() if words.search(name)), IDS)
                for port, name in names.items()
            }
            if len(set(roles.values())) == len(roles) and IDS in roles.values():
                return roles
        if len(wanted) == 1:
            return dict.fromkeys(wanted, IDS)
        listed = ", ".join(f"'{port.name}'" for port in wanted)
        raise DataError(
            f"The names of the inputs ({listed}) do not say which take the ids, the mask and the segments. Give each "
            "an array, with --data NAME=PATH."
        )
