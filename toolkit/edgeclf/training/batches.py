"""Shuffled, augmented training batches, prepared in NumPy many steps at a time."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from edgeclf.contract import InputContract
from edgeclf.data.dataset import Images
from edgeclf.data.scaling import to_float
from edgeclf.recipe import Augment

_CHUNK_VALUES = 2**22
_PLAIN_FINISH = 0.15
"""Shifts stop for this last share of training, so that it ends on images as they really come."""


def batches(
    images: Images, contract: InputContract, augment: Augment, size: int, steps: int, seed: int
) -> Iterator[tuple[NDArray[np.float32], NDArray[np.intp]]]:
    """Yield model inputs as (steps, size, h, w, c), and each image's index as (steps, size)."""
    random = np.random.default_rng(seed)
    chunk = int(np.clip(_CHUNK_VALUES // (size * images[0].size), 1, max(1, steps // 20)))
    order = np.empty(0, np.intp)
    for done in range(0, steps, chunk):
        count = min(chunk, steps - done) * size
        while len(order) < count:
            order = np.concatenate([order, random.permutation(len(images))])
        indices, order = order[:count], order[count:]
        taken = images[indices]
        if augment.flip:
            mirrored = random.random(count) < 0.5
            taken[mirrored] = taken[mirrored, :, ::-1]
        if augment.shift and done < steps * (1 - _PLAIN_FINISH):
            taken = _shifted(taken, augment.shift, random)
        inputs = to_float(taken, contract)
        yield inputs.reshape(-1, size, *inputs.shape[1:]), indices.reshape(-1, size)


def _shifted(images: Images, shift: float, random: np.random.Generator) -> Images:
    count, height, width, _ = images.shape
    down, across = (round(shift * side if shift < 1 else shift) for side in (height, width))
    padded = np.pad(images, ((0, 0), (down, down), (across, across), (0, 0)), mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, images.shape[1:], axis=(1, 2, 3))
    rows, columns = (random.integers(2 * most + 1, size=count) for most in (down, across))
    return windows[np.arange(count), rows, columns, 0]
