"""Teach a Graph to answer as its teacher does."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.contract import InputContract
from edgeclf.data.dataset import Images, Split
from edgeclf.data.scaling import to_float
from edgeclf.graph.model import Graph
from edgeclf.progress import Advance
from edgeclf.recipe import Augment
from edgeclf.training.backend import tf
from edgeclf.training.batches import batches
from edgeclf.training.network import Network
from edgeclf.training.optimizer import Muon

BATCH = 128
_TEMPERATURE = 3.0
_LABEL_SHARE = 0.8
_WARM_UP = 0.05
_ENOUGH_IMAGES, _MOST_BLENDED_VALUES = 30_000, 2**27


@dataclass(frozen=True, eq=False)
class Lesson:
    """Training images with the teacher's logits. A blend of two images has the label -1."""

    images: Images
    labels: NDArray[np.int64]
    logits: NDArray[np.float32]
    contract: InputContract
    augment: Augment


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
    steps: int,
    rate: float,
    seed: int,
    advance: Advance | None = None,
) -> Graph:
    """Train for `steps` batches, at a rate that warms up to `rate` and falls linearly to zero."""
    optimizer = Muon(network, to_float(lesson.images[:BATCH], lesson.contract))

    @tf.function(autograph=False, reduce_retracing=True)
    def train(inputs: Any, logits: Any, labels: Any, rates: Any, first: Any) -> None:
        def step(i: Any) -> Any:
            network.before_step(first + i)
            with tf.GradientTape() as tape:
                loss = distillation_loss(network(inputs[i]), logits[i], labels[i]) / BATCH
            optimizer.apply(tape.gradient(loss, optimizer.variables), rates[i])
            return [i + 1]

        tf.while_loop(lambda i: i < tf.size(rates), step, [0], parallel_iterations=1)

    share = (np.arange(steps) + 0.5) / steps
    rates = (rate * np.minimum(share / _WARM_UP, (1 - share) / (1 - _WARM_UP))).astype(np.float32)
    run = train.get_concrete_function(
        tf.TensorSpec((None, BATCH, *lesson.contract.shape)),
        tf.TensorSpec((None, BATCH, lesson.logits.shape[1])),
        tf.TensorSpec((None, BATCH), tf.int64),
        tf.TensorSpec((None,)),
        tf.TensorSpec((), tf.int32),
    )
    done = 0
    for inputs, at in batches(lesson.images, lesson.contract, lesson.augment, BATCH, steps, seed):
        arguments = inputs, lesson.logits[at], lesson.labels[at], rates[done : done + len(at)], done
        run(*map(tf.constant, arguments))
        done += len(at)
        if advance:
            advance(len(at))
    return network.to_graph()


def distillation_loss(student: Any, teacher: Any, labels: Any) -> Any:
    """Σ (1 − a) T² CE(softmax(teacher / T), student / T) + a CE(label, student)."""
    soft = tf.nn.softmax(teacher / _TEMPERATURE) * tf.nn.log_softmax(student / _TEMPERATURE)
    hard = tf.one_hot(labels, student.shape[-1]) * tf.nn.log_softmax(student)
    return -tf.reduce_sum((1 - _LABEL_SHARE) * _TEMPERATURE**2 * soft + _LABEL_SHARE * hard)
