"""A small model for each kind of state, and one that listens for a rising tone."""

import json
from collections import namedtuple

import numpy as np

from tests.sounds.support import RATE, save
from tests.support.builder import ModelBuilder
from tests.support.samples import dense

WIDTH = 3
# `feedback` has the positions of the inputs and outputs that --state pairs.
Stateful = namedtuple("Stateful", "model feedback", defaults=[{}])


def weights(*shape, spread=0.5):
    return np.random.default_rng(shape).normal(0, spread, shape)


def handle(model, name):
    index = model.tensor([], "resource")
    model.operator("VAR_HANDLE", [], [index], "VarHandleOptions", shared_name=name, container="")
    return index


def with_variables(file_format="tflite", details=None, **initial):
    """A model whose CALL_ONCE gives these variables their values, and their handles."""
    model = ModelBuilder(file_format)
    main, number = model.graph, model.start_subgraph()
    for name, values in initial.items():
        model.operator("ASSIGN_VARIABLE", [handle(model, name), model.constant(values, **details or {})], [])
    model.graph = main
    model.operator("CALL_ONCE", [], [], "CallOnceOptions", init_subgraph_index=number)
    return model, *(handle(model, name) for name in initial)


def join(model, parts, shape, axis):
    return model.add("CONCATENATION", parts, shape, "ConcatenationOptions", axis=axis)


def cut(model, x, begin, shape):
    return model.add("SLICE", [x, model.constant(begin), model.constant(shape)], shape)


def reshape(model, x, shape):
    return model.add("RESHAPE", [x, model.constant(shape)], shape)


def flat_head(model, x, size):
    return model.outputs(dense(model, reshape(model, x, [1, size]), weights(2, size), weights(2)))


def delay_line(length=4, width=1, newest_first=False, channels_first=False):
    """Behind a layer that gives `width` frames a call."""

    def shape(frames):
        return [1, 2, frames] if channels_first else [1, frames, 2]

    model, variable = with_variables(line=weights(*shape(length)))
    new = dense(model, model.input([1, WIDTH]), weights(2 * width, WIDTH), weights(2 * width))
    parts = [model.add("READ_VARIABLE", [variable], shape(length)), reshape(model, new, shape(width))]
    window = join(model, parts[::-1] if newest_first else parts, shape(length + width), 1 + channels_first)
    begin = [0, 0, 0] if newest_first else [0, 0, width] if channels_first else [0, width, 0]
    model.operator("ASSIGN_VARIABLE", [variable, cut(model, window, begin, shape(length))], [])
    return Stateful(flat_head(model, window, 2 * (length + width)))


def sliced_first():
    """The state is the whole window, as in microWakeWord's first version."""
    model, variable = with_variables(line=np.zeros((1, 3, WIDTH)))
    kept = cut(model, model.add("READ_VARIABLE", [variable], [1, 3, WIDTH]), [0, 1, 0], [1, 2, WIDTH])
    window = join(model, [kept, model.input([1, 1, WIDTH])], [1, 3, WIDTH], 1)
    model.operator("ASSIGN_VARIABLE", [variable, window], [])
    return Stateful(flat_head(model, model.add("READ_VARIABLE", [variable], [1, 3, WIDTH]), 3 * WIDTH))


def previous_value():
    """It reads the state before it computes what the state becomes."""
    model, variable = with_variables(last=np.ones((1, 2)))
    x, old = model.input([1, WIDTH]), dense(model, model.add("READ_VARIABLE", [variable], [1, 2]), weights(2, 2))
    new = dense(model, x, weights(2, WIDTH), weights(2))
    model.operator("ASSIGN_VARIABLE", [variable, new], [])
    return Stateful(model.outputs(model.add("MUL", [old, new], [1, 2], "MulOptions")))


def _cell(model, x, old):
    terms = dense(model, x, weights(4, WIDTH), weights(4)), dense(model, old, weights(4, 4))
    return model.add("TANH", [model.add("ADD", terms, [1, 4], "AddOptions")], [1, 4])


def recurrence():
    model, variable = with_variables(h=weights(1, 4))
    new = _cell(model, model.input([1, WIDTH]), model.add("READ_VARIABLE", [variable], [1, 4]))
    model.operator("ASSIGN_VARIABLE", [variable, new], [])
    return Stateful(flat_head(model, new, 4))


