"""int8 networks with random weights, scaled on a sample so that the signal reaches the output."""

import math
from dataclasses import replace

import numpy as np
from tflite_micro import runtime

from edgeclf.firmware import reference
from edgeclf.firmware.quantized import step, zero
from edgeclf.firmware.window import Window
from edgeclf.graph.model import CONV, DENSE, DEPTHWISE, Constant, Layer, Quant
from edgeclf.graph.write import write_graph
from float_graphs import Growing

FIXED = {
    "SOFTMAX": Quant.of(1 / 256, -128),
    "LOGISTIC": Quant.of(1 / 256, -128),
    "TANH": Quant.of(1 / 128, 0),
}
UNARY = ("RELU", "RELU6", "LEAKY_RELU", "TANH", "LOGISTIC", "HARD_SWISH", "QUANTIZE")


def tflite_micro(model, inputs):
    """The oracle: a flat output for each input."""
    interpreter = runtime.Interpreter.from_file(str(model), arena_size=2**22)
    shape, outputs = interpreter.get_input_details(0)["shape"], []
    for row in inputs:
        interpreter.set_input(row.reshape(shape), 0)
        interpreter.invoke()
        outputs.append(interpreter.get_output(0).reshape(-1))
    return np.stack(outputs)


def extreme_inputs(size, seed=0, count=8):
    """All lowest, all highest, random extremes, and noise."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(-128, 128, (count, size))
    rows[1], rows[2], rows[3] = -128, 127, rng.choice([-128, 127], size)
    return rows.astype(np.int8)


class Network(Growing):
    """Each method adds a layer after the last one, or after `source`, and returns the network."""

    def __init__(self, shape, seed=0, quant=None):
        self.rng = np.random.default_rng(seed)
        self.layers = [Layer("INPUT", (), shape, "int8", quant or Quant.of(1 / 255, -128))]
        self.samples = [self.rng.integers(-128, 128, shape)]

    def save(self, path):
        path.write_bytes(write_graph(self.graph))
        return path

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def add(self, op, shape=None, inputs=None, quant=None, **fields):
        inputs = inputs or (self.last,)
        source = self.layers[inputs[0]]
        quant = FIXED.get(op) or quant or source.quant
        layer = Layer(op, inputs, shape or source.shape, "int8", quant, **fields)
        result = reference.evaluate(self.graph, layer, *(self.samples[i] for i in inputs))
        self.layers.append(layer)
        self.samples.append(result.astype(np.int64))
        return self

    def filters(self, op, count, size=(3, 3), activation="RELU", source=None, **options):
        """Options are a Layer's, `quant`, `per_tensor`, and `tamper(kernel, bias, scales)`."""
        rng, index = self.rng, self.last if source is None else source
        per_tensor, tamper = options.pop("per_tensor", False), options.pop("tamper", None)
        before, centre = self.layers[index], -128 if activation != "NONE" else rng.integers(-30, 30)
        quant = options.pop("quant", Quant.of(rng.uniform(0.015, 0.0235), centre))
        shape = {
            CONV: (count, *size, before.shape[-1]),
            DEPTHWISE: (1, *size, count),
            DENSE: (count, math.prod(before.shape)),
        }[op]
        kernel = rng.normal(0, 40, shape).round().clip(-127, 127).astype(np.int8)
        layer = Layer(op, (index,), (count,), weights=Constant(kernel), **options)
        if op != DENSE:
            window = Window.of(self.graph, layer)
            layer = replace(layer, shape=(window.out_height, window.out_width, count))
        sums = reference.weighted_sums(self.graph, layer, self.samples[index]).reshape(-1, count)
        middle = sums.mean(axis=0) if len(sums) > 3 else 0
        spread = max((sums - middle).std(), 300)
        bias = (rng.normal(spread / 2, spread / 2, count) - middle).astype(np.int32)
        scales = 50 / spread * rng.uniform(0.5, 1.5, 1 if per_tensor else count)
        if tamper:
            tamper(kernel, bias, scales)
        scales = scales * quant.scale / step(before)
        weights = Constant(kernel, Quant.of(scales, axis=3 if op == DEPTHWISE else 0))
        bias = Constant(bias, Quant.of(weights.quant.scale * step(before)))
        fields = {"weights": weights, "bias": bias, "activation": activation, **options}
        return self.add(op, layer.shape, (index,), quant, **fields)

    def conv(self, count, size=3, stride=1, padding="SAME", **options):
        pairs = {"stride": (stride, stride), "padding": padding}
        return self.filters(CONV, count, (size, size), **pairs, **options)

    def depthwise(self, size=3, stride=1, padding="SAME", copies=1, **options):
        pairs = {"stride": (stride, stride), "padding": padding}
        return self.filters(DEPTHWISE, self.shape[-1] * copies, (size, size), **pairs, **options)

    def dense(self, count, activation="NONE", **options):
        return self.filters(DENSE, count, activation=activation, **options)

    def pool(self, op="MAX_POOL_2D", window=(2, 2), stride=(2, 2), **options):
        options |= {"window": window, "stride": stride}
        seen = Window.of(self.graph, Layer(op, (self.last,), (), **options))
        return self.add(op, (seen.out_height, seen.out_width, seen.channels), **options)

    def mean(self, axes=(0, 1), keep=False, op="MEAN"):
        sizes = [1 if i in axes else n for i, n in enumerate(self.shape) if keep or i not in axes]
        quant = self.pick(None, self.near(0.4, 1.1) if op == "MEAN" else None)
        return self.add(op, tuple(sizes), quant=quant, axes=axes)

    def pad(self, pads):
        return self.add(
            "PAD", tuple(n + sum(p) for n, p in zip(self.shape, pads, strict=True)), pads=pads
        )

    def binary(self, op, other, activation="NONE"):
        """`other` is a layer's position, or the shape of a constant."""
        inputs, constant = (self.last, other), None
        if isinstance(other, tuple):
            values = self.rng.integers(-128, 128, other).astype(np.int8)
            inputs, constant = inputs[:1], Constant(values, self.near(0.3, 1.5))
        tensors = [self.layers[i] for i in inputs] + [constant] * bool(constant)
        samples = [self.samples[i] for i in inputs] + ([constant.values] if constant else [])
        a, b = ((x.astype(int) - zero(t)) * step(t) for x, t in zip(samples, tensors, strict=True))
        real = a + b if op == "ADD" else a * b
        low, high = min(real.min(), 0), max(real.max(), step(tensors[0]) / 8)
        low = 0 if activation != "NONE" and self.pick(0, 1) else low
        quant = Quant.of((high - low) / 240, round(-low * 240 / (high - low)) - 128)
        inputs = inputs[:: self.pick(1, -1)]
        return self.add(op, real.shape, inputs, quant, weights=constant, activation=activation)

    def near(self, least, most):
        """A quantization that is something like the last layer's."""
        last = self.layers[-1]
        centre = np.clip(zero(last) + self.rng.integers(-20, 20), -128, 127)
        return Quant.of(step(last) * self.rng.uniform(least, most), centre)

    def unary(self, op):
        quant = None if op == "RELU6" else self.near(0.6, 1.4)
        return self.add(op, quant=quant, alpha=float(np.float32(self.rng.uniform(0.05, 0.4))))


