"""Tokenizers, by MediaPipe's rules where it has them."""

import re
import string
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

from onert_cli import extras, limits
from onert_cli.errors import DataError
from onert_cli.text_files import encoding_of

# What TensorFlow Lite's Model Maker cuts words at.
_USUAL_DELIMITER = r"[^\w\']+"
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_IDEOGRAPHS = (
    (0x3400, 0x4DBF),
    (0x4E00, 0x9FFF),
    (0xF900, 0xFAFF),
    (0x20000, 0x2A6DF),
    (0x2A700, 0x2CEAF),
    (0x2F800, 0x2FA1F),
)
_LONGEST_WORD_BYTES = 100


class Tokenizer(ABC):
    # For messages.
    title: str
    # The tokens around every sentence, which a long one keeps when it is cut.
    opening: Sequence[int] = ()
    closing: Sequence[int] = ()
    padding: int = 0
    unknown: int | None = None

    @abstractmethod
    def encode(self, sentence: str) -> list[int]: ...

    def framed(self, ids: Sequence[int], length: int) -> list[int]:
        return [*self.opening, *ids[: length - len(self.opening) - len(self.closing)], *self.closing]


class ReversibleTokenizer(Tokenizer):
    """One that loses nothing of a text, as a language model needs."""

    # The start token that models with such a tokenizer have, unless they say otherwise.
    usual_start: tuple[int, ...] = ()

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str: ...

    @abstractmethod
    def token_id(self, token: str) -> int | None: ...

    @abstractmethod
    def _token(self, index: int) -> str | None: ...

    def spell(self, ids: Sequence[int]) -> str:
        """With the names of special tokens."""
        return (self._token(ids[0]) or "") if len(ids) == 1 else self.decode(ids)

    def _known_ids(self, ids: Sequence[int]) -> list[int]:
        """A model's vocabulary is often rounded up past its tokenizer's."""
        return [index for index in ids if self._token(index) is not None]


def _lines(content: bytes, name: str) -> list[str]:
    """Only a line feed ends a line, since other breaks can be tokens."""
    text = content.decode(encoding_of(content, Path(name)))
    return [line.removesuffix("\r") for line in text.split("\n") if line]


def _require(ids: dict[str, int], name: str, *tokens: str) -> None:
    if missing := [token for token in tokens if token not in ids]:
        raise DataError(f"{name} is not a whole vocabulary: it lacks {missing[0]}.")


class Words(Tokenizer):
    """A vocabulary with a word and its number on each line. Case is kept."""

    title = "words"

    def __init__(self, content: bytes, name: str, delimiter: str = _USUAL_DELIMITER) -> None:
        self._ids = {}
        for number, line in enumerate(_lines(content, name), 1):
            if (entry := re.fullmatch(r"([^ ]*) (\d{1,9})\s*", line)) is None:
                raise DataError(f"{name}, line {number}: {line[:40]!r} is not a word and its number.")
            self._ids[entry[1]] = int(entry[2])
        _require(self._ids, name, "<PAD>", "<UNKNOWN>")
        try:
            # RE2, which the runtimes use, means ASCII by \w and \s.
            self._delimiter = re.compile(delimiter, re.ASCII)
        except (re.error, OverflowError, RecursionError) as error:
            raise DataError(f"{name}: the pattern between words, {delimiter!r}, cannot be used ({error}).") from None
        self.opening = [self._ids["<START>"]] if "<START>" in self._ids else []
        self.padding, self.unknown = self._ids["<PAD>"], self._ids["<UNKNOWN>"]

    def encode(self, sentence: str) -> list[int]:
        words = self._delimiter.split(sentence)[:: self._delimiter.groups + 1]
        return [self._ids.get(word, self._ids["<UNKNOWN>"]) for word in words if word]


class WordPieces(Tokenizer):
    """BERT's vocabulary, with a piece on each line. Only ASCII is lowered, and accents stay."""

    title = "BERT's word pieces"

    def __init__(self, content: bytes, name: str, may_keep_case: bool = False) -> None:
        self._ids = {piece: index for index, piece in enumerate(_lines(content, name))}
        _require(self._ids, name, "[CLS]", "[SEP]", "[UNK]")
        self._keeps_case = may_keep_case and all(letter in self._ids for letter in string.ascii_uppercase)
        self.opening, self.closing, self.unknown = [self._ids["[CLS]"]], [self._ids["[SEP]"]], self._ids["[UNK]"]

    def encode(self, sentence: str) -> list[int]:
        sentence = sentence if self._keeps_case else sentence.translate(_ASCII_LOWER)
        spaced = "".join(f" {character} " if _stands_alone(character) else character for character in sentence)
        return [piece for word in re.findall(r"[^ \t\n\f\r]+", spaced) for piece in self._pieces(word)]

    def _pieces(self, word: str) -> list[int]:
        """The longest known start, again and again. A word that this cannot spell is unknown as a whole."""
        pieces: list[int] = []
        if len(word.encode(errors="replace")) > _LONGEST_WORD_BYTES:
            return [self._ids["[UNK]"]]
        while word:
            mark = "##" * bool(pieces)
            end = next((end for end in range(len(word), 0, -1) if mark + word[:end] in self._ids), None)
            if end is None:
                return [self._ids["[UNK]"]]
            pieces.append(self._ids[mark + word[:end]])
            word = word[end:]
        return pieces


