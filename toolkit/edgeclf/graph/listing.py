"""What a model file holds, operator by operator, in terms that fit TFLite and ONNX alike.

Graph describes the classifiers that edgeclf can rewrite. A Listing leaves nothing out, so it
describes any file: several inputs and outputs, shape arithmetic, operators of any kind.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from edgeclf.graph.precision import Precision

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

    @property
    def size(self) -> int:
        return 0 if self.shape is None else math.prod(self.shape)

    @property
    def bytes(self) -> int:
        digits = "".join(filter(str.isdigit, self.dtype.split("e")[0].split("_")[0]))
        return math.ceil(self.size * int(digits or 8) / 8)


@dataclass(frozen=True, eq=False)
class Operator:
    """`precision` is None for an operator that does no arithmetic on activations."""

    op: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    macs: int
    precision: Precision | None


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
    def macs(self) -> int:
        return sum(operator.macs for operator in self.operators)
