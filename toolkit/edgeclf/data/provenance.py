"""Record which images made a model, and find and check them again."""

import base64
import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgeclf.contract import InputContract, SplitPlan
from edgeclf.data.builtin import BUILT_IN
from edgeclf.data.dataset import Dataset, Split
from edgeclf.data.load import divide, planned_test
from edgeclf.data.pools import Pools, read_pools
from edgeclf.data.preprocess import to_white
from edgeclf.data.source import reading
from edgeclf.data.splits import Mask, image_keys
from edgeclf.errors import InputError
from edgeclf.progress import say
from edgeclf.records import DataRecord, Record

REMEMBERED = 2000
"""How many training and validation images of one data set a record knows: those of lowest hash."""
_MARK_BYTES = 5


def fingerprint(split: Split, classes: Sequence[str]) -> str:
    """A SHA-256 of the decoded images and their class names, whatever their order."""
    pairs = zip(image_keys(split.images).tolist(), split.labels.tolist(), strict=True)
    lines = sorted(f"{key:016x} {classes[label]}\n" for key, label in pairs)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def source_from(folder: Path, dataset: Dataset) -> str:
    """The data's name, or its path as a record in `folder` holds it."""
    if dataset.source in BUILT_IN:
        return dataset.source
    path = Path(os.path.relpath(Path(dataset.source).resolve(), folder.resolve())).as_posix()
    return f"./{path}" if path in BUILT_IN else path


def data_record(
    dataset: Dataset, plan: SplitPlan, folder: Path, earlier: Record | None = None
) -> DataRecord:
    """What a run or bundle in `folder` stores about its data.

    The images of an `earlier` stage made the model too, so they stay remembered.
    """
    splits = {"train": dataset.train, "val": dataset.val, "test": dataset.test}
    fingerprints = {name: fingerprint(split, dataset.classes) for name, split in splits.items()}
    marks = sorted({*_marks(dataset.train), *_marks(dataset.val)})[:REMEMBERED]
    marks = sorted({*marks, *(_remembered(earlier) if earlier else ())})
    return DataRecord(
        source=source_from(folder, dataset),
        plan=plan,
        fingerprints=fingerprints,
        seen=base64.b64encode(b"".join(marks)).decode(),
        images={name: len(split) for name, split in splits.items()},
    )


def recorded_dataset(
    record: Record, folder: Path, data: str | None = None, *, test_only: bool = False
) -> Dataset:
    """The data of the run or bundle in `folder`: `data` if given, else the recorded source.

    The test images must be the recorded ones, unless `data` names others. Those are used with a
    remark, and without any that the model was trained or validated on.
    """
    source = data or _recorded_source(record.data, folder)
    pools = read_pools(source, record.input.shape, None, record.labels, test_only)
    pools = _for_model(pools, record.input)
    plan = record.data.plan
    dataset = pools.dataset(planned_test(pools, plan)) if test_only else divide(pools, plan)
    if not _matches(dataset.test, record, "test"):
        if not data:
            raise InputError(
                f"The test images in {source} are not those that {record.name} was made with.\n"
                f"Restore them, or accept the change with --data {source}."
            )
        test = _unseen(pools.for_testing if test_only else dataset.test, dataset, record)
        if not _matches(test, record, "test"):
            say(f"These {len(test):,} test images, from {source}, are not the recorded ones.")
        return replace(dataset, test=test)
    if not test_only and not all(
        _matches(split, record, name)
        for name, split in (("train", dataset.train), ("val", dataset.val))
    ):
        say(f"The training or validation images in {source} are not the recorded ones.")
    return dataset


def _recorded_source(data: DataRecord, folder: Path) -> str | Path:
    if data.source in BUILT_IN:
        return data.source
    path = Path(os.path.normpath(folder.resolve() / data.source))
    if not os.path.exists(path):  # noqa: PTH110 (False, not an error, for an impossible name)
        raise InputError(f"The data of {folder} is no longer at {path}; name it with --data.")
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _for_model(pools: Pools, contract: InputContract) -> Pools:
    if (dtype := pools.for_testing.images.dtype) != contract.dtype:
        raise InputError(
            f"{pools.source} holds {dtype} images, and the model was made for {contract.dtype}; "
            "give --data the same kind of data."
        )
    splits = {
        name: replace(split, images=to_white(split.images, contract.white))
        for name, split in pools.splits.items()
    }
    return replace(pools, splits=splits, white=contract.white)


def _matches(split: Split, record: Record, name: str) -> bool:
    return fingerprint(split, record.labels) == record.data.fingerprints.get(name)


def _unseen(candidates: Split, planned: Dataset, record: Record) -> Split:
    """`candidates` without the images that made the model, or failing that the planned split."""
    remembered = _remembered(record)

    def seen(split: Split) -> Mask:
        return np.array([mark in remembered for mark in _marks(split)], bool)

    known = seen(candidates)
    if not known.any():
        return candidates
    if len(remembered) < REMEMBERED and not known.all():
        say(f"Left out {known.sum():,} images that the model was trained or validated on.")
        return candidates.take(np.flatnonzero(~known))
    # Many known images, and none on the test side: this is the same data, divided the same way.
    if known.sum() >= 50 and len(planned.test) and not seen(planned.test).any():
        return planned.test
    raise InputError(
        f"{planned.source} has images that {record.name} was trained or validated on, which "
        "cannot test it; give --data the original data, or only new images."
    )


def _remembered(record: Record) -> set[bytes]:
    with reading(f"The record of {record.name}", "a list of images"):
        packed = base64.b64decode(record.data.seen)
    return {packed[i : i + _MARK_BYTES] for i in range(0, len(packed), _MARK_BYTES)}


def _marks(split: Split) -> list[bytes]:
    return [key.to_bytes(8)[:_MARK_BYTES] for key in image_keys(split.images).tolist()]
