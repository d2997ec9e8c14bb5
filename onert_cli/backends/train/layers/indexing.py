"""Operators whose positions may come from the data."""

import math
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np

from onert_cli.backends.train.layers.base import (
    Inputs,
    Kind,
    Layer,
    Movement,
    Node,
    Route,
    Trace,
    require,
    resolve_axis,
)
from onert_cli.backends.train.layers.padding import Box, around, box
from onert_cli.backends.train.layers.slicing import along, splice
from onert_cli.errors import DataError, ModelError
from onert_cli.ir import Array, Shape


def _check_range(indices: Array, length: int, error: type[Exception], opcode: str) -> None:
    outside = (indices < 0) | (indices >= length)
    if outside.any():
        raise error(f"{opcode} was given the index {indices[outside][0]}, outside 0 to {length - 1}.")


class Lookup(Layer):
    """Each output value is one of the table's, seen as a matrix of `width` columns whose rows are chosen."""

    takes: ClassVar[Sequence[Kind]] = (Kind.SAME, Kind.INTEGER)
    gives = Kind.ANY
    moves_values = True
    table_position: ClassVar[int] = 0
    index_position: ClassVar[int] = 1
    width: int

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.table_shape = node.filled_shape(self.table_position)
        # With fixed indices the table is just another constant, and its reader decides what it is.
        if node.input(self.index_position).per_sample:
            self.parameter_inputs = (self.table_position,)

    @abstractmethod
    def rows(self, indices: Array) -> Array:
        """[len(indices), rows to take from one sample's table]"""

    def checked(self, indices: Array, length: int) -> Array:
        error = ModelError if self.node.input(self.index_position).is_constant else DataError
        _check_range(indices, length, error, self.opcode)
        return indices.astype(np.intp)

    def forward(self, inputs: Inputs) -> Array:
        rows = self._all_rows(inputs)
        chosen = inputs[self.table_position].reshape(-1, self.width).take(rows, 0)
        return chosen.reshape(len(rows), *self.output_shapes[0])

    def gradient(self, position: int, trace: Trace) -> Array:
        dx = np.zeros(trace.inputs[position].shape, trace.dy.dtype)
        self.add_gradient(dx, trace.inputs, trace.dy)
        return dx

    def add_gradient(self, dx: Array, inputs: Inputs, dy: Array) -> None:
        cells = self._all_rows(inputs)[..., None] * self.width + np.arange(self.width)
        # NumPy's fast path for `at` needs flat arrays.
        np.add.at(dx.ravel(), cells.ravel(), dy.ravel())

    def _all_rows(self, inputs: Inputs) -> Array:
        height = math.prod(self.table_shape) // self.width
        starts = np.arange(len(inputs[self.table_position]))[:, None] * height
        return starts + self.rows(inputs[self.index_position])


class Gather(Lookup):
    opcode = "GATHER"

    @classmethod
    def form(cls, node: Node) -> type[Layer]:
        indices = node.input(1)
        return GatherOne if indices.is_constant and indices.size == 1 and not node.flag("batch_dims") else cls

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        shape, index_shape = self.table_shape, node.shape(self.index_position)
        axis = resolve_axis(node.options.get("axis", 0), len(shape))
        batch_dims = node.options.get("batch_dims", 0)
        batch_dims += len(index_shape) if batch_dims < 0 else 0
        require(
            0 <= batch_dims <= axis and shape[:batch_dims] == index_shape[:batch_dims],
            f"{list(shape)} and {list(index_shape)} do not share {batch_dims} batch axes before axis {axis}",
        )
        self._batch, self._outer = math.prod(shape[:batch_dims]), math.prod(shape[batch_dims:axis])
        self._length, self.width = shape[axis], math.prod(shape[axis + 1 :])
        self.output_shapes = [splice(shape, axis, *index_shape[batch_dims:])]

    def rows(self, indices: Array) -> Array:
        starts = np.arange(self._batch * self._outer).reshape(self._batch, self._outer, 1) * self._length
        offsets = self.checked(indices, self._length).reshape(len(indices), self._batch, 1, -1)
        return (starts + offsets).reshape(len(indices), -1)


class GatherOne(Movement):
    """GATHER at one fixed index, which is how an unrolled loop reads its time step."""

    takes = (Kind.SAME, Kind.INTEGER)
    static_inputs = (1,)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        shape = node.shape(0)
        self.axis = resolve_axis(node.options.get("axis", 0), len(shape))
        _check_range(node.constant(1).ravel(), shape[self.axis], ModelError, node.opcode)
        (self.index,) = node.integers(1)
        self.output_shapes = [splice(shape, self.axis, *node.shape(1))]

    def routes(self, inputs: Inputs, outputs: Sequence[Array]) -> Iterable[Route]:
        source, y = along(inputs[0], self.axis, self.index), outputs[0]
        yield Route(0, source, y.reshape(len(y), *source.shape[1:]))


class EmbeddingLookup(Lookup):
    opcode = "EMBEDDING_LOOKUP"
    takes = (Kind.INTEGER, Kind.SAME)
    index_position, table_position = 0, 1

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self.width = math.prod(self.table_shape[1:])
        self.output_shapes = [node.filled_shape(0, 1) + self.table_shape[1:]]

    def rows(self, indices: Array) -> Array:
        return self.checked(indices, self.table_shape[0])


