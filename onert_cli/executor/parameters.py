"""The master weights of everything that trains, in one flat array."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from onert_cli.compiler.footprint import check_weights_fit
from onert_cli.compiler.scales import TiedBias, find_rescalable
from onert_cli.executor.binding import aligned_zeros
from onert_cli.ir import Array, Model, Operand, TensorId, TrainableGraph
from onert_cli.ir.codecs import BiasCodec, Codec, IntegerCodec, make_codec
from onert_cli.ir.mapping import release

# Each tensor starts on a cache line, so that threads updating neighbours share none.
_PADDING = 16


def sum_of_squares(values: Array) -> float:
    flat = values.reshape(-1)
    return float(np.einsum("i,i", flat, flat, dtype=np.float64))


class Parameters:
    def __init__(
        self,
        model: Model,
        graph: TrainableGraph,
        updated: Sequence[int],
        real: str = "float32",
        rescalable: Mapping[int, list[TiedBias]] | None = None,
    ) -> None:
        """Finding what is `rescalable` takes a pass over the model, which several sets of weights can share."""
        self._operands = {index: graph.operands[index] for index in updated}
        self.spans: dict[int, slice] = {}
        end = 0
        for index, operand in self._operands.items():
            self.spans[index] = slice(end, end + operand.size)
            end += math.ceil(operand.size / _PADDING) * _PADDING
        check_weights_fit(end * np.dtype(real).itemsize)
        self.master = aligned_zeros(end, np.dtype(real))
        rescalable = find_rescalable(model, graph, self.spans) if rescalable is None else rescalable
        self.codecs: dict[int, Codec] = {
            index: make_codec(self._operands[index], master, index in rescalable)
            for index, master in self.views(self.master).items()
        }
        for index in self.spans:
            for bias in rescalable.get(index, ()):
                weights, follower = self.codecs[index], self.codecs[bias.operand]
                if isinstance(weights, IntegerCodec) and isinstance(follower, BiasCodec):
                    follower.follow(weights, bias.input_scale)
        self.reset()

    def views(self, flat: Array) -> dict[int, Array]:
        """Each tensor's part of an array that is laid out like `master`."""
        return {index: flat[span].reshape(self._operands[index].shape) for index, span in self.spans.items()}

    def listing(self) -> list[list[int]]:
        """Each tensor's subgraph, index and size, in the order of `master`. An adapter's subgraph is -1."""
        return [[*(operand.origin or (-1, index)), operand.size] for index, operand in self._operands.items()]

    def zeros(self) -> Array:
        return aligned_zeros(len(self.master), self.master.dtype)

    def reset(self) -> None:
        """Back to the file's values."""
        for codec in self.codecs.values():
            codec.reset()
            release(codec.operand.data)

    def changed_tensors(self) -> dict[TensorId, Operand]:
        """What to write back. Without adapters, and tensors that would be stored as they already are."""
        changed = {}
        for index, codec in self.codecs.items():
            if (before := self._operands[index]).origin is None:
                continue
            after = codec.encode()
            if not np.array_equal(before.dense(), after.dense()) or before.quantization != after.quantization:
                changed[before.origin] = after
        return changed
