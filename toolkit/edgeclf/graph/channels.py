"""Which channels are tied together, and how to cut them out of a Graph.

Every position on the last axis of every layer gets a channel number. Two positions share a number
when one cannot go without the other: across a residual add, through a depthwise convolution or
pool, and at each pixel of a flattened map.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from edgeclf.graph.model import (
    ACTIVATIONS,
    CONV,
    DENSE,
    DEPTHWISE,
    POOLS,
    REDUCTIONS,
    Constant,
    Graph,
    Layer,
)

Numbers = NDArray[np.intp]
MIXERS = frozenset({CONV, DENSE})
"""The layers that make channels, and the only ones that consume them."""


@dataclass(frozen=True, eq=False)
class Group:
    """Channels that the same `producers` make, so that any of them is as costly as another."""

    channels: Numbers
    producers: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Channels:
    """`of[i]` numbers layer i's channels. `pinned` maps each layer left whole to the reason."""

    of: tuple[Numbers, ...]
    count: int
    groups: tuple[Group, ...]
    pinned: dict[int, str]


def find_channels(graph: Graph) -> Channels:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph.require_supported("Pruning")
    raw: list[Numbers] = []
    ties: list[tuple[Numbers, Numbers]] = []
    pins: list[tuple[Numbers, str]] = []
    count = 0
    for layer in graph.layers:
        sources = [raw[i] for i in layer.inputs]
        numbers = _passed_on(graph, layer, sources, ties)
        if numbers is None:
            numbers = np.arange(count, count := count + layer.shape[-1])
            if layer.op not in MIXERS:
                pins += [(pinned, layer.op) for pinned in (numbers, *sources)]
        raw.append(numbers)
    pins.append((raw[-1], "OUTPUT"))

    left, right = (np.concatenate(side) for side in zip(*ties, (raw[0], raw[0]), strict=True))
    links = coo_array((np.ones(len(left)), (left, right)), shape=(count, count))
    count, merged = connected_components(links, directed=False)
    of = tuple(merged[numbers].astype(np.intp) for numbers in raw)
    reasons = {int(number): why for numbers, why in pins for number in merged[numbers]}

    producers: dict[int, list[int]] = {}
    pinned = {}
    for index, layer in enumerate(graph.layers):
        for number in of[index].tolist() if layer.op in MIXERS else ():
            if number in reasons:
                pinned[index] = reasons[number]
            else:
                producers.setdefault(number, []).append(index)
    members: dict[tuple[int, ...], list[int]] = {}
    for number, layers in producers.items():
        members.setdefault(tuple(layers), []).append(number)
    groups = tuple(Group(np.array(numbers), layers) for layers, numbers in members.items())
    return Channels(of, count, groups, pinned)


def _passed_on(
    graph: Graph, layer: Layer, sources: list[Numbers], ties: list[tuple[Numbers, Numbers]]
) -> Numbers | None:
    """The layer's channels in terms of its inputs', or None if it makes or scrambles them."""
    if layer.op in MIXERS or not sources:
        return None
    first, width = sources[0], layer.shape[-1]
    last_axis = len(graph.layers[layer.inputs[0]].shape) - 1
    if layer.op == "CONCATENATION" and layer.axes == (last_axis,):
        return np.concatenate(sources)
    if layer.op in ("ADD", "MUL", "CONCATENATION"):
        if any(len(source) != width for source in sources):
            return None
        ties.extend((first, other) for other in sources[1:])
        return first
    if layer.op == DEPTHWISE:
        return np.repeat(first, width // len(first))
    if layer.op == "RESHAPE" and (width == len(first) or len(layer.shape) == 1):
        return np.tile(first, width // len(first))
    passes = (
        layer.op in POOLS | ACTIVATIONS
        or (layer.op in REDUCTIONS and last_axis not in layer.axes)
        or (layer.op == "PAD" and layer.pads[-1] == (0, 0))
    )
    return first if passes else None


def consumed(graph: Graph, channels: Channels, index: int) -> Numbers:
    """The channel behind each position on the last axis of a mixer's weights."""
    layer = graph.layers[index]
    numbers = channels.of[layer.inputs[0]]
    return np.tile(numbers, layer.kernel.shape[-1] // len(numbers))


def slice_channels(graph: Graph, channels: Channels, keep: NDArray[np.bool_]) -> Graph:
    """A float Graph with only the channels that `keep` marks."""
    layers = []
    for index, layer in enumerate(graph.layers):
        kept = keep[channels.of[index]]
        weights, bias = layer.weights, layer.bias and Constant(layer.bias.values[kept])
        if layer.op in MIXERS:
            weights = Constant(layer.kernel[kept][..., keep[consumed(graph, channels, index)]])
        elif weights and weights.values.shape[-1:] == kept.shape:
            weights = Constant(weights.values[..., kept])
        shape = (*layer.shape[:-1], int(kept.sum()))
        layers.append(replace(layer, shape=shape, weights=weights, bias=bias))
    return Graph(tuple(layers))
