"""An inspection as text."""

from functools import partial

import click

from edgeclf.cli.output import print_field, print_table
from edgeclf.errors import some
from edgeclf.graph.inspection import Inspection, OpenShape, Port

_some = partial(some, most=12)
_RANGES = {"int8": (-128, 127), "uint8": (0, 255), "int16": (-32768, 32767)}


def print_inspection(found: Inspection) -> None:
    click.echo(found.file)
    floats = dict.fromkeys(layer.op for layer in found.layers if layer.precision == "float")
    mixed = f"; in float: {', '.join(floats)}" if floats and found.precision != "float" else ""
    _field("Format", f"{found.format}, {found.precision}{mixed}")
    _field("Size", f"{found.bytes:,} bytes, of which weights {found.weight_bytes:,}")
    if found.macs is None:
        _field("Cost", "unknown, since the file leaves some sizes open")
    else:
        _field(
            "Cost",
            f"{found.macs:,} MACs; activations peak at {found.peak_activation_bytes:,} bytes",
        )
    for port in found.inputs:
        _field("Input", _describe(port))
    if found.contract:
        _field("Images", _images(found))
    for port in found.outputs:
        _field("Output", _describe(port))
    if found.labels:
        _field("Classes", _some(found.labels))
    click.echo()
    print_table(
        ("#", "Operator", "Output", "Type", "Weight B", "Output B", "MACs"),
        [
            (
                position,
                _printable(layer.op),
                _shape(layer.shape),
                layer.dtype,
                f"{layer.weight_bytes:,}",
                *(
                    "?" if layer.shape is None or None in layer.shape else f"{number:,}"
                    for number in (layer.output_bytes, layer.macs)
                ),
            )
            for position, layer in enumerate(found.layers)
        ],
        text_columns=4,
    )
    click.echo("\nOn a microcontroller")
    for each in found.microcontroller:
        where = f" Layer{'s' * (len(each.layers) > 1)} {_some(each.layers)}." if each.layers else ""
        _field(each.severity.capitalize(), each.message + where)
    if not found.microcontroller:
        click.echo("Nothing was found that would stop TFLite Micro.")


def _field(title: str, text: str) -> None:
    print_field(f"{title:9}", _printable(text))


def _printable(text: str) -> str:
    """Names come from the file, and must not reach the terminal as control codes."""
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def _shape(shape: OpenShape) -> str:
    if shape is None:
        return "?"
    return "×".join("?" if size is None else str(size) for size in shape) or "scalar"


def _describe(port: Port) -> str:
    text = f"{_shape(port.shape)} {port.dtype}"
    if port.scale is None or port.zero_point is None or port.dtype not in _RANGES:
        return text
    low, high = (port.scale * (end - port.zero_point) for end in _RANGES[port.dtype])
    return f"{text}, scale {port.scale:.6g}, zero point {port.zero_point} ({low:.4g} to {high:.4g})"


def _images(found: Inspection) -> str:
    """How an image becomes this file's input, as InputContract sets out."""
    assert found.contract
    contract, scaling = found.contract, found.contract.scaling
    pixels, quantized = contract.dtype == "uint8", ".int8." in found.file.name
    if quantized and pixels:
        steps = ["feed pixel - 128" if found.format == "TFLite" else "feed the pixels"]
    elif quantized:
        steps = ["feed the data" + ", quantized by the input's scale" * (found.format == "TFLite")]
    else:
        steps = [f"scale 0..{contract.white} to {scaling.low:g}..{scaling.high:g}"] * pixels
        steps += ["reverse to BGR"] * scaling.bgr
        steps += [f"subtract {_some(scaling.mean)}"] * any(scaling.mean)
        steps += [f"divide by {_some(scaling.std)}"] * (set(scaling.std) != {1})
    colour = {1: " grey", 3: f" {contract.colour_order}"}.get(contract.channels, "")
    fit = f"{contract.crop} crop, resize ({contract.resize})"
    return "; ".join([_shape(contract.shape) + colour, fit, *steps])
