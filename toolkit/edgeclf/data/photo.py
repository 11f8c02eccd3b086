"""Decode one image file to the pixels that a viewer would show."""

import io
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from edgeclf.data.dataset import Images
from edgeclf.data.preprocess import flatten, resize
from edgeclf.data.source import reading
from edgeclf.data.splits import digest, image_key, packed

MAX_PIXELS = 100_000_000
MAX_FILE_BYTES = 2**30
_LARGE_JPEG_PIXELS = 2**20
# Not all of Pillow's formats: EPS, for one, runs a program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp")
_NETPBM = (".pbm", ".pgm", ".ppm", ".pnm")
_UNREADABLE = (".heic", ".heif", ".avif", ".jxl")

# Pillow warns of odd metadata, and of sizes for which there is a limit here.
warnings.filterwarnings("ignore", module=r"PIL\.")


def is_image_name(name: str) -> bool:
    """True also of photo formats that cannot be read, so that they are named and not skipped."""
    return name.lower().endswith(_SUFFIXES + _NETPBM + _UNREADABLE)


def read_photo(file: str, size: tuple[int, int] | None) -> tuple[Images, int]:
    """The image at (height, width), with one channel if it is grey, and the hash that splits it.

    The hash does not depend on `size`. It covers the full-size pixels; but a large JPEG, which is
    decoded several times faster at a reduced size, is hashed by its bytes.
    """
    with reading(file, "an image"):
        with Path(file).open("rb") as stored:
            if stored.seek(0, io.SEEK_END) > MAX_FILE_BYTES:
                raise ValueError("it is over the limit of 1 GiB")
            stored.seek(0)
            data = stored.read()
        try:
            opened = Image.open(io.BytesIO(data), formats=_FORMATS)
        except UnidentifiedImageError:
            raise ValueError(f"expected one of {', '.join(_FORMATS)}") from None
        large = opened.format in ("JPEG", "MPO") and _area(opened) > _LARGE_JPEG_PIXELS
        reduced = opened.draft(None, (2 * max(size),) * 2) if large and size else None
        if _area(opened) > MAX_PIXELS:
            raise ValueError(f"it has {_area(opened):,} pixels, and the limit is {MAX_PIXELS:,}")
        # A reduced picture may cover only part of its last row and column.
        image = opened.resize(opened.size, box=reduced[1]) if reduced else opened
        ImageOps.exif_transpose(image, in_place=True)
        image = _eight_bit(image)
        pixels = np.atleast_3d(np.asarray(image))
        key = digest(data) if large else image_key(pixels)
        if size and pixels.shape[:2] != size:
            pixels = np.atleast_3d(np.asarray(resize(image, size)))
        return np.frombuffer(packed(pixels), np.uint8).reshape(*pixels.shape[:2], -1), key


def _area(image: Image.Image) -> int:
    return image.width * image.height


def _eight_bit(image: Image.Image) -> Image.Image:
    """As mode L or RGB. Pillow's own conversion clips 16-bit values and ignores transparency."""
    if image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM"):
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode in ("I", "F"):
        raise ValueError("its 32-bit pixels have no known white; save such data as NPZ")
    if image.has_transparency_data:
        return flatten(image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")