def two_variables_in_one_cycle():
    model, first, second = with_variables(a=weights(1, 4), b=np.ones((1, 4)))
    a, b = (model.add("READ_VARIABLE", [each], [1, 4]) for each in (first, second))
    model.operator("ASSIGN_VARIABLE", [first, _cell(model, model.input([1, WIDTH]), b)], [])
    model.operator("ASSIGN_VARIABLE", [second, a], [])
    return Stateful(flat_head(model, b, 4))


def fed_back(ending=None):
    model = ModelBuilder()
    new = _cell(model, model.input([1, WIDTH], name="x"), model.input([1, 4], name="state_in"))
    model.graph.tensors[new].name = "state_out"
    y = dense(model, new, weights(2, 4), weights(2))
    y = model.add(ending, [y], [1, 2], "SoftmaxOptions", beta=1.0) if ending else y
    return Stateful(model.outputs(y, new), {1: 1})


def _variables(model, *widths, batch=1):
    return [model.tensor([batch, width], is_variable=True) for width in widths]


def lstm(opcode="UNIDIRECTIONAL_SEQUENCE_LSTM", lead=(1, 1), **options):
    model = ModelBuilder()
    batch = lead[-1] if options.get("time_major") else lead[0]
    x = model.input([*lead, WIDTH])
    gates = [model.constant(weights(4, 4, size)[gate]) for size in (WIDTH, 4) for gate in range(4)]
    biases = [model.constant(row) for row in weights(4, 4)]
    inputs = [x, *gates, None, None, None, *biases, None, None, *_variables(model, 4, 4, batch=batch), *[None] * 4]
    table = "LSTMOptions" if opcode == "LSTM" else "UnidirectionalSequenceLSTMOptions"
    h = model.add(opcode, inputs, [*lead, 4], table, fused_activation_function="TANH", **options)
    return Stateful(flat_head(model, h, 4 * int(np.prod(lead))))


def rnn(opcode="UNIDIRECTIONAL_SEQUENCE_RNN", lead=(1, 1)):
    model, table = ModelBuilder(), "RNNOptions" if opcode == "RNN" else "SequenceRNNOptions"
    parameters = [model.constant(each) for each in (weights(4, WIDTH), weights(4, 4), weights(4))]
    inputs = [model.input([*lead, WIDTH]), *parameters, *_variables(model, 4)]
    return Stateful(flat_head(model, model.add(opcode, inputs, [*lead, 4], table, fused_activation_function="TANH"), 4))


def gru():
    """Only circle has it, so LiteRT cannot judge it."""
    model = ModelBuilder("circle")
    x, (w, r) = model.input([1, 1, WIDTH]), (model.constant(weights(12, size)) for size in (WIDTH, 4))
    h = model.add("GRU", [x, w, None, r, None, *_variables(model, 4)], [1, 1, 4], "GRUOptions")
    return Stateful(flat_head(model, h, 4))


def svdf():
    model = ModelBuilder()
    parameters = [model.constant(each) for each in (weights(8, WIDTH), weights(8, 5), weights(4))]
    inputs = [model.input([1, WIDTH]), *parameters, *_variables(model, 40)]
    return Stateful(flat_head(model, model.add("SVDF", inputs, [1, 4], "SVDFOptions", rank=2), 4))


def integer_svdf():
    model = ModelBuilder()
    inputs = [
        model.input([1, WIDTH], "int8", scale=0.03, zero_point=3),
        model.constant(weights(8, WIDTH) * 80, "int8", scale=0.0125),
        model.constant(weights(8, 5) * 5000, "int16", scale=0.0001),
        model.constant(weights(4) * 1e6, "int32", scale=1e-7),
        model.tensor([1, 40], "int16", scale=0.001, is_variable=True),
    ]
    y = model.tensor([1, 4], "int8", scale=0.05, zero_point=-128)
    model.operator("SVDF", inputs, [y], "SVDFOptions", rank=2, fused_activation_function="RELU")
    return Stateful(model.outputs(y))


