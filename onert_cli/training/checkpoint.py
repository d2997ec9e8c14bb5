"""Saving a run and picking it up again. docs/checkpoints.md describes the format."""

import json
import math
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from onert_cli.errors import CheckpointError
from onert_cli.executor.updater import Updater
from onert_cli.files import atomic_file
from onert_cli.ir import Array, TensorId
from onert_cli.metrics import METRICS
from onert_cli.options import PathLike
from onert_cli.results import Epoch, Search
from onert_cli.training.cluster import Cluster
from onert_cli.training.fingerprint import Fingerprint, list_differences
from onert_cli.training.loop import Progress
from onert_cli.training.settings import FIRST_RULES, RULES, Choice, Recipe

FORMAT, VERSION = "onert-train checkpoint", 2
_STATE, _EPOCH_WEIGHTS = "state.json", "epoch.f32"
_MOST_STATE_BYTES = 1 << 26
_STORED = np.dtype("<f4")
# Whatever a zip, or JSON of the wrong structure, can raise.
_DAMAGE = (
    zipfile.BadZipFile,
    EOFError,
    RuntimeError,
    LookupError,
    ValueError,
    TypeError,
    AttributeError,
    OverflowError,
)


@dataclass(frozen=True)
class SavedRun:
    """What must be known of a checkpoint before the job is prepared."""

    fingerprint: Fingerprint
    rules: int
    chosen: Choice
    tensors: frozenset[TensorId]

    def choice(self, epochs: int | None) -> Choice:
        """Under a constant rate, a run may be given other `epochs`."""
        return replace(self.chosen, recipe=replace(self.chosen.recipe, epochs=epochs or self.chosen.recipe.epochs))


def read_saved_run(path: PathLike) -> SavedRun | None:
    if not os.path.isfile(path):
        return None
    with _reading(path), zipfile.ZipFile(path) as archive:
        state = _read_state(archive, path)
        fingerprint = dict(state["fingerprint"])
        # Version 1 chose only the rate, and always states its epochs.
        stored = state["recipe"] if state["version"] > 1 else {"lr": state["lr"], "epochs": 1}
        recipe = Recipe(
            float(stored["lr"]),
            int(stored["epochs"]),
            float(stored.get("label_smoothing", 0)),
            bool(stored.get("head_only")),
        )
        if not (0 < recipe.lr < math.inf and recipe.epochs > 0 and 0 <= recipe.label_smoothing < 1):
            raise ValueError("its rate, its length or its smoothing is out of range")
        rules = FIRST_RULES if fingerprint.get("--rules", FIRST_RULES) == FIRST_RULES else RULES
        tensors = frozenset(TensorId(int(subgraph), int(tensor)) for subgraph, tensor, _ in state["tensors"])
        return SavedRun(fingerprint, rules, Choice(recipe, _search(state.get("search"))), tensors)


@dataclass(frozen=True)
class Checkpoint:
    path: PathLike
    fingerprint: Fingerprint

    def save(self, updater: Updater, progress: Progress, choice: Choice) -> None:
        state = {name: value for name, value in vars(progress).items() if not name.endswith("_weights")}
        state |= {"format": FORMAT, "version": VERSION, "fingerprint": self.fingerprint}
        state |= {"recipe": vars(choice.recipe), "search": choice.search}
        with atomic_file(self.path) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr(_STATE, json.dumps(state | {"tensors": updater.parameters.listing()}))
            for name, flat in _arrays(updater, progress).items():
                with archive.open(name, "w", force_zip64=True) as member:
                    for span in updater.parameters.spans.values():
                        member.write(flat[span].astype(_STORED, copy=False).data)

    def require_same(self, saved: SavedRun) -> None:
        changes = list_differences(saved.fingerprint, self.fingerprint)
        if changes:
            raise self._another_run("; ".join(f"{name} was {before} and is now {now}" for name, before, now in changes))

    def _another_run(self, differences: str) -> CheckpointError:
        return CheckpointError(
            f"{self.path} is from a different run: {differences}. Repeat that run's arguments, or name another "
            "--checkpoint. The file is untouched."
        )

    def load(self, updater: Updater, steps_per_epoch: int, epochs: int, cluster: Cluster) -> Progress:
        """Puts the weights and optimizer state in place, and returns the progress.

        Only rank 0 reads, since another machine may lack the file or have an older one.
        """
        loaded = cluster.ask_first(lambda: self._load_here(updater, steps_per_epoch, epochs))
        for flat in _arrays(updater, Progress()).values():
            flat[...] = cluster.agree(flat)
        updater.publish()
        return loaded

    def _load_here(self, updater: Updater, steps_per_epoch: int, epochs: int) -> Progress:
        with _reading(self.path), zipfile.ZipFile(self.path) as archive:
            state = _read_state(archive, self.path)
            if state["tensors"] != updater.parameters.listing():
                raise self._another_run("it trained other layers (--train, --train-last, --freeze)")
            progress = _progress(state, steps_per_epoch)
            if progress.step > epochs * steps_per_epoch:
                raise CheckpointError(f"{self.path} is already past --epochs {epochs}. The file is untouched.")
            if progress.best_epoch and self.fingerprint["--keep"] == "best":
                progress.best_weights = updater.parameters.zeros()
            if _EPOCH_WEIGHTS in archive.namelist():
                progress.epoch_weights = updater.parameters.zeros()
            spans = updater.parameters.spans.values()
            ends = np.cumsum([span.stop - span.start for span in spans])
            for name, flat in _arrays(updater, progress).items():
                stored = np.frombuffer(_read(archive, name, ends[-1] * _STORED.itemsize), _STORED).reshape(ends[-1])
                for span, values in zip(spans, np.split(stored, ends[:-1]), strict=True):
                    flat[span] = values
            return progress


