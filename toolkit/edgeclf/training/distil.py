"""The training loop for a Graph."""

from collections.abc import Callable
from typing import Any

import numpy as np

from edgeclf.data.scaling import to_float
from edgeclf.training.backend import tf
from edgeclf.training.batches import Length
from edgeclf.training.lesson import BATCH, Lesson
from edgeclf.training.network import Network
from edgeclf.training.optimizer import Muon

RATE = 0.025
_WARM_UP = 0.05
_DECAY, _SHORT_RUN, _FADING = 0.1, 2000, 0.8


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
    optimizer = Muon(network, to_float(lesson.data.images[:BATCH], lesson.contract))

    def train(inputs: Any, logits: Any, truth: Any, rates: Any, decay: Any, first: Any) -> None:
        def step(i: Any) -> Any:
            network.before_step(first + i)
            with tf.GradientTape() as tape:
                loss = lesson.loss(network(inputs[i]), logits[i], truth[i]) / BATCH
            optimizer.apply(tape.gradient(loss, optimizer.variables), rates[i], decay)
            return [i + 1]

        tf.while_loop(lambda i: i < tf.size(rates), step, [0], parallel_iterations=1)

    scores = tf.TensorSpec((None, BATCH, lesson.logits.shape[1]))
    run = tf.function(train, autograph=False).get_concrete_function(
        tf.TensorSpec((None, BATCH, *lesson.contract.shape)),
        *(scores, scores, tf.TensorSpec((None,)), tf.TensorSpec(()), tf.TensorSpec((), tf.int32)),
    )
    done, told = 0, 0.0
    for *batch, shares in lesson.steps(length, seed):
        rates = rate * np.minimum(shares / _WARM_UP, (1 - shares) / (1 - _WARM_UP))
        decay = _decay(steps=(done + len(shares)) / shares[-1])
        run(*map(tf.constant, (*batch, np.float32(rates), np.float32(decay), done)))
        advance(shares[-1] - told)
        done, told = done + len(shares), shares[-1]
    return done


def _decay(steps: float) -> float:
    """Weight decay sets how soon the weights forget, and a longer run should remember longer."""
    return float(_DECAY * min(1, _SHORT_RUN / steps) ** _FADING)
