"""Tell what kind of data a name or path is, and call its reader."""

from dataclasses import replace
from pathlib import Path

from edgeclf.data.archive import ARCHIVE_SUFFIXES, unpack
from edgeclf.data.builtin import BUILT_IN, DOWNLOADS, fetch, read_digits
from edgeclf.data.cifar import BATCH_NAME, read_cifar
from edgeclf.data.idx import IDX_NAME, read_idx_folder
from edgeclf.data.npz import read_npz
from edgeclf.data.photo import is_image_name
from edgeclf.data.source import Source, by_split
from edgeclf.data.table import TABLE_SUFFIXES, read_table
from edgeclf.data.tree import listing, read_tree
from edgeclf.errors import InputError, some
from edgeclf.progress import say

_EXPECTED = "a folder for each class, a CSV or NPZ file, IDX files, or a tar or zip archive"


def locate(source: str | Path) -> str:
    """A built-in name, or a path that is not one: a folder called `mnist` becomes `./mnist`."""
    if isinstance(source, str) and source in BUILT_IN:
        if Path(source).exists():
            say(f"Using the built-in set {source}; --data ./{source} means the folder.")
        return source
    path = Path(source).expanduser()
    if not source or not path.exists():
        raise InputError(
            f"{source} does not exist; give --data a folder, a file, or one of "
            f"{', '.join(BUILT_IN)}."
        )
    return f"./{path}" if str(path) in BUILT_IN else str(path)


def open_source(source: str) -> Source:
    """Read the labels of what `locate` gave. Images are read later, and only if needed."""
    if source == "digits":
        return read_digits()
    if source in DOWNLOADS:
        found = _open_folder(fetch(source))
        return replace(found, names=found.names or DOWNLOADS[source].classes)
    path = Path(source)
    if path.is_file() and path.name.lower().endswith(ARCHIVE_SUFFIXES):
        return _open_folder(unpack(path), archives=False)
    return _open_folder(path) if path.is_dir() else _open_file(path)


def _open_file(path: Path) -> Source:
    if path.is_file() and path.suffix.lower() == ".npz":
        return read_npz(path)
    if path.is_file() and path.suffix.lower() in (*TABLE_SUFFIXES, ".txt"):
        return read_table(path)
    if IDX_NAME.fullmatch(path.name) or BATCH_NAME.fullmatch(path.name):
        raise InputError(f"{path} is one file of a set; give --data its folder, {path.parent}.")
    raise InputError(f"{path} is not labelled images: expected {_EXPECTED}.")


def _open_folder(folder: Path, archives: bool = True) -> Source:
    """`archives` is False inside one, where another could unpack to itself for ever."""
    folders, files = ([Path(path) for path in paths] for paths in listing(folder))
    if any(IDX_NAME.fullmatch(file.name) for file in files):
        return read_idx_folder(folder, files)
    if any(BATCH_NAME.fullmatch(file.name) for file in files):
        return read_cifar(folder, files)
    stores = [file for file in files if file.suffix.lower() in (".npz", *TABLE_SUFFIXES)]
    if len(folders) == 1 and not by_split(folders) and not stores:
        inner_folders, inner_files = listing(folders[0])
        if len(inner_folders) > 1 or not any(map(is_image_name, inner_files)):
            return _open_folder(folders[0], archives)
    if (len(folders) > 1 or not stores) and (tree := read_tree(folder)):
        return tree
    if len(stores) == 1:
        return _open_file(stores[0])
    if splits := by_split(stores):
        return _join({split: _open_file(file) for split, file in splits.items()}, folder)
    packed = [file for file in files if file.name.lower().endswith(ARCHIVE_SUFFIXES)]
    if archives and len(packed) == 1:
        return open_source(str(packed[0]))
    held = some([path.name for path in folders + files], 3) or "nothing"
    raise InputError(f"{folder} holds {held}; expected {_EXPECTED}.")


def _join(sources: dict[str, Source], folder: Path) -> Source:
    """One source from a file for each split, such as `train.csv` and `test.csv`."""
    if any(len(source.parts) > 1 for source in sources.values()):
        raise InputError(f"A file in {folder} has splits of its own; give --data that file.")
    parts = {split: next(iter(source.parts.values())) for split, source in sources.items()}
    return Source(parts, next((source.names for source in sources.values() if source.names), None))
