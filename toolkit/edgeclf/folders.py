"""Output folders that are written aside and renamed into place, so that none is ever half there."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edgeclf.errors import InputError

PREVIOUS = ".previous"
REJECTED = ".rejected"


def beside(folder: Path, suffix: str) -> Path:
    folder = folder.resolve() if folder.name in ("", "..") else folder
    return folder.with_name(folder.name + suffix)


def check_replaceable(folder: Path, marker: str) -> None:
    """Refuse unless `folder` and its kept copies are absent, empty, or ours by their `marker`."""
    if Path.cwd().is_relative_to(folder.resolve()):
        raise InputError(f"{folder} holds the working directory; give --out a folder of its own.")
    for path in (folder, beside(folder, PREVIOUS), beside(folder, REJECTED)):
        empty = not path.exists() or (path.is_dir() and not any(path.iterdir()))
        if not empty and not _is_ours(path / marker):
            raise InputError(f"{path} exists and edgeclf did not write it; choose another --out.")


def _is_ours(marker: Path) -> bool:
    try:
        return bool(json.loads(marker.read_bytes())["written_by"] == "edgeclf")
    except (OSError, ValueError, KeyError, TypeError):
        return False


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A scratch folder beside `folder`: same file system, and relative paths mean the same.

    Those that a killed command left there are deleted.
    """
    parent = beside(folder, "").parent
    parent.mkdir(parents=True, exist_ok=True)
    for lock in parent.glob(".edgeclf-*.lock"):
        with suppress(OSError), _owning(lock.with_suffix(""), timeout=0):
            pass
    with _owning(parent / f".edgeclf-{uuid.uuid4().hex}", timeout=-1) as scratch:
        scratch.mkdir()
        yield scratch


@contextmanager
def _owning(scratch: Path, timeout: int) -> Iterator[Path]:
    """Hold a scratch folder's lock, which dies with the process, and then delete both."""
    from filelock import FileLock

    with FileLock(lock := beside(scratch, ".lock"), timeout):
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
            with suppress(OSError):
                lock.unlink()


def publish(staged: Path, folder: Path, marker: str, *, rejected: bool = False) -> Path:
    """Rename `staged` to `folder`, keeping what it replaces; a rejected one goes beside it.

    `marker` is a JSON file in `staged` with `"written_by": "edgeclf"`.
    """
    from filelock import FileLock

    with FileLock(staged.with_name(".edgeclf.lock")):
        check_replaceable(folder, marker)
        if rejected:
            folder = beside(folder, REJECTED)
            _discard(folder)
        elif (folder / marker).exists():
            _discard(beside(folder, PREVIOUS))
            folder.rename(beside(folder, PREVIOUS))
        elif folder.exists():
            folder.rmdir()
        return staged.rename(folder)


def _discard(folder: Path) -> None:
    """Moved away first: half deleted, it would no longer be known as ours."""
    if folder.exists():
        with staging(folder) as scratch:
            folder.rename(scratch / "old")


def the_only(parent: Path, marker: str, kind: str, made_by: str) -> Path:
    """The one folder in `parent` that holds `marker`. With several, never guess."""
    found = sorted(
        path.parent
        for path in parent.glob(f"*/{marker}")
        if not path.parent.name.startswith(".")
        and not path.parent.name.endswith((PREVIOUS, REJECTED))
    )
    if not found:
        raise InputError(f"There is no {kind} in {parent}/; name one, or make one with {made_by}.")
    if len(found) > 1:
        raise InputError(f"There are several {kind}s; name one: {', '.join(map(str, found))}")
    return found[0]
