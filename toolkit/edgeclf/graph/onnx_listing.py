"""Any ONNX file as a Listing. A QuantizeLinear/DequantizeLinear group is one integer operator."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from edgeclf.errors import InputError
from edgeclf.graph.flatbuffer import MALFORMED
from edgeclf.graph.listing import Listing, Operator, Tensor
from edgeclf.graph.precision import Precision, operator_precision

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
    except (DecodeError, onnx.shape_inference.InferenceError, RuntimeError, *MALFORMED) as error:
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

    def listing(self, file: Path) -> Listing:
        operators = [op for op in map(self.operator, self.graph.node) if op]
        weights = {
            entry.value
            for tensor in self.stored.values()
            for entry in tensor.external_data
            if entry.key == "location"
        }
        for name in weights:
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

    def quantized(self, name: str, node: onnx.NodeProto) -> Tensor:
        """The integer side of a QuantizeLinear or DequantizeLinear, with that node's scales."""
        scales, zero_points = (self.values(operand) for operand in (*node.input, "")[1:3])
        if not self.tensor(name).scales:
            zero_point = int((*zero_points, 0)[0])
            self.tensors[name] = replace(self.tensor(name), scales=scales, zero_point=zero_point)
        return self.tensors[name]

    def values(self, name: str) -> tuple[float, ...]:
        if name not in self.stored or self.stored[name].external_data:
            return ()
        return tuple(onnx.numpy_helper.to_array(self.stored[name]).ravel().tolist())

    def operator(self, node: onnx.NodeProto) -> Operator | None:
        op, first = node.op_type, node.output[0]
        if op == "Constant" or (op == _QUANTIZE and node.input[0] in self.integers):
            if op == _QUANTIZE:
                self.tensors[first] = self.integers[node.input[0]]
            return None
        if op == _DEQUANTIZE:
            self.integers[first] = self.quantized(node.input[0], node)
            if self.users[first]:
                return None
            return Operator(op, (self.integers[first],), (self.tensor(first),), 0, None)
        if op == _QUANTIZE:
            source = self.tensor(node.input[0])
            return Operator(op, (source,), (self.quantized(first, node),), 0, None)
        inputs = tuple(self.integers.get(name) or self.tensor(name) for name in node.input if name)
        activations = [tensor for tensor in inputs if not tensor.constant]
        if any(tensor.scales for tensor in activations):
            self.fuse_output(node)
        outputs = tuple(self.integers.get(n) or self.tensor(n) for n in node.output if n)
        macs = self.macs(node)
        return Operator(op, inputs, outputs, macs, self.precision(node, inputs, outputs))

    def fuse_output(self, node: onnx.NodeProto) -> None:
        """Take the output as integers, if it goes only to QuantizeLinear, perhaps through ReLU."""
        users = self.users[node.output[0]]
        if [user.op_type for user in users] in (["Relu"], ["Clip"]):
            users = self.users[users[0].output[0]]
        if users and all(user.op_type == _QUANTIZE for user in users):
            self.integers[node.output[0]] = self.quantized(users[0].output[0], users[0])
        elif node.op_type in _MOVES - {"Cast", "Shape"}:
            source = self.integers.get(node.input[0])
            if source:
                shape = self.tensor(node.output[0]).shape
                self.integers[node.output[0]] = replace(source, name=node.output[0], shape=shape)

    def precision(
        self, node: onnx.NodeProto, inputs: tuple[Tensor, ...], outputs: tuple[Tensor, ...]
    ) -> Precision | None:
        if node.op_type in _MOVES:
            return None
        if node.op_type.startswith("QLinear") or node.op_type == "QGemm":
            return "integer-only"  # Their float operands are scales.
        weights = max((t for t in inputs if t.constant), key=lambda t: t.size, default=None)
        types = [tensor.dtype for tensor in (*inputs, *outputs) if not tensor.constant]
        return operator_precision(node.op_type, types, weights.dtype if weights else None)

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


def _inferred(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Every tensor's type and shape, with the inputs' free axes taken as 1."""
    fixed = onnx.ModelProto()
    fixed.CopyFrom(model)
    del fixed.graph.value_info[:]
    for value in fixed.graph.input:
        for dim in value.type.tensor_type.shape.dim:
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
