"""One cut: choose the channels that give the least for what they cost, and remove them."""

import numpy as np
from numpy.typing import NDArray

from edgeclf.compress.price import price
from edgeclf.graph.channels import Channels, consumed, slice_channels
from edgeclf.graph.model import Graph
from edgeclf.training.sensitivity import Sensitivity

_NARROWEST = 4


def select(
    graph: Graph, channels: Channels, scores: NDArray[np.float64], target: float
) -> NDArray[np.bool_]:
    """The channels to keep so that the price falls to `target`, or as far as one cut can go.

    No group loses over half its channels, since a score holds only while its neighbours stay.
    """
    ranked = [group.channels[np.argsort(-scores[group.channels])] for group in channels.groups]
    # How many positions of each layer one channel of each group fills.
    spread = np.array([[np.sum(of == best[0]) for of in channels.of] for best in ranked], int)
    kept = [len(best) for best in ranked]
    widths = np.array([layer.shape[-1] for layer in graph.layers])
    while (now := price(graph, widths.tolist())) > target:
        moves = [
            (scores[best[width : kept[group]]].sum() / min(saving, now - target), group, width)
            for group, best in enumerate(ranked)
            for width in _narrower(kept[group], len(best) // 2)
            if (saving := now - price(graph, list(widths - (kept[group] - width) * spread[group])))
        ]
        if not moves:
            break
        _, group, width = min(moves)
        widths -= (kept[group] - width) * spread[group]
        kept[group] = width
    keep = np.ones(channels.count, bool)
    for best, width in zip(ranked, kept, strict=True):
        keep[best[width:]] = False
    return keep


def _narrower(width: int, least: int) -> set[int]:
    """The next multiples of 4 and of 16 below `width`, which suit SIMD kernels."""
    fine = max(4, 2 ** (width.bit_length() - 5))
    below = {(width - 1) // step * step for step in (fine, max(fine, 16))}
    return {width for width in below if width >= max(least, _NARROWEST)}


def cut(graph: Graph, channels: Channels, measured: Sensitivity, target: float) -> Graph:
    """Slice channels out. The layers that read them take their mean into the bias."""
    keep = select(graph, channels, measured.scores, target)
    changes = {}
    for index, mean in measured.means.items():
        layer, lost = graph.layers[index], ~keep[consumed(graph, channels, index)]
        shift = layer.kernel @ (np.resize(mean, len(lost)) * lost)
        bias = layer.offsets + shift.reshape(len(shift), -1).sum(1)
        changes[index] = layer.with_weights(layer.kernel, bias)
    return slice_channels(graph.replacing(changes), channels, keep)