def mobilenet(side=96, width=0.25, seed=0):
    """MobileNet V1: 27 convolutions, a mean, Dense and a softmax."""
    network = Network((side, side, 3), seed).conv(int(32 * width), stride=2, activation="RELU6")
    counts = [64, 128, 128, 256, 256, *[512] * 6, 1024, 1024]
    for block, count in enumerate(counts):
        network.depthwise(stride=2 if block in (1, 3, 5, 11) else 1, activation="RELU6")
        network.conv(int(count * width), size=1, activation="RELU6")
    return network.mean().dense(10, per_tensor=True).add("SOFTMAX")


def random_network(seed):
    """Odd shapes and every operator. It ends wide, so that few faults can hide."""
    rng = np.random.default_rng(seed)
    shape = (*map(int, rng.integers(5, 20, 2)), int(rng.choice([1, 2, 3, 4, 5, 8])))
    network = Network(shape, seed, Quant.of(rng.uniform(0.01, 0.05), rng.integers(-128, 128)))
    for _ in range(rng.integers(3, 8)):
        network.pick(*[_filters] * 5, _pool, _pool, _branch, _branch, _pointwise, _reshape)(network)
    if network.pick(0, 0, 1):
        network.dense(int(rng.integers(1, 150)), per_tensor=network.pick(False, True))
    return network.add("SOFTMAX") if network.pick(0, 0, 0, 1) else network


