"""Gives the other signatures the weights that training gave the entry."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from onert_cli.backends.train.layers import LAYERS
from onert_cli.compiler.scales import REQUANTIZING
from onert_cli.errors import ModelError
from onert_cli.ir import Array, Model, Operand, Quantization, TensorId
from onert_cli.ir.codecs import BiasCodec, IntegerCodec, make_codec
from onert_cli.ir.operand import nearest_scale
from onert_cli.rewrite.signatures.copies import is_encoded_alike
from onert_cli.rewrite.signatures.matching import Sharing, find_sharing
from onert_cli.rewrite.signatures.uses import Use

_WIDE_TYPES = ("int32", "int64")


class Followers:
    """The signatures that read any of the `trained` tensors. Raises if one of them could not follow."""

    def __init__(self, model: Model, trained: Collection[TensorId]) -> None:
        self._followers = [_Follower(model, sharing, set(trained)) for sharing in find_sharing(model)]
        for follower in self._followers:
            follower.check()

    @property
    def tensors(self) -> list[TensorId]:
        return [tensor for follower in self._followers for tensor in (*follower.twins, *follower.biases)]

    def warnings(self) -> list[str]:
        return [
            f"Training also changes {follower.sharing.name}, which shares weights but has layers of its own that are "
            "not trained. Check its answers, or --freeze the shared layers."
            for follower in self._followers
            if follower.twins and follower.has_own_layers()
        ]

    def follow(self, changed: Mapping[TensorId, Operand]) -> dict[TensorId, Operand]:
        """`changed`, and what must change with it."""
        followed = {tensor: new for each in self._followers for tensor, new in each.follow(changed).items()}
        return followed | dict(changed)


class _Follower:
    def __init__(self, model: Model, sharing: Sharing, trained: set[TensorId]) -> None:
        self.model, self.sharing, self.trained = model, sharing, trained
        self.twins = {tensor: twin for tensor, twin in sharing.twins.items() if twin.source in trained}
        # For an integer bias, the weights and the input scale of each layer that adds it.
        factors = defaultdict(set)
        for use in sharing.uses:
            if (found := self._scale_factors(use)) is not None:
                factors[use.tensor].add(found)
        self.biases = {
            bias: found
            for bias, found in factors.items()
            if bias in self.twins or any(weights in self.twins for weights, _ in found)
        }

    def _scale_factors(self, use: Use) -> tuple[TensorId, float] | None:
        if not use.is_bias or self.model.operand(use.tensor).type not in _WIDE_TYPES:
            return None
        data, weights = LAYERS[use.operation.opcode].bias_scales.get(use.position, (0, -1))
        index = use.operation.inputs[data]
        source = None if index is None else use.graph.operands[index].quantization
        if source is None or weights not in use.stored or self.model.operand(use.stored[weights]).quantization is None:
            return None
        return use.stored[weights], float(source.scale[0])

    def has_own_layers(self) -> bool:
        return any(use.is_parameter and use.tensor not in self.sharing.twins for use in self.sharing.uses)

    def check(self) -> None:
        for source, reason in self._obstacles():
            name = self.model.operand(source).name
            raise ModelError(
                f"'{name}' cannot be trained, because {self.sharing.name} {reason}, and would not give the trained "
                f"answers. Pass --freeze '{name}', or export the model without that signature."
            )

    def _obstacles(self) -> Iterator[tuple[TensorId, str]]:
        for source in sorted(self.sharing.entangled & self.trained):
            yield source, "also uses it for something else"
        entry_readers = {(use.tensor, use.operation.opcode) for use in self.sharing.entry_uses}
        for use in self.sharing.uses:
            if use.tensor in self.twins:
                source, copy = self.twins[use.tensor].source, self.model.operand(use.tensor)
                if copy.quantization is not None and _has_unscaled_bias(use):
                    yield source, "adds a bias to it whose scale the file leaves out"
                if self._is_plain_copy(use.tensor) and (source, use.operation.opcode) in entry_readers:
                    continue
                if copy.sparse_positions is not None and not self._is_plain_copy(use.tensor):
                    yield source, "has a sparse copy of it"
                if copy.quantization is not None and copy.type not in _WIDE_TYPES and not _takes_any_scale(use):
                    yield source, f"reads it with {use.operation.opcode}, which fixes its scale"
        for bias, factors in self.biases.items():
            # Where the entry ties its biases in the same way, the weights keep their scales.
            if len(factors) > 1 and bias not in self.twins:
                for weights in sorted(self.twins.keys() & {weights for weights, _ in factors}):
                    yield self.twins[weights].source, "ties its scale to that of other weights"
        yield from self._missing_biases()

    def _missing_biases(self) -> Iterator[tuple[TensorId, str]]:
        """A converter may drop a bias of zeros from one signature and keep it in another."""
        sources = {twin.source for twin in self.sharing.twins.values()}
        biased = {id(use.operation) for use in self.sharing.uses if use.is_bias}
        bare = {
            (self.sharing.twins[use.tensor].source, use.operation.opcode)
            for use in self.sharing.uses
            if use.tensor in self.sharing.twins and id(use.operation) not in biased
        }
        for use in self.sharing.entry_uses:
            if use.is_bias and use.tensor in self.trained and use.tensor not in sources:
                is_dropped = any((tensor, use.operation.opcode) in bare for tensor in use.stored.values())
                if is_dropped and not np.count_nonzero(self.model.operand(use.tensor).values()):
                    yield use.tensor, "has the same layer without a bias"

    def _is_plain_copy(self, tensor: TensorId) -> bool:
        twin = self.twins[tensor]
        return twin.arrangement.axes is None and is_encoded_alike(*map(self.model.operand, (twin.source, tensor)))

    def follow(self, changed: Mapping[TensorId, Operand]) -> dict[TensorId, Operand]:
        moved = {tensor: changed[twin.source] for tensor, twin in self.twins.items() if twin.source in changed}
        edits = {tensor: self._copy(tensor, new) for tensor, new in moved.items()}
        for bias, factors in self.biases.items():
            (weights, input_scale), old = min(factors), self.model.operand(bias)
            new_weights = edits.get(weights, self.model.operand(weights))
            is_rescaled = new_weights.quantization != self.model.operand(weights).quantization
            if len(factors) == 1 and weights in self.twins and (is_rescaled or bias in moved):
                values = self.twins[bias].arrangement.apply(_real(moved[bias])) if bias in moved else _real(old)
                edits[weights], edits[bias] = _encode_layer(new_weights, old, values, input_scale)
        return edits

    def _copy(self, tensor: TensorId, new: Operand) -> Operand:
        twin, old = self.twins[tensor], self.model.operand(tensor)
        if self._is_plain_copy(tensor):
            return replace(old, data=new.data, quantization=new.quantization)
        values, before = twin.arrangement.apply(_real(new)), self.model.operand(twin.source).quantization
        if old.type in _WIDE_TYPES and old.quantization and before and new.quantization:
            # A bias's scale grows with its weights', whatever the scale of this signature's input.
            growth = new.quantization.scale / before.scale.astype(np.float64)
            scale = old.quantization.scale * (growth if growth.size == old.quantization.scale.size else growth.max())
            old = replace(old, quantization=replace(old.quantization, scale=nearest_scale(scale)))
        codec = make_codec(old, values.copy(), may_rescale=True)
        if old.type == "float16":
            codec.project()
        return codec.encode()


def _encode_layer(weights: Operand, bias: Operand, values: Array, input_scale: float) -> tuple[Operand, Operand]:
    """The bias with these values at the scale of its weights, which keep theirs unless the bias outgrows it."""
    assert weights.quantization is not None
    scale = nearest_scale(input_scale * weights.quantization.scale.astype(np.float64))
    blank = replace(
        bias, data=np.zeros_like(bias.dense()), quantization=Quantization(scale, np.zeros(scale.size, np.int64))
    )
    leader, follower = IntegerCodec(weights, _real(weights), may_rescale=False), BiasCodec(blank, values)
    follower.follow(leader, input_scale)
    return leader.encode(), follower.encode()


def _real(operand: Operand) -> Array:
    if operand.quantization is None:
        return operand.dense().astype(np.float64)
    return operand.quantization.dequantize(operand.dense(), len(operand.shape))


def _has_unscaled_bias(use: Use) -> bool:
    biases = LAYERS[use.operation.opcode].bias_scales if use.operation.opcode in LAYERS else {}
    indices = [index for position, index in enumerate(use.operation.inputs) if position in biases]
    return any(index is not None and not use.graph.operands[index].is_real for index in indices)


def _takes_any_scale(use: Use) -> bool:
    operation, operands = use.operation, use.graph.operands
    if all(operands[index].quantization is None for index in operation.outputs):
        return True
    if operation.opcode in REQUANTIZING:
        return operands[operation.outputs[0]].type != "int16"
    return use.is_parameter
