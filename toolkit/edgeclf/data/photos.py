"""Decode many image files, on all cores."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np

from edgeclf.data.dataset import Images
from edgeclf.data.photo import read_photo
from edgeclf.errors import InputError, some
from edgeclf.progress import progress, say

DEFAULT_SIZE = (64, 64)
LARGEST_KEPT = 128
_BATCH_FILES, _BATCH_BYTES = 500, 8 * 2**20

Size = tuple[int, int]
Decoded = tuple[int, bytes, int]
"""A file's index, its pixels and its hash."""


def natural_size(files: Sequence[str]) -> Size:
    """The size that nine in ten of a sample of the images share, if small; else the default."""
    sizes: Counter[Size] = Counter()
    for file in files[:: max(1, len(files) // 100)]:
        with suppress(InputError):  # Decoding names it, with any others.
            sizes[read_photo(file, None)[0].shape[:2]] += 1
        if sum(count for size, count in sizes.items() if max(size) > LARGEST_KEPT) > 5:
            break
    for size, count in sizes.items():
        if count >= 0.9 * sizes.total() and max(size) <= LARGEST_KEPT:
            return size
    say("Images are cropped and scaled to {}×{}; `train --size` sets that.".format(*DEFAULT_SIZE))
    return DEFAULT_SIZE


def decode(files: Sequence[str], size: Size) -> Iterator[Images]:
    """Each image in turn, with no cache. If some are unreadable, it stops short and names them."""
    batches = decode_batches(files, range(len(files)), size)
    for expected, (index, data, _) in enumerate(chain.from_iterable(batches)):
        if index == expected:
            yield as_pixels(data, size)


def as_pixels(data: bytes, size: Size) -> Images:
    return np.frombuffer(data, np.uint8).reshape(*size, -1)


def decode_batches(
    files: Sequence[str], indices: Sequence[int], size: Size
) -> Iterator[list[Decoded]]:
    """Decode every readable file, then name all the others."""
    if not indices:
        return
    sample = [Path(files[index]) for index in indices[:: max(1, len(indices) // 50)]]
    mean_bytes = 1 + sum(path.stat().st_size for path in sample if path.exists()) // len(sample)
    step = max(1, min(_BATCH_FILES, _BATCH_BYTES // max(mean_bytes, size[0] * size[1] * 3)))
    jobs = [
        {index: files[index] for index in indices[start : start + step]}
        for start in range(0, len(indices), step)
    ]
    results = (_read_batch(job, size) for job in jobs)
    if len(jobs) > 4:
        from joblib import Parallel, delayed  # type: ignore[import-untyped, unused-ignore]

        # Pillow frees the interpreter while it decodes, but a tiny file's time goes in Python.
        backend = "loky" if step == _BATCH_FILES and len(jobs) > 20 else "threading"
        parallel = Parallel(-1, backend, return_as="generator", batch_size=1)
        results = parallel(delayed(_read_batch)(job, size) for job in jobs)
    failures: dict[str, str] = {}
    with progress("Reading images", len(indices)) as advance:
        for batch, failed in results:
            failures |= failed
            advance(len(batch) + len(failed))
            yield batch
    if failures:
        (_, reason), *others = failures.items()
        also = f"Nor can {some([file for file, _ in others], 20)}. " if others else ""
        raise InputError(f"{reason}.\n{also}Repair, convert or remove {'them' if also else 'it'}.")


def _read_batch(files: dict[int, str], size: Size) -> tuple[list[Decoded], dict[str, str]]:
    decoded, failed = [], {}
    for index, file in files.items():
        try:
            pixels, key = read_photo(file, size)
            decoded.append((index, pixels.tobytes(), key))
        except InputError as error:
            failed[file] = str(error)
    return decoded, failed
