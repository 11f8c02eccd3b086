"""CIFAR-10 as its authors publish it: batches of pickles, or of binary records."""

import io
import pickle
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.data.labels import as_names, checked_names, read_labels
from edgeclf.data.source import Part, Source, reading

BATCH_NAME = re.compile(r"(?:data_batch_\d+|test_batch)(?:\.bin)?")
_PIXELS = 3 * 32 * 32


def read_cifar(folder: Path, files: list[Path]) -> Source:
    parts = {}
    for split, prefix in (("train", "data"), ("test", "test")):
        paths = [f for f in files if BATCH_NAME.fullmatch(f.name) and f.name.startswith(prefix)]
        if paths:
            images, labels = zip(*map(_read_batch, paths), strict=True)
            parts[split] = Part(
                str(folder), np.concatenate(labels), partial(np.concatenate, images)
            )
    if (meta := folder / "batches.meta") in files:
        with reading(meta, "CIFAR's class names"):
            names = np.array(_unpickle(meta)["label_names"])
            return Source(parts, checked_names(as_names(names, str(meta)).tolist(), meta))
    text = folder / "batches.meta.txt"
    return Source(parts, read_labels(text) if text in files else None)


def _read_batch(path: Path) -> tuple[NDArray[np.uint8], NDArray[np.str_]]:
    with reading(path, "a CIFAR batch"):
        if path.suffix == ".bin":
            records = np.fromfile(path, np.uint8).reshape(-1, 1 + _PIXELS)
            labels, pixels = records[:, 0], records[:, 1:]
        else:
            batch = _unpickle(path)
            labels = np.fromiter(batch["labels"], np.int64)
            pixels = np.frombuffer(batch["data"].content, np.uint8)
        images = pixels.reshape(len(labels), 3, 32, 32).transpose(0, 2, 3, 1)
        return images, as_names(labels, str(path))


def _unpickle(path: Path) -> dict[str, Any]:
    fields = _Unpickler(io.BytesIO(path.read_bytes()), encoding="bytes").load()
    return {key.decode() if isinstance(key, bytes) else key: value for key, value in fields.items()}


class _Array:
    """Stands in for a pickled NumPy array, and keeps only its bytes."""

    def __init__(self, *arguments: object) -> None:
        self.content = arguments[0]

    def __setstate__(self, state: tuple[object, ...]) -> None:
        self.content = state[-1]


# Python's own unpickler: the C one allocates as much as a damaged index tells it to.
class _Unpickler(pickle._Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """Nothing that the file names is imported or run."""
        if module.startswith("numpy") and name in (
            "_reconstruct",
            "_frombuffer",
            "ndarray",
            "dtype",
        ):
            return _Array
        if (module, name) == ("_codecs", "encode"):
            return lambda text, _: text.encode("latin-1")
        raise ValueError(f"it asks to run {module}.{name}, and only arrays are allowed")
