"""Arrays as users store them, turned into Dataset images."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.data.dataset import Images
from edgeclf.errors import InputError

_CHANNELS = (1, 3, 4)


def as_images(array: NDArray[Any], origin: str, shape: tuple[int, ...] | None) -> Images:
    """Lay `array` out as (count, height, width, channels). The model's `shape` settles doubts."""
    if array.dtype.kind not in "biuf" or not 2 <= array.ndim <= 4 or not array.size:
        raise InputError(
            f"{origin} is {array.dtype} {array.shape}; expected numbers shaped "
            "(count, height, width) or (count, height, width, channels)."
        )
    if array.ndim == 2:
        return _unflatten(array, origin, shape)
    if array.ndim == 3:
        return array[..., None]
    first, last = array.shape[1], array.shape[3]
    if array.shape[1:] != shape and (
        (first in _CHANNELS and last not in _CHANNELS) or (*array.shape[2:], first) == shape
    ):
        return array.transpose(0, 2, 3, 1)
    return array


def _unflatten(rows: NDArray[Any], origin: str, shape: tuple[int, ...] | None) -> Images:
    count, length = rows.shape
    layouts = [(*shape[:2], channels) for channels in (1, 3, *shape[2:])] if shape else []
    layouts += [(side := math.isqrt(length // channels), side, channels) for channels in (1, 3)]
    for height, width, channels in layouts:
        if height * width * channels == length:
            mixed = rows.reshape(count, height, width, channels)
            planar = rows.reshape(count, channels, height, width).transpose(0, 2, 3, 1)
            # Colour rows come both ways, and pictures are much smoother read the right way.
            return planar if _roughness(planar) < 0.8 * _roughness(mixed) else mixed
    raise InputError(
        f"{origin} has rows of {length:,} values, which make no square image; "
        "save them shaped (count, height, width) in an NPZ file."
    )


def _roughness(images: Images) -> float:
    sample = np.nan_to_num(images[:200].astype(np.float64), posinf=0, neginf=0)
    return float(sum(np.abs(np.diff(sample, axis=axis)).sum() for axis in (1, 2, 3)))


def to_one_type(splits: dict[str, NDArray[Any]], origins: dict[str, str]) -> dict[str, Images]:
    """All uint8 if they are 8-bit pixels, even divided down to 0..1 or -1..1; else all float32."""
    wide = {split: array for split, array in splits.items() if array.dtype != np.uint8}
    integers = any(array.dtype.kind in "iu" for array in wide.values())
    for low, high in ((0, 255),) if integers else ((0, 1), (0, 255), (-1, 1)):
        pixels = {split: _as_pixels(array, low, high) for split, array in wide.items()}
        whole = {split: array for split, array in pixels.items() if array is not None}
        if len(whole) == len(wide):
            return splits | whole
    if len(wide) < len(splits):
        raise InputError(
            f"{origins[next(iter(wide))]} is not 8-bit pixels, as another split is; "
            "store every split on the same scale."
        )
    return {split: as_floats(array, origins[split]) for split, array in splits.items()}


def _as_pixels(array: NDArray[Any], low: int, high: int) -> Images | None:
    tolerance = 0.13 if array.dtype == np.float16 and high == 1 else 0.001
    pixels = np.empty(array.shape, np.uint8)
    for start in range(0, len(array), 256):
        with np.errstate(all="ignore"):
            scaled = (array[start : start + 256].astype(np.float32) - low) * (255 / (high - low))
            whole = scaled.round().clip(0, 255)
            if not (np.abs(scaled - whole) <= tolerance).all():
                return None
        pixels[start : start + 256] = whole
    return pixels


def as_floats(array: NDArray[Any], origin: str) -> Images:
    with np.errstate(over="ignore"):
        floats = array.astype(np.float32, copy=False)
    bad = np.flatnonzero(~np.isfinite(floats).all(axis=(1, 2, 3)))
    if len(bad):
        raise InputError(
            f"{origin} has NaN or infinity in {len(bad):,} of its images, first at index "
            f"{bad[0]}; replace those values or remove the images."
        )
    return floats
