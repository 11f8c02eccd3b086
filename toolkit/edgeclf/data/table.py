"""CSV files: a path and a label on each row, or a label and the pixels."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgeclf.data.photo import is_image_name
from edgeclf.data.source import SPLIT_NAMES, Part, Source, check_size, reading
from edgeclf.data.tree import listing
from edgeclf.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv")
_LABEL = ("label", "labels", "labelname", "class", "classname", "category", "target", "y")
_SPLIT = ("split", "set", "subset", "partition")
_INDEX = ("", "id", "index", "unnamed0")
_NO_CLASS = re.compile(r"|nan|-?inf|#?n/a|#\S+[!?]", re.IGNORECASE)
_LOOK_AHEAD = 30


@dataclass(frozen=True)
class _Table:
    """The data starts on line `start`, and `first` is a row of it. `header` may be empty."""

    path: Path
    delimiter: str
    header: list[str]
    first: list[str]
    start: int

    def lines(self) -> Iterator[tuple[int, str]]:
        """The numbered lines of data, less comments."""
        for number, line in _lines(self.path):
            comment = line.startswith("#") and not _is_data(_cells(line, self.delimiter))
            if number >= self.start and not comment:
                yield number, line

    def column(self, names: tuple[str, ...]) -> int | None:
        return next((self.header.index(name) for name in names if name in self.header), None)

    def spare_columns(self) -> set[int]:
        """Those that hold the split, row numbers or nothing."""
        return {
            column
            for column, (cell, title) in enumerate(itertools.zip_longest(self.first, self.header))
            if title in _INDEX + _SPLIT or (title is None and not cell)
        }


def read_table(path: Path) -> Source:
    with reading(path, "UTF-8 CSV"):
        check_size(path, path.stat().st_size)
        table = _find_table(path)
        reader = _read_paths if any(map(_is_path, table.first)) else _read_pixels
        images, labels, splits = reader(table)
    names = _class_names(labels, path)
    parts = {}
    for split in dict.fromkeys(splits):
        rows = np.flatnonzero(np.array(splits) == split)
        if isinstance(images, list):
            parts[split] = Part(str(path), names[rows], tuple(images[row] for row in rows))
        else:
            parts[split] = Part(str(path), names[rows], partial(np.take, images, rows, axis=0))
    return Source(parts)


def _class_names(labels: list[str], path: Path) -> NDArray[np.str_]:
    """A spreadsheet may turn the class 3 into 3.0, and leave cells that are no class at all."""
    counts = Counter(labels)
    words = [label for label in counts if not _is_number(label)]
    odd = [label for label in counts if _NO_CLASS.fullmatch(label)]
    if sum(counts[word] for word in words) == 1 and len(counts) < len(labels):
        odd += words  # One word among class numbers.
    if labels[-1].lower() in ("total", "sum") and counts[labels[-1]] == 1:
        odd.append(labels[-1])
    if odd:
        raise InputError(
            f"{path}: row {labels.index(odd[0]) + 1} of the data has the label {odd[0]!r}, "
            "which is no class; correct or remove it."
        )
    names = {label: label for label in counts}
    for label in counts.keys() - words:
        if (number := float(label.replace(",", "."))).is_integer() and not re.fullmatch(
            "[0-9]+", label
        ):
            names[label] = str(int(number))
    return np.array([names[label] for label in labels])


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if line.strip(' \t\n,;|"\x1a'):
                yield number, line


def _cells(line: str, delimiter: str) -> list[str]:
    row = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in row]


def _find_table(path: Path) -> _Table:
    """Find a row of data, then the header above it. Only what is above the header is skipped."""
    top = list(itertools.islice(_lines(path), _LOOK_AHEAD))
    for index, (_, line) in enumerate(top):
        # The comma comes last: beside another separator it is a decimal mark or part of a name.
        for delimiter in "\t;|,":
            if not _is_data(row := _cells(line, delimiter)):
                continue
            above = [_cells(text, delimiter) for _, text in top[:index]]
            headers = [i for i, cells in enumerate(above) if set(map(_title, cells)) & set(_LABEL)]
            headers = headers or [i for i, cells in enumerate(above) if _is_header(cells, row)]
            if not headers:
                return _Table(path, delimiter, [], row, top[index][0])
            titles = list(map(_title, above[headers[-1]]))
            return _Table(path, delimiter, titles, row, top[headers[-1] + 1][0])
    raise InputError(
        f"{path} has no data in its first {_LOOK_AHEAD} rows; expected an image's path with its "
        "extension and a label, or a label and pixel values, separated by commas."
    )


def _title(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.lower())


def _is_header(cells: list[str], row: list[str]) -> bool:
    return sum(map(bool, cells)) >= max(2, sum(map(bool, row)) - 1)


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"(?i)[-+]?(\d+[.,]?\d*|\.\d+|nan|inf)(e[-+]?\d+)?", cell) is not None


def _is_path(cell: str) -> bool:
    """Any file in a folder counts, or a first row in an odd format would pass for a title."""
    return is_image_name(cell) or re.fullmatch(r"[^\s:]+[/\\]\S+\.[a-z]{3,4}", cell) is not None


def _is_data(row: list[str]) -> bool:
    if any(map(_is_path, row)):
        return len(row) > 1
    numbers = [cell for cell in row if _is_number(cell)]
    counting = any(numbers == [str(n + first) for n in range(len(numbers))] for first in (0, 1))
    return len(numbers) >= max(4, sum(map(bool, row)) - 3) and not counting


def _split(cell: str) -> str:
    if cell.strip().lower() not in SPLIT_NAMES:
        raise ValueError(f"the split is {cell!r}; expected train, val or test")
    return SPLIT_NAMES[cell.strip().lower()]


def _no_label(table: _Table) -> InputError:
    return InputError(f"{table.path}: cannot tell which column is the class; head it `label`.")


def _read_paths(table: _Table) -> tuple[list[str], list[str], list[str]]:
    file_column = next(i for i, cell in enumerate(table.first) if _is_path(cell))
    label_column, split_column = table.column(_LABEL), table.column(_SPLIT)
    if label_column is None:
        others = set(range(len(table.first))) - table.spare_columns() - {file_column}
        if len(others) != 1:
            raise _no_label(table)
        label_column = others.pop()
    folder = _image_folder(table.path, table.first[file_column].replace("\\", "/"))
    width = max(len(table.first), len(table.header))
    files, labels, splits = [], [], []
    for number, line in table.lines():
        row = _cells(line, table.delimiter) + [""] * width
        if list(map(_title, row[: len(table.header)])) == table.header != []:
            continue
        try:
            file = folder / row[file_column].replace("\\", "/")
            if any(row[width:]):
                raise ValueError(f"it has more than {width} cells; quote names with a separator")
            if not file.is_file():
                raise ValueError(f"there is no file {file}")
            splits.append("train" if split_column is None else _split(row[split_column]))
        except ValueError as error:
            raise InputError(f"{table.path}, line {number}: {error}.") from error
        files.append(str(file))
        labels.append(row[label_column])
    return files, labels, splits


def _image_folder(table: Path, first: str) -> Path:
    """Paths start at the table's folder, or at the one folder in it that has the first image."""
    inner = [Path(path) for path in listing(table.parent)[0] if Path(path, first).is_file()]
    inner = [folder for folder in inner if folder.name == table.stem] or inner
    return inner[0] if len(inner) == 1 and not (table.parent / first).exists() else table.parent


