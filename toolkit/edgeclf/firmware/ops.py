"""A call of one C kernel, with its constants."""

from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray

from edgeclf.firmware.fixedpoint import Scale
from edgeclf.firmware.window import Window

Fields = dict[str, Any]
"""A C struct, in the order of its members: numbers, names, other structs, and arrays."""


@dataclass(frozen=True, eq=False)
class Operand:
    """The output of the op at a position, or a constant, seen as an image of `shape`."""

    tensor: int | NDArray[Any]
    shape: tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Op:
    """`kernel` names a C function and its struct; `layers` are what it does of the graph.

    Its role says how it joins a stream of pixels. A `source` reads a whole tensor through
    `window` and gives `tile` pixels a call. A `map` turns one pixel into one. A `pool` takes one
    pixel a call. A `whole` op joins none. `shape` is that of the output.
    """

    role: Literal["source", "map", "pool", "whole"]
    kernel: str
    layers: tuple[int, ...]
    operands: tuple[Operand, ...]
    shape: tuple[int, int, int]
    fields: Fields
    window: Window | None = None
    tile: int = 1
    scratch: int = 0

    @property
    def name(self) -> str:
        return f"{self.kernel}{self.layers[0]}"

    @property
    def tensors(self) -> set[int]:
        return {operand.tensor for operand in self.operands if isinstance(operand.tensor, int)}

    @property
    def stream(self) -> tuple[int, int]:
        """How many pixels pass through it, and their channels."""
        height, width, channels = self.operands[0].shape if self.role == "pool" else self.shape
        return height * width, channels


def scale_fields(scale: Scale) -> Fields:
    return {"multiplier": int(scale.multiplier), "shift": int(scale.shift)}
