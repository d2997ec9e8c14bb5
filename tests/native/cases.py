"""Seeded random one-operator models, with sizes that straddle every vector width and block length.

Values are multiples of 1/4, so sums of products are exact in any order, and ties and clamp bounds are hit.
"""

import numpy as np

from tests.support.builder import ModelBuilder

CHANNELS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 23, 24, 32, 33, 47, 50]


class Case:
    def __init__(self, seed, reads_again=False):
        """With `reads_again`, a later operator reads the first input too, and begins its gradient."""
        self.reads_again = reads_again
        self.random = np.random.default_rng(seed)
        self.builder = ModelBuilder()
        self.rows = self.pick(1, 2, 5)
        self.inputs = []

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def channels(self):
        return self.pick(*CHANNELS)

    def shape(self):
        return [*(self.between(1, 5) for _ in range(self.between(0, 3))), self.channels()]

    def values(self, shape, positive=False):
        return (self.random.integers(1 if positive else -8, 9, shape) / 4).astype(np.float32)

    def input(self, shape, positive=False):
        self.inputs.append(self.values((self.rows, *shape), positive))
        return self.builder.input(shape)

    def constant(self, shape, positive=False):
        return self.builder.constant(self.values(shape, positive))

    def bias(self, channels):
        return self.pick(None, self.constant([channels]), self.constant([channels]))

    def activation(self):
        return {"fused_activation_function": self.pick("NONE", "RELU", "RELU6", "RELU_N1_TO_1")}

    def window(self, dilated=True):
        """An image size, a kernel size and the options that join them."""
        options, size, kernel = {"padding": self.pick("SAME", "VALID")}, [], []
        for axis in "hw":
            kernel.append(self.pick(1, 2, 3, 3, 4, 5))
            options[f"stride_{axis}"] = self.pick(1, 1, 2, 3, 4)
            dilation = self.pick(1, 1, 2, 3) if dilated else 1
            if dilated:
                options[f"dilation_{axis}_factor"] = dilation
            least = (kernel[-1] - 1) * dilation + 1 if options["padding"] == "VALID" else 1
            size.append(least + self.pick(0, 1, 2, 5, 8, 19))
        return size, kernel, options

    def finish(self, opcode, inputs, table=None, exact=True, **options):
        """Only exact results are sometimes quantized: others could round either way."""
        if exact and self.pick(False, False, True):
            output = self.builder.tensor([1], "int8", scale=self.pick(0.125, 0.5), zero_point=self.pick(0, -128))
        else:
            output = self.builder.tensor([1])
        self.builder.operator(opcode, inputs, [output], table, **options)
        others = [self.builder.add("NEG", self.builder.graph.inputs[:1], [1])] if self.reads_again else []
        self.content, self.is_exact = self.builder.outputs(output, *others).to_bytes(), exact


def conv(case):
    size, kernel, options = case.window()
    groups, depth, filters = case.pick(1, 1, 1, 2, 5), case.channels(), case.channels()
    x = case.input([case.pick(1, 2), *size, groups * depth])
    w = case.constant([groups * filters, *kernel, depth])
    case.finish("CONV_2D", [x, w, case.bias(groups * filters)], "Conv2DOptions", **options, **case.activation())


def depthwise(case):
    size, kernel, options = case.window()
    channels = case.channels()
    filters = channels * case.pick(1, 1, 1, 2, 8)
    inputs = [case.input([1, *size, channels]), case.constant([1, *kernel, filters]), case.bias(filters)]
    case.finish("DEPTHWISE_CONV_2D", inputs, "DepthwiseConv2DOptions", **options, **case.activation())


def depthwise_3x3(case):
    stride, channels = case.pick(1, 2), case.pick(4, 8, 12, 16, 24, 48, 400)
    options = {"padding": case.pick("SAME", "SAME", "VALID"), "stride_h": stride, "stride_w": stride}
    least = 3 if options["padding"] == "VALID" else 1
    x = case.input([case.pick(1, 2), least + case.pick(0, 1, 6, 13), least + case.pick(0, 1, 6, 13), channels])
    inputs = [x, case.constant([1, 3, 3, channels]), case.bias(channels)]
    case.finish("DEPTHWISE_CONV_2D", inputs, "DepthwiseConv2DOptions", **options, **case.activation())


def winograd(case):
    """With no activation, whose bounds exact sums would hit and these only come near."""
    depth, filters = case.pick(16, 32, 48), case.pick(16, 32, 80)
    size = case.pick([10, 10], [14, 17], [11, 12], [50, 31], [6, 230])
    inputs = [case.input([case.pick(1, 2), *size, depth]), case.constant([filters, 3, 3, depth]), case.bias(filters)]
    options = {"padding": case.pick("SAME", "VALID"), "stride_h": 1, "stride_w": 1}
    case.finish("CONV_2D", inputs, "Conv2DOptions", exact=False, **options)