DELAY_LINES = {
    "delay line": delay_line,
    "two frames a call": lambda: delay_line(5, 2),
    "more frames than it keeps": lambda: delay_line(2, 3),
    "newest first": lambda: delay_line(5, 2, newest_first=True),
    "channels first": lambda: delay_line(channels_first=True),
    "longer than a run": lambda: delay_line(40),
    "sliced first": sliced_first,
    "previous value": previous_value,
}
FUSED = {
    "LSTM sequence": lstm,
    "LSTM time first": lambda: lstm(lead=(1, 2), time_major=True),
    "LSTM": lambda: lstm("LSTM", (1,)),
    "RNN sequence": rnn,
    "RNN": lambda: rnn("RNN", (1,)),
    "SVDF": svdf,
}
RECURRENCES = {
    "recurrence": recurrence,
    "two variables in one cycle": two_variables_in_one_cycle,
    "fed back": fed_back,
    "LSTM of two lanes": lambda: lstm(lead=(2, 1)),
}
KINDS = DELAY_LINES | FUSED | RECURRENCES


def streams_for(stateful, count, steps, seed=0):
    (x, *_) = (stateful.model.model.subgraphs[0].tensors[at] for at in stateful.model.model.subgraphs[0].inputs)
    return np.random.default_rng(seed).normal(size=(count, steps, *x.shape)).astype("f4")


def listener(folder, dtype="int8", file_format="tflite", manifest=True):
    """Like microWakeWord's: three frames of 40 features a call, a delay line, and one score."""
    is_int8 = dtype == "int8"

    def stored(scale, zero_point=-128):
        return {"dtype": dtype, "scale": scale, "zero_point": zero_point} if is_int8 else {}

    def layer(x, values, input_scale, result, **options):
        step = np.abs(values).max() / 100 if is_int8 else 1
        w = model.constant(values / step, **stored(step, 0))
        bias = model.constant(
            np.zeros(len(values)), **{"dtype": "int32", "scale": step * input_scale} if is_int8 else {}
        )
        model.operator("FULLY_CONNECTED", [x, w, bias], [result], "FullyConnectedOptions", **options)
        return result

    hidden = stored(0.05)
    model, variable = with_variables(file_format, hidden, line=np.full((1, 96), -128.0 * is_int8))
    x, old, window, kept = (
        model.input([1, 3, 40], **stored(26 / 255)),
        *(model.tensor([1, size], **hidden) for size in (96, 104, 96)),
    )
    new = model.tensor([1, 8], **hidden)
    layer(x, weights(8, 120, spread=0.02), 26 / 255, new, fused_activation_function="RELU")
    model.operator("READ_VARIABLE", [variable], [old])
    model.operator("CONCATENATION", [old, new], [window], "ConcatenationOptions", axis=1)
    model.operator("SLICE", [window, model.constant([0, 8]), model.constant([1, 96])], [kept])
    model.operator("ASSIGN_VARIABLE", [variable, kept], [])
    logit = layer(window, -np.abs(weights(1, 104, spread=0.02)), 0.05, model.tensor([1, 1], **stored(0.1, 0)))
    model.operator("LOGISTIC", [logit], [score := model.tensor([1, 1], **stored(1 / 256))])
    if is_int8:
        model.operator("QUANTIZE", [score], [score := model.tensor([1, 1], "uint8", scale=1 / 256)])
    path = model.outputs(score).save(folder / f"model.{file_format}")
    if manifest:
        write_manifest(path)
    return path


def write_manifest(model, word="Old Word", **changes):
    micro = {"probability_cutoff": 0.8, "sliding_window_size": 3, "feature_step_size": 10, "tensor_arena_size": 9000}
    document = {"type": "micro", "wake_word": word, "model": model.name, "version": 2, "micro": micro | changes}
    model.with_suffix(".json").write_text(json.dumps(document))


def glide(start, end, seconds=0.3):
    hertz = np.geomspace(start, end, round(seconds * RATE))
    return 0.2 * np.sin(2 * np.pi * hertz.cumsum() / RATE)


WORDS = {"rising": (400, 3000), "falling": (3000, 400), "flat": (900, 950)}


def say(word, number=0):
    random = np.random.default_rng(number)
    return glide(*np.multiply(WORDS[word], random.uniform(0.9, 1.1)), random.uniform(0.27, 0.33))


def save_words(folder, each=6, words=WORDS):
    for word in words:
        for number in range(each):
            save(folder / word / f"{number}.wav", say(word, number))
    return folder
