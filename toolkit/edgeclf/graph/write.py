"""A Graph as a TFLite flatbuffer."""

from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgeclf.graph.flatbuffer import pack
from edgeclf.graph.model import DEPTHWISE, REDUCTIONS, WEIGHTED, Constant, Graph, Layer, Quant

_OPTIONS = {
    "ADD": "AddOptions",
    "AVERAGE_POOL_2D": "Pool2DOptions",
    "CONCATENATION": "ConcatenationOptions",
    "CONV_2D": "Conv2DOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "LEAKY_RELU": "LeakyReluOptions",
    "MAX_POOL_2D": "Pool2DOptions",
    "MEAN": "ReducerOptions",
    "MUL": "MulOptions",
    "REDUCE_MAX": "ReducerOptions",
    "SOFTMAX": "SoftmaxOptions",
}


def write_graph(graph: Graph) -> bytes:
    """A float or quantized model at batch 1, in which tensor `i` is the output of layer `i`."""
    graph.require_supported("Rewriting a model")
    ops = list(dict.fromkeys(layer.op for layer in graph.layers[1:]))
    buffers = [schema.BufferT()]
    tensors = [
        _tensor(f"layer{i}", (1, *layer.shape), layer.dtype, layer.quant, 0)
        for i, layer in enumerate(graph.layers)
    ]
    operators = []
    for index, layer in enumerate(graph.layers[1:], 1):
        operands = list(layer.inputs)
        for constant in _constants(graph, layer):
            values = np.ascontiguousarray(constant.values)
            name, shape = f"constant{len(buffers)}", constant.values.shape
            operands.append(len(tensors))
            tensors.append(_tensor(name, shape, values.dtype.name, constant.quant, len(buffers)))
            buffers.append(schema.BufferT(data=values.reshape(-1).view(np.uint8)))
        operator = schema.OperatorT(ops.index(layer.op), operands, [index])
        if layer.op in _OPTIONS:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, _OPTIONS[layer.op])
            operator.builtinOptions = _options(graph, layer)
        operators.append(operator)
    codes = [getattr(schema.BuiltinOperator, op) for op in ops]
    subgraph = schema.SubGraphT(tensors, [0], [len(graph.layers) - 1], operators)
    return pack(
        schema.ModelT(
            version=3,
            operatorCodes=[
                schema.OperatorCodeT(deprecatedBuiltinCode=min(code, 127), builtinCode=code)
                for code in codes
            ],
            subgraphs=[subgraph],
            buffers=buffers,
        )
    )


def _tensor(name: str, shape: tuple[int, ...], dtype: str, quant: Quant | None, buffer: int) -> Any:
    tensor = schema.TensorT(list(shape), getattr(schema.TensorType, dtype.upper()), buffer, name)
    if quant:
        tensor.quantization = schema.QuantizationParametersT(
            scale=np.ascontiguousarray(quant.scale, np.float32),
            zeroPoint=np.ascontiguousarray(quant.zero_point, np.int64),
            quantizedDimension=quant.axis,
        )
    return tensor


def _constants(graph: Graph, layer: Layer) -> list[Constant]:
    if layer.op == "RESHAPE":
        return [Constant(np.array((1, *layer.shape), np.int32))]
    if layer.op in REDUCTIONS:
        return [Constant(np.array(layer.axes, np.int32) + 1)]
    if layer.op == "PAD":
        return [Constant(np.array(((0, 0), *layer.pads), np.int32))]
    if layer.weights is None:
        return []
    if layer.op not in WEIGHTED:
        return [layer.weights]
    return [layer.weights, layer.bias or _zero_bias(graph, layer, layer.weights)]


def _zero_bias(graph: Graph, layer: Layer, weights: Constant) -> Constant:
    source = graph.layers[layer.inputs[0]].quant
    if source is None or weights.quant is None:
        return Constant(np.zeros(layer.shape[-1], np.float32))
    scale = source.scale * weights.quant.scale
    return Constant(np.zeros(layer.shape[-1], np.int32), Quant.of(scale))


def _options(graph: Graph, layer: Layer) -> Any:
    source = graph.layers[layer.inputs[0]]
    fields = {
        "fusedActivationFunction": getattr(schema.ActivationFunctionType, layer.activation),
        "padding": getattr(schema.Padding, layer.padding),
        "strideH": layer.stride[0],
        "strideW": layer.stride[1],
        "dilationHFactor": layer.dilation[0],
        "dilationWFactor": layer.dilation[1],
        "filterHeight": layer.window[0],
        "filterWidth": layer.window[1],
        "depthMultiplier": layer.shape[-1] // source.shape[-1] if layer.op == DEPTHWISE else 0,
        "axis": layer.axes[0] + 1 if layer.axes else 0,
        "keepDims": len(layer.shape) == len(source.shape),
        "keepNumDims": len(layer.shape) > 1,
        "alpha": layer.alpha,
        "beta": layer.alpha,
    }
    options = getattr(schema, _OPTIONS[layer.op] + "T")()
    for field in fields.keys() & vars(options).keys():
        setattr(options, field, fields[field])
    return options