def large_product(case):
    rows, depth, units = case.pick(1, 50, 300), case.pick(16, 290, 600), case.pick(70, 256, 400, 531)
    inputs = [case.input([rows, depth]), case.constant([units, depth]), case.bias(units)]
    case.finish("FULLY_CONNECTED", inputs, "FullyConnectedOptions", **case.activation())


def neighbours(case):
    """A layer ends the gradient of the one before it, perhaps after another reader has begun it."""
    add, channels = case.builder.add, case.pick(2, 4, 16, 23, 24, 72)
    shape, window = [1, 6, 7, channels], {"padding": "SAME", "stride_h": 1, "stride_w": 1}
    inputs = [case.input([1, 6, 7, 3]), case.constant([channels, 1, 1, 3]), case.bias(channels)]
    x = add("CONV_2D", inputs, shape, "Conv2DOptions", **window, **case.activation())
    match case.pick("conv", "depthwise", "depthwise", "dense", "pool"):
        case "conv":
            y = add("CONV_2D", [x, case.constant([channels, 2, 3, channels])], shape, "Conv2DOptions", **window)
        case "depthwise":
            inputs = [x, case.constant([1, 3, case.pick(3, 3, 2), channels])]
            y = add("DEPTHWISE_CONV_2D", inputs, shape, "DepthwiseConv2DOptions", **window)
        case "dense":
            inputs = [x, case.constant([channels, channels])]
            y = add("FULLY_CONNECTED", inputs, shape, "FullyConnectedOptions", keep_num_dims=True)
        case "pool":
            y = add("MAX_POOL_2D", [x], shape, "Pool2DOptions", **window, filter_height=2, filter_width=3)
    case.finish("ADD", [y, case.pick(x, y, case.constant([channels]))], "AddOptions", **case.activation())


def tiled_pool(case):
    kernel = [case.pick(2, 3), case.pick(1, 2)]
    options = {"stride_h": kernel[0], "stride_w": kernel[1], "filter_height": kernel[0], "filter_width": kernel[1]}
    x = case.input([1, case.pick(6, 7), case.pick(4, 5), case.channels()])
    case.finish("MAX_POOL_2D", [x], "Pool2DOptions", exact=False, padding=case.pick("SAME", "VALID"), **options)


def silu(case):
    x = case.input(shape := case.shape())
    share = case.pick(case.builder.tensor(shape), case.builder.tensor(shape, "int8", scale=1 / 256, zero_point=-128))
    case.builder.operator("LOGISTIC", [x], [share])
    case.finish("MUL", case.pick([x, share], [share, x]), "MulOptions", exact=False)