class GatherNd(Lookup):
    opcode = "GATHER_ND"

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        *index_shape, self.depth = node.filled_shape(1)
        rank = len(self.table_shape)
        require(self.depth <= rank, f"it indexes {self.depth} axes of an input that has {rank}")
        self.width = math.prod(self.table_shape[self.depth :])
        self.output_shapes = [(*index_shape, *self.table_shape[self.depth :])]

    def rows(self, indices: Array) -> Array:
        lengths = self.table_shape[: self.depth]
        coordinates = [self.checked(indices[..., axis], length) for axis, length in enumerate(lengths)]
        return np.asarray(np.ravel_multi_index(coordinates, lengths)).reshape(len(indices), -1)


class ReverseSequence(Lookup):
    opcode = "REVERSE_SEQUENCE"
    width = 1

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        shape = self.table_shape
        self.axes = [resolve_axis(node.options.get(name, 0), len(shape)) for name in ("batch_dim", "seq_dim")]
        require(self.axes[0] != self.axes[1], "the batch and the sequence are the same axis")
        node.require_shape(1, (shape[self.axes[0]],))
        self.output_shapes = [shape]

    def rows(self, indices: Array) -> Array:
        shape, (batch_axis, time_axis) = self.table_shape, self.axes
        grid = np.indices(shape, sparse=True)
        lengths, time = self.checked(indices, shape[time_axis] + 1)[:, grid[batch_axis]], grid[time_axis]
        shifts = (time < lengths) * (lengths - 1 - 2 * time) * math.prod(shape[time_axis + 1 :])
        rows: Array = (np.arange(math.prod(shape)).reshape(shape) + shifts).reshape(len(indices), -1)
        return rows


class ScatterNd(Layer):
    """Zeros of the shape in input 2, with the rows of input 1 added at the indices in input 0."""

    opcode = "SCATTER_ND"
    takes = (Kind.INTEGER, Kind.SAME, Kind.INTEGER)
    gives = Kind.NUMBER
    static_inputs = (2,)

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        shape, (*index_shape, depth) = node.new_shape(2), node.filled_shape(0)
        require(depth <= len(shape), f"it indexes {depth} axes of an output that has {len(shape)}")
        node.require_shape(1, (*index_shape, *shape[depth:]))
        self._lengths, self._width = shape[:depth], math.prod(shape[depth:])
        self.output_shapes = [shape]

    def forward(self, inputs: Inputs) -> Array:
        runs, updates = max(map(len, inputs.values())), inputs[1]
        y = np.zeros((runs, *self.output_shapes[0]), updates.dtype)
        updates = np.broadcast_to(updates, (runs, *updates.shape[1:]))
        np.add.at(y.ravel(), self._cells(inputs[0], runs).ravel(), updates.ravel())
        return y

    def gradient(self, position: int, trace: Trace) -> Array:
        runs = len(trace.dy)
        return trace.dy.take(self._cells(trace.inputs[0], runs)).reshape(runs, *self.node.shape(1))

    def _cells(self, indices: Array, runs: int) -> Array:
        """Where each update goes, in the flat outputs of all the runs."""
        error = ModelError if self.node.input(0).is_constant else DataError
        coordinates = np.moveaxis(indices, -1, 0).astype(np.intp)
        for along_axis, length in zip(coordinates, self._lengths, strict=True):
            _check_range(along_axis, length, error, self.opcode)
        rows = np.asarray(np.ravel_multi_index(tuple(coordinates), self._lengths)).reshape(len(indices), -1)
        rows = rows + np.arange(runs)[:, None] * math.prod(self._lengths)
        return np.asarray(rows[..., None] * self._width + np.arange(self._width))


class SliceUpdate(Layer):
    """Input 0 with input 1 written over it at input 2."""

    takes = (Kind.SAME, Kind.SAME, Kind.INTEGER)
    gives = Kind.ANY
    moves_values = True

    def __init__(self, node: Node) -> None:
        super().__init__(node)
        shape, update = node.shape(0), node.shape(1)
        self._room: Shape = tuple(length - size for length, size in zip(shape, update, strict=False))
        fits = len(update) == len(shape) and min(self._room, default=0) >= 0
        require(fits, f"an update of shape {list(update)} does not fit in {list(shape)}")
        node.require_shape(2, (len(shape),))
        self.output_shapes = [shape]

    def place(self, starts: Array) -> Box:
        return box(starts.clip(0, self._room).tolist(), self.node.shape(1))


class FixedSliceUpdate(SliceUpdate, Movement):
    static_inputs = (2,)

    def routes(self, inputs: Inputs, outputs: Sequence[Array]) -> Iterable[Route]:
        inner = self.place(self.node.constant(2))
        yield Route(1, inputs[1], outputs[0][inner])
        for rest in around(inner, self.output_shapes[0]):
            yield Route(0, inputs[0][rest], outputs[0][rest])


class DynamicUpdateSlice(SliceUpdate):
    """A start is moved until the update fits."""

    opcode = "DYNAMIC_UPDATE_SLICE"
    shared_inputs = (2,)

    @classmethod
    def form(cls, node: Node) -> type[Layer]:
        return FixedSliceUpdate if node.input(2).is_constant else cls

    def forward(self, inputs: Inputs) -> Array:
        y = np.broadcast_to(inputs[0], (max(len(inputs[0]), len(inputs[1])), *self.output_shapes[0])).copy()
        y[self.place(inputs[2])] = inputs[1]
        return y

    def gradient(self, position: int, trace: Trace) -> Array:
        inner = self.place(trace.inputs[2])
        if position == 1:
            return trace.dy[inner]
        dx = trace.dy.copy()
        dx[inner] = 0
        return dx
