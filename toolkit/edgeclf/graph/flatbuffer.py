"""TFLite flatbuffers as the schema's objects, and back to bytes."""

import struct
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgeclf.errors import InputError

IDENTIFIER = b"TFL3"
BUFFER_ALIGNMENT = 16

MALFORMED = (
    struct.error,
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
)
"""What the generated reader, which checks nothing, raises on a damaged file."""


def enum_names(enum: type) -> dict[int, str]:
    return {code: name for name, code in vars(enum).items() if not name.startswith("_")}


_OPERATORS = enum_names(schema.BuiltinOperator)
_TYPES = enum_names(schema.TensorType)


def unpack(source: Path | bytes) -> Any:
    """The schema's `ModelT` for a file or its bytes."""
    name = source if isinstance(source, Path) else "The model"
    try:
        content = source.read_bytes() if isinstance(source, Path) else source
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.") from error
    if content[4:8] != IDENTIFIER:
        raise InputError(f"{name} is not a TFLite model.")
    try:
        return schema.ModelT.InitFromPackedBuf(content, 0)
    except MALFORMED as error:
        raise InputError(f"{name} is truncated or damaged.") from error


def pack(model: Any) -> bytes:
    builder = _Builder()
    builder.Finish(model.Pack(builder), IDENTIFIER)
    return bytes(builder.Output())


def operator_name(model: Any, operator: Any) -> str:
    code = model.operatorCodes[operator.opcodeIndex]
    if code.customCode:
        return f"CUSTOM:{code.customCode.decode(errors='replace')}"
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    return _OPERATORS.get(number, f"OPERATOR_{number}")


def dtype_name(tensor: Any) -> str:
    return _TYPES[tensor.type].lower()


class _Builder(flatbuffers.Builder):  # type: ignore[misc]
    """Stores equal vectors once (mostly 64-bit zero points), and aligns weights as kernels need."""

    def __init__(self) -> None:
        super().__init__(1024)
        self._offsets: dict[tuple[str, bytes], int] = {}

    def CreateNumpyVector(self, vector: Any) -> int:
        key = vector.dtype.str, vector.tobytes()
        if key not in self._offsets:
            if vector.dtype == np.uint8:
                self.Prep(BUFFER_ALIGNMENT, vector.size)
            self._offsets[key] = super().CreateNumpyVector(vector)
        return self._offsets[key]
