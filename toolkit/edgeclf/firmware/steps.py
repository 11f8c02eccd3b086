"""Ops fused into steps, through which pixels stream so that the tensors between never exist."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from edgeclf.firmware.fixedpoint import Ints
from edgeclf.firmware.ops import Op, Operand


@dataclass(frozen=True)
class Step:
    """At most one source, then maps, then at most one pool; or one `whole` op.

    Its tensor, `output`, has the position of its last op.
    """

    ops: tuple[Op, ...]
    output: int

    @property
    def layers(self) -> tuple[int, ...]:
        return tuple(dict.fromkeys(index for op in self.ops for index in op.layers))

    @property
    def pool(self) -> Op | None:
        return self.ops[-1] if self.ops[-1].role == "pool" else None

    @property
    def inputs(self) -> set[int]:
        return {t for op in self.ops for t in op.tensors if t <= self.output - len(self.ops)}

    @property
    def output_bytes(self) -> int:
        """A source writes whole tiles, even past the last pixel."""
        pixels, channels = self.ops[0].stream
        return (
            math.prod(self.pool.shape) if self.pool else (pixels + -pixels % self.tile) * channels
        )

    @property
    def tile(self) -> int:
        return self.ops[0].tile

    @property
    def scratch(self) -> dict[str, int]:
        """The source's working space, the pool's, and the pixels on their way to the pool."""
        sizes: dict[str, int] = {op.role: op.scratch for op in self.ops}
        if self.pool and len(self.ops) > 1:
            sizes["tile"] = self.tile * self.ops[0].stream[1]
        return {name: size for name, size in sizes.items() if size}

    def lead(self, tensor: int) -> int:
        """How far the output must start before an input, to overwrite only what has been read."""
        if self.ops[0].role == "whole":
            return self.output_bytes
        pixels, tile = self.ops[0].stream[0], self.tile
        tile_ends = np.arange(tile, pixels + tile, tile)
        written = _pooled(self.pool)[tile_ends.clip(max=pixels) - 1] if self.pool else tile_ends
        reads = [
            _first_read(op, operand)
            for op in self.ops
            for operand in op.operands
            if isinstance(operand.tensor, int) and operand.tensor == tensor
        ]
        needed = np.minimum.accumulate(np.min(reads, axis=0)[::-1])[::-1]
        return int((written * self.ops[-1].shape[2] - needed[::tile]).max())


def fuse(ops: tuple[Op, ...]) -> tuple[Step, ...]:
    """An op joins the step before it if it alone reads that step's pixels, one for one."""
    readers = Counter(tensor for op in ops for tensor in op.tensors)
    steps: list[Step] = []
    for position, op in enumerate(ops[1:], 1):
        before = ops[position - 1]
        if (
            before.role in ("source", "map")
            and op.role in ("map", "pool")
            and op.stream == before.stream
            and position - 1 in op.tensors
            and readers[position - 1] == 1
        ):
            steps[-1] = Step((*steps[-1].ops, op), position)
        else:
            steps.append(Step((op,), position))
    return tuple(steps)


def _first_read(op: Op, operand: Operand) -> Ints:
    """For each pixel of the stream, an offset in the operand before which nothing is read."""
    height, width, channels = operand.shape
    if op.role == "source" and op.window:
        pooled = len(op.layers)  # a convolution that also pools takes every second row and column
        ys = op.window.ys[::pooled, 0][: op.shape[0]].clip(0)
        xs = op.window.xs[::pooled, 0][: op.shape[1]].clip(0, width)
        return np.ravel(np.add.outer(ys * width, xs) * channels)
    pixels = op.stream[0]
    return np.arange(pixels) * (channels if height * width == pixels else 0)


def _pooled(pool: Op) -> Ints:
    """For each pixel that a pool takes, how many of its output pixels may have been written."""
    assert pool.window
    ys = np.searchsorted(pool.window.ys[:, 0], np.arange(pool.window.height), "right") - 1
    xs = np.searchsorted(pool.window.xs[:, 0], np.arange(pool.window.width), "right")
    return np.maximum.accumulate(np.add.outer(ys * pool.window.out_width, xs).reshape(-1))
