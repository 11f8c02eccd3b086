"""Any TFLite file as a Listing."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from edgeclf.errors import InputError
from edgeclf.graph.flatbuffer import MALFORMED, dtype_name, operator_name, unpack
from edgeclf.graph.listing import Listing, Operator, Tensor, arithmetic
from edgeclf.graph.model import CONV, DENSE, DEPTHWISE


def list_tflite(file: Path) -> Listing:
    model = unpack(file)
    try:
        main, *others = model.subgraphs
        tensors = _tensors(model, main)
        return Listing(
            "TFLite",
            (file,),
            _pick(tensors, main.inputs),
            _pick(tensors, main.outputs),
            tuple(_operators(model, main, tensors)),
            tuple(
                op for other in others for op in _operators(model, other, _tensors(model, other))
            ),
        )
    except MALFORMED as error:
        raise InputError(f"{file} is truncated or damaged.") from error


def _numbers(vector: Any) -> tuple[Any, ...]:
    return () if vector is None else tuple(vector.tolist())


def _pick(tensors: list[Tensor], indices: Any) -> tuple[Tensor, ...]:
    """An index of -1 stands for an optional operand that is left out."""
    return tuple(tensors[index] for index in _numbers(indices) if index != -1)


def _tensors(model: Any, subgraph: Any) -> list[Tensor]:
    tensors = []
    for tensor in subgraph.tensors or ():
        buffer, quantization = model.buffers[tensor.buffer], tensor.quantization
        stored = buffer.size if buffer.data is None else len(buffer.data)
        tensors.append(
            Tensor(
                (tensor.name or b"").decode(errors="replace"),
                _numbers(tensor.shape),
                dtype_name(tensor),
                tuple(axis for axis, n in enumerate(_numbers(tensor.shapeSignature)) if n < 0),
                constant=stored > 0,
                stored_bytes=stored,
                scales=_numbers(quantization and quantization.scale),
                zero_point=(*_numbers(quantization and quantization.zeroPoint), 0)[0],
                sparse=tensor.sparsity is not None,
            )
        )
        if stored and not tensors[-1].sparse and stored < tensors[-1].bytes:
            raise ValueError("a buffer smaller than its tensor")
    return tensors


def _operators(model: Any, subgraph: Any, tensors: list[Tensor]) -> Iterator[Operator]:
    for operator in subgraph.operators or ():
        op = operator_name(model, operator)
        inputs, outputs = _pick(tensors, operator.inputs), _pick(tensors, operator.outputs)
        yield Operator(
            op, inputs, outputs, _macs(op, inputs, outputs), arithmetic(op, inputs, outputs)
        )


def _macs(op: str, inputs: tuple[Tensor, ...], outputs: tuple[Tensor, ...]) -> int:
    """Each weight is used once for each position, and channels come last."""
    if op in (CONV, DEPTHWISE, DENSE, "CONV_3D"):
        return inputs[1].size * _positions(outputs[0])
    if op == "TRANSPOSE_CONV":
        return inputs[1].size * _positions(inputs[2])
    if op == "BATCH_MATMUL":
        # (rows × depth) (depth × columns) / (rows × columns), whichever operand is transposed.
        left, right, product = (_matrix(tensor) for tensor in (*inputs, *outputs))
        return outputs[0].size * math.isqrt(left * right // max(product, 1))
    return 0


def _positions(tensor: Tensor) -> int:
    return tensor.size // max((tensor.shape or (1,))[-1], 1)


def _matrix(tensor: Tensor) -> int:
    rows, columns = (tensor.shape or ())[-2:]
    return rows * columns
