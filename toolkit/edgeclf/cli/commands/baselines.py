import click

from edgeclf.cli import options
from edgeclf.cli.output import print_json, print_table


@click.command("baselines")
@options.data
@click.option(
    "--sample",
    type=click.IntRange(min=10),
    default=5000,
    show_default=True,
    help="The most training images to use.",
)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="For sample and folds.")
@options.common
def command(data: str | None, sample: int, seed: int, as_json: bool) -> None:
    """See whether a network is worth it.

    Cross-validates logistic regression and an RBF SVM on the training images.

    \b
    Example:
      edgeclf baselines --data digits
    """
    if data is None:
        raise click.UsageError("Missing option '--data'.")

    from edgeclf.data.baselines import cross_validate

    result = cross_validate(data, sample=sample, seed=seed)
    if as_json:
        print_json(result)
        return
    used = f"all {result.images:,}"
    if result.images < result.training_images:
        used = f"a sample of {result.images:,} of the {result.training_images:,}"
    click.echo(f"{result.folds}-fold cross-validation on {used} training images,")
    click.echo(f"as {'×'.join(map(str, result.shape))} standardised pixels.\n")
    rows = ((s.model, f"{s.accuracy:.2%}", f"± {100 * s.spread:.2f}") for s in result.scores)
    print_table(("model", "accuracy", "over folds"), rows)
