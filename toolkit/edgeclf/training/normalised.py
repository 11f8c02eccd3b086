"""How a new network trains: with BatchNorm, and in bfloat16 where that is faster."""

from functools import cache
from pathlib import Path
from typing import Any

from edgeclf.graph.cost import macs
from edgeclf.graph.model import CONV, DENSE, Graph, Layer
from edgeclf.training.backend import tf
from edgeclf.training.network import Network

_EPSILON, _AVERAGING = 1e-4, 0.03
_FEWEST_MACS_TO_HALVE = 1_500_000


class Normalised(Network):
    """BatchNorm after every convolution while training, folded into the weights afterwards."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self._moments = {}
        for index, bias in self.biases.items():
            if graph.layers[index].op != DENSE:
                self.gains[index] = tf.Variable(tf.ones_like(bias))
                self._moments[index] = [tf.Variable(f(bias)) for f in (tf.zeros_like, tf.ones_like)]
        halved = macs(graph) >= _FEWEST_MACS_TO_HALVE and _has_bfloat16()
        self._halved = {CONV, "ADD"} if halved else set()

    def apply(self, index: int, layer: Layer, inputs: list[Any]) -> Any:
        # oneDNN's depthwise gradient is twenty times slower in bfloat16.
        dtype = tf.bfloat16 if layer.op in self._halved else tf.float32
        return super().apply(index, layer, [tf.cast(x, dtype) for x in inputs])

    def biased(self, index: int, x: Any) -> Any:
        if index not in self._moments:
            return super().biased(index, x)
        gain, bias = self.gains[index], self.biases[index]
        x, *now = tf.compat.v1.nn.fused_batch_norm(x, gain, bias, epsilon=_EPSILON)
        for average, value in zip(self._moments[index], now, strict=True):
            average.assign_add((value - average) * _AVERAGING)
        return x

    def stored(self, index: int) -> tuple[Any, Any]:
        kernel, bias = super().stored(index)
        if index not in self._moments:
            return kernel, bias
        mean, variance = self._moments[index]
        gain = self.gains[index] * tf.math.rsqrt(variance + _EPSILON)
        return kernel * gain, bias - mean * gain


@cache
def _has_bfloat16() -> bool:
    processors = Path("/proc/cpuinfo")
    return processors.exists() and "avx512_bf16" in processors.read_text()
