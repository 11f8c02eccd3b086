"""Record which images made a model, and find and check them again."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from edgeclf.contract import SplitPlan
from edgeclf.data.builtin import BUILT_IN
from edgeclf.data.dataset import Dataset, Split
from edgeclf.data.load import load_dataset
from edgeclf.data.splits import image_keys
from edgeclf.errors import InputError
from edgeclf.progress import say
from edgeclf.records import DataRecord, Record


def fingerprint(split: Split, classes: Sequence[str]) -> str:
    """A SHA-256 of the decoded images and their class names, whatever their order."""
    pairs = zip(image_keys(split.images).tolist(), split.labels.tolist(), strict=True)
    lines = sorted(f"{key:016x} {classes[label]}\n" for key, label in pairs)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def data_record(dataset: Dataset, plan: SplitPlan, folder: Path) -> DataRecord:
    """What a run or bundle in `folder` stores about its data."""
    source = dataset.source
    if source not in BUILT_IN:
        source = Path(os.path.relpath(Path(source).resolve(), folder.resolve())).as_posix()
    splits = {"train": dataset.train, "val": dataset.val, "test": dataset.test}
    return DataRecord(
        source=source,
        plan=plan,
        fingerprints={name: fingerprint(split, dataset.classes) for name, split in splits.items()},
        images={name: len(split) for name, split in splits.items()},
    )


def recorded_dataset(
    record: Record, folder: Path, data: str | None = None, *, test_only: bool = False
) -> Dataset:
    source = data or record.data.source
    if not data and source not in BUILT_IN:
        source = os.path.normpath(folder.resolve() / source)
    dataset = load_dataset(
        source,
        shape=record.input.shape,
        classes=record.labels,
        plan=record.data.plan,
        test_only=test_only,
    )
    if fingerprint(dataset.test, dataset.classes) != record.data.fingerprints.get("test"):
        if not data:
            raise InputError(f"The test images in {source} have changed; name them with --data.")
        say(f"The test images in {source} are not the recorded ones.")
    return dataset
