"""Which models the C generator takes, and the form that it takes them in."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from edgeclf.errors import InputError
from edgeclf.firmware import reference
from edgeclf.firmware.quantized import HIGH, LOW, operands, zero
from edgeclf.firmware.window import Window
from edgeclf.graph.cost import macs
from edgeclf.graph.flatbuffer import MALFORMED
from edgeclf.graph.model import (
    POOLS,
    REDUCTIONS,
    WEIGHTED,
    Constant,
    Graph,
    Layer,
    Quant,
    UnsupportedOperator,
)
from edgeclf.graph.read import read_graph

OPERATORS = WEIGHTED | POOLS | REDUCTIONS | {
    "INPUT", "ADD", "MUL", "PAD", "CONCATENATION", "RESHAPE", "SOFTMAX",
    "RELU", "RELU6", "LEAKY_RELU", "TANH", "LOGISTIC", "HARD_SWISH", "QUANTIZE",
}  # fmt: skip
MAX_FILE_BYTES = 2**25
MAX_TENSOR_BYTES = 2**23
MAX_MACS = 2**31
_MAX_PATCH_VALUES = 2**26
_MAX_SOFTMAX_LENGTH = 4095  # the sum of its powers is Q12.19


def integer_graph(model: Path) -> Graph:
    """Read an integer-only model of a size that a microcontroller could hold."""
    if model.is_file() and model.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{model} is too large: firmware takes up to {MAX_FILE_BYTES >> 20} MB.")
    graph = read_graph(model)
    if floats := dict.fromkeys(layer.op for layer in graph.layers if "float" in layer.dtype):
        raise InputError(
            f"{model} is not integer-only: it has floats in {', '.join(floats)}. "
            "`edgeclf export --int8` makes a model that is."
        )
    if any(min(layer.shape, default=1) < 1 for layer in graph.layers):
        raise InputError(f"{model} is damaged, or has a dynamic size: a tensor is empty.")
    largest = max(math.prod(layer.shape) for layer in graph.layers)
    if largest > MAX_TENSOR_BYTES or macs(graph) > MAX_MACS:
        raise InputError(
            f"{model} is too large: firmware takes tensors of up to {MAX_TENSOR_BYTES >> 20} MB "
            f"and up to {MAX_MACS:,} MACs."
        )
    return graph


def generator_graph(model: Path) -> Graph:
    """The model as int8 throughout, or `UnsupportedOperator` with what stops it.

    The C trusts every shape, so the graph is run once here to prove that they agree.
    """
    stored = integer_graph(model)
    try:
        if names := dict.fromkeys(filter(None, (_unsupported(stored, x) for x in stored.layers))):
            raise UnsupportedOperator(f"The C generator does not support {', '.join(names)}.")
        graph = Graph(tuple(map(_normalised, stored.layers)))
        if all(_is_sound(graph, layer) for layer in graph.layers):
            with np.errstate(over="raise", invalid="raise", divide="raise"):
                reference.run(graph, np.zeros(graph.input.shape, np.int8))
            return graph
    except (*MALFORMED, ArithmeticError):
        pass
    raise InputError(f"{model} is damaged: its shapes or scales do not fit together.")


def _unsupported(graph: Graph, layer: Layer) -> str | None:
    op, weights = layer.op, layer.weights
    if layer.unsupported or op not in OPERATORS:
        return layer.unsupported or op
    types = {graph.layers[i].dtype for i in layer.inputs} | {layer.dtype}
    types |= {weights.values.dtype.name} if weights else set()
    if others := types - (
        {"int8", "uint8"} if op in ("INPUT", "QUANTIZE", "RESHAPE") else {"int8"}
    ):
        return f"{op} in {min(others)}"
    if len(layer.shape) > 3 and op not in ("INPUT", "RESHAPE"):
        return f"{op} on more than four axes"
    if op in WEIGHTED and weights and weights.quant and weights.quant.zero_point.any():
        return f"{op} with a zero point in its weights"
    if -1 in layer.axes or (np.diff(layer.axes) > 1).any():
        return f"{op} over the batch, or over axes that are not neighbours"
    if op == "SOFTMAX" and layer.shape[-1] > _MAX_SOFTMAX_LENGTH:
        return f"SOFTMAX over more than {_MAX_SOFTMAX_LENGTH:,} classes"
    return None


def _normalised(layer: Layer) -> Layer:
    """uint8 becomes int8 by subtracting 128, and a constant operand loses its batch axis."""
    if layer.dtype == "uint8" and layer.quant:
        return replace(layer, dtype="int8", quant=Quant.of(layer.quant.scale, zero(layer) + LOW))
    if layer.op in ("ADD", "MUL") and layer.weights and layer.kernel.ndim > len(layer.shape):
        values = layer.kernel.reshape(layer.kernel.shape[-len(layer.shape) :])
        return replace(layer, weights=Constant(values, layer.weights.quant))
    return layer


def _is_sound(graph: Graph, layer: Layer) -> bool:
    """What running the graph would not notice, or would take too long over."""
    arity = 2 if layer.op in WEIGHTED | {"ADD", "MUL"} else int(layer.op != "INPUT")
    if len(operands(graph, layer)) != arity and layer.op != "CONCATENATION":
        return False
    for tensor in layer, *operands(graph, layer):
        counts = (1, layer.shape[-1]) if tensor is layer.weights and layer.op in WEIGHTED else (1,)
        if not tensor.quant or len(tensor.quant.scale) not in counts:
            return False
        scale = tensor.quant.scale
        if not (np.isfinite(scale).all() and (scale >= 0).all() and LOW <= zero(tensor) <= HIGH):
            return False
    if layer.op in WEIGHTED | POOLS:
        window = Window.of(graph, layer)
        steps = *layer.stride, *layer.dilation, window.rows, window.columns
        return (
            0 < min(steps) <= max(steps) < 2**14
            and 0 < window.pixels * window.taps * window.channels <= _MAX_PATCH_VALUES
            and (not layer.bias or layer.bias.values.dtype == np.int32)
        )
    return sum(map(sum, layer.pads)) <= sum(layer.shape)
