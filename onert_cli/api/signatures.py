"""Which of a model's signatures a command works on."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from onert_cli.data.naming import named
from onert_cli.errors import OnertTrainError, UsageError
from onert_cli.events import Events
from onert_cli.formats import ModelFile
from onert_cli.ir import Model, Signature
from onert_cli.network.feedback import with_feedback
from onert_cli.network.language.loading import find_language
from onert_cli.network.loader_choice import choose_loader
from onert_cli.network.loading import Loader
from onert_cli.options import DataOptions, ScoringOptions
from onert_cli.rewrite.signatures import computes_alike
from onert_cli.tasks.outputs import NewHead

_USUAL = "serving_default"


def _enter_named(file: ModelFile, name: str | None) -> ModelFile | None:
    """None when it takes data to choose."""
    subgraphs = {signature.key: signature.subgraph for signature in file.model.signatures}
    if name is not None and name not in subgraphs:
        known = f"Its signatures are {_listed(subgraphs)}." if subgraphs else "It has none, so leave --signature out."
        raise UsageError(f"{file.name} has no signature '{name}'. {known}")
    if name is not None or _USUAL in subgraphs:
        return file.entered_at(subgraphs[_USUAL if name is None else name])
    return None if len(set(subgraphs.values())) > 1 else file.entered_at(min(subgraphs.values(), default=0))


def enter_signature(
    file: ModelFile, options: DataOptions, events: Events, load: Callable[[Loader], object]
) -> ModelFile:
    """`load` opens the command's data, and raises if it does not fit."""
    named_one = _enter_named(file, options.signature)
    chosen = with_feedback(named_one, options.state) if named_one else _only_fitting(file, options, load)
    if options.signature is None and len(file.model.signatures) > 1:
        others = [each.key for each in file.model.signatures if each.key != chosen.model.signature]
        events.note(f"Using the signature '{chosen.model.signature}'. --signature can name {_listed(others)}.")
    return chosen


def enter_for_labels(
    file: ModelFile, data: Any, labels: Any, options: ScoringOptions, events: Events, head: NewHead | None = None
) -> ModelFile:
    def load(loader: Loader) -> object:
        chosen = choose_loader(loader.file, named(data), named(labels), options, loader.events)
        return chosen.labelled(named(data), named(labels), options.loss, head)

    if decoder := find_language(file, named(data), named(labels), options):
        return file.entered_at(decoder.subgraph)
    return enter_signature(file, options, events, load)


def enter_without_data(file: ModelFile, name: str | None) -> ModelFile:
    return _enter_named(file, name) or file.entered_at(file.model.signatures[0].subgraph)


def describe_signatures(model: Model) -> list[dict[str, Any]]:
    def shapes(signature: Signature, tensors: Mapping[str, int]) -> dict[str, list[int]]:
        operands = {name: model.subgraphs[signature.subgraph].operands[index] for name, index in tensors.items()}
        return {name: list(operand.signature or operand.shape) for name, operand in operands.items()}

    return [
        {"name": each.key, "inputs": shapes(each, each.inputs), "outputs": shapes(each, each.outputs)}
        for each in model.signatures
    ]


def _only_fitting(file: ModelFile, options: DataOptions, load: Callable[[Loader], object]) -> ModelFile:
    fitting, failures = {}, {}
    for signature in file.model.signatures:
        try:
            entered = with_feedback(file.entered_at(signature.subgraph), options.state)
            load(Loader(entered, options, Events()))
            fitting[signature.key] = entered
        except OnertTrainError as error:
            failures[signature.key] = error
    if not fitting:
        failure = next(iter(failures.values()))
        if len(set(map(str, failures.values()))) == 1:
            raise type(failure)(f"Signatures {_listed(failures)}: {failure}")
        raise type(failure)(" ".join(["No signature fits.", *(f"'{key}': {why}" for key, why in failures.items())]))
    first, *others = fitting.values()
    if not all(computes_alike(first.model, other.model.entry) for other in others):
        raise UsageError(f"The data fits the signatures {_listed(fitting)}. Choose one with --signature NAME.")
    return first


def _listed(keys: Iterable[str]) -> str:
    return ", ".join(f"'{key}'" for key in keys)
