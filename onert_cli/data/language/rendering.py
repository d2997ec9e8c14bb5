"""Renders a Jinja template in a process of its own, which reads a request as JSON and writes the texts as JSON.

A template comes with a stranger's model. It gets no loader and only plain values. Its steps and memory are bounded.
"""

import json
import re
import sys
from contextlib import suppress
from datetime import datetime
from typing import Any, NoReturn

_MEMORY_BYTES = 1 << 30
_STEPS, _STEPS_PER_MESSAGE = 200_000, 20_000
# A text may be so many times as long as its messages, beyond a template's own words.
_OWN_CHARACTERS, _GROWTH = 1 << 16, 8
# The same tokens on every day, or no run could be resumed.
_TODAY = datetime(2025, 1, 1)
# Hugging Face's mark around the answers, which is no part of Jinja.
_GENERATION = re.compile(r"(\{%-?)\s*(end)?generation\s*(-?%\})")


def _refuse(message: object) -> NoReturn:
    raise ValueError(message)


def _render(request: dict[str, Any]) -> dict[str, Any]:
    from minijinja import Environment

    source = _GENERATION.sub(lambda tag: f"{tag[1]} {'endif' if tag[2] else 'if true'} {tag[3]}", request["template"])
    functions = {"raise_exception": _refuse, "strftime_now": lambda form: _TODAY.strftime(form)}
    texts: list[str] = []
    try:
        environment = Environment(trim_blocks=True, lstrip_blocks=True, pycompat=True, globals=functions)
        environment.add_template("chat", source)
        for messages in request["chats"]:
            environment.fuel = _STEPS + _STEPS_PER_MESSAGE * len(messages)
            room = _OWN_CHARACTERS + _GROWTH * len(json.dumps(messages))
            text = environment.render_template("chat", messages=messages, **request["values"])
            texts.append(text if len(text) <= room else _refuse("it writes far more than the messages hold"))
    # A template can make the library raise anything, and panic.
    except BaseException as error:
        return {"texts": texts, "error": str(error).strip().partition("\n")[0][:300] or type(error).__name__}
    return {"texts": texts}


if __name__ == "__main__":
    given = json.load(sys.stdin)
    # Windows has no such limit, and macOS refuses it.
    with suppress(ImportError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    json.dump(_render(given), sys.stdout)
