"""Charts as plain values, which the page draws in SVG and `plots` in PNG."""

import colorsys
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from edgeclf.records import Record
from edgeclf.report.findings import Findings
from edgeclf.report.pictures import Projection

GREY, BLUE, AMBER, GREEN, RED = "#8a94a6", "#3568d4", "#e08a1e", "#1f9d68", "#d6453d"
_PALETTE = (BLUE, AMBER, GREEN, RED, "#8f5fd0", "#96643c", "#e377b8", GREY, "#a9ad1f", "#22b3c7")
_FULL_COLOUR_POINTS = 5
MAX_NUMBERED_CLASSES, MAX_NAMED_CLASSES = 12, 30


@dataclass(frozen=True)
class Series:
    """`ids` are the test images that the points stand for, if any."""

    name: str
    points: Sequence[tuple[float, float]]
    colour: str
    mark: Literal["line", "dot", "ring", "speck"]
    ids: Sequence[int] = ()


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: tuple[float, ...]
    log: bool = False

    @classmethod
    def around(
        cls, title: str, values: Sequence[float], *, log: bool = False, min_step: float = 0
    ) -> "Axis":
        """A little wider than `values`, with up to six ticks at 1, 2 or 5 times a power of ten."""
        low, high = min(values), max(values)
        if log and high > 8 * low > 0:
            low, high = low / 1.25, high * 1.25
            ticks = [tick for tick in _round_numbers(low) if low <= tick <= high]
            return cls(title, low, high, tuple(ticks[:: math.ceil(len(ticks) / 8)]), log=True)
        margin = 0.06 * (high - low) or 0.5
        low, high = low - margin, high + margin
        least = max((high - low) / 6, min_step)
        step = next(step for step in _round_numbers(least) if step >= least)
        counts = range(math.ceil(low / step), math.floor(high / step) + 1)
        return cls(title, low, high, tuple(count * step for count in counts))

    def share(self, value: float) -> float:
        """How far along the axis `value` is, from 0 to 1."""
        if self.log:
            return math.log(value / self.low, self.high / self.low)
        return (value - self.low) / (self.high - self.low)


def _round_numbers(start: float) -> Iterator[float]:
    first = math.floor(math.log10(start))
    return (digit * 10.0**power for power in range(first, first + 9) for digit in (1, 2, 5))


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    x: Axis
    y: Axis
    series: tuple[Series, ...]


def _chart(
    name: str, titles: tuple[str, str, str], series: Sequence[Series], log: bool = False
) -> Chart:
    xs, ys = zip(*(point for each in series for point in each.points), strict=True)
    x = Axis.around(titles[1], xs, log=log, min_step=int(isinstance(xs[0], int)))
    return Chart(
        name, titles[0], x, Axis.around(titles[2], ys), tuple(s for s in series if s.points)
    )


def training_charts(record: Record) -> Iterator[Chart]:
    for measure, unit, factor in (("accuracy", "Accuracy, %", 100), ("loss", "Loss", 1)):
        series = [
            Series(name, list(enumerate(values, 1)), colour, "line")
            for name, key, colour in (("Training", "", GREY), ("Validation", "val_", BLUE))
            if (values := [factor * getattr(epoch, key + measure) for epoch in record.history])
        ]
        if series:
            yield _chart(measure, (f"{measure.title()} per epoch", "Epoch", unit), series)


def pruning_chart(record: Record) -> Chart | None:
    if not record.pruning:
        return None
    points = {step: (step.int8_bytes / 1024, 100 * step.val_accuracy) for step in record.pruning}
    series = (
        Series("Holds", [p for step, p in points.items() if step.holds], BLUE, "dot"),
        Series("Loses too much", [p for step, p in points.items() if not step.holds], AMBER, "dot"),
        Series("Chosen", [p for step, p in points.items() if step.chosen], GREEN, "ring"),
    )
    titles = "Accuracy against size", "int8 size, KiB", "Validation accuracy, %"
    return _chart("pruning", titles, series, log=True)


