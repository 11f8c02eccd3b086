from pathlib import Path
from typing import Any, Literal

import click

from edgeclf.cli import options, stages
from edgeclf.cli.output import GATE_FAILED, print_json, print_table
from edgeclf.cli.verdict import print_verdict


@click.command("export")
@click.argument("source", metavar="[RUN|MODEL]", required=False)
@click.option("--int8", is_flag=True, help="Integer-only models, instead of float ones.")
@options.data
@stages.out("The bundle's folder. [default: exported/NAME, or NAME-float]")
@stages.seed
@click.option(
    "--stage",
    type=click.Choice(["newest", "baseline"]),
    default="newest",
    help="baseline passes over the run's pruned stage.",
)
@click.option(
    "--calibration",
    type=click.IntRange(1),
    metavar="N",
    help="Training images to calibrate on. [default: 500]",
)
@stages.exporting
@options.limits
@stages.model
@options.common
def command(
    source: str | None,
    int8: bool,
    data: str | None,
    out: Path | None,
    seed: int | None,
    stage: Literal["newest", "baseline"],
    calibration: int | None,
    logits: bool,
    qat: bool | None,
    max_drop: float,
    max_class_drop: float,
    as_json: bool,
    **model: Any,
) -> None:
    """Write TFLite and ONNX models as a bundle, and gate them.

    \b
    Examples:
      edgeclf export --int8
      edgeclf export --int8 their.keras --data photos/
    """
    from edgeclf.pipeline.export import export
    from edgeclf.verify.gate import Limits

    exported = export(
        stages.user_model(source, model) or source,
        data,
        int8=int8,
        out=out,
        seed=seed,
        stage=stage,
        logits=logits,
        calibration=calibration,
        qat=qat,
        limits=Limits(max_drop, max_class_drop),
    )
    bundle, verdict = exported.bundle, exported.verdict
    sizes = {
        path.name: path.stat().st_size for path in (bundle.baseline, bundle.tflite, bundle.onnx)
    }
    if as_json:
        print_json(
            {"bundle": bundle.folder, "bytes": sizes}
            | bundle.manifest.model_dump(include={"quantization", "sparsity"})
            | verdict.to_json()
        )
    else:
        print_table(("File", "Bytes"), [(name, f"{size:,}") for name, size in sizes.items()])
        if (zeros := bundle.manifest.sparsity or 0) >= 0.25:
            click.echo(f"{zeros:.0%} of the weights are zero, which shrinks only the gzip size.")
        click.echo()
        print_verdict(verdict, brief=True)
        click.echo(f"{'Bundle' if verdict.passed else 'Rejected bundle'}: {bundle.folder}")
    if not verdict.passed:
        click.get_current_context().exit(GATE_FAILED)
