"""The integers that TFLite Micro derives from each layer's scales.

Multipliers are worked out in float64, as its October 2026 release does.
"""

import math

import numpy as np

from edgeclf.firmware.fixedpoint import (
    ONE,
    Ints,
    Scale,
    exp,
    shift_down,
    shift_up,
    times,
    two_over_one_plus,
)
from edgeclf.graph.model import Constant, Graph, Layer

LOW, HIGH = -128, 127
BYTES = np.arange(LOW, HIGH + 1)
ADD_HEADROOM = 20
"""Both operands of an addition are shifted up by this many bits."""

Tensor = Layer | Constant


def step(tensor: Tensor) -> float:
    assert tensor.quant
    return float(tensor.quant.scale[0])


def zero(tensor: Tensor) -> int:
    assert tensor.quant
    return int(tensor.quant.zero_point[0])


def operands(graph: Graph, layer: Layer) -> list[Tensor]:
    """The inputs, then any weights or constant operand."""
    return [*(graph.layers[i] for i in layer.inputs), *filter(None, [layer.weights])]


def limits(layer: Layer) -> tuple[int, int]:
    """The range that a layer's fused activation leaves."""
    low = LOW if layer.activation == "NONE" else zero(layer)
    return low, _six(layer) if layer.activation == "RELU6" else HIGH


def weighted_scale(graph: Graph, layer: Layer) -> Scale:
    source, weights = operands(graph, layer)
    assert weights.quant
    return Scale.of(step(source) * weights.quant.scale.astype("f8") / step(layer))


def add_scales(graph: Graph, layer: Layer) -> tuple[Scale, Scale, Scale]:
    """For each operand, and for their sum."""
    a, b = (step(operand) for operand in operands(graph, layer))
    common = 2 * max(a, b)
    total = common / (2**ADD_HEADROOM * step(layer))
    return Scale.of(a / common), Scale.of(b / common), Scale.of(total)


def mul_scale(graph: Graph, layer: Layer) -> Scale:
    a, b = (step(operand) for operand in operands(graph, layer))
    return Scale.of(a * b / step(layer))


def mean_scale(source: Layer, layer: Layer, count: int) -> Scale:
    """The division by `count` is part of the multiplier."""
    scale = Scale.of(step(source) / step(layer))
    bits = np.minimum(count.bit_length() - 1, 31 + scale.shift)
    return Scale((scale.multiplier << bits) // count, scale.shift - bits)


def softmax_powers(source: Layer, layer: Layer) -> Ints:
    """e^−d in Q0.31 for each distance d below the largest input, while it can affect a result."""
    scale = Scale.of(min(layer.alpha * step(source) * 2**26, ONE))
    distances = np.arange(min((31 << 26 >> int(scale.shift)) + 1, 256))
    powers = exp(scale.apply(-distances), 5)
    return powers[: np.flatnonzero(powers >> 11)[-1] + 1]


def byte_table(source: Layer, layer: Layer) -> Ints:
    """What an activation or a QUANTIZE gives for each of `BYTES`, before it saturates."""
    x, before, after = BYTES - zero(source), step(source), step(layer)
    match layer.op:
        case "RELU6":
            return BYTES.clip(zero(source), _six(source))
        case "TANH" | "LOGISTIC":
            return _sigmoid(x, before, tanh=layer.op == "TANH")
        case "HARD_SWISH":
            y = _hard_swish(x, before, after)
        case _:
            slope = {"RELU": 0, "LEAKY_RELU": layer.alpha, "QUANTIZE": 1}[layer.op]
            y = Scale.of(np.where(x < 0, before * slope, before) / after).apply(x)
    return y + zero(layer)


def _six(tensor: Layer) -> int:
    return min(
        zero(tensor) + math.floor(float(np.float32(6) / np.float32(step(tensor))) + 0.5), HIGH
    )


def _sigmoid(x: Ints, unit: float, *, tanh: bool) -> Ints:
    """Both curves are taken at |x| in Q4.27, and mirrored. Their output scale is fixed."""
    scale = Scale.of(unit * 2**27)
    radius = math.floor(15 * 2**27 / 2.0 ** int(scale.shift))
    ratio = two_over_one_plus(exp(-np.abs(scale.apply(x)), 5 if tanh else 4))
    if tanh:
        y = shift_down(np.sign(x) * shift_up(ratio - 2**29, 2), 24)
    else:
        upper = shift_up(ratio, 1)
        y = shift_down(np.where(x > 0, upper, ONE - upper), 23) + LOW
    return np.select([x <= -radius, x >= radius], [LOW, HIGH], y)


def _hard_swish(x: Ints, before: float, after: float) -> Ints:
    """x × relu6(x + 3) / 6, in 16 bits."""
    fine, largest = before / 128, 2**15 - 1
    output, ramp = Scale.of(fine / after), Scale.of(fine / (3 / 2**15))

    def narrow(scale: Scale) -> Ints:
        return np.asarray(np.minimum((scale.multiplier + 2**15) >> 16, largest))

    gate = times(shift_up(x << 7, max(int(ramp.shift) - 1, 0), largest), narrow(ramp), 15)
    gate = shift_up(gate, 1, largest) if ramp.shift > 0 else shift_down(gate, -ramp.shift)
    product = ((gate + 2**15) >> 1) * times(x << 7, narrow(output), 15)
    return shift_down(np.sign(product) * (np.abs(product) >> 15), -output.shift)
