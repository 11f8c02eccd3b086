"""A source's own splits, decoded, fitted to the model and labelled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from edgeclf.data.arrays import as_images, to_one_type
from edgeclf.data.dataset import Dataset, Images, Split
from edgeclf.data.formats import locate, open_source
from edgeclf.data.labels import class_indices, own_classes
from edgeclf.data.photo_cache import read_photos
from edgeclf.data.photos import natural_size
from edgeclf.data.preprocess import fit
from edgeclf.data.source import Part, Source
from edgeclf.data.splits import Keys, image_keys
from edgeclf.errors import InputError
from edgeclf.progress import say


@dataclass(frozen=True)
class Pools:
    """`splits` are those that the data has. `keys` hash their images as stored, at any size."""

    source: str
    classes: tuple[str, ...]
    white: int
    has_val: bool
    splits: dict[str, Split]
    keys: dict[str, Keys]

    def dataset(self, test: Split, train: Split | None = None, val: Split | None = None) -> Dataset:
        empty = Split(test.images[:0], test.labels[:0])
        train, val = train or empty, val or empty
        return Dataset(self.source, self.classes, train, val, test, self.white, self.has_test)

    @property
    def has_test(self) -> bool:
        return "test" in self.splits

    @property
    def for_testing(self) -> Split:
        """The whole test split, or every image if there is none."""
        return self.splits["test" if self.has_test else "train"]


def read_pools(
    source: str | Path,
    shape: tuple[int, int, int] | None,
    size: tuple[int, int] | None,
    classes: Sequence[str] | None,
    test_only: bool,
) -> Pools:
    """With `test_only`, the other splits are read only if they bear on the test images."""
    name = locate(source)
    found = open_source(name)
    if "val" in found.parts and "test" not in found.parts:
        say(f"{name} has no test split, so its validation split serves as one.")
        parts = {"test" if split == "val" else split: part for split, part in found.parts.items()}
        found = Source(parts, found.names, found.white)
    classes = tuple(classes or own_classes(found, name))
    labels = {
        split: class_indices(part.labels, found.names, classes, part.origin)
        for split, part in found.parts.items()
        if split == "test" or not (test_only and "test" in found.parts)
    }
    size = shape[:2] if shape else size
    files = {s: part.images for s, part in found.parts.items() if isinstance(part.images, tuple)}
    if not files:
        images = _read_arrays(found.parts, list(labels), shape or size)
        keys = {split: image_keys(images[split]) for split in labels}
    elif len(files) == len(found.parts):
        size = size or natural_size([file for part in files.values() for file in part])
        images, keys = {}, {}
        for split in labels if shape else files:
            images[split], keys[split] = read_photos(files[split], size, name)
    else:
        raise InputError(f"{name} mixes image files and pixel values; keep one kind.")
    if size is None and len({array.shape[1:3] for array in images.values()}) > 1:
        shapes = ", ".join(f"{split} {array.shape[1:3]}" for split, array in images.items())
        raise InputError(f"{name} has images of different sizes: {shapes}. Choose one with --size.")
    channels = shape[2] if shape else max(map(_channels, images.values()))
    splits = {}
    for split in labels:
        fitted = fit(images.pop(split), size, channels, found.parts[split].origin)
        splits[split] = Split(fitted, labels[split], files.get(split))
    return Pools(name, classes, found.white, "val" in found.parts, splits, keys)


def _channels(images: Images) -> int:
    """Transparency is no channel for a model to learn from."""
    return 3 if images.dtype == "uint8" and images.shape[3] == 4 else int(images.shape[3])


def _read_arrays(
    parts: dict[str, Part], wanted: list[str], shape: tuple[int, ...] | None
) -> dict[str, Images]:
    def read(part: Part) -> Images:
        images = as_images(cast("Callable[[], Images]", part.images)(), part.origin, shape)
        if len(images) != len(part.labels):
            raise InputError(
                f"{part.origin} has {len(images):,} images, but {len(part.labels):,} labels."
            )
        return images

    arrays = {split: read(parts[split]) for split in wanted}
    if any(array.dtype != "uint8" for array in arrays.values()):
        # Whether floats are really 8-bit pixels depends on every split.
        arrays |= {split: read(part) for split, part in parts.items() if split not in arrays}
    return to_one_type(arrays, {split: part.origin for split, part in parts.items()})
