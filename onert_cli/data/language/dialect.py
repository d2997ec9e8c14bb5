"""How one model's runtime turns text and chats into tokens, and which of those the model is to give itself."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from onert_cli.data.language.samples import ASSISTANT, USER, Message
from onert_cli.data.language.templates import Chat, RefusedChatError, Template, Verbatim
from onert_cli.data.text.tokenizers import ReversibleTokenizer

# Stands for an earlier answer while its chat is rendered. No text has these private characters.
_MARK = "\U0010fff0answer\U0010fff1"
_CHARACTERS_AT_ONCE = 1 << 18
# Tokenizers cut here anyway, so a text may be encoded in such parts.
_LINE_START = re.compile(r"(?<=\S\n)(?=\S)")


@dataclass(frozen=True)
class Dialect:
    """In the lists that it gives, a token that the model only reads is stored as ~id."""

    tokenizer: ReversibleTokenizer
    template: Template
    start: Sequence[int]
    # Generation ends with any of these.
    stops: Sequence[Sequence[int]]
    # "metadata" or "flags".
    origin: str
    # A bundle's runtime sends the start token before any prompt, even one that begins with it.
    always_starts: bool

    @property
    def end_of_text(self) -> list[int]:
        return list(self.stops[0]) if self.stops else []

    @cached_property
    def end_of_answer(self) -> list[int]:
        """What the template puts after an answer, as far as the first stop."""
        try:
            (text,) = self.template.render([[Message(USER, "a"), Message(ASSISTANT, _MARK), Message(USER, _MARK)]])
        except RefusedChatError:
            return self.end_of_text
        between = self._encode([*text.split(_MARK), ""][1])
        ends = (between[:count] for count in range(1, len(between) + 1))
        return next((each for each in ends if self.stop_in(each)), self.end_of_text)

    def _encode(self, rendered: str) -> list[int]:
        """SentencePiece would spell a control token out, such as the stop that a template writes after a turn."""
        stop = self.tokenizer.spell(self.end_of_text) if len(self.end_of_text) == 1 else ""
        if not stop or self.end_of_text[0] in self.tokenizer.encode(stop):
            return self.tokenizer.encode(rendered)
        first, *others = map(self.tokenizer.encode, rendered.split(stop))
        return [*first, *(token for part in others for token in (*self.end_of_text, *part))]

    def stop_in(self, ids: Sequence[int]) -> int:
        """How many of the last tokens are a stop."""
        return max((len(stop) for stop in self.stops if list(ids[-len(stop) :]) == list(stop)), default=0)

    def _first_prompt(self, rendered: str) -> list[int]:
        """With the start token."""
        rest = self._without_start(rendered)
        return [*self.start] * (2 if self.always_starts and rest != rendered else 1) + self._encode(rest)

    def _without_start(self, text: str) -> str:
        """It goes in by its id, since SentencePiece would spell it out."""
        return text.removeprefix(self.tokenizer.spell(self.start))

    @cached_property
    def _starts_twice(self) -> bool:
        return self.prompt("a")[: 2 * len(self.start)] == [*self.start] * 2

    def prompt(self, text: str) -> list[int]:
        """With plain ids."""
        return self._first_prompt(self.template.render([[Message(USER, text)]])[0])

    def text(self, text: str) -> Iterator[list[int]]:
        """In parts, without a start or an end. A chat that is written out gets the tokens that it would as a chat."""
        if start := len(text) - len(self._without_start(text)):
            yield list(self.start) if self._starts_twice else []
        while start < len(text):
            cut = _LINE_START.search(text, start + _CHARACTERS_AT_ONCE)
            end = cut.start() if cut else len(text)
            yield self.tokenizer.encode(text[start:end])
            start = end

    def chats(self, chats: Sequence[Chat]) -> Iterator[list[int]]:
        """A runtime encodes each prompt by itself, and the model's own tokens follow. So do these."""
        marked = [[each._replace(content=_MARK) if each.role == ASSISTANT else each for each in chat] for chat in chats]
        for index, text in enumerate(self.template.render([chat[:-1] for chat in marked])):
            answers, prompts = [each.content for each in chats[index] if each.role == ASSISTANT], text.split(_MARK)
            if len(prompts) != len(answers):
                raise RefusedChatError("the chat template does not give each earlier answer once", index)
            ids: list[int] = []
            for prompt, answer in zip(prompts, answers, strict=True):
                given = self._encode(prompt) if ids else self._first_prompt(prompt)
                if ids and given[: len(self.end_of_answer)] == self.end_of_answer:
                    given = given[len(self.end_of_answer) :]
                ids += (~each for each in given)
                ids += self.tokenizer.encode(answer if isinstance(self.template, Verbatim) else answer.strip())
                ids += self.end_of_answer
            yield ids
