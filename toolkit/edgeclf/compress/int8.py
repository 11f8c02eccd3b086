"""The closest int8 form of a float model: plain calibration first, and repairs if it strays."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edgeclf.contract import InputContract
from edgeclf.data.dataset import Dataset
from edgeclf.data.scaling import to_float
from edgeclf.data.splits import stratified_sample
from edgeclf.graph.ends import on_pixels, with_softmax
from edgeclf.graph.equalise import equalise, soften
from edgeclf.graph.read import read_graph
from edgeclf.graph.write import write_graph
from edgeclf.progress import progress
from edgeclf.recipe import Augment
from edgeclf.runtimes.runner import Scores, open_runner
from edgeclf.training.batches import Length
from edgeclf.training.calibrate import Calibration, Ranges, calibrate
from edgeclf.training.distil import distil
from edgeclf.training.lesson import BATCH, prepare_lesson
from edgeclf.training.quantize import quantize
from edgeclf.verify.drift import ALPHA, Drift, compare
from edgeclf.verify.gate import Limits

CALIBRATION_IMAGES = 500
_JUDGING_IMAGES = 2000
_CLOSE = 0.99
_OUTLIERS = 0.0, 0.01, 0.1
_QAT_EPOCHS, _QAT_MIN_STEPS, _QAT_RATE = 3, 300, 0.01


@dataclass(frozen=True, eq=False)
class Int8:
    """An int8 model, and how it differs from its float source on images outside the test split.

    `distance` is the mean share of probability that moved. `source` is the float model, on
    pixels, that `ranges` belong to.
    """

    tflite: bytes
    method: str
    drift: Drift
    distance: float
    source: bytes
    ranges: Ranges

    def strays(self, limits: Limits) -> bool:
        """Whether quantization alone surely loses half of what the gate allows."""
        drift, loss = self.drift, self.drift.accuracy_loss
        lost = loss.points > limits.max_drop / 2 and loss.p_value < ALPHA
        return lost or not drift.holds(math.inf, limits.max_class_drop)


class Quantizer:
    """Takes float models that give logits. With `softmax`, its results give probabilities."""

    def __init__(
        self,
        dataset: Dataset,
        contract: InputContract,
        seed: int,
        images: int = CALIBRATION_IMAGES,
        softmax: bool = True,
    ) -> None:
        self.train, self.contract, self.seed, self.softmax = dataset.train, contract, seed, softmax
        chosen = stratified_sample(self.train.labels, min(images, len(self.train)), seed)
        self.sample = self.train.images[chosen]
        judges = dataset.val if len(dataset.val) >= _JUDGING_IMAGES / 4 else self.train
        count = min(_JUDGING_IMAGES, len(judges))
        self.judges = judges.take(stratified_sample(judges.labels, count, seed + 1))

    def post_training(self, model: bytes) -> Int8:
        attempts = self.attempts(model)
        plain = next(attempts)
        if plain.drift.agreement >= _CLOSE:
            return plain
        return min(plain, *attempts, key=lambda attempt: attempt.distance)

    def rough(self, model: bytes) -> bytes:
        """As large and as fast as the real one, in a fraction of the time."""
        source, pixels = on_pixels(model, self.contract)
        ranges = calibrate(source, to_float(self.sample[:4], pixels)).ranges()
        return quantize(with_softmax(source) if self.softmax else source, ranges, pixels)

    def with_training(self, model: bytes, start: Int8) -> Int8:
        """Quantization-aware training from `start`, with `model` as the teacher."""
        from edgeclf.training.constrained import Rounding

        teacher, pixels = on_pixels(model, self.contract)
        wanted, peaks = self._scores(model), self._calibrate(start.source, pixels).peaks
        # Beside a very loud channel the others round to nothing, and training is a matter of luck.
        softened = write_graph(soften(read_graph(start.source), peaks))
        ranges = self._calibrate(softened, pixels).ranges()
        other = self._judged(softened, ranges, pixels, "softened", wanted)
        start = min(start, other, key=lambda attempt: attempt.distance)
        network = Rounding(read_graph(start.source), start.ranges)
        lesson = prepare_lesson(read_graph(teacher), self.train, pixels, Augment(), self.seed)
        steps = max(_QAT_MIN_STEPS, _QAT_EPOCHS * len(lesson.data) // BATCH)
        with progress("Quantization-aware training", 1) as advance:
            distil(network, lesson, Length(steps), self.seed, advance, _QAT_RATE)
        trained = write_graph(network.to_graph())
        ranges = self._calibrate(trained, pixels).ranges()
        ranges |= network.ranges(to_float(self.sample, pixels))
        return self._judged(trained, ranges, pixels, "quantization-aware training", wanted)

    def attempts(self, model: bytes) -> Iterator[Int8]:
        wanted = self._scores(model)
        source, pixels = on_pixels(model, self.contract)
        for equalised in (False, True):
            measured = self._calibrate(source, pixels)
            for outliers in _OUTLIERS:
                method = "post-training" + ", channels equalised" * equalised
                method += f", {outliers:.0%} of images clipped" * bool(outliers)
                yield self._judged(source, measured.ranges(outliers), pixels, method, wanted)
            if equalised or (graph := read_graph(source)).unsupported:
                return
            source = write_graph(equalise(graph, measured.peaks))

    def _calibrate(self, source: bytes, pixels: InputContract) -> Calibration:
        return calibrate(source, to_float(self.sample, pixels))

    def _scores(self, model: bytes) -> Scores:
        return open_runner(model, self.contract).probabilities(self.judges.images)

    def _judged(
        self, source: bytes, ranges: Ranges, pixels: InputContract, method: str, wanted: Scores
    ) -> Int8:
        tflite = quantize(with_softmax(source) if self.softmax else source, ranges, pixels)
        scores = self._scores(tflite)
        drift = compare(self.judges.labels, wanted.argmax(1), scores.argmax(1), scores.shape[1])
        distance = float(np.abs(scores - wanted).sum(axis=1).mean() / 2)
        return Int8(tflite, method, drift, distance, source, ranges)
