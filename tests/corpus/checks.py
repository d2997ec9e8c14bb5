"""The five checks that `make corpus` puts each model through. Each returns a short figure, or raises."""

import contextlib

import numpy as np

import onert_cli
from onert_cli.compiler.endings import SOFTMAX, find_ending
from onert_cli.compiler.lowering import lower
from onert_cli.compiler.state import make_explicit
from onert_cli.compiler.support import reachable_ends
from onert_cli.errors import ModelError
from onert_cli.formats import read_model
from tests.support.harness import run_model
from tests.support.runtimes import KERNEL_SETS, run_litert, run_onert

RUNS, STEPS = 4, 100
FREE_LENGTH = 32
# Of the largest output, against LiteRT's optimized kernels, onert or PyTorch.
FLOAT_TOLERANCE = 1e-4
# LiteRT's kernel sets round differently, and a deep network amplifies that. So a quantized model's mean distance
# from the nearest set may be this many times that between the sets, plus this share of the output's range.
SPREAD_FACTOR, QUANTIZED_TOLERANCE = 2, 1 / 255
GRADIENT_TOLERANCE = 1e-4
# The mean distance of a converted model from its float one, over the largest output.
CONVERTED_TOLERANCE = 0.05


class CheckError(Exception):
    pass


def expect(condition, figure):
    if not condition:
        raise CheckError(figure)
    return figure


class Subject:
    """A model with made-up inputs, and the tensors that can be trained: its outputs, or the last before them."""

    def __init__(self, path, scratch):
        self.path, self.output = path, scratch / f"trained{path.suffix}"
        self.random = np.random.default_rng(0)
        self.file = read_model(path)
        main = self.file.model.main
        stored = path.with_suffix(".npz")
        self.stored = np.load(stored) if stored.exists() else None
        # Its made-up inputs are then one stream.
        self.keeps_state = make_explicit(self.file.model).needs_streams
        self.inputs = [self._made_up(main.operands[index]) for index in main.inputs]
        if self.stored is not None:
            self.inputs = [self.stored["x"].reshape(-1, *self.inputs[0].shape[1:])]
        self.ends = reachable_ends(self.file.model) or list(main.outputs)
        self.names = [main.operands[index].name for index in self.ends]
        shapes = {index: x.shape[1:] for index, x in zip(main.inputs, self.inputs, strict=True)}
        self.graph = lower(self.file.model, self.ends, shapes)
        self.is_quantized = any(operand.quantization for operand in self.graph.operands)
        self.judge = self._find_judge()

    def _made_up(self, operand):
        free = [axis and length == -1 for axis, length in enumerate(operand.signature or operand.shape)]
        shape = (
            STEPS if self.keeps_state else RUNS,
            *(FREE_LENGTH if is_free else n for is_free, n in zip(free, operand.shape, strict=True)),
        )
        if not operand.is_real:
            return self.random.integers(0, {"uint8": 256, "bool": 2}.get(operand.type, 20), shape).astype(operand.type)
        values = self.random.random(shape, np.float32)
        if operand.quantization is None:
            return values
        limits = np.iinfo(operand.type)
        return np.rint(limits.min + (limits.max - limits.min) * (values / 2 + 0.25)).astype(operand.type)

    def samples(self, runs):
        """One sample to a row, as a data file has them."""
        batch = self.inputs[0].shape[1] if self.inputs[0].ndim > 2 else 1
        return runs.reshape(-1, *runs.shape[2:]) if batch > 1 else runs

    @property
    def data(self):
        return {position: self.samples(x) for position, x in enumerate(self.inputs)}

    def ours(self, path):
        return [onert_cli.predict(path, self.data, tensor=name) for name in self.names]

    def _find_judge(self):
        """The first runtime that has all the model's operators: only XNNPACK has MediaPipe's, and none has some."""
        for judge in ("onert",) if self.file.format == "circle" else ("optimized", "xnnpack"):
            with contextlib.suppress(RuntimeError, ImportError):
                self.judged(self.path, judge)
                return judge
        return None

    def judged(self, path, judge=None):
        judge = judge or self.judge
        if judge is None:
            return [y.reshape(len(self.inputs[0]), -1, *y.shape[1:]) for y in self.ours(path)]
        if judge == "onert":
            return run_onert(path, self.inputs)
        inner = self.ends if self.ends != list(self.file.model.main.outputs) else None
        return run_litert(path.read_bytes(), self.inputs, inner, judge, self.keeps_state)


