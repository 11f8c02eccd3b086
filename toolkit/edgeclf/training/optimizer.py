"""An optimizer for networks whose BatchNorm has been folded away."""

import math
from typing import Any

import numpy as np

from edgeclf.graph.model import DEPTHWISE
from edgeclf.training.backend import tf
from edgeclf.training.network import Network

_MOMENTUM, _SQUARES = 0.9, 0.99
_DECAY = 0.1
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315


class Muon:
    """Orthogonalised momentum for weight matrices, and Adam for the rest.

    Folded layers differ in scale by orders of magnitude, so each step is relative: a kernel's to
    its own size, and a bias's to the size of its layer's output on `sample`.
    """

    def __init__(self, network: Network, sample: Any) -> None:
        outputs = network.outputs(sample)
        self.variables, self._steps = [], []
        for index, kernel in network.kernels.items():
            rule = _Adam if network.graph.layers[index].op == DEPTHWISE else _Orthogonal
            bias = network.biases[index]
            self.variables += [kernel, bias]
            self._steps += [
                (rule(kernel), _rms(kernel), _DECAY),
                (_Adam(bias), _rms(outputs[index]) / 4, 0.0),
            ]

    def apply(self, gradients: list[Any], rate: Any) -> None:
        for variable, gradient, (rule, size, decay) in zip(
            self.variables, gradients, self._steps, strict=True
        ):
            variable.assign(variable * (1 - rate * decay) - rule(gradient) * (rate * size))


def _rms(values: Any) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


class _Adam:
    def __init__(self, variable: Any) -> None:
        self.mean, self.square = (tf.Variable(tf.zeros_like(variable)) for _ in range(2))

    def __call__(self, gradient: Any) -> Any:
        mean = self.mean.assign(self.mean * _MOMENTUM + gradient * (1 - _MOMENTUM))
        square = self.square.assign(self.square * _SQUARES + gradient**2 * (1 - _SQUARES))
        return mean * tf.math.rsqrt(square + 1e-20)


class _Orthogonal:
    def __init__(self, variable: Any) -> None:
        self.momentum = tf.Variable(tf.zeros_like(variable))

    def __call__(self, gradient: Any) -> Any:
        momentum = self.momentum.assign(self.momentum * _MOMENTUM + gradient)
        x = tf.reshape(momentum * _MOMENTUM + gradient, (-1, gradient.shape[-1]))
        x = tf.math.l2_normalize(x, epsilon=1e-30)
        tall = x.shape[0] > x.shape[1]
        a, b, c = _NEWTON_SCHULZ
        for _ in range(5):
            gram = tf.matmul(x, x, transpose_a=tall, transpose_b=not tall)
            mix = b * gram + c * (gram @ gram)
            x = a * x + (x @ mix if tall else mix @ x)
        return tf.reshape(x, gradient.shape) * math.sqrt(max(x.shape))
