from pathlib import Path
from typing import TYPE_CHECKING

import click

from edgeclf.cli import options
from edgeclf.cli.output import GATE_FAILED, print_field, print_json

if TYPE_CHECKING:
    from edgeclf.bundle import Bundle
    from edgeclf.firmware.api import Firmware
    from edgeclf.verify.gate import Limits, Verdict


@click.command("firmware")
@click.argument("source", required=False, type=options.PATH, metavar="[BUNDLE|FILE]")
@click.option("--out", type=options.PATH, help="The folder to write.  [default: firmware/NAME]")
@click.option("--prefix", default="model", show_default=True, help="Starts every C name.")
@options.data
@options.limits
@options.labels
@options.scaling
@options.common
def command(
    source: Path | None,
    out: Path | None,
    prefix: str,
    data: str | None,
    max_drop: float,
    max_class_drop: float,
    labels: Path | None,
    input_range: tuple[float, ...] | None,
    mean: tuple[float, ...] | None,
    std: tuple[float, ...] | None,
    bgr: bool,
    as_json: bool,
) -> None:
    """Write C sources for a microcontroller.

    c/ needs no runtime; tflm/ is for firmware that has TFLite Micro. A bundle
    first goes through the gate in the device's arithmetic. --labels and the
    input's scaling are for a bare FILE.

    \b
    Examples:
      edgeclf firmware exported/fashion-cnn --out src/classifier
      edgeclf firmware wake.tflite --prefix wake --input-range -1,1
    """
    from edgeclf.bundle import open_bundle
    from edgeclf.cli.verdict import print_verdict
    from edgeclf.data.labels import read_labels
    from edgeclf.firmware.api import identifier, output_folder, write_firmware
    from edgeclf.graph.formats import model_files
    from edgeclf.verify.gate import Limits

    scaling, prefix = options.given_scaling(input_range, mean, std, bgr), identifier(prefix)
    model = source if source and model_files(source) == (source,) else open_bundle(source)
    out = output_folder(model, out)
    no_gate: str | None
    if isinstance(model, Path):
        if data:
            raise click.UsageError("--data needs a bundle; for a file, use `edgeclf verify`.")
        verdict, no_gate = None, "a bare file has no baseline. See `edgeclf verify --target`."
    elif labels or scaling:
        raise click.UsageError("A bundle has its own labels and input scaling.")
    else:
        verdict, no_gate = _gate(model, data, Limits(max_drop, max_class_drop))
    failed = bool(verdict and not verdict.passed)
    names = read_labels(labels) if labels else None
    firmware = None
    if not verdict or verdict.comparisons:
        firmware = write_firmware(
            model, out, prefix=prefix, labels=names, scaling=scaling, rejected=failed
        )
    if as_json:
        print_json(
            {"firmware": firmware, "gate": verdict and verdict.to_json(), "no_gate": no_gate}
        )
    else:
        if firmware:
            _print_firmware(firmware, no_gate)
        if verdict:
            print_verdict(verdict, brief=True)
    if failed:
        raise click.exceptions.Exit(GATE_FAILED)


def _gate(
    bundle: "Bundle", data: str | None, limits: "Limits"
) -> tuple["Verdict | None", str | None]:
    """The verdict, or why there is none. Hashes need no data, so they are always checked."""
    from edgeclf.data.provenance import recorded_dataset
    from edgeclf.errors import InputError
    from edgeclf.firmware.host import host_compiler
    from edgeclf.firmware.support import generator_graph
    from edgeclf.firmware.tools import MissingTool
    from edgeclf.graph.model import UnsupportedOperator
    from edgeclf.verify.api import verify_bundle
    from edgeclf.verify.files import hash_checks
    from edgeclf.verify.gate import Verdict

    if not (hashes := Verdict(bundle.manifest.name, limits, tuple(hash_checks(bundle)))).passed:
        return hashes, None
    try:
        generator_graph(bundle.tflite)
        host_compiler()
    except (UnsupportedOperator, MissingTool) as error:
        return None, str(error)
    try:
        dataset = recorded_dataset(bundle.manifest, bundle.folder, data, test_only=True)
    except InputError as error:
        if data:
            raise
        return None, str(error)
    return verify_bundle(bundle, data=dataset, limits=limits, target="cortex-m4"), None


def _print_firmware(firmware: "Firmware", no_gate: str | None) -> None:
    need = firmware.tflm_need
    c = f"{firmware.prefix}_invoke() needs an arena of {firmware.c_arena_bytes or 0:,} bytes."
    tflm = (
        f"An arena of {firmware.tflm_arena_bytes:,} bytes: {need.bytes:,} "
        f"{'measured' if need.measured else 'estimated'}, and headroom."
    )
    click.echo(f"Wrote {firmware.folder}")
    for title, text in (
        ("c/", f"Not written. {firmware.unsupported}" if firmware.unsupported else c),
        ("tflm/", " ".join([tflm, *firmware.tflm_warnings])),
        ("Input", firmware.input),
        *([("Gate", f"Not run: {no_gate}")] if no_gate else []),
    ):
        print_field(f"{title:7}", text)
