"""Rewrites that leave a float Graph with fewer layers."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.graph.model import CONV, DENSE, DEPTHWISE, WEIGHTED, Graph, Layer

Vector = NDArray[Any]


def simplify(graph: Graph, border_error: float = 0.0) -> Graph:
    """Fold constant MUL and ADD into the layers after them, and drop needless layers.

    A shift folded into a padded convolution is wrong at the border by the shift's own size.
    Shifts up to `border_error` are folded all the same; with 0, the result is exact.
    """

    def fold(graph: Graph, index: int) -> Graph | None:
        affine = constant_affine(graph, index)
        folded = affine and fold_affine(graph, index, *affine, border_error=border_error)
        return folded and folded.bypassing(index)

    return _rewrite(graph, fold, _drop_reshape, _merge_dense)


def stride_pools(graph: Graph) -> Graph:
    """Replace each convolution and the 2×2 pool after it by one convolution of stride 2.

    Three quarters of the convolution's outputs are then never computed. The new kernel, one
    larger, gives the window's mean, so the network needs retraining.
    """
    return _rewrite(graph, _stride_pool)


def _rewrite(graph: Graph, *rules: Callable[[Graph, int], Graph | None]) -> Graph:
    """Apply rules that each remove the layer they are given, until none applies."""
    before = graph
    for index in range(len(graph.layers) - 1, 0, -1):
        graph = next(filter(None, (rule(graph, index) for rule in rules)), graph)
    return graph if graph is before else _rewrite(graph, *rules)


def constant_affine(graph: Graph, index: int) -> tuple[Vector, Vector] | None:
    """Gain and offset by channel, if the layer only multiplies by a constant or adds one."""
    layer = graph.layers[index]
    if layer.op not in ("MUL", "ADD") or layer.weights is None or layer.activation != "NONE":
        return None
    width = layer.shape[-1]
    by_channel = layer.kernel.size == 1 or layer.kernel.shape[-1] == layer.kernel.size == width
    if not by_channel or graph.layers[layer.inputs[0]].shape != layer.shape:
        return None
    values = np.broadcast_to(layer.kernel.ravel(), width)
    return (values, np.zeros(width)) if layer.op == "MUL" else (np.ones(width), values)


def fold_affine(
    graph: Graph,
    index: int,
    gain: Vector,
    offset: Vector,
    *,
    border_error: float = 0.0,
    reverse: bool = False,
) -> Graph | None:
    """Change the weights after layer `index` as if its output were `output × gain + offset`.

    With `reverse`, the channels are reversed first. None if something else is in the way.
    """
    changes: dict[int, Layer] = {}
    crosses_border = np.abs(offset).max() <= border_error
    pending = [index]
    while pending:
        source = pending.pop()
        if source == len(graph.layers) - 1:
            return None
        for user in graph.consumers(source):
            layer = graph.layers[user]
            pads = layer.op == "PAD" or (
                layer.op in WEIGHTED
                and layer.padding == "SAME"
                and layer.kernel[0, ..., 0].size > 1
            )
            if (pads and not crosses_border) or (reverse and layer.op == DEPTHWISE):
                return None
            if layer.op in WEIGHTED:
                changes[user] = _absorb(layer, gain, offset, reverse)
            elif _commutes(layer, graph.layers[source], gain):
                pending.append(user)
            else:
                return None
    return graph.replacing(changes)


def _commutes(layer: Layer, source: Layer, gain: Vector) -> bool:
    if layer.activation != "NONE":
        return False
    return bool(
        layer.op == "AVERAGE_POOL_2D"
        or (layer.op == "MAX_POOL_2D" and (gain > 0).all())
        or (layer.op == "MEAN" and len(source.shape) - 1 not in layer.axes)
        or (layer.op == "PAD" and layer.pads[-1] == (0, 0))
        or (layer.op == "RESHAPE" and layer.shape[-1] % len(gain) == 0)
    )


def _absorb(layer: Layer, gain: Vector, offset: Vector, reverse: bool) -> Layer:
    kernel = layer.kernel
    if layer.op == DEPTHWISE:
        width = kernel.shape[-1] // len(gain)
        shift = kernel.sum((0, 1, 2)) * np.repeat(offset, width)
        return layer.with_weights(kernel * np.repeat(gain, width), layer.offsets + shift)
    by_channel = kernel.reshape(len(kernel), -1, len(gain))
    scaled = (by_channel * gain)[..., :: -1 if reverse else 1]
    shift = (by_channel * offset).sum((1, 2))
    return layer.with_weights(scaled.reshape(kernel.shape), layer.offsets + shift)


def _drop_reshape(graph: Graph, index: int) -> Graph | None:
    layer = graph.layers[index]
    if layer.op != "RESHAPE":
        return None
    # Dense flattens by itself, but not every tool that reads TFLite knows it, so that one stays.
    reshaped_again = {graph.layers[user].op for user in graph.consumers(index)} == {"RESHAPE"}
    unchanged = layer.shape == graph.layers[layer.inputs[0]].shape
    return graph.bypassing(index) if unchanged or reshaped_again else None


def _merge_dense(graph: Graph, index: int) -> Graph | None:
    """Two Dense layers with nothing between them are one, unless the first is a bottleneck."""
    second = graph.layers[index]
    first = graph.layers[source := second.inputs[0]]
    if not (first.op == second.op == DENSE and first.activation == "NONE"):
        return None
    merged_size = len(second.kernel) * first.kernel.shape[1]
    if graph.consumers(source) != [index] or merged_size > 2 * first.kernel.size:
        return None
    merged = replace(second, inputs=first.inputs).with_weights(
        second.kernel @ first.kernel, second.kernel @ first.offsets + second.offsets
    )
    return graph.replacing({source: merged}).bypassing(index)


def _stride_pool(graph: Graph, index: int) -> Graph | None:
    pool = graph.layers[index]
    conv = graph.layers[source := pool.inputs[0]]
    if not (
        pool.window == pool.stride == (2, 2)
        and pool.activation == "NONE"
        and conv.op in (CONV, DEPTHWISE)
        and conv.stride == conv.dilation == (1, 1)
        and graph.consumers(source) == [index]
    ):
        return None
    sides = graph.layers[conv.inputs[0]].shape[:2]
    same_shape = tuple(
        -(-side // 2) if conv.padding == "SAME" else (side - taps + 1) // 2
        for side, taps in zip(sides, conv.kernel.shape[1:3], strict=True)
    )
    if same_shape != pool.shape[:2]:
        return None
    kernel = sum(
        np.pad(conv.kernel, ((0, 0), (down, 1 - down), (across, 1 - across), (0, 0)))
        for down in (0, 1)
        for across in (0, 1)
    )
    strided = replace(conv, stride=(2, 2), shape=pool.shape).with_weights(np.divide(kernel, 4))
    return graph.replacing({source: strided}).bypassing(index)
