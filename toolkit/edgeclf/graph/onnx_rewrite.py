"""Rewrites of tf2onnx's output, in place, so that ONNX Runtime fuses it into integer kernels."""

import numpy as np
from onnx import (
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    helper,
    numpy_helper,
    shape_inference,
)

_QUANTIZE, _DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"


def for_integer_kernels(model: ModelProto, *, takes_pixels: bool) -> None:
    graph, shapes = model.graph, shape_inference.infer_shapes(model).graph.value_info
    _unsigned_activations(graph)
    _dense_as_gemm(graph, {v.name for v in shapes if len(v.type.tensor_type.shape.dim) == 2})
    _float_output(graph)
    unshare_zero_points(graph)
    if takes_pixels:
        # The int8 input was pixel - 128, so with 128 added it is the pixel.
        graph.input[0].type.tensor_type.elem_type = TensorProto.UINT8
    else:
        _float_input(graph)


def unshare_zero_points(graph: GraphProto) -> None:
    """With `session.x64quantprecision`, ONNX Runtime fails on weights that share a zero point."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == _DEQUANTIZE and len(node.input) == 3 and stored.keys() >= {*node.input}:
            own = graph.initializer.add()
            own.CopyFrom(stored[node.input[2]])
            own.name = node.input[2] = f"{node.output[0]}_own_zero_point"


def with_short_names(graph: GraphProto) -> None:
    """Also drops unused constants, and numbers the rest in order of use, so that files repeat."""
    if any(a.HasField("g") for node in graph.node for a in node.attribute):
        return
    names = {"": "", graph.input[0].name: "input", graph.output[0].name: "output"}
    for node in graph.node:
        node.ClearField("name")
        for ports in (node.input, node.output):
            ports[:] = [names.setdefault(name, f"t{len(names)}") for name in ports]
    stored = {tensor.name: tensor for tensor in graph.initializer}
    used = [stored[name] for name in names if name in stored]
    del graph.initializer[:], graph.value_info[:]
    graph.initializer.extend(used)
    for named in (*graph.initializer, *graph.input, *graph.output):
        named.name = names[named.name]
    graph.name, graph.doc_string = "classifier", ""


def _producers(graph: GraphProto) -> dict[str, NodeProto]:
    return {name: node for node in graph.node for name in node.output}


def _unsigned_activations(graph: GraphProto) -> None:
    """On x86, ONNX Runtime has fast kernels for uint8 activations with int8 weights only."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type in (_QUANTIZE, _DEQUANTIZE) and node.input[0] not in stored:
            zero_point = numpy_helper.to_array(stored[node.input[2]])
            node.input[2] += "_unsigned"
            if node.input[2] not in stored:
                shifted = (zero_point.astype(np.int16) + 128).astype(np.uint8)
                stored[node.input[2]] = numpy_helper.from_array(shifted, node.input[2])
                graph.initializer.append(stored[node.input[2]])


def _dense_as_gemm(graph: GraphProto, matrices: set[str]) -> None:
    """MatMul and Add fuse only as one Gemm, since no quantized tensor lies between them."""
    producers = _producers(graph)
    stored = {tensor.name for tensor in graph.initializer}
    for add in [node for node in graph.node if node.op_type == "Add"]:
        product, bias = (producers.get(name, NodeProto()) for name in add.input)
        dense = product.op_type == "MatMul" and product.output[0] in matrices
        if dense and bias.op_type == _DEQUANTIZE and bias.input[0] in stored:
            add.op_type = "Gemm"
            add.input[:] = [*product.input, add.input[1]]
            graph.node.remove(product)


def _float_output(graph: GraphProto) -> None:
    output = graph.output[0]
    last = _producers(graph)[output.name]
    if last.op_type == _QUANTIZE and _producers(graph)[last.input[0]].op_type == "Softmax":
        # A fused integer Softmax can wrap the top class round to the bottom.
        output.name = last.input[0]
        graph.node.remove(last)
    else:
        quantize = next(node for node in reversed(graph.node) if node.op_type == _QUANTIZE)
        real = output.name + "_real"
        graph.node.append(helper.make_node(_DEQUANTIZE, [output.name, *quantize.input[1:]], [real]))
        output.name = real
    output.type.tensor_type.elem_type = TensorProto.FLOAT


def _float_input(graph: GraphProto) -> None:
    source = graph.input[0]
    stored = {tensor.name for tensor in graph.initializer}
    first = next(n for n in graph.node if n.op_type == _DEQUANTIZE and n.input[0] not in stored)
    real = source.name + "_real"
    graph.node.insert(0, helper.make_node(_QUANTIZE, [real, *first.input[1:]], [source.name]))
    source.name, source.type.tensor_type.elem_type = real, TensorProto.FLOAT
