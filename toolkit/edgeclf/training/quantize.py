"""Integer-only TFLite, from the converter's quantizer and ranges that we choose."""

from functools import partial
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgeclf.contract import InputContract
from edgeclf.errors import InputError
from edgeclf.graph.flatbuffer import dtype_name, operator_name, pack, unpack
from edgeclf.graph.lean import lean
from edgeclf.graph.model import DENSE
from edgeclf.graph.read import read_graph
from edgeclf.runtimes.quiet import quiet
from edgeclf.runtimes.rehearsal import rehearse
from edgeclf.training.backend import tf
from edgeclf.training.calibrate import Ranges


def quantize(model: bytes, ranges: Ranges, contract: InputContract) -> bytes:
    """Quantize a model that `on_pixels` has prepared. Tensors with no range span 0 to 1."""
    from tensorflow.lite.python.convert import mlir_quantize

    parsed = unpack(model)
    subgraph = parsed.subgraphs[0]
    _square_as_mul(parsed)
    if contract.dtype == "uint8":
        low = contract.scaling.low
        ranges = ranges | {int(subgraph.inputs[0]): (low, low + 1)}
    for index in (*subgraph.inputs, *(i for op in subgraph.operators for i in op.outputs)):
        if dtype_name(tensor := subgraph.tensors[index]) == "float32":
            low, high = ranges.get(int(index), (0, 0))
            # XNNPACK refuses the vanishing scale that a layer which never fires would get.
            high = high if high > low else 1
            tensor.quantization = schema.QuantizationParametersT(min=[low], max=[high])
    convert = partial(
        mlir_quantize,
        pack(parsed),
        fully_quantize=True,
        input_data_type=tf.int8,
        output_data_type=tf.int8,
        # TFLite Micro before late 2024 silently misreads per-channel Dense weights.
        disable_per_channel_for_dense_layers=True,
    )
    unusual = ", ".join(read_graph(model).unsupported)
    with quiet():
        try:
            if unusual:  # It may abort the process.
                rehearse("The model", convert)
            quantized = convert()
        except Exception as error:
            if not unusual:
                raise
            raise InputError(
                f"The converter cannot quantize this model, which uses {unusual}: replace that "
                "layer, or export without --int8."
            ) from error
    parsed = unpack(quantized)
    _elu_in_int8(parsed)
    _check(parsed, contract)
    return lean(pack(parsed))


def _square_as_mul(model: Any) -> None:
    """SQUARE, which LayerNormalization uses, has no int8 kernel."""
    mul = schema.BuiltinOperator.MUL
    for operator in model.subgraphs[0].operators:
        if operator_name(model, operator) == "SQUARE":
            operator.opcodeIndex, operator.inputs = len(model.operatorCodes), [*operator.inputs] * 2
            operator.builtinOptionsType = schema.BuiltinOptions.MulOptions
            operator.builtinOptions = schema.MulOptionsT()
            model.operatorCodes.append(schema.OperatorCodeT(mul, builtinCode=mul))


def _elu_in_int8(model: Any) -> None:
    """The runtimes have an int8 ELU, but the converter goes to float and back around it."""
    operators = model.subgraphs[0].operators
    for before, elu, after in list(zip(operators, operators[1:], operators[2:], strict=False)):
        names = [operator_name(model, operator) for operator in (before, elu, after)]
        linked = before.outputs[0] == elu.inputs[0] and elu.outputs[0] == after.inputs[0]
        if names == ["DEQUANTIZE", "ELU", "QUANTIZE"] and linked:
            elu.inputs, elu.outputs = before.inputs, after.outputs
            operators.remove(before)
            operators.remove(after)


def _check(parsed: Any, contract: InputContract) -> None:
    """The converter ignores what it cannot do, so look at what it wrote."""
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
