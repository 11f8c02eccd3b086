"""A TFLite flatbuffer as a Graph."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgeclf.errors import InputError
from edgeclf.graph.flatbuffer import MALFORMED, dtype_name, enum_names, operator_name, unpack
from edgeclf.graph.model import KNOWN, POOLS, REDUCTIONS, WEIGHTED, Constant, Graph, Layer, Quant

_FUSED = enum_names(schema.ActivationFunctionType)
_PADDINGS = enum_names(schema.Padding)
_SHAPE_ONLY = {"RESHAPE", "SQUEEZE", "EXPAND_DIMS"}


def read_graph(source: Path | bytes) -> Graph:
    """Read any model with one input and one output.

    What Graph cannot describe is kept as a layer marked `unsupported`. Operators that only
    compute shapes are dropped, since every shape is taken at batch 1.
    """
    model = unpack(source)
    name = source if isinstance(source, Path) else "The model"
    try:
        subgraph = model.subgraphs[0]
        if len(subgraph.inputs) != 1 or len(subgraph.outputs) != 1:
            raise InputError(
                f"{name} has {len(subgraph.inputs)} inputs and {len(subgraph.outputs)} outputs; "
                "a classifier has one of each."
            )
        return _Reader(model).graph()
    except MALFORMED as error:
        raise InputError(f"{name} is truncated or damaged.") from error


class _Reader:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.subgraph = model.subgraphs[0]
        self.producer = {int(self.subgraph.inputs[0]): 0}
        self.widened: dict[int, Constant] = {}

    def graph(self) -> Graph:
        layers = [self.blank("INPUT", (), self.subgraph.inputs[0])]
        for operator in self.subgraph.operators or ():
            op, first = operator_name(self.model, operator), self.constant(operator.inputs[:1])
            if op == "DEQUANTIZE" and first and first.values.dtype == np.float16:
                self.widened[int(operator.outputs[0])] = Constant(first.values.astype(np.float32))
                continue
            layers.append(self.layer(op, operator))
            self.producer.update((int(i), len(layers) - 1) for i in operator.outputs)
        return Graph(tuple(layers)).ending_at(self.producer[int(self.subgraph.outputs[0])])

    def blank(self, op: str, inputs: tuple[int, ...], index: int) -> Layer:
        tensor = self.subgraph.tensors[index]
        return Layer(op, inputs, _shape(tensor)[1:], dtype_name(tensor), _quant(tensor))

    def constant(self, indices: Any) -> Constant | None:
        """The first of these tensors that the file stores."""
        for index in (int(i) for i in indices if i >= 0):
            if index in self.widened:
                return self.widened[index]
            tensor = self.subgraph.tensors[index]
            data = self.model.buffers[tensor.buffer].data
            if data is not None and len(data) and index not in self.producer:
                packed = tensor.sparsity is not None or dtype_name(tensor) not in np.sctypeDict
                values = data if packed else data.view(dtype_name(tensor)).reshape(_shape(tensor))
                return Constant(values, _quant(tensor))
        return None

    def layer(self, op: str, operator: Any) -> Layer:
        operands = [int(i) for i in operator.inputs]
        if op in _SHAPE_ONLY:
            op, operands = "RESHAPE", operands[:1]
        inputs = tuple(self.producer[i] for i in operands if i in self.producer)
        layer = self.blank(op, inputs, operator.outputs[0])
        layer = replace(layer, weights=self.constant(operands))
        if op == "SUB" and layer.weights and operands[0] in self.producer and not layer.quant:
            layer = replace(layer, op="ADD", weights=Constant(-layer.kernel))
        if layer.op not in KNOWN:
            return replace(layer, unsupported=op)
        if op == "RESHAPE" and self.broadcast_back(operator):
            layer = replace(layer, shape=_shape(self.subgraph.tensors[operands[0]])[1:])
        elif _shape(self.subgraph.tensors[operator.outputs[0]])[:1] != (1,):
            layer = replace(layer, unsupported=f"{op} with a batch other than 1")
        if not inputs or (op in WEIGHTED | REDUCTIONS | {"PAD"} and len(inputs) > 1):
            return replace(layer, unsupported=f"{op} with computed parameters")
        return self.with_options(layer, operands, operator.builtinOptions)

    def broadcast_back(self, reshape: Any) -> bool:
        """Whether it only drops leading ones for an ADD, as the converter does to a 1×1 map."""
        tensors, result = self.subgraph.tensors, reshape.outputs[0]
        before, after = _shape(tensors[reshape.inputs[0]]), _shape(tensors[result])
        users = [user for user in self.subgraph.operators if result in user.inputs]
        return before == (1, 1, 1, *after) and {
            (operator_name(self.model, user), len(_shape(tensors[user.outputs[0]])))
            for user in users
        } == {("ADD", 4)}

    def with_options(self, layer: Layer, operands: list[int], options: Any) -> Layer:
        op, fields = layer.op, dict[str, Any]()
        source = _shape(self.subgraph.tensors[operands[0]])
        fused = _FUSED[getattr(options, "fusedActivationFunction", 0)]
        if fused in ("NONE", "RELU", "RELU6"):
            fields["activation"] = fused
        else:
            fields["unsupported"] = f"{op} with a fused {fused}"
        if hasattr(options, "strideH"):
            fields["stride"] = options.strideH, options.strideW
            fields["padding"] = _PADDINGS[options.padding]
        if hasattr(options, "dilationHFactor"):
            fields["dilation"] = options.dilationHFactor, options.dilationWFactor
        if op in WEIGHTED:
            fields["bias"] = self.constant(operands[2:3])
            if layer.kernel.ndim == 1:
                fields["unsupported"] = f"{op} with packed weights"
            elif op == "CONV_2D" and layer.kernel.shape[-1] != source[-1]:
                fields["unsupported"] = "grouped CONV_2D"
            elif op == "FULLY_CONNECTED" and layer.kernel.shape[-1] != np.prod(source):
                fields["unsupported"] = "FULLY_CONNECTED on several rows"
        elif op in POOLS:
            fields["window"] = options.filterHeight, options.filterWidth
        elif op in REDUCTIONS:
            axes = sorted({int(axis) % len(source) - 1 for axis in layer.kernel.flat})
            fields |= {"axes": tuple(axes), "weights": None}
        elif op == "PAD":
            pads = tuple((int(before), int(after)) for before, after in layer.kernel[1:])
            fields |= {"pads": pads, "weights": None}
        elif op == "CONCATENATION":
            fields["axes"] = (options.axis % len(source) - 1,)
            if layer.weights:
                fields["unsupported"] = "CONCATENATION with a constant"
        elif op in ("SOFTMAX", "LEAKY_RELU"):
            fields["alpha"] = options.beta if op == "SOFTMAX" else options.alpha
        return replace(layer, **fields)


def _shape(tensor: Any) -> tuple[int, ...]:
    return () if tensor.shape is None else tuple(map(int, tensor.shape))


def _quant(tensor: Any) -> Quant | None:
    stored = tensor.quantization
    if stored is None or stored.scale is None or not len(stored.scale):
        return None
    zero_point = np.broadcast_to(stored.zeroPoint, stored.scale.shape)
    return Quant(stored.scale, zero_point, stored.quantizedDimension)
