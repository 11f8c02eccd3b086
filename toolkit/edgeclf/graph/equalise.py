"""Give a layer's channels like ranges, since they must share one int8 scale."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.graph.channels import MIXERS, Channels, consumed, find_channels
from edgeclf.graph.model import DEPTHWISE, WEIGHTED, Graph
from edgeclf.graph.simplify import fold_affine

Peaks = Mapping[int, NDArray[Any]]

_HEADROOM, _MOST_GAIN, _LOUDEST = 1.25, 4096, 8
_CURVED = frozenset({"TANH", "LOGISTIC", "SOFTMAX"})


def equalise(graph: Graph, peaks: Peaks) -> Graph:
    """Amplify each quiet channel, and divide the weights that read it by as much.

    `peaks` holds each layer's largest magnitude by channel. ReLU commutes with a gain, and so does
    ReLU6 on a channel that stays below the loudest. Tied channels, such as those that an ADD sums,
    first take one gain together; then each layer that can take more of its own does.
    """
    channels = find_channels(graph)
    shared = _shared_gains(channels, peaks)
    shared[_held(graph, channels, _CURVED | {"HARD_SWISH"})] = 1
    graph = _amplified(graph, channels, shared)
    for index, peak in peaks.items():
        if graph.layers[index].op not in WEIGHTED or not peak.any():
            continue
        gain = _gains(peak * shared[channels.of[index]] / peak.max())
        if folded := fold_affine(graph, index, 1 / gain, np.zeros_like(gain)):
            layer = folded.layers[index]
            kernel = layer.kernel * gain if layer.op == DEPTHWISE else (layer.kernel.T * gain).T
            graph = folded.replacing({index: layer.with_weights(kernel, layer.offsets * gain)})
    return graph


def soften(graph: Graph, peaks: Peaks) -> Graph:
    """Bring each channel down to a few times a typical one, through a hard swish too.

    That is nearly a ReLU on a loud channel, so the outputs change a little: retrain afterwards.
    """
    channels = find_channels(graph)
    gains = _shared_gains(channels, peaks)
    for group in channels.groups:
        gains[group.channels] *= _LOUDEST / np.median(gains[group.channels])
    gains[_held(graph, channels, _CURVED)] = 1
    return _amplified(graph, channels, np.minimum(gains, 1))


def _gains(levels: NDArray[Any]) -> NDArray[Any]:
    """For peaks that are given as shares of their tensor's."""
    # A silent channel counts as a typical one, or its weights would dwarf the others'.
    levels = np.where(levels > 0, levels, np.median(levels[levels > 0]))
    return np.asarray(np.clip(1 / _HEADROOM / levels, 1, _MOST_GAIN))


def _shared_gains(channels: Channels, peaks: Peaks) -> NDArray[Any]:
    levels, gains = np.zeros(channels.count), np.ones(channels.count)
    for index, peak in peaks.items():
        if peak.any():
            np.maximum.at(levels, channels.of[index], peak / peak.max())
    for group in channels.groups:
        if levels[group.channels].any():
            gains[group.channels] = _gains(levels[group.channels])
    return gains


def _held(graph: Graph, channels: Channels, curves: frozenset[str]) -> NDArray[np.bool_]:
    """The channels that meet one of `curves`, a constant ADD, or a MUL by another tensor."""
    held = np.zeros(channels.count, bool)
    for layer, numbers in zip(graph.layers, channels.of, strict=True):
        in_the_way = (layer.op, len(layer.inputs)) in (("ADD", 1), ("MUL", 2))
        held[numbers] |= in_the_way or bool(curves & {layer.op, layer.activation})
    return held


def _amplified(graph: Graph, channels: Channels, gains: NDArray[Any]) -> Graph:
    changes = {}
    for index, layer in enumerate(graph.layers):
        if layer.op in WEIGHTED:
            gain, kernel = gains[channels.of[index]], layer.kernel
            if layer.op in MIXERS:
                kernel = (kernel.T * gain).T / gains[consumed(graph, channels, index)]
            changes[index] = layer.with_weights(kernel, layer.offsets * gain)
    return graph.replacing(changes)
