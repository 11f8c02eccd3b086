"""Decoded photos, kept between commands so that each file is decoded once."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

import numpy as np
import PIL

from edgeclf.data.cache import derived_folder, stamp
from edgeclf.data.dataset import Images
from edgeclf.data.photos import Decoded, Size, as_pixels, decode_batches
from edgeclf.data.source import check_size, reading
from edgeclf.data.splits import Keys
from edgeclf.progress import say

_CACHE_VERSION = 1
"""Raise this whenever decoding gives other pixels."""


def read_photos(files: Sequence[str], size: Size, source: str) -> tuple[Images, Keys]:
    """The images, in one channel if all are grey, and their hashes. `source` names their cache."""
    check_size(source, len(files), *size)
    images, keys = np.zeros((len(files), *size, 1), np.uint8), np.empty(len(files), np.uint64)
    for index, data, key in _cached(files, size, source):
        pixels = as_pixels(data, size)
        if pixels.shape[2] > images.shape[3]:
            check_size(source, len(files), *size, 3)
            images = images.repeat(3, axis=3)
        images[index], keys[index] = pixels, key
    return images, keys


def _cached(files: Sequence[str], size: Size, source: str) -> Iterator[Decoded]:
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
            for batch in decode_batches(files, sorted(pending), size):
                rows = [(names[i], stamps[i], str(key), pixels) for i, pixels, key in batch]
                with cache:
                    cache.executemany("REPLACE INTO photos VALUES (?, ?, ?, ?)", rows)
                pending.difference_update(index for index, _, _ in batch)
                yield from batch
    except (sqlite3.Error, OSError) as error:
        say(f"Decoding without the cache: {error}")
        if path and type(error) is sqlite3.DatabaseError:  # Damaged, not just full or busy.
            path.unlink(missing_ok=True)
        yield from chain.from_iterable(decode_batches(files, sorted(pending), size))
