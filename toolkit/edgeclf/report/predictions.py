"""Both models' answers for each test image, and which images a page of limited size keeps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edgeclf.data.dataset import Split
from edgeclf.runtimes.runner import Runner

Indices = NDArray[np.intp]
MAX_CLASSES_AN_IMAGE = 12
_WORST_MISTAKES = 24
_MIN_SAMPLES, _MAX_SAMPLES = 40, 100
_MISTAKES_FOR_EACH_RIGHT = 3
_IMAGES_AT_ONCE = 2048


@dataclass(frozen=True, eq=False)
class Predictions:
    """`scores` is (model, image, k), the baseline first, for the classes in `classes` (image, k).

    Those are the true class, each model's answer and the likeliest others, in class order.
    """

    labels: NDArray[np.int64]
    classes: Indices
    scores: NDArray[np.float32]

    @property
    def predicted(self) -> Indices:
        """(model, image). A tie goes to the lowest class."""
        return np.take_along_axis(self.classes, self.scores.argmax(axis=2).T, axis=1).T

    @property
    def worst(self) -> Indices:
        """The exported model's most confident mistakes; at a tie, the baseline's decides."""
        wrong = np.flatnonzero(self.predicted[1] != self.labels)
        before, after = self.scores[:, wrong, self.scores[1, wrong].argmax(axis=1)]
        return wrong[np.lexsort((-before, -after))][:_WORST_MISTAKES]

    @property
    def samples(self) -> Indices:
        """The first images of each class, the classes taking turns."""
        count = np.clip(self.labels.max() + 1, _MIN_SAMPLES, _MAX_SAMPLES)
        return _in_turns(np.arange(len(self.labels)), self.labels)[:count]

    def by_interest(self) -> Indices:
        """Every image, ordered so that any prefix is a sample that favours the mistakes.

        After the worst mistakes and the samples, three places in four go to changed predictions
        and then to other wrong ones, and the fourth to a right one. Confusion cells take turns.
        """
        before, after = self.predicted
        changed, wrong = before != after, after != self.labels
        cells = self.labels * (self.classes.max() + 1) + after
        changes, mistakes, rights = (
            _in_turns(np.flatnonzero(mask), cells)
            for mask in (changed, wrong & ~changed, ~wrong & ~changed)
        )
        mistakes = np.concatenate([changes, mistakes])
        place = np.empty(len(cells))
        place[mistakes] = np.arange(len(mistakes)) / _MISTAKES_FOR_EACH_RIGHT
        place[rights] = np.arange(len(rights))
        place[self.worst] = place[self.samples] = -1
        return np.argsort(place, kind="stable")


def _in_turns(images: Indices, groups: NDArray[np.int64]) -> Indices:
    """The first of `images` in each group, then the second in each, and so on."""
    grouped = images[np.argsort(groups[images], kind="stable")]
    turn = np.arange(len(grouped)) - np.searchsorted(groups[grouped], groups[grouped])
    return grouped[np.argsort(turn, kind="stable")]


def predict(runners: Sequence[Runner], test: Split) -> Predictions:
    classes, kept = [], []
    for start in range(0, len(test), _IMAGES_AT_ONCE):
        part = slice(start, start + _IMAGES_AT_ONCE)
        scores = np.stack([runner.probabilities(test.images[part]) for runner in runners])
        interest = scores.max(axis=0)
        for needed in (test.labels[part], *scores.argmax(axis=2)):
            interest[np.arange(len(needed)), needed] = np.inf
        classes.append(np.sort(np.argsort(-interest)[:, :MAX_CLASSES_AN_IMAGE]))
        kept.append(np.take_along_axis(scores, classes[-1][None], axis=2))
    return Predictions(test.labels, np.concatenate(classes), np.concatenate(kept, axis=1))
