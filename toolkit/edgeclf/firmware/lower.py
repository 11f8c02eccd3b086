"""A Graph as a list of kernel calls."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.firmware import quantized, reference
from edgeclf.firmware.filters import weighted_op
from edgeclf.firmware.ops import Fields, Op, Operand, scale_fields
from edgeclf.firmware.quantized import BYTES, HIGH, LOW, limits, zero
from edgeclf.firmware.window import Window, as_image
from edgeclf.graph.model import CONV, DEPTHWISE, POOLS, REDUCTIONS, WEIGHTED, Graph, Layer


def lower(graph: Graph, most_scratch: float = math.inf) -> tuple[Op, ...]:
    """The first op stands for the input, and the last gives the output."""
    ops = [Op("whole", "input", (0,), (), (1, 1, math.prod(graph.input.shape)), {})]
    tensor = {0: 0}
    for index, layer in enumerate(graph.layers):
        if index in tensor:
            continue
        if layer.op == "RESHAPE" or _is_conv_padding(graph, index):
            tensor[index] = tensor[layer.inputs[0]]
            continue
        op = _op(graph, index, [tensor[i] for i in layer.inputs], most_scratch)
        ops.append(op)
        # Kernels only saturate: a narrower range is rare, and costs a table.
        if op.kernel != "lookup" and limits(layer) != (LOW, HIGH):
            ops.append(_lookup(index, len(ops) - 1, op.shape, BYTES.clip(*limits(layer))))
        tensor[op.layers[-1]] = len(ops) - 1
    if len(ops) == 1:
        ops.append(_lookup(0, 0, ops[0].shape, BYTES))
    return tuple(ops)


def _op(graph: Graph, index: int, tensors: list[int], most_scratch: float) -> Op:
    layer, source = graph.layers[index], graph.layers[graph.layers[index].inputs[0]]
    if layer.op in WEIGHTED:
        window, pool = _conv_window(graph, layer), _max_pool(graph, index)
        return weighted_op(graph, index, _seen(tensors[0], window), window, pool, most_scratch)
    if layer.op in POOLS | REDUCTIONS:
        return _pool(graph, index, tensors[0])
    shape = as_image(layer.shape)
    operands = tuple(
        Operand(tensor, as_image(graph.layers[i].shape))
        for tensor, i in zip(tensors, layer.inputs, strict=True)
    )
    if layer.op in ("PAD", "CONCATENATION"):
        return Op("whole", "place", (index,), operands, shape, _places(layer, operands))
    if layer.op == "SOFTMAX":
        powers = quantized.softmax_powers(source, layer).astype(np.int32)
        fields = {"powers": powers, "known": len(powers), "count": shape[2]}
        return Op("map", "softmax", (index,), operands, shape, fields)
    if layer.weights and layer.kernel.size > 1:
        operands += (Operand(layer.kernel, as_image(layer.kernel.shape)),)
    if len(operands) == 1:
        return _lookup(index, tensors[0], shape, reference.evaluate(graph, layer, BYTES))
    return Op("map", layer.op.lower(), (index,), operands, shape, _binary(graph, layer, operands))


def _seen(tensor: int, window: Window) -> Operand:
    return Operand(tensor, (window.height, window.width, window.channels))


def _is_conv_padding(graph: Graph, index: int) -> bool:
    """Whether this is a PAD that the convolutions which read it can do as they go."""
    layer, readers = graph.layers[index], [graph.layers[i].op for i in graph.consumers(index)]
    return (
        layer.op == "PAD"
        and layer.pads[2:] == ((0, 0),)
        and zero(layer) == zero(graph.layers[layer.inputs[0]])
        and bool(readers)
        and set(readers) <= {CONV, DEPTHWISE}
    )


def _conv_window(graph: Graph, layer: Layer) -> Window:
    window = Window.of(graph, layer)
    if not _is_conv_padding(graph, layer.inputs[0]):
        return window
    pad = graph.layers[layer.inputs[0]]
    height, width, _ = graph.layers[pad.inputs[0]].shape
    top, left = window.top + pad.pads[0][0], window.left + pad.pads[1][0]
    return replace(window, height=height, width=width, top=top, left=left)


def _max_pool(graph: Graph, index: int) -> int | None:
    """The layer that alone reads `index`, if it is a plain 2×2 max pool."""
    readers = graph.consumers(index)
    if len(readers) == 1 and (pool := graph.layers[readers[0]]).op == "MAX_POOL_2D":
        plain = pool.window == pool.stride == (2, 2) and limits(pool) == (LOW, HIGH)
        if plain and not Window.of(graph, pool).padded:
            return readers[0]
    return None


def _pool(graph: Graph, index: int, tensor: int) -> Op:
    layer, source = graph.layers[index], graph.layers[graph.layers[index].inputs[0]]
    window = Window.of(graph, layer)
    open_rows = min(math.ceil(window.rows / window.stride_y), window.out_height)
    kind = {"AVERAGE_POOL_2D": "AVERAGE", "MEAN": "MEAN"}.get(layer.op, "LARGEST")
    fields: Fields = {
        "window": asdict(window) | {"padding": None},
        "kind": kind,
        "open_rows": open_rows,
        "in_zero": zero(source),
        "scale": scale_fields(quantized.mean_scale(source, layer, window.taps)),
        "zero": zero(layer),
    }
    shape = window.out_height, window.out_width, window.channels
    scratch = 0 if kind == "LARGEST" else 4 * open_rows * shape[1] * shape[2]
    return Op("pool", "pool", (index,), (_seen(tensor, window),), shape, fields, window, 1, scratch)


def _lookup(index: int, tensor: int, shape: tuple[int, int, int], table: NDArray[Any]) -> Op:
    fields = {"table": table.astype(np.int8), "count": shape[2]}
    return Op("map", "lookup", (index,), (Operand(tensor, shape),), shape, fields)


def _binary(graph: Graph, layer: Layer, operands: tuple[Operand, ...]) -> Fields:
    fields: Fields = {
        name: {"zero": zero(tensor), "step": int(operand.shape[2] > 1)}
        for name, tensor, operand in zip(
            "ab", quantized.operands(graph, layer), operands, strict=True
        )
    }
    if layer.op == "ADD":
        scales = map(scale_fields, quantized.add_scales(graph, layer))
        fields |= zip(("a_scale", "b_scale", "scale"), scales, strict=True)
    else:
        fields["scale"] = scale_fields(quantized.mul_scale(graph, layer))
    return fields | {"zero": zero(layer), "count": layer.shape[-1]}


def _places(layer: Layer, operands: tuple[Operand, ...]) -> Fields:
    """Where each operand's first byte goes in the output, and what fills the rest."""
    _, width, channels = as_image(layer.shape)
    pitches = np.array([width * channels, channels, 1])[-len(layer.shape) :]
    if layer.op == "PAD":
        return {"starts": [pitches @ [before for before, _ in layer.pads]], "fill": zero(layer)}
    axis = layer.axes[0] - len(layer.shape)
    sizes = [operand.shape[axis] for operand in operands]
    return {"starts": np.cumsum([0, *sizes[:-1]]) * pitches[axis], "fill": None}
