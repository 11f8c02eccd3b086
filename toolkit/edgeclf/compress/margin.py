"""How likely a network is to fail the gate on test images, judged from validation images."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from edgeclf.verify.drift import ALPHA, Drift, Loss
from edgeclf.verify.gate import Limits

ACCEPTED_RISK = 0.025
_SURELY, _ACCEPTED_IF_ACCURATE = 0.001, 0.15


@dataclass(frozen=True, eq=False)
class Risk:
    """The chance that the accuracy check fails, and that each confusion cell's check does."""

    accuracy: float
    cells: NDArray[np.float64]

    @property
    def total(self) -> float:
        return self.accuracy + float(self.cells.sum())

    @property
    def is_acceptable(self) -> bool:
        """A network that is surely as accurate, but answers differently, may take more.

        Its many noisy cells add up to several times its real chance of failing one.
        """
        return self.total <= (_ACCEPTED_IF_ACCURATE if self.accuracy <= _SURELY else ACCEPTED_RISK)


def risk(drift: Drift, limits: Limits, test_images: int) -> Risk:
    """It grows as either split gets smaller."""
    ratio, classes = test_images / drift.images, len(drift.before)
    cells = np.zeros((classes, classes))
    for cell in map(tuple, np.argwhere(drift.before + drift.after > 2 * drift.unchanged)):
        checks = classes if cell[0] == cell[1] else classes * (classes - 1)
        cells[cell] = _chance(drift.loss(*cell), ratio, limits.max_class_drop, ALPHA / checks)
    return Risk(_chance(drift.accuracy_loss, ratio, limits.max_drop, level=None), cells)


def _chance(loss: Loss, ratio: float, limit: float, level: float | None) -> float:
    """P(the loss on m = ratio × n new images passes `limit`, and is significant at `level`).

    If a share d of answers change, the two losses differ with a variance of d (1/n + 1/m).
    One change is added to those seen, so that none seen is not taken for none possible.
    """
    n, m = loss.images, loss.images * ratio
    changed = (loss.worse + loss.better + 1) / n
    threshold = limit / 100
    if level is not None:
        beyond_chance = NormalDist().inv_cdf(1 - level) * math.sqrt(changed / m)
        threshold = max(threshold, beyond_chance, -math.log2(level) / m)
    return 1 - NormalDist(loss.points / 100, math.sqrt(changed * (1 / n + 1 / m))).cdf(threshold)
