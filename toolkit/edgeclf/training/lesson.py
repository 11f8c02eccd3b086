"""What a network is taught: images, their labels, and a teacher's answers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.contract import InputContract
from edgeclf.data.dataset import Images, Split
from edgeclf.data.scaling import to_float
from edgeclf.graph.model import Graph
from edgeclf.recipe import Augment, Student
from edgeclf.runtimes.runner import Scores
from edgeclf.training.backend import tf
from edgeclf.training.batches import Length, batches, blended, finishing
from edgeclf.training.network import Network

BATCH = 128
_TEMPERATURE, _TEACHER_SHARE = 3.0, 0.2
_ENOUGH_IMAGES, _MOST_BLENDED_VALUES = 30_000, 2**27

Tutor = Callable[[Images], Scores]


@dataclass(frozen=True, eq=False)
class Lesson:
    """Training images with the teacher's logits. A blend of two images has the label -1.

    A `tutor` gives the logits instead, for each image just as the student sees it. Half of
    those are blends, unless they are warped.
    """

    data: Split
    logits: Scores
    contract: InputContract
    augment: Augment
    teacher: float = _TEACHER_SHARE
    tutor: Tutor | None = None

    def truth(self, indices: NDArray[np.intp]) -> Scores:
        """One-hot labels. Smoothing them would erase from a tutor what it has to teach."""
        one_hot = self.data.labels[indices][..., None] == np.arange(self.logits.shape[1])
        return np.asarray(one_hot, np.float32)

    def loss(self, student: Any, teacher: Any, truth: Any) -> Any:
        """Σ a T² CE(softmax(teacher / T), student / T) + (1 − a) CE(truth, student)."""
        heat = 1 if self.tutor else _TEMPERATURE  # Blends and warps soften its answers.
        soft = tf.nn.softmax(teacher / heat) * tf.nn.log_softmax(student / heat)
        hard = truth * tf.nn.log_softmax(student)
        return -tf.reduce_sum(self.teacher * heat**2 * soft + (1 - self.teacher) * hard)

    def for_student(self, student: Student, tutor: Tutor | None = None) -> "Lesson":
        """The stored blends have no label, so they go if the baseline does not teach."""
        images, labels = self.data.images, self.data.labels
        count = None if student.teacher and not tutor else np.count_nonzero(labels >= 0)
        data, logits = Split(images[:count], labels[:count]), self.logits[:count]
        return Lesson(data, logits, self.contract, student.augment, student.teacher, tutor)

    def steps(self, length: Length, seed: int) -> Iterator[tuple[NDArray[Any], ...]]:
        """For several batches: inputs, the teacher's logits, the truth, and the share done."""
        random = np.random.default_rng((seed, 1))
        for images, at, shares in batches(self.data, self.augment, BATCH, length, seed):
            logits, truth = self.logits[at], self.truth(at)
            if self.tutor and not self.augment.warp and not finishing(shares):
                # The second half of each batch is blended with the first.
                parts = random.random((len(at), BATCH // 2), np.float32) / 2
                (first, second), (ours, theirs) = np.split(images, 2, 1), np.split(truth, 2, 1)
                second[:] = blended(second, first, parts)
                theirs += (ours - theirs) * parts[..., None]
            if self.tutor:
                logits = self.tutor(images.reshape(-1, *self.contract.shape)).reshape(logits.shape)
            yield to_float(images, self.contract), logits, truth, shares


def logits_of(graph: Graph, images: Images, contract: InputContract) -> Scores:
    forward = tf.function(Network(graph).__call__, autograph=False, reduce_retracing=True)
    return np.concatenate(
        [forward(to_float(images[i : i + BATCH], contract)) for i in range(0, len(images), BATCH)]
    )


def prepare_lesson(
    teacher: Graph, train: Split, contract: InputContract, augment: Augment, seed: int
) -> Lesson:
    """Scarce data is filled up with blends, which show how the teacher decides between images."""
    random = np.random.default_rng(seed)
    count = max(0, min(_ENOUGH_IMAGES, _MOST_BLENDED_VALUES // train.images[0].size) - len(train))
    images = np.concatenate([train.images, np.empty((count, *contract.shape), contract.dtype)])
    for start in range(len(train), len(images), BATCH):
        blends = images[start : start + BATCH]
        first, second = train.images[random.integers(len(train), size=(2, len(blends)))]
        blends[:] = blended(first, second, random.random(len(blends), np.float32) / 2)
    labels = np.concatenate([train.labels, np.full(count, -1)])
    return Lesson(Split(images, labels), logits_of(teacher, images, contract), contract, augment)
