"""Teach a Graph to answer as its teacher does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.contract import InputContract
from edgeclf.data.dataset import Images, Split
from edgeclf.data.scaling import to_float
from edgeclf.graph.model import Graph
from edgeclf.recipe import Augment, Student
from edgeclf.training.backend import tf
from edgeclf.training.batches import Length, batches
from edgeclf.training.network import Network
from edgeclf.training.optimizer import Muon

BATCH = 128
_TEMPERATURE = 3.0
RATE, _TEACHER_SHARE = 0.025, 0.2
_WARM_UP, _SMOOTHING = 0.05, 0.05
_ENOUGH_IMAGES, _MOST_BLENDED_VALUES = 30_000, 2**27


@dataclass(frozen=True, eq=False)
class Lesson:
    """Training images with the teacher's logits. A blend of two images has the label -1."""

    images: Images
    labels: NDArray[np.int64]
    logits: NDArray[np.float32]
    contract: InputContract
    augment: Augment
    teacher: float = _TEACHER_SHARE

    def loss(self, student: Any, teacher: Any, labels: Any) -> Any:
        """Σ a T² CE(softmax(teacher / T), student / T) + (1 − a) CE(label, student).

        Without a teacher the labels are smoothed, which does some of a teacher's work.
        """
        soft = tf.nn.softmax(teacher / _TEMPERATURE) * tf.nn.log_softmax(student / _TEMPERATURE)
        classes, smoothing = student.shape[-1], 0 if self.teacher else _SMOOTHING
        truth = tf.one_hot(labels, classes) * (1 - smoothing) + smoothing / classes
        hard = truth * tf.nn.log_softmax(student)
        return -tf.reduce_sum(self.teacher * _TEMPERATURE**2 * soft + (1 - self.teacher) * hard)

    def for_student(self, student: Student) -> "Lesson":
        """Blends have no label, so they go if the teacher does."""
        count = None if student.teacher else np.count_nonzero(self.labels >= 0)
        images, labels, logits = self.images[:count], self.labels[:count], self.logits[:count]
        return Lesson(images, labels, logits, self.contract, student.augment, student.teacher)


def logits_of(graph: Graph, images: Images, contract: InputContract) -> NDArray[np.float32]:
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
        share = random.random((len(blends), 1, 1, 1), np.float32) / 2
        blends[:] = first * (1 - share) + second * share + 0.5 * (contract.dtype == "uint8")
    labels = np.concatenate([train.labels, np.full(count, -1)])
    return Lesson(images, labels, logits_of(teacher, images, contract), contract, augment)


def distil(
    network: Network,
    lesson: Lesson,
    length: Length,
    seed: int,
    advance: Callable[[float], object] = lambda share: None,
    rate: float = RATE,
) -> int:
    """Train in place, at a rate that warms up and falls linearly to zero. Return the steps taken.

    `advance` is told each share of the training as it is done.
    """
    optimizer = Muon(network, to_float(lesson.images[:BATCH], lesson.contract))

    def train(inputs: Any, logits: Any, labels: Any, rates: Any, first: Any) -> None:
        def step(i: Any) -> Any:
            network.before_step(first + i)
            with tf.GradientTape() as tape:
                loss = lesson.loss(network(inputs[i]), logits[i], labels[i]) / BATCH
            optimizer.apply(tape.gradient(loss, optimizer.variables), rates[i])
            return [i + 1]

        tf.while_loop(lambda i: i < tf.size(rates), step, [0], parallel_iterations=1)

    run = tf.function(train, autograph=False).get_concrete_function(
        tf.TensorSpec((None, BATCH, *lesson.contract.shape)),
        tf.TensorSpec((None, BATCH, lesson.logits.shape[1])),
        tf.TensorSpec((None, BATCH), tf.int64),
        tf.TensorSpec((None,)),
        tf.TensorSpec((), tf.int32),
    )
    done, told = 0, 0.0
    stream = batches(lesson.images, lesson.contract, lesson.augment, BATCH, length, seed)
    for inputs, at, shares in stream:
        rates = rate * np.minimum(shares / _WARM_UP, (1 - shares) / (1 - _WARM_UP))
        run(
            *map(
                tf.constant, (inputs, lesson.logits[at], lesson.labels[at], np.float32(rates), done)
            )
        )
        advance(shares[-1] - told)
        done, told = done + len(at), shares[-1]
    return done
