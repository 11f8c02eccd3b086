"""Convolutions and Dense as kernel calls: which kernel, and weights in the order it reads them."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from edgeclf.firmware.fixedpoint import Ints, Scale, wrap
from edgeclf.firmware.ops import Fields, Op, Operand
from edgeclf.firmware.quantized import HIGH, LOW, limits, weighted_scale, zero
from edgeclf.firmware.window import Window, as_image
from edgeclf.graph.model import DEPTHWISE, Graph

DENSE_BLOCK, DENSE_STEP = 128, 8
"""Dense takes this many inputs and outputs at a time, and this many inputs in a step."""
_MAX_UNROLLED_TAPS = 49


@dataclass(frozen=True)
class Tile:
    """The Arm kernel for `patches` pixels and two filters, in steps of `depth` weights."""

    patches: int
    depth: int
    instructions: int
    unrolled: int

    def steps(self, length: int) -> int:
        return math.ceil(length / self.depth)

    def cost(self, pixels: int, length: int) -> float:
        requantizing = 12 + 11 * self.patches
        tiles = math.ceil(pixels / self.patches)
        return tiles * (self.steps(length) * self.instructions + requantizing)


TILES = {3: Tile(3, depth=6, instructions=25, unrolled=8), 4: Tile(4, 2, 12, 12)}


@dataclass(frozen=True, order=True)
class Variant:
    """An inner kernel, of which the C gets one copy however many layers call it.

    `size` counts its patches or taps. `ending` says whether negative sums need exact rounding
    (`signed`), need none (`relu`), or whether only the largest of four is kept (`max`).
    """

    family: str
    size: int
    ending: str

    def __str__(self) -> str:
        return f"{self.family}{self.size}_{self.ending}"


@dataclass(frozen=True, eq=False)
class _Filters:
    """A row of weights for each output channel. `bias` includes the input's zero point."""

    weights: Ints
    bias: Ints
    scale: Scale
    zero: int
    signed: bool

    @property
    def ending(self) -> str:
        return "signed" if self.signed else "relu"


def weighted_op(
    graph: Graph, index: int, source: Operand, window: Window, pool: int | None, most_scratch: float
) -> Op:
    """The fastest exact kernel for this layer, with patches of up to `most_scratch` bytes.

    `pool` is a 2×2 max pool that follows, which the op's `layers` include if it can do it too.
    """
    layer = graph.layers[index]
    padding = zero(graph.layers[layer.inputs[0]])
    count, kernel = layer.shape[-1], layer.kernel.astype(np.int64)
    depthwise = layer.op == DEPTHWISE and window.channels >= 4
    weights = kernel.reshape(-1, count).T if layer.op == DEPTHWISE else kernel.reshape(count, -1)
    if layer.op == DEPTHWISE and not depthwise:  # so few channels are quicker as a convolution
        reads = np.arange(count) // (count // window.channels)
        weights = weights[:, :, None] * np.eye(window.channels, dtype=np.int64)[reads, None]
        weights = weights.reshape(count, -1)
    bias = (layer.bias.values.reshape(-1) if layer.bias else 0) - padding * weights.sum(axis=1)
    signed = limits(layer)[0] < zero(layer)
    filters = _Filters(weights, wrap(bias), weighted_scale(graph, layer), zero(layer), signed)
    outside = np.full(window.channels, padding, np.int8) if window.padded else None
    fields = {"window": asdict(window) | {"padding": outside}}
    op = Op("source", "", (index,), (source,), as_image(layer.shape), fields, window)
    if depthwise:
        return _depthwise(op, window, filters)
    conv = _conv(op, window, filters, pool)
    return conv if conv and conv.scratch <= most_scratch else _dense(op, window, filters)


def _with(op: Op, kernel: str, fields: Fields, **changes: Any) -> Op:
    return replace(op, kernel=kernel, fields=op.fields | fields, **changes)


def _conv(op: Op, window: Window, filters: _Filters, pool: int | None) -> Op | None:
    count, length = filters.weights.shape
    # The kernels that pool always round for negative sums.
    filters = replace(filters, signed=filters.signed or bool(pool))
    folded = _fold(filters, most_gain=1) if count > 1 and window.pixels > 1 else None
    if folded is None:
        return None
    tile = min(TILES.values(), key=lambda tile: tile.cost(window.pixels, length))
    tile, ending = (TILES[4], "max") if pool else (tile, filters.ending)
    steps, (weights, channels) = tile.steps(length), (x[_in_groups(count, 2)] for x in folded)
    pairs = _pairs(weights, window.rows, steps * tile.depth)
    if pairs.min() < -(2**15) or np.abs(pairs).sum(axis=1).max() * -LOW >= 2**31:
        return None
    skipped = -(steps - 1) % tile.unrolled if steps > 1 else tile.unrolled
    fields = {
        "patches": tile.patches,
        "pooled": int(bool(pool)),
        "widen": f"widen{tile.patches}",
        "multiply": Variant("multiply", tile.patches, ending),
        "filters": {
            "weights": pairs.astype(np.int16),
            "channels": channels,
            "depth": steps * tile.depth,
            "skipped": skipped,
            "count": count,
            "length": length,
        },
    }
    scratch = tile.patches * (2 * steps * tile.depth + _spare_bytes(window))
    if pool:
        shape = window.out_height // 2, window.out_width // 2, count
        return _with(op, "conv", fields, layers=(*op.layers, pool), shape=shape, scratch=scratch)
    return _with(op, "conv", fields, tile=tile.patches, scratch=scratch)


