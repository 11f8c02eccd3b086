"""Divide images by their content, so that order, machine and seed change nothing."""

import hashlib
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edgeclf.contract import SplitPlan
from edgeclf.data.dataset import Dataset, Images, Split
from edgeclf.progress import say

TEST_SHARE = 0.2
Keys = NDArray[np.uint64]
Labels = NDArray[np.int64]
Mask = NDArray[np.bool_]


def digest(data: bytes) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:8])


def packed(image: Images) -> bytes:
    """One image's pixels, with a single channel if it is grey stored as RGB."""
    data = image.tobytes()
    rgb = image.dtype == np.uint8 and image.shape[2] == 3
    if rgb and all(
        part[::3] == part[1::3] == part[2::3]
        for part in (data[:48], data)  # Most fail at once.
    ):
        return data[::3]
    return data


def image_key(image: Images) -> int:
    """A 64-bit hash of one image's size and pixels."""
    return digest(b"%d %d " % image.shape[:2] + packed(image))


def image_keys(images: Images) -> Keys:
    return np.fromiter(map(image_key, images), np.uint64, len(images))


def stratified_sample(labels: Labels, count: int, seed: int) -> NDArray[np.intp]:
    """Indices of `count` images in random order: one of each class, then classes in proportion."""
    random = np.random.default_rng(seed)
    chosen = _spread(labels, random.random(len(labels)))[:count]
    return random.permutation(chosen)


def _spread(labels: Labels, draws: NDArray[np.float64]) -> NDArray[np.intp]:
    """Every index, ordered so that any prefix is stratified; by `draws` within a class."""
    order = np.lexsort((draws, labels))
    _, starts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    rank = np.arange(len(labels)) - starts.repeat(counts)
    return order[np.lexsort((draws[order], rank / counts.repeat(counts)))]


def keeping_validation(dataset: Dataset, count: int) -> Dataset:
    """The data with only `count` validation images; the others join the training images."""
    train, val = dataset.train, dataset.val
    if len(val) <= count:
        return dataset
    order = _spread(val.labels, _draws(image_keys(val.images)))
    kept, lent = val.take(order[:count]), val.take(order[count:])
    joined = np.concatenate([train.images, lent.images]), np.append(train.labels, lent.labels)
    return replace(dataset, train=Split(*joined), val=kept)


def held_for_test(keys: Keys, labels: Labels) -> Mask:
    return _by_hash(labels, _draws(keys >> np.uint64(32)), TEST_SHARE, keep=2)


def held_for_validation(keys: Keys, labels: Labels, plan: SplitPlan) -> Mask:
    """Which of these images validate. With the plan `test`, they are the test images."""
    count, draws = len(keys), _draws(keys)
    if plan.validation == "test":
        return _by_hash(labels, draws, 1 / 3)
    held = np.zeros(count, bool)
    if plan.validation == "none":
        return held
    share = plan.size if plan.size < 1 else int(plan.size) / count
    if plan.size >= 1 and share > 0.5:
        share = SplitPlan().size
        say(f"{count:,} images cannot spare {plan.size:,.0f} for validation; taking {share:.0%}.")
    if plan.validation == "hash":
        return _by_hash(labels, draws, share)
    size = max(1, round(share * count))
    if plan.validation != "random" and not _grouped(labels):
        held[slice(size) if plan.validation == "first" else slice(-size, None)] = True
        return held
    if plan.validation != "random":
        say(f"The images are sorted by class: a sample validates, not the {plan.validation} ones.")
    # Each class's first image stays for training.
    held[_spread(labels, draws)[len(np.unique(labels)) :][:size]] = True
    return held


def _draws(keys: Keys) -> NDArray[np.float64]:
    """The low 32 bits, as a number from 0 to 1."""
    return (keys & np.uint64(2**32 - 1)) / 2**32


def _by_hash(labels: Labels, draws: NDArray[np.float64], share: float, keep: int = 1) -> Mask:
    """An image is held if its own draw is under `share`, so that adding one moves no other.

    A small class moves its own threshold, so as to give one image and `keep` some, as far as it
    has them. Copies of an image have one draw, and stay together.
    """
    held = []
    for label in np.unique(labels):
        distinct = np.unique(draws[labels == label])
        wanted = max(1, min(np.count_nonzero(distinct < share), len(distinct) - keep))
        held.append(distinct[: min(wanted, len(distinct) - 1)])
    return np.isin(draws, np.concatenate(held))


def _grouped(labels: Labels) -> bool:
    """Whether the class changes from one image to the next far less often than in a shuffle."""
    shuffled = 1 - np.square(np.bincount(labels) / len(labels)).sum()
    return bool(np.count_nonzero(np.diff(labels)) < 0.5 * shuffled * len(labels))
