"""Class names: read from a file, put in order, and matched to a model's."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.data.source import MAX_IMAGES, Source, reading
from edgeclf.errors import InputError, some, valid_text

MAX_CLASSES = 5000


def read_labels(path: Path | str) -> tuple[str, ...]:
    """Class names, one a line. Blank lines are skipped."""
    with reading(path, "UTF-8 text"):
        lines = Path(path).read_text(encoding="utf-8-sig").split("\n")
    return checked_names(filter(str.strip, lines), path)


def checked_names(names: Iterable[str], origin: Path | str) -> tuple[str, ...]:
    cleaned = tuple(map(_clean, names))
    if len(cleaned) < 2:
        raise InputError(f"{origin} must name at least two classes, one a line.")
    if repeated := [name for name, count in Counter(cleaned).items() if count > 1]:
        raise InputError(f"{origin} names a class more than once: {some(repeated)}.")
    return cleaned


def as_names(labels: NDArray[Any], origin: str) -> NDArray[np.str_]:
    """Stored labels as text. They may be names, whole numbers, a column of either, or one-hot."""
    if labels.ndim and not 0 < len(labels) <= MAX_IMAGES:
        raise InputError(f"{origin} has {len(labels):,} labels; expected 1 to {MAX_IMAGES:,}.")
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and labels.dtype.kind in "biuf":
        if not (np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()):
            raise InputError(f"{origin} is not one-hot: expected exactly one class an image.")
        labels = labels.argmax(axis=1)
    if labels.ndim != 1 or labels.dtype.kind not in "biufSU":
        raise InputError(f"{origin} is {labels.dtype} {labels.shape}; expected one label an image.")
    if labels.dtype.kind in "SU":
        return np.strings.decode(labels, "utf-8") if labels.dtype.kind == "S" else labels
    if labels.dtype.kind == "f" and not ((labels == labels.round()) & (abs(labels) < 1e15)).all():
        raise InputError(f"{origin} holds a fraction or NaN; expected class numbers or names.")
    values, inverse = np.unique(labels, return_inverse=True)
    return np.array([str(int(value)) for value in values], dtype=str)[inverse]


def own_classes(source: Source, origin: str) -> tuple[str, ...]:
    """The data's own names, else its training labels: numbers by value, and names sorted."""
    if source.names:
        return source.names
    part = source.parts.get("train") or source.parts["test"]
    names = sorted({_clean(name) for name in np.unique(part.labels).tolist()})
    if all(map(_is_number, names)):
        names.sort(key=int)
    spellings = Counter(_loose(name) for name in names if len(name) > 1 or _is_number(name))
    if alike := [repr(name) for name in names if spellings[_loose(name)] > 1]:
        raise InputError(
            f"{origin} has classes that differ only in spelling: {some(alike)}. "
            "Spell them alike, or list each with --labels."
        )
    if not 2 <= len(names) <= MAX_CLASSES:
        raise InputError(
            f"{origin} has {len(names):,} class{'es' * (len(names) != 1)} ({some(names)}); "
            f"expected from 2 to {MAX_CLASSES:,}."
        )
    return tuple(names)


def class_indices(
    labels: NDArray[np.str_], names: Sequence[str] | None, classes: Sequence[str], origin: str
) -> NDArray[np.int64]:
    """Each label's place in `classes`: by name, or by number where only the classes have names.

    `names` are the data's own names for its numbers.
    """
    values, inverse = np.unique(labels, return_inverse=True)
    found = [_clean(value) for value in values.tolist()]
    if names and all(map(_is_number, found)) and not all(map(_is_number, classes)):
        found = [names[int(n)] if 0 <= int(n) < len(names) else n for n in found]
    places = _by_name(found, classes)
    if None in places and all(map(_is_number, found)) and not all(map(_is_number, classes)):
        places = [int(n) if 0 <= int(n) < len(classes) else None for n in found]
    if unknown := [repr(name) for name, place in zip(found, places, strict=True) if place is None]:
        raise InputError(
            f"{origin} has the unknown class {some(unknown)}; expected one of "
            f"{some(list(classes), 12)}. Rename it, or list the model's classes with --labels."
        )
    return np.array(places, dtype=np.int64)[inverse]


def _by_name(found: list[str], classes: Sequence[str]) -> list[int | None]:
    """Exact matches first. Then case and separators may differ, as no folder's name holds `/`."""
    exact = {_clean(name): place for place, name in enumerate(classes)}
    uses = Counter(map(_loose, classes))
    loose = {_loose(name): place for name, place in exact.items() if uses[_loose(name)] == 1}
    return [exact.get(name, loose.get(_loose(name))) for name in found]


def _loose(name: str) -> str:
    plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
    return str(int(plain)) if _is_number(plain) else re.sub(r"[\s_/:-]+", " ", plain)


def _clean(name: str) -> str:
    """One line of valid Unicode, composed: macOS stores the accents of folder names apart."""
    return unicodedata.normalize("NFC", " ".join(valid_text(name).splitlines()).strip())


def _is_number(name: str) -> bool:
    return re.fullmatch(r"-?[0-9]{1,18}", name) is not None
