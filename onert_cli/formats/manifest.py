"""microWakeWord's manifest: the JSON file beside a model that tells ESPHome its word and when it triggers."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from onert_cli import limits
from onert_cli.errors import DataError, UsageError
from onert_cli.options import PathLike
from onert_cli.text_files import read_text_file

# Version 1 has no feature_step_size.
_FIRST_STEP_MS = 20
_MOST_WINDOW, _MOST_SEARCHED = 1000, 200


@dataclass(frozen=True)
class Manifest:
    path: Path
    document: Mapping[str, Any]
    cutoff: float
    window: int
    step_ms: int

    @property
    def word(self) -> str:
        return str(self.document.get("wake_word", ""))

    def for_model(self, model: Path, word: str) -> "Manifest":
        document = {**self.document, "wake_word": word, "model": model.name}
        return replace(self, path=model.with_suffix(".json"), document=document)

    def encode(self) -> bytes:
        return f"{json.dumps(self.document, indent=2)}\n".encode()


def find_manifest(model: Path) -> Manifest | None:
    """The one of the model's own name, or else the one beside it that names it."""
    own = model.with_suffix(".json")
    if os.path.isfile(own) and (document := _read(own)) is not None:
        return _parse(own, document)
    others = sorted(model.parent.glob("*.json"))[:_MOST_SEARCHED]
    return next((_parse(path, found) for path in others if (found := manifest_of(model, path)) is not None), None)


def manifest_of(model: Path, path: Path) -> Mapping[str, Any] | None:
    """The file's content, if it is a manifest that names this model."""
    with suppress(DataError):
        if (document := _read(path)) is not None and _model_name(document) == model.name:
            return document
    return None


def refuse_replacing_manifests(written: Mapping[str, PathLike | None]) -> None:
    """By their flags, files that are to hold something else."""
    for flag, path in written.items():
        with suppress(DataError):
            if path is not None and Path(path).suffix.lower() == ".json" and os.path.isfile(path) and _read(Path(path)):
                raise UsageError(f"{flag} {path} would overwrite a model's manifest. Name another file.")


def _model_name(document: Mapping[str, Any]) -> str:
    """It may be given by a URL."""
    return str(document.get("model")).partition("?")[0].rpartition("/")[2]


def _read(path: Path) -> Mapping[str, Any] | None:
    """None for JSON of any other kind."""
    try:
        document = json.loads(read_text_file(path, limits.MANIFEST_BYTES))
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise DataError(f"{path} should be the model's manifest, but is not valid JSON: {error}.") from None
    return document if isinstance(document, dict) and (document.get("type") == "micro" or "micro" in document) else None


def _parse(path: Path, document: Mapping[str, Any]) -> Manifest:
    micro = document["micro"] if isinstance(document.get("micro"), dict) else {}
    cutoff, step = micro.get("probability_cutoff"), micro.get("feature_step_size", _FIRST_STEP_MS)
    window = micro.get("sliding_window_size", micro.get("sliding_window_average_size"))
    for name, value, is_valid, expectation in [
        ("probability_cutoff", cutoff, isinstance(cutoff, float) and 0 < cutoff < 1, "between 0 and 1"),
        ("sliding_window_size", window, window in range(1, _MOST_WINDOW + 1), f"from 1 to {_MOST_WINDOW}"),
        ("feature_step_size", step, step in (10, 20), "10 or 20"),
    ]:
        if not is_valid:
            raise DataError(f"{path}: micro.{name} must be {expectation}, not {json.dumps(value)[:40]}.")
    return Manifest(path, document, float(cutoff or 0), int(window or 1), int(step))
