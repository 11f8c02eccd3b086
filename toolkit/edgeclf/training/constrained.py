"""Networks that train under tfmot's constraints: zeroed weights, or int8 rounding."""

from typing import Any

import numpy as np

from edgeclf.graph.channels import MIXERS
from edgeclf.graph.model import DENSE, POOLS, Graph
from edgeclf.runtimes.quiet import quiet
from edgeclf.training.backend import tf
from edgeclf.training.calibrate import Ranges, deciding_range
from edgeclf.training.lesson import BATCH
from edgeclf.training.network import Network

with quiet():
    import tensorflow_model_optimization as tfmot
    from tensorflow_model_optimization.python.core.sparsity.keras.pruning_impl import Pruning

_MASK_UPDATES = 30
_KEEPS_SCALE = POOLS | {"REDUCE_MAX", "RESHAPE", "PAD", "CONCATENATION"}


class Sparsifying(Network):
    """Zeroes the smallest weights of each Conv and Dense layer over the first half of `steps`."""

    def __init__(self, graph: Graph, sparsity: float, steps: int) -> None:
        super().__init__(graph)
        pruned = {i: kernel for i, kernel in self.kernels.items() if graph.layers[i].op in MIXERS}
        self.masks = {i: tf.Variable(tf.ones_like(kernel)) for i, kernel in pruned.items()}
        self._step = tf.Variable(0, dtype=tf.int64)
        # tfmot's own default, an update every 100 steps, would leave a short run unpruned.
        every = max(1, steps // 2 // _MASK_UPDATES)
        end = max(1, steps // 2 // every) * every
        self._pruning = Pruning(
            self._step.read_value,
            [(kernel, self.masks[i], tf.Variable(0.0)) for i, kernel in pruned.items()],
            tfmot.sparsity.keras.PolynomialDecay(0.0, sparsity, 0, end, frequency=every),
            block_size=(1, 1),
            block_pooling_type="AVG",
        )

    def before_step(self, step: Any) -> None:
        self._step.assign(tf.cast(step, tf.int64))
        self._pruning.conditional_mask_update()
        self._pruning.weight_mask_op()


class Rounding(Network):
    """Rounds weights and activations where the int8 file will, starting from `ranges`.

    Weights that are zero stay zero. The logits are left to be calibrated afterwards.
    """

    def __init__(self, graph: Graph, ranges: Ranges) -> None:
        super().__init__(graph)
        self.masks = {i: tf.cast(kernel != 0, tf.float32) for i, kernel in self.kernels.items()}
        self._kernel_bounds = {}
        for index, kernel in self.kernels.items():
            shape = () if graph.layers[index].op == DENSE else kernel.shape[-1:]
            self._kernel_bounds[index] = _bounds(-tf.ones(shape), tf.ones(shape))
        self._bounds = {
            index: _bounds(*ranges[index])
            for index, layer in enumerate(graph.layers[1:-1], 1)
            if layer.op not in _KEEPS_SCALE
        }

    def kernel(self, index: int) -> Any:
        quantizer = tfmot.quantization.keras.quantizers.LastValueQuantizer(
            8, per_axis=self.graph.layers[index].op != DENSE, symmetric=True, narrow_range=True
        )
        return quantizer(super().kernel(index), True, self._kernel_bounds[index])

    def activation(self, index: int, x: Any) -> Any:
        quantizer = tfmot.quantization.keras.quantizers.MovingAverageQuantizer(
            8, per_axis=False, symmetric=False, narrow_range=False
        )
        return quantizer(x, True, self._bounds[index]) if index in self._bounds else x

    def ranges(self, sample: Any) -> Ranges:
        """The logits' range is taken with rounding, since the network has come to rely on it."""
        logits = np.concatenate([self(sample[i : i + BATCH]) for i in range(0, len(sample), BATCH)])
        ranges = {i: (float(b["min_var"]), float(b["max_var"])) for i, b in self._bounds.items()}
        return ranges | {len(self.graph.layers) - 1: deciding_range(logits)}


def _bounds(low: Any, high: Any) -> dict[str, Any]:
    return {"min_var": tf.Variable(low), "max_var": tf.Variable(high)}
