"""What a model file holds, operator by operator, in terms that fit TFLite and ONNX alike.

Graph describes the classifiers that edgeclf can rewrite. A Listing leaves nothing out, so it
describes any file: several inputs and outputs, shape arithmetic, operators of any kind.
"""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edgeclf.graph.precision import Precision, operator_precision

Shape = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Tensor:
    """`shape` takes each free axis as 1, and is None where the file does not determine it."""

    name: str
    shape: Shape | None
    dtype: str
    free_axes: tuple[int, ...] = ()
    constant: bool = False
    stored_bytes: int = 0
    scales: tuple[float, ...] = ()
    zero_point: int = 0
    sparse: bool = False

    def __post_init__(self) -> None:
        shape = self.shape or ()
        if min(shape, default=0) < 0 or len(shape) > 16 or self.size > 2**40:
            raise ValueError(f"no real tensor has the shape {shape[:16]}")
        if max(self.free_axes, default=-1) >= len(shape):
            raise ValueError("a free axis that the tensor lacks")

    @property
    def size(self) -> int:
        return 0 if self.shape is None else math.prod(self.shape)

    @property
    def bytes(self) -> int:
        bits = re.search(r"\d+", self.dtype)
        return (self.size * (int(bits[0]) if bits else 8) + 7) // 8


@dataclass(frozen=True, eq=False)
class Operator:
    """`precision` is None for an operator that does no arithmetic on activations."""

    op: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    macs: int
    precision: Precision | None


def arithmetic(
    op: str, inputs: tuple[Tensor, ...], outputs: tuple[Tensor, ...]
) -> Precision | None:
    """An operator's precision. Its weights are its first constant operand."""
    weights = next((tensor.dtype for tensor in inputs if tensor.constant), None)
    return operator_precision(op, [t.dtype for t in inputs + outputs if not t.constant], weights)


@dataclass(frozen=True)
class Listing:
    """`files` are the model's own, then any that hold its weights. `nested` are the operators
    inside branches and loops."""

    format: Literal["TFLite", "ONNX"]
    files: tuple[Path, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    nested: tuple[Operator, ...] = ()

    @property
    def sized(self) -> bool:
        """Whether the file gives the inputs a size. It may leave the batch free."""
        return all(
            tensor.shape is not None
            and all(axis == 0 or tensor.shape[axis] > 1 for axis in tensor.free_axes)
            for tensor in self.inputs
        )

    @property
    def macs(self) -> int:
        return sum(operator.macs for operator in self.operators)
