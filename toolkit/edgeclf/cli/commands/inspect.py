from pathlib import Path

import click

from edgeclf.cli import options
from edgeclf.cli.output import print_json


@click.command("inspect")
@click.argument("target", type=options.PATH, required=False, metavar="[FILE|BUNDLE]")
@options.common
def command(target: Path | None, as_json: bool) -> None:
    """Show a model's layers, cost and quantization.

    Also shows its input contract, and what would stop it on a microcontroller. FILE is any .tflite
    or .onnx, and is not run. A bundle stands for its .tflite.

    \b
    Example:
      edgeclf inspect exported/fashion-cnn/model.int8.onnx
    """
    from edgeclf.cli.inspection import print_inspection
    from edgeclf.graph.inspection import inspect_model

    found = inspect_model(target)
    print_json(found) if as_json else print_inspection(found)
