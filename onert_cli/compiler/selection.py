"""The user's choice of what to train."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from onert_cli.backends.train.layers.linear import Affine
from onert_cli.compiler.weights import Weight, WeightedLayer
from onert_cli.errors import ModelError, UsageError
from onert_cli.ir import OperatorId, TensorId


@dataclass(frozen=True)
class Selection:
    """With none of `last`, `train` and `operators`, everything. They add up, and `freeze` then takes away."""

    last: int | None = None
    train: Sequence[str] = ()
    freeze: Sequence[str] = ()
    # Positions in subgraph 0, as onert names layers.
    operators: Collection[int] | None = None
    # Trained too, if they are now taken for geometry: what a checkpoint from an earlier release has begun on.
    begun: Collection[TensorId] = ()
    # Whether `last` counts only dense layers and convolutions, as no others train beside adapters.
    is_for_adapters: bool = False


def select_weights(layers: Sequence[WeightedLayer], selection: Selection) -> list[Weight]:
    """The weights to update, in the order of their layers."""
    trainable = [layer for layer in layers if any(weight.trainable for weight in layer.weights)]
    chosen = list(trainable) if selection.last is None and selection.operators is None and not selection.train else []
    if selection.last is not None:
        counted = [
            each for each in trainable if not selection.is_for_adapters or isinstance(each.operation.layer, Affine)
        ]
        chosen += counted[-selection.last :]
    if selection.operators is not None:
        origins = {OperatorId(0, position) for position in selection.operators}
        chosen += [layer for layer in trainable if layer.operation.origin in origins]
    indices = {weight.operand for layer in chosen for weight in layer.weights if weight.trainable}
    for pattern in selection.train:
        matched = _match(layers, pattern, "--train")
        # A broad pattern must not sweep up epsilons; one that matches nothing else means them.
        meant = [weight for weight in matched if weight.fixed_as is None] or matched
        indices.update(weight.operand for weight in meant if weight.cut_off is None)
    fixed = (weight for layer in layers for weight in layer.weights if weight.fixed_as is not None)
    indices.update(weight.operand for weight in fixed if weight.origin in selection.begun)
    for pattern in selection.freeze:
        indices.difference_update(weight.operand for weight in _match(layers, pattern, "--freeze"))
    weights = {weight.operand: weight for layer in layers for weight in layer.weights}
    return [weight for index, weight in weights.items() if index in indices]


def _match(layers: Sequence[WeightedLayer], pattern: str, flag: str) -> list[Weight]:
    def matches(name: str) -> bool:
        return name == pattern or fnmatchcase(name, pattern)

    found = [w for layer in layers for w in layer.weights if matches(layer.name) or matches(w.name)]
    if not found:
        examples = ", ".join(f"'{layer.name}'" for layer in layers[-3:])
        raise UsageError(
            f"{flag} '{pattern}' matches no layer or weight. The last layers are {examples}; "
            "`onert-train inspect` lists them all."
        )
    return found


def explain_cut_offs(layers: Sequence[WeightedLayer]) -> list[str]:
    """A sentence for each reason that keeps the gradient from some layers."""
    names = defaultdict(list)
    for layer in layers:
        for reason in {weight.cut_off for weight in layer.weights if weight.cut_off}:
            names[reason].append(f"'{layer.name}'")
    return [
        f"{len(cut)} layers, {cut[0]} to {cut[-1]}, stay frozen: {reason}."
        if len(cut) > 1
        else f"Layer {cut[0]} stays frozen: {reason}."
        for reason, cut in names.items()
    ]


def empty_selection_error(layers: Sequence[WeightedLayer]) -> Exception:
    if any(weight.trainable for layer in layers for weight in layer.weights):
        return UsageError("The chosen --train, --train-last and --freeze leave nothing to train.")
    reasons = explain_cut_offs(layers) or ["`onert-train inspect` shows what its constants were taken for."]
    return ModelError(" ".join(["This model has no weights that can be trained.", *reasons]))
