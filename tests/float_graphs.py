"""Random float networks with every kind of layer that pruning must handle."""

import numpy as np

from edgeclf.graph.model import CONV, DENSE, DEPTHWISE, Constant, Graph, Layer
from edgeclf.graph.write import write_graph
from edgeclf.runtimes.trace import trace


class Growing:
    """A network whose `layers` are being added."""

    @property
    def last(self):
        return len(self.layers) - 1

    @property
    def shape(self):
        return self.layers[-1].shape

    @property
    def graph(self):
        return Graph(tuple(self.layers))


class Builder(Growing):
    """Each method adds a layer after the last, or after `source`, and returns its index."""

    def __init__(self, shape, seed=0):
        self.random = np.random.default_rng(seed)
        self.layers = [Layer("INPUT", (), shape)]

    def add(self, op, shape=None, inputs=None, **fields):
        self.layers.append(Layer(op, inputs or (self.last,), shape or self.shape, **fields))
        return self.last

    def values(self, *shape, scale=0.3):
        return Constant(self.random.normal(0, scale, shape).astype(np.float32))

    def conv(
        self, width, size=3, stride=1, padding="SAME", activation="RELU", op=CONV, source=None
    ):
        source = self.last if source is None else source
        *sides, depth = self.layers[source].shape
        sides = [-(-(side - (size - 1) * (padding == "VALID")) // stride) for side in sides]
        kernel = (width, size, size, depth) if op == CONV else (1, size, size, width)
        fan_in = size * size * (depth if op == CONV else 1)
        return self.add(
            op,
            (*sides, width),
            (source,),
            weights=self.values(*kernel, scale=(2 / fan_in) ** 0.5),
            bias=self.values(width),
            stride=(stride, stride),
            padding=padding,
            activation=activation,
        )

    def dense(self, width, activation="NONE"):
        if len(self.shape) > 1:
            self.add("RESHAPE", (int(np.prod(self.shape)),))
        weights = self.values(width, *self.shape, scale=self.shape[0] ** -0.5)
        return self.add(
            DENSE, (width,), weights=weights, bias=self.values(width), activation=activation
        )

    def batchnorm(self):
        self.add("MUL", weights=Constant(np.abs(self.values(self.shape[-1]).values) + 0.5))
        return self.add("ADD", weights=self.values(self.shape[-1]))

    def pool(self, op="MAX_POOL_2D"):
        height, width, depth = self.shape
        return self.add(op, (height // 2, width // 2, depth), window=(2, 2), stride=(2, 2))


def random_graph(seed, classes=3):
    net = Builder((12, 10, 3), seed)
    pick = net.random.choice

    def width():
        return int(net.random.integers(2, 9))

    net.conv(width(), padding=pick(["SAME", "VALID"]))
    for block in pick(10, size=5):
        start, (height, across, depth) = net.last, net.shape
        if block == 0:
            net.conv(width())
            net.add("ADD", inputs=(start, net.conv(depth, activation="NONE")), activation="RELU")
        elif block == 1:
            parts = start, net.conv(width(), 1), net.conv(width(), source=start)
            joined = sum(net.layers[part].shape[-1] for part in parts)
            net.add("CONCATENATION", (height, across, joined), parts, axes=(2,))
        elif block == 2:
            net.conv(depth * int(pick([1, 2])), stride=int(pick([1, 2])), op=DEPTHWISE)
            net.conv(width(), 1, activation="RELU6")
        elif block == 3:
            net.batchnorm()
        elif block == 4 and min(height, across) > 3:
            net.pool(pick(["MAX_POOL_2D", "AVERAGE_POOL_2D"]))
        elif block == 5:
            net.conv(width(), activation="NONE")
            net.add(pick(["TANH", "LOGISTIC", "HARD_SWISH", "LEAKY_RELU"]), alpha=0.2)
        elif block == 6:  # squeeze and excite
            net.add("MEAN", (1, 1, depth), axes=(0, 1))
            net.conv(width(), 1)
            net.conv(depth, 1, activation="NONE")
            net.add("MUL", (height, across, depth), (start, net.add("LOGISTIC")))
        elif block == 7:
            net.add("PAD", (height + 2, across + 2, depth), pads=((1, 1), (1, 1), (0, 0)))
            net.conv(width(), padding="VALID")
        elif block == 8:  # spatial attention: one channel scales them all
            net.conv(1, activation="NONE")
            net.add("MUL", (height, across, depth), (start, net.add("LOGISTIC")))
    if pick(2):
        net.add(pick(["MEAN", "REDUCE_MAX"]), net.shape[-1:], axes=(0, 1))
    net.dense(width(), "RELU")
    net.dense(classes)
    return net.graph


def inputs_for(graph, count=4):
    return np.random.default_rng(1).normal(0, 1, (count, *graph.input.shape)).astype(np.float32)


def run(graph, inputs=None):
    """The graph's outputs in LiteRT."""
    inputs = inputs_for(graph) if inputs is None else inputs
    rows = trace(write_graph(graph), inputs)
    return np.concatenate([row[len(graph.layers) - 1] for row in rows])
