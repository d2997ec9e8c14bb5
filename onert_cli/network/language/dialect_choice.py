"""Finds a model's tokenizer and chat template: in its bundle, or in the files that were exported beside it."""

import json
import os
from pathlib import Path
from typing import Any

from onert_cli import limits
from onert_cli.data.language.dialect import Dialect
from onert_cli.data.language.templates import AffixTemplate, JinjaTemplate, Template, Verbatim
from onert_cli.data.text.tokenizers import HuggingFace, ReversibleTokenizer, SentencePieces, read_tokenizer
from onert_cli.errors import DataError, UsageError
from onert_cli.formats import ModelFile, read_model
from onert_cli.formats.label_files import model_path
from onert_cli.formats.language_bundles import LITERTLM_SUFFIX, SENTENCEPIECE, TOKENIZER_JSON, LanguageBundle
from onert_cli.formats.language_metadata import LanguageMetadata, Token, read_language_metadata, read_tokenizer_json
from onert_cli.options import PathLike
from onert_cli.text_files import read_text_file

_TOKENIZERS = ("tokenizer.json", "tokenizer.model")
_TEMPLATE, _SETTINGS = "chat_template.jinja", "tokenizer_config.json"
# What ends an answer in the usual families, for a model whose files do not say.
_USUAL_STOPS = (
    "<eos>",
    "</s>",
    "<|endoftext|>",
    "<|end_of_text|>",
    "<end_of_turn>",
    "<|im_end|>",
    "<|eot_id|>",
    "<|end|>",
)


def tokenizer_beside(file: ModelFile) -> Path | None:
    return _tokenizer_in(model_path(file).parent)


def _tokenizer_in(folder: Path) -> Path | None:
    return next((folder / name for name in _TOKENIZERS if (folder / name).is_file()), None)


def choose_dialect(file: ModelFile, given: PathLike | None) -> Dialect:
    """`given` is --tokenizer, which may also name a bundle to take all of this from."""
    path, origin = (None, "metadata") if given is None else (Path(os.path.expanduser(given)), "flags")
    bundle = file.package
    if path is not None and path.is_dir():
        path = _tokenizer_in(path) or path / _TOKENIZERS[0]
    if path is not None and path.suffix.lower() in (LITERTLM_SUFFIX, ".task"):
        bundle, path = read_model(path).package, None
        if not isinstance(bundle, LanguageBundle):
            raise DataError(f"--tokenizer {given} holds no language model.")
    if isinstance(bundle, LanguageBundle):
        tokenizer = _bundled_tokenizer(bundle) if path is None else _read_tokenizer(path)
        return _dialect(tokenizer, read_language_metadata(bundle), str(bundle.path), origin, is_bundled=True)
    if (path := path or tokenizer_beside(file)) is None:
        raise UsageError(
            f"{file.name} is a language model with no {' or '.join(_TOKENIZERS)} beside it. Give its tokenizer, or the "
            ".litertlm file that it came from, with --tokenizer."
        )
    tokenizer, folders = _read_tokenizer(path), (path.parent, model_path(file).parent)
    settings, template = (
        next((each for folder in folders if (each := folder / name).is_file()), None) for name in (_SETTINGS, _TEMPLATE)
    )
    metadata = _as_exported(tokenizer, settings, template)
    return _dialect(tokenizer, metadata, str(template or settings), origin, is_bundled=False)


def _read_tokenizer(path: Path) -> ReversibleTokenizer:
    if not isinstance(tokenizer := read_tokenizer(path), ReversibleTokenizer):
        raise DataError(f"{path} is a list of words. A language model needs a tokenizer.json or a SentencePiece model.")
    return tokenizer


def _bundled_tokenizer(bundle: LanguageBundle) -> ReversibleTokenizer:
    if SENTENCEPIECE in bundle.names():
        limits.VOCABULARY_BYTES.check(len(content := bundle.part(SENTENCEPIECE)), str(bundle.path))
        return SentencePieces(content[:], str(bundle.path / SENTENCEPIECE))
    if TOKENIZER_JSON in bundle.names():
        return HuggingFace(read_tokenizer_json(bundle), str(bundle.path / TOKENIZER_JSON))
    raise UsageError(f"{bundle.path} holds no tokenizer. Give the application's with --tokenizer.")


def _as_exported(tokenizer: ReversibleTokenizer, settings: Path | None, template: Path | None) -> LanguageMetadata:
    """From the files that Hugging Face keeps with a tokenizer."""
    stated = {} if settings is None else _read_settings(settings)
    source = stated.get("chat_template") if template is None else read_text_file(template, limits.TEMPLATE_BYTES)
    if isinstance(source, list):
        named = (each for each in source if isinstance(each, dict) and each.get("name") == "default")
        source = next((each.get("template") for each in named), None)
    source = source if isinstance(source, str) else ""
    start, end = (_spelling(stated.get(key)) for key in ("bos_token", "eos_token"))
    opening = tuple(tokenizer.opening) or (start if "bos_token" in source else "") or tokenizer.usual_start
    known = [each for each in _USUAL_STOPS if tokenizer.token_id(each) is not None]
    return LanguageMetadata(opening, [*dict.fromkeys(filter(None, [end, *known]))], source)


def _read_settings(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(read_text_file(path, limits.TEMPLATE_BYTES)))
    except (ValueError, TypeError, RecursionError) as error:
        raise DataError(f"{path} is not a JSON object ({error}).") from None


def _spelling(stated: object) -> str:
    stated = stated.get("content") if isinstance(stated, dict) else stated
    return stated if isinstance(stated, str) else ""


def _dialect(
    tokenizer: ReversibleTokenizer, metadata: LanguageMetadata, name: str, origin: str, is_bundled: bool
) -> Dialect:
    def ids(token: Token) -> list[int]:
        if not isinstance(token, str):
            return [each for each in token if each >= 0]
        return tokenizer.encode(token) if (index := tokenizer.token_id(token)) is None else [index]

    # Exporters add the true stop with every mark that could come before it.
    stops = sorted(filter(None, map(ids, metadata.stops)), key=len)
    template: Template = Verbatim()
    if metadata.template:
        # LiteRT-LM leaves eos_token empty.
        end = tokenizer.spell(stops[0]) if stops and not metadata.is_rendered_by_runtime else ""
        template = JinjaTemplate.open(metadata.template, name, end, metadata.is_rendered_by_runtime)
    elif metadata.affixes:
        template = AffixTemplate(metadata)
    return Dialect(tokenizer, template, ids(metadata.start), stops, origin, always_starts=is_bundled)
