"""`inspect`'s microcontroller findings, with the real TFLite Micro as the judge."""

import faulthandler
import os

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from tflite_micro.python.tflite_micro import runtime

from edgeclf.graph import micro
from edgeclf.graph.flatbuffer import enum_names, pack, unpack
from edgeclf.graph.inspection import inspect_model

IMAGE, ROW = (1, 2, 2, 4), (1, 4)
POOL = schema.Pool2DOptionsT(1, 1, 1, 1, 1)


def one_operator(op, operands, result, options=None):
    """A tensor is (shape, dtype), or an array if it is constant."""
    tensors, buffers = [], [schema.BufferT()]
    for each in (*operands, result):
        constant = isinstance(each, np.ndarray)
        shape, dtype = (each.shape, each.dtype.name) if constant else each
        tensors.append(schema.TensorT(list(shape), getattr(schema.TensorType, dtype.upper())))
        if dtype in ("int8", "uint8"):
            tensors[-1].quantization = schema.QuantizationParametersT(scale=[0.5], zeroPoint=[0])
        if constant:
            tensors[-1].buffer = len(buffers)
            buffers.append(schema.BufferT(data=each.ravel().view(np.uint8)))
    last, code = len(operands), getattr(schema.BuiltinOperator, op)
    inputs = list(range(last)) + [-1] * (op == "FULLY_CONNECTED")
    operator = schema.OperatorT(0, inputs, [last])
    if options:
        operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
        operator.builtinOptions = options
    fed = [i for i in range(last) if not tensors[i].buffer]
    return schema.ModelT(
        version=3,
        operatorCodes=[
            schema.OperatorCodeT(deprecatedBuiltinCode=min(code, 127), builtinCode=code)
        ],
        subgraphs=[schema.SubGraphT(tensors, fed, [last], [operator])],
        buffers=buffers,
    )


def runs(model):
    """In a child, since TFLite Micro may crash on what it does not support."""
    content = pack(model)
    if not (child := os.fork()):
        try:
            faulthandler.disable()
            runtime.Interpreter.from_bytes(content, arena_size=100_000).invoke()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


@pytest.fixture
def findings(tmp_path):
    def find(model, severity):
        (tmp_path / "model.tflite").write_bytes(pack(model))
        found = inspect_model(tmp_path / "model.tflite").microcontroller
        return [each for each in found if each.severity == severity]

    return find


def test_the_operator_list_is_tflite_micros(capfd):
    registered = set()
    for op in enum_names(schema.BuiltinOperator).values():
        if op != "CUSTOM":
            runs(one_operator(op, [(ROW, "float32")], (ROW, "float32")))
            if "Failed to get registration" not in capfd.readouterr().err:
                registered.add(op)
    assert registered == micro.OPERATORS


def dense(activations, weights):
    operands = [(ROW, activations), np.ones((4, 4), weights)]
    return "FULLY_CONNECTED", operands, (ROW, activations), schema.FullyConnectedOptionsT()


def arg_max(dtype):
    options = schema.ArgMaxOptionsT(getattr(schema.TensorType, dtype.upper()))
    return "ARG_MAX", [(ROW, "int8"), np.int32([1])], ((1,), dtype), options


def elementwise(op, dtype):
    operands = [(IMAGE, dtype), *[np.ones(IMAGE, dtype)] * op.startswith("FLOOR_")]
    return op, operands, (IMAGE, dtype), POOL if "POOL" in op else None


def pad(paddings):
    return "PAD", [(ROW, "int8"), paddings], (ROW, "int8")


