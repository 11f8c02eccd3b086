"""A folder of IDX files, as MNIST and Fashion-MNIST come."""

import gzip
import math
import re
import struct
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.data.labels import as_names
from edgeclf.data.source import SPLIT_NAMES, Part, Source, check_unpacked, reading
from edgeclf.errors import InputError

IDX_NAME = re.compile(r"(?:.*[-_])?(\w+?)[-_](images|labels)[-._]idx\d-\w+(?:\.gz)?", re.IGNORECASE)
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_idx_folder(folder: Path, files: list[Path]) -> Source:
    found: dict[str, dict[str, Path]] = {}
    for file in files:
        if match := IDX_NAME.fullmatch(file.name):
            pair = found.setdefault(SPLIT_NAMES.get(match[1].lower(), "train"), {})
            first = pair.setdefault(match[2].lower(), file)
            if not file.name.startswith(first.name):
                raise InputError(f"{folder} holds both {first.name} and {file.name}; keep one set.")
    parts = {}
    for split, pair in found.items():
        for kind, other in (("images", "labels"), ("labels", "images")):
            if kind not in pair:
                missing = pair[other].name.replace(other, kind).partition("idx")[0]
                raise InputError(f"{pair[other]} has no {kind}: {missing}idx* is missing.")
        labels = as_names(_read(pair["labels"]), str(pair["labels"]))
        images = partial(_read_images, pair["images"], pair["labels"], len(labels))
        parts[split] = Part(str(pair["images"]), labels, images)
    return Source(parts)


def _read_images(path: Path, labels: Path, count: int) -> NDArray[Any]:
    images = _read(path)
    if len(images) != count:
        raise InputError(f"{path} has {len(images):,} images, but {labels} has {count:,} labels.")
    return images


def _read(path: Path) -> NDArray[Any]:
    with reading(path, "IDX"), path.open("rb") as stored:
        file = gzip.GzipFile(fileobj=stored) if stored.peek(2)[:2] == b"\x1f\x8b" else stored
        zero, code, rank = struct.unpack(">HBB", file.read(4))
        if zero or code not in _TYPES or not 1 <= rank <= 4:
            raise ValueError("it has no IDX header")
        shape, dtype = struct.unpack(f">{rank}I", file.read(4 * rank)), np.dtype(_TYPES[code])
        size = math.prod(shape) * dtype.itemsize
        check_unpacked(path, size)
        # In pieces, so that memory follows what the file holds and not what its header claims.
        data = bytearray()
        while len(data) <= size and (piece := file.read(2**20)):
            data += piece
        if len(data) != size:
            problem = "truncated" if len(data) < size else "too long"
            raise ValueError(f"it is {problem}: its header gives {size:,} bytes of data")
        return np.frombuffer(data, dtype).reshape(shape)
