"""Spread a student's losses over the classes.

A student can beat its teacher overall and still lose recall on a class that the teacher
over-predicts, which the gate rightly counts as a loss. A bias for each class undoes that.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.compress.margin import ACCEPTED_RISK, Risk
from edgeclf.graph.model import WEIGHTED, Graph

_SAFE = ACCEPTED_RISK / 5
_STEPS = np.geomspace(0.15, 0.02, 60)


def safest_offsets(logits: NDArray[Any], assess: Callable[[NDArray[Any]], Risk]) -> NDArray[Any]:
    """What to add to the logits: nothing, unless the class checks are at risk.

    A class is raised while it may lose its own images, and lowered while it may take others'.
    """
    best = offsets = np.zeros(logits.shape[1])
    lowest = math.inf
    for step in _STEPS:
        risk = assess(logits + offsets)
        if risk.total < lowest:
            best, lowest = offsets, risk.total
        if risk.cells.sum() <= _SAFE:
            break
        push = risk.cells.sum(axis=1) - risk.cells.sum(axis=0) + risk.cells.diagonal()
        offsets = offsets + step * push / (np.abs(push).max() or 1)
    return best


def balanced(
    graph: Graph, logits: NDArray[Any], assess: Callable[[NDArray[Any]], Risk]
) -> tuple[Graph, NDArray[Any]]:
    """The graph and its `logits` with the safest offsets, if a bias reaches them unchanged."""
    index = len(graph.layers) - 1
    while (layer := graph.layers[index]).op in ("RESHAPE", "MEAN", "AVERAGE_POOL_2D"):
        index = layer.inputs[0]
    if layer.op not in WEIGHTED or layer.activation != "NONE" or layer.shape[-1] != logits.shape[1]:
        return graph, logits
    offsets = safest_offsets(logits, assess)
    shifted = layer.with_weights(layer.kernel, layer.offsets + offsets)
    return graph.replacing({index: shifted}), logits + offsets
