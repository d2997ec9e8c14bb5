"""What the commands do otherwise for a language model."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

from onert_cli.errors import ModelError, UsageError
from onert_cli.events import Events
from onert_cli.formats import ModelFile
from onert_cli.network.language.decoder import Decoder, find_decoder
from onert_cli.network.language.dialect_choice import choose_dialect, tokenizer_beside
from onert_cli.network.language.problem import LanguageModel
from onert_cli.network.network import Network
from onert_cli.options import SelectionOptions

Options = TypeVar("Options", bound=SelectionOptions)

_RANK, _BATCH_SIZE = 8, 4
_ASSUMED_TOKENS = 256
# What a tokenizer takes for each token of its vocabulary.
TOKEN_BYTES = 900


def with_language_defaults(options: Options) -> Options:
    rank = _RANK if options.lora is None else options.lora
    return replace(options, lora=rank, batch_size=options.batch_size or _BATCH_SIZE)


def decoder_to_inspect(file: ModelFile, options: SelectionOptions, events: Events) -> Decoder | None:
    """A plain export with no tokenizer in sight is shown as any other model, since arrays can train it too."""
    try:
        decoder = None if options.state else find_decoder(file, options.signature)
    except ModelError as error:
        events.warn(str(error))
        return None
    return decoder if decoder and (decoder.has_cache or file.package or tokenizer_beside(file)) else None


def describe_language(file: ModelFile, decoder: Decoder, events: Events) -> tuple[dict[str, Any], Network]:
    model = LanguageModel(file, decoder)
    described: dict[str, Any] = {"vocabulary": decoder.vocabulary, "most_tokens": model.room, "template": None}
    # It has no tokenizer, and the command that is suggested then asks for one.
    with suppress(UsageError):
        described["template"] = choose_dialect(file, None).template.title
    if model.room > _ASSUMED_TOKENS and decoder.has_cache:
        events.note(f"The figures here are for samples of up to {_ASSUMED_TOKENS} tokens.")
    return described, Network.build(file, model.problem(min(model.room, _ASSUMED_TOKENS)))
