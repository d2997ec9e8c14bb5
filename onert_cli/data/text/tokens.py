"""Sentences as the ids, mask and segments that a model's inputs take."""

import numpy as np

from onert_cli.data.source import Preparation, Source
from onert_cli.data.spool import Spool
from onert_cli.data.text.sentences import Sentences
from onert_cli.data.text.tokenizers import Tokenizer
from onert_cli.errors import DataError
from onert_cli.ir import Array, Shape

IDS, MASK, SEGMENTS = "ids", "mask", "segment_ids"
# For an input of any length. Position tables seldom go further.
_LONGEST = 512
_MANY_CUT, _MANY_UNKNOWN = 0.1, 0.5


class Tokens:
    """Each sentence's, made once."""

    def __init__(self, sentences: Sentences, tokenizer: Tokenizer, length: int | None) -> None:
        """With no `length`, the longest sentence sets it."""
        self.sentences, self.tokenizer, self._rows = sentences, tokenizer, Spool(np.int32)
        marks = len(tokenizer.opening) + len(tokenizer.closing)
        if (room := (length or _LONGEST) - marks) < 1:
            raise DataError(f"The model takes {length} tokens, which leaves no room for those of {sentences.name}.")
        self._cut = self._unknown = self._total = 0
        for index in range(len(sentences)):
            ids = tokenizer.encode(sentences.text(index))
            self._rows.append(tokenizer.framed(ids, room + marks))
            self._cut, self._total = self._cut + (len(ids) > room), self._total + len(ids)
            self._unknown += 0 if tokenizer.unknown is None else ids.count(tokenizer.unknown)
        self.length = length or max(1, int(self._rows.lengths.max()))

    def ids(self, index: int) -> Array:
        return self._rows.read(index)

    def remarks(self) -> tuple[list[str], list[str]]:
        """Notes and warnings."""
        name, count = self.sentences.name, len(self.sentences)
        notes, warnings = list[str](), list[str]()
        if self._cut:
            cut = f"{name}: {self._cut:,} of {count:,} sentences are cut at the model's {self.length:,} tokens."
            (warnings if self._cut > _MANY_CUT * count else notes).append(cut)
        if self._unknown > _MANY_UNKNOWN * self._total:
            warnings.append(
                f"{self._unknown / self._total:.0%} of the words in {name} are not in the model's vocabulary, so it "
                "cannot tell them apart. Check their language and their case."
            )
        return notes, warnings


def padded(ids: Array, role: str, tokenizer: Tokenizer, length: int) -> Array:
    row = np.full(length, tokenizer.padding if role == IDS else 0, np.int32)
    row[: len(ids)] = ids if role == IDS else role == MASK
    return row


class TokenSource(Source):
    dtype = np.dtype(np.int32)

    def __init__(self, tokens: Tokens, role: str, shape: Shape, origin: str) -> None:
        self.tokens, self._role, sentences = tokens, role, tokens.sentences
        self.name, self.is_by_file = sentences.name, sentences.is_by_file
        self.is_from_table = sentences.is_from_table
        self.sample_shape = tuple(tokens.length if length == -1 else length for length in shape)
        words = {IDS: f"{tokens.tokenizer.title}, padded to {tokens.length:,}", MASK: "1 for each token", SEGMENTS: "0"}
        self.preparation = Preparation(origin, words[role])
        if role == IDS:
            notes, warnings = tokens.remarks()
            self.notes, self.warnings = (*sentences.notes, *notes), (*sentences.warnings, *warnings)
            self.columns, self.left_out_columns = sentences.columns, sentences.left_out_columns

    def __len__(self) -> int:
        return len(self.tokens.sentences)

    def take(self, indices: Array) -> Array:
        tokens = self.tokens
        rows = [padded(tokens.ids(index), self._role, tokens.tokenizer, tokens.length) for index in indices.tolist()]
        return np.array(rows).reshape(len(indices), *self.sample_shape)

    def locate(self, index: int) -> str:
        return self.tokens.sentences.locate(index)

    def sentence(self, index: int) -> str:
        return self.tokens.sentences.text(index)
