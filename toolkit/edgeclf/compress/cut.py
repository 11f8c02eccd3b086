"""One cut: choose what gives the least for what it costs, and remove it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgeclf.compress.price import estimate, price
from edgeclf.graph.channels import Channels, consumed, slice_channels
from edgeclf.graph.model import Graph, Layer
from edgeclf.training.sensitivity import Sensitivity

_NARROWEST, _LAG = 4, 3
_BRANCH_LOSS = 0.4
"""A shortcut carries on without its branch, so that loses about what halving a layer does."""

Costs = tuple[float, float]


@dataclass(frozen=True)
class Aim:
    """The `target` price, and the `original` network's bytes and time."""

    target: float
    original: Costs

    def worth(self, before: Costs, after: Costs) -> float:
        """Of bytes and time, whichever has fallen less so far counts for more.

        What goes past the target is worth nothing.
        """
        weights, savings = (
            np.divide(before, self.original) ** _LAG,
            np.log(np.divide(before, after)),
        )
        needed = math.log(math.sqrt(math.prod(before)) / self.target)
        return float(weights @ savings / weights.sum() * min(1, needed / savings.mean()))


def cut(graph: Graph, channels: Channels, measured: Sensitivity, aim: Aim) -> Graph:
    """Slice channels out, or drop a whole residual branch if that loses less for what it saves.

    The layers that read a lost channel take its mean into their bias.
    """
    # As shares of their group: raw scores rate early layers far above what retraining shows.
    shares = np.zeros(channels.count)
    for group in channels.groups:
        scores = measured.scores[group.channels]
        shares[group.channels] = scores / (scores.sum() or 1)
    keep = select(graph, channels, shares, aim)
    changes = {}
    for index, mean in measured.means.items():
        layer, lost = graph.layers[index], ~keep[consumed(graph, channels, index)]
        shift = layer.kernel @ (np.resize(mean, len(lost)) * lost)
        bias = layer.offsets + shift.reshape(len(shift), -1).sum(1)
        changes[index] = layer.with_weights(layer.kernel, bias)
    options = [(_BRANCH_LOSS, shorter) for shorter in without_a_branch(graph)]
    if not keep.all():
        options.append(
            (shares[~keep].sum(), slice_channels(graph.replacing(changes), channels, keep))
        )
    rated = [(loss / aim.worth(estimate(graph), estimate(each)), each) for loss, each in options]
    return min(rated, key=lambda pair: pair[0], default=(0, graph))[1]


def select(
    graph: Graph, channels: Channels, scores: NDArray[np.float64], aim: Aim
) -> NDArray[np.bool_]:
    """The channels to keep so that the price falls to the target, or as far as one cut can go.

    No group loses over half its channels, since a score holds only while its neighbours stay.
    """
    ranked = [group.channels[np.argsort(-scores[group.channels])] for group in channels.groups]
    # How many positions of each layer one channel of each group fills.
    spread = np.array([[np.sum(of == best[0]) for of in channels.of] for best in ranked], int)
    kept = [len(best) for best in ranked]
    widths = np.array([layer.shape[-1] for layer in graph.layers])
    while price(graph, widths.tolist()) > aim.target:
        before, moves = estimate(graph, widths.tolist()), []
        for group, best in enumerate(ranked):
            for width in _narrower(kept[group], len(best) // 2):
                after = estimate(graph, (widths - (kept[group] - width) * spread[group]).tolist())
                loss = scores[best[width : kept[group]]].sum()
                moves.append((loss / aim.worth(before, after), group, width))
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
    """The next multiples of 4, 8 and 16 below `width`, which suit SIMD kernels."""
    fine = max(4, 2 ** (width.bit_length() - 5))
    below = {(width - 1) // step * step for step in (fine, max(fine, 8), max(fine, 16))}
    return {width for width in below if width >= max(least, _NARROWEST)}


def without_a_branch(graph: Graph) -> Iterator[Graph]:
    """The graph with only the shortcut of one residual block, for each block with a plain one."""
    for index, layer in enumerate(graph.layers):
        if layer.op != "ADD" or len(set(layer.inputs)) != 2:
            continue
        shortcut, branch = sorted(layer.inputs)
        source = graph.layers[shortcut]
        while branch > shortcut:
            branch = graph.layers[branch].inputs[0]
        if branch != shortcut or source.shape != layer.shape:
            continue
        alone = graph.replacing({index: Layer(layer.activation, (shortcut,), layer.shape)})
        if layer.activation in ("NONE", source.activation):
            yield alone.bypassing(index)
        else:
            yield alone.ending_at(len(graph.layers) - 1)
