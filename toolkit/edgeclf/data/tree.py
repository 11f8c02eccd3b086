"""A folder for each class, with or without train, val and test folders above them."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from edgeclf.data.photo import is_image_name
from edgeclf.data.source import SPLIT_NAMES, Part, Source, by_split, split_in
from edgeclf.errors import some
from edgeclf.progress import say

_CLUTTER = ("__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini")


def listing(folder: Path | str) -> tuple[list[str], list[str]]:
    """The sorted paths of the folders and of the files in `folder`, less hidden ones."""
    folders: list[str] = []
    files: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name.lower() in _CLUTTER:
                continue
            if entry.is_dir():
                folders.append(entry.path)
            elif entry.is_file() or not Path(entry.path).exists():  # A broken link gets named.
                files.append(entry.path)
    return sorted(folders), sorted(files)


def walk(folder: Path | str) -> Iterator[str]:
    """Every visible file below `folder`. Links are followed, and each folder is entered once."""
    pending, entered = [str(folder)], set()
    while pending:
        if (real := Path(current := pending.pop()).resolve()) not in entered:
            entered.add(real)
            folders, files = listing(current)
            yield from files
            pending += reversed(folders)


def read_tree(root: Path) -> Source | None:
    """None if `root` is not laid out this way."""
    folders, files = listing(root)
    named = [Path(folder) for folder in folders if split_in(Path(folder).name)]
    # "train" can be a class too: a split holds folders, and has few other folders beside it.
    if any(map(_holds_classes, named)) and len(folders) <= 2 * len(named):
        splits = by_split(named)
        left_out = files + [folder for folder in folders if Path(folder) not in named]
    elif all(Path(folder).name.lower() in SPLIT_NAMES for folder in folders):
        return None
    else:
        splits, left_out = {"train": root}, []
    parts = {}
    for split, folder in splits.items():
        inner = folder / folder.name  # As archives often unpack.
        folder = inner if listing(folder)[0] == [str(inner)] else folder
        if part := _read_classes(folder, left_out):
            parts[split] = part
    if not parts:
        return None
    if left_out:
        names = [os.path.relpath(path, root) for path in left_out]
        say(f"Left out of {root}, as no images in a class folder: {some(names, 3)}")
    return Source(parts)


def _holds_classes(folder: Path) -> bool:
    folders, files = listing(folder)
    return bool(folders) and sum(map(is_image_name, files)) <= len(folders)


def _read_classes(folder: Path, left_out: list[str]) -> Part | None:
    classes, loose = listing(folder)
    left_out += loose
    files: list[str] = []
    labels: list[str] = []
    for path in classes:
        before = len(files)
        for file in walk(path):
            (files if is_image_name(file) else left_out).append(file)
        labels += [Path(path).name] * (len(files) - before)
        if len(files) == before:
            left_out.append(path)
    return Part(str(folder), np.array(labels), tuple(files)) if files else None