def _stands_alone(character: str) -> bool:
    if character.isascii():
        return character in string.punctuation
    return unicodedata.category(character)[0] == "P" or any(low <= ord(character) <= high for low, high in _IDEOGRAPHS)


class SentencePieces(ReversibleTokenizer):
    """With `as_in_mediapipe`, or a [CLS] among its pieces, sentences are framed as for BERT."""

    title = "SentencePiece's pieces"

    def __init__(self, content: bytes, name: str, as_in_mediapipe: bool = False) -> None:
        library = extras.require("sentencepiece", "text", f"The tokenizer in {name}")
        self._model, self._lowers = library.SentencePieceProcessor(), as_in_mediapipe
        try:
            self._model.LoadFromSerializedProto(content)
            marks, self.unknown = self._model.piece_to_id(["[CLS]", "[SEP]"]), self._model.unk_id()
        except (RuntimeError, ValueError, OSError):
            raise DataError(f"{name} is damaged, or is not a SentencePiece model.") from None
        if as_in_mediapipe or self.unknown not in marks:
            self.opening, self.closing = marks[:1], marks[1:]
        self.padding = 0 if as_in_mediapipe else max(0, self._model.pad_id())
        self.usual_start = (self._model.bos_id(),)

    def encode(self, sentence: str) -> list[int]:
        return list(self._model.encode(sentence.translate(_ASCII_LOWER) if self._lowers else sentence))

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._model.decode(self._known_ids(ids)))

    def token_id(self, token: str) -> int | None:
        return index if self._token(index := int(self._model.piece_to_id(token))) == token else None

    def _token(self, index: int) -> str | None:
        return self._model.id_to_piece(index) if 0 <= index < self._model.get_piece_size() else None


class HuggingFace(ReversibleTokenizer):
    """A tokenizer.json, which holds all of its own rules."""

    title = "tokens"

    def __init__(self, content: bytes, name: str) -> None:
        library, self._name = extras.require("tokenizers", "text", f"The tokenizer in {name}"), name
        try:
            stated = library.Tokenizer.from_str(content.decode(encoding_of(content, Path(name))))
            padding, stated.padding, stated.truncation = stated.padding, None, None
            self._compiled = stated.compile()
            framed, bare = list(self._compiled.encode("a").ids), self.encode("a")
        # It has no error of its own.
        except Exception as error:
            raise DataError(f"{name} is damaged, or is not a tokenizer.json ({error}).") from None
        start = next((at for at in range(len(framed)) if framed[at : at + len(bare)] == bare), 0)
        self.opening, self.closing = framed[:start], framed[start + len(bare) :]
        self.padding = padding.pad_id if padding else next(self._known("[PAD]", "<pad>"), 0)
        self.unknown = next(self._known("[UNK]", "<unk>"), None)

    def encode(self, sentence: str) -> list[int]:
        try:
            return list(self._compiled.encode(sentence, add_special_tokens=False).ids)
        except Exception as error:
            raise DataError(f"{self._name} cannot encode {sentence[:40]!r} ({error}).") from None

    def decode(self, ids: Sequence[int]) -> str:
        return str(self._compiled.decode(self._known_ids(ids), skip_special_tokens=False))

    def token_id(self, token: str) -> int | None:
        return next(self._known(token), None)

    def _token(self, index: int) -> str | None:
        token: str | None = self._compiled.id_to_token(index)
        return token

    def _known(self, *tokens: str) -> Iterator[int]:
        return (index for index in map(self._compiled.token_to_id, tokens) if index is not None)


def read_tokenizer(path: Path) -> Tokenizer:
    """A .json file, a .txt vocabulary of either kind, or else a SentencePiece model."""
    try:
        limits.VOCABULARY_BYTES.check(path.stat().st_size, str(path))
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None
    if path.suffix.lower() == ".json":
        return HuggingFace(content, str(path))
    if path.suffix.lower() not in (".txt", ""):
        return SentencePieces(content, str(path))
    if any(line.startswith(("<PAD> ", "<UNKNOWN> ")) for line in _lines(content, str(path))):
        return Words(content, str(path))
    return WordPieces(content, str(path), may_keep_case=True)
