"""A TFLite model as ONNX, with the same weights and scales."""

import copy
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema

from edgeclf.errors import InputError
from edgeclf.graph.flatbuffer import operator_name, pack, unpack
from edgeclf.graph.model import DENSE
from edgeclf.graph.onnx_rewrite import for_integer_kernels, gelu_as_erf, with_short_names
from edgeclf.runtimes.quiet import quiet
from edgeclf.training import backend  # noqa: F401 (before tf2onnx imports TensorFlow aloud)

_OPSET = 15


def to_onnx(model: bytes, *, takes_pixels: bool) -> bytes:
    """An int8 model gives floats, and takes uint8 pixels if `takes_pixels`, else floats."""
    import tf2onnx

    parsed = unpack(model)
    _flatten_before_dense(parsed)
    # tf2onnx tells tensors apart by name.
    for number, subgraph in enumerate(parsed.subgraphs):
        subgraph.name = f"graph{number}"
        for index, tensor in enumerate(subgraph.tensors):
            tensor.name = tensor.name or f"t{number}_{index}"
    with tempfile.TemporaryDirectory() as folder, quiet(), warnings.catch_warnings(action="ignore"):
        path = Path(folder, "model.tflite")
        path.write_bytes(pack(parsed))
        converted, _ = tf2onnx.convert.from_tflite(str(path), opset=_OPSET)
    gelu_as_erf(converted.graph)
    # tf2onnx leaves what it cannot convert in place.
    left = sorted(
        {node.op_type for node in converted.graph.node if not onnx.defs.has(node.op_type)}
    )
    if left:
        raise InputError(f"ONNX has no form of {', '.join(left)}: replace that layer.")
    if converted.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.INT8:
        for_integer_kernels(converted, takes_pixels=takes_pixels)
    with_short_names(converted.graph)
    onnx.checker.check_model(converted, full_check=True)
    content: bytes = converted.SerializeToString()
    return content


def _flatten_before_dense(model: Any) -> None:
    """tf2onnx silently drops the bias of a Dense layer that flattens its own input."""
    tensors, operators = model.subgraphs[0].tensors, model.subgraphs[0].operators
    reshape = schema.BuiltinOperator.RESHAPE
    for dense in [op for op in operators if operator_name(model, op) == DENSE]:
        source, result = tensors[dense.inputs[0]], tensors[dense.outputs[0]]
        if len(source.shape) == 2 or len(result.shape) != 2:
            continue
        flat = copy.copy(source)
        flat.name = None
        flat.shape = np.array([result.shape[0], np.prod(source.shape) // result.shape[0]], np.int32)
        tensors += [schema.TensorT([2], schema.TensorType.INT32, len(model.buffers)), flat]
        model.buffers.append(schema.BufferT(data=flat.shape.view(np.uint8)))
        shape_index, flat_index = len(tensors) - 2, len(tensors) - 1
        operators.insert(
            operators.index(dense),
            schema.OperatorT(
                len(model.operatorCodes), [dense.inputs[0], shape_index], [flat_index]
            ),
        )
        model.operatorCodes.append(
            schema.OperatorCodeT(deprecatedBuiltinCode=reshape, builtinCode=reshape)
        )
        dense.inputs = [flat_index, *dense.inputs[1:]]
