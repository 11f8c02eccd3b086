"""Make a student favour the classes that its teacher favours.

A student can beat its teacher overall and still lose recall on a class that the teacher
over-predicts, which the gate rightly counts as a loss. A bias for each class undoes that.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.graph.model import WEIGHTED, Graph

_ROUNDS, _SHARPNESS = 60, 3.0


def matching_offsets(student: NDArray[Any], teacher: NDArray[Any]) -> NDArray[Any]:
    """What to add to the student's logits so that it picks each class as often as the teacher."""
    wanted, offsets = _picks(teacher), np.zeros(student.shape[1])
    for _ in range(_ROUNDS):
        offsets += np.log(wanted / _picks(student + offsets)) / _SHARPNESS
    return offsets - offsets.mean()


def _picks(logits: NDArray[Any]) -> NDArray[Any]:
    """A smooth count of first places, plus one."""
    powers = np.exp(_SHARPNESS * (logits - logits.max(axis=1, keepdims=True)))
    return np.asarray((powers / powers.sum(axis=1, keepdims=True)).sum(axis=0) + 1)


def with_offsets(graph: Graph, offsets: NDArray[Any]) -> Graph:
    """The graph with `offsets` added to its logits, if a bias reaches them unchanged."""
    index = len(graph.layers) - 1
    while (layer := graph.layers[index]).op in ("RESHAPE", "MEAN", "AVERAGE_POOL_2D"):
        index = layer.inputs[0]
    if layer.op not in WEIGHTED or layer.activation != "NONE" or layer.shape[-1] != len(offsets):
        return graph
    return graph.replacing({index: layer.with_weights(layer.kernel, layer.offsets + offsets)})