def check_predict(subject):
    ours = [y.reshape(-1).astype(np.float64) for y in subject.ours(subject.path)]
    expect(subject.judge or subject.stored is not None, "no runtime runs it, and no outputs are stored")
    if not subject.is_quantized:
        theirs = subject.judged(subject.path) if subject.stored is None else [subject.stored["y"]]
        pairs = zip(subject.graph.outputs, ours, theirs, strict=True)
        error = max(_float_error(subject, index, a, b.reshape(-1)) for index, a, b in pairs)
        judge = "PyTorch" if subject.stored is not None else subject.judge
        return expect(error <= FLOAT_TOLERANCE, f"{error:.0e} ({judge})")
    answers = {name: [y.reshape(-1) for y in subject.judged(subject.path, name)] for name in KERNEL_SETS}
    ranges = [max(np.ptp(y), _step(subject, place) * 255, 1e-30) for place, y in enumerate(answers["reference"])]

    def distance(first, second):
        return max(np.abs(a - b).mean() / width for a, b, width in zip(first, second, ranges, strict=True))

    error, nearest = min((distance(ours, theirs), name) for name, theirs in answers.items())
    spread = max(distance(first, second) for first in answers.values() for second in answers.values())
    return expect(
        error <= SPREAD_FACTOR * spread + QUANTIZED_TOLERANCE, f"{error:.0e} ({nearest}; sets differ {spread:.0e})"
    )


def _float_error(subject, index, ours, theirs):
    """A sigmoid that is off everywhere is an exponential, so there it is the logits that are compared."""
    ending = find_ending(subject.graph, index)
    if ending is not None and ending.kind != SOFTMAX and theirs.max() < 1e-3:
        ours, theirs = (np.log(np.maximum(y, 1e-30)) for y in (ours, theirs))
    return np.abs(ours - theirs).max() / max(np.abs(theirs).max(), 1e-30)


def _step(subject, place):
    operand = subject.graph.operands[subject.graph.outputs[place]]
    return float(operand.quantization.scale[0]) if operand.quantization else 0.0


def check_gradient(subject):
    """The slope along one random direction in all the weights, against float64 central differences."""
    inputs = [x[:1] for x in subject.inputs]
    # The logits too, since behind a saturated softmax alone the slope would drown in rounding.
    origins = [e.activation.origin for index in subject.graph.outputs if (e := find_ending(subject.graph, index))]
    logits = [subject.file.model.main.operations[at.operator].inputs[0] for at in origins if not at.subgraph]
    wanted = list(dict.fromkeys([*subject.ends, *logits]))

    def run(constants, upstream=None):
        return run_model(
            subject.file.content, inputs, "numpy", "float64", upstream, constants, rounding=False, wanted=wanted
        )

    def nudge(values):
        return subject.random.standard_normal(values.shape) * (np.abs(values).mean() or 1e-2)

    def objective(constants):
        return sum(float((y * dy).sum()) for y, dy in zip(run(constants).outputs, upstream, strict=True))

    start = run({})
    layers = onert_cli.inspect(subject.path)["layers"]
    trained = {weight["name"] for layer in layers for weight in layer["weights"] if weight["trainable"]}
    # Off the stored values, where zero biases and dead channels sit exactly on the kinks.
    point = {
        key: w + 1e-3 * nudge(w)
        for key, w in start.constants.items()
        if subject.file.model.operand(key).name in trained
    }
    direction = {key: nudge(w) for key, w in point.items()}
    upstream = [subject.random.standard_normal(y.shape) for y in start.outputs]
    gradients = run(point, upstream).constant_gradients
    slope = sum(float((gradients[key] * d).sum()) for key, d in direction.items())
    ahead, behind = (objective({key: w + step * direction[key] for key, w in point.items()}) for step in (1e-9, -1e-9))
    error = abs((ahead - behind) / 2e-9 - slope) / max(abs(slope), 1e-300)
    return expect(error <= GRADIENT_TOLERANCE, f"{error:.0e}")


