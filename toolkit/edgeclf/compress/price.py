"""What a float Graph will cost once it is int8: bytes of file, and time on a CPU.

Both are estimates, so that pruning repeats exactly and does not follow the machine it runs on.
"""

import math
from collections.abc import Sequence

from edgeclf.graph.model import CONV, DENSE, DEPTHWISE, Graph

# A SIMD kernel fills 16 output channels and reads 8 input channels at a time, whether or not the
# layer has that many. A microcontroller pays for each multiplication, so that counts too.
_LANES, _DEPTH = 16, 8
_PLAIN_SHARE = 0.25
_PER_OUTPUT, _PER_LAYER = 16, 8_000
_DENSE_SLOWDOWN = 3
_FILE_BYTES, _LAYER_BYTES, _CHANNEL_BYTES = 400, 250, 20


def estimate(graph: Graph, widths: Sequence[int] | None = None) -> tuple[float, float]:
    """Bytes and time, in units of one multiplication, if layer i had `widths[i]` channels."""
    widths = widths or [layer.shape[-1] for layer in graph.layers]
    size, time = float(_FILE_BYTES), 0.0
    for layer, width in zip(graph.layers[1:], widths[1:], strict=True):
        source = layer.inputs[0]
        positions, lanes = math.prod(layer.shape[:-1]), _round_up(width, _LANES)
        taps, depth = math.prod(layer.window), 0
        if layer.op in (CONV, DEPTHWISE):
            taps = math.prod(layer.kernel.shape[1:3])
            depth = widths[source] if layer.op == CONV else 1
            size += width * (taps * depth + _CHANNEL_BYTES)
        elif layer.op == DENSE:
            depth = widths[source] * math.prod(graph.layers[source].shape[:-1])
            size += width * (depth + 4)
        work = (1 - _PLAIN_SHARE) * lanes * _round_up(max(depth, 1), _DEPTH)
        work += _PLAIN_SHARE * width * depth
        if layer.op == DENSE:
            work *= _DENSE_SLOWDOWN  # each weight is loaded for one use
        if layer.op != "RESHAPE":
            time += positions * (taps * work + _PER_OUTPUT * lanes) + _PER_LAYER
        size += _LAYER_BYTES
    return size, time


def price(graph: Graph, widths: Sequence[int] | None = None) -> float:
    """One figure to minimise, in which halving the bytes counts as much as halving the time."""
    return math.sqrt(math.prod(estimate(graph, widths)))


def _round_up(count: int, step: int) -> int:
    return -(-count // step) * step
