from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgeclf.cli import options, stages
from edgeclf.cli.output import GATE_FAILED, print_json, print_table
from edgeclf.cli.verdict import print_verdict

if TYPE_CHECKING:
    from edgeclf.pipeline.run import Outcome


@click.command("run")
@click.argument("source", metavar="RECIPE|MODEL")
@options.data
@stages.out("The bundle's folder. [default: exported/NAME]")
@stages.seed
@stages.epochs("For training, and for each network that pruning tries.")
@stages.pruning
@stages.exporting
@options.limits
@stages.model
@options.common
def command(
    source: str,
    data: str | None,
    out: Path | None,
    seed: int | None,
    epochs: int | None,
    sparsity: float,
    prune_only: bool | None,
    logits: bool,
    qat: bool | None,
    max_drop: float,
    max_class_drop: float,
    as_json: bool,
    **model: Any,
) -> None:
    """Train, prune, export int8, verify, bench and report.

    \b
    Examples:
      edgeclf run digits-mlp
      edgeclf run small-cnn --data photos/
      edgeclf run their.h5 --data photos/
    """
    from edgeclf.pipeline.run import run
    from edgeclf.verify.gate import Limits

    outcome = run(
        stages.user_model(source, model, also_for_recipes=True) or source,
        data,
        out=out,
        seed=seed or 0,
        epochs=epochs,
        size=model["size"],
        labels=model["labels"],
        sparsity=sparsity,
        prune_only=prune_only,
        logits=logits,
        qat=qat,
        limits=Limits(max_drop, max_class_drop),
    )
    if as_json:
        places = {"run": outcome.run, "bundle": outcome.bundle.folder, "report": outcome.report}
        print_json(places | outcome.verdict.to_json() | {"timings": outcome.timings})
    else:
        _print_summary(outcome)
    if not outcome.verdict.passed:
        click.get_current_context().exit(GATE_FAILED)


def _print_summary(outcome: "Outcome") -> None:
    verdict, timings = outcome.verdict, outcome.timings
    accuracies = verdict.baseline_accuracy, *(c.drift.accuracies[1] for c in verdict.comparisons)
    click.echo()
    print_table(
        ("", "Float baseline", "int8 TFLite", "int8 ONNX"),
        [
            ("Test accuracy", *(f"{accuracy:.2%}" for accuracy in accuracies)),
            ("Bytes", *(f"{timing.bytes:,}" for timing in timings)),
            ("MACs", *(f"{timing.macs:,}" for timing in timings)),
            ("Median µs", *(f"{timing.median_us:,.2f}" for timing in timings)),
        ],
    )
    click.echo(f"Timed on one thread of {timings[0].cpu}.\n")
    print_verdict(verdict, brief=True)
    click.echo(f"{'Bundle' if verdict.passed else 'Rejected bundle'}: {outcome.bundle.folder}")
    click.echo(f"Report: {outcome.report}")
