"""From a chat to the text that its model continues with the next answer."""

import json
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from onert_cli import extras
from onert_cli.data.language import rendering
from onert_cli.data.language.samples import ASSISTANT, SYSTEM, USER, Message
from onert_cli.errors import DataError
from onert_cli.formats.language_metadata import Affixes, LanguageMetadata
from onert_cli.wording import plural

Chat = Sequence[Message]

_MOST_SECONDS = 20
_PROBE = "Is this word for word?"


class RefusedChatError(DataError):
    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index


class Template(ABC):
    title: str
    warnings: Sequence[str] = ()

    @abstractmethod
    def render(self, chats: Sequence[Chat]) -> list[str]: ...


class Verbatim(Template):
    title = "with no chat template"

    def render(self, chats: Sequence[Chat]) -> list[str]:
        for index, chat in enumerate(chats):
            if [each.role for each in chat] != [USER]:
                raise RefusedChatError(
                    "it has several turns, and the model has no chat template to set them apart. Put the model's "
                    "chat_template.jinja beside its tokenizer, or give 'prompt' and 'completion'",
                    index,
                )
        return [chat[0].content for chat in chats]


@dataclass(frozen=True)
class AffixTemplate(Template):
    metadata: LanguageMetadata

    title = "between the model's marks for turns"

    def render(self, chats: Sequence[Chat]) -> list[str]:
        affixes, plain = self.metadata.affixes, Affixes()
        by_role = {role: affixes.get(role, plain) for role in (SYSTEM, USER, ASSISTANT)}
        turns = ("".join(each.content.join(by_role[each.role]) for each in chat) for chat in chats)
        return [self.metadata.preamble + each + by_role[ASSISTANT].prefix for each in turns]


@dataclass(frozen=True)
class JinjaTemplate(Template):
    source: str
    # For messages.
    name: str
    end_token: str
    # Whether it wants a message's content as a list of parts, as those of models that also see pictures do.
    takes_parts: bool = False
    warnings: Sequence[str] = ()

    title = "in the model's chat template"

    @classmethod
    def open(cls, source: str, name: str, end_token: str, is_for_litert_lm: bool) -> "JinjaTemplate":
        extras.require("minijinja", "text", f"The chat template of {name}")
        plain = cls(source, name, end_token)
        parts = replace(plain, takes_parts=True)
        if (fault := plain._fault()) and parts._fault():
            raise DataError(f"{name}: {fault}.")
        if fault or not is_for_litert_lm or not parts._fault():
            return parts if fault else plain
        warning = (
            f"LiteRT-LM 0.18 gives a chat template each message as a list of parts, which that of {name} cannot take. "
            "This uses the template as it was meant. To run the model likewise, give litert-lm another with "
            "--chat-template, or the whole prompt with --no-template."
        )
        return replace(plain, warnings=[warning])

    def _fault(self) -> str | None:
        try:
            (text,) = self.render([[Message(USER, _PROBE)]])
        except RefusedChatError as error:
            return str(error)
        is_intact = _PROBE in text and not any(f"{quote}{_PROBE}{quote}" in text for quote in "'\"" if "type" in text)
        return None if is_intact else "its chat template leaves out the user's words"

    def render(self, chats: Sequence[Chat]) -> list[str]:
        def content(text: str) -> object:
            return [{"type": "text", "text": text}] if self.takes_parts else text

        request = {
            "template": self.source,
            "chats": [[{"role": each.role, "content": content(each.content)} for each in chat] for chat in chats],
            # The runtimes put the start token first themselves, by its id.
            "values": {"add_generation_prompt": True, "bos_token": "", "eos_token": self.end_token},
        }
        command = [sys.executable, rendering.__file__]
        try:
            done = subprocess.run(
                command, input=json.dumps(request).encode(), capture_output=True, timeout=_MOST_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise DataError(
                f"{self.name}: its chat template was stopped after {plural(_MOST_SECONDS, 'second')}."
            ) from None
        if done.returncode:
            raise DataError(
                f"{self.name}: its chat template was stopped, for taking too much memory or nesting too deep."
            )
        answer = json.loads(done.stdout)
        if "error" in answer:
            raise RefusedChatError(f"the chat template fails: {answer['error']}", len(answer["texts"]))
        return list(answer["texts"])
