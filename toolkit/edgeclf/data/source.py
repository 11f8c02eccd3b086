"""What a reader finds in a data set's files, before it is resized, labelled and split."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.errors import InputError

MAX_BYTES = 8 * 2**30
"""The most that one array, one unpacked archive or one split's pixels may take."""
MAX_IMAGES = 5_000_000
MAX_RATIO, ANY_RATIO_BELOW = 200, 256 * 2**20
"""Images compress far less than this. A large file that does is damaged, or a bomb."""

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "tst", "t10k"), "test"),
}


@dataclass(frozen=True)
class Part:
    """One split as stored: a class name an image, and image files or a function that reads them.

    `origin` names the images in messages.
    """

    origin: str
    labels: NDArray[np.str_]
    images: tuple[str, ...] | Callable[[], NDArray[Any]]


@dataclass(frozen=True)
class Source:
    """`parts` is keyed by `train`, `val` and `test`; data with no splits is all `train`.

    `names` are the class names that go with the labels 0, 1, 2…, if the data has any.
    """

    parts: dict[str, Part]
    names: tuple[str, ...] | None = None
    white: int = 255


@contextmanager
def reading(path: Path | str, kind: str) -> Iterator[None]:
    """Name the file in whatever a decoder raises: on damaged input that can be any exception."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0][:120]
        raise InputError(f"{path} cannot be read as {kind}: {reason or repr(error)}") from error


def check_size(origin: Path | str, *factors: int) -> None:
    """Refuse before `factors` multiplied, in bytes, are allocated or written."""
    if (size := math.prod(factors)) > MAX_BYTES:
        raise InputError(
            f"{origin} would take {size / 2**30:,.1f} GiB, and the limit is "
            f"{MAX_BYTES // 2**30} GiB: use fewer images, or a smaller --size."
        )


def check_unpacked(path: Path, size: int) -> None:
    """Refuse a file that claims to unpack to `size` bytes, if that is too many."""
    stored = path.stat().st_size
    if size > max(ANY_RATIO_BELOW, MAX_RATIO * stored):
        raise InputError(
            f"{path} claims {size:,} bytes of data in a file of {stored:,}; the limit is "
            f"{MAX_RATIO} times its size. If it is not damaged, store it uncompressed."
        )
    check_size(path, size)


def split_in(name: str) -> str | None:
    """The split that a name such as `Training_set` or `mnist_test.csv` stands for."""
    splits = {SPLIT_NAMES[word] for word in re.split(r"[\W_]", name.lower()) if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None


def by_split(paths: list[Path]) -> dict[str, Path]:
    """Those of `paths` that are named after a split."""
    found: dict[str, Path] = {}
    for path in paths:
        if (split := split_in(path.name)) and found.setdefault(split, path) != path:
            raise InputError(f"{found[split]} and {path} are both a {split} split; keep one.")
    return found
