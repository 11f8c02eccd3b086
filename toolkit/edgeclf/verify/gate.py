"""The gate's limits, its checks on models' answers, and its verdict."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from edgeclf.data.dataset import Split
from edgeclf.errors import InputError
from edgeclf.runtimes.runner import Runner, Scores
from edgeclf.verify.drift import Drift, Labels, Loss, compare, precision, recall

MAX_DISAGREEMENT, FREE_DISAGREEMENTS = 2.0, 3
AGREEMENT, SINCE_RELEASE = "agrees with TFLite", " since release"


@dataclass(frozen=True)
class Limits:
    """Drops are in points, `min_accuracy` in percent, and `flash` and `ram` in bytes.

    `max_slowdown` is a ratio of latencies: to the last release if there is one, or the baseline.
    """

    max_drop: float = 1.0
    max_class_drop: float = 5.0
    min_accuracy: float | None = None
    flash: int | None = None
    ram: int | None = None
    max_slowdown: float | None = None


@dataclass(frozen=True)
class Check:
    """One test of one `file`. `detail` gives what was `observed` beside its `limit`, in words."""

    name: str
    file: str
    passed: bool
    detail: str
    observed: float | None = None
    limit: float | None = None


@dataclass(frozen=True)
class Diagnosis:
    """Why the gate failed: a fixed name for the `cause`, the evidence, and what would help."""

    cause: str
    explanation: str
    advice: str


@dataclass(frozen=True, eq=False)
class Answers:
    """The class that a file picks for each image, and how often the first place was tied."""

    file: str
    predicted: Labels
    ties: int


def class_scores(runner: Runner, split: Split, classes: Sequence[str], name: str = "") -> Scores:
    scores = runner.probabilities(split.images)
    if scores.shape[1] != len(classes):
        raise InputError(
            f"{name or runner.name} has {scores.shape[1]} classes and the data {len(classes)}; "
            "check --data, or name the model's classes with --labels."
        )
    return scores


def answers(file: str, runner: Runner, split: Split, classes: Sequence[str]) -> Answers:
    """Run a model. A tie goes to the lowest index."""
    scores = class_scores(runner, split, classes)
    firsts = np.count_nonzero(scores == scores.max(axis=1, keepdims=True), axis=1)
    return Answers(file, scores.argmax(axis=1), int(np.count_nonzero(firsts > 1)))


@dataclass(frozen=True, eq=False)
class Comparison:
    """A `candidate` against its `reference`. `files` names the images, if they have names."""

    reference: Answers
    candidate: Answers
    classes: tuple[str, ...]
    labels: Labels
    files: tuple[str, ...] | None = None

    @cached_property
    def drift(self) -> Drift:
        before, after = self.reference.predicted, self.candidate.predicted
        return compare(self.labels, before, after, len(self.classes))

    def holds(self, limits: Limits) -> bool:
        return self.drift.holds(limits.max_drop, limits.max_class_drop)

    def changed(self) -> list[dict[str, Any]]:
        """The images that changed class; those that became wrong come first."""
        before, after = self.reference.predicted, self.candidate.predicted
        moved = np.flatnonzero(before != after)
        return [
            {
                "id": int(i),
                "file": self.files[i] if self.files else None,
                "label": self.classes[self.labels[i]],
                "before": self.classes[before[i]],
                "after": self.classes[after[i]],
            }
            for i in sorted(moved, key=lambda i: before[i] != self.labels[i])
        ]

    def checks(self, limits: Limits, suffix: str = "") -> Iterator[Check]:
        """Accuracy, every class's recall, and every confusion cell. `suffix` ends their names."""
        drift, file, limit = self.drift, self.candidate.file, limits.max_class_drop
        loss = drift.accuracy_loss
        yield Check(
            "accuracy drop" + suffix,
            file,
            loss.points <= limits.max_drop,
            f"{describe(loss)}, limit {limits.max_drop:g}",
            loss.points,
            limits.max_drop,
        )
        diagonal = np.eye(len(self.classes), dtype=bool)
        for name, family, failures in (
            ("class recall drop", diagonal, drift.class_failures(limit)),
            ("confusion cell rise", ~diagonal, drift.cell_failures(limit)),
        ):
            largest = divmod(int(np.where(family, drift.losses, -np.inf).argmax()), len(family))
            true, predicted = failures[0] if failures else largest
            loss = drift.loss(true, predicted)
            where = " as ".join(repr(self.classes[i]) for i in dict.fromkeys((true, predicted)))
            detail = f"{where}, {describe(loss)}, limit {limit:g}"
            if len(failures) > 1:
                detail += f"; and {len(failures) - 1} more"
            elif not failures and loss.points > limit:
                detail += "; within chance"
            yield Check(name + suffix, file, not failures, detail, loss.points, limit)

    def to_json(self, *, full: bool) -> dict[str, Any]:
        drift = self.drift
        summary = {
            "file": self.candidate.file,
            "reference": self.reference.file,
            "reference_accuracy": drift.accuracies[0],
            "accuracy": drift.accuracies[1],
            "drop": drift.accuracy_loss.points,
            "drop_interval": list(drift.accuracy_loss.interval),
            "agreement": drift.agreement,
            "ties": self.candidate.ties,
        }
        if not full:
            return summary
        shares = {
            "reference_recall": recall(drift.before),
            "recall": recall(drift.after),
            "reference_precision": precision(drift.before),
            "precision": precision(drift.after),
        }
        return summary | {
            "classes": [
                {"name": name, "images": loss.images}
                | {key: _number(values[i]) for key, values in shares.items()}
                | {"drop": loss.points, "drop_interval": list(loss.interval)}
                for i, name in enumerate(self.classes)
                for loss in [drift.loss(i, i)]
            ],
            "reference_confusion": drift.before.tolist(),
            "confusion": drift.after.tolist(),
            "confusion_difference": (drift.after - drift.before).tolist(),
            "changed": self.changed(),
        }