CASES = [
    *[(dense(kind, kind), kind != "uint8") for kind in ("float32", "int8", "uint8")],
    *[(dense("float32", weights), False) for weights in ("int8", "float16")],
    *[(arg_max(kind), kind == "int32") for kind in ("int32", "int64")],
    *[(elementwise(op, "float32"), True) for op in sorted(micro.FLOAT_ONLY)],
    *[(elementwise(op, "int8"), False) for op in sorted(micro.FLOAT_ONLY)],
    (elementwise("GELU", "float32"), False),
    (elementwise("MAX_POOL_2D", "uint8"), False),
    (elementwise("RESHAPE", "uint8"), True),
    (("QUANTIZE", [(ROW, "uint8")], (ROW, "int8")), True),
    (("QUANTIZE", [(ROW, "int8")], (ROW, "uint8")), True),
    (("QUANTIZE", [(ROW, "float32")], (ROW, "uint8")), False),
    (("DEQUANTIZE", [(ROW, "uint8")], (ROW, "float32")), True),
    (("DEQUANTIZE", [np.ones(ROW, "int8")], (ROW, "float32")), True),
    (("DEQUANTIZE", [np.ones(ROW, "float16")], (ROW, "float32")), False),
    (pad(np.zeros((2, 2), "int32")), True),
    (pad(((2, 2), "int32")), False),
]


@pytest.mark.parametrize(("case", "works"), CASES, ids=[case[0] for case, _ in CASES])
def test_it_fails_exactly_when_tflite_micro_does(findings, case, works):
    model = one_operator(*case)
    assert runs(model) == works
    assert [each.layers for each in findings(model, "fails")] == ([] if works else [(0,)])


def test_per_channel_dense_and_float_are_warnings(findings, tiny_bundle):
    model = unpack(tiny_bundle.tflite)
    assert findings(model, "warning") == findings(model, "fails") == []
    graph = model.subgraphs[0]
    quantization = graph.tensors[graph.operators[2].inputs[1]].quantization
    quantization.scale, quantization.zeroPoint = [1.0] * 4, [0] * 4
    (warning,) = findings(model, "warning")
    assert "per-channel" in warning.message and warning.layers == (2,)
    (warning,) = findings(unpack(tiny_bundle.baseline), "warning")
    assert "Float" in warning.message and warning.layers == (0, 1, 2, 3)


@pytest.mark.parametrize(("shape", "severity"), [(IMAGE, "warning"), ((1, 1, 1, 4), "fails")])
def test_a_dynamic_shape_runs_only_at_its_stored_size(findings, shape, severity):
    model = one_operator("RELU", [(shape, "int8")], (shape, "int8"))
    model.subgraphs[0].tensors[0].shapeSignature = [-1, -1, -1, 4]
    assert "dynamic" in findings(model, severity)[0].message


def test_an_operator_inside_a_loop_is_found(findings):
    model = one_operator("GELU", [(ROW, "float32")], (ROW, "float32"))
    model.subgraphs.insert(0, schema.SubGraphT(model.subgraphs[0].tensors, [0], [0], []))
    assert findings(model, "fails") == [
        micro.Obstacle("fails", "TFLite Micro has no GELU kernel.", ())
    ]


@pytest.mark.parametrize(
    ("op", "operands", "result", "macs"),
    [
        ("DEPTHWISE_CONV_2D", [(1, 5, 5, 4), (1, 3, 3, 8)], (1, 3, 3, 8), 9 * 72),
        ("TRANSPOSE_CONV", [(4,), (6, 3, 3, 4), (1, 5, 5, 4)], (1, 10, 10, 6), 25 * 216),
        ("FULLY_CONNECTED", [(1, 7, 4), (3, 4)], (1, 7, 3), 7 * 12),
        ("BATCH_MATMUL", [(2, 3, 5), (2, 5, 7)], (2, 3, 7), 2 * 3 * 5 * 7),
        ("BATCH_MATMUL", [(2, 5, 3), (7, 5)], (2, 3, 7), 2 * 3 * 5 * 7),
    ],
)
def test_macs_of_other_operators(tmp_path, op, operands, result, macs):
    model = one_operator(op, [(shape, "float32") for shape in operands], (result, "float32"))
    (tmp_path / "model.tflite").write_bytes(pack(model))
    assert inspect_model(tmp_path / "model.tflite").macs == macs
