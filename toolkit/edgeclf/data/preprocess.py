"""The one definition of how an image is fitted to a model: crop, resize, then channels."""

import numpy as np
from PIL import Image, ImageOps

from edgeclf.data.dataset import Images
from edgeclf.data.source import check_size
from edgeclf.errors import InputError


def resize(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Cut the largest centred box of `size`'s proportions, and scale it to (height, width)."""
    if image.size == size[::-1]:
        return image
    return ImageOps.fit(image, size[::-1], Image.Resampling.BILINEAR)


def flatten(image: Image.Image) -> Image.Image:
    """An RGBA image on white paper, or on black if it would not show on white."""
    for paper in ("white", "black"):
        flat = Image.alpha_composite(Image.new("RGBA", image.size, paper), image).convert("RGB")
        if flat.getextrema() != ((255, 255),) * 3 or not image.getbbox():
            break
    return flat


def fit(images: Images, size: tuple[int, int] | None, channels: int | None, origin: str) -> Images:
    """`images` at that size and with that many channels; None keeps what they have."""
    if images.dtype == np.uint8 and images.shape[3] == 4 and channels in (1, 3):
        images = np.stack([np.asarray(flatten(Image.fromarray(image))) for image in images])
    if size and images.shape[1:3] != size:
        check_size(origin, len(images), *size, images.shape[3], images.itemsize)
        resized = np.empty((len(images), *size, images.shape[3]), images.dtype)
        for index, channel in np.ndindex(len(images), images.shape[3]):
            plane = Image.fromarray(images[index, ..., channel])
            resized[index, ..., channel] = np.asarray(resize(plane, size))
        images = resized
    have = images.shape[3]
    if channels in (None, have):
        return np.ascontiguousarray(images)
    if (have, channels) == (1, 3):
        return images.repeat(3, axis=3)
    if (have, channels) == (3, 1) and images.dtype == np.uint8:
        grey = np.empty((*images.shape[:3], 1), np.uint8)
        for index, image in enumerate(images):
            grey[index, ..., 0] = np.asarray(Image.fromarray(image).convert("L"))
        return grey
    raise InputError(f"{origin} has {have} channels, and the model takes {channels}.")


def to_white(images: Images, white: int) -> Images:
    """Bring 0..255 pixels down to the range of a model whose white is lower, such as digits' 16."""
    if images.dtype != np.uint8 or images.max(initial=0) <= white:
        return images
    table: Images = np.round(np.arange(256) * (white / 255)).astype(np.uint8)
    return table[images]
