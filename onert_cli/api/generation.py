"""`predict --prompt`: a language model's likeliest answer."""

from dataclasses import replace

from onert_cli.errors import DataError, UsageError
from onert_cli.events import Events
from onert_cli.formats import read_model
from onert_cli.network.language.continuing import Continuer
from onert_cli.network.language.decoder import find_decoder
from onert_cli.network.language.dialect_choice import choose_dialect
from onert_cli.network.language.loading import refuse_idle_options
from onert_cli.network.language.problem import LanguageModel
from onert_cli.network.machine import open_machine
from onert_cli.options import DataOptions, PathLike
from onert_cli.results import Generation

# Enough to see a style. Each token costs a pass over all before it.
_MOST_TOKENS = 128


def run_generation(model: PathLike, prompt: str, options: DataOptions, events: Events) -> Generation:
    file = read_model(model, options.member)
    if (decoder := find_decoder(file, options.signature)) is None:
        raise UsageError(f"--prompt is for a language model, and {file.name} is not one. Give its input with --data.")
    refuse_idle_options(options)
    file, dialect = file.entered_at(decoder.subgraph), choose_dialect(file, options.tokenizer)
    if not isinstance(prompt, str) or not prompt.strip() or any("\ud800" <= each <= "\udfff" for each in prompt):
        raise UsageError("--prompt needs some text, in the terminal's encoding.")
    for warning in dialect.template.warnings:
        events.warn(warning)
    language, ids = LanguageModel(file, decoder), dialect.prompt(prompt)
    if not 0 < len(ids) <= language.room:
        raise DataError(f"The prompt has {len(ids):,} tokens, and the model takes from 1 to {language.room:,}.")
    if max(ids) >= decoder.vocabulary:
        raise DataError(f"The tokenizer gives token {max(ids):,}, which the model lacks. Is it the model's own?")
    answer: list[int] = []
    with open_machine(replace(options, batch_size=1), events) as machine:
        continuer = Continuer(language.problem(min(language.room, len(ids) + _MOST_TOKENS)), machine)
        for token in continuer.likeliest(ids):
            answer.append(token)
            events.progress("Answering", len(answer), _MOST_TOKENS)
            if dialect.stop_in(answer) or len(answer) == _MOST_TOKENS:
                break
    stop = dialect.stop_in(answer)
    return Generation(
        model=str(model),
        prompt=prompt,
        answer=dialect.tokenizer.decode(answer[: len(answer) - stop]),
        tokens=answer,
        finished=bool(stop),
        warnings=events.warnings,
    )
