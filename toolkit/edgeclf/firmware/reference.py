"""An int8 Graph run in NumPy as TFLite Micro runs it: the source of tables and golden vectors."""

import math

import numpy as np
from numpy.typing import NDArray

from edgeclf.firmware import quantized
from edgeclf.firmware.fixedpoint import Ints, shift_down, shift_up, times, two_over_one_plus, wrap
from edgeclf.firmware.quantized import ADD_HEADROOM, LOW, operands, zero
from edgeclf.firmware.window import Window
from edgeclf.graph.model import DEPTHWISE, POOLS, REDUCTIONS, WEIGHTED, Graph, Layer


def run(graph: Graph, image: NDArray[np.int8]) -> NDArray[np.int8]:
    """The flat output for one input. A graph whose shapes disagree raises ValueError."""
    values = [image.reshape(graph.input.shape)]
    for layer in graph.layers[1:]:
        result = evaluate(graph, layer, *(values[i].astype(np.int64) for i in layer.inputs))
        if result.shape != layer.shape:
            raise ValueError(f"{layer.op} gives {result.shape}, not {layer.shape}")
        values.append(result)
    return values[-1].reshape(-1)


def evaluate(graph: Graph, layer: Layer, *inputs: Ints) -> NDArray[np.int8]:
    x, source = inputs[0], graph.layers[layer.inputs[0]]
    if layer.op in WEIGHTED:
        scale = quantized.weighted_scale(graph, layer)
        y = scale.apply(wrap(weighted_sums(graph, layer, x))) + zero(layer)
    elif layer.op in POOLS | REDUCTIONS:
        y = _pool(graph, layer, x)
    elif layer.op in ("ADD", "MUL"):
        y = _binary(graph, layer, *inputs, *([layer.kernel] if layer.weights else []))
    elif layer.op == "SOFTMAX":
        y = _softmax(quantized.softmax_powers(source, layer), x)
    elif layer.op == "PAD":
        y = np.pad(x, layer.pads, constant_values=zero(layer))
    elif layer.op == "CONCATENATION":
        y = np.concatenate(inputs, layer.axes[0])
    elif layer.op == "RESHAPE":
        y = x.reshape(layer.shape)
    else:
        y = quantized.byte_table(source, layer)[x - LOW]
    return y.clip(*quantized.limits(layer)).astype(np.int8)


def weighted_sums(graph: Graph, layer: Layer, x: Ints) -> Ints:
    window, count = Window.of(graph, layer), layer.shape[-1]
    patches = window.patches(x - zero(graph.layers[layer.inputs[0]]), 0)
    if layer.op == DEPTHWISE:
        kernel = layer.kernel.reshape(window.taps, window.channels, -1)
        sums = np.einsum("ptc,tcm->pcm", patches, kernel)
    else:  # float64 holds these sums exactly, and multiplies faster
        sums = patches.reshape(window.pixels, -1).astype("f8") @ layer.kernel.reshape(count, -1).T
    bias = layer.bias.values.reshape(count) if layer.bias else 0
    return _shaped(sums.astype(np.int64), window, layer) + bias


def _pool(graph: Graph, layer: Layer, x: Ints) -> Ints:
    window, source = Window.of(graph, layer), graph.layers[layer.inputs[0]]
    if layer.op == "MEAN":
        sums = window.patches(x - zero(source), 0).sum(axis=1).reshape(layer.shape)
        return quantized.mean_scale(source, layer, window.taps).apply(sums) + zero(layer)
    if layer.op == "REDUCE_MAX":
        return np.asarray(window.patches(x, LOW).max(axis=1).reshape(layer.shape))
    if layer.op == "MAX_POOL_2D":
        return _shaped(window.patches(x, LOW).max(axis=1), window, layer)
    sums, counts = (window.patches(each, 0).sum(axis=1) for each in (x, np.ones_like(x)))
    return _shaped(np.sign(sums) * ((np.abs(sums) + counts // 2) // counts), window, layer)


def _shaped(pixels: Ints, window: Window, layer: Layer) -> Ints:
    """Dense may state its one pixel with fewer axes."""
    image = pixels.reshape(window.out_height, window.out_width, -1)
    return image.reshape(layer.shape) if math.prod(layer.shape[:-1]) == 1 else image


def _binary(graph: Graph, layer: Layer, *values: Ints) -> Ints:
    a, b = (
        x.astype(np.int64) - zero(tensor)
        for x, tensor in zip(values, operands(graph, layer), strict=True)
    )
    if layer.op == "MUL":
        return quantized.mul_scale(graph, layer).apply(a * b) + zero(layer)
    first, second, total = quantized.add_scales(graph, layer)
    sums = first.apply(a << ADD_HEADROOM) + second.apply(b << ADD_HEADROOM)
    return total.apply(sums) + zero(layer)


def _softmax(table: Ints, x: Ints) -> Ints:
    powers = np.pad(table, (0, 256 - len(table)))[x.max(axis=-1, keepdims=True) - x]
    total = shift_down(powers, 12).sum(axis=-1, keepdims=True)
    length = np.frexp(total)[1].astype(np.int64)
    reciprocal = shift_up(two_over_one_plus((total << 32 - length) - 2**31), 1)
    return shift_down(times(powers, reciprocal), length + 3) + LOW
