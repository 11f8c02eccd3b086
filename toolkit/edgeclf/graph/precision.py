"""Whether a network computes in floats, in integers, or in both."""

from collections.abc import Collection, Iterable
from typing import Literal

from edgeclf.graph.model import Graph

Precision = Literal["float", "hybrid", "integer-only"]
_NO_ARITHMETIC = ("INPUT", "QUANTIZE", "DEQUANTIZE", "RESHAPE", "SHAPE")


def operator_precision(
    op: str, activations: Collection[str], weights: str | None
) -> Precision | None:
    """From the types that an operator reads and writes; None if it only converts or reshapes."""
    integer_weights = weights in ("int4", "int8", "uint8")
    if op in _NO_ARITHMETIC and not (op == "DEQUANTIZE" and integer_weights):
        return None
    if not any("float" in dtype for dtype in activations):
        return "integer-only" if {"int8", "uint8", "int16"} & set(activations) else None
    return "hybrid" if integer_weights else "float"


def overall(operators: Iterable[Precision | None]) -> Precision:
    kinds: set[Precision] = {kind for kind in operators if kind} or {"float"}
    return kinds.pop() if len(kinds) == 1 else "hybrid"


def precision(graph: Graph) -> Precision:
    """Hybrid is integer weights with float activations, or float layers among integer ones.

    A float input that is only quantized, or an output only dequantized, is still integer-only.
    """
    return overall(
        operator_precision(
            layer.op,
            [layer.dtype, *(graph.layers[i].dtype for i in layer.inputs)],
            layer.weights.values.dtype.name if layer.weights else None,
        )
        for layer in graph.layers
    )
