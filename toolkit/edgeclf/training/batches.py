"""Shuffled, augmented training batches, prepared in NumPy many steps at a time."""

import math
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgeclf.contract import InputContract
from edgeclf.data.dataset import Images
from edgeclf.data.scaling import to_float
from edgeclf.recipe import Augment

_CHUNK_VALUES, _TIMED_CHUNK = 2**22, 16
_PLAIN_FINISH = 0.15
"""Shifts stop for this last share of training, so that it ends on images as they really come."""


@dataclass(frozen=True)
class Length:
    """Training ends after `steps` batches or `seconds`, whichever comes first."""

    steps: int = sys.maxsize
    seconds: float = math.inf


def batches(
    images: Images, contract: InputContract, augment: Augment, size: int, length: Length, seed: int
) -> Iterator[tuple[NDArray[np.float32], NDArray[np.intp], NDArray[np.float64]]]:
    """Yield, for several steps: model inputs, each image's index, and the share done so far."""
    random, steps, started = np.random.default_rng(seed), length.steps, time.monotonic()
    chunk = int(np.clip(_CHUNK_VALUES // (size * images[0].size), 1, max(1, steps // 20)))
    chunk = chunk if length.seconds == math.inf else min(chunk, _TIMED_CHUNK)
    order = np.empty(0, np.intp)
    for done in range(0, steps, chunk):
        if (elapsed := (time.monotonic() - started) / length.seconds) >= 1:
            return
        shares = np.maximum((np.arange(done, min(done + chunk, steps)) + 0.5) / steps, elapsed)
        count = len(shares) * size
        while len(order) < count:
            order = np.concatenate([order, random.permutation(len(images))])
        indices, order = order[:count], order[count:]
        taken = images[indices]
        if augment.flip:
            mirrored = random.random(count) < 0.5
            taken[mirrored] = taken[mirrored, :, ::-1]
        if augment.shift and shares[0] < 1 - _PLAIN_FINISH:
            taken = _shifted(taken, augment.shift, random)
        inputs = to_float(taken, contract)
        yield inputs.reshape(-1, size, *inputs.shape[1:]), indices.reshape(-1, size), shares


def _shifted(images: Images, shift: float, random: np.random.Generator) -> Images:
    count, height, width, _ = images.shape
    down, across = (round(shift * side if shift < 1 else shift) for side in (height, width))
    padded = np.pad(images, ((0, 0), (down, down), (across, across), (0, 0)), mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, images.shape[1:], axis=(1, 2, 3))
    rows, columns = (random.integers(2 * most + 1, size=count) for most in (down, across))
    return np.asarray(windows[np.arange(count), rows, columns, 0])
