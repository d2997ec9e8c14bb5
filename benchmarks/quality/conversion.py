"""Conversion alone, with no training, beside Google's ai-edge-quantizer."""

import tempfile
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from benchmarks.quality.fitting import Fitter
from benchmarks.quality.jobs import BY_NAME
from benchmarks.quality.places import Missing
from benchmarks.quality.preparing import Prepared, prepare

CONVERSION_HEADINGS = ("Job", "Float", "Converted", "ai-edge-quantizer")
# The bits of their weights.
CONVERSION_JOBS = {"cifar-to-int8": 8, "cifar-to-int4": 4}
_CALIBRATED = 500


def _ranges(prepared: Prepared) -> dict[str, dict[str, np.ndarray]]:
    """The peer would not calibrate a file with no signature, so it is given what LiteRT sees."""
    interpreter = Interpreter(
        str(prepared.model),
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_preserve_all_tensors=True,
    )
    interpreter.allocate_tensors()
    (entry,), seen = interpreter.get_input_details(), {}
    tensors = [each for each in interpreter.get_tensor_details() if each["name"] and each["dtype"] == np.float32]
    for sample in prepared.training.x[:_CALIBRATED]:
        interpreter.set_tensor(entry["index"], sample[None].astype(np.float32))
        interpreter.invoke()
        for tensor in tensors:
            values = interpreter.get_tensor(tensor["index"])
            seen.setdefault(tensor["name"], []).extend([values.min(), values.max()])
    shapes = {each["name"]: (1,) * len(each["shape"]) for each in tensors}
    return {
        name: {"min": np.full(shapes[name], min(x)), "max": np.full(shapes[name], max(x))} for name, x in seen.items()
    }


def conversion_row(name: str, fitter: Fitter, fold: int | None) -> list[str]:
    try:
        from ai_edge_quantizer import qtyping, quantizer
    except ImportError as error:
        raise Missing("The conversion table needs ai-edge-quantizer.") from error
    prepared = prepare(BY_NAME[name], fold)
    peer = quantizer.Quantizer(str(prepared.model))
    peer.add_static_config(".*", qtyping.TFLOperationName.ALL_SUPPORTED, 8, 8)
    for operator in (qtyping.TFLOperationName.CONV_2D, qtyping.TFLOperationName.FULLY_CONNECTED):
        peer.add_static_config(".*", operator, 8, CONVERSION_JOBS[name])
    with tempfile.TemporaryDirectory() as folder:
        peer.quantize(_ranges(prepared)).export_model(str(output := Path(folder, "peer.tflite")))
        scores = prepared.score(prepared.model), fitter.fit(prepared, ["--epochs", "0"]).score, prepared.score(output)
    return [name, *("failed" if each is None else f"{each:.1f}" for each in scores)]
