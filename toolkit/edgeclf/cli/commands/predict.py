from pathlib import Path
from typing import Literal

import click

from edgeclf.cli import options
from edgeclf.cli.output import print_json, print_table


@click.command("predict")
@click.argument("bundle", type=options.PATH)
@click.argument("images", metavar="IMAGE...", type=options.PATH, nargs=-1, required=True)
@click.option("--invert", is_flag=True, help="Swap black and white: for drawings on paper.")
@click.option(
    "--model",
    type=click.Choice(["tflite", "onnx", "baseline"]),
    default="tflite",
    show_default=True,
    help="Which of the bundle's models to run.",
)
@options.common
def command(
    bundle: Path,
    images: tuple[Path, ...],
    invert: bool,
    model: Literal["tflite", "onnx", "baseline"],
    as_json: bool,
) -> None:
    """Classify image files or folders.

    Images are cropped and scaled as they were for training.

    \b
    Example:
      edgeclf predict exported/mnist-mlp seven.png --invert
    """
    from edgeclf.bundle import open_bundle
    from edgeclf.runtimes.predict import predict

    predictions = predict(open_bundle(bundle), images, invert=invert, model=model)
    if as_json:
        print_json(predictions)
        return
    rows = ((p.file, p.label, f"{p.probabilities[p.label]:.1%}") for p in predictions)
    print_table(("file", "class", "probability"), rows, text_columns=2)
