"""LiteRT and onert as judges: a model's real-valued outputs, one run at a time."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

KERNEL_SETS = {
    "reference": OpResolverType.BUILTIN_REF,
    "optimized": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "xnnpack": OpResolverType.AUTO,
}


def _loadable(content):
    """Some deployed files give rank-1 tensors a quantized axis of 3, which LiteRT refuses."""
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    tensors = [t for graph in model.subgraphs for t in graph.tensors if t.quantization and t.shape is not None]
    invalid = [t for t in tensors if len(t.shape) == 1 and t.quantization.quantizedDimension]
    if not invalid:
        return content
    for tensor in invalid:
        tensor.quantization.quantizedDimension = 0
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def run_litert(content, inputs, tensors=None, kernels="optimized", keeps_state=False):
    """`inputs` has an array per graph input with one run to a row; so has the result, per output or tensor index.

    Float data for a quantized input is quantized first, as an application would.
    """
    interpreter = Interpreter(
        model_content=_loadable(content),
        experimental_op_resolver_type=KERNEL_SETS[kernels],
        experimental_preserve_all_tensors=tensors is not None,
    )
    for details, x in zip(interpreter.get_input_details(), inputs, strict=True):
        if x[0].size != np.prod(details["shape"]):
            interpreter.resize_tensor_input(details["index"], x.shape[1:])
    interpreter.allocate_tensors()
    known = {details["index"]: details for details in interpreter.get_tensor_details()} if tensors else {}
    wanted = [known[index] for index in tensors] if tensors else interpreter.get_output_details()
    runs = []
    for run in zip(*inputs, strict=True):
        if not keeps_state:
            interpreter.reset_all_variables()
        for details, x in zip(interpreter.get_input_details(), run, strict=True):
            interpreter.set_tensor(details["index"], _stored(x, details).reshape(details["shape"]))
        interpreter.invoke()
        runs.append([_real(interpreter.get_tensor(details["index"]), details) for details in wanted])
    return [np.stack(values) for values in zip(*runs, strict=True)]


def run_streams(path, streams, feedback=None, kernels="optimized"):
    """The first output at each step of each stream. `feedback` gives inputs their outputs, by position."""
    answers = []
    for stream in streams:
        interpreter = Interpreter(str(path), experimental_op_resolver_type=KERNEL_SETS[kernels])
        interpreter.allocate_tensors()
        inputs, outputs, steps = interpreter.get_input_details(), interpreter.get_output_details(), []
        states = {old: np.zeros(inputs[old]["shape"], np.float32) for old in feedback or ()}
        for x in stream:
            for position, values in {0: x, **states}.items():
                details = inputs[position]
                interpreter.set_tensor(details["index"], _stored(values, details).reshape(details["shape"]))
            interpreter.invoke()
            results = [_real(interpreter.get_tensor(details["index"]), details) for details in outputs]
            states = {old: results[new] for old, new in (feedback or {}).items()}
            steps.append(results[0])
        answers.append(np.stack(steps))
    return answers


def _stored(x, details):
    scale, zero_point = details["quantization"]
    if scale and x.dtype != details["dtype"]:
        limits = np.iinfo(details["dtype"])
        x = np.clip(np.rint(x / scale) + zero_point, limits.min, limits.max)
    return x.astype(details["dtype"])


def _real(y, details):
    scale, zero_point = details["quantization"]
    return (y.astype(np.float32) - zero_point) * np.float32(scale) if scale and y.dtype.kind in "iu" else y


def run_micro(content, inputs, keeps_state=False):
    """As `run_litert`, in the tflite-micro interpreter."""
    from tflite_micro.python.tflite_micro import runtime

    interpreter, runs = runtime.Interpreter.from_bytes(content, arena_size=1 << 26), []
    count = len(schema.ModelT.InitFromPackedBuf(content, 0).subgraphs[0].outputs)

    def as_litert(details):
        scales, zeros = (details["quantization_parameters"][name] for name in ("scales", "zero_points"))
        return {**details, "quantization": (scales[0], int(zeros[0])) if len(scales) else (0, 0)}

    for run in zip(*inputs, strict=True):
        if not keeps_state:
            interpreter.reset()
        for position, x in enumerate(run):
            details = as_litert(interpreter.get_input_details(position))
            interpreter.set_input(_stored(x, details).reshape(details["shape"]), position)
        interpreter.invoke()
        runs.append(
            [_real(interpreter.get_output(at), as_litert(interpreter.get_output_details(at))) for at in range(count)]
        )
    return [np.stack(values) for values in zip(*runs, strict=True)]


def litert_accuracy(path, x, y, kernels="xnnpack"):
    (scores,) = run_litert(path.read_bytes(), [x], kernels=kernels)
    return float(np.mean(scores.reshape(len(x), -1).argmax(1) == y))


def run_onert(path, inputs):
    import onert

    session = onert.infer.session(str(path))
    runs = [
        [y.copy() for y in session.infer(list(map(np.ascontiguousarray, run)))] for run in zip(*inputs, strict=True)
    ]
    return [np.stack(values) for values in zip(*runs, strict=True)]
