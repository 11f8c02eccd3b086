"""A verdict as tables of plain text, which the terminal and Markdown both show."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edgeclf.verify.drift import Loss, precision, recall
from edgeclf.verify.gate import Verdict

MAX_CLASSES, MAX_IMAGES = 10, 10


@dataclass(frozen=True)
class Table:
    """The first `text_columns` columns are text, and the rest numbers."""

    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    text_columns: int = 1


def headline(verdict: Verdict) -> str:
    if verdict.passed:
        return (
            f"Gate passed: {verdict.accuracy:.2%} against the baseline's "
            f"{verdict.baseline_accuracy:.2%} on {verdict.images:,} images."
        )
    return f"Gate FAILED: {len(verdict.failures)} of {len(verdict.checks)} checks."


def accuracy_table(verdict: Verdict) -> Table:
    rows: list[tuple[str, ...]] = []
    for index, each in enumerate(verdict.comparisons):
        before, after = each.drift.accuracies
        if not index or each.reference is not verdict.comparisons[index - 1].reference:
            rows.append(
                (each.reference.file, f"{before:.2%}", "", "", "", f"{each.reference.ties}")
            )
        cells = f"{after:.2%}", *_drop(each.drift.accuracy_loss), f"{each.drift.agreement:.2%}"
        rows.append((each.candidate.file, *cells, f"{each.candidate.ties}"))
    header = "file", "accuracy", "drop", "95% interval", "agreement", "ties"
    return Table(f"Accuracy on {verdict.images:,} test images; drops are in points", header, rows)


def detail_tables(verdict: Verdict) -> Iterator[Table]:
    """Classes, confusion matrices and changed images, for the first comparison that fails."""
    comparison = min(verdict.comparisons, key=lambda each: each.holds(verdict.limits))
    drift, classes = comparison.drift, comparison.classes
    first, second = comparison.reference.file, comparison.candidate.file
    worse = drift.losses.clip(0)
    shown = np.sort(np.argsort(-worse.max(axis=0), kind="stable")[:MAX_CLASSES])
    which = f" (the {len(shown)} of {len(classes)} that moved most)" * (len(shown) < len(classes))
    shares = [measure(m) for measure in (recall, precision) for m in (drift.before, drift.after)]
    rows: list[tuple[str, ...]] = []
    for i in shown:
        was, now, was_precise, now_precise = (_percent(share[i]) for share in shares)
        loss = drift.loss(i, i)
        cells = f"{was} > {now}", *_drop(loss), f"{was_precise} > {now_precise}"
        rows.append((classes[i], str(loss.images), *cells))
    header = "class", "images", "recall %", "drop", "95% interval", "precision %"
    yield Table(f"Classes{which}, from {first} to {second}", header, rows)
    names = {i: classes[i] if classes[i] == str(i) else f"{i} {classes[i]}" for i in shown}
    for title, matrix, sign in (
        (f"Confusion of {first}; rows are true classes", drift.before, ""),
        (f"Confusion of {second}", drift.after, ""),
        ("Difference", drift.after - drift.before, "+"),
    ):
        rows = [
            (names[i], *(f"{n:{sign}d}" if n else "." for n in matrix[i, shown])) for i in shown
        ]
        yield Table(title, ("", *map(str, shown)), rows)
    if changed := comparison.changed():
        rows = [
            (str(image["file"] or image["id"]), image["label"], image["before"], image["after"])
            for image in changed[:MAX_IMAGES]
        ]
        title = f"Images that changed class: {len(changed):,}"
        title += f"; the first {MAX_IMAGES} (--json has all)" * (len(changed) > MAX_IMAGES)
        yield Table(title, ("image", "label", first, second), rows, text_columns=4)


def _drop(loss: Loss) -> tuple[str, str]:
    low, high = loss.interval
    return (f"{loss.points:.2f}", f"{low:.2f} to {high:.2f}") if loss.images else ("-", "-")


def _percent(share: float) -> str:
    return "-" if math.isnan(share) else f"{100 * share:.1f}"
