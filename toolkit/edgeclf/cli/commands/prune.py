from pathlib import Path
from typing import Any

import click

from edgeclf.cli import options, stages
from edgeclf.cli.output import print_json, print_table


@click.command("prune")
@click.argument("source", metavar="[RUN|MODEL]", required=False)
@options.data
@stages.out("The run's folder. [default: RUN, or runs/NAME]")
@stages.seed
@stages.epochs("Of distillation, for each network tried. [default: 10; 20 if deep]")
@stages.pruning
@options.limits
@stages.model
@options.common
def command(
    source: str | None,
    data: str | None,
    out: Path | None,
    seed: int | None,
    epochs: int | None,
    sparsity: float,
    prune_only: bool | None,
    max_drop: float,
    max_class_drop: float,
    as_json: bool,
    **model: Any,
) -> None:
    """Remove channels and distil, as far as the gate allows.

    \b
    Examples:
      edgeclf prune runs/fashion-cnn
      edgeclf prune their.h5 --data photos/ --max-drop 2
    """
    from edgeclf.pipeline.prune import prune
    from edgeclf.verify.gate import Limits

    subject = prune(
        stages.user_model(source, model) or source,
        data,
        out=out,
        seed=seed,
        epochs=epochs,
        sparsity=sparsity,
        prune_only=prune_only,
        limits=Limits(max_drop, max_class_drop),
    )
    steps = subject.record.pruning
    if as_json:
        print_json({"run": subject.folder, "pruned": subject.pruned is not None, "steps": steps})
        return
    if steps:
        print_table(
            ("Network", "Widths", "int8 bytes", "MACs", "Validation", "Gate"),
            [
                (
                    step.family,
                    " ".join(map(str, step.widths)),
                    f"{step.int8_bytes:,}",
                    f"{step.macs:,}",
                    f"{step.val_accuracy:.2%}",
                    "chosen" if step.chosen else "holds" if step.holds else "at risk",
                )
                for step in steps
            ],
            text_columns=2,
        )
    if subject.pruned is None:
        click.echo("The model is kept whole.")
    elif sparsity:
        click.echo("Zeroed weights shrink only the gzip size, not the file or its latency.")
    click.echo(f"Run: {subject.folder}")
