"""Tell what kind of data a name or path is, and call its reader."""

from pathlib import Path

from edgeclf.data.builtin import BUILT_IN, read_built_in
from edgeclf.data.idx import read_idx_folder
from edgeclf.data.npz import read_npz
from edgeclf.data.source import Source
from edgeclf.errors import InputError


def locate(source: str | Path) -> str:
    return str(source)


def open_source(source: str) -> Source:
    if source in BUILT_IN:
        return read_built_in(source)
    path = Path(source)
    if not path.exists():
        raise InputError(f"{path} does not exist; give --data a folder, a file or a built-in name.")
    return read_idx_folder(path, sorted(path.iterdir())) if path.is_dir() else read_npz(path)
