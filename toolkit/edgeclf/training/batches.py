"""Shuffled, augmented training batches, prepared in NumPy many steps at a time."""

import math
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.data.dataset import Images, Split
from edgeclf.recipe import Augment
from edgeclf.training.backend import keras

_CHUNK_VALUES, _TIMED_CHUNK = 2**22, 16
_WARP_SHARES = (0.6, 1), (1, 0.6)
_PLAIN_FINISH = 0.15
"""For this last share of training, images are at most flipped: it ends on them as they come."""


@dataclass(frozen=True)
class Length:
    """Training ends after `steps` batches or `seconds`, whichever comes first."""

    steps: int = sys.maxsize
    seconds: float = math.inf


def batches(
    data: Split, augment: Augment, size: int, length: Length, seed: int
) -> Iterator[tuple[Images, NDArray[np.intp], NDArray[np.float64]]]:
    """Yield, for several steps: the images, each one's index, and the share done so far."""
    images, random = data.images, np.random.default_rng(seed)
    steps, started = length.steps, time.monotonic()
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
            if isinstance(augment.flip, tuple):
                mirrored &= np.isin(data.labels[indices], augment.flip)
            taken[mirrored] = taken[mirrored, :, ::-1]
        if augment.warp and not finishing(shares):
            taken = _warped(taken, augment, random)
        elif augment.shift and not finishing(shares):
            taken = _shifted(taken, augment.shift, random)
        if augment.erase and not finishing(shares):
            _erase(taken, augment.erase, random)
        yield taken.reshape(-1, size, *taken.shape[1:]), indices.reshape(-1, size), shares


def finishing(shares: NDArray[np.float64]) -> bool:
    return bool(shares[0] >= 1 - _PLAIN_FINISH)


def blended(first: Images, second: Images, shares: NDArray[Any]) -> Images:
    """Each of `first` with its share of `second` mixed in."""
    mixed = first + (second.astype(np.float32) - first) * shares[..., None, None, None]
    return _like(first, mixed)


def _like(images: Images, values: Any) -> Images:
    return np.asarray(values + 0.5 * (images.dtype == np.uint8), images.dtype)


def _erase(images: Images, share: float, random: np.random.Generator) -> None:
    count, height, width, _ = images.shape
    rows, columns = (
        np.abs(np.arange(side) - random.uniform(0, side, (count, 1))) < share * side / 2
        for side in (height, width)
    )
    rows &= random.random((count, 1)) < 0.5
    images[rows[:, :, None] & columns[:, None, :]] = images[:32].mean()


def _reach(images: Images, shift: float) -> list[int]:
    """The largest move down and across, in pixels."""
    return [round(shift * side if shift < 1 else shift) for side in images.shape[1:3]]


def _warped(images: Images, augment: Augment, random: np.random.Generator) -> Images:
    """Each about its centre, and shifted in the same resampling. Keras puts x before y."""
    count, sides = len(images), np.array(images.shape[2:0:-1])
    # A long image turns less, or its ends would leave the frame.
    most = augment.warp * np.minimum(_WARP_SHARES, sides[:, None] / sides)
    matrices, centre = np.eye(2) + most * random.uniform(-1, 1, (count, 2, 2)), (sides - 1) / 2
    reach = np.array(_reach(images, augment.shift)[::-1]) + 0.5
    offsets = centre - matrices @ centre + reach * random.uniform(-1, 1, (count, 2))
    rows = np.dstack([matrices, offsets]).reshape(count, 6)
    transforms = np.float32(np.pad(rows, ((0, 0), (0, 2))))
    warped = keras.ops.image.affine_transform(
        np.float32(images), transforms, fill_mode="nearest", data_format="channels_last"
    )
    return _like(images, warped.numpy())


def _shifted(images: Images, shift: float, random: np.random.Generator) -> Images:
    count, (down, across) = len(images), _reach(images, shift)
    padded = np.pad(images, ((0, 0), (down, down), (across, across), (0, 0)), mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, images.shape[1:], axis=(1, 2, 3))
    rows, columns = (random.integers(2 * most + 1, size=count) for most in (down, across))
    return np.asarray(windows[np.arange(count), rows, columns, 0])
