"""The two ends of a float model: what it takes and what it gives.

These work on any operators. Where Graph describes them all, the additions fold into the weights.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from edgeclf.contract import InputContract, Scaling
from edgeclf.data.scaling import affine
from edgeclf.graph.flatbuffer import operator_name, pack, unpack
from edgeclf.graph.model import CONV, DENSE, Graph, Layer
from edgeclf.graph.read import read_graph
from edgeclf.graph.simplify import constant_affine, fold_affine, simplify
from edgeclf.graph.write import write_graph

_HALF_A_LEVEL = 0.501 / 255


def as_logits(model: bytes) -> bytes:
    """The model without its last softmax or sigmoid, with one score a class."""
    graph = read_graph(model)
    last = graph.output
    while last.op == "RESHAPE":
        last = graph.layers[last.inputs[0]]
    count = int(np.prod(graph.output.shape))
    if last.op == "LOGISTIC" or (last.op == "SOFTMAX" and last.alpha == 1):
        parsed = unpack(model)
        subgraph = parsed.subgraphs[0]
        while operator_name(parsed, dropped := subgraph.operators.pop()) != last.op:
            pass
        subgraph.outputs, parsed.signatureDefs = dropped.inputs[:1], None
        model = pack(parsed)
    if count == 1:
        # softmax(-z/2, z/2) = (1 - sigmoid(z), sigmoid(z))
        return _append(model, Layer(DENSE, (0,), (2,)).with_weights(np.array([[-0.5], [0.5]])))
    return _append(model, Layer("RESHAPE", (0,), (count,)))


def with_softmax(model: bytes) -> bytes:
    return _append(model, Layer("SOFTMAX", (0,), read_graph(model).output.shape))


def on_pixels(model: bytes, contract: InputContract) -> tuple[bytes, InputContract]:
    """The model for an NHWC input of (pixel − z) / 255 in RGB order, and its new contract.

    Such an input quantizes to exactly `pixel − 128`. The level z is the one that the model sees as
    zero, so that its convolutions still pad with the right grey. Float data is taken as it is.
    """
    graph = read_graph(model)
    image = Layer("INPUT", (), contract.shape)
    model = _join(_single(image, Layer("RESHAPE", (0,), graph.input.shape)), model)
    graph = read_graph(model)
    gain, offset = affine(contract)
    while not graph.unsupported and graph.consumers(0) == [1]:
        if not (inner := constant_affine(graph, 1)):
            break
        gain, offset, graph = gain * inner[0], offset * inner[0] + inner[1], graph.bypassing(1)
        model = write_graph(graph)

    scaling, border_error = Scaling(), 0.0
    if contract.dtype == "uint8":
        zero = int(np.clip(np.round(np.mean(-offset / gain)), 0, 255))
        gain, offset = gain * 255, offset + gain * zero
        scaling = Scaling(low=-zero / 255, high=(contract.white - zero) / 255)
        border_error = _HALF_A_LEVEL * np.abs(gain).max()
    reverse = contract.scaling.bgr
    contract = contract.model_copy(update={"scaling": scaling})
    if not graph.unsupported and (
        folded := fold_affine(graph, 0, gain, offset, border_error=border_error, reverse=reverse)
    ):
        return write_graph(folded), contract
    if not reverse and np.allclose(gain, 1) and np.allclose(offset, 0):
        return model, contract
    matrix = np.diag(gain)[:, None, None, :: -1 if reverse else 1]
    mix = replace(image, op=CONV, inputs=(0,)).with_weights(matrix, offset)
    return _join(_single(image, mix), model), contract


def _append(model: bytes, layer: Layer) -> bytes:
    return _join(model, _single(Layer("INPUT", (), read_graph(model).output.shape), layer))


def _single(source: Layer, layer: Layer) -> bytes:
    return write_graph(Graph((source, layer)))


def _join(first: bytes, second: bytes) -> bytes:
    """One model that feeds `first`'s output to `second`."""
    head, tail = unpack(first), unpack(second)
    # The user's model may have more subgraphs, so it is the one that is kept and added to.
    host, guest = (tail, head) if len(tail.subgraphs) > len(head.subgraphs) else (head, tail)
    ours, theirs = host.subgraphs[0], guest.subgraphs[0]
    shift = len(ours.tensors)
    for tensor in theirs.tensors:
        tensor.buffer += len(host.buffers)
    for operator in theirs.operators or ():
        operator.opcodeIndex += len(host.operatorCodes)
    for holder in (theirs, *(theirs.operators or ())):
        holder.inputs, holder.outputs = _moved(holder.inputs, shift), _moved(holder.outputs, shift)
    ours.tensors += theirs.tensors
    host.buffers += guest.buffers
    host.operatorCodes += guest.operatorCodes

    front, back = head.subgraphs[0], tail.subgraphs[0]
    for operator in back.operators:
        operator.inputs = [front.outputs[0] if i == back.inputs[0] else i for i in operator.inputs]
    operators = (front.operators or []) + back.operators
    ours.inputs, ours.outputs, ours.operators = front.inputs, back.outputs, operators
    host.signatureDefs = None
    for index, tensor in enumerate(ours.tensors):
        tensor.name, tensor.shapeSignature = f"tensor{index}", None
    joined = pack(host)
    graph = read_graph(joined)
    return joined if graph.unsupported else write_graph(simplify(graph))


def _moved(indices: Any, shift: int) -> list[int]:
    return [int(i) + shift if i >= 0 else -1 for i in indices]
