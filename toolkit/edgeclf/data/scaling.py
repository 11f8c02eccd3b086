"""Pixels to a float model's input."""

import numpy as np
from numpy.typing import NDArray

from edgeclf.contract import InputContract
from edgeclf.data.dataset import Images


def affine(contract: InputContract) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Gain and offset for each channel, in the model's order: input = pixel × gain + offset."""
    scaling = contract.scaling
    gain, offset = 1.0, 0.0
    if contract.dtype == "uint8":
        gain, offset = (scaling.high - scaling.low) / contract.white, scaling.low
    std = np.broadcast_to(scaling.std, contract.channels)
    mean = np.broadcast_to(scaling.mean, contract.channels)
    return (gain / std).astype(np.float32), ((offset - mean) / std).astype(np.float32)


def to_float(images: Images, contract: InputContract) -> NDArray[np.float32]:
    gain, offset = affine(contract)
    ordered = images[..., ::-1] if contract.scaling.bgr else images
    return np.asarray(ordered * gain + offset, dtype=np.float32)
