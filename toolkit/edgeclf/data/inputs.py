"""Unlabelled files and folders, as the images that a model takes."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from edgeclf.contract import InputContract
from edgeclf.data.arrays import as_floats, as_images, to_one_type
from edgeclf.data.dataset import Images
from edgeclf.data.photo import is_image_name
from edgeclf.data.photos import decode
from edgeclf.data.preprocess import fit, to_white
from edgeclf.data.source import reading
from edgeclf.data.tree import walk
from edgeclf.errors import InputError, some
from edgeclf.progress import say


def read_inputs(
    paths: Iterable[Path | str], contract: InputContract, *, invert: bool = False
) -> Iterator[tuple[str, Images]]:
    """Each file's name and its image, as a batch of one. Folders are searched to any depth.

    Image files come in the order given, and then any `.npy` arrays, of one image each.
    """
    pixels, size = contract.dtype == "uint8", contract.shape[:2]
    files = [file for path in paths for file in _files(Path(path))]
    photos = [file for file in files if not _is_array(file)]
    if not pixels and (photos or invert):
        culprit = photos[0] if photos else "--invert"
        raise InputError(f"{culprit} is for 8-bit images; this model takes floats, as .npy files.")
    arrays = [file for file in files if _is_array(file)]
    images = chain(
        (image[None] for image in decode(photos, size)),
        (_read_array(file, contract) for file in arrays),
    )
    for file, stored in zip(photos + arrays, images, strict=True):
        image = to_white(fit(stored, size, contract.channels, file), contract.white)
        yield file, contract.white - image if invert else image


def _is_array(file: str) -> bool:
    return file.lower().endswith(".npy")


def _files(path: Path) -> list[str]:
    if path.is_file():
        return [str(path)]
    if not path.is_dir():
        raise InputError(f"{path} does not exist; expected an image or a folder of images.")
    files: list[str] = []
    others: list[str] = []
    for file in walk(path):
        (files if is_image_name(file) or _is_array(file) else others).append(file)
    if not files:
        raise InputError(f"{path} holds no images.")
    if others:
        say(f"Left out, as not images: {some(others, 3)}")
    return files


def _read_array(file: str, contract: InputContract) -> Images:
    with reading(file, "a NumPy array"):
        # Mapped, so that a header cannot claim more than the file holds.
        array = np.array(np.load(file, mmap_mode="r"))
    image = as_images(array if array.ndim == 4 else array[None], file, contract.shape)
    if contract.dtype == "uint8":
        image = to_one_type({file: image}, {file: file})[file]
    else:
        image = as_floats(image, file)
    if len(image) != 1 or image.dtype != contract.dtype:
        raise InputError(
            f"{file} is {array.dtype} {array.shape}; expected one {contract.dtype} image."
        )
    return image
