"""A quantized model's float twin: the same weights in exact arithmetic.

What the twin loses is in the weights. What only the quantized model loses is in its activations.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from edgeclf.graph.model import DEPTHWISE, WEIGHTED, Constant, Graph
from edgeclf.graph.write import write_graph
from edgeclf.runtimes.runner import Port
from edgeclf.runtimes.trace import trace

Matrix = NDArray[np.float64]
_FAINTEST = 1e-12


@dataclass(frozen=True)
class Noise:
    """The signal-to-noise ratio of a layer's weights or output, averaged over its channels."""

    layer: int
    op: str
    part: str
    decibels: float

    def __str__(self) -> str:
        return f"layer {self.layer} ({self.op}) {self.part} {self.decibels:.0f} dB"


def float_twin(graph: Graph) -> Graph:
    """Layer for layer, with each change of type turned into a RESHAPE that does nothing."""
    return Graph(
        tuple(
            replace(
                layer,
                op="RESHAPE" if layer.op in ("QUANTIZE", "DEQUANTIZE") else layer.op,
                dtype="float32",
                quant=None,
                weights=layer.weights and _real(layer.weights),
                bias=layer.bias and _real(layer.bias),
            )
            for layer in graph.layers
        )
    )


def activation_noise(graph: Graph, inputs: NDArray[np.float32]) -> list[Noise]:
    """What each layer's own rounding and clipping add to an exact output, apart from the rest."""
    ports = {
        index: Port((), layer.dtype, float(layer.quant.scale[0]), int(layer.quant.zero_point[0]))
        for index, layer in enumerate(graph.layers)
        if index and layer.quant and layer.op not in ("RESHAPE", "SOFTMAX")
    }
    sums = {index: np.zeros((4, graph.layers[index].shape[-1])) for index in ports}
    for tensors in trace(write_graph(float_twin(graph)), inputs):
        for index, port in ports.items():
            exact = tensors[index].reshape(-1, tensors[index].shape[-1]).astype(np.float64)
            error = port.dequantize(port.quantize(exact)) - exact
            sums[index] += np.stack([np.ones_like(exact), exact, exact**2, error**2]).sum(axis=1)
    return [
        Noise(index, graph.layers[index].op, "output", _decibels(square - total**2 / count, noise))
        for index, (count, total, square, noise) in sums.items()
    ]


def rounding_noise(graph: Graph) -> list[Noise]:
    """What rounding added to each layer's integer weights: 1/12 of a squared step to each."""
    return [
        Noise(i, graph.layers[i].op, "weights", _decibels(power, np.full_like(power, 1 / 12)))
        for i, stored in _weights(graph).items()
        if graph.layers[i].kernel.dtype.kind != "f"
        for power in [np.maximum((stored**2).mean(axis=1), 1 / 12)]
    ]


def weight_noise(graph: Graph, baseline: Graph) -> list[Noise]:
    """How far each layer's weights are from the baseline's."""
    found = []
    for index, ours, theirs in _pairs(graph, baseline):
        signal, noise = (theirs**2).sum(axis=1), ((ours - theirs) ** 2).sum(axis=1)
        found.append(Noise(index, graph.layers[index].op, "weights", _decibels(signal, noise)))
    return found


def only_rounded(graph: Graph, baseline: Graph) -> bool:
    """Whether every layer holds integers that are within a step of the baseline's weights."""
    pairs = _pairs(graph, baseline)
    return bool(pairs) and all(
        graph.layers[index].kernel.dtype.kind != "f" and np.abs(ours - theirs).max() <= 1
        for index, ours, theirs in pairs
    )


def zeroed_share(graph: Graph) -> float:
    """The most of any layer's weights that were set to zero. Rounding would leave many at ±1."""
    shares = [
        float(np.mean(stored == 0))
        for stored in _weights(graph).values()
        if np.count_nonzero(np.abs(stored) == 1) < np.count_nonzero(stored) / 20
    ]
    return max(shares, default=0.0)


def _pairs(graph: Graph, baseline: Graph) -> list[tuple[int, Matrix, Matrix]]:
    """Each layer's stored weights and the baseline's, if the two networks have one shape.

    The baseline's are scaled to fit, channel by channel, since export may fold a gain into them.
    """
    ours, theirs = _weights(graph), _weights(float_twin(baseline))
    if [w.shape for w in ours.values()] != [w.shape for w in theirs.values()]:
        return []
    pairs = []
    for (index, stored), original in zip(ours.items(), theirs.values(), strict=True):
        power = (original**2 * (stored != 0)).sum(axis=1, keepdims=True)
        gain = (stored * original).sum(axis=1, keepdims=True) / np.maximum(power, _FAINTEST**2)
        # A channel that is all zeros has no gain of its own: take it as lost to rounding.
        faint = 0.5 / np.maximum(np.abs(original).max(axis=1, keepdims=True), _FAINTEST)
        pairs.append((index, stored, original * np.where(power, np.abs(gain), faint)))
    return pairs


def _weights(graph: Graph) -> dict[int, Matrix]:
    """Each weighted layer's kernel, a row an output channel."""
    kernels = {
        index: layer.kernel.T if layer.op == DEPTHWISE else layer.kernel
        for index, layer in enumerate(graph.layers)
        if layer.op in WEIGHTED
    }
    return {i: kernel.reshape(len(kernel), -1).astype(np.float64) for i, kernel in kernels.items()}


def _real(constant: Constant) -> Constant:
    values, quant = constant.values.astype(np.float64), constant.quant
    if quant:
        axis = quant.axis if values.ndim > 1 else 0
        shape = [-1 if each == axis else 1 for each in range(values.ndim)]
        values = (values - quant.zero_point.reshape(shape)) * quant.scale.reshape(shape)
    return Constant(values.astype(np.float32))


def _decibels(signal: NDArray[np.float64], noise: NDArray[np.float64]) -> float:
    """Each live channel counts alike: a faint one that is lost may matter as much as any."""
    live = signal > _FAINTEST
    shares = (noise[live] / signal[live]).clip(_FAINTEST, 1)
    return float(-10 * np.log10(shares.mean() if live.any() else _FAINTEST)) + 0.0
