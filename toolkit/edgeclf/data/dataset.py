"""Labelled images in memory."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.contract import InputContract

Images = NDArray[Any]
"""(count, height, width, channels): uint8 pixels in RGB order, or float32 data."""


@dataclass(frozen=True)
class Split:
    """`labels` index the data set's classes. `files` names the images, if they came from files."""

    images: Images
    labels: NDArray[np.int64]
    files: tuple[str, ...] | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, indices: NDArray[np.intp]) -> "Split":
        files = None if self.files is None else tuple(self.files[i] for i in indices)
        return Split(self.images[indices], self.labels[indices], files)


@dataclass(frozen=True)
class Dataset:
    """`source` is a built-in name or a path. `white` is the largest value that a pixel can have."""

    source: str
    classes: tuple[str, ...]
    train: Split
    val: Split
    test: Split
    white: int = 255
    has_own_test: bool = True

    @property
    def contract(self) -> InputContract:
        """For these images as they are, at the default scaling."""
        _, height, width, channels = (images := self.test.images).shape
        return InputContract.model_validate(
            {"height": height, "width": width, "channels": channels}
            | {"dtype": images.dtype.name, "white": self.white}
        )
