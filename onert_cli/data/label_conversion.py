"""Labels that are stored like a model's data, quantized or in another layout, as real values in the model's."""

from collections.abc import Sequence

import numpy as np

from onert_cli.data.classes import find_class
from onert_cli.data.inputs import Feed, in_data_layout
from onert_cli.data.labels import holds_values
from onert_cli.data.shapes import scan
from onert_cli.data.source import Source, View
from onert_cli.events import Events
from onert_cli.ir import Array, Operand, Shape


class _Converted(Source):
    def __init__(self, source: Source, shape: Shape, axes: Shape | None, encoding: Operand | None) -> None:
        self._source, self._axes = source, axes
        self._quantization = None if encoding is None else encoding.quantization
        self.name, self.sample_shape, self.notes = source.name, shape, source.notes
        self.dtype = source.dtype if encoding is None else np.dtype(np.float64)

    def __len__(self) -> int:
        return len(self._source)

    def locate(self, index: int) -> str:
        return self._source.locate(index)

    def take(self, indices: Array) -> Array:
        values = self._source.take(indices).reshape(-1, *in_data_layout(self.sample_shape, self._axes))
        if self._quantization is not None:
            values = self._quantization.dequantize(values, values.ndim)
        return np.ascontiguousarray(values.transpose(self._axes) if self._axes else values)


class _Reordered(View):
    def __init__(self, source: Source, columns: Sequence[int]) -> None:
        super().__init__(source)
        self._columns = list(columns)

    def take(self, indices: Array) -> Array:
        return np.ascontiguousarray(self._source.take(indices)[:, self._columns])


def in_class_order(source: Source, names: Sequence[str]) -> Source:
    """For a table with a column headed by each class's name."""
    stated = source.stated_names or source.columns
    if source.sample_shape != (len(stated),) or stated == tuple(names) or source.is_mask:
        return source
    classes = [find_class(name, names) for name in stated]
    if sorted(classes) != [[index] for index in range(len(stated))]:
        return source
    return _Reordered(source, [classes.index([index]) for index in range(len(stated))])


def convert_labels(source: Source, output: Operand, shape: Shape, feeds: Sequence[Feed], events: Events) -> Source:
    """`shape` is one sample's. Labels share the inputs' layout whenever they fit it."""
    if source.is_mask:
        return source
    layouts = [feed.spec.axes for feed in feeds if feed.spec.axes is not None and len(shape) == 3]
    axes = next((axes for axes in layouts if holds_values(source, in_data_layout(shape, axes))), None)
    if axes is None and not holds_values(source, shape):
        return source
    encoding = _find_encoding(source, output, feeds)
    if encoding is not None:
        events.note(f"{source.name} is {source.dtype}, so its labels are taken as quantized like '{encoding.name}'.")
    return source if axes is None and encoding is None else _Converted(source, shape, axes, encoding)


def _find_encoding(source: Source, output: Operand, feeds: Sequence[Feed]) -> Operand | None:
    """An autoencoder's labels are its inputs, and have their scale. Zeros and ones always mean themselves."""
    first = np.arange(min(len(source), 4))
    twins = [feed.spec.operand for feed in feeds if np.array_equal(feed.source.take(first), source.take(first))]
    encoding = next((x for x in (*twins, output) if x.quantization is not None and source.dtype == x.type), None)
    if encoding is None or all(((values == 0) | (values == 1)).all() for _, values in scan(source)):
        return None
    return encoding
