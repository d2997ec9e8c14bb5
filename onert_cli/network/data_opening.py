"""Gives each of a model's inputs its samples, from whatever the user gave for them."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from onert_cli.data.naming import Named, Port, assign_inputs, doubt_order
from onert_cli.data.readers import Given, Opened, Wanted, is_table, open_data
from onert_cli.data.readers.binary import LABEL_KEYS, array_names
from onert_cli.data.readers.items import is_data_set, open_items
from onert_cli.data.readers.wanted import TableChoices
from onert_cli.data.sound.hearing import Hearing
from onert_cli.data.sound.windows import SoundSource
from onert_cli.data.source import Source
from onert_cli.data.streams.sounds import SoundSteps
from onert_cli.data.text.tokens import TokenSource
from onert_cli.errors import DataError, UsageError
from onert_cli.events import Events
from onert_cli.formats import ModelFile
from onert_cli.formats.input_metadata import InputDescription, describe_inputs
from onert_cli.formats.label_files import model_path
from onert_cli.ir import Model
from onert_cli.network.feedback import suggest_feedback
from onert_cli.network.hearing_choice import choose_hearing
from onert_cli.network.sentence_loading import SentenceOpener
from onert_cli.options import DataOptions, flag

# Each flag, what it is for, and whether a source is that.
_FLAG_SUBJECTS: Sequence[tuple[tuple[str, ...], str, Callable[[Source], bool]]] = (
    (("sample_rate", "frontend"), "sound files", lambda source: isinstance(source, SoundSource | SoundSteps)),
    (("tokenizer", "text_column"), "sentences", lambda source: isinstance(source, TokenSource)),
    (("window_step",), "a table of readings", lambda source: source.ties is not None and source.ties.fills is None),
    (("columns", "drop_column"), "a table", lambda source: source.is_from_table),
)


class DataOpener:
    def __init__(self, file: ModelFile, options: DataOptions, events: Events) -> None:
        self._file, self._options, self._events = file, options, events
        # As the first sounds settled it, so that any others are heard alike.
        self._hearings: dict[Port, Hearing] = {}

    @cached_property
    def _described(self) -> InputDescription:
        return describe_inputs(self._file)

    @cached_property
    def _sentences(self) -> SentenceOpener:
        return SentenceOpener(self._file, self._described, self._options)

    def open(
        self, data: Named, wanted: Mapping[Port, Wanted], flag: str, label_column: str | int | None
    ) -> dict[Port, Opened]:
        options, model = self._options, self._file.model
        table = TableChoices(
            label_column, options.columns, options.drop_column, options.text_column, options.window_step
        )
        wanted = {
            port: replace(each, table=table, hearing=partial(self._hearing, port, each))
            for port, each in wanted.items()
        }
        if (for_all := _only_unnamed(data)) is not None:
            if is_data_set(for_all):
                tokenize = partial(self._sentences.tokenize, wanted)
                return dict(zip(wanted, open_items(for_all, list(wanted.values()), tokenize), strict=True))
            if self._sentences.takes(for_all, wanted):
                return self._sentences.open(for_all, wanted)
            if len(wanted) > 1:
                data = _by_name(for_all, list(wanted)) or data
        given = assign_inputs(model, data, flag)
        if missing := [f"'{port.name}'" for port in wanted if port not in given]:
            raise DataError(
                f"No data is given for the input{'s' * (len(missing) > 1)} {', '.join(missing)}. Pass {flag} NAME=PATH "
                "for each, one .npz file with an array named after each, or in Python a dict." + _about_feedback(model)
            )
        for warning in doubt_order(model, "inputs", data, sum(name is None for name, _ in data), flag):
            self._events.warn(warning)
        with_labels = next((port for port in wanted if is_table(given[port])), next(iter(wanted)))
        return {
            port: self._open_one(port, given[port], each, label_column if port == with_labels else None)
            for port, each in wanted.items()
        }

    def _open_one(self, port: Port, given: Given, wanted: Wanted, label_column: str | int | None) -> Opened:
        if is_data_set(given):
            return open_items(given, [wanted])[0]
        opened = open_data(given, wanted, label_column)
        if isinstance(opened.samples, SoundSource | SoundSteps):
            self._hearings.setdefault(port, opened.samples.hearing)
        return opened

    def _hearing(self, port: Port, wanted: Wanted) -> Hearing:
        return self._hearings.get(port) or self._choose_hearing(port, wanted, self._options)

    def _choose_hearing(self, port: Port, wanted: Wanted, options: DataOptions) -> Hearing:
        operand, stated = self._file.model.main.operands[port.tensor], self._described.audio.get(port.position or 0)
        return choose_hearing(wanted, operand, stated, options, model_path(self._file))


def _about_feedback(model: Model) -> str:
    pairs = " ".join(f"--state {old.name}={new.name}" for old, new in suggest_feedback(model))
    return f" If the application feeds outputs back, say so, as with {pairs}." * bool(pairs)


def refuse_idle_flags(options: DataOptions, sources: Sequence[Source]) -> None:
    """A flag that has no effect would leave its user believing that it had."""
    for names, subject, is_subject in _FLAG_SUBJECTS:
        for name in names:
            if getattr(options, name) not in (None, ()) and not any(map(is_subject, sources)):
                raise UsageError(f"{flag(name)} is for {subject}, which {sources[0].name} is not.")


def labels_in_archive(data: Named, outputs: Sequence[Port]) -> Named:
    """Those that lie beside the samples in one .npz file: named after their outputs, or by a usual name."""
    path = _only_unnamed(data)
    usual = [key for key in _archive_keys(path) if key.lower() in LABEL_KEYS]
    return _by_name(path, outputs) or [(None, f"{path!s}:{key}") for key in usual if len(usual) == 1]


def _only_unnamed(data: Named) -> Given | None:
    return data[0][1] if len(data) == 1 and data[0][0] is None else None


def _archive_keys(given: Given | None) -> list[str]:
    is_archive = isinstance(given, str | os.PathLike) and Path(given).suffix.lower() == ".npz"
    return array_names(Path(os.path.expanduser(str(given)))) if is_archive else []


def _by_name(given: Given | None, ports: Sequence[Port]) -> Named:
    """The arrays of an .npz file that are named after these inputs or outputs."""
    keys = _archive_keys(given)
    found = (next((name for name in port.names if name in keys), None) for port in ports)
    return [(key, f"{given!s}:{key}") for key in found if key is not None]
