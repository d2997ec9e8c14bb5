"""Opens chats and texts against a language model."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from onert_cli.data.dataset import Dataset
from onert_cli.data.inputs import Feed
from onert_cli.data.language.dialect import Dialect
from onert_cli.data.language.samples import holds_language, name_of, read_samples
from onert_cli.data.language.sequences import LABELS, Corpus, Sequences, SequenceSource
from onert_cli.data.naming import Named
from onert_cli.errors import UsageError
from onert_cli.events import Events
from onert_cli.formats import ModelFile
from onert_cli.network.language.continuing import Continuer
from onert_cli.network.language.decoder import Decoder, find_decoder
from onert_cli.network.language.dialect_choice import choose_dialect
from onert_cli.network.language.problem import LanguageModel, LanguageProblem
from onert_cli.network.loading import Loader
from onert_cli.network.machine import open_machine
from onert_cli.network.preprocessing import Origin
from onert_cli.network.problem import Problem
from onert_cli.options import DataOptions, RunOptions, flag
from onert_cli.tasks.dense import CATEGORICAL
from onert_cli.tasks.outputs import NewHead

# They would have no effect, and leave their user believing that they had.
_IDLE_OPTIONS = (
    *("input_mean", "input_std", "data_layout", "anchors", "class_names", "columns", "drop_column", "window_step"),
    *("sample_rate", "frontend", "positive", "state", "ignore_label", "classes", "add_classes", "class_weights"),
    *("max_detections", "retain", "circle_plus"),
)


def find_language(file: ModelFile, data: Named, labels: Named, options: DataOptions) -> Decoder | None:
    """The decoder, if this is text for a language model to continue, or could be for nothing else."""
    if not data or any(name is not None for name, _ in data):
        return None
    if not labels and options.label_column is None and all(holds_language(given) for _, given in data):
        return find_decoder(file, options.signature)
    signatures = file.model.signatures
    if options.state or not signatures or any(len(each.inputs) <= len(data) for each in signatures):
        return None
    return decoder if (decoder := find_decoder(file, options.signature)) and decoder.has_cache else None


def refuse_idle_options(options: DataOptions) -> None:
    for name in _IDLE_OPTIONS:
        if (value := getattr(options, name, None)) is not None and value is not False and not _is_empty(value):
            raise UsageError(f"{flag(name)} does not apply to a language model.")


def _refuse_labels(given: object, flags: str) -> None:
    if given:
        raise UsageError(f"A language model takes no {flags}: its answers are the samples' 'completion' or 'messages'.")


def _is_empty(value: object) -> bool:
    return isinstance(value, tuple) and not value


class LanguageLoader(Loader):
    """`file` is entered at the decoder."""

    def __init__(self, file: ModelFile, options: DataOptions, events: Events, decoder: Decoder) -> None:
        super().__init__(file, options, events)
        refuse_idle_options(options)
        self._decoder = decoder

    @cached_property
    def _dialect(self) -> Dialect:
        return choose_dialect(self.file, self.options.tokenizer)

    def labelled(
        self, data: Named, labels: Named, loss: str | None, head: NewHead | None = None
    ) -> tuple[Problem, Dataset]:
        if loss not in (None, "auto", CATEGORICAL):
            raise UsageError(f"A language model's loss is {CATEGORICAL}, not {loss}.")
        _refuse_labels(labels or self.options.label_column is not None, "--labels and no --label-column")
        if getattr(self.options, "label_smoothing", None):
            raise UsageError("--label-smoothing does not apply to a language model.")
        model = LanguageModel(self.file, self._decoder)
        sequences = self._read(data, model.room)
        problem = model.problem(sequences.longest, Origin(self._dialect.origin))
        if not self._decoder.has_cache:
            with open_machine(RunOptions(batch_size=1, threads=self.options.threads), Events()) as machine:
                Continuer(problem, machine).require_causal()
        for warning in self._dialect.template.warnings:
            self.events.warn(warning)
        if not self._dialect.stops:
            self.events.warn("The model's files name no token that ends an answer, so it will not learn to end one.")
        return self._announce(problem, self._corpus(problem, sequences))

    def validation(self, problem: Problem, data: Named, labels: Named, flag: str = "--val-data") -> Dataset:
        assert isinstance(problem, LanguageProblem)
        _refuse_labels(labels, "--val-labels")
        return self._corpus(problem, self._read(data, problem.width))

    def _read(self, data: Named, room: int) -> Sequences:
        column, names = self.options.text_column, [name_of(given) for _, given in data]
        samples = (
            replace(sample, place=f"{name}, {sample.place}") if len(data) > 1 else sample
            for name, (_, given) in zip(names, data, strict=True)
            for sample in read_samples(given, None if column is None else str(column))
        )
        sequences = Sequences(" and ".join(names), samples, self._dialect, room, self._decoder.vocabulary)
        for warning in sequences.warnings():
            self.events.warn(warning)
        return sequences

    def _corpus(self, problem: LanguageProblem, sequences: Sequences) -> Corpus:
        fed, width = problem.model.fed, problem.width
        feeds = [Feed(spec, SequenceSource(sequences, fed[spec.port], width), None) for spec in problem.inputs]
        labels = problem.tasks[0].read_labels(SequenceSource(sequences, LABELS, width))
        return Corpus(feeds, [labels], np.arange(len(sequences)))
