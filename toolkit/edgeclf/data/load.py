"""Load labelled images of any format as training, validation and test splits."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgeclf.contract import SplitPlan
from edgeclf.data.dataset import Dataset, Split
from edgeclf.data.pools import Pools, read_pools
from edgeclf.data.splits import held_for_test, held_for_validation, image_keys
from edgeclf.errors import InputError, some
from edgeclf.progress import say

_Rows = dict[str, tuple[str, NDArray[np.intp]]]
"""For each split, the pool that it comes from and its rows there."""


def load_dataset(
    source: str | Path,
    *,
    shape: tuple[int, int, int] | None = None,
    size: tuple[int, int] | None = None,
    classes: Sequence[str] | None = None,
    plan: SplitPlan = SplitPlan(),  # noqa: B008 (frozen)
    test_only: bool = False,
) -> Dataset:
    """Read `source`, a path or a built-in name, and make the splits that it lacks by `plan`.

    `shape` (height, width, channels) fits the images to a model; `size` (height, width) keeps the
    data's channels. `classes` is the model's order, matched by name; for data that has only
    numbers, they name 0, 1, 2… `test_only` gives the same test split, and leaves the others empty.
    """
    pools = read_pools(source, shape, size, classes, test_only)
    if test_only:
        return _with_test(pools, pools.dataset(planned_test(pools, plan)))
    return divide(pools, plan)


def load_test_images(
    source: str | Path,
    *,
    shape: tuple[int, int, int] | None = None,
    classes: Sequence[str] | None = None,
    with_train: bool = False,
) -> Dataset:
    """Images to judge a finished model by: the data's test split, or all of it if it has none.

    `train` is empty, unless `with_train` is set and the data has both splits.
    """
    pools = read_pools(source, shape, None, classes, test_only=not with_train)
    return pools.dataset(pools.for_testing, pools.splits.get("train") if pools.has_test else None)


def planned_test(pools: Pools, plan: SplitPlan) -> Split:
    """The test split that `divide` would make."""
    pool, rows = _assign(pools, plan if plan.validation == "test" else None)["test"]
    return _take(pools.splits[pool], rows)


def divide(pools: Pools, plan: SplitPlan) -> Dataset:
    """Make the missing splits. Training and validation lose their copies of test images."""
    if "train" not in pools.splits:
        raise InputError(
            f"{pools.source} has only test images, and training or calibration needs others. "
            "Add a train split, or store the images unsplit to have them divided."
        )
    rows = _assign(pools, plan)
    seen = {pool: image_keys(split.images) for pool, split in pools.splits.items()}
    test_pool, test_rows = rows["test"]
    copies = []
    for split in ("train", "val"):
        pool, chosen = rows[split]
        copied = np.isin(seen[pool][chosen], seen[test_pool][test_rows])
        if split == "train" and copied.all():
            raise InputError(
                f"Every training image in {pools.source} is a duplicate of a test image; "
                "accuracy can be measured only on other images."
            )
        files = pools.splits[pool].files
        copies += [files[row] if files else f"{pool} image {row}" for row in chosen[copied]]
        rows[split] = pool, chosen[~copied]
    if copies:
        say(f"Left out of training, as duplicates of test images ({len(copies):,}):")
        say(f"  {some(copies, 3)}")
    splits = {split: _take(pools.splits[pool], chosen) for split, (pool, chosen) in rows.items()}
    dataset = _with_test(pools, pools.dataset(**splits))
    for role, images in (("training", dataset.train), ("test", dataset.test)):
        counts = np.bincount(images.labels, minlength=len(pools.classes))
        if absent := [pools.classes[label] for label in np.flatnonzero(counts == 0)]:
            say(f"{pools.source} gives no {role} images of: {some(absent)}")
    return dataset


def _assign(pools: Pools, plan: SplitPlan | None) -> _Rows:
    """Without a plan, only the test split is made."""
    rows: _Rows = {pool: (pool, np.arange(len(split))) for pool, split in pools.splits.items()}
    if not pools.has_test:
        held = held_for_test(pools.keys["train"], pools.splits["train"].labels)
        rows = {"train": ("train", np.flatnonzero(~held)), "test": ("train", np.flatnonzero(held))}
        if plan and plan.validation == "test":
            plan = SplitPlan()
    if plan and not pools.has_val:
        giver = "test" if plan.validation == "test" else "train"
        pool, given = rows[giver]
        held = held_for_validation(pools.keys[pool][given], pools.splits[pool].labels[given], plan)
        rows |= {giver: (pool, given[~held]), "val": (pool, given[held])}
    return rows


def _take(split: Split, rows: NDArray[np.intp]) -> Split:
    return split if len(rows) == len(split) else split.take(rows)


def _with_test(pools: Pools, dataset: Dataset) -> Dataset:
    if not len(dataset.test):
        raise InputError(
            f"{pools.source} is too small to set test images aside: "
            "a class needs at least three different images."
        )
    return dataset
