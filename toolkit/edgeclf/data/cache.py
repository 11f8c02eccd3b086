"""The folder where downloads, unpacked archives and decoded photos are kept."""

import hashlib
import shutil
import time
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

_KEEP_SECONDS = 30 * 24 * 3600


def cache_folder(*names: str) -> Path:
    root = user_cache_path("edgeclf", appauthor=False)
    root.mkdir(mode=0o700, parents=True, exist_ok=True)  # It holds copies of private photos.
    return root.joinpath(*names)


def derived_folder(*identity: object) -> Path:
    """The folder for what was derived from `identity`. Those unused for 30 days are deleted."""
    folder = cache_folder("derived", hashlib.sha256(ascii(identity).encode()).hexdigest()[:16])
    folder.mkdir(parents=True, exist_ok=True)
    folder.touch()
    for other in folder.parent.iterdir():
        with suppress(OSError):
            if other.stat().st_mtime < time.time() - _KEEP_SECONDS:
                # Renamed first, so that a half-deleted folder is never taken for a whole one.
                shutil.rmtree(other.rename(other.with_suffix(".old")))
    return folder


def stamp(file: Path | str) -> str:
    """Changes whenever the file does."""
    status = Path(file).stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
