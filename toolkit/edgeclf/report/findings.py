"""What a report shows, measured once for the page and the PNG files alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edgeclf.bench.api import Timing, bench_files
from edgeclf.bundle import Bundle
from edgeclf.data.dataset import Dataset
from edgeclf.graph.model import Graph
from edgeclf.graph.read import read_graph
from edgeclf.report.predictions import Predictions, predict
from edgeclf.runtimes.runner import open_runner
from edgeclf.verify.drift import Counts, Drift, precision, recall
from edgeclf.verify.gate import Verdict

_SECONDS_OF_TIMING = 0.1


@dataclass(frozen=True, eq=False)
class Side:
    """The baseline or the exported model. `name` is `baseline`, `int8` or `float`."""

    name: str
    file: Path
    graph: Graph
    timing: Timing
    confusion: Counts

    @property
    def scores(self) -> dict[str, NDArray[np.float64]]:
        """Shares for each class; NaN where there is nothing to divide by."""
        matrix = self.confusion
        with np.errstate(invalid="ignore"):
            f1 = 2 * matrix.diagonal() / (matrix.sum(axis=0) + matrix.sum(axis=1))
        return {"Precision": precision(matrix), "Recall": recall(matrix), "F1": f1}


@dataclass(frozen=True, eq=False)
class Findings:
    """`sides` are the baseline, then the exported `.tflite`."""

    dataset: Dataset
    drift: Drift
    sides: tuple[Side, Side]
    predictions: Predictions

    @property
    def class_counts(self) -> dict[str, NDArray[np.intp]]:
        data = self.dataset
        splits = {"Training": data.train, "Validation": data.val, "Test": data.test}
        return {
            name: np.bincount(split.labels, minlength=len(data.classes))
            for name, split in splits.items()
            if len(split)
        }


def gather(
    bundle: Bundle, dataset: Dataset, verdict: Verdict, timings: Sequence[Timing] = ()
) -> Findings:
    """`timings` are matched by file name; without both files' at one thread, they are measured."""
    files = bundle.baseline, bundle.tflite
    drift = next(c.drift for c in verdict.comparisons if c.candidate.file == bundle.tflite.name)
    timed = {timing.file.name: timing for timing in timings if timing.threads == 1}
    if not all(file.name in timed for file in files):
        timed = {t.file.name: t for t in bench_files(files, seconds=_SECONDS_OF_TIMING)}
    names, matrices = ("baseline", bundle.manifest.precision), (drift.before, drift.after)
    before, after = (
        Side(name, file, read_graph(file), timed[file.name], matrix)
        for name, file, matrix in zip(names, files, matrices, strict=True)
    )
    runners = [open_runner(file, bundle.manifest.input) for file in files]
    return Findings(dataset, drift, (before, after), predict(runners, dataset.test))
