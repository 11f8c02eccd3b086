"""The range of every activation in a float model, measured on sample inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.errors import InputError
from edgeclf.graph.flatbuffer import unpack
from edgeclf.runtimes.trace import trace

Ranges = dict[int, tuple[float, float]]
"""Lowest and highest value, by tensor index."""

_WEAKEST_WINNERS = 0.005
_TAIL = 6.0


@dataclass(frozen=True, eq=False)
class Calibration:
    """By tensor index: each image's lowest and highest value, and each channel's `peaks`."""

    extremes: dict[int, NDArray[np.float32]]
    peaks: dict[int, NDArray[np.float32]]
    logits: Ranges

    def ranges(self, outliers: float = 0.0) -> Ranges:
        """Ranges that cover, for each tensor, all the images but the `outliers` share."""
        return {
            index: (float(np.quantile(lows, outliers)), float(np.quantile(highs, 1 - outliers)))
            for index, (lows, highs) in self.extremes.items()
        } | self.logits


def calibrate(logits_model: bytes, inputs: NDArray[Any]) -> Calibration:
    output = int(unpack(logits_model).subgraphs[0].outputs[0])
    extremes: dict[int, list[tuple[float, float]]] = {}
    peaks: dict[int, Any] = {}
    logits = []
    for tensors in trace(logits_model, inputs):
        logits.append(tensors[output].ravel())
        for index, values in tensors.items():
            extremes.setdefault(index, []).append((values.min(initial=0), values.max(initial=0)))
            peak = np.abs(values).max(axis=tuple(range(values.ndim - 1)), initial=0)
            peaks[index] = np.maximum(peaks.get(index, 0), peak)
    if not all(np.isfinite(peak).all() for peak in peaks.values()):
        raise InputError("The model overflows on the training images: check --input-range.")
    by_tensor = {index: np.transpose(pairs) for index, pairs in extremes.items()}
    return Calibration(by_tensor, peaks, {output: deciding_range(np.array(logits))})


def deciding_range(logits: NDArray[Any]) -> tuple[float, float]:
    """The part of the logits' range that decides the probabilities.

    A class far behind the winner has no probability left, and a winner far ahead has it all, so
    both may saturate. The finer steps that this buys make ties for first place rare.
    """
    second, first = np.sort(logits, axis=1)[:, -2:].T
    # With more classes, more of them sit at the floor and add up there.
    tail = _TAIL + np.log(logits.shape[1] / 2)
    low = max(logits.min(), np.quantile(first, _WEAKEST_WINNERS) - tail)
    high = min(first.max(), second.max() + tail)
    return min(float(low), 0.0), max(float(high), 0.0)
