"""A model as sources for firmware that already has TFLite Micro."""

from pathlib import Path

import numpy as np

from edgeclf.firmware.arena import Arena
from edgeclf.firmware.ends import Ends
from edgeclf.firmware.render import render
from edgeclf.graph.listing import Listing, Operator
from edgeclf.graph.micro import OPERATORS
from edgeclf.graph.model import CONV, POOLS, WEIGHTED

_INT8_FORMS = WEIGHTED | POOLS | {"ADD", "MUL", "SOFTMAX"}
"""These have a registration that leaves the code for other types out."""
_SPELLINGS = {
    "BATCH_MATMUL": "BatchMatMul",
    "CUMSUM": "CumSum",
    "PADV2": "PadV2",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
}


def write_tflm(listing: Listing, folder: Path, prefix: str, ends: Ends, arena: Arena) -> int:
    """Write the model, its resolver and an example. Returns the arena's size with headroom."""
    operators = listing.operators + listing.nested
    names = sorted({operator.op for operator in operators})
    headroom = _headroom(operators, arena.bytes)
    render(
        "tflm",
        folder,
        prefix,
        ends=ends,
        content=np.fromfile(listing.files[0], np.uint8),
        operators=[_registration(name, operators) for name in names if name in OPERATORS],
        custom=[name.removeprefix("CUSTOM:") for name in names if name not in OPERATORS],
        arena=arena,
        headroom=headroom,
    )
    return arena.bytes + headroom


def _registration(name: str, operators: tuple[Operator, ...]) -> tuple[str, str | None]:
    """The resolver's method, and its argument."""
    method = "Add" + _SPELLINGS.get(name, name.title().replace("_", ""))
    tensors = (t for o in operators if o.op == name for t in (*o.inputs[:2], *o.outputs))
    int8 = name in _INT8_FORMS and all(tensor.dtype == "int8" for tensor in tensors)
    return method, f"Register_{name}_INT8" if int8 else None


def _headroom(operators: tuple[Operator, ...], needed: int) -> int:
    """A tenth, 1 KB, and the two 16-bit patches that CMSIS-NN unpacks for the deepest filter."""
    filters = (o.inputs[1] for o in operators if o.op == CONV)
    deepest = max((f.size // f.shape[0] for f in filters if f.shape and f.size), default=0)
    extra = needed // 10 + 1024 + 4 * deepest
    return extra + -(needed + extra) % 16
