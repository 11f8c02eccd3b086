"""Classical models on the raw pixels: the yardstick that a network has to beat."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edgeclf.contract import SplitPlan
from edgeclf.data.load import load_dataset
from edgeclf.data.preprocess import fit
from edgeclf.data.splits import stratified_sample
from edgeclf.errors import InputError
from edgeclf.progress import progress

FOLDS = 5
MAX_VALUES = 1024
MAX_SAMPLE = 20_000
"""The SVM's kernel matrix grows with the square of this."""


@dataclass(frozen=True)
class Score:
    """The mean and standard deviation of accuracy over the folds, as shares."""

    model: str
    accuracy: float
    spread: float


@dataclass(frozen=True)
class Baselines:
    """`images` of the `training_images` were used, at `shape`."""

    source: str
    images: int
    training_images: int
    shape: tuple[int, ...]
    folds: int
    scores: tuple[Score, ...]


def cross_validate(data: str | Path, *, sample: int = 5000, seed: int = 0) -> Baselines:
    """Score logistic regression and an RBF SVM on standardised pixels of the training split.

    At most `sample` images are used, stratified, and scaled down to at most 1,024 values each.
    """
    from sklearn.dummy import DummyClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics.pairwise import rbf_kernel
    from sklearn.model_selection import StratifiedKFold
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    if sample > MAX_SAMPLE:
        raise InputError(f"--sample is {sample:,}, and the limit is {MAX_SAMPLE:,}.")
    dataset = load_dataset(data, plan=SplitPlan(validation="none"))
    chosen = dataset.train.take(stratified_sample(dataset.train.labels, sample, seed))
    labels = chosen.labels
    if np.count_nonzero(np.bincount(labels) >= FOLDS) < 2:
        raise InputError(
            f"{FOLDS}-fold cross-validation needs two classes with {FOLDS} training images each, "
            f"and {dataset.source} gives fewer; add images, or raise --sample."
        )
    height, width, channels = chosen.images.shape[1:]
    scale = min(1, (MAX_VALUES / (height * width * channels)) ** 0.5)
    size = max(1, int(height * scale)), max(1, int(width * scale))
    images = fit(chosen.images, size, None, dataset.source)
    features = images.reshape(len(images), -1).astype(np.float32)
    models = {
        "commonest class": DummyClassifier(),
        "logistic regression": LogisticRegression(max_iter=200),
        # As one matrix product, the kernel is many times faster than libsvm's own.
        "RBF SVM": SVC(kernel=rbf_kernel),
    }
    scores: dict[str, list[float]] = {name: [] for name in models}
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=seed)
    with progress("Cross-validating", FOLDS) as advance, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="sklearn")  # Rare classes; the iteration limit.
        for train, held in folds.split(features, labels):
            scaled = StandardScaler().fit(features[train]).transform(features)
            for name, model in models.items():
                model.fit(scaled[train], labels[train])
                scores[name].append(model.score(scaled[held], labels[held]))
            advance()
    results = (Score(name, float(np.mean(s)), float(np.std(s))) for name, s in scores.items())
    return Baselines(
        dataset.source, len(labels), len(dataset.train), images.shape[1:], FOLDS, tuple(results)
    )
