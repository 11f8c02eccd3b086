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
_WEIGHTED = "Conv", "ConvTranspose", "Gemm", "MatMul"


def for_integer_kernels(model: ModelProto, *, takes_pixels: bool) -> None:
    graph, shapes = model.graph, shape_inference.infer_shapes(model).graph.value_info
    _unsigned_activations(graph)
    _dense_as_gemm(graph, {v.name for v in shapes if len(v.type.tensor_type.shape.dim) == 2})
    _float_output(graph)
    unshare_weights(graph)
    if takes_pixels:
        # The int8 input was pixel - 128, so with 128 added it is the pixel.
        graph.input[0].type.tensor_type.elem_type = TensorProto.UINT8
    else:
        _float_input(graph)


def unshare_weights(graph: GraphProto) -> None:
    """With `session.x64quantprecision`, ONNX Runtime fails on shared weights or zero points."""
    stored, seen = {tensor.name: tensor for tensor in graph.initializer}, set()
    for node in graph.node:
        if node.op_type == _DEQUANTIZE and stored.keys() >= {*node.input}:
            for slot in range(0, len(node.input), 2):
                if node.input[slot] in seen:
                    own = graph.initializer.add()
                    own.CopyFrom(stored[node.input[slot]])
                    own.name = node.input[slot] = f"{node.output[0]}_own_{slot}"
                seen.add(node.input[slot])


def gelu_as_erf(graph: GraphProto) -> None:
    """tf2onnx has no GELU: x (1 + erf(x / √2)) / 2."""
    for position in reversed(
        [i for i, node in enumerate(graph.node) if node.op_type == "TFL_GELU"]
    ):
        (x,), (y,) = graph.node[position].input, graph.node[position].output
        for name, value in (("root", 2**0.5), ("one", 1), ("half", 0.5)):
            graph.initializer.append(numpy_helper.from_array(np.array(value, "f4"), y + name))
        steps = [
            helper.make_node("Div", [x, y + "root"], [y + "a"]),
            helper.make_node("Erf", [y + "a"], [y + "b"]),
            helper.make_node("Add", [y + "b", y + "one"], [y + "c"]),
            helper.make_node("Mul", [y + "c", x], [y + "d"]),
            helper.make_node("Mul", [y + "d", y + "half"], [y]),
        ]
        del graph.node[position]
        for step in reversed(steps):
            graph.node.insert(position, step)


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
    """On x86, ONNX Runtime has fast kernels for uint8 activations with int8 weights only.

    The constant operand of an Add or Mul must have its partner's type.
    """
    stored = {tensor.name: tensor for tensor in graph.initializer}
    weights = {node.input[1] for node in graph.node if node.op_type in _WEIGHTED}
    for node in graph.node:
        if node.op_type not in (_QUANTIZE, _DEQUANTIZE) or node.output[0] in weights:
            continue
        for slot, name in enumerate(node.input):
            if name in stored and stored[name].data_type == TensorProto.INT8:
                node.input[slot] = unsigned = name + "_unsigned"
                if unsigned not in stored:
                    shifted = numpy_helper.to_array(stored[name]).astype(np.int16) + 128
                    stored[unsigned] = numpy_helper.from_array(np.asarray(shifted, "u1"), unsigned)
                    graph.initializer.append(stored[unsigned])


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