def format_agreement(tflite: Answers, onnx: Answers) -> Check:
    images = len(tflite.predicted)
    count = int(np.count_nonzero(tflite.predicted != onnx.predicted))
    share = 100 * count / images
    return Check(
        AGREEMENT,
        onnx.file,
        share <= MAX_DISAGREEMENT or count <= FREE_DISAGREEMENTS,
        f"differs on {count:,} of {images:,} images ({share:.2f}%), limit {MAX_DISAGREEMENT:g}%",
        share,
        MAX_DISAGREEMENT,
    )


@dataclass(frozen=True, eq=False)
class Verdict:
    """The first comparison is the main file's with the baseline.

    There is none when a bundle's files are too damaged to run, and the accuracies are then NaN.
    """

    name: str
    limits: Limits
    checks: tuple[Check, ...]
    comparisons: tuple[Comparison, ...] = ()
    notes: tuple[str, ...] = ()
    diagnosis: Diagnosis | None = None

    @property
    def failures(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if not check.passed)

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def baseline_accuracy(self) -> float:
        return self.comparisons[0].drift.accuracies[0] if self.comparisons else math.nan

    @property
    def accuracy(self) -> float:
        return self.comparisons[0].drift.accuracies[1] if self.comparisons else math.nan

    @property
    def images(self) -> int:
        return self.comparisons[0].drift.images if self.comparisons else 0

    def to_json(self, *, full: bool = False) -> dict[str, Any]:
        """`full` adds classes, matrices and changed images, which a manifest leaves out."""
        return {
            "name": self.name,
            "passed": self.passed,
            "images": self.images,
            "baseline_accuracy": _number(self.baseline_accuracy),
            "accuracy": _number(self.accuracy),
            "limits": asdict(self.limits),
            "checks": [asdict(check) for check in self.checks],
            "comparisons": [comparison.to_json(full=full) for comparison in self.comparisons],
            "notes": list(self.notes),
            "diagnosis": asdict(self.diagnosis) if self.diagnosis else None,
        }


def describe(loss: Loss) -> str:
    low, high = loss.interval
    return f"{loss.points:.2f} points (95%: {low:.2f} to {high:.2f})"


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
