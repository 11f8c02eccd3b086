"""How much a network's answers depend on each of its channels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.data.scaling import to_float
from edgeclf.graph.channels import MIXERS, Channels
from edgeclf.graph.model import Graph, Layer
from edgeclf.recipe import Augment
from edgeclf.training.backend import tf
from edgeclf.training.batches import Length, batches
from edgeclf.training.lesson import BATCH, Lesson
from edgeclf.training.network import Network

_BATCHES = 4


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """`scores` is by channel. `means` is each mixing layer's mean input, along its last axis."""

    scores: NDArray[np.float64]
    means: dict[int, NDArray[np.float64]]


class _Tapped(Network):
    """Keeps what each mixing layer reads, apart from what a residual path reads of it."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.taps: dict[int, Any] = {}

    def apply(self, index: int, layer: Layer, inputs: list[Any]) -> Any:
        if layer.op in MIXERS:
            inputs = [tf.identity(inputs[0])]
            self.taps[index] = inputs[0]
        return super().apply(index, layer, inputs)


def measure_sensitivity(graph: Graph, channels: Channels, lesson: Lesson, seed: int) -> Sensitivity:
    """Fisher's estimate of the rise in loss if a channel x were replaced by its mean.

    It is the mean over images of (Σ over positions of (x − mean) ∂loss/∂x)².
    """
    network = _Tapped(graph)
    scores, means = np.zeros(channels.count), dict[int, Any]()
    stream = batches(lesson.data, Augment(), BATCH, Length(_BATCHES), seed)
    for images, indices in (batch for chunk in stream for batch in zip(*chunk[:2], strict=True)):
        with tf.GradientTape() as tape:
            logits = network(tf.constant(to_float(images, lesson.contract)))
            loss = lesson.loss(logits, lesson.logits[indices], lesson.truth(indices))
        effects = np.zeros((channels.count, BATCH))
        for index, gradient in tape.gradient(loss, network.taps).items():
            if gradient is None:  # no weights lie between the image and this layer
                continue
            numbers = channels.of[graph.layers[index].inputs[0]]
            values = network.taps[index].numpy().reshape(BATCH, -1, len(numbers))
            mean = values.mean((0, 1))
            slopes = gradient.numpy().reshape(values.shape)
            np.add.at(effects, numbers, np.einsum("npc,npc->cn", values - mean, slopes))
            means[index] = means.get(index, 0) + mean / _BATCHES
        scores += np.square(effects).mean(1) / _BATCHES
    return Sensitivity(scores, means)
