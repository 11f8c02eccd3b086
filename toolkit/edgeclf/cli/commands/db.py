"""`edgeclf db`: predictions in SQL."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from edgeclf.cli import options
from edgeclf.cli.output import WIDTH, print_json, print_table

url_option = click.option(
    "--url",
    default="predictions.db",
    envvar="EDGECLF_DB_URL",
    show_default=True,
    show_envvar=True,
    metavar="FILE|URL",
    help="A SQLite file, or mysql://USER:PASSWORD@HOST/DATABASE.",
)


@click.group()
def command() -> None:
    """Store predictions in SQL, and query them.

    \b
    Example:
      edgeclf db load exported/fashion-cnn
      edgeclf db query mistakes
    """


@command.command()
@click.argument("bundle", type=options.PATH, required=False)
@options.data
@click.option("--name", help="What to call its models.  [default: the folder's name]")
@url_option
@options.common
def load(bundle: Path | None, data: str | None, name: str | None, url: str, as_json: bool) -> None:
    """Store the predictions of a bundle's model and its baseline.

    \b
    Example:
      edgeclf db load exported/fashion-cnn --url mysql://ada@db/models
    """
    from edgeclf.bundle import open_bundle
    from edgeclf.store.api import load_bundle

    loaded = load_bundle(open_bundle(bundle), url, data=data, name=name)
    if as_json:
        return print_json(loaded)
    click.echo(f"{'Replaced' if loaded.replaced else 'Stored'} {' and '.join(loaded.models)}")
    click.echo(f"  {loaded.images:,} test images each, in {loaded.database}")
    click.echo(f"  predictions and predictions_with_max show {loaded.shown}")


@command.command()
@click.argument("model")
@url_option
@options.common
def use(model: str, url: str, as_json: bool) -> None:
    """Choose the model that the views and queries show.

    \b
    Example:
      edgeclf db use fashion-cnn:baseline
    """
    from edgeclf.store.load import show_model

    shown = show_model(url, model)
    if as_json:
        return print_json({"shown": shown})
    click.echo(f"predictions and predictions_with_max show {shown}")


@command.command()
@click.argument("name", required=False)
@click.option("--model", metavar="BUNDLE[:KIND]", help="[default: the last loaded or chosen]")
@click.option("--against", metavar="BUNDLE[:KIND]", help="[default: the model's baseline]")
@click.option("--class", "class_name", metavar="NAME", help="The class, for most-confident.")
@click.option("--limit", type=click.IntRange(1, 2**31), metavar="N", help="The most rows to print.")
@click.option("--threshold", type=float, metavar="P", help="Instead of 0.9 or 0.5.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
@url_option
@options.common
def query(name: str | None, url: str, as_csv: bool, as_json: bool, **parameters: Any) -> None:
    """Run a query by its name or number; without one, list them.

    \b
    Examples:
      edgeclf db query most-confident --class Sneaker
      edgeclf db query recall --against fashion-mlp --csv
    """
    from edgeclf.store.api import run_query
    from edgeclf.store.queries import QUERIES

    if as_csv and as_json:
        raise click.UsageError("Give --csv or --json, not both.")
    columns: Sequence[str] = ("number", "name", "shows")
    rows: Sequence[Sequence[Any]] = [(n, q.name, q.about) for n, q in enumerate(QUERIES, 1)]
    title = ""
    if name is not None:
        answer = run_query(name, url, **parameters)
        columns, rows, title = answer.columns, answer.rows, " -> ".join(answer.models)
    if as_json:
        print_json([dict(zip(columns, row, strict=True)) for row in rows])
    elif as_csv:
        _print_csv(columns, rows)
    else:
        _print_tables(title, columns, rows)


def _print_csv(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""
    import csv
    import sys

    def as_text(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    csv.writer(sys.stdout, lineterminator="\n").writerows(
        map(as_text, row) for row in (columns, *rows)
    )


def _print_tables(title: str, columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Columns that do not fit go on in another table, which repeats the first two."""
    if title:
        click.echo(title)
    if not rows:
        return click.echo("No rows.")
    cells = [[f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in r] for r in rows]
    widths = [max(map(len, column)) + 2 for column in zip(columns, *cells, strict=True)]
    text_columns = max((i + 1 for i, c in enumerate(rows[0]) if isinstance(c, str)), default=0)
    repeated = list(range(len(columns)))[:2]
    pages: list[list[int]] = [[]]
    for index in range(len(repeated), len(columns)):
        if pages[-1] and sum(widths[i] for i in (*repeated, *pages[-1], index)) > WIDTH + 2:
            pages.append([])
        pages[-1].append(index)
    for number, page in enumerate(pages):
        if number:
            click.echo()
        shown = repeated + page
        print_table(
            [columns[i] for i in shown],
            ([row[i] for i in shown] for row in cells),
            text_columns=sum(i < text_columns for i in shown),
        )
