"""What goes into a model and what comes out, in the terms that firmware needs."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgeclf.contract import InputContract, Scaling
from edgeclf.data.scaling import to_float
from edgeclf.errors import InputError
from edgeclf.firmware.quantized import step, zero
from edgeclf.graph.model import Graph, Layer
from edgeclf.runtimes.litert import squashed
from edgeclf.runtimes.runner import Port

_USUAL_RANGES = ((0, 1), (0, 255), (-1, 1))
_PIXELS = np.arange(256)


@dataclass(frozen=True, eq=False)
class Pixels:
    """Channel c of the input is `table[c]` at channel `reads[c]` of the pixel."""

    table: NDArray[Any]
    reads: tuple[int, ...] = (0,)

    @property
    def offset(self) -> int | None:
        """What is added to every pixel, if the mapping is no more than that."""
        first = int(self.table[0, 0])
        plain = self.reads[0] == 0 and (self.table - _PIXELS == first).all()
        return first if plain else None


@dataclass(frozen=True)
class Ends:
    """`mapping` says in a sentence how the input is made; `pixels` is that, where it is known."""

    input: Port
    output: Port
    squashed: bool
    labels: tuple[str, ...]
    mapping: str
    pixels: Pixels | None = None
    contract: InputContract | None = None

    @property
    def even_odds(self) -> int:
        """The largest value of a single output that stands for the first of two classes."""
        return self.output.zero_point + (math.floor(0.5 / self.output.scale) * self.squashed)


def port(layer: Layer) -> Port:
    quant = (step(layer), zero(layer)) if layer.quant else (0.0, 0)
    return Port((1, *layer.shape), layer.dtype, *quant)


def describe_ends(
    graph: Graph, labels: tuple[str, ...] = (), known: InputContract | Scaling | None = None
) -> Ends:
    """`known` is a bundle's contract, or the scaling that a user states for a bare file."""
    source = port(graph.input)
    ends = source, port(graph.output), squashed(graph), labels
    if isinstance(known, InputContract):
        if known.dtype == "float32":
            return Ends(*ends, "The data, quantized by that formula and saturated.", None, known)
        pixels = Pixels((_PIXELS[None] - 128).astype(np.int8))
        return Ends(*ends, f"pixel - 128, for pixels from 0 to {known.white}.", pixels, known)
    scaling = known or _spanned_range(source)
    if scaling is None or not source.scale:
        return Ends(*ends, "How pixels map to it is unknown: state that with --input-range.")
    mapping = f"Pixels 0 to 255 are real {scaling.low:g} to {scaling.high:g}"
    if (scaling.mean, scaling.std) != ((0,), (1,)):
        mapping += f", less {_listed(scaling.mean)}, over {_listed(scaling.std)}"
    mapping += ", turned from RGB to BGR" if scaling.bgr else ""
    mapping += "." if known else ": assumed, as the input spans that. --input-range overrides it."
    return Ends(*ends, mapping, _pixels(source, scaling))


def _spanned_range(source: Port) -> Scaling | None:
    """A usual range, if the input's 256 values cover it to within a step."""
    if source.dtype in ("int8", "uint8"):
        span = source.dequantize(np.iinfo(source.dtype).min + _PIXELS[[0, -1]])
        for low, high in _USUAL_RANGES:
            if np.abs(span - (low, high)).max() <= 1.01 * (high - low) / 255:
                return Scaling(low=low, high=high)
    return None


def _pixels(source: Port, scaling: Scaling) -> Pixels:
    channels = max(len(scaling.mean), len(scaling.std), 3 if scaling.bgr else 1)
    if {len(scaling.mean), len(scaling.std)} - {1, channels} or channels not in (
        1,
        source.shape[-1],
    ):
        raise InputError(f"--mean, --std or --bgr does not fit an input of {source.shape[1:]}.")
    ramp = InputContract(height=1, width=256, channels=channels, scaling=scaling)
    real = to_float(np.repeat(_PIXELS[:, None], channels, axis=1), ramp)
    return Pixels(source.quantize(real).T, tuple(range(channels))[:: -1 if scaling.bgr else 1])


def _listed(numbers: tuple[float, ...]) -> str:
    return ",".join(f"{number:g}" for number in numbers)