def _labels(subject):
    """Per real-valued end, labels that the model does not yet give, and the loss of an output against them."""
    found = {}
    for name, index, y in zip(subject.names, subject.graph.outputs, subject.judged(subject.path), strict=True):
        if not subject.graph.operands[index].is_real:
            continue
        ending = find_ending(subject.graph, index)
        if ending is None:
            # Far enough away that a quantized model's rounding noise is a small part of the loss.
            found[name] = y + np.float32(2 * (np.abs(y).mean() or 1)), _squared_error
        elif ending.kind == SOFTMAX:
            axis = 1 + ending.class_axis
            scores = np.moveaxis(y.reshape(len(y), *ending.shape), axis, -1)
            runner_up = np.argsort(scores.reshape(-1, scores.shape[-1]).mean(0))[-2]
            one_hot = np.broadcast_to(np.arange(scores.shape[-1]) == runner_up, scores.shape)
            is_log = ending.activation.opcode == "LOG_SOFTMAX"
            found[name] = (
                np.moveaxis(one_hot, -1, axis).reshape(y.shape).astype(np.float32),
                _log_loss if is_log else _categorical,
            )
        else:
            found[name] = np.full_like(y, 0.25 if y.mean() > 0.5 else 0.75), _binary
    return found


def _squared_error(y, labels):
    return np.mean((y - labels) ** 2)


def _log_loss(y, labels):
    return -(labels * y).sum() / labels.sum()


def _categorical(y, labels):
    return _log_loss(np.log(np.maximum(y, 1e-30)), labels)


def _binary(y, labels):
    y = np.clip(y.astype(np.float64), 1e-12, 1 - 1e-12)
    return -np.mean(labels * np.log(y) + (1 - labels) * np.log1p(-y))


def _fit(subject, labels, **options):
    given = {name: subject.samples(values) for name, (values, _) in labels.items()}
    return onert_cli.fit(subject.path, subject.data, given, subject.output, **options)


def check_zero_epochs(subject):
    _fit(subject, _labels(subject), epochs=0)
    return expect(subject.output.read_bytes() == subject.path.read_bytes(), "same bytes")


def check_fit(subject):
    labels = _labels(subject)

    def loss(path):
        outputs = dict(zip(subject.names, subject.judged(path), strict=True))
        return sum(measure(outputs[name], values) for name, (values, measure) in labels.items())

    _fit(subject, labels, epochs=12)
    before, after = loss(subject.path), loss(subject.output)
    if after == before:
        # A quantized probability is 0 until it passes 1/512, so a runtime cannot see a cautious run's gain.
        _fit(subject, labels, epochs=12, lr=0.03)
        after = loss(subject.output)
    return expect(
        after < before, f"{before:.4g} -> {after:.4g} ({subject.judge or 'no runtime runs it: our own figure'})"
    )


def check_quantize(subject):
    """LiteRT's outputs for the converted file, against those for the float one."""
    if subject.is_quantized:
        return "-"
    output = subject.output.with_suffix(".tflite")
    try:
        onert_cli.fit(subject.path, subject.data, output=output, quantize="int8", epochs=0)
    except ModelError as error:
        opcodes = {each.opcode for graph in subject.file.model.subgraphs for each in graph.operations}
        named = sorted(each for each in opcodes if each in str(error))
        expect(named, str(error))
        return f"refused: {', '.join(named)}"
    runs = (run_litert(output.read_bytes(), subject.inputs, kernels=kernels) for kernels in KERNEL_SETS)
    expected = [y.reshape(-1) for y in subject.judged(subject.path)]
    error = max(
        np.abs(a.reshape(-1) - b).mean() / max(np.abs(b).max(), 0.1)
        for run in runs
        for a, b in zip(run, expected, strict=True)
    )
    return expect(error <= CONVERTED_TOLERANCE, f"{error:.0e}")


CHECKS = {
    "predict": check_predict,
    "gradient": check_gradient,
    "0 epochs": check_zero_epochs,
    "int8": check_quantize,
    "fit": check_fit,
}
