"""Options that several commands share, so that each has one name and one meaning."""

import logging
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from edgeclf.contract import Scaling

F = TypeVar("F", bound=Callable[..., Any])
VERBOSE = "edgeclf.verbose"
PATH = click.Path(path_type=Path)


def together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def numbers(text: str) -> tuple[float, ...]:
    """`0.5,0.4` as floats."""
    values = tuple(map(float, text.split(",")))
    if not all(map(math.isfinite, values)):
        raise ValueError(f"{text!r} is not a list of finite numbers")
    return values


def points(text: str) -> float:
    """Percentage points, from 0 to 100."""
    if not 0 <= float(text) <= 100:
        raise ValueError(f"{text} is not from 0 to 100")
    return float(text)


def byte_count(text: str) -> int:
    """`32k` is 32,768 bytes."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([km])i?)?b?", text.lower())
    if not match:
        raise ValueError(f"{text!r} is not a size such as 20000, 32k or 1m")
    return int(float(match[1]) * {None: 1, "k": 2**10, "m": 2**20}[match[2]])


def _set_verbose(ctx: click.Context, _: click.Parameter, verbose: bool) -> None:
    ctx.meta[VERBOSE] = verbose
    logging.getLogger("edgeclf").setLevel(logging.DEBUG if verbose else logging.WARNING)


common = together(
    click.option("--json", "as_json", is_flag=True, help="Print one JSON document."),
    click.option(
        "--verbose",
        is_flag=True,
        expose_value=False,
        callback=_set_verbose,
        help="Show tracebacks and the libraries' own logs.",
    ),
)
data = click.option("--data", metavar="PATH|NAME", help="Labelled images, or a built-in set.")
labels = click.option("--labels", type=PATH, help="Class names, one a line, in the model's order.")
limits = together(
    click.option(
        "--max-drop", type=points, default="1", show_default=True, help="Accuracy loss allowed."
    ),
    click.option(
        "--max-class-drop",
        type=points,
        default="5",
        show_default=True,
        help="Loss allowed in any class's recall or confusion cell.",
    ),
)
memory = together(
    click.option("--flash", type=byte_count, metavar="BYTES", help="File size allowed."),
    click.option("--ram", type=byte_count, metavar="BYTES", help="TFLite Micro arena allowed."),
)


def target(what: str) -> Callable[[F], F]:
    cores = click.Choice(["cortex-m0", "cortex-m3", "cortex-m4", "cortex-m7"], case_sensitive=False)
    return click.option("--target", type=cores, help=what)


scaling = together(
    click.option(
        "--input-range",
        type=numbers,
        metavar="LOW,HIGH",
        help="What the float model takes for black and white.",
    ),
    click.option("--mean", type=numbers, metavar="M[,M,M]", help="Subtracted after the range."),
    click.option("--std", type=numbers, metavar="S[,S,S]", help="Divides after the mean."),
    click.option("--bgr", is_flag=True, help="The float model takes blue first."),
)


def given_scaling(
    input_range: tuple[float, ...] | None,
    mean: tuple[float, ...] | None,
    std: tuple[float, ...] | None,
    bgr: bool,
) -> "Scaling | None":
    """The scaling that the options state, with `low` and `high` unset if they state no range."""
    from edgeclf.contract import Scaling

    if input_range and (len(input_range) != 2 or input_range[0] == input_range[1]):
        raise click.BadParameter("expected two different numbers", param_hint="--input-range")
    if std and min(std) <= 0:
        raise click.BadParameter("expected numbers above 0", param_hint="--std")
    stated: dict[str, Any] = dict(zip(("low", "high"), input_range or (), strict=False))
    stated |= {key: value for key, value in (("mean", mean), ("std", std), ("bgr", bgr)) if value}
    return Scaling(**stated) if stated else None
