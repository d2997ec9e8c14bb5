"""Which part of an exported data set each command uses."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from onert_cli.data.language import samples
from onert_cli.data.naming import named, paths_in
from onert_cli.data.readers import is_table
from onert_cli.data.readers.folders import TEST, TRAINING, VALIDATION
from onert_cli.data.readers.splits import Part, find_parts
from onert_cli.data.readers.tables.keyed import named_files
from onert_cli.data.readers.tables.reading import doubt_order
from onert_cli.errors import DataError
from onert_cli.events import Events
from onert_cli.formats import ModelFile
from onert_cli.network.language.loading import find_language
from onert_cli.network.loader_choice import are_boxes
from onert_cli.network.mask_loading import is_folder
from onert_cli.options import DataOptions, FitOptions, PathLike

# Data, and its labels.
Pair = tuple[Any, Any]


@dataclass(frozen=True)
class Division:
    training: Pair
    options: FitOptions
    test: Pair | None = None

    @property
    def paths(self) -> list[PathLike]:
        """Of all its samples and labels."""
        options = self.options
        return paths_in(*self.training, *(self.test or ()), options.val_data, options.val_labels, options.retain)


def divide_for_training(file: ModelFile, data: Any, labels: Any, options: FitOptions, events: Events) -> Division:
    """The test part is only ever scored: choosing an epoch on it would flatter the result."""
    if not (parts := _find_pairs(file, data, labels, options)):
        return Division((data, labels), options)
    if TRAINING not in parts:
        raise DataError(f"{_only(data)} has a {' and a '.join(parts)} part, but none to train on. Name the one to use.")
    uses = {TRAINING: "Training on", TEST: "testing the result on"}
    if VALIDATION in parts and options.val_split is None and options.val_data is None:
        options = replace(options, val_data=parts[VALIDATION][0], val_labels=parts[VALIDATION][1])
        uses = {TRAINING: uses[TRAINING], VALIDATION: "validating on", TEST: uses[TEST]}
    events.note(", ".join(f"{use} {parts[role][0]}" for role, use in uses.items() if role in parts) + ".")
    return Division(parts[TRAINING], options, parts.get(TEST))


def part_to_score(file: ModelFile, data: Any, labels: Any, options: DataOptions, events: Events) -> Pair:
    if not (parts := _find_pairs(file, data, labels, options)):
        return data, labels
    chosen = next(parts[role] for role in (TEST, VALIDATION, TRAINING) if role in parts)
    events.note(f"Scoring {chosen[0]}.")
    _check_columns(chosen[0], parts.get(TRAINING, chosen)[0], options, events)
    return chosen


def part_to_predict(data: Any, options: DataOptions, events: Events) -> Any:
    """All the files of a folder can be answered at once, but not several tables."""
    parts = find_parts(Path(os.path.expanduser(_only(data)))) if is_folder(_only(data)) else {}
    if not parts or any(isinstance(part, Part) for part in parts.values()):
        return data
    chosen = next(parts[role] for role in (TEST, VALIDATION, TRAINING) if role in parts)
    events.note(f"Answering {chosen}.")
    _check_columns(chosen, parts.get(TRAINING, chosen), options, events)
    return chosen


def _check_columns(chosen: PathLike, training: PathLike, options: DataOptions, events: Events) -> None:
    """`fit` puts them in the training table's order."""
    if is_table(chosen) and not options.columns:
        for warning in doubt_order(Path(chosen), Path(training), options.label_column):
            events.warn(warning)


def _only(given: Any) -> Any:
    found = named(given)
    return found[0][1] if len(found) == 1 and found[0][0] is None else None


def _find_pairs(file: ModelFile, data: Any, labels: Any, options: DataOptions) -> dict[str, Pair]:
    """By role. Labels that go by the order of the samples cannot be divided, and boxes have splits of their own."""
    if not is_folder(_only(data)):
        return {}
    root = Path(os.path.expanduser(_only(data)))
    if find_language(file, named(data), named(labels), options):
        return {role: (part, None) for role, part in find_parts(root, samples.SUFFIXES).items()}
    if not (parts := find_parts(root)) or are_boxes(file, named(data), named(labels), options):
        return {}
    if is_folder(given := _only(labels)):
        masks = find_parts(Path(os.path.expanduser(given)))
        return {role: (Path(part), Path(masks[role])) for role, part in parts.items() if role in masks}
    if not named(labels) or (is_table(given) and named_files(Path(os.path.expanduser(given)))):
        return {role: (part, labels) for role, part in parts.items()}
    return {}
