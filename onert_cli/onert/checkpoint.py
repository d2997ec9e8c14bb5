"""onert's .ckpt: a model's constants, Adam's moments and a step count. docs/onert.md has the layout."""

import struct
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from onert_cli.errors import CheckpointError, ModelError
from onert_cli.ir import Array, Graph, Model
from onert_cli.onert.tensor_order import checkpoint_order
from onert_cli.options import PathLike

MAGIC = b"\xad\x01"
_SCHEMA = 1
# Magic, schema, where the two blocks of moments and the footer start, and the number of tensors.
_HEADER = struct.Struct("<2sBxIIII")
# The step count, then an epoch count that onert leaves at 0.
_FOOTER = struct.Struct("<I4x")
_OFFSET = np.dtype("<u4")
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")

Tensors = Mapping[int, Array]


@dataclass(frozen=True)
class OnertCheckpoint:
    """Tensors are by their index in the main subgraph."""

    # Those left out have the model's values.
    weights: Tensors
    # Empty for SGD. For Adam the first and the second, of the tensors that train.
    moments: Sequence[Tensors]
    step: int


def refuse_onert_checkpoint(path: PathLike) -> None:
    """For `fit --resume`, which reports any other fault of the file itself."""
    with suppress(OSError), open(path, "rb") as file:
        if file.read(len(MAGIC)) == MAGIC:
            raise CheckpointError(f"{path} is onert's .ckpt. Resume it with `onert_train --checkpoint`.")


def onert_weights(graph: Graph, operators: Iterable[int]) -> set[int]:
    """The tensors that onert updates when these operators train."""
    operations = (graph.operations[position] for position in operators)
    read = (index for operation in operations if operation.opcode in _WEIGHTED for index in operation.inputs[1:])
    return {index for index in read if index is not None and graph.operands[index].is_constant}


class CheckpointLayout:
    """What the .ckpt files of one model hold. They state no names, shapes or types of their own."""

    def __init__(self, model: Model) -> None:
        graph = model.main
        self._order = checkpoint_order(graph)
        self._operands = {index: graph.operands[index] for index in self._order}
        self._weights = onert_weights(graph, range(len(graph.operations)))
        if len(model.subgraphs) > 1 or any(
            operand.sparse_positions is not None or (operand.is_real and operand.type != "float32")
            for operand in self._operands.values()
        ):
            raise ModelError(
                "onert's .ckpt holds only models with one subgraph and dense float32 weights. For this one, use "
                "`onert-train fit --checkpoint`."
            )
        self._constants = {index: operand.dense() for index, operand in self._operands.items()}

    def encode(self, checkpoint: OnertCheckpoint) -> bytes:
        blocks, starts = [], [_HEADER.size]
        for tensors in (self._constants | dict(checkpoint.weights), *checkpoint.moments):
            entries = [tensors[index].tobytes() if index in tensors else b"" for index in self._order]
            *offsets, end = accumulate(map(len, entries), initial=starts[-1] + len(entries) * _OFFSET.itemsize)
            if max(end, checkpoint.step) > np.iinfo(_OFFSET).max:
                raise CheckpointError("onert's .ckpt cannot hold more than 4 GiB, or count more than 2^32 steps.")
            blocks += [np.array(offsets, _OFFSET).tobytes(), *entries]
            starts.append(end)
        second_moments = starts[2] if checkpoint.moments else 0
        header = _HEADER.pack(MAGIC, _SCHEMA, starts[1], second_moments, starts[-1], len(self._order))
        return b"".join([header, *blocks, _FOOTER.pack(checkpoint.step)])

    def read(self, path: PathLike) -> OnertCheckpoint:
        try:
            return self._decode(memoryview(Path(path).read_bytes()))
        except OSError as error:
            raise CheckpointError(f"Cannot read {path}: {error.strerror}.") from None
        except CheckpointError as error:
            raise CheckpointError(f"{path} is not an onert checkpoint of this model: {error}.") from None

    def _decode(self, content: memoryview) -> OnertCheckpoint:
        if bytes(content[:2]) == b"PK":
            raise CheckpointError("it is a zip, like those that `onert-train fit --resume` takes")
        if bytes(content[:2]) != MAGIC or len(content) < _HEADER.size:
            raise CheckpointError(f"it lacks the {_HEADER.size}-byte header that starts with AD 01")
        _, schema, first, second, footer, count = _HEADER.unpack_from(content)
        for what, found, expected in (
            ("schema", schema, _SCHEMA),
            ("size in bytes", len(content), footer + _FOOTER.size),
            ("number of tensors", count, len(self._order)),
        ):
            if found != expected:
                raise CheckpointError(f"its {what} is {found:,}, and {expected:,} was expected")
        bounds = [_HEADER.size, first, second, footer] if second else [_HEADER.size, footer]
        if bounds != sorted(bounds) or first != bounds[1]:
            raise CheckpointError("its header puts its blocks out of order")
        constants = self._block(content, bounds[0], bounds[1], may_be_empty=())
        moments = [self._block(content, *span, may_be_empty=self._operands) for span in pairwise(bounds[1:])]
        for index, values in constants.items():
            if index not in self._weights and values.tobytes() != self._constants[index].tobytes():
                raise CheckpointError(f"{self._name(index)} is not a weight, yet its values differ")
        weights = {index: values for index, values in constants.items() if index in self._weights}
        return OnertCheckpoint(weights, moments, _FOOTER.unpack_from(content, footer)[0])

    def _block(self, content: memoryview, start: int, end: int, may_be_empty: Collection[int]) -> dict[int, Array]:
        """A table of offsets, and then the tensors back to back."""
        table_end = start + len(self._order) * _OFFSET.itemsize
        offsets = [*np.frombuffer(content[start:table_end], _OFFSET).tolist(), end] if table_end <= end else []
        if offsets[:1] != [table_end] or offsets != sorted(offsets):
            raise CheckpointError(f"the table of offsets at byte {start:,} is damaged")
        tensors: dict[int, Array] = {}
        for index, (begin, stop) in zip(self._order, pairwise(offsets), strict=True):
            like = self._constants[index]
            if begin == stop and index in may_be_empty:
                continue
            if stop - begin != like.nbytes:
                raise CheckpointError(f"{self._name(index)} takes {like.nbytes:,} bytes, and it has {stop - begin:,}")
            values = np.frombuffer(content[begin:stop], like.dtype).reshape(like.shape)
            if index in self._weights and not np.isfinite(values).all():
                raise CheckpointError(f"{self._name(index)} holds NaN or infinity")
            if tensors.setdefault(index, values).tobytes() != values.tobytes():
                raise CheckpointError(
                    f"onert trained a separate copy of {self._name(index)} for each operator that shares it"
                )
        return tensors

    def _name(self, index: int) -> str:
        return f"tensor {index} ('{self._operands[index].name}')"
