import math
from pathlib import Path

import click

from edgeclf.cli import options
from edgeclf.cli.output import GATE_FAILED, print_json


def _accuracy(text: str) -> float:
    """`90`, `90%` and `0.9` are all 90%: a floor of 0.9% would pass anything."""
    value = options.points(text.removesuffix("%"))
    return round(100 * value, 9) if value <= 1 and not text.endswith("%") else value


def _ratio(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(f"{text} is not a ratio above 0, such as 1.1")
    return float(text)


@click.command("verify")
@click.argument("model", required=False, type=options.PATH, metavar="[BUNDLE|FILE]")
@click.option("--baseline", type=options.PATH, help="The float model that FILE was made from.")
@options.data
@click.option("--against", type=options.PATH, metavar="BUNDLE", help="The last release.")
@options.limits
@click.option("--min-accuracy", type=_accuracy, metavar="PERCENT", help="Accuracy needed.")
@options.memory
@click.option(
    "--max-slowdown",
    type=_ratio,
    metavar="RATIO",
    help="Latency allowed, as a multiple of the last release's, or else the baseline's.",
)
@options.target("Also gate on a microcontroller's arithmetic. Needs a C compiler.")
@click.option("--junit", type=options.PATH, metavar="FILE", help="Write JUnit XML.")
@click.option("--markdown", type=options.PATH, metavar="FILE", help="Write a Markdown summary.")
@options.labels
@options.scaling
@options.common
def command(
    model: Path | None,
    baseline: Path | None,
    data: str | None,
    against: Path | None,
    max_drop: float,
    max_class_drop: float,
    min_accuracy: float | None,
    flash: int | None,
    ram: int | None,
    max_slowdown: float | None,
    target: str | None,
    junit: Path | None,
    markdown: Path | None,
    labels: Path | None,
    input_range: tuple[float, ...] | None,
    mean: tuple[float, ...] | None,
    std: tuple[float, ...] | None,
    bgr: bool,
    as_json: bool,
) -> None:
    """Compare exported models with their float baseline.

    Exits with 1 if one loses too much accuracy, overall or in any class, or misses a budget.
    Drops are in points. --labels and the scaling options describe a FILE's baseline.

    \b
    Examples:
      edgeclf verify exported/fashion-cnn --junit gate.xml
      edgeclf verify exported/fashion-cnn --against released/ --flash 32k
      edgeclf verify theirs.onnx --baseline float.tflite --data photos/
    """
    from edgeclf.bundle import open_bundle
    from edgeclf.cli.verdict import print_verdict
    from edgeclf.data.labels import read_labels
    from edgeclf.errors import InputError
    from edgeclf.verify import ci
    from edgeclf.verify.api import verify_bundle, verify_file
    from edgeclf.verify.gate import Limits

    scaling = options.given_scaling(input_range, mean, std, bgr)
    limits = Limits(max_drop, max_class_drop, min_accuracy, flash, ram, max_slowdown)
    old = open_bundle(against) if against else None
    if junit and junit == markdown:
        raise InputError(f"--junit and --markdown both name {junit}; give each a file of its own.")
    for path in filter(None, (junit, markdown)):
        ci.check_writable(path)
    if baseline:
        if model is None or model.is_dir():
            raise InputError("--baseline goes with a .tflite or .onnx FILE; a bundle has its own.")
        verdict = verify_file(
            model,
            baseline,
            data=data,
            limits=limits,
            scaling=scaling,
            classes=read_labels(labels) if labels else None,
            against=old,
            target=target,
        )
    elif model and model.suffix.lower() in (".tflite", ".onnx") and not model.is_dir():
        raise InputError(f"There is nothing to compare {model} with; name it with --baseline.")
    elif scaling or labels:
        raise InputError("--labels and the scaling options need --baseline; a bundle has its own.")
    else:
        bundle = open_bundle(model)
        verdict = verify_bundle(bundle, data=data, limits=limits, against=old, target=target)
    for output, render in ((junit, ci.to_junit), (markdown, ci.to_markdown)):
        if output:
            ci.write_output(output, render(verdict))
    print_json(verdict.to_json(full=True)) if as_json else print_verdict(verdict)
    if not verdict.passed:
        raise click.exceptions.Exit(GATE_FAILED)
