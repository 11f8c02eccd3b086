"""Any ONNX file as a Listing. A QuantizeLinear/DequantizeLinear group is one integer operator."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from edgeclf.errors import InputError
from edgeclf.graph.listing import Listing, Operator, Tensor, arithmetic
from edgeclf.graph.precision import Precision

_MALFORMED = (
    *(DecodeError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError),
    *(ArithmeticError, LookupError, RuntimeError, TypeError, ValueError),
)
_QUANTIZE, _DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"
_MOVES = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Identity", "Cast", "Shape"}
# Where the operators that multiply keep their second factor.
_CONVS = {"Conv": 1, "ConvInteger": 1, "FusedConv": 1, "QLinearConv": 3}
_MATMULS = {"Gemm", "MatMul", "MatMulInteger", "QLinearMatMul", "QGemm", "FusedGemm"}
# ONNX Runtime's own operators, which shape inference does not know: the standard operator that
# gives the same shape, and which operands it takes.
_STAND_INS = {
    "QGemm": ("Gemm", slice(0, 4, 3)),
    "QLinearAdd": ("Add", slice(0, 4, 3)),
    "QLinearMul": ("Mul", slice(0, 4, 3)),
    "QLinearConcat": ("Concat", slice(2, None, 3)),
    "QLinearAveragePool": ("AveragePool", slice(1)),
    "QLinearGlobalAveragePool": ("GlobalAveragePool", slice(1)),
    "QLinearLeakyRelu": ("Identity", slice(1)),
    "QLinearSigmoid": ("Identity", slice(1)),
    "QLinearSoftmax": ("Identity", slice(1)),
    "FusedConv": ("Conv", slice(2)),
    "FusedGemm": ("Gemm", slice(2)),
}


def list_onnx(file: Path) -> Listing:
    try:
        model = onnx.load_model_from_string(file.read_bytes())
        if not model.graph.output or not model.opset_import:
            raise ValueError("no graph")
        return _Reader(model).listing(file)
    except _MALFORMED as error:
        raise InputError(f"{file} is not an ONNX model, or is truncated or damaged.") from error


class _Reader:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.graph = graph = model.graph
        self.stored = {tensor.name: tensor for tensor in graph.initializer}
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute[0].HasField("t"):
                self.stored[node.output[0]] = node.attribute[0].t
        self.tensors = {value.name: _activation(value) for value in _inferred(model)}
        self.tensors |= {value.name: _activation(value) for value in graph.input}
        self.tensors |= {name: _constant(name, tensor) for name, tensor in self.stored.items()}
        self.users: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in graph.node:
            for name in node.input:
                self.users[name].append(node)
        # Float names that stand for integers: DequantizeLinear's outputs, QuantizeLinear's inputs.
        self.integers: dict[str, Tensor] = {}
        for node in graph.node:
            if node.op_type in (_QUANTIZE, _DEQUANTIZE):
                self.add_scales(node)

    def listing(self, file: Path) -> Listing:
        operators = [op for op in map(self.operator, self.graph.node) if op]
        weights = {
            entry.value
            for tensor in self.stored.values()
            for entry in tensor.external_data
            if entry.key == "location"
        }
        for name in weights:
            if not (file.parent / name).is_file():
                raise InputError(f"{file} keeps weights in {name!r}, which is missing.")
            if not (file.parent / name).resolve().is_relative_to(file.parent.resolve()):
                raise InputError(f"{file} keeps weights outside its own folder, in {name!r}.")
        return Listing(
            "ONNX",
            (file, *(file.parent / name for name in sorted(weights))),
            tuple(self.tensor(v.name) for v in self.graph.input if v.name not in self.stored),
            tuple(self.tensor(value.name) for value in self.graph.output),
            tuple(operators),
        )

    def tensor(self, name: str) -> Tensor:
        return self.tensors.setdefault(name, Tensor(name, None, "unknown"))

    def operand(self, name: str) -> Tensor:
        return self.integers.get(name) or self.tensor(name)

    def add_scales(self, node: onnx.NodeProto) -> None:
        """Give the integer side of a QuantizeLinear or DequantizeLinear that node's scales."""
        name = node.output[0] if node.op_type == _QUANTIZE else node.input[0]
        scales, zero_points = (self.values(operand) for operand in (*node.input, "")[1:3])
        zero_point = int((*zero_points, 0)[0])
        tensor, source = self.tensor(name), self.tensor(node.input[0])
        if node.op_type == _QUANTIZE and source.constant:
            tensor = replace(tensor, constant=True, stored_bytes=source.stored_bytes)
        self.tensors[name] = replace(tensor, scales=scales, zero_point=zero_point)

    def values(self, name: str) -> tuple[float, ...]:
        stored = self.stored.get(name)
        if stored is None or stored.data_location == stored.EXTERNAL:
            return ()
        return tuple(map(float, onnx.numpy_helper.to_array(stored).flat))

    def operator(self, node: onnx.NodeProto) -> Operator | None:
        """None for a node that is part of another operator, or only prepares weights."""
        op, first = str(node.op_type), node.output[0]
        inputs = tuple(self.operand(name) for name in node.input if name)
        if op == "Constant":
            return None
        if op in (_QUANTIZE, _DEQUANTIZE):
            result = self.tensor(first)
            if op == _DEQUANTIZE:
                self.integers[first] = inputs[0]
            inner = self.users[first] if op == _DEQUANTIZE else result.constant or result in inputs
            return None if inner else Operator(op, inputs[:1], (result,), 0, None)
        if op in _MOVES and inputs[0].constant and op != "Shape":
            self.integers[first] = replace(inputs[0], shape=self.tensor(first).shape)
            return None
        if any(tensor.scales and not tensor.constant for tensor in inputs):
            self.fuse_output(node)
        outputs = tuple(self.operand(name) for name in node.output if name)
        return Operator(op, inputs, outputs, self.macs(node), _precision(op, inputs, outputs))

    def fuse_output(self, node: onnx.NodeProto) -> None:
        """Take the output as integers if it goes only to QuantizeLinear, perhaps through a ReLU."""
        name, source = node.output[0], self.integers.get(node.input[0])
        users = self.users[name]
        if [user.op_type for user in users] in (["Relu"], ["Clip"]):
            users = self.users[users[0].output[0]]
        if users and all(user.op_type == _QUANTIZE for user in users):
            self.integers[name] = self.tensor(users[0].output[0])
        elif source and self.users[name] and node.op_type in _MOVES - {"Cast", "Shape"}:
            self.integers[name] = replace(source, shape=self.tensor(name).shape, free_axes=())

    def macs(self, node: onnx.NodeProto) -> int:
        op, output = node.op_type, self.tensor(node.output[0])
        if op in _CONVS:
            kernel = self.tensor(node.input[_CONVS[op]])
            return output.size * kernel.size // max((kernel.shape or (1,))[0], 1)
        if op == "ConvTranspose":
            source, kernel = map(self.tensor, node.input[:2])
            return source.size * kernel.size // max((kernel.shape or (1,))[0], 1)
        if op in _MATMULS:
            transposed = any(each.name == "transA" and each.i for each in node.attribute)
            return output.size * (self.tensor(node.input[0]).shape or (0,))[0 if transposed else -1]
        return 0


