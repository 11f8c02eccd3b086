from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgeclf.cli import options, stages
from edgeclf.cli.output import GATE_FAILED, print_json, print_table
from edgeclf.cli.verdict import print_verdict

if TYPE_CHECKING:
    from edgeclf.records import SearchRecord

_POSITIVE = click.FloatRange(0, 1e12, min_open=True)
_RECORDED = "flash", "ram", "max_latency", "target", "max_instructions", "minutes", "seed"


@click.command("search")
@click.argument("source", metavar="RECIPE|RUN|MODEL")
@options.data
@options.memory
@click.option("--max-latency", type=_POSITIVE, metavar="µs", help="On one thread of this machine.")
@options.target("Measure time in instructions on this emulated core.")
@click.option("--max-instructions", type=click.IntRange(1), metavar="N", help="On the --target.")
@click.option("--minutes", type=_POSITIVE, default=10, show_default=True, help="For everything.")
@click.option(
    "--storage",
    metavar="URL",
    help="The study's database, which workers can share. [default: runs/search.db]",
)
@stages.out("The bundle's folder. [default: exported/NAME-search]")
@stages.seed
@options.limits
@stages.model
@options.common
def command(
    source: str,
    data: str | None,
    flash: int | None,
    ram: int | None,
    max_latency: float | None,
    target: str | None,
    max_instructions: int | None,
    minutes: float,
    storage: str | None,
    out: Path | None,
    seed: int | None,
    max_drop: float,
    max_class_drop: float,
    as_json: bool,
    **model: Any,
) -> None:
    """Find the most accurate network within a budget, and export it.

    With no budget, find the smallest and fastest that holds the gate. The same command resumes
    an interrupted search.

    \b
    Example:
      edgeclf search small-cnn --data photos/ --flash 16k --ram 8k --minutes 15
    """
    if max_latency if target else max_instructions:
        raise click.UsageError("Use --max-instructions with --target, and --max-latency without.")
    from edgeclf.compress.budget import Budget
    from edgeclf.pipeline.search import NothingFits, search
    from edgeclf.verify.gate import Limits

    context = click.get_current_context()
    given = [(key, context.params[key]) for key in _RECORDED if context.params[key] is not None]
    try:
        exported = search(
            stages.user_model(source, model, also_for_recipes=True) or source,
            data,
            budget=Budget(flash, ram, max_latency or max_instructions, target),
            minutes=minutes,
            storage=storage,
            out=out,
            seed=seed,
            size=model["size"],
            labels=model["labels"],
            limits=Limits(max_drop, max_class_drop),
            # No path or URL, since a bundle is shared.
            command=f"edgeclf search {Path(source).name}"
            + "".join(f" --{key.replace('_', '-')} {value}" for key, value in given),
        )
    except NothingFits as error:
        if as_json:
            print_json({"passed": False, "error": str(error)})
        click.echo(error, err=as_json)
        context.exit(GATE_FAILED)
    bundle, verdict = exported.bundle, exported.verdict
    assert bundle.manifest.search
    if as_json:
        found = {"bundle": bundle.folder, "frontier": bundle.manifest.search.frontier}
        print_json(found | verdict.to_json())
    else:
        _print_frontier(bundle.manifest.search)
        print_verdict(verdict, brief=True)
        click.echo(f"{'Bundle' if verdict.passed else 'Rejected bundle'}: {bundle.folder}")
    if not verdict.passed:
        context.exit(GATE_FAILED)


def _print_frontier(found: "SearchRecord") -> None:
    print_table(
        ("Network", "Trained", "Bytes", found.latency_unit, "Validation"),
        [
            (
                one.title,
                "in full, chosen" if one.chosen else "in full" if one.finalist else "briefly",
                f"{one.int8_bytes:,}",
                f"{one.latency:,.{0 if found.target else 2}f}",
                f"{one.val_accuracy:.2%}",
            )
            for one in found.frontier
        ],
        text_columns=2,
    )
    click.echo()
