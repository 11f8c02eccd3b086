"""The Graph type. Operator names and weight layouts are TFLite's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from edgeclf.errors import InputError

CONV, DEPTHWISE, DENSE = "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"
WEIGHTED = frozenset({CONV, DEPTHWISE, DENSE})
POOLS = frozenset({"MAX_POOL_2D", "AVERAGE_POOL_2D"})
ACTIVATIONS = frozenset({"RELU", "RELU6", "LEAKY_RELU", "TANH", "LOGISTIC", "HARD_SWISH"})
REDUCTIONS = frozenset({"MEAN", "REDUCE_MAX"})
KNOWN = WEIGHTED | POOLS | REDUCTIONS | ACTIVATIONS | {
    "INPUT", "ADD", "MUL", "PAD", "CONCATENATION", "RESHAPE", "SOFTMAX",
    "QUANTIZE", "DEQUANTIZE",
}  # fmt: skip


class UnsupportedOperator(InputError):
    """The model holds an operator, or a form of one, that Graph does not describe."""


@dataclass(frozen=True, eq=False)
class Quant:
    """real = scale × (integer − zero_point): one pair, or one for each index along `axis`."""

    scale: NDArray[np.float32]
    zero_point: NDArray[np.int64]
    axis: int = 0

    @classmethod
    def of(cls, scale: Any, zero_point: int = 0, axis: int = 0) -> "Quant":
        scales = np.atleast_1d(np.asarray(scale, np.float32))
        return cls(scales, np.full(len(scales), zero_point, np.int64), axis)


@dataclass(frozen=True, eq=False)
class Constant:
    values: NDArray[Any]
    quant: Quant | None = None


@dataclass(frozen=True, eq=False)
class Layer:
    """One operator and its output, whose `shape` leaves the batch out.

    `inputs` are the positions of earlier layers. `weights` are (out, h, w, in) for a convolution,
    (1, h, w, out) for a depthwise one and (out, in) for Dense, which flattens its input; for ADD
    and MUL with one input they are the constant operand. `axes` (reductions, CONCATENATION)
    and `pads` (PAD) index `shape`. `alpha` is SOFTMAX's beta or LEAKY_RELU's slope. `unsupported`
    says what this description leaves out, if anything.
    """

    op: str
    inputs: tuple[int, ...]
    shape: tuple[int, ...]
    dtype: str = "float32"
    quant: Quant | None = None
    weights: Constant | None = None
    bias: Constant | None = None
    activation: Literal["NONE", "RELU", "RELU6"] = "NONE"
    padding: Literal["SAME", "VALID"] = "VALID"
    stride: tuple[int, int] = (1, 1)
    dilation: tuple[int, int] = (1, 1)
    window: tuple[int, int] = (1, 1)
    axes: tuple[int, ...] = ()
    pads: tuple[tuple[int, int], ...] = ()
    alpha: float = 1.0
    unsupported: str | None = None

    @property
    def kernel(self) -> NDArray[Any]:
        """The weights' values, for a layer that must have them."""
        assert self.weights is not None, f"{self.op} has no weights"
        return self.weights.values

    @property
    def offsets(self) -> NDArray[Any]:
        """The bias's values, or zeros where a float layer has none."""
        return self.bias.values if self.bias else np.zeros(self.shape[-1], np.float32)

    def with_weights(self, kernel: NDArray[Any], bias: NDArray[Any] | None = None) -> "Layer":
        """This float layer with other weights and, if given, another bias."""
        return replace(
            self,
            weights=Constant(np.asarray(kernel, np.float32)),
            bias=self.bias if bias is None else Constant(np.asarray(bias, np.float32)),
        )


@dataclass(frozen=True, eq=False)
class Graph:
    """Layers in the order they run: the first is INPUT, and the last gives the output."""

    layers: tuple[Layer, ...]

    @property
    def input(self) -> Layer:
        return self.layers[0]

    @property
    def output(self) -> Layer:
        return self.layers[-1]

    @property
    def unsupported(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, (layer.unsupported for layer in self.layers))))

    def require_supported(self, job: str) -> None:
        if self.unsupported:
            raise UnsupportedOperator(f"{job} does not support {', '.join(self.unsupported)}.")

    def consumers(self, index: int) -> list[int]:
        return [i for i, layer in enumerate(self.layers) if index in layer.inputs]

    def replacing(self, changes: Mapping[int, Layer]) -> "Graph":
        return Graph(tuple(changes.get(i, layer) for i, layer in enumerate(self.layers)))

    def bypassing(self, index: int) -> "Graph":
        """The graph without a layer: whatever read its output reads its input."""
        source = self.layers[index].inputs[0]
        rewired = Graph(
            tuple(
                replace(layer, inputs=tuple(source if i == index else i for i in layer.inputs))
                for layer in self.layers
            )
        )
        last = len(self.layers) - 1
        return rewired.ending_at(source if index == last else last)

    def ending_at(self, index: int) -> "Graph":
        """The layers that `index` depends on, renumbered, with it as the output."""
        live = {0, index}
        for i in range(index, 0, -1):
            if i in live:
                live.update(self.layers[i].inputs)
        position = {old: new for new, old in enumerate(sorted(live))}
        return Graph(
            tuple(
                replace(
                    self.layers[old], inputs=tuple(position[i] for i in self.layers[old].inputs)
                )
                for old in position
            )
        )
