"""Options that `train`, `prune`, `export` and `run` share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgeclf.cli import options

if TYPE_CHECKING:
    from edgeclf.training.user_model import UserModel

_LARGEST_SIDE = 4096


def image_size(text: str) -> tuple[int, int]:
    """`96` or `96x128`, height first."""
    sides = [int(side) for side in text.lower().replace(",", "x").split("x")]
    if len(sides) > 2 or not all(0 < side <= _LARGEST_SIDE for side in sides):
        raise ValueError(f"{text!r} is not a size such as 96 or 96x128, up to {_LARGEST_SIDE}")
    return sides[0], sides[-1]


seed = click.option(
    "--seed", type=click.IntRange(0, 2**31), metavar="N", help="[default: 0, or the run's]"
)
model = options.together(
    options.labels,
    click.option("--size", type=image_size, metavar="H[xW]", help="Resize images to this."),
    options.scaling,
    click.option("--allow-code", is_flag=True, help="Run the code in a MODEL's Lambda layers."),
    click.option(
        "--custom-layers",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A Python file that defines a MODEL's own layers; implies --allow-code.",
    ),
)
pruning = options.together(
    click.option(
        "--sparsity",
        type=click.FloatRange(0, 1, max_open=True),
        default=0.0,
        help="Also zero this share of the weights. It shrinks only the gzip size.",
    ),
    click.option(
        "--prune-only/--reshape",
        default=None,
        help="Keep the architecture (the default for a MODEL), or let it change.",
    ),
)
exporting = options.together(
    click.option("--logits", is_flag=True, help="Leave the softmax out."),
    click.option(
        "--qat/--no-qat",
        default=None,
        help="Allow or forbid retraining if int8 strays. [default: for runs only]",
    ),
)


def out(what: str) -> Callable[[options.F], options.F]:
    return click.option("--out", type=options.PATH, help=what)


def epochs(what: str) -> Callable[[options.F], options.F]:
    return click.option("--epochs", type=click.IntRange(1), metavar="N", help=what)


def user_model(
    source: Path | str | None, given: dict[str, Any], *, also_for_recipes: bool = False
) -> "UserModel | None":
    """`source` with the `model` options that are `given`, or None if it is not a model."""
    from edgeclf.training.user_model import UserModel, is_model

    if source is not None and is_model(Path(source)):
        scaling = options.given_scaling(*(given[k] for k in ("input_range", "mean", "std", "bgr")))
        rest = {key: given[key] for key in ("labels", "size", "allow_code", "custom_layers")}
        return UserModel(Path(source), scaling, **rest)
    for key, value in given.items():
        if value and not (also_for_recipes and key in ("labels", "size")):
            raise click.UsageError(f"--{key.replace('_', '-')} applies only to a MODEL file.")
    return None
