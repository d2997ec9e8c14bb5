"""Converts a model with Google's ai-edge-quantizer, which pins a LiteRT of its own: MODEL SAMPLES BITS OUTPUT"""

import sys

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_quantizer import qtyping, quantizer


def _ranges(model: str, samples: np.ndarray) -> dict[str, dict[str, np.ndarray]]:
    """It would not calibrate a file with no signature, so it is given what LiteRT sees."""
    interpreter = Interpreter(
        model,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    (entry,), seen = interpreter.get_input_details(), {}
    tensors = [each for each in interpreter.get_tensor_details() if each["name"] and each["dtype"] == np.float32]
    for sample in samples:
        interpreter.set_tensor(entry["index"], sample[None].astype(np.float32))
        interpreter.invoke()
        for tensor in tensors:
            values = interpreter.get_tensor(tensor["index"])
            seen.setdefault(tensor["name"], []).extend([values.min(), values.max()])
    shapes = {each["name"]: (1,) * len(each["shape"]) for each in tensors}
    return {
        name: {"min": np.full(shapes[name], min(x)), "max": np.full(shapes[name], max(x))} for name, x in seen.items()
    }


if __name__ == "__main__":
    model, samples, bits, output = sys.argv[1:]
    peer = quantizer.Quantizer(model)
    peer.add_static_config(".*", qtyping.TFLOperationName.ALL_SUPPORTED, 8, 8)
    for operator in (qtyping.TFLOperationName.CONV_2D, qtyping.TFLOperationName.FULLY_CONNECTED):
        peer.add_static_config(".*", operator, 8, int(bits))
    peer.quantize(_ranges(model, np.load(samples))).export_model(output)
