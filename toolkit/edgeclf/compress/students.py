"""New networks that shrink their maps early, as Graphs with random weights."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from edgeclf.graph.model import CONV, DENSE, DEPTHWISE, Graph, Layer
from edgeclf.recipe import Student

_NARROWEST, _WIDEST = 4, 512
_FITTING_STEPS = 9
_SEPARABLE_SHRINKING = 4


def build_student(student: Student, shape: tuple[int, int, int], classes: int, seed: int) -> Graph:
    """A network that gives logits."""
    net = _Builder(shape, seed, student.maxpool)
    if student.family == "mlp":
        for width in student.widths:
            net.dense(width, "RELU")
    else:
        small = max(shape[:2]) / _SEPARABLE_SHRINKING if student.family == "separable" else 0
        net.conv(student.widths[0], student.kernel, student.stride, student.padding)
        for _ in range(student.early):
            net.block(student, student.widths[0], 1, small)
        for width in student.widths[1:]:
            stride = 2 if max(net.shape[:2]) > student.until else 1
            net.block(student, width, stride, small)
            for _ in range(student.depth - 1):
                net.block(student, width, 1, small)
        if student.pool:
            net.add("MEAN", net.shape[-1:], axes=(0, 1))
    # Averages vary less than the map does, so the weights that read them start larger.
    net.dense(classes, "NONE", gain=2 if net.layers[-1].op == "MEAN" else 1)
    return Graph(tuple(net.layers))


def _scaled(student: Student, factor: float, first: int, step: int) -> Student:
    """Wider or narrower from stage `first` on. Past one SIMD tile, a stem grows by half tiles."""
    if student.family == "pruned":
        return student.model_copy(update={"share": min(1.0, student.share * factor**2)})
    widths = list(student.widths)
    widths[first:] = [
        min(max(round(w * factor / step) * step, _NARROWEST), _WIDEST) for w in widths[first:]
    ]
    if widths[0] > 16:
        widths[0] = widths[0] // 8 * 8
    return student.model_copy(update={"widths": tuple(widths)})


def widest_within(
    student: Student, overshoot: Callable[[Student], float], step: int = 2
) -> Student | None:
    """The widest form whose `overshoot`, its cost as a share of the budget, is at most 1.

    All the layers grow together; then the last, whose map is the smallest, takes what is left.
    Widths are multiples of `step`.
    """
    overshoot = cache(overshoot)
    fitted = _widened(student, overshoot, 0, step)
    if fitted is None or student.family == "pruned":
        return fitted
    return _widened(fitted, overshoot, -1, step)


def _widened(
    student: Student, overshoot: Callable[[Student], float], first: int, step: int
) -> Student | None:
    fits, fails, factor = 0.0, math.inf, 1.0
    for _ in range(_FITTING_STEPS):
        used = overshoot(_scaled(student, factor, first, step))
        fits, fails = (factor, fails) if used <= 1 else (fits, factor)
        if 0.99 <= used <= 1:
            break
        # Cost grows with about the square of width, until there is a gap to halve.
        guess = factor / math.sqrt(used) * (1.15 if used <= 1 else 0.9)
        factor = math.sqrt(fits * fails) if fits and fails < math.inf else guess
    return _scaled(student, fits, first, step) if fits else None


class _Builder:
    def __init__(self, shape: tuple[int, int, int], seed: int, maxpool: bool) -> None:
        self.layers, self.maxpool = [Layer("INPUT", (), shape)], maxpool
        self.random = np.random.default_rng(seed)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layers[-1].shape

    def add(self, op: str, shape: tuple[int, ...], *others: int, **fields: Any) -> None:
        self.layers.append(Layer(op, (len(self.layers) - 1, *others), shape, **fields))

    def weigh(self, shape: tuple[int, ...], fan_in: int, gain: float = 1) -> None:
        layer = self.layers[-1]
        kernel = self.random.normal(0, gain * fan_in**-0.5, shape)
        # Not zeros, which the converter would drop and so make the file seem smaller.
        self.layers[-1] = layer.with_weights(kernel, self.random.normal(0, 0.01, layer.shape[-1]))

    def dense(self, width: int, activation: str, gain: float = 1) -> None:
        inputs = math.prod(self.shape)
        if len(self.shape) > 1:
            self.add("RESHAPE", (inputs,))
        self.add(DENSE, (width,), activation=activation)
        self.weigh((width, inputs), inputs, gain)

    def conv(
        self, width: int, size: int, stride: int, padding: str, op: str = CONV, relu: bool = True
    ) -> None:
        *sides, depth = self.shape
        valid = padding == "valid" and min(sides) > size
        sides = [side - (size - 1) * valid for side in sides]
        window = stride if self.maxpool and min(sides) >= stride else 1
        stride //= window
        self.add(
            op,
            (*(-(-side // stride) for side in sides), width),
            stride=(stride, stride),
            padding="VALID" if valid else "SAME",
            activation="RELU" if relu else "NONE",
        )
        if op == CONV:
            self.weigh((width, size, size, depth), size * size * depth)
        else:
            self.weigh((1, size, size, width), size * size)
        if window > 1:
            pooled, pair = (*(side // window for side in sides), width), (window, window)
            self.add("MAX_POOL_2D", pooled, window=pair, stride=pair, padding="VALID")

    def block(self, student: Student, width: int, stride: int, small: float) -> None:
        """A block that keeps its shape has a shortcut, unless the family is plain.

        On a `small` map it is a depthwise pair: that is where the weights are, and not the time.
        """
        start = len(self.layers) - 1
        shortcut = student.family != "strided" and stride == 1 and width == self.shape[-1]
        padding = "same" if shortcut else student.padding
        if max(self.shape[:2]) <= small:
            self.conv(self.shape[-1], 3, stride, padding, DEPTHWISE)
            self.conv(width, 1, 1, padding, relu=not shortcut)
        else:
            self.conv(width, 3, stride, padding, relu=not shortcut)
        if shortcut:
            self.add("ADD", self.shape, start, activation="RELU")
