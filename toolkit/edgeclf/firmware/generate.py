"""A Graph as C that needs no runtime."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgeclf.firmware import reference
from edgeclf.firmware.arena import least_arena
from edgeclf.firmware.ends import Ends, describe_ends
from edgeclf.firmware.filters import DENSE_BLOCK, TILES
from edgeclf.firmware.lower import lower
from edgeclf.firmware.planner import Plan, plan_arena
from edgeclf.firmware.render import render
from edgeclf.firmware.steps import Step, fuse
from edgeclf.graph.model import Graph

_KERNEL_FILES = {
    "conv": ("window.c", "widen.c.j2", "conv.c.j2"),
    "dense": ("window.c", "widen.c.j2", "dense.c.j2"),
    "depthwise": ("window.c", "depthwise.c.j2"),
    "depthwise_any": ("window.c", "depthwise_any.c"),
    "pool": ("window.c", "pool.c"),
    "add": ("binary.c",),
    "mul": ("binary.c",),
    "lookup": ("lookup.c",),
    "softmax": ("softmax.c",),
    "place": ("place.c",),
}
_GOLDEN_VECTORS, _HASH = 6, 2654435761


@dataclass(frozen=True)
class Program:
    """`steps` holds the layers that each step of the C computes."""

    arena_bytes: int
    steps: tuple[tuple[int, ...], ...]


def write_c(graph: Graph, folder: Path, prefix: str = "model", ends: Ends | None = None) -> Program:
    """Write `model.c`, `model.h`, a self-test and build files, for a `generator_graph`."""
    steps, plan = schedule(graph)
    ops = tuple(op for step in steps for op in step.ops)
    files = [file for op in ops for file in _KERNEL_FILES[op.kernel]]

    def describe(layers: tuple[int, ...]) -> str:
        shape = " x ".join(map(str, graph.layers[layers[-1]].shape))
        return f"{', '.join(f'{graph.layers[i].op} {i}' for i in layers)}: {shape}"

    render(
        "c",
        folder,
        prefix,
        ends=ends or describe_ends(graph),
        kernels=["base.c", *dict.fromkeys(files)],
        variants=sorted({op.fields["multiply"] for op in ops if "multiply" in op.fields}),
        widths=sorted(
            {op.fields.get("patches", 1) for op in ops if op.kernel in ("conv", "dense")}
        ),
        tiles=TILES,
        dense_block=DENSE_BLOCK,
        steps=steps,
        describe=describe,
        offsets=plan.offsets,
        arena_bytes=plan.bytes,
        hash=_HASH,
        golden=np.stack([reference.run(graph, image) for image in synthetic_inputs(graph)]),
    )
    return Program(plan.bytes, tuple(step.layers for step in steps))


def schedule(graph: Graph) -> tuple[tuple[Step, ...], Plan]:
    """The fastest steps whose arena is no larger than TFLite Micro's.

    Deep filters on a tiny image can need more for their patches than all the tensors do. Such
    layers, the deepest first, then take a slower kernel that holds one patch.
    """
    most_scratch = math.inf
    while True:
        ops = lower(graph, most_scratch)
        steps = fuse(ops)
        plan = plan_arena(math.prod(graph.input.shape), steps)
        patches = [op.scratch for op in ops if op.kernel == "conv"]
        if plan.bytes <= least_arena(graph) or not patches:
            return steps, plan
        most_scratch = max(patches) - 1


def synthetic_inputs(graph: Graph) -> NDArray[np.int8]:
    """The inputs that the self-test makes for itself, a row each."""
    test = np.arange(_GOLDEN_VECTORS, dtype=np.uint32)[:, None]
    run = (np.arange(math.prod(graph.input.shape), dtype=np.uint32) >> 2 * test) + test
    return np.asarray((run * run * np.uint32(_HASH) >> 24 + test // 2) - 128, np.int8)
