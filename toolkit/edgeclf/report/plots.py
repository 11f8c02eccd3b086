"""The report's plots as PNG files, for slides and papers."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

from edgeclf.errors import InputError
from edgeclf.folders import staging
from edgeclf.records import Record
from edgeclf.report import charts
from edgeclf.report.findings import Findings
from edgeclf.report.pictures import Patch, Pictures, Pixels

_SOFTWARE = "edgeclf"
_NAMES = (
    *("accuracy", "loss", "pruning", "precision-recall-f1", "class-counts"),
    *("confusion-baseline", "confusion-model", "confusion-difference"),
    *("samples", "mistakes", "pixels", "pca", "search-size", "search-latency"),
)
_MAX_TICKS = 120
_STYLE: Any = {
    "text.parse_math": False,  # A class may have $ in its name.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
}
_MARKS: dict[str, dict[str, Any]] = {
    "line": {"marker": "."},
    "dot": {"marker": "o", "linestyle": ""},
    "ring": {"marker": "o", "linestyle": "", "markersize": 13, "fillstyle": "none"},
    "speck": {"marker": ".", "linestyle": "", "alpha": 0.6, "markeredgewidth": 0},
}


def write_plots(
    folder: Path, record: Record, findings: Findings, pictures: Pictures | None
) -> None:
    """Replace every plot of an earlier report, so that no picture stays by mistake."""
    earlier = [file for name in _NAMES if (file := folder / f"{name}.png").exists()]
    for file in earlier:
        if not _is_ours(file):
            raise InputError(f"{file} exists and edgeclf did not write it; choose another --plots.")
    with staging(folder / "plots") as scratch, matplotlib.rc_context(_STYLE):
        for name, figure in _figures(record, findings, pictures):
            figure.savefig(scratch / f"{name}.png", dpi=150, metadata={"Software": _SOFTWARE})
        for file in earlier:
            file.unlink()
        for file in scratch.iterdir():
            file.replace(folder / file.name)


def _is_ours(file: Path) -> bool:
    try:
        with Image.open(file) as image:
            return image.info.get("Software") == _SOFTWARE
    except OSError:
        return False


def _figures(
    record: Record, findings: Findings, pictures: Pictures | None
) -> Iterator[tuple[str, Figure]]:
    data, predictions = findings.dataset, findings.predictions
    names = [name if len(name) <= 24 else name[:23] + "…" for name in data.classes]
    made = *charts.training_charts(record), *charts.search_charts(record)
    for chart in (*made, charts.pruning_chart(record)):
        if chart:
            yield chart.name, _chart(chart)
    for heatmap in charts.heatmaps(findings):
        yield f"confusion-{heatmap.name}", _heatmap(heatmap, names)
    scores = {side.name: side.scores for side in findings.sides}
    panels = {key: {model: s[key] for model, s in scores.items()} for key in scores["baseline"]}
    yield "precision-recall-f1", _bars(panels, names)
    counts = {split: {"images": count} for split, count in findings.class_counts.items()}
    yield "class-counts", _bars(counts, names)
    if not pictures:
        return
    labels, samples, worst = predictions.labels, predictions.samples, predictions.worst
    yield "samples", _grid(pictures.pixels(samples), [names[labels[i]] for i in samples])
    if len(worst):
        guess, score = predictions.predicted[1], predictions.scores[1].max(axis=1)
        captions = [f"#{i} {names[labels[i]]}\nas {names[guess[i]]} {score[i]:.0%}" for i in worst]
        yield "mistakes", _grid(pictures.pixels(worst), captions)
    yield "pixels", _pixels(pictures.patch(int(samples[0])))
    yield "pca", _chart(charts.pca_chart(pictures.projection(), labels, names))


def _chart(chart: charts.Chart) -> Figure:
    figure = Figure((7, 4.5))
    axes = figure.add_subplot(title=chart.title, xlabel=chart.x.title, ylabel=chart.y.title)
    lines = [
        axes.plot(*zip(*series.points, strict=True), color=series.colour, **_MARKS[series.mark])[0]
        for series in chart.series
    ]
    axes.set_xscale("log" if chart.x.log else "linear")
    axes.set_xticks(chart.x.ticks, [f"{tick:g}" for tick in chart.x.ticks])
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    if len(lines) <= charts.MAX_NAMED_CLASSES:
        figure.legend(lines, [series.name for series in chart.series], loc="outside right upper")
    return figure


def _heatmap(heatmap: charts.Heatmap, names: Sequence[str]) -> Figure:
    count = len(names)
    figure = Figure((min(16, 5 + count / 7),) * 2)
    axes = figure.add_subplot(title=heatmap.title, xlabel="Predicted", ylabel="True")
    colours = np.zeros((count, count, 4), np.float32)
    for cell in heatmap.cells:
        colours[cell.true, cell.predicted] = to_rgba(cell.colour, cell.strength)
        if count <= charts.MAX_NUMBERED_CLASSES:
            ink = "white" if cell.strength > 0.7 else "black"
            axes.text(cell.predicted, cell.true, cell.text, ha="center", va="center", color=ink)
    axes.imshow(colours, interpolation="nearest")
    if count <= _MAX_TICKS:
        axes.set_xticks(range(count), names, rotation=90)
        axes.set_yticks(range(count), names)
    return figure


def _bars(panels: dict[str, dict[str, Any]], names: Sequence[str]) -> Figure:
    figure, rows = Figure((9, min(24, 1.5 + len(names) / 4))), np.arange(len(names))
    row_of_axes: NDArray[Any] = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, series) in zip(row_of_axes, panels.items(), strict=True):
        height, colours = 0.8 / len(series), (charts.GREY, charts.BLUE)[-len(series) :]
        for n, (values, colour) in enumerate(zip(series.values(), colours, strict=True)):
            axes.barh(rows - 0.4 + n * height, values, height, align="edge", color=colour)
        axes.set(title=title, ylim=(len(names) - 0.5, -0.5))
    if len(names) <= _MAX_TICKS:
        axes.set_yticks(rows, names)
    figure.legend(axes.containers, series, loc="outside lower center", ncols=2)
    return figure


def _show(axes: Any, pixels: Pixels) -> None:
    axes.imshow(pixels, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
    axes.set_axis_off()


def _grid(images: Pixels, captions: Sequence[str]) -> Figure:
    columns = min(8, len(images))
    rows = math.ceil(len(images) / columns)
    figure = Figure((1.4 * columns, 1.6 * rows))
    for place, (image, caption) in enumerate(zip(images, captions, strict=True), 1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_title(caption, fontsize=8)
        _show(axes, image)
    return figure


def _pixels(patch: Patch) -> Figure:
    figure = Figure((8, 8.3))
    axes = figure.add_subplot(title=f"#{patch.id}, from row {patch.top} and column {patch.left}")
    _show(axes, patch.pixels)
    for row, column in np.ndindex(patch.pixels.shape[:2]):
        ink = "black" if patch.pixels[row, column].mean() > 127 else "white"
        text = "\n".join(patch.texts(row, column))
        axes.text(column, row, text, ha="center", va="center", color=ink, fontsize=6)
    return figure