def _read_pixels(table: _Table) -> tuple[NDArray[np.float32], list[str], list[str]]:
    label_column, split_column = table.column(_LABEL), table.column(_SPLIT)
    everything = set(range(len(table.first)))
    columns = sorted(everything - table.spare_columns())
    if label_column is not None:
        columns = _numbered(table.header, columns) or columns
    ends = [columns[0], columns[-1]] if label_column is None else [label_column]
    texts: dict[int, list[str]] = {column: [] for column in (*ends, *everything - set(columns))}
    rows = _parse(table, texts)
    if label_column is None:
        likely = [column for column in ends if not all(map(_is_number, set(texts[column])))]
        likely = likely or [column for column in ends if _counts_up(texts[column])]
        if len(likely) != 1:
            raise _no_label(table)
        label_column = likely[0]
        for column in set(ends) - {label_column}:
            rows[:, column] = [float(cell) for cell in texts[column]]
    splits = ["train"] * len(rows) if split_column is None else map(_split, texts[split_column])
    return rows[:, [c for c in columns if c != label_column]], texts[label_column], list(splits)


def _numbered(header: list[str], columns: list[int]) -> list[int] | None:
    """The columns `pixel0`, `pixel1`… in that order, if nearly all are headed so."""
    matches = {
        c: re.fullmatch(r"[a-z]*([0-9]{1,9})", header[c]) for c in columns if c < len(header)
    }
    numbers = {column: int(match[1]) for column, match in matches.items() if match}
    consecutive = np.diff(sorted(numbers.values())) == 1
    if len(numbers) >= max(4, len(columns) - 3) and consecutive.all():
        return sorted(numbers, key=numbers.__getitem__)
    return None


def _parse(table: _Table, texts: dict[int, list[str]]) -> NDArray[np.float32]:
    """The table as numbers. The columns in `texts` are collected there instead."""
    number = 0

    def lines() -> Iterator[str]:
        nonlocal number
        for number, line in table.lines():  # noqa: B007 (read on an error)
            yield line if table.delimiter == "," else re.sub(r",(?<=\d,)(?=\d)", ".", line)

    def collect(column: int, cell: str) -> float:
        texts[column].append(cell.strip())
        return 0

    converters: dict[int | str, Callable[[str], float]] = {c: partial(collect, c) for c in texts}
    try:
        return np.loadtxt(
            lines(), np.float32, None, table.delimiter, converters, ndmin=2, quotechar='"'
        )
    except UnicodeError:
        raise
    except ValueError as error:
        reason = str(error).partition(" at row")[0]
        raise InputError(f"{table.path}, line {number}: {reason}; expected pixels.") from error


def _counts_up(cells: list[str]) -> bool:
    """Whether these are every whole number from 0 or 1 up to some end that is not white."""
    values = sorted({float(cell) for cell in set(cells)})
    counting = values in ([*range(len(values))], [*range(1, len(values) + 1)])
    return counting and len(values) > 1 and values[-1] != 255