def search_charts(record: Record) -> Iterator[Chart]:
    if not (found := record.search) or not found.candidates:
        return
    for name, unit in (("size", "int8 size, KiB"), ("latency", found.latency_unit)):
        points = {
            one: (
                one.latency if name == "latency" else one.int8_bytes / 1024,
                100 * one.val_accuracy,
            )
            for one in found.candidates
        }
        series = (
            Series(
                "Brief trial", [p for one, p in points.items() if not one.finalist], GREY, "dot"
            ),
            Series(
                "Trained in full", [p for one, p in points.items() if one.finalist], BLUE, "dot"
            ),
            Series("Chosen", [p for one, p in points.items() if one.chosen], GREEN, "ring"),
        )
        titles = f"Accuracy against {name}", unit, "Validation accuracy, %"
        yield _chart(f"search-{name}", titles, series, log=True)


def pca_chart(projection: Projection, labels: NDArray[np.int64], classes: Sequence[str]) -> Chart:
    series = []
    for index, name in enumerate(classes):
        own = labels[projection.ids] == index
        points = [(x, y) for x, y in projection.points[own].tolist()]
        series.append(Series(name, points, _colour(index), "speck", projection.ids[own].tolist()))
    x, y = (f"Component {n}: {s:.0%} of variance" for n, s in enumerate(projection.shares, 1))
    return _chart("pca", (f"PCA of {len(projection.ids):,} test images", x, y), series)


def _colour(index: int) -> str:
    if index < len(_PALETTE):
        return _PALETTE[index]
    hue = index * 0.382 % 1  # The golden angle keeps neighbours apart.
    return "#" + bytes(round(255 * c) for c in colorsys.hls_to_rgb(hue, 0.5, 0.55)).hex()


@dataclass(frozen=True)
class Cell:
    """`strength` runs from 0 to 1."""

    true: int
    predicted: int
    count: int
    text: str
    colour: str
    strength: float


@dataclass(frozen=True)
class Heatmap:
    """`name` is `baseline`, `model` or `difference`. Cells that hold 0 are left out."""

    name: str
    title: str
    cells: tuple[Cell, ...]

    def largest(self, count: int) -> list[Cell]:
        mistakes = (cell for cell in self.cells if cell.true != cell.predicted)
        return sorted(mistakes, key=lambda cell: -abs(cell.count))[:count]


def heatmaps(findings: Findings) -> Iterator[Heatmap]:
    """Colour follows a cell's share of its row, so a rare class shows as well as a common one."""
    drift = findings.drift
    rows = np.maximum(drift.before.sum(axis=1, keepdims=True), 1)
    right = np.eye(len(rows), dtype=bool)
    faintest = 0.06 if len(rows) <= MAX_NUMBERED_CLASSES else 0.3  # Small cells need more ink.

    def cells(
        counts: NDArray[np.int64], form: str, colours: NDArray[np.str_], shares: NDArray[np.float64]
    ) -> tuple[Cell, ...]:
        return tuple(
            Cell(t, p, int(counts[t, p]), format(counts[t, p], form), colours[t, p], strength)
            for t, p in np.argwhere(counts).tolist()
            for strength in [faintest + (1 - faintest) * float(shares[t, p]) ** 0.6]
        )

    for name, side in zip(("baseline", "model"), findings.sides, strict=True):
        made = cells(side.confusion, "d", np.where(right, BLUE, AMBER), side.confusion / rows)
        yield Heatmap(name, f"Confusion: {side.name}", made)
    losses = drift.losses
    shares = np.abs(losses) / max(_FULL_COLOUR_POINTS, np.abs(losses).max())
    made = cells(drift.after - drift.before, "+d", np.where(losses > 0, RED, GREEN), shares)
    yield Heatmap("difference", f"Difference: {findings.sides[1].name} − baseline", made)
