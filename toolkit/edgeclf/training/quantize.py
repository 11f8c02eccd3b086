"""Integer-only TFLite, from the converter's quantizer and ranges that we choose."""

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgeclf.contract import InputContract
from edgeclf.errors import InputError
from edgeclf.graph.flatbuffer import dtype_name, operator_name, pack, unpack
from edgeclf.graph.lean import lean
from edgeclf.graph.model import DENSE
from edgeclf.runtimes.quiet import quiet
from edgeclf.training.backend import tf
from edgeclf.training.calibrate import Ranges


def quantize(model: bytes, ranges: Ranges, contract: InputContract) -> bytes:
    """Quantize a model that `on_pixels` has prepared. Tensors with no range span 0 to 1."""
    from tensorflow.lite.python.convert import mlir_quantize

    parsed = unpack(model)
    subgraph = parsed.subgraphs[0]
    if contract.dtype == "uint8":
        low = contract.scaling.low
        ranges = ranges | {int(subgraph.inputs[0]): (low, low + 1)}
    for index in (*subgraph.inputs, *(i for op in subgraph.operators for i in op.outputs)):
        if dtype_name(tensor := subgraph.tensors[index]) == "float32":
            low, high = ranges.get(int(index), (0, 0))
            # XNNPACK refuses the vanishing scale that a layer which never fires would get.
            high = high if high > low else 1
            tensor.quantization = schema.QuantizationParametersT(min=[low], max=[high])
    with quiet():
        quantized = mlir_quantize(
            pack(parsed),
            fully_quantize=True,
            input_data_type=tf.int8,
            output_data_type=tf.int8,
            # TFLite Micro before late 2024 silently misreads per-channel Dense weights.
            disable_per_channel_for_dense_layers=True,
        )
    _check(quantized, contract)
    return lean(quantized)


def _check(model: bytes, contract: InputContract) -> None:
    """The converter ignores what it cannot do, so look at what it wrote."""
    parsed = unpack(model)
    subgraph = parsed.subgraphs[0]
    tensors = subgraph.tensors
    in_float = {
        operator_name(parsed, operator)
        for operator in subgraph.operators
        if any(dtype_name(tensors[i]).startswith("float") for i in operator.outputs)
    } - {"DEQUANTIZE"}
    if in_float:
        raise InputError(
            f"TFLite has no int8 form of {', '.join(sorted(in_float))}: replace that layer, or "
            "export without --int8."
        )
    dense = [op for op in subgraph.operators if operator_name(parsed, op) == DENSE]
    if any(len(tensors[op.inputs[1]].quantization.scale) != 1 for op in dense):
        raise RuntimeError("the converter gave a Dense layer per-channel weights")
    source = tensors[subgraph.inputs[0]].quantization
    expected = 1 / 255, round(-contract.scaling.low * 255) - 128
    if contract.dtype == "uint8" and not np.allclose((*source.scale, *source.zeroPoint), expected):
        raise RuntimeError("the converter did not keep the input at pixel - 128")
