from pathlib import Path
from typing import Any

import click

from edgeclf.cli import options, stages
from edgeclf.cli.output import print_json, print_table


@click.command("train")
@click.argument("recipe", required=False)
@options.data
@stages.out("The run's folder. [default: runs/NAME]")
@stages.seed
@click.option(
    "--seeds",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Train N seeds, and report the mean and spread. The run keeps the first.",
)
@stages.epochs("Instead of the recipe's.")
@click.option("--from", "base", metavar="MODEL", help="Fine-tune this network under a new head.")
@click.option("--tensorboard", is_flag=True, help="Write TensorBoard logs into the run.")
@click.option("--h5", is_flag=True, help="Also save the model as model.h5.")
@stages.model
@options.common
def command(
    recipe: str | None,
    data: str | None,
    out: Path | None,
    seed: int | None,
    seeds: int,
    epochs: int | None,
    base: str | None,
    tensorboard: bool,
    h5: bool,
    as_json: bool,
    **model: Any,
) -> None:
    """Train a float baseline.

    RECIPE is a built-in name or a TOML file.

    \b
    Examples:
      edgeclf train digits-mlp
      edgeclf train small-cnn --data photos/ --size 96
      edgeclf train --from mobilenet.keras --data photos/
    """
    if not recipe and not base:
        raise click.UsageError("Give a RECIPE (`edgeclf recipes` lists them), or --from MODEL.")
    pretrained = stages.user_model(base, model, also_for_recipes=True)
    if base and not pretrained:
        raise click.BadParameter(f"{base} is not a .keras or .h5 file", param_hint="--from")
    from edgeclf.pipeline.train import train

    trained = train(
        recipe or "fine-tune",
        data,
        out=out,
        seed=seed or 0,
        seeds=seeds,
        epochs=epochs,
        size=model["size"],
        labels=model["labels"],
        pretrained=pretrained,
        tensorboard=tensorboard,
        h5=h5,
    )
    if as_json:
        print_json(
            {"run": trained.subject.folder, "model": trained.model_file, "seeds": trained.scores}
            | {"test_accuracy": trained.mean, "spread": trained.spread}
        )
        return
    print_table(
        ("Seed", "Epochs", "Validation", "Test"),
        [
            (s.seed, s.epochs, f"{s.val_accuracy:.2%}", f"{s.test_accuracy:.2%}")
            for s in trained.scores
        ],
    )
    if trained.spread is not None:
        click.echo(f"Test accuracy: {trained.mean:.2%} ± {100 * trained.spread:.2f} (mean, SD)")
    click.echo(f"Run: {trained.subject.folder}\nModel: {trained.model_file}")