def _precision(
    op: str, inputs: tuple[Tensor, ...], outputs: tuple[Tensor, ...]
) -> Precision | None:
    if op in _MOVES:
        return None
    if op.startswith("QLinear") or op == "QGemm":
        return "integer-only"  # Their float operands are scales.
    return arithmetic(op, inputs, outputs)


def _inferred(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Every tensor's type and shape, with a free batch taken as 1."""
    fixed = onnx.ModelProto()
    fixed.CopyFrom(model)
    del fixed.graph.value_info[:]
    for value in fixed.graph.input:
        for dim in value.type.tensor_type.shape.dim[:1]:
            dim.dim_value = max(dim.dim_value, 1)
    for node in fixed.graph.node:
        if node.op_type in (_QUANTIZE, _DEQUANTIZE):
            node.domain = ""
        elif node.op_type in _STAND_INS:
            node.domain, (node.op_type, operands) = "", _STAND_INS[node.op_type]
            node.input[:] = node.input[operands]
    graph = onnx.shape_inference.infer_shapes(fixed, data_prop=True).graph
    return [*graph.value_info, *graph.output]


def _dtype(code: int) -> str:
    name = onnx.TensorProto.DataType.Name(code).lower()
    return {"float": "float32", "double": "float64"}.get(name, name)


def _activation(value: onnx.ValueInfoProto) -> Tensor:
    kind = value.type.tensor_type
    sizes = [dim.dim_value for dim in kind.shape.dim]
    return Tensor(
        str(value.name),
        tuple(max(size, 1) for size in sizes) if kind.HasField("shape") else None,
        _dtype(kind.elem_type),
        tuple(axis for axis, size in enumerate(sizes) if size < 1),
    )


def _constant(name: str, stored: onnx.TensorProto) -> Tensor:
    tensor = Tensor(name, tuple(stored.dims), _dtype(stored.data_type), constant=True)
    return replace(tensor, stored_bytes=tensor.bytes)