def transpose_conv(case):
    size, kernel, options = case.window(dilated=False)
    depth, filters = case.channels(), case.channels()
    reach = kernel if options["padding"] == "VALID" else [1, 1]
    cells = [(n - k) // options[f"stride_{axis}"] + 1 for n, k, axis in zip(size, reach, "hw", strict=True)]
    shape, w = case.builder.constant([1, *size, filters]), case.constant([filters, *kernel, depth])
    inputs = [shape, w, case.input([1, *cells, depth]), case.bias(filters)]
    case.finish("TRANSPOSE_CONV", inputs, "TransposeConvOptions", **options, **case.activation())


def fully_connected(case):
    sizes = [case.channels(), case.pick(case.channels(), case.between(280, 330)), case.between(280, 700)]
    rows, depth, units = case.random.permutation(sizes).tolist()
    inputs = [case.input([rows, depth]), case.constant([units, depth]), case.bias(units)]
    case.finish("FULLY_CONNECTED", inputs, "FullyConnectedOptions", **case.activation())


def batch_matmul(case):
    height, depth, width = (case.channels() for _ in range(3))
    adj_x, adj_y = case.pick(False, True), case.pick(False, True)
    a = [*case.pick([], [3], [2, 1]), *([depth, height] if adj_x else [height, depth])]
    b = [*case.pick([], [3], [2, 3]), *([width, depth] if adj_y else [depth, width])]
    inputs = [case.input(a), case.pick(case.input, case.constant)(b)]
    case.finish("BATCH_MATMUL", inputs, "BatchMatMulOptions", adj_x=adj_x, adj_y=adj_y)


def pool(case):
    size, kernel, options = case.window(dilated=False)
    if case.pick(False, False, False, True):
        size, kernel = [21, 20], [19, 18]
    options |= {"filter_height": kernel[0], "filter_width": kernel[1]}
    x = case.input([case.pick(1, 2), *size, case.channels()])
    if case.pick(False, True):
        case.finish("AVERAGE_POOL_2D", [x], "Pool2DOptions", exact=False, **options)
    else:
        case.finish("MAX_POOL_2D", [x], "Pool2DOptions", exact=False, **options, **case.activation())


def binary(case):
    opcode = case.pick("ADD", "SUB", "MUL", "DIV", "SQUARED_DIFFERENCE", "MAXIMUM", "MINIMUM", "PRELU")
    shape = case.shape()
    a, b = ([case.pick(n, n, 1) for n in shape[case.pick(0, 0, 1) :]] for _ in range(2))
    inputs = [case.input(a), case.pick(case.input, case.constant)(b, positive=opcode == "DIV")]
    if opcode in ("ADD", "SUB", "MUL"):
        case.finish(opcode, inputs, f"{opcode.title()}Options", **case.activation())
    else:
        case.finish(opcode, inputs, exact=opcode != "DIV")


def clip(case):
    case.finish(case.pick("RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1"), [case.input(case.shape())])


def softmax(case):
    case.finish("SOFTMAX", [case.input(case.shape())], "SoftmaxOptions", exact=False, beta=case.pick(1, 0.3, 20))


def reduction(case):
    shape, opcode = case.shape(), case.pick("SUM", "MEAN")
    axes = case.builder.constant(case.random.integers(-len(shape), len(shape), case.between(1, 3)))
    keep_dims = case.pick(False, True)
    case.finish(opcode, [case.input(shape), axes], "ReducerOptions", exact=opcode == "SUM", keep_dims=keep_dims)


def movement(case):
    shape, constant = case.shape(), case.builder.constant
    x, rank = case.input(shape), len(shape)
    match case.pick("TRANSPOSE", "PAD", "TILE", "REVERSE_V2", "CONCATENATION", "MIRROR_PAD"):
        case "TRANSPOSE":
            case.finish("TRANSPOSE", [x, constant(case.random.permutation(rank))])
        case "PAD":
            case.finish("PAD", [x, constant(case.random.integers(0, 3, (rank, 2)))])
        case "TILE":
            case.finish("TILE", [x, constant(case.random.integers(1, 4, rank))])
        case "REVERSE_V2":
            case.finish("REVERSE_V2", [x, constant([case.between(0, rank - 1)])])
        case "CONCATENATION":
            inputs = [x, case.constant(shape), x]
            case.finish("CONCATENATION", inputs, "ConcatenationOptions", axis=case.between(0, rank - 1))
        case "MIRROR_PAD":
            case.finish("MIRROR_PAD", [x, constant(case.random.integers(0, 2, (rank, 2)))], "MirrorPadOptions", mode=1)


def resize(case):
    size = case.builder.constant([case.between(1, 12), case.between(1, 12)])
    x = case.input([case.pick(1, 2), case.between(1, 9), case.between(1, 9), case.channels()])
    options = case.pick({}, {"align_corners": True}, {"half_pixel_centers": True})
    case.finish("RESIZE_BILINEAR", [x, size], "ResizeBilinearOptions", exact=False, **options)


def instance_norm(case):
    case.builder, channels = ModelBuilder("circle"), case.channels()
    x = case.input([case.pick(1, 2), case.between(2, 6), case.between(2, 6), channels])
    inputs = [x, case.constant([channels]), case.constant([channels])]
    case.finish("INSTANCE_NORM", inputs, "InstanceNormOptions", exact=False, epsilon=0.01)


def lstm(case):
    steps, batch, depth, units = case.between(2, 5), case.pick(1, 3), case.channels(), case.channels()
    time_major = case.pick(False, True)
    x = case.input([steps, batch, depth] if time_major else [batch, steps, depth])
    shapes = [[units, depth]] * 4 + [[units, units]] * 4 + [[units]] * 4
    weights = [case.builder.constant(case.values(shape) / 8) for shape in shapes]
    states = [case.builder.tensor([batch, units], is_variable=True) for _ in range(2)]
    inputs = [x, *weights[:8], None, None, None, *weights[8:], None, None, *states]
    options = {"fused_activation_function": "TANH", "time_major": time_major, "cell_clip": case.pick(0, 0.5)}
    case.finish("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, "UnidirectionalSequenceLSTMOptions", exact=False, **options)


FAMILIES = [
    conv,
    depthwise,
    depthwise_3x3,
    winograd,
    large_product,
    neighbours,
    tiled_pool,
    silu,
    transpose_conv,
    fully_connected,
    batch_matmul,
    pool,
    binary,
    clip,
    softmax,
    reduction,
    movement,
    resize,
    instance_norm,
    lstm,
]
