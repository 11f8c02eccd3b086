"""Decode many image files: on all cores, and each only once."""

import os
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

import numpy as np
import PIL

from edgeclf.data.cache import derived_folder, stamp
from edgeclf.data.dataset import Images
from edgeclf.data.photo import read_photo
from edgeclf.data.source import check_size, reading, some
from edgeclf.data.splits import Keys
from edgeclf.errors import InputError
from edgeclf.progress import progress, say

DEFAULT_SIZE = (64, 64)
LARGEST_KEPT = 128
_CACHE_VERSION = 1
_BATCH_FILES, _BATCH_BYTES = 500, 8 * 2**20

Size = tuple[int, int]
_Decoded = tuple[int, bytes, int]
"""A file's index, its pixels and its hash."""


def natural_size(files: Sequence[str]) -> Size:
    """The size that nine in ten of the images share, if it is small; else the default."""
    sample = files[:: max(1, len(files) // 100)]
    sizes: Counter[Size] = Counter()
    for seen, file in enumerate(sample, 1):
        with suppress(InputError):  # Decoding names it, with any others.
            height, width, _ = read_photo(file, None)[0].shape
            if max(height, width) > LARGEST_KEPT:
                break
            sizes[height, width] += 1
        if seen == len(sample) and sizes and max(sizes.values()) >= 0.9 * sizes.total():
            return sizes.most_common(1)[0][0]
    say("Images are cropped and scaled to {}×{}; --size changes that.".format(*DEFAULT_SIZE))
    return DEFAULT_SIZE


def read_photos(files: Sequence[str], size: Size, source: str) -> tuple[Images, Keys]:
    """The images, in one channel if all are grey, and their hashes. `source` names their cache."""
    check_size(source, len(files), *size)
    images, keys = np.zeros((len(files), *size, 1), np.uint8), np.empty(len(files), np.uint64)
    for index, data, key in _cached(files, size, source):
        pixels = _unpacked(data, size)
        if pixels.shape[2] > images.shape[3]:
            check_size(source, len(files), *size, 3)
            images = images.repeat(3, axis=3)
        images[index], keys[index] = pixels, key
    return images, keys


def decode(files: Sequence[str], size: Size) -> Iterator[Images]:
    """Each image in turn, with no cache. If some are unreadable, it stops short and names them."""
    batches = _batches(files, range(len(files)), size)
    for expected, (index, data, _) in enumerate(chain.from_iterable(batches)):
        if index == expected:
            yield _unpacked(data, size)


def _unpacked(data: bytes, size: Size) -> Images:
    return np.frombuffer(data, np.uint8).reshape(*size, -1)


def _cached(files: Sequence[str], size: Size, source: str) -> Iterator[_Decoded]:
    """What the cache holds, then the rest, which is saved as it comes: a stopped run resumes."""
    names = [os.fsencode(os.path.abspath(file)) for file in files]  # noqa: PTH100 (much faster)
    stamps = []
    for file in files:
        with reading(file, "an image"):
            stamps.append(stamp(file))
    pending, path = set(range(len(files))), None
    try:
        identity = (_CACHE_VERSION, PIL.__version__, Path(source).resolve(), size)
        path = derived_folder(*identity) / "photos.sqlite"
        with closing(sqlite3.connect(path, timeout=60)) as cache:
            cache.execute("PRAGMA page_size = 32768")
            cache.execute(
                "CREATE TABLE IF NOT EXISTS photos (name PRIMARY KEY, stamp, key, pixels)"
            )
            select = "SELECT pixels, key FROM photos WHERE name = ? AND stamp = ?"
            with cache:
                cache.execute("BEGIN")
                for index, wanted in enumerate(zip(names, stamps, strict=True)):
                    if row := cache.execute(select, wanted).fetchone():
                        pending.remove(index)
                        yield index, row[0], int(row[1])
            for batch in _batches(files, sorted(pending), size):
                rows = [(names[i], stamps[i], str(key), pixels) for i, pixels, key in batch]
                with cache:
                    cache.executemany("REPLACE INTO photos VALUES (?, ?, ?, ?)", rows)
                pending.difference_update(index for index, _, _ in batch)
                yield from batch
    except (sqlite3.Error, OSError) as error:
        say(f"Decoding without the cache: {error}")
        if path and type(error) is sqlite3.DatabaseError:  # Damaged, not just full or busy.
            path.unlink(missing_ok=True)
        yield from chain.from_iterable(_batches(files, sorted(pending), size))


def _batches(files: Sequence[str], indices: Sequence[int], size: Size) -> Iterator[list[_Decoded]]:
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


def _read_batch(files: dict[int, str], size: Size) -> tuple[list[_Decoded], dict[str, str]]:
    decoded, failed = [], {}
    for index, file in files.items():
        try:
            pixels, key = read_photo(file, size)
            decoded.append((index, pixels.tobytes(), key))
        except InputError as error:
            failed[file] = str(error)
    return decoded, failed
