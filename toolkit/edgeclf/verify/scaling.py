"""Find the input range that a float model was trained on, from how it does on labelled images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.contract import InputContract, Scaling
from edgeclf.data.dataset import Split
from edgeclf.data.splits import stratified_sample
from edgeclf.errors import InputError, some
from edgeclf.progress import say
from edgeclf.runtimes.runner import NotANumber, open_runner
from edgeclf.verify.drift import Counts, Loss, confusion, near_chance, reordering
from edgeclf.verify.gate import class_scores

# Keras's `preprocess_input`, in its "torch" and "caffe" modes.
_IMAGENET = (
    Scaling(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)),
    Scaling(high=255, mean=(103.939, 116.779, 123.68), bgr=True),
)
_FLOOR = 1e-7
_SMOOTHING = 0.05
_PLAINLY_WRONG = 10


@dataclass(frozen=True, eq=False)
class _Trial:
    scaling: Scaling
    log_scores: NDArray[np.float64]
    labels: NDArray[np.int64]

    @property
    def right(self) -> NDArray[np.bool_]:
        return np.asarray(self.log_scores.argmax(axis=1) == self.labels)

    @property
    def matrix(self) -> Counts:
        return confusion(self.labels, self.log_scores.argmax(axis=1), self.log_scores.shape[1])

    @property
    def span(self) -> float:
        return abs(self.scaling.high - self.scaling.low) / max(self.scaling.std)

    def __str__(self) -> str:
        return f"{self.right.mean():.1%} with {as_options(self.scaling)}"

    def lead(self, other: "_Trial") -> Loss:
        ours, theirs = self.right, other.right
        return Loss(int((ours & ~theirs).sum()), int((theirs & ~ours).sum()), len(ours))

    def beats(self, other: "_Trial") -> bool:
        """By accuracy if that is clear, and otherwise by likelihood.

        A ReLU network picks much the same classes at 0..1 as at 0..255, but is sure of everything
        or of nothing at the wrong one. Between ranges of like width, confidence says little.
        """
        for lead, result in ((self.lead(other), True), (other.lead(self), False)):
            if lead.p_value < 0.01 and lead.points > 1:
                return result
        alike = 1 / 8 < self.span / other.span < 8
        loss = _Trial.tempered_loss if alike else _Trial.smoothed_loss
        gap = loss(other) - loss(self)
        return bool(gap.mean() > max(0.05, 2.5 * gap.std() / len(gap) ** 0.5))

    def smoothed_loss(self) -> NDArray[np.float64]:
        """Cross-entropy with smoothed labels, which charges for absurd confidence when right."""
        true = self.log_scores[np.arange(len(self.labels)), self.labels]
        return np.asarray(-(1 - _SMOOTHING) * true - _SMOOTHING * self.log_scores.mean(axis=1))

    def tempered_loss(self) -> NDArray[np.float64]:
        return tempered_loss(self.log_scores, self.labels)


def tempered_loss(logits: NDArray[Any], labels: NDArray[np.int64]) -> NDArray[np.float64]:
    """Cross-entropy at the best temperature, which takes confidence out of a comparison."""
    losses = [
        np.logaddexp.reduce(scaled, axis=1) - scaled[np.arange(len(scaled)), labels]
        for scaled in (logits * factor for factor in np.geomspace(1 / 8, 64, 73))
    ]
    return np.asarray(min(losses, key=np.mean))


def find_scaling(
    model: Path | bytes,
    sample: Split,
    classes: Sequence[str],
    contract: InputContract,
    given: Scaling | None,
    name: str = "The model",
) -> Scaling:
    """The scaling that `model` wants: `given`, with its range found if it states none.

    Raises InputError if no range is clearly best, if a stated one is plainly wrong, if the model
    is near chance, or if its classes are in another order.
    """
    base = given or Scaling()
    if {len(base.mean), len(base.std)} - {1, contract.channels}:
        raise InputError(f"--mean and --std take 1 number, or {contract.channels}: one a channel.")
    if not len(sample):
        raise InputError(f"There are no labelled images to try {name} on; give some with --data.")
    count = 1000 if contract.height * contract.width <= 64 * 64 else 300
    sample = sample.take(stratified_sample(sample.labels, min(count, len(sample)), seed=0))

    def attempt(scaling: Scaling) -> _Trial:
        runner = open_runner(model, contract.model_copy(update={"scaling": scaling}), foreign=True)
        try:
            scores = class_scores(runner, sample, classes, name).astype(np.float64)
        except NotANumber:
            scores = np.full((len(sample), len(classes)), 1 / len(classes))
        return _Trial(scaling, np.log(np.maximum(scores, _FLOOR)), sample.labels)

    port = open_runner(model, contract).input
    takes_pixels = port.dtype in ("int8", "uint8") and not port.scale
    ranges = [] if takes_pixels else usual_ranges(contract, base)
    stated = "low" in base.model_fields_set or not ranges
    presets = list(_IMAGENET) if ranges and not given and contract.channels == 3 else []
    trials = {s: attempt(s) for s in dict.fromkeys([base] * stated + ranges + presets)}
    _check_order(name, list(trials.values()), classes)
    best = max(trials.values(), key=lambda trial: trial.right.sum())
    if near_chance(best.matrix):
        raise InputError(
            f"{name} is near chance on these images: at best {best}.\n"
            "Check --data, --labels, and --input-range, --mean, --std and --bgr."
        )
    if stated:
        lead = best.lead(trials[base])
        if lead.points > _PLAINLY_WRONG and lead.p_value < 0.01:
            raise InputError(f"{name} scores {trials[base]}, but {best}; use that input range.")
        return base
    winner = _winner(name, [trials[s] for s in ranges], [trials[s] for s in presets])
    say(f"Input range: {winner}, the clear best on {len(sample):,} labelled images.")
    return winner.scaling


def usual_ranges(contract: InputContract, base: Scaling) -> list[Scaling]:
    """`base` with each range that models are commonly trained on; none for float data."""
    white = contract.white
    ends = dict.fromkeys([(0, 1), (-1, 1), (0, 255), (0, white), (0, white / 255)])
    return [
        Scaling(low=low, high=high, mean=base.mean, std=base.std, bgr=base.bgr)
        for low, high in (ends if contract.dtype == "uint8" else ())
    ]


def as_options(scaling: Scaling) -> str:
    """A scaling as a user would type it."""
    words = [f"--input-range {scaling.low:g},{scaling.high:g}"]
    for option, values, plain in (("--mean", scaling.mean, 0), ("--std", scaling.std, 1)):
        if set(values) != {plain}:
            words.append(f"{option} {','.join(f'{value:g}' for value in values)}")
    return " ".join(words + ["--bgr"] * scaling.bgr)


def name_moves(moves: dict[int, int], classes: Sequence[str]) -> str:
    """What a model answers for each class that a `reordering` moves."""
    return some([f"{classes[column]!r} for {classes[row]!r}" for row, column in moves.items()], 10)


def _check_order(name: str, trials: list[_Trial], classes: Sequence[str]) -> None:
    """Judge the order under the scaling that does best once the order is put right."""

    def put_right(matrix: Counts) -> tuple[int, dict[int, int]]:
        moves = reordering(matrix)
        return sum(int(row[moves.get(i, i)]) for i, row in enumerate(matrix)), moves

    right, moves = max((put_right(trial.matrix) for trial in trials), key=lambda pair: pair[0])
    if moves:
        raise InputError(
            f"{name} has another class order than the data, a permutation: it answers "
            f"{name_moves(moves, classes)}.\nIn its own order it scores "
            f"{right / len(trials[0].labels):.1%}; list its classes in that order with --labels."
        )


def _winner(name: str, ranges: list[_Trial], presets: list[_Trial]) -> _Trial:
    """ImageNet's scalings resemble the plain ones, so they count only where they beat them all."""
    rivals = [preset for preset in presets if all(map(preset.beats, ranges))] or ranges
    for trial in rivals:
        if all(trial.beats(other) for other in rivals if other is not trial):
            return trial
    scores = "; ".join(map(str, rivals))
    raise InputError(
        f"No input range is clearly best for {name}: {scores}.\n"
        "Give the one that it was trained on with --input-range."
    )
