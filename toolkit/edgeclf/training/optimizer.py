"""Muon: momentum whose singular values are made alike. Keras's own leaves convolutions out."""

import math
from typing import Any

import numpy as np

from edgeclf.graph.model import DEPTHWISE
from edgeclf.training.backend import keras, tf
from edgeclf.training.network import Network

_MOMENTUM, _SQUARES = 0.9, 0.99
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
                (rule(kernel), _rms(kernel), True),
                (_Adam(bias), _rms(outputs[index]) / 4, False),
            ]
        for gain in network.gains.values():
            self.variables.append(gain)
            self._steps.append((_Adam(gain), _rms(gain) / 4, False))

    def apply(self, gradients: list[Any], rate: Any, decay: Any) -> None:
        """Kernels also shrink, by the share `rate` × `decay`."""
        for variable, gradient, (rule, size, decays) in zip(
            self.variables, gradients, self._steps, strict=True
        ):
            kept = variable * (1 - rate * decay) if decays else variable
            variable.assign(kept - rule(gradient) * (rate * size))


class KerasMuon(keras.optimizers.Adam):  # type: ignore[misc]
    """The same rule for a new Keras model, whose kernels start at about 1 / √inputs."""

    def __init__(self, learning_rate: Any, weight_decay: float | None = None) -> None:
        super().__init__(learning_rate, _MOMENTUM, _SQUARES, weight_decay=weight_decay)
        self.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        if len(variable.shape) < 2 or variable.shape[-1] == 1:
            super().update_step(gradient, variable, learning_rate / 4)
            return
        momentum = self._momentums[self._get_variable_index(variable)]
        size = math.prod(variable.shape[:-1]) ** -0.5
        self.assign_sub(variable, _orthogonal_step(momentum, gradient) * (learning_rate * size))


def _rms(values: Any) -> float:
    return float(np.sqrt(np.mean(np.square(tf.cast(values, tf.float32)))))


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
        return _orthogonal_step(self.momentum, gradient)


def _orthogonal_step(momentum: Any, gradient: Any) -> Any:
    """Update `momentum`; give Nesterov's step, with like singular values and entries of about 1."""
    momentum.assign(updated := momentum * _MOMENTUM + gradient)
    step = updated * _MOMENTUM + gradient
    x = tf.math.l2_normalize(tf.reshape(step, (-1, step.shape[-1])), epsilon=1e-30)
    tall = x.shape[0] > x.shape[1]
    a, b, c = _NEWTON_SCHULZ
    for _ in range(5):
        gram = tf.matmul(x, x, transpose_a=tall, transpose_b=not tall)
        mix = b * gram + c * (gram @ gram)
        x = a * x + (x @ mix if tall else mix @ x)
    return tf.reshape(x, step.shape) * math.sqrt(max(x.shape))
