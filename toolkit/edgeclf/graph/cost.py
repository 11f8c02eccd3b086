"""What a network costs to store and to run."""

import math

import numpy as np

from edgeclf.graph.model import WEIGHTED, Graph, Layer


def layer_macs(layer: Layer) -> int:
    """Multiply-accumulates: each weight is used once for each output position."""
    if layer.op not in WEIGHTED or layer.weights is None:
        return 0
    return layer.kernel.size * math.prod(layer.shape[:-1])


def layer_parameters(layer: Layer) -> int:
    return sum(constant.values.size for constant in (layer.weights, layer.bias) if constant)


def layer_weight_bytes(layer: Layer) -> int:
    return sum(constant.values.nbytes for constant in (layer.weights, layer.bias) if constant)


def layer_output_bytes(layer: Layer) -> int:
    return math.prod(layer.shape) * np.dtype(layer.dtype).itemsize


def macs(graph: Graph) -> int:
    return sum(map(layer_macs, graph.layers))


def parameters(graph: Graph) -> int:
    return sum(map(layer_parameters, graph.layers))


def peak_activation_bytes(graph: Graph) -> int:
    """The most bytes of layer outputs that are alive at once, with nothing fused or shared."""
    last_use = {i: user for user, layer in enumerate(graph.layers) for i in (user, *layer.inputs)}
    alive = np.zeros(len(graph.layers), np.int64)
    for index, layer in enumerate(graph.layers):
        alive[index : last_use[index] + 1] += layer_output_bytes(layer)
    return int(alive.max())
