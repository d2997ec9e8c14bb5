"""One row of the operator table: a model of a single operator, and data for it."""

import zlib
from dataclasses import dataclass, field, replace

import numpy as np

from tests.support.builder import ModelBuilder

# Where an operator's options table is not named after it.
_TABLES = {
    "Pool2D": ("AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"),
    "Reducer": ("MEAN", "SUM", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"),
    "SequenceRNN": ("UNIDIRECTIONAL_SEQUENCE_RNN",),
    "UnidirectionalSequenceLSTM": ("UNIDIRECTIONAL_SEQUENCE_LSTM",),
    "BatchMatMul": ("BATCH_MATMUL",),
    "Conv3D": ("CONV_3D_TRANSPOSE",),
    **{name: (name,) for name in ("GRU", "LSTM", "RNN", "SVDF")},
}
_CIRCLE_ONLY = ("GRU", "INSTANCE_NORM", "RMS_NORM")


@dataclass(frozen=True)
class Random:
    """An operand with values drawn from [low, high). Its role is "data", "stored" or "state"."""

    shape: tuple
    role: str = "data"
    dtype: str = "float32"
    low: float = -2
    high: float = 2
    quantization: dict = field(default_factory=dict)

    def draw(self, rng, *rows):
        """Real values if it is quantized data; otherwise values of its own type."""
        values = rng.uniform(self.low, self.high, (*rows, *self.shape))
        if self.dtype == "complex64":
            values = values + 1j * rng.uniform(self.low, self.high, values.shape)
        elif self.dtype != "float32":
            values = np.floor(values)
        values = np.asarray(values).astype(self.dtype)
        return dequantize(values, self.quantization) if self.role == "data" else values


def dequantize(stored, quantization):
    if not quantization:
        return stored
    return (stored.astype("float32") - quantization.get("zero_point", 0)) * np.float32(quantization["scale"])


def x(*shape, **details):
    return Random(shape, **details)


def w(*shape, **details):
    return Random(shape, "stored", **details)


def state(*shape, **details):
    return Random(shape, "state", **details)


def positive(*shape):
    return x(*shape, low=0.3)


def ints(*shape, low=-9, high=9, dtype="int32"):
    return Random(shape, "data", dtype, low, high)


def bools(*shape):
    return ints(*shape, low=0, high=2, dtype="bool")


def quantized(*shape, role="data", dtype="int8", most=127, **quantization):
    return Random(shape, role, dtype, 0 if dtype == "uint8" else -most, most, quantization)


@dataclass(frozen=True)
class Case:
    opcode: str
    # Each a Random, the values of a constant, or None for an absent input.
    operands: tuple
    options: dict
    # Each a type name, or a Random if the shape or quantization matters. Otherwise shapes are placeholders.
    outputs: tuple
    # Gives one run's output from its operands, for what LiteRT cannot run.
    judge: object = None

    def __str__(self):
        shapes = (
            "x".join(map(str, operand.shape)) if isinstance(operand, Random) else str(operand)
            for operand in self.operands[:4]
        )
        return f"{self.opcode}({', '.join(shapes)})"

    def random(self, purpose):
        return np.random.default_rng(zlib.crc32(f"{self} {purpose}".encode()))

    def positions(self, role, dtype=None):
        drawn = ((at, operand) for at, operand in enumerate(self.operands) if isinstance(operand, Random))
        return [at for at, operand in drawn if operand.role == role and dtype in (None, operand.dtype)]

    def with_role(self, role, positions):
        operands = (replace(x, role=role) if at in positions else x for at, x in enumerate(self.operands))
        return replace(self, operands=tuple(operands))

    def variants(self):
        """As written, with its weights coming from the data, and with its data and weights exchanged."""
        data, weights = self.positions("data", "float32"), self.positions("stored", "float32")
        computed = self.with_role("data", weights)
        if weights:
            return [self, computed, *([computed.with_role("stored", data)] if data else [])]
        return [self] if self.data else []

    @property
    def data(self):
        return [self.operands[position] for position in self.positions("data")]

    @property
    def reals(self):
        """The positions of the float operands that can have a gradient."""
        return self.positions("data", "float32") + self.positions("stored", "float32")

    @property
    def is_quantized(self):
        return any(getattr(operand, "quantization", None) for operand in self.operands + self.outputs)

    def inputs(self, rows):
        rng = self.random("inputs")
        return [operand.draw(rng, rows) for operand in self.data]

    def stored(self, position):
        return self.operands[position].draw(self.random(position))

    def build(self):
        builder = ModelBuilder("circle" if self.opcode in _CIRCLE_ONLY else "tflite")
        inputs = [self._add_operand(builder, position) for position in range(len(self.operands))]
        outputs = [
            builder.tensor(y.shape, y.dtype, **y.quantization) if isinstance(y, Random) else builder.tensor([], y)
            for y in self.outputs
        ]
        builder.outputs(*outputs)
        add_operator = self._add_with_body if "body" in self.options else self._add_operator
        add_operator(builder, inputs, outputs)
        return builder.to_bytes()

    def _add_operator(self, builder, inputs, outputs):
        options = dict(self.options)
        custom_options, intermediates = options.pop("custom_options", None), options.pop("intermediates", ())
        table = self._table() if options else None
        operator = builder.operator(self.opcode, inputs, outputs, table, **options)
        # LiteRT has no version 1 of this one.
        builder.model.operatorCodes[0].version = 2 if self.opcode == "BROADCAST_TO" else 1
        operator.customOptions = custom_options and list(custom_options)
        operator.intermediates = [builder.tensor(t.shape, t.dtype, **t.quantization) for t in intermediates]

    def _add_with_body(self, builder, inputs, outputs):
        """A StableHLO operator, whose options are in the schema's second union."""
        operator, table = builder.operator(self.opcode, inputs, outputs), self._table()
        operator.builtinOptions2Type = getattr(builder.schema.BuiltinOptions2, table)
        fields = {name: value for name, value in self.options.items() if name != "body"}
        operator.builtinOptions2 = getattr(builder.schema, table + "T")(
            bodySubgraphIndex=builder.start_subgraph(), **fields
        )
        builder.outputs(builder.add(self.options["body"], [builder.input([]), builder.input([])], []))

    def _table(self):
        named = (table for table, opcodes in _TABLES.items() if self.opcode in opcodes)
        return next(named, self.opcode.title().replace("_", "")) + "Options"

    def _add_operand(self, builder, position):
        operand = self.operands[position]
        if not isinstance(operand, Random):
            return None if operand is None else builder.constant(operand, getattr(operand, "dtype", None))
        if operand.role == "stored":
            return builder.constant(self.stored(position), **operand.quantization)
        if operand.role == "state":
            return builder.tensor(operand.shape, operand.dtype, is_variable=True, **operand.quantization)
        return builder.input(operand.shape, operand.dtype, **operand.quantization)


def case(opcode, *operands, out="float32", judge=None, **options):
    return Case(opcode, operands, options, tuple(out) if isinstance(out, list) else (out,), judge)