def _read_state(archive: zipfile.ZipFile, path: PathLike) -> Mapping[str, Any]:
    state: Mapping[str, Any] = json.loads(_read(archive, _STATE, _MOST_STATE_BYTES))
    if state["format"] != FORMAT:
        raise ValueError("it names another format")
    if state["version"] not in range(1, VERSION + 1):
        raise CheckpointError(
            f"{path} has format version {state['version']}, and this release reads up to version {VERSION}. "
            "Upgrade onert-train."
        )
    return state


@contextmanager
def _reading(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CheckpointError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _DAMAGE as error:
        raise CheckpointError(
            f"{path} is damaged, or is not an onert-train checkpoint ({error}). Delete it, or name another "
            "--checkpoint. The file is untouched."
        ) from error


def _search(stored: Any) -> Search | None:
    if stored is None:
        return None
    before, after = (
        {
            name: None if stored[side][name] is None else float(stored[side][name])
            for name in METRICS
            if name in stored["before"]
        }
        for side in ("before", "after")
    )
    trials, steps, samples = (int(stored[key]) for key in ("trials", "steps", "held_out_samples"))
    return Search(trials=trials, steps=steps, held_out_samples=samples, before=before, after=after)


def _arrays(updater: Updater, progress: Progress) -> dict[str, Array]:
    arrays = {"weights.f32": updater.parameters.master}
    arrays |= {f"slot{number}.f32": slot for number, slot in enumerate(updater.slots)}
    optional = {"best.f32": progress.best_weights, _EPOCH_WEIGHTS: progress.epoch_weights}
    return arrays | {name: flat for name, flat in optional.items() if flat is not None}


def _read(archive: zipfile.ZipFile, name: str, most: int) -> bytes:
    member = archive.getinfo(name)
    if member.file_size > most or member.compress_type != zipfile.ZIP_STORED:
        raise ValueError(f"{name} is too large, or compressed")
    return archive.read(member)


def _progress(state: Mapping[str, Any], steps_per_epoch: int) -> Progress:
    history = [
        cast(Epoch, {str(key): float(value) for key, value in record.items()} | {"epoch": number})
        for number, record in enumerate(state["history"], 1)
    ]
    merit = state["best_merit"]
    progress = Progress(
        step=int(state["step"]),
        loss_sum=float(state["loss_sum"]),
        accuracy_sum=float(state["accuracy_sum"]),
        seconds=float(state["seconds"]),
        history=history,
        best_epoch=int(state["best_epoch"]),
        best_merit=None if merit is None else (float(merit[0]), float(merit[1])),
    )
    if progress.step // steps_per_epoch != len(history) or not 0 <= progress.best_epoch <= len(history):
        raise ValueError("its step and its history disagree")
    if not all(record.keys() >= {"loss", "seconds", "step_ms"} for record in history):
        raise ValueError("its history is incomplete")
    return progress
