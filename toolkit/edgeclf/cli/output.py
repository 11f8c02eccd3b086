"""Results on stdout."""

import json
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import click

GATE_FAILED = 1
WIDTH = 80


def print_json(document: Any) -> None:
    """Print dataclasses, pydantic values, paths and NumPy values as one JSON document."""
    from pydantic_core import to_jsonable_python

    plain = to_jsonable_python(document, inf_nan_mode="null", fallback=lambda array: array.tolist())
    click.echo(json.dumps(plain, indent=2))


def print_paragraph(text: str, indent: int = 0) -> None:
    """Lines after the first are indented."""
    click.echo(textwrap.fill(text, WIDTH, subsequent_indent=" " * indent, break_on_hyphens=False))


def print_field(title: str, text: str) -> None:
    print_paragraph(title + text, len(title))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1
) -> None:
    """The first `text_columns` columns are aligned left. Cells are never read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(header):
        table.add_column(
            Text(title), justify="left" if index < text_columns else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    Console().print(table)
