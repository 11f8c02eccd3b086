"""Tar and zip archives, unpacked once into the cache."""

import tarfile
import zipfile
from contextlib import suppress
from pathlib import Path

from edgeclf.data.cache import derived_folder, stamp
from edgeclf.data.source import check_unpacked, reading
from edgeclf.folders import staging
from edgeclf.progress import progress

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.bz2", ".tbz2")
_BLOCK = 512
"""Counted for each entry, so that millions of empty ones are a bomb too."""


def unpack(path: Path) -> Path:
    """The folder that holds the archive's files."""
    folder = derived_folder(path.resolve(), stamp(path)) / path.name
    if not folder.is_dir():
        with staging(folder) as scratch:
            with reading(path, "an archive"):
                (_unzip if path.suffix.lower() == ".zip" else _untar)(path, scratch)
            with suppress(OSError):  # Another command got there first.
                scratch.rename(folder)
    return folder


def _unzip(path: Path, folder: Path) -> None:
    with zipfile.ZipFile(path, metadata_encoding="utf-8") as archive:
        members = archive.infolist()
        check_unpacked(path, sum(_BLOCK + member.file_size for member in members))
        with progress(f"Unpacking {path.name}", len(members)) as advance:
            for member in members:
                archive.extract(member, folder)
                advance()


def _untar(path: Path, folder: Path) -> None:
    with (
        path.open("rb") as stored,
        tarfile.open(fileobj=stored) as archive,
        progress(f"Unpacking {path.name}", path.stat().st_size) as advance,
    ):
        size = position = 0
        for member in archive:
            check_unpacked(path, size := size + _BLOCK + member.size)
            archive.extract(member, folder, set_attrs=False, filter="data")
            advance(stored.tell() - position)
            position = stored.tell()
        # tarfile takes a cut or a damaged header for the end, and leaves the checksum unread.
        padding = archive.fileobj.read(2**24)
        if not padding or padding.strip(b"\0"):
            raise ValueError("it is truncated or damaged")
