"""Tensor tables to operands."""

import math
from collections.abc import Sequence

import numpy as np

from onert_cli import limits
from onert_cli.errors import ModelError
from onert_cli.formats.buffers import pick, stored_bytes
from onert_cli.formats.flatbuffer import Flatbuffer, Table
from onert_cli.formats.sparsity import sparse_positions
from onert_cli.ir import Array, Operand, Quantization, Shape, TensorId
from onert_cli.ir.operand import FLOAT_TYPES, INT4, INTEGER_TYPES, SUPPORTED_TYPES, levels_of

_NUMPY_TYPES = SUPPORTED_TYPES | {"float64", "uint64", "complex128"}


class OperandReader:
    def __init__(self, flatbuffer: Flatbuffer) -> None:
        self._flatbuffer = flatbuffer
        # So that tensors which share unaligned bytes also share the copy.
        self._aligned: dict[tuple[int, str], Array] = {}
        # And likewise the scales of blocks, which are many.
        self._block_scales: dict[tuple[int, str], Array] = {}

    def has_values(self, tensor: Table) -> bool:
        """Whether the file gives its values, even in a form that we cannot read."""
        return bool(stored_bytes(self._flatbuffer.root, tensor).size or tensor.values.get("external_buffer"))

    def read(self, tensors: Sequence[Table], origin: TensorId, computed: bool) -> Operand:
        """`computed` says that it is a graph input or an operator's output, and so no constant."""
        tensor, data, positions = tensors[origin.tensor], None, None
        shape = _shape(tensor)
        blocks = None if computed else self._blocks(tensor, shape, tensors)
        type_name = _type_name(tensor) if blocks is None else tensor.member("type").lower()
        if not computed and type_name == INT4 and tensor["sparsity"] is None:
            data = self._data(tensor, "uint8", ((math.prod(shape) + 1) // 2,), f"{INT4} {list(shape)}")
        elif not computed and type_name in _NUMPY_TYPES:
            if tensor["sparsity"] is not None:
                positions = sparse_positions(tensor["sparsity"], shape, self._flatbuffer.spend)
            data = self._data(tensor, type_name, shape if positions is None else positions.shape)
        signature = tuple(tensor["shape_signature"].tolist())
        return Operand(
            tensor.text("name"),
            shape,
            type_name,
            data,
            blocks or _quantization(tensor["quantization"], shape, type_name),
            None if data is None else positions,
            signature if signature and len(signature) == len(shape) else None,
            tensor["is_variable"],
            origin,
        )

    def _blocks(self, tensor: Table, shape: Shape, tensors: Sequence[Table]) -> Quantization | None:
        """None for all but the one form that LiteRT runs: symmetric int4 along the rows of a dense matrix."""
        if _type_name(tensor) != f"{INT4} (blockwise)" or len(shape) != 2 or tensor["sparsity"] is not None:
            return None
        details = tensor["quantization"]["details"]
        if details is None or details["zero_points"] >= 0 or np.size(details.values.get("block_shape", ())):
            return None
        block, table = details["block_size"], pick(tensors, details["scales"], "tensor")
        if block <= 0 or shape[1] % block or (kind := _type_name(table)) not in FLOAT_TYPES:
            raise ModelError(f"blocks of {block} with {_type_name(table)} scales do not fit its shape {list(shape)}")
        if (stored := self._data(table, kind, (shape[0], shape[1] // block))) is None:
            raise ModelError("the scales of its blocks have no values")
        key = id(stored_bytes(self._flatbuffer.root, table)), kind
        if key not in self._block_scales:
            self._flatbuffer.spend(stored.nbytes)
            if not (np.isfinite(stored) & (stored >= 0)).all():
                raise ModelError("the scales of its blocks must be finite and not negative")
            self._block_scales[key] = stored.astype(np.float32)
        scale = self._block_scales[key].reshape(stored.shape)
        return Quantization(scale, np.broadcast_to(np.int8(0), scale.shape), block=block)

    def _data(self, tensor: Table, type_name: str, shape: Shape, described: str | None = None) -> Array | None:
        stored = stored_bytes(self._flatbuffer.root, tensor)
        needed = math.prod(shape) * np.dtype(type_name).itemsize
        if needed and not stored.size:
            return None
        if stored.size != needed:
            described = described or f"{type_name} {list(shape)}"
            raise ModelError(f"{described} takes {needed:,} bytes, but its buffer has {stored.size:,}")
        values = stored.view(type_name)
        if not values.flags.aligned:
            if (id(stored), type_name) not in self._aligned:
                self._aligned[id(stored), type_name] = values.copy()
            values = self._aligned[id(stored), type_name]
        values.flags.writeable = False
        return values.reshape(shape)


def _shape(tensor: Table) -> Shape:
    limits.TENSOR_RANK.check(tensor["shape"].size, "its shape")
    shape = tuple(tensor["shape"].tolist())
    if min(shape, default=0) < 0:
        raise ModelError(f"its shape {list(shape)} has a negative size")
    limits.TENSOR_ELEMENTS.check(math.prod(size or 1 for size in shape), f"its shape {list(shape)}")
    return shape


def _type_name(tensor: Table) -> str:
    """Storage that changes what the bytes mean goes into the name, so that it is never misread."""
    name, quantization = tensor.member("type").lower(), tensor["quantization"]
    if tensor.values.get("external_buffer"):
        return f"{name} (stored in another file)"
    if tensor.values.get("compression_type"):
        return f"{name} (compressed)"
    if quantization is not None and quantization["details_type"]:
        return f"{name} ({quantization.member('details_type').removesuffix('Quantization').lower()})"
    return name


def _quantization(table: Table | None, shape: Shape, type_name: str) -> Quantization | None:
    # Converters leave a scale of 0 on plain integers, and calibration ranges on floats.
    if table is None or type_name not in {*INTEGER_TYPES, INT4} or not table["scale"].any():
        return None
    scale, zero_point = table["scale"].copy(), table["zero_point"]
    invalid = scale[~(np.isfinite(scale) & (scale > 0))]
    if invalid.size:
        raise ModelError(f"quantization scales must be finite and positive, but one is {invalid[0]}")
    if zero_point.size not in (0, 1, scale.size):
        raise ModelError(f"it has {scale.size} quantization scales but {zero_point.size} zero points")
    zero_point = np.resize(zero_point, scale.size)
    bounds = levels_of(type_name)
    if zero_point.min() < bounds.min or zero_point.max() > bounds.max:
        raise ModelError(f"a zero point is outside the range of {type_name}")
    # Deployed files give a bias the axis of its weights, which the bias does not have.
    axis = table["quantized_dimension"] if scale.size > 1 and len(shape) > 1 else 0
    if scale.size > 1 and not (0 <= axis < len(shape) and shape[axis] == scale.size):
        raise ModelError(f"{scale.size} quantization scales do not fit axis {axis} of its shape {list(shape)}")
    return Quantization(scale, zero_point, axis)
