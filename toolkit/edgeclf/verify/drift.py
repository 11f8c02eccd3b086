"""How two models' answers on the same images differ. Losses are in percentage points."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.integer[Any]]
Counts = NDArray[np.int64]
ALPHA = 0.05
_Z_95 = 1.959964


def confusion(labels: Labels, predicted: Labels, classes: int) -> Counts:
    """Rows are true classes, and columns predicted ones."""
    cells = np.bincount(labels.astype(np.int64) * classes + predicted, minlength=classes**2)
    return cells.reshape(classes, classes)


def recall(matrix: Counts) -> NDArray[np.float64]:
    """Each class's share of right answers; NaN for a class with no image."""
    with np.errstate(invalid="ignore"):
        return np.asarray(matrix.diagonal() / matrix.sum(axis=1))


def precision(matrix: Counts) -> NDArray[np.float64]:
    """The share of each class's predictions that are right; NaN for one never predicted."""
    return recall(matrix.T)


def near_chance(matrix: Counts) -> bool:
    """Whether mean recall is under 3 × chance, and under a tenth of the way from there to 100%."""
    present = np.count_nonzero(matrix.sum(axis=1))
    chance = 1 / (present if present > 1 else len(matrix))
    return bool(np.nanmean(recall(matrix)) < min(3 * chance, chance + (1 - chance) / 10))


def reordering(matrix: Counts) -> dict[int, int]:
    """Rows and the columns that they belong in, if a change of class order explains the errors.

    A cycle of classes counts if moving it doubles its right answers, beyond chance, to over a third
    of its rows and of its columns. A broken model that piles answers into a few columns does not.
    """
    places, sizes = _matching(matrix), matrix.sum(axis=1)
    moved: dict[int, int] = {}
    while places:
        rows = [next(iter(places))]
        while (column := places.pop(rows[-1])) != rows[0]:
            rows.append(column)
        columns = [*rows[1:], rows[0]]
        gained, kept = int(matrix[rows, columns].sum()), int(matrix[rows, rows].sum())
        involved = int(max(sizes[rows].sum(), matrix[:, rows].sum()))
        if (
            np.count_nonzero(sizes[rows]) > 1
            and gained > max(2 * kept, involved / 3)
            and Loss(gained, kept, involved).p_value < ALPHA / len(matrix)
        ):
            moved |= {row: new for row, new in zip(rows, columns, strict=True) if sizes[row]}
    return dict(sorted(moved.items()))


def _matching(matrix: Counts) -> dict[int, int]:
    """A column for each row, taken greedily by the cell's share of its row."""
    rows, columns = np.nonzero(matrix)
    shares = matrix[rows, columns] / matrix.sum(axis=1)[rows]
    places: dict[int, int] = {}
    free = set(range(len(matrix)))
    for i in np.lexsort((rows != columns, -shares)):
        if rows[i] not in places and columns[i] in free:
            places[int(rows[i])] = int(columns[i])
            free.remove(columns[i])
    unplaced = [row for row in range(len(matrix)) if row not in places]
    return places | dict(zip(unplaced, sorted(free), strict=True))


@dataclass(frozen=True)
class Loss:
    """Of `images`, the second model does `worse` on some and `better` on others."""

    worse: int
    better: int
    images: int

    @property
    def points(self) -> float:
        return 100 * (self.worse - self.better) / max(self.images, 1)

    @property
    def interval(self) -> tuple[float, float]:
        """Bonett and Price's paired 95% interval, which stays honest when few answers differ.

        With p = (worse + 1) / (n + 2) and q = (better + 1) / (n + 2), it is
        p − q ± z √((p + q − (p − q)²) / (n + 2)).
        """
        n = self.images + 2
        p, q = (self.worse + 1) / n, (self.better + 1) / n
        margin = _Z_95 * ((p + q - (p - q) ** 2) / n) ** 0.5
        return 100 * max(p - q - margin, -1), 100 * min(p - q + margin, 1)

    @property
    def p_value(self) -> float:
        """McNemar's exact test, one-sided: P(X ≥ worse) for X ~ Binomial(worse + better, ½)."""
        n = self.worse + self.better
        steps = np.arange(1, self.better + 1)
        log_choose = np.concatenate([[0], np.cumsum(np.log((n - steps + 1) / steps))])
        return min(1.0, float(np.exp(log_choose - n * np.log(2)).sum()))


@dataclass(frozen=True, eq=False)
class Drift:
    """Confusion matrices of the first model, the second, and the images on which they agree."""

    before: Counts
    after: Counts
    unchanged: Counts

    @property
    def images(self) -> int:
        return int(self.before.sum())

    @property
    def accuracies(self) -> tuple[float, float]:
        return int(self.before.trace()) / self.images, int(self.after.trace()) / self.images

    @property
    def agreement(self) -> float:
        return int(self.unchanged.sum()) / self.images

    @property
    def accuracy_loss(self) -> Loss:
        kept = self.unchanged.trace()
        return Loss(int(self.before.trace() - kept), int(self.after.trace() - kept), self.images)

    def loss(self, true: int, predicted: int) -> Loss:
        """The fall of a cell on the diagonal, which is recall, or the rise of any other."""
        cell, row = (true, predicted), int(self.before[true].sum())
        left, entered = (int(m[cell] - self.unchanged[cell]) for m in (self.before, self.after))
        return Loss(left, entered, row) if true == predicted else Loss(entered, left, row)

    def class_failures(self, limit: float) -> list[tuple[int, int]]:
        """Diagonal cells whose recall fell by over `limit` and beyond chance, worst first."""
        return self._failures(np.eye(len(self.before), dtype=bool), limit)

    def cell_failures(self, limit: float) -> list[tuple[int, int]]:
        """Other cells that rose by over `limit` of their row and beyond chance, worst first."""
        return self._failures(~np.eye(len(self.before), dtype=bool), limit)

    def holds(self, max_drop: float, max_class_drop: float) -> bool:
        """Whether the gate's accuracy, class and cell checks all pass."""
        return self.accuracy_loss.points <= max_drop and not (
            self.class_failures(max_class_drop) or self.cell_failures(max_class_drop)
        )

    @property
    def losses(self) -> NDArray[np.float64]:
        """`loss(...).points` for every cell."""
        rows = np.maximum(self.before.sum(axis=1, keepdims=True), 1)
        sign = 1 - 2 * np.eye(len(rows), dtype=np.int64)
        return np.asarray(100 * sign * (self.after - self.before) / rows)

    def _failures(self, family: NDArray[np.bool_], limit: float) -> list[tuple[int, int]]:
        tested, losses = family & self.before.any(axis=1, keepdims=True), self.losses
        level = ALPHA / max(int(tested.sum()), 1)  # Bonferroni's correction
        cells = [(int(row), int(column)) for row, column in np.argwhere(tested & (losses > limit))]
        certain = [cell for cell in cells if self.loss(*cell).p_value <= level]
        return sorted(certain, key=lambda cell: -losses[cell])


def compare(labels: Labels, before: Labels, after: Labels, classes: int) -> Drift:
    """The drift from one model's predicted classes to another's."""
    same = before == after
    return Drift(
        confusion(labels, before, classes),
        confusion(labels, after, classes),
        confusion(labels[same], after[same], classes),
    )
