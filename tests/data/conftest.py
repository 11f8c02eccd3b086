import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def noise():
    """Seeded random images, all different."""

    def make(count, shape=(6, 8, 3), seed=0):
        return np.random.default_rng(seed).integers(0, 256, (count, *shape), np.uint8)

    return make


@pytest.fixture
def write_tree():
    """Save images as `folder/LABEL/NNNN.png`."""

    def write(folder, images, labels, start=0):
        for index, (image, label) in enumerate(zip(images, labels, strict=True), start):
            (folder / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image.squeeze()).save(folder / str(label) / f"{index:04}.png")
        return folder

    return write


@pytest.fixture
def npz(tmp_path):
    def write(name="data.npz", **arrays):
        np.savez(tmp_path / name, **arrays)
        return tmp_path / name

    return write


@pytest.fixture
def write_idx():
    def write(path, array):
        sizes = np.array(array.shape, ">u4").tobytes()
        path.write_bytes(bytes([0, 0, 8, array.ndim]) + sizes + array.astype(np.uint8).tobytes())

    return write
