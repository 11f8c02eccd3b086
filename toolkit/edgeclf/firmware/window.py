"""Which input pixels each output pixel of a convolution, pool or reduction reads."""

import math
from dataclasses import dataclass

import numpy as np

from edgeclf.firmware.fixedpoint import Ints
from edgeclf.graph.model import DENSE, POOLS, REDUCTIONS, Graph, Layer


def as_image(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Height, width and channels of a tensor with up to three axes."""
    height, width, channels = (1,) * (3 - len(shape)) + shape
    return height, width, channels


@dataclass(frozen=True)
class Window:
    """`rows` × `columns` taps that slide over an image; the fields of C's `struct window`."""

    height: int
    width: int
    channels: int
    rows: int = 1
    columns: int = 1
    stride_y: int = 1
    stride_x: int = 1
    dilation_y: int = 1
    dilation_x: int = 1
    top: int = 0
    left: int = 0
    out_height: int = 1
    out_width: int = 1

    @classmethod
    def of(cls, graph: Graph, layer: Layer) -> "Window":
        """Dense sees its input as one pixel; a reduction sees each run that it takes as a row."""
        shape = graph.layers[layer.inputs[0]].shape
        if layer.op == DENSE:
            return cls(1, 1, math.prod(shape))
        if layer.op in REDUCTIONS:
            start, stop = layer.axes[0], layer.axes[-1] + 1
            rows, run, rest = map(math.prod, (shape[:start], shape[start:stop], shape[stop:]))
            return cls(rows, run, rest, columns=run, out_height=rows)
        height, width, channels = shape
        rows, columns = layer.window if layer.op in POOLS else layer.kernel.shape[1:3]
        top, out_height = _axis(layer, 0, height, rows)
        left, out_width = _axis(layer, 1, width, columns)
        steps = *layer.stride, *layer.dilation
        return cls(height, width, channels, rows, columns, *steps, top, left, out_height, out_width)

    @property
    def taps(self) -> int:
        return self.rows * self.columns

    @property
    def pixels(self) -> int:
        return self.out_height * self.out_width

    @property
    def ys(self) -> Ints:
        """The input row of each output row and row of taps; it may lie outside the image."""
        starts = np.arange(self.out_height) * self.stride_y - self.top
        return np.add.outer(starts, np.arange(self.rows) * self.dilation_y)

    @property
    def xs(self) -> Ints:
        starts = np.arange(self.out_width) * self.stride_x - self.left
        return np.add.outer(starts, np.arange(self.columns) * self.dilation_x)

    @property
    def padded(self) -> bool:
        beyond = self.ys.max() >= self.height or self.xs.max() >= self.width
        return bool(self.top or self.left or beyond)

    def patches(self, values: Ints, padding: int) -> Ints:
        """(pixels, taps, channels), with `padding` wherever a tap is outside the image."""
        image = values.reshape(self.height, self.width, self.channels)
        framed = np.pad(image, ((0, 1), (0, 1), (0, 0)), constant_values=padding)
        ys, xs = self.ys.clip(-1, self.height), self.xs.clip(-1, self.width)
        taken = framed[ys[:, None, :, None], xs[None, :, None, :]]
        return np.reshape(taken, (self.pixels, self.taps, self.channels))


def _axis(layer: Layer, axis: int, size: int, taps: int) -> tuple[int, int]:
    """The padding before the first pixel, and the output's size."""
    stride, span = layer.stride[axis], (taps - 1) * layer.dilation[axis] + 1
    count = (size - (1 if layer.padding == "SAME" else span)) // stride + 1
    return max((count - 1) * stride + span - size, 0) // 2, count
