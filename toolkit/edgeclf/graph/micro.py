"""What stands between a model and TFLite Micro.

The tables are those of its October 2026 kernels; tests/bench/test_micro.py checks them against
the installed `tflite-micro`.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from edgeclf.graph.listing import Listing, Operator
from edgeclf.graph.model import DENSE

Severity = Literal["fails", "warning"]

FLOAT_ONLY = {
    "CEIL", "COS", "EXP", "FLOOR", "FLOOR_DIV", "FLOOR_MOD", "L2_POOL_2D", "LOG", "NEG", "ROUND",
    "SIN", "SQRT", "SQUARE",
}  # fmt: skip
OPERATORS = FLOAT_ONLY | {
    "ABS", "ADD", "ADD_N", "ARG_MAX", "ARG_MIN", "ASSIGN_VARIABLE", "AVERAGE_POOL_2D",
    "BATCH_MATMUL", "BATCH_TO_SPACE_ND", "BROADCAST_ARGS", "BROADCAST_TO", "CALL_ONCE", "CAST",
    "CONCATENATION", "CONV_2D", "CUMSUM", "DEPTHWISE_CONV_2D", "DEPTH_TO_SPACE", "DEQUANTIZE",
    "DIV", "DYNAMIC_UPDATE_SLICE", "ELU", "EMBEDDING_LOOKUP", "EQUAL", "EXPAND_DIMS", "FILL",
    "FULLY_CONNECTED", "GATHER", "GATHER_ND", "GREATER", "GREATER_EQUAL", "HARD_SWISH", "IF",
    "L2_NORMALIZATION", "LEAKY_RELU", "LESS", "LESS_EQUAL", "LOGICAL_AND", "LOGICAL_NOT",
    "LOGICAL_OR", "LOGISTIC", "LOG_SOFTMAX", "MAXIMUM", "MAX_POOL_2D", "MEAN", "MINIMUM",
    "MIRROR_PAD", "MUL", "NOT_EQUAL", "PACK", "PAD", "PADV2", "PRELU", "QUANTIZE", "READ_VARIABLE",
    "REDUCE_ALL", "REDUCE_MAX", "REDUCE_MIN", "RELU", "RELU6", "RESHAPE", "RESIZE_BILINEAR",
    "RESIZE_NEAREST_NEIGHBOR", "REVERSE_V2", "RSQRT", "SELECT_V2", "SHAPE", "SLICE", "SOFTMAX",
    "SPACE_TO_BATCH_ND", "SPACE_TO_DEPTH", "SPLIT", "SPLIT_V", "SQUARED_DIFFERENCE", "SQUEEZE",
    "STRIDED_SLICE", "SUB", "SUM", "SVDF", "TANH", "TRANSPOSE", "TRANSPOSE_CONV",
    "UNIDIRECTIONAL_SEQUENCE_LSTM", "UNPACK", "VAR_HANDLE", "WHILE", "ZEROS_LIKE",
}  # fmt: skip
_CUSTOM = ("ethos-u", "CIRCULAR_BUFFER", "TFLite_Detection_PostProcess", "Signal")
_CONSTANT_OPERANDS = {
    "BROADCAST_TO": slice(1, 2),
    "EXPAND_DIMS": slice(1, 2),
    "FILL": slice(0, 1),
    "PAD": slice(1, 2),
    "PADV2": slice(1, 2),
    "RESIZE_BILINEAR": slice(1, 2),
    "RESIZE_NEAREST_NEIGHBOR": slice(1, 2),
    "SPLIT": slice(0, 1),
    "SPLIT_V": slice(2, 3),
    "STRIDED_SLICE": slice(1, 4),
    "TRANSPOSE": slice(1, 2),
}
_UINT8_CONVERSIONS = (["uint8", "int8"], ["int8", "uint8"], ["uint8", "float32"])


@dataclass(frozen=True)
class Obstacle:
    """A warning runs on today's TFLite Micro, but not everywhere or not well.

    `layers` are positions among the operators; there are none for the model as a whole, or for
    what is inside a branch or loop.
    """

    severity: Severity
    message: str
    layers: tuple[int, ...]


def obstacles(listing: Listing) -> tuple[Obstacle, ...]:
    """Failures first, and each problem once."""
    if listing.format == "ONNX":
        return (Obstacle("fails", "TFLite Micro reads .tflite files, not ONNX.", ()),)
    found: dict[tuple[Severity, str], list[int]] = defaultdict(list)
    found.update((problem, []) for problem in _of_inputs(listing))
    for position, operator in enumerate(listing.operators + listing.nested):
        for problem in _of_operator(operator):
            found[problem] += [position] if position < len(listing.operators) else []
    return tuple(Obstacle(*problem, tuple(found[problem])) for problem in sorted(found))


def _of_inputs(listing: Listing) -> Iterator[tuple[Severity, str]]:
    if not listing.sized:
        yield "fails", "The input's size is dynamic; TFLite Micro cannot resize a tensor."
    elif any(tensor.free_axes for tensor in listing.inputs):
        yield (
            "warning",
            "The input's shape is dynamic: TFLite Micro runs the stored shape, but accelerators' "
            "compilers may refuse it.",
        )


def _of_operator(operator: Operator) -> Iterator[tuple[Severity, str]]:
    op, tensors = operator.op, operator.inputs + operator.outputs
    types = [tensor.dtype for tensor in tensors]
    if op not in OPERATORS and not op.removeprefix("CUSTOM:").startswith(_CUSTOM):
        yield "fails", f"TFLite Micro has no {op} kernel."
    elif "float16" in types:
        yield "fails", "TFLite Micro has no float16 kernels."
    elif operator.precision == "hybrid" and op != "DEQUANTIZE":
        yield "fails", "TFLite Micro has no hybrid kernels (integer weights, float activations)."
    elif "uint8" in types and op != "RESHAPE" and types not in _UINT8_CONVERSIONS:
        yield "fails", "TFLite Micro computes in int8; it only converts uint8 at the edges."
    elif op in FLOAT_ONLY and operator.precision == "integer-only":
        yield "fails", f"TFLite Micro's {op} takes floats only."
    elif op in ("ARG_MAX", "ARG_MIN") and types[-1] != "int32":
        yield "fails", f"TFLite Micro's {op} gives int32 only."
    elif operator.precision == "float":
        yield "warning", "Float arithmetic is slow without an FPU; `export --int8` removes it."
    if any(tensor.sparse for tensor in tensors):
        yield "fails", "TFLite Micro cannot read sparse weights."
    if not all(tensor.constant for tensor in operator.inputs[_CONSTANT_OPERANDS.get(op, slice(0))]):
        yield "fails", f"TFLite Micro's {op} needs constant parameters, and these are computed."
    if op == "SHAPE":
        yield "warning", "Shapes are computed at run time, which accelerators reject."
    if op == DENSE and len(operator.inputs[1].scales) > 1:
        yield (
            "warning",
            "Dense weights are per-channel: TFLite Micro from before late 2024 silently computes "
            "wrong answers from them.",
        )
