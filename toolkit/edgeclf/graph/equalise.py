"""Give a layer's channels like ranges, since they must share one int8 scale."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.graph.model import DEPTHWISE, WEIGHTED, Graph
from edgeclf.graph.simplify import fold_affine

_HEADROOM, _MOST_GAIN = 1.25, 4096


def equalise(graph: Graph, peaks: Mapping[int, NDArray[Any]]) -> Graph:
    """Amplify each quiet channel, and divide the weights that read it by as much.

    `peaks` holds each layer's largest magnitude by channel. ReLU commutes with a gain, and so does
    ReLU6 on a channel that stays below the loudest. A layer that feeds an ADD is left as it is.
    """
    for index, peak in peaks.items():
        if graph.layers[index].op not in WEIGHTED or not peak.any():
            continue
        # A silent channel counts as a typical one, or its weights would dwarf the others'.
        wanted = peak.max() / _HEADROOM / np.where(peak > 0, peak, np.median(peak[peak > 0]))
        gain = np.clip(wanted, 1, _MOST_GAIN)
        if folded := fold_affine(graph, index, 1 / gain, np.zeros_like(gain)):
            layer = folded.layers[index]
            kernel = layer.kernel * gain if layer.op == DEPTHWISE else (layer.kernel.T * gain).T
            graph = folded.replacing({index: layer.with_weights(kernel, layer.offsets * gain)})
    return graph
