"""NumPy archives of images and labels."""

import math
import re
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from edgeclf.data.labels import as_names, checked_names
from edgeclf.data.source import SPLIT_NAMES, Part, Source, check_unpacked, reading
from edgeclf.errors import InputError, some

_ROLES = {
    **dict.fromkeys(("x", "images", "image", "imgs", "img", "data", "inputs"), "images"),
    **dict.fromkeys(("y", "labels", "label", "targets", "target"), "labels"),
}
_NAMES = ("classes", "class_names", "label_names", "target_names")


def read_npz(path: Path) -> Source:
    """Arrays are named by role and split in either order: `x_train`, `test_labels`, or `x`."""
    with reading(path, "NPZ"), zipfile.ZipFile(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist()]
    found: dict[str, dict[str, str]] = {}
    # Named splits come first, so `labels` beside `y_train` is not taken for the training labels.
    for key in sorted(keys, key=lambda key: key.lower() in _ROLES):
        words = re.split(r"[-_ ]", re.sub(r"(?i)^([xy])(?=[tv])|(?<=[ntl])([xy])$", r"_\1\2_", key))
        words = [word.lower() for word in words if word]
        roles = [_ROLES[word] for word in words if word in _ROLES]
        splits = [SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES]
        if len(roles) == 1 and len(words) == 1 + len(splits):
            found.setdefault(splits[0] if splits else "train", {}).setdefault(roles[0], key)
    if not found or any(len(pair) < 2 for pair in found.values()):
        raise InputError(
            f"{path} holds {some(keys, 8) or 'nothing'}; expected x_train, y_train, x_test and "
            "y_test, or x and y."
        )
    parts = {}
    with reading(path, "NPZ"):
        for split, pair in found.items():
            labels = as_names(_read(path, pair["labels"]), f"{pair['labels']} in {path}")
            images = partial(_read, path, pair["images"])
            parts[split] = Part(f"{pair['images']} in {path}", labels, images)
        for key in _NAMES:
            if key in keys:
                origin = f"{key} in {path}"
                names = as_names(_read(path, key), origin).tolist()
                return Source(parts, checked_names(names, origin))
    return Source(parts)


def _read(path: Path, key: str) -> NDArray[Any]:
    with (
        reading(path, "NPZ"),
        zipfile.ZipFile(path) as archive,
        archive.open(f"{key}.npy") as file,
    ):
        old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
        if dtype.hasobject:
            raise ValueError(f"{key} holds Python objects; save it as numbers or str")
        size = math.prod(shape) * dtype.itemsize
        check_unpacked(path, size)
        if file.tell() + size != archive.getinfo(file.name).file_size:
            raise ValueError(f"{key} is not the size that its header gives")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