def _placement(network, span):
    """A stride and padding that leave a few pixels."""
    fits = all(size >= 2 + n for size, n in zip(network.shape, span, strict=False))
    stride = tuple(network.pick(1, 1, 2, 3) if size > 6 else 1 for size in network.shape[:2])
    return {"stride": stride, "padding": network.pick("SAME", "VALID") if fits else "SAME"}


def _tamper(network):
    """What real files hold now and then."""

    def lowest_weight(kernel, bias, scales):
        kernel[network.rng.random(kernel.shape) < 0.2] = -128

    def dead_channel(kernel, bias, scales):
        bias[0], scales[0] = network.pick(2**30, -(2**30), 5), network.pick(1e-8, 3e-11, scales[0])

    def large_scale(kernel, bias, scales):
        kernel[:] = np.sign(kernel) * (network.rng.random(kernel.shape) < 0.2)
        bias[:], scales[:] = 0, network.rng.uniform(0.3, network.pick(1, 3), len(scales))

    return network.pick(*[None] * 6, lowest_weight, dead_channel, large_scale)


def _filters(network):
    pick, depthwise = network.pick, network.pick(False, False, True)
    size, dilation = (
        pick((1, 1), (3, 3), (3, 3), (2, 5), (4, 1), (5, 5)),
        pick(*[(1, 1)] * 4, (2, 3)),
    )
    count = network.shape[-1] * pick(1, 1, 1, 2) if depthwise else int(network.rng.integers(1, 20))
    span = [(n - 1) * d + 1 for n, d in zip(size, dilation, strict=True)]
    options = _placement(network, span) | {"dilation": dilation, "tamper": _tamper(network)}
    if pick(0, 0, 1):
        options["quant"] = Quant.of(0.05, network.rng.integers(-100, 0))
    activation, per_tensor = pick("NONE", "RELU", "RELU6"), pick(False, False, True)
    network.filters(
        DEPTHWISE if depthwise else CONV, count, size, activation, per_tensor=per_tensor, **options
    )
    if min(network.shape[:2]) > 3 and pick(0, 0, 1):
        network.pool(padding=pick("VALID", "SAME"))


def _pool(network):
    window = network.pick((2, 2), (3, 3), (1, 4), (3, 2))
    op, activation = (
        network.pick("MAX_POOL_2D", "AVERAGE_POOL_2D"),
        network.pick("NONE", "NONE", "RELU"),
    )
    network.pool(op, window, activation=activation, **_placement(network, window))


def _branch(network):
    """A residual block, a concatenation, or a gate that is broadcast along some axes."""
    pick, start, channels = network.pick, network.last, network.shape[-1]
    kind = pick("residual", "concatenation", "gate")
    if kind == "gate":
        axes = pick((0, 1), (0, 1), (0,), (1,), (2,), (1, 2))
        network.mean(axes, keep=True, op=pick("MEAN", "MEAN", "REDUCE_MAX"))
        network.conv(network.shape[-1], size=1, activation="NONE").unary("LOGISTIC")
        network.binary(pick("MUL", "ADD"), start)
    elif kind == "residual":
        network.conv(channels, pick(1, 3), activation="NONE")
        network.binary(
            pick("ADD", "ADD", "MUL"), pick(start, start, network.last), pick("NONE", "RELU")
        )
    else:
        axis, shape = pick(0, 1, 2, 2), list(network.shape)
        network.conv(pick(1, 6, 9) if axis == 2 else channels, quant=network.layers[start].quant)
        shape[axis] += network.shape[axis]
        network.add("CONCATENATION", tuple(shape), (network.last, start), axes=(axis,))


def _pointwise(network):
    pick, (height, width, channels) = network.pick, network.shape
    network.unary(pick(*UNARY))
    constant = pick(
        (1,), (channels,), (1, 1, 1, channels), (1, height, width, channels), (width, 1)
    )
    if len(constant) < 4:
        network.binary(pick("ADD", "MUL"), constant, pick("NONE", "RELU6"))
    else:
        network.binary(pick("ADD", "MUL"), constant[1:])
        stored = network.layers[-1].weights
        batched = Constant(stored.values[None], stored.quant)
        network.layers[-1] = replace(network.layers[-1], weights=batched)


def _reshape(network):
    pick, (height, width, channels) = network.pick, network.shape
    if pick(0, 0, 1):
        network.add("RESHAPE", (width, channels, height))
    else:
        network.pad(((pick(0, 2), 1), (pick(0, 1), pick(0, 3)), pick((0, 0), (0, 0), (1, 2))))
