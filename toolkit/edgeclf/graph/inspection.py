"""Describe a model file without running it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from edgeclf.graph.cost import peak_activation_bytes
from edgeclf.graph.formats import list_model, model_files
from edgeclf.graph.listing import Listing, Shape, Tensor
from edgeclf.graph.micro import Obstacle, obstacles
from edgeclf.graph.model import Graph, Layer
from edgeclf.graph.precision import Precision, overall

if TYPE_CHECKING:
    from edgeclf.contract import InputContract

OpenShape = tuple[int | None, ...] | None


@dataclass(frozen=True)
class Port:
    """An input or output. A free axis is None. real = scale × (integer − zero_point)."""

    name: str
    shape: OpenShape
    dtype: str
    scale: float | None
    zero_point: int | None


@dataclass(frozen=True)
class LayerCost:
    """One operator. `shape` and `dtype` are its first output's. Shared weights count once."""

    op: str
    shape: OpenShape
    dtype: str
    weight_bytes: int
    output_bytes: int
    macs: int
    precision: Precision | None


@dataclass(frozen=True)
class Inspection:
    """Costs are at batch 1 if the batch is free, and None if the file leaves a size open.

    `peak_activation_bytes` has nothing fused or done in place, and no kernel's scratch space.
    `contract` and `labels` come from the manifest, for a bundle's file.
    """

    file: Path
    format: str
    bytes: int
    weight_bytes: int
    macs: int | None
    peak_activation_bytes: int | None
    precision: Precision
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    contract: "InputContract | None"
    labels: tuple[str, ...]
    layers: tuple[LayerCost, ...]
    microcontroller: tuple[Obstacle, ...]


def inspect_model(target: Path | None = None) -> Inspection:
    """Inspect any .tflite or .onnx file, or a bundle's .tflite."""
    file = model_files(target)[0]
    listing = list_model(file)
    layers = tuple(_layers(listing))
    known = listing.sized and all(layer.shape is not None for layer in layers)
    return Inspection(
        file,
        listing.format,
        sum(path.stat().st_size for path in listing.files),
        sum(layer.weight_bytes for layer in layers),
        listing.macs if known else None,
        _peak(listing) if known else None,
        _precision(listing),
        tuple(map(_port, listing.inputs)),
        tuple(map(_port, listing.outputs)),
        *_from_manifest(file),
        layers,
        obstacles(listing),
    )


def _from_manifest(file: Path) -> "tuple[InputContract | None, tuple[str, ...]]":
    if (file.parent / "manifest.json").is_file():
        from edgeclf.bundle import bundle_of  # pydantic takes as long to import as all the rest

        if bundle := bundle_of(file):
            return bundle.manifest.input, bundle.manifest.labels
    return None, ()


def _precision(listing: Listing) -> Precision:
    """In ONNX a last Softmax in float is taken as part of converting the output."""
    operators = [op for op in listing.operators + listing.nested if op.precision]
    if listing.format == "ONNX" and operators and operators[-1].op in ("Softmax", "Sigmoid"):
        operators.pop()
    return overall(operator.precision for operator in operators)


def _open(shape: Shape | None, free_axes: tuple[int, ...]) -> OpenShape:
    return shape and tuple(None if axis in free_axes else n for axis, n in enumerate(shape))


def _port(tensor: Tensor) -> Port:
    quantization = (tensor.scales[0], tensor.zero_point) if tensor.scales else (None, None)
    return Port(tensor.name, _open(tensor.shape, tensor.free_axes), tensor.dtype, *quantization)


def _layers(listing: Listing) -> Iterator[LayerCost]:
    counted: set[Tensor] = set()
    for operator in listing.operators:
        first = (*operator.outputs, Tensor("", (), ""))[0]
        yield LayerCost(
            operator.op,
            _open(first.shape, () if listing.sized else first.free_axes),
            first.dtype,
            sum(tensor.stored_bytes for tensor in set(operator.inputs) - counted),
            sum(tensor.bytes for tensor in operator.outputs),
            operator.macs,
            operator.precision,
        )
        counted.update(operator.inputs)


def _peak(listing: Listing) -> int:
    """As a Graph of byte arrays, a layer to each activation, with the outputs kept to the end."""
    steps = [((), listing.inputs), *((op.inputs, op.outputs) for op in listing.operators)]
    position: dict[Tensor, int] = {}
    layers: list[Layer] = []
    for inputs, outputs in (*steps, (listing.outputs, (Tensor("", None, ""),))):
        sources = tuple(position[tensor] for tensor in inputs if tensor in position)
        for tensor in outputs:
            if tensor not in position:
                position[tensor] = len(layers)
                layers.append(Layer("", sources, (tensor.bytes,), "uint8"))
    return peak_activation_bytes(Graph(tuple(layers)))
