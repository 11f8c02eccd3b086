"""ONNX models in ONNX Runtime."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray

from edgeclf.contract import InputContract
from edgeclf.errors import InputError
from edgeclf.graph.onnx_rewrite import unshare_weights
from edgeclf.runtimes.runner import Port, Runner, refusals

# ONNX Runtime reports its use to Microsoft unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

_KEEPS_VALUES = ("Identity", "Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze")
_CONVERTS = ("QuantizeLinear", "DequantizeLinear", "Cast")
_OUTPUT_SCALE_AT = {"QuantizeLinear": 1, "QLinearConv": 6}  # the others have it last but one
_FATAL_ONLY = 4


def read_onnx(path: Path) -> onnx.ModelProto:
    """Parse a model that is whole in itself: one that names other files could read any of them."""
    with refusals(str(path), "ONNX Runtime"):
        model = onnx.load_model_from_string(path.read_bytes())
    if any(tensor.data_location == tensor.EXTERNAL for tensor in _tensors(model)):
        raise InputError(
            f"{path} keeps weights in other files; save it with save_as_external_data=False."
        )
    return model


class OnnxRunner(Runner):
    def __init__(
        self, model: Path, contract: InputContract | None, threads: int, foreign: bool
    ) -> None:
        proto = read_onnx(model)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = _FATAL_ONLY
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Without VNNI, x86's faster uint8 × int8 instruction saturates.
        options.add_session_config_entry("session.x64quantprecision", "1")
        with refusals(str(model), "ONNX Runtime"):
            unshare_weights(proto.graph)
            self.session = onnxruntime.InferenceSession(
                proto.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
            )
            inputs, outputs = self.session.get_inputs(), self.session.get_outputs()
            if len(inputs) != 1 or len(outputs) != 1:
                raise InputError(
                    f"{model} has {len(inputs)} inputs and {len(outputs)} outputs; "
                    "a classifier has one of each."
                )
            graph, self._source, result = proto.graph, inputs[0].name, outputs[0].name
            first = _nearest(graph, self._source, _KEEPS_VALUES, forwards=True)
            last = _nearest(graph, result, _KEEPS_VALUES, forwards=False)
            final = _nearest(graph, result, _KEEPS_VALUES + _CONVERTS, forwards=False)
            super().__init__(
                str(model),
                _port(graph, inputs[0], first, is_input=True),
                _port(graph, outputs[0], last, is_input=False),
                contract,
                squashed=final.op_type
                in ("Softmax", "QLinearSoftmax", "Sigmoid", "QLinearSigmoid"),
                quantized=any(node.op_type == "DequantizeLinear" for node in graph.node),
                foreign=foreign,
            )

    def invoke(self, inputs: NDArray[Any]) -> NDArray[Any]:
        with refusals(self.name, "ONNX Runtime"):
            return self.in_batches(lambda x: self.session.run(None, {self._source: x})[0], inputs)


def _tensors(message: Any) -> Iterator[onnx.TensorProto]:
    """Every tensor at any depth: initializers, attributes, subgraphs and functions."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for child in value if field.is_repeated else [value]:
                yield from _tensors(child)


def _nearest(
    graph: onnx.GraphProto, name: str, skipped: tuple[str, ...], *, forwards: bool
) -> onnx.NodeProto:
    """The first node, other than `skipped` ones, that reads or that wrote the tensor `name`."""
    node: onnx.NodeProto
    for node in graph.node if forwards else reversed(graph.node):
        near, far = (node.input, node.output) if forwards else (node.output, node.input)
        if name in near[:1] and node.op_type != "Shape":
            if node.op_type not in skipped:
                return node
            name = far[0]
    return onnx.NodeProto()


def _port(graph: onnx.GraphProto, value: Any, node: onnx.NodeProto, *, is_input: bool) -> Port:
    """An integer tensor's scale and zero point are operands of the node beside it."""
    shape = tuple(size if isinstance(size, int) and size > 0 else 0 for size in value.shape)
    kind = value.type.removeprefix("tensor(").removesuffix(")").upper()
    dtype = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(kind))
    if dtype.kind == "f" or not ("Linear" in node.op_type or node.op_type == "QGemm"):
        return Port(shape, dtype.name)
    scale_at = 1 if is_input else _OUTPUT_SCALE_AT.get(node.op_type, -2)
    stored = {tensor.name: tensor for tensor in graph.initializer}
    stored |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    operands = [name for name in node.input[scale_at:][:2] if name in stored]
    numbers = [onnx.numpy_helper.to_array(stored[name]).flat[0].item() for name in operands]
    return Port(shape, dtype.name, *numbers)
