"""One small network in each encoding that large models come in."""

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from tests.support.builder import ModelBuilder

ENCODINGS = ["float16", "int8", "int4", "int4 blocks"]
TOKENS, VOCABULARY, WIDTH, CLASSES = 3, 40, 64, 4


def encoded(model, values, encoding):
    if encoding == "float32":
        return model.constant(values)
    if encoding == "float16":
        return model.add("DEQUANTIZE", [model.constant(values, "float16")], values.shape)
    block = 32 if encoding == "int4 blocks" else 0
    groups = values.reshape(-1, block or values[0].size)
    # XNNPACK keeps a block's scale as bfloat16, so quantizers choose such values.
    scale = (np.abs(groups).max(1) / (127 if encoding == "int8" else 7)).astype(np.float32)
    scale = ((scale.view(np.uint32) + 0xFFFF) & 0xFFFF0000).view(np.float32)
    levels = np.rint(groups / scale[:, None]).reshape(values.shape)
    if encoding == "int8":
        return model.constant(levels, "int8", scale=scale)
    return model.int4(levels, scale.reshape(len(values), -1) if block else scale, block)


def token_classifier(encoding, file_format="tflite", head=None):
    """An embedding and three dense layers. The last is in the encoding `head`, or else float."""
    model, rng = ModelBuilder(file_format), np.random.default_rng(0)
    tokens, table = model.input([TOKENS], "int32"), encoded(model, rng.normal(size=(VOCABULARY, WIDTH)), encoding)
    x, depth = model.add("EMBEDDING_LOOKUP", [tokens, table], [TOKENS, WIDTH]), TOKENS * WIDTH
    for units, own, activation in [
        (96, encoding, "RELU"),
        (64, encoding, "RELU"),
        (CLASSES, head or "float32", "NONE"),
    ]:
        weights = encoded(model, rng.normal(0, depth**-0.5, (units, depth)), own)
        inputs, depth = [x, weights, model.constant(rng.normal(0, 0.1, units))], units
        options = {"fused_activation_function": activation, "asymmetric_quantize_inputs": True}
        x = model.add("FULLY_CONNECTED", inputs, [1, units], "FullyConnectedOptions", **options)
    return model.outputs(model.add("SOFTMAX", [x], [1, CLASSES], "SoftmaxOptions", beta=1))


def sentences(count=256):
    """The first token decides the class."""
    x = np.random.default_rng(1).integers(VOCABULARY, size=(count, TOKENS), dtype=np.int32)
    return x, x[:, 0] % CLASSES


def litert_answers(path, x):
    interpreter, answers = Interpreter(str(path)), []
    interpreter.allocate_tensors()
    for row in x:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], row)
        interpreter.invoke()
        answers.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0])
    return np.array(answers)


def litert_loss(path, x, y):
    return -np.log(litert_answers(path, x)[np.arange(len(y)), y]).mean()
