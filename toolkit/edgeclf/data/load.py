"""Load labelled images of any format as training, validation and test splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgeclf.contract import SplitPlan
from edgeclf.data.arrays import as_images, to_one_type
from edgeclf.data.dataset import Dataset, Split
from edgeclf.data.formats import locate, open_source
from edgeclf.data.labels import class_indices, own_classes
from edgeclf.data.preprocess import fit
from edgeclf.data.splits import Keys, Mask, held_for_test, held_for_validation, image_keys


@dataclass(frozen=True)
class _Pool:
    split: Split
    keys: Keys

    def where(self, mask: Mask) -> "_Pool":
        return _Pool(self.split.take(np.flatnonzero(mask)), self.keys[mask])


def load_dataset(
    source: str | Path,
    *,
    shape: tuple[int, int, int] | None = None,
    size: tuple[int, int] | None = None,
    classes: Sequence[str] | None = None,
    plan: SplitPlan = SplitPlan(),  # noqa: B008 (frozen)
    test_only: bool = False,
) -> Dataset:
    name = locate(source)
    found = open_source(name)
    classes = tuple(classes or own_classes(found, name))
    own = "test" in found.parts
    parts = {"test": found.parts["test"]} if own and test_only else found.parts
    arrays = to_one_type(
        {s: as_images(p.images(), p.origin, shape or size) for s, p in parts.items()}
    )
    pools = {
        s: _Pool(
            Split(
                fit(arrays[s], shape[:2] if shape else size, shape and shape[2], p.origin),
                class_indices(p.labels, found.names, classes, p.origin),
            ),
            image_keys(arrays[s]),
        )
        for s, p in parts.items()
    }
    if not own:
        held = held_for_test(pools["train"].keys, pools["train"].split.labels)
        pools |= {"test": pools["train"].where(held), "train": pools["train"].where(~held)}
        plan = SplitPlan() if plan.validation == "test" else plan
    giver = "test" if plan.validation == "test" else "train"
    if "val" not in found.parts and giver in pools:
        held = held_for_validation(pools[giver].keys, pools[giver].split.labels, plan)
        pools |= {"val": pools[giver].where(held), giver: pools[giver].where(~held)}
    test = pools["test"].split
    empty = test.take(np.arange(0))
    train, val = (
        pools[s].split if s in pools and not test_only else empty for s in ("train", "val")
    )
    return Dataset(name, classes, train, val, test, found.white, own)
