"""Everything in a report that comes from pixels, which `--no-images` leaves out."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from edgeclf.data.dataset import Dataset, Images
from edgeclf.data.preprocess import fit
from edgeclf.data.splits import stratified_sample
from edgeclf.report.predictions import Indices

Pixels = NDArray[np.uint8]
MAX_SIDE = 128
MAX_SHEET_BYTES = 14_000_000
_MAX_LOSSLESS_VALUES = 32 * 32
_SHEET_ROWS = 4096
_PCA_IMAGES, _PCA_SIDE = 2000, 32


@dataclass(frozen=True)
class Sheets:
    """Data URLs of strips in which `each` thumbnails stand one above another, `count` in all."""

    urls: tuple[str, ...]
    each: int
    count: int
    height: int
    width: int
    lossless: bool


@dataclass(frozen=True, eq=False)
class Projection:
    """Test images `ids` on the first two principal axes, which explain `shares` of the variance."""

    ids: Indices
    points: NDArray[np.float32]
    shares: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Patch:
    """The middle of test image `id`, from row `top` and column `left`, as drawn and as stored."""

    id: int
    top: int
    left: int
    pixels: Pixels
    values: Images

    def texts(self, row: int, column: int) -> list[str]:
        form = "d" if self.values.dtype == np.uint8 else ".2g"
        return [format(value, form) for value in self.values[row, column, :3].tolist()]


class Pictures:
    """Test images as a screen shows them: grey or RGB, from 0 to 255."""

    def __init__(self, dataset: Dataset) -> None:
        self.test = dataset.test
        images = self.test.images
        pixels = images.dtype == np.uint8
        self.black = 0.0 if pixels else float(images.min())
        self.white = float(dataset.white if pixels else images.max())

    def pixels(self, ids: Indices, side: int = MAX_SIDE) -> Pixels:
        """(count, height, width, 1 or 3), shrunk to at most `side` each way."""
        images = self.test.images[ids]
        if images.shape[3] not in (1, 3):
            images = images.mean(axis=3, keepdims=True)
        if images.dtype != np.uint8 or self.white != 255:
            shares = (images - np.float32(self.black)) / (self.white - self.black or 1)
            images = np.rint(255 * shares.clip(0, 1)).astype(np.uint8)
        height, width = images.shape[1:3]
        scale = min(1, side / max(height, width))
        size = max(1, round(height * scale)), max(1, round(width * scale))
        return fit(images, size, None, "the test images")

    def sheets(self, ids: Indices) -> Sheets:
        """As many of `ids`, from the first, as fit in MAX_SHEET_BYTES."""
        _, height, width, channels = self.pixels(ids[:1]).shape
        lossless, each = height * width * channels <= _MAX_LOSSLESS_VALUES, _SHEET_ROWS // height
        urls: list[str] = []
        for start in range(0, len(ids), each):
            strip = self.pixels(ids[start : start + each]).reshape(-1, width, channels)
            image, file = Image.fromarray(strip[..., 0] if channels == 1 else strip), io.BytesIO()
            if lossless:
                image.save(file, "png", compress_level=3)
            else:
                image.save(file, "jpeg", quality=85, subsampling=0)
            encoded = base64.b64encode(file.getvalue()).decode()
            if sum(map(len, urls)) + len(encoded) > MAX_SHEET_BYTES:
                break
            urls.append(f"data:image/{'png' if lossless else 'jpeg'};base64,{encoded}")
        return Sheets(tuple(urls), each, min(len(ids), len(urls) * each), height, width, lossless)

    def patch(self, id: int) -> Patch:
        """All of a small grey image; less of any other, whose numbers need more room."""
        values = self.test.images[id]
        side = 32 if values.shape[2] == 1 and values.dtype == np.uint8 else 16
        top, left = (max(0, (length - side) // 2) for length in values.shape[:2])
        window = np.s_[top : top + side, left : left + side]
        drawn = self.pixels(np.array([id]), max(values.shape[:2]))[0]
        return Patch(id, top, left, drawn[window], values[window])

    def projection(self) -> Projection:
        """PCA by subspace iteration, which finds two axes far sooner than a full SVD."""
        ids = stratified_sample(self.test.labels, _PCA_IMAGES, seed=0)
        parts = np.array_split(ids, -(-len(ids) // 256))
        rows = np.concatenate([self.pixels(part, _PCA_SIDE) for part in parts])
        x = rows.reshape(len(ids), -1).astype(np.float32)
        x -= x.mean(axis=0)
        basis = np.random.default_rng(0).standard_normal((x.shape[1], 10), np.float32)
        for _ in range(8):
            basis = np.linalg.qr(x.T @ (x @ basis))[0]
        left, lengths, _ = np.linalg.svd(x @ basis, full_matrices=False)
        points = np.pad(left * lengths, ((0, 0), (0, 1)))[:, :2]
        first, second = np.square(points).sum(axis=0) / (np.square(x).sum() or 1)
        return Projection(ids, points, (float(first), float(second)))