def _spare_bytes(window: Window) -> int:
    """Room to put a row of taps together, where it is not one run of the input."""
    return window.columns * window.channels if window.padded or window.dilation_x > 1 else 0


def _dense(op: Op, window: Window, filters: _Filters) -> Op:
    count, length = filters.weights.shape
    weights = np.pad(filters.weights, ((0, count % 2), (0, 0)))
    depth = length + -length % DENSE_STEP
    # A pair cannot hold −128, which the int8 specification leaves out but some files have.
    kept = weights.clip(-HIGH)
    excess = _pairs(weights - kept, 1, depth).astype(np.int16) if weights.min() < -HIGH else None
    matrix = {
        "weights": _pairs(kept, 1, depth).astype(np.int16),
        "excess": excess,
        "length": length,
        "depth": depth,
        "outputs": _outputs(filters),
    }
    scratch = 4 * min(len(weights), DENSE_BLOCK) + 2 * min(depth, DENSE_BLOCK)
    in_one_piece = window.taps == 1 and not window.padded
    return _with(op, "dense", matrix, scratch=scratch + (0 if in_one_piece else length))


def _depthwise(op: Op, window: Window, filters: _Filters) -> Op:
    count, taps = filters.weights.shape
    plain = count == window.channels and 1 < taps <= _MAX_UNROLLED_TAPS
    folded = _fold(filters, most_gain=2**7) if plain else None
    if folded is None:
        fields = {"weights": filters.weights.T.astype(np.int8), "outputs": _outputs(filters)}
        return _with(op, "depthwise_any", fields, scratch=4 * count)
    weights, channels = (x[_in_groups(count, 4)] for x in folded)
    groups = weights.reshape(-1, 4, taps)
    ordered = [groups[:, :, tap : tap + 2].reshape(len(groups), -1) for tap in range(0, taps, 2)]
    fields = {
        "multiply": Variant("depthwise", taps, filters.ending),
        "filters": {
            "weights": np.hstack(ordered).astype(np.int16),
            "channels": channels,
            "count": count,
        },
    }
    return _with(op, "depthwise", fields)


def _outputs(filters: _Filters) -> Fields:
    multiplier, shift = filters.scale.multiplier, filters.scale.shift
    return {
        "bias": filters.bias.astype(np.int32),
        "scales": _structs("scale", multiplier, shift),
        "per_channel": int(len(shift) > 1),
        "zero": filters.zero,
        "count": len(filters.bias),
    }


def _fold(filters: _Filters, most_gain: int) -> tuple[Ints, Any] | None:
    """Weights, and a `struct channel` for each row, if that can requantize every row exactly.

    A scale of 1 or more goes into the weights, up to `most_gain`. A row whose output never
    changes, as training leaves some with extreme scales, becomes that constant.
    """
    weights, bias, scale = filters.weights, filters.bias, filters.scale
    reach = -LOW * np.abs(weights).sum(axis=1)
    gain, shift = 1 << scale.shift.clip(0), (-scale.shift).clip(0)
    largest = (np.abs(bias) + reach) * gain
    fits = (largest < 2**30) & (gain <= most_gain) & (filters.signed <= shift) & (shift <= 22)
    least, most = ((scale.apply(bias + d) + filters.zero).clip(LOW, HIGH) for d in (-reach, reach))
    if not (fits | ((least == most) & (largest < 2**31))).all():
        return None
    channels = _structs(
        "channel",
        np.where(fits, 2 * bias * gain, 0),
        np.where(fits, scale.multiplier, 0),
        np.where(fits, (2 * filters.zero + 1) << shift >> 1, least),
        np.where(fits, shift, 0),
    )
    return weights * np.where(fits, gain, 0)[:, None], channels


def _structs(name: str, *members: Ints) -> Any:
    """An array of the C struct `name`, whose members are all int32_t."""
    return np.stack(members, axis=1).astype(np.int32).view([(name, np.int32, len(members))])[:, 0]


def _in_groups(count: int, size: int) -> Ints:
    """Channels in whole groups: where `size` does not divide them, the last two groups overlap."""
    starts = np.arange(0, count, size).clip(max=count - size)
    return np.ravel(np.add.outer(starts, np.arange(size)))


def _pairs(weights: Ints, runs: int, depth: int) -> Ints:
    """Each two rows as one, first + 256 × second, in the order that inputs are widened.

    That order is every whole word of every run, bytes 0, 2, 1, 3, and then what each run has left.
    """
    places = np.arange(weights.shape[1]).reshape(runs, -1)
    words, rest = np.hsplit(places, [places.shape[1] // 4 * 4])
    order = np.concatenate([words.reshape(-1, 4)[:, [0, 2, 1, 3]], rest], axis=None)
    return np.pad(
        weights[::2, order] + 256 * weights[1::2, order], ((0, 0), (0, depth - len(order)))
    )
