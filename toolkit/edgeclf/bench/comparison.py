"""Whether a board computes what the host does."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

TOLERANCE = 0.05


@dataclass(frozen=True)
class Comparison:
    """One file's outputs on the board against the host's, over `inputs` synthetic inputs.

    `same_class` counts equal top classes. An input's difference is the largest over its outputs, as
    a share of the range of the host's. Integer kernels round differently from one CPU to the next,
    and a softmax magnifies that near a tie, so it is the mean that must be within TOLERANCE.
    """

    file: Path
    threads: int
    inputs: int
    same_class: int
    mean_difference: float
    max_difference: float
    agrees: bool


def compare(
    file: Path, threads: int, host: Sequence[Sequence[float]], board: Sequence[Sequence[float]]
) -> Comparison:
    """A slow machine runs fewer inputs, so only those that both ran are compared."""
    count = min(len(host), len(board))
    ours, theirs = np.array(host[:count]), np.array(board[:count])
    if ours.shape != theirs.shape or not np.isfinite([ours, theirs]).all():
        return Comparison(file, threads, count, 0, np.nan, np.nan, agrees=False)
    # One sigmoid output may hardly vary, but its range is still 0 to 1.
    span = max(np.ptp(ours), 1.0)
    differences = np.abs(ours - theirs).max(axis=1) / span
    if ours.shape[1] == 1:
        same = (ours > 0.5) == (theirs > 0.5)
    else:
        same = ours.argmax(axis=1) == theirs.argmax(axis=1)
    mean, largest = float(differences.mean()), float(differences.max())
    return Comparison(file, threads, count, int(same.sum()), mean, largest, mean <= TOLERANCE)
